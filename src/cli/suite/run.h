/* run.h: a run of a suite, and what comes of each test. */
#ifndef TUTTI_CLI_SUITE_RUN_H
#define TUTTI_CLI_SUITE_RUN_H

#include "cli/suite/baseline.h"
#include "cli/suite/keeper.h"
#include "cli/suite/ranks.h"

/* Worst first, as the HTML report lists them. */
enum tutti_status {
    TUTTI_STATUS_FAILED,
    TUTTI_STATUS_TIMEOUT,
    TUTTI_STATUS_SLOWER,
    TUTTI_STATUS_INTERRUPTED,
    TUTTI_STATUS_FLAKY,
    TUTTI_STATUS_SKIPPED,
    TUTTI_STATUS_PASSED,
    TUTTI_STATUS_COUNT
};

static inline bool tutti_status_is_failure(enum tutti_status status)
{
    return status < TUTTI_STATUS_FLAKY;
}

struct tutti_tally {
    size_t passed, failed, skipped;
};

struct tutti_attempt {
    struct tutti_command command;
    const char *log; /* NULL if nothing was started */
    struct tutti_ending ending;
    enum tutti_status status;
    const char *reason;       /* empty for a clean pass */
    struct tutti_tally cases; /* of GoogleTest or pytest */
    struct tutti_sites sites;
};

struct tutti_result {
    const struct tutti_suite_test *test;
    const char *stem;                 /* of its files' paths */
    struct tutti_attempt attempts[2]; /* the second is a rerun */
    int attempt_count;
    enum tutti_status status;
    const char *reason;
    const char *ranks; /* where Tutti's own programs had them, or empty */
    double seconds;
    struct tutti_curves curves;
};

struct tutti_run {
    const struct tutti_suite *suite;
    const char *folder;
    const struct tutti_baseline *baseline; /* or NULL */
    struct tutti_result **results;         /* the tests, and any step that failed */
    size_t count;
    time_t started;
    double seconds;
    int signal;          /* that interrupted the run, or 0 */
    const char *stopped; /* why no more tests start, or NULL */
    const char *coverage_page;
};

/* ---- schedule.c ---- */

/* From here on, the signals that would end this process only end its tests. */
void tutti_run_begin(struct tutti_run *run);
void tutti_run_tests(struct tutti_run *run);
/* Runs them in turn until one fails, which stops the run. Returns whether all passed. */
bool tutti_run_steps(struct tutti_run *run, struct tutti_suite_tests steps);
/* What the paths of a test's files start with. A step has the number 0. */
const char *tutti_run_stem(const struct tutti_run *run, size_t number, const char *name);

/* ---- verdict.c ---- */

/* Judges an attempt that has ended. */
void tutti_attempt_judge(const struct tutti_suite_test *test, struct tutti_attempt *attempt);
/* Sums up the attempts. */
void tutti_result_conclude(const struct tutti_run *run, struct tutti_result *result);
size_t tutti_run_count(const struct tutti_run *run, enum tutti_status status);
struct tutti_tally tutti_results_tally(struct tutti_result *const *results, size_t count);

/* ---- coverage.c ---- */

void tutti_coverage_begin(const struct tutti_run *run);
void tutti_coverage_report(struct tutti_run *run);
/* Whether a run with --build made this folder. */
bool tutti_build_is_ours(const char *folder);

#endif
