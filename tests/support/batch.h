/* batch.h: calls that are issued back to back and then checked against the reference.
 *
 * A rank's operands of each kind of memory lie in one allocation, between guard bytes, so a batch costs a GPU
 * one upload and one download. Every byte outside the receive buffers must come back unchanged.
 * All ranks of the case build the same batch, and take each step together. */
#ifndef TESTS_SUPPORT_BATCH_H
#define TESTS_SUPPORT_BATCH_H

#include "kit/data.h"
#include "support/check.h"

#define MEMORY_BIT(memory) (1U << (memory))
#define HOST_MEMORIES (MEMORY_BIT(TUTTI_KIT_MALLOC) | MEMORY_BIT(TUTTI_KIT_MEM_ALLOC))
#define ALL_MEMORIES (MEMORY_BIT(TUTTI_KIT_MEMORY_COUNT) - 1)

enum { BATCH_MAX_STREAMS = 3 };

/* Zero is each option's default. */
struct batch_options {
    /* Each buffer of each rank draws from these, as far as it can use them. By default rank_memory(). */
    unsigned memories;
    bool memory_by_role; /* instead of drawing, send, receive and bias buffers take those kinds in turn */
    bool misaligned;     /* buffers start at any element, rather than on a cache line */
    bool registered;
    bool stored_scalars; /* PreMulSum reads its scalar from memory */
    int group_size;      /* calls in each group */
    int streams;         /* new ones, which calls take in turn; by default the rank's own */
    bool skewed;         /* ranks pause at random between calls */
    bool mixed;          /* some ranks are host ranks and some GPU ranks */
    bool graph;          /* capture the calls and launch them twice, with different inputs */
};

struct batch {
    struct batch_options options;
    struct tutti_kit_call *calls;
    int count;
    int *machines;
    struct tutti_test_rank *self;
    struct batch_rank *ranks; /* one for each that this thread drives */
};

/* A rank with a NULL communicator only keeps the others company. */
struct batch batch_create(struct tutti_test_rank *self, struct batch_options options);
/* Fills in the rank count and, if it is 0, the seed. Drops what UT_DATATYPES or UT_REDOPS rule out. */
void batch_add(struct batch *batch, struct tutti_kit_call call);
/* Adds one call of each collective, with blocks of `count` elements. */
void batch_add_each_collective(struct batch *batch, ncclDataType_t type, size_t count);

/* The count that makes the longer buffer of a call about `bytes` long. */
size_t batch_count_for(const struct batch *batch, struct tutti_kit_call call, size_t bytes);
/* Adds a call that is random in every way, with buffers of up to 2^`most_bits` bytes. */
void batch_add_random(struct batch *batch, uint64_t seed, int most_bits);

/* Takes all the steps below, and so frees the batch. */
void batch_run(struct batch *batch);

/* Allocates and writes the operands. Skips the case if the batch has no calls. */
void batch_prepare(struct batch *batch);
/* Writes other inputs. Immediate scalars that a graph has captured would go stale. */
void batch_rewrite(struct batch *batch);
void batch_issue(struct batch *batch);
/* Records what batch_issue() would do. From then on batch_issue() launches that. */
void batch_capture(struct batch *batch);
/* Waits for the streams. */
void batch_wait(struct batch *batch);
/* Waits, then checks all of the memory. */
void batch_check(struct batch *batch);
void batch_destroy(struct batch *batch);

/* Shows that a communicator works, with a small call of each collective. */
void comm_exercise(struct tutti_test_rank *self);

#endif
