#include "cli/suite/console.h"

#include <math.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/suite/report.h"
#include "cli/variables.h"

enum { FAILURE_LOG_BYTES = 4096, VERBOSE_LOG_BYTES = 1 << 20, MOST_NAME_COLUMNS = 56 };

#define CLEAR_LINE "\r\033[K"

static bool is_terminal(void)
{
    return isatty(STDOUT_FILENO) && strcmp(tutti_variable_get("TERM", "dumb"), "dumb") != 0;
}

static const char *title_of(const struct tutti_suite_test *test)
{
    return tutti_shown_text(tutti_text("%s: %s", test->suite, test->name));
}

void tutti_console_list(const struct tutti_suite *suite)
{
    for (size_t i = 0; i < suite->tests.count; i++)
        puts(title_of(suite->tests.items[i]));
}

/* What is printed can be given to a shell. */
static void print_command(const struct tutti_command *command)
{
    const char *environment = tutti_shown_environment(command);
    printf("cd %s\n", tutti_shown_folder(command));
    if (*environment)
        printf("env %s \\\n    ", environment);
    puts(tutti_shown_command(command));
}

static void print_planned(const struct tutti_run *run, struct tutti_suite_tests tests, bool are_steps)
{
    for (size_t i = 0; i < tests.count; i++) {
        const struct tutti_suite_test *test = tests.items[i];
        const char *stem = tutti_run_stem(run, are_steps ? 0 : i + 1, test->name);
        struct tutti_command command = tutti_command_make(run->suite, test, stem, false);
        printf("# %s\n", title_of(test));
        if (command.skip)
            printf("#   skipped: %s\n", tutti_shown_text(command.skip));
        if (test->problem)
            printf("#   fails: %s\n", tutti_shown_text(test->problem));
        if (test->timeout > 0)
            printf("#   timeout: %g s\n", test->timeout);
        if (test->rerun_environment.count && run->suite->options->reruns)
            printf("#   rerun with: %s\n", tutti_shown_environment(&(struct tutti_command){
                                               .environment = test->rerun_environment }));
        print_command(&command);
        putchar('\n');
    }
}

void tutti_console_dry_run(const struct tutti_run *run)
{
    print_planned(run, run->suite->steps, true);
    if (!run->suite->options->skips_tests)
        print_planned(run, run->suite->tests, false);
}

/* ---- Progress ---- */

static const char *status_label(enum tutti_status status)
{
    const char *label = tutti_text("%-7s", tutti_status_name(status));
    int colour = tutti_status_is_failure(status) ? 31 : status == TUTTI_STATUS_PASSED ? 32 : 33;
    return is_terminal() && !tutti_variable_get("NO_COLOR", NULL)
               ? tutti_text("\033[%dm%s\033[m", colour, label)
               : label;
}

static double work_of(const struct tutti_run *run, const struct tutti_suite_test *test)
{
    double seconds = run->baseline ? tutti_baseline_seconds(run->baseline, test) : -1;
    return test->skip ? 0 : seconds >= 0 ? seconds : 1;
}

struct tutti_progress tutti_progress_begin(const struct tutti_run *run, struct tutti_result *const *results,
                                           size_t count, bool are_steps)
{
    struct tutti_progress progress = { .run = run,
                                       .are_steps = are_steps,
                                       .is_terminal = is_terminal(),
                                       .count = count,
                                       .start_ns = tutti_now_ns() };
    for (size_t i = 0; i < count; i++)
        progress.work_left += work_of(run, results[i]->test);
    return progress;
}

/* Empty until there is something to go by. */
static const char *time_left(const struct tutti_progress *progress)
{
    if (progress->work_done <= 0 || progress->done == progress->count || progress->run->stopped)
        return "";
    double spent = (double)(progress->last_finish_ns - progress->start_ns) / TUTTI_SECOND_NS;
    double since = (double)(tutti_now_ns() - progress->last_finish_ns) / TUTTI_SECOND_NS;
    double left = spent * progress->work_left / progress->work_done - since;
    return tutti_text(", %s left", tutti_text_duration(fmax(1, round(fmin(left, TUTTI_SUITE_MOST_SECONDS)))));
}

static const char *counter(const struct tutti_progress *progress)
{
    if (progress->are_steps)
        return "[step]";
    int digits = (int)strlen(tutti_text("%zu", progress->count));
    return tutti_text("[%*zu/%zu%s]", digits, progress->done, progress->count, time_left(progress));
}

