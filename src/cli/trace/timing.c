#include "cli/trace/timing.h"

#include <math.h>
#include <stdlib.h>

#include "cli/samples.h"

/* What the parts that are present show. */
struct span {
    struct tutti_signature signature;
    const struct tutti_part *witness; /* the first of them */
    int present, done;
    uint64_t first_ns, last_ns, end_ns, shortest_ns, longest_ns;
    double total_ns;
};

static struct span span_of(const struct tutti_operation *operation, int members)
{
    struct span span = { .first_ns = UINT64_MAX, .shortest_ns = UINT64_MAX };
    for (const struct tutti_part *part = operation->parts; part < operation->parts + members; part++) {
        if (part->state == TUTTI_PART_ABSENT)
            continue;
        if (!span.present++)
            span.signature = part->signature, span.witness = part;
        span.done += part->state == TUTTI_PART_DONE;
        span.first_ns = tutti_min(span.first_ns, part->start_ns);
        span.last_ns = tutti_max(span.last_ns, part->start_ns);
        span.end_ns = tutti_max(span.end_ns, part->start_ns + part->ns);
        span.shortest_ns = tutti_min(span.shortest_ns, part->ns);
        span.longest_ns = tutti_max(span.longest_ns, part->ns);
        span.total_ns += (double)part->ns;
    }
    return span;
}

static bool all_wait(struct tutti_signature signature)
{
    struct tutti_shape shape = tutti_shape_of(signature.kind);
    return tutti_kind_is_collective(signature.kind) && !tutti_shape_has_root(shape) &&
           !tutti_shape_scans(shape) && !tutti_signature_is_empty(signature);
}

/* Clocks of different machines and GPUs cannot be compared. But ranks that wait for each other end together,
 * so the one that took least time came last. */
static bool goes_by_length(const struct tutti_joined_comm *comm, const struct span *span)
{
    return span->done == span->present && (comm->has_gpus || comm->has_several_clocks);
}

static double moving_ns(const struct tutti_joined_comm *comm, const struct span *span)
{
    if (!goes_by_length(comm, span))
        return (double)(span->end_ns - span->last_ns);
    /* A host rank that only sends may be done before its peers begin. */
    return comm->has_gpus || all_wait(span->signature) ? (double)span->shortest_ns
                                                       : span->total_ns / span->present;
}

/* ---- Lateness ---- */

static const uint64_t NOTICEABLE_NS = 50 * TUTTI_US_NS;

static void tally_arrivals(struct tutti_joined_comm *comm, const struct tutti_operation *operation,
                           const struct span *span)
{
    bool by_length = goes_by_length(comm, span);
    uint64_t spread_ns = by_length ? span->longest_ns - span->shortest_ns : span->last_ns - span->first_ns;
    if (!comm->arrivals.compared++)
        comm->arrivals.first_ns = span->witness->start_ns;
    comm->arrivals.last_ns = tutti_max(span->witness->start_ns + span->witness->ns, comm->arrivals.first_ns);
    for (int rank = 0; rank < comm->ranks && spread_ns >= NOTICEABLE_NS; rank++) {
        const struct tutti_part *part = &operation->parts[rank];
        struct tutti_lateness_tally *tally = &comm->members[rank].lateness;
        uint64_t late_ns = by_length ? span->longest_ns - part->ns : part->start_ns - span->first_ns;
        if (part->state == TUTTI_PART_ABSENT || late_ns < spread_ns / 2)
            continue;
        tally->occasions++;
        tally->total_ns += (double)late_ns;
        tally->worst_ns = fmax(tally->worst_ns, (double)late_ns);
    }
}

/* Leaving out each rank's worst occasion, such as a slow start: at least five times, for thrice as long as
 * the middle rank, and for a twentieth of the run. */
void tutti_timings_find_late(const struct tutti_joined_comm *comm, bool *is_late)
{
    enum { LEAST_OCCASIONS = 5, LEAST_FACTOR = 3, LEAST_SHARE = 20 };
    double totals[TUTTI_MAX_RANKS];
    size_t count = 0;
    for (int rank = 0; rank < comm->ranks; rank++)
        if (comm->members[rank].rank)
            totals[count++] = comm->members[rank].lateness.total_ns - comm->members[rank].lateness.worst_ns;
    tutti_samples_sort(totals, count);
    double usual_ns = count ? totals[(count - 1) / 2] : 0;
    for (int rank = 0; rank < comm->ranks; rank++) {
        const struct tutti_lateness_tally *tally = &comm->members[rank].lateness;
        double own_ns = tally->total_ns - tally->worst_ns;
        is_late[rank] = tally->occasions >= LEAST_OCCASIONS && own_ns >= LEAST_FACTOR * usual_ns &&
                        own_ns * LEAST_SHARE >=
                            (double)(comm->arrivals.last_ns - comm->arrivals.first_ns) - tally->worst_ns;
    }
}

/* ---- Each operation ---- */

