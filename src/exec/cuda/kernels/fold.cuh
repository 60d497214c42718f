/* fold.cuh: a step that reduces, by the recipe of reduce/arithmetic.h. */
#ifndef TUTTI_EXEC_CUDA_KERNELS_FOLD_CUH
#define TUTTI_EXEC_CUDA_KERNELS_FOLD_CUH

#include "exec/cuda/kernels/formats.cuh"
#include "exec/cuda/kernels/pass.cuh"
#include "exec/cuda/kernels/tile.cuh"

/* One thread's running totals for one tile. */
template <typename T> struct Totals {
    using Element = typename T::Element;
    static constexpr int ELEMENTS = sizeof(Pass::words) / sizeof(Element);
    /* On a processor at once. Narrow elements need more registers. */
    static constexpr int BLOCKS = sizeof(Element) < 4 ? 3 : 4;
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

    __device__ __forceinline__ void absorb(tutti_op op, const StepTile &tile, int source, const Pass &pass)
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

/* A warp reads all its sources before it writes, so any of them may be a destination. */
template <typename T>
__device__ __forceinline__ void fold_tile(tutti_signature signature, const StepTile &tile)
{
    tutti_op op = (tutti_op)signature.op;
    bool biased = signature.kind == TUTTI_ALL_REDUCE_BIAS;
    Totals<T> totals = {};
#pragma unroll 1
    for (int s = 0; s < tile.source_count; s += 2) {
        bool has_odd = s + 1 < tile.source_count;
        const char *from[] = { tile.sources[s].send + tile.send_offset,
                               tile.sources[s + has_odd].send + tile.send_offset };
        Pass even, odd;
        even.fetch(from[0], tile.end);
        odd.fetch(from[1], has_odd ? tile.end : 0);
        even.settle(from[0], tile.end);
        totals.absorb(op, tile, s, even);
        if (has_odd) {
            odd.settle(from[1], tile.end);
            totals.absorb(op, tile, s | 1, odd);
        }
    }
    totals.finish(op, tile.source_count);

    Pass result;
    if (!biased)
        result = totals.narrow();
#pragma unroll 1
    for (int d = 0; d < tile.dest_count; d++) {
        if (biased) {
            const char *from = tile.dests[d].bias + tile.recv_offset;
            Pass bias;
            bias.fetch(from, tile.end);
            bias.settle(from, tile.end);
            auto own = totals;
            T::with_constant(op, [&](tutti_op known) {
                own.apply(bias, [&](auto total, auto value) { return T::combine(known, total, value); });
            });
            result = own.narrow();
        }
        result.store(tile.dests[d].recv + tile.recv_offset, tile.end);
    }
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
