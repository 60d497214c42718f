#include "exec/host/ragged.h"

/* A rank's copy to itself goes in pieces, between which it serves its peers. */
#define OWN_PIECE_BYTES (128 * TUTTI_KIB)
/* After each few of those it wakes the peers too. */
#define OWN_QUIET_BYTES (4 * OWN_PIECE_BYTES)

bool tutti_ragged_init(struct tutti_ragged *ragged, struct tutti_team *team, char *area, tutti_fold_fn copy,
                       size_t cached_bytes)
{
    return TUTTI_ARENA_ZEROS(&team->arena, ragged->takes, team->size) &&
           TUTTI_ARENA_ZEROS(&team->arena, ragged->puts, team->size) &&
           TUTTI_ARENA_ZEROS(&team->arena, ragged->owes, team->size) &&
           TUTTI_ARENA_ZEROS(&team->arena, ragged->even_extents, 2 * team->size) &&
           tutti_courier_init(&ragged->courier, team, area, copy, cached_bytes);
}

static char *block_at(const void *buffer, struct tutti_extent extent)
{
    return extent.bytes ? (char *)buffer + extent.offset_bytes : NULL;
}

/* Returns whether the block is tiny, and has been sent or received at once. */
TUTTI_INLINE bool try_block(struct tutti_courier *courier, const struct tutti_call *call, int peer,
                            bool sends)
{
    struct tutti_extent block = call->extents[sends ? peer : call->team->size + peer];
    uint64_t label = courier->stamp + block.bytes;
    return tutti_is_tiny(block.bytes, call->packer) &&
           (sends
                ? tutti_channel_put(&courier->channels, peer, block_at(call->send, block), block.bytes, label)
                : tutti_channel_take(&courier->channels, peer, block_at(call->recv, block), block.bytes,
                                     SIZE_MAX, &label, 0)) == TUTTI_DONE;
}

/* Lists the peers on one side of this rank's blocks, but for those that it `tries` with success. It has none
 * unless it is on the other side itself. Ranks start with different peers, so that they don't all queue for
 * the same one. */
TUTTI_INLINE int list_peers(struct tutti_ragged *ragged, const struct tutti_call *call,
                            struct tutti_shape shape, bool sends, bool tries)
{
    int rank = call->team->rank, ranks = call->team->size, root = call->signature.root;
    int *peers = sends ? ragged->puts : ragged->takes, count = 0;
    if ((sends ? shape.sources : shape.dests) == TUTTI_SIDE_ROOT && rank != root)
        return 0;
    if ((sends ? shape.dests : shape.sources) == TUTTI_SIDE_ROOT) {
        peers[0] = root;
        return rank != root && !(tries && try_block(&ragged->courier, call, root, sends));
    }
    for (int i = 0, peer = rank; i < ranks - 1; i++) {
        peer = sends ? (peer + 1 == ranks ? 0 : peer + 1) : (peer ? peer : ranks) - 1;
        if (!(tries && try_block(&ragged->courier, call, peer, sends)))
            peers[count++] = peer;
    }
    return count;
}

/* One buffer's, with `blocks` in it. A single block is for the root, or from it. */
static void write_extents(const struct tutti_call *call, int blocks, struct tutti_extent *extents)
{
    size_t bytes = tutti_signature_block_bytes(call->signature);
    for (int peer = 0; peer < call->team->size; peer++)
        extents[peer] = blocks > 1
                            ? (struct tutti_extent){ (size_t)peer * bytes, bytes }
                            : (struct tutti_extent){ 0, blocks && peer == call->signature.root ? bytes : 0 };
}

static const struct tutti_call *write_out(struct tutti_ragged *ragged, const struct tutti_call *call)
{
    int rank = call->team->rank, ranks = call->team->size, root = call->signature.root;
    struct tutti_shape shape = tutti_shape_of(call->signature.kind);
    write_extents(call, tutti_send_blocks(shape, ranks, root, rank), ragged->even_extents);
    write_extents(call, tutti_recv_blocks(shape, ranks, root, rank), ragged->even_extents + ranks);
    ragged->even_call = *call;
    ragged->even_call.extents = ragged->even_extents;
    return &ragged->even_call;
}

/* A block that is much of a scatter would leave its rank fetching long after the root could have sent it. */
static size_t most_fetched_bytes(const struct tutti_ragged *ragged, const struct tutti_call *call)
{
    size_t bytes = 0;
    for (int peer = 0; peer < call->team->size; peer++)
        bytes += call->extents[peer].bytes;
    return tutti_loans_suit_scatter(&ragged->courier.loans, call, bytes) ? bytes / 3 : 0;
}

