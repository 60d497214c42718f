/* tour.h: a collective's way between machines.
 *
 * A call goes in rounds, each with the next chunk of every block. In a round each machine has a vector: the
 * one chunk, or one for each rank of the roster. A tour is a list of hops, in which machines send each other
 * runs of their vectors. Machines derive their hops from values that they share, so the hops fit together. */
#ifndef TUTTI_PLAN_TOUR_H
#define TUTTI_PLAN_TOUR_H

#include "plan/machines.h"
#include "plan/signature.h"

/* Each has a hop for each level of the tree, but for the last two. */
enum tutti_leg {
    TUTTI_LEG_NONE,
    TUTTI_LEG_DOUBLE, /* the halves of each subtree swap whole vectors */
    TUTTI_LEG_TREE,   /* whole vectors go to the root, or come from it */
    TUTTI_LEG_HALVE,  /* each machine gives away half of what it holds, and ends with its own segment */
    TUTTI_LEG_SPREAD, /* the reverse */
    TUTTI_LEG_STAR,   /* the root has a message for, or from, each other machine */
    TUTTI_LEG_PAIRS   /* each machine has one for each other */
};

enum { TUTTI_TOUR_LEGS = 2, TUTTI_HOP_MESSAGES = 4 };

/* Lengths are in units: elements in a reduction, and otherwise bytes. */
struct tutti_tour {
    const struct tutti_machines *machines;
    struct tutti_shape shape;
    int root; /* its machine */
    size_t rounds, block_length, chunk_length;
    size_t vector_bytes; /* on any machine, at the most */
    bool has_blocks;     /* the vector has a chunk for each rank or, in an all-to-all, each pair of ranks */
    int levels;
    enum tutti_leg legs[TUTTI_TOUR_LEGS];
    int hop_counts[TUTTI_TOUR_LEGS];
    /* With listed blocks: where each chunk starts in a packed vector, and where the last ends. Or NULL. */
    const size_t *starts;
    size_t grain; /* their chunks' lengths are multiples of it */
};

struct tutti_run {
    size_t first, end;
};

struct tutti_message {
    int machine;
    bool sends;
    struct tutti_run run; /* not empty, but in a fence */
};

struct tutti_hop {
    int count;
    struct tutti_message messages[TUTTI_HOP_MESSAGES];
    /* What arrives is merged with what the machine holds, instead of replacing it. */
    bool merges;
    bool holds_left; /* it is in the first half of the subtree */
};

/* The most that one rank gives to a round, and that a round's vector takes. */
size_t tutti_tour_input_bytes(const struct tutti_machines *machines);
size_t tutti_tour_vector_bytes(const struct tutti_machines *machines);

/* Whether a call is a scan that goes from rank to rank, and so takes no tour. */
bool tutti_scan_is_chained(const struct tutti_machines *machines, struct tutti_signature call);

/* Any other scan travels as an allgather. A ragged all-to-all
 * has one round, with a word before each chunk, and `call` then counts the most bytes that a chunk may have.
 */
struct tutti_tour tutti_tour_plan(const struct tutti_machines *machines, struct tutti_signature call);

/* Follows the plan of a call with `listed` blocks, which it takes to be all as long as the longest. It gives
 * each a chunk in proportion to its length, and fills `starts`. Hops still count every chunk as the longest,
 * so ranks hear from each other whatever the lengths. */
void tutti_tour_fit(struct tutti_tour *tour, struct tutti_signature call, const struct tutti_extent *listed,
                    size_t *starts);

/* Of a listed block of this length. */
static inline size_t tutti_tour_chunk_length(const struct tutti_tour *tour, size_t block_length)
{
    return tutti_round_up(tutti_divide_up(block_length, tour->rounds), tour->grain);
}

/* Where a unit that hops count lies in a vector. */
static inline size_t tutti_tour_place(const struct tutti_tour *tour, size_t unit)
{
    if (TUTTI_LIKELY(!tour->starts))
        return unit;
    const size_t *start = tour->starts + unit / tour->chunk_length;
    size_t within = unit % tour->chunk_length;
    return within ? tutti_min(start[0] + within, start[1]) : start[0];
}

static inline int tutti_tour_hop_count(const struct tutti_tour *tour)
{
    return tour->hop_counts[0] + tour->hop_counts[1];
}

/* A fence follows a tour's own hops with as many more as the tree has levels. They carry nothing, but no
 * machine finishes them before all have begun. */
struct tutti_hop tutti_tour_hop(const struct tutti_tour *tour, size_t chunk_length, int machine, int index);

/* The part of the vector that a machine has for itself between halving and spreading. */
struct tutti_run tutti_tour_segment(const struct tutti_tour *tour, size_t chunk_length, int machine);

/* A model of links that each carry one message at a time in each direction. */
struct tutti_link_model {
    double latency_us, bytes_per_us;
};
double tutti_tour_predict_us(const struct tutti_machines *machines, struct tutti_signature call,
                             struct tutti_link_model link);

#endif
