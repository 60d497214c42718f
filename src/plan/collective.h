/* collective.h: what each collective means, as steps on blocks. Both executors work from this.
 *
 * A step folds the send blocks of its sources in rank order and stores the result in the receive
 * blocks of its destinations. A copy is a fold of one. Compiles as C and as CUDA device code. */
#ifndef TUTTI_PLAN_COLLECTIVE_H
#define TUTTI_PLAN_COLLECTIVE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define TUTTI_PLAN_FN static inline __host__ __device__
#else
#define TUTTI_PLAN_FN static inline
#endif

/* Who stands on one side of a collective's steps. */
enum tutti_side {
    TUTTI_SIDE_ROOT, /* the root alone */
    TUTTI_SIDE_EACH, /* each rank in a step of its own, so the other side has a block for each rank */
    TUTTI_SIDE_ALL   /* all ranks in the same step */
};

/* How long the blocks are, and what each destination gets of a step. */
enum tutti_form {
    TUTTI_FORM_EVEN,   /* every block has the call's count */
    TUTTI_FORM_BARE,   /* blocks are empty, but the steps still take place */
    TUTTI_FORM_LISTED, /* each rank has a length of its own, and all know them all */
    TUTTI_FORM_RAGGED, /* only a block's two ends know its length */
    TUTTI_FORM_UP_TO,  /* even, and a destination folds the sources up to itself */
    TUTTI_FORM_BELOW   /* even, and it folds those below itself */
};

/* X(kind, name, sources, destinations, form) */
#define TUTTI_COLLECTIVES(X)                                         \
    X(ALL_REDUCE, "ncclAllReduce", ALL, ALL, EVEN)                   \
    X(ALL_REDUCE_BIAS, "ncclAllReduceWithBias", ALL, ALL, EVEN)      \
    X(REDUCE, "ncclReduce", ALL, ROOT, EVEN)                         \
    X(REDUCE_SCATTER, "ncclReduceScatter", ALL, EACH, EVEN)          \
    X(BROADCAST, "ncclBroadcast", ROOT, ALL, EVEN)                   \
    X(SCATTER, "ncclScatter", ROOT, EACH, EVEN)                      \
    X(ALL_GATHER, "ncclAllGather", EACH, ALL, EVEN)                  \
    X(GATHER, "ncclGather", EACH, ROOT, EVEN)                        \
    X(ALL_TO_ALL, "ncclAlltoAll", EACH, EACH, EVEN)                  \
    X(SCAN, "tutti_scan", ALL, ALL, UP_TO)                           \
    X(EXSCAN, "tutti_exscan", ALL, ALL, BELOW)                       \
    X(REDUCE_SCATTER_V, "tutti_reduce_scatter_v", ALL, EACH, LISTED) \
    X(ALL_GATHER_V, "tutti_all_gather_v", EACH, ALL, LISTED)         \
    X(BARRIER, "tutti_barrier", EACH, ALL, BARE)                     \
    X(SCATTER_V, "tutti_scatter_v", ROOT, EACH, RAGGED)              \
    X(GATHER_V, "tutti_gather_v", EACH, ROOT, RAGGED)                \
    X(ALL_TO_ALL_V, "ncclAlltoAllv", EACH, EACH, RAGGED)

#define TUTTI_KIND(kind, ...) TUTTI_##kind,
enum tutti_kind { TUTTI_COLLECTIVES(TUTTI_KIND) TUTTI_SEND, TUTTI_RECV, TUTTI_ONE_SIDED, TUTTI_KIND_COUNT };
#undef TUTTI_KIND

struct tutti_shape {
    enum tutti_side sources, dests;
    enum tutti_form form;
};

/* Sources and destinations are runs of ranks. */
struct tutti_step {
    int first_source, source_count;
    int first_dest, dest_count;
    int send_block, recv_block;
};

/* One block of an uneven call. Such a call has an extent for what it sends to each rank, and then one for
 * what it receives from each. A listed call repeats a buffer's only block for every rank. */
struct tutti_extent {
    size_t offset_bytes, bytes;
};

TUTTI_PLAN_FN bool tutti_kind_is_collective(enum tutti_kind kind)
{
    return kind < TUTTI_SEND;
}