TUTTI_INLINE enum tutti_progress start(struct tutti_ragged *ragged, const struct tutti_call *call,
                                       uint64_t stamp, struct tutti_shape shape, bool tries)
{
    int rank = call->team->rank, ranks = call->team->size;
    struct tutti_extent sent = call->extents[rank], received = call->extents[ranks + rank];
    tutti_courier_begin_call(&ragged->courier, call, stamp, 0);
    if (TUTTI_UNLIKELY(sent.bytes != received.bytes))
        return tutti_courier_refuse(&ragged->courier, call, rank, stamp + sent.bytes);
    ragged->put_count = list_peers(ragged, call, shape, true, tries);
    char *own_place = block_at(call->recv, received), *own_block = block_at(call->send, sent);
    bool has_own = own_place == own_block ||
                   (tries && tutti_copy_if_tiny(own_place, own_block, sent.bytes, call->packer));
    ragged->take_count = list_peers(ragged, call, shape, false, tries && tutti_shape_has_root(shape));
    if (tries && has_own && !ragged->put_count && !ragged->take_count)
        return TUTTI_DONE;
    ragged->own_done_bytes = has_own ? sent.bytes : 0;
    ragged->detoured = -1;
    ragged->courier.channels.blocks += (size_t)(ragged->put_count + ragged->take_count);
    ragged->most_fetched_bytes =
        shape.sources == TUTTI_SIDE_ROOT && ragged->put_count ? most_fetched_bytes(ragged, call) : 0;
    return TUTTI_MOVED;
}

bool tutti_ragged_start(struct tutti_ragged *ragged, const struct tutti_call *call, uint64_t stamp)
{
    return start(ragged, call->extents ? call : write_out(ragged, call), stamp,
                 tutti_shape_of(call->signature.kind), false) != TUTTI_FAILED;
}

enum tutti_progress tutti_ragged_try(struct tutti_ragged *ragged, const struct tutti_call *call,
                                     uint64_t stamp)
{
    switch (call->signature.kind) {
    case TUTTI_SCATTER_V:
        return start(ragged, call, stamp, tutti_shape_of(TUTTI_SCATTER_V), true);
    case TUTTI_GATHER_V:
        return start(ragged, call, stamp, tutti_shape_of(TUTTI_GATHER_V), true);
    default:
        return start(ragged, call, stamp, tutti_shape_of(TUTTI_ALL_TO_ALL_V), true);
    }
}

static int keep_untoured(const struct tutti_call *call, const struct tutti_extent *side, size_t short_bytes,
                         int *peers, int count)
{
    int left = 0;
    for (int i = 0; i < count; i++)
        if (side[peers[i]].bytes && !tutti_pair_is_short(call, peers[i], short_bytes))
            peers[left++] = peers[i];
    return left;
}

void tutti_ragged_skip_toured(struct tutti_ragged *ragged, const struct tutti_call *call, size_t short_bytes)
{
    const struct tutti_team *team = call->team;
    ragged->put_count = keep_untoured(call, call->extents, short_bytes, ragged->puts, ragged->put_count);
    ragged->take_count =
        keep_untoured(call, call->extents + team->size, short_bytes, ragged->takes, ragged->take_count);
    if (tutti_pair_is_short(call, team->rank, short_bytes))
        ragged->own_done_bytes = call->extents[team->rank].bytes;
}

/* ---- In place ---- */

TUTTI_INLINE bool is_in_place(const struct tutti_call *call, int peer)
{
    return block_at(call->send, call->extents[peer]) ==
           block_at(call->recv, call->extents[call->team->size + peer]);
}

/* A long block leaves for another machine only once the peer has room for it, and the peer's block likewise.
 * So in place it makes room by way of the scratch. */
TUTTI_INLINE bool needs_detour(const struct tutti_ragged *ragged, const struct tutti_call *call, int peer)
{
    return tutti_courier_is_afar(&ragged->courier, peer) && call->extents[peer].bytes > TUTTI_LETTER_BYTES &&
           is_in_place(call, peer);
}

/* All ranks give their scratch to pairs in one order, so no ring of them can wait for each other. */
static int next_detoured(const struct tutti_ragged *ragged, const struct tutti_call *call)
{
    int rank = call->team->rank, ranks = call->team->size;
    for (int turn = 0;; turn++) {
        int peer = (ranks + turn - rank) % ranks;
        if (ragged->owes[peer] && needs_detour(ragged, call, peer))
            return peer;
    }
}

/* ---- All blocks ---- */

/* In a call with a root, a sender need not wait for a block that the channel can hold. */
TUTTI_INLINE bool may_lend(const struct tutti_ragged *ragged, const struct tutti_call *call, int peer)
{
    const struct tutti_channels *channels = &ragged->courier.channels;
    size_t bytes = call->extents[peer].bytes;
    return bytes >= TUTTI_LOAN_LEAST_BYTES && !call->packer && !is_in_place(call, peer) &&
           !tutti_courier_is_afar(&ragged->courier, peer) &&
           (bytes > tutti_max(channels->ring_bytes, channels->baton_bytes) ||
            bytes <= ragged->most_fetched_bytes ||
            !tutti_shape_has_root(tutti_shape_of(call->signature.kind)));
}

/* Each of these gives TUTTI_MOVED for anything that it got done. */

