/* wire.h: parcels between ranks on different machines. Any thread may call.
 *
 * A short parcel is copied into a letter, which any of the receiver's posted buffers can take. A long one
 * goes from buffer to buffer once its receiver has asked for it. So the provider never meets a message that
 * it has no buffer for, and no parcel can hold up another. A letter without the team's secret is dropped. */
#ifndef TUTTI_LINK_WIRE_H
#define TUTTI_LINK_WIRE_H

#include "link/fabric.h"

enum { TUTTI_LETTER_BYTES = 64 << 10 };

struct tutti_parcel {
    /* The caller's, and the same at both ends but for `peer`. */
    int peer;
    uint64_t tag;      /* no other parcel between the two in this direction has it */
    size_t room_bytes; /* at most TUTTI_FABRIC_MESSAGE_BYTES */
    /* The sender's. A receiver gets the label only with a short parcel, and its data only if that fits. */
    size_t bytes;
    uint64_t label;

    bool sends;
    char *data;
    atomic_bool is_done;

    struct tutti_fabric_op op;
    int step;
    struct tutti_parcel *next;
};

struct tutti_wire_owner {
    int rank, ranks;
    uint64_t secret[2];
    const struct tutti_fabric_card *(*card_of)(void *context, int peer);
    /* A peer's last letter. These three may not call the wire. */
    void (*heard_farewell)(void *context, int peer, const void *text, size_t bytes);
    size_t (*write_farewell)(void *context, int peer, void *text); /* 0 bytes for a peer that is gone */
    bool (*is_worth_awaiting)(void *context, int peer, uint64_t waited_ns);
    void *context;
};

struct tutti_wire;

/* tutti_wire_close() is due if `*opened` is set, even after a failure. */
ncclResult_t tutti_wire_open(struct tutti_wire_owner owner, tutti_ip ip, struct tutti_fabric_card *own,
                             struct tutti_wire **opened);
/* Says farewell to each peer that it has had to do with, and waits until they have taken in all that
 * came before. */
void tutti_wire_depart(struct tutti_wire *wire);
/* Forgets all parcels. Once this returns no buffer is touched, and no parcel is ever done. */
void tutti_wire_halt(struct tutti_wire *wire);
void tutti_wire_close(struct tutti_wire *wire);

/* A parcel and its data are the wire's until it is done. One that cannot be delivered never is. */
void tutti_wire_start(struct tutti_wire *wire, struct tutti_parcel *parcel);
/* Moves parcels on, unless another thread is doing so. Returns whether anything has completed. */
bool tutti_wire_poll(struct tutti_wire *wire);

/* The first error of libfabric in reaching a parcel's peer, or 0. EAGAIN if no connection has opened for it.
 */
int tutti_wire_trouble(struct tutti_wire *wire, const struct tutti_parcel *parcel);

static inline bool tutti_parcel_is_done(const struct tutti_parcel *parcel)
{
    return atomic_load_explicit(&parcel->is_done, memory_order_acquire);
}

#endif
