#include "plan/tour.h"

#include <tutti.h>

/* Short rounds let a machine's ranks work side by side. A rank that is alone only pays for each one's
 * requests. */
#define VECTOR_BYTES (512 * TUTTI_KIB)
#define LONE_VECTOR_BYTES (2 * TUTTI_MIB)
/* Below these, the number of hops counts for more than their bytes. */
#define SHORT_VECTOR_BYTES (32 * TUTTI_KIB)
#define SHORT_PAIR_BYTES (256 * TUTTI_KIB)
#define SHORT_CHUNK_BYTES (8 * TUTTI_KIB)

enum { HOP_PAIRS = TUTTI_HOP_MESSAGES / 2 };

/* ---- Choosing ---- */

static size_t chunks_in_vector(const struct tutti_machines *machines, struct tutti_shape shape)
{
    size_t for_each_rank =
        shape.sources == TUTTI_SIDE_EACH || shape.dests == TUTTI_SIDE_EACH ? (size_t)machines->ranks : 1;
    return for_each_rank * (shape.sources == TUTTI_SIDE_EACH && shape.dests == TUTTI_SIDE_EACH
                                ? (size_t)machines->most_ranks
                                : 1);
}

static int levels_of(const struct tutti_machines *machines)
{
    int levels = 0;
    while (1 << levels < machines->count)
        levels++;
    return levels;
}

/* A chain has more hops than an allgather, but carries one block in place of all. Its hops go one way, so
 * they count half, and those within a machine count less again. A float average is scaled by its number of
 * sources, so one rank's fold is of no use to the next. */
bool tutti_scan_is_chained(const struct tutti_machines *machines, struct tutti_signature call)
{
    enum { NEAR_HOPS_IN_ONE = 16 };
    ncclDataType_t accumulator = tutti_accumulator_type(call.type);
    if (!tutti_shape_scans(tutti_shape_of(call.kind)) ||
        (call.op == TUTTI_OP_AVG && (accumulator == ncclFloat32 || accumulator == ncclFloat64)))
        return false;
    size_t gathered_bytes = (size_t)machines->ranks * tutti_signature_block_bytes(call);
    return (size_t)(machines->crossings + machines->ranks / NEAR_HOPS_IN_ONE) / 2 <=
           (size_t)levels_of(machines) - 1 + gathered_bytes / SHORT_VECTOR_BYTES;
}

size_t tutti_tour_input_bytes(const struct tutti_machines *machines)
{
    return machines->most_ranks == 1 ? LONE_VECTOR_BYTES : VECTOR_BYTES;
}

/* An all-to-all of many ranks needs more, for one word and one element in each chunk. */
static size_t vector_room_bytes(const struct tutti_machines *machines, struct tutti_shape shape)
{
    return tutti_max(tutti_tour_input_bytes(machines),
                     2 * sizeof(uint64_t) * chunks_in_vector(machines, shape));
}

size_t tutti_tour_vector_bytes(const struct tutti_machines *machines)
{
    return vector_room_bytes(machines, tutti_shape_of(TUTTI_ALL_TO_ALL));
}

static struct tutti_shape travelling_shape(struct tutti_signature call)
{
    struct tutti_shape shape = tutti_shape_of(call.kind);
    return tutti_shape_scans(shape) ? tutti_shape_of(TUTTI_ALL_GATHER) : shape;
}

static size_t unit_bytes(struct tutti_signature call)
{
    return tutti_shape_reduces(travelling_shape(call))
               ? tutti_type_bytes(tutti_total_type(call.type, call.op))
               : 1;
}

static void choose_legs(struct tutti_tour *tour, size_t chunk_bytes, bool is_widened)
{
    struct tutti_shape shape = tour->shape;
    bool has_root = tutti_shape_has_root(shape);
    if (shape.sources == TUTTI_SIDE_EACH && shape.dests == TUTTI_SIDE_EACH) {
        tour->legs[0] = TUTTI_LEG_PAIRS;
    } else if (tour->has_blocks && has_root && chunk_bytes >= SHORT_CHUNK_BYTES) {
        tour->legs[0] = TUTTI_LEG_STAR;
    } else if (tour->has_blocks) {
        tour->legs[0] = shape.sources == TUTTI_SIDE_EACH ? TUTTI_LEG_SPREAD : TUTTI_LEG_HALVE;
    } else if (has_root && (chunk_bytes <= SHORT_VECTOR_BYTES || tour->levels <= 2)) {
        /* In two levels the root's link carries no more than in halving and spreading. */
        tour->legs[0] = TUTTI_LEG_TREE;
    } else if (chunk_bytes <= (tour->levels == 1 && !is_widened ? SHORT_PAIR_BYTES : SHORT_VECTOR_BYTES)) {
        /* Two machines send as many bytes either way, and only merge more. */
        tour->legs[0] = TUTTI_LEG_DOUBLE;
    } else {
        tour->legs[0] = TUTTI_LEG_HALVE;
        tour->legs[1] = TUTTI_LEG_SPREAD;
    }
}

