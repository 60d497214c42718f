/* slots.h: putting a rank's collectives on the board.
 *
 * A rank's lines are a ring, as many again for captured calls, and a last slot. The host fills a slot if one
 * is free: the next of the ring or, for a graph, one that is never used again. Otherwise the stream fills the
 * last slot when it gets there, which is slower but needs no room. */
#ifndef TUTTI_EXEC_CUDA_SLOTS_H
#define TUTTI_EXEC_CUDA_SLOTS_H

#include "exec/cuda/crew.h"
#include "exec/cuda/lane.h"

struct tutti_slots {
    const struct tutti_cuda_crew *crew;
    int rank;
    int next_line, captured_lines;
    uint64_t *sequences; /* for each line of the ring, of the call that had it last */
};

ncclResult_t tutti_slots_create(struct tutti_slots *slots, const struct tutti_cuda_crew *crew, int rank);
void tutti_slots_destroy(struct tutti_slots *slots);

/* Fills a slot and returns it. Once the lane gets there, the rank's flag says that the call is ready.
 * `extents` may be NULL. */
int tutti_slots_post(struct tutti_slots *slots, struct tutti_cuda_lane *lane,
                     const struct tutti_descriptor *descriptor, const uint64_t *references,
                     const struct tutti_extent *extents);

#endif
