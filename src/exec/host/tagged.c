#include "exec/host/tagged.h"

#include <stdlib.h>

#define SHORT_BYTES (64 * TUTTI_KIB)

enum purpose {
    WHOLE,  /* a short message */
    OFFER,  /* the count of a long one */
    ACCEPT, /* nothing: its receive has been posted */
    BODY    /* the long message itself */
};

union label {
    struct {
        uint64_t purpose : 2, type : 5, count : 24; /* only a short message's count */
        uint64_t is_valid : 1;
        uint64_t number : 32; /* the tag or, from the acceptance on, the serial number */
    };
    uint64_t word;
};

/* A ticket waits to put a message of one of the purposes, or for one of these. */
enum { UNMATCHED = BODY + 1, AWAITS_ACCEPT, AWAITS_BODY, TAKES };

/* A short message or an offer, as it is kept until its receive is posted. */
struct tutti_arrival {
    TAILQ_ENTRY(tutti_arrival) link;
    int peer;
    union label label;
    uint32_t serial;
    _Alignas(uint64_t) char data[];
};

struct tutti_correspondence {
    STAILQ_HEAD(, tutti_ticket) outgoing;
    size_t listeners; /* pending tickets that name this peer and need to hear from it */
    uint32_t offers_made, offers_heard;
    /* The message that is coming in, and the one place where it goes. */
    union label label;
    struct tutti_ticket *taker;
    struct tutti_arrival *arrival;
};

bool tutti_tagged_init(struct tutti_tagged *tagged, struct tutti_team *team, char *area, tutti_fold_fn copy,
                       size_t cached_bytes)
{
    tagged->team = team;
    TAILQ_INIT(&tagged->pending);
    TAILQ_INIT(&tagged->done);
    TAILQ_INIT(&tagged->early);
    TUTTI_ARENA_ZEROS(&team->arena, tagged->peers, team->size);
    for (int peer = 0; tagged->peers && peer < team->size; peer++)
        STAILQ_INIT(&tagged->peers[peer].outgoing);
    return tagged->peers && tutti_mail_init(&tagged->mail, team, area, copy, cached_bytes);
}

void tutti_tagged_free(struct tutti_tagged *tagged)
{
    for (struct tutti_arrival *arrival = TAILQ_FIRST(&tagged->early), *next; arrival; arrival = next) {
        next = TAILQ_NEXT(arrival, link);
        free(arrival);
    }
    for (int peer = 0; tagged->peers && peer < tagged->team->size; peer++)
        free(tagged->peers[peer].arrival);
}

/* ---- Steps ---- */

static size_t bytes_of(const struct tutti_transfer *transfer)
{
    return tutti_signature_block_bytes(transfer->signature);
}

static size_t *listeners_of(struct tutti_tagged *tagged, const struct tutti_transfer *transfer)
{
    int peer = transfer->signature.root;
    return peer == TUTTI_ANY_RANK ? &tagged->open_receives : &tagged->peers[peer].listeners;
}

static void enter_step(struct tutti_tagged *tagged, struct tutti_ticket *ticket, int step)
{
    ticket->transfer.step = step;
    tutti_ticket_refresh(ticket);
    if (step <= BODY)
        STAILQ_INSERT_TAIL(&tagged->peers[ticket->transfer.signature.root].outgoing, ticket,
                           transfer.outgoing);
}

static void finish(struct tutti_tagged *tagged, struct tutti_ticket *ticket)
{
    *listeners_of(tagged, &ticket->transfer) -= ticket->transfer.step != WHOLE;
    TAILQ_REMOVE(&tagged->pending, ticket, link);
    TAILQ_INSERT_TAIL(&tagged->done, ticket, link);
}

/* ---- Matching ---- */

static bool matches(const struct tutti_transfer *receive, int peer, union label label)
{
    return (uint32_t)receive->tag == label.number &&
           (receive->signature.root == peer || receive->signature.root == TUTTI_ANY_RANK);
}

