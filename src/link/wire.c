#include "link/wire.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/yield.h"

enum { POLLED_AT_ONCE = 32 };

/* How long a farewell's answer is offered to a provider that has no room for it. */
static const uint64_t ANSWER_NS = 5 * TUTTI_SECOND_NS;
/* A peer that has died shows as an error of libfabric too, and the watch needs a moment to say so. */
static const uint64_t ERROR_NS = 3 * TUTTI_SECOND_NS, CONNECTING_NS = 20 * TUTTI_SECOND_NS;

/* A request's text is the card of the endpoint that awaits the freight. A farewell's label counts the freight
 * that came before it. */
enum purpose { DATA, REQUEST, FAREWELL, FAREWELL_HEARD };
/* What a parcel waits for. */
enum step { TO_POST_LETTER, TO_POST_REQUEST, TO_START_FREIGHT, FOR_LETTER, FOR_COMPLETION };

/* One that came before its parcel was started. */
struct early_letter {
    struct early_letter *next;
    struct tutti_envelope envelope;
    char text[];
};

struct correspondent {
    bool is_known, takes_freight, has_left, is_owed_answer, is_told, has_answered;
    uint64_t shipped, landed, due; /* long parcels: sent to it, received, and announced in its farewell */
    uint64_t answerable_ns;
    struct tutti_parcel *waiting; /* for a letter of its */
    struct early_letter *early, *last_early;
};

struct tutti_wire {
    struct tutti_drawer drawer;
    pthread_mutex_t mutex;
    struct tutti_wire_owner owner;
    struct tutti_fabric *freight; /* the endpoint for long parcels, or NULL */
    struct tutti_fabric_card freight_card;
    /* Those that the provider had no room for, and that are the provider's. */
    struct tutti_parcel *stalled, *moving;
    int answers_owed;
    struct correspondent peers[];
};

static void push(struct tutti_parcel **list, struct tutti_parcel *parcel)
{
    while (*list)
        list = &(*list)->next;
    parcel->next = NULL;
    *list = parcel;
}

static bool unlink_parcel(struct tutti_parcel **link, const struct tutti_parcel *parcel)
{
    while (*link && *link != parcel)
        link = &(*link)->next;
    if (!*link)
        return false;
    *link = parcel->next;
    return true;
}

static void finish(struct tutti_parcel *parcel)
{
    if (parcel->is_copy)
        free(parcel);
    else
        atomic_store_explicit(&parcel->is_done, true, memory_order_release);
}

static bool is_short(const struct tutti_parcel *parcel)
{
    return parcel->room_bytes <= TUTTI_LETTER_BYTES;
}

static bool is_halted(const struct tutti_wire *wire)
{
    return !wire->drawer.post;
}

/* ---- Freight ---- */

/* A failure is logged, so it is not tried twice for a peer. */
static bool has_freight_endpoint(struct tutti_wire *wire, int peer)
{
    if (!wire->freight && !wire->drawer.errors[peer] &&
        tutti_fabric_open(wire->owner.ip, wire->owner.ranks, &wire->freight_card, &wire->freight) !=
            ncclSuccess)
        tutti_drawer_note_error(&wire->drawer, peer, ENODEV);
    return wire->freight;
}

/* Returns whether the provider has taken it. A connection opens with the first to a peer. */
static bool start_freight(struct tutti_wire *wire, struct tutti_parcel *parcel)
{
    struct correspondent *peer = &wire->peers[parcel->peer];
    if (parcel->sends ? !peer->takes_freight : !has_freight_endpoint(wire, parcel->peer))
        return false;
    struct tutti_fabric_op *op = &parcel->op;
    *op = (struct tutti_fabric_op){ .buffer = parcel->data,
                                    parcel->sends ? parcel->bytes : parcel->room_bytes,
                                    parcel->tag,
                                    parcel->peer,
                                    parcel->sends,
                                    .is_tagged = true };
    int error = op->bytes ? tutti_fabric_register(wire->freight, op->buffer, op->bytes, &op->region) : 0;
    if (!error && !(error = tutti_fabric_start(wire->freight, op)))
        return true;
    if (error != EAGAIN)
        tutti_drawer_note_error(&wire->drawer, parcel->peer, error);
    else if (!parcel->started_ns)
        parcel->started_ns = tutti_now_ns();
    tutti_fabric_release(op->region);
    op->region = NULL;
    return false;
}

static void hear_request(struct tutti_wire *wire, const struct tutti_envelope *envelope, const char *text)
{
    struct correspondent *peer = &wire->peers[envelope->sender];
    struct tutti_fabric_card card;
    if (peer->takes_freight || envelope->bytes != sizeof card ||
        !has_freight_endpoint(wire, envelope->sender))
        return;
    memcpy(&card, text, sizeof card);
    int error = tutti_fabric_introduce(wire->freight, envelope->sender, &card);
    if (!(peer->takes_freight = !error))
        tutti_drawer_note_error(&wire->drawer, envelope->sender, error);
}

