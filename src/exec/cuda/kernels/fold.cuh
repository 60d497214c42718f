/* fold.cuh: a step that reduces, by the recipe of reduce/arithmetic.h. */
#ifndef TUTTI_EXEC_CUDA_KERNELS_FOLD_CUH
#define TUTTI_EXEC_CUDA_KERNELS_FOLD_CUH

#include "exec/cuda/kernels/pass.cuh"
#include "exec/cuda/kernels/tile.cuh"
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

/* One thread's running totals for one pass. */
template <typename T> struct Totals {
    using Element = typename T::Element;
    /* Two words of single bytes would need too many accumulators. */
    using Words = Pass<sizeof(Element) == 1 ? 1 : 2>;
    static constexpr int ELEMENTS = sizeof(Words::words) / sizeof(Element);
    typename T::Accumulator totals[ELEMENTS];

    /* Calls change(total, element) for each element of `pass`, widened. */
    template <typename Change> __device__ __forceinline__ void apply(const Words &pass, Change change)
    {
        Element elements[ELEMENTS];
        memcpy(elements, pass.words, sizeof elements);
#pragma unroll
        for (int i = 0; i < ELEMENTS; i++)
            totals[i] = change(totals[i], T::widen(elements[i]));
    }

    __device__ __forceinline__ void absorb(tutti_op op, const StepTile &tile, int source, const Words &pass)
    {
        T::with_constant(op, [&](tutti_op known) {
            auto weight = T::weight(known, tile.source_count, tile.sources[source].scalar);
            if (source == 0)
                apply(pass, [&](auto, auto value) { return T::weigh(known, value, weight); });
            else
                apply(pass, [&](auto total, auto value) {
                    return T::combine(known, total, T::weigh(known, value, weight));
                });
        });
    }

    __device__ __forceinline__ void finish(tutti_op op, int source_count)
    {
        if (op == TUTTI_OP_AVG)
#pragma unroll
            for (auto &total : totals)
                total = T::finish(TUTTI_OP_AVG, total, source_count);
    }

    __device__ __forceinline__ Words narrow() const
    {
        Element elements[ELEMENTS];
#pragma unroll
        for (int i = 0; i < ELEMENTS; i++)
            elements[i] = T::narrow(totals[i]);
        Words pass;
        memcpy(pass.words, elements, sizeof elements);
        return pass;
    }
};

/* A warp reads all its sources before it writes, so any of them may be a destination. */
template <typename T>
__device__ __forceinline__ void fold_pass(tutti_op op, bool biased, const StepTile &tile, uint32_t start)
{
    using Words = typename Totals<T>::Words;
    Totals<T> totals = {};
#pragma unroll 1
    for (int s = 0; s < tile.source_count; s += 2) {
        bool has_odd = s + 1 < tile.source_count;
        const char *from[] = { tile.sources[s].send + tile.send_offset,
                               tile.sources[s + has_odd].send + tile.send_offset };
        Words even, odd;
        even.fetch(from[0], start, tile.end);
        odd.fetch(from[1], start, has_odd ? tile.end : 0);
        even.settle(from[0], start, tile.end);
        totals.absorb(op, tile, s, even);
        if (has_odd) {
            odd.settle(from[1], start, tile.end);
            totals.absorb(op, tile, s | 1, odd);
        }
    }
    totals.finish(op, tile.source_count);

    Words result;
    if (!biased)
        result = totals.narrow();
#pragma unroll 1
    for (int d = 0; d < tile.dest_count; d++) {
        if (biased) {
            const char *from = tile.dests[d].bias + tile.recv_offset;
            Words bias;
            bias.fetch(from, start, tile.end);
            bias.settle(from, start, tile.end);
            auto own = totals;
            own.apply(bias, [&](auto total, auto value) { return T::combine(op, total, value); });
            result = own.narrow();
        }
        result.store(tile.dests[d].recv + tile.recv_offset, start, tile.end);
    }
}

template <typename T>
__device__ __forceinline__ void fold_tile(tutti_signature signature, const StepTile &tile)
{
#pragma unroll 1
    for (uint32_t start = 0; start < min(tile.end, TUTTI_TILE_BYTES); start += Totals<T>::Words::BYTES)
        fold_pass<T>((tutti_op)signature.op, signature.kind == TUTTI_ALL_REDUCE_BIAS, tile, start);
}

/* A scan has a fold for each rank. The last rank's comes first, since in place it overwrites a source that no
 * other needs. */
template <typename T> __device__ __forceinline__ void fold_step(tutti_signature signature, StepTile tile)
{
    tutti_shape shape = tutti_shape_of((tutti_kind)signature.kind);
    bool scans = tutti_shape_scans(shape);
    if (scans) {
        tile.source_count = tutti_scan_sources(shape, tile.dest_count - 1);
        tile.dests += tile.dest_count - 1;
        tile.dest_count = 1;
    }
    for (; tile.source_count > 0; tile.source_count--, tile.dests--) {
        fold_tile<T>(signature, tile);
        if (!scans)
            return;
        __syncthreads();
    }
}

#endif
