/* bundle.c: short parcels that share a letter, since a network charges by the message. */
#include <string.h>

#include "link/wire_parts.h"

/* The first parcel to a peer waits for its connection, and one behind a stalled bundle for room. */
bool tutti_bundle_add(struct tutti_wire *wire, struct tutti_parcel *parcel)
{
    struct tutti_correspondent *peer = &wire->peers[parcel->peer];
    struct tutti_envelope envelope = { parcel->tag, parcel->label, TUTTI_LETTER_DATA, wire->owner.rank,
                                       parcel->bytes };
    size_t bytes = sizeof envelope + parcel->bytes;
    if (!peer->is_known || 2 * bytes > TUTTI_NOTE_BYTES)
        return false;
    if (peer->bundle && peer->bundle->bytes + bytes > TUTTI_NOTE_BYTES)
        tutti_wire_advance_all(wire, &wire->bundles);
    if (!peer->bundle) {
        if (peer->copies || !(peer->bundle = tutti_wire_make_copy(wire, parcel->peer, TUTTI_NOTE_BYTES,
                                                                  TUTTI_TO_POST_BUNDLE)))
            return false;
        tutti_parcels_push(&wire->bundles, peer->bundle);
    }
    char *end = peer->bundle->data + peer->bundle->bytes;
    memcpy(end, &envelope, sizeof envelope);
    if (parcel->bytes)
        memcpy(end + sizeof envelope, parcel->data, parcel->bytes);
    peer->bundle->bytes += bytes;
    tutti_wire_finish(wire, parcel);
    return true;
}

void tutti_bundle_open(struct tutti_wire *wire, int sender, const char *text, size_t bytes)
{
    for (struct tutti_envelope envelope; bytes >= sizeof envelope;
         text += envelope.bytes, bytes -= envelope.bytes) {
        memcpy(&envelope, text, sizeof envelope);
        text += sizeof envelope, bytes -= sizeof envelope;
        if (envelope.bytes > bytes || envelope.sender != sender)
            return;
        tutti_wire_deliver(wire, &envelope, text);
    }
}

void tutti_wire_hold(struct tutti_wire *wire)
{
    wire->holders++;
}

/* A poll frees the outboxes that a bundle may be waiting for. */
void tutti_wire_release(struct tutti_wire *wire)
{
    pthread_mutex_lock(&wire->mutex);
    wire->holders--;
    tutti_wire_advance_all(wire, &wire->bundles);
    while (wire->stalled && tutti_wire_poll_locked(wire))
        continue;
    pthread_mutex_unlock(&wire->mutex);
}
