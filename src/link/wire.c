/* wire.c: starting parcels, and matching letters with them. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "link/wire_parts.h"

static const uint64_t CONNECTING_NS = 20 * TUTTI_SECOND_NS;

void tutti_wire_finish(struct tutti_wire *wire, struct tutti_parcel *parcel)
{
    wire->peers[parcel->peer].copies -= parcel->is_copy;
    if (parcel->is_copy)
        free(parcel);
    else
        atomic_store_explicit(&parcel->is_done, true, memory_order_release);
}

struct tutti_parcel *tutti_wire_make_copy(struct tutti_wire *wire, int peer, size_t room_bytes,
                                          enum tutti_parcel_step step)
{
    struct tutti_parcel *copy = malloc(sizeof *copy + room_bytes);
    if (!copy)
        return NULL;
    *copy = (struct tutti_parcel){ peer,         .room_bytes = room_bytes, .sends = true, (char *)(copy + 1),
                                   .step = step, .is_copy = true };
    wire->peers[peer].copies++;
    return copy;
}

static bool is_short(const struct tutti_parcel *parcel)
{
    return parcel->room_bytes <= TUTTI_LETTER_BYTES;
}

static bool is_tallied(const struct tutti_envelope *envelope)
{
    return envelope->purpose < TUTTI_LETTER_FAREWELL;
}

/* ---- Outward ---- */

bool tutti_wire_post(struct tutti_wire *wire, int peer, struct tutti_envelope envelope, const void *text,
                     atomic_bool *has_gone)
{
    envelope.sender = wire->owner.rank;
    bool is_taken = tutti_drawer_send(&wire->drawer, peer, wire->owner.address_of(wire->owner.context, peer),
                                      envelope, text, has_gone);
    wire->peers[peer].is_known |= is_taken;
    wire->peers[peer].sent.letters += is_taken && is_tallied(&envelope);
    return is_taken;
}

/* Of a letter that the endpoint has refused. */
static bool is_dispatched_in_vain(const struct tutti_wire *wire, const struct tutti_parcel *parcel)
{
    return parcel->is_copy && parcel->step == TUTTI_TO_POST_LETTER &&
           wire->owner.is_gone(wire->owner.context, parcel->peer);
}

/* Takes a parcel that is in no list as far as it can go. */
static void advance(struct tutti_wire *wire, struct tutti_parcel *parcel)
{
    if (parcel->step <= TUTTI_TO_POST_BUNDLE) {
        bool is_note = parcel->bytes <= TUTTI_NOTE_BYTES;
        struct tutti_envelope envelope = { parcel->tag, parcel->label,
                                           parcel->step == TUTTI_TO_POST_BUNDLE ? TUTTI_LETTER_BUNDLE
                                                                                : TUTTI_LETTER_DATA,
                                           .bytes = parcel->bytes };
        if (tutti_wire_post(wire, parcel->peer, envelope, parcel->data, is_note ? NULL : &parcel->is_done) ||
            is_dispatched_in_vain(wire, parcel)) {
            if (is_note)
                tutti_wire_finish(wire, parcel);
            return;
        }
    }
    if (parcel->step == TUTTI_TO_START_FREIGHT && tutti_freight_start(wire, parcel))
        parcel->step = parcel->sends ? TUTTI_FOR_COMPLETION : TUTTI_TO_POST_REQUEST;
    struct tutti_envelope request = { parcel->tag, .purpose = TUTTI_LETTER_REQUEST,
                                      .bytes = sizeof wire->freight_card };
    if (parcel->step == TUTTI_TO_POST_REQUEST &&
        tutti_wire_post(wire, parcel->peer, request, &wire->freight_card, NULL))
        parcel->step = TUTTI_FOR_COMPLETION;
    tutti_parcels_push(parcel->step == TUTTI_FOR_COMPLETION ? &wire->moving : &wire->stalled, parcel);
}

void tutti_wire_advance_all(struct tutti_wire *wire, struct tutti_parcel **list)
{
    struct tutti_parcel *parcel = *list;
    *list = NULL;
    for (struct tutti_parcel *next; parcel; parcel = next) {
        next = parcel->next;
        if (wire->peers[parcel->peer].bundle == parcel)
            wire->peers[parcel->peer].bundle = NULL;
        advance(wire, parcel);
    }
}

/* ---- Inward ---- */

