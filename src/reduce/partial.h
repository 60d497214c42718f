/* partial.h: a reduction in three steps, for sources that are on several machines. Counts are of elements. A
 * destination may be the very same block as a source, unless the step widens. */
#ifndef TUTTI_REDUCE_PARTIAL_H
#define TUTTI_REDUCE_PARTIAL_H

#include "reduce/fold.h"

struct tutti_partial {
    const struct tutti_fold_kernels *kernels;
    ncclDataType_t type;
    enum tutti_op op;
    int ranks; /* of the whole reduction */
};

/* Of its totals. */
static inline ncclDataType_t tutti_partial_type(const struct tutti_partial *partial)
{
    return tutti_total_type(partial->type, partial->op);
}

/* Whether an element is its own total, and a total its own result. */
static inline bool tutti_partial_is_plain(const struct tutti_partial *partial)
{
    return tutti_reduction_is_plain(partial->type, partial->op);
}

/* Folds some ranks' elements in order. `scalars` has PreMulSum's, or room, for each source, and is
 * overwritten. */
void tutti_partial_begin(const struct tutti_partial *partial, const void *const *sources, uint64_t *scalars,
                         int source_count, void *totals, size_t count);
void tutti_partial_merge(const struct tutti_partial *partial, const void *left, const void *right,
                         void *totals, size_t count);
/* `bias` may be NULL. */
void tutti_partial_end(const struct tutti_partial *partial, const void *totals, const void *bias,
                       void *results, size_t count);

#endif
