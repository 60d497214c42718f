#include "exec/host/collective.h"

#include "exec/host/stages.h"
#include "link/history.h"
#include "plan/tour.h"

/* From here on, working directly on the buffers saves more than the two extra waits cost, and an exchange of
 * notes that leads to nothing costs little. */
#define DIRECT_BYTES (256 * TUTTI_KIB)

static size_t ragged_offset(int ranks)
{
    size_t own_bytes = tutti_runner_area_bytes(ranks) + tutti_reach_area_bytes(ranks);
    return tutti_round_up(tutti_max(own_bytes, tutti_cluster_area_bytes(ranks)), TUTTI_APART_BYTES);
}

static size_t rolls_offset(int ranks)
{
    return ragged_offset(ranks) + tutti_channels_area_bytes(ranks, true);
}

size_t tutti_collective_area_bytes(int ranks)
{
    return rolls_offset(ranks) + TUTTI_CORE_ROLLS * sizeof(struct tutti_core_roll);
}

static size_t direct_bytes(const struct tutti_team *team)
{
    unsigned protocols = tutti_team_member(team, 0)->protocols;
    return protocols == TUTTI_PROTOCOL_SIMPLE || team->remote ? 0
           : protocols & TUTTI_PROTOCOL_SIMPLE                ? DIRECT_BYTES
                                                              : SIZE_MAX;
}

/* A rank's share of the cache. */
static size_t cached_bytes(const struct tutti_team *team)
{
    size_t ranks = (size_t)tutti_team_local_size(team);
    return tutti_max(TUTTI_CACHE_BYTES / ranks, TUTTI_CORE_CACHE_BYTES / (1 + (size_t)team->cores.sharers));
}

bool tutti_collective_init(struct tutti_collective *collective, struct tutti_team *team, char *area,
                           const struct tutti_fold_kernels *kernels)
{
    *collective = (struct tutti_collective){
        .kernels = kernels,
        .cached_bytes = cached_bytes(team),
        .direct_bytes = direct_bytes(team),
        .roll_call.rolls = (struct tutti_core_roll *)(area + rolls_offset(team->size)),
    };
    if (!TUTTI_ARENA_ZEROS(&team->arena, collective->notes, team->size) ||
        !TUTTI_ARENA_ZEROS(&team->arena, collective->mapped, team->size) ||
        !tutti_ragged_init(&collective->ragged, team, area + ragged_offset(team->size), kernels->copy,
                           collective->cached_bytes))
        return false;
    if (team->remote) {
        collective->runner.team = team;
        return (collective->cluster = tutti_cluster_create(team, area, kernels));
    }
    return tutti_runner_init(&collective->runner, team, area, kernels->copy) &&
           tutti_schedule_cache_init(&collective->schedules, team) &&
           tutti_reach_init(&collective->reach, team, area + tutti_runner_area_bytes(team->size));
}

void tutti_collective_free(struct tutti_collective *collective)
{
    tutti_reach_free(&collective->reach);
    tutti_loans_free(&collective->ragged.courier.loans);
    tutti_gang_destroy(collective->gang);
}

/* ---- Starting schedules ---- */

void tutti_stage_records(struct tutti_collective *collective, enum tutti_stage stage, void *records,
                         size_t record_bytes)
{
    struct tutti_runner *runner = &collective->runner;
    struct tutti_signature signature = { .count = record_bytes, .kind = TUTTI_ALL_GATHER, .type = ncclUint8 };
    size_t own_offset = (size_t)runner->team->rank * record_bytes;
    collective->stage = stage;
    runner->streams = false;
    if (collective->cluster)
        tutti_cluster_start(
            collective->cluster,
            &(struct tutti_call){ signature, .send = (char *)records + own_offset, .recv = records },
            &runner->stamp, false);
    else
        tutti_runner_start(runner, tutti_schedule_cache_get(&collective->schedules, signature, false),
                           (char *)records + own_offset, records, NULL);
}

/* A tour needs something to carry. */
void tutti_stage_barrier(struct tutti_collective *collective, enum tutti_stage stage)
{
    tutti_stage_records(collective, stage, collective->mapped, collective->cluster != NULL);
}

TUTTI_INLINE void start_data(struct tutti_collective *collective, const struct tutti_call *call,
                             const struct tutti_schedule *schedule, bool streams)
{
    struct tutti_runner *runner = &collective->runner;
    collective->stage = TUTTI_STAGE_LAST;
    runner->reduce = collective->kernels->reduce[call->signature.type][call->signature.op];
    runner->streams = streams;
    if (TUTTI_UNLIKELY(call->signature.op == TUTTI_OP_PREMULSUM))
        runner->scalars[runner->team->rank] = tutti_call_scalar(call);
    tutti_runner_start(runner, schedule, call->send, call->recv, call->bias);
}