void tutti_timings_write_heading(FILE *listing)
{
    fprintf(listing, "%12s  %-8s %9s %12s %10s %8s  %s\n", "at s", "comm", "number", "bytes", "us", "GB/s",
            "call");
}

static void list(FILE *listing, const struct tutti_series *series, uint64_t bytes, const struct span *span,
                 double ns)
{
    fprintf(listing, "%12.6f  %08" PRIx32 " %9" PRIu64 " %12" PRIu64, (double)span->first_ns / 1e9,
            tutti_short_name(series->comm->name), series->retired + 1, bytes);
    if (span->done == span->present)
        fprintf(listing, " %10.2f %8.3f", ns / 1e3, (double)bytes / fmax(ns, 1));
    else
        fprintf(listing, " %10s %8s", "-", "-");
    fprintf(listing, "  %s", tutti_signature_describe(span->signature).text);
    if (series->sender >= 0)
        fprintf(listing, " of rank %d",
                span->signature.kind == TUTTI_SEND ? series->sender : series->receiver);
    fputc('\n', listing);
}

void tutti_timings_add(struct tutti_timings *timings, const struct tutti_series *series,
                       const struct tutti_operation *operation, FILE *listing)
{
    struct span span = span_of(operation, series->members);
    uint64_t bytes = operation->bytes;
    if (span.signature.op == TUTTI_OP_REFUSED)
        return;
    struct tutti_timing *row = &timings->rows[tutti_min(span.signature.kind, TUTTI_SEND)]
                                             [bytes < 2 ? bytes : 65 - (uint64_t)__builtin_clzll(bytes - 1)];
    double ns = moving_ns(series->comm, &span);
    row->calls++;
    row->bytes += (double)bytes;
    if (span.done == span.present) {
        row->timed_calls++;
        row->timed_bytes += (double)bytes;
        row->rank_ns += span.total_ns / span.present;
        row->moving_ns += ns;
    }
    if (all_wait(span.signature))
        tally_arrivals(series->comm, operation, &span);
    if (listing)
        list(listing, series, bytes, &span, ns);
}

/* ---- The table ---- */

static int compare_rows(const void *left, const void *right)
{
    const struct tutti_timing *one = *(const struct tutti_timing *const *)left,
                              *other = *(const struct tutti_timing *const *)right;
    if (one->rank_ns != other->rank_ns)
        return one->rank_ns < other->rank_ns ? 1 : -1;
    return one->bytes < other->bytes ? 1 : one->bytes > other->bytes ? -1 : one < other ? -1 : 1;
}

static void write_row(FILE *out, const struct tutti_timing *row, size_t kind, size_t power, double total_ns)
{
    static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
    size_t shift = power ? power - 1 : 0;
    double timed = (double)row->timed_calls;
    fprintf(out, "  %-22s %4d %-3s %10" PRIu64,
            kind == TUTTI_SEND ? "ncclSend and ncclRecv" : tutti_kind_name(kind), power ? 1 << shift % 10 : 0,
            units[shift / 10], row->calls);
    if (row->timed_calls)
        fprintf(out, " %11.3f %5.1f%% %11.2f %11.2f %8.3f", row->rank_ns / 1e6,
                100 * row->rank_ns / fmax(total_ns, 1), row->rank_ns / timed / 1e3,
                row->moving_ns / timed / 1e3, row->timed_bytes / fmax(row->moving_ns, 1));
    fputc('\n', out);
}

void tutti_timings_write(FILE *out, const struct tutti_timings *timings)
{
    enum { POWERS = TUTTI_COUNT_OF(timings->rows[0]), ROWS = TUTTI_COUNT_OF(timings->rows) * POWERS };
    const struct tutti_timing *rows[ROWS];
    size_t count = 0;
    double total_ns = 0;
    bool has_untimed = false, has_timed = false;
    for (size_t i = 0; i < ROWS; i++) {
        const struct tutti_timing *row = rows[count] = &timings->rows[i / POWERS][i % POWERS];
        count += row->calls > 0;
        total_ns += row->rank_ns;
        has_untimed |= row->timed_calls < row->calls;
        has_timed |= row->timed_calls > 0;
    }
    if (!count)
        return;
    qsort((void *)rows, count, sizeof *rows, compare_rows);
    fprintf(out, "\n  %-22s %8s %10s", "call", "up to", "calls");
    if (has_timed)
        fprintf(out, " %11s %6s %11s %11s %8s", "total ms", "share", "us a call", "moving us", "GB/s");
    fputc('\n', out);
    for (size_t i = 0; i < count; i++) {
        size_t index = (size_t)((const char *)rows[i] - (const char *)timings->rows) / sizeof **rows;
        write_row(out, rows[i], index / POWERS, index % POWERS, total_ns);
    }
    if (has_untimed)
        fputs("  Some calls have no times. GPU ranks record them with RCCL_LATENCY_PROFILER=quiet, outside "
              "graphs.\n",
              out);
}
