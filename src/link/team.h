/* team.h: the ranks of a communicator, and the memory that those on this machine share.
 *
 * That is one anonymous segment: the control block of seat.h, and an area that belongs to the executor. */
#ifndef TUTTI_LINK_TEAM_H
#define TUTTI_LINK_TEAM_H

#include "base/arena.h"
#include "base/settings.h"
#include "link/cores.h"
#include "link/key.h"
#include "link/seat.h"
#include "link/spare.h"
#include "plan/machines.h"

struct tutti_team {
    int rank, size;
    struct tutti_team_control *control;
    struct tutti_seat *seat;
    uint64_t stamp;             /* of this rank's latest collective */
    const void *_Atomic caller; /* stands for the thread that made its latest call */
    struct tutti_cores cores;   /* the same on all ranks of a machine */
    double quota;               /* as in this rank's claim */
    bool one_process;           /* all ranks share an address space */
    bool timeout_is_chosen;     /* by the user, so that it applies to receives too */
    uint64_t timeout_ns;        /* 0 for none */
    /* Or NULL. Waits then call it all the time, and never sleep. */
    void (*while_waiting)(void);
    /* The executor's: page aligned, zero at first, and backed by memory only where it is touched. */
    void *area;
    struct tutti_arena arena; /* for its tables, until the rank leaves */
    struct tutti_team_key key;
    struct tutti_segment *segment;
    struct tutti_machines machines;
    struct tutti_remote *remote;             /* NULL on one machine */
    struct tutti_node *hub_node, *root_node; /* until it settles */
    bool has_envoys;                         /* until it settles: so it has no mesh */
    struct tutti_envoy *envoy;               /* if this rank is one of those */
    const struct tutti_lineage *lineage;     /* while it joins */
    struct tutti_team *next;                 /* of this process */
    atomic_bool failure_logged, lateness_logged;
    /* By this rank: every wait gives up. Joining clears all that is before it. */
    atomic_bool aborted;
    _Atomic uint64_t own_timeout_ns; /* the program's, in place of the setting; or 0 */
};

static inline uint64_t tutti_team_timeout_ns(const struct tutti_team *team)
{
    uint64_t own_ns = team->own_timeout_ns;
    return own_ns ? own_ns : team->timeout_ns ? team->timeout_ns : UINT64_MAX;
}

static inline bool tutti_team_is_overdue(const struct tutti_team *team, uint64_t waited_ns)
{
    return waited_ns >= tutti_team_timeout_ns(team);
}

/* For a wait that has a deadline of its own. */
static inline uint64_t tutti_team_short_of_timeout(const struct tutti_team *team, uint64_t waited_ns)
{
    return tutti_min(waited_ns, tutti_team_timeout_ns(team) - 1);
}

static inline const char *tutti_team_timeout_name(const struct tutti_team *team)
{
    return team->own_timeout_ns ? "Its timeout" : "TUTTI_TIMEOUT";
}

/* The team that a new one's members come from, which shows whether those that are absent can still come. */
struct tutti_lineage {
    struct tutti_team *parent;
    uint64_t meeting; /* the number of a split or a grow, or else 0 */
    bool has_met;     /* the parent's ranks have exchanged their wishes in it, and the team is a child */
    bool is_shrink;
    bool has_envoys;            /* it is a split's child on several machines */
    int ranks[TUTTI_MAX_RANKS]; /* there, by rank here; -1 for a newcomer */
};

#define TUTTI_REFUSED_MEETING "rank %d's part in this split or grow was refused"
#define TUTTI_ABORTED_JOINING "rank %d has aborted while it was joining"

struct tutti_team_request {
    struct tutti_team_key key;
    struct tutti_root root;
    int rank, size;
    struct tutti_member member;
    size_t area_bytes; /* the same on every rank */
    const struct tutti_settings *settings;
    const void *caller;
    const struct tutti_lineage *lineage; /* or NULL */
    /* This rank's share of a spare, if the ranks know that they hold them all. It is used up. */
    struct tutti_spare spare;
    /* A rank that has failed already comes only to tell the others. The last error says why. */
    ncclResult_t failure;
};

/* Returns once all ranks have joined. The key may then be used again. Another thread may set `aborted`,
 * which must be valid beforehand, to cancel it. */
ncclResult_t tutti_team_join(const struct tutti_team_request *request, struct tutti_team *team);
/* After the last gather, with its result. */
void tutti_team_settle(struct tutti_team *team, ncclResult_t result);
/* Says that this rank will do no more, ahead of leaving. Between machines it waits until what the rank has
 * sent has arrived, and halts its wires. */
