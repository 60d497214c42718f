/* kernels.cu: the entry points. The host finds them by name. */
#include "exec/cuda/kernels/admit.cuh"
#include "exec/cuda/kernels/fold.cuh"
#include "exec/cuda/kernels/match.cuh"
#include "exec/cuda/kernels/request.cuh"

#define KERNEL_OF_BLOCKS(name, Launch, blocks_on_a_processor)                                \
    extern "C" __global__ void __launch_bounds__(TUTTI_BLOCK_THREADS, blocks_on_a_processor) \
        name(const __grid_constant__ Launch launch)
#define KERNEL(name, Launch) KERNEL_OF_BLOCKS(name, Launch, 4)

/* Lets every rank's stream go on. */
__device__ inline void collective_release(const tutti_collective_launch &launch)
{
    const tutti_board &board = launch.common.board;
    for (int rank = threadIdx.x; rank < board.ranks; rank += TUTTI_BLOCK_THREADS)
        flag_write(&board.mailboxes[rank].flag, TUTTI_FLAG_DONE);
    if (threadIdx.x == 0) {
        board.progress->sequence = launch.sequence;
        board.progress->launches = launch.common.workspace->launches;
    }
}

/* Runs work(table of every rank's operands) if the ranks agree and `admit` holds, and then says so. */
template <typename Admit, typename Work>
__device__ __forceinline__ void collective_run(const tutti_collective_launch &launch, Admit admit, Work work)
{
    extern __shared__ tutti_operands table[];
    tutti_workspace *workspace = launch.common.workspace;
    bool direct = launch.slot < 0;
    bool admitted = direct || grid_decide(workspace, [&] { return descriptors_admit(launch) && admit(); });
    if (admitted) {
        for (int i = threadIdx.x; i < launch.shares; i += TUTTI_BLOCK_THREADS)
            table[i] = direct
                           ? operands_resolve(launch, 0, launch.references[i], launch.stored_scalars >> i & 1)
                           : launch.common.operands[i];
        __syncthreads();
        work(table);
    }

    if (direct)
        return grid_leave_quietly(workspace, launch.tiles);
    if (!grid_leave(workspace) || !admitted)
        return;
    if (launch.common.workers == 1)
        collective_release(launch);
    else if (threadIdx.x == 0)
        flag_write(&launch.common.board.mailboxes[launch.common.rank].served, TUTTI_FLAG_DONE);
}

/* Collectives whose steps all have as many tiles: calls work(tiling, table, tile) for each tile of each. */
template <typename Work>
__device__ __forceinline__ void collective_run_tiles(const tutti_collective_launch &launch, Work work)
{
    collective_run(
        launch, [&] { return blocks_admit(launch); },
        [&](const tutti_operands *table) {
            grid_share(launch.common.workspace, launch.tiles, [&](uint32_t tile) {
                int call = 0;
                for (tile += launch.first_tile; tile >= launch.tilings[call].end_tile;)
                    call++;
                work(launch.tilings[call], table + call * launch.common.board.ranks,
                     call ? tile - launch.tilings[call - 1].end_tile : tile);
            });
        });
}

#define FOLD_KERNEL(T, ...)                                                                       \
    KERNEL_OF_BLOCKS(tutti_fold_##T, tutti_collective_launch, Totals<Packed<T>>::BLOCKS)          \
    {                                                                                             \
        collective_run_tiles(                                                                     \
            launch, [&](const tutti_tiling &tiling, const tutti_operands *table, uint32_t tile) { \
                fold_step<Packed<T>>(launch.signature, StepTile(launch, tiling, table, tile));    \
            });                                                                                   \
    }
TUTTI_TYPES(FOLD_KERNEL)

KERNEL(tutti_spread, tutti_collective_launch)
{
    collective_run_tiles(launch, [&](const tutti_tiling &tiling, const tutti_operands *table, uint32_t tile) {
        spread_tile(StepTile(launch, tiling, table, tile));
    });
}

KERNEL(tutti_all_to_all, tutti_collective_launch)
{
    collective_run_tiles(launch, [&](const tutti_tiling &tiling, const tutti_operands *table, uint32_t tile) {
        all_to_all_tile(launch, tiling, table, tile);
    });
}

KERNEL(tutti_all_to_all_v, tutti_collective_launch)
{
    collective_run(
        launch, [&] { return extents_admit(launch); },
        [&](const tutti_operands *) { swaps_run_listed(launch.common); });
}

KERNEL(tutti_swaps, tutti_swaps_launch)
{
    swaps_run(launch.workspace, launch.swaps, launch.count, launch.tiles);
    grid_leave_quietly(launch.workspace, launch.tiles);
}

/* The leader's second kernel, where all ranks are workers. */
KERNEL(tutti_release, tutti_collective_launch)
{
    static_assert(TUTTI_MOST_WORKERS <= (int)TUTTI_BLOCK_THREADS, "a thread for each");
    bool is_spare = (int)threadIdx.x >= launch.common.workers;
    tutti_mailbox *mailbox = &launch.common.board.mailboxes[is_spare ? 0 : threadIdx.x];
    uint64_t flag = mailbox->flag, served = mailbox->served;
    /* A rank that has given up may have changed its buffers while peers still read them. */
    if (!__syncthreads_and(served & TUTTI_FLAG_DONE && !(flag & TUTTI_FLAG_OWNER_GAVE_UP)))
        return;
    /* First, or a rank that has been let go could take a peer to be ready for its next collective. */
    if (!is_spare) {
        flag_write(&mailbox->served, 0);
        flag_write(&mailbox->flag, (uint32_t)flag ^ (TUTTI_FLAG_READY | TUTTI_FLAG_SERVED));
        __threadfence_system();
    }
    __syncthreads();
    collective_release(launch);
}

KERNEL(tutti_transfer, tutti_transfer_launch)
{
    tutti_workspace *workspace = launch.common.workspace;
    grid_decide(workspace, [&] {
        transfers_match(launch);
        return true;
    });
    swaps_run_listed(launch.common);
    if (grid_leave(workspace) && (int)threadIdx.x < launch.count && workspace->served[threadIdx.x][0])
        for (tutti_posting *posting : workspace->served[threadIdx.x])
            flag_write(&posting->flag, TUTTI_FLAG_DONE);
}

KERNEL(tutti_blend, tutti_blend_launch)
{
    size_t stride = (size_t)gridDim.x * TUTTI_BLOCK_THREADS;
    for (size_t i = (size_t)blockIdx.x * TUTTI_BLOCK_THREADS + threadIdx.x; i < launch.move.bytes;
         i += stride)
        if (launch.mask[i])
            launch.move.to[i] = launch.move.from[i];
}

KERNEL(tutti_request, tutti_request_launch)
{
    request_run(launch);
}

/* Comes before a wait for a signal, and before a request of several blocks. */
KERNEL(tutti_park, tutti_request_launch)
{
    if (threadIdx.x == 0 && launch.call.consumed)
        request_park(launch);
    else if (threadIdx.x == 0)
        request_screen(launch.call);
}
