/* echo.h: recording calls again when their stream gets to them, which is how a graph's launches are seen. */
#ifndef TUTTI_EXEC_CUDA_ECHO_H
#define TUTTI_EXEC_CUDA_ECHO_H

#include "exec/cuda/queue.h"

/* For those of a lane's jobs that were recorded as captured or queued. */
ncclResult_t tutti_cuda_echo_queue(struct tutti_cuda_lane *lane, const struct tutti_cuda_job *jobs,
                                   size_t count);
/* Once no graph can run. */
void tutti_cuda_echoes_free(struct tutti_cuda_echo *first);

#endif
