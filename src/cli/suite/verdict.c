/* Judges tests by their exit status, their logs and their frameworks' reports. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/wait.h>

#include "cli/suite/run.h"

enum { MOST_REPORT_MIB = 256 };
enum { STATUS_OF_TIMEOUT = 124, STATUS_OF_EMPTY_PYTEST = 5, STATUS_OF_SKIPPED_CATCH2 = 4 };

/* What a program says of itself. A string is the first of its kind. */
struct evidence {
    struct tutti_tally cases;
    bool has_cases; /* even if none */
    bool has_disabled_case;
    size_t begun_cases;
    struct tutti_sites sites;
    const char *failure, *skip, *catch2_skip;
    size_t no_errors_lines;
    const char *other_line, *warning_line;
    char last_line[TUTTI_LOG_LINE_BYTES];
};

static void keep_first(const char **first, const char *text)
{
    if (!*first)
        *first = tutti_text_line(tutti_text_trim(text));
}

/* ---- Logs ---- */

static bool is_phrase(const char *line, const char *phrase)
{
    line += strspn(line, TUTTI_BLANKS);
    return strncasecmp(line, phrase, strlen(phrase)) == 0 &&
           line[strlen(phrase) + strspn(line + strlen(phrase), TUTTI_BLANKS)] == '\0';
}

static void note_mpich_line(void *context, char *line)
{
    struct evidence *evidence = context;
    if (is_phrase(line, "No Errors"))
        evidence->no_errors_lines++;
    else if (is_phrase(line, "Test Skipped"))
        keep_first(&evidence->skip, "the program printed 'Test Skipped'");
    else if (tutti_text_after(line, "MPICH: ") || tutti_text_after(line, "WARNING: ") ||
             strstr(line, "application called MPI_Abort"))
        keep_first(&evidence->warning_line, line);
    else if (!is_phrase(line, ""))
        keep_first(&evidence->other_line, line);
}

/* The lines that close a case have its time, unlike those of GoogleTest's summary. */
static void note_gtest_line(void *context, char *line)
{
    struct evidence *evidence = context;
    if (tutti_text_ends_with(evidence->last_line, ": Skipped") && *line != '[')
        keep_first(&evidence->skip, line);
    if (!is_phrase(line, ""))
        snprintf(evidence->last_line, sizeof evidence->last_line, "%s", line);
    evidence->begun_cases += strstr(line, "[ RUN      ]") != NULL;
    bool closes_case = strstr(line, " ms)");
    evidence->cases.passed += closes_case && strstr(line, "[       OK ]");
    evidence->cases.skipped += closes_case && strstr(line, "[  SKIPPED ]");
    evidence->cases.failed += closes_case && strstr(line, "[  FAILED  ]");
}

/* For a program whose framework the plan does not name: GoogleTest, Catch2 under hip-tests, or MPICH's. */
static void note_any_line(void *context, char *line)
{
    struct evidence *evidence = context;
    const char *hip_reason = tutti_text_after(evidence->last_line, "Skipping test. Reason: ");
    if (tutti_text_after(line, "HIP_SKIP_THIS_TEST"))
        keep_first(&evidence->skip, hip_reason ? hip_reason : line);
    else if (tutti_text_ends_with(line, ": SKIPPED:"))
        keep_first(&evidence->catch2_skip, line);
    else if (tutti_text_ends_with(line, ": FAILED:"))
        keep_first(&evidence->failure, line);
    evidence->has_cases |= tutti_text_after(line, "No test cases matched ") ||
                           tutti_text_after(line, "[==========] Running 0 tests ");
    note_gtest_line(evidence, line);
    note_mpich_line(evidence, line);
}

/* ---- Reports. A program wrote them, so nothing in them is fatal. ---- */

static const char *member_text(const struct tutti_node *map, const char *key)
{
    const struct tutti_node *node = tutti_node_get(map, key);
    return node && node->text ? node->text : "";
}

