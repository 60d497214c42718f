/* scaling.h: what an average and PreMulSum multiply their sources by, and what an average divides its total
 * by. */
#ifndef TUTTI_REDUCE_SCALING_H
#define TUTTI_REDUCE_SCALING_H

#include "reduce/divide.h"
#include "reduce/operators.h"

/* `value` in every lane of a floating-point accumulator. */
TUTTI_INLINE tutti_vector tutti_rule_splat(struct tutti_rule rule, float value)
{
    if (rule.type == ncclFloat64)
        return (tutti_vector)((double)value - (tutti_f64s){ 0 });
    return tutti_vector_splat(sizeof value, tutti_float_bits(value));
}

/* Integers are never scaled. Float16 and fp8 stay far from both ends of float32's range: scaling them changes
 * no digit, so their plain sum over n is the very quotient that the recipe rounds. */
TUTTI_INLINE bool tutti_rule_averages_unscaled(struct tutti_rule rule)
{
    return tutti_rule_is_integer(rule) || (tutti_rule_converts(rule) && rule.type != ncclBfloat16);
}

/* Worked out ahead of the loops. */
struct tutti_scaling {
    struct tutti_divisor integer_divisor;
    float count, scale;
    float divisor;        /* 1 for a power of two */
    const float *weights; /* NULL, or PreMulSum's scalars, already widened */
};

TUTTI_INLINE struct tutti_scaling tutti_scaling_prepare(struct tutti_rule rule, int n)
{
    struct tutti_scaling scaling = { 0 };
    if (rule.op == TUTTI_OP_AVG && tutti_rule_is_integer(rule)) {
        scaling.integer_divisor = tutti_divisor_prepare(rule.width, n);
    } else if (rule.op == TUTTI_OP_AVG) {
        scaling.count = (float)n;
        scaling.scale = tutti_average_scale(n);
        scaling.divisor = tutti_average_divisor(n);
    }
    return scaling;
}

TUTTI_INLINE bool tutti_rule_weighs(struct tutti_rule rule)
{
    return rule.op == TUTTI_OP_PREMULSUM || (rule.op == TUTTI_OP_AVG && !tutti_rule_averages_unscaled(rule));
}

TUTTI_INLINE tutti_vector tutti_rule_weigh(struct tutti_rule rule, tutti_vector term, tutti_vector weight)
{
    return tutti_rule_weighs(rule) ? tutti_rule_multiply(rule, term, weight) : term;
}

/* The factor for one source. Only PreMulSum reads `scalars`. */
TUTTI_INLINE tutti_vector tutti_rule_weight(struct tutti_rule rule, struct tutti_scaling scaling,
                                            const uint64_t *scalars, int source)
{
    if (rule.op != TUTTI_OP_PREMULSUM)
        return tutti_rule_splat(rule, scaling.scale);
    if (scaling.weights)
        return tutti_rule_splat(rule, scaling.weights[source]);
    tutti_vector weight = rule.widen(tutti_vector_splat(rule.width, scalars[source]), 0);
    if (rule.type == ncclFloat8e4m3)
        return (tutti_vector)((tutti_f32s)weight * tutti_minifloat_excess(rule.type));
    return weight;
}

TUTTI_INLINE tutti_vector tutti_rule_finish(struct tutti_rule rule, tutti_vector total,
                                            struct tutti_scaling scaling)
{
    if (rule.op != TUTTI_OP_AVG)
        return total;
    if (tutti_rule_is_integer(rule))
        return tutti_vector_divide(rule.width, !tutti_rule_is_unsigned(rule), total, scaling.integer_divisor);
    bool unscaled = tutti_rule_averages_unscaled(rule);
    if (TUTTI_LIKELY(scaling.divisor == 1))
        return unscaled ? tutti_rule_multiply(rule, total, tutti_rule_splat(rule, scaling.scale)) : total;
    tutti_vector divisor = tutti_rule_splat(rule, unscaled ? scaling.count : scaling.divisor);
    return TUTTI_FLOATWISE(tutti_rule_float_width(rule), total, /, divisor);
}

#endif
