/* trial.h: calls that may fail, and what must hold if they do. Host ranks and GPU ranks alike. */
#ifndef TESTS_FAILURES_TRIAL_H
#define TESTS_FAILURES_TRIAL_H

#include "kit/data.h"
#include "support/batch.h"
#include "support/comms.h"
#include "support/system.h"

#define PROCESSES .layouts = TUTTI_TEST_PROCESSES
#define CALL(kind, type, ...) ((struct tutti_kit_call){ TUTTI_KIT_##kind, nccl##type, __VA_ARGS__ })
#define MEETING CALL(ALL_REDUCE, Int8, .count = 1)

/* The contract's limits. Sanitizers slow everything down, and then get more. */
#ifdef TESTS_ARE_INSTRUMENTED
#define LIMIT_MS(milliseconds) (4 * (milliseconds)*TUTTI_MS_NS)
#else
#define LIMIT_MS(milliseconds) ((milliseconds)*TUTTI_MS_NS)
#endif
#define ASSERT_WITHIN(started_ns, milliseconds)                                                 \
    TUTTI_ASSERT_MSG(tutti_now_ns() - (started_ns) < LIMIT_MS(milliseconds), "it took %.0f ms", \
                     (double)(tutti_now_ns() - (started_ns)) / 1e6)

/* Room for one call at a time. Freeing GPU memory waits for a held stream, so it outlives the failure. */
struct trial {
    struct tutti_kit_operands space, operands;
    struct tutti_kit_call call;
    uint64_t calls;
    int machines[16];
};

#define TRIAL_BYTES (8 * TUTTI_MIB)

/* `shared` buffers are from ncclMemAlloc(). */
struct trial trial_create(const struct tutti_test_rank *rank, bool shared);
void trial_destroy(struct trial *trial);

/* Writes inputs that differ from the previous call's. */
void trial_prepare(struct trial *trial, const struct tutti_test_rank *rank, struct tutti_kit_call call);
ncclResult_t trial_issue(const struct trial *trial, const struct tutti_test_rank *rank);
/* Waits for the rank's stream, or for a failure that holds it. */
ncclResult_t rank_await(const struct tutti_test_rank *rank);
/* The same after a call that gave `issued`, unless that has failed already. */
ncclResult_t call_await(const struct tutti_test_rank *rank, ncclResult_t issued);
void trial_check(const struct trial *trial, const struct tutti_test_rank *rank);
/* All of those. A call that succeeds must have the right result. */
ncclResult_t trial_run(struct trial *trial, const struct tutti_test_rank *rank, struct tutti_kit_call call);

void message_check_rank(int rank, bool is_named);
/* Checks that the failure stays, and aborts the communicator. */
void broken_comm_end(struct tutti_test_rank *rank, ncclResult_t expected);
/* Checks that tutti_comm_failed_ranks() gives just `victim`, and replaces the communicator by the rest. */
void rank_shrink(struct tutti_test_rank *rank, int victim, int flags);
/* Replaces the case's communicator by one with this TUTTI_TIMEOUT. Ranks must be processes. */
void rank_set_timeout(struct tutti_test_rank *rank, const char *timeout);

#endif
