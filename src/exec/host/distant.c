#include "exec/host/distant.h"

#include "exec/host/channel.h"

/* A receiver sends a receipt for each window that messages fill, and a sender stays less than two ahead. That
 * bounds the letters that a receiver has to keep, and each weighs more than its bytes for the search among
 * them. */
enum { WINDOW_BYTES = 16 * TUTTI_LETTER_BYTES, ENVELOPE_BYTES = 4 << 10 };
/* One piece is asked for while another moves. Each request costs a message, so they are long. */
enum { UNDER_WAY_BYTES = TUTTI_NETWORK_MESSAGE_BYTES, PIECE_BYTES = UNDER_WAY_BYTES / TUTTI_LANE_PIECES };
enum part { FIRST, RECEIPT, PIECES };

static void start(const struct tutti_distant_lane *lane, const struct tutti_distant_message *message,
                  struct tutti_parcel *parcel, uint64_t number, uint64_t part, char *data, size_t bytes)
{
    const struct tutti_team *team = message->team;
    uint64_t source =
        (uint64_t)(message->sends ? team->rank : message->peer) + (uint64_t)lane->purpose * TUTTI_MAX_RANKS;
    parcel->peer = message->peer;
    parcel->tag =
        tutti_hash_chain(tutti_hash_chain(tutti_hash_chain(team->key.secret[1], source), number), part);
    parcel->sends = message->sends != (part == RECEIPT);
    parcel->data = data;
    parcel->room_bytes = parcel->bytes = bytes;
    parcel->label = message->label;
    tutti_wire_start(team->remote->wire, parcel);
}

static size_t slot_of(size_t offset_bytes)
{
    return offset_bytes / PIECE_BYTES % TUTTI_LANE_PIECES;
}

static size_t piece_end(const struct tutti_distant_message *message, size_t offset_bytes)
{
    return tutti_min(message->bytes, offset_bytes + PIECE_BYTES);
}

static bool is_barred(const struct tutti_distant_message *message, size_t offset_bytes)
{
    return piece_end(message, offset_bytes) > message->bytes - message->barred_bytes;
}

/* A piece's tag has the label in it, so it never goes to a receive that differs. */
static void start_piece(struct tutti_distant_lane *lane, const struct tutti_distant_message *message)
{
    size_t offset_bytes = lane->started_bytes, bytes = piece_end(message, offset_bytes) - offset_bytes;
    char *data = message->data + offset_bytes;
    lane->started_bytes += bytes;
    if (message->detour) {
        data = memcpy(message->detour + offset_bytes % UNDER_WAY_BYTES, data, bytes);
        lane->detoured_bytes = lane->started_bytes;
    }
    start(lane, message, &lane->pieces[slot_of(offset_bytes)], lane->messages,
          tutti_hash_chain(tutti_hash_chain(0, message->label), offset_bytes) | PIECES, data, bytes);
}

static void start_message(struct tutti_distant_lane *lane, const struct tutti_distant_message *message)
{
    lane->state = TUTTI_LANE_MOVES;
    lane->started_bytes = lane->done_bytes = message->bytes <= TUTTI_LETTER_BYTES ? message->bytes : 0;

    start(lane, message, &lane->first, lane->messages, FIRST, message->data, lane->started_bytes);
    if (lane->started_bytes < message->bytes)
        start_piece(lane, message);
}

static void start_receipt(struct tutti_distant_lane *lane, const struct tutti_distant_message *message)
{
    lane->receipt_count++;
    start(lane, message, &lane->receipts[lane->receipt_count % 2], lane->receipt_count, RECEIPT, NULL, 0);
}

static void finish_message(struct tutti_distant_lane *lane, const struct tutti_distant_message *message)
{
    lane->state = TUTTI_LANE_IDLE;
    lane->messages++;
    lane->detoured_bytes = 0;
    lane->weight_bytes += ENVELOPE_BYTES + lane->first.room_bytes;
    if (message->sends)
        return;
    if (lane->purpose == TUTTI_LANE_FOR_TRANSFERS)
        atomic_store_explicit(&message->team->remote->peers[message->peer].received, lane->messages,
                              memory_order_relaxed);
    /* Nobody waits for it to go, since the sender may have left. The last but one has arrived by now. */
    if (lane->weight_bytes / WINDOW_BYTES > lane->receipt_count)
        start_receipt(lane, message);
}

