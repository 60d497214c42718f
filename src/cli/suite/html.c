/* The report for people: one page that loads nothing, and runs no script. */
#include <string.h>
#include <tutti.h>

#include "cli/suite/markup.h"
#include "cli/suite/report.h"

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
    "'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<style>\n"
    ":root { color-scheme: light dark; --page: #fff; --panel: #f5f6f8; --line: #dcdfe5; --ink: #1b1f27;\n"
    "  --faint: #5d6675; --bad: #c4262e; --odd: #9a6200; --good: #1a7f43 }\n"
    "@media (prefers-color-scheme: dark) { :root { --page: #14171c; --panel: #1d2128; --line: #333a45;\n"
    "  --ink: #e3e6ec; --faint: #99a2b2; --bad: #ff7b7b; --odd: #e3b341; --good: #56d07f } }\n"
    "body { margin: 0 auto; max-width: 68rem; padding: 2rem 1.25rem 4rem; background: var(--page);\n"
    "  color: var(--ink); font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }\n"
    "h1 { margin: 0; font-size: 1.6rem } h2 { margin: 2.2rem 0 .5rem; font-size: 1.1rem }\n"
    "h3 { margin: 1.2rem 0 .3rem; font-size: .95rem } p { margin: .3rem 0 } a { color: inherit }\n"
    "small, .faint, th, dt { color: var(--faint); font-weight: normal }\n"
    ".failed, .timeout, .slower, .stopped { --tone: var(--bad) } .flaky { --tone: var(--odd) }\n"
    ".skipped { --tone: var(--faint) } .passed { --tone: var(--good) }\n"
    ".totals { display: flex; flex-wrap: wrap; gap: .5rem 2rem; margin: 1.2rem 0 .5rem }\n"
    ".totals b { font-size: 1.8rem; color: var(--tone) }\n"
    ".bar { display: flex; gap: 2px; height: 8px } .bar i { background: var(--tone); min-width: 4px }\n"
    "table { width: 100%; margin-top: 1.2rem; border-collapse: collapse; font-variant-numeric: tabular-nums "
    "}\n"
    "th, td { padding: .3rem .6rem; text-align: right; border-bottom: 1px solid var(--line) }\n"
    "th { white-space: nowrap } tr > :first-child, tr > :last-child { text-align: left }\n"
    "td.failed { color: var(--tone); font-weight: 600 }\n"
    "details { border-bottom: 1px solid var(--line) } details > div { padding: 0 .6rem 1rem }\n"
    "summary { display: grid; grid-template-columns: 5.8rem 1fr auto; gap: .6rem; padding: .35rem .6rem;\n"
    "  cursor: pointer } summary:hover { background: var(--panel) }\n"
    "summary b { color: var(--tone); font-weight: 600 } summary b::before { content: '\\25B8\\A0' }\n"
    "[open] > summary b::before { content: '\\25BE\\A0' } summary small { display: block }\n"
    "dl { display: grid; grid-template-columns: 5.8rem 1fr; gap: .15rem .6rem; margin: .5rem 0;\n"
    "  font-size: 13px } dd { margin: 0 } code, pre { font: 12px/1.5 ui-monospace, monospace }\n"
    "pre { margin: .5rem 0; padding: .7rem; max-height: 24rem; overflow: auto; background: var(--panel);\n"
    "  border-radius: 6px }\n"
    ".plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(19rem, 1fr)); gap: 1rem }\n"
    "svg text { fill: var(--faint); font-size: 11px } svg line { stroke: var(--line) }\n"
    "svg polyline { fill: none; stroke: currentColor; stroke-width: 2 } svg circle { fill: currentColor }\n"
    "svg .before { stroke-dasharray: 4 4; stroke-width: 1.5; opacity: .7 }\n"
    ".legend { font-size: 13px } .legend span { margin-right: 1.2rem; white-space: nowrap }\n"
    "</style>\n";

static const char *number(size_t value)
{
    return tutti_text("%zu", value);
}

