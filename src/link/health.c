/* health.c: finding out why a wait does not end, and telling the whole team. */
#include <inttypes.h>
#include <sched.h>

#include "base/process.h"
#include "link/flight.h"
#include "link/history.h"
#include "link/idle.h"
#include "link/lateness.h"
#include "link/watch.h"

/* How long a wait lasts before a peer's refused calls, or its other shrink, are taken to be the cause. */
static const uint64_t REFUSAL_NS = 500 * TUTTI_MS_NS, OTHER_SHRINK_NS = 2 * TUTTI_SECOND_NS;

/* ---- The team's failure ---- */

ncclResult_t tutti_team_fail(struct tutti_team *team, ncclResult_t result, const char *format, ...)
{
    char message[TUTTI_MESSAGE_BYTES];
    TUTTI_FORMAT(message, format);
    struct tutti_team_control *control = team->control;
    if (!atomic_exchange(&control->failure_claimed, 1)) {
        memcpy(control->message, message, sizeof message);
        atomic_store(&control->failure, result);
        tutti_doorbell_wake(team, TUTTI_RING_FOR_ALL);
    }
    /* Another rank is writing its message, unless it was stopped or killed halfway. */
    for (uint64_t started_ns = tutti_now_ns(); !atomic_load(&control->failure); sched_yield())
        if (tutti_now_ns() - started_ns > 100 * TUTTI_MS_NS)
            return TUTTI_FAIL(result, "%s", message);
    return tutti_team_failure(team);
}

ncclResult_t tutti_team_fail_for_last_error(struct tutti_team *team, ncclResult_t result)
{
    return tutti_team_fail(team, result, "rank %d: %s", team->rank, tutti_error_last());
}

void tutti_team_fail_uneven(struct tutti_team *team, struct tutti_signature call, const int ranks[2],
                            const size_t bytes[2])
{
    size_t element_bytes = tutti_type_bytes(call.type);
    tutti_team_fail(
        team, ncclInvalidUsage,
        "ranks disagree on %s: rank %d has sendcounts[%d] = %zu, but rank %d has recvcounts[%d] = %zu",
        tutti_signature_describe(call).text, ranks[0], ranks[1], bytes[0] / element_bytes, ranks[1], ranks[0],
        bytes[1] / element_bytes);
}

void tutti_team_fail_transfer(struct tutti_team *team, struct tutti_signature one,
                              struct tutti_signature other)
{
    struct tutti_signature calls[] = { one, other };
    const int ranks[] = { other.root, one.root };
    if (one.op != other.op) {
        int refuser = other.op > one.op;
        enum tutti_kind kind =
            team->control->seats[ranks[refuser]].refused_kind; /* a remote seat may lack it */
        calls[refuser] = tutti_signature_refused(tutti_kind_is_collective(kind) ? calls[refuser].kind : kind);
    }
    tutti_team_fail(
        team, ncclInvalidUsage, "a send and its receive disagree: rank %d called %s, but rank %d called %s",
        ranks[0], tutti_signature_describe(calls[0]).text, ranks[1], tutti_signature_describe(calls[1]).text);
}

static void log_line(const char *line, void *team)
{
    tutti_warn("rank %d had %s", ((const struct tutti_team *)team)->rank, line);
}

ncclResult_t tutti_team_failure(struct tutti_team *team)
{
    enum { LOGGED_CALLS = 3 };
    ncclResult_t result = atomic_load(&team->control->failure);
    if (result == ncclSuccess)
        return result;
    if (!atomic_exchange(&team->failure_logged, true)) {
        tutti_warn("%s (seen on rank %d)", team->control->message, team->rank);
        tutti_flight_tell(team, team->rank, LOGGED_CALLS, log_line, team);
    }
    tutti_error_set(team->control->message);
    return result;
}

void tutti_team_abort(struct tutti_team *team, enum tutti_seat_state state)
{
    atomic_store(&team->seat->state, state);
    atomic_store(&team->aborted, true);
    tutti_doorbell_wake(team, TUTTI_RING_FOR_ALL);
}

