/* vector.h: one register of TUTTI_VECTOR_BYTES, and its loads and stores, on x86-64 or AArch64. */
#ifndef TUTTI_REDUCE_VECTOR_H
#define TUTTI_REDUCE_VECTOR_H

#include "base/util.h"

#include <stdbool.h>
#include <string.h>

#if TUTTI_VECTOR_BYTES == 64
#include <immintrin.h>
#define TUTTI_X86(name) _mm512_##name
#elif TUTTI_VECTOR_BYTES == 32
#include <immintrin.h>
#define TUTTI_X86(name) _mm256_##name
#elif defined(__x86_64__)
#include <emmintrin.h>
#define TUTTI_X86(name) _mm_##name
#else
#include <arm_neon.h>
#endif

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "lanes are split and joined low byte first");

/* A register, and its views as lanes. A cast between them keeps the bits. */
#define TUTTI_LANES __attribute__((vector_size(TUTTI_VECTOR_BYTES)))
typedef long long tutti_vector TUTTI_LANES;
typedef int8_t tutti_i8s TUTTI_LANES;
typedef uint8_t tutti_u8s TUTTI_LANES;
typedef int16_t tutti_i16s TUTTI_LANES;
typedef uint16_t tutti_u16s TUTTI_LANES;
typedef int32_t tutti_i32s TUTTI_LANES;
typedef uint32_t tutti_u32s TUTTI_LANES;
typedef int64_t tutti_i64s TUTTI_LANES;
typedef uint64_t tutti_u64s TUTTI_LANES;
typedef float tutti_f32s TUTTI_LANES;
typedef double tutti_f64s TUTTI_LANES;

/* Lists F(lane, ...) for each 32-bit lane. */
enum { TUTTI_WORD_LANES = TUTTI_VECTOR_BYTES / sizeof(uint32_t) };
#define TUTTI_EACH_16(at, F, ...) \
    F((at), __VA_ARGS__), F((at) + 1, __VA_ARGS__), F((at) + 2, __VA_ARGS__), F((at) + 3, __VA_ARGS__)
#define TUTTI_EACH_32(at, ...) TUTTI_EACH_16(at, __VA_ARGS__), TUTTI_EACH_16((at) + 4, __VA_ARGS__)
#define TUTTI_EACH_64(at, ...) TUTTI_EACH_32(at, __VA_ARGS__), TUTTI_EACH_32((at) + 8, __VA_ARGS__)
#define TUTTI_EACH_OF(bytes) TUTTI_EACH_##bytes
#define TUTTI_EACH_IN(bytes) TUTTI_EACH_OF(bytes)
#define TUTTI_EACH_WORD(...) TUTTI_EACH_IN(TUTTI_VECTOR_BYTES)(0, __VA_ARGS__)

/* Fills each 32-bit lane from the one that F(lane, ...) names, counting through `a` and then `b`. */
#define TUTTI_PICK(a, b, ...) __builtin_shufflevector(a, b, TUTTI_EACH_WORD(__VA_ARGS__))

/* Arrays of vectors stay in registers only if every loop over them is unrolled. */
#ifdef __clang__
#define TUTTI_UNROLLED _Pragma("clang loop unroll(full)")
#else
#define TUTTI_UNROLLED _Pragma("GCC unroll 16")
#endif

/* A piece is what one load or store can move: a power of two, up to a whole vector.
 * This is the next one to take from `bytes`. */
TUTTI_INLINE size_t tutti_piece_bytes(size_t bytes)
{
    return bytes >= TUTTI_VECTOR_BYTES ? TUTTI_VECTOR_BYTES : bytes & -bytes;
}

/* Calls step(first, offset, piece_bytes, ...) on each piece of `bytes`. Whole vectors get a loop of their
 * own. */
#define TUTTI_FOR_PIECES(bytes, step, first, ...)                           \
    do {                                                                    \
        size_t at_ = 0, end_ = (bytes);                                     \
        for (; end_ - at_ >= TUTTI_VECTOR_BYTES; at_ += TUTTI_VECTOR_BYTES) \
            step(first, at_, TUTTI_VECTOR_BYTES, __VA_ARGS__);              \
        for (; at_ < end_; at_ += tutti_piece_bytes(end_ - at_))            \
            step(first, at_, tutti_piece_bytes(end_ - at_), __VA_ARGS__);   \
    } while (0)