/* The first that a message is meant for, or NULL. */
static struct tutti_ticket *find_ticket(const struct tutti_tagged *tagged, int step, int peer,
                                        union label label)
{
    for (struct tutti_ticket *ticket = TAILQ_FIRST(&tagged->pending); ticket;
         ticket = TAILQ_NEXT(ticket, link)) {
        const struct tutti_transfer *transfer = &ticket->transfer;
        if (transfer->step == step &&
            (step == UNMATCHED ? matches(transfer, peer, label)
                               : transfer->signature.root == peer && transfer->serial == label.number))
            return ticket;
    }
    return NULL;
}

/* Binds a receive to its sender. Returns false, with the team failed, if the two disagree. */
static bool pair(struct tutti_tagged *tagged, struct tutti_transfer *receive, int peer, union label label,
                 uint64_t count)
{
    struct tutti_team *team = tagged->team;
    --*listeners_of(tagged, receive);
    receive->signature.root = peer;
    ++*listeners_of(tagged, receive);
    if (count == receive->signature.count && label.type == receive->signature.type)
        return true;
    struct tutti_signature send = { count, team->rank, TUTTI_SEND, label.type, TUTTI_OP_TAGGED };
    tutti_team_fail_transfer(team, send, receive->signature);
    return false;
}

/* Frees the arrival. */
static void deliver(struct tutti_tagged *tagged, struct tutti_ticket *ticket, struct tutti_arrival *arrival)
{
    struct tutti_transfer *receive = &ticket->transfer;
    uint64_t count = arrival->label.count;
    if (arrival->label.purpose == OFFER)
        memcpy(&count, arrival->data, sizeof count);
    if (!pair(tagged, receive, arrival->peer, arrival->label, count)) {
        receive->step = TAKES; /* nothing else may match it */
    } else if (arrival->label.purpose == OFFER) {
        receive->serial = arrival->serial;
        enter_step(tagged, ticket, ACCEPT);
    } else {
        if (count)
            memcpy(receive->buffer, arrival->data, bytes_of(receive));
        finish(tagged, ticket);
    }
    free(arrival);
}

void tutti_tagged_post(struct tutti_tagged *tagged, struct tutti_ticket *ticket)
{
    struct tutti_transfer *transfer = &ticket->transfer;
    int step = transfer->signature.kind == TUTTI_RECV ? UNMATCHED
               : bytes_of(transfer) <= SHORT_BYTES    ? WHOLE
                                                      : OFFER;
    TAILQ_INSERT_TAIL(&tagged->pending, ticket, link);
    *listeners_of(tagged, transfer) += step != WHOLE;
    enter_step(tagged, ticket, step);
    if (step == OFFER)
        transfer->serial = tagged->peers[transfer->signature.root].offers_made++;
    struct tutti_arrival *arrival = step == UNMATCHED ? TAILQ_FIRST(&tagged->early) : NULL;
    while (arrival && !matches(transfer, arrival->peer, arrival->label))
        arrival = TAILQ_NEXT(arrival, link);
    if (arrival) {
        TAILQ_REMOVE(&tagged->early, arrival, link);
        deliver(tagged, ticket, arrival);
    }
}

/* ---- Outward. These and the next give TUTTI_DONE when the next message can start ---- */

