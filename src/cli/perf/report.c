#include "cli/perf/report.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/resource.h>
#include <tutti.h>

#include "base/json.h"
#include "cli/args.h"

/* As in nccl-tests, this much of NCCL_TESTS_MIN_BW is enough. */
#define BANDWIDTH_TOLERANCE 0.9

static const struct column {
    const char *title, *unit, *key;
    int width, decimals;
} columns[TUTTI_PERF_FIGURES] = {
    [TUTTI_PERF_TIME] = { "time", "(us)", "time_us", 10, 2 },
    [TUTTI_PERF_ALGBW] = { "algbw", "(GB/s)", "algbw", 8, 2 },
    [TUTTI_PERF_BUSBW] = { "busbw", "(GB/s)", "busbw", 8, 2 },
    [TUTTI_PERF_WRONG] = { "#wrong", "", "wrong", 7, 0 },
    [TUTTI_PERF_ITERATION_MIN] = { "i_min", "(us)", "i_min_us", 10, 2 },
    [TUTTI_PERF_ITERATION_MAX] = { "i_max", "(us)", "i_max_us", 10, 2 },
    [TUTTI_PERF_ITERATION_P99] = { "i_p99", "(us)", "i_p99_us", 10, 2 },
    [TUTTI_PERF_ITERATION_CV] = { "i_cv%", "", "i_cv_percent", 7, 1 },
};

static int column_count(const struct tutti_perf_options *options)
{
    return options->per_iteration ? TUTTI_PERF_FIGURES : TUTTI_PERF_ITERATION_MIN;
}

/* What names a row. nccl-tests writes "none" and -1 where there is no operator or root. */
struct label {
    const char *type, *op;
    int root;
    char timestamp[32]; /* empty without -S */
    const char *algorithm, *protocol;
    char channels[16];
};

static struct label label_of(const struct tutti_perf_options *options, const struct tutti_perf_row *row)
{
    const struct tutti_kit_call *call = &row->call;
    struct label label = {
        .type = tutti_kit_name(&tutti_kit_types, call->type),
        .op = tutti_kit_collective_reduces(call->collective) ? tutti_kit_name(&tutti_kit_ops, call->op)
                                                             : "none",
        .root = tutti_kit_collective_has_root(call->collective) ? call->root : -1,
        .algorithm = row->method.algorithm ? row->method.algorithm : "library",
        .protocol = row->method.protocol ? row->method.protocol : "N/A",
        .channels = "N/A",
    };
    if (row->method.channels)
        snprintf(label.channels, sizeof label.channels, "%d", row->method.channels);
    struct tm local;
    time_t now = time(NULL);
    if (options->timestamps && localtime_r(&now, &local))
        strftime(label.timestamp, sizeof label.timestamp, "%FT%T%z", &local);
    return label;
}

static const char *collective_name(const struct tutti_perf_options *options)
{
    return tutti_kit_name(&tutti_kit_collectives, options->collective);
}

static const char *memory_name(const struct tutti_perf_options *options)
{
    return tutti_kit_name(&tutti_kit_memories, options->memory);
}

static const char *rank_kind_name(const struct tutti_perf_options *options)
{
    return tutti_perf_device_of(options, 0) < 0 ? "host" : "GPU";
}

