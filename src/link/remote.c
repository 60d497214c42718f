#include "link/remote.h"

#include <errno.h>
#include <stdlib.h>

#include "base/process.h"
#include "base/yield.h"
#include "link/history.h"
#include "link/watch.h"

_Static_assert(sizeof(struct tutti_contact) <= TUTTI_GATHER_BYTES, "it is gathered");

static const uint64_t DOUBT_NS = 3 * TUTTI_SECOND_NS;
static const uint64_t SILENCE_NS = 5 * TUTTI_SECOND_NS, HASTY_FAREWELL_NS = 15 * TUTTI_MS_NS;

/* Guarded by TUTTI_LOCK_REMOTES. */
static struct tutti_remote *remotes;
static uint64_t remotes_process;

/* The farewells share one wait, so that a silent peer is waited for only once. */
static void stop_wires(struct tutti_remote *remote, bool and_meetings)
{
    for (uint64_t started_ns = tutti_now_ns(), waited_ns = 0;; waited_ns = tutti_now_ns() - started_ns) {
        bool has_departed = !and_meetings || tutti_wire_depart(remote->meetings, waited_ns);
        if (tutti_wire_depart(remote->wire, waited_ns) && has_departed)
            break;
        tutti_poll_pause(waited_ns);
    }
    if (and_meetings)
        tutti_wire_halt(remote->meetings);
    tutti_wire_halt(remote->wire);
    remote->has_departed = true;
}

/* What has been sent still arrives, and the agent stops driving the network before libfabric tears itself
 * down. */
static void stop_at_exit(void)
{
    tutti_lock(TUTTI_LOCK_REMOTES);
    for (struct tutti_remote *remote = remotes_process == tutti_process_id() ? remotes : NULL; remote;
         remote = remote->next) {
        stop_wires(remote, true);
        tutti_lock(TUTTI_LOCK_AGENT);
        tutti_watch_tell(remote);
        tutti_unlock(TUTTI_LOCK_AGENT);
    }
    tutti_unlock(TUTTI_LOCK_REMOTES);
    tutti_agent_flush(HASTY_FAREWELL_NS);
}

static void enrol(struct tutti_remote *remote)
{
    tutti_lock(TUTTI_LOCK_REMOTES);
    if (!remotes_process)
        atexit(stop_at_exit);
    remote->next = remotes_process == tutti_process_id() ? remotes : NULL;
    remotes = remote;
    remotes_process = tutti_process_id();
    tutti_unlock(TUTTI_LOCK_REMOTES);
}

static void withdraw(const struct tutti_remote *remote)
{
    tutti_lock(TUTTI_LOCK_REMOTES);
    struct tutti_remote **link = &remotes;
    while (*link != remote)
        link = &(*link)->next;
    *link = remote->next;
    tutti_unlock(TUTTI_LOCK_REMOTES);
}

/* All machines take the network on which the first of them reached the root. If none did, they are one host.
 */
static ncclResult_t choose_ip(const struct tutti_team *team, tutti_ip *ip)
{
    *ip = tutti_ip_loopback();
    for (int rank = team->size - 1; rank >= 0; rank--) {
        const tutti_ip *route =
            tutti_team_is_remote(team, rank) ? &tutti_team_member(team, rank)->route : &team->control->route;
        *ip = IN6_IS_ADDR_UNSPECIFIED(route) ? *ip : *route;
    }
    tutti_ip anchor = *ip, allowed[2 * TUTTI_ROOT_IPS];
    int count = 0;
    *ip = tutti_ip_towards(anchor);
    if (tutti_setting_chosen(TUTTI_SETTING_INTERFACES))
        TUTTI_TRY(tutti_ips_list(allowed, TUTTI_COUNT_OF(allowed), &count));
    tutti_ip routed = *ip;
    for (int i = count - 1; i >= 0; i--)
        if (IN6_IS_ADDR_V4MAPPED(&allowed[i]) == IN6_IS_ADDR_V4MAPPED(&anchor) || i == count - 1)
            *ip = allowed[i];
    for (int i = 0; i < count; i++)
        if (IN6_ARE_ADDR_EQUAL(&allowed[i], &routed))
            *ip = routed;
    if (IN6_IS_ADDR_UNSPECIFIED(ip))
        return TUTTI_FAIL(ncclSystemError,
                          "there is no route to %s. NCCL_SOCKET_IFNAME chooses the interface",
                          tutti_ip_describe(anchor).text);
    return ncclSuccess;
}

