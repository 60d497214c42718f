/* vector.c: between the ranks' buffers and their machine's vector. */
#include "exec/host/ragged.h"
#include "exec/host/round.h"

/* In a ragged call a word gives each block's bytes. The block follows if it is no longer than a chunk. */
typedef uint64_t length_word;

static void copy(const struct tutti_cluster *cluster, void *to, const void *from, size_t bytes,
                 bool is_result)
{
    if (to != from)
        cluster->kernels->copy(
            &(struct tutti_fold){ &from, &to, .bytes = bytes, .source_count = 1, .dest_count = 1,
                                  .streamed_dests = is_result && cluster->streams, .posts = !is_result });
}

static struct tutti_view whole(void *base, size_t unit_bytes)
{
    return (struct tutti_view){ base, unit_bytes, .is_by_rank = false };
}

/* A buffer of one block stands for every rank's, of which only this rank's is ever used. */
static struct tutti_view in_buffer(const struct tutti_cluster *cluster, const struct tutti_round *round,
                                   bool receives)
{
    const struct tutti_call *call = &cluster->call;
    int blocks = receives ? cluster->recv_blocks : cluster->send_blocks;
    return (struct tutti_view){ (char *)(receives ? call->recv : call->send) + round->done_bytes,
                                cluster->element_bytes,
                                cluster->tour.has_blocks,
                                blocks > 1 ? cluster->block_bytes : 0,
                                call->extents && receives ? call->extents + cluster->team->size
                                                          : call->extents,
                                round->index };
}

/* ---- Inputs ---- */

static size_t cell_stride(const struct tutti_cluster *cluster, const struct tutti_round *round)
{
    return round->length * cluster->element_bytes + (cluster->is_ragged ? sizeof(length_word) : 0);
}

/* Where a send block's part lies in a cell. */
static size_t cell_offset(const struct tutti_cluster *cluster, const struct tutti_round *round, int block)
{
    return cluster->tour.starts && cluster->reduces
               ? cluster->starts[cluster->machines->places[block]] * cluster->element_bytes
               : (size_t)block * cell_stride(cluster, round);
}

struct tutti_extent tutti_vector_part(const struct tutti_cluster *cluster, const struct tutti_round *round,
                                      bool receives, int block)
{
    const struct tutti_extent *extents = cluster->call.extents;
    struct tutti_extent extent =
        extents ? extents[(receives ? cluster->team->size : 0) + block]
                : (struct tutti_extent){ (size_t)block * cluster->block_bytes, cluster->block_bytes };
    size_t chunk_bytes = round->length * cluster->element_bytes, done_bytes = round->done_bytes;
    if (cluster->tour.starts) {
        chunk_bytes = tutti_listed_chunk_bytes(cluster, extent);
        done_bytes = round->index * chunk_bytes;
    }
    return (
        struct tutti_extent){ extent.offset_bytes + done_bytes,
                              tutti_min(extent.bytes - tutti_min(extent.bytes, done_bytes), chunk_bytes) };
}

void tutti_vector_post_input(struct tutti_cluster *cluster, const struct tutti_round *round)
{
    const struct tutti_call *call = &cluster->call;
    struct tutti_round_header *cell = tutti_round_cell(cluster, round, cluster->place);
    cell->scalar = tutti_call_scalar(call);
    for (int block = 0; block < cluster->send_blocks; block++) {
        struct tutti_extent part = tutti_vector_part(cluster, round, false, block);
        char *to = tutti_round_data(cluster, cell) + cell_offset(cluster, round, block);
        if (cluster->is_ragged) {
            length_word bytes = call->extents[block].bytes;
            memcpy(to, &bytes, sizeof bytes);
            to += sizeof bytes;
            part.bytes = bytes <= round->length ? bytes : 0;
        }
        if (part.bytes)
            tutti_poster_copy(&cluster->input_poster, to, (const char *)call->send + part.offset_bytes,
                              part.bytes, cluster->kernels->copy, NULL);
    }
}

/* The carrier's view of a neighbour's send block. */
static const char *input_of(const struct tutti_cluster *cluster, const struct tutti_round *round, int place,
                            int block)
{
    if (place == cluster->place && !cluster->is_ragged)
        return (const char *)cluster->call.send +
               tutti_vector_part(cluster, round, false, block).offset_bytes;
    return tutti_round_data(cluster, tutti_round_cell(cluster, round, place)) +
           cell_offset(cluster, round, block);
}

/* ---- Making the vector ---- */

/* A broadcast's vector stays in its root's cell, if it has come in one. */
static struct tutti_round_header *vector_holder(const struct tutti_cluster *cluster,
                                                const struct tutti_round *round)
{
    const struct tutti_machines *machines = cluster->machines;
    if (cluster->call.signature.kind != TUTTI_BROADCAST || cluster->tour.root != cluster->machine)
        return tutti_round_tray(cluster, round);
    int place = machines->places[cluster->call.signature.root] - machines->starts[cluster->machine];
    return place == round->carrier ? tutti_round_tray(cluster, round)
                                   : tutti_round_cell(cluster, round, place);
}

