/* schedule.h: one host rank's share of a collective's steps, as moves between buffers and staging cells.
 *
 * A schedule is a list of moves, repeated for some rounds; each round takes the next chunk of every block.
 * A move folds its sources into its destinations. A cell is a chunk of staging memory with a stamp after it:
 * a move waits for the stamps of the cells that it reads, and stamps the cells that it has written.
 *
 * Ranks derive their schedules from values that they share, so the schedules fit together. */
#ifndef TUTTI_PLAN_SCHEDULE_H
#define TUTTI_PLAN_SCHEDULE_H

#include "plan/collective.h"
#include "plan/ring.h"

enum tutti_route {
    /* For rounds in which every rank hears from every other. They alternate between two banks of cells and
     * need no acknowledgement: a rank that has finished a round knows that all have left the one before. */
    TUTTI_ROUTE_EXCHANGE,
    /* For data that flows one way. Each rank has a ring, and its writer may run ahead of the readers. That is
     * the rank itself or, in a scatter, the root. */
    TUTTI_ROUTE_OUTBOX,
    /* No cells: moves reach into peers' buffers. The caller keeps all ranks in the call meanwhile. */
    TUTTI_ROUTE_DIRECT
};

enum tutti_buffer { TUTTI_BUFFER_SEND, TUTTI_BUFFER_RECV, TUTTI_BUFFER_BIAS, TUTTI_BUFFER_COUNT };

/* What an operand's offset counts from. */
enum {
    TUTTI_BASE_CELL,      /* the staging area; on the outbox route, moved on by the ring's cursor */
    TUTTI_BASE_BARE_CELL, /* the same, for a chunk that a later cell's stamp vouches for */
    TUTTI_BASE_OWN,       /* plus an enum tutti_buffer: moved on by a chunk each round */
    TUTTI_BASE_PEERS = TUTTI_BASE_OWN + TUTTI_BUFFER_COUNT
};

static inline int tutti_base_of_peer(int peer, enum tutti_buffer buffer)
{
    return TUTTI_BASE_PEERS + peer * TUTTI_BUFFER_COUNT + (int)buffer;
}

/* An exchange round has one of these placements of cells: its bank, plus 2 if they have changed hands. */
enum { TUTTI_TURNS = 4 };
/* Each round has this many stamps: one for a cell as its sender wrote it, one for the answer in it. */
enum { TUTTI_STAMPS_PER_ROUND = 2, TUTTI_STAMP_BYTES = 8 };

struct tutti_operand {
    size_t offsets[TUTTI_TURNS];
    int base;
    int peer; /* at a cell's other end, or this rank if it posts the cell for several */
};

struct tutti_move {
    const struct tutti_operand *operands; /* sources, destinations, then a bias for each if `biased` */
    size_t bytes;                         /* over all rounds; later rounds may be left with none */
    size_t stamp_offset;                  /* in each of its cells */
    int source_count, dest_count;
    int buffer_dests; /* this many leading destinations are buffers, and the rest cells */
    uint8_t awaited_stamp, posted_stamp;
    bool reduces, biased;
};

struct tutti_schedule {
    enum tutti_route route;
    size_t rounds, chunk_bytes;
    size_t record_bytes;  /* of a cell. An outbox round moves every ring's cursor that far */
    size_t two_way_bytes; /* rounds that start within this much of a block bring as much as they take */
    bool posts;           /* whether this rank writes any cell */
    bool has_scalars;     /* each cell has its writer's after the stamp */
    int move_count, operand_count;
    struct tutti_move *moves;       /* the caller's, with room for tutti_schedule_max_moves() */
    struct tutti_operand *operands; /* the caller's, with room for tutti_schedule_max_operands() */
};

static inline size_t tutti_schedule_max_moves(int ranks)
{
    return 3 * (size_t)ranks;
}

static inline size_t tutti_schedule_max_operands(int ranks)
{
    return 9 * (size_t)ranks;
}

/* The bytes that a move takes in the round that starts `done_bytes` into every block. */
static inline size_t tutti_move_bytes(const struct tutti_move *move, size_t done_bytes, size_t chunk_bytes)
{
    return move->bytes > done_bytes ? tutti_min(move->bytes - done_bytes, chunk_bytes) : 0;
}

struct tutti_schedule_request {
    enum tutti_kind kind;
    int ranks, rank, root;
    size_t block_bytes;                 /* of the longest */
    const struct tutti_extent *extents; /* if they are listed */
    bool crowded;                       /* ranks share cores, so total work and waits count most */
    bool direct;                        /* only for even blocks, and not for an all-to-all in place */
    bool is_plain;                      /* as tutti_reduction_is_plain() says */
    bool has_scalars;                   /* a PreMulSum's, which only each rank knows */
};

/* How much of a block the rounds of a direct schedule go through: all of it, or a slice. */
size_t tutti_direct_row_bytes(enum tutti_kind kind, size_t block_bytes, int ranks);

/* Not for ragged blocks. */
void tutti_schedule_build(const struct tutti_schedule_request *request, struct tutti_schedule *schedule);

#endif
