#include "exec/host/ragged.h"

#include <stdlib.h>

#include "link/history.h"

/* A rank's copy to itself goes in pieces, between which it serves its peers. */
#define OWN_PIECE_BYTES (128 * TUTTI_KIB)
/* A label that is further than this from the call's stamp belongs to another call. */
#define MOST_BYTES (UINT64_C(1) << 52)

/* As on a lane, a sender stays within its peers' histories. */
enum { MOST_AHEAD = 32 };
/* A remote peer's history, which names both calls, gets this long to arrive. */
static const uint64_t EXPLANATION_NS = 2 * TUTTI_SECOND_NS;

bool tutti_ragged_init(struct tutti_ragged *ragged, struct tutti_team *team, char *area, tutti_fold_fn copy,
                       size_t cached_bytes)
{
    size_t ranks = (size_t)team->size;
    ragged->takes = calloc(ranks, sizeof *ragged->takes);
    ragged->puts = calloc(ranks, sizeof *ragged->puts);
    ragged->is_owed = calloc(ranks, sizeof *ragged->is_owed);
    ragged->lanes = team->remote ? calloc(2 * ranks, sizeof *ragged->lanes) : NULL;
    for (size_t i = 0; ragged->lanes && i < 2 * ranks; i++)
        ragged->lanes[i].purpose = TUTTI_LANE_FOR_BLOCKS;
    return ragged->takes && ragged->puts && ragged->is_owed && (ragged->lanes || !team->remote) &&
           tutti_channels_init(&ragged->channels, team, area, copy, cached_bytes, true);
}

void tutti_ragged_free(struct tutti_ragged *ragged)
{
    tutti_channels_free(&ragged->channels);
    free(ragged->takes);
    free(ragged->puts);
    free(ragged->is_owed);
    free(ragged->lanes);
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
    ragged->has_waited_long = false;
    ragged->put_count = list_peers(call, shape.sources, shape.dests, 1, ragged->puts);
    ragged->take_count = list_peers(call, shape.dests, shape.sources, -1, ragged->takes);
    struct tutti_extent sent = call->extents[rank], received = call->extents[ranks + rank];
    ragged->own_done_bytes = block_at(call->send, sent) == block_at(call->recv, received) ? sent.bytes : 0;
    if (sent.bytes == received.bytes)
        return true;
    refuse(call, rank, sent.bytes);
    return false;
}

/* ---- One block, on several machines ---- */

static enum tutti_progress put_in_cluster(struct tutti_ragged *ragged, int peer, char *from, size_t bytes)
{
    struct tutti_team *team = ragged->channels.team;
    struct tutti_distant_lane *lane = &ragged->lanes[2 * peer];
    uint64_t label = ragged->stamp + bytes;
    if (tutti_team_is_remote(team, peer)) {
        atomic_store_explicit(&team->remote->peers[peer].owed_calls, tutti_history_length(team, team->rank),
                              memory_order_relaxed);
        return tutti_distant_move(lane,
                                  &(struct tutti_distant_message){ team, peer, true, from, bytes, label });
    }
    if (lane->messages >= ragged->channels.peers[peer].out.report->messages + MOST_AHEAD)
        return TUTTI_STUCK;
    enum tutti_progress progress = tutti_channel_put(&ragged->channels, peer, from, bytes, label);
    lane->messages += progress == TUTTI_DONE;
    return progress;
}

static enum tutti_progress take_from_afar(struct tutti_ragged *ragged, int peer, char *to, size_t bytes,
                                          uint64_t *label)
{
    struct tutti_distant_lane *lane = &ragged->lanes[2 * peer + 1];
    enum tutti_progress progress = tutti_distant_move(
        lane, &(struct tutti_distant_message){ ragged->channels.team, peer, false, to, bytes, *label });
    if (progress != TUTTI_FAILED)
        return progress;
    *label = lane->first.label;
    return *label - ragged->stamp < MOST_BYTES || ragged->has_waited_long ? TUTTI_FAILED : TUTTI_STUCK;
}

/* ---- All blocks ---- */

/* Each of these gives TUTTI_MOVED for anything that it got done. */

static enum tutti_progress put_blocks(struct tutti_ragged *ragged, const struct tutti_call *call)
{
    bool moved = false;
    int left = 0;
    for (int i = 0; i < ragged->put_count; i++) {
        int peer = ragged->puts[i];
        struct tutti_extent sent = call->extents[peer];
        char *from = block_at(call->send, sent);
        enum tutti_progress progress =
            TUTTI_UNLIKELY(ragged->lanes)
                ? put_in_cluster(ragged, peer, from, sent.bytes)
                : tutti_channel_put(&ragged->channels, peer, from, sent.bytes, ragged->stamp + sent.bytes);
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
        enum tutti_progress progress =
            TUTTI_UNLIKELY(ragged->lanes) && tutti_team_is_remote(call->team, peer)
                ? take_from_afar(ragged, peer, to, received.bytes, &label)
                : tutti_channel_take(&ragged->channels, peer, to, received.bytes,
                                     follows ? ragged->channels.peers[peer].out.done_bytes : SIZE_MAX, &label,
                                     left ? 0 : spins);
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

ncclResult_t tutti_ragged_examine(struct tutti_ragged *ragged, struct tutti_awaited awaited,
                                  uint64_t waited_ns, bool (*ended)(void *), void *context)
{
    ragged->has_waited_long = waited_ns >= EXPLANATION_NS;
    for (int i = 0; ragged->lanes && i < ragged->put_count + ragged->take_count; i++) {
        bool takes = i >= ragged->put_count, has_ended;
        int peer = takes ? ragged->takes[i - ragged->put_count] : ragged->puts[i];
        if (!tutti_team_is_remote(awaited.team, peer))
            continue;
        TUTTI_TRY(tutti_remote_require_one(&(struct tutti_awaited){ awaited.team, peer, awaited.call },
                                           tutti_distant_awaited(&ragged->lanes[2 * peer + takes]), waited_ns,
                                           ended, context, &has_ended));
        if (has_ended)
            return ncclSuccess;
    }
    return tutti_team_examine(&awaited, waited_ns, ended, context);
}