struct tutti_view tutti_vector_shared(const struct tutti_cluster *cluster, const struct tutti_round *round)
{
    return whole(tutti_round_data(cluster, vector_holder(cluster, round)),
                 cluster->finishes_early ? cluster->element_bytes : cluster->total_bytes);
}

static void make_totals(struct tutti_cluster *cluster, struct tutti_trip *trip)
{
    const struct tutti_round *round = &trip->round;
    const struct tutti_call *call = &cluster->call;
    trip->held = trip->totals =
        cluster->finishes_early ? whole(trip->spare, cluster->total_bytes) : trip->results;
    if (cluster->is_direct) {
        trip->held = in_buffer(cluster, round, false);
        trip->results = cluster->recv_blocks ? in_buffer(cluster, round, true) : trip->results;
        trip->totals = cluster->tour.has_blocks ? trip->totals : trip->results;
        return;
    }
    if (cluster->starts_late) {
        trip->held = in_buffer(cluster, round, false);
        return;
    }
    for (int index = 0; index < cluster->send_blocks; index++) {
        int block = cluster->tour.has_blocks ? cluster->machines->roster[index] : 0;
        for (int place = 0; place < cluster->neighbours; place++) {
            cluster->sources[place] = input_of(cluster, round, place, block);
            if (call->signature.op == TUTTI_OP_PREMULSUM)
                cluster->scalars[place] = place == cluster->place
                                              ? tutti_call_scalar(call)
                                              : tutti_round_cell(cluster, round, place)->scalar;
        }
        tutti_partial_begin(
            &cluster->partial, cluster->sources, cluster->scalars, cluster->neighbours,
            tutti_view_at(cluster, trip->totals, round->length, (size_t)index * round->length),
            tutti_vector_part(cluster, round, false, block).bytes / cluster->element_bytes);
    }
}

static void make_copies(struct tutti_cluster *cluster, struct tutti_trip *trip)
{
    const struct tutti_round *round = &trip->round;
    const struct tutti_machines *machines = cluster->machines;
    const struct tutti_call *call = &cluster->call;
    bool from_root = cluster->tour.shape.sources == TUTTI_SIDE_ROOT;
    if (cluster->is_direct)
        trip->results = (from_root && cluster->send_blocks) || !cluster->recv_blocks
                            ? in_buffer(cluster, round, false)
                            : in_buffer(cluster, round, true);
    trip->held = trip->results;

    int first = machines->starts[cluster->machine];
    int count = !from_root                               ? cluster->neighbours
                : cluster->tour.root != cluster->machine ? 0
                : cluster->tour.has_blocks               ? machines->ranks
                                                         : 1;
    for (int i = 0; i < count; i++) {
        size_t bytes = cluster->tour.starts ? tutti_vector_part(cluster, round, true, cluster->ranks[i]).bytes
                                            : round->length;
        if (bytes)
            copy(cluster,
                 tutti_view_at(cluster, trip->results, round->length,
                               (size_t)(from_root ? i : first + i) * round->length),
                 from_root ? input_of(cluster, round, machines->places[call->signature.root] - first,
                                      count > 1 ? machines->roster[i] : 0)
                           : input_of(cluster, round, i, 0),
                 bytes, cluster->is_direct);
    }
}

static length_word word_of(const char *record)
{
    length_word bytes;
    memcpy(&bytes, record, sizeof bytes);
    return bytes;
}

/* The bytes of an all-to-all's chunk, with its word. */
static size_t record_bytes(const struct tutti_cluster *cluster, const struct tutti_round *round,
                           const char *record)
{
    if (!cluster->is_ragged)
        return round->length;
    return sizeof(length_word) + (word_of(record) <= round->length ? word_of(record) : 0);
}

/* Where the chunks for a machine, or from one, begin. They lie end to end, by sender and then by receiver. */
static char *records_of(const struct tutti_cluster *cluster, const struct tutti_round *round,
                        struct tutti_view view, int machine)
{
    size_t before = (size_t)cluster->machines->starts[machine] * (size_t)cluster->neighbours;
    return tutti_view_at(cluster, view, round->length, before * cell_stride(cluster, round));
}

