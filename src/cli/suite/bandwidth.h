/* bandwidth.h: the tables that benchmarks print, and how they compare with an earlier run's. */
#ifndef TUTTI_CLI_SUITE_BANDWIDTH_H
#define TUTTI_CLI_SUITE_BANDWIDTH_H

#include "cli/suite/model.h"

/* The version of results.json. Every earlier one stays readable. */
enum { TUTTI_RESULTS_VERSION = 1 };

struct tutti_point {
    double bytes, time_us, busbw;
    double baseline_us; /* 0 if there is none */
};

/* The rows of one type, operator and root, by rising size. Of a size's repeats, the fastest counts. */
struct tutti_curve {
    const char *label;
    struct tutti_point *points;
    size_t count;
};

struct tutti_curves {
    struct tutti_curve *items;
    size_t count;
};

/* Finds the out-of-place figures of nccl-tests, rccl-tests or `tutti perf`. */
struct tutti_curves tutti_curves_read(const char *log);
/* "64 KiB". */
const char *tutti_size_text(double bytes);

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
