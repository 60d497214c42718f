/* collectives.h: the collectives that tutti/shmem_primitives.h lacks, since only the host has them. */
#ifndef TUTTI_SHMEM_COLLECTIVES_H
#define TUTTI_SHMEM_COLLECTIVES_H

#include "shmem/ending.h"

void tutti_shmem_collect(struct tutti_shmem_call call, void *dest, const void *source, size_t bytes);
void tutti_shmem_alltoalls(struct tutti_shmem_call call, void *dest, const void *source, ptrdiff_t dst,
                           ptrdiff_t sst, size_t count, size_t size);

/* Gives every member the bitwise or of their words, which are in private memory. */
void tutti_shmem_vote(struct tutti_shmem_call call, uint64_t *words, size_t count);
/* Returns whether all members gave the same value. */
bool tutti_shmem_is_shared(struct tutti_shmem_call call, uint64_t value);
/* The same, as a barrier of all PEs. */
bool tutti_shmem_agree(const char *function, uint64_t value);

/* Refuses a destination that is not symmetric, and buffers that overrun. A source may be private. */
static inline void tutti_shmem_check_buffers(const char *function, const void *dest, size_t dest_bytes,
                                             const void *source, size_t source_bytes)
{
    tutti_shmem_locate(function, dest, dest_bytes, 1);
    if (tutti_shmem_region_find(source))
        tutti_shmem_locate(function, source, source_bytes, 1);
}

#endif