ncclResult_t tutti_team_cancellation(const struct tutti_team *team)
{
    if (!team->aborted && !(team->lineage && team->lineage->parent->seat->state == TUTTI_SEAT_ABORTED))
        return ncclSuccess;
    bool is_revoked = team->seat && team->seat->state == TUTTI_SEAT_REVOKED;
    tutti_error_set(is_revoked ? "the communicator was revoked" : "the communicator was aborted");
    return ncclInvalidUsage;
}

ncclResult_t tutti_team_interruption(struct tutti_team *team)
{
    TUTTI_TRY(tutti_team_cancellation(team));
    return tutti_team_status(team);
}

/* ---- Ranks that are gone ---- */

bool tutti_team_is_running(const struct tutti_team *team, int rank)
{
    if (tutti_team_is_remote(team, rank))
        return team->control->seats[rank].absence < TUTTI_HAS_ENDED;
    return tutti_team_member(team, rank)->process == tutti_process_id() ||
           tutti_segment_is_marked(team->segment, team->control->seats[rank].mark);
}

/* The state is read last, since a rank that leaves sets it before it drops its mark. */
static bool has_died(const struct tutti_team *team, int rank)
{
    const struct tutti_seat *seat = &team->control->seats[rank];
    return seat->state != TUTTI_SEAT_EMPTY && !tutti_team_is_running(team, rank) &&
           seat->state < TUTTI_SEAT_DESTROYED;
}

bool tutti_team_has_failed(const struct tutti_team *team, int rank)
{
    return team->control->seats[rank].is_blamed || has_died(team, rank);
}

/* What became of a rank, or NULL if it is still there or has yet to come. */
static const char *departure_of(const struct tutti_team *team, int rank, bool needs_work)
{
    static const char *const absences[] = { NULL, "has destroyed or aborted its communicator",
                                            "has exited, been killed or left", "cannot be reached" };
    const struct tutti_seat *seat = &team->control->seats[rank];
    if (seat->absence && seat->state < TUTTI_SEAT_DESTROYED)
        return absences[seat->absence];
    if (has_died(team, rank))
        return "has exited or been killed";
    switch (atomic_load(&seat->state)) {
    case TUTTI_SEAT_REVOKED:
        return needs_work ? "has revoked its communicator" : NULL;
    case TUTTI_SEAT_DESTROYED:
        return "has destroyed its communicator";
    case TUTTI_SEAT_ABORTED:
        return "has aborted its communicator";
    default:
        return NULL;
    }
}

const char *tutti_team_departure(const struct tutti_team *team, int rank)
{
    return departure_of(team, rank, true);
}

bool tutti_team_explain_loss(const struct tutti_team *team, int rank, bool is_parent,
                             struct tutti_signature call, char text[TUTTI_MESSAGE_BYTES])
{
    const char *departure = departure_of(team, rank, !is_parent);
    if (departure)
        snprintf(text, TUTTI_MESSAGE_BYTES, "rank %d%s (pid %d) %s, and %s cannot finish without it", rank,
                 is_parent ? " of the parent" : "", tutti_team_member(team, rank)->pid, departure,
                 tutti_signature_describe(call).text);
    return departure;
}

/* The rank's number in the parent, if it is still expected from there; or else -1. */
static int origin_of(const struct tutti_team *team, int rank)
{
    return team->lineage && tutti_team_expects(team, rank) ? team->lineage->ranks[rank] : -1;
}

/* Only the failure that counts blames anyone: others leave because of it. A revoked rank is still fit. */
static void blame(const struct tutti_team *team, int rank)
{
    struct tutti_seat *seat = &team->control->seats[rank];
    if (team->control->failure_claimed || seat->state == TUTTI_SEAT_REVOKED)
        return;
    seat->is_blamed = true;
    if (origin_of(team, rank) >= 0)
        team->lineage->parent->control->seats[origin_of(team, rank)].is_blamed = true;
}

bool tutti_never(void *context)
{
    (void)context;
    return false;
}

