#include "reduce/partial.h"

#include "reduce/arithmetic.h"
#include "reduce/float_mode.h"

/* What takes several passes goes by strips that stay in the first-level cache. */
enum { STRIP_ELEMENTS = 1024 };

static bool is_widened(const struct tutti_partial *partial)
{
    return tutti_accumulator_type(partial->type) != partial->type;
}

static void fold(const struct tutti_partial *partial, enum tutti_op op, struct tutti_fold blocks, void *dest,
                 size_t count)
{
    ncclDataType_t type = tutti_accumulator_type(partial->type);
    blocks.dests = &dest;
    blocks.dest_count = 1;
    blocks.bytes = count * tutti_type_bytes(type);
    partial->kernels->reduce[type][op](&blocks);
}

/* Turns scalars into weights of the accumulator's type, and gives the operator that applies them. */
static enum tutti_op weigh(const struct tutti_partial *partial, uint64_t *scalars, int count)
{
    ncclDataType_t type = tutti_accumulator_type(partial->type);
    if (!tutti_op_scales(partial->op))
        return partial->op;
    if (partial->op == TUTTI_OP_AVG && type != ncclFloat32 && type != ncclFloat64)
        return TUTTI_OP_SUM;
    for (int i = 0; i < count && (partial->op == TUTTI_OP_AVG || is_widened(partial)); i++) {
        float weight = tutti_average_scale(partial->ranks);
        if (partial->op == TUTTI_OP_PREMULSUM)
            partial->kernels->widen(partial->type, &scalars[i], &weight, 1);
        scalars[i] = tutti_float_bits(weight);
        if (type == ncclFloat64)
            memcpy(&scalars[i], &(double){ weight }, sizeof(double));
    }
    return TUTTI_OP_PREMULSUM;
}

static void begin_widened(const struct tutti_partial *partial, enum tutti_op op, const void *const *sources,
                          const uint64_t *weights, int source_count, float *totals, size_t count)
{
    float terms[STRIP_ELEMENTS];
    for (size_t done = 0; done < count; done += STRIP_ELEMENTS) {
        size_t length = tutti_min(count - done, STRIP_ELEMENTS),
               offset = done * tutti_type_bytes(partial->type);
        const void *pair[] = { totals + done, terms };
        for (int s = 0; s < source_count; s++) {
            uint64_t pair_weights[] = { s ? tutti_float_bits(1) : weights[0], weights[s] };
            partial->kernels->widen(partial->type, (const char *)sources[s] + offset,
                                    s ? terms : totals + done, length);
            if (s || op == TUTTI_OP_PREMULSUM)
                fold(partial, op,
                     (struct tutti_fold){ pair, .scalars = pair_weights, .source_count = s ? 2 : 1 },
                     totals + done, length);
        }
    }
}

/* Not inlined, here and below, so that no arithmetic moves across a change of mode. */
static __attribute__((noinline)) void begin(const struct tutti_partial *partial, const void *const *sources,
                                            uint64_t *scalars, int source_count, void *totals, size_t count)
{
    enum tutti_op op = weigh(partial, scalars, source_count);
    if (is_widened(partial))
        begin_widened(partial, op, sources, scalars, source_count, totals, count);
    else
        fold(partial, op, (struct tutti_fold){ sources, .scalars = scalars, .source_count = source_count },
             totals, count);
}

void tutti_partial_begin(const struct tutti_partial *partial, const void *const *sources, uint64_t *scalars,
                         int source_count, void *totals, size_t count)
{
    tutti_float_mode callers = tutti_float_mode_enter_default();
    begin(partial, sources, scalars, source_count, totals, count);
    tutti_float_mode_restore(callers);
}

void tutti_partial_merge(const struct tutti_partial *partial, const void *left, const void *right,
                         void *totals, size_t count)
{
    fold(partial, tutti_op_scales(partial->op) ? TUTTI_OP_SUM : partial->op,
         (struct tutti_fold){ (const void *[]){ left, right }, .source_count = 2 }, totals, count);
}

static void divide(const struct tutti_partial *partial, const void *totals, void *quotients, size_t count)
{
#define DIVIDE(T, id, ...)                                                                             \
    case (int)(id):                                                                                    \
        for (size_t i = 0; i < count; i++)                                                             \
            ((tutti_##T##_accumulator *)quotients)[i] =                                                \
                tutti_##T##_finish(TUTTI_OP_AVG, ((const tutti_##T##_accumulator *)totals)[i], ranks); \
        break;
    const int ranks = partial->ranks;
    switch ((int)partial->type) {
        TUTTI_TYPES(DIVIDE) /* NOLINT(bugprone-branch-clone): some types have the same accumulator */
    default:
        break;
    }
}

static __attribute__((noinline)) void end(const struct tutti_partial *partial, const char *totals,
                                          const char *bias, char *results, size_t count)
{
    union {
        tutti_Complex128_element widest[STRIP_ELEMENTS];
        float floats[2][STRIP_ELEMENTS];
    } strip;
    size_t element_bytes = tutti_type_bytes(partial->type);
    size_t total_bytes = tutti_type_bytes(tutti_accumulator_type(partial->type));
    for (size_t done = 0; done < count; done += STRIP_ELEMENTS) {
        size_t length = tutti_min(count - done, STRIP_ELEMENTS);
        const void *values = totals + done * total_bytes;
        if (partial->op == TUTTI_OP_AVG) {
            divide(partial, values, &strip, length);
            values = &strip;
        }
        if (bias) {
            const void *terms = bias + done * element_bytes;
            if (is_widened(partial))
                partial->kernels->widen(partial->type, terms, strip.floats[1], length);
            tutti_partial_merge(partial, values, is_widened(partial) ? strip.floats[1] : terms, &strip,
                                length);
            values = &strip;
        }
        if (is_widened(partial))
            partial->kernels->narrow(partial->type, values, results + done * element_bytes, length);
        else
            memmove(results + done * element_bytes, values, length * element_bytes);
    }
}

void tutti_partial_end(const struct tutti_partial *partial, const void *totals, const void *bias,
                       void *results, size_t count)
{
    tutti_float_mode callers = tutti_float_mode_enter_default();
    end(partial, totals, bias, results, count);
    tutti_float_mode_restore(callers);
}
