/* mirror.h: entries, which carry what a team's ranks say during init from one machine's seats to another's.
 */
#ifndef TUTTI_LINK_MIRROR_H
#define TUTTI_LINK_MIRROR_H

#include "link/entry.h"

struct tutti_mirror {
    struct tutti_team *team;
    /* By rank: 0 until its seat has been passed on, and then 1 more than its gathers that have. */
    uint64_t *passed;
    int next_rank;
};

/* Returns false if memory runs out. */
bool tutti_mirror_init(struct tutti_mirror *mirror, struct tutti_team *team);
void tutti_mirror_free(struct tutti_mirror *mirror);

/* Returns false if this machine's ranks have said nothing new. */
bool tutti_mirror_next_change(struct tutti_mirror *mirror, struct tutti_entry *entry);
void tutti_mirror_apply(struct tutti_mirror *mirror, const struct tutti_entry *entry);

/* What that does for a remote rank's struct tutti_member, and for its bytes in a gather. */
void tutti_mirror_seat(struct tutti_team *team, int rank, const void *member);
void tutti_mirror_gather(struct tutti_team *team, int rank, uint64_t gather, const void *given, size_t bytes);

#endif
