/* guest.h: GPU memory that a program gives to a host rank. Nothing here starts CUDA. */
#ifndef TUTTI_EXEC_CUDA_GUEST_H
#define TUTTI_EXEC_CUDA_GUEST_H

#include <nccl.h>
#include <stdbool.h>

/* Loads the driver's library, if there is one. The rest needs that. */
bool tutti_guest_load(void);
/* Whether the program has started CUDA. */
bool tutti_guest_is_started(void);
/* The GPU of device or managed memory, or -1 for host memory. */
int tutti_guest_device_of(const void *pointer);

/* Pinned memory from a pool that lasts as long as the process. */
ncclResult_t tutti_guest_pinned_take(int ordinal, size_t bytes, char **taken);
ncclResult_t tutti_guest_pinned_give(int ordinal, const char *taken);

/* A NULL stream is the device's default one, which has the program's own work. A copy goes to or from pinned
 * memory. */
ncclResult_t tutti_guest_copy(int ordinal, bool uploads, void *to, const void *from, size_t bytes,
                              cudaStream_t stream);
/* On the default stream. It copies the bytes at which `mask` is not 0, from pinned memory. */
ncclResult_t tutti_guest_blend(int ordinal, void *to, const void *from, const void *mask, size_t bytes);
/* Waits for the stream. */
ncclResult_t tutti_guest_settle(int ordinal, cudaStream_t stream);

/* A stream that waits for no other. */
ncclResult_t tutti_guest_stream_create(int ordinal, cudaStream_t *stream);
void tutti_guest_stream_destroy(cudaStream_t stream);

#endif
