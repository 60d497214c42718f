/* relay.h: a GPU rank that cannot reach some peer's memory. The host executor does its calls, on pinned
 * copies.
 *
 * The stream copies the inputs out, sets a flag, and waits on that. A thread that has been given the calls
 * watches for it. Once a graph has one of a rank's calls, only the stream knows their order, and a host
 * function gives them to the thread, which takes 50 µs longer. The threads need no GPU work, so nothing that
 * the program does to the GPU can hold them up. */
#ifndef TUTTI_EXEC_CUDA_RELAY_H
#define TUTTI_EXEC_CUDA_RELAY_H

#include "exec/cuda/queue.h"
#include "reduce/fold.h"

/* These two need the device entered. */
ncclResult_t tutti_relay_create(struct tutti_cuda *cuda, const struct tutti_fold_kernels *kernels);
/* Queues one collective, or all sends and receives of one rank, whose buffers are prepared. The inputs of a
 * flow are copied here. Unless it is an empty collective, the lane then has to wait for the mailbox's flag or
 * the first posting's. */
ncclResult_t tutti_relay_queue(struct tutti_cuda_lane *lane, const struct tutti_cuda_job *jobs, size_t count);

/* In place of that wait, for a flow: copies each column of the output once it is finished. */
ncclResult_t tutti_relay_deliver(struct tutti_cuda_lane *lane, const struct tutti_cuda_job *job);

/* A stream for calls that have none. */
CUstream tutti_relay_stream(const struct tutti_relay *relay);
struct tutti_host *tutti_relay_host(const struct tutti_relay *relay);
/* An empty collective may be left after its stream has run out. */
bool tutti_relay_is_idle(const struct tutti_relay *relay);

/* The team must be interrupted. Once this returns, the relay leaves the program's memory alone. */
void tutti_relay_abandon(struct tutti_relay *relay);
/* After this, calls that are still queued on the GPU do nothing, and the team is not touched again. */
void tutti_relay_stop(struct tutti_relay *relay);
/* Only a janitor's chore may call this. */
void tutti_relay_destroy(struct tutti_relay *relay);

#endif