static void write_header(FILE *out, const struct tutti_run *run)
{
    const struct tutti_suite *suite = run->suite;
    struct tutti_words names = { 0 };
    bool all_have_labels = suite->labels.count == suite->options->files.count;
    if (all_have_labels)
        tutti_words_extend(&names, suite->labels);
    for (size_t i = 0; !all_have_labels && i < suite->options->files.count; i++)
        tutti_words_add(&names, basename(suite->options->files.items[i]));
    if (suite->options->level >= 0)
        tutti_words_add(&names, tutti_text("level %d", suite->options->level));
    const char *title = names.count ? tutti_shown_text(tutti_words_join(names, ", ")) : "tutti suite";
    struct tutti_tally tally = tutti_results_tally(run->results, run->count);
    tutti_markup_print(out, "<title>%s: %s passed, %s failed, %s skipped</title>\n<h1>%s</h1>\n", title,
                       number(tally.passed), number(tally.failed), number(tally.skipped), title);
    tutti_markup_print(out, "<p class=\"faint\">%s on %s, in %s, with Tutti %s</p>\n", tutti_report_time(run),
                       tutti_report_host(), tutti_text_duration(run->seconds), tutti_version());
    if (run->stopped)
        tutti_markup_print(out, "<p><b>Cut short: %s.</b></p>\n", tutti_shown_text(run->stopped));
    if (run->coverage_page)
        tutti_markup_print(out, "<p>Coverage is in <code>%s</code>.</p>\n", run->coverage_page);

    static const char *const parts[][2] = { { "totals", "<span class=\"%s\"><b>%s</b> %s</span>" },
                                            { "bar",
                                              "<i class=\"%s\" style=\"flex: %s\" title=\"%s\"></i>" } };
    for (size_t part = 0; part < TUTTI_COUNT_OF(parts); part++) {
        fprintf(out, "<div class=\"%s\">", parts[part][0]);
        for (int status = 0; status < TUTTI_STATUS_COUNT; status++) {
            size_t count = tutti_run_count(run, status);
            if (count)
                tutti_markup_print(out, parts[part][1], tutti_status_name(status), number(count),
                                   tutti_status_name(status));
        }
        fputs("</div>\n", out);
    }
}

static void write_groups(FILE *out, const struct tutti_run *run)
{
    fputs("<table><tr><th>Suite<th>Passed<th>Failed<th>Skipped<th>Time<th>Ranks\n", out);
    for (size_t first = 0; first < run->count;) {
        struct tutti_group group = tutti_group_at(run, first);
        tutti_markup_print(out, "<tr><td>%s<td>%s<td class=\"%s\">%s<td>%s<td>%s<td>%s\n",
                           tutti_shown_text(group.name), number(group.tally.passed),
                           group.tally.failed ? "failed" : "", number(group.tally.failed),
                           number(group.tally.skipped), tutti_text_duration(group.seconds), group.ranks);
        first += group.count;
    }
    fputs("</table>\n", out);
}

static void write_fact(FILE *out, const char *name, const char *value, bool is_code)
{
    if (*value)
        tutti_markup_print(out, is_code ? "<dt>%s<dd><code>%s</code>" : "<dt>%s<dd>%s", name, value);
}

