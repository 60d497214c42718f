#include "exec/host/ragged.h"

#include <stdlib.h>

/* A rank's copy to itself goes in pieces, between which it serves its peers. */
#define OWN_PIECE_BYTES (128 * TUTTI_KIB)
/* A label that is further than this from the call's stamp belongs to another call. */
#define MOST_BYTES (UINT64_C(1) << 52)

bool tutti_ragged_init(struct tutti_ragged *ragged, struct tutti_team *team, char *area, tutti_fold_fn copy,
                       size_t cached_bytes)
{
    size_t ranks = (size_t)team->size;
    ragged->takes = calloc(ranks, sizeof *ragged->takes);
    ragged->puts = calloc(ranks, sizeof *ragged->puts);
    ragged->is_owed = calloc(ranks, sizeof *ragged->is_owed);
    return ragged->takes && ragged->puts && ragged->is_owed &&
           tutti_channels_init(&ragged->channels, team, area, copy, cached_bytes, true);
}

void tutti_ragged_free(struct tutti_ragged *ragged)
{
    tutti_channels_free(&ragged->channels);
    free(ragged->takes);
    free(ragged->puts);
    free(ragged->is_owed);
}

static void refuse(const struct tutti_call *call, int sender, uint64_t sent_bytes)
{
    struct tutti_team *team = call->team;
    if (sent_bytes < MOST_BYTES && !tutti_team_is_interrupted(team))
        tutti_team_fail_uneven(team, call->signature, (int[]){ sender, team->rank },
                               (size_t[]){ sent_bytes, call->extents[team->size + sender].bytes });
    else if (tutti_team_compare_calls(team) == ncclSuccess && !team->aborted)
        tutti_team_fail(team, ncclInvalidUsage, "rank %d and rank %d disagreed on a collective before %s",
                        sender, team->rank, tutti_signature_describe(call->signature).text);
}

static char *block_at(const void *buffer, struct tutti_extent extent)
{
    return extent.bytes ? (char *)buffer + extent.offset_bytes : NULL;
}

/* Lists the peers on one side of this rank's blocks. It has none unless it is on the other side itself.
 * Ranks start with different peers, so that they don't all queue for the same one. */
TUTTI_INLINE int list_peers(const struct tutti_call *call, enum tutti_side own, enum tutti_side theirs,
                            int step, int *peers)
{
    int rank = call->team->rank, ranks = call->team->size, root = call->signature.root;
    if (own == TUTTI_SIDE_ROOT && rank != root)
        return 0;
    if (theirs == TUTTI_SIDE_ROOT) {
        peers[0] = root;
        return rank != root;
    }
    for (int i = 0, peer = rank; i < ranks - 1; i++) {
        peer += step;
        peers[i] = peer = peer < 0 ? ranks - 1 : peer == ranks ? 0 : peer;
    }
    return ranks - 1;
}

bool tutti_ragged_start(struct tutti_ragged *ragged, const struct tutti_call *call, uint64_t stamp)
{
    int rank = call->team->rank, ranks = call->team->size;
    struct tutti_shape shape = tutti_shape_of(call->signature.kind);
    ragged->stamp = stamp;
    ragged->put_count = list_peers(call, shape.sources, shape.dests, 1, ragged->puts);
    ragged->take_count = list_peers(call, shape.dests, shape.sources, -1, ragged->takes);
    struct tutti_extent sent = call->extents[rank], received = call->extents[ranks + rank];
    ragged->own_done_bytes = block_at(call->send, sent) == block_at(call->recv, received) ? sent.bytes : 0;
    if (sent.bytes == received.bytes)
        return true;
    refuse(call, rank, sent.bytes);
    return false;
}

/* Each of these gives TUTTI_MOVED for anything that it got done. */

static enum tutti_progress put_blocks(struct tutti_ragged *ragged, const struct tutti_call *call)
{
    bool moved = false;
    int left = 0;
    for (int i = 0; i < ragged->put_count; i++) {
        int peer = ragged->puts[i];
        struct tutti_extent sent = call->extents[peer];
        enum tutti_progress progress = tutti_channel_put(&ragged->channels, peer, block_at(call->send, sent),
                                                         sent.bytes, ragged->stamp + sent.bytes);
        if (progress == TUTTI_FAILED)
            return progress;
        moved |= progress != TUTTI_STUCK;
        if ((ragged->is_owed[peer] = progress != TUTTI_DONE))
            ragged->puts[left++] = peer;
    }
    ragged->put_count = left;
    return moved ? TUTTI_MOVED : TUTTI_STUCK;
}

static enum tutti_progress copy_own_piece(struct tutti_ragged *ragged, const struct tutti_call *call)
{
    const struct tutti_team *team = call->team;
    struct tutti_extent sent = call->extents[team->rank], received = call->extents[team->size + team->rank];
    size_t done_bytes = ragged->own_done_bytes, bytes = tutti_min(sent.bytes - done_bytes, OWN_PIECE_BYTES);
    if (bytes == 0)
        return TUTTI_STUCK;
    if (done_bytes && tutti_team_is_interrupted(team))
        return TUTTI_FAILED;
    const void *from = block_at(call->send, sent) + done_bytes;
    void *to = block_at(call->recv, received) + done_bytes;
    ragged->channels.copy(
        &(struct tutti_fold){ &from, &to, .bytes = bytes, .source_count = 1, .dest_count = 1,
                              .streamed_dests = sent.bytes > ragged->channels.cached_bytes });
    ragged->own_done_bytes += bytes;
    return TUTTI_MOVED;
}

static enum tutti_progress take_blocks(struct tutti_ragged *ragged, const struct tutti_call *call, int spins)
{
    bool moved = false;
    int left = 0;
    for (int i = 0; i < ragged->take_count; i++) {
        int peer = ragged->takes[i];
        struct tutti_extent received = call->extents[call->team->size + peer];
        char *to = block_at(call->recv, received);
        /* In place, it may overwrite only what has been sent. */
        bool follows = ragged->is_owed[peer] && to == block_at(call->send, call->extents[peer]);
        uint64_t label = ragged->stamp + received.bytes;
        enum tutti_progress progress = tutti_channel_take(
            &ragged->channels, peer, to, received.bytes,
            follows ? ragged->channels.peers[peer].out.done_bytes : SIZE_MAX, &label, left ? 0 : spins);
        if (progress == TUTTI_FAILED) {
            refuse(call, peer, label - ragged->stamp);
            return progress;
        }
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
    for (enum tutti_progress progress = TUTTI_STUCK;; progress = TUTTI_MOVED) {
        enum tutti_progress step = put_blocks(ragged, call);
        step = tutti_max(step, copy_own_piece(ragged, call));
        bool only_takes =
            !ragged->put_count && ragged->own_done_bytes == call->extents[call->team->rank].bytes;
        if (step != TUTTI_FAILED)
            step = tutti_max(step, take_blocks(ragged, call, only_takes ? spins : 0));
        if (step == TUTTI_FAILED)
            return step;
        if (only_takes && !ragged->take_count)
            return TUTTI_DONE;
        if (step == TUTTI_STUCK) {
            *awaited_peer = ragged->take_count ? ragged->takes[0] : ragged->puts[0];
            return progress;
        }
    }
}
