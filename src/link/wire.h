/* wire.h: parcels between the ranks of a team, over the network. Any thread may call.
 *
 * A short parcel is copied into a letter, which goes by the post. A long one goes from buffer to buffer once
 * its receiver has asked for it. So no long message waits in the network for a buffer, and no
 * parcel can hold up another. Only closing an endpoint takes buffers back from it, so a wire opens one of its
 * own for its first long parcel. */
#ifndef TUTTI_LINK_WIRE_H
#define TUTTI_LINK_WIRE_H

#include "link/post.h"

/* What a socket has no room for stays with the endpoint until the next poll, which is the agent's if the
 * sender has gone back to computing. So a longer letter than this is done only when the endpoint is. */
enum { TUTTI_NOTE_BYTES = TUTTI_LETTER_BYTES / 2 };

struct tutti_parcel {
    /* The caller's, and the same at both ends but for `peer`. */
    int peer;
    uint64_t tag;      /* no other parcel between the two in this direction has it */
    size_t room_bytes; /* at most TUTTI_NETWORK_MESSAGE_BYTES */
    /* The sender's. A receiver gets the label only with a short parcel, and its data only if that fits. */
    size_t bytes;
    uint64_t label;

    bool sends;
    char *data;
    atomic_bool is_done;

    struct tutti_network_op op;
    int step;
    bool is_copy;        /* made by the wire, which frees it */
    uint64_t started_ns; /* its first attempt to leave as freight, or 0 */
    struct tutti_parcel *next;
};

enum { TUTTI_FAREWELL_BYTES = 1024 };

struct tutti_wire_owner {
    int rank, ranks;
    uint64_t name;                       /* the same at all its ends, and no other wire's on their posts */
    const struct tutti_network *network; /* its post's */
    tutti_ip ip;
    void *context;
    /* None of these may call the wire. */
    const struct tutti_postal_address *(*address_of)(void *context, int peer);
    bool (*is_gone)(void *context, int peer);
    bool (*is_worth_awaiting)(void *context, int peer, uint64_t waited_ns);
    /* The text of a last letter, or NULL for none. */
    size_t (*write_farewell)(void *context, int peer, void *text);
    void (*heard_farewell)(void *context, int peer, const void *text, size_t bytes);
};

struct tutti_wire;

/* Gives NULL if memory runs out. */
struct tutti_wire *tutti_wire_open(struct tutti_wire_owner owner, struct tutti_post *post);
/* Its post, which the caller has to release; or NULL once it has halted. */
struct tutti_post *tutti_wire_share_post(struct tutti_wire *wire);
/* Polls, and says farewell to each peer that it has had to do with. It is to be repeated until it returns
 * true: they have taken in all that came before, or are not worth awaiting. */
bool tutti_wire_depart(struct tutti_wire *wire, uint64_t waited_ns);
/* Forgets all parcels. Once this returns no buffer is touched, and no parcel is ever done. */
void tutti_wire_halt(struct tutti_wire *wire);
void tutti_wire_close(struct tutti_wire *wire);

/* A parcel and its data are the wire's until it is done. One that cannot be delivered never is. */
void tutti_wire_start(struct tutti_wire *wire, struct tutti_parcel *parcel);
/* Sends a copy of at most TUTTI_NOTE_BYTES, for which nobody waits. Returns false if the endpoint has yet
 * to take it. It is then offered until the peer is gone. */
bool tutti_wire_dispatch(struct tutti_wire *wire, const struct tutti_parcel *parcel);
/* Drops the letters that have come without a parcel to take them, with labels up to this one. */
void tutti_wire_discard(struct tutti_wire *wire, uint64_t last_label);
/* Takes back a parcel of at most TUTTI_NOTE_BYTES, if it is not done. */
void tutti_wire_withdraw(struct tutti_wire *wire, struct tutti_parcel *parcel);
/* Between these two, very short parcels for a peer are done at once and share a letter. That goes when it is
 * full, when the wire is polled, or at the release, which is due before any wait or long work. */
void tutti_wire_hold(struct tutti_wire *wire);
void tutti_wire_release(struct tutti_wire *wire);
/* Moves parcels on, unless another thread is doing so. Returns whether anything has completed. */
bool tutti_wire_poll(struct tutti_wire *wire);

/* The network's error with a parcel's peer, or 0. EAGAIN if no connection has opened in a long wait. */
int tutti_wire_trouble(struct tutti_wire *wire, const struct tutti_parcel *parcel, uint64_t waited_ns);

static inline bool tutti_parcel_is_done(const struct tutti_parcel *parcel)
{
    return atomic_load_explicit(&parcel->is_done, memory_order_acquire);
}

#endif