static enum tutti_progress put_blocks(struct tutti_ragged *ragged, const struct tutti_call *call)
{
    bool moved = false, wants_scratch = false;
    int left = 0;
    for (int i = 0; i < ragged->put_count; i++) {
        int peer = ragged->puts[i];
        struct tutti_extent sent = call->extents[peer];
        bool detours = needs_detour(ragged, call, peer), waits = detours && peer != ragged->detoured;
        const char *from = block_at(call->send, sent);
        enum tutti_progress progress =
            waits ? TUTTI_STUCK
            : may_lend(ragged, call, peer)
                ? tutti_loans_put(&ragged->courier.loans, peer, from, sent.bytes,
                                  ragged->courier.stamp + sent.bytes,
                                  sent.bytes <= ragged->most_fetched_bytes)
                : tutti_courier_put(&ragged->courier, peer, from, sent.bytes, detours);
        if (progress == TUTTI_FAILED)
            return progress;
        moved |= progress != TUTTI_STUCK;
        wants_scratch |= waits;
        if ((ragged->owes[peer] = progress != TUTTI_DONE))
            ragged->puts[left++] = peer;
    }
    ragged->put_count = left;
    if (wants_scratch && (ragged->detoured < 0 || !ragged->owes[ragged->detoured])) {
        ragged->detoured = next_detoured(ragged, call);
        moved = true;
    }
    return moved ? TUTTI_MOVED : TUTTI_STUCK;
}

static enum tutti_progress copy_own_piece(struct tutti_ragged *ragged, const struct tutti_call *call)
{
    struct tutti_team *team = call->team;
    struct tutti_extent sent = call->extents[team->rank], received = call->extents[team->size + team->rank];
    size_t done_bytes = ragged->own_done_bytes, bytes = tutti_min(sent.bytes - done_bytes, OWN_PIECE_BYTES);
    if (bytes == 0)
        return TUTTI_STUCK;
    if (done_bytes && tutti_team_is_interrupted(team))
        return TUTTI_FAILED;
    if (done_bytes % OWN_QUIET_BYTES == OWN_QUIET_BYTES - OWN_PIECE_BYTES)
        tutti_doorbell_ring(team, TUTTI_RING_FOR_COLLECTIVES);
    tutti_channels_deliver(&ragged->courier.channels, call->packer,
                           block_at(call->recv, received) + done_bytes,
                           block_at(call->send, sent) + done_bytes, bytes, sent.bytes);
    ragged->own_done_bytes += bytes;
    return TUTTI_MOVED;
}

/* In place, a block may overwrite only what has been sent. */
TUTTI_INLINE size_t limit_of(const struct tutti_ragged *ragged, const struct tutti_call *call, int peer)
{
    if (!ragged->owes[peer] || !is_in_place(call, peer))
        return SIZE_MAX;
    size_t spent_bytes = tutti_courier_spent_bytes(&ragged->courier, peer);
    return spent_bytes < call->extents[peer].bytes ? spent_bytes : SIZE_MAX;
}

static enum tutti_progress take_blocks(struct tutti_ragged *ragged, const struct tutti_call *call, int spins)
{
    bool moved = false;
    int left = 0;
    for (int i = 0; i < ragged->take_count; i++) {
        int peer = ragged->takes[i];
        struct tutti_extent received = call->extents[call->team->size + peer];
        enum tutti_progress progress =
            tutti_courier_take(&ragged->courier, call, peer, block_at(call->recv, received), received.bytes,
                               limit_of(ragged, call, peer), left ? 0 : spins);
        if (progress == TUTTI_FAILED)
            return progress;
        moved |= progress != TUTTI_STUCK;
        if (progress != TUTTI_DONE)
            ragged->takes[left++] = peer;
    }
    ragged->take_count = left;
    return moved ? TUTTI_MOVED : TUTTI_STUCK;
}

enum tutti_progress tutti_ragged_advance(struct tutti_ragged *ragged, const struct tutti_call *call,
                                         int spins, int *awaited_peer)
{
    call = call->extents ? call : &ragged->even_call;
    enum tutti_progress progress = TUTTI_STUCK;
    for (bool has_polled = false;;) {
        enum tutti_progress step = put_blocks(ragged, call);
        step = tutti_max(step, copy_own_piece(ragged, call));
        bool only_takes =
            !ragged->put_count && ragged->own_done_bytes == call->extents[call->team->rank].bytes;
        if (step != TUTTI_FAILED)
            step = tutti_max(step, take_blocks(ragged, call, only_takes ? spins : 0));
        if (step == TUTTI_FAILED)
            return step;
        if (only_takes && !ragged->take_count)
            break;
        if (!tutti_courier_go_on(&ragged->courier, step, &has_polled)) {
            *awaited_peer = ragged->take_count ? ragged->takes[0] : ragged->puts[0];
            return progress;
        }
        progress = tutti_max(progress, step);
    }
    if (TUTTI_UNLIKELY(call->team->remote) && !tutti_shape_has_root(tutti_shape_of(call->signature.kind)))
        tutti_remote_note_settled(call->team->remote);
    return TUTTI_DONE;
}
