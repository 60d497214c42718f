/* bandwidth.h: the tables that benchmarks print. */
#ifndef TUTTI_CLI_SUITE_BANDWIDTH_H
#define TUTTI_CLI_SUITE_BANDWIDTH_H

#include <stddef.h>

/* The range of the figures that are believed. */
#define TUTTI_MOST_FIGURE 1e18
#define TUTTI_LEAST_TIME_US 1e-6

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

#endif
