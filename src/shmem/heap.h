/* heap.h: the symmetric heap. It is one window, and every PE makes the same choices in it. */
#ifndef TUTTI_SHMEM_HEAP_H
#define TUTTI_SHMEM_HEAP_H

#include "shmem/ending.h"

/* What the environment asks for. */
size_t tutti_shmem_heap_bytes(const char *function);

/* Collective. The heap is in the kind of memory that ncclMemAlloc() gives this thread now. */
void tutti_shmem_heap_open(const char *function, ncclComm_t comm, size_t bytes);
/* Once the communicator is gone. */
void tutti_shmem_heap_close(void);

#endif
