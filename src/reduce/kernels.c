/* kernels.c: a fold for every type and operator. Built once for each CPU path. */
#include "reduce/conversions.h"
#include "reduce/float_mode.h"
#include "reduce/pair.h"

TUTTI_INLINE void reduce(struct tutti_rule rule, const struct tutti_fold *fold, tutti_fold_fn self,
                         tutti_range_fn strips, tutti_range_fn pieces)
{
    const size_t strip_bytes = (size_t)tutti_strip_vectors(rule) * TUTTI_VECTOR_BYTES;
    bool is_short_pair = tutti_fold_is_short_pair(fold);
    if (TUTTI_LIKELY(is_short_pair) && TUTTI_LIKELY(tutti_pair_try_in_any_mode(rule, fold)))
        return;

    if (tutti_rule_rounds(rule) && TUTTI_UNLIKELY(!tutti_float_mode_is_default(tutti_float_mode_get())))
        tutti_fold_in_default_mode(fold, self);
    else if (TUTTI_LIKELY(is_short_pair))
        tutti_fold_short_pair(rule, fold);
    else if (fold->bytes < strip_bytes)
        pieces(fold, 0, fold->bytes);
    else
        tutti_fold_split(fold, strips, pieces, strip_bytes, rule.width);
}

#define TYPE_ID(T, id, ...) TYPE_##T = (id),
enum { TUTTI_TYPES(TYPE_ID) };
#define BARE_RULE(T, OP) .type = (ncclDataType_t)TYPE_##T, sizeof(tutti_##T##_element), TUTTI_OP_##OP
#define RULE(T, OP) \
    ((struct tutti_rule){ BARE_RULE(T, OP), widen_##T##_##OP, combine_##T##_##OP, narrow_##T##_##OP })

#define DEFINE_KERNEL(T, OP)                                                                \
    TUTTI_INLINE tutti_vector widen_##T##_##OP(tutti_vector elements, int part)             \
    {                                                                                       \
        return tutti_rule_widen((struct tutti_rule){ BARE_RULE(T, OP) }, elements, part);   \
    }                                                                                       \
    TUTTI_INLINE tutti_vector combine_##T##_##OP(tutti_vector a, tutti_vector b, int part)  \
    {                                                                                       \
        return tutti_rule_combine((struct tutti_rule){ BARE_RULE(T, OP) }, a, b, part);     \
    }                                                                                       \
    TUTTI_INLINE tutti_vector narrow_##T##_##OP(const tutti_vector *parts)                  \
    {                                                                                       \
        return tutti_rule_narrow((struct tutti_rule){ BARE_RULE(T, OP) }, parts);           \
    }                                                                                       \
    static void strips_##T##_##OP(const struct tutti_fold *fold, size_t offset, size_t end) \
    {                                                                                       \
        tutti_fold_strips(RULE(T, OP), *fold, offset, end);                                 \
    }                                                                                       \
    static void pieces_##T##_##OP(const struct tutti_fold *fold, size_t offset, size_t end) \
    {                                                                                       \
        tutti_fold_pieces(RULE(T, OP), *fold, offset, end);                                 \
    }                                                                                       \
    static __attribute__((unused)) void reduce_##T##_##OP(const struct tutti_fold *fold)    \
    {                                                                                       \
        reduce(RULE(T, OP), fold, reduce_##T##_##OP, strips_##T##_##OP, pieces_##T##_##OP); \
    }

#define DEFINE_KERNELS(T, id, name, bytes, alignment, family) TUTTI_##family##_OPS(DEFINE_KERNEL, T)
TUTTI_TYPES(DEFINE_KERNELS)

TUTTI_INLINE void divide_piece(struct tutti_rule rule, size_t offset, size_t bytes,
                               struct tutti_scaling scaling, const char *totals, char *quotients)
{
    tutti_vector total = tutti_vector_load(totals + offset, bytes);
    tutti_vector_store(quotients + offset, tutti_rule_finish(rule, total, scaling), bytes);
}

#define DIVIDE(T)                                                                            \
    if (type == (ncclDataType_t)TYPE_##T) {                                                  \
        const struct tutti_rule rule = { BARE_RULE(T, AVG) };                                \
        const struct tutti_scaling scaling = tutti_scaling_prepare(rule, ranks);             \
        TUTTI_FOR_PIECES(count *rule.width, divide_piece, rule, scaling, totals, quotients); \
    }

static void divide(ncclDataType_t type, int ranks, const void *totals, void *quotients, size_t count)
{
    /* clang-format off */
    DIVIDE(Int8) DIVIDE(Int16) DIVIDE(Int32) DIVIDE(Int64) DIVIDE(Float32)
    DIVIDE(Uint8) DIVIDE(Uint16) DIVIDE(Uint32) DIVIDE(Uint64) DIVIDE(Float64)
    /* clang-format on */
}

/* Types share a kernel where they give the same bits. Those that the table leaves out are never compiled. */
#define UNSIGNED_OF_1 Uint8
#define UNSIGNED_OF_2 Uint16
#define UNSIGNED_OF_4 Uint32
#define UNSIGNED_OF_8 Uint64
#define HALF_OF_8 Float32
#define HALF_OF_16 Float64

#define ENTRY(T, OP) [TUTTI_OP_##OP] = reduce_##T##_##OP,
#define SIGNLESS_ENTRIES(T) TUTTI_RING_OPS(ENTRY, T) ENTRY(T, PREMULSUM) TUTTI_LOGICAL_OPS(ENTRY, T)
#define SIGNED_ENTRIES(T) ENTRY(T, MAX) ENTRY(T, MIN) ENTRY(T, AVG)
#define BITWISE_ENTRIES ENTRY(Uint8, BAND) ENTRY(Uint8, BOR) ENTRY(Uint8, BXOR)
#define SUM_ENTRY(T) ENTRY(T, SUM)

/* A row for each family of operators. */
#define INTEGER_ENTRIES(T, bytes) SIGNED_ENTRIES(T) SIGNLESS_ENTRIES(UNSIGNED_OF_##bytes) BITWISE_ENTRIES
#define LOGICAL_ENTRIES(T, bytes) TUTTI_LOGICAL_OPS(ENTRY, Uint8)
#define NUMBER_ENTRIES(T, bytes) TUTTI_NUMBER_OPS(ENTRY, T)
#define RING_ENTRIES(T, bytes) SUM_ENTRY(HALF_OF_##bytes) ENTRY(T, PROD)
#define PAIR_ENTRIES(T, bytes) TUTTI_PAIR_OPS(ENTRY, T)
#define TABLE_ROW(T, id, name, bytes, alignment, family) [id] = { family##_ENTRIES(T, bytes) },

void TUTTI_PATH_COPY(const struct tutti_fold *fold);

const struct tutti_fold_kernels TUTTI_PATH_KERNELS = {
    .name = TUTTI_PATH_NAME,
    .copy = TUTTI_PATH_COPY,
    .reduce = { TUTTI_TYPES(TABLE_ROW) },
    .widen = tutti_run_widen,
    .narrow = tutti_run_narrow,
    .divide = divide,
};
