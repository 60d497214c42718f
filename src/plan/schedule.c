#include "plan/schedule.h"

#include <tutti.h>

#include "plan/staging.h"

/* Direct work needs rounds only so that it can be cancelled between them. */
#define DIRECT_ROUND_BYTES (8 * TUTTI_MIB)

enum { INPUT_STAMP, ANSWER_STAMP };

struct builder {
    const struct tutti_schedule_request *request;
    struct tutti_shape shape;
    struct tutti_staging staging;
    struct tutti_schedule *schedule;
    struct tutti_move *move; /* the one being written */
};

/* An operand that has yet to be written out. It fits in two registers, since a call whose count is new waits
 * for its schedule. */
struct place {
    size_t offset;
    int16_t base, peer;
    int16_t source, dest; /* of a cell */
};
_Static_assert(TUTTI_BASE_PEERS + TUTTI_MAX_RANKS * TUTTI_BUFFER_COUNT <= INT16_MAX, "for its base");

/* ---- Writing moves: sources first, then buffer destinations, cell destinations and biases ---- */

static void begin_move(struct builder *builder, size_t bytes, bool reduces)
{
    struct tutti_schedule *schedule = builder->schedule;
    builder->move = &schedule->moves[schedule->move_count++];
    schedule->two_way_bytes = tutti_min(schedule->two_way_bytes, bytes);
    *builder->move = (struct tutti_move){
        .operands = &schedule->operands[schedule->operand_count],
        .bytes = bytes,
        .stamp_offset = tutti_round_up(tutti_min(bytes, schedule->chunk_bytes), TUTTI_STAMP_BYTES),
        .reduces = reduces,
    };
}

TUTTI_INLINE void add_operand(struct builder *builder, struct place place)
{
    struct tutti_operand *operand = &builder->schedule->operands[builder->schedule->operand_count++];
    operand->base = place.base, operand->peer = place.peer;
    if (place.base < TUTTI_BASE_OWN)
        tutti_staging_offsets(&builder->staging, place.source, place.dest, place.offset, operand->offsets);
    else
        for (int turn = 0; turn < TUTTI_TURNS; turn++)
            operand->offsets[turn] = place.offset;
}

static void add_source(struct builder *builder, struct place place)
{
    add_operand(builder, place);
    builder->move->source_count++;
}

static void add_dest(struct builder *builder, struct place place)
{
    add_operand(builder, place);
    builder->move->dest_count++;
    builder->move->buffer_dests += place.base >= TUTTI_BASE_OWN;
    builder->schedule->posts |= place.base < TUTTI_BASE_OWN;
}

static void add_bias(struct builder *builder, struct place place)
{
    add_operand(builder, place);
    builder->move->biased = true;
}

static void add_copy(struct builder *builder, size_t bytes, struct place from, struct place to)
{
    begin_move(builder, bytes, false);
    add_source(builder, from);
    add_dest(builder, to);
}

/* ---- Naming blocks ---- */

static struct place in_buffer(const struct builder *builder, int rank, enum tutti_buffer buffer,
                              size_t offset)
{
    int base =
        rank == builder->request->rank ? TUTTI_BASE_OWN + (int)buffer : tutti_base_of_peer(rank, buffer);
    return (struct place){ offset, .base = (int16_t)base, .peer = (int16_t)rank };
}

static struct place own(const struct builder *builder, enum tutti_buffer buffer, size_t offset)
{
    return in_buffer(builder, builder->request->rank, buffer, offset);
}

static struct place cell(const struct builder *builder, int source, int dest)
{
    int peer = source == builder->request->rank && !builder->staging.multicast ? dest : source;
    return (struct place){ 0, TUTTI_BASE_CELL, (int16_t)peer, (int16_t)source, (int16_t)dest };
}

static struct place bias_cell(const struct builder *builder, int source, int dest)
{
    struct place place = cell(builder, source, dest);
    place.base = TUTTI_BASE_BARE_CELL, place.offset = builder->staging.bias_offset;
    return place;
}