/* Stores bypass the cache when little of the result would stay in it, unless they go where this rank has just
 * read: those lines are in the cache anyway. */
static bool should_stream(const struct tutti_collective *collective, const struct tutti_call *call)
{
    const struct tutti_team *team = collective->runner.team;
    struct tutti_shape shape = tutti_shape_of(call->signature.kind);
    size_t block_bytes = tutti_signature_block_bytes(call->signature);
    size_t send_bytes = call->send ? block_bytes * (size_t)tutti_side_steps(shape.dests, team->size) : 0;
    size_t recv_bytes = block_bytes * (size_t)tutti_side_steps(shape.sources, team->size);
    bool overwrites_input =
        (uintptr_t)call->recv - (uintptr_t)call->send < send_bytes && recv_bytes <= send_bytes;
    /* A gather's root has half of all the ranks' bytes. */
    size_t least_bytes = call->signature.kind == TUTTI_GATHER ? TUTTI_CACHE_BYTES / 2 : 0;
    /* A broadcast's receivers pass no source, but the root's goes through the cache too. */
    size_t bytes = call->signature.kind == TUTTI_BROADCAST ? 2 * recv_bytes : send_bytes + recv_bytes;
    return !overwrites_input && bytes > tutti_max(collective->cached_bytes, least_bytes);
}

/* The rank whose listed block is the only one that is not empty, or -1. */
static int lone_block(const struct tutti_extent *listed, int ranks)
{
    int lone = -1;
    for (int rank = 0; rank < ranks; rank++) {
        if (listed[rank].bytes && lone >= 0)
            return -1;
        lone = listed[rank].bytes ? rank : lone;
    }
    return lone;
}

void tutti_stage_even(struct tutti_collective *collective, const struct tutti_call *call, bool direct)
{
    start_data(collective, call, tutti_schedule_cache_get(&collective->schedules, call->signature, direct),
               should_stream(collective, call));
}

/* A lone block is reduced to its rank or broadcast from it, so that ranks which only send need not wait. */
static void start_listed_data(struct tutti_collective *collective, const struct tutti_call *call)
{
    bool gathers = call->signature.kind == TUTTI_ALL_GATHER_V;
    const struct tutti_extent *listed = call->extents + (gathers ? call->team->size : 0);
    int root = lone_block(listed, call->team->size);
    if (root < 0) {
        start_data(collective, call,
                   tutti_schedule_cache_listed(&collective->schedules, call->signature, call->extents),
                   should_stream(collective, call));
        return;
    }
    struct tutti_call rooted = *call;
    rooted.signature.kind = gathers ? TUTTI_BROADCAST : TUTTI_REDUCE;
    rooted.signature.root = root;
    if (gathers)
        rooted.recv = (char *)call->recv + listed[root].offset_bytes;
    else
        rooted.send = (const char *)call->send + listed[root].offset_bytes;
    tutti_stage_even(collective, &rooted, false);
}

/* Has the runner stop at the end of the column that it has come to. */
static bool start_column(struct tutti_collective *collective, const struct tutti_flow *flow)
{
    struct tutti_runner *runner = &collective->runner;
    size_t column = runner->done_bytes / flow->column_bytes, chunk_bytes = runner->schedule->chunk_bytes;
    bool is_last = column + 1 == flow->columns;
    collective->stage = is_last ? TUTTI_STAGE_LAST : TUTTI_STAGE_COLUMN;
    runner->rounds_left = is_last ? runner->schedule->rounds - runner->done_bytes / chunk_bytes
                                  : flow->column_bytes / chunk_bytes;
    tutti_doorbell_ring(runner->team, TUTTI_RING_FOR_COLLECTIVES);
    return tutti_flow_await(flow, runner->team, column);
}

static bool after_column(struct tutti_collective *collective, const struct tutti_flow *flow)
{
    struct tutti_runner *runner = &collective->runner;
    *flow->finished |= UINT64_C(1) << runner->done_bytes / flow->column_bytes;
    runner->done_bytes += runner->schedule->chunk_bytes;
    return start_column(collective, flow);
}

bool tutti_stage_data(struct tutti_collective *collective, const struct tutti_call *call)
{
    if (call->extents)
        start_listed_data(collective, call);
    else
        tutti_stage_even(collective, call, false);
    return !call->flow || start_column(collective, call->flow);
}

/* ---- Ragged blocks ---- */

bool tutti_stage_ragged(struct tutti_collective *collective, const struct tutti_call *call)
{
    collective->stage = TUTTI_STAGE_RAGGED;
    collective->is_paced = collective->cluster;
    return tutti_ragged_start(&collective->ragged, call, collective->runner.stamp);
}

