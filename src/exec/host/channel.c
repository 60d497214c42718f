#include "exec/host/channel.h"

#include "plan/ring.h"

/* What one rank's rings and batons may take, were it to talk to everyone. */
#define BUDGET_BYTES (4 * TUTTI_MIB)
/* A long message flows best through a ring that outlasts the receiver's own cache. */
#define LARGEST_RING_BYTES TUTTI_CHANNEL_MOST_BYTES
/* One ring of each rank, at its longest, leaves most of a last-level cache to the ranks' own buffers. */
#define LONG_RINGS_BYTES (8 * TUTTI_MIB)
#define LARGEST_BATON_BYTES TUTTI_CHANNEL_MOST_BYTES
/* The batons of sends and receives may together have this many addresses, and so may their rings. Each rank
 * fills only its budget. */
#define ADDRESS_BYTES (256 * TUTTI_MIB)

enum { NO_BATON = -1, PAGE_BYTES = 4 << 10, LEAST_LAP_BYTES = 4 * PAGE_BYTES };
/* Below this, a message's second fragment costs more than it lets the two ends overlap. */
enum { UNSPLIT_BYTES = 32 << 10 };
/* A longer payload takes so long to write that polling it gets in the way. */
enum { POLLED_BYTES = 512 };
_Static_assert(LEAST_LAP_BYTES / TUTTI_RING_RECORD_SHARE / 2 > 2 * POLLED_BYTES,
               "no fork lies within a message");

/* Opens each fragment. A short payload follows in the same cache line, and any other in the next. */
struct header {
    uint64_t stamp;
    uint64_t label;
    uint64_t lap_bytes; /* the ring's from here on. Only a payload of a line or more leaves room for it */
};
enum { SHORT_HEADER_BYTES = offsetof(struct header, lap_bytes) };

enum { HALF_LINE_BYTES = TUTTI_LINE_BYTES / 2 };

/* `start` is an address or a cursor, at a line or in its middle. */
static size_t payload_offset(uint64_t start, size_t payload_bytes)
{
    size_t left_bytes = TUTTI_LINE_BYTES - (start & HALF_LINE_BYTES);
    return SHORT_HEADER_BYTES + payload_bytes <= left_bytes ? SHORT_HEADER_BYTES : left_bytes;
}

static uint64_t record_end(const struct tutti_channels *channels, uint64_t start, size_t payload_bytes)
{
    return channels->shares_lines && SHORT_HEADER_BYTES + payload_bytes <= HALF_LINE_BYTES
               ? start + HALF_LINE_BYTES
               : tutti_round_up(start + payload_offset(start, payload_bytes) + payload_bytes,
                                TUTTI_LINE_BYTES);
}

static uint64_t next_lap(const struct tutti_channels *channels, uint64_t cursor)
{
    return (cursor | (channels->ring_bytes - 1)) + 1;
}

/* Where the record after `end` starts. There is room for any fragment, so that the receiver knows where to
 * look whatever the length. */
static uint64_t next_start(const struct tutti_channels *channels, size_t lap_bytes, uint64_t end)
{
    size_t offset_bytes = end & (channels->ring_bytes - 1);
    return offset_bytes + TUTTI_LINE_BYTES + channels->fragment_bytes <= lap_bytes ? end
                                                                                   : next_lap(channels, end);
}

/* ---- Layout: each ordered pair of ranks has a report, a ring and a baton ---- */

/* How much of its ring a lane uses at first. */
static size_t first_lap_bytes(int ranks)
{
    size_t bytes = LARGEST_RING_BYTES;
    while ((bytes + bytes / 4) * (size_t)ranks > BUDGET_BYTES)
        bytes /= 2;
    return bytes;
}

/* What is left of a pair's share of the budget. */
static size_t rest_bytes(int ranks)
{
    return tutti_round_down(BUDGET_BYTES / (size_t)ranks, TUTTI_APART_BYTES) - first_lap_bytes(ranks);
}

/* The addresses that a pair may have beyond its share, for a rank to fill as the need arises. A collective's
 * peers have about equal needs, and so keep to their shares. */
