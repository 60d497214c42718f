/* launch.h: what the host passes to kernels. Compiles as C and as CUDA device code. */
#ifndef TUTTI_EXEC_CUDA_LAUNCH_H
#define TUTTI_EXEC_CUDA_LAUNCH_H

#include "exec/cuda/board.h"
#include "rma/request.h"

enum {
    TUTTI_BLOCK_THREADS = 256,
    TUTTI_TILE_BYTES = 8192, /* how much of a step a thread block takes at a time */
    TUTTI_GPU_LINE_BYTES = 128,
    TUTTI_BUNDLE_CALLS = 16,
    TUTTI_BUNDLE_SHARES = 32, /* ranks times calls. More would slow every launch */
    TUTTI_LAUNCH_TRANSFERS = 64
};

/* A descriptor with its references resolved. Each thread block keeps all ranks' in shared memory. */
struct tutti_operands {
    char *send, *recv, *bias;
    uint64_t scalar;
    const struct tutti_extent *extents;
};

struct tutti_cuda_move {
    const char *from;
    char *to;
    size_t bytes;
};

/* Two moves that may overwrite each other's source. */
struct tutti_swap {
    struct tutti_cuda_move moves[2];
    uint64_t first_tile;
};

/* Device memory in which the thread blocks of one launch agree. It starts as zeros. */
struct tutti_workspace {
    uint32_t arrivals, departures, verdict;
    uint32_t swap_count, tile_count;
    uint32_t launches, refused;
    uint32_t padding[25];
    uint32_t tickets;
    /* The postings whose transfers this launch makes. */
    struct tutti_posting *served[TUTTI_LAUNCH_TRANSFERS][2];
};

struct tutti_cuda_launch {
    struct tutti_board board;
    int rank;    /* whose workspace this is */
    int workers; /* 1, or all ranks */
    struct tutti_workspace *workspace;
    struct tutti_operands *operands; /* for each rank; only workers have them */
    struct tutti_extent *blocks;     /* likewise, of a reduction's listed send blocks */
    struct tutti_swap *swaps;
};

/* How one of a launch's calls is cut up. Its tiles follow those of the call before. */
struct tutti_tiling {
    size_t block_bytes;
    uint32_t block_tiles, end_tile;
};

struct tutti_collective_launch {
    struct tutti_cuda_launch common;
    struct tutti_signature signature; /* of its first call */
    uint64_t sequence;
    size_t element_bytes;
    /* This worker's tiles, unless the kernel counts those of an uneven copy. In an all-to-all workers
     * take turns with the swaps; otherwise each has a run of tiles. */
    uint32_t first_tile, tiles;
    /* Where this worker's descriptor is, and most likely everyone's; or -1 if all references are here. */
    int slot;
    int shares;              /* one for each rank of each call */
    uint32_t stored_scalars; /* a bit for each share whose scalar is in memory */
    struct tutti_tiling tilings[TUTTI_BUNDLE_CALLS];
    uint64_t references[TUTTI_BUNDLE_SHARES][TUTTI_ROLE_COUNT];
};

struct tutti_launched_transfer {
    struct tutti_signature signature;
    char *address;
    size_t bytes;
    uint64_t reference; /* for the peer's kernel */
    int rank, posting;
};

/* Transfers of one rank, peer and direction are neighbours, in order, and have neighbouring postings. */
struct tutti_transfer_launch {
    struct tutti_cuda_launch common;
    int count;
    struct tutti_launched_transfer transfers[TUTTI_LAUNCH_TRANSFERS];
};

struct tutti_swaps_launch {
    struct tutti_workspace *workspace;
    uint32_t count, tiles;
    struct tutti_swap swaps[TUTTI_LAUNCH_TRANSFERS];
};

enum { TUTTI_REQUEST_TILE_BYTES = 32768 };

struct tutti_request_launch {
    struct tutti_rma_call call;
    struct tutti_mailbox *mailboxes;
    int woken_signal; /* the index in the peer's front of a put's signal, or -1 if it lies elsewhere */
};

/* Copies the bytes at which `mask` is not 0. */
struct tutti_blend_launch {
    struct tutti_cuda_move move;
    const char *mask;
};

/* An all-to-all has a swap for each two ranks, and one for each rank alone. */
TUTTI_PLAN_FN int tutti_swap_count(int ranks)
{
    return ranks * (ranks + 1) / 2;
}

TUTTI_PLAN_FN bool tutti_shape_swaps(struct tutti_shape shape)
{
    return shape.sources == TUTTI_SIDE_EACH && shape.dests == TUTTI_SIDE_EACH;
}

/* The first of several tiles may be nearly a line short: see kernels/tile.cuh. */
TUTTI_PLAN_FN uint32_t tutti_tile_count(size_t bytes)
{
    size_t spare_bytes = bytes > TUTTI_TILE_BYTES ? TUTTI_GPU_LINE_BYTES - 1 : 0;
    return (uint32_t)((bytes + spare_bytes + TUTTI_TILE_BYTES - 1) / TUTTI_TILE_BYTES);
}

/* A block that is in its place already needs no copy. */
TUTTI_PLAN_FN size_t tutti_move_bytes(struct tutti_cuda_move move)
{
    return move.from == move.to ? 0 : move.bytes;
}

TUTTI_PLAN_FN uint32_t tutti_swap_tiles(struct tutti_cuda_move first, struct tutti_cuda_move second)
{
    size_t there = tutti_move_bytes(first), back = tutti_move_bytes(second);
    return tutti_tile_count(there > back ? there : back);
}

#endif