static const struct tutti_postal_address *address_of(void *remote, int peer)
{
    return &((struct tutti_remote *)remote)->contacts[peer].post;
}

static bool is_gone(void *remote, int peer)
{
    const struct tutti_team *team = ((struct tutti_remote *)remote)->team;
    const struct tutti_seat *seat = &team->control->seats[peer];
    return seat->absence || seat->state >= TUTTI_SEAT_DESTROYED || !tutti_team_is_running(team, peer);
}

static bool takes_no_data(void *remote, int peer)
{
    const struct tutti_seat *seat = &((struct tutti_remote *)remote)->team->control->seats[peer];
    return seat->state == TUTTI_SEAT_REVOKED || seat->is_blamed || is_gone(remote, peer);
}

/* A peer's agent answers whatever its program does, so only a slow link makes this last. */
static bool may_yet_answer(const struct tutti_team *team, int peer, uint64_t waited_ns)
{
    uint64_t answered_ns = team->control->seats[peer].answered_ns;
    tutti_watch_ask(team, peer);
    return waited_ns < SILENCE_NS ||
           (answered_ns + SILENCE_NS > tutti_now_ns() && !tutti_team_is_overdue(team, waited_ns));
}

static bool is_worth_awaiting_for_data(void *remote, int peer, uint64_t waited_ns)
{
    const struct tutti_team *team = ((struct tutti_remote *)remote)->team;
    return waited_ns < HASTY_FAREWELL_NS ||
           (!tutti_team_is_interrupted(team) && !takes_no_data(remote, peer) &&
            may_yet_answer(team, peer, waited_ns));
}

/* Meetings go on after a revoke, at either end. */
static bool is_worth_awaiting_for_meetings(void *remote, int peer, uint64_t waited_ns)
{
    if (waited_ns < HASTY_FAREWELL_NS)
        return true;
    const struct tutti_team *team = ((struct tutti_remote *)remote)->team;
    if (tutti_team_is_interrupted(team) && tutti_remote_state(remote) != TUTTI_SEAT_REVOKED)
        return false;
    return !team->control->seats[peer].is_blamed && !is_gone(remote, peer) &&
           may_yet_answer(team, peer, waited_ns);
}

static ncclResult_t create(struct tutti_team *team)
{
    size_t ranks = (size_t)team->size;
    struct tutti_remote *remote = team->remote = calloc(1, sizeof *remote);
    if (!remote || !(remote->contacts = calloc(ranks, sizeof *remote->contacts)) ||
        !(remote->peers = calloc(ranks, sizeof *remote->peers)))
        return TUTTI_FAIL_ERRNO(ENOMEM, "keep the other machines' addresses");
    remote->team = team;
    return ncclSuccess;
}

/* Releases the post, and completes this rank's own contact. */
static ncclResult_t connect_to(struct tutti_remote *remote, struct tutti_post *post)
{
    const struct tutti_team *team = remote->team;
    struct tutti_contact *own = &remote->contacts[team->rank];
    struct tutti_wire_owner owner = {
        team->rank,    team->size, tutti_team_key_label(&team->key), remote->network,
        own->agent.ip, remote,     .address_of = address_of
    };
    owner.is_gone = is_gone, owner.is_worth_awaiting = is_worth_awaiting_for_meetings;
    remote->meetings = tutti_wire_open(owner, post);
    owner.name = ~owner.name;
    owner.is_gone = takes_no_data, owner.is_worth_awaiting = is_worth_awaiting_for_data;
    owner.write_farewell = tutti_watch_write_farewell, owner.heard_farewell = tutti_watch_hear_farewell;
    remote->wire = tutti_wire_open(owner, post);
    tutti_post_release(post);
    if (!remote->meetings || !remote->wire)
        return TUTTI_FAIL_ERRNO(ENOMEM, "keep track of the other machines");

    tutti_lock(TUTTI_LOCK_AGENT);
    int error = tutti_watch_start(remote);
    own->agent.port = tutti_agent_port();
    tutti_unlock(TUTTI_LOCK_AGENT);
    if ((remote->is_watching = !error))
        enrol(remote);
    return error ? TUTTI_FAIL_ERRNO(error, "listen for the other machines") : ncclSuccess;
}

