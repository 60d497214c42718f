/* The reports for programs to read: JSON, JUnit XML and TAP. */
#include "cli/suite/report.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <tutti.h>
#include <unistd.h>

#include "base/json.h"
#include "cli/args.h"
#include "cli/suite/secrets.h"

const char *tutti_status_name(enum tutti_status status)
{
    static const char *const names[TUTTI_STATUS_COUNT] = {
        [TUTTI_STATUS_FAILED] = "failed", [TUTTI_STATUS_TIMEOUT] = "timeout",
        [TUTTI_STATUS_SLOWER] = "slower", [TUTTI_STATUS_INTERRUPTED] = "stopped",
        [TUTTI_STATUS_FLAKY] = "flaky",   [TUTTI_STATUS_SKIPPED] = "skipped",
        [TUTTI_STATUS_PASSED] = "passed",
    };
    return names[status];
}

struct tutti_group tutti_group_at(const struct tutti_run *run, size_t first)
{
    struct tutti_result *const *results = run->results + first;
    struct tutti_group group = { .name = results[0]->test->suite };
    struct tutti_words ranks = { 0 };
    for (; first + group.count < run->count && strcmp(results[group.count]->test->suite, group.name) == 0;
         group.count++) {
        const struct tutti_result *result = results[group.count];
        group.seconds += result->seconds;
        struct tutti_words parts = tutti_words_split(result->ranks, ";");
        for (size_t i = 0; i < parts.count; i++)
            if (!tutti_words_have(ranks, tutti_text_trim(parts.items[i])))
                tutti_words_add(&ranks, tutti_text_trim(parts.items[i]));
    }
    group.ranks = tutti_words_join(ranks, "; ");
    group.tally = tutti_results_tally(results, group.count);
    return group;
}

const char *tutti_report_time(const struct tutti_run *run)
{
    char text[32];
    strftime(text, sizeof text, "%FT%TZ", gmtime(&run->started));
    return tutti_text("%s", text);
}

const char *tutti_report_host(void)
{
    struct utsname system;
    return uname(&system) ? "" : tutti_text("%s", system.nodename);
}

/* ---- JSON ---- */

/* `before` ends with the value's key, if it has one. */
static void json_text(FILE *out, const char *before, const char *text)
{
    fputs(before, out);
    tutti_json_string(out, text);
}

static void json_texts(FILE *out, const char *before, struct tutti_words texts)
{
    fprintf(out, "%s[", before);
    for (size_t i = 0; i < texts.count; i++)
        json_text(out, i ? ", " : "", texts.items[i]);
    fputc(']', out);
}

static void json_tally(FILE *out, const char *before, struct tutti_tally tally)
{
    fprintf(out, "%s{\"passed\": %zu, \"failed\": %zu, \"skipped\": %zu}", before, tally.passed, tally.failed,
            tally.skipped);
}