static bool matches(const struct tutti_parcel *parcel, const struct tutti_envelope *envelope)
{
    return parcel->tag == envelope->tag && parcel->sends == (envelope->purpose == TUTTI_LETTER_REQUEST);
}

static void hand_over(struct tutti_wire *wire, struct tutti_parcel *parcel,
                      const struct tutti_envelope *envelope, const char *text)
{
    if (parcel->sends) {
        tutti_freight_hear_request(wire, envelope, text);
        parcel->step = TUTTI_TO_START_FREIGHT;
        advance(wire, parcel);
        return;
    }
    parcel->label = envelope->label;
    parcel->bytes = envelope->bytes;
    if (envelope->bytes && envelope->bytes <= parcel->room_bytes)
        memcpy(parcel->data, text, envelope->bytes);
    tutti_wire_finish(wire, parcel);
}

void tutti_wire_deliver(struct tutti_wire *wire, const struct tutti_envelope *envelope, const char *text)
{
    struct tutti_correspondent *peer = &wire->peers[envelope->sender];
    struct tutti_parcel **link = &peer->waiting;
    while (*link && !matches(*link, envelope))
        link = &(*link)->next;
    struct tutti_parcel *parcel = *link;
    if (parcel) {
        *link = parcel->next;
        hand_over(wire, parcel, envelope, text);
        return;
    }
    struct tutti_kept_letter *letter = tutti_drawer_keep(&wire->drawer, envelope, text);
    if (!letter)
        return;
    *(peer->early ? &peer->last_early->next : &peer->early) = letter;
    peer->last_early = letter;
}

static void await_letter(struct tutti_wire *wire, struct tutti_parcel *parcel)
{
    struct tutti_correspondent *peer = &wire->peers[parcel->peer];
    struct tutti_kept_letter *letter = peer->early, *previous = NULL;
    for (; letter && !matches(parcel, &letter->envelope); letter = letter->next)
        previous = letter;
    if (!letter) {
        tutti_parcels_push(&peer->waiting, parcel);
        return;
    }
    if (!(*(previous ? &previous->next : &peer->early) = letter->next))
        peer->last_early = previous;
    hand_over(wire, parcel, &letter->envelope, letter->text);
    free(letter);
}

static void open_letter(struct tutti_drawer *drawer, const struct tutti_envelope *envelope, const char *text)
{
    struct tutti_wire *wire = (struct tutti_wire *)drawer;
    wire->peers[envelope->sender].is_known = true;
    wire->peers[envelope->sender].received.letters += is_tallied(envelope);
    if (envelope->purpose == TUTTI_LETTER_FAREWELL)
        tutti_farewell_hear(wire, envelope, text);
    else if (envelope->purpose == TUTTI_LETTER_FAREWELL_HEARD)
        wire->peers[envelope->sender].has_answered = true;
    else if (envelope->purpose == TUTTI_LETTER_BUNDLE)
        tutti_bundle_open(wire, envelope->sender, text, envelope->bytes);
    else
        tutti_wire_deliver(wire, envelope, text);
}

/* ---- Progress ---- */

bool tutti_wire_poll_locked(struct tutti_wire *wire)
{
    if (tutti_wire_is_halted(wire))
        return false;
    tutti_wire_advance_all(wire, &wire->bundles);
    bool has_moved = tutti_drawer_poll(&wire->drawer, wire->stalled);
    if (wire->freight)
        has_moved |= tutti_freight_poll(wire);
    if (wire->answers_owed)
        tutti_farewells_answer(wire);
    tutti_wire_advance_all(wire, &wire->stalled);
    return has_moved;
}

bool tutti_wire_poll(struct tutti_wire *wire)
{
    if (pthread_mutex_trylock(&wire->mutex) != 0)
        return false;
    bool has_moved = tutti_wire_poll_locked(wire);
    pthread_mutex_unlock(&wire->mutex);
    return has_moved;
}

void tutti_wire_start(struct tutti_wire *wire, struct tutti_parcel *parcel)
{
    atomic_store_explicit(&parcel->is_done, false, memory_order_relaxed);
    parcel->step = parcel->sends != is_short(parcel) ? TUTTI_FOR_LETTER
                   : parcel->sends                   ? TUTTI_TO_POST_LETTER
                                                     : TUTTI_TO_START_FREIGHT;
    parcel->op.region = NULL;
    parcel->is_copy = false;
    parcel->started_ns = 0;
    pthread_mutex_lock(&wire->mutex);
    if (!tutti_wire_is_halted(wire) &&
        !(wire->holders && parcel->step == TUTTI_TO_POST_LETTER && tutti_bundle_add(wire, parcel)))
        (parcel->step == TUTTI_FOR_LETTER ? await_letter : advance)(wire, parcel);
    pthread_mutex_unlock(&wire->mutex);
}

