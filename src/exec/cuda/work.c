#include "exec/cuda/work.h"

void tutti_cuda_work_begin(struct tutti_collective_launch *launch, const struct tutti_cuda *worker,
                           struct tutti_signature signature, int slot)
{
    launch->common = worker->launch;
    launch->signature = signature;
    launch->sequence = worker->sequence;
    launch->slot = slot;
    launch->element_bytes = tutti_type_bytes(signature.type);
    launch->first_tile = launch->tiles = launch->stored_scalars = 0;
    launch->shares = slot < 0 ? 0 : worker->team->size;
}

void tutti_cuda_work_add(struct tutti_collective_launch *launch, int index, size_t count)
{
    struct tutti_shape shape = tutti_shape_of(launch->signature.kind);
    int ranks = launch->common.board.ranks;
    size_t worker = (size_t)launch->common.rank, workers = (size_t)launch->common.workers;
    struct tutti_tiling *tiling = &launch->tilings[index];
    tiling->block_bytes = count * launch->element_bytes;
    tiling->block_tiles = tutti_tile_count(tiling->block_bytes);
    if (tutti_shape_swaps(shape)) {
        launch->tiles += tiling->block_tiles *
                         (uint32_t)tutti_divide_up((size_t)tutti_swap_count(ranks) - worker, workers);
    } else {
        /* With a step for each rank, a worker gets the one that starts or ends in its own memory. */
        size_t tiles = (size_t)tiling->block_tiles * tutti_side_steps(shape.sources, ranks) *
                       tutti_side_steps(shape.dests, ranks);
        launch->first_tile = (uint32_t)(tiles * worker / workers);
        launch->tiles += (uint32_t)(tiles * (worker + 1) / workers) - launch->first_tile;
    }
    tiling->end_tile = launch->first_tile + launch->tiles;
}

ncclResult_t tutti_cuda_work_launch(struct tutti_collective_launch *launch, const struct tutti_cuda *worker,
                                    struct tutti_cuda_lane *lane)
{
    struct tutti_shape shape = tutti_shape_of(launch->signature.kind);
    bool lists_swaps = tutti_shape_lists_swaps(shape);
    enum tutti_kernel kernel = lists_swaps                  ? TUTTI_KERNEL_ALL_TO_ALL_V
                               : tutti_shape_swaps(shape)   ? TUTTI_KERNEL_ALL_TO_ALL
                               : tutti_shape_reduces(shape) ? TUTTI_KERNEL_FOLD + launch->signature.type
                                                            : TUTTI_KERNEL_SPREAD;
    return tutti_cuda_launch(worker, lane, kernel, lists_swaps ? SIZE_MAX : launch->tiles,
                             (size_t)launch->shares * sizeof(struct tutti_operands), launch);
}
