#include "support/values.h"

#include <complex.h>
#include <math.h>
#include <string.h>

/* X(name, C type, ncclDataType_t, ncclRedOp_t, a value from `random`, the result of `a` and `b`) */
#define LOGIC(X, T, type)                                                                                    \
    X(T##_land, T, type, TUTTI_LOGICAL_AND, random % 8 ? (T)1 << random / 8 % (8 * sizeof(T) - 1) : 0,       \
      a && b)                                                                                                \
    X(T##_lor, T, type, TUTTI_LOGICAL_OR, random % 8 ? 0 : (T)1 << random / 8 % (8 * sizeof(T) - 1), a || b) \
    X(T##_lxor, T, type, TUTTI_LOGICAL_XOR, random % 2 ? random : 0, !a != !b)
#define BITS(X, T, type)                                                 \
    LOGIC(X, T, type)                                                    \
    X(T##_band, T, type, TUTTI_BITWISE_AND, random | random << 7, a & b) \
    X(T##_bor, T, type, TUTTI_BITWISE_OR, random &random << 7, a | b)    \
    X(T##_bxor, T, type, TUTTI_BITWISE_XOR, random, a ^ b)
#define INTEGER(X, T, type)                                               \
    BITS(X, T, type)                                                      \
    X(T##_sum, T, type, ncclSum, random, (uint64_t)a + (uint64_t)b)       \
    X(T##_prod, T, type, ncclProd, random | 1, (uint64_t)a * (uint64_t)b) \
    X(T##_max, T, type, ncclMax, random, a > b ? a : b)                   \
    X(T##_min, T, type, ncclMin, random, a < b ? a : b)
/* No product of these Gaussian primes has a part that is 0, whose sign would depend on the order. */
#define COMPLEX(X, T, type)                                                                   \
    X(T##_sum, T, type, ncclSum, (float)(random % 99) + (float)(random / 99 % 99) * I, a + b) \
    X(T##_prod, T, type, ncclProd, random % 2 ? 2 + I : 3 + 2 * I, a * b)
/* clang-format off */
#define NUMBERS(X) \
    INTEGER(X, int16_t, TUTTI_INT16) INTEGER(X, uint16_t, TUTTI_UINT16) INTEGER(X, int32_t, ncclInt32) \
    BITS(X, int8_t, ncclInt8) BITS(X, uint8_t, ncclUint8) BITS(X, uint32_t, ncclUint32) \
    BITS(X, int64_t, ncclInt64) BITS(X, uint64_t, ncclUint64) LOGIC(X, truth, TUTTI_BOOL) \
    COMPLEX(X, complex64, TUTTI_COMPLEX64) COMPLEX(X, complex128, TUTTI_COMPLEX128) \
    X(double_sum, double, ncclFloat64, ncclSum, random % 1000, a + b)
/* clang-format on */

typedef unsigned char truth;
typedef float complex complex64;
typedef double complex complex128;

#define DEFINE_NUMBER(name, T, type, op, drawn, folded)     \
    static void draw_##name(void *value, uint64_t random)   \
    {                                                       \
        *(T *)value = (T)(drawn);                           \
    }                                                       \
    static void fold_##name(void *total, const void *value) \
    {                                                       \
        T a = *(T *)total, b = *(const T *)value;           \
        *(T *)total = (T)(folded);                          \
    }
NUMBERS(DEFINE_NUMBER)

/* X(C type of the value, ncclDataType_t, a value that is rare). There are few values, so that many tie. */
/* clang-format off */
#define PAIRS(X) \
    X(int16_t, TUTTI_INT16_INDEX, INT16_MIN) X(int32_t, TUTTI_INT32_INDEX, INT32_MAX) \
    X(int64_t, TUTTI_INT64_INDEX, INT64_MIN) \
    X(float, TUTTI_FLOAT32_INDEX, NAN) X(double, TUTTI_FLOAT64_INDEX, NAN)
/* clang-format on */

#define DEFINE_LOCATION(T, name, beats)                                                   \
    static void fold_##T##_##name(void *total, const void *value)                         \
    {                                                                                     \
        const struct T##_pair *a = total, *b = value;                                     \
        long double left = a->value, right = b->value;                                    \
        int lead = isnan(left) || isnan(right) ? !isnan(right) - !isnan(left)             \
                                               : (right beats left) - (left beats right); \
        if (lead > 0 || (lead == 0 && b->index < a->index))                               \
            memcpy(total, value, sizeof *a);                                              \
    }
#define DEFINE_PAIR(T, type, rare)                                             \
    struct T##_pair {                                                          \
        T value;                                                               \
        int32_t index;                                                         \
    };                                                                         \
    static void draw_##T##_pair(void *value, uint64_t random)                  \
    {                                                                          \
        struct T##_pair *pair = memset(value, 0, sizeof *pair);                \
        pair->value = random % 4 ? (T)((int)(random / 4 % 3) - 1) : (T)(rare); \
        pair->index = (int32_t)(random >> 32);                                 \
    }                                                                          \
    DEFINE_LOCATION(T, maxloc, >)                                              \
    DEFINE_LOCATION(T, minloc, <)
PAIRS(DEFINE_PAIR)

#define NUMBER_RULE(name, T, type, op, drawn, folded) \
    { #name, type, op, sizeof(T), draw_##name, fold_##name },
#define PAIR_RULES(T, type, rare)                                                                       \
    { #T "_maxloc", type, TUTTI_MAX_LOC, sizeof(struct T##_pair), draw_##T##_pair, fold_##T##_maxloc }, \
        { #T "_minloc", type, TUTTI_MIN_LOC, sizeof(struct T##_pair), draw_##T##_pair, fold_##T##_minloc },
const struct value_rule value_rules[] = { NUMBERS(NUMBER_RULE) PAIRS(PAIR_RULES) };
const size_t value_rule_count = sizeof value_rules / sizeof *value_rules;
