/* measure.h: times and checks one call on all workers. */
#ifndef TUTTI_CLI_PERF_MEASURE_H
#define TUTTI_CLI_PERF_MEASURE_H

#include "cli/perf/worker.h"

/* The columns of a report, in order. Times are in microseconds and bandwidths in GB/s. */
enum tutti_perf_figure {
    TUTTI_PERF_TIME,
    TUTTI_PERF_ALGBW,
    TUTTI_PERF_BUSBW,
    TUTTI_PERF_WRONG, /* NaN if nothing was checked */
    TUTTI_PERF_ITERATION_MIN,
    TUTTI_PERF_ITERATION_MAX,
    TUTTI_PERF_ITERATION_P99,
    TUTTI_PERF_ITERATION_CV, /* the standard deviation as a percentage of the mean */
    TUTTI_PERF_FIGURES
};

struct tutti_perf_row {
    struct tutti_kit_call call;
    size_t bytes;                          /* of a rank's larger buffer */
    double figures[2][TUTTI_PERF_FIGURES]; /* out of place, then in place; NaN if not measured */
    struct tutti_perf_method method;
};

/* The all-to-alls of -D work only out of place. */
static inline int tutti_perf_placements(const struct tutti_perf_options *options)
{
    return options->implementation ? 1 : 2;
}

/* Sizes `call` as nccl-tests does for `bytes`, and measures it. All workers call, and get the same row. */
struct tutti_perf_row tutti_perf_measure(struct tutti_perf_worker *worker, struct tutti_kit_call call,
                                         size_t bytes);

#endif