static size_t room_bytes(int ranks, bool is_for_collectives)
{
    return is_for_collectives
               ? 0
               : tutti_round_down(ADDRESS_BYTES / (size_t)ranks / (size_t)ranks, TUTTI_APART_BYTES);
}

static size_t ring_bytes(int ranks, bool is_for_collectives)
{
    size_t bytes = first_lap_bytes(ranks);
    size_t most_bytes = tutti_min(LONG_RINGS_BYTES / (size_t)ranks, LARGEST_RING_BYTES);
    while (2 * bytes <= tutti_min(room_bytes(ranks, is_for_collectives), most_bytes))
        bytes *= 2;
    return bytes;
}

static size_t baton_bytes(int ranks, bool is_for_collectives)
{
    return tutti_min(tutti_max(room_bytes(ranks, is_for_collectives), rest_bytes(ranks)),
                     LARGEST_BATON_BYTES);
}

static size_t pair_bytes(size_t ring_capacity, size_t baton_capacity)
{
    return TUTTI_APART_BYTES + ring_capacity + baton_capacity;
}

size_t tutti_channels_area_bytes(int ranks, bool is_for_collectives)
{
    return (size_t)ranks * (size_t)ranks *
           pair_bytes(ring_bytes(ranks, is_for_collectives), baton_bytes(ranks, is_for_collectives));
}

/* Returns the pair's baton. */
static char *lane_init(struct tutti_lane *lane, const struct tutti_channels *channels, char *area, int source,
                       int dest)
{
    const struct tutti_team *team = channels->team;
    size_t pair = (size_t)source * (size_t)team->size + (size_t)dest;
    char *start = area + pair * pair_bytes(channels->ring_bytes, channels->baton_bytes);
    size_t lap_bytes = first_lap_bytes(team->size);
    *lane = (struct tutti_lane){ .report = (struct tutti_lane_report *)start,
                                 .ring = start + TUTTI_APART_BYTES,
                                 .lap_bytes = lap_bytes,
                                 .cursor = next_start(channels, lap_bytes, team->control->byte_origin),
                                 .known_report = team->control->byte_origin,
                                 .stamp = tutti_hash_chain(team->key.secret[0], pair) };
    /* Otherwise the pair's pages stay untouched until it talks. */
    if (lane->known_report && dest == team->rank)
        lane->report->cursor = lane->known_report;
    return lane->ring + channels->ring_bytes;
}

/* A send's receiver has time to spare for stores that bypass the cache, and they leave it to the sender. So
 * only what fits a core's own is sure to be better off there. */
static size_t cached_by_receiver(size_t cached_bytes)
{
    return tutti_min(cached_bytes, tutti_max(cached_bytes / 2, TUTTI_CORE_CACHE_BYTES));
}

bool tutti_channels_init(struct tutti_channels *channels, struct tutti_team *team, char *area,
                         tutti_fold_fn copy, size_t cached_bytes, bool is_for_collectives)
{
    size_t lap_bytes = first_lap_bytes(team->size),
           baton_capacity = baton_bytes(team->size, is_for_collectives);
    size_t granted_bytes = is_for_collectives ? baton_capacity : lap_bytes / 4;
    *channels = (struct tutti_channels){
        .team = team,
        .copy = copy,
        .ring_bytes = ring_bytes(team->size, is_for_collectives),
        .baton_bytes = baton_capacity,
        .spare_bytes = (size_t)team->size * (rest_bytes(team->size) - granted_bytes),
        .fragment_bytes = tutti_min((team->cores.crowded ? 128 : 32) * TUTTI_KIB,
                                    lap_bytes / TUTTI_RING_RECORD_SHARE - TUTTI_LINE_BYTES),
        .shares_lines = is_for_collectives,
        .blocks = 2,
        .cached_bytes = is_for_collectives ? cached_bytes : cached_by_receiver(cached_bytes),
    };
    if (!TUTTI_ARENA_ZEROS(&team->arena, channels->peers, team->size))
        return false;
    for (int peer = 0; peer < team->size; peer++) {
        struct tutti_channel *channel = &channels->peers[peer];
        /* Both ends number the batons alike. A rank has only one with itself. */
        int own = team->rank > peer;
        channel->batons[!own] = lane_init(&channel->in, channels, area, peer, team->rank);
        channel->batons[own] = lane_init(&channel->out, channels, area, team->rank, peer);
        atomic_init(&channel->holds[own], true);
        channel->granted_bytes[0] = channel->granted_bytes[1] = granted_bytes;
        channel->in.peers_ring = channel->out.peers_ring = is_for_collectives ? 0 : tutti_ring_for_rank(peer);
    }
    return true;
}