static ncclResult_t open_own_post(struct tutti_team *team)
{
    TUTTI_TRY(create(team));
    struct tutti_contact *own = &team->remote->contacts[team->rank];
    TUTTI_TRY(choose_ip(team, &own->agent.ip));
    /* Rank 0's random numbers keep the secret unknown even where the key comes from an address. */
    const struct tutti_member *first = tutti_team_member(team, 0);
    uint64_t secret[2] = { team->key.secret[0] ^ first->process, team->key.secret[1] ^ first->machine };
    struct tutti_post *post;
    TUTTI_TRY(tutti_network_choose(&team->remote->network));
    TUTTI_TRY(tutti_post_open(team->remote->network,
                              (struct tutti_endpoint_place){ own->agent.ip, team->rank, team->size }, secret,
                              &own->post.card, &post));
    return connect_to(team->remote, post);
}

static ncclResult_t share_parents_post(struct tutti_team *team)
{
    const struct tutti_remote *parent = team->lineage->parent->remote;
    TUTTI_TRY(create(team));
    team->remote->network = parent->network;
    for (int rank = 0; rank < team->size; rank++)
        team->remote->contacts[rank] = parent->contacts[team->lineage->ranks[rank]];
    struct tutti_post *post = tutti_wire_share_post(parent->meetings);
    return post ? connect_to(team->remote, post)
                : TUTTI_FAIL(ncclInvalidUsage, "its exit has closed the network");
}

static void announce_ready(struct tutti_team *team)
{
    const struct tutti_contact *own = &team->remote->contacts[team->rank];
    team->remote->is_ready = true;
    if (tutti_info_enabled(TUTTI_SUBSYS_INIT))
        tutti_info(TUTTI_SUBSYS_INIT, "rank %d is on one of %d machines, at %s, over %s", team->rank,
                   team->machines.count, tutti_ip_describe(own->agent.ip).text,
                   tutti_network_describe(&own->post.card).text);
}

ncclResult_t tutti_remote_open(struct tutti_team *team)
{
    ncclResult_t result = open_own_post(team);
    if (result != ncclSuccess)
        return tutti_team_agree(team, result);
    struct tutti_contact *contacts = team->remote->contacts;
    TUTTI_TRY(tutti_team_gather(team, &contacts[team->rank], sizeof *contacts, contacts));
    const struct tutti_endpoint_card *own = &contacts[team->rank].post.card;
    for (int rank = 0; rank < team->size; rank++) {
        contacts[rank].post.number = rank;
        if (strncmp(contacts[rank].post.card.provider, own->provider, sizeof own->provider) != 0)
            return tutti_team_fail(
                team, ncclSystemError,
                "rank %d has %s, but rank %d has %s. FI_PROVIDER or NCCL_NET=Socket chooses one", rank,
                tutti_network_describe(&contacts[rank].post.card).text, team->rank,
                tutti_network_describe(own).text);
    }
    announce_ready(team);
    return ncclSuccess;
}

ncclResult_t tutti_remote_inherit(struct tutti_team *team)
{
    ncclResult_t result = share_parents_post(team);
    if (result != ncclSuccess)
        return tutti_team_agree(team, result);
    announce_ready(team);
    return ncclSuccess;
}

void tutti_remote_stop(struct tutti_remote *remote)
{
    stop_wires(remote, false);
}

void tutti_remote_vacate(struct tutti_remote *remote, enum tutti_seat_state state)
{
    remote->parting_state = remote->team->seat->state;
    remote->team->seat->state = state;
    if (remote->is_watching)
        stop_wires(remote, true);
    remote->parting_state = TUTTI_SEAT_EMPTY;
}

enum tutti_seat_state tutti_remote_state(const struct tutti_remote *remote)
{
    uint32_t state = remote->team->seat->state;
    uint32_t parting_state = remote->parting_state;
    return parting_state ? parting_state : state;
}

void tutti_remote_close(struct tutti_remote *remote)
{
    if (remote->is_watching) {
        withdraw(remote);
        tutti_lock(TUTTI_LOCK_AGENT);
        tutti_watch_tell(remote);
        tutti_service_end(&remote->service);
        tutti_unlock(TUTTI_LOCK_AGENT);
        tutti_agent_flush(HASTY_FAREWELL_NS);
    }
    if (remote->wire)
        tutti_wire_close(remote->wire);
    if (remote->meetings)
        tutti_wire_close(remote->meetings);
    free(remote->contacts);
    free(remote->peers);
    free(remote);
}

