/* copy.cuh: steps that only move bytes. */
#ifndef TUTTI_EXEC_CUDA_KERNELS_COPY_CUH
#define TUTTI_EXEC_CUDA_KERNELS_COPY_CUH

#include "exec/cuda/kernels/grid.cuh"
#include "exec/cuda/kernels/pass.cuh"
#include "exec/cuda/kernels/tile.cuh"

/* Steps in a row, of a launch's first call, whose blocks are in their places already. */
struct IdleSteps {
    uint32_t first, count;
};

/* In a gather or a scatter in place, the root's. */
__device__ inline IdleSteps spread_idle_steps(const tutti_collective_launch &launch)
{
    if (launch.signature.kind != TUTTI_GATHER && launch.signature.kind != TUTTI_SCATTER)
        return {};
    StepTile own = Step::of(launch, 0, launch.signature.root).start;
    return { (uint32_t)launch.signature.root, own.from(0) == own.to(0) };
}

/* One source to every destination. */
__device__ inline void spread_tile(const StepTile &tile, Queue queue)
{
    const char *from = tile.from(0);
    if (tile.dest_count == 1 && tile.to(0) == from)
        return;
    Pass pass;
    pass.fetch(from, tile.end);
    queue.draw();
    pass.settle();
#pragma unroll 1
    for (int d = 0; d < tile.dest_count; d++)
        if (char *to = tile.to(d); to != from)
            pass.store(to, tile.end);
}

struct MoveTile {
    const char *from;
    char *to;
    uint32_t end;
};

struct SwapTile {
    MoveTile there, back;
};

/* A warp reads its bytes of both moves before it writes either. */
__device__ inline void swap_tile(const SwapTile &tile, Queue queue)
{
    Pass there, back;
    there.fetch(tile.there.from, tile.there.end);
    back.fetch(tile.back.from, tile.back.end);
    queue.draw();
    there.settle();
    back.settle();
    there.store(tile.there.to, tile.there.end);
    back.store(tile.back.to, tile.back.end);
}

struct Move {
    const char *from;
    char *to;
    Cut cut;

    __device__ MoveTile tile(uint32_t index) const
    {
        Tile part = cut.tile(index);
        return { from + part.offset, to + part.offset, part.end };
    }
};

/* Two moves that may overwrite each other's source. If they do, both are cut alike. */
struct Swap {
    Move there, back;

    __device__ static Swap of(tutti_cuda_move there, tutti_cuda_move back)
    {
        uint32_t tiles = tutti_swap_tiles(there, back);
        bool is_in_place = there.to == back.from || back.to == there.from;
        return { { there.from, there.to, Cut::of(tutti_move_bytes(there), tiles, there.to, 1) },
                 { back.from, back.to,
                   Cut::of(tutti_move_bytes(back), tiles, is_in_place ? there.to : back.to, 1) } };
    }

    __device__ SwapTile tile(uint32_t index) const
    {
        return { there.tile(index), back.tile(index) };
    }
};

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

/* This worker's swap number `index`. */
__device__ inline Swap all_to_all_swap(const tutti_collective_launch &launch, int call, int index)
{
    size_t bytes = launch.tilings[call].block_bytes;
    const tutti_operands *table = operand_table + call * launch.common.board.ranks;
    StepPair pair(launch, launch.common.rank + index * launch.common.workers);
    auto move_of = [&](int i) {
        const tutti_step &step = pair.steps[i];
        return tutti_cuda_move{ table[step.first_source].send + step.send_block * bytes,
                                table[step.first_dest].recv + step.recv_block * bytes,
                                i < pair.count ? bytes : 0 };
    };
    return Swap::of(move_of(0), move_of(1));
}

/* The first swaps have a rank alone in each. Every thread of the block calls. */
__device__ inline IdleSteps all_to_all_idle_steps(const tutti_collective_launch &launch)
{
    uint32_t ranks = launch.common.board.ranks;
    bool is_in_place = true;
    for (uint32_t rank = threadIdx.x; rank < ranks; rank += TUTTI_BLOCK_THREADS)
        is_in_place &= operand_table[rank].send == operand_table[rank].recv;
    return { 0, __syncthreads_and(is_in_place) ? ranks : 0 };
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
    auto find = [&](uint32_t tile) {
        uint32_t at = 0;
        for (uint32_t end = count; at + 1 < end;) {
            uint32_t middle = (at + end) / 2;
            if (swaps[middle].first_tile <= tile)
                at = middle;
            else
                end = middle;
        }
        tutti_cuda_move there = swaps[at].moves[0], back = swaps[at].moves[1];
        uint32_t first = (uint32_t)swaps[at].first_tile;
        return Span<Swap>{ Swap::of(there, back), first, first + tutti_swap_tiles(there, back) };
    };
    grid_share(workspace, tiles, find, swap_tile);
}

__device__ inline void swaps_run_listed(const tutti_cuda_launch &launch)
{
    swaps_run(launch.workspace, launch.swaps, launch.workspace->swap_count, launch.workspace->tile_count);
}

#endif