/* ---- Fragments ---- */

/* Small fragments let the receiver start sooner, and large ones cost fewer stamps. */
static size_t fragment_bytes(const struct tutti_channels *channels, size_t message_bytes)
{
    size_t bytes = channels->fragment_bytes >> (message_bytes <= channels->baton_bytes);
    return message_bytes <= bytes ? tutti_min(bytes, UNSPLIT_BYTES) : bytes;
}

/* A tiny message is one fragment, and the code that is compiled for it knows that. */
TUTTI_INLINE struct tutti_extent next_fragment(const struct tutti_channels *channels,
                                               const struct tutti_lane *lane, size_t message_bytes,
                                               bool is_tiny)
{
    size_t done_bytes = lane->done_bytes;
    return is_tiny ? (struct tutti_extent){ 0, message_bytes }
                   : (struct tutti_extent){ done_bytes, tutti_min(message_bytes - done_bytes,
                                                                  fragment_bytes(channels, message_bytes)) };
}

/* In a baton the fragments lie end to end, each but the last with a line for its header. */
TUTTI_INLINE size_t baton_offset(const struct tutti_channels *channels, size_t done_bytes,
                                 size_t message_bytes)
{
    size_t step_bytes = fragment_bytes(channels, message_bytes);
    if (done_bytes < TUTTI_LINE_BYTES || done_bytes < step_bytes)
        return done_bytes;
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a fragment has at least a line */
    return done_bytes + done_bytes / step_bytes * TUTTI_LINE_BYTES;
}

/* A new page costs as much as fifty short messages. So when one of those comes to a page, the ring forks: it
 * starts over if it is empty by the next message. */
static void move_cursor(const struct tutti_channels *channels, struct tutti_lane *lane, uint64_t end)
{
    uint64_t cursor = next_start(channels, lane->lap_bytes, end);
    lane->is_at_fork = (cursor ^ lane->cursor) >= PAGE_BYTES &&
                       cursor - lane->cursor <= TUTTI_LINE_BYTES + POLLED_BYTES &&
                       (cursor & (channels->ring_bytes - 1)) >= LEAST_LAP_BYTES;
    lane->cursor = cursor;
}

static char *at_cursor(const struct tutti_channels *channels, const struct tutti_lane *lane)
{
    return lane->ring + (lane->cursor & (channels->ring_bytes - 1));
}

/* Returns whether the message is complete. */
TUTTI_INLINE bool count_fragment(struct tutti_lane *lane, struct tutti_extent fragment, size_t message_bytes)
{
    bool is_last = fragment.offset_bytes + fragment.bytes == message_bytes;
    lane->stamp++;
    lane->done_bytes = is_last ? 0 : fragment.offset_bytes + fragment.bytes;
    lane->messages += is_last;
    return is_last;
}

/* ---- Sending ---- */

/* Returns whether this rank may fill a baton or a ring that far. */
static bool grant(struct tutti_channels *channels, size_t *granted_bytes, size_t bytes)
{
    if (TUTTI_LIKELY(bytes <= *granted_bytes))
        return true;
    size_t more_bytes = bytes - *granted_bytes, spare_bytes = channels->spare_bytes;
    if (more_bytes > spare_bytes ||
        !atomic_compare_exchange_strong(&channels->spare_bytes, &spare_bytes, spare_bytes - more_bytes))
        return false;
    *granted_bytes = bytes;
    return true;
}

TUTTI_INLINE bool holds_a_baton(const struct tutti_channel *channel)
{
    return atomic_load_explicit(&channel->holds[0], memory_order_relaxed) ||
           atomic_load_explicit(&channel->holds[1], memory_order_relaxed);
}

