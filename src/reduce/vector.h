/* vector.h: one register of TUTTI_VECTOR_BYTES, on x86-64 or AArch64.
 *
 * A `width` is the size of a lane in bytes. Callers pass constants, so each switch on one compiles away. */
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

/* The low `width` bytes of `value` in every lane. */
TUTTI_INLINE tutti_vector tutti_vector_splat(size_t width, uint64_t value)
{
    switch (width) {
    case 1:
        return (tutti_vector)((tutti_u8s){ 0 } + (uint8_t)value);
    case 2:
        return (tutti_vector)((tutti_u16s){ 0 } + (uint16_t)value);
    case 4:
        return (tutti_vector)((tutti_u32s){ 0 } + (uint32_t)value);
    default:
        return (tutti_vector)((tutti_u64s){ 0 } + value);
    }
}

/* `a operator b` on lanes of one width; `sign` is i or u. */
#define TUTTI_LANEWISE(sign, width, a, operator, b)                                         \
    ((width) == 1   ? (tutti_vector)((tutti_##sign##8s)(a) operator(tutti_##sign##8s)(b))   \
     : (width) == 2 ? (tutti_vector)((tutti_##sign##16s)(a) operator(tutti_##sign##16s)(b)) \
     : (width) == 4 ? (tutti_vector)((tutti_##sign##32s)(a) operator(tutti_##sign##32s)(b)) \
                    : (tutti_vector)((tutti_##sign##64s)(a) operator(tutti_##sign##64s)(b)))

/* The same on lanes of float32 or float64. */
#define TUTTI_FLOATWISE(width, a, operator, b)                              \
    ((width) == 8 ? (tutti_vector)((tutti_f64s)(a) operator(tutti_f64s)(b)) \
                  : (tutti_vector)((tutti_f32s)(a) operator(tutti_f32s)(b)))

/* A shift of unsigned lanes of 2, 4 or 8 bytes, by fewer bits than they have. */
#define TUTTI_SHIFT(width, value, operator, bits)                        \
    ((width) == 2   ? (tutti_vector)((tutti_u16s)(value) operator(bits)) \
     : (width) == 4 ? (tutti_vector)((tutti_u32s)(value) operator(bits)) \
                    : (tutti_vector)((tutti_u64s)(value) operator(bits)))

TUTTI_INLINE tutti_vector tutti_vector_add(size_t width, tutti_vector a, tutti_vector b)
{
    return TUTTI_LANEWISE(u, width, a, +, b);
}

TUTTI_INLINE tutti_vector tutti_vector_subtract(size_t width, tutti_vector a, tutti_vector b)
{
    return TUTTI_LANEWISE(u, width, a, -, b);
}

TUTTI_INLINE tutti_vector tutti_vector_multiply(size_t width, tutti_vector a, tutti_vector b)
{
#ifdef __x86_64__
    /* There is no such instruction for bytes, and compilers make do with slow shuffles. */
    if (width == 1) {
        tutti_u16s even = (tutti_u16s)a * (tutti_u16s)b;
        tutti_u16s odd = ((tutti_u16s)a >> 8) * ((tutti_u16s)b & 0xff00);
        return (tutti_vector)((even & 0x00ff) | odd);
    }
#endif
    return TUTTI_LANEWISE(u, width, a, *, b);
}

/* The full products of the low halves of 64-bit lanes. */
TUTTI_INLINE tutti_u64s tutti_vector_multiply_halves(tutti_u64s a, tutti_u64s b)
{
#ifdef __x86_64__
    return (tutti_u64s)TUTTI_X86(mul_epu32)((tutti_vector)a, (tutti_vector)b);
#else
    return vmull_u32(vmovn_u64(a), vmovn_u64(b));
#endif
}

/* The high halves of the products. */
TUTTI_INLINE tutti_u16s tutti_u16s_multiply_high(tutti_u16s a, uint16_t b)
{
#ifdef __x86_64__
    return (tutti_u16s)TUTTI_X86(mulhi_epu16)((tutti_vector)a, tutti_vector_splat(2, b));
#else
    return vuzp2q_u16((tutti_u16s)vmull_n_u16(vget_low_u16(a), b), (tutti_u16s)vmull_high_n_u16(a, b));
#endif
}

/* All ones in the lanes that are 0. */
TUTTI_INLINE tutti_vector tutti_vector_zero(size_t width, tutti_vector value)
{
    return TUTTI_LANEWISE(u, width, value, ==, (tutti_vector){ 0 });
}

/* All ones in the lanes where a > b as signed numbers. */
TUTTI_INLINE tutti_vector tutti_vector_greater(size_t width, tutti_vector a, tutti_vector b)
{
    return TUTTI_LANEWISE(i, width, a, >, b);
}

/* All ones in the lanes whose top bit is set. */
TUTTI_INLINE tutti_vector tutti_vector_negative(size_t width, tutti_vector value)
{
    switch (width) {
    case 1:
        return (tutti_vector)((tutti_i8s)value < 0);
    case 2:
        return (tutti_vector)((tutti_i16s)value >> 15);
    case 4:
        return (tutti_vector)((tutti_i32s)value >> 31);
    default:
        return (tutti_vector)((tutti_i64s)value >> 63);
    }
}

/* Each byte of `mask` is all ones or 0. */
TUTTI_INLINE tutti_vector tutti_vector_select(tutti_vector mask, tutti_vector if_set, tutti_vector if_clear)
{
#if TUTTI_VECTOR_BYTES == 32
    return _mm256_blendv_epi8(if_clear, if_set, mask);
#else
    return (mask & if_set) | (~mask & if_clear);
#endif
}

/* a - b, or 0 where b is larger, on unsigned lanes of 1 or 2 bytes. */
TUTTI_INLINE tutti_vector tutti_vector_excess(size_t width, tutti_vector a, tutti_vector b)
{
#ifdef __x86_64__
    return width == 1 ? TUTTI_X86(subs_epu8)(a, b) : TUTTI_X86(subs_epu16)(a, b);
#else
    return width == 1 ? (tutti_vector)vqsubq_u8((tutti_u8s)a, (tutti_u8s)b)
                      : (tutti_vector)vqsubq_u16((tutti_u16s)a, (tutti_u16s)b);
#endif
}

/* Whether one instruction gives the larger or the smaller of unsigned lanes. */
TUTTI_INLINE bool tutti_vector_orders_unsigned(size_t width)
{
#if TUTTI_VECTOR_BYTES == 16 && defined(__x86_64__)
    return width == 1;
#else
    return width < 8 || TUTTI_VECTOR_BYTES == 64;
#endif
}

#ifdef __x86_64__
#define TUTTI_EXTREME(name, sign, bits, a, b) TUTTI_X86(name##_ep##sign##bits)(a, b)
#else
#define TUTTI_NEON_i(name, bits) v##name##q_s##bits
#define TUTTI_NEON_u(name, bits) v##name##q_u##bits
#define TUTTI_EXTREME(name, sign, bits, a, b) \
    (tutti_vector) TUTTI_NEON_##sign(name, bits)((tutti_##sign##bits##s)(a), (tutti_##sign##bits##s)(b))
#endif

/* The larger or the smaller in each lane. Unsigned lanes need tutti_vector_orders_unsigned(). */
TUTTI_INLINE tutti_vector tutti_vector_extreme(size_t width, bool is_signed, bool larger, tutti_vector a,
                                               tutti_vector b)
{
#define TUTTI_EITHER(sign, bits) \
    (larger ? TUTTI_EXTREME(max, sign, bits, a, b) : TUTTI_EXTREME(min, sign, bits, a, b))
    if (width == 1 && !is_signed)
        return TUTTI_EITHER(u, 8);
    if (width == 2 && is_signed)
        return TUTTI_EITHER(i, 16);
#if TUTTI_VECTOR_BYTES > 16 || !defined(__x86_64__)
    if (width <= 2)
        return is_signed ? TUTTI_EITHER(i, 8) : TUTTI_EITHER(u, 16);
    if (width == 4)
        return is_signed ? TUTTI_EITHER(i, 32) : TUTTI_EITHER(u, 32);
#endif
#if TUTTI_VECTOR_BYTES == 64
    return is_signed ? TUTTI_EITHER(i, 64) : TUTTI_EITHER(u, 64);
#else
    return tutti_vector_select(tutti_vector_greater(width, a, b), larger ? a : b, larger ? b : a);
#endif
}

/* Lanes of 1, 2 or 4 bytes, taken in turn from the upper or the lower halves of two vectors' wider lanes. */
TUTTI_INLINE tutti_vector tutti_vector_weave(size_t width, bool upper, tutti_vector even, tutti_vector odd)
{
    const int bits = 8 * (int)width;
    if (upper)
        even = TUTTI_SHIFT(2 * width, even, >>, bits);
    else
        odd = TUTTI_SHIFT(2 * width, odd, <<, bits);
#if TUTTI_VECTOR_BYTES == 32
    if (width > 1)
        return width == 2 ? _mm256_blend_epi16(even, odd, 0xaa) : _mm256_blend_epi32(even, odd, 0xaa);
#endif
    tutti_vector lower_halves = tutti_vector_splat(2 * width, (UINT64_C(1) << bits) - 1);
    return upper ? even | (odd & ~lower_halves) : (even & lower_halves) | odd;
}

/* `total` + `a` * `b` in float32. The products must be exact, so that fusing the two changes no bit. */
TUTTI_INLINE tutti_vector tutti_floats_add_exact_product(tutti_vector total, tutti_vector a, tutti_vector b)
{
#if TUTTI_VECTOR_BYTES > 16
    return (tutti_vector)TUTTI_X86(fmadd_ps)((tutti_f32s)a, (tutti_f32s)b, (tutti_f32s)total);
#elif defined(__x86_64__)
    return (tutti_vector)((tutti_f32s)total + (tutti_f32s)a * (tutti_f32s)b);
#else
    return (tutti_vector)vfmaq_f32((tutti_f32s)total, (tutti_f32s)a, (tutti_f32s)b);
#endif
}

#endif