static enum tutti_progress put(struct tutti_tagged *tagged, int peer)
{
    struct tutti_ticket *ticket = STAILQ_FIRST(&tagged->peers[peer].outgoing);
    if (!ticket)
        return TUTTI_STUCK;
    struct tutti_transfer *transfer = &ticket->transfer;
    enum purpose purpose = transfer->step;
    union label label = { { purpose, transfer->signature.type,
                            purpose == WHOLE ? transfer->signature.count : 0, true,
                            purpose < ACCEPT ? (uint32_t)transfer->tag : transfer->serial } };
    enum tutti_progress progress =
        purpose == OFFER
            ? tutti_mail_put(&tagged->mail, peer, label.word, &transfer->signature.count, sizeof(uint64_t))
            : tutti_mail_put(&tagged->mail, peer, label.word, transfer->buffer,
                             purpose == ACCEPT ? 0 : bytes_of(transfer));
    if (progress == TUTTI_MOVED)
        tutti_ticket_refresh(ticket);
    if (progress != TUTTI_DONE)
        return progress;
    STAILQ_REMOVE_HEAD(&tagged->peers[peer].outgoing, transfer.outgoing);
    if (purpose == OFFER || purpose == ACCEPT)
        enter_step(tagged, ticket, purpose == OFFER ? AWAITS_ACCEPT : AWAITS_BODY);
    else
        finish(tagged, ticket);
    return TUTTI_DONE;
}

/* ---- Inward ---- */

static size_t kept_bytes(union label label)
{
    return label.purpose == OFFER ? sizeof(uint64_t) : label.count * tutti_type_bytes(label.type);
}

/* Chooses where a message goes, or else fails the team. */
static void admit(struct tutti_tagged *tagged, int peer, union label label)
{
    static const int steps[] = { [WHOLE] = UNMATCHED, [ACCEPT] = AWAITS_ACCEPT, [BODY] = AWAITS_BODY };
    struct tutti_correspondence *with = &tagged->peers[peer];
    with->label = label;
    with->taker = label.purpose == OFFER ? NULL : find_ticket(tagged, steps[label.purpose], peer, label);
    if (with->taker) {
        enter_step(tagged, with->taker, TAKES);
        if (label.purpose == WHOLE && !pair(tagged, &with->taker->transfer, peer, label, label.count))
            with->taker = NULL;
        return;
    }
    if (!(with->arrival = malloc(sizeof *with->arrival + kept_bytes(label)))) {
        tutti_team_fail(tagged->team, ncclSystemError, "rank %d has no memory to keep a message from rank %d",
                        tagged->team->rank, peer);
        return;
    }
    *with->arrival = (struct tutti_arrival){ .peer = peer, .label = label, .serial = with->offers_heard };
    with->offers_heard += label.purpose == OFFER;
}

static enum tutti_progress take_into_ticket(struct tutti_tagged *tagged, int peer,
                                            struct tutti_ticket *ticket)
{
    struct tutti_correspondence *with = &tagged->peers[peer];
    bool is_acceptance = with->label.purpose == ACCEPT;
    enum tutti_progress progress =
        tutti_mail_take(&tagged->mail, peer, with->label.word, ticket->transfer.buffer,
                        is_acceptance ? 0 : bytes_of(&ticket->transfer));
    if (progress == TUTTI_MOVED)
        tutti_ticket_refresh(ticket);
    if (progress != TUTTI_DONE)
        return progress;
    with->taker = NULL;
    if (is_acceptance)
        enter_step(tagged, ticket, BODY);
    else
        finish(tagged, ticket);
    return TUTTI_DONE;
}

static enum tutti_progress take_into_arrival(struct tutti_tagged *tagged, int peer,
                                             struct tutti_arrival *arrival)
{
    enum tutti_progress progress =
        tutti_mail_take(&tagged->mail, peer, arrival->label.word, arrival->data, kept_bytes(arrival->label));
    if (progress != TUTTI_DONE)
        return progress;
    tagged->peers[peer].arrival = NULL;
    struct tutti_ticket *ticket = find_ticket(tagged, UNMATCHED, peer, arrival->label);
    if (ticket)
        deliver(tagged, ticket, arrival);
    else
        TAILQ_INSERT_TAIL(&tagged->early, arrival, link);
    return TUTTI_DONE;
}