static struct tutti_extent block_of(const struct builder *builder, enum tutti_buffer buffer, int block)
{
    const struct tutti_schedule_request *request = builder->request;
    if (request->extents)
        return request->extents[(buffer == TUTTI_BUFFER_RECV ? request->ranks : 0) + block];
    return (struct tutti_extent){ (size_t)block * request->block_bytes, request->block_bytes };
}

/* The part of a block that `rank` works on when all share the work. Late ranks may get nothing. */
static struct tutti_extent slice_of(const struct builder *builder, int rank)
{
    size_t block_bytes = builder->request->block_bytes;
    size_t slice_bytes = tutti_staging_slice_bytes(block_bytes, builder->request->ranks);
    size_t offset = tutti_min((size_t)rank * slice_bytes, block_bytes);
    return (struct tutti_extent){ offset, tutti_min(slice_bytes, block_bytes - offset) };
}

static struct tutti_step step_at(const struct builder *builder, int send_block, int recv_block)
{
    return tutti_step_at(builder->shape, builder->request->ranks, builder->request->root, send_block,
                         recv_block);
}

static bool is_dest(struct tutti_step step, int rank)
{
    return rank >= step.first_dest && rank < step.first_dest + step.dest_count;
}

/* The block of a side that concerns this rank. */
static int own_block(const struct builder *builder, enum tutti_side side)
{
    return side == TUTTI_SIDE_EACH ? builder->request->rank : 0;
}

/* Ranks start with different peers, so that they don't all queue for the same one. */
static int rotated(const struct builder *builder, int distance, int count)
{
    return (builder->request->rank + count + distance) % count;
}

static bool is_biased(const struct builder *builder)
{
    return builder->request->kind == TUTTI_ALL_REDUCE_BIAS;
}

/* ---- Whole blocks: sources post them, and each destination does its own steps ---- */

static void post_blocks(struct builder *builder)
{
    const struct tutti_schedule_request *request = builder->request;
    int blocks = tutti_send_blocks(builder->shape, request->ranks, request->root, request->rank);
    for (int i = 1; i <= blocks; i++) {
        struct tutti_step step =
            step_at(builder, rotated(builder, i, blocks), own_block(builder, builder->shape.sources));
        if (step.dest_count == 1 && step.first_dest == request->rank)
            continue;
        struct tutti_extent sent = block_of(builder, TUTTI_BUFFER_SEND, step.send_block);
        add_copy(builder, sent.bytes, own(builder, TUTTI_BUFFER_SEND, sent.offset_bytes),
                 cell(builder, request->rank, step.first_dest));
    }
}

/* A rank's copy to itself comes first, while its peers' posts are on their way. */
static void collect_blocks(struct builder *builder)
{
    const struct tutti_schedule_request *request = builder->request;
    int blocks = tutti_recv_blocks(builder->shape, request->ranks, request->root, request->rank);
    for (int i = 0; i < blocks; i++) {
        struct tutti_step step =
            step_at(builder, own_block(builder, builder->shape.dests), rotated(builder, -i, blocks));
        struct tutti_extent received = block_of(builder, TUTTI_BUFFER_RECV, step.recv_block);
        size_t send_offset = block_of(builder, TUTTI_BUFFER_SEND, step.send_block).offset_bytes;
        begin_move(builder, received.bytes, tutti_shape_reduces(builder->shape));
        for (int source = step.first_source; source < step.first_source + step.source_count; source++)
            add_source(builder, source == request->rank ? own(builder, TUTTI_BUFFER_SEND, send_offset)
                                                        : cell(builder, source, request->rank));
        add_dest(builder, own(builder, TUTTI_BUFFER_RECV, received.offset_bytes));
        if (is_biased(builder))
            add_bias(builder, own(builder, TUTTI_BUFFER_BIAS, 0));
    }
}

/* ---- Slices of the one step of a reduction: post, reduce and answer, collect ---- */

static void post_slices(struct builder *builder)
{
    int rank = builder->request->rank, ranks = builder->request->ranks;
    for (int i = 1; i < ranks; i++) {
        int reducer = rotated(builder, i, ranks);
        struct tutti_extent slice = slice_of(builder, reducer);
        if (is_biased(builder))
            add_copy(builder, slice.bytes, own(builder, TUTTI_BUFFER_BIAS, slice.offset_bytes),
                     bias_cell(builder, rank, reducer));
        add_copy(builder, slice.bytes, own(builder, TUTTI_BUFFER_SEND, slice.offset_bytes),
                 cell(builder, rank, reducer));
    }
}

