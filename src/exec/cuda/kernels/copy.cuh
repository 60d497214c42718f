/* copy.cuh: steps that only move bytes. */
#ifndef TUTTI_EXEC_CUDA_KERNELS_COPY_CUH
#define TUTTI_EXEC_CUDA_KERNELS_COPY_CUH

#include "exec/cuda/kernels/grid.cuh"
#include "exec/cuda/kernels/pass.cuh"
#include "exec/cuda/kernels/tile.cuh"

/* One source to every destination. */
__device__ inline void spread_tile(const StepTile &tile)
{
    const char *from = tile.sources[0].send + tile.send_offset;
    if (tile.dest_count == 1 && tile.dests->recv + tile.recv_offset == from)
        return;
    Pass pass;
    pass.fetch(from, tile.end);
    pass.settle(from, tile.end);
#pragma unroll 1
    for (int d = 0; d < tile.dest_count; d++)
        if (char *to = tile.dests[d].recv + tile.recv_offset; to != from)
            pass.store(to, tile.end);
}

/* A warp reads its bytes of both moves before it writes either. */
__device__ inline void swap_tile(const tutti_cuda_move &first, const tutti_cuda_move &second, uint32_t tile)
{
    size_t offset = (size_t)tile * TUTTI_TILE_BYTES;
    const char *from[2] = { first.from + offset, second.from + offset };
    char *to[2] = { first.to + offset, second.to + offset };
    uint32_t end[2] = { tile_end(tutti_move_bytes(first), offset),
                        tile_end(tutti_move_bytes(second), offset) };
    Pass there, back;
    there.fetch(from[0], end[0]);
    back.fetch(from[1], end[1]);
    there.settle(from[0], end[0]);
    back.settle(from[1], end[1]);
    there.store(to[0], end[0]);
    back.store(to[1], end[1]);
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

__device__ inline void all_to_all_tile(const tutti_collective_launch &launch, const tutti_tiling &tiling,
                                       const tutti_operands *table, uint32_t tile)
{
    StepPair pair(launch, launch.common.rank + tile / tiling.block_tiles * launch.common.workers);
    auto move_of = [&](int i) {
        const tutti_step &step = pair.steps[i];
        return tutti_cuda_move{ table[step.first_source].send + step.send_block * tiling.block_bytes,
                                table[step.first_dest].recv + step.recv_block * tiling.block_bytes,
                                i < pair.count ? tiling.block_bytes : 0 };
    };
    swap_tile(move_of(0), move_of(1), tile % tiling.block_tiles);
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
        if (uint32_t tiles = tutti_swap_tiles(first, second)) {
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

__device__ inline void swaps_run(tutti_workspace *workspace, const tutti_swap *swaps, uint32_t count,
                                 uint32_t tiles)
{
    uint32_t at = 0;
    grid_share(workspace, tiles, [&](uint32_t tile) {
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

__device__ inline void swaps_run_listed(const tutti_cuda_launch &launch)
{
    swaps_run(launch.workspace, launch.swaps, launch.workspace->swap_count, launch.workspace->tile_count);
}

#endif
