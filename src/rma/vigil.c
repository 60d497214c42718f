#include "rma/vigil.h"

#include "base/yield.h"
#include "link/lateness.h"
#include "link/watch.h"
#include "rma/fault.h"
#include "rma/proxy.h"

static const uint64_t ASKING_NS = 20 * TUTTI_MS_NS, FORGETTING_NS = 500 * TUTTI_MS_NS;
static const struct tutti_signature WAIT = { .kind = TUTTI_ONE_SIDED };
/* A report may be from before the last word of a peer that has left, but not this many in a row. */
enum { SUSPICIONS = 4 };

/* ---- Faults ---- */

static bool has_given_up(const struct tutti_team *team, int rank)
{
    uint32_t state = team->control->seats[rank].state;
    return state == TUTTI_SEAT_ABORTED || state == TUTTI_SEAT_REVOKED;
}

/* An abort withdraws a peer's windows, and is then the better message. */
static void blame_abort(struct tutti_rma *rma, const struct tutti_gin_fault *fault)
{
    if (rma->team && fault->verdict == TUTTI_GIN_STALE_THERE && !tutti_team_is_interrupted(rma->team) &&
        has_given_up(rma->team, fault->peer))
        tutti_team_require(&(struct tutti_awaited){ rma->team, fault->peer, WAIT }, fault->peer, tutti_never,
                           NULL);
}

ncclResult_t tutti_host_gin_refuse(struct tutti_rma *owner, const struct tutti_gin_fault *fault)
{
    char text[TUTTI_MESSAGE_BYTES];
    pthread_mutex_lock(&owner->mutex);
    blame_abort(owner, fault);
    tutti_vigil_check(owner);
    pthread_mutex_unlock(&owner->mutex);
    if (tutti_word_load(&owner->view.port->failure))
        return tutti_host_gin_failure(owner);
    tutti_rma_fault_describe(owner, fault, text);
    return TUTTI_FAIL(ncclInvalidArgument, "%s", text);
}

/* ---- Ending waits ---- */

void tutti_vigil_end_waits(struct tutti_rma *rma, ncclResult_t result, const char *message)
{
    if (rma->view.port->failure)
        return;
    snprintf(rma->message, sizeof rma->message, "%s", message);
    tutti_word_store(&rma->view.port->failure, result);
}

ncclResult_t tutti_host_gin_failure(struct tutti_rma *owner)
{
    ncclResult_t result = (ncclResult_t)tutti_word_load(&owner->view.port->failure);
    tutti_error_set(owner->message);
    return result;
}

void tutti_vigil_check(struct tutti_rma *rma)
{
    struct tutti_gin_port *port = rma->view.port;
    if (!rma->team || port->failure)
        return;
    if (tutti_word_load(&port->fault.verdict))
        blame_abort(rma, &port->fault);
    if (tutti_word_load(&port->fault.verdict) && !tutti_team_is_interrupted(rma->team)) {
        char text[TUTTI_MESSAGE_BYTES];
        tutti_rma_fault_describe(rma, &port->fault, text);
        tutti_team_fail(rma->team, ncclInvalidArgument, "%s", text);
    }
    ncclResult_t result = tutti_team_interruption(rma->team);
    if (result != ncclSuccess)
        tutti_vigil_end_waits(rma, result, tutti_error_last());
}

void tutti_rma_check(struct tutti_rma *rma)
{
    pthread_mutex_lock(&rma->mutex);
    tutti_vigil_check(rma);
    pthread_mutex_unlock(&rma->mutex);
}

/* ---- Waits ---- */

void tutti_host_gin_idle(struct tutti_rma *owner, struct tutti_gin_wait *wait)
{
    enum { SPINS = 256, UNTIMED_YIELDS = 8 };
    static const uint64_t AWAKE_NS = 2 * TUTTI_MS_NS, LONGEST_NAP_NS = 2 * TUTTI_MS_NS;
    /* A proxy's thread may need this core. */
    uint64_t spins = owner->is_crowded                                ? 0
                     : tutti_word_peek(&owner->view.state->has_proxy) ? SPINS / 8
                                                                      : SPINS;
    if (wait->polls++ < spins) {
        tutti_cpu_relax();
        return;
    }
    if (wait->polls > spins + UNTIMED_YIELDS)
        tutti_gin_report(&owner->view, wait, tutti_now_ns());
    tutti_back_off(wait->reported_ns - wait->started_ns, AWAKE_NS, LONGEST_NAP_NS);
}

struct suspicion {
    struct tutti_vigil *vigil;
    int rank;
};

static bool is_in_doubt(void *context)
{
    const struct suspicion *suspicion = context;
    struct tutti_vigil *vigil = suspicion->vigil;
    vigil->suspicions = vigil->suspect == suspicion->rank ? vigil->suspicions + 1 : 1;
    vigil->suspect = suspicion->rank;
    return vigil->suspicions < SUSPICIONS;
}