TUTTI_INLINE enum tutti_progress advance_ragged(struct tutti_collective *collective,
                                                const struct tutti_call *call, int spins)
{
    struct tutti_runner *runner = &collective->runner;
    collective->is_paced =
        collective->is_paced || tutti_runner_keep_pace(runner, !collective->ragged.take_count);
    return collective->is_paced
               ? tutti_ragged_advance(&collective->ragged, call, spins, &runner->awaited_peer)
               : TUTTI_STUCK;
}

static enum tutti_progress start_ragged_here(struct tutti_collective *collective,
                                             const struct tutti_call *call, int spins)
{
    struct tutti_runner *runner = &collective->runner;
    bool is_root = call->signature.root == call->team->rank;
    if (call->signature.kind != TUTTI_ALL_TO_ALL_V &&
        !tutti_runner_keep_pace(runner, is_root == (call->signature.kind == TUTTI_SCATTER_V)))
        return tutti_stage_ragged(collective, call) ? TUTTI_STUCK : TUTTI_FAILED;
    collective->stage = TUTTI_STAGE_RAGGED;
    collective->is_paced = true;
    enum tutti_progress progress = tutti_ragged_try(&collective->ragged, call, runner->stamp);
    return progress == TUTTI_MOVED ? tutti_max(progress, advance_ragged(collective, call, spins)) : progress;
}

/* ---- Between machines ---- */

/* Returns false if the team has failed. */
static bool start_on_cluster(struct tutti_collective *collective, const struct tutti_call *call)
{
    const struct tutti_machines *machines = &call->team->machines;
    enum tutti_form form = tutti_shape_of(call->signature.kind).form;
    if (tutti_cluster_leaves_to_pairs(collective->cluster, call->signature))
        return tutti_stage_ragged(collective, call);
    if (form == TUTTI_FORM_BARE) {
        tutti_stage_barrier(collective, TUTTI_STAGE_LAST);
    } else if (tutti_scan_is_chained(machines, call->signature)) {
        collective->stage = TUTTI_STAGE_CHAIN;
        tutti_chain_start(&collective->chain, &collective->ragged.courier, collective->kernels, call,
                          collective->runner.stamp);
    } else {
        collective->stage = form == TUTTI_FORM_RAGGED ? TUTTI_STAGE_TOUR : TUTTI_STAGE_LAST;
        tutti_cluster_start(collective->cluster, call, &collective->runner.stamp,
                            should_stream(collective, call));
    }
    return true;
}

static bool after_tour(struct tutti_collective *collective, const struct tutti_call *call)
{
    if (!tutti_stage_ragged(collective, call))
        return false;
    tutti_ragged_skip_toured(&collective->ragged, call, tutti_cluster_short_bytes(collective->cluster));
    return true;
}

/* ---- The series ---- */

static bool start_next_stage(struct tutti_collective *collective, const struct tutti_call *call)
{
    switch (collective->stage) {
    case TUTTI_STAGE_NOTES:
    case TUTTI_STAGE_MAPPED:
    case TUTTI_STAGE_LANDED:
        return tutti_direct_go_on(collective, call);
    case TUTTI_STAGE_COLUMN:
        return after_column(collective, call->flow);
    case TUTTI_STAGE_SETTLE:
        return start_on_cluster(collective, call);
    default:
        return after_tour(collective, call);
    }
}

TUTTI_INLINE enum tutti_progress advance_stage(struct tutti_collective *collective,
                                               const struct tutti_call *call, int spins)
{
    if (collective->stage == TUTTI_STAGE_RAGGED)
        return advance_ragged(collective, call, spins);
    if (TUTTI_LIKELY(!collective->cluster))
        return tutti_runner_advance(&collective->runner, spins);
    return collective->stage == TUTTI_STAGE_CHAIN
               ? tutti_chain_advance(&collective->chain, call, spins, &collective->runner.awaited_peer)
               : tutti_cluster_advance(collective->cluster);
}

enum tutti_progress tutti_collective_advance(struct tutti_collective *collective,
                                             const struct tutti_call *call, int spins)
{
    enum tutti_progress progress = advance_stage(collective, call, spins);
    while (progress == TUTTI_DONE && collective->stage > TUTTI_STAGE_RAGGED) {
        if (!start_next_stage(collective, call))
            return TUTTI_FAILED;
        progress = advance_stage(collective, call, spins);
        if (progress == TUTTI_STUCK)
            return TUTTI_MOVED;
    }
    return progress;
}

