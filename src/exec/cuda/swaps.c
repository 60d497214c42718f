#include "exec/cuda/swaps.h"

void tutti_cuda_swaps_open(struct tutti_cuda_swaps *swaps, struct tutti_cuda_lane *lane,
                           const struct tutti_cuda *cuda)
{
    swaps->lane = lane;
    swaps->cuda = cuda;
    swaps->launch.workspace = cuda->launch.workspace;
    swaps->launch.count = swaps->launch.tiles = 0;
}

ncclResult_t tutti_cuda_swaps_add(struct tutti_cuda_swaps *swaps, struct tutti_cuda_move first,
                                  struct tutti_cuda_move second)
{
    struct tutti_swaps_launch *launch = &swaps->launch;
    uint32_t tiles = tutti_swap_tiles(first, second);
    if (tiles == 0)
        return ncclSuccess;
    launch->swaps[launch->count++] = (struct tutti_swap){ { first, second }, launch->tiles };
    launch->tiles += tiles;
    return launch->count == TUTTI_COUNT_OF(launch->swaps) ? tutti_cuda_swaps_flush(swaps) : ncclSuccess;
}

ncclResult_t tutti_cuda_swaps_flush(struct tutti_cuda_swaps *swaps)
{
    struct tutti_swaps_launch *launch = &swaps->launch;
    if (launch->count)
        TUTTI_TRY(tutti_cuda_launch(swaps->cuda, swaps->lane, TUTTI_KERNEL_SWAPS, launch->tiles, 0, launch));
    launch->count = launch->tiles = 0;
    return ncclSuccess;
}
