/* fold.h: the one thing that host ranks do to data: fold sources in order, store to destinations. */
#ifndef TUTTI_REDUCE_FOLD_H
#define TUTTI_REDUCE_FOLD_H

#include "base/types.h"

/* For every i below `bytes` / element size, and every destination d:
 *
 *     dests[d][i] = narrow(op(finish(sources[0][i] op sources[1][i] op ...), biases[d][i]))
 *
 * by the rules in docs/numerics.md. An average divides by `source_count`.
 * A pointer need only be aligned as its element is in C. A destination may be the very same block as a source
 * or as its own bias; blocks do not overlap in any other way. No byte outside a block is touched. */
struct tutti_fold {
    const void *const *sources;
    void *const *dests;
    const void *const *biases; /* NULL, or one for each destination */
    const uint64_t *scalars;   /* PreMulSum only: one for each source, an element in the first bytes */
    size_t bytes;              /* of each block; may be 0 */
    int source_count;          /* at least 1 */
    int dest_count;            /* at least 1 */
    /* This many leading destinations won't be read soon, and may be stored past the cache.
     * Such stores are fenced before the fold returns. */
    int streamed_dests;
    bool posts; /* a hint: other cores have read the last destination, and will again */
};

typedef void (*tutti_fold_fn)(const struct tutti_fold *fold);

/* The fold of floats narrower than float32 that stops before narrowing. */
struct tutti_widening {
    ncclDataType_t type;
    const void *const *sources;
    const uint64_t *weights; /* for each source, a float32 in the first bytes */
    int source_count;
    bool multiplies; /* the weighted sources, instead of adding them */
};

enum tutti_cpu_path { TUTTI_CPU_BASELINE, TUTTI_CPU_AVX2, TUTTI_CPU_AVX512 };

struct tutti_fold_kernels {
    const char *name;
    /* Moves the bytes of one source unchanged, at any alignment. Skips a destination that is the source. */
    tutti_fold_fn copy;
    tutti_fold_fn reduce[TUTTI_TYPE_LIMIT][TUTTI_OP_COUNT]; /* NULL where a type does not take an operator */
    /* For partial.h. They need the default floating-point mode, and go from the first element to the last. */
    void (*widen)(const struct tutti_widening *widening, float *totals, size_t count);
    /* A NaN has no more payload than `type` can hold. */
    void (*narrow)(ncclDataType_t type, const float *totals, void *elements, size_t count);
    /* Finishes an average of `ranks`, in a `type` that is its own accumulator. */
    void (*divide)(ncclDataType_t type, int ranks, const void *totals, void *quotients, size_t count);
};

/* The widest path that this processor runs. */
enum tutti_cpu_path tutti_cpu_path_best(void);
/* `path` is at most tutti_cpu_path_best(). */
const struct tutti_fold_kernels *tutti_fold_kernels_get(enum tutti_cpu_path path);

#endif
