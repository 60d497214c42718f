/* farewell.c: how a wire makes sure, before it ends, that what it has sent has arrived. */
#include "link/wire_parts.h"

/* How long an answer is offered to an endpoint that has no room for it. */
static const uint64_t ANSWER_NS = 5 * TUTTI_SECOND_NS;

/* One that has had this rank's own farewell needs no answer. */
void tutti_farewell_hear(struct tutti_wire *wire, const struct tutti_envelope *envelope, const char *text)
{
    struct tutti_correspondent *peer = &wire->peers[envelope->sender];
    if (wire->owner.heard_farewell)
        wire->owner.heard_farewell(wire->owner.context, envelope->sender, text, envelope->bytes);
    peer->due = (struct tutti_tally){ envelope->tag, envelope->label };
    if (!peer->has_left && !peer->is_told) {
        peer->is_owed_answer = true;
        wire->answers_owed++;
    }
    peer->has_left = true;
}

/* A farewell can overtake freight, and libfabric may complete it ahead of a longer letter. */
static bool has_more_coming(const struct tutti_correspondent *peer)
{
    return peer->received.letters < peer->due.letters || peer->received.freight < peer->due.freight;
}

void tutti_farewells_answer(struct tutti_wire *wire)
{
    for (int rank = 0; rank < wire->owner.ranks; rank++) {
        struct tutti_correspondent *peer = &wire->peers[rank];
        if (!peer->is_owed_answer || (has_more_coming(peer) && !wire->drawer.errors[rank]))
            continue;
        peer->answerable_ns = peer->answerable_ns ? peer->answerable_ns : tutti_now_ns();
        if (tutti_wire_post(wire, rank, (struct tutti_envelope){ .purpose = TUTTI_LETTER_FAREWELL_HEARD },
                            NULL, NULL) ||
            wire->drawer.errors[rank] || tutti_now_ns() > peer->answerable_ns + ANSWER_NS) {
            peer->is_owed_answer = false;
            wire->answers_owed--;
        }
    }
}

/* Returns whether any peer has yet to answer. */
static bool bid_farewell(struct tutti_wire *wire, uint64_t waited_ns)
{
    const struct tutti_wire_owner *owner = &wire->owner;
    bool is_waiting = false;
    for (int rank = 0; rank < owner->ranks; rank++) {
        struct tutti_correspondent *peer = &wire->peers[rank];
        if ((!peer->is_known && !peer->copies) || (peer->has_left && !peer->is_owed_answer) ||
            peer->has_answered || wire->drawer.errors[rank] ||
            (!peer->is_told && owner->is_gone(owner->context, rank)))
            continue;
        is_waiting |= !peer->has_left && owner->is_worth_awaiting(owner->context, rank, waited_ns);
        if (peer->is_told || peer->copies)
            continue;
        _Alignas(uint64_t) char text[TUTTI_FAREWELL_BYTES];
        size_t bytes = owner->write_farewell ? owner->write_farewell(owner->context, rank, text) : 0;
        struct tutti_envelope envelope = { peer->sent.letters, peer->sent.freight, TUTTI_LETTER_FAREWELL,
                                           .bytes = bytes };
        peer->is_told = tutti_wire_post(wire, rank, envelope, text, NULL);
    }
    return is_waiting;
}

bool tutti_wire_depart(struct tutti_wire *wire, uint64_t waited_ns)
{
    pthread_mutex_lock(&wire->mutex);
    tutti_wire_poll_locked(wire);
    bool has_departed = tutti_wire_is_halted(wire) || !bid_farewell(wire, waited_ns);
    pthread_mutex_unlock(&wire->mutex);
    return has_departed;
}
