/* fold.cuh: a step that reduces, by the recipe of reduce/arithmetic.h. */
#ifndef TUTTI_EXEC_CUDA_KERNELS_FOLD_CUH
#define TUTTI_EXEC_CUDA_KERNELS_FOLD_CUH

#include "exec/cuda/kernels/words.cuh"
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
template <typename T, typename Word, int COUNT> struct Totals {
    using Words = Pass<Word, COUNT>;
    using Element = typename T::Element;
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

/* Folds the whole words between `start` and the tile's end. A thread reads all its sources before it
 * writes, so any of them may be a destination. */
template <typename T, typename Word, int COUNT>
__device__ __forceinline__ void fold_words(tutti_op op, bool biased, const StepTile &tile, uint32_t start)
{
    using Words = Pass<Word, COUNT>;
    for (; start < tile.bytes; start += Words::BYTES) {
        Totals<T, Word, COUNT> totals = {};
#pragma unroll 1
        for (int s = 0; s < tile.source_count; s += 2) {
            Words even, odd;
            bool has_odd = s + 1 < tile.source_count;
            even.load(tile.sources[s].send + tile.send_offset, start, tile.bytes);
            odd.load(tile.sources[s + has_odd].send + tile.send_offset, start, has_odd ? tile.bytes : 0);
            totals.absorb(op, tile, s, even);
            if (has_odd)
                totals.absorb(op, tile, s | 1, odd);
        }
        totals.finish(op, tile.source_count);

        if (!biased) {
            Words result = totals.narrow();
#pragma unroll 1
            for (int d = 0; d < tile.dest_count; d++)
                result.store(tile.dests[d].recv + tile.recv_offset, start, tile.bytes);
            continue;
        }
#pragma unroll 1
        for (int d = 0; d < tile.dest_count; d++) {
            Words bias;
            bias.load(tile.dests[d].bias + tile.recv_offset, start, tile.bytes);
            auto own = totals;
            own.apply(bias, [&](auto total, auto value) { return T::combine(op, total, value); });
            own.narrow().store(tile.dests[d].recv + tile.recv_offset, start, tile.bytes);
        }
    }
}

template <typename T>
__device__ __forceinline__ void fold_tile(tutti_signature signature, const StepTile &tile)
{
    using Element = typename T::Element;
    /* Two vectors of single bytes would need too many accumulators. */
    constexpr int VECTORS = sizeof(Element) == 1 ? 1 : 2;
    tutti_op op = (tutti_op)signature.op;
    bool biased = signature.kind == TUTTI_ALL_REDUCE_BIAS;
    uint32_t done = 0;
    if (tile.address_bits() % sizeof(uint4) == 0) {
        fold_words<T, uint4, VECTORS>(op, biased, tile, 0);
        done = tile.bytes & ~(uint32_t)(sizeof(uint4) - 1);
    }
    fold_words<T, Element, 4>(op, biased, tile, done);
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
