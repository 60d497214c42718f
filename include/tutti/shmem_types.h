/* shmem_types.h: the lists of types that OpenSHMEM's calls come in.
 *
 * A list gives X(name, Type, datatype, ...) for each. The DISTINCT ones hold no type twice, so _Generic can
 * take them. Kernels have no long double or complex types, so those stand apart. */
#ifndef TUTTI_SHMEM_TYPES_H
#define TUTTI_SHMEM_TYPES_H

#include <limits.h>

#include "device_types.h"

#if LONG_MAX != INT64_MAX
#error "shmem.h needs a 64-bit platform"
#endif

#define TUTTI_SHMEM_LONG_DOUBLE ((ncclDataType_t)31) /* which Tutti does not reduce */

/* clang-format off */
#define TUTTI_SHMEM_FLOATS(X, ...) \
    X(float, float, ncclFloat32, __VA_ARGS__) X(double, double, ncclFloat64, __VA_ARGS__)
#define TUTTI_SHMEM_WIDE_FLOATS(X, ...) X(longdouble, long double, TUTTI_SHMEM_LONG_DOUBLE, __VA_ARGS__)
#define TUTTI_SHMEM_COMPLEXES(X, ...) \
    X(complexf, float _Complex, TUTTI_COMPLEX64, __VA_ARGS__) \
    X(complexd, double _Complex, TUTTI_COMPLEX128, __VA_ARGS__)

#define TUTTI_SHMEM_SHORT(X, ...) X(short, short, TUTTI_INT16, __VA_ARGS__)
#define TUTTI_SHMEM_USHORT(X, ...) X(ushort, unsigned short, TUTTI_UINT16, __VA_ARGS__)
#define TUTTI_SHMEM_SMALL_SIGNED(X, ...) \
    X(char, char, (CHAR_MIN < 0 ? ncclInt8 : ncclUint8), __VA_ARGS__) \
    X(schar, signed char, ncclInt8, __VA_ARGS__) TUTTI_SHMEM_SHORT(X, __VA_ARGS__)
#define TUTTI_SHMEM_SMALL_UNSIGNED(X, ...) \
    X(uchar, unsigned char, ncclUint8, __VA_ARGS__) TUTTI_SHMEM_USHORT(X, __VA_ARGS__)
#define TUTTI_SHMEM_SIGNED(X, ...) \
    X(int, int, ncclInt32, __VA_ARGS__) X(long, long, ncclInt64, __VA_ARGS__) \
    X(longlong, long long, ncclInt64, __VA_ARGS__)
#define TUTTI_SHMEM_UNSIGNED(X, ...) \
    X(uint, unsigned int, ncclUint32, __VA_ARGS__) X(ulong, unsigned long, ncclUint64, __VA_ARGS__) \
    X(ulonglong, unsigned long long, ncclUint64, __VA_ARGS__)

#define TUTTI_SHMEM_SMALL_EXACT_SIGNED(X, ...) \
    X(int8, int8_t, ncclInt8, __VA_ARGS__) X(int16, int16_t, TUTTI_INT16, __VA_ARGS__)
#define TUTTI_SHMEM_SMALL_EXACT_UNSIGNED(X, ...) \
    X(uint8, uint8_t, ncclUint8, __VA_ARGS__) X(uint16, uint16_t, TUTTI_UINT16, __VA_ARGS__)
#define TUTTI_SHMEM_EXACT_SIGNED(X, ...) \
    X(int32, int32_t, ncclInt32, __VA_ARGS__) X(int64, int64_t, ncclInt64, __VA_ARGS__)
#define TUTTI_SHMEM_EXACT_UNSIGNED(X, ...) \
    X(uint32, uint32_t, ncclUint32, __VA_ARGS__) X(uint64, uint64_t, ncclUint64, __VA_ARGS__)
#define TUTTI_SHMEM_SIZE(X, ...) X(size, size_t, ncclUint64, __VA_ARGS__)
#define TUTTI_SHMEM_PTRDIFF(X, ...) X(ptrdiff, ptrdiff_t, ncclInt64, __VA_ARGS__)

