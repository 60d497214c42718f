/* The paths for ranks on different GPUs, on one card. `make test-gpu` also runs other suites on them. */
#include <stdlib.h>
#include <string.h>

#include "support/batch.h"
#include "support/comms.h"

#define ON_EACH_PATH(name, ...)                                                              \
    static void name(struct tutti_test_rank *self);                                          \
    TUTTI_TEST_RANKS(PeerPath, name, __VA_ARGS__, GPU, .env = { "TUTTI_GPU_PATH=peer" })     \
    {                                                                                        \
        name(self);                                                                          \
    }                                                                                        \
    TUTTI_TEST_RANKS(StagedPath, name, __VA_ARGS__, GPU, .env = { "TUTTI_GPU_PATH=staged" }) \
    {                                                                                        \
        name(self);                                                                          \
    }                                                                                        \
    static void name(struct tutti_test_rank *self)

static void path_check(struct tutti_test_rank *self)
{
    struct tutti_test_log *log = self->rank == 0 ? tutti_test_log_begin("INFO", "INIT") : NULL;
    tutti_test_barrier();
    ranks_destroy(ranks_join_again(self, NULL));
    tutti_test_barrier();
    if (log) {
        const char *path = getenv("TUTTI_GPU_PATH");
        TUTTI_ASSERT_CONTAINS(tutti_test_log_text(log),
                              path && !strcmp(path, "peer") ? "peer access" : "stage");
        tutti_test_log_end(log);
    }
}

ON_EACH_PATH(EveryCallAndKindOfMemory, .min_ranks = 2, .max_ranks = 3, SWEEP)
{
    path_check(self);
    static const struct batch_options choices[] = {
        { .misaligned = true },
        { ALL_MEMORIES, .stored_scalars = true, .registered = true, .group_size = 3, .streams = 2 },
        { ALL_MEMORIES, .stored_scalars = true, .graph = true },
    };
    for (size_t i = 0; i < TUTTI_COUNT_OF(choices); i++) {
        struct batch batch = batch_create(self, choices[i]);
        batch_add_each_collective(&batch, ncclBfloat16, i ? 7 : 50001);
        for (uint64_t call = 0; call < 25; call++)
            batch_add_random(&batch, tutti_kit_random(tutti_test_seed() + i, call), 18);
        batch_run(&batch);
    }
}

/* Long enough to be relayed in columns, with a short one at the end. */
ON_EACH_PATH(LongCalls, EXACTLY(3), .layouts = TUTTI_TEST_PROCESSES | TUTTI_TEST_ONE_THREAD)
{
    for (int graph = 0; graph < 2; graph++) {
        struct batch batch =
            batch_create(self, (struct batch_options){ graph ? ALL_MEMORIES : 0, .graph = graph });
        batch_add_each_collective(&batch, ncclInt32, 555557);
        batch_run(&batch);
    }
}

/* The host executors then work on each other's scratch, column by column. */
TUTTI_TEST_RANKS(StagedPath, LongCallsOnDeviceMemoryGoDirect, .min_ranks = 2, .max_ranks = 3, GPU,
                 .layouts = TUTTI_TEST_PROCESSES, .isolated = true, .env = { "TUTTI_GPU_PATH=staged" })
{
    struct tutti_test_log *log = tutti_test_log_begin("INFO", "TUNING");
    struct batch batch = batch_create(self, (struct batch_options){ .stored_scalars = true, .skewed = true });
    batch_add_each_collective(&batch, ncclFloat32, 1500007);
    batch_add(&batch, (struct tutti_kit_call){ TUTTI_KIT_ALL_REDUCE, ncclBfloat16, TUTTI_OP_PREMULSUM,
                                               .count = 20000003, .in_place = true });
    batch_run(&batch);
    TUTTI_ASSERT_CONTAINS(tutti_test_log_text(log), "ncclAllReduce of 40000006 bytes a block: direct route");
    tutti_test_log_end(log);
}

static void long_messages_run(struct tutti_test_rank *self)
{
    struct batch batch = batch_create(self, (struct batch_options){ .misaligned = true, .skewed = true });
    for (size_t count = 300007; count < 10 * TUTTI_MIB; count *= 5) {
        batch_add(&batch, (struct tutti_kit_call){ TUTTI_KIT_SEND_RECV, ncclInt32, .count = count });
        batch_add(&batch, (struct tutti_kit_call){ TUTTI_KIT_ALL_TO_ALL_V, ncclInt32, .count = count });
    }
    batch_run(&batch);
}

ON_EACH_PATH(LongMessages, EXACTLY(3))
{
    long_messages_run(self);
}

TUTTI_TEST_RANKS(StagedPath, LongMessagesOnDeviceMemoryAreLent, EXACTLY(2), GPU,
                 .layouts = TUTTI_TEST_PROCESSES, .isolated = true, .env = { "TUTTI_GPU_PATH=staged" })
{
    struct tutti_test_log *log = tutti_test_log_begin("INFO", "TUNING");
    long_messages_run(self);
    TUTTI_ASSERT_CONTAINS(tutti_test_log_text(log), "borrows long messages");
    tutti_test_log_end(log);
}

/* Scratch is allocated and pinned while the stream is parked in an earlier call. */
ON_EACH_PATH(CallsGrowWhileAPeerIsLate, EXACTLY(2), .layouts = TUTTI_TEST_PROCESSES, .isolated = true)
{
    struct batch batch = batch_create(self, (struct batch_options){ 0 });
    for (size_t count = 1000; count < 10 * TUTTI_MIB; count *= 20)
        batch_add(&batch, (struct tutti_kit_call){ TUTTI_KIT_ALL_REDUCE, ncclInt32, .count = count });
    batch_prepare(&batch);
    if (self->rank == 1)
        tutti_test_barrier();
    batch_issue(&batch);
    if (self->rank == 0)
        tutti_test_barrier();
    batch_check(&batch);
    batch_destroy(&batch);
}

/* More than a rank has slots for, so that its stream has to describe the later calls. */
ON_EACH_PATH(FarAheadOfTheGpu, EXACTLY(2), .layouts = TUTTI_TEST_PROCESSES)
{
    struct batch batch = batch_create(self, (struct batch_options){ .graph = true });
    for (size_t count = 1; count <= 1100; count++)
        batch_add(&batch, (struct tutti_kit_call){ TUTTI_KIT_ALL_REDUCE, ncclInt32, .count = count });
    batch_run(&batch);
}

/* Slots of two lengths go round the ring, and overtake those that are still in use. */
TUTTI_TEST_RANKS(Slots, AreSharedByEvenAndUnevenCalls, EXACTLY(3), GPU, .layouts = TUTTI_TEST_PROCESSES,
                 .variants = { "TUTTI_GPU_PATH=auto", "TUTTI_GPU_PATH=peer" })
{
    for (int graph = 0; graph < 2; graph++) {
        struct batch batch = batch_create(self, (struct batch_options){ .graph = graph, .skewed = !graph });
        for (size_t i = 0; i < 1200; i++)
            batch_add(&batch,
                      (struct tutti_kit_call){ i % 5 < 3 ? TUTTI_KIT_ALL_TO_ALL_V : TUTTI_KIT_ALL_REDUCE,
                                               ncclInt32, .count = 1 + i % 7 });
        batch_run(&batch);
    }
}