/* An answer overwrites an input that its reducer has just read. Unless biases tell the answers apart, one
 * such cell serves all. */
static int answer_holder(const struct builder *builder, int reducer, int dest)
{
    bool is_shared = builder->shape.dests == TUTTI_SIDE_ALL && !is_biased(builder);
    return is_shared ? (reducer + 1) % builder->request->ranks : dest;
}

static void answer_slice(struct builder *builder)
{
    int rank = builder->request->rank;
    struct tutti_step step = step_at(builder, 0, 0);
    struct tutti_extent slice = slice_of(builder, rank);
    begin_move(builder, slice.bytes, true);
    builder->move->posted_stamp = ANSWER_STAMP;
    for (int source = 0; source < step.source_count; source++)
        add_source(builder, source == rank ? own(builder, TUTTI_BUFFER_SEND, slice.offset_bytes)
                                           : cell(builder, source, rank));
    if (is_dest(step, rank))
        add_dest(builder, own(builder, TUTTI_BUFFER_RECV, slice.offset_bytes));
    for (int dest = step.first_dest; is_dest(step, dest); dest++)
        if (dest != rank && answer_holder(builder, rank, dest) == dest)
            add_dest(builder, cell(builder, dest, rank));
    if (!is_biased(builder))
        return;
    add_bias(builder, own(builder, TUTTI_BUFFER_BIAS, slice.offset_bytes));
    for (int dest = step.first_dest; is_dest(step, dest); dest++)
        if (dest != rank)
            add_bias(builder, bias_cell(builder, dest, rank));
}

static void collect_answers(struct builder *builder)
{
    int rank = builder->request->rank, ranks = builder->request->ranks;
    for (int i = 1; i < ranks && is_dest(step_at(builder, 0, 0), rank); i++) {
        int reducer = rotated(builder, i, ranks);
        struct tutti_extent slice = slice_of(builder, reducer);
        struct place answer = cell(builder, answer_holder(builder, reducer, rank), reducer);
        answer.peer = (int16_t)reducer;
        add_copy(builder, slice.bytes, answer, own(builder, TUTTI_BUFFER_RECV, slice.offset_bytes));
        builder->move->awaited_stamp = ANSWER_STAMP;
    }
}

/* ---- Scans ---- */

static void add_scan_sources(struct builder *builder, int count)
{
    int rank = builder->request->rank, link_start = rank - rank % builder->staging.link_ranks;
    begin_move(builder, builder->request->block_bytes, true);
    for (int source = link_start ? link_start - 1 : 0; source < count; source++)
        add_source(builder,
                   source == rank ? own(builder, TUTTI_BUFFER_SEND, 0) : cell(builder, source, rank));
}

/* A rank posts its own block for the rest of its link or, if it ends that, its total so far for the next. */
static void scan_blocks(struct builder *builder)
{
    int rank = builder->request->rank, sources = tutti_scan_sources(builder->shape, rank);
    bool posts = rank + 1 < builder->request->ranks,
         posts_total = rank > 0 && (rank + 1) % builder->staging.link_ranks == 0;
    bool posts_result = posts && posts_total && sources > rank;
    if (posts && !posts_total) {
        add_copy(builder, builder->request->block_bytes, own(builder, TUTTI_BUFFER_SEND, 0),
                 cell(builder, rank, 0));
    } else if (posts && !posts_result) {
        add_scan_sources(builder, rank + 1);
        add_dest(builder, cell(builder, rank, 0));
    }
    if (sources == 0)
        return;
    add_scan_sources(builder, sources);
    add_dest(builder, own(builder, TUTTI_BUFFER_RECV, 0));
    /* Not as the fold's second destination: its stores would fetch each line of the cell from the reader. */
    if (posts_result)
        add_copy(builder, builder->request->block_bytes, own(builder, TUTTI_BUFFER_RECV, 0),
                 cell(builder, rank, 0));
}

