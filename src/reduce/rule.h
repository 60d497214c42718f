/* rule.h: what the kernels ask about a type and an operator.
 *
 * A `rule` is a constant wherever it is passed, so each function that takes one shrinks to the lines that
 * apply. */
#ifndef TUTTI_REDUCE_RULE_H
#define TUTTI_REDUCE_RULE_H

#include "base/types.h"
#include "reduce/vector.h"

/* Loops reach the larger functions of operators.h through the pointers, which lead to copies that have shrunk
 * already. That gives the same code, and spares the compiler shrinking them at every call. */
struct tutti_rule {
    ncclDataType_t type;
    size_t width; /* of an element */
    enum tutti_op op;
    tutti_vector (*widen)(tutti_vector elements, int part);
    tutti_vector (*combine)(tutti_vector a, tutti_vector b, int part);
    tutti_vector (*narrow)(const tutti_vector *parts);
};

TUTTI_INLINE bool tutti_rule_is_integer(struct tutti_rule rule)
{
    return rule.type <= ncclUint64 || (rule.type >= TUTTI_INT16 && rule.type <= TUTTI_BOOL);
}

TUTTI_INLINE bool tutti_rule_is_unsigned(struct tutti_rule rule)
{
    return rule.type == ncclUint8 || rule.type == TUTTI_UINT16 || rule.type == ncclUint32 ||
           rule.type == ncclUint64;
}

TUTTI_INLINE bool tutti_rule_is_complex(struct tutti_rule rule)
{
    return rule.type == TUTTI_COMPLEX64 || rule.type == TUTTI_COMPLEX128;
}

/* The size of a floating-point accumulator, or of each half of a complex one. */
TUTTI_INLINE size_t tutti_rule_float_width(struct tutti_rule rule)
{
    return rule.type == ncclFloat64 || rule.type == TUTTI_COMPLEX128 ? sizeof(double) : sizeof(float);
}

TUTTI_INLINE bool tutti_rule_compares(struct tutti_rule rule)
{
    return rule.op == TUTTI_OP_MAX || rule.op == TUTTI_OP_MIN;
}

/* Whether it uses floating-point instructions. Min and max don't. */
TUTTI_INLINE bool tutti_rule_rounds(struct tutti_rule rule)
{
    if (rule.op >= TUTTI_OP_MAXLOC)
        return rule.type >= TUTTI_FLOAT32_INDEX;
    return !tutti_rule_is_integer(rule) && !tutti_rule_compares(rule);
}

/* Whether it converts elements to float32. */
TUTTI_INLINE bool tutti_rule_converts(struct tutti_rule rule)
{
    return tutti_rule_rounds(rule) && rule.width < sizeof(float);
}

/* How many vectors of accumulators one vector of elements widens to. */
TUTTI_INLINE int tutti_rule_parts(struct tutti_rule rule)
{
    if (tutti_rule_compares(rule))
        return tutti_rule_is_integer(rule) ? 1 : 2;
    return !tutti_rule_converts(rule) ? 1 : rule.width == 2 ? 2 : 4;
}

#endif