static bool poll_freight(struct tutti_wire *wire)
{
    struct tutti_fabric_op *done[POLLED_AT_ONCE];
    int count = tutti_fabric_poll(wire->freight, done, POLLED_AT_ONCE);
    for (int i = 0; i < count; i++) {
        struct tutti_parcel *parcel =
            (struct tutti_parcel *)((char *)done[i] - offsetof(struct tutti_parcel, op));
        struct correspondent *peer = &wire->peers[parcel->peer];
        if (!unlink_parcel(&wire->moving, parcel))
            unlink_parcel(&wire->stalled, parcel);
        tutti_fabric_release(parcel->op.region);
        parcel->bytes = parcel->op.bytes;
        if (parcel->op.error) {
            tutti_drawer_note_error(&wire->drawer, parcel->peer, parcel->op.error);
        } else {
            ++*(parcel->sends ? &peer->shipped : &peer->landed);
            finish(parcel);
        }
    }
    return count > 0;
}

/* ---- Outward ---- */

static bool post(struct tutti_wire *wire, int peer, struct tutti_envelope envelope, const void *text,
                 atomic_bool *has_gone)
{
    envelope.sender = wire->owner.rank;
    bool is_taken = tutti_drawer_send(&wire->drawer, peer, wire->owner.address_of(wire->owner.context, peer),
                                      envelope, text, has_gone);
    wire->peers[peer].is_known |= is_taken;
    return is_taken;
}

/* Takes a parcel that is in no list as far as it can go. */
static void advance(struct tutti_wire *wire, struct tutti_parcel *parcel)
{
    if (parcel->step == TO_POST_LETTER) {
        bool is_note = parcel->bytes <= TUTTI_NOTE_BYTES;
        struct tutti_envelope envelope = { parcel->tag, parcel->label, DATA, .bytes = parcel->bytes };
        if (post(wire, parcel->peer, envelope, parcel->data, is_note ? NULL : &parcel->is_done)) {
            if (is_note)
                finish(parcel);
            return;
        }
    }
    if (parcel->step == TO_START_FREIGHT && start_freight(wire, parcel))
        parcel->step = parcel->sends ? FOR_COMPLETION : TO_POST_REQUEST;
    struct tutti_envelope request = { parcel->tag, .purpose = REQUEST, .bytes = sizeof wire->freight_card };
    if (parcel->step == TO_POST_REQUEST && post(wire, parcel->peer, request, &wire->freight_card, NULL))
        parcel->step = FOR_COMPLETION;
    push(parcel->step == FOR_COMPLETION ? &wire->moving : &wire->stalled, parcel);
}

static void retry_stalled(struct tutti_wire *wire)
{
    struct tutti_parcel *parcel = wire->stalled;
    wire->stalled = NULL;
    for (struct tutti_parcel *next; parcel; parcel = next) {
        next = parcel->next;
        advance(wire, parcel);
    }
}

/* ---- Inward ---- */

static bool matches(const struct tutti_parcel *parcel, const struct tutti_envelope *envelope)
{
    return parcel->tag == envelope->tag && parcel->sends == (envelope->purpose == REQUEST);
}

static void hand_over(struct tutti_wire *wire, struct tutti_parcel *parcel,
                      const struct tutti_envelope *envelope, const char *text)
{
    if (parcel->sends) {
        hear_request(wire, envelope, text);
        parcel->step = TO_START_FREIGHT;
        advance(wire, parcel);
        return;
    }
    parcel->label = envelope->label;
    parcel->bytes = envelope->bytes;
    if (envelope->bytes && envelope->bytes <= parcel->room_bytes)
        memcpy(parcel->data, text, envelope->bytes);
    finish(parcel);
}

static void deliver(struct tutti_wire *wire, const struct tutti_envelope *envelope, const char *text)
{
    struct correspondent *peer = &wire->peers[envelope->sender];
    struct tutti_parcel **link = &peer->waiting;
    while (*link && !matches(*link, envelope))
        link = &(*link)->next;
    struct tutti_parcel *parcel = *link;
    if (parcel) {
        *link = parcel->next;
        hand_over(wire, parcel, envelope, text);
        return;
    }
    struct early_letter *letter = malloc(sizeof *letter + envelope->bytes);
    if (!letter) {
        tutti_drawer_note_error(&wire->drawer, envelope->sender, ENOMEM);
        return;
    }
    *letter = (struct early_letter){ NULL, *envelope };
    memcpy(letter->text, text, envelope->bytes);
    *(peer->early ? &peer->last_early->next : &peer->early) = letter;
    peer->last_early = letter;
}

