/* scratch.h: a rank's staging memory. A rank's operations run one after another, replayed graphs included,
 * so each can use the same memory afresh and nothing has to track when it finishes. */
#ifndef TUTTI_EXEC_CUDA_SCRATCH_H
#define TUTTI_EXEC_CUDA_SCRATCH_H

#include "exec/cuda/device.h"

struct tutti_chunk;

enum tutti_scratch_kind {
    TUTTI_SCRATCH_DEVICE,
    TUTTI_SCRATCH_PINNED,
    TUTTI_SCRATCH_SHAREABLE /* pinned, and in the heap, where other ranks' host executors can work on it */
};

struct tutti_scratch {
    enum tutti_scratch_kind kind;
    struct tutti_chunk *chunks; /* the one in use, then those that graphs have captured */
    size_t held_bytes, used_bytes;
};

/* The memory stays valid for the work queued in this group or, if that is captured, for good. */
ncclResult_t tutti_scratch_take(struct tutti_scratch *scratch, const struct tutti_device *device,
                                size_t bytes, bool is_captured, char **taken);
/* Lets the next takers have the same memory, apart from what is held. */
void tutti_scratch_reuse(struct tutti_scratch *scratch);
/* Holds all that has been taken so far, or nothing. */
void tutti_scratch_hold(struct tutti_scratch *scratch, bool all);

/* What graphs have captured, or the rest. A trim hands the rest to the janitor. */
size_t tutti_scratch_bytes(const struct tutti_scratch *scratch, bool captured);
void tutti_scratch_trim(struct tutti_scratch *scratch, const struct tutti_device *device);

/* Only a janitor's chore may call this. */
void tutti_scratch_destroy(struct tutti_scratch *scratch);

#endif