/* Loads one piece into the first lanes, and zero into the others. Masked moves would take any length,
 * but reach into the next cache line and cannot be forwarded from a store to a load. */
TUTTI_INLINE tutti_vector tutti_vector_load(const char *from, size_t bytes)
{
    if (bytes <= sizeof(long long)) {
        long long word = 0;
        if (bytes == 8) {
            memcpy(&word, from, 8);
        } else if (bytes == 4) {
            uint32_t half;
            memcpy(&half, from, 4);
            word = half;
        } else {
            word = (uint8_t)from[0] | (bytes == 2 ? (uint8_t)from[1] << 8 : 0);
        }
        return (tutti_vector){ word };
    }
#if TUTTI_VECTOR_BYTES == 64
    if (bytes == 16)
        return _mm512_zextsi128_si512(_mm_loadu_si128((const void *)from));
    if (bytes == 32)
        return _mm512_zextsi256_si512(_mm256_loadu_si256((const void *)from));
#elif TUTTI_VECTOR_BYTES == 32
    if (bytes == 16)
        return _mm256_zextsi128_si256(_mm_loadu_si128((const void *)from));
#endif
    tutti_vector whole;
    memcpy(&whole, from, sizeof whole);
    return whole;
}

/* Stores the first lanes as one piece. */
TUTTI_INLINE void tutti_vector_store(char *to, tutti_vector value, size_t bytes)
{
    if (bytes <= sizeof(long long)) {
        long long word = value[0];
        if (bytes == 8)
            memcpy(to, &word, 8);
        else if (bytes == 4)
            memcpy(to, &word, 4);
        else if (bytes == 2)
            memcpy(to, &word, 2);
        else
            memcpy(to, &word, 1);
        return;
    }
#if TUTTI_VECTOR_BYTES > 16
    if (bytes == 16) {
        _mm_storeu_si128((void *)to, __builtin_shufflevector(value, value, 0, 1));
        return;
    }
#endif
#if TUTTI_VECTOR_BYTES > 32
    if (bytes == 32) {
        _mm256_storeu_si256((void *)to, _mm512_castsi512_si256(value));
        return;
    }
#endif
    memcpy(to, &value, sizeof value);
}

/* Stores past the cache, at a multiple of TUTTI_VECTOR_BYTES. */
TUTTI_INLINE void tutti_vector_stream(char *to, tutti_vector value)
{
#if TUTTI_VECTOR_BYTES == 64
    _mm512_stream_si512((void *)to, value);
#elif TUTTI_VECTOR_BYTES == 32
    _mm256_stream_si256((void *)to, value);
#elif defined(__x86_64__)
    _mm_stream_si128((void *)to, value);
#else
    /* Arm cores notice a run of whole-line stores and stream it by themselves. */
    tutti_vector_store(to, value, sizeof value);
#endif
}

enum { TUTTI_STREAM_ALIGNMENT = 16 };

/* The same at a multiple of TUTTI_STREAM_ALIGNMENT, in small stores that the processor merges into lines. */
TUTTI_INLINE void tutti_vector_stream_split(char *to, tutti_vector value)
{
#if TUTTI_VECTOR_BYTES == 16
    tutti_vector_stream(to, value);
#else
    _mm_stream_si128((void *)to, __builtin_shufflevector(value, value, 0, 1));
    _mm_stream_si128((void *)(to + 16), __builtin_shufflevector(value, value, 2, 3));
#endif
#if TUTTI_VECTOR_BYTES == 64
    _mm_stream_si128((void *)(to + 32), __builtin_shufflevector(value, value, 4, 5));
    _mm_stream_si128((void *)(to + 48), __builtin_shufflevector(value, value, 6, 7));
#endif
}

/* Orders streamed stores before all later ones. */
TUTTI_INLINE void tutti_stream_fence(void)
{
#ifdef __x86_64__
    _mm_sfence();
#endif
}

#endif