struct tutti_tour tutti_tour_plan(const struct tutti_machines *machines, struct tutti_signature call)
{
    enum { WIDEST_ELEMENT_BYTES = 16 };
    struct tutti_shape shape = travelling_shape(call);
    struct tutti_tour tour = {
        .machines = machines,
        .shape = shape,
        .root = machines->of_rank[tutti_shape_has_root(shape) ? call.root : 0],
        .block_length = tutti_shape_reduces(shape) ? call.count : tutti_signature_block_bytes(call),
        .has_blocks = shape.sources == TUTTI_SIDE_EACH || shape.dests == TUTTI_SIDE_EACH,
        .levels = levels_of(machines),
    };

    size_t room_bytes = vector_room_bytes(machines, shape) / chunks_in_vector(machines, shape);
    size_t word_bytes = shape.form == TUTTI_FORM_RAGGED ? sizeof(uint64_t) : 0;
    room_bytes -= word_bytes;
    size_t longest = tutti_round_down(room_bytes, room_bytes < TUTTI_KIB ? WIDEST_ELEMENT_BYTES - word_bytes
                                                                         : TUTTI_LINE_BYTES) /
                     unit_bytes(call);
    tour.chunk_length = tutti_min(tour.block_length, longest);
    tour.vector_bytes =
        (tour.chunk_length * unit_bytes(call) + word_bytes) * chunks_in_vector(machines, shape);
    tour.rounds = word_bytes ? 1 : tutti_divide_up(tour.block_length, longest);

    choose_legs(&tour, tour.chunk_length * unit_bytes(call), unit_bytes(call) > tutti_type_bytes(call.type));
    size_t others = (size_t)machines->count - 1;
    tour.hop_counts[0] = tour.legs[0] == TUTTI_LEG_STAR    ? (int)tutti_divide_up(others, TUTTI_HOP_MESSAGES)
                         : tour.legs[0] == TUTTI_LEG_PAIRS ? (int)tutti_divide_up(others, HOP_PAIRS)
                                                           : tour.levels;
    tour.hop_counts[1] = tour.legs[1] ? tour.levels : 0;
    return tour;
}

_Static_assert(2 * (size_t)TUTTI_MAX_RANKS * TUTTI_LINE_BYTES <= VECTOR_BYTES,
               "rounding leaves listed blocks room");

void tutti_tour_fit(struct tutti_tour *tour, struct tutti_signature call, const struct tutti_extent *listed,
                    size_t *starts)
{
    const struct tutti_machines *machines = tour->machines;
    size_t element_bytes = tutti_shape_reduces(tour->shape) ? tutti_type_bytes(call.type) : 1;
    size_t line = TUTTI_LINE_BYTES / unit_bytes(call), total = 0;
    for (int rank = 0; rank < machines->ranks; rank++)
        total += listed[rank].bytes / element_bytes;
    size_t room =
        vector_room_bytes(machines, tour->shape) / unit_bytes(call) - (size_t)machines->ranks * line;
    tour->rounds = tutti_divide_up(total, room);
    tour->grain = tour->rounds > 1 ? line : 1;
    tour->chunk_length = tutti_tour_chunk_length(tour, tour->block_length);
    starts[0] = 0;
    for (int place = 0; place < machines->ranks; place++)
        starts[place + 1] = starts[place] + tutti_tour_chunk_length(
                                                tour, listed[machines->roster[place]].bytes / element_bytes);
    tour->starts = starts;
    tour->vector_bytes = starts[machines->ranks] * unit_bytes(call);
}

/* ---- Subtrees: at a depth, the machines whose numbers agree in that many low bits ---- */

struct builder {
    const struct tutti_tour *tour;
    size_t chunk_length;
    int machine, depth;
    struct tutti_hop hop;
};

static int subtree_size(const struct tutti_tour *tour, int machine, int depth)
{
    return ((tour->machines->count - 1 - machine % (1 << depth)) >> depth) + 1;
}