/* Atomics, and waits. */
#define TUTTI_SHMEM_DISTINCT_WORDS(...) TUTTI_SHMEM_SIGNED(__VA_ARGS__) TUTTI_SHMEM_UNSIGNED(__VA_ARGS__)
#define TUTTI_SHMEM_WORDS(...) \
    TUTTI_SHMEM_DISTINCT_WORDS(__VA_ARGS__) TUTTI_SHMEM_EXACT_SIGNED(__VA_ARGS__) \
    TUTTI_SHMEM_EXACT_UNSIGNED(__VA_ARGS__) TUTTI_SHMEM_SIZE(__VA_ARGS__) TUTTI_SHMEM_PTRDIFF(__VA_ARGS__)
#define TUTTI_SHMEM_DISTINCT_SWAPPED(...) TUTTI_SHMEM_DISTINCT_WORDS(__VA_ARGS__) TUTTI_SHMEM_FLOATS(__VA_ARGS__)
#define TUTTI_SHMEM_DISTINCT_BIT_WORDS(...) TUTTI_SHMEM_UNSIGNED(__VA_ARGS__) TUTTI_SHMEM_EXACT_SIGNED(__VA_ARGS__)
#define TUTTI_SHMEM_BIT_WORDS(...) \
    TUTTI_SHMEM_DISTINCT_BIT_WORDS(__VA_ARGS__) TUTTI_SHMEM_EXACT_UNSIGNED(__VA_ARGS__)
#define TUTTI_SHMEM_SHORTS(...) TUTTI_SHMEM_SHORT(__VA_ARGS__) TUTTI_SHMEM_USHORT(__VA_ARGS__)
#define TUTTI_SHMEM_DISTINCT_WATCHED(...) TUTTI_SHMEM_DISTINCT_WORDS(__VA_ARGS__) TUTTI_SHMEM_SHORTS(__VA_ARGS__)

/* Transfers, collectives and reductions. */
#define TUTTI_SHMEM_NUMBERS(...) \
    TUTTI_SHMEM_WORDS(__VA_ARGS__) TUTTI_SHMEM_FLOATS(__VA_ARGS__) TUTTI_SHMEM_SMALL_SIGNED(__VA_ARGS__) \
    TUTTI_SHMEM_SMALL_UNSIGNED(__VA_ARGS__) TUTTI_SHMEM_SMALL_EXACT_SIGNED(__VA_ARGS__) \
    TUTTI_SHMEM_SMALL_EXACT_UNSIGNED(__VA_ARGS__)
#define TUTTI_SHMEM_DISTINCT_REALS(...) \
    TUTTI_SHMEM_DISTINCT_SWAPPED(__VA_ARGS__) TUTTI_SHMEM_WIDE_FLOATS(__VA_ARGS__) \
    TUTTI_SHMEM_SMALL_SIGNED(__VA_ARGS__) TUTTI_SHMEM_SMALL_UNSIGNED(__VA_ARGS__)
#define TUTTI_SHMEM_DISTINCT_SUMMED(...) TUTTI_SHMEM_DISTINCT_REALS(__VA_ARGS__) TUTTI_SHMEM_COMPLEXES(__VA_ARGS__)
#define TUTTI_SHMEM_DISTINCT_BITS(...) \
    TUTTI_SHMEM_DISTINCT_BIT_WORDS(__VA_ARGS__) TUTTI_SHMEM_SMALL_UNSIGNED(__VA_ARGS__) \
    TUTTI_SHMEM_SMALL_EXACT_SIGNED(__VA_ARGS__)
#define TUTTI_SHMEM_BITS(...) \
    TUTTI_SHMEM_DISTINCT_BITS(__VA_ARGS__) TUTTI_SHMEM_EXACT_UNSIGNED(__VA_ARGS__) \
    TUTTI_SHMEM_SMALL_EXACT_UNSIGNED(__VA_ARGS__) TUTTI_SHMEM_SIZE(__VA_ARGS__)

/* The calls that OpenSHMEM has deprecated. */
#define TUTTI_SHMEM_OLD_INTEGERS(...) TUTTI_SHMEM_SHORT(__VA_ARGS__) TUTTI_SHMEM_SIGNED(__VA_ARGS__)
#define TUTTI_SHMEM_OLD_SWAPPED(...) TUTTI_SHMEM_SIGNED(__VA_ARGS__) TUTTI_SHMEM_FLOATS(__VA_ARGS__)
/* clang-format on */

#endif
