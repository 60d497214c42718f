/* baseline.h: an earlier run's results, and how this run's benchmarks compare with them. */
#ifndef TUTTI_CLI_SUITE_BASELINE_H
#define TUTTI_CLI_SUITE_BASELINE_H

#include "cli/suite/bandwidth.h"
#include "cli/suite/model.h"

/* The version of results.json. Every earlier one stays readable. */
enum { TUTTI_RESULTS_VERSION = 1 };

struct tutti_baseline {
    const char *file;
    struct tutti_map tests; /* under suite and name */
    double tolerance_percent;
};

/* Refuses a file that is not a run's results. */
const struct tutti_baseline *tutti_baseline_load(const char *path, double tolerance_percent);
/* How long the test took then, or -1. */
double tutti_baseline_seconds(const struct tutti_baseline *baseline, const struct tutti_suite_test *test);
/* Fills in the points' baseline_us. Returns how the test has become slower, or NULL if it has not. */
const char *tutti_baseline_compare(const struct tutti_baseline *baseline, const struct tutti_suite_test *test,
                                   struct tutti_curves *curves);

#endif