static void make_records(struct tutti_cluster *cluster, struct tutti_trip *trip)
{
    const struct tutti_round *round = &trip->round;
    const struct tutti_machines *machines = cluster->machines;
    const struct tutti_call *call = &cluster->call;
    bool is_sent_as_is = cluster->is_direct && call->send != call->recv;
    trip->held = is_sent_as_is ? in_buffer(cluster, round, false) : whole(trip->spare, 1);
    trip->results = cluster->is_direct ? in_buffer(cluster, round, true) : trip->results;
    for (int machine = 0; machine < machines->count; machine++) {
        bool is_own = machine == cluster->machine;
        char *start = records_of(cluster, round, is_own ? trip->results : trip->held, machine), *to = start;
        for (int place = 0; place < cluster->neighbours; place++) {
            for (int index = machines->starts[machine]; index < machines->starts[machine + 1]; index++) {
                const char *record = input_of(cluster, round, place, machines->roster[index]);
                size_t bytes = record_bytes(cluster, round, record);
                copy(cluster, to, record, bytes, is_own && cluster->is_direct);
                to += bytes;
            }
        }
        trip->packed_bytes[machine] = (size_t)(to - start);
    }
}

void tutti_vector_make(struct tutti_cluster *cluster, struct tutti_trip *trip)
{
    trip->results = tutti_vector_shared(cluster, &trip->round);
    (cluster->reduces                           ? make_totals
     : cluster->tour.legs[0] == TUTTI_LEG_PAIRS ? make_records
                                                : make_copies)(cluster, trip);
}

/* ---- Results ---- */

static void collect_record(const struct tutti_cluster *cluster, const struct tutti_round *round, int sender,
                           const char *record)
{
    const struct tutti_call *call = &cluster->call;
    struct tutti_team *team = cluster->team;
    if (cluster->is_ragged) {
        size_t lengths[] = { word_of(record), call->extents[team->size + sender].bytes };
        if (lengths[0] != lengths[1])
            tutti_team_fail_uneven(team, call->signature, (int[]){ sender, team->rank }, lengths);
        if (lengths[0] != lengths[1] || !tutti_pair_is_short(call, sender, round->length))
            return;
        record += sizeof(length_word);
    }
    struct tutti_extent part = tutti_vector_part(cluster, round, true, sender);
    if (part.bytes)
        copy(cluster, (char *)call->recv + part.offset_bytes, record, part.bytes, true);
}

static void collect_records(const struct tutti_cluster *cluster, const struct tutti_round *round,
                            struct tutti_view results)
{
    const struct tutti_machines *machines = cluster->machines;
    for (int machine = 0; machine < machines->count; machine++) {
        const char *record = records_of(cluster, round, results, machine);
        for (int index = machines->starts[machine]; index < machines->starts[machine + 1]; index++)
            for (int place = 0; place < cluster->neighbours;
                 place++, record += record_bytes(cluster, round, record))
                if (place == cluster->place)
                    collect_record(cluster, round, machines->roster[index], record);
    }
}

static void collect_scan(const struct tutti_cluster *cluster, const struct tutti_round *round,
                         struct tutti_view blocks)
{
    struct tutti_signature signature = cluster->call.signature;
    int count = tutti_scan_sources(tutti_shape_of(signature.kind), cluster->team->rank);
    if (count == 0)
        return;
    for (int source = 0; source < count; source++)
        cluster->sources[source] = tutti_view_at(cluster, blocks, round->length,
                                                 (size_t)cluster->machines->places[source] * round->length);
    void *to = (char *)cluster->call.recv + round->done_bytes;
    cluster->kernels->reduce[signature.type][signature.op](&(struct tutti_fold){
        cluster->sources, &to, .bytes = round->length, .source_count = count, .dest_count = 1 });
}

void tutti_vector_collect(const struct tutti_cluster *cluster, const struct tutti_round *round,
                          struct tutti_view results)
{
    const struct tutti_machines *machines = cluster->machines;
    const struct tutti_call *call = &cluster->call;
    if (cluster->scans || cluster->tour.legs[0] == TUTTI_LEG_PAIRS) {
        (cluster->scans ? collect_scan : collect_records)(cluster, round, results);
        return;
    }
    bool is_total = cluster->reduces && !cluster->finishes_early &&
                    (call->bias || !tutti_partial_is_plain(&cluster->partial));
    for (int block = 0; block < cluster->recv_blocks; block++) {
        int owner = cluster->tour.shape.sources == TUTTI_SIDE_EACH ? block : cluster->team->rank;
        const char *from =
            tutti_view_at(cluster, results, round->length,
                          cluster->tour.has_blocks ? (size_t)machines->places[owner] * round->length : 0);
        struct tutti_extent part = tutti_vector_part(cluster, round, true, block);
        if (part.bytes == 0)
            continue;
        char *to = (char *)call->recv + part.offset_bytes;
        if (is_total)
            tutti_partial_end(&cluster->partial, from,
                              call->bias ? (const char *)call->bias + round->done_bytes : NULL, to,
                              part.bytes / cluster->element_bytes);
        else
            copy(cluster, to, from, part.bytes, true);
    }
}
