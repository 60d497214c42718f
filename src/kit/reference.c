#include "kit/reference.h"

#include <math.h>
#include <string.h>

#include "base/util.h"

struct tutti_kit_format tutti_kit_format_of(ncclDataType_t type)
{
    static const struct tutti_kit_format formats[ncclNumTypes] = {
        [ncclFloat16] = { 5, 10 }, [ncclFloat32] = { 8, 23 },   [ncclFloat64] = { 11, 52 },
        [ncclBfloat16] = { 8, 7 }, [ncclFloat8e4m3] = { 4, 3 }, [ncclFloat8e5m2] = { 5, 2 },
    };
    return formats[type];
}

/* ---- Floating point ---- */

static double double_of(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint64_t bits_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static double power_of_two(int exponent)
{
    return double_of((uint64_t)(exponent + 1023) << 52);
}

static uint64_t sign_bit(struct tutti_kit_format format)
{
    return UINT64_C(1) << (format.exponent_bits + format.mantissa_bits);
}

/* The exponent of the least normal number. */
static int least_exponent(struct tutti_kit_format format)
{
    return 2 - (1 << format.exponent_bits) / 2;
}

/* e4m3 has no infinity: all but the last pattern of its top exponent are numbers. */
static uint64_t largest_finite(ncclDataType_t type, struct tutti_kit_format format)
{
    return type == ncclFloat8e4m3 ? 0x7e : sign_bit(format) - (UINT64_C(1) << format.mantissa_bits) - 1;
}

TUTTI_INLINE double widen(ncclDataType_t type, uint64_t element)
{
    if (type == ncclFloat64)
        return double_of(element);
    struct tutti_kit_format format = tutti_kit_format_of(type);
    double sign = 1 - 2 * ((element & sign_bit(format)) != 0); /* a branch would be a coin toss */
    uint64_t magnitude = element & (sign_bit(format) - 1), largest = largest_finite(type, format);
    if (magnitude > largest)
        return magnitude == largest + 1 && type != ncclFloat8e4m3 ? sign * INFINITY : NAN;

    /* Subnormals have the spacing of the first normal binade, and each later binade doubles it. */
    int field = (int)(magnitude >> format.mantissa_bits), doublings = field ? field - 1 : 0;
    uint64_t steps = magnitude - ((uint64_t)doublings << format.mantissa_bits);
    return sign * (double)(int64_t)steps *
           power_of_two(least_exponent(format) + doublings - format.mantissa_bits);
}

TUTTI_INLINE uint64_t narrow(ncclDataType_t type, double value)
{
    if (type == ncclFloat64)
        return bits_of(value);
    struct tutti_kit_format format = tutti_kit_format_of(type);
    if (isnan(value))
        return sign_bit(format) - 1;

    uint64_t largest = largest_finite(type, format);
    uint64_t magnitude = tutti_type_bytes(type) == 1 ? largest : largest + 1; /* fp8 saturates */
    if (isfinite(value)) {
        int least = least_exponent(format);
        int exponent = fabs(value) < power_of_two(least) ? least : ilogb(value);
        uint64_t steps = (uint64_t)rint(fabs(value) * power_of_two(format.mantissa_bits - exponent));
        uint64_t rounded = ((uint64_t)(exponent - least) << format.mantissa_bits) + steps;
        if (rounded <= largest)
            magnitude = rounded;
    }
    return (bits_of(value) >> 63) * sign_bit(format) | magnitude;
}

double tutti_kit_widen(ncclDataType_t type, uint64_t element)
{
    return widen(type, element);
}

uint64_t tutti_kit_narrow(ncclDataType_t type, double value)
{
    return narrow(type, value);
}

/* Rounds the result of one operation to the accumulator's type. A double has more than twice the bits of a
 * float, so rounding to it first changes no sum, product or quotient of floats. */
static double accumulated(ncclDataType_t type, double value)
{
    return type == ncclFloat64 ? value : (double)(float)value;
}

TUTTI_INLINE double float_combine(ncclDataType_t type, enum tutti_op op, double a, double b)
{
    if (op == TUTTI_OP_PROD)
        return accumulated(type, a * b);
    if (op != TUTTI_OP_MAX && op != TUTTI_OP_MIN)
        return accumulated(type, a + b);
    if (isnan(a) || isnan(b))
        return isnan(a) ? b : a;
    bool a_is_lower = a < b || (a == b && signbit(a));
    return a_is_lower == (op == TUTTI_OP_MIN) ? a : b;
}

struct terms {
    ncclDataType_t type;
    enum tutti_op op;
    int ranks;
    const int *machines;
    const double *values;
};

/* Of the machines from `first` to before `end`. */
static double machines_total(const struct terms *terms, int first,
                             int end) /* NOLINT(misc-no-recursion): a tree */
{
    int middle = first + (end - first + 1) / 2;
    if (middle < end)
        return float_combine(terms->type, terms->op, machines_total(terms, first, middle),
                             machines_total(terms, middle, end));
    double total = 0;
    for (int rank = 0, count = 0; rank < terms->ranks; rank++)
        if (!terms->machines || terms->machines[rank] == first)
            total = count++ ? float_combine(terms->type, terms->op, total, terms->values[rank])
                            : terms->values[rank];
    return total;
}

TUTTI_INLINE uint64_t float_fold(ncclDataType_t type, enum tutti_op op, int ranks, const int *machines,
                                 const uint64_t *inputs, const uint64_t *scalars, const uint64_t *bias)
{
    double scale = 1;
    while (op == TUTTI_OP_AVG && scale * ranks > 1)
        scale /= 2;

    double values[ranks];
    int count = 1;
    for (int rank = 0; rank < ranks; rank++) {
        double factor = op == TUTTI_OP_PREMULSUM ? widen(type, scalars[rank]) : scale;
        values[rank] = accumulated(type, widen(type, inputs[rank]) * factor);
        count += machines && machines[rank] == count;
    }
    double total = machines_total(&(struct terms){ type, op, ranks, machines, values }, 0, count);
    if (op == TUTTI_OP_AVG)
        total = accumulated(type, total / (ranks * scale));
    if (bias)
        total = float_combine(type, op, total, widen(type, *bias));
    return narrow(type, total);
}

bool tutti_kit_results_agree(ncclDataType_t type, uint64_t a, uint64_t b)
{
    return a == b || (tutti_kit_format_of(type).exponent_bits && isnan(tutti_kit_widen(type, a)) &&
                      isnan(tutti_kit_widen(type, b)));
}

/* ---- Integers ---- */

static uint64_t all_ones(ncclDataType_t type)
{
    return UINT64_MAX >> (64 - 8 * tutti_type_bytes(type));
}

static bool is_negative(ncclDataType_t type, uint64_t element)
{
    return (type == ncclInt8 || type == ncclInt32 || type == ncclInt64) && element > all_ones(type) / 2;
}

TUTTI_INLINE uint64_t integer_combine(ncclDataType_t type, enum tutti_op op, uint64_t a, uint64_t b)
{
    if (op == TUTTI_OP_PROD)
        return (a * b) & all_ones(type);
    if (op != TUTTI_OP_MAX && op != TUTTI_OP_MIN)
        return (a + b) & all_ones(type);
    bool a_is_lower = is_negative(type, a) == is_negative(type, b) ? a < b : is_negative(type, a);
    return a_is_lower == (op == TUTTI_OP_MIN) ? a : b;
}

static uint64_t integer_divide(ncclDataType_t type, uint64_t total, uint64_t divisor)
{
    if (!is_negative(type, total))
        return total / divisor;
    return -((-total & all_ones(type)) / divisor) & all_ones(type);
}

static uint64_t integer_fold(ncclDataType_t type, enum tutti_op op, int ranks, const uint64_t *inputs,
                             const uint64_t *scalars, const uint64_t *bias)
{
    uint64_t total = 0;
    for (int rank = 0; rank < ranks; rank++) {
        uint64_t term = inputs[rank];
        if (op == TUTTI_OP_PREMULSUM)
            term = integer_combine(type, TUTTI_OP_PROD, term, scalars[rank]);
        total = rank == 0 ? term : integer_combine(type, op, total, term);
    }
    if (op == TUTTI_OP_AVG && ranks > 1)
        total = integer_divide(type, total, (uint64_t)ranks);
    return bias ? integer_combine(type, op, total, *bias) : total;
}

uint64_t tutti_kit_fold_across(ncclDataType_t type, enum tutti_op op, int ranks, const int *machines,
                               const uint64_t *inputs, const uint64_t *scalars, const uint64_t *bias)
{
    /* Tests spend much of their time here, so each format gets a copy in which it is a constant. */
#define FLOAT_CASE(constant) \
    case constant:           \
        return float_fold(constant, op, ranks, machines, inputs, scalars, bias)
    switch (type) {
        FLOAT_CASE(ncclFloat16);
        FLOAT_CASE(ncclFloat32);
        FLOAT_CASE(ncclFloat64);
        FLOAT_CASE(ncclBfloat16);
        FLOAT_CASE(ncclFloat8e4m3);
        FLOAT_CASE(ncclFloat8e5m2);
    default:
        return integer_fold(type, op, ranks, inputs, scalars, bias);
    }
}