static long peak_resident_kib(void)
{
    struct rusage usage = { 0 };
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static double mean_busbw(const struct tutti_perf_report *report)
{
    return report->busbw_sum / (tutti_perf_placements(report->options) * (double)report->rows);
}

static bool is_fast_enough(const struct tutti_perf_report *report)
{
    return mean_busbw(report) >= BANDWIDTH_TOLERANCE * report->options->least_busbw;
}

/* Keeps the digits that a table has no room for. */
static void print_exactly(FILE *out, const double *figures, int column, const char *if_missing)
{
    if (isfinite(figures[column]))
        fprintf(out, column == TUTTI_PERF_WRONG ? "%.0f" : "%.6g", figures[column]);
    else
        fputs(if_missing, out);
}

/* ---- The table ---- */

#define METHOD_COLUMNS " %9s %7s %9s"

static void table_begin(FILE *out, const struct tutti_perf_options *options)
{
    fprintf(out, "# tutti %s: %s, %s buffers\n", tutti_version(), collective_name(options),
            memory_name(options));
    fprintf(out, "# %s ranks: %d = processes %d x threads %d x ranks per thread %d\n",
            rank_kind_name(options), options->ranks, options->processes, options->threads,
            options->ranks_per_thread);
    fprintf(out, "# iters: %d, agg iters: %d, warmup iters: %d, checks: %d, graph launches: %d\n",
            options->iterations, options->grouped, options->warmups, options->checks,
            options->graph_launches);
    if (options->level.number >= 0)
        fprintf(out, "# level: %d\n", options->level.number);
    if (options->sizes.count && options->sizes.count < options->level.memory_sizes.count)
        fprintf(out, "# sizes left out to keep a rank's buffers within %zu bytes: %d\n",
                options->level.max_memory, options->level.memory_sizes.count - options->sizes.count);
    for (int rank = 0; rank < options->ranks; rank++) {
        struct tutti_gpu gpu;
        int device = tutti_perf_device_of(options, rank);
        if (device >= 0 && tutti_gpu_get(device, &gpu) == ncclSuccess)
            fprintf(out, "#  Rank %2d device %d %s\n", rank, device, gpu.name);
    }

    int count = column_count(options), width = 0;
    for (int i = 0; i < count; i++)
        width += 1 + columns[i].width;
    fprintf(out, "#\n#%55s%-*s%s\n", "", width, "out-of-place", "in-place");
    fprintf(out, "#%11s %12s %9s %7s %5s", "size", "count", "type", "redop", "root");
    for (int i = 0; i < 2 * count; i++) {
        bool cpu_time = i % count == TUTTI_PERF_TIME && options->cpu_time;
        fprintf(out, " %*s", columns[i % count].width, cpu_time ? "cputime" : columns[i % count].title);
    }
    if (options->method_report)
        fprintf(out, METHOD_COLUMNS, "algo", "proto", "nchannels");
    if (tutti_perf_sets_block_size(options))
        fprintf(out, " %7s", "threads");
    fprintf(out, "%s\n#%11s %12s %23s", options->timestamps ? "  timestamp" : "", "(B)", "(elements)", "");
    for (int i = 0; i < 2 * count - 1; i++)
        fprintf(out, " %*s", columns[i % count].width, columns[i % count].unit);
    fputc('\n', out);
}

static void table_row(FILE *out, const struct tutti_perf_report *report, const struct tutti_perf_row *row,
                      const struct label *label)
{
    fprintf(out, "%12zu %12zu %9s %7s %5d", row->bytes, row->call.count, label->type, label->op, label->root);
    for (int in_place = 0; in_place < 2; in_place++) {
        for (int i = 0; i < column_count(report->options); i++) {
            double value = row->figures[in_place][i];
            if (isnan(value))
                fprintf(out, " %*s", columns[i].width, "N/A");
            else
                fprintf(out, " %*.*f", columns[i].width, columns[i].decimals, value);
        }
    }
    if (report->options->method_report)
        fprintf(out, METHOD_COLUMNS, label->algorithm, label->protocol, label->channels);
    if (tutti_perf_sets_block_size(report->options))
        fprintf(out, " %7d", row->method.threads);
    fprintf(out, "%s%s\n", *label->timestamp ? "  " : "", label->timestamp);
}

static void table_end(FILE *out, const struct tutti_perf_report *report)
{
    const struct tutti_perf_options *options = report->options;
    if (options->memory_report)
        fprintf(out, "# Host memory of rank 0's process: %ld KiB at the start, %ld KiB at the peak\n",
                report->resident_kib, peak_resident_kib());
    const char *verdict = report->wrong > 0 ? "FAILED" : "OK";
    fprintf(out, "# Out of bounds values : %.0f %s\n", report->wrong,
            options->checks ? verdict : "(not checked)");
    fprintf(out, "# Avg bus bandwidth    : %g", mean_busbw(report));
    if (options->least_busbw > 0)
        fputs(is_fast_enough(report) ? " OK" : " FAILED", out);
    fputs("\n#\n", out);
}

/* ---- CSV: a line for each placement. No field holds the user's text. ---- */

static void csv_begin(FILE *out, const struct tutti_perf_options *options)
{
    fputs("collective,ranks,rank_kind,memory,size,count,type,redop,root,in_place", out);
    for (int i = 0; i < column_count(options); i++)
        fprintf(out, ",%s", columns[i].key);
    fputs(options->method_report ? ",algo,proto,nchannels" : "", out);
    fputs(tutti_perf_sets_block_size(options) ? ",threads" : "", out);
    fputs(options->timestamps ? ",timestamp\n" : "\n", out);
}

static void csv_row(FILE *out, const struct tutti_perf_report *report, const struct tutti_perf_row *row,
                    const struct label *label)
{
    const struct tutti_perf_options *options = report->options;
    for (int in_place = 0; in_place < tutti_perf_placements(options); in_place++) {
        fprintf(out, "%s,%d,%s,%s,%zu,%zu,%s,%s,%d,%d", collective_name(options), options->ranks,
                rank_kind_name(options), memory_name(options), row->bytes, row->call.count, label->type,
                label->op, label->root, in_place);
        for (int i = 0; i < column_count(options); i++) {
            fputc(',', out);
            print_exactly(out, row->figures[in_place], i, "");
        }
        if (options->method_report)
            fprintf(out, ",%s,%s,%s", label->algorithm, label->protocol, label->channels);
        if (tutti_perf_sets_block_size(options))
            fprintf(out, ",%d", row->method.threads);
        fprintf(out, "%s%s\n", *label->timestamp ? "," : "", label->timestamp);
    }
}

/* ---- JSON ---- */

static void json_begin(FILE *out, const struct tutti_perf_options *options)
{
    fprintf(out, "{\n  \"version\": \"%s\",\n  \"command\": [", tutti_version());
    for (char **word = options->argv; *word; word++) {
        fputs(word == options->argv ? "" : ", ", out);
        tutti_json_string(out, *word);
    }
    fprintf(out, "],\n  \"collective\": \"%s\",\n  \"ranks\": %d,\n  \"processes\": %d,\n",
            collective_name(options), options->ranks, options->processes);
    fprintf(out, "  \"rank_kind\": \"%s\",\n  \"memory\": \"%s\",\n  \"results\": [", rank_kind_name(options),
            memory_name(options));
}

static void json_row(FILE *out, const struct tutti_perf_report *report, const struct tutti_perf_row *row,
                     const struct label *label)
{
    fprintf(out, "%s\n    {\"size\": %zu, \"count\": %zu, \"type\": \"%s\", \"redop\": \"%s\", \"root\": %d",
            report->rows ? "," : "", row->bytes, row->call.count, label->type, label->op, label->root);
    if (report->options->method_report)
        fprintf(out, ", \"algo\": \"%s\", \"proto\": \"%s\", \"nchannels\": %s", label->algorithm,
                label->protocol, row->method.channels ? label->channels : "null");
    if (tutti_perf_sets_block_size(report->options))
        fprintf(out, ", \"threads\": %d", row->method.threads);
    if (*label->timestamp)
        fprintf(out, ", \"timestamp\": \"%s\"", label->timestamp);
    for (int in_place = 0; in_place < 2; in_place++) {
        fprintf(out, ", \"%s\": {", in_place ? "in_place" : "out_of_place");
        for (int i = 0; i < column_count(report->options); i++) {
            fprintf(out, "%s\"%s\": ", i ? ", " : "", columns[i].key);
            print_exactly(out, row->figures[in_place], i, "null");
        }
        fputc('}', out);
    }
    fputc('}', out);
}

static void json_end(FILE *out, const struct tutti_perf_report *report)
{
    fputs("\n  ],\n", out);
    if (report->options->memory_report)
        fprintf(out, "  \"start_resident_kib\": %ld,\n  \"peak_resident_kib\": %ld,\n", report->resident_kib,
                peak_resident_kib());
    fprintf(out, "  \"wrong\": %.0f,\n  \"average_busbw\": %g\n}\n", report->wrong, mean_busbw(report));
}

/* ---- All formats ---- */

static const struct {
    void (*begin)(FILE *, const struct tutti_perf_options *);
    void (*row)(FILE *, const struct tutti_perf_report *, const struct tutti_perf_row *,
                const struct label *);
    void (*end)(FILE *, const struct tutti_perf_report *);
} formats[] = {
    [TUTTI_PERF_TABLE] = { table_begin, table_row, table_end },
    [TUTTI_PERF_CSV] = { csv_begin, csv_row, NULL },
    [TUTTI_PERF_JSON] = { json_begin, json_row, json_end },
};

static _Noreturn void die_of_stream(const struct tutti_perf_report *report, const FILE *stream)
{
    tutti_die("cannot write to %s: %s", stream == stdout ? "standard output" : report->options->report_path,
              strerror(errno));
}

static void flush(const struct tutti_perf_report *report, FILE *stream)
{
    if (fflush(stream))
        die_of_stream(report, stream);
}

void tutti_perf_report_begin(struct tutti_perf_report *report, const struct tutti_perf_options *options)
{
    *report = (struct tutti_perf_report){ .options = options, .resident_kib = peak_resident_kib() };
    report->streams[options->format] = stdout;
    if (options->report_path) {
        report->streams[TUTTI_PERF_TABLE] = stdout;
        report->streams[options->format] = fopen(options->report_path, "we");
        if (!report->streams[options->format])
            die_of_stream(report, NULL);
    }
    for (size_t i = 0; i < TUTTI_COUNT_OF(formats); i++) {
        if (!report->streams[i])
            continue;
        formats[i].begin(report->streams[i], options);
        flush(report, report->streams[i]);
    }
}

void tutti_perf_report_row(struct tutti_perf_report *report, const struct tutti_perf_row *row)
{
    struct label label = label_of(report->options, row);
    for (size_t i = 0; i < TUTTI_COUNT_OF(formats); i++) {
        if (!report->streams[i])
            continue;
        formats[i].row(report->streams[i], report, row, &label);
        flush(report, report->streams[i]);
    }
    report->rows++;
    for (int in_place = 0; in_place < tutti_perf_placements(report->options); in_place++) {
        report->wrong += fmax(row->figures[in_place][TUTTI_PERF_WRONG], 0); /* fmax() drops a NaN */
        report->busbw_sum += row->figures[in_place][TUTTI_PERF_BUSBW];
    }
}

bool tutti_perf_report_end(struct tutti_perf_report *report)
{
    for (size_t i = 0; i < TUTTI_COUNT_OF(formats); i++) {
        FILE *stream = report->streams[i];
        if (!stream)
            continue;
        if (formats[i].end)
            formats[i].end(stream, report);
        flush(report, stream);
        if (stream != stdout)
            fclose(stream);
    }
    if (!is_fast_enough(report))
        fprintf(stderr, "%s: the average bus bandwidth, %g GB/s, is under %g%% of NCCL_TESTS_MIN_BW=%g\n",
                program_invocation_short_name, mean_busbw(report), 100 * BANDWIDTH_TOLERANCE,
                report->options->least_busbw);
    return report->wrong == 0 && is_fast_enough(report);
}