static void json_attempt(FILE *out, const struct tutti_attempt *attempt)
{
    const struct tutti_command *command = &attempt->command;
    int status = attempt->ending.wait_status;
    json_text(out, "\n     {\"status\": ", tutti_status_name(attempt->status));
    json_text(out, ", \"reason\": ", tutti_shown_text(attempt->reason));
    fprintf(out, ", \"seconds\": %.3f, \"exit_status\": %d", attempt->ending.seconds,
            WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    json_text(out, ", \"log\": ", tutti_text("logs/%s", basename(attempt->log)));
    if (command->case_report)
        json_tally(out, ", \"cases\": ", attempt->cases);
    json_text(out, ",\n      \"folder\": ", tutti_secrets_mask(command->folder));
    json_texts(out, ", \"command\": ", tutti_shown_arguments(command));
    fputs(",\n      \"environment\": {", out);
    for (size_t i = 0; i < command->environment.count; i++) {
        json_text(out, i ? ", " : "", command->environment.pairs[i].key);
        json_text(out, ": ", tutti_shown_value(&command->environment.pairs[i]));
    }
    fputs("}}", out);
}

static void json_curve(FILE *out, const struct tutti_curve *curve)
{
    json_text(out, "\n     {\"label\": ", tutti_shown_text(curve->label));
    fputs(", \"points\": [", out);
    for (size_t i = 0; i < curve->count; i++)
        fprintf(out, "%s\n      {\"bytes\": %.0f, \"time_us\": %.9g, \"busbw\": %.9g}", i ? "," : "",
                curve->points[i].bytes, curve->points[i].time_us, curve->points[i].busbw);
    fputs("]}", out);
}

static void json_result(FILE *out, const struct tutti_result *result)
{
    json_text(out, "\n  {\"suite\": ", tutti_shown_text(result->test->suite));
    json_text(out, ", \"name\": ", tutti_shown_text(result->test->name));
    json_text(out, ", \"file\": ", result->test->place.file);
    fprintf(out, ", \"line\": %d", result->test->place.line);
    json_text(out, ",\n   \"status\": ", tutti_status_name(result->status));
    json_text(out, ", \"reason\": ", tutti_shown_text(result->reason));
    json_text(out, ", \"ranks\": ", result->ranks);
    fprintf(out, ", \"seconds\": %.3f,\n   \"attempts\": [", result->seconds);
    for (int i = 0; i < result->attempt_count && result->attempts[i].log; i++) {
        fputs(i ? "," : "", out);
        json_attempt(out, &result->attempts[i]);
    }
    fputs("],\n   \"curves\": [", out);
    for (size_t i = 0; i < result->curves.count; i++) {
        fputs(i ? "," : "", out);
        json_curve(out, &result->curves.items[i]);
    }
    fputs("]}", out);
}

static void write_json(FILE *out, const struct tutti_run *run)
{
    fprintf(out, "{\"format\": \"tutti-suite-results\", \"version\": %d", TUTTI_RESULTS_VERSION);
    json_text(out, ", \"tutti\": ", tutti_version());
    json_text(out, ",\n \"started\": ", tutti_report_time(run));
    json_text(out, ", \"host\": ", tutti_report_host());
    fprintf(out, ", \"seconds\": %.3f, \"interrupted\": %s", run->seconds, run->signal ? "true" : "false");
    json_tally(out, ",\n \"totals\": ", tutti_results_tally(run->results, run->count));
    fputs(",\n \"tests\": [", out);
    for (size_t i = 0, mark = tutti_pool_bytes(); i < run->count; i++, tutti_pool_rewind(mark)) {
        fputs(i ? "," : "", out);
        json_result(out, run->results[i]);
    }
    fputs("\n]}\n", out);
}

/* ---- JUnit XML, with Maven Surefire's elements for reruns ---- */

static const char *log_of(const struct tutti_attempt *attempt)
{
    return tutti_shown_log(attempt->log, tutti_report_log_bytes(attempt));
}

static void junit_result(FILE *out, const struct tutti_result *result)
{
    const struct tutti_attempt *first = result->attempts, *last = first + result->attempt_count - 1;
    const char *reason = tutti_shown_text(result->reason), *status = tutti_status_name(result->status);
    tutti_markup_print(out, "  <testcase classname=\"%s\" name=\"%s\" time=\"%s\">\n",
                       tutti_shown_text(result->test->suite), tutti_shown_text(result->test->name),
                       tutti_text("%.3f", result->seconds));
    if (tutti_status_is_failure(result->status))
        tutti_markup_print(out, "   <failure type=\"%s\" message=\"%s\">%s</failure>\n", status, reason,
                           tutti_shown_command(&first->command));
    else if (result->status == TUTTI_STATUS_SKIPPED)
        tutti_markup_print(out, "   <skipped message=\"%s\"/>\n", reason);

    bool is_flaky = result->status == TUTTI_STATUS_FLAKY;
    const struct tutti_attempt *main = is_flaky ? last : first, *other = is_flaky ? first : last;
    const char *element = is_flaky ? "flakyFailure" : "rerunFailure";
    if (other != main)
        tutti_markup_print(out, "   <%s type=\"%s\" message=\"%s\"><system-out>%s</system-out></%s>\n",
                           element, tutti_status_name(other->status), tutti_shown_text(other->reason),
                           log_of(other), element);
    if (main->log)
        tutti_markup_print(out, "   <system-out>%s</system-out>\n", log_of(main));
    if (result->status == TUTTI_STATUS_PASSED && *reason)
        tutti_markup_print(out, "   <system-err>%s</system-err>\n", reason);
    fputs("  </testcase>\n", out);
}

static void junit_totals(FILE *out, struct tutti_tally tally, double seconds)
{
    fprintf(out, " tests=\"%zu\" failures=\"%zu\" errors=\"0\" skipped=\"%zu\" time=\"%.3f\">\n",
            tally.passed + tally.failed + tally.skipped, tally.failed, tally.skipped, seconds);
}

static void write_junit(FILE *out, const struct tutti_run *run)
{
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"tutti suite\"", out);
    junit_totals(out, tutti_results_tally(run->results, run->count), run->seconds);
    for (size_t i = 0; i < run->count;) {
        struct tutti_group group = tutti_group_at(run, i);
        tutti_markup_print(out, " <testsuite name=\"%s\" hostname=\"%s\" timestamp=\"%s\"",
                           tutti_shown_text(group.name), tutti_report_host(), tutti_report_time(run));
        junit_totals(out, group.tally, group.seconds);
        if (*group.ranks)
            tutti_markup_print(out, "  <properties><property name=\"ranks\" value=\"%s\"/></properties>\n",
                               group.ranks);
        for (size_t end = i + group.count, mark = tutti_pool_bytes(); i < end; i++, tutti_pool_rewind(mark))
            junit_result(out, run->results[i]);
        fputs(" </testsuite>\n", out);
    }
    fputs("</testsuites>\n", out);
}

