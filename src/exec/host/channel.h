/* channel.h: sends and receives between two host ranks.
 *
 * Each direction has a ring, in which a message travels as fragments. The pair also has two batons: buffers
 * that belong to whichever rank last received in them. An answer sent in a baton is written to cache lines
 * that its sender has just read, which saves a trip between the cores. */
#ifndef TUTTI_EXEC_HOST_CHANNEL_H
#define TUTTI_EXEC_HOST_CHANNEL_H

#include "exec/host/linger.h"
#include "exec/host/poster.h"
#include "exec/host/progress.h"

enum { TUTTI_BATONS = 2 };

/* What the two ends of a direction tell each other. Each reads it only when it has to. */
struct tutti_lane_report {
    _Atomic uint64_t cursor;    /* the receiver's, now and then */
    _Atomic uint64_t past_fork; /* how many messages had begun when the sender last left one */
    _Atomic uint64_t on_offer;  /* the sender's part in loan.c */
    _Alignas(TUTTI_LINE_BYTES) _Atomic uint64_t messages; /* that have been received */
    _Atomic uint64_t borrowed_bytes, answer;              /* the receiver's part in loan.c */
};

/* One direction, as one end sees it. */
struct tutti_lane {
    char *ring;
    struct tutti_lane_report *report;
    size_t lap_bytes;      /* how much of the ring is in use. Cursors skip the rest */
    uint64_t cursor;       /* of the next record */
    uint64_t known_report; /* as last read by the sender, or written by the receiver */
    uint64_t stamp;        /* of the next fragment */
    uint64_t messages;     /* that are done at this end */
    uint32_t peers_ring;   /* on the doorbell */
    bool is_at_fork;       /* the ring may start over with its next message */
    /* The message under way. */
    size_t done_bytes;
    int baton; /* that it travels in, or -1 */
};

/* A send and a receive may be under way at once, on different threads. */
struct tutti_channel {
    struct tutti_lane out, in;
    struct tutti_posted_call last_sent;
    struct tutti_poster ring_poster, baton_poster;
    char *batons[TUTTI_BATONS];
    atomic_bool holds[TUTTI_BATONS];    /* set by the receiving thread and cleared by the sending one */
    size_t granted_bytes[TUTTI_BATONS]; /* of each, to this end */
    atomic_int warmest;                 /* the baton last received in */
    /* While both ends send at once, the batons swap each time, and this is the next to come. Or NULL. */
    const char *crossing;
    struct tutti_sender_bets bets;
};

struct tutti_channels {
    struct tutti_team *team;
    tutti_fold_fn copy;
    const struct tutti_packer *packer; /* of the collective under way, or NULL */
    size_t ring_bytes, baton_bytes, fragment_bytes;
    /* Two of the shortest records go in one. That pays only where readers hang back, as in lag.h. */
    bool shares_lines;
    /* A message is stored past the cache if its length, times its call's `blocks`, exceeds `cached_bytes`. */
    size_t blocks, cached_bytes;
    _Atomic size_t spare_bytes; /* of this rank's budget, yet to be granted to batons and rings */
    struct tutti_channel *peers;
};

/* Copies part of a message of `message_bytes` to where it ends up. */
TUTTI_INLINE void tutti_channels_deliver(const struct tutti_channels *channels,
                                         const struct tutti_packer *packer, void *to, const void *from,
                                         size_t bytes, size_t message_bytes)
{
    if (tutti_copy_if_tiny(to, from, bytes, packer))
        return;
    tutti_fold_run(
        &(struct tutti_fold){ &from, &to, .bytes = bytes, .source_count = 1, .dest_count = 1,
                              .streamed_dests = message_bytes * channels->blocks > channels->cached_bytes },
        channels->copy, packer);
}

/* No channel holds more, so a longer message waits for its receiver. */
#define TUTTI_CHANNEL_MOST_BYTES TUTTI_MIB
/* A loan's offer has its message's label, with this bit flipped. */
#define TUTTI_OFFER_LABEL (UINT64_C(1) << 63)

/* A message's count, its sender's refusals, and its type. */
static inline uint64_t tutti_message_label(struct tutti_signature signature)
{
    return (signature.count * TUTTI_REFUSAL_COUNTS + signature.op) * TUTTI_TYPE_LIMIT + signature.type;
}

/* Fails the team for a message whose label is not the receive's. */
enum tutti_progress tutti_message_refuse(struct tutti_team *team, struct tutti_signature receive,
                                         uint64_t label);

size_t tutti_channels_area_bytes(int ranks, bool is_for_collectives);
/* Returns false if memory runs out. With `is_for_collectives`, the
 * caller rings the doorbell. */
bool tutti_channels_init(struct tutti_channels *channels, struct tutti_team *team, char *area,
                         tutti_fold_fn copy, size_t cached_bytes, bool is_for_collectives);

/* These start or continue a message, once the previous one of its direction is done. Even a stuck put has
 * started it. A take stops short of byte `limit`. It fails, and gives the message's label, if that is not
 * `*label`. */
enum tutti_progress tutti_channel_put(struct tutti_channels *channels, int peer, const char *from,
                                      size_t bytes, uint64_t label);
enum tutti_progress tutti_channel_take(struct tutti_channels *channels, int peer, char *to, size_t bytes,
                                       size_t limit, uint64_t *label, int spins);

/* Adds the steps of the send or receive that is under way, of which a loan has moved `lent_bytes`. */
void tutti_channels_describe_flight(const struct tutti_channels *channels, size_t lent_bytes,
                                    struct tutti_flight_state *state);

#endif