/* A wait for any peer needs that none has failed, and that one is left. */
static int first_failed(struct tutti_team *team, struct tutti_vigil *vigil)
{
    enum { ASKED_AT_ONCE = 16 };
    for (int i = 0; i < ASKED_AT_ONCE && i < team->size; i++)
        tutti_watch_ask(team, vigil->next_asked = (vigil->next_asked + 1) % team->size);
    int departures = 0;
    for (int rank = 0; rank < team->size; rank++) {
        const struct tutti_seat *seat = &team->control->seats[rank];
        departures += seat->state == TUTTI_SEAT_DESTROYED || seat->absence == TUTTI_HAS_LEFT;
        if (tutti_team_has_failed(team, rank) || has_given_up(team, rank) ||
            (departures && departures == team->size - 1))
            return rank;
    }
    return TUTTI_ANY_PEER;
}

static void examine(struct tutti_rma *rma, struct tutti_vigil *vigil, int peer, uint64_t waited_ns)
{
    struct tutti_team *team = rma->team;
    if (waited_ns < ASKING_NS)
        return;
    vigil->reported_ns = tutti_now_ns();
    struct suspicion suspicion = { vigil, peer == TUTTI_ANY_PEER ? first_failed(team, vigil) : peer };
    if (suspicion.rank != TUTTI_ANY_PEER && !rma->proxy->is_catching_up &&
        tutti_team_require(&(struct tutti_awaited){ team, suspicion.rank, WAIT }, suspicion.rank, is_in_doubt,
                           &suspicion) != ncclSuccess)
        return;

    char whom[32] = "a signal";
    if (peer != TUTTI_ANY_PEER)
        snprintf(whom, sizeof whom, "rank %d", peer);
    if (tutti_team_is_overdue(team, waited_ns))
        tutti_team_fail(team, ncclRemoteError, "rank %d has waited %.1f s for %s, in %s. %s has passed",
                        team->rank, (double)waited_ns / 1e9, whom, tutti_kind_name(WAIT.kind),
                        tutti_team_timeout_name(team));
    else if (waited_ns >= TUTTI_LATE_NS && !atomic_exchange(&team->lateness_logged, true))
        tutti_warn("rank %d has waited %.0f s for %s, in %s", team->rank, (double)waited_ns / 1e9, whom,
                   tutti_kind_name(WAIT.kind));
}

/* Gives how long `value` has been the same, and not 0. */
static uint64_t observe(struct tutti_stopwatch *watch, uint64_t *seen, uint64_t value)
{
    if (*seen != value || !value)
        *watch = (struct tutti_stopwatch){ 0 };
    *seen = value;
    return tutti_stopwatch_tick(watch);
}

/* A neighbour that dies between drawing a ticket and filling its slot leaves a gap in this rank's inbox. All
 * later messages wait behind that, though their senders and their receiver are well. */
static void examine_inbox(struct tutti_rma *rma, struct tutti_vigil *vigil)
{
    struct tutti_team *team = rma->team;
    uint64_t fetched = rma->proxy->fetched;
    bool awaits_slot = rma->view.state->has_proxy &&
                       tutti_word_peek(&tutti_rma_inbox_of(rma, team->rank)->tickets) != fetched;
    if (observe(&vigil->gaping, &vigil->gap, awaits_slot ? fetched + 1 : 0) < ASKING_NS)
        return;
    for (int rank = 0; rank < team->size; rank++)
        if (!tutti_team_is_remote(team, rank) && tutti_team_has_failed(team, rank))
            tutti_team_require(&(struct tutti_awaited){ team, rank, WAIT }, rank, tutti_never, NULL);
}

static bool is_carried(void *proxy)
{
    return tutti_parcel_is_done(&((struct tutti_proxy *)proxy)->parcel);
}

void tutti_vigil_keep(struct tutti_rma *rma, struct tutti_vigil *vigil)
{
    struct tutti_proxy *proxy = rma->proxy;
    tutti_vigil_check(rma);
    if (rma->view.port->failure)
        return;
    uint64_t report = tutti_word_change(&rma->view.port->report, 8, TUTTI_GIN_SET, 0, 0);
    int peer = (int)(report & 0xffff) - 2;
    if (report)
        examine(rma, vigil, peer >= 0 && peer < rma->view.ranks ? peer : TUTTI_ANY_PEER,
                (report >> 16) * TUTTI_MS_NS);

    uint64_t awaited = rma->parking.awaited && !*rma->parking.is_signalled ? *rma->parking.awaited : 0;
    examine(rma, vigil, (int)(awaited & 0xffff) / TUTTI_RMA_SIGNALS,
            observe(&vigil->parked, &vigil->parked_on, awaited));

    uint64_t blocked_ns =
        observe(&vigil->blocked, &vigil->carried, proxy->blocked_on < 0 ? 0 : proxy->carried + 1);
    examine(rma, vigil, proxy->blocked_on, blocked_ns);
    if (blocked_ns && proxy->is_sending)
        tutti_remote_require(&(struct tutti_awaited){ rma->team, proxy->blocked_on, WAIT }, &proxy->parcel,
                             blocked_ns, is_carried, proxy);

    examine_inbox(rma, vigil);

    proxy->is_catching_up = false;
    if (tutti_now_ns() - vigil->reported_ns > FORGETTING_NS)
        vigil->suspect = -1;
    tutti_vigil_check(rma);
}
