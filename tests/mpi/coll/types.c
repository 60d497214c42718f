#include "types.h"

#include <float.h>

#define REALS(X)                                                          \
    X(MPI_SIGNED_CHAR, signed char, INTEGER)                              \
    X(MPI_UNSIGNED_CHAR, unsigned char, INTEGER)                          \
    X(MPI_SHORT, short, INTEGER)                                          \
    X(MPI_UNSIGNED_SHORT, unsigned short, INTEGER)                        \
    X(MPI_INT, int, INTEGER)                                              \
    X(MPI_UNSIGNED, unsigned, INTEGER)                                    \
    X(MPI_LONG, long, INTEGER)                                            \
    X(MPI_UNSIGNED_LONG, unsigned long, INTEGER)                          \
    X(MPI_LONG_LONG, long long, INTEGER)                                  \
    X(MPI_LONG_LONG_INT, long long, INTEGER)                              \
    X(MPI_UNSIGNED_LONG_LONG, unsigned long long, INTEGER)                \
    X(MPI_INT8_T, int8_t, INTEGER)                                        \
    X(MPI_UINT8_T, uint8_t, INTEGER)                                      \
    X(MPI_INT16_T, int16_t, INTEGER)                                      \
    X(MPI_UINT16_T, uint16_t, INTEGER)                                    \
    X(MPI_INT32_T, int32_t, INTEGER)                                      \
    X(MPI_UINT32_T, uint32_t, INTEGER)                                    \
    X(MPI_INT64_T, int64_t, INTEGER)                                      \
    X(MPI_UINT64_T, uint64_t, INTEGER)                                    \
    X(MPI_AINT, MPI_Aint, MULTI_LANGUAGE)                                 \
    X(MPI_OFFSET, MPI_Offset, MULTI_LANGUAGE)                             \
    X(MPI_COUNT, MPI_Count, MULTI_LANGUAGE)                               \
    X(MPI_FLOAT, float, FLOATING)                                         \
    X(MPI_DOUBLE, double, FLOATING)                                       \
    X(MPI_LONG_DOUBLE, long double, FLOATING)                             \
    X(MPI_C_BOOL, unsigned char, LOGICAL) /* a bool cannot hold poison */ \
    X(MPI_BYTE, unsigned char, BYTE)                                      \
    X(MPI_CHAR, char, TEXT)                                               \
    X(MPI_WCHAR, wchar_t, TEXT)

#define COMPLEXES(X)                \
    X(MPI_C_FLOAT_COMPLEX, float)   \
    X(MPI_C_DOUBLE_COMPLEX, double) \
    X(MPI_C_LONG_DOUBLE_COMPLEX, long double)

#define PAIRS(X)              \
    X(MPI_SHORT_INT, short)   \
    X(MPI_2INT, int)          \
    X(MPI_LONG_INT, long)     \
    X(MPI_FLOAT_INT, float)   \
    X(MPI_DOUBLE_INT, double) \
    X(MPI_LONG_DOUBLE_INT, long double)

_Static_assert(sizeof(bool) == sizeof(unsigned char), "MPI_C_BOOL is handled as a byte");

#define REAL_FUNCTIONS(name, T, group)                            \
    static void store_##name(void *place, struct value value)     \
    {                                                             \
        *(T *)place = (T)value.first;                             \
    }                                                             \
    static bool equal_##name(const void *left, const void *right) \
    {                                                             \
        return *(const T *)left == *(const T *)right;             \
    }

#define TWO_PART_FUNCTIONS(id, First, Second)                  \
    struct parts##id {                                         \
        First first;                                           \
        Second second;                                         \
    };                                                         \
    static void store##id(void *place, struct value value)     \
    {                                                          \
        struct parts##id *parts = place;                       \
        parts->first = (First)value.first;                     \
        parts->second = (Second)value.second;                  \
    }                                                          \
    static bool equal##id(const void *left, const void *right) \
    {                                                          \
        const struct parts##id *a = left, *b = right;          \
        return a->first == b->first && a->second == b->second; \
    }
#define COMPLEX_FUNCTIONS(name, T) TWO_PART_FUNCTIONS(_##name, T, T)
#define PAIR_FUNCTIONS(name, T) TWO_PART_FUNCTIONS(_##name, T, int)

REALS(REAL_FUNCTIONS)
COMPLEXES(COMPLEX_FUNCTIONS)
PAIRS(PAIR_FUNCTIONS)

#define IS_SIGNED(T) ((T)-1 < (T)1)
/* No floating-point type is credited with more than a double's precision. */
#define FLOATING_BITS(T) (sizeof(T) == sizeof(float) ? FLT_MANT_DIG : DBL_MANT_DIG)
#define EXACT_BITS(T) ((T)0.5 != 0 ? FLOATING_BITS(T) : 8 * (int)sizeof(T) - IS_SIGNED(T))

#define ROW(text, mpi_handle, id, its_group, T, Whole, its_value_bytes) \
    { .name = text,                                                     \
      .handle = mpi_handle,                                             \
      .group = its_group,                                               \
      .is_signed = IS_SIGNED(T),                                        \
      .exact_bits = (its_group) == GROUP_LOGICAL ? 1 : EXACT_BITS(T),   \
      .bytes = sizeof(Whole),                                           \
      .alignment = _Alignof(Whole),                                     \
      .value_bytes = its_value_bytes,                                   \
      .store = store##id,                                               \
      .are_equal = equal##id },
#define REAL_ROW(name, T, group) ROW(#name, name, _##name, GROUP_##group, T, T, sizeof(T))
#define COMPLEX_ROW(name, T) ROW(#name, name, _##name, GROUP_COMPLEX, T, struct parts_##name, 2 * sizeof(T))
#define PAIR_ROW(name, T) ROW(#name, name, _##name, GROUP_PAIR, T, struct parts_##name, sizeof(T))

const struct type types[] = { REALS(REAL_ROW) COMPLEXES(COMPLEX_ROW) PAIRS(PAIR_ROW){ 0 } };
