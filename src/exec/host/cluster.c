#include "exec/host/cluster.h"

#include "exec/host/flow.h"
#include "exec/host/round.h"

/* Keeps a rank that only sends within its peers' memory for early letters. */
#define BYTES_BETWEEN_FENCES (64 * (size_t)TUTTI_LETTER_BYTES)
/* From here on a message for each chunk costs less than copying the chunks together. */
#define LONG_CHUNK_BYTES (16 * TUTTI_KIB)
/* A root sends or takes all those messages alone, so it gains only once two blocks fill a letter. */
#define LONG_BLOCK_BYTES ((size_t)TUTTI_LETTER_BYTES / 2)

/* ---- The area: how many rounds each rank has collected, the trays, and the cells ---- */

static size_t holder_bytes(size_t vector_bytes)
{
    return tutti_round_up(TUTTI_LINE_BYTES + vector_bytes, TUTTI_APART_BYTES);
}

static struct tutti_shelving shelving_of(const struct tutti_machines *machines)
{
    return (struct tutti_shelving){ machines->most_ranks == 1 ? 2 : TUTTI_ROUNDS_AT_ONCE,
                                    tutti_tour_input_bytes(machines), tutti_tour_vector_bytes(machines) };
}

/* One rank's cells, or its trays. */
static size_t shelf_bytes(const struct tutti_shelving *shelving, size_t vector_bytes)
{
    return TUTTI_SHORT_ROUNDS_AT_ONCE * holder_bytes(TUTTI_SHORT_VECTOR_BYTES) +
           shelving->long_rounds * holder_bytes(vector_bytes);
}

static size_t area_bytes_with(int ranks, int neighbours)
{
    struct tutti_shelving shelving = shelving_of(&(struct tutti_machines){ ranks, .most_ranks = neighbours });
    return (size_t)neighbours * (TUTTI_APART_BYTES + shelf_bytes(&shelving, shelving.input_bytes)) +
           tutti_min((size_t)neighbours, TUTTI_MOST_CARRIERS) * shelf_bytes(&shelving, shelving.vector_bytes);
}

size_t tutti_cluster_area_bytes(int ranks)
{
    return tutti_max(area_bytes_with(ranks, 1), area_bytes_with(ranks, ranks));
}

static _Atomic uint64_t *counter_of(const struct tutti_cluster *cluster, int place)
{
    return (_Atomic uint64_t *)(cluster->area + (size_t)place * TUTTI_APART_BYTES);
}

static struct tutti_round_header *holder_of(const struct tutti_cluster *cluster,
                                            const struct tutti_round *round, size_t shelves_offset, int place,
                                            size_t vector_bytes)
{
    char *shelf = (char *)counter_of(cluster, cluster->neighbours) + shelves_offset +
                  (size_t)place * shelf_bytes(&cluster->shelving, vector_bytes);
    size_t depth = (size_t)round->depth, short_bytes = holder_bytes(TUTTI_SHORT_VECTOR_BYTES);
    return (void *)(shelf + (cluster->is_short ? depth * short_bytes
                                               : TUTTI_SHORT_ROUNDS_AT_ONCE * short_bytes +
                                                     depth * holder_bytes(vector_bytes)));
}

struct tutti_round_header *tutti_round_tray(const struct tutti_cluster *cluster,
                                            const struct tutti_round *round)
{
    return holder_of(cluster, round, 0, round->carrier, cluster->shelving.vector_bytes);
}

struct tutti_round_header *tutti_round_cell(const struct tutti_cluster *cluster,
                                            const struct tutti_round *round, int place)
{
    const struct tutti_shelving *shelving = &cluster->shelving;
    return holder_of(cluster, round,
                     (size_t)cluster->carriers * shelf_bytes(shelving, shelving->vector_bytes), place,
                     shelving->input_bytes);
}

/* ---- Its life ---- */

