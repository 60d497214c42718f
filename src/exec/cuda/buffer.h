/* buffer.h: bringing one buffer of a call, in memory of any kind, within reach of the kernel that needs it.
 *
 * What a kernel cannot reach, its owner stages whole: pageable memory in pinned scratch, and whatever another
 * process cannot map in device scratch. */
#ifndef TUTTI_EXEC_CUDA_BUFFER_H
#define TUTTI_EXEC_CUDA_BUFFER_H

#include "exec/cuda/lane.h"
#include "exec/cuda/mapping.h"
#include "exec/cuda/pageable.h"
#include "exec/cuda/scratch.h"

/* What one rank keeps for this. */
struct tutti_cuda_staging {
    struct tutti_mappings *mappings;
    struct tutti_scratch pinned, device;
    struct tutti_pageable *pageable;
    /* Device memory that the present group has used, and that therefore cannot have been freed. */
    struct tutti_allocation known[4];
    unsigned known_count;
};

void tutti_cuda_staging_create(struct tutti_cuda_staging *staging, struct tutti_mappings *mappings);
/* Before the rank's first call of each group. */
void tutti_cuda_staging_begin(struct tutti_cuda_staging *staging);
/* See scratch.h. */
void tutti_cuda_staging_reuse(struct tutti_cuda_staging *staging);
void tutti_cuda_staging_hold(struct tutti_cuda_staging *staging);
/* Only a janitor's chore may call this. */
void tutti_cuda_staging_destroy(struct tutti_cuda_staging *staging);

struct tutti_cuda_buffer {
    enum tutti_memory_kind kind;
    bool is_in_host_memory;
    char *given;
    size_t bytes;
    char *pinned_copy, *device_copy; /* NULL where it is not staged */
    char *address;                   /* for this process's kernels, or its relay */
};

static inline bool tutti_cuda_buffer_is_staged(const struct tutti_cuda_buffer *buffer)
{
    return buffer->pinned_copy || buffer->device_copy;
}

/* Who needs a buffer. */
struct tutti_cuda_need {
    struct tutti_cuda_staging *staging;
    struct tutti_cuda_lane *lane;
    int first_worker, workers; /* the ranks whose kernels will use it: none if a relay does */
    const struct tutti_signature *call;
};

/* Gives a reference for each worker, and may add waits for mappings to the lane. A buffer of 0 bytes is of
 * kind TUTTI_MEMORY_NONE. */
ncclResult_t tutti_cuda_buffer_prepare(struct tutti_cuda_buffer *buffer, struct tutti_cuda_need need,
                                       const void *given, size_t bytes, uint64_t *references);

/* If the buffer is staged, queues copies of these parts of it, towards the kernel or back. */
ncclResult_t tutti_cuda_buffer_copy(const struct tutti_cuda_buffer *buffer, struct tutti_cuda_need need,
                                    enum tutti_direction direction, const struct tutti_extent *parts,
                                    int count);

/* Describes a buffer for other processes. Its ticket is valid if it is of kind TUTTI_MEMORY_DEVICE. */
struct tutti_cuda_export {
    struct tutti_import_ticket ticket;
    size_t offset; /* in the allocation */
};
enum tutti_memory_kind tutti_cuda_buffer_export(const struct tutti_device *device, const void *given,
                                                struct tutti_cuda_export *export);

/* Has `worker` map the buffer ahead of its first use, if that is what it would take. Gives the
 * export's number, or -1. */
int tutti_cuda_buffer_announce(struct tutti_mappings *mappings, int worker, const void *given);

#endif
