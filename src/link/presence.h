/* presence.h: which of the ranks that share cores are running now, and where.
 *
 * It is only a hint. A rank shows when it yields or sleeps in a wait of this team's, but not when it loses
 * its core in any other way. */
#ifndef TUTTI_LINK_PRESENCE_H
#define TUTTI_LINK_PRESENCE_H

#include "link/team.h"

struct tutti_presence {
    int core;
    bool runs;
};

static inline void tutti_presence_show(const struct tutti_team *team, bool runs)
{
    if (team->cores.crowded)
        atomic_store_explicit(&team->seat->presence, 2 * sched_getcpu() + runs, memory_order_relaxed);
}

/* Of a rank on this machine. */
static inline struct tutti_presence tutti_presence_of(const struct tutti_team *team, int rank)
{
    int presence = atomic_load_explicit(&team->control->seats[rank].presence, memory_order_relaxed);
    return (struct tutti_presence){ presence / 2, presence % 2 };
}

static inline void tutti_presence_fetch(const struct tutti_team *team, int rank)
{
    __builtin_prefetch(&team->control->seats[rank].presence);
}

#endif
