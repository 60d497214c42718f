/* swaps.h: copies whose two ends are on one lane. The stream's order is enough for them, so the host lists
 * them and nothing crosses the board. */
#ifndef TUTTI_EXEC_CUDA_SWAPS_H
#define TUTTI_EXEC_CUDA_SWAPS_H

#include "exec/cuda/rank.h"

struct tutti_cuda_swaps {
    struct tutti_cuda_lane *lane;
    const struct tutti_cuda *cuda; /* any rank of the lane */
    struct tutti_swaps_launch launch;
};

void tutti_cuda_swaps_open(struct tutti_cuda_swaps *swaps, struct tutti_cuda_lane *lane,
                           const struct tutti_cuda *cuda);
/* Either move may be empty. They may be launched at once, or only by the flush. */
ncclResult_t tutti_cuda_swaps_add(struct tutti_cuda_swaps *swaps, struct tutti_cuda_move first,
                                  struct tutti_cuda_move second);
ncclResult_t tutti_cuda_swaps_flush(struct tutti_cuda_swaps *swaps);

#endif
