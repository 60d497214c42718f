/* structs.h: vectors of complex numbers, and of pairs of a value and an index.
 *
 * Each element has two halves, and `half` is the size of one: 4 or 8 bytes. */
#ifndef TUTTI_REDUCE_STRUCTS_H
#define TUTTI_REDUCE_STRUCTS_H

#include "base/types.h"
#include "reduce/lanes.h"

/* Rearranges the four 32-bit lanes of every 16 bytes. */
#define TUTTI_ONE_OF_FOUR(lane, a, b, c, d) \
    ((lane) / 4 * 4 + (((a) | (b) << 2 | (c) << 4 | (d) << 6) >> (lane) % 4 * 2 & 3))
#define TUTTI_SHUFFLE(vector, ...) \
    ((tutti_vector)TUTTI_PICK((tutti_i32s)(vector), (tutti_i32s)(vector), TUTTI_ONE_OF_FOUR, __VA_ARGS__))

TUTTI_INLINE tutti_vector tutti_halves_first_twice(size_t half, tutti_vector elements)
{
    return half == 4 ? TUTTI_SHUFFLE(elements, 0, 0, 2, 2) : TUTTI_SHUFFLE(elements, 0, 1, 0, 1);
}

TUTTI_INLINE tutti_vector tutti_halves_swap(size_t half, tutti_vector elements)
{
    return half == 4 ? TUTTI_SHUFFLE(elements, 1, 0, 3, 2) : TUTTI_SHUFFLE(elements, 2, 3, 0, 1);
}

TUTTI_INLINE tutti_vector tutti_complex_multiply(size_t half, tutti_vector a, tutti_vector b)
{
    const tutti_i32s lanes = { TUTTI_EACH_WORD(TUTTI_ONE_OF_FOUR, 0, 1, 2, 3) };
    tutti_i32s real_signs = (half == 4 ? (lanes & 1) == 0 : (lanes & 3) == 1) & INT32_MIN;

    tutti_vector real = tutti_halves_first_twice(half, a);
    tutti_vector imaginary = tutti_halves_first_twice(half, tutti_halves_swap(half, a));
    tutti_vector crossed = TUTTI_FLOATWISE(half, imaginary, *, tutti_halves_swap(half, b));
    tutti_vector straight = TUTTI_FLOATWISE(half, real, *, b);
    return TUTTI_FLOATWISE(half, straight, +, crossed ^ (tutti_vector)real_signs);
}

/* All ones in the first halves where the value of `a` wins outright over that of `b`. */
TUTTI_INLINE tutti_vector tutti_pairs_beat(ncclDataType_t type, size_t half, enum tutti_op op, tutti_vector a,
                                           tutti_vector b)
{
    tutti_vector high = op == TUTTI_OP_MAXLOC ? a : b, low = op == TUTTI_OP_MAXLOC ? b : a;
    if (type == TUTTI_FLOAT32_INDEX || type == TUTTI_FLOAT64_INDEX)
        return ~TUTTI_FLOATWISE(half, high, <=, low) & TUTTI_FLOATWISE(half, a, ==, a);
    if (type == TUTTI_INT16_INDEX)
        return (tutti_vector)((tutti_i32s)((tutti_u32s)high << 16) > (tutti_i32s)((tutti_u32s)low << 16));
    return TUTTI_LANEWISE(i, half, high, >, low);
}

TUTTI_INLINE tutti_vector tutti_pairs_choose(ncclDataType_t type, size_t half, enum tutti_op op,
                                             tutti_vector a, tutti_vector b)
{
    tutti_vector later = tutti_vector_greater(sizeof(int32_t), a, b);
    tutti_vector b_is_earlier =
        half == 4 ? TUTTI_SHUFFLE(later, 1, 1, 3, 3) : TUTTI_SHUFFLE(later, 2, 2, 2, 2);
    tutti_vector b_wins =
        tutti_pairs_beat(type, half, op, b, a) | (~tutti_pairs_beat(type, half, op, a, b) & b_is_earlier);
    return tutti_vector_select(tutti_halves_first_twice(half, b_wins), b, a);
}

#endif
