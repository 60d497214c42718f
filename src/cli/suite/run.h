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

const char *tutti_status_name(enum tutti_status status);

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

/* What the paths of a test's files start with. A step has the number 0. */
const char *tutti_run_stem(const struct tutti_run *run, size_t number, const char *name);

size_t tutti_run_count(const struct tutti_run *run, enum tutti_status status);
struct tutti_tally tutti_results_tally(struct tutti_result *const *results, size_t count);

/* Neighbouring results of one suite. */
struct tutti_group {
    const char *name, *ranks;
    size_t count;
    struct tutti_tally tally;
    double seconds;
};
struct tutti_group tutti_group_at(const struct tutti_run *run, size_t first);

#endif