void tutti_progress_show(const struct tutti_progress *progress, struct tutti_words running)
{
    if (!progress->is_terminal)
        return;
    struct winsize size = { 0 };
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    uint64_t seconds = (tutti_now_ns() - progress->start_ns) / TUTTI_SECOND_NS;
    const char *line =
        tutti_text("%s %s in, running %s", counter(progress), tutti_text_duration((double)seconds),
                   tutti_shown_text(tutti_words_join(running, ", ")));
    printf(CLEAR_LINE "%.*s", (size.ws_col ? size.ws_col : 80) - 1, line);
    fflush(stdout);
}

/* Indented, so that a program's own totals are not taken for the run's. */
static void print_indented(const char *text)
{
    struct tutti_words lines = tutti_words_split(text, "\n");
    for (size_t i = 0; i < lines.count; i++)
        printf("    %s\n", tutti_text_line(tutti_text_replace(lines.items[i], "\t", "    ")));
}

void tutti_progress_finish(struct tutti_progress *progress, const struct tutti_result *result)
{
    const struct tutti_run *run = progress->run;
    size_t mark = tutti_pool_bytes();
    double work = work_of(run, result->test);
    progress->done++;
    progress->work_left -= work;
    progress->work_done += result->attempts[0].log ? work : 0;
    progress->last_finish_ns = tutti_now_ns();

    bool is_verbose = run->suite->options->is_verbose;
    fputs(progress->is_terminal ? CLEAR_LINE : "", stdout);
    if (result->attempts[0].log || !run->stopped)
        printf("%s %7.2f s  %s%s%s  %s\n", status_label(result->status), result->seconds,
               tutti_shown_text(result->test->name), *result->reason ? ": " : "",
               tutti_shown_text(result->reason), counter(progress));
    for (int i = 0; i < result->attempt_count; i++) {
        const struct tutti_attempt *attempt = &result->attempts[i];
        if (attempt->log && (is_verbose || (tutti_status_is_failure(attempt->status) && !run->signal))) {
            printf("    $ %s\n", tutti_shown_command(&attempt->command));
            print_indented(tutti_shown_log(attempt->log, is_verbose ? VERBOSE_LOG_BYTES : FAILURE_LOG_BYTES));
        }
    }
    fflush(stdout);
    tutti_pool_rewind(mark);
}

/* ---- The summary ---- */

static void print_table(const struct tutti_run *run)
{
    size_t width = strlen("suite");
    for (size_t i = 0; i < run->count; i++)
        width = tutti_max(width, tutti_min(strlen(run->results[i]->test->suite), MOST_NAME_COLUMNS));
    printf("\n%-*s  passed  failed  skipped  %12s  ranks\n", (int)width, "suite", "time");
    for (size_t first = 0, count; first < run->count; first += count) {
        struct tutti_group group = tutti_group_at(run, first);
        count = group.count;
        printf("%-*s  %6zu  %6zu  %7zu  %12s  %s\n", (int)width, tutti_shown_text(group.name),
               group.tally.passed, group.tally.failed, group.tally.skipped,
               tutti_text_duration(group.seconds), *group.ranks ? group.ranks : "-");
    }
}

void tutti_console_summary(const struct tutti_run *run)
{
    print_table(run);
    putchar('\n');
    size_t unrun = 0;
    for (int status = TUTTI_STATUS_COUNT; status-- > 0;) {
        for (size_t i = 0; i < run->count; i++) {
            const struct tutti_result *result = run->results[i];
            if (result->status != (enum tutti_status)status || !*result->reason)
                continue;
            if (run->stopped && tutti_text_ends_with(result->reason, run->stopped) &&
                !result->attempts[0].log)
                unrun++;
            else
                printf("%s %s: %s\n", status_label(result->status), title_of(result->test),
                       tutti_shown_text(result->reason));
        }
    }
    if (unrun)
        printf("%s did not start, because %s\n", tutti_text_count(unrun, "test"),
               tutti_shown_text(run->stopped));
    if (run->coverage_page)
        printf("coverage: %s\n", run->coverage_page);
    if (!run->suite->options->skips_tests)
        printf("report: %s\n", tutti_report_path(run, TUTTI_SUITE_HTML));
    size_t flaky = tutti_run_count(run, TUTTI_STATUS_FLAKY);
    if (flaky)
        printf("%zu flaky, and counted as passed\n", flaky);
    struct tutti_tally tally = tutti_results_tally(run->results, run->count);
    printf("%zu passed, %zu failed, %zu skipped\n", tally.passed, tally.failed, tally.skipped);
}