TUTTI_INLINE int take_baton(struct tutti_channels *channels, struct tutti_channel *channel,
                            size_t message_bytes)
{
    if (!holds_a_baton(channel))
        return NO_BATON;
    size_t bytes = baton_offset(channels, message_bytes, message_bytes) + TUTTI_LINE_BYTES;
    if (bytes > channels->baton_bytes)
        return NO_BATON;
    int baton = atomic_load_explicit(&channel->warmest, memory_order_relaxed);
    for (int tries = 0; tries < TUTTI_BATONS; tries++, baton = !baton) {
        if (atomic_load_explicit(&channel->holds[baton], memory_order_acquire) &&
            grant(channels, &channel->granted_bytes[baton], bytes)) {
            atomic_store_explicit(&channel->holds[baton], false, memory_order_relaxed);
            return baton;
        }
    }
    return NO_BATON;
}

/* Batons do not come back to a rank that only sends. Its ring grows instead, towards two of any message that
 * it could hold. */
static void lengthen_laps(struct tutti_channels *channels, struct tutti_lane *lane, size_t message_bytes)
{
    size_t wanted_bytes = 2 * (message_bytes + channels->fragment_bytes);
    size_t allowed_bytes = tutti_min(channels->ring_bytes, lane->lap_bytes + channels->spare_bytes);
    if (wanted_bytes > lane->lap_bytes && message_bytes <= channels->ring_bytes)
        grant(channels, &lane->lap_bytes, tutti_min(wanted_bytes, allowed_bytes));
}

/* Where the next fragment goes, or NULL while it is full. */
TUTTI_INLINE char *claim_in_ring(const struct tutti_channels *channels, struct tutti_lane *lane,
                                 size_t payload_bytes)
{
    if (TUTTI_UNLIKELY(lane->is_at_fork) &&
        atomic_load_explicit(&lane->report->messages, memory_order_acquire) == lane->messages)
        lane->cursor = lane->known_report = next_lap(channels, lane->cursor);
    uint64_t end = record_end(channels, lane->cursor, payload_bytes);
    if (end - lane->known_report > channels->ring_bytes) {
        lane->known_report = atomic_load_explicit(&lane->report->cursor, memory_order_acquire);
        if (end - lane->known_report > channels->ring_bytes)
            return NULL;
    }
    char *record = at_cursor(channels, lane);
    move_cursor(channels, lane, end);
    return record;
}

TUTTI_INLINE enum tutti_progress put(struct tutti_channels *channels, int peer, const char *from,
                                     size_t message_bytes, uint64_t label, bool is_tiny)
{
    struct tutti_channel *channel = &channels->peers[peer];
    struct tutti_lane *lane = &channel->out;
    int baton = is_tiny || lane->done_bytes == 0 ? take_baton(channels, channel, message_bytes) : lane->baton;
    lane->baton = baton;
    if (!is_tiny && baton == NO_BATON && lane->done_bytes == 0 && !holds_a_baton(channel))
        lengthen_laps(channels, lane, message_bytes);

    for (enum tutti_progress progress = TUTTI_STUCK;; progress = TUTTI_MOVED) {
        struct tutti_extent fragment = next_fragment(channels, lane, message_bytes, is_tiny);
        bool leaves_fork = baton == NO_BATON && lane->is_at_fork;
        char *record = baton == NO_BATON ? claim_in_ring(channels, lane, fragment.bytes)
                                         : channel->batons[baton] +
                                               baton_offset(channels, fragment.offset_bytes, message_bytes);
        if (!record)
            return progress;
        if (fragment.bytes)
            tutti_poster_copy(baton == NO_BATON ? &channel->ring_poster : &channel->baton_poster,
                              record + payload_offset((uintptr_t)record, fragment.bytes),
                              from + fragment.offset_bytes, fragment.bytes, channels->copy,
                              is_tiny ? NULL : channels->packer);
        ((struct header *)record)->label = label;
        if (!is_tiny && fragment.bytes >= TUTTI_LINE_BYTES)
            ((struct header *)record)->lap_bytes = lane->lap_bytes;
        tutti_stamp_post(record, lane->stamp);
        if (TUTTI_UNLIKELY(leaves_fork))
            atomic_store_explicit(&lane->report->past_fork, lane->messages + 1, memory_order_release);
        if (baton == NO_BATON)
            tutti_ring_claim_ahead(record, record_end(channels, 0, fragment.bytes), 0);
        tutti_doorbell_ring(channels->team, lane->peers_ring);
        if (count_fragment(lane, fragment, message_bytes))
            return TUTTI_DONE;
        if (tutti_team_is_interrupted(channels->team))
            return TUTTI_FAILED;
    }
}