ncclResult_t tutti_team_require(const struct tutti_awaited *awaited, int rank, bool (*ended)(void *),
                                void *context)
{
    struct tutti_team *team = awaited->team;
    int origin = origin_of(team, rank), known_as = origin < 0 ? rank : origin;
    const struct tutti_team *known_in = origin < 0 ? team : team->lineage->parent;
    /* While ranks join, the mesh or the envoys find out about those that have come. */
    if (awaited->call.kind != TUTTI_KIND_COUNT || origin >= 0)
        tutti_watch_ask(known_in, known_as);
    char text[TUTTI_MESSAGE_BYTES];
    if (!tutti_team_explain_loss(known_in, known_as, origin >= 0, awaited->call, text) || ended(context))
        return ncclSuccess;
    TUTTI_TRY(tutti_team_compare_calls(team));
    blame(team, rank);
    return tutti_team_fail(team, ncclRemoteError, "%s", text);
}

/* ---- Examining a wait ---- */

/* Whether a rank is known to have yet to start what this rank waits in. */
static bool is_behind(const struct tutti_awaited *awaited, int rank)
{
    const struct tutti_team *team = awaited->team;
    const struct tutti_seat *seat = &team->control->seats[rank];
    if (awaited->call.kind == TUTTI_KIND_COUNT)
        return seat->state == TUTTI_SEAT_EMPTY || seat->gathers < team->seat->gathers;
    return tutti_kind_is_collective(awaited->call.kind) && !seat->is_remote &&
           tutti_history_length(team, rank) < tutti_history_length(team, team->rank);
}

/* Ranks that have had as many refusals as each other are taken to have made the same mistakes. */
static ncclResult_t require_valid_partner(const struct tutti_awaited *awaited)
{
    struct tutti_team *team = awaited->team;
    if (team->control->seats[awaited->peer].refused_transfers <= team->seat->refused_transfers)
        return ncclSuccess;
    tutti_team_fail_transfer(team, awaited->call,
                             (struct tutti_signature){ .root = team->rank, .op = TUTTI_OP_REFUSED });
    return tutti_team_failure(team);
}

static bool shrinks_otherwise(const struct tutti_team *parent, const struct tutti_seat *other)
{
    bool differs = false;
    for (size_t i = 0; i < TUTTI_COUNT_OF(other->survivors); i++)
        differs |= other->survivors[i] != parent->seat->survivors[i];
    return differs && other->survivors[parent->rank / 64] >> parent->rank % 64 & 1 && other->shrinking_ns &&
           tutti_now_ns() - other->shrinking_ns >= OTHER_SHRINK_NS;
}

void tutti_team_drop_out(struct tutti_team *parent, uint64_t meeting)
{
    if (parent->seat->refused_meeting < meeting)
        parent->seat->refused_meeting = meeting;
}

/* Once a rank has met the others, its refusal of a later meeting says nothing about this one. */
ncclResult_t tutti_team_require_willing(struct tutti_team *team, const struct tutti_lineage *lineage,
                                        int origin)
{
    uint64_t refused = lineage->parent->control->seats[origin].refused_meeting;
    if (!lineage->meeting || refused < lineage->meeting || (refused > lineage->meeting && lineage->has_met))
        return ncclSuccess;
    return tutti_team_fail(team, ncclInvalidUsage, TUTTI_REFUSED_MEETING, origin);
}

/* A member of the parent that is alive may still never come. */
static ncclResult_t require_willing_members(struct tutti_team *team, uint64_t waited_ns)
{
    const struct tutti_lineage *lineage = team->lineage;
    struct tutti_team *parent = lineage->parent;
    if (lineage->meeting && !lineage->has_met && parent->seat->state != TUTTI_SEAT_REVOKED &&
        parent->control->failure)
        return tutti_team_fail(team, parent->control->failure, "%s", parent->control->message);
    for (int rank = 0; rank < team->size; rank++) {
        int origin = origin_of(team, rank);
        if (origin < 0)
            continue;
        TUTTI_TRY(tutti_team_require_willing(team, lineage, origin));
        if (lineage->is_shrink && waited_ns >= OTHER_SHRINK_NS &&
            shrinks_otherwise(parent, &parent->control->seats[origin]))
            return tutti_team_fail(team, ncclInvalidUsage,
                                   "rank %d and rank %d gave ncclCommShrink different lists", parent->rank,
                                   origin);
    }
    return ncclSuccess;
}

