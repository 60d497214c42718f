#include "cli/suite/verdict.h"

#include <string.h>
#include <sys/wait.h>

#include "cli/suite/evidence.h"

enum { STATUS_OF_TIMEOUT = 124, STATUS_OF_EMPTY_PYTEST = 5, STATUS_OF_SKIPPED_CATCH2 = 4 };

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

static const char *reason_of_skip(const struct tutti_evidence *evidence)
{
    return evidence->skip && *evidence->skip ? evidence->skip : "the program gave no reason";
}

/* Most frameworks exit with 0 when they have tested nothing, and Catch2 with 4 when all its cases skip. */
static void judge_status(struct tutti_attempt *attempt)
{
    struct tutti_evidence evidence = { 0 };
    int status = attempt->ending.wait_status;
    bool may_have_skipped = !status || WEXITSTATUS(status) == STATUS_OF_SKIPPED_CATCH2;
    if (may_have_skipped)
        tutti_evidence_read_any(attempt, &evidence);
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
    struct tutti_evidence evidence = { 0 };
    (is_pytest ? tutti_evidence_read_pytest : tutti_evidence_read_gtest)(attempt, &evidence);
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
    struct tutti_evidence evidence = { 0 };
    tutti_evidence_read_mpich(attempt, &evidence);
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
