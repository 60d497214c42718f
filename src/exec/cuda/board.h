/* board.h: the pinned memory through which a team's hosts, streams and kernels talk.
 * Compiles as C and as CUDA device code. docs/gpu.md describes the protocol. */
#ifndef TUTTI_EXEC_CUDA_BOARD_H
#define TUTTI_EXEC_CUDA_BOARD_H

#include "exec/call.h"

#ifdef __CUDACC__
typedef volatile uint64_t tutti_word;
#else
#include <stdatomic.h>
typedef _Atomic uint64_t tutti_word;
#endif

/* A worker is a rank whose kernel does a collective's steps. On a shared GPU the leader does them for all.
 * With peer access every rank does a slice, and the leader lets them go once all have. */
enum { TUTTI_LEADER = 0, TUTTI_MOST_WORKERS = 64 };

/* ---- Flags ----
 *
 * A stream parks until a flag has one of some bits. Streams and kernels write only a flag's low half, in
 * which READY and DONE replace each other, so a replayed graph needs no reset. The high half is the
 * hosts': a bit set there stays, and lets every later wait through. */
enum {
    TUTTI_FLAG_READY = 1,
    TUTTI_FLAG_DONE = 2,
    TUTTI_FLAG_SERVED = 4 /* about to be DONE */,
    TUTTI_FLAG_TAG_SHIFT = 3
};
#define TUTTI_FLAG_OWNER_GAVE_UP (UINT64_C(1) << 32)
#define TUTTI_FLAG_WORKER_GAVE_UP (UINT64_C(1) << 33)
/* This one lets no wait through, but turns away kernels that have yet to start. */
#define TUTTI_FLAG_OWNER_LEAVES (UINT64_C(1) << 34)

TUTTI_PLAN_FN bool tutti_flag_is_ready(uint64_t flag)
{
    return flag >> 32 == 0 && (flag & TUTTI_FLAG_READY);
}

TUTTI_PLAN_FN int tutti_flag_tag(uint64_t flag)
{
    return (int)((uint32_t)flag >> TUTTI_FLAG_TAG_SHIFT);
}

/* ---- References ----
 *
 * A reference tells a kernel where a buffer is in the kernel's own process. It is an address or, if the
 * owner could not know that yet, the number of one of the owner's exports and an offset into it. */
#define TUTTI_REFERENCE_INDIRECT (UINT64_C(1) << 63)
enum { TUTTI_REFERENCE_OFFSET_BITS = 48 };
TUTTI_PLAN_FN uint64_t tutti_reference_indirect(int number)
{
    return TUTTI_REFERENCE_INDIRECT | (uint64_t)number << TUTTI_REFERENCE_OFFSET_BITS;
}
/* In a word of `mapped`, in place of an address that will never come. */
#define TUTTI_MAPPED_NEVER (UINT64_C(1) << 63)

/* ---- Collectives ---- */

enum tutti_memory_kind {
    TUTTI_MEMORY_NONE,
    TUTTI_MEMORY_DEVICE,  /* on this GPU, and other processes can map it */
    TUTTI_MEMORY_PRIVATE, /* only this process's kernels reach it: managed, pool, virtual or pinned */
    TUTTI_MEMORY_DISTANT, /* only copies reach it: on another GPU, or pinned but not mapped */
    TUTTI_MEMORY_PAGEABLE
};

enum tutti_role { TUTTI_ROLE_SEND, TUTTI_ROLE_RECV, TUTTI_ROLE_BIAS, TUTTI_ROLE_SCALAR, TUTTI_ROLE_COUNT };

/* One rank's call. In a slot it is followed, where all ranks are workers, by a reference for each role and
 * worker, and then by an uneven call's extents. A slot is whole lines, and has the number of its first. */
struct tutti_descriptor {
    struct tutti_signature signature;
    uint64_t sequence; /* among the rank's collectives, from 1 */
    /* enum tutti_memory_kind, by role. A scalar in no memory is held in its reference. */
    uint8_t memory[8];
    uint64_t references[TUTTI_ROLE_COUNT];
};

/* Two calls that a kernel found to disagree. For a ragged block, the counts are its bytes. */
struct tutti_refusal {
    struct tutti_signature signatures[2];
    uint64_t sequences[2];
    int32_t ranks[2];
};

struct tutti_mailbox {
    tutti_word flag;    /* its tag is the slot that holds the descriptor */
    tutti_word refused; /* by a kernel of this rank; set after `refusal` */
    struct tutti_refusal refusal;
    tutti_word served;         /* a flag: DONE once this rank has done its slice */
    tutti_word landed, copied; /* of a pipelined copy: see pageable.c and relay.c */
    /* Two flags of one-sided calls: a signal may have come, and a call has succeeded. Then what the first is
     * awaited for. */
    tutti_word signalled, passed, awaited, awaited_value;
};

struct tutti_cuda_progress {
    tutti_word sequence; /* of the collective that finished last */
    tutti_word launches; /* changes with each one, even when a graph repeats the sequence */
    uint32_t sink;       /* see turns.h */
};

/* ---- Sends and receives ---- */

struct tutti_posting {
    tutti_word flag; /* its tag changes from one use to the next */
    uint64_t reference;
    struct tutti_signature signature;
};

/* Guards a backlog with loads and stores alone, since GPUs' atomics on host memory do not exclude each other.
 * Each is indexed by, or holds, whether the side is the sender. */
struct tutti_backlog_lock {
    uint32_t wanted[2], yielder;
};

/* ---- The whole ---- */

struct tutti_board {
    int ranks;
    int lines_per_rank, postings_per_rank, exports_per_rank;
    struct tutti_cuda_progress *progress;
    struct tutti_mailbox *mailboxes;
    struct tutti_descriptor *slots;
    struct tutti_posting *postings;
    /* For each sender and receiver, the postings that wait for a match. Only kernels touch these. */
    uint32_t *backlogs;
    struct tutti_backlog_lock *backlog_locks;
    /* For each export, its address in the importer's process, or 0 until it is open. */
    tutti_word *mapped;
};

TUTTI_PLAN_FN struct tutti_descriptor *tutti_board_slot(const struct tutti_board *board, int rank, int slot)
{
    return &board->slots[(size_t)rank * board->lines_per_rank + slot];
}

TUTTI_PLAN_FN size_t tutti_slot_references_bytes(int workers)
{
    return workers > 1 ? (size_t)workers * TUTTI_ROLE_COUNT * sizeof(uint64_t) : 0;
}

TUTTI_PLAN_FN size_t tutti_slot_extents_bytes(int ranks)
{
    return 2 * (size_t)ranks * sizeof(struct tutti_extent);
}

TUTTI_PLAN_FN const uint64_t *tutti_slot_references(const struct tutti_descriptor *slot)
{
    return (const uint64_t *)(slot + 1);
}

TUTTI_PLAN_FN const struct tutti_extent *tutti_slot_extents(const struct tutti_descriptor *slot, int workers)
{
    return (const struct tutti_extent *)((const char *)(slot + 1) + tutti_slot_references_bytes(workers));
}

TUTTI_PLAN_FN struct tutti_posting *tutti_board_posting(const struct tutti_board *board, int rank,
                                                        int posting)
{
    return &board->postings[(size_t)rank * board->postings_per_rank + posting];
}

TUTTI_PLAN_FN tutti_word *tutti_board_mapped(const struct tutti_board *board, int owner, int number)
{
    return &board->mapped[(size_t)owner * board->exports_per_rank + number];
}

#endif
