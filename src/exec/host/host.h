/* host.h: one host rank's executor, as its own files see it. */
#ifndef TUTTI_EXEC_HOST_HOST_H
#define TUTTI_EXEC_HOST_HOST_H

#include "exec/host/channel.h"
#include "exec/host/collective.h"
#include "exec/host/distant.h"
#include "exec/host/executor.h"
#include "exec/host/lag.h"

/* Calls that must run in the order issued, whichever threads run them: the collectives, or the sends to
 * one peer, or the receives from one. */
struct tutti_order {
    uint64_t issued;
    _Atomic uint64_t done;
};

struct tutti_host {
    struct tutti_team *team;
    uint32_t own_ring; /* on the doorbell */
    int spins;         /* for a call that has its thread to itself */
    struct tutti_lag lag;
    /* The calls that batches hold, which keep the executor from being freed. Guarded by TUTTI_LOCK_STREAMS.
     */
    size_t queued;
    int group_stream; /* scratch for sorting a group by stream */

    struct tutti_order collectives;
    struct tutti_order *transfers; /* for each peer: sends, then receives */
    struct tutti_collective collective;
    struct tutti_channels channels;
    struct tutti_loans loans;
    struct tutti_distant_lane *distant; /* like `transfers`; NULL on one machine */
    struct tutti_desk *desk;
};

#endif