static void note_latest_call(const struct tutti_remote *remote, _Atomic uint64_t *calls)
{
    atomic_store_explicit(calls, tutti_history_length(remote->team, remote->team->rank),
                          memory_order_relaxed);
}

void tutti_remote_note_owed(struct tutti_remote *remote, int peer)
{
    note_latest_call(remote, &remote->peers[peer].owed_calls);
}

void tutti_remote_note_settled(struct tutti_remote *remote)
{
    note_latest_call(remote, &remote->settled_calls);
}

/* A call takes one entry at the most, and a run of empty ones, which never settle, takes two. */
bool tutti_remote_must_settle(const struct tutti_remote *remote)
{
    return tutti_history_length(remote->team, remote->team->rank) - remote->settled_calls >
           TUTTI_HISTORY_ENTRIES * 3 / 4;
}

/* A peer that has died or was stopped looks the same for a while, which only the watch can tell. That needs a
 * descriptor too. */
static bool is_fault_of_network(const struct tutti_team *team, int peer, int trouble)
{
    if (!tutti_error_is_shortage(trouble) &&
        (tutti_team_is_remote(team, peer) ? !tutti_watch_has_answered(team, peer) : trouble == EAGAIN))
        return false;
    struct tutti_remote_peer *known = &team->remote->peers[peer];
    uint64_t now_ns = tutti_now_ns();
    if (known->troubled_ns + DOUBT_NS / 2 < now_ns)
        known->troubled_since_ns = now_ns;
    known->troubled_ns = now_ns;
    return known->troubled_since_ns + DOUBT_NS <= now_ns;
}

bool tutti_remote_explain_trouble(const struct tutti_awaited *awaited, struct tutti_wire *wire,
                                  const struct tutti_parcel *parcel, uint64_t waited_ns,
                                  char text[TUTTI_MESSAGE_BYTES])
{
    const struct tutti_team *team = awaited->team;
    int peer = parcel->peer, trouble = tutti_wire_trouble(wire, parcel, waited_ns);
    if (!trouble || !is_fault_of_network(team, peer, trouble))
        return false;
    snprintf(text, TUTTI_MESSAGE_BYTES, "%s could not carry %s between rank %d and rank %d at %s: %s",
             tutti_network_describe(&team->remote->contacts[peer].post.card).text,
             tutti_signature_describe(awaited->call).text, team->rank, peer,
             tutti_ip_describe(team->remote->contacts[peer].agent.ip).text,
             trouble == EAGAIN ? "no connection has opened" : team->remote->network->explain(trouble));
    return true;
}

ncclResult_t tutti_remote_require(const struct tutti_awaited *awaited, const struct tutti_parcel *parcel,
                                  uint64_t waited_ns, bool (*ended)(void *), void *context)
{
    struct tutti_team *team = awaited->team;
    if (team->remote->has_departed && !ended(context))
        return tutti_team_fail(team, ncclInvalidUsage,
                               "rank %d called %s after its exit had closed the network", team->rank,
                               tutti_signature_describe(awaited->call).text);
    TUTTI_TRY(tutti_team_require(awaited, parcel->peer, ended, context));
    char text[TUTTI_MESSAGE_BYTES];
    if (!tutti_remote_explain_trouble(awaited, team->remote->wire, parcel, waited_ns, text) || ended(context))
        return ncclSuccess;
    return tutti_team_fail(team, ncclSystemError, "%s", text);
}

struct probe {
    bool (*ended)(void *);
    void *context;
    const struct tutti_parcel *parcel;
    bool *has_ended;
};

static bool has_arrived(void *context)
{
    const struct probe *probe = context;
    *probe->has_ended = *probe->has_ended || probe->ended(probe->context);
    return *probe->has_ended || tutti_parcel_is_done(probe->parcel);
}

ncclResult_t tutti_remote_require_one(const struct tutti_awaited *awaited, const struct tutti_parcel *parcel,
                                      uint64_t waited_ns, bool (*ended)(void *), void *context,
                                      bool *has_ended)
{
    *has_ended = false;
    return tutti_remote_require(awaited, parcel, waited_ns, has_arrived,
                                &(struct probe){ ended, context, parcel, has_ended });
}