static void note_gtest_case(struct evidence *evidence, const char *group, const struct tutti_node *test)
{
    struct tutti_node failures = tutti_node_list(tutti_node_get(test, "failures"));
    struct tutti_node skips = tutti_node_list(tutti_node_get(test, "skipped"));
    tutti_sites_add(&evidence->sites, member_text(test, "tutti_ranks"));
    if (failures.count) {
        evidence->cases.failed++;
        keep_first(&evidence->failure, tutti_text("%s.%s: %s", group, member_text(test, "name"),
                                                  member_text(failures.items[0], "failure")));
    } else if (strcmp(member_text(test, "status"), "NOTRUN") == 0) {
        evidence->cases.skipped++;
        evidence->has_disabled_case = true;
    } else if (strcmp(member_text(test, "result"), "SKIPPED") == 0) {
        evidence->cases.skipped++;
        if (skips.count)
            keep_first(&evidence->skip, member_text(skips.items[0], "message"));
    } else {
        evidence->cases.passed++;
    }
}

/* The log has to do if ranks that all wrote the report have spoilt it, and for the reason of a skip, which
 * GoogleTest 1.12 leaves out. */
static void read_gtest(const struct tutti_attempt *attempt, struct evidence *evidence)
{
    const char *problem;
    const struct tutti_node *report = tutti_node_load(attempt->command.case_report, &problem);
    struct tutti_node groups = tutti_node_list(tutti_node_get(report, "testsuites"));
    for (size_t i = 0; i < groups.count; i++) {
        struct tutti_node tests = tutti_node_list(tutti_node_get(groups.items[i], "testsuite"));
        for (size_t j = 0; j < tests.count; j++)
            note_gtest_case(evidence, member_text(groups.items[i], "name"), tests.items[j]);
    }
    struct tutti_tally reported = evidence->cases;
    if (!report || (reported.skipped && !evidence->skip))
        tutti_file_scan(attempt->log, note_gtest_line, evidence);
    if (report) {
        evidence->cases = reported;
        evidence->begun_cases = 0;
    }
    if (evidence->has_disabled_case)
        keep_first(&evidence->skip, "the case is disabled");
    evidence->has_cases = report || evidence->cases.passed + evidence->cases.failed + evidence->cases.skipped;
}

/* pytest escapes every < of its text, so each one here opens an element. */
static size_t count_elements(const char *xml, const char *opening, const char **first_message)
{
    static const char *const entities[][2] = {
        { "&#10;", " " }, { "&quot;", "\"" }, { "&lt;", "<" }, { "&gt;", ">" }, { "&amp;", "&" }
    };
    size_t count = 0;
    for (; (xml = strstr(xml, opening)); xml++, count++) {
        const char *message = first_message && !*first_message ? strstr(xml, " message=\"") : NULL;
        if (!message)
            continue;
        message = strchr(message, '"') + 1;
        message = tutti_text_copy(message, strcspn(message, "\""));
        for (size_t i = 0; i < TUTTI_COUNT_OF(entities); i++)
            message = tutti_text_replace(message, entities[i][0], entities[i][1]);
        keep_first(first_message, message);
    }
    return count;
}

static void read_pytest(const struct tutti_attempt *attempt, struct evidence *evidence)
{
    const char *problem,
        *xml = tutti_file_read(attempt->command.case_report, MOST_REPORT_MIB * TUTTI_MIB, &problem);
    if (!xml)
        return;
    struct tutti_tally *cases = &evidence->cases;
    evidence->has_cases = true;
    cases->failed = count_elements(xml, "<failure ", &evidence->failure) +
                    count_elements(xml, "<error ", &evidence->failure);
    cases->skipped = count_elements(xml, "<skipped ", &evidence->skip);
    size_t all = count_elements(xml, "<testcase ", NULL);
    cases->passed = all - tutti_min(all, cases->failed + cases->skipped);
}

/* ---- Rules ---- */

static void decide(struct tutti_attempt *attempt, enum tutti_status status, const char *reason)
{
    attempt->status = status;
    attempt->reason = reason;
}

/* `line` is one that the program printed, or empty. */
static const char *describe_exit(int wait_status, const char *line)
{
    const char *words = *line ? tutti_text(": %s", tutti_text_trim(line)) : "";
    if (WIFEXITED(wait_status))
        return tutti_text("exit status %d%s", WEXITSTATUS(wait_status), words);
    return tutti_text("killed by signal %d (%s)%s", WTERMSIG(wait_status), strsignal(WTERMSIG(wait_status)),
                      words);
}

static const char *reason_of_skip(const struct evidence *evidence)
{
    return evidence->skip && *evidence->skip ? evidence->skip : "the program gave no reason";
}

