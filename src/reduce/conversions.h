/* conversions.h: runs of narrow floats to and from float32, in the order of their elements. That order,
 * unlike a fold's, is the same on every CPU path. */
#ifndef TUTTI_REDUCE_CONVERSIONS_H
#define TUTTI_REDUCE_CONVERSIONS_H

#include "reduce/fold.h"
#include "reduce/minifloats.h"

TUTTI_INLINE int tutti_parts_of(ncclDataType_t type)
{
    return (int)(sizeof(float) / tutti_type_bytes(type));
}

/* Whether 16-bit lanes widen to their even and odd ones, rather than to their first and second half. */
TUTTI_INLINE bool tutti_parts_alternate(ncclDataType_t type)
{
    return type == ncclBfloat16 || !TUTTI_VECTOR_CONVERTS_FLOAT16;
}

/* Takes lanes from the two in turn, or undoes that. */
TUTTI_INLINE void tutti_floats_zip(bool undoes, tutti_f32s *first, tutti_f32s *second)
{
#define TUTTI_ZIPPED(lane, half) ((lane) % 2 * TUTTI_WORD_LANES + ((half)*TUTTI_WORD_LANES + (lane)) / 2)
#define TUTTI_UNZIPPED(lane, odd) (2 * (lane) + (odd))
    tutti_f32s a = *first, b = *second;
    *first = undoes ? TUTTI_PICK(a, b, TUTTI_UNZIPPED, 0) : TUTTI_PICK(a, b, TUTTI_ZIPPED, 0);
    *second = undoes ? TUTTI_PICK(a, b, TUTTI_UNZIPPED, 1) : TUTTI_PICK(a, b, TUTTI_ZIPPED, 1);
}

TUTTI_INLINE void tutti_parts_zip(int count, bool undoes, tutti_f32s *parts)
{
    TUTTI_UNROLLED
    for (int part = 0; part < count; part += 2)
        tutti_floats_zip(undoes, &parts[part], &parts[part + 1]);
}

TUTTI_INLINE void tutti_middle_parts_swap(tutti_f32s *parts)
{
    tutti_f32s second = parts[1];
    parts[1] = parts[2];
    parts[2] = second;
}

/* From the lanes that minifloats.h chooses to the order of the elements. */
TUTTI_INLINE void tutti_parts_sort(ncclDataType_t type, tutti_f32s *parts)
{
    if (tutti_parts_alternate(type))
        tutti_parts_zip(tutti_parts_of(type), false, parts);
    if (tutti_parts_of(type) == 4) {
        tutti_middle_parts_swap(parts);
        tutti_parts_zip(4, false, parts);
    }
}

TUTTI_INLINE void tutti_parts_unsort(ncclDataType_t type, tutti_f32s *parts)
{
    if (tutti_parts_of(type) == 4) {
        tutti_parts_zip(4, true, parts);
        tutti_middle_parts_swap(parts);
    }
    if (tutti_parts_alternate(type))
        tutti_parts_zip(tutti_parts_of(type), true, parts);
}

/* Starts the totals with one source's piece if it is the `first`, or else folds it into them. */
TUTTI_INLINE void tutti_piece_add(ncclDataType_t type, struct tutti_widening run, int source, bool first,
                                  size_t offset, size_t bytes, tutti_f32s *totals)
{
    tutti_vector elements = tutti_vector_load((const char *)run.sources[source] + offset, bytes);
    float weight = tutti_float_from_bits((uint32_t)run.weights[source]) * tutti_minifloat_excess(type);
    TUTTI_UNROLLED
    for (int part = 0; part < tutti_parts_of(type); part++) {
        tutti_f32s term = tutti_minifloats_widen(type, elements, part) * weight;
        totals[part] = first                            ? term
                       : TUTTI_UNLIKELY(run.multiplies) ? totals[part] * term
                                                        : totals[part] + term;
    }
}

/* A piece is `bytes` of narrow elements, `offset` into their block. */
TUTTI_INLINE void tutti_piece_widen(ncclDataType_t type, size_t offset, size_t bytes,
                                    struct tutti_widening run, float *totals)
{
    tutti_f32s parts[TUTTI_MOST_PARTS];
    tutti_piece_add(type, run, 0, true, offset, bytes, parts);
    for (int source = 1; source < run.source_count; source++)
        tutti_piece_add(type, run, source, false, offset, bytes, parts);
    tutti_parts_sort(type, parts);
    const size_t count = (size_t)tutti_parts_of(type);
    TUTTI_UNROLLED
    for (size_t part = 0; part < count; part++)
        if (part * TUTTI_VECTOR_BYTES < bytes * count)
            tutti_vector_store((char *)totals + offset * count + part * TUTTI_VECTOR_BYTES,
                               (tutti_vector)parts[part], tutti_piece_bytes(bytes * count));
}

TUTTI_INLINE void tutti_piece_narrow(ncclDataType_t type, size_t offset, size_t bytes, const float *totals,
                                     char *elements)
{
    tutti_f32s parts[TUTTI_MOST_PARTS] = { 0 };
    const size_t count = (size_t)tutti_parts_of(type);
    TUTTI_UNROLLED
    for (size_t part = 0; part < count; part++)
        if (part * TUTTI_VECTOR_BYTES < bytes * count)
            parts[part] = (tutti_f32s)tutti_vector_load((const char *)totals + offset * count +
                                                            part * TUTTI_VECTOR_BYTES,
                                                        tutti_piece_bytes(bytes * count)) /
                          tutti_minifloat_excess(type);
    tutti_parts_unsort(type, parts);
    tutti_vector_store(elements + offset, tutti_minifloats_narrow(type, parts), bytes);
}

/* Calls `convert` on each piece of `count` elements, with a constant type. */
#define TUTTI_CONVERT_AS(type, count, convert, ...)                                   \
    case type:                                                                        \
        TUTTI_FOR_PIECES((count)*tutti_type_bytes(type), convert, type, __VA_ARGS__); \
        break;
#define TUTTI_CONVERT(type, ...)                      \
    switch (type) {                                   \
        TUTTI_CONVERT_AS(ncclBfloat16, __VA_ARGS__)   \
        TUTTI_CONVERT_AS(ncclFloat16, __VA_ARGS__)    \
        TUTTI_CONVERT_AS(ncclFloat8e4m3, __VA_ARGS__) \
        TUTTI_CONVERT_AS(ncclFloat8e5m2, __VA_ARGS__) \
    default:                                          \
        break;                                        \
    }

static void tutti_run_widen(const struct tutti_widening *widening, float *totals, size_t count)
{
    const struct tutti_widening unaliased = *widening;
    TUTTI_CONVERT(unaliased.type, count, tutti_piece_widen, unaliased, totals)
}

static void tutti_run_narrow(ncclDataType_t type, const float *totals, void *elements, size_t count)
{
    TUTTI_CONVERT(type, count, tutti_piece_narrow, totals, elements)
}

#endif
