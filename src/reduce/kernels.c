/* kernels.c: a fold for every type and operator. Built once for each CPU path, which TUTTI_PATH_NAME names.
 */
#include "reduce/conversions.h"
#include "reduce/elementwise.h"
#include "reduce/pair.h"

TUTTI_INLINE void reduce(struct tutti_rule rule, const struct tutti_fold *fold, tutti_fold_fn self,
                         tutti_range_fn strips, tutti_range_fn pieces)
{
    const size_t strip_bytes = (size_t)tutti_strip_vectors(rule) * TUTTI_VECTOR_BYTES;
    bool is_short_pair = tutti_fold_is_short_pair(fold);
    if (TUTTI_LIKELY(is_short_pair) && TUTTI_LIKELY(tutti_pair_try_in_any_mode(rule, fold)))
        return;

    if (tutti_rule_rounds(rule) && TUTTI_UNLIKELY(!tutti_float_mode_is_default()))
        tutti_fold_in_default_mode(fold, self);
    else if (TUTTI_LIKELY(is_short_pair))
        tutti_fold_short_pair(rule, fold);
    else if (fold->bytes < strip_bytes)
        pieces(fold, 0, fold->bytes);
    else
        tutti_fold_split(fold, strips, pieces, strip_bytes);
}

#define RULE(T, OP) ((struct tutti_rule){ nccl##T, sizeof(tutti_##T##_element), TUTTI_OP_##OP })

#define DEFINE_KERNEL(T, OP)                                                                \
    static void strips_##T##_##OP(const struct tutti_fold *fold, size_t offset, size_t end) \
    {                                                                                       \
        tutti_fold_strips(RULE(T, OP), *fold, offset, end);                                 \
    }                                                                                       \
    static void pieces_##T##_##OP(const struct tutti_fold *fold, size_t offset, size_t end) \
    {                                                                                       \
        tutti_fold_pieces(RULE(T, OP), *fold, offset, end);                                 \
    }                                                                                       \
    static void reduce_##T##_##OP(const struct tutti_fold *fold)                            \
    {                                                                                       \
        reduce(RULE(T, OP), fold, reduce_##T##_##OP, strips_##T##_##OP, pieces_##T##_##OP); \
    }

/* NCCL's types and operators have vector code of their own, and the rest follow the recipe. */
#define BEYOND_NUMBER(T)
#define BEYOND_INTEGER(T) TUTTI_BIT_OPS(TUTTI_DEFINE_ELEMENTWISE, T)
#define DEFINE_NCCL_KERNELS(T, id, name, bytes, alignment, family) \
    TUTTI_NUMBER_OPS(DEFINE_KERNEL, T) BEYOND_##family(T)
#define DEFINE_ADDED_KERNELS(T, id, name, bytes, alignment, family) \
    TUTTI_##family##_OPS(TUTTI_DEFINE_ELEMENTWISE, T)
TUTTI_NCCL_TYPES(DEFINE_NCCL_KERNELS)
TUTTI_ADDED_TYPES(DEFINE_ADDED_KERNELS)

#define TABLE_ENTRY(T, OP) [TUTTI_OP_##OP] = reduce_##T##_##OP,
#define TABLE_ROW(T, id, name, bytes, alignment, family) [id] = { TUTTI_##family##_OPS(TABLE_ENTRY, T) },

void TUTTI_PATH_COPY(const struct tutti_fold *fold);

const struct tutti_fold_kernels TUTTI_PATH_KERNELS = {
    .name = TUTTI_PATH_NAME,
    .copy = TUTTI_PATH_COPY,
    .reduce = { TUTTI_TYPES(TABLE_ROW) },
    .widen = tutti_run_widen,
    .narrow = tutti_run_narrow,
};
