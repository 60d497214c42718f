/* muster.h: a gather in the segment of a team on one machine, outside the order of its calls, that may be
 * given up.
 *
 * It succeeds on all ranks or on none, and fails nobody. So it is a short cut for ranks that come together,
 * and those that are left waiting take a longer way, which can tell them why. */
#ifndef TUTTI_LINK_MUSTER_H
#define TUTTI_LINK_MUSTER_H

#include "link/team.h"

/* Collects `bytes`, at most TUTTI_GATHER_BYTES, from each rank into `all`. Each `number` is used once, and is
 * above 0. Any thread may call. Gives up after some milliseconds, or when `is_cancelled` is set. */
bool tutti_team_muster(struct tutti_team *team, uint64_t number, const atomic_bool *is_cancelled,
                       const void *mine, size_t bytes, void *all);

#endif
