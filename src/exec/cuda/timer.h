/* timer.h: timing one rank's calls on the GPU, with events, for its observer. */
#ifndef TUTTI_EXEC_CUDA_TIMER_H
#define TUTTI_EXEC_CUDA_TIMER_H

#include "exec/cuda/queue.h"

/* Whatever the lane does between these two is the job's time. They leave alone a job that is not timed. */
ncclResult_t tutti_cuda_timer_begin(struct tutti_cuda_lane *lane, struct tutti_cuda_job *job);
ncclResult_t tutti_cuda_timer_end(struct tutti_cuda_lane *lane, struct tutti_cuda_job *job);

/* Reports the calls that have run, and no more after that. */
void tutti_cuda_timer_stop(struct tutti_cuda_timer *timer);
/* Needs the device entered. */
void tutti_cuda_timer_destroy(struct tutti_cuda_timer *timer);

#endif