/* Most frameworks exit with 0 when they have tested nothing, and Catch2 with 4 when all its cases skip. */
static void judge_status(struct tutti_attempt *attempt)
{
    struct evidence evidence = { 0 };
    int status = attempt->ending.wait_status;
    bool may_have_skipped = !status || WEXITSTATUS(status) == STATUS_OF_SKIPPED_CATCH2;
    if (may_have_skipped)
        tutti_file_scan(attempt->log, note_any_line, &evidence);
    bool has_tested =
        evidence.cases.passed || evidence.cases.failed || evidence.no_errors_lines || evidence.failure;

    if (!has_tested && status && evidence.catch2_skip)
        decide(attempt, TUTTI_STATUS_SKIPPED, evidence.catch2_skip);
    else if (!has_tested && !status && (evidence.skip || evidence.cases.skipped))
        decide(attempt, TUTTI_STATUS_SKIPPED, reason_of_skip(&evidence));
    else if (status)
        decide(attempt, TUTTI_STATUS_FAILED, describe_exit(status, ""));
    else if (!has_tested && evidence.has_cases)
        decide(attempt, TUTTI_STATUS_FAILED, "the filter selects no case");
    else
        decide(attempt, TUTTI_STATUS_PASSED, "");
}

static void judge_cases(struct tutti_attempt *attempt, bool is_pytest)
{
    struct evidence evidence = { 0 };
    (is_pytest ? read_pytest : read_gtest)(attempt, &evidence);
    struct tutti_tally cases = attempt->cases = evidence.cases;
    attempt->sites = evidence.sites;
    size_t all = cases.passed + cases.failed + cases.skipped;
    int status = attempt->ending.wait_status;
    const char *skip = reason_of_skip(&evidence);

    if (cases.failed)
        decide(attempt, TUTTI_STATUS_FAILED,
               tutti_text("%zu of %s failed%s%s", cases.failed, tutti_text_count(all, "case"),
                          evidence.failure ? ": " : "", evidence.failure ? evidence.failure : ""));
    else if (evidence.has_cases && !all &&
             (!status || (is_pytest && WEXITSTATUS(status) == STATUS_OF_EMPTY_PYTEST)))
        decide(attempt, TUTTI_STATUS_FAILED, "the filter selects no case");
    else if (status)
        decide(attempt, TUTTI_STATUS_FAILED, describe_exit(status, evidence.last_line));
    else if (evidence.begun_cases > all)
        decide(attempt, TUTTI_STATUS_FAILED, "the program exited with status 0 in the middle of a case");
    else if (!evidence.has_cases)
        decide(attempt, TUTTI_STATUS_FAILED,
               is_pytest ? "pytest wrote no report"
                         : "the program reported no case; if it is not a gtest, set is_gtest to false");
    else if (!cases.passed)
        decide(attempt, TUTTI_STATUS_SKIPPED, skip);
    else
        decide(attempt, TUTTI_STATUS_PASSED,
               cases.skipped ? tutti_text("%zu of %zu cases skipped: %s", cases.skipped, all, skip) : "");
}

static void judge_output(struct tutti_attempt *attempt, enum tutti_suite_rule rule)
{
    struct evidence evidence = { 0 };
    tutti_file_scan(attempt->log, note_mpich_line, &evidence);
    int status = attempt->ending.wait_status;
    bool must_fail = rule == TUTTI_RULE_NO_ERRORS_AND_FAILURE;
    const char *other =
        evidence.other_line || rule != TUTTI_RULE_NO_ERRORS ? evidence.other_line : evidence.warning_line;

    if (status && !must_fail)
        decide(attempt, TUTTI_STATUS_FAILED, describe_exit(status, other ? other : ""));
    else if (other)
        decide(attempt, TUTTI_STATUS_FAILED, tutti_text("unexpected output: %s", other));
    else if (evidence.skip && !evidence.no_errors_lines)
        decide(attempt, TUTTI_STATUS_SKIPPED, evidence.skip);
    else if (evidence.no_errors_lines != 1 || evidence.skip)
        decide(attempt, TUTTI_STATUS_FAILED,
               evidence.skip
                   ? "both 'No Errors' and 'Test Skipped' were printed"
                   : tutti_text("'No Errors' was printed %zu times, not once", evidence.no_errors_lines));
    else if (must_fail && !status)
        decide(attempt, TUTTI_STATUS_FAILED, "exit status 0, where a failure was expected");
    else
        decide(attempt, TUTTI_STATUS_PASSED, "");
}