static void write_attempt(FILE *out, const struct tutti_result *result, const struct tutti_attempt *attempt)
{
    struct tutti_tally cases = attempt->cases;
    if (result->attempt_count > 1)
        tutti_markup_print(out, "<h3>%s: %s</h3>", attempt == result->attempts ? "First run" : "Rerun",
                           tutti_status_name(attempt->status));
    fputs("<dl>", out);
    if (attempt == result->attempts) {
        const struct tutti_suite_test *test = result->test;
        write_fact(out, "About", tutti_shown_text(test->description), false);
        write_fact(
            out, "Suite",
            tutti_shown_text(tutti_text("%s, at %s:%d", test->suite, test->place.file, test->place.line)),
            false);
        write_fact(out, "Ranks", result->ranks, false);
    }
    if (cases.passed + cases.failed + cases.skipped)
        write_fact(
            out, "Cases",
            tutti_text("%zu passed, %zu failed, %zu skipped", cases.passed, cases.failed, cases.skipped),
            false);
    write_fact(out, "Variables", tutti_shown_environment(&attempt->command), true);
    write_fact(out, "Command", tutti_shown_command(&attempt->command), true);
    fputs("</dl>\n", out);
    const char *log = tutti_shown_log(attempt->log, tutti_report_log_bytes(attempt));
    if (*log)
        tutti_markup_print(out, "<pre>\n%s</pre>\n", log);
}

static void write_result(FILE *out, const struct tutti_result *result, bool is_open)
{
    const char *status = tutti_status_name(result->status);
    tutti_markup_print(out,
                       "<details class=\"%s\"%s><summary><b>%s</b><span>%s<small>%s</small></span>"
                       "<span class=\"faint\">%s</span></summary><div>\n",
                       status, is_open ? " open" : "", status, tutti_shown_text(result->test->name),
                       tutti_shown_text(result->reason),
                       result->attempts[0].log ? tutti_text_duration(result->seconds) : "");
    if (result->status == TUTTI_STATUS_SLOWER)
        tutti_plots_write(out, &result->curves);
    for (int i = 0; i < result->attempt_count; i++)
        write_attempt(out, result, &result->attempts[i]);
    fputs("</div></details>\n", out);
}

/* Lists the results whose status lies in a range, worst first. The first few failures are unfolded. */
static void write_section(FILE *out, const struct tutti_run *run, const char *heading, int worst, int best)
{
    enum { MOST_OPEN = 5 };
    size_t written = 0, mark = tutti_pool_bytes();
    for (int status = worst; status <= best; status++) {
        const char *group = NULL;
        for (size_t i = 0; i < run->count; i++, tutti_pool_rewind(mark)) {
            const struct tutti_result *result = run->results[i];
            if (result->status != (enum tutti_status)status)
                continue;
            if (written++ == 0)
                fprintf(out, "<h2>%s</h2>\n", heading);
            if (status >= TUTTI_STATUS_SKIPPED && (!group || strcmp(group, result->test->suite) != 0))
                tutti_markup_print(out, "<h3>%s</h3>\n", tutti_shown_text(group = result->test->suite));
            write_result(out, result, tutti_status_is_failure(status) && written <= MOST_OPEN);
        }
    }
}

static void write_bandwidth(FILE *out, const struct tutti_run *run)
{
    size_t written = 0, mark = tutti_pool_bytes();
    for (size_t i = 0; i < run->count; i++, tutti_pool_rewind(mark)) {
        const struct tutti_result *result = run->results[i];
        if (!result->curves.count || result->status == TUTTI_STATUS_SLOWER)
            continue;
        fputs(written++ ? "" : "<h2>Bandwidth</h2>\n", out);
        tutti_markup_print(out, "<h3>%s <small>%s</small></h3>\n", tutti_shown_text(result->test->name),
                           result->ranks);
        tutti_plots_write(out, &result->curves);
    }
}

void tutti_html_write(FILE *out, const struct tutti_run *run)
{
    fputs(head, out);
    write_header(out, run);
    write_groups(out, run);
    write_section(out, run, "Failures", TUTTI_STATUS_FAILED, TUTTI_STATUS_INTERRUPTED);
    write_section(out, run, "Flaky", TUTTI_STATUS_FLAKY, TUTTI_STATUS_FLAKY);
    write_bandwidth(out, run);
    write_section(out, run, "Skipped", TUTTI_STATUS_SKIPPED, TUTTI_STATUS_SKIPPED);
    write_section(out, run, "Passed", TUTTI_STATUS_PASSED, TUTTI_STATUS_PASSED);
    fputs("</html>\n", out);
}
