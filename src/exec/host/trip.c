/* trip.c: a carrier's part in a round. */
#include "exec/host/round.h"

static bool inputs_are_ready(struct tutti_cluster *cluster, struct tutti_trip *trip)
{
    const struct tutti_round *round = &trip->round;
    bool from_root = cluster->tour.shape.sources == TUTTI_SIDE_ROOT;
    for (int place; (place = trip->inputs_ready) < cluster->neighbours; trip->inputs_ready++) {
        if (place == cluster->place || (from_root && cluster->ranks[place] != cluster->call.signature.root))
            continue;
        if (!tutti_stamp_is(tutti_round_cell(cluster, round, place), cluster->stamp + round->index)) {
            cluster->awaited_peer = cluster->ranks[place];
            return false;
        }
    }
    return true;
}

/* Where a run, or what is left of it, has to be cut. */
static size_t piece_end(const struct tutti_cluster *cluster, const struct tutti_trip *trip,
                        struct tutti_run run)
{
    size_t length = trip->round.length;
    return cluster->sends_by_chunk ? tutti_min(run.end, (run.first / length + 1) * length) : run.end;
}

/* The units that have to travel for that piece. */
static size_t piece_length(const struct tutti_cluster *cluster, const struct tutti_trip *trip,
                           struct tutti_run run)
{
    size_t end = piece_end(cluster, trip, run), length = trip->round.length;
    if (!cluster->sends_by_chunk || !cluster->tour.starts || run.first == end)
        return tutti_tour_place(&cluster->tour, end) - tutti_tour_place(&cluster->tour, run.first);
    size_t chunk = run.first / length;
    size_t filled =
        tutti_vector_part(cluster, &trip->round, !cluster->reduces, cluster->machines->roster[chunk]).bytes /
        cluster->element_bytes;
    return tutti_max(run.first, tutti_min(end, chunk * length + filled)) - run.first;
}

static struct tutti_view arrivals_of(const struct tutti_trip *trip)
{
    return trip->hop.merges
               ? (struct tutti_view){ trip->arrivals, trip->held.unit_bytes, .is_by_rank = false }
               : trip->results;
}

static void start_message(struct tutti_cluster *cluster, struct tutti_trip *trip,
                          const struct tutti_message *message)
{
    struct tutti_team *team = cluster->team;
    const struct tutti_round *round = &trip->round;
    int peer = cluster->machines->roster[cluster->machines->starts[message->machine] +
                                         tutti_round_carrier(cluster, message->machine, round->index)];
    struct tutti_view view = message->sends ? trip->held : arrivals_of(trip);
    uint64_t tag = tutti_hash_chain(cluster->stamp + round->index, 0);
    tag = tutti_hash_chain(tag,
                           (uint64_t)trip->hop_index << 32 | (uint32_t)(message->sends ? team->rank : peer));
    if (message->sends && tutti_shape_has_root(cluster->tour.shape))
        tutti_remote_note_owed(team->remote, peer);

    struct tutti_run run = message->run;
    do {
        size_t end = piece_end(cluster, trip, run);
        struct tutti_parcel *parcel = &trip->parcels[trip->parcel_count++];
        parcel->peer = peer;
        parcel->tag = tag++;
        parcel->sends = message->sends;
        parcel->data = tutti_view_at(cluster, view, round->length, run.first);
        parcel->room_bytes = piece_length(cluster, trip, run) * view.unit_bytes;
        parcel->bytes = cluster->is_ragged ? trip->packed_bytes[message->machine] : parcel->room_bytes;
        tutti_wire_start(team->remote->wire, parcel);
        run.first = end;
    } while (run.first < run.end);
}

static void start_hop(struct tutti_cluster *cluster, struct tutti_trip *trip)
{
    size_t length = trip->round.length + (cluster->is_ragged ? sizeof(uint64_t) : 0);
    trip->hop = tutti_tour_hop(&cluster->tour, length, cluster->machine, trip->hop_index);
    trip->parcel_count = 0;
    for (int i = 0; i < trip->hop.count; i++)
        start_message(cluster, trip, &trip->hop.messages[i]);
}

/* A machine that sits out a hop has only its own operand. */
static void merge(const struct tutti_cluster *cluster, const struct tutti_trip *trip, struct tutti_run run,
                  struct tutti_view into, bool begins)
{
    size_t length = trip->round.length;
    bool has_theirs = trip->hop.count, holds_left = trip->hop.holds_left || !has_theirs;
    for (; run.first < run.end; run.first = piece_end(cluster, trip, run)) {
        const void *operands[2];
        operands[!holds_left] = tutti_view_at(cluster, trip->held, length, run.first);
        operands[holds_left] = tutti_view_at(cluster, arrivals_of(trip), length, run.first);
        char *totals = tutti_view_at(cluster, into, length, run.first);
        size_t count = piece_length(cluster, trip, run);
        if (begins)
            tutti_partial_begin(&cluster->partial, operands, (uint64_t[2]){ 0 }, 1 + has_theirs, totals,
                                count);
        else
            tutti_partial_merge(&cluster->partial, operands[0], operands[1], totals, count);
    }
}

static void finish_hop(struct tutti_cluster *cluster, struct tutti_trip *trip)
{
    bool begins = cluster->starts_late && trip->hop_index == 0;
    bool is_last_merge = ++trip->hop_index == cluster->tour.hop_counts[0];
    if (!trip->hop.merges)
        return;
    struct tutti_view into = is_last_merge && !cluster->finishes_early ? trip->results : trip->totals;
    bool has_merged = begins;
    if (begins && !trip->hop.count)
        merge(cluster, trip, (struct tutti_run){ 0, (size_t)cluster->send_blocks * trip->round.length }, into,
              true);
    for (const struct tutti_message *message = trip->hop.messages;
         message < trip->hop.messages + trip->hop.count; message++) {
        if (!message->sends)
            merge(cluster, trip, message->run, into, begins);
        has_merged |= !message->sends;
    }
    if (is_last_merge && cluster->finishes_early) {
        size_t length = trip->round.length;
        struct tutti_run own = tutti_tour_segment(&cluster->tour, length, cluster->machine);
        tutti_partial_end(&cluster->partial, tutti_view_at(cluster, into, length, own.first), NULL,
                          tutti_view_at(cluster, trip->results, length, own.first), own.end - own.first);
    }
    trip->held = is_last_merge ? trip->results : has_merged ? into : trip->held;
}

static bool hop_is_over(const struct tutti_trip *trip)
{
    for (int i = 0; i < trip->parcel_count; i++)
        if (!tutti_parcel_is_done(&trip->parcels[i]))
            return false;
    return true;
}

bool tutti_trip_advance(struct tutti_cluster *cluster, struct tutti_trip *trip)
{
    bool moved = trip->state == TUTTI_TRIP_AWAITS_INPUTS && inputs_are_ready(cluster, trip);
    if (moved) {
        tutti_vector_make(cluster, trip);
        trip->state = TUTTI_TRIP_TOURS;
        trip->hop_index = 0;
        start_hop(cluster, trip);
    }
    for (; trip->state == TUTTI_TRIP_TOURS && hop_is_over(trip); moved = true) {
        finish_hop(cluster, trip);
        if (trip->hop_index < trip->hop_count) {
            start_hop(cluster, trip);
        } else {
            tutti_stamp_post(tutti_round_tray(cluster, &trip->round), cluster->stamp + trip->round.index);
            trip->state = TUTTI_TRIP_DONE;
        }
    }
    return moved;
}