/* ---- Direct: each step is done once, on the buffers themselves ---- */

static void add_direct_step(struct builder *builder, struct tutti_step step, struct tutti_extent part)
{
    size_t send_offset =
        block_of(builder, TUTTI_BUFFER_SEND, step.send_block).offset_bytes + part.offset_bytes;
    size_t recv_offset =
        block_of(builder, TUTTI_BUFFER_RECV, step.recv_block).offset_bytes + part.offset_bytes;
    begin_move(builder, part.bytes, tutti_shape_reduces(builder->shape));
    for (int i = 0; i < step.source_count; i++)
        add_source(builder, in_buffer(builder, step.first_source + i, TUTTI_BUFFER_SEND, send_offset));
    for (int i = 0; i < step.dest_count; i++)
        add_dest(builder, in_buffer(builder, step.first_dest + i, TUTTI_BUFFER_RECV, recv_offset));
    for (int i = 0; i < step.dest_count && is_biased(builder); i++)
        add_bias(builder, in_buffer(builder, step.first_dest + i, TUTTI_BUFFER_BIAS, recv_offset));
}

/* A step falls to its one destination, or else to its one source. A lone step is sliced among all. */
static void share_steps(struct builder *builder)
{
    const struct tutti_schedule_request *request = builder->request;
    struct tutti_extent whole = { 0, request->block_bytes };
    if (builder->shape.dests == TUTTI_SIDE_EACH) {
        int blocks = tutti_side_steps(builder->shape.sources, request->ranks);
        for (int i = 0; i < blocks; i++)
            add_direct_step(builder, step_at(builder, request->rank, rotated(builder, i, blocks)), whole);
    } else if (builder->shape.sources == TUTTI_SIDE_EACH) {
        add_direct_step(builder, step_at(builder, 0, request->rank), whole);
    } else {
        add_direct_step(builder, step_at(builder, 0, 0), slice_of(builder, request->rank));
    }
}

size_t tutti_direct_row_bytes(enum tutti_kind kind, size_t block_bytes, int ranks)
{
    struct tutti_shape shape = tutti_shape_of(kind);
    bool is_sliced = shape.sources != TUTTI_SIDE_EACH && shape.dests != TUTTI_SIDE_EACH;
    return is_sliced ? tutti_staging_slice_bytes(block_bytes, ranks) : block_bytes;
}

/* All ranks have the same number, since each round has its own stamps. */
static void count_rounds(struct tutti_schedule *schedule, size_t part_bytes)
{
    if (part_bytes > schedule->chunk_bytes)
        schedule->rounds = tutti_divide_up(part_bytes, schedule->chunk_bytes);
}

void tutti_schedule_build(const struct tutti_schedule_request *request, struct tutti_schedule *schedule)
{
    struct builder builder = { .request = request,
                               .shape = tutti_shape_of(request->kind),
                               .schedule = schedule };
    *schedule = (struct tutti_schedule){
        .route = TUTTI_ROUTE_DIRECT, .rounds = 1, .moves = schedule->moves, .operands = schedule->operands
    };
    if (request->direct) {
        schedule->chunk_bytes = tutti_round_up(DIRECT_ROUND_BYTES / (size_t)request->ranks, 4 * TUTTI_KIB);
        share_steps(&builder);
        count_rounds(schedule, tutti_direct_row_bytes(request->kind, request->block_bytes, request->ranks));
        return;
    }

    tutti_staging_choose(request, &builder.staging);
    schedule->route = builder.staging.route;
    schedule->chunk_bytes = builder.staging.chunk_bytes;
    schedule->two_way_bytes = schedule->route == TUTTI_ROUTE_EXCHANGE ? SIZE_MAX : 0;
    schedule->has_scalars = request->has_scalars;
    schedule->record_bytes = builder.staging.cell_bytes;
    count_rounds(schedule, builder.staging.part_bytes);
    if (tutti_shape_scans(builder.shape)) {
        scan_blocks(&builder);
    } else if (builder.staging.sliced) {
        post_slices(&builder);
        answer_slice(&builder);
        collect_answers(&builder);
    } else {
        post_blocks(&builder);
        collect_blocks(&builder);
    }
}
