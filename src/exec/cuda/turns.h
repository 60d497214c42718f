/* turns.h: keeping a process that waits from holding on to a GPU which it shares.
 *
 * A parked stream gives the GPU up. But another stream that waits for it, as PyTorch's does for an
 * asynchronous call, sits out the process's turn of 2 ms, unless it waits for a copy engine. So a lane that
 * may park ends with a copy of one word. */
#ifndef TUTTI_EXEC_CUDA_TURNS_H
#define TUTTI_EXEC_CUDA_TURNS_H

#include "exec/cuda/rank.h"

/* Turns the copies on for the whole process, if the rank's GPU has ranks of another. */
void tutti_turns_survey(const struct tutti_cuda *cuda);

/* These bracket a thread's queueing of a group. */
void tutti_turns_enter(const struct tutti_call *calls, size_t count);
void tutti_turns_leave(void);

/* After all else on the lane, and before any event is recorded there. */
ncclResult_t tutti_turns_end_lane(struct tutti_cuda_lane *lane, const struct tutti_cuda *cuda);

#endif
