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

/* Fills the table of operands and runs work() if the ranks agree and `admit` holds, and then says so. */
template <typename Admit, typename Work>
__device__ __forceinline__ void collective_run(const tutti_collective_launch &launch, Admit admit, Work work)
{
    tutti_workspace *workspace = launch.common.workspace;
    bool direct = launch.slot < 0;
    bool admitted = direct || grid_decide(workspace, [&] { return descriptors_admit(launch) && admit(); });
    if (admitted) {
        for (int i = threadIdx.x; i < launch.shares; i += TUTTI_BLOCK_THREADS)
            operand_table[i] =
                direct ? operands_resolve(launch, 0, launch.references[i], launch.stored_scalars >> i & 1)
                       : launch.common.operands[i];
        __syncthreads();
        work();
    }

    if (direct || !grid_leave(workspace) || !admitted)
        return;
    if (launch.common.workers == 1)
        collective_release(launch);
    else if (threadIdx.x == 0)
        flag_write(&launch.common.board.mailboxes[launch.common.rank].served, TUTTI_FLAG_DONE);
}

/* Collectives whose steps all have as many tiles: calls work(tile, queue) for each tile of each
 * step_of(launch, call, index). A lone worker with more tiles than blocks leaves out idle_steps(launch). */
template <typename StepOf, typename FindIdle, typename Work>
__device__ __forceinline__ void collective_run_steps(const tutti_collective_launch &launch, StepOf step_of,
                                                     FindIdle idle_steps, Work work)
{
    auto run = [&] {
        bool skips = launch.common.workers == 1 && launch.tiles > gridDim.x;
        IdleSteps idle = skips ? idle_steps(launch) : IdleSteps{};
        uint32_t gap_ticket = idle.first * launch.tilings->block_tiles,
                 gap_tiles = idle.count * launch.tilings->block_tiles;
        auto find = [&](uint32_t ticket) {
            uint32_t tile = launch.first_tile + ticket + (ticket < gap_ticket ? 0 : gap_tiles);
            int call = 0;
            while (tile >= launch.tilings[call].end_tile)
                call++;
            tile -= call ? launch.tilings[call - 1].end_tile : 0;
            uint32_t tiles = launch.tilings[call].block_tiles, first = ticket - tile % tiles;
            auto step = step_of(launch, call, tile / tiles);
            return Span<decltype(step)>{ step, first, first + tiles };
        };
        grid_share(launch.common.workspace, launch.tiles - gap_tiles, find, work);
    };
    collective_run(
        launch, [&] { return blocks_admit(launch); }, run);
}

template <typename T> __device__ __forceinline__ void collective_fold(const tutti_collective_launch &launch)
{
    auto none = [](const tutti_collective_launch &) { return IdleSteps{}; };
    auto fold = [&](const StepTile &tile, Queue queue) { fold_step<T>(launch.signature, tile, queue); };
    collective_run_steps(launch, Step::of, none, fold);
}

#define FOLD_KERNEL(T, ...)                                                              \
    KERNEL_OF_BLOCKS(tutti_fold_##T, tutti_collective_launch, Totals<Packed<T>>::BLOCKS) \
    {                                                                                    \
        collective_fold<Packed<T>>(launch);                                              \
    }
TUTTI_TYPES(FOLD_KERNEL)

KERNEL(tutti_spread, tutti_collective_launch)
{
    collective_run_steps(launch, Step::of, spread_idle_steps, spread_tile);
}

KERNEL(tutti_all_to_all, tutti_collective_launch)
{
    collective_run_steps(launch, all_to_all_swap, all_to_all_idle_steps, swap_tile);
}

KERNEL(tutti_all_to_all_v, tutti_collective_launch)
{
    collective_run(
        launch, [&] { return extents_admit(launch); }, [&] { swaps_run_listed(launch.common); });
}

KERNEL(tutti_swaps, tutti_swaps_launch)
{
    swaps_run(launch.workspace, launch.swaps, launch.count, launch.tiles);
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
