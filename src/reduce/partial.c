#include "reduce/partial.h"

#include "reduce/arithmetic.h"
#include "reduce/float_mode.h"

/* What takes several passes goes by strips that stay in the first-level cache. */
enum { STRIP_ELEMENTS = 1024 };

static bool is_widened(const struct tutti_partial *partial)
{
    return tutti_partial_type(partial) != partial->type;
}

static void fold(const struct tutti_partial *partial, ncclDataType_t type, enum tutti_op op,
                 struct tutti_fold blocks, void *dest, size_t count)
{
    blocks.dests = &dest;
    blocks.dest_count = 1;
    blocks.bytes = count * tutti_type_bytes(type);
    partial->kernels->reduce[type][op](&blocks);
}

static void widen(const struct tutti_partial *partial, const void *elements, float *values, size_t count)
{
    const uint64_t one = tutti_float_bits(1);
    partial->kernels->widen(&(struct tutti_widening){ partial->type, &elements, &one, 1, false }, values,
                            count);
}

static void begin_widened(const struct tutti_partial *partial, const void *const *sources, uint64_t *scalars,
                          int source_count, float *totals, size_t count)
{
    for (int s = 0; s < source_count; s++) {
        float weight = partial->op == TUTTI_OP_AVG ? tutti_average_scale(partial->ranks) : 1;
        if (partial->op == TUTTI_OP_PREMULSUM)
            widen(partial, &scalars[s], &weight, 1);
        scalars[s] = tutti_float_bits(weight);
    }
    struct tutti_widening widening = { partial->type, sources, scalars, source_count,
                                       partial->op == TUTTI_OP_PROD };
    partial->kernels->widen(&widening, totals, count);
}

/* An average begins as a sum, in which floats have its scale for a weight. */
static void begin_unwidened(const struct tutti_partial *partial, const void *const *sources,
                            uint64_t *scalars, int source_count, void *totals, size_t count)
{
    enum tutti_op op = partial->op;
    if (op == TUTTI_OP_AVG)
        op = partial->type == ncclFloat32 || partial->type == ncclFloat64 ? TUTTI_OP_PREMULSUM : TUTTI_OP_SUM;
    for (int s = 0; s < source_count && partial->op == TUTTI_OP_AVG; s++) {
        float scale = tutti_average_scale(partial->ranks);
        scalars[s] = tutti_float_bits(scale);
        if (partial->type == ncclFloat64)
            memcpy(&scalars[s], &(double){ scale }, sizeof(double));
    }
    fold(partial, partial->type, op,
         (struct tutti_fold){ sources, .scalars = scalars, .source_count = source_count }, totals, count);
}

void tutti_partial_begin(const struct tutti_partial *partial, const void *const *sources, uint64_t *scalars,
                         int source_count, void *totals, size_t count)
{
    tutti_float_mode callers = tutti_float_mode_enter_default();
    if (is_widened(partial))
        begin_widened(partial, sources, scalars, source_count, totals, count);
    else
        begin_unwidened(partial, sources, scalars, source_count, totals, count);
    tutti_float_mode_restore(callers);
}

void tutti_partial_merge(const struct tutti_partial *partial, const void *left, const void *right,
                         void *totals, size_t count)
{
    fold(partial, tutti_partial_type(partial), tutti_op_scales(partial->op) ? TUTTI_OP_SUM : partial->op,
         (struct tutti_fold){ (const void *[]){ left, right }, .source_count = 2 }, totals, count);
}

static void end(const struct tutti_partial *partial, const char *totals, const char *bias, char *results,
                size_t count)
{
    _Alignas(TUTTI_LINE_BYTES) union {
        tutti_Complex128_element widest[STRIP_ELEMENTS];
        float floats[2][STRIP_ELEMENTS];
    } strip;
    size_t element_bytes = tutti_type_bytes(partial->type);
    size_t total_bytes = tutti_type_bytes(tutti_partial_type(partial));
    for (size_t done = 0; done < count; done += STRIP_ELEMENTS) {
        size_t length = tutti_min(count - done, STRIP_ELEMENTS);
        const void *values = totals + done * total_bytes;
        if (partial->op == TUTTI_OP_AVG) {
            partial->kernels->divide(tutti_partial_type(partial), partial->ranks, values, &strip, length);
            values = &strip;
        }
        if (bias) {
            const void *terms = bias + done * element_bytes;
            if (is_widened(partial))
                widen(partial, terms, strip.floats[1], length);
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
