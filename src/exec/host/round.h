/* round.h: what the files of cluster.h share: the call under way, and the memory that a machine's ranks
 * share.
 *
 * In each round one rank of each machine is the carrier. The others post their inputs in their cells, the
 * carrier makes the machine's vector and takes it on its tour, and they collect their results from its tray,
 * or those of a broadcast from its root's cell. A rank has a cell, and a carrier a tray, for each of the
 * rounds that can be under way. */
#ifndef TUTTI_EXEC_HOST_ROUND_H
#define TUTTI_EXEC_HOST_ROUND_H

#include "exec/host/poster.h"
#include "exec/host/progress.h"
#include "link/remote.h"
#include "plan/tour.h"
#include "reduce/partial.h"

/* Short rounds have cells and trays of their own, and enough to go on for about a time slice while a
 * neighbour is off its core. */
enum { TUTTI_SHORT_ROUNDS_AT_ONCE = 128, TUTTI_SHORT_VECTOR_BYTES = 4032 };
enum { TUTTI_ROUNDS_AT_ONCE = 4, TUTTI_MOST_CARRIERS = TUTTI_ROUNDS_AT_ONCE, TUTTI_TRIP_PARCELS = 16 };

/* How many long rounds may be under way, and how long their cells and their trays are. */
struct tutti_shelving {
    size_t long_rounds, input_bytes, vector_bytes;
};

/* Opens a cell or a tray. Little data shares its cache line, and any other starts on the next. */
struct tutti_round_header {
    uint64_t stamp, scalar;
};

/* Where a vector is: in one piece, or with each rank's chunk in that rank's block of a buffer. */
struct tutti_view {
    char *base;
    size_t unit_bytes;
    bool is_by_rank;
    size_t block_bytes;
    const struct tutti_extent *extents; /* of the blocks, if they are listed */
    size_t round;                       /* by which those have moved on */
};

struct tutti_round {
    size_t index;      /* in the call */
    size_t length;     /* of its chunks */
    size_t done_bytes; /* of each block before it, unless they are listed */
    int carrier;       /* on this machine, by place */
    int depth;         /* which cells and tray it has */
};

/* A carrier's part in a round. */
struct tutti_trip {
    enum { TUTTI_TRIP_NONE, TUTTI_TRIP_AWAITS_INPUTS, TUTTI_TRIP_TOURS, TUTTI_TRIP_DONE } state;
    struct tutti_round round;
    int inputs_ready;
    int hop_index, hop_count, parcel_count;
    struct tutti_hop hop;
    /* What it sends from, what it merges into, and where its results go. */
    struct tutti_view held, totals, results;
    struct tutti_parcel parcels[TUTTI_TRIP_PARCELS];
    /* Its own memory: two vectors, and an all-to-all's bytes for each machine. */
    char *spare, *arrivals;
    size_t *packed_bytes;
};

struct tutti_cluster {
    /* The call under way. */
    struct tutti_call call;
    struct tutti_tour tour;
    struct tutti_partial partial;
    uint64_t stamp; /* of its first round */
    size_t element_bytes, total_bytes, block_bytes;
    int send_blocks, recv_blocks;
    bool reduces, scans, is_ragged, is_short, streams;
    bool sends_by_chunk;     /* no message spans two chunks */
    bool is_direct;          /* the vector is in the call's own buffers */
    bool tours_overlap;      /* a carrier starts one before its last is over */
    bool starts_late;        /* the first hop carries the ranks' elements, and makes totals of them */
    bool finishes_early;     /* totals become results before they are spread */
    size_t begun, collected; /* rounds */
    int awaited_peer;

    /* Counted over all calls. */
    uint64_t first_round, least_collected, one_way_bytes;
    struct tutti_poster input_poster;

    struct tutti_team *team;
    const struct tutti_machines *machines;
    const struct tutti_fold_kernels *kernels;
    int machine, place, neighbours, carriers; /* `neighbours` are the machine's ranks, this one among them */
    const int *ranks;                         /* those, by place */
    bool has_gpu_ranks;
    char *area;
    struct tutti_shelving shelving;
    const void **sources; /* for each rank */
    size_t *starts;       /* the tour's */
    uint64_t *scalars;
    struct tutti_trip trips[TUTTI_ROUNDS_AT_ONCE];
};

/* ---- cluster.c ---- */

struct tutti_round_header *tutti_round_cell(const struct tutti_cluster *cluster,
                                            const struct tutti_round *round, int place);
struct tutti_round_header *tutti_round_tray(const struct tutti_cluster *cluster,
                                            const struct tutti_round *round);

/* A machine's first few ranks take turns. */
static inline int tutti_round_carrier(const struct tutti_cluster *cluster, int machine, size_t index)
{
    size_t carriers = tutti_min((size_t)tutti_machine_size(cluster->machines, machine), TUTTI_MOST_CARRIERS);
    return index ? (int)(index % carriers) : 0;
}

static inline char *tutti_round_data(const struct tutti_cluster *cluster, struct tutti_round_header *header)
{
    bool is_little = !cluster->tour.has_blocks &&
                     cluster->tour.chunk_length * cluster->total_bytes <= TUTTI_LINE_BYTES - sizeof *header;
    return (char *)header + (is_little ? sizeof *header : TUTTI_LINE_BYTES);
}

/* What each round takes of a listed block. */
static inline size_t tutti_listed_chunk_bytes(const struct tutti_cluster *cluster, struct tutti_extent block)
{
    return tutti_tour_chunk_length(&cluster->tour, block.bytes / cluster->element_bytes) *
           cluster->element_bytes;
}

static inline char *tutti_view_at(const struct tutti_cluster *cluster, struct tutti_view view, size_t length,
                                  size_t unit)
{
    if (!view.is_by_rank)
        return view.base + tutti_tour_place(&cluster->tour, unit) * view.unit_bytes;
    size_t rank = (size_t)cluster->machines->roster[unit / length];
    size_t chunk_offset = view.extents
                              ? view.extents[rank].offset_bytes +
                                    view.round * tutti_listed_chunk_bytes(cluster, view.extents[rank])
                              : rank * view.block_bytes;
    return view.base + chunk_offset + unit % length * view.unit_bytes;
}

/* ---- vector.c ---- */

/* This round's part of a send block or a receive block. */
struct tutti_extent tutti_vector_part(const struct tutti_cluster *cluster, const struct tutti_round *round,
                                      bool receives, int block);
void tutti_vector_post_input(struct tutti_cluster *cluster, const struct tutti_round *round);
/* Once the inputs are there. Sets the trip's views. */
void tutti_vector_make(struct tutti_cluster *cluster, struct tutti_trip *trip);
struct tutti_view tutti_vector_shared(const struct tutti_cluster *cluster, const struct tutti_round *round);
void tutti_vector_collect(const struct tutti_cluster *cluster, const struct tutti_round *round,
                          struct tutti_view results);

/* ---- trip.c ---- */

/* Returns whether it got further. */
bool tutti_trip_advance(struct tutti_cluster *cluster, struct tutti_trip *trip);

#endif
