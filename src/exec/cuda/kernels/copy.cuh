/* copy.cuh: steps that only move bytes. */
#ifndef TUTTI_EXEC_CUDA_KERNELS_COPY_CUH
#define TUTTI_EXEC_CUDA_KERNELS_COPY_CUH

#include "exec/cuda/kernels/grid.cuh"
#include "exec/cuda/kernels/words.cuh"

/* Calls copy(pass) with an empty pass of the widest words that addresses with these bits allow.
 * Returns the size of those words. */
template <typename Copy>
__device__ __forceinline__ uint32_t with_widest_words(uint32_t address_bits, Copy copy)
{
    auto use = [&](auto pass) {
        copy(pass);
        return (uint32_t)sizeof pass.words[0];
    };
    return address_bits % 16 == 0  ? use(Pass<uint4, 2>())
           : address_bits % 4 == 0 ? use(Pass<uint32_t, 8>())
           : address_bits % 2 == 0 ? use(Pass<uint16_t, 8>())
                                   : use(Pass<uint8_t, 8>());
}

/* One source to every destination. */
__device__ inline void spread_tile(const StepTile &tile)
{
    const char *from = tile.sources[0].send + tile.send_offset;
    auto spread = [&](auto pass, uint32_t start) {
        for (; start < tile.bytes; start += pass.BYTES) {
            pass.load(from, start, tile.bytes);
#pragma unroll 1
            for (int d = 0; d < tile.dest_count; d++)
                if (char *to = tile.dests[d].recv + tile.recv_offset; to != from)
                    pass.store(to, start, tile.bytes);
        }
    };
    uint32_t word_bytes = with_widest_words(tile.address_bits(), [&](auto pass) { spread(pass, 0); });
    spread(Pass<uint8_t, 1>(), tile.bytes & ~(word_bytes - 1));
}

/* A thread reads its words of both moves before it writes either. */
__device__ inline void swap_tile(const tutti_cuda_move &first, const tutti_cuda_move &second, uint32_t tile)
{
    size_t offset = (size_t)tile * TUTTI_TILE_BYTES;
    const char *from[2] = { first.from + offset, second.from + offset };
    char *to[2] = { first.to + offset, second.to + offset };
    uint32_t end[2] = { tile_bytes(first.bytes, offset), tile_bytes(second.bytes, offset) };
    auto swap = [&](auto there, uint32_t start, uint32_t back_start) {
        auto back = there;
        there.load(from[0], start, end[0]);
        back.load(from[1], back_start, end[1]);
        there.store(to[0], start, end[0]);
        back.store(to[1], back_start, end[1]);
    };
    uintptr_t bits = (uintptr_t)from[0] | (uintptr_t)from[1] | (uintptr_t)to[0] | (uintptr_t)to[1];
    uint32_t word_bytes = with_widest_words((uint32_t)bits, [&](auto pass) {
        for (uint32_t start = 0; start < max(end[0], end[1]); start += pass.BYTES)
            swap(pass, start, start);
    });
    swap(Pass<uint8_t, 1>(), end[0] & ~(word_bytes - 1), end[1] & ~(word_bytes - 1));
}

/* The steps of an all-to-all's swap number `index`. They are the same step if a rank is alone in it. */
struct StepPair {
    tutti_step steps[2];
    int count;

    __device__ StepPair(const tutti_collective_launch &launch, int index)
    {
        int ranks = launch.common.board.ranks, a = index % ranks, b = (a + index / ranks) % ranks;
        tutti_shape shape = tutti_shape_of(TUTTI_ALL_TO_ALL);
        steps[0] = tutti_step_at(shape, ranks, 0, a, b);
        steps[1] = tutti_step_at(shape, ranks, 0, b, a);
        count = a == b ? 1 : 2;
    }
};

__device__ inline void all_to_all_tile(const tutti_collective_launch &launch, const tutti_operands *table,
                                       uint32_t tile)
{
    StepPair pair(launch, launch.common.rank + tile / launch.block_tiles * launch.common.workers);
    auto move_of = [&](int i) {
        const tutti_step &step = pair.steps[i];
        return tutti_cuda_move{ table[step.first_source].send + step.send_block * launch.block_bytes,
                                table[step.first_dest].recv + step.recv_block * launch.block_bytes,
                                i < pair.count ? launch.block_bytes : 0 };
    };
    swap_tile(move_of(0), move_of(1), tile % launch.block_tiles);
}

/* ---- Lists of swaps of any lengths, which one block makes and all work off ---- */

/* Every thread of the block calls. `list` is given a function that adds a swap of two moves. */
template <typename List> __device__ void swaps_list(const tutti_cuda_launch &launch, List list)
{
    /* One addition gives a swap both its place and its first tile, so the list comes out sorted. */
    __shared__ unsigned long long swaps_and_tiles;
    if (threadIdx.x == 0)
        swaps_and_tiles = 0;
    __syncthreads();
    list([&](tutti_cuda_move first, tutti_cuda_move second) {
        if (uint32_t tiles = tutti_tile_count(max(first.bytes, second.bytes))) {
            unsigned long long before = atomicAdd(&swaps_and_tiles, 1ULL << 32 | tiles);
            launch.swaps[before >> 32] = { { first, second }, (uint32_t)before };
        }
    });
    __syncthreads();
    if (threadIdx.x == 0) {
        launch.workspace->swap_count = (uint32_t)(swaps_and_tiles >> 32);
        launch.workspace->tile_count = (uint32_t)swaps_and_tiles;
    }
}

__device__ inline void swaps_run(const tutti_cuda_launch &launch)
{
    const tutti_swap *swaps = launch.swaps;
    uint32_t count = launch.workspace->swap_count, at = 0;
    grid_share(launch.workspace, launch.workspace->tile_count, [&](uint32_t tile) {
        if (at + 1 < count && swaps[at + 1].first_tile <= tile)
            for (uint32_t end = count; at + 1 < end;) {
                uint32_t middle = (at + end) / 2;
                if (swaps[middle].first_tile <= tile)
                    at = middle;
                else
                    end = middle;
            }
        swap_tile(swaps[at].moves[0], swaps[at].moves[1], tile - (uint32_t)swaps[at].first_tile);
    });
}

#endif
