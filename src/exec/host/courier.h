/* courier.h: the messages of collectives that go from rank to rank, and not through a schedule or a tour.
 *
 * They have channels of their own, and lanes to other machines. A message's label is its call's stamp plus
 * its bytes, so a receiver takes only what a peer in the same call has given the same length. */
#ifndef TUTTI_EXEC_HOST_COURIER_H
#define TUTTI_EXEC_HOST_COURIER_H

#include "exec/host/channel.h"
#include "exec/host/distant.h"
#include "exec/host/loan.h"

struct tutti_courier {
    struct tutti_channels channels;
    uint64_t stamp;
    struct tutti_loans loans;

    /* On several machines. For each peer: outward, then inward. */
    struct tutti_distant_lane *lanes;
    char *scratch; /* the call's, of TUTTI_NETWORK_MESSAGE_BYTES */
    bool awaits_wire, has_waited_long;
};

/* Returns false if memory runs out. */
bool tutti_courier_init(struct tutti_courier *courier, struct tutti_team *team, char *area,
                        tutti_fold_fn copy, size_t cached_bytes);

/* This rank has that many `messages` in the call. */
static inline void tutti_courier_begin_call(struct tutti_courier *courier, const struct tutti_call *call,
                                            uint64_t stamp, int messages)
{
    courier->channels.packer = call->packer;
    courier->channels.blocks = 2 + (size_t)messages;
    courier->stamp = stamp;
    courier->awaits_wire = courier->has_waited_long = false;
}

TUTTI_INLINE bool tutti_courier_is_afar(const struct tutti_courier *courier, int peer)
{
    return TUTTI_UNLIKELY(courier->lanes) && tutti_team_is_remote(courier->channels.team, peer);
}

/* Fails the team for a message with the wrong label. */
enum tutti_progress tutti_courier_refuse(const struct tutti_courier *courier, const struct tutti_call *call,
                                         int sender, uint64_t label);

/* The two that follow, with a peer on another machine. */
enum tutti_progress tutti_courier_put_afar(struct tutti_courier *courier, int peer, const char *from,
                                           size_t bytes, bool detours);
enum tutti_progress tutti_courier_take_from_afar(struct tutti_courier *courier, const struct tutti_call *call,
                                                 int peer, char *to, size_t bytes, size_t limit);

/* These start or continue a message, once the previous one of its direction is done. A put that `detours`
 * to another machine goes through the scratch. A take stops short of byte `limit`. */
TUTTI_INLINE enum tutti_progress tutti_courier_put(struct tutti_courier *courier, int peer, const char *from,
                                                   size_t bytes, bool detours)
{
    return tutti_courier_is_afar(courier, peer)
               ? tutti_courier_put_afar(courier, peer, from, bytes, detours)
               : tutti_channel_put(&courier->channels, peer, from, bytes, courier->stamp + bytes);
}

TUTTI_INLINE enum tutti_progress tutti_courier_take(struct tutti_courier *courier,
                                                    const struct tutti_call *call, int peer, char *to,
                                                    size_t bytes, size_t limit, int spins)
{
    if (tutti_courier_is_afar(courier, peer))
        return tutti_courier_take_from_afar(courier, call, peer, to, bytes, limit);
    uint64_t label = courier->stamp + bytes;
    enum tutti_progress progress =
        bytes < TUTTI_LOAN_LEAST_BYTES
            ? tutti_channel_take(&courier->channels, peer, to, bytes, limit, &label, spins)
            : tutti_loans_take(&courier->loans, peer, to, bytes, limit, &label, spins);
    return progress == TUTTI_FAILED ? tutti_courier_refuse(courier, call, peer, label) : progress;
}

/* How far the bytes of a put that is not done may be overwritten. */
size_t tutti_courier_spent_bytes(const struct tutti_courier *courier, int peer);

/* Call after each step of a call that is not over. It drives the wire if a put or a take was left waiting for
 * that. Returns whether another step is worth it. `*has_polled` starts as false. */
TUTTI_INLINE bool tutti_courier_go_on(struct tutti_courier *courier, enum tutti_progress step,
                                      bool *has_polled)
{
    if (step == TUTTI_STUCK && *has_polled)
        return false;
    *has_polled = courier->awaits_wire;
    if (TUTTI_UNLIKELY(*has_polled)) {
        courier->awaits_wire = false;
        tutti_wire_poll(courier->channels.team->remote->wire);
    }
    return step != TUTTI_STUCK || *has_polled;
}

/* As tutti_team_examine(), and for each remote peer with which a message is under way. */
ncclResult_t tutti_courier_examine(struct tutti_courier *courier, struct tutti_awaited awaited,
                                   uint64_t waited_ns, bool (*ended)(void *), void *context);

#endif
