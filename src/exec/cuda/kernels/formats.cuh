/* formats.cuh: each type's recipe of reduce/arithmetic.h, in the form that suits a GPU's registers. */
#ifndef TUTTI_EXEC_CUDA_KERNELS_FORMATS_CUH
#define TUTTI_EXEC_CUDA_KERNELS_FORMATS_CUH

#include <type_traits>

#include "reduce/arithmetic.h"

#define FORWARD(T, function)                                                             \
    template <typename... Arguments> __device__ static auto function(Arguments... given) \
    {                                                                                    \
        return tutti_##T##_##function(given...);                                         \
    }
#define OP_CASE(T, OP)  \
    case TUTTI_OP_##OP: \
        return body(TUTTI_OP_##OP);
#define FORMAT(T, id, name, bytes, alignment, family)                                \
    struct T {                                                                       \
        using Element = tutti_##T##_element;                                         \
        using Accumulator = tutti_##T##_accumulator;                                 \
        FORWARD(T, widen)                                                            \
        FORWARD(T, weight)                                                           \
        FORWARD(T, weigh)                                                            \
        FORWARD(T, combine)                                                          \
        FORWARD(T, finish)                                                           \
        FORWARD(T, narrow)                                                           \
        /* Calls body(op) from a branch in which `op` is a constant. */              \
        template <typename Body>                                                     \
        __device__ static __forceinline__ void with_constant(tutti_op op, Body body) \
        {                                                                            \
            switch (op) {                                                            \
                TUTTI_##family##_OPS(OP_CASE, T) default : __builtin_unreachable();  \
            }                                                                        \
        }                                                                            \
    };
TUTTI_TYPES(FORMAT)
#undef FORMAT
#undef OP_CASE
#undef FORWARD

/* Floats whose products a float holds exactly, and whose sums are 0 or far above its subnormals. */
template <typename T>
constexpr bool IS_MINIFLOAT =
    std::is_same_v<T, Float16> || std::is_same_v<T, Float8e4m3> || std::is_same_v<T, Float8e5m2>;

/* Elements are converted two at a time, which for 8-bit floats is one instruction. */
template <typename T> struct Twos {
    using Stored = typename T::Element[2];
    __device__ static void widen(const Stored &elements, typename T::Accumulator *values)
    {
        values[0] = T::widen(elements[0]), values[1] = T::widen(elements[1]);
    }
    __device__ static void narrow(const typename T::Accumulator *values, Stored &elements)
    {
        elements[0] = T::narrow(values[0]), elements[1] = T::narrow(values[1]);
    }
};

template <__nv_fp8_interpretation_t FORMAT> struct Float8Twos {
    using Stored = __nv_fp8x2_storage_t;
    __device__ static void widen(const Stored &elements, float *values)
    {
        float2 both = __half22float2(__nv_cvt_fp8x2_to_halfraw2(elements, FORMAT));
        values[0] = both.x, values[1] = both.y;
    }
    __device__ static void narrow(const float *values, Stored &elements)
    {
        elements = __nv_cvt_float2_to_fp8x2({ values[0], values[1] }, __NV_SATFINITE, FORMAT);
    }
};
template <> struct Twos<Float8e4m3> : Float8Twos<__NV_E4M3> {
};
template <> struct Twos<Float8e5m2> : Float8Twos<__NV_E5M2> {
};

/* Four integers of a byte each, as one element. */
template <typename T> struct Fours : T {
    using Byte = typename T::Element;
    using Element = uint32_t;
    using Accumulator = uint32_t;

    template <typename Function> __device__ static uint32_t each(uint32_t a, uint32_t b, Function function)
    {
        auto at = [&](int shift) { return (uint32_t)function((Byte)(a >> shift), (Byte)(b >> shift)); };
        return __byte_perm(__byte_perm(at(0), at(8), 0x40), __byte_perm(at(16), at(24), 0x40), 0x5410);
    }
    __device__ static uint32_t widen(uint32_t four)
    {
        return four;
    }
    __device__ static uint32_t narrow(uint32_t four)
    {
        return four;
    }
    __device__ static uint32_t weigh(tutti_op op, uint32_t four, Byte weight)
    {
        auto even_products = [&](uint32_t bytes) { return (bytes & 0xff00ff) * (uint8_t)weight; };
        return op == TUTTI_OP_PREMULSUM ? __byte_perm(even_products(four), even_products(four >> 8), 0x6240)
                                        : four;
    }
    __device__ static uint32_t combine(tutti_op op, uint32_t a, uint32_t b)
    {
        if (op == TUTTI_OP_SUM || op == TUTTI_OP_AVG || op == TUTTI_OP_PREMULSUM)
            return __vadd4(a, b);
        if (op == TUTTI_OP_MAX)
            return std::is_signed_v<Byte> ? __vmaxs4(a, b) : __vmaxu4(a, b);
        if (op == TUTTI_OP_MIN)
            return std::is_signed_v<Byte> ? __vmins4(a, b) : __vminu4(a, b);
        return each(a, b, [&](Byte x, Byte y) { return T::combine(op, x, y); });
    }
    __device__ static uint32_t finish(tutti_op op, uint32_t four, int n)
    {
        return each(four, 0, [&](Byte a, Byte) { return T::finish(op, a, n); });
    }
};

template <typename T> using Packed = std::conditional_t<sizeof(typename T::Accumulator) == 1, Fours<T>, T>;

#endif
