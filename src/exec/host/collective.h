/* collective.h: a host rank's collective under way, as a short series of schedules.
 *
 * Most calls are one staged schedule. Large ones first exchange notes on what only each rank
 * knows: its buffers and its scalar. */
#ifndef TUTTI_EXEC_HOST_COLLECTIVE_H
#define TUTTI_EXEC_HOST_COLLECTIVE_H

#include "exec/host/chain.h"
#include "exec/host/cluster.h"
#include "exec/host/flow.h"
#include "exec/host/gang.h"
#include "exec/host/ragged.h"
#include "exec/host/reach.h"
#include "exec/host/runner.h"
#include "exec/host/schedule_cache.h"

enum tutti_stage {
    TUTTI_STAGE_LAST,  /* the data's staged schedule, or the barrier that ends direct work */
    TUTTI_STAGE_CHAIN, /* this and the next are also the last, and are the courier's */
    TUTTI_STAGE_RAGGED,
    TUTTI_STAGE_COLUMN, /* of a flow, but for its last */
    TUTTI_STAGE_NOTES,  /* every rank's note to all */
    TUTTI_STAGE_MAPPED, /* whether every rank could map the heaps in the notes */
    TUTTI_STAGE_LANDED, /* a barrier before direct work on a column */
    TUTTI_STAGE_SETTLE, /* a barrier between machines, after many calls that went one way */
    TUTTI_STAGE_TOUR    /* a ragged all-to-all's lengths and short blocks, between machines */
};

struct tutti_note {
    struct tutti_offer offer;
    uint64_t scalar;
    bool wants_loans, flows;
};

/* A call whose notes have led to nothing. */
struct tutti_letdown {
    struct tutti_signature signature;
    unsigned calls_left; /* like it, that go without */
};

struct tutti_collective {
    struct tutti_runner runner;
    enum tutti_stage stage;
    bool offered;  /* peers may come to work on this call's buffers */
    bool is_paced; /* a ragged call may begin */
    const struct tutti_fold_kernels *kernels;
    size_t cached_bytes;           /* a rank's buffers are left in the cache up to this size */
    size_t direct_bytes;           /* and are offered to its peers from this one */
    struct tutti_cluster *cluster; /* takes the runner's place if the team has several machines */
    struct tutti_schedule_cache schedules;
    struct tutti_reach reach;
    struct tutti_flow direct_flow;         /* has columns if any rank's call does */
    size_t column;                         /* the next of those */
    struct tutti_schedule column_schedule; /* the call's, with rounds that end where the column does */
    struct tutti_gang *gang;               /* that shares direct work, or NULL */
    struct tutti_ragged ragged;
    struct tutti_chain chain;
    struct tutti_roll_call roll_call;
    /* By rank, and gathered in place. */
    struct tutti_note *notes;
    bool *mapped;
    struct tutti_letdown letdowns[32]; /* by hash, and the same on all ranks */
};

size_t tutti_collective_area_bytes(int ranks);
/* Returns false if memory runs out. tutti_collective_free() is due either way. */
bool tutti_collective_init(struct tutti_collective *collective, struct tutti_team *team, char *area,
                           const struct tutti_fold_kernels *kernels);
void tutti_collective_free(struct tutti_collective *collective);

/* Starts a call once the previous one is done, and advances it. */
enum tutti_progress tutti_collective_start(struct tutti_collective *collective, const struct tutti_call *call,
                                           int spins);
enum tutti_progress tutti_collective_advance(struct tutti_collective *collective,
                                             const struct tutti_call *call, int spins);
/* As linger.h says, for a call that is stuck. */
bool tutti_collective_linger(struct tutti_collective *collective, const struct tutti_call *call,
                             struct tutti_poll poll);
/* As tutti_team_examine(), for a call that is stuck. It names the peer itself. */
ncclResult_t tutti_collective_examine(struct tutti_collective *collective, struct tutti_awaited awaited,
                                      uint64_t waited_ns, bool (*ended)(void *), void *context);
/* Adds the number, the awaited peer and the rounds of the call that is under way. */
void tutti_collective_describe_flight(const struct tutti_collective *collective,
                                      struct tutti_flight_state *state);
/* Gives up a call that was started, after a failure or an abort. */
void tutti_collective_abandon(struct tutti_collective *collective);

#endif
