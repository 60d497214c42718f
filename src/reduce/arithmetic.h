/* arithmetic.h: what a reduction does to one element, in C and in CUDA device code.
 *
 * Each suffix T of TUTTI_TYPES has the types tutti_T_element (as stored) and tutti_T_accumulator, and
 * the functions of this recipe for one result of n sources:
 *
 *     term(s) = tutti_T_weigh(op, tutti_T_widen(source[s]), tutti_T_weight(op, n, scalar[s]))
 *     total   = term(0), then tutti_T_combine(op, total, term(s)) for s = 1 to n - 1
 *     total   = tutti_T_finish(op, total, n)
 *     total   = tutti_T_combine(op, total, tutti_T_widen(bias)), if there is a bias
 *     result  = tutti_T_narrow(total)
 *
 * With a constant `op` the steps that don't apply cost nothing. Host code needs the default floating-point
 * mode and -ffp-contract=off; device code must not be built with -ftz=true or --use_fast_math. */
#ifndef TUTTI_REDUCE_ARITHMETIC_H
#define TUTTI_REDUCE_ARITHMETIC_H

#include "base/types.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#define TUTTI_ARITHMETIC static __host__ __device__ __forceinline__
#else
#define TUTTI_ARITHMETIC static inline
#endif

/* A GPU has an instruction for most of the rules that the host spells out. */
#ifdef __CUDA_ARCH__
#define TUTTI_DEVICE_OR_HOST(device, host) (device)
#else
#define TUTTI_DEVICE_OR_HOST(device, host) (host)
#endif

/* A float format narrower than float32. Its codes here are magnitudes: the sign bit is left out. */
struct tutti_minifloat {
    int sign_bit;
    int fraction_bits;
    int bias;
    uint32_t largest;  /* the last finite code; all later ones are NaN, bar one infinity */
    uint32_t overflow; /* the code for what is too large to round to `largest` */
    bool has_infinity;
};

#ifndef __CUDA_ARCH__
static const struct tutti_minifloat tutti_float16 = { 15, 10, 15, 0x7bff, 0x7c00, true };
static const struct tutti_minifloat tutti_e4m3 = { 7, 3, 7, 0x7e, 0x7e, false };
static const struct tutti_minifloat tutti_e5m2 = { 7, 2, 15, 0x7b, 0x7b, true };
#endif

enum { TUTTI_FLOAT_FRACTION_BITS = 23, TUTTI_FLOAT_BIAS = 127, TUTTI_FLOAT_INFINITY = 0x7f800000 };

/* Drops the low bits of an unsigned number, or of each lane of a vector, to nearest even. */
#define TUTTI_SHIFT_ROUNDING(bits, dropped) \
    (((bits) + (((bits) >> (dropped)) & 1) + ((1U << ((dropped)-1)) - 1)) >> (dropped))

TUTTI_ARITHMETIC float tutti_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

TUTTI_ARITHMETIC uint32_t tutti_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

TUTTI_ARITHMETIC float tutti_power_of_two(int exponent)
{
    return tutti_float_from_bits((uint32_t)(TUTTI_FLOAT_BIAS + exponent) << TUTTI_FLOAT_FRACTION_BITS);
}

static inline float tutti_minifloat_widen(struct tutti_minifloat format, uint32_t element)
{
    uint32_t code = element & ((1U << format.sign_bit) - 1);
    uint32_t hidden_bit = 1U << format.fraction_bits;
    int exponent = code < hidden_bit ? 1 : (int)(code >> format.fraction_bits);
    uint32_t significand = code < hidden_bit ? code : hidden_bit + code % hidden_bit;
    float magnitude = (float)significand * tutti_power_of_two(exponent - format.bias - format.fraction_bits);

    if (code > format.largest)
        magnitude = format.has_infinity && code == format.largest + 1 ? INFINITY : NAN;
    return code == element ? magnitude : -magnitude;
}