void tutti_team_vacate(struct tutti_team *team);
/* Vacates, and waits for no call of a peer's. Peers can still finish whatever this rank has done its part of.
 */
void tutti_team_leave(struct tutti_team *team);
/* The same, for a rank whose process has no other use for the segment. With a valid lease it keeps a share.
 */
void tutti_team_retire(struct tutti_team *team, struct tutti_lease lease);

static inline const struct tutti_member *tutti_team_member(const struct tutti_team *team, int rank)
{
    return &team->control->seats[rank].member;
}

static inline bool tutti_team_is_remote(const struct tutti_team *team, int rank)
{
    return team->control->seats[rank].is_remote;
}

/* How many ranks this machine has. */
static inline int tutti_team_local_size(const struct tutti_team *team)
{
    return tutti_machine_size(&team->machines, team->machines.of_rank[team->rank]);
}

/* Whether a rank has yet to take its seat, unless that is for the envoys to see to. */
static inline bool tutti_team_expects(const struct tutti_team *team, int rank)
{
    const int *machines = team->machines.of_rank;
    return team->control->seats[rank].state == TUTTI_SEAT_EMPTY &&
           (!team->has_envoys || machines[rank] == machines[team->rank]);
}

bool tutti_team_has_gpu_ranks(const struct tutti_team *team);
/* Whether a rank has a GPU that no lower rank has. */
bool tutti_team_is_first_on_gpu(const struct tutti_team *team, int rank);

/* ---- Working together outside the data path: every rank calls, and waits for the others ---- */

/* Collects `bytes`, at most TUTTI_GATHER_BYTES, from each rank into `all`. With 0 bytes it is a barrier. */
ncclResult_t tutti_team_gather(struct tutti_team *team, const void *mine, size_t bytes, void *all);
/* What a rank gave to the latest gather, for a caller that passed no `all`. */
const void *tutti_team_gathered(const struct tutti_team *team, int rank);
/* Succeeds if `mine` is ncclSuccess on every rank. Otherwise a failed rank's last error reaches all. */
ncclResult_t tutti_team_agree(struct tutti_team *team, ncclResult_t mine);

/* ---- The sequence of calls ---- */

/* Whether an empty call adds to the history's last entry. */
bool tutti_team_extends_run(const struct tutti_team *team, struct tutti_signature signature);

/* Publishes this rank's next collective and returns its stamp: a hash of the team's secret and of every
 * signature so far. Ranks get the same stamp only if they have agreed on every call. */
static inline uint64_t tutti_team_announce(struct tutti_team *team, struct tutti_signature signature)
{
    struct tutti_seat *seat = team->seat;
    uint64_t stamp =
        tutti_hash_chain(tutti_hash_chain(team->stamp, signature.count), tutti_signature_form(signature));
    uint64_t calls = atomic_load_explicit(&seat->calls, memory_order_relaxed) + 1;
    if (!tutti_signature_is_empty(signature) || !tutti_team_extends_run(team, signature)) {
        uint64_t entries = atomic_load_explicit(&seat->entries, memory_order_relaxed);
        struct tutti_history_entry *entry = &seat->history[entries % TUTTI_HISTORY_ENTRIES];
        /* Release: whoever sees part of the new entry also sees that the old one has expired. */
        atomic_store_explicit(&entry->calls, calls, memory_order_release);
        atomic_store_explicit(&entry->stamp, stamp, memory_order_release);
        tutti_call_post(&entry->call, signature);
        atomic_store_explicit(&seat->entries, entries + 1, memory_order_release);
    }
    atomic_store_explicit(&seat->calls, calls, memory_order_release);
    return team->stamp = stamp;
}

/* Publishes a send or a receive, for the messages of ranks that wait for this one.
 *
 * Returns what goes in its signature's `op`: the number of this rank's transfers that were refused. A send
 * and a receive that differ in that may not be meant for each other. */
static inline uint16_t tutti_team_note_transfer(struct tutti_team *team, struct tutti_signature signature)
{
    struct tutti_seat *seat = team->seat;
    uint64_t transfers = atomic_load_explicit(&seat->transfers, memory_order_relaxed);
    struct tutti_past_transfer *past = &seat->past_transfers[transfers % TUTTI_PAST_TRANSFERS];
    tutti_call_post(&past->call, signature);
    atomic_store_explicit(&past->calls_before, atomic_load_explicit(&seat->calls, memory_order_relaxed),
                          memory_order_relaxed);
    atomic_store_explicit(&seat->transfers, transfers + 1, memory_order_release);
    if (signature.op == TUTTI_OP_REFUSED) {
        seat->refused_kind = signature.kind;
        seat->refused_transfers++;
    }
    return atomic_load_explicit(&seat->refused_transfers, memory_order_relaxed) % TUTTI_REFUSAL_COUNTS;
}