static void await_letter(struct tutti_wire *wire, struct tutti_parcel *parcel)
{
    struct correspondent *peer = &wire->peers[parcel->peer];
    struct early_letter *letter = peer->early, *previous = NULL;
    for (; letter && !matches(parcel, &letter->envelope); letter = letter->next)
        previous = letter;
    if (!letter) {
        push(&peer->waiting, parcel);
        return;
    }
    if (!(*(previous ? &previous->next : &peer->early) = letter->next))
        peer->last_early = previous;
    hand_over(wire, parcel, &letter->envelope, letter->text);
    free(letter);
}

/* One that has had this rank's own farewell needs no answer. */
static void hear_farewell(struct tutti_wire *wire, const struct tutti_envelope *envelope, const char *text)
{
    struct correspondent *peer = &wire->peers[envelope->sender];
    if (wire->owner.heard_farewell)
        wire->owner.heard_farewell(wire->owner.context, envelope->sender, text, envelope->bytes);
    peer->due = envelope->label;
    if (!peer->has_left && !peer->is_told) {
        peer->is_owed_answer = true;
        wire->answers_owed++;
    }
    peer->has_left = true;
}

static void open_letter(struct tutti_drawer *drawer, const struct tutti_envelope *envelope, const char *text)
{
    struct tutti_wire *wire = (struct tutti_wire *)drawer;
    wire->peers[envelope->sender].is_known = true;
    if (envelope->purpose == FAREWELL)
        hear_farewell(wire, envelope, text);
    else if (envelope->purpose == FAREWELL_HEARD)
        wire->peers[envelope->sender].has_answered = true;
    else
        deliver(wire, envelope, text);
}

/* ---- Progress ---- */

/* A farewell can overtake freight, which its answer then has to wait for. */
static void answer_farewells(struct tutti_wire *wire)
{
    for (int rank = 0; rank < wire->owner.ranks; rank++) {
        struct correspondent *peer = &wire->peers[rank];
        if (!peer->is_owed_answer || (peer->landed < peer->due && !wire->drawer.errors[rank]))
            continue;
        peer->answerable_ns = peer->answerable_ns ? peer->answerable_ns : tutti_now_ns();
        if (post(wire, rank, (struct tutti_envelope){ .purpose = FAREWELL_HEARD }, NULL, NULL) ||
            wire->drawer.errors[rank] || tutti_now_ns() > peer->answerable_ns + ANSWER_NS) {
            peer->is_owed_answer = false;
            wire->answers_owed--;
        }
    }
}

static bool poll_locked(struct tutti_wire *wire)
{
    if (is_halted(wire))
        return false;
    bool has_moved = tutti_drawer_poll(&wire->drawer);
    if (wire->freight)
        has_moved |= poll_freight(wire);
    if (wire->answers_owed)
        answer_farewells(wire);
    retry_stalled(wire);
    return has_moved;
}

bool tutti_wire_poll(struct tutti_wire *wire)
{
    if (pthread_mutex_trylock(&wire->mutex) != 0)
        return false;
    bool has_moved = poll_locked(wire);
    pthread_mutex_unlock(&wire->mutex);
    return has_moved;
}

void tutti_wire_start(struct tutti_wire *wire, struct tutti_parcel *parcel)
{
    atomic_store_explicit(&parcel->is_done, false, memory_order_relaxed);
    parcel->step = parcel->sends != is_short(parcel) ? FOR_LETTER
                   : parcel->sends                   ? TO_POST_LETTER
                                                     : TO_START_FREIGHT;
    parcel->op.region = NULL;
    parcel->is_copy = false;
    parcel->started_ns = 0;
    pthread_mutex_lock(&wire->mutex);
    if (!is_halted(wire))
        (parcel->step == FOR_LETTER ? await_letter : advance)(wire, parcel);
    pthread_mutex_unlock(&wire->mutex);
}

void tutti_wire_dispatch(struct tutti_wire *wire, int peer, uint64_t tag, const void *data, size_t bytes)
{
    pthread_mutex_lock(&wire->mutex);
    struct tutti_parcel *parcel = is_halted(wire) ? NULL : malloc(sizeof *parcel + bytes);
    if (parcel) {
        *parcel = (struct tutti_parcel){ peer,
                                         tag,
                                         bytes,
                                         bytes,
                                         .sends = true,
                                         memcpy(parcel + 1, data, bytes),
                                         .step = TO_POST_LETTER,
                                         .is_copy = true };
        advance(wire, parcel);
    }
    pthread_mutex_unlock(&wire->mutex);
}

void tutti_wire_withdraw(struct tutti_wire *wire, struct tutti_parcel *parcel)
{
    pthread_mutex_lock(&wire->mutex);
    if (!is_halted(wire))
        unlink_parcel(parcel->sends ? &wire->stalled : &wire->peers[parcel->peer].waiting, parcel);
    pthread_mutex_unlock(&wire->mutex);
}