static enum tutti_progress step(struct tutti_distant_lane *lane, const struct tutti_distant_message *message)
{
    if (lane->state == TUTTI_LANE_IDLE && message->sends &&
        lane->weight_bytes / WINDOW_BYTES > lane->receipt_count + 1) {
        lane->state = TUTTI_LANE_AWAITS_RECEIPT;
        start_receipt(lane, message);
    } else if ((lane->state == TUTTI_LANE_IDLE && !is_barred(message, 0)) ||
               (lane->state == TUTTI_LANE_AWAITS_RECEIPT &&
                tutti_parcel_is_done(tutti_distant_awaited(lane)))) {
        start_message(lane, message);
        /* NOLINTNEXTLINE(bugprone-branch-clone): the label's check has to come between the two waits */
    } else if (lane->state != TUTTI_LANE_MOVES || !tutti_parcel_is_done(&lane->first)) {
        return TUTTI_STUCK;
    } else if (lane->first.label != message->label) {
        return TUTTI_FAILED;
    } else if (lane->done_bytes == message->bytes) {
        finish_message(lane, message);
        return TUTTI_DONE;
    } else if (lane->started_bytes < tutti_min(message->bytes, lane->done_bytes + UNDER_WAY_BYTES) &&
               !is_barred(message, lane->started_bytes)) {
        start_piece(lane, message);
    } else if (lane->done_bytes < lane->started_bytes && tutti_parcel_is_done(tutti_distant_awaited(lane))) {
        lane->done_bytes = piece_end(message, lane->done_bytes);
    } else {
        return TUTTI_STUCK;
    }
    return TUTTI_MOVED;
}

enum tutti_progress tutti_distant_try(struct tutti_distant_lane *lane,
                                      const struct tutti_distant_message *message)
{
    for (enum tutti_progress progress = TUTTI_STUCK;; progress = TUTTI_MOVED) {
        enum tutti_progress stepped = step(lane, message);
        if (stepped != TUTTI_MOVED)
            return tutti_max(progress, stepped);
    }
}

enum tutti_progress tutti_distant_move(struct tutti_distant_lane *lane,
                                       const struct tutti_distant_message *message)
{
    enum tutti_progress progress = tutti_distant_try(lane, message);
    if (progress >= TUTTI_DONE)
        return progress;
    tutti_wire_poll(message->team->remote->wire);
    return tutti_max(progress, tutti_distant_try(lane, message));
}

enum tutti_progress tutti_distant_advance(struct tutti_distant_lane *lane, const struct tutti_call *call)
{
    struct tutti_signature signature = call->signature;
    bool sends = signature.kind == TUTTI_SEND;
    enum tutti_progress progress =
        tutti_distant_move(lane, &(struct tutti_distant_message){ call->team, signature.root, sends,
                                                                  sends ? (char *)call->send : call->recv,
                                                                  tutti_signature_block_bytes(signature),
                                                                  .label = tutti_message_label(signature) });
    return progress == TUTTI_FAILED ? tutti_message_refuse(call->team, signature, lane->first.label)
                                    : progress;
}

const struct tutti_parcel *tutti_distant_awaited(const struct tutti_distant_lane *lane)
{
    if (lane->state == TUTTI_LANE_AWAITS_RECEIPT)
        return &lane->receipts[lane->receipt_count % 2];
    bool awaits_piece = tutti_parcel_is_done(&lane->first) && lane->done_bytes < lane->started_bytes;
    return awaits_piece ? &lane->pieces[slot_of(lane->done_bytes)] : &lane->first;
}

void tutti_distant_describe_flight(const struct tutti_distant_lane *lane, struct tutti_flight_state *state)
{
    size_t bytes = tutti_signature_block_bytes(state->call);
    state->posted = tutti_max(1, tutti_divide_up(bytes, PIECE_BYTES));
    if (lane->state != TUTTI_LANE_MOVES)
        return;
    state->moved = state->done = lane->done_bytes / PIECE_BYTES;
    if (state->call.kind == TUTTI_SEND)
        state->moved = tutti_max(1, tutti_divide_up(lane->started_bytes, PIECE_BYTES));
}