static ncclResult_t keep_deadline(const struct tutti_awaited *awaited, int late, uint64_t waited_ns,
                                  bool (*ended)(void *), void *context)
{
    struct tutti_team *team = awaited->team;
    if (tutti_team_is_overdue(team, waited_ns) && !ended(context)) {
        char text[TUTTI_MESSAGE_BYTES];
        int culprit =
            tutti_lateness_explain_timeout(awaited, late, waited_ns, tutti_team_timeout_name(team), text);
        if (culprit >= 0 && !tutti_signature_awaits_anyone(awaited->call))
            blame(team, culprit);
        return tutti_team_fail(team, ncclRemoteError, "%s", text);
    }
    tutti_lateness_warn(awaited, late, waited_ns, &team->lateness_logged);
    return ncclSuccess;
}

ncclResult_t tutti_team_examine(const struct tutti_awaited *awaited, uint64_t waited_ns,
                                bool (*ended)(void *), void *context)
{
    struct tutti_team *team = awaited->team;
    enum tutti_kind kind = awaited->call.kind;
    TUTTI_TRY(tutti_team_interruption(team));
    TUTTI_TRY(tutti_team_compare_calls(team));
    if ((kind == TUTTI_SEND || kind == TUTTI_RECV) && awaited->call.op != TUTTI_OP_TAGGED &&
        waited_ns >= REFUSAL_NS)
        TUTTI_TRY(require_valid_partner(awaited));

    /* The awaited peer may itself be waiting, for one that has not started. Set-up needs every rank to
     * the end. */
    int late = awaited->peer;
    for (int rank = team->size - 1; rank >= 0; rank--) {
        bool behind = is_behind(awaited, rank);
        if (behind || rank == awaited->peer || kind == TUTTI_KIND_COUNT)
            TUTTI_TRY(tutti_team_require(awaited, rank, ended, context));
        if (behind && team->control->seats[late].state != TUTTI_SEAT_EMPTY)
            late = rank;
    }
    /* Two remote ranks that disagree may both be waiting for a third. */
    if (tutti_kind_is_collective(kind))
        tutti_watch_ask(team, (team->rank + 1) % team->size);
    if (team->lineage)
        TUTTI_TRY(require_willing_members(team, waited_ns));
    if (late == team->rank || waited_ns == 0)
        return ncclSuccess;
    tutti_lateness_publish(awaited, late);
    /* A server may leave a receive posted for hours. */
    if (kind == TUTTI_RECV && !team->timeout_is_chosen && !team->own_timeout_ns)
        return ncclSuccess;
    return keep_deadline(awaited, late, waited_ns, ended, context);
}

/* ---- Calls that this rank has finished without waiting for its peers ---- */

struct follower {
    const struct tutti_team *team;
    int rank;
    bool waits;
};

/* Of remote ranks it asks only those that it has sent to, which would say farewell, and when it waits the
 * next one, which may have left without. */
static bool has_caught_up(void *context)
{
    const struct follower *follower = context;
    const struct tutti_team *team = follower->team;
    const struct tutti_seat *seat = &team->control->seats[follower->rank];
    uint64_t made = tutti_history_length(team, follower->rank), due = tutti_history_length(team, team->rank);
    if (!seat->is_remote)
        return made >= due;
    bool is_next = follower->waits && follower->rank == (team->rank + 1) % team->size;
    if (!is_next || seat->absence || seat->state > TUTTI_SEAT_TAKEN)
        due = team->remote->peers[follower->rank].owed_calls;
    return tutti_max(made, team->remote->settled_calls) >= due;
}

static ncclResult_t visit_followers(struct tutti_team *team, bool waits)
{
    uint32_t rings = team->remote ? 0 : TUTTI_RING_FOR_COLLECTIVES;
    for (struct follower follower = { team, 0, waits }; follower.rank < team->size; follower.rank++) {
        if (has_caught_up(&follower))
            continue;
        struct tutti_awaited awaited = { team, follower.rank, tutti_history_latest(team, team->rank) };
        TUTTI_TRY(waits ? tutti_idle_until(&awaited, rings, has_caught_up, &follower)
                        : tutti_team_require(&awaited, follower.rank, has_caught_up, &follower));
    }
    return tutti_team_compare_calls(team);
}

ncclResult_t tutti_team_check_calls(struct tutti_team *team)
{
    return visit_followers(team, false);
}

ncclResult_t tutti_team_await_calls(struct tutti_team *team)
{
    return visit_followers(team, true);
}
