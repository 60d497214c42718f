/* The report as JUnit XML, with Maven Surefire's elements for reruns. */
#include "cli/suite/markup.h"
#include "cli/suite/report.h"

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

void tutti_junit_write(FILE *out, const struct tutti_run *run)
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