TUTTI_PLAN_FN struct tutti_shape tutti_shape_of(enum tutti_kind collective)
{
#define TUTTI_SOURCES(kind, name, sources, dests, form) | (uint64_t)TUTTI_SIDE_##sources << 3 * TUTTI_##kind
#define TUTTI_DESTS(kind, name, sources, dests, form) | (uint64_t)TUTTI_SIDE_##dests << 3 * TUTTI_##kind
#define TUTTI_FORMS(kind, name, sources, dests, form) | (uint64_t)TUTTI_FORM_##form << 3 * TUTTI_##kind
    /* Three bits a kind, so that a kernel needs no table in memory. */
    const uint64_t sources = 0 TUTTI_COLLECTIVES(TUTTI_SOURCES), dests = 0 TUTTI_COLLECTIVES(TUTTI_DESTS),
                   forms = 0 TUTTI_COLLECTIVES(TUTTI_FORMS);
#undef TUTTI_SOURCES
#undef TUTTI_DESTS
#undef TUTTI_FORMS
    struct tutti_shape shape = { (enum tutti_side)(sources >> 3 * collective & 7),
                                 (enum tutti_side)(dests >> 3 * collective & 7),
                                 (enum tutti_form)(forms >> 3 * collective & 7) };
    return shape;
}

TUTTI_PLAN_FN bool tutti_shape_is_uneven(struct tutti_shape shape)
{
    return shape.form == TUTTI_FORM_LISTED || shape.form == TUTTI_FORM_RAGGED;
}

TUTTI_PLAN_FN bool tutti_shape_scans(struct tutti_shape shape)
{
    return shape.form >= TUTTI_FORM_UP_TO;
}

TUTTI_PLAN_FN bool tutti_shape_reduces(struct tutti_shape shape)
{
    return shape.sources == TUTTI_SIDE_ALL;
}

TUTTI_PLAN_FN bool tutti_shape_has_root(struct tutti_shape shape)
{
    return shape.sources == TUTTI_SIDE_ROOT || shape.dests == TUTTI_SIDE_ROOT;
}

TUTTI_PLAN_FN int tutti_side_steps(enum tutti_side side, int ranks)
{
    return side == TUTTI_SIDE_EACH ? ranks : 1;
}

/* The blocks in a rank's send buffer; 0 if the collective does not read it. */
TUTTI_PLAN_FN int tutti_send_blocks(struct tutti_shape shape, int ranks, int root, int rank)
{
    return shape.sources == TUTTI_SIDE_ROOT && rank != root ? 0 : tutti_side_steps(shape.dests, ranks);
}

/* The blocks in a rank's receive buffer; 0 if the collective does not write it. */
TUTTI_PLAN_FN int tutti_recv_blocks(struct tutti_shape shape, int ranks, int root, int rank)
{
    bool is_left_out =
        shape.dests == TUTTI_SIDE_ROOT ? rank != root : shape.form == TUTTI_FORM_BELOW && rank == 0;
    return is_left_out ? 0 : tutti_side_steps(shape.sources, ranks);
}

/* Whether an even call is in place. A rank's own block is `own_bytes` into a buffer that has one for each. */
TUTTI_PLAN_FN bool tutti_blocks_coincide(struct tutti_shape shape, uintptr_t send, uintptr_t recv,
                                         size_t own_bytes)
{
    return send + (shape.dests == TUTTI_SIDE_EACH ? own_bytes : 0) ==
           recv + (shape.sources == TUTTI_SIDE_EACH ? own_bytes : 0);
}

/* How many of an uneven call's extents for a buffer are different blocks. `other` is the opposite side. */
TUTTI_PLAN_FN int tutti_distinct_extents(struct tutti_shape shape, enum tutti_side other, int ranks)
{
    return shape.form == TUTTI_FORM_LISTED ? tutti_side_steps(other, ranks) : ranks;
}

/* The sources of a scan's result on a rank start at rank 0. */
TUTTI_PLAN_FN int tutti_scan_sources(struct tutti_shape shape, int rank)
{
    return rank + (shape.form == TUTTI_FORM_UP_TO);
}

/* There is one step for each pair of a send block, below tutti_side_steps(shape.dests), and a receive
 * block, below tutti_side_steps(shape.sources). In place, steps may run in any order, except in an
 * all-to-all: there steps (a, b) and (b, a) each overwrite the other's source. */
TUTTI_PLAN_FN struct tutti_step tutti_step_at(struct tutti_shape shape, int ranks, int root, int send_block,
                                              int recv_block)
{
    struct tutti_step step = { shape.sources == TUTTI_SIDE_ROOT ? root : recv_block,
                               shape.sources == TUTTI_SIDE_ALL ? ranks : 1,
                               shape.dests == TUTTI_SIDE_ROOT ? root : send_block,
                               shape.dests == TUTTI_SIDE_ALL ? ranks : 1,
                               send_block,
                               recv_block };
    return step;
}

#endif
