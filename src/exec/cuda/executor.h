/* executor.h: the CUDA executor, for GPU ranks. A build without CUDA finds no GPU. */
#ifndef TUTTI_EXEC_CUDA_EXECUTOR_H
#define TUTTI_EXEC_CUDA_EXECUTOR_H

#include <tutti.h>

#include "exec/call.h"
#include "link/team.h"
#include "reduce/fold.h"

/* ---- Devices. The first call loads the driver ---- */

/* `status` is the driver's version or, with no GPU, the reason. */
int tutti_cuda_device_count(const char **status);
/* The calling thread's current device, as the CUDA runtime would give it. */
ncclResult_t tutti_cuda_device_current(int *device);
ncclResult_t tutti_cuda_device_describe(int device, struct tutti_gpu *gpu);

ncclResult_t tutti_cuda_memory_allocate(int device, size_t bytes, void **pointer);
/* ncclInvalidArgument unless tutti_cuda_memory_allocate() gave the pointer. Never loads the driver. */
ncclResult_t tutti_cuda_memory_free(void *pointer);

/* ---- Ranks. These leave the calling thread's current context as they found it ---- */

size_t tutti_cuda_area_bytes(int ranks);
/* Whether this rank's kernels can use the memory of all the team's GPUs. Turns on what that takes. */
bool tutti_cuda_reach_peers(const struct tutti_team *team);
ncclResult_t tutti_cuda_create(struct tutti_team *team, const struct tutti_settings *settings,
                               enum tutti_gpu_path path, const struct tutti_fold_kernels *host_kernels,
                               struct tutti_cuda **cuda);
/* Queues a group, in the order issued. It may span ranks and communicators. Each send to oneself has a
 * receive of the same type and count in the group. */
ncclResult_t tutti_cuda_submit(const struct tutti_call *calls, size_t count);
/* Whether its stream is being captured into a graph. */
bool tutti_cuda_is_captured(const struct tutti_call *call);
/* Once all else in the group is queued: waits for the calls that have to block. */
ncclResult_t tutti_cuda_complete(const struct tutti_call *calls, size_t count);
struct tutti_rma_call;
/* With `uses_copy_engines`, the data of puts and gets that go directly is moved by no kernel. */
ncclResult_t tutti_cuda_submit_one_sided(struct tutti_cuda *cuda, const struct tutti_rma_call *call,
                                         cudaStream_t stream, bool uses_copy_engines);
/* For a GPU rank's windows. Its `device` is the struct tutti_cuda. */
extern const struct tutti_rma_memory *const tutti_cuda_rma_memory;
/* A hint that calls will use this buffer. */
ncclResult_t tutti_cuda_register(struct tutti_cuda *cuda, void *buffer, size_t bytes);
/* The host executor that does its calls on the staged path, or NULL. */
struct tutti_host *tutti_cuda_host(const struct tutti_cuda *cuda);
/* The device memory that it holds. A trim, after a drain, gives back what is spare. */
struct tutti_cuda_usage {
    size_t spare_bytes, kept_bytes;
};
struct tutti_cuda_usage tutti_cuda_usage(const struct tutti_cuda *cuda);
void tutti_cuda_trim(struct tutti_cuda *cuda);
/* Takes the place of an empty collective, without touching any stream. */
void tutti_cuda_skip(struct tutti_cuda *cuda, struct tutti_signature empty);
/* Waits until all that this rank has queued has run, or the team is interrupted. */
ncclResult_t tutti_cuda_drain(struct tutti_cuda *cuda);
/* The same, but gives ncclInProgress instead of waiting. */
ncclResult_t tutti_cuda_query(struct tutti_cuda *cuda);
/* A drain after which the rank leaves the program's host memory alone whatever the result. */
ncclResult_t tutti_cuda_finish(struct tutti_cuda *cuda);
/* After tutti_team_abort(), on any thread: releases this rank's parked streams. */
void tutti_cuda_cancel(struct tutti_cuda *cuda);
/* Called after a drain or a cancellation, or if it has queued nothing. Waits for no peer. */
void tutti_cuda_destroy(struct tutti_cuda *cuda);
/* Frees what destroyed ranks and their windows held, which otherwise happens on another thread. It waits for
 * the program's own kernels. */
void tutti_cuda_tidy(void);

#endif