/* Returns false if the team is interrupted. */
static bool start_first_stage(struct tutti_collective *collective, const struct tutti_call *call, bool large)
{
    enum tutti_form form = tutti_shape_of(call->signature.kind).form;
    if (collective->cluster && tutti_remote_must_settle(call->team->remote))
        tutti_stage_barrier(collective, TUTTI_STAGE_SETTLE);
    else if (collective->cluster)
        return start_on_cluster(collective, call);
    else if (form == TUTTI_FORM_BARE)
        tutti_stage_barrier(collective, TUTTI_STAGE_LAST);
    else if (large && form == TUTTI_FORM_EVEN)
        return tutti_direct_start(collective, call);
    else
        return tutti_stage_data(collective, call);
    return true;
}

static enum tutti_progress pass_empty_call(struct tutti_collective *collective)
{
    const struct tutti_team *team = collective->runner.team;
    struct tutti_past_call latest;
    tutti_history_recall(team, team->rank, 0, &latest);
    if (!collective->cluster && latest.number == tutti_history_length(team, team->rank))
        tutti_runner_keep_pace(&collective->runner, false);
    return TUTTI_DONE;
}

enum tutti_progress tutti_collective_start(struct tutti_collective *collective, const struct tutti_call *call,
                                           int spins)
{
    struct tutti_team *team = collective->runner.team;
    struct tutti_signature signature = tutti_signature_load(&call->signature);
    collective->runner.stamp = tutti_team_announce(team, signature);
    collective->runner.packer = call->packer;
    collective->offered = false;

    if (call->extents && tutti_shape_of(signature.kind).form == TUTTI_FORM_RAGGED && !collective->cluster)
        return start_ragged_here(collective, call, spins);

    bool large = tutti_widest_bytes(signature, team->size) >= collective->direct_bytes;
    if (TUTTI_LIKELY(signature.count && !large && !call->flow && !call->extents)) {
        start_data(collective, call, tutti_schedule_cache_get(&collective->schedules, signature, false),
                   false);
        return tutti_runner_advance(&collective->runner, spins);
    }
    if (tutti_signature_is_empty(signature))
        return pass_empty_call(collective);
    return start_first_stage(collective, call, large) ? tutti_collective_advance(collective, call, spins)
                                                      : TUTTI_FAILED;
}

bool tutti_collective_linger(struct tutti_collective *collective, const struct tutti_call *call,
                             struct tutti_poll poll)
{
    enum { SWITCHES_IN_A_HOP = 8 };
    const struct tutti_runner *runner = &collective->runner;
    if (collective->cluster)
        return tutti_cluster_holds_up_neighbours(collective->cluster) &&
               tutti_linger(&collective->roll_call.bet, SWITCHES_IN_A_HOP, poll);
    if (collective->stage == TUTTI_STAGE_RAGGED)
        return call->signature.kind == TUTTI_ALL_TO_ALL_V && !collective->ragged.put_count &&
               tutti_linger_if_last(&collective->roll_call, call->team, runner->stamp, poll);
    return runner->schedule->route == TUTTI_ROUTE_EXCHANGE && runner->move &&
           tutti_linger_if_last(&collective->roll_call, call->team,
                                runner->stamp + runner->move->awaited_stamp, poll);
}

ncclResult_t tutti_collective_examine(struct tutti_collective *collective, struct tutti_awaited awaited,
                                      uint64_t waited_ns, bool (*ended)(void *), void *context)
{
    bool is_couriers = collective->stage == TUTTI_STAGE_RAGGED || collective->stage == TUTTI_STAGE_CHAIN;
    if (collective->cluster && !is_couriers)
        return tutti_cluster_examine(collective->cluster, awaited, waited_ns, ended, context);
    awaited.peer = collective->runner.awaited_peer;
    if (is_couriers)
        return tutti_courier_examine(&collective->ragged.courier, awaited, waited_ns, ended, context);
    return tutti_team_examine(&awaited, waited_ns, ended, context);
}

void tutti_collective_abandon(struct tutti_collective *collective)
{
    for (int peer = 0; peer < collective->runner.team->size; peer++)
        tutti_loans_recall(&collective->ragged.courier.loans, peer);
    if (collective->offered)
        tutti_reach_withdraw(&collective->reach);
    collective->offered = false;
}

void tutti_collective_describe_flight(const struct tutti_collective *collective,
                                      struct tutti_flight_state *state)
{
    const struct tutti_runner *runner = &collective->runner;
    state->number = runner->team->seat->calls - runner->team->control->call_origin;
    state->peer = collective->cluster ? -1 : runner->awaited_peer;
    if (!collective->cluster && collective->stage != TUTTI_STAGE_RAGGED && runner->schedule) {
        state->posted = runner->schedule->rounds;
        state->done = state->posted - runner->rounds_left;
    }
}
