/* worker.h: one thread of `tutti perf` and the ranks that it drives. Every failure is fatal. */
#ifndef TUTTI_CLI_PERF_WORKER_H
#define TUTTI_CLI_PERF_WORKER_H

#include "cli/perf/options.h"
#include "kit/call.h"
#include "kit/stream.h"

enum { TUTTI_PERF_SEND, TUTTI_PERF_RECV, TUTTI_PERF_BIAS, TUTTI_PERF_BUFFERS };

struct tutti_perf_rank {
    int rank;
    int device; /* -1 on a host rank */
    ncclComm_t comm;
    struct tutti_kit_stream stream;
    struct tutti_kit_buffer buffers[TUTTI_PERF_BUFFERS];
    void *registrations[TUTTI_PERF_BUFFERS];
    ncclWindow_t windows[TUTTI_PERF_BUFFERS];
    struct tutti_perf_exchanger *exchanger; /* with -D */
    struct tutti_kit_operands operands;     /* of the call being measured */
    struct tutti_kit_graph *graph;
};

/* How calls are carried out, for -A. The library does not say, so without -D it is empty. */
struct tutti_perf_method {
    const char *algorithm, *protocol;
    int channels;
    int threads; /* in each block, if that has been set */
};

struct tutti_perf_worker {
    const struct tutti_perf_options *options;
    int index, count;   /* among the workers of all processes */
    ncclComm_t control; /* a host rank for each worker, for barriers and results */
    struct tutti_perf_rank *ranks, *ranks_end;
    struct tutti_perf_method method;
};

#define TUTTI_PERF_EACH_RANK(rank, worker) \
    for (struct tutti_perf_rank *rank = (worker)->ranks; rank < (worker)->ranks_end; rank++)

/* The GPU of any rank of the job, or -1. */
int tutti_perf_device_of(const struct tutti_perf_options *options, int rank);

/* Whether -D's kernels run with the level's block sizes, rather than with the default. */
static inline bool tutti_perf_sets_block_size(const struct tutti_perf_options *options)
{
    return options->implementation && options->level.block_sizes.count &&
           tutti_perf_device_of(options, 0) >= 0;
}

/* Makes the rank's GPU current. */
void tutti_perf_rank_select(const struct tutti_perf_rank *rank);
/* Dies, naming the rank, with the kit's explanation unless the result is ncclSuccess. */
void tutti_perf_rank_require(const struct tutti_perf_rank *rank, ncclResult_t result);

void tutti_perf_worker_init(struct tutti_perf_worker *worker, const struct tutti_perf_options *options,
                            int index);
/* Creates the communicators of `count` workers from this thread. */
struct tutti_perf_ids {
    ncclUniqueId control, measured;
};
void tutti_perf_workers_connect(struct tutti_perf_worker *workers, int count,
                                const struct tutti_perf_ids *ids);
/* Creates the streams, buffers and windows. This and the rest run on the worker's own thread. */
void tutti_perf_worker_equip(struct tutti_perf_worker *worker);
void tutti_perf_worker_destroy(struct tutti_perf_worker *worker);

/* Waits for the worker's streams. */
void tutti_perf_worker_wait(const struct tutti_perf_worker *worker);
/* A barrier of all workers. */
void tutti_perf_worker_meet(const struct tutti_perf_worker *worker);
/* Gives every worker the `bytes` of each, in order. */
void tutti_perf_worker_share(const struct tutti_perf_worker *worker, const void *mine, void *all,
                             size_t bytes);

#endif