/* Fails the team if a peer has announced a different call than this rank at the same position. */
ncclResult_t tutti_team_compare_calls(struct tutti_team *team);
/* The same, and if a peer has left without making a collective that this rank has made. */
ncclResult_t tutti_team_check_calls(struct tutti_team *team);
/* Waits until every peer has announced as many collectives as this rank, and checks them. */
ncclResult_t tutti_team_await_calls(struct tutti_team *team);

/* ---- Failure. Any thread may call these ---- */

/* Fails the team on every rank, unless it has failed already. Returns as tutti_team_failure(). */
TUTTI_PRINTF(3)
__attribute__((cold)) ncclResult_t tutti_team_fail(struct tutti_team *team, ncclResult_t result,
                                                   const char *format, ...);
/* The same, with this rank's number and the calling thread's last error. */
__attribute__((cold)) ncclResult_t tutti_team_fail_for_last_error(struct tutti_team *team,
                                                                  ncclResult_t result);
/* The same for a send and a receive that differ; each names the other's rank. */
void tutti_team_fail_transfer(struct tutti_team *team, struct tutti_signature one,
                              struct tutti_signature other);
/* The same for a block of an ncclAlltoAllv whose sender and receiver, in that order, give it different sizes.
 */
void tutti_team_fail_uneven(struct tutti_team *team, struct tutti_signature call, const int ranks[2],
                            const size_t bytes[2]);
/* The team's first failure, whose message becomes the calling thread's last error. */
__attribute__((cold)) ncclResult_t tutti_team_failure(struct tutti_team *team);

/* Makes this rank's waits give up, and says so in its seat. Peers fail only if they come to need it. */
void tutti_team_abort(struct tutti_team *team, enum tutti_seat_state state);

/* Fails if this rank has aborted it or, while it joins, its parent. It needs no segment. */
ncclResult_t tutti_team_cancellation(const struct tutti_team *team);
/* The same, and if the team has failed. */
ncclResult_t tutti_team_interruption(struct tutti_team *team);
static inline bool tutti_team_is_interrupted(const struct tutti_team *team)
{
    return atomic_load_explicit(&team->aborted, memory_order_relaxed) ||
           atomic_load_explicit(&team->control->failure, memory_order_relaxed);
}

/* What became of a rank, as in "has aborted its communicator"; or NULL if it is still there or has yet to
 * come. */
const char *tutti_team_departure(const struct tutti_team *team, int rank);
/* Whether a call has to do without a rank, and if so why. A parent's that has revoked it can still make a
 * child. */
bool tutti_team_explain_loss(const struct tutti_team *team, int rank, bool is_parent,
                             struct tutti_signature call, char text[TUTTI_MESSAGE_BYTES]);
/* Of a rank that has taken its seat. */
bool tutti_team_is_running(const struct tutti_team *team, int rank);
/* Whether a rank has died without leaving, or has been blamed for a failure. */
bool tutti_team_has_failed(const struct tutti_team *team, int rank);

static inline ncclResult_t tutti_team_status(struct tutti_team *team)
{
    if (TUTTI_LIKELY(!atomic_load_explicit(&team->control->failure, memory_order_relaxed)))
        return ncclSuccess;
    return tutti_team_failure(team);
}

/* What a wait is for. */
struct tutti_awaited {
    struct tutti_team *team;
    int peer;
    struct tutti_signature call; /* of kind TUTTI_KIND_COUNT outside the data path */
};

/* For a caller that knows that its wait has not ended. */
bool tutti_never(void *context);

/* Succeeds unless `rank` has left or died and the wait has not `ended(context)` after all. */
ncclResult_t tutti_team_require(const struct tutti_awaited *awaited, int rank, bool (*ended)(void *),
                                void *context);

/* Shows the parent's other ranks that this one will not be at the meeting. */
void tutti_team_drop_out(struct tutti_team *parent, uint64_t meeting);
/* Fails a team that is being made if a rank of its parent has dropped out of the meeting. */
ncclResult_t tutti_team_require_willing(struct tutti_team *team, const struct tutti_lineage *lineage,
                                        int origin);

/* Looks for a reason why a wait of `waited_ns` so far cannot end: abort, disagreement, a peer that has
 * died or left, or the deadline. `ended(context)`, asked last, says whether it has ended after all: a peer
 * may have done its part just before leaving. Makes system calls; call it every few milliseconds. */
ncclResult_t tutti_team_examine(const struct tutti_awaited *awaited, uint64_t waited_ns,
                                bool (*ended)(void *), void *context);

#endif