static inline uint32_t tutti_minifloat_narrow(struct tutti_minifloat format, float value)
{
    uint32_t sign = tutti_float_bits(value) >> 31 << format.sign_bit;
    if (isnan(value))
        return sign | ((1U << format.sign_bit) - 1);

    float magnitude = fabsf(value);
    int dropped = TUTTI_FLOAT_FRACTION_BITS - format.fraction_bits;
    if (magnitude < tutti_power_of_two(1 - format.bias)) {
        /* The last place of `anchor` is the smallest subnormal, so the addition does the rounding. */
        float anchor = tutti_power_of_two(1 - format.bias + dropped);
        return sign | (tutti_float_bits(anchor + magnitude) - tutti_float_bits(anchor));
    }
    uint32_t rebiased = tutti_float_bits(magnitude) - tutti_float_bits(tutti_power_of_two(-format.bias));
    uint32_t code = TUTTI_SHIFT_ROUNDING(rebiased, dropped);
    return sign | (code > format.largest ? format.overflow : code);
}

static inline uint32_t tutti_bfloat16_narrow(float value)
{
    return isnan(value) ? 0x7fff : TUTTI_SHIFT_ROUNDING(tutti_float_bits(value), 16);
}

/* 2^-k for the least 2^k >= n: n numbers scaled by it cannot add up to an overflow. */
TUTTI_ARITHMETIC float tutti_average_scale(int n)
{
    unsigned odd_bound = 2 * (unsigned)n - 1;
    return tutti_power_of_two(TUTTI_DEVICE_OR_HOST(__clz((int)odd_bound), __builtin_clz(odd_bound)) - 31);
}

/* Exact, above 1/2 and at most 1. */
TUTTI_ARITHMETIC float tutti_average_divisor(int n)
{
    return (float)n * tutti_average_scale(n);
}

/* `widened` is an expression of `element`, and `narrowed` one of `total`. */
#define TUTTI_DEFINE_FORMAT(T, Element, Accumulator, widened, narrowed)      \
    typedef Element tutti_##T##_element;                                     \
    typedef Accumulator tutti_##T##_accumulator;                             \
    TUTTI_ARITHMETIC Accumulator tutti_##T##_widen(Element element)          \
    {                                                                        \
        return widened;                                                      \
    }                                                                        \
    TUTTI_ARITHMETIC Element tutti_##T##_narrow(Accumulator total)           \
    {                                                                        \
        return (Element)(narrowed);                                          \
    }                                                                        \
    /* A PreMulSum scalar is an element in the first bytes of a uint64_t. */ \
    TUTTI_ARITHMETIC Accumulator tutti_##T##_widen_scalar(uint64_t scalar)   \
    {                                                                        \
        Element element;                                                     \
        memcpy(&element, &scalar, sizeof element);                           \
        return tutti_##T##_widen(element);                                   \
    }

TUTTI_ARITHMETIC bool tutti_truths_combine(enum tutti_op op, bool a, bool b)
{
    return op == TUTTI_OP_LAND ? a & b : op == TUTTI_OP_LOR ? a | b : a ^ b;
}

/* These round toward zero. A GPU has no instruction that divides, and a thread's elements share the fraction.
 */
TUTTI_ARITHMETIC int tutti_byte_divide(int byte, int n)
{
    return (byte * (0x10000 / n + 1) >> 16) + (byte < 0);
}

TUTTI_ARITHMETIC uint64_t tutti_long_divide(uint64_t bits, bool is_signed, int n)
{
    bool is_negative = is_signed && bits >> 63;
    uint64_t magnitude = is_negative ? -bits : bits, divisor = (uint64_t)n;
    uint64_t quotient = (uint64_t)((__uint128_t)magnitude * (UINT64_MAX / divisor) >> 64);
    quotient += magnitude - quotient * divisor >= divisor;
    return is_negative ? -quotient : quotient;
}