struct tutti_cluster *tutti_cluster_create(struct tutti_team *team, char *area,
                                           const struct tutti_fold_kernels *kernels)
{
    struct tutti_arena *arena = &team->arena;
    struct tutti_cluster *cluster;
    if (!TUTTI_ARENA_ZEROS(arena, cluster, 1))
        return NULL;
    const struct tutti_machines *machines = cluster->machines = &team->machines;
    cluster->team = team, cluster->kernels = kernels, cluster->area = area;
    cluster->machine = machines->of_rank[team->rank];
    cluster->place = machines->places[team->rank] - machines->starts[cluster->machine];
    cluster->neighbours = tutti_machine_size(machines, cluster->machine);
    cluster->carriers = (int)tutti_min((size_t)cluster->neighbours, TUTTI_MOST_CARRIERS);
    cluster->ranks = machines->roster + machines->starts[cluster->machine];
    cluster->shelving = shelving_of(machines);
    cluster->has_gpu_ranks = tutti_team_has_gpu_ranks(team);
    for (size_t depth = 0; depth < cluster->shelving.long_rounds && cluster->place < cluster->carriers;
         depth++) {
        struct tutti_trip *trip = &cluster->trips[depth];
        if (!TUTTI_ARENA_ROOM(arena, trip->spare, cluster->shelving.vector_bytes) ||
            !TUTTI_ARENA_ROOM(arena, trip->arrivals, cluster->shelving.vector_bytes) ||
            !TUTTI_ARENA_ZEROS(arena, trip->packed_bytes, machines->count))
            return NULL;
    }
    bool is_whole = TUTTI_ARENA_ZEROS(arena, cluster->sources, team->size) &&
                    TUTTI_ARENA_ZEROS(arena, cluster->starts, team->size + 1) &&
                    TUTTI_ARENA_ZEROS(arena, cluster->scalars, cluster->neighbours);
    return is_whole ? cluster : NULL;
}

/* ---- A call ---- */

/* A tour saves messages where machines have several ranks, and costs copies. GPU ranks need its rounds, to
 * copy while they send. */
bool tutti_cluster_leaves_to_pairs(const struct tutti_cluster *cluster, struct tutti_signature call)
{
    struct tutti_shape shape = tutti_shape_of(call.kind);
    bool has_neighbours = cluster->machines->most_ranks > 1;
    if (shape.form == TUTTI_FORM_RAGGED)
        return tutti_shape_has_root(shape) || !has_neighbours;
    return has_neighbours && !cluster->has_gpu_ranks && shape.sources != TUTTI_SIDE_ALL &&
           shape.dests != TUTTI_SIDE_ALL &&
           tutti_signature_block_bytes(call) >=
               (tutti_shape_has_root(shape) ? LONG_BLOCK_BYTES : LONG_CHUNK_BYTES);
}

/* Between any two machines they fill a letter at the most, so that they wait for no request. */
static struct tutti_signature longest_toured_blocks(const struct tutti_machines *machines)
{
    size_t most = (size_t)machines->most_ranks,
           pairs = most * tutti_min(most, (size_t)machines->ranks - most);
    size_t record_bytes = tutti_max(TUTTI_LETTER_BYTES / pairs, 2 * sizeof(uint64_t));
    return (struct tutti_signature){ record_bytes - sizeof(uint64_t), .kind = TUTTI_ALL_TO_ALL_V,
                                     .type = ncclUint8 };
}

size_t tutti_cluster_short_bytes(const struct tutti_cluster *cluster)
{
    return cluster->tour.chunk_length;
}

void tutti_cluster_start(struct tutti_cluster *cluster, const struct tutti_call *call, uint64_t *stamp,
                         bool streams)
{
    const struct tutti_machines *machines = cluster->machines;
    struct tutti_signature signature = call->signature;
    const struct tutti_tour *tour = &cluster->tour;
    cluster->call = *call;
    cluster->is_ragged = signature.kind == TUTTI_ALL_TO_ALL_V;
    cluster->tour =
        tutti_tour_plan(machines, cluster->is_ragged ? longest_toured_blocks(machines) : signature);
    if (call->extents && !cluster->is_ragged)
        tutti_tour_fit(&cluster->tour, signature,
                       call->extents + (tutti_shape_reduces(tour->shape) ? 0 : machines->ranks),
                       cluster->starts);

    cluster->partial =
        (struct tutti_partial){ cluster->kernels, signature.type, signature.op, machines->ranks };
    cluster->stamp = *stamp;
    *stamp += tour->rounds;
    cluster->reduces = tutti_shape_reduces(tour->shape);
    cluster->scans = tutti_shape_scans(tutti_shape_of(signature.kind));
    cluster->is_short = tour->vector_bytes <= TUTTI_SHORT_VECTOR_BYTES;
    cluster->streams = streams;
    cluster->element_bytes = cluster->reduces ? tutti_type_bytes(signature.type) : 1;
    cluster->total_bytes =
        cluster->reduces ? tutti_type_bytes(tutti_total_type(signature.type, signature.op)) : 1;
    cluster->block_bytes = tutti_signature_block_bytes(signature);
    cluster->send_blocks =
        tutti_send_blocks(tour->shape, machines->ranks, signature.root, cluster->team->rank);
    bool is_in_place_root =
        signature.kind == TUTTI_BROADCAST && cluster->send_blocks && call->send == call->recv;
    cluster->recv_blocks = is_in_place_root ? 0
                                            : tutti_recv_blocks(tour->shape, machines->ranks, signature.root,
                                                                cluster->team->rank);

    bool is_biased = signature.kind == TUTTI_ALL_REDUCE_BIAS,
         is_plain = !cluster->reduces || tutti_partial_is_plain(&cluster->partial);
    cluster->sends_by_chunk = tour->has_blocks && !cluster->is_ragged && machines->most_ranks == 1 &&
                              2 * machines->ranks <= TUTTI_TRIP_PARCELS &&
                              tour->chunk_length * cluster->total_bytes >= LONG_CHUNK_BYTES;
    cluster->is_direct = cluster->neighbours == 1 && (!call->extents || (call->send && call->recv)) &&
                         !cluster->scans && is_plain && !is_biased &&
                         (!tour->has_blocks || cluster->sends_by_chunk);
    cluster->starts_late = !is_plain && signature.op != TUTTI_OP_PREMULSUM && machines->most_ranks == 1 &&
                           (!tour->has_blocks || cluster->sends_by_chunk);
    cluster->finishes_early = !is_plain && !is_biased && tour->legs[1];
    /* A socket's own buffers keep the link busy, and filling them further only slows TCP down. But a sender
     * that hears nothing back would wait for each round's request. */
    cluster->tours_overlap =
        !tutti_remote_runs_on_sockets(cluster->team->remote) || tutti_shape_has_root(tour->shape);
    cluster->begun = cluster->collected = 0;
}

