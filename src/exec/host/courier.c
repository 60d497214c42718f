#include "exec/host/courier.h"

/* A label that is further than this from the call's stamp is taken to belong to another call. */
#define MOST_BYTES (UINT64_C(1) << 40)

/* A remote peer's history, which names both calls, gets this long to arrive. */
static const uint64_t EXPLANATION_NS = 2 * TUTTI_SECOND_NS;

bool tutti_courier_init(struct tutti_courier *courier, struct tutti_team *team, char *area,
                        tutti_fold_fn copy, size_t cached_bytes)
{
    if (team->remote) {
        if (!TUTTI_ARENA_ZEROS(&team->arena, courier->lanes, 2 * team->size) ||
            !TUTTI_ARENA_ROOM(&team->arena, courier->scratch, TUTTI_NETWORK_MESSAGE_BYTES))
            return false;
        for (int i = 0; i < 2 * team->size; i++)
            courier->lanes[i].purpose = TUTTI_LANE_FOR_COLLECTIVES;
    }
    return tutti_channels_init(&courier->channels, team, area, copy, cached_bytes, true) &&
           tutti_loans_init(&courier->loans, &courier->channels);
}

static bool differs_only_in_length(const struct tutti_courier *courier, const struct tutti_call *call,
                                   uint64_t label)
{
    return call->extents && label - courier->stamp < MOST_BYTES;
}

enum tutti_progress tutti_courier_refuse(const struct tutti_courier *courier, const struct tutti_call *call,
                                         int sender, uint64_t label)
{
    struct tutti_team *team = call->team;
    if (differs_only_in_length(courier, call, label ^ TUTTI_OFFER_LABEL))
        label ^= TUTTI_OFFER_LABEL;
    if (differs_only_in_length(courier, call, label) && !tutti_team_is_interrupted(team))
        tutti_team_fail_uneven(
            team, call->signature, (int[]){ sender, team->rank },
            (size_t[]){ label - courier->stamp, call->extents[team->size + sender].bytes });
    else if (tutti_team_compare_calls(team) == ncclSuccess && !team->aborted)
        tutti_team_fail(team, ncclInvalidUsage, "rank %d and rank %d disagreed on a collective before %s",
                        sender, team->rank, tutti_signature_describe(call->signature).text);
    return TUTTI_FAILED;
}

static enum tutti_progress move_afar(struct tutti_courier *courier, struct tutti_distant_message message)
{
    message.team = courier->channels.team;
    message.label = courier->stamp + message.bytes;
    enum tutti_progress progress =
        tutti_distant_try(&courier->lanes[2 * message.peer + !message.sends], &message);
    courier->awaits_wire |= progress != TUTTI_DONE;
    return progress;
}

enum tutti_progress tutti_courier_put_afar(struct tutti_courier *courier, int peer, const char *from,
                                           size_t bytes, bool detours)
{
    tutti_remote_note_owed(courier->channels.team->remote, peer);
    return move_afar(
        courier, (struct tutti_distant_message){
                     .peer = peer, true, (char *)from, bytes, .detour = detours ? courier->scratch : NULL });
}

enum tutti_progress tutti_courier_take_from_afar(struct tutti_courier *courier, const struct tutti_call *call,
                                                 int peer, char *to, size_t bytes, size_t limit)
{
    enum tutti_progress progress = move_afar(
        courier, (struct tutti_distant_message){
                     .peer = peer, false, to, bytes, .barred_bytes = bytes - tutti_min(bytes, limit) });
    if (progress != TUTTI_FAILED)
        return progress;
    uint64_t label = courier->lanes[2 * peer + 1].first.label;
    return differs_only_in_length(courier, call, label) || courier->has_waited_long
               ? tutti_courier_refuse(courier, call, peer, label)
               : TUTTI_STUCK;
}

size_t tutti_courier_spent_bytes(const struct tutti_courier *courier, int peer)
{
    return tutti_courier_is_afar(courier, peer) ? courier->lanes[2 * peer].detoured_bytes
                                                : courier->channels.peers[peer].out.done_bytes;
}

ncclResult_t tutti_courier_examine(struct tutti_courier *courier, struct tutti_awaited awaited,
                                   uint64_t waited_ns, bool (*ended)(void *), void *context)
{
    courier->has_waited_long = waited_ns >= EXPLANATION_NS;
    for (int i = 0; courier->lanes && i < 2 * awaited.team->size; i++) {
        if (courier->lanes[i].state == TUTTI_LANE_IDLE)
            continue;
        bool has_ended;
        TUTTI_TRY(tutti_remote_require_one(&(struct tutti_awaited){ awaited.team, i / 2, awaited.call },
                                           tutti_distant_awaited(&courier->lanes[i]), waited_ns, ended,
                                           context, &has_ended));
        if (has_ended)
            return ncclSuccess;
    }
    return tutti_team_examine(&awaited, waited_ns, ended, context);
}
