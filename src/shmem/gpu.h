/* gpu.h: the host's side of a heap on the GPU.
 *
 * Such a PE is a rank of two communicators. Static data stays with the host ranks, and the heap is a window
 * of the GPU ranks, which the host reaches through streams. */
#ifndef TUTTI_SHMEM_GPU_H
#define TUTTI_SHMEM_GPU_H

#include "shmem/ending.h"

extern __attribute__((visibility("hidden"))) bool tutti_shmem_has_gpu;
/* If so, what peers send to the heap lands only while a kernel of this PE waits. */
extern __attribute__((visibility("hidden"))) bool tutti_shmem_gpu_has_proxy;

/* Whether the program has put calls on streams. */
extern __attribute__((visibility("hidden"))) _Atomic bool tutti_shmem_uses_streams;

/* Collective, once the heap is a window of `world`. */
void tutti_shmem_gpu_open(const char *function, ncclComm_t world);
void tutti_shmem_gpu_close(void);

/* Gives the PE's state to the kernels of files that have been loaded since the last call. */
void tutti_shmem_gpu_fill_modules(const char *function);
/* Tells kernels what the team in a slot is now. */
void tutti_shmem_gpu_publish(size_t slot);
/* Ends the PE if a kernel has met an error. */
void tutti_shmem_gpu_check(void);

/* Carries out a request, unless it concerns only host memory. Returns whether it did. */
bool tutti_shmem_gpu_perform(const char *function, struct tutti_gin_request request);
/* Queues a request on the heap, wherever that is. */
void tutti_shmem_enqueue(const char *function, const struct tutti_gin_request *request, cudaStream_t stream);
/* For a host thread that waits: now and then, lets what has come through the proxy land. */
void tutti_shmem_gpu_serve(const char *function);

/* A communicator takes one call at a time, and the world's is shared with one-sided calls. */
void tutti_shmem_queue_lock(void);
void tutti_shmem_queue_unlock(void);
/* Waits for a stream that has calls of `comm`. */
void tutti_shmem_gpu_finish(const char *function, ncclComm_t comm, cudaStream_t stream);

/* Within this PE, whatever the memory. */
void tutti_shmem_copy(void *to, const void *from, size_t bytes);

#endif
