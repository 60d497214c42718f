/* executor.h: the host executor, for ranks that work on host memory. */
#ifndef TUTTI_EXEC_HOST_EXECUTOR_H
#define TUTTI_EXEC_HOST_EXECUTOR_H

#include "exec/call.h"
#include "link/team.h"
#include "reduce/fold.h"

static inline size_t tutti_call_extent_count(const struct tutti_call *call)
{
    return call->extents ? 2 * (size_t)call->team->size : 0;
}

/* Copies a call to `kept`, and its extents to `*room`, which moves on. */
static inline void tutti_call_keep(const struct tutti_call *call, struct tutti_call *kept,
                                   struct tutti_extent **room)
{
    *kept = *call;
    size_t count = tutti_call_extent_count(call);
    if (count) {
        kept->extents = memcpy(*room, call->extents, count * sizeof **room);
        *room += count;
    }
}

size_t tutti_host_area_bytes(int ranks);
ncclResult_t tutti_host_create(struct tutti_team *team, const struct tutti_fold_kernels *kernels,
                               struct tutti_host **created);
/* Before its first call. Work on its peers' buffers may then take that many in a collective, and as many in
 * receives, which must all be one thread's. */
ncclResult_t tutti_host_add_threads(struct tutti_host *host, size_t threads);

/* Runs one call with a NULL stream, to its end. Unless it has to wait long, that takes no lock,
 * allocation or system call. */
ncclResult_t tutti_host_run(const struct tutti_call *call);
enum { TUTTI_MOST_QUEUED_AT_ONCE = 64 };
/* Gives a host stream a call, or a small group, of one rank. If it is idle, short ones start at once. */
ncclResult_t tutti_host_queue(const struct tutti_call *calls, size_t count);
/* Runs a group, which may span ranks and communicators. Calls on host streams wait for no peer, and the
 * rest are done on return. */
ncclResult_t tutti_host_submit(const struct tutti_call *calls, size_t count);
/* Until it is called with NULL, a group of this thread's that one rank would run without a stream becomes
 * `*ticket` instead. */
void tutti_host_divert(tutti_ticket_t *ticket);

struct tutti_rma_call;
ncclResult_t tutti_host_run_one_sided(struct tutti_host *host, const struct tutti_rma_call *call);
/* On a host stream. */
ncclResult_t tutti_host_queue_one_sided(struct tutti_host *host, const struct tutti_rma_call *call,
                                        cudaStream_t stream);

/* Whether no call of this rank is left on a host stream, or in a posted group. */
bool tutti_host_is_idle(struct tutti_host *host);
/* Fails if a peer has left without receiving what this rank has sent. Or else `waits` until all have. */
ncclResult_t tutti_host_check_sends(struct tutti_host *host, bool waits);
/* Called once it is idle. */
void tutti_host_destroy(struct tutti_host *host);

#endif
