/* extremes.h: minima and maxima. They only ever pick an input, so they compare its bits as an integer.
 *
 * Floats take two such contests, one in each part. A maximum favours the plus sign, and a minimum the minus.
 * The first contest seeks the number of that sign with the largest magnitude. The second counts only if there
 * is none: it seeks the least magnitude of the other sign, and there NaNs come last by themselves. */
#ifndef TUTTI_REDUCE_EXTREMES_H
#define TUTTI_REDUCE_EXTREMES_H

#include "reduce/minifloats.h"
#include "reduce/rule.h"

/* The number of NaNs of either sign. */
TUTTI_INLINE uint64_t tutti_rule_nans(struct tutti_rule rule)
{
    int fraction_bits = rule.type == ncclFloat64    ? 52
                        : rule.type == ncclFloat32  ? TUTTI_FLOAT_FRACTION_BITS
                        : rule.type == ncclBfloat16 ? TUTTI_FLOAT_FRACTION_BITS - 16
                        : rule.type == ncclFloat16  ? tutti_float16.fraction_bits
                                                    : tutti_e5m2.fraction_bits;
    return rule.type == ncclFloat8e4m3 ? 1 : (UINT64_C(1) << fraction_bits) - 1;
}

struct tutti_contest {
    uint64_t rotation; /* is added to every element */
    bool is_signed, seeks_larger;
};

TUTTI_INLINE struct tutti_contest tutti_contest_of(struct tutti_rule rule, int part)
{
    const uint64_t top_bit = UINT64_C(1) << (8 * rule.width - 1);
    const bool is_max = rule.op == TUTTI_OP_MAX, is_integer = tutti_rule_is_integer(rule);
    /* This puts the favoured numbers at the top, from tutti_rule_nans() up. */
    if (!is_integer && part == 0)
        return (struct tutti_contest){ tutti_rule_nans(rule) + (is_max ? 0 : top_bit), true, true };

    bool is_signed = is_integer ? !tutti_rule_is_unsigned(rule) : is_max;
    bool flips = !is_signed && !tutti_vector_orders_unsigned(rule.width);
    return (struct tutti_contest){ flips ? top_bit : 0, is_signed || flips, is_integer && is_max };
}

TUTTI_INLINE tutti_vector tutti_contest_rotation(struct tutti_rule rule, int part)
{
    return tutti_vector_splat(rule.width, tutti_contest_of(rule, part).rotation);
}

TUTTI_INLINE tutti_vector tutti_contest_enter(struct tutti_rule rule, tutti_vector elements, int part)
{
    return tutti_vector_add(rule.width, elements, tutti_contest_rotation(rule, part));
}

TUTTI_INLINE tutti_vector tutti_contest_play(struct tutti_rule rule, tutti_vector a, tutti_vector b, int part)
{
    struct tutti_contest contest = tutti_contest_of(rule, part);
    return tutti_vector_extreme(rule.width, contest.is_signed, contest.seeks_larger, a, b);
}

TUTTI_INLINE tutti_vector tutti_contests_decide(struct tutti_rule rule, const tutti_vector *parts)
{
    tutti_vector first = tutti_vector_subtract(rule.width, parts[0], tutti_contest_rotation(rule, 0));
    if (tutti_rule_is_integer(rule))
        return first;
    tutti_vector second = tutti_vector_subtract(rule.width, parts[1], tutti_contest_rotation(rule, 1));
    tutti_vector found =
        tutti_vector_greater(rule.width, parts[0], tutti_vector_splat(rule.width, tutti_rule_nans(rule) - 1));
    tutti_vector winners = tutti_vector_select(found, first, second);
    return rule.type == ncclFloat8e5m2 ? tutti_e5m2s_saturate(winners) : winners;
}

#endif