static enum tutti_progress take(struct tutti_tagged *tagged, int peer)
{
    const struct tutti_correspondence *with = &tagged->peers[peer];
    if (!with->listeners && !tagged->open_receives)
        return TUTTI_STUCK;
    if (!with->taker && !with->arrival) {
        union label label = { .word = tutti_mail_peek(&tagged->mail, peer) };
        if (!label.is_valid)
            return TUTTI_STUCK;
        admit(tagged, peer, label);
    }
    return with->taker     ? take_into_ticket(tagged, peer, with->taker)
           : with->arrival ? take_into_arrival(tagged, peer, with->arrival)
                           : TUTTI_FAILED;
}

/* One message each way with each peer, so that a busy peer keeps no other waiting. */
bool tutti_tagged_advance(struct tutti_tagged *tagged)
{
    int ranks = tagged->team->size, peer = tagged->first_served;
    bool moved = false;
    for (int turn = 0; turn < ranks && !TAILQ_EMPTY(&tagged->pending); turn++) {
        enum tutti_progress taken = take(tagged, peer);
        if (taken == TUTTI_FAILED || (taken == TUTTI_DONE && tutti_team_is_interrupted(tagged->team)))
            return true;
        moved |= (put(tagged, peer) != TUTTI_STUCK) | (taken != TUTTI_STUCK);
        peer = peer + 1 < ranks ? peer + 1 : 0;
        if (taken == TUTTI_DONE)
            tagged->first_served = peer;
    }
    return moved;
}

/* ---- Failure ---- */

struct last_look {
    struct tutti_tagged *tagged;
    bool has_moved;
};

static bool gets_further(void *context)
{
    struct last_look *look = context;
    look->has_moved = look->has_moved || tutti_tagged_advance(look->tagged);
    return look->has_moved;
}

/* A receive from any rank waits for the first that is still there, and fails with the last. */
static int awaited_peer(const struct tutti_team *team, int peer)
{
    if (peer != TUTTI_ANY_RANK)
        return peer;
    for (int distance = 1; distance < team->size - 1; distance++)
        if (!tutti_team_departure(team, (team->rank + distance) % team->size))
            return (team->rank + distance) % team->size;
    return (team->rank + team->size - 1) % team->size;
}

bool tutti_tagged_examine(struct tutti_tagged *tagged, const struct tutti_ticket *ticket)
{
    struct tutti_team *team = tagged->team;
    struct tutti_signature signature = ticket->transfer.signature;
    struct tutti_awaited awaited = { team, awaited_peer(team, signature.root), signature };
    const struct tutti_parcel *parcel =
        tutti_mail_awaited(&tagged->mail, awaited.peer, ticket->transfer.step <= BODY);
    uint64_t waited_ns =
        ticket->timeout_ns ? tutti_team_short_of_timeout(team, ticket->awaited_ns) : ticket->awaited_ns;
    struct last_look look = { tagged, false };
    if (!parcel || tutti_remote_require(&awaited, parcel, waited_ns, gets_further, &look) == ncclSuccess)
        tutti_team_examine(&awaited, waited_ns, gets_further, &look);
    if (awaited.peer == team->rank && tutti_team_is_overdue(team, waited_ns) && !gets_further(&look))
        tutti_team_fail(team, ncclRemoteError, "rank %d has waited %.1f s for itself, in %s. %s has passed",
                        team->rank, (double)waited_ns / 1e9, tutti_signature_describe(signature).text,
                        tutti_team_timeout_name(team));
    return !look.has_moved;
}

void tutti_tagged_abandon(struct tutti_tagged *tagged)
{
    if (tagged->team->remote && !TAILQ_EMPTY(&tagged->pending))
        tutti_remote_stop(tagged->team->remote);
    for (int peer = 0; peer < tagged->team->size; peer++) {
        STAILQ_INIT(&tagged->peers[peer].outgoing);
        tagged->peers[peer].taker = NULL;
    }
    TAILQ_CONCAT(&tagged->done, &tagged->pending, link);
}
