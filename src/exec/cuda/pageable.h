/* pageable.h: copies between a program's pageable memory and the GPU, in stream order.
 *
 * The driver would make them during the call, out of order or after waiting for the stream. So they go
 * through pinned memory, and host functions in the stream see to the first leg. */
#ifndef TUTTI_EXEC_CUDA_PAGEABLE_H
#define TUTTI_EXEC_CUDA_PAGEABLE_H

#include "exec/cuda/lane.h"
#include "reduce/fold.h"

/* From here on the two legs overlap, and several threads share the first. */
#define TUTTI_PIPELINED_BYTES (2 * TUTTI_MIB)

/* About this many keep up with the bus. */
enum { TUTTI_BUS_THREADS = 8 };

struct tutti_pageable_trip {
    enum tutti_direction direction;
    char *given, *pinned;
    char *device; /* or NULL, in a short trip that ends in pinned memory */
    size_t bytes;
};

/* One rank's, whose trips run one after another. */
struct tutti_pageable;

ncclResult_t tutti_pageable_create(struct tutti_pageable **made, struct tutti_mailbox *mailbox,
                                   struct tutti_mailbox *gpu_mailbox, size_t most_threads,
                                   tutti_fold_fn copy);
/* Needs the device entered. */
ncclResult_t tutti_pageable_queue(struct tutti_pageable *pageable, struct tutti_cuda_lane *lane,
                                  struct tutti_pageable_trip trip);
/* Once this returns, trips that are still queued leave the program's memory alone. */
void tutti_pageable_abandon(struct tutti_pageable *pageable);
/* Only a janitor's chore may call this. */
void tutti_pageable_destroy(struct tutti_pageable *pageable);

#endif
