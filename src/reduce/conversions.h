/* conversions.h: runs of narrow floats to and from float32, in the order of their elements. That order,
 * unlike a fold's, is the same on every CPU path. */
#ifndef TUTTI_REDUCE_CONVERSIONS_H
#define TUTTI_REDUCE_CONVERSIONS_H

#include "reduce/minifloats.h"

enum { TUTTI_FLOAT_LANES = TUTTI_VECTOR_BYTES / sizeof(float) };
typedef uint8_t tutti_byte_codes __attribute__((vector_size(TUTTI_FLOAT_LANES)));
typedef uint16_t tutti_codes __attribute__((vector_size(2 * TUTTI_FLOAT_LANES)));

/* Whether a vector's first part comes from its first half, rather than from its even lanes. */
TUTTI_INLINE bool tutti_parts_are_halves(ncclDataType_t type)
{
#ifdef TUTTI_VECTOR_CONVERTS_FLOAT16
    return type != ncclBfloat16;
#else
    (void)type;
    return false;
#endif
}

/* `count` is at most TUTTI_FLOAT_LANES, here and in the next. */
TUTTI_INLINE void tutti_lanes_widen(ncclDataType_t type, const char *elements, float *values, size_t count)
{
    tutti_codes codes = { 0 };
    if (tutti_type_bytes(type) == 1) {
        tutti_byte_codes bytes = { 0 };
        memcpy(&bytes, elements, count);
        codes = __builtin_convertvector(bytes, tutti_codes);
    } else {
        memcpy(&codes, elements, 2 * count);
    }
    tutti_vector placed = { 0 };
    if (tutti_parts_are_halves(type))
        memcpy(&placed, &codes, sizeof codes);
    else
        placed = (tutti_vector) __builtin_convertvector(codes, tutti_u32s);

    struct tutti_minifloat format = tutti_float8_format(type);
    tutti_f32s widened = type == ncclBfloat16 ? tutti_bfloat16s_widen(placed, 0)
                         : type == ncclFloat16
                             ? tutti_float16s_widen(placed, 0)
                             : tutti_float8s_widen(format, placed, 0) * tutti_float8_excess(format);
    memcpy(values, &widened, count * sizeof *values);
}

TUTTI_INLINE void tutti_lanes_narrow(ncclDataType_t type, const float *values, char *elements, size_t count)
{
    tutti_f32s given = { 0 };
    memcpy(&given, values, count * sizeof *values);
    struct tutti_minifloat format = tutti_float8_format(type);
    tutti_f32s scaled = given * (1 / tutti_float8_excess(format));
    tutti_vector placed =
        type == ncclBfloat16 ? tutti_bfloat16s_narrow(given, given)
        : type == ncclFloat16
            ? tutti_float16s_narrow(given, given)
            : tutti_float8s_narrow(format, (tutti_f32s[]){ scaled, scaled, scaled, scaled });
    tutti_codes codes;
    if (tutti_parts_are_halves(type))
        memcpy(&codes, &placed, sizeof codes);
    else
        codes = __builtin_convertvector((tutti_u32s)placed, tutti_codes);
    tutti_byte_codes bytes = __builtin_convertvector(codes, tutti_byte_codes);
    memcpy(elements, tutti_type_bytes(type) == 1 ? (const void *)&bytes : &codes,
           count * tutti_type_bytes(type));
}

#define TUTTI_CONVERT_RUN(type, convert_lanes)                               \
    case type:                                                               \
        for (; count - done >= TUTTI_FLOAT_LANES; done += TUTTI_FLOAT_LANES) \
            convert_lanes(type, TUTTI_FLOAT_LANES);                          \
        convert_lanes(type, count - done);                                   \
        break;
#define TUTTI_CONVERT(convert_lanes)                     \
    size_t done = 0;                                     \
    switch (type) {                                      \
        TUTTI_CONVERT_RUN(ncclBfloat16, convert_lanes)   \
        TUTTI_CONVERT_RUN(ncclFloat16, convert_lanes)    \
        TUTTI_CONVERT_RUN(ncclFloat8e4m3, convert_lanes) \
        TUTTI_CONVERT_RUN(ncclFloat8e5m2, convert_lanes) \
    default:                                             \
        break;                                           \
    }

static void tutti_run_widen(ncclDataType_t type, const void *elements, float *values, size_t count)
{
#define TUTTI_WIDEN(known, lanes) \
    tutti_lanes_widen(known, (const char *)elements + done * tutti_type_bytes(known), values + done, lanes)
    TUTTI_CONVERT(TUTTI_WIDEN)
}

static void tutti_run_narrow(ncclDataType_t type, const float *values, void *elements, size_t count)
{
#define TUTTI_NARROW(known, lanes) \
    tutti_lanes_narrow(known, values + done, (char *)elements + done * tutti_type_bytes(known), lanes)
    TUTTI_CONVERT(TUTTI_NARROW)
}

#endif
