#include "exec/host/distant.h"

#include "exec/host/channel.h"

/* A receiver sends a receipt after this many messages, and a sender stays less than two receipts ahead. */
enum { WINDOW_MESSAGES = 16 };
enum part { FIRST, RECEIPT, PIECES };

static bool is_send(const struct tutti_call *call)
{
    return call->signature.kind == TUTTI_SEND;
}

static void start(const struct tutti_distant_lane *lane, const struct tutti_call *call,
                  struct tutti_parcel *parcel, uint64_t message, uint64_t part, struct tutti_extent data)
{
    const struct tutti_team *team = call->team;
    int peer = call->signature.root, sender = is_send(call) ? team->rank : peer;
    parcel->peer = peer;
    uint64_t source = (uint64_t)sender + (lane->is_for_mail ? TUTTI_MAX_RANKS : 0);
    parcel->tag =
        tutti_hash_chain(tutti_hash_chain(tutti_hash_chain(team->key.secret[1], source), message), part);
    parcel->sends = is_send(call) != (part == RECEIPT);
    parcel->data =
        data.bytes ? (is_send(call) ? (char *)call->send : (char *)call->recv) + data.offset_bytes : NULL;
    parcel->room_bytes = parcel->bytes = data.bytes;
    parcel->label = tutti_message_label(call->signature);
    tutti_wire_start(team->remote->wire, parcel);
}

/* A piece's tag has the label in it, so it never goes to a receive that differs. */
static void start_piece(struct tutti_distant_lane *lane, const struct tutti_call *call, size_t message_bytes)
{
    struct tutti_extent piece = { lane->started_bytes, tutti_min(message_bytes - lane->started_bytes,
                                                                 TUTTI_FABRIC_MESSAGE_BYTES) };
    lane->started_bytes += piece.bytes;
    start(lane, call, &lane->piece, lane->messages,
          tutti_hash_chain(tutti_message_label(call->signature), piece.offset_bytes) | PIECES, piece);
}

static void start_message(struct tutti_distant_lane *lane, const struct tutti_call *call,
                          size_t message_bytes)
{
    lane->state = TUTTI_LANE_MOVES;
    lane->started_bytes = message_bytes <= TUTTI_LETTER_BYTES ? message_bytes : 0;
    lane->piece.is_done = true;
    start(lane, call, &lane->first, lane->messages, FIRST, (struct tutti_extent){ 0, lane->started_bytes });
    if (lane->started_bytes < message_bytes)
        start_piece(lane, call, message_bytes);
}

static void finish_message(struct tutti_distant_lane *lane, const struct tutti_call *call)
{
    lane->state = TUTTI_LANE_IDLE;
    lane->messages++;
    if (is_send(call))
        return;
    if (!lane->is_for_mail)
        atomic_store_explicit(&call->team->remote->peers[call->signature.root].received, lane->messages,
                              memory_order_relaxed);
    /* Nobody waits for it to go, since the sender may have left. The last but one has arrived by now. */
    if (lane->messages % WINDOW_MESSAGES == 0)
        start(lane, call, &lane->receipts[lane->messages / WINDOW_MESSAGES % 2], lane->messages, RECEIPT,
              (struct tutti_extent){ 0, 0 });
}

static enum tutti_progress step(struct tutti_distant_lane *lane, const struct tutti_call *call)
{
    size_t message_bytes = tutti_signature_block_bytes(call->signature);
    if (lane->state == TUTTI_LANE_IDLE && is_send(call) && lane->messages > WINDOW_MESSAGES &&
        lane->messages % WINDOW_MESSAGES == 0) {
        lane->state = TUTTI_LANE_AWAITS_RECEIPT;
        start(lane, call, lane->receipts, lane->messages - WINDOW_MESSAGES, RECEIPT,
              (struct tutti_extent){ 0, 0 });
    } else if (lane->state == TUTTI_LANE_IDLE ||
               (lane->state == TUTTI_LANE_AWAITS_RECEIPT && tutti_parcel_is_done(lane->receipts))) {
        start_message(lane, call, message_bytes);
        /* NOLINTNEXTLINE(bugprone-branch-clone): the label's check has to come between the two waits */
    } else if (lane->state == TUTTI_LANE_AWAITS_RECEIPT || !tutti_parcel_is_done(&lane->first)) {
        return TUTTI_STUCK;
    } else if (lane->first.label != tutti_message_label(call->signature)) {
        return tutti_message_refuse(call->team, call->signature, lane->first.label);
    } else if (!tutti_parcel_is_done(&lane->piece)) {
        return TUTTI_STUCK;
    } else if (lane->started_bytes == message_bytes) {
        finish_message(lane, call);
        return TUTTI_DONE;
    } else {
        start_piece(lane, call, message_bytes);
    }
    return TUTTI_MOVED;
}

enum tutti_progress tutti_distant_advance(struct tutti_distant_lane *lane, const struct tutti_call *call)
{
    bool has_polled = false;
    for (enum tutti_progress progress = TUTTI_STUCK;;) {
        enum tutti_progress stepped = step(lane, call);
        if (stepped >= TUTTI_DONE)
            return stepped;
        if (stepped == TUTTI_MOVED) {
            progress = TUTTI_MOVED;
        } else if (has_polled) {
            return progress;
        } else {
            tutti_wire_poll(call->team->remote->wire);
            has_polled = true;
        }
    }
}

const struct tutti_parcel *tutti_distant_awaited(const struct tutti_distant_lane *lane)
{
    return lane->state == TUTTI_LANE_AWAITS_RECEIPT ? lane->receipts
           : tutti_parcel_is_done(&lane->first)     ? &lane->piece
                                                    : &lane->first;
}

void tutti_distant_describe_flight(const struct tutti_distant_lane *lane, struct tutti_flight_state *state)
{
    size_t bytes = tutti_signature_block_bytes(state->call);
    size_t started = tutti_divide_up(lane->started_bytes, TUTTI_FABRIC_MESSAGE_BYTES);
    state->posted = tutti_max(1, tutti_divide_up(bytes, TUTTI_FABRIC_MESSAGE_BYTES));
    state->done = lane->state == TUTTI_LANE_MOVES && started ? started - 1 : 0;
    state->moved = state->done + (lane->state == TUTTI_LANE_MOVES && state->call.kind == TUTTI_SEND);
}
