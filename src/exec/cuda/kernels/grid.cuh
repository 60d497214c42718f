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

/* A step, and which of a launch's tickets are its tiles. */
template <typename Step> struct Span {
    Step step;
    uint32_t first_ticket, end_ticket;
};

/* A block's next ticket. Tickets are drawn: with a fixed stride the blocks drift apart in memory, which costs
 * 7% of the bandwidth. */
struct Queue {
    static constexpr uint32_t NOT_DRAWN = 0;
    tutti_workspace *workspace;
    uint32_t tickets;
    uint32_t &next; /* the first thread's */

    __device__ bool is_needed() const
    {
        return tickets > gridDim.x;
    }

    /* Once for each tile, however often it is called, so a launch's last draw leaves the counter at 0. */
    __device__ void draw() const
    {
        if (threadIdx.x == 0 && is_needed() && next == NOT_DRAWN)
            next = gridDim.x + atomicInc(&workspace->tickets, tickets - 1);
    }
};

/* Calls work(tile, queue) for each ticket's tile, which one thread looks up in the span that find(ticket)
 * gives. A draw is a trip to memory, so `work` should make it while its own loads are under way.
 * All of this stays in shared memory, since a few spilled registers cost a tenth of the bandwidth. */
template <typename Find, typename Work>
__device__ __forceinline__ void grid_share(tutti_workspace *workspace, uint32_t tickets, Find find, Work work)
{
    __shared__ uint32_t next;
    __shared__ decltype(find(0)) latest;
    __shared__ decltype(latest.step.tile(0)) tile;
    Queue queue = { workspace, tickets, next };
    for (uint32_t ticket = blockIdx.x;; ticket = threadIdx.x == 0 ? next : 0) {
        bool has_tile = threadIdx.x == 0 && ticket < tickets;
        if (has_tile) {
            auto span = ticket < gridDim.x || ticket >= latest.end_ticket ? latest = find(ticket) : latest;
            tile = span.step.tile(ticket - span.first_ticket);
            next = Queue::NOT_DRAWN;
        }
        if (!__syncthreads_or(has_tile))
            return;
        work(tile, queue);
        if (!queue.is_needed())
            return;
        queue.draw();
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
            workspace->arrivals = workspace->departures = 0;
            workspace->verdict = VERDICT_PENDING;
            workspace->launches++;
            __threadfence_system();
        }
    }
    return __syncthreads_or(last);
}

#endif
