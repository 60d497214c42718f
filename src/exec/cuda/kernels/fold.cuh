/* fold.cuh: a step that reduces, by the recipe of reduce/arithmetic.h. */
#ifndef TUTTI_EXEC_CUDA_KERNELS_FOLD_CUH
#define TUTTI_EXEC_CUDA_KERNELS_FOLD_CUH

#include "exec/cuda/kernels/average.cuh"
#include "exec/cuda/kernels/grid.cuh"
#include "exec/cuda/kernels/pass.cuh"
#include "exec/cuda/kernels/tile.cuh"

/* One thread's running totals for one tile. */
template <typename T> struct Totals {
    using Element = typename T::Element;
    static constexpr int ELEMENTS = sizeof(Pass::words) / sizeof(Element);
    /* A total for every byte takes so many registers that a processor has room for fewer blocks. */
    static constexpr bool IS_CROWDED = sizeof(Element) == 1;
    static constexpr int BLOCKS = IS_CROWDED ? 3 : 4;
    typename T::Accumulator totals[ELEMENTS];

    /* Calls change(total, element) for each element of `pass`, widened. */
    template <typename Change> __device__ __forceinline__ void apply(const Pass &pass, Change change)
    {
        typename Twos<T>::Stored twos[ELEMENTS / 2];
        memcpy(twos, pass.words, sizeof twos);
#pragma unroll
        for (int i = 0; i < ELEMENTS; i += 2) {
            typename T::Accumulator values[2];
            Twos<T>::widen(twos[i / 2], values);
            totals[i] = change(totals[i], values[0]);
            totals[i + 1] = change(totals[i + 1], values[1]);
        }
    }

    __device__ __forceinline__ void absorb(tutti_op op, int sources, const StepTile &tile, int source,
                                           const Pass &pass)
    {
        T::with_constant(op, [&](tutti_op known) {
            auto weight = T::weight(known, sources, tile.scalar(source));
            if (source == 0)
                apply(pass, [&](auto, auto value) { return T::weigh(known, value, weight); });
            else
                apply(pass, [&](auto total, auto value) {
                    /* The product is exact, so this rounds as a sum does. */
                    if constexpr (IS_MINIFLOAT<T>)
                        if (known == TUTTI_OP_AVG || known == TUTTI_OP_PREMULSUM)
                            return __fmaf_rn(value, weight, total);
                    return T::combine(known, total, T::weigh(known, value, weight));
                });
        });
    }

    __device__ __forceinline__ Pass narrow() const
    {
        typename Twos<T>::Stored twos[ELEMENTS / 2];
#pragma unroll
        for (int i = 0; i < ELEMENTS; i += 2)
            Twos<T>::narrow(&totals[i], twos[i / 2]);
        Pass pass;
        memcpy(pass.words, twos, sizeof twos);
        return pass;
    }
};

/* Has the cache fetch some sources of a whole tile, a line to a thread. With enough blocks to keep the memory
 * busy it would only cost time. */
__device__ inline void prefetch_sources(const StepTile &tile, int first, int end)
{
    constexpr int LINES = TUTTI_TILE_BYTES / TUTTI_GPU_LINE_BYTES;
    if (int source = first + threadIdx.x / LINES; source < end && tile.end >= TUTTI_TILE_BYTES)
        asm volatile(
            "prefetch.global.L2 [%0];" ::"l"(tile.from(source) + threadIdx.x % LINES * TUTTI_GPU_LINE_BYTES));
}

/* Folds a tile's first sources for a run of its destinations. A warp reads all its sources before it writes,
 * so any of them may be a destination. */
template <typename T>
__device__ __forceinline__ void fold_tile(tutti_signature signature, const StepTile &tile, Queue queue,
                                          int sources, int first_dest, int end_dest)
{
    tutti_op op = (tutti_op)signature.op;
    Totals<T> totals = {};
#pragma unroll 1
    for (int s = 0; s < sources; s += 2) {
        Pass even, odd;
        even.fetch(tile.from(s), tile.end);
        if (s + 1 < sources)
            odd.fetch(tile.from(s + 1), tile.end);
        if (Totals<T>::IS_CROWDED)
            prefetch_sources(tile, s + 2, min(s + 4, sources));
        queue.draw();
        even.settle();
        totals.absorb(op, sources, tile, s, even);
        if (s + 1 < sources) {
            odd.settle();
            totals.absorb(op, sources, tile, s | 1, odd);
        }
    }
    if (op == TUTTI_OP_AVG)
        average_finish<T>(totals.totals, sources);

    bool biased = signature.kind == TUTTI_ALL_REDUCE_BIAS;
    Pass result = biased ? Pass{} : totals.narrow();
#pragma unroll 1
    for (int d = first_dest; d < end_dest; d++) {
        if (biased) {
            Pass bias;
            bias.fetch(tile.bias(d), tile.end);
            bias.settle();
            /* All in one branch, or the copy would need registers of its own. */
            T::with_constant(op, [&](tutti_op known) {
                auto own = totals;
                own.apply(bias, [&](auto total, auto value) { return T::combine(known, total, value); });
                result = own.narrow();
            });
        }
        result.store(tile.to(d), tile.end);
    }
}

/* A scan has a fold for each rank. The last rank's comes first, since in place it overwrites a source that no
 * other needs. */
template <typename T>
__device__ __forceinline__ void fold_step(tutti_signature signature, const StepTile &tile, Queue queue)
{
    tutti_shape shape = tutti_shape_of((tutti_kind)signature.kind);
    bool scans = tutti_shape_scans(shape);
    for (int dest = tile.dest_count - 1;; dest--) {
        int sources = scans ? tutti_scan_sources(shape, dest) : tile.source_count;
        if (sources == 0)
            return;
        fold_tile<T>(signature, tile, queue, sources, scans ? dest : 0, dest + 1);
        if (!scans)
            return;
        __syncthreads();
    }
}

#endif
