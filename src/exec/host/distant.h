/* distant.h: messages between ranks on different machines.
 *
 * A message's first parcel has its label and, if the message is short, its data. A long one follows in
 * pieces. */
#ifndef TUTTI_EXEC_HOST_DISTANT_H
#define TUTTI_EXEC_HOST_DISTANT_H

#include "exec/call.h"
#include "exec/host/progress.h"
#include "link/remote.h"

enum { TUTTI_LANE_PIECES = 2 };

/* One direction with one peer. It starts as zeros, but for its purpose. */
struct tutti_distant_lane {
    enum { TUTTI_LANE_FOR_TRANSFERS, TUTTI_LANE_FOR_MAIL, TUTTI_LANE_FOR_COLLECTIVES } purpose;
    uint64_t messages, weight_bytes; /* that are done */
    uint64_t receipt_count;          /* that are started */
    enum { TUTTI_LANE_IDLE, TUTTI_LANE_AWAITS_RECEIPT, TUTTI_LANE_MOVES } state;
    size_t started_bytes, done_bytes, detoured_bytes; /* of the message under way */
    struct tutti_parcel first, pieces[TUTTI_LANE_PIECES], receipts[2];
};

struct tutti_distant_message {
    struct tutti_team *team;
    int peer;
    bool sends;
    char *data;
    size_t bytes;
    uint64_t label;
    char *detour; /* NULL, or TUTTI_NETWORK_MESSAGE_BYTES. A long send copies each piece there, and it leaves
                     from there */
    size_t barred_bytes; /* at the end of a receive, which may not be written yet */
};

/* Starts or continues a message, once the lane's previous one is done. It fails, and leaves the team alone,
 * if the sender's label differs. That is then `first.label`. */
enum tutti_progress tutti_distant_try(struct tutti_distant_lane *lane,
                                      const struct tutti_distant_message *message);
/* The same, and drives the wire before it gives up. */
enum tutti_progress tutti_distant_move(struct tutti_distant_lane *lane,
                                       const struct tutti_distant_message *message);
/* That for a send or a receive, which does fail the team. */
enum tutti_progress tutti_distant_advance(struct tutti_distant_lane *lane, const struct tutti_call *call);
/* What a call that is stuck waits for. */
const struct tutti_parcel *tutti_distant_awaited(const struct tutti_distant_lane *lane);
void tutti_distant_describe_flight(const struct tutti_distant_lane *lane, struct tutti_flight_state *state);

#endif
