#include "exec/host/distant.h"

#include "exec/host/channel.h"

/* A receiver sends a receipt after this many messages, and a sender stays less than two receipts ahead. */
enum { WINDOW_MESSAGES = 16 };
enum part { FIRST, RECEIPT, PIECES };

static void start(const struct tutti_distant_lane *lane, const struct tutti_distant_message *message,
                  struct tutti_parcel *parcel, uint64_t number, uint64_t part, struct tutti_extent data)
{
    const struct tutti_team *team = message->team;
    uint64_t source =
        (uint64_t)(message->sends ? team->rank : message->peer) + (uint64_t)lane->purpose * TUTTI_MAX_RANKS;
    parcel->peer = message->peer;
    parcel->tag =
        tutti_hash_chain(tutti_hash_chain(tutti_hash_chain(team->key.secret[1], source), number), part);
    parcel->sends = message->sends != (part == RECEIPT);
    parcel->data = data.bytes ? message->data + data.offset_bytes : NULL;
    parcel->room_bytes = parcel->bytes = data.bytes;
    parcel->label = message->label;
    tutti_wire_start(team->remote->wire, parcel);
}

/* A piece's tag has the label in it, so it never goes to a receive that differs. */
static void start_piece(struct tutti_distant_lane *lane, const struct tutti_distant_message *message)
{
    struct tutti_extent piece = { lane->started_bytes, tutti_min(message->bytes - lane->started_bytes,
                                                                 TUTTI_FABRIC_MESSAGE_BYTES) };
    lane->started_bytes += piece.bytes;
    start(lane, message, &lane->piece, lane->messages,
          tutti_hash_chain(message->label, piece.offset_bytes) | PIECES, piece);
}

static void start_message(struct tutti_distant_lane *lane, const struct tutti_distant_message *message)
{
    lane->state = TUTTI_LANE_MOVES;
    lane->started_bytes = message->bytes <= TUTTI_LETTER_BYTES ? message->bytes : 0;
    lane->piece.is_done = true;
    start(lane, message, &lane->first, lane->messages, FIRST,
          (struct tutti_extent){ 0, lane->started_bytes });
    if (lane->started_bytes < message->bytes)
        start_piece(lane, message);
}

static void finish_message(struct tutti_distant_lane *lane, const struct tutti_distant_message *message)
{
    lane->state = TUTTI_LANE_IDLE;
    lane->messages++;
    if (message->sends)
        return;
    if (lane->purpose == TUTTI_LANE_FOR_TRANSFERS)
        atomic_store_explicit(&message->team->remote->peers[message->peer].received, lane->messages,
                              memory_order_relaxed);
    /* Nobody waits for it to go, since the sender may have left. The last but one has arrived by now. */
    if (lane->messages % WINDOW_MESSAGES == 0)
        start(lane, message, &lane->receipts[lane->messages / WINDOW_MESSAGES % 2], lane->messages, RECEIPT,
              (struct tutti_extent){ 0, 0 });
}

static enum tutti_progress step(struct tutti_distant_lane *lane, const struct tutti_distant_message *message)
{
    if (lane->state == TUTTI_LANE_IDLE && message->sends && lane->messages > WINDOW_MESSAGES &&
        lane->messages % WINDOW_MESSAGES == 0) {
        lane->state = TUTTI_LANE_AWAITS_RECEIPT;
        start(lane, message, lane->receipts, lane->messages - WINDOW_MESSAGES, RECEIPT,
              (struct tutti_extent){ 0, 0 });
    } else if (lane->state == TUTTI_LANE_IDLE ||
               (lane->state == TUTTI_LANE_AWAITS_RECEIPT && tutti_parcel_is_done(lane->receipts))) {
        start_message(lane, message);
        /* NOLINTNEXTLINE(bugprone-branch-clone): the label's check has to come between the two waits */
    } else if (lane->state == TUTTI_LANE_AWAITS_RECEIPT || !tutti_parcel_is_done(&lane->first)) {
        return TUTTI_STUCK;
    } else if (lane->first.label != message->label) {
        return TUTTI_FAILED;
    } else if (!tutti_parcel_is_done(&lane->piece)) {
        return TUTTI_STUCK;
    } else if (lane->started_bytes == message->bytes) {
        finish_message(lane, message);
        return TUTTI_DONE;
    } else {
        start_piece(lane, message);
    }
    return TUTTI_MOVED;
}

enum tutti_progress tutti_distant_move(struct tutti_distant_lane *lane,
                                       const struct tutti_distant_message *message)
{
    bool has_polled = false;
    for (enum tutti_progress progress = TUTTI_STUCK;;) {
        enum tutti_progress stepped = step(lane, message);
        if (stepped >= TUTTI_DONE)
            return stepped;
        if (stepped == TUTTI_MOVED) {
            progress = TUTTI_MOVED;
        } else if (has_polled) {
            return progress;
        } else {
            tutti_wire_poll(message->team->remote->wire);
            has_polled = true;
        }
    }
}

enum tutti_progress tutti_distant_advance(struct tutti_distant_lane *lane, const struct tutti_call *call)
{
    struct tutti_signature signature = call->signature;
    bool sends = signature.kind == TUTTI_SEND;
    enum tutti_progress progress =
        tutti_distant_move(lane, &(struct tutti_distant_message){ call->team, signature.root, sends,
                                                                  sends ? (char *)call->send : call->recv,
                                                                  tutti_signature_block_bytes(signature),
                                                                  tutti_message_label(signature) });
    return progress == TUTTI_FAILED ? tutti_message_refuse(call->team, signature, lane->first.label)
                                    : progress;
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