static bool is_with_root(const struct tutti_tour *tour, int machine, int depth)
{
    return (machine ^ tour->root) % (1 << depth) == 0;
}

static size_t segment_start(const struct tutti_tour *tour, size_t chunk_length, size_t machine)
{
    return tour->has_blocks ? (size_t)tour->machines->starts[machine] * chunk_length
                            : chunk_length * machine / (size_t)tour->machines->count;
}

/* Where share number `index` of `shares` begins. Equal fractions give equal places, so a machine's share in a
 * subtree lies within its share in the half that it is in, whatever the number of machines. */
static size_t share_start(const struct tutti_tour *tour, size_t chunk_length, int index, int shares)
{
    size_t scaled = (size_t)index * (size_t)tour->machines->count, segment = scaled / (size_t)shares;
    size_t start = segment_start(tour, chunk_length, segment), within = scaled % (size_t)shares;
    return within ? start + (segment_start(tour, chunk_length, segment + 1) - start) * within / (size_t)shares
                  : start;
}

static struct tutti_run share_of(const struct tutti_tour *tour, size_t chunk_length, int machine, int depth)
{
    int size = subtree_size(tour, machine, depth), index = machine >> depth;
    return (struct tutti_run){ share_start(tour, chunk_length, index, size),
                               share_start(tour, chunk_length, index + 1, size) };
}

struct tutti_run tutti_tour_segment(const struct tutti_tour *tour, size_t chunk_length, int machine)
{
    return share_of(tour, chunk_length, machine, 0);
}

/* ---- Hops ---- */

static void add(struct builder *builder, int machine, bool sends, struct tutti_run run)
{
    builder->hop.messages[builder->hop.count++] = (struct tutti_message){ machine, sends, run };
}

/* An odd one out in the first half gets the vector of the second half's last machine. */
static void double_up(struct builder *builder, struct tutti_run whole)
{
    int machine = builder->machine, step = 1 << builder->depth;
    int index = machine >> builder->depth, size = subtree_size(builder->tour, machine, builder->depth);
    int partner = machine ^ step;
    if (size > 1)
        add(builder, (index ^ 1) < size ? partner : machine - step, false, whole);
    if ((index ^ 1) < size)
        add(builder, partner, true, whole);
    if (index % 2 && index == size - 2)
        add(builder, machine + step, true, whole);
}

/* The root speaks for every subtree that it is in, and otherwise the first machine does. */
static int speaker_of(const struct tutti_tour *tour, int machine, int depth)
{
    return is_with_root(tour, machine, depth) ? tour->root : machine % (1 << depth);
}

static void follow_tree(struct builder *builder)
{
    const struct tutti_tour *tour = builder->tour;
    int machine = builder->machine, depth = builder->depth;
    if (machine != speaker_of(tour, machine, depth + 1) || subtree_size(tour, machine, depth) == 1)
        return;
    bool is_above = machine == speaker_of(tour, machine, depth);
    add(builder, speaker_of(tour, machine ^ 1 << depth, depth + 1),
        is_above == (tour->shape.sources == TUTTI_SIDE_ROOT), (struct tutti_run){ 0, builder->chunk_length });
}

/* Whether the data of a collective with a root passes between two neighbours in a subtree. */
static bool is_needed(const struct builder *builder, bool spreads, int sender)
{
    const struct tutti_tour *tour = builder->tour;
    bool from_root = tour->shape.sources == TUTTI_SIDE_ROOT;
    if (!from_root && !(tour->shape.dests == TUTTI_SIDE_ROOT && spreads))
        return true;
    if (!is_with_root(tour, sender, builder->depth))
        return from_root && spreads;
    return is_with_root(tour, sender, builder->depth + 1) == from_root;
}

/* The halves' shares alternate, so what a machine holds overlaps only its two neighbours' shares. */
static void trade_shares(struct builder *builder, bool spreads)
{
    const struct tutti_tour *tour = builder->tour;
    int step = 1 << builder->depth;
    for (int peer = builder->machine - step; peer <= builder->machine + step; peer += 2 * step) {
        for (int sends = 0; sends < 2 && peer >= 0 && peer < tour->machines->count; sends++) {
            int sender = sends ? builder->machine : peer, receiver = sends ? peer : builder->machine;
            struct tutti_run held = share_of(tour, builder->chunk_length, sender, builder->depth + !spreads);
            struct tutti_run wanted =
                share_of(tour, builder->chunk_length, receiver, builder->depth + spreads);
            struct tutti_run run = { tutti_max(held.first, wanted.first), tutti_min(held.end, wanted.end) };
            if (run.first < run.end && is_needed(builder, spreads, sender))
                add(builder, peer, sends, run);
        }
    }
}