__attribute__((noinline)) static enum tutti_progress
put_any(struct tutti_channels *channels, int peer, const char *from, size_t message_bytes, uint64_t label)
{
    return put(channels, peer, from, message_bytes, label, false);
}

enum tutti_progress tutti_channel_put(struct tutti_channels *channels, int peer, const char *from,
                                      size_t message_bytes, uint64_t label)
{
    return tutti_is_tiny(message_bytes, channels->packer)
               ? put(channels, peer, from, message_bytes, label, true)
               : put_any(channels, peer, from, message_bytes, label);
}

/* ---- Receiving ---- */

/* Returns whether the way is known. Until then the next place may be no header's, since a sender that has
 * started over can fill the whole ring. */
static bool follow_fork(const struct tutti_channels *channels, struct tutti_lane *lane)
{
    bool is_past = atomic_load_explicit(&lane->report->past_fork, memory_order_acquire) > lane->messages;
    if (!tutti_stamp_is(lane->ring, lane->stamp))
        return is_past;
    move_cursor(channels, lane, next_lap(channels, lane->cursor));
    return true;
}

/* The next fragment, or NULL if it has not come. The first one settles where the rest travel. */
TUTTI_INLINE const char *find(const struct tutti_channels *channels, struct tutti_channel *channel,
                              struct tutti_extent fragment, size_t message_bytes)
{
    struct tutti_lane *lane = &channel->in;
    int baton = lane->baton;
    if (fragment.offset_bytes == 0) {
        if (fragment.bytes <= POLLED_BYTES && payload_offset(0, fragment.bytes) == TUTTI_LINE_BYTES &&
            channel->crossing)
            tutti_poll_payload(channel->crossing + TUTTI_LINE_BYTES, fragment.bytes + TUTTI_LINE_BYTES - 1);
        for (baton = TUTTI_BATONS - 1; baton != NO_BATON; baton--)
            if (tutti_stamp_is(channel->batons[baton], lane->stamp))
                return channel->batons[lane->baton = baton];
        lane->baton = NO_BATON;
        if (TUTTI_UNLIKELY(lane->is_at_fork) && !follow_fork(channels, lane))
            return NULL;
    }
    const char *record = baton == NO_BATON ? at_cursor(channels, lane)
                                           : channel->batons[baton] +
                                                 baton_offset(channels, fragment.offset_bytes, message_bytes);
    return tutti_stamp_is(record, lane->stamp) ? record : NULL;
}

TUTTI_INLINE void release_from_ring(const struct tutti_channels *channels, struct tutti_lane *lane,
                                    size_t payload_bytes)
{
    move_cursor(channels, lane, record_end(channels, lane->cursor, payload_bytes));
    if (tutti_ring_report_is_due(lane->cursor, lane->known_report, lane->lap_bytes)) {
        /* Release: the reads of the fragments come before their reuse. */
        atomic_store_explicit(&lane->report->cursor, lane->cursor, memory_order_release);
        lane->known_report = lane->cursor;
        tutti_doorbell_ring(channels->team, lane->peers_ring);
    }
}

enum tutti_progress tutti_message_refuse(struct tutti_team *team, struct tutti_signature receive,
                                         uint64_t label)
{
    struct tutti_signature send = { .count = (label & ~TUTTI_OFFER_LABEL) / TUTTI_TYPE_LIMIT /
                                             TUTTI_REFUSAL_COUNTS,
                                    .root = team->rank,
                                    .kind = TUTTI_SEND,
                                    .type = label % TUTTI_TYPE_LIMIT,
                                    .op = label / TUTTI_TYPE_LIMIT % TUTTI_REFUSAL_COUNTS };
    tutti_team_fail_transfer(team, send, receive);
    return TUTTI_FAILED;
}

