/* spare.h: the segment of a team that has ended, kept mapped for the next of its size.
 *
 * Each rank that had it keeps a share. Ranks that hold all the shares between them know that nobody else
 * uses the segment, and that it has been cleared. They need no socket, mapping or page fault to become a
 * team.
 */
#ifndef TUTTI_LINK_SPARE_H
#define TUTTI_LINK_SPARE_H

#include "link/segment.h"

/* One share, or zeros. */
struct tutti_spare {
    struct tutti_segment *segment;
    int ranks, shares; /* of its team, and of those on this machine */
    int mark;          /* which stays on the segment */
    double quota;      /* as its team had, since reading it takes longer than the rest of joining */
};

/* Holds the latest share that it is given. It starts as zeros, and its memory is never freed. */
struct tutti_shelf {
    struct tutti_spare spare;
    _Atomic uint64_t era;
};

/* The right to use a shelf until it is next emptied, or zeros. */
struct tutti_lease {
    struct tutti_shelf *shelf;
    uint64_t era;
};

static inline struct tutti_lease tutti_shelf_lease(struct tutti_shelf *shelf)
{
    return (struct tutti_lease){ shelf, shelf->era };
}

static inline bool tutti_lease_is_valid(struct tutti_lease lease)
{
    return lease.shelf && lease.shelf->era == lease.era;
}

/* Any thread may call these. */
void tutti_spare_release(struct tutti_spare spare);
struct tutti_spare tutti_shelf_take(struct tutti_shelf *shelf);
/* Releases the share if the lease is not valid. */
void tutti_shelf_put(struct tutti_lease lease, struct tutti_spare spare);
/* Releases what it holds, and ends its leases. */
void tutti_shelf_empty(struct tutti_shelf *shelf);

#endif
