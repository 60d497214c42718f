/* freight.c: a wire's long parcels, and the endpoint that it opens for them. */
#include <errno.h>
#include <string.h>

#include "link/wire_parts.h"

enum { POLLED_AT_ONCE = 32 };
/* Several times what a socket carries, so that a rest adds little to a message's time. */
enum { BYTES_PER_RESTING_NS = 100 };
static const uint64_t LONGEST_REST_NS = 40 * TUTTI_US_NS;

/* A failure is logged, and may have cost a request, so it is for good. */
static bool has_freight_endpoint(struct tutti_wire *wire)
{
    struct tutti_endpoint_place place = { wire->owner.ip, wire->owner.rank, wire->owner.ranks };
    if (!wire->freight && !wire->freight_error)
        wire->freight_error = wire->owner.network->open(place, &wire->freight_card, &wire->freight);
    return wire->freight;
}

bool tutti_freight_start(struct tutti_wire *wire, struct tutti_parcel *parcel)
{
    struct tutti_correspondent *peer = &wire->peers[parcel->peer];
    if (parcel->sends ? !peer->takes_freight : !has_freight_endpoint(wire))
        return false;
    wire->freight_due_ns = 0;
    struct tutti_network_op *op = &parcel->op;
    *op = (struct tutti_network_op){ .buffer = parcel->data,
                                     parcel->sends ? parcel->bytes : parcel->room_bytes,
                                     parcel->tag,
                                     parcel->peer,
                                     parcel->sends,
                                     .is_tagged = true };
    int error = tutti_region_add(wire->owner.network, wire->freight, op->buffer, op->bytes, &op->region);
    if (!error && !(error = wire->owner.network->start(wire->freight, op))) {
        tutti_drawer_note_success(&wire->drawer, parcel->peer);
        return true;
    }
    if (error != EAGAIN)
        tutti_drawer_note_error(&wire->drawer, parcel->peer, error);
    else if (!parcel->started_ns)
        parcel->started_ns = tutti_now_ns();
    tutti_region_release(wire->owner.network, op->region);
    op->region = NULL;
    return false;
}

void tutti_freight_hear_request(struct tutti_wire *wire, const struct tutti_envelope *envelope,
                                const char *text)
{
    struct tutti_correspondent *peer = &wire->peers[envelope->sender];
    struct tutti_endpoint_card card;
    if (peer->takes_freight || envelope->bytes != sizeof card || !has_freight_endpoint(wire))
        return;
    memcpy(&card, text, sizeof card);
    int error = wire->owner.network->introduce(wire->freight, envelope->sender, &card);
    if (!(peer->takes_freight = !error))
        tutti_drawer_note_error(&wire->drawer, envelope->sender, error);
}

/* After a poll that has completed nothing. Each poll of an idle endpoint holds up the letters. And a receiver
 * that takes every segment as it comes contends with the kernel for its socket, and acknowledges each. */
static uint64_t rest_ns(const struct tutti_wire *wire)
{
    if (!wire->moving)
        return wire->stalled ? 0 : LONGEST_REST_NS;
    size_t bytes = 0;
    for (const struct tutti_parcel *parcel = wire->moving; parcel; parcel = parcel->next) {
        if (parcel->sends || !wire->freight_card.runs_on_sockets)
            return 0;
        bytes += parcel->room_bytes;
    }
    return tutti_min(bytes / BYTES_PER_RESTING_NS, LONGEST_REST_NS);
}

bool tutti_freight_poll(struct tutti_wire *wire)
{
    if (tutti_now_ns() < wire->freight_due_ns)
        return false;
    struct tutti_network_op *done[POLLED_AT_ONCE];
    int count = wire->owner.network->poll(wire->freight, done, POLLED_AT_ONCE);
    for (int i = 0; i < count; i++) {
        struct tutti_parcel *parcel =
            (struct tutti_parcel *)((char *)done[i] - offsetof(struct tutti_parcel, op));
        struct tutti_correspondent *peer = &wire->peers[parcel->peer];
        if (!tutti_parcels_remove(&wire->moving, parcel))
            tutti_parcels_remove(&wire->stalled, parcel);
        tutti_region_release(wire->owner.network, parcel->op.region);
        parcel->bytes = parcel->op.bytes;
        if (parcel->op.error) {
            tutti_drawer_note_error(&wire->drawer, parcel->peer, parcel->op.error);
        } else {
            (parcel->sends ? &peer->sent : &peer->received)->freight++;
            tutti_wire_finish(wire, parcel);
        }
    }
    wire->freight_due_ns = count ? 0 : tutti_now_ns() + rest_ns(wire);
    return count > 0;
}
