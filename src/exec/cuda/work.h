/* work.h: what a worker's kernel is told about its collectives. */
#ifndef TUTTI_EXEC_CUDA_WORK_H
#define TUTTI_EXEC_CUDA_WORK_H

#include "exec/cuda/rank.h"

/* Whether the blocks of such a call go through a list of swaps. */
static inline bool tutti_shape_lists_swaps(struct tutti_shape shape)
{
    return tutti_shape_is_uneven(shape) && !tutti_shape_reduces(shape);
}

/* `slot` has the worker's descriptor, or is -1 if the caller adds all ranks' references to the launch. */
void tutti_cuda_work_begin(struct tutti_collective_launch *launch, const struct tutti_cuda *worker,
                           struct tutti_signature signature, int slot);
/* Gives it its call number `index`. Only a launch without a slot may have several. */
void tutti_cuda_work_add(struct tutti_collective_launch *launch, int index, size_t count);
ncclResult_t tutti_cuda_work_launch(struct tutti_collective_launch *launch, const struct tutti_cuda *worker,
                                    struct tutti_cuda_lane *lane);

#endif
