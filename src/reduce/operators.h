/* operators.h: widening, combining and narrowing as in arithmetic.h, for a vector of elements at a time. */
#ifndef TUTTI_REDUCE_OPERATORS_H
#define TUTTI_REDUCE_OPERATORS_H

#include "reduce/extremes.h"
#include "reduce/minifloats.h"
#include "reduce/rule.h"
#include "reduce/structs.h"

/* The sums of e4m3 stay far from both ends of float32's range, so they give the same digits at the scale
 * that conversion leaves them in. Products can reach either end, and are taken at true scale. */
TUTTI_INLINE bool tutti_rule_rescales(struct tutti_rule rule)
{
    return rule.type == ncclFloat8e4m3 && rule.op == TUTTI_OP_PROD;
}

TUTTI_INLINE tutti_vector tutti_rule_widen(struct tutti_rule rule, tutti_vector elements, int part)
{
    if (tutti_rule_compares(rule))
        return tutti_contest_enter(rule, elements, part);
    if (!tutti_rule_converts(rule))
        return elements;
    tutti_f32s values = tutti_minifloats_widen(rule.type, elements, part);
    return (tutti_vector)(tutti_rule_rescales(rule) ? values * tutti_minifloat_excess(rule.type) : values);
}

TUTTI_INLINE tutti_vector tutti_rule_narrow(struct tutti_rule rule, const tutti_vector *parts)
{
    if (tutti_rule_compares(rule))
        return tutti_contests_decide(rule, parts);
    if (!tutti_rule_converts(rule))
        return parts[0];
    tutti_f32s values[TUTTI_MOST_PARTS];
    TUTTI_UNROLLED
    for (int part = 0; part < tutti_rule_parts(rule); part++) {
        values[part] = (tutti_f32s)parts[part];
        if (tutti_rule_rescales(rule))
            values[part] /= tutti_minifloat_excess(rule.type);
    }
    return tutti_minifloats_narrow(rule.type, values);
}

TUTTI_INLINE tutti_vector tutti_rule_multiply(struct tutti_rule rule, tutti_vector a, tutti_vector b)
{
    if (tutti_rule_is_integer(rule))
        return tutti_vector_multiply(rule.width, a, b);
    return TUTTI_FLOATWISE(tutti_rule_float_width(rule), a, *, b);
}

/* Gives 0 or 1 in each lane. */
TUTTI_INLINE tutti_vector tutti_rule_logic(struct tutti_rule rule, tutti_vector a, tutti_vector b)
{
    tutti_vector one = tutti_vector_splat(rule.width, 1);
    if (rule.op == TUTTI_OP_LOR)
        return ~tutti_vector_zero(rule.width, a | b) & one;
    tutti_vector not_a = tutti_vector_zero(rule.width, a), not_b = tutti_vector_zero(rule.width, b);
    return (rule.op == TUTTI_OP_LAND ? ~(not_a | not_b) : not_a ^ not_b) & one;
}

TUTTI_INLINE tutti_vector tutti_rule_combine(struct tutti_rule rule, tutti_vector a, tutti_vector b, int part)
{
    if (rule.op >= TUTTI_OP_MAXLOC)
        return tutti_pairs_choose(rule.type, rule.width / 2, rule.op, a, b);
    if (rule.op >= TUTTI_OP_BAND)
        return rule.op == TUTTI_OP_BAND ? a & b : rule.op == TUTTI_OP_BOR ? a | b : a ^ b;
    if (rule.op >= TUTTI_OP_LAND)
        return tutti_rule_logic(rule, a, b);
    if (tutti_rule_compares(rule))
        return tutti_contest_play(rule, a, b, part);
    if (rule.op == TUTTI_OP_PROD && tutti_rule_is_complex(rule))
        return tutti_complex_multiply(rule.width / 2, a, b);
    if (rule.op == TUTTI_OP_PROD)
        return tutti_rule_multiply(rule, a, b);
    if (tutti_rule_is_integer(rule))
        return tutti_vector_add(rule.width, a, b);
    return TUTTI_FLOATWISE(tutti_rule_float_width(rule), a, +, b);
}

#endif
