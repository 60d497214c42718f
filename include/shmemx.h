/* shmemx.h: what Tutti adds to OpenSHMEM: a heap on the GPU, calls by warps and blocks, and calls on streams.
 */
#ifndef TUTTI_SHMEMX_H
#define TUTTI_SHMEMX_H

#include "shmem.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum {
    SHMEMX_HEAP_HOST,
    SHMEMX_HEAP_GPU, /* the current CUDA device */
    SHMEMX_HEAP_ANY  /* the same if every PE has one, and otherwise the host */
} shmemx_heap_t;

/* In place of shmem_init(), which keeps the heap on the host. Gives where the heap is. */
shmemx_heap_t shmemx_init(shmemx_heap_t heap);

/* ---- In a stream's order: a CUDA stream for a heap on the GPU, and otherwise a host stream of tutti.h ----
 */

void shmemx_putmem_on_stream(void *dest, const void *source, size_t nelems, int pe, cudaStream_t stream);
void shmemx_getmem_on_stream(void *dest, const void *source, size_t nelems, int pe, cudaStream_t stream);
void shmemx_putmem_signal_on_stream(void *dest, const void *source, size_t nelems, uint64_t *sig_addr,
                                    uint64_t signal, int sig_op, int pe, cudaStream_t stream);
void shmemx_signal_wait_until_on_stream(uint64_t *sig_addr, int cmp, uint64_t cmp_value, cudaStream_t stream);
void shmemx_quiet_on_stream(cudaStream_t stream);
void shmemx_sync_all_on_stream(cudaStream_t stream);
void shmemx_barrier_all_on_stream(cudaStream_t stream);
int shmemx_alltoallmem_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                 cudaStream_t stream);
int shmemx_broadcastmem_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                  int PE_root, cudaStream_t stream);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

/* ---- shmemx_NAME_warp() and shmemx_NAME_block() are shmem_NAME(), made once by all of those threads
 * together, with the same arguments. On the host they are the plain call ---- */

#define TUTTI_SHMEM_DEFINE_SCOPED(...) \
    static inline TUTTI_SHMEM_ANYWHERE __attribute__((unused)) TUTTI_SHMEM_DEFINE(__VA_ARGS__)
TUTTI_SHMEM_SCOPED_CALLS(TUTTI_SHMEM_DEFINE_SCOPED)

#endif
