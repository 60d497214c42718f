/* versus.h: the parts of the benchmark that runs Tutti and an MPI in the same processes. */
#ifndef TUTTI_BENCH_VERSUS_H
#define TUTTI_BENCH_VERSUS_H

#include <mpi.h>
#include <nccl.h>
#include <stdbool.h>
#include <stdint.h>

/* The arguments of one library's calls on this rank. Elements are float32, reductions are sums, and
 * the root is rank 0. */
struct versus_call {
    float *send, *receive;
    int count;                                 /* elements in a block */
    const int *counts, *places;                /* for each rank: `typed_count`, and where its block starts */
    const int *plain_counts;                   /* `count`, for each rank */
    const size_t *tutti_counts, *tutti_places; /* the same in elements */
    size_t send_count, receive_count;          /* elements that this rank gives and gets */
    MPI_Datatype type; /* with `typed_count`, a block as the copying collectives describe it */
    int typed_count;
    bool is_layered;      /* MPI's calls go through the MPI layer */
    bool is_non_blocking; /* they are started, and then waited for */
    int rank, ranks;
    ncclComm_t comm;
};

/* Both libraries return 0 for success. */
typedef int versus_function(const struct versus_call *call);

/* ---- versus_operations.c ---- */

enum versus_blocks { VERSUS_NONE, VERSUS_ONE, VERSUS_EACH_RANK };
enum versus_origin { VERSUS_SUM, VERSUS_ROOT, VERSUS_RANK_OF_BLOCK, VERSUS_PARTNER, VERSUS_SUM_SO_FAR };
enum { VERSUS_MPI_FORMS = 2, VERSUS_NCCL_OPERATIONS = 9, VERSUS_OPERATIONS = 15 };

struct versus_operation {
    const char *name;
    enum versus_blocks send, receive, root_send, root_receive;
    enum versus_origin origin; /* of the blocks that a rank receives */
    versus_function *tutti;
    versus_function *mpi[VERSUS_MPI_FORMS]; /* where MPI has two calls for it, the faster counts */
};
extern const struct versus_operation versus_operations[VERSUS_OPERATIONS];

/* Sets the counts for a larger buffer of about `bytes`, and returns its exact size. */
size_t versus_call_size(struct versus_call *call, const struct versus_operation *operation, size_t bytes);
/* Makes one call on known inputs, and returns how many of this rank's results are wrong. */
size_t versus_call_check(const struct versus_call *call, const struct versus_operation *operation,
                         versus_function *function);

/* ---- versus_clock.c: a stopwatch for all ranks that favours neither library ---- */

void versus_clock_open(int rank, int ranks, bool cores_shared);
void versus_clock_close(void);
/* A barrier, after which this rank's time runs. */
void versus_clock_start(void);
/* Returns, on all ranks, the time from the first rank's start to the last rank's stop. */
uint64_t versus_clock_stop(void);
/* The time now, the same on all ranks. A barrier. */
uint64_t versus_clock_now(void);

/* ---- versus_timing.c ---- */

struct versus_result {
    double tutti_us, mpi_us; /* medians over the rounds, without the rewriting of send buffers */
    double ratio;            /* the median of MPI's time over Tutti's in the same round */
    double raw_ratio;        /* the same with the rewriting left in */
    int rounds;
    bool mpi_stalls; /* it takes milliseconds, and many times what Tutti takes */
};

/* Checks both libraries, then alternates between them for about `budget_ns`. Dies of a wrong result. */
struct versus_result versus_measure(const struct versus_operation *operation, const struct versus_call *tutti,
                                    const struct versus_call *mpi, size_t bytes, uint64_t budget_ns);

#endif
