/* staging.h: how a collective travels through the host's staging area, and where its cells lie. */
#ifndef TUTTI_PLAN_STAGING_H
#define TUTTI_PLAN_STAGING_H

#include "plan/schedule.h"

#define TUTTI_OUTBOX_BYTES (1024 * TUTTI_KIB)

/* The whole area: two banks and an outbox for each rank, whatever the size of the messages. */
size_t tutti_staging_bytes(int ranks);

struct tutti_staging {
    enum tutti_route route;
    /* Each rank reduces one slice of the block for all, and answers in the cells that brought the inputs.
     * Otherwise every destination reads every source's chunk. */
    bool sliced;
    bool multicast; /* a rank writes one cell for all its readers, instead of one for each */
    int ranks;
    /* A scan is a chain of links of this many ranks. The last of each posts its total for the next link. */
    int link_ranks;
    size_t part_bytes; /* what passes through a cell over all rounds: a slice or a block */
    size_t chunk_bytes, cell_bytes;
    size_t bias_offset; /* of a second chunk in each cell, when slices of the bias travel too */
};

static inline size_t tutti_staging_slice_bytes(size_t block_bytes, int ranks)
{
    return tutti_round_up(tutti_divide_up(block_bytes, (size_t)ranks), TUTTI_LINE_BYTES);
}

void tutti_staging_choose(const struct tutti_schedule_request *request, struct tutti_staging *staging);

/* Of byte `within` of the cell that carries `source`'s data to `dest`. Unless sliced, cells change hands from
 * turn to turn, so that a rank writes the cache lines that it last read and already owns. */
void tutti_staging_offsets(const struct tutti_staging *staging, int source, int dest, size_t within,
                           size_t offsets[TUTTI_TURNS]);

#endif