/* ---- TAP ---- */

static void write_tap(FILE *out, const struct tutti_run *run)
{
    fprintf(out, "TAP version 13\n1..%zu\n", run->count);
    for (size_t i = 0, mark = tutti_pool_bytes(); i < run->count; i++, tutti_pool_rewind(mark)) {
        const struct tutti_result *result = run->results[i];
        const char *title = tutti_shown_text(tutti_text("%s: %s", result->test->suite, result->test->name));
        /* A bare # would start a directive, such as SKIP. */
        fprintf(out, "%s %zu - %s", tutti_status_is_failure(result->status) ? "not ok" : "ok", i + 1,
                tutti_text_replace(tutti_text_replace(title, "\\", "\\\\"), "#", "\\#"));
        if (result->status == TUTTI_STATUS_SKIPPED) {
            fprintf(out, " # SKIP %s\n", tutti_shown_text(result->reason));
            continue;
        }
        fprintf(out, "\n  ---\n  status: %s\n  seconds: %.3f\n", tutti_status_name(result->status),
                result->seconds);
        if (*result->ranks)
            fprintf(out, "  ranks: %s\n", result->ranks);
        if (*result->reason)
            json_text(out, "  message: ", tutti_shown_text(result->reason));
        fputs(*result->reason ? "\n  ...\n" : "  ...\n", out);
    }
}

/* ---- All formats ---- */

static const struct {
    const char *name;
    void (*write)(FILE *out, const struct tutti_run *run);
} formats[TUTTI_SUITE_FORMAT_COUNT] = {
    [TUTTI_SUITE_JSON] = { "results.json", write_json },
    [TUTTI_SUITE_JUNIT] = { "junit.xml", write_junit },
    [TUTTI_SUITE_TAP] = { "results.tap", write_tap },
    [TUTTI_SUITE_HTML] = { "report.html", tutti_html_write },
};

const char *tutti_report_path(const struct tutti_run *run, enum tutti_suite_format format)
{
    const char *given = run->suite->options->report_paths[format];
    return given ? given : tutti_path_from(run->folder, formats[format].name);
}

static void claim(const char *path, struct tutti_words taken)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
        return; /* its reader would take a close for the end */
    tutti_path_create(tutti_path_folder(path));
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    if (file < 0)
        tutti_die_of_usage("cannot write %s: %s", path, strerror(errno));
    close(file);
    for (size_t i = 0; i < taken.count; i++)
        if (tutti_paths_are_one_file(path, taken.items[i]))
            tutti_die_of_usage("a report would overwrite %s, which this run also uses", taken.items[i]);
}

void tutti_reports_prepare(const struct tutti_run *run)
{
    struct tutti_words taken = { 0 };
    tutti_words_extend(&taken, run->suite->files);
    if (run->baseline)
        tutti_words_add(&taken, run->baseline->file);
    for (int format = 0; format < TUTTI_SUITE_FORMAT_COUNT; format++) {
        claim(tutti_report_path(run, format), taken);
        tutti_words_add(&taken, tutti_report_path(run, format));
    }
    for (int format = 0; format < TUTTI_SUITE_FORMAT_COUNT; format++)
        if (truncate(tutti_report_path(run, format), 0) && errno != EINVAL) /* a pipe or a device */
            tutti_die("cannot empty %s: %s", tutti_report_path(run, format), strerror(errno));
}

bool tutti_reports_write(const struct tutti_run *run)
{
    bool all_written = true;
    for (int format = 0; format < TUTTI_SUITE_FORMAT_COUNT; format++) {
        const char *path = tutti_report_path(run, format);
        FILE *out = fopen(path, "we");
        if (out)
            formats[format].write(out, run);
        if (!out || (ferror(out) | fclose(out))) {
            fprintf(stderr, "tutti: cannot write %s: %s\n", path, strerror(errno));
            all_written = false;
        }
    }
    return all_written;
}