void tutti_attempt_judge(const struct tutti_suite_test *test, struct tutti_attempt *attempt)
{
    const struct tutti_ending *ending = &attempt->ending;
    int status = ending->wait_status;
    if (ending->cause == TUTTI_KEEPER_DIED)
        decide(attempt, TUTTI_STATUS_FAILED, "the process that watched the test was killed");
    else if (ending->start_error)
        decide(
            attempt, TUTTI_STATUS_FAILED,
            tutti_text("cannot run %s: %s", attempt->command.argv.items[0], strerror(ending->start_error)));
    else if (ending->cause == TUTTI_INTERRUPTED)
        decide(attempt, TUTTI_STATUS_INTERRUPTED, "the run was interrupted");
    else if (ending->cause == TUTTI_FLOODED)
        decide(attempt, TUTTI_STATUS_FAILED,
               tutti_text("it printed more than %s; --max-log sets the limit",
                          tutti_size_text((double)test->most_log_bytes)));
    else if (ending->cause == TUTTI_TIMED_OUT)
        decide(attempt, TUTTI_STATUS_TIMEOUT,
               tutti_text("not done after %s", tutti_text_duration(test->timeout)));
    else if (WIFEXITED(status) && WEXITSTATUS(status) == STATUS_OF_TIMEOUT)
        decide(attempt, TUTTI_STATUS_TIMEOUT, "exit status 124, as from timeout(1)");
    else if (test->rule == TUTTI_RULE_GTEST || test->rule == TUTTI_RULE_PYTEST)
        judge_cases(attempt, test->rule == TUTTI_RULE_PYTEST);
    else if (test->rule == TUTTI_RULE_STATUS)
        judge_status(attempt);
    else if (test->rule == TUTTI_RULE_FAILURE)
        decide(attempt, status ? TUTTI_STATUS_PASSED : TUTTI_STATUS_FAILED,
               status ? "" : "exit status 0, where a failure was expected");
    else
        judge_output(attempt, test->rule);
}

/* ---- Results ---- */

void tutti_result_conclude(const struct tutti_run *run, struct tutti_result *result)
{
    const struct tutti_attempt *first = result->attempts,
                               *last = &result->attempts[result->attempt_count - 1];
    result->status = first->status;
    result->reason = first->reason;
    result->ranks = "";
    for (const struct tutti_attempt *attempt = first; attempt <= last; attempt++)
        result->seconds += attempt->ending.seconds;
    if (last != first && last->status == TUTTI_STATUS_PASSED) {
        result->status = TUTTI_STATUS_FLAKY;
        result->reason = tutti_text("passed on its rerun, after: %s", first->reason);
    } else if (last != first) {
        result->reason = tutti_text("%s (and its rerun did not pass)", first->reason);
    }
    if (!last->log || last->ending.cause == TUTTI_FLOODED)
        return;

    result->curves = tutti_curves_read(last->log);
    if (first->command.is_own && result->status != TUTTI_STATUS_SKIPPED)
        result->ranks = tutti_sites_describe(last->sites, run->suite, &result->test->launch,
                                             &last->command.environment, last->log);
    const char *slowdown =
        run->baseline ? tutti_baseline_compare(run->baseline, result->test, &result->curves) : NULL;
    if (slowdown && !tutti_status_is_failure(result->status)) {
        result->status = TUTTI_STATUS_SLOWER;
        result->reason = slowdown;
    }
}

size_t tutti_run_count(const struct tutti_run *run, enum tutti_status status)
{
    size_t count = 0;
    for (size_t i = 0; i < run->count; i++)
        count += run->results[i]->status == status;
    return count;
}

struct tutti_tally tutti_results_tally(struct tutti_result *const *results, size_t count)
{
    struct tutti_tally tally = { 0 };
    for (size_t i = 0; i < count; i++) {
        tally.failed += tutti_status_is_failure(results[i]->status);
        tally.skipped += results[i]->status == TUTTI_STATUS_SKIPPED;
    }
    tally.passed = count - tally.failed - tally.skipped;
    return tally;
}