/* `Wrapping` is unsigned and `Quotient` has the sign of `Integer`; both are at least as wide as int. */
#define TUTTI_DEFINE_INTEGER(T, Integer, Wrapping, Quotient)                                           \
    TUTTI_DEFINE_FORMAT(T, Integer, Integer, element, total)                                           \
    TUTTI_ARITHMETIC Integer tutti_##T##_combine(enum tutti_op op, Integer a, Integer b)               \
    {                                                                                                  \
        if (op == TUTTI_OP_MAX || op == TUTTI_OP_MIN)                                                  \
            return (Integer)((op == TUTTI_OP_MAX ? a > b : a < b) ? a : b);                            \
        if (op >= TUTTI_OP_BAND)                                                                       \
            return (Integer)(op == TUTTI_OP_BAND ? a & b : op == TUTTI_OP_BOR ? a | b : a ^ b);        \
        if (op >= TUTTI_OP_LAND)                                                                       \
            return (Integer)tutti_truths_combine(op, a != 0, b != 0);                                  \
        return (Integer)(op == TUTTI_OP_PROD ? (Wrapping)a * (Wrapping)b : (Wrapping)a + (Wrapping)b); \
    }                                                                                                  \
    TUTTI_ARITHMETIC Integer tutti_##T##_weight(enum tutti_op op, int n, uint64_t scalar)              \
    {                                                                                                  \
        (void)n;                                                                                       \
        return (Integer)(op == TUTTI_OP_PREMULSUM ? tutti_##T##_widen_scalar(scalar) : 1);             \
    }                                                                                                  \
    TUTTI_ARITHMETIC Integer tutti_##T##_weigh(enum tutti_op op, Integer value, Integer weight)        \
    {                                                                                                  \
        return (Integer)(op == TUTTI_OP_PREMULSUM ? tutti_##T##_combine(TUTTI_OP_PROD, value, weight)  \
                                                  : value);                                            \
    }                                                                                                  \
    TUTTI_ARITHMETIC Integer tutti_##T##_finish(enum tutti_op op, Integer total, int n)                \
    {                                                                                                  \
        if (op == TUTTI_OP_AVG && sizeof total == 1)                                                   \
            return (Integer)tutti_byte_divide((int)total, n);                                          \
        if (op == TUTTI_OP_AVG && sizeof total == 8)                                                   \
            return (Integer)tutti_long_divide((uint64_t)total, (Quotient)-1 < 1, n);                   \
        return (Integer)(op == TUTTI_OP_AVG ? (Quotient)total / (Quotient)n : (Quotient)total);        \
    }

/* `d` is the letter of the accumulator in CUDA's intrinsics, which are never fused into an FMA. */
#define TUTTI_DEFINE_FLOAT(T, Element, Float, d, widened, narrowed)                                         \
    TUTTI_DEFINE_FORMAT(T, Element, Float, widened, narrowed)                                               \
    TUTTI_ARITHMETIC Float tutti_##T##_combine(enum tutti_op op, Float a, Float b)                          \
    {                                                                                                       \
        if (op == TUTTI_OP_MAX)                                                                             \
            return TUTTI_DEVICE_OR_HOST(fmax(a, b), isnan(a) || b > a || (b == a && signbit(a)) ? b : a);   \
        if (op == TUTTI_OP_MIN)                                                                             \
            return TUTTI_DEVICE_OR_HOST(fmin(a, b), isnan(a) || b < a || (b == a && signbit(b)) ? b : a);   \
        if (op == TUTTI_OP_PROD)                                                                            \
            return TUTTI_DEVICE_OR_HOST(__##d##mul_rn(a, b), a * b);                                        \
        return TUTTI_DEVICE_OR_HOST(__##d##add_rn(a, b), a + b);                                            \
    }                                                                                                       \
    TUTTI_ARITHMETIC Float tutti_##T##_weight(enum tutti_op op, int n, uint64_t scalar)                     \
    {                                                                                                       \
        return op == TUTTI_OP_PREMULSUM ? tutti_##T##_widen_scalar(scalar) : (Float)tutti_average_scale(n); \
    }                                                                                                       \
    TUTTI_ARITHMETIC Float tutti_##T##_weigh(enum tutti_op op, Float value, Float weight)                   \
    {                                                                                                       \
        bool weighted = op == TUTTI_OP_AVG || op == TUTTI_OP_PREMULSUM;                                     \
        return weighted ? tutti_##T##_combine(TUTTI_OP_PROD, value, weight) : value;                        \
    }                                                                                                       \
    TUTTI_ARITHMETIC Float tutti_##T##_finish(enum tutti_op op, Float total, int n)                         \
    {                                                                                                       \
        if (op != TUTTI_OP_AVG || (n & (n - 1)) == 0)                                                       \
            return total;                                                                                   \
        Float divisor = tutti_average_divisor(n);                                                           \
        return TUTTI_DEVICE_OR_HOST(__##d##div_rn(total, divisor), total / divisor);                        \
    }

#define TUTTI_DEFINE_FLOAT8(T, format, cuda_format)                                                      \
    TUTTI_DEFINE_FLOAT(T, uint8_t, float, f,                                                             \
                       TUTTI_DEVICE_OR_HOST(__half2float(__nv_cvt_fp8_to_halfraw(element, cuda_format)), \
                                            tutti_minifloat_widen(format, element)),                     \
                       TUTTI_DEVICE_OR_HOST(__nv_cvt_float_to_fp8(total, __NV_SATFINITE, cuda_format),   \
                                            tutti_minifloat_narrow(format, total)))

/* For a struct, whose recipe has no step but to combine. */
#define TUTTI_DEFINE_STRUCT(T, ...)                                                                      \
    typedef struct {                                                                                     \
        __VA_ARGS__                                                                                      \
    } tutti_##T##_element, tutti_##T##_accumulator;                                                      \
    TUTTI_ARITHMETIC tutti_##T##_element tutti_##T##_widen(tutti_##T##_element element)                  \
    {                                                                                                    \
        return element;                                                                                  \
    }                                                                                                    \
    TUTTI_ARITHMETIC tutti_##T##_element tutti_##T##_narrow(tutti_##T##_element total)                   \
    {                                                                                                    \
        return total;                                                                                    \
    }                                                                                                    \
    TUTTI_ARITHMETIC int tutti_##T##_weight(enum tutti_op op, int n, uint64_t scalar)                    \
    {                                                                                                    \
        return (void)op, (void)n, (void)scalar, 1;                                                       \
    }                                                                                                    \
    TUTTI_ARITHMETIC tutti_##T##_element tutti_##T##_weigh(enum tutti_op op, tutti_##T##_element value,  \
                                                           int weight)                                   \
    {                                                                                                    \
        return (void)op, (void)weight, value;                                                            \
    }                                                                                                    \
    TUTTI_ARITHMETIC tutti_##T##_element tutti_##T##_finish(enum tutti_op op, tutti_##T##_element total, \
                                                            int n)                                       \
    {                                                                                                    \
        return (void)op, (void)n, total;                                                                 \
    }

/* `Part` is the suffix of a float type. */
#define TUTTI_DEFINE_COMPLEX(T, Part)                                                                 \
    TUTTI_DEFINE_STRUCT(T, tutti_##Part##_element re, im;)                                            \
    TUTTI_ARITHMETIC tutti_##T##_element tutti_##T##_combine(enum tutti_op op, tutti_##T##_element a, \
                                                             tutti_##T##_element b)                   \
    {                                                                                                 \
        tutti_##T##_element c = { tutti_##Part##_combine(op, a.re, b.re),                             \
                                  tutti_##Part##_combine(op, a.im, b.im) };                           \
        if (op == TUTTI_OP_PROD) {                                                                    \
            c.re = tutti_##Part##_combine(TUTTI_OP_SUM, c.re, -c.im);                                 \
            c.im = tutti_##Part##_combine(TUTTI_OP_SUM, tutti_##Part##_combine(op, a.re, b.im),       \
                                          tutti_##Part##_combine(op, a.im, b.re));                    \
        }                                                                                             \
        return c;                                                                                     \
    }

/* Padding is spelled out, so that a result has all the bits of the pair that wins. */
#define TUTTI_DEFINE_PAIR(T, ...)                                                                       \
    TUTTI_DEFINE_STRUCT(T, __VA_ARGS__)                                                                 \
    TUTTI_ARITHMETIC tutti_##T##_element tutti_##T##_combine(enum tutti_op op, tutti_##T##_element a,   \
                                                             tutti_##T##_element b)                     \
    {                                                                                                   \
        bool a_is_nan = isnan((double)a.value), b_is_nan = isnan((double)b.value);                      \
        bool is_tied = a.value == b.value || (a_is_nan && b_is_nan);                                    \
        bool b_is_better = a_is_nan || (op == TUTTI_OP_MAXLOC ? b.value > a.value : b.value < a.value); \
        return (is_tied ? b.index < a.index : b_is_better) ? b : a;                                     \
    }

TUTTI_DEFINE_INTEGER(Bool, uint8_t, uint32_t, uint32_t)
TUTTI_DEFINE_INTEGER(Int16, int16_t, uint32_t, int32_t)
TUTTI_DEFINE_INTEGER(Uint16, uint16_t, uint32_t, uint32_t)
TUTTI_DEFINE_INTEGER(Int8, int8_t, uint32_t, int32_t)
TUTTI_DEFINE_INTEGER(Uint8, uint8_t, uint32_t, uint32_t)
TUTTI_DEFINE_INTEGER(Int32, int32_t, uint32_t, int32_t)
TUTTI_DEFINE_INTEGER(Uint32, uint32_t, uint32_t, uint32_t)
TUTTI_DEFINE_INTEGER(Int64, int64_t, uint64_t, int64_t)
TUTTI_DEFINE_INTEGER(Uint64, uint64_t, uint64_t, uint64_t)
TUTTI_DEFINE_FLOAT(Float32, float, float, f, element, total)
TUTTI_DEFINE_FLOAT(Float64, double, double, d, element, total)
TUTTI_DEFINE_FLOAT(Float16, uint16_t, float, f,
                   TUTTI_DEVICE_OR_HOST(__half2float(__ushort_as_half(element)),
                                        tutti_minifloat_widen(tutti_float16, element)),
                   TUTTI_DEVICE_OR_HOST(__half_as_ushort(__float2half_rn(total)),
                                        tutti_minifloat_narrow(tutti_float16, total)))
TUTTI_DEFINE_FLOAT(Bfloat16, uint16_t, float, f, tutti_float_from_bits((uint32_t)element << 16),
                   TUTTI_DEVICE_OR_HOST(__bfloat16_as_ushort(__float2bfloat16_rn(total)),
                                        tutti_bfloat16_narrow(total)))
TUTTI_DEFINE_FLOAT8(Float8e4m3, tutti_e4m3, __NV_E4M3)
TUTTI_DEFINE_FLOAT8(Float8e5m2, tutti_e5m2, __NV_E5M2)
TUTTI_DEFINE_COMPLEX(Complex64, Float32)
TUTTI_DEFINE_COMPLEX(Complex128, Float64)
TUTTI_DEFINE_PAIR(Int16Index, int16_t value, padding; int32_t index;)
TUTTI_DEFINE_PAIR(Int32Index, int32_t value, index;)
TUTTI_DEFINE_PAIR(Int64Index, int64_t value; int32_t index, padding;)
TUTTI_DEFINE_PAIR(Float32Index, float value; int32_t index;)
TUTTI_DEFINE_PAIR(Float64Index, double value; int32_t index, padding;)

#endif