static uint64_t rounds_at_once(const struct tutti_cluster *cluster)
{
    return cluster->is_short ? TUTTI_SHORT_ROUNDS_AT_ONCE : cluster->shelving.long_rounds;
}

static struct tutti_round round_at(const struct tutti_cluster *cluster, size_t index)
{
    const struct tutti_tour *tour = &cluster->tour;
    size_t done = tour->starts ? 0 : index * tour->chunk_length;
    int carrier = tutti_round_carrier(cluster, cluster->machine, index);
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the shelving holds at least one round */
    int depth = (int)((cluster->first_round + index) % rounds_at_once(cluster));
    return (struct tutti_round){ index, tutti_min(tour->chunk_length, tour->block_length - done),
                                 done * cluster->element_bytes, carrier, depth };
}

/* A short call has only one round. */
static struct tutti_trip *trip_of(struct tutti_cluster *cluster, size_t index)
{
    return &cluster->trips[index % cluster->shelving.long_rounds];
}

/* Whether every neighbour has finished with the cells and trays that a round takes, and its inputs have
 * landed. */
static bool can_start(struct tutti_cluster *cluster, const struct tutti_round *round)
{
    const struct tutti_flow *flow = cluster->call.flow;
    if (flow && *flow->landed <= round->done_bytes / flow->column_bytes)
        return false;
    uint64_t number = cluster->first_round + round->index, least = UINT64_MAX;
    if (number < cluster->least_collected + rounds_at_once(cluster))
        return true;
    for (int place = 0; place < cluster->neighbours; place++) {
        least = tutti_min(least, atomic_load_explicit(counter_of(cluster, place), memory_order_acquire));
        if (number >= least + rounds_at_once(cluster)) {
            cluster->awaited_peer = place == cluster->place ? cluster->awaited_peer : cluster->ranks[place];
            return false;
        }
    }
    cluster->least_collected = least;
    return true;
}

/* What a round may leave with a peer that has yet to ask for it. */
static size_t early_bytes(const struct tutti_cluster *cluster)
{
    return tutti_shape_has_root(cluster->tour.shape)
               ? tutti_min(cluster->tour.vector_bytes, TUTTI_LETTER_BYTES)
               : 0;
}

/* The carrier reads its own buffer, unless its blocks need words before them. */
static bool begin_round(struct tutti_cluster *cluster)
{
    struct tutti_round round = round_at(cluster, cluster->begun);
    bool carries = round.carrier == cluster->place;
    if ((carries || cluster->send_blocks) && !can_start(cluster, &round))
        return false;
    if (cluster->send_blocks && (!carries || cluster->is_ragged)) {
        tutti_vector_post_input(cluster, &round);
        tutti_stamp_post(tutti_round_cell(cluster, &round, cluster->place), cluster->stamp + round.index);
    }
    if (carries) {
        struct tutti_trip *trip = trip_of(cluster, round.index);
        size_t before_bytes =
            (cluster->one_way_bytes + round.index * early_bytes(cluster)) % BYTES_BETWEEN_FENCES;
        bool is_fenced = before_bytes + early_bytes(cluster) >= BYTES_BETWEEN_FENCES;
        trip->state = TUTTI_TRIP_AWAITS_INPUTS;
        trip->round = round;
        trip->inputs_ready = 0;
        trip->hop_count = tutti_tour_hop_count(&cluster->tour) + (is_fenced ? cluster->tour.levels : 0);
    }
    cluster->begun++;
    return true;
}

