/* versus.h: the parts of the benchmark that runs Tutti and an MPI in the same processes. */
#ifndef TUTTI_BENCH_VERSUS_H
#define TUTTI_BENCH_VERSUS_H

#include <mpi.h>
#include <stdint.h>

#include "base/types.h"

/* How calls follow each other. In a group and on a host stream, VERSUS_BATCH count as one turn of MPI's.
 * Varied calls, which have to be even, take turns among many counts. */
enum versus_manner {
    VERSUS_PLAIN,
    VERSUS_GROUPED,
    VERSUS_STREAMED,
    VERSUS_STAGGERED,
    VERSUS_VARIED,
    VERSUS_MANNERS
};
enum { VERSUS_BATCH = 100 };

/* What is timed. The root is rank 0. */
struct versus_cell {
    const struct versus_operation *operation;
    size_t bytes; /* of a rank's larger buffer, at most */
    ncclDataType_t datatype;
    enum tutti_op op;
    enum versus_manner manner;
    bool in_place, has_bias, is_unaligned;
    bool is_skewed;       /* an uneven call's blocks differ in length, and some may be empty */
    bool is_non_blocking; /* MPI's call is started, and then waited for */
    bool is_derived;      /* MPI's copying calls get a type that swaps a block's halves */
    bool is_strided;      /* or, with that, one that takes every other 8 bytes and then the rest */
};

/* The arguments of one library's calls on this rank. */
struct versus_call {
    char *send, *receive;
    const struct versus_operation *operation;
    const void *mpi_send;                      /* `send`, or MPI_IN_PLACE */
    const char *bias;                          /* or NULL */
    int count;                                 /* elements in this rank's block */
    size_t skewed_count;                       /* in all blocks, if they differ; or 0 */
    const int *counts, *places;                /* of each block, in `type` */
    const int *plain_counts;                   /* in elements */
    const size_t *tutti_counts, *tutti_places; /* likewise */
    size_t send_bytes, receive_bytes;          /* that this rank gives and gets */
    ncclDataType_t datatype;
    enum tutti_op op;
    ncclRedOp_t tutti_op;
    MPI_Op mpi_op;
    MPI_Datatype element;
    MPI_Datatype type; /* with `typed_count`, a block as the copying collectives describe it */
    int typed_count;
    bool is_layered; /* MPI's calls go through the MPI layer */
    bool is_non_blocking;
    enum versus_manner manner;
    int rank, ranks;
    ncclComm_t comm; /* NULL for MPI */
    cudaStream_t stream;
};

/* Both libraries return 0 for success. */
typedef int versus_function(const struct versus_call *call);

/* ---- versus_operations.c ---- */

enum versus_blocks { VERSUS_NONE, VERSUS_ONE, VERSUS_EACH_RANK };
enum versus_origin {
    VERSUS_SUM,
    VERSUS_ROOT,
    VERSUS_RANK_OF_BLOCK,
    VERSUS_PARTNER,
    VERSUS_RANK_BEFORE,
    VERSUS_SUM_SO_FAR
};
enum {
    VERSUS_MPI_FORMS = 2,
    VERSUS_NCCL_OPERATIONS = 9,
    VERSUS_EVEN_OPERATIONS = 11,
    VERSUS_DATA_OPERATIONS = 16,
    VERSUS_OPERATIONS = 18
};

struct versus_operation {
    const char *name;
    enum versus_blocks send, receive, root_send, root_receive;
    enum versus_origin origin; /* of the blocks that a rank receives */
    versus_function *tutti;
    versus_function *mpi[VERSUS_MPI_FORMS]; /* where MPI has two calls for it, the faster counts */
};
extern const struct versus_operation versus_operations[VERSUS_OPERATIONS];

/* Ranks play ping-pong in pairs, all pairs at once. With an odd number, the last one's partner is absent. */
static inline int versus_partner(const struct versus_call *call)
{
    return call->rank ^ 1;
}

/* A sendrecv goes round a ring. */
static inline int versus_neighbour(const struct versus_call *call, int step)
{
    return (call->rank + call->ranks + step) % call->ranks;
}

/* ---- versus_cells.c ---- */

/* Reads `OPERATION SIZE [TRAIT...]`, or dies. */
struct versus_cell versus_cell_parse(char *line);
size_t versus_operation_parse(const char *flag, const char *text);
size_t versus_size_parse(const char *flag, const char *text);
/* Dies of traits that do not go together. */
void versus_cell_check(const struct versus_cell *cell);
/* Those that differ from a plain float32 sum, as they are read. */
void versus_cell_print_traits(const struct versus_cell *cell);
/* Completes a call whose buffers are at their starts, and returns the exact size of the larger. MPI is given
 * integers of the same width for a type that it lacks, and a plain sum for an operator or a bias. */
size_t versus_call_shape(struct versus_call *call, const struct versus_cell *cell, bool is_mpi);
/* In elements, in a buffer of `rank` that has a block for each rank. */
struct versus_block {
    size_t place, count;
};
struct versus_block versus_block_of(const struct versus_call *call, int rank, int block);
/* What is added to a buffer's start, at most. */
enum { VERSUS_SLACK_BYTES = 64 };

/* ---- versus_options.c ---- */

enum versus_memory { VERSUS_MALLOC, VERSUS_NCCL_MEMORY, VERSUS_MEMORIES };
extern const char *const versus_memory_names[VERSUS_MEMORIES];

struct versus_options {
    struct versus_cell *cells; /* the caller frees them */
    size_t cell_count;
    enum versus_memory memory;
    double seconds;
    bool csv, layer;
    int machines;
    const char *wire_address; /* or NULL */
};

struct versus_options versus_options_parse(int argc, char **argv);

/* ---- versus_check.c ---- */

/* Every rank's PreMulSum scalar. */
uint64_t versus_scalar(ncclDataType_t datatype);
/* Makes one call on known inputs, and returns how many of this rank's results are wrong. */
size_t versus_call_check(const struct versus_call *call, const struct versus_operation *operation,
                         versus_function *function);

/* ---- versus_clock.c: a stopwatch for all ranks that favours neither library ---- */

/* Collective. Gives all ranks the same zeroed memory, until they exit. */
void *versus_share(int rank, size_t bytes);
void versus_clock_open(int rank, int ranks, bool cores_shared);
/* A barrier, after which this rank's time runs. */
void versus_clock_start(void);
/* Returns, on all ranks, the time from the first rank's start to the last rank's stop. */
uint64_t versus_clock_stop(void);
/* The time now, the same on all ranks. A barrier. */
uint64_t versus_clock_now(void);

/* ---- versus_floor.c ---- */

/* With an address, the first half of the ranks, rounded up, is on the machine that has it. */
void versus_floor_open(int rank, int ranks, bool cores_shared, const char *wire_address);
/* Stands in for a call that is not in place. */
int versus_floor(const struct versus_call *call);

/* ---- versus_timing.c ---- */

struct versus_result {
    double tutti_us, mpi_us; /* medians over the rounds, without the rewriting of send buffers */
    double ratio;            /* the median of MPI's time over Tutti's in the same round */
    double raw_ratio;        /* the same with the rewriting left in */
    int rounds;
    bool mpi_stalls; /* it takes milliseconds, and many times what Tutti takes */
};

/* The time of versus_floor(). */
double versus_floor_us(const struct versus_call *call, size_t bytes);
/* Checks both libraries, then alternates between them for about `budget_ns`. Dies of a wrong result. */
struct versus_result versus_measure(const struct versus_operation *operation, const struct versus_call *tutti,
                                    const struct versus_call *mpi, size_t bytes, uint64_t budget_ns);

#endif
