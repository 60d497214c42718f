/* grid.cuh: how the thread blocks of one launch work together. No block waits for one that has not started.
 */
#ifndef TUTTI_EXEC_CUDA_KERNELS_GRID_CUH
#define TUTTI_EXEC_CUDA_KERNELS_GRID_CUH

#include "exec/cuda/launch.h"

enum : uint32_t { VERDICT_PENDING, VERDICT_YES, VERDICT_NO };

/* The first block to start runs `decide`, with all its threads. Every block gets the answer and sees what
 * `decide` wrote. So the board, which is across the bus, is read once. */
template <typename Decide> __device__ bool grid_decide(tutti_workspace *workspace, Decide decide)
{
    volatile uint32_t *verdict = &workspace->verdict;
    if (__syncthreads_or(threadIdx.x == 0 && (gridDim.x == 1 || atomicAdd(&workspace->arrivals, 1) == 0))) {
        bool yes = __syncthreads_and(decide());
        if (threadIdx.x == 0 && gridDim.x > 1) {
            __threadfence();
            *verdict = yes ? VERDICT_YES : VERDICT_NO;
        }
        return yes;
    }
    uint32_t seen = VERDICT_PENDING;
    if (threadIdx.x == 0) {
        while ((seen = *verdict) == VERDICT_PENDING)
            __nanosleep(50);
        __threadfence();
    }
    return __syncthreads_or(seen == VERDICT_YES);
}

/* Calls work(tile) once for each tile, on rising tiles within a block. Tiles are drawn by ticket: with a
 * fixed stride the blocks drift apart in memory, which costs 7% of the bandwidth. */
template <typename Work> __device__ void grid_share(tutti_workspace *workspace, uint32_t tiles, Work work)
{
    __shared__ uint32_t drawn[2];
    int turn = 0;
    for (uint32_t tile = blockIdx.x; tile < tiles; tile = drawn[turn], turn ^= 1) {
        uint32_t ticket = 0;
        if (threadIdx.x == 0 && tiles > gridDim.x)
            ticket = atomicAdd(&workspace->tickets, 1);
        work(tile);
        if (threadIdx.x == 0)
            drawn[turn] = gridDim.x + ticket;
        __syncthreads();
    }
}

/* True in the last block to call, once the whole launch's results are visible everywhere. */
__device__ inline bool grid_leave(tutti_workspace *workspace)
{
    bool last = false;
    __syncthreads();
    if (threadIdx.x == 0) {
        if (gridDim.x > 1)
            __threadfence();
        last = gridDim.x == 1 || atomicAdd(&workspace->departures, 1) == gridDim.x - 1;
        if (last) {
            workspace->arrivals = workspace->departures = workspace->tickets = 0;
            workspace->verdict = VERDICT_PENDING;
            workspace->launches++;
            __threadfence_system();
        }
    }
    return __syncthreads_or(last);
}

/* For a launch that has only shared out tiles, and for whose end nothing but its stream waits. */
__device__ inline void grid_leave_quietly(tutti_workspace *workspace, uint32_t tiles)
{
    /* A block has used its last ticket by now. */
    if (threadIdx.x == 0 && tiles > gridDim.x && atomicAdd(&workspace->departures, 1) == gridDim.x - 1)
        workspace->departures = workspace->tickets = 0;
}

#endif