TUTTI_INLINE enum tutti_progress take(struct tutti_channels *channels, int peer, char *to,
                                      size_t message_bytes, size_t limit, uint64_t *label, int spins,
                                      bool is_tiny)
{
    struct tutti_channel *channel = &channels->peers[peer];
    struct tutti_lane *lane = &channel->in;
    for (enum tutti_progress progress = TUTTI_STUCK;; progress = TUTTI_MOVED) {
        struct tutti_extent fragment = next_fragment(channels, lane, message_bytes, is_tiny);
        const char *record;
        for (int left = spins; !(record = find(channels, channel, fragment, message_bytes));
             tutti_cpu_relax())
            if (left-- == 0)
                return progress;
        if (TUTTI_UNLIKELY(((const struct header *)record)->label != *label)) {
            *label = ((const struct header *)record)->label;
            return TUTTI_FAILED;
        }

        if (TUTTI_UNLIKELY(fragment.offset_bytes + fragment.bytes > limit))
            return progress;
        const char *payload = record + payload_offset((uintptr_t)record, fragment.bytes);
        if (fragment.bytes && !(is_tiny && tutti_copy_if_tiny(to, payload, fragment.bytes, NULL)))
            tutti_channels_deliver(channels, channels->packer, to + fragment.offset_bytes, payload,
                                   fragment.bytes, message_bytes);
        if (!is_tiny && fragment.bytes >= TUTTI_LINE_BYTES)
            lane->lap_bytes = ((const struct header *)record)->lap_bytes;
        if (lane->baton == NO_BATON)
            release_from_ring(channels, lane, fragment.bytes);
        if (count_fragment(lane, fragment, message_bytes))
            break;
        if (tutti_team_is_interrupted(channels->team))
            return TUTTI_FAILED;
    }
    atomic_store_explicit(&lane->report->messages, lane->messages, memory_order_release);
    channel->crossing = NULL;
    if (lane->baton != NO_BATON) {
        if (lane->baton != atomic_load_explicit(&channel->warmest, memory_order_relaxed) &&
            !channels->team->cores.crowded)
            channel->crossing = channel->batons[!lane->baton];
        atomic_store_explicit(&channel->warmest, lane->baton, memory_order_relaxed);
        atomic_store_explicit(&channel->holds[lane->baton], true, memory_order_release);
    }
    return TUTTI_DONE;
}

__attribute__((noinline)) static enum tutti_progress take_any(struct tutti_channels *channels, int peer,
                                                              char *to, size_t message_bytes, size_t limit,
                                                              uint64_t *label, int spins)
{
    return take(channels, peer, to, message_bytes, limit, label, spins, false);
}

enum tutti_progress tutti_channel_take(struct tutti_channels *channels, int peer, char *to,
                                       size_t message_bytes, size_t limit, uint64_t *label, int spins)
{
    return tutti_is_tiny(message_bytes, channels->packer)
               ? take(channels, peer, to, message_bytes, limit, label, spins, true)
               : take_any(channels, peer, to, message_bytes, limit, label, spins);
}

/* ---- Reporting ---- */

void tutti_channels_describe_flight(const struct tutti_channels *channels, size_t lent_bytes,
                                    struct tutti_flight_state *state)
{
    const struct tutti_channel *channel = &channels->peers[state->peer];
    const struct tutti_lane *lane = state->call.kind == TUTTI_SEND ? &channel->out : &channel->in;
    size_t bytes = tutti_signature_block_bytes(state->call), step_bytes = fragment_bytes(channels, bytes);
    state->posted = tutti_max(1, tutti_divide_up(bytes, step_bytes));
    state->moved = state->done = (lane->done_bytes + lent_bytes) / step_bytes;
    if (lane != &channel->out || lent_bytes)
        return;
    uint64_t reported = lane->report->cursor;
    size_t unread_bytes = lane->cursor - reported;
    if (next_lap(channels, reported) != next_lap(channels, lane->cursor))
        unread_bytes -= tutti_min(unread_bytes, channels->ring_bytes - lane->lap_bytes);
    state->done -= tutti_min(state->done, tutti_divide_up(unread_bytes, record_end(channels, 0, step_bytes)));
}