static void serve_star(struct builder *builder, int index)
{
    const struct tutti_tour *tour = builder->tour;
    int count = tour->machines->count, first = 1 + index * TUTTI_HOP_MESSAGES;
    bool from_root = tour->shape.sources == TUTTI_SIDE_ROOT;
    for (int distance = first; distance < first + TUTTI_HOP_MESSAGES && distance < count; distance++) {
        int tip = (tour->root + distance) % count;
        bool is_root = builder->machine == tour->root;
        if (is_root || builder->machine == tip)
            add(builder, is_root ? tip : tour->root, is_root == from_root,
                tutti_tour_segment(tour, builder->chunk_length, tip));
    }
}

/* The run is the same in what a machine sends and in what it gets: a chunk for each pair of ranks. */
static void serve_pairs(struct builder *builder, int index)
{
    const struct tutti_machines *machines = builder->tour->machines;
    size_t row_length = builder->chunk_length * (size_t)tutti_machine_size(machines, builder->machine);
    int first = 1 + index * HOP_PAIRS;
    for (int distance = first; distance < first + HOP_PAIRS && distance < machines->count; distance++) {
        for (int sends = 0; sends < 2; sends++) {
            int peer = (builder->machine + (sends ? distance : machines->count - distance)) % machines->count;
            add(builder, peer, sends, tutti_tour_segment(builder->tour, row_length, peer));
        }
    }
}

struct tutti_hop tutti_tour_hop(const struct tutti_tour *tour, size_t chunk_length, int machine, int index)
{
    int leg = 0;
    for (; leg < TUTTI_TOUR_LEGS && index >= tour->hop_counts[leg]; leg++)
        index -= tour->hop_counts[leg];
    bool is_fence = leg == TUTTI_TOUR_LEGS;
    enum tutti_leg kind = is_fence ? TUTTI_LEG_DOUBLE : tour->legs[leg];
    bool descends =
        kind == TUTTI_LEG_SPREAD || (kind == TUTTI_LEG_TREE && tour->shape.sources == TUTTI_SIDE_ROOT);

    struct builder builder;
    builder.tour = tour, builder.chunk_length = chunk_length, builder.machine = machine;
    builder.depth = kind >= TUTTI_LEG_STAR ? 0 : descends ? index : tour->levels - 1 - index;
    builder.hop.count = 0;
    builder.hop.merges = tutti_shape_reduces(tour->shape) && leg == 0;
    builder.hop.holds_left = !(machine >> builder.depth & 1);
    if (kind == TUTTI_LEG_DOUBLE)
        double_up(&builder, (struct tutti_run){ 0, is_fence ? 0 : chunk_length });
    else if (kind == TUTTI_LEG_TREE)
        follow_tree(&builder);
    else if (kind == TUTTI_LEG_STAR)
        serve_star(&builder, index);
    else if (kind == TUTTI_LEG_PAIRS)
        serve_pairs(&builder, index);
    else
        trade_shares(&builder, kind == TUTTI_LEG_SPREAD);
    return builder.hop;
}

/* ---- Predicting ---- */

/* No machine has more hops or bytes than the root's, and later rounds hide their latency. */
double tutti_tour_predict_us(const struct tutti_machines *machines, struct tutti_signature call,
                             struct tutti_link_model link)
{
    if (call.count && tutti_scan_is_chained(machines, call))
        return machines->crossings * link.latency_us +
               (double)(call.count * tutti_type_bytes(tutti_total_type(call.type, call.op))) /
                   link.bytes_per_us;
    struct tutti_tour tour = tutti_tour_plan(machines, call);
    double latency_us = 0, round_us = 0;
    for (int index = 0; index < tutti_tour_hop_count(&tour) && tour.rounds; index++) {
        struct tutti_hop hop = tutti_tour_hop(&tour, tour.chunk_length, tour.root, index);
        size_t lengths[2] = { 0, 0 };
        for (int i = 0; i < hop.count; i++)
            lengths[hop.messages[i].sends] += hop.messages[i].run.end - hop.messages[i].run.first;
        latency_us += link.latency_us;
        round_us += (double)(tutti_max(lengths[0], lengths[1]) * unit_bytes(call)) / link.bytes_per_us;
    }
    return tour.rounds ? latency_us + round_us * (double)tour.block_length / (double)tour.chunk_length : 0;
}
