/* The report in the Test Anything Protocol. */
#include "base/json.h"
#include "cli/suite/report.h"

void tutti_tap_write(FILE *out, const struct tutti_run *run)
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
        if (*result->reason) {
            fputs("  message: ", out);
            tutti_json_string(out, tutti_shown_text(result->reason));
            fputc('\n', out);
        }
        fputs("  ...\n", out);
    }
}