bool tutti_wire_dispatch(struct tutti_wire *wire, const struct tutti_parcel *parcel)
{
    pthread_mutex_lock(&wire->mutex);
    struct tutti_parcel *copy =
        tutti_wire_is_halted(wire)
            ? NULL
            : tutti_wire_make_copy(wire, parcel->peer, parcel->bytes, TUTTI_TO_POST_LETTER);
    if (copy) {
        copy->tag = parcel->tag, copy->label = parcel->label;
        memcpy(copy->data, parcel->data, copy->bytes = parcel->bytes);
        advance(wire, copy);
    }
    bool is_over = !wire->peers[parcel->peer].copies;
    pthread_mutex_unlock(&wire->mutex);
    return is_over;
}

void tutti_wire_discard(struct tutti_wire *wire, uint64_t last_label)
{
    pthread_mutex_lock(&wire->mutex);
    for (struct tutti_correspondent *peer = wire->peers; peer < wire->peers + wire->owner.ranks; peer++) {
        for (struct tutti_kept_letter **link = &peer->early, *letter; (letter = *link);) {
            if (letter->envelope.label > last_label) {
                peer->last_early = letter;
                link = &letter->next;
            } else {
                *link = letter->next;
                free(letter);
            }
        }
    }
    pthread_mutex_unlock(&wire->mutex);
}

void tutti_wire_withdraw(struct tutti_wire *wire, struct tutti_parcel *parcel)
{
    pthread_mutex_lock(&wire->mutex);
    if (!tutti_wire_is_halted(wire))
        tutti_parcels_remove(parcel->sends ? &wire->stalled : &wire->peers[parcel->peer].waiting, parcel);
    pthread_mutex_unlock(&wire->mutex);
}

int tutti_wire_trouble(struct tutti_wire *wire, const struct tutti_parcel *parcel, uint64_t waited_ns)
{
    const struct tutti_correspondent *peer = &wire->peers[parcel->peer];
    pthread_mutex_lock(&wire->mutex);
    int error = tutti_wire_is_halted(wire)
                    ? ESHUTDOWN
                    : tutti_drawer_error_of(&wire->drawer, parcel->peer,
                                            wire->owner.address_of(wire->owner.context, parcel->peer));
    if (!error && !is_short(parcel))
        error = wire->freight && wire->owner.network->error_of
                    ? wire->owner.network->error_of(wire->freight, parcel->peer)
                    : wire->freight_error;
    bool freight_is_stuck = parcel->step == TUTTI_TO_START_FREIGHT && !peer->sent.freight &&
                            parcel->started_ns && tutti_now_ns() - parcel->started_ns >= CONNECTING_NS;
    bool is_unconnected = peer->is_known ? freight_is_stuck : parcel->step != TUTTI_FOR_LETTER;
    pthread_mutex_unlock(&wire->mutex);
    if (error)
        return error;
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

void tutti_wire_halt(struct tutti_wire *wire)
{
    pthread_mutex_lock(&wire->mutex);
    if (wire->freight)
        wire->owner.network->halt(wire->freight);
    struct tutti_parcel *const lists[] = { wire->stalled, wire->moving, wire->bundles };
    for (size_t i = 0; i < TUTTI_COUNT_OF(lists); i++) {
        for (struct tutti_parcel *parcel = lists[i], *next; parcel; parcel = next) {
            next = parcel->next;
            tutti_region_release(wire->owner.network, parcel->op.region);
            if (parcel->is_copy)
                free(parcel);
        }
    }
    wire->stalled = wire->moving = wire->bundles = NULL;
    if (!tutti_wire_is_halted(wire))
        tutti_drawer_detach(&wire->drawer);
    pthread_mutex_unlock(&wire->mutex);
}

void tutti_wire_close(struct tutti_wire *wire)
{
    tutti_wire_halt(wire);
    if (wire->freight)
        wire->owner.network->close(wire->freight);
    tutti_wire_discard(wire, UINT64_MAX);
    free(wire);
}