int tutti_wire_trouble(struct tutti_wire *wire, const struct tutti_parcel *parcel, uint64_t waited_ns)
{
    const struct correspondent *peer = &wire->peers[parcel->peer];
    pthread_mutex_lock(&wire->mutex);
    int error = is_halted(wire) ? ESHUTDOWN : wire->drawer.errors[parcel->peer];
    bool freight_is_stuck = parcel->step == TO_START_FREIGHT && !peer->shipped && parcel->started_ns &&
                            tutti_now_ns() - parcel->started_ns >= CONNECTING_NS;
    bool is_unconnected = peer->is_known ? freight_is_stuck : parcel->step != FOR_LETTER;
    pthread_mutex_unlock(&wire->mutex);
    if (error)
        return waited_ns >= ERROR_NS ? error : 0;
    return is_unconnected && waited_ns >= CONNECTING_NS ? EAGAIN : 0;
}

/* ---- Its life ---- */

struct tutti_wire *tutti_wire_open(struct tutti_wire_owner owner, struct tutti_post *post)
{
    size_t ranks = (size_t)owner.ranks;
    struct tutti_wire *wire = calloc(1, sizeof *wire + ranks * (sizeof *wire->peers + sizeof(atomic_int)));
    if (!wire)
        return NULL;
    wire->drawer = (struct tutti_drawer){ owner.name, owner.ranks, (atomic_int *)(wire->peers + ranks),
                                          .open_letter = open_letter };
    pthread_mutex_init(&wire->mutex, NULL);
    wire->owner = owner;
    tutti_drawer_attach(&wire->drawer, post);
    return wire;
}

struct tutti_post *tutti_wire_share_post(struct tutti_wire *wire)
{
    pthread_mutex_lock(&wire->mutex);
    struct tutti_post *post = wire->drawer.post;
    if (post)
        tutti_post_retain(post);
    pthread_mutex_unlock(&wire->mutex);
    return post;
}

/* Returns whether any peer has yet to answer. */
static bool bid_farewell(struct tutti_wire *wire, uint64_t waited_ns)
{
    const struct tutti_wire_owner *owner = &wire->owner;
    bool is_waiting = false;
    for (int rank = 0; rank < owner->ranks; rank++) {
        struct correspondent *peer = &wire->peers[rank];
        if (!peer->is_known || (peer->has_left && !peer->is_owed_answer) || peer->has_answered ||
            wire->drawer.errors[rank] || (!peer->is_told && owner->is_gone(owner->context, rank)))
            continue;
        is_waiting |= !peer->has_left && owner->is_worth_awaiting(owner->context, rank, waited_ns);
        if (peer->is_told)
            continue;
        _Alignas(uint64_t) char text[TUTTI_FAREWELL_BYTES];
        size_t bytes = owner->write_farewell ? owner->write_farewell(owner->context, rank, text) : 0;
        peer->is_told = post(
            wire, rank, (struct tutti_envelope){ 0, peer->shipped, FAREWELL, .bytes = bytes }, text, NULL);
    }
    return is_waiting;
}

void tutti_wire_depart(struct tutti_wire *wire)
{
    for (uint64_t started_ns = tutti_now_ns();; tutti_poll_pause(tutti_now_ns() - started_ns)) {
        pthread_mutex_lock(&wire->mutex);
        poll_locked(wire);
        bool is_waiting = !is_halted(wire) && bid_farewell(wire, tutti_now_ns() - started_ns);
        pthread_mutex_unlock(&wire->mutex);
        if (!is_waiting)
            return;
    }
}

void tutti_wire_halt(struct tutti_wire *wire)
{
    pthread_mutex_lock(&wire->mutex);
    if (wire->freight)
        tutti_fabric_halt(wire->freight);
    struct tutti_parcel *const lists[] = { wire->stalled, wire->moving };
    for (size_t i = 0; i < TUTTI_COUNT_OF(lists); i++) {
        for (struct tutti_parcel *parcel = lists[i], *next; parcel; parcel = next) {
            next = parcel->next;
            tutti_fabric_release(parcel->op.region);
            if (parcel->is_copy)
                free(parcel);
        }
    }
    wire->stalled = wire->moving = NULL;
    if (!is_halted(wire))
        tutti_drawer_detach(&wire->drawer);
    pthread_mutex_unlock(&wire->mutex);
}

void tutti_wire_close(struct tutti_wire *wire)
{
    tutti_wire_halt(wire);
    if (wire->freight)
        tutti_fabric_close(wire->freight);
    for (int rank = 0; rank < wire->owner.ranks; rank++) {
        for (struct early_letter *letter = wire->peers[rank].early, *next; letter; letter = next) {
            next = letter->next;
            free(letter);
        }
    }
    free(wire);
}
