/* results.json, the report that a later run reads as its baseline. */
#include <string.h>
#include <sys/wait.h>
#include <tutti.h>

#include "base/json.h"
#include "cli/suite/report.h"
#include "cli/suite/secrets.h"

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

void tutti_results_json_write(FILE *out, const struct tutti_run *run)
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