static bool collect_round(struct tutti_cluster *cluster)
{
    struct tutti_round round = round_at(cluster, cluster->collected);
    struct tutti_trip *trip = trip_of(cluster, round.index);
    if (round.carrier == cluster->place) {
        if (trip->state != TUTTI_TRIP_DONE)
            return false;
        trip->state = TUTTI_TRIP_NONE;
        tutti_vector_collect(cluster, &round, trip->results);
    } else if (cluster->recv_blocks) {
        if (!tutti_stamp_is(tutti_round_tray(cluster, &round), cluster->stamp + round.index)) {
            cluster->awaited_peer = cluster->ranks[round.carrier];
            return false;
        }
        tutti_vector_collect(cluster, &round, tutti_vector_shared(cluster, &round));
    }
    /* Release: this rank's reads of the cells and the tray come before their reuse. */
    atomic_store_explicit(counter_of(cluster, cluster->place), cluster->first_round + ++cluster->collected,
                          memory_order_release);

    const struct tutti_flow *flow = cluster->call.flow;
    size_t done_bytes = round.done_bytes + round.length * cluster->element_bytes;
    if (flow && done_bytes % flow->column_bytes == 0)
        *flow->finished |= UINT64_C(1) << round.done_bytes / flow->column_bytes;
    return true;
}

static void finish_call(struct tutti_cluster *cluster)
{
    cluster->first_round += cluster->tour.rounds;
    if (tutti_shape_has_root(cluster->tour.shape)) {
        cluster->one_way_bytes += cluster->tour.rounds * early_bytes(cluster);
    } else {
        cluster->one_way_bytes = 0;
        tutti_remote_note_settled(cluster->team->remote);
    }
}

static bool step(struct tutti_cluster *cluster)
{
    cluster->awaited_peer = cluster->team->rank;
    bool moved = cluster->begun < cluster->tour.rounds && begin_round(cluster);
    size_t end = tutti_min(cluster->begun, cluster->collected + cluster->shelving.long_rounds);
    for (size_t index = cluster->collected; index < end; index++) {
        struct tutti_trip *trip = trip_of(cluster, index);
        moved |= tutti_trip_advance(cluster, trip);
        if (!cluster->tours_overlap && trip->state != TUTTI_TRIP_NONE && trip->state != TUTTI_TRIP_DONE)
            break;
    }
    return (cluster->collected < cluster->begun && collect_round(cluster)) || moved;
}

static bool is_touring(const struct tutti_cluster *cluster)
{
    bool tours = false;
    for (int depth = 0; depth < TUTTI_ROUNDS_AT_ONCE; depth++)
        tours |= cluster->trips[depth].state == TUTTI_TRIP_TOURS;
    return tours;
}

bool tutti_cluster_holds_up_neighbours(const struct tutti_cluster *cluster)
{
    return cluster->neighbours > 1 && cluster->tour.rounds == 1 &&
           !tutti_shape_has_root(cluster->tour.shape) && is_touring(cluster);
}

enum tutti_progress tutti_cluster_advance(struct tutti_cluster *cluster)
{
    enum tutti_progress progress = TUTTI_STUCK;
    for (bool has_polled = false; cluster->collected < cluster->tour.rounds;) {
        if (step(cluster)) {
            progress = TUTTI_MOVED;
            has_polled = false;
            /* Collecting a ragged round fails the team if a length is wrong. */
            if (cluster->collected && tutti_team_is_interrupted(cluster->team) &&
                (cluster->collected < cluster->tour.rounds || cluster->is_ragged))
                return TUTTI_FAILED;
        } else if (has_polled || !is_touring(cluster)) {
            return progress;
        } else {
            tutti_wire_poll(cluster->team->remote->wire);
            has_polled = true;
        }
    }
    finish_call(cluster);
    return TUTTI_DONE;
}

ncclResult_t tutti_cluster_examine(struct tutti_cluster *cluster, struct tutti_awaited awaited,
                                   uint64_t waited_ns, bool (*ended)(void *), void *context)
{
    TUTTI_TRY(tutti_team_interruption(awaited.team));
    awaited.peer = cluster->awaited_peer;
    /* The oldest round comes last, and names the peer. */
    for (size_t index = cluster->collected + cluster->shelving.long_rounds; index-- > cluster->collected;) {
        const struct tutti_trip *trip = trip_of(cluster, index);
        for (int i = 0; trip->state == TUTTI_TRIP_TOURS && i < trip->parcel_count; i++) {
            if (tutti_parcel_is_done(&trip->parcels[i]))
                continue;
            awaited.peer = trip->parcels[i].peer;
            bool has_ended;
            TUTTI_TRY(
                tutti_remote_require_one(&awaited, &trip->parcels[i], waited_ns, ended, context, &has_ended));
            if (has_ended)
                return ncclSuccess;
        }
    }
    return tutti_team_examine(&awaited, waited_ns, ended, context);
}
