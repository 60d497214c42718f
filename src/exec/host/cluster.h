/* cluster.h: a host rank's collectives when its team has several machines. */
#ifndef TUTTI_EXEC_HOST_CLUSTER_H
#define TUTTI_EXEC_HOST_CLUSTER_H

#include "exec/call.h"
#include "exec/host/progress.h"
#include "reduce/fold.h"

struct tutti_cluster;

/* Enough for any placement. */
size_t tutti_cluster_area_bytes(int ranks);
/* NULL if memory runs out. It lasts as long as the team's arena. */
struct tutti_cluster *tutti_cluster_create(struct tutti_team *team, char *area,
                                           const struct tutti_fold_kernels *kernels);

/* Whether a call's blocks do better going straight from rank to rank, as ragged ones. */
bool tutti_cluster_leaves_to_pairs(const struct tutti_cluster *cluster, struct tutti_signature call);

/* For any other call that is not empty. It uses stamps from `*stamp` on, and moves that past them.
 * With `streams`, results bypass the cache. */
void tutti_cluster_start(struct tutti_cluster *cluster, const struct tutti_call *call, uint64_t *stamp,
                         bool streams);
enum tutti_progress tutti_cluster_advance(struct tutti_cluster *cluster);
/* Of ragged calls it takes only the all-to-all. It checks all lengths of that, in one round, and delivers the
 * pairs of blocks that are no longer than this. */
size_t tutti_cluster_short_bytes(const struct tutti_cluster *cluster);

/* Whether this rank awaits the network in a short call, and its neighbours can only wait for it. */
bool tutti_cluster_holds_up_neighbours(const struct tutti_cluster *cluster);
/* As tutti_team_examine(), for all that the call waits for. It fills in the awaited peer. */
ncclResult_t tutti_cluster_examine(struct tutti_cluster *cluster, struct tutti_awaited awaited,
                                   uint64_t waited_ns, bool (*ended)(void *), void *context);

#endif
