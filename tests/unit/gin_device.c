/* tutti_device.h, in kernels where there is a GPU and in host threads where there is none. */
#include <unistd.h>

#include "one_sided/stage.h"
#include "support/comms.h"

#define FEW_RANKS .max_ranks = 3, .sparse = true
#define PAIR EXACTLY(2)

/* Kernels of two processes take turns on one GPU, and machines are far apart. */
static int rounds_of(const struct tutti_test_rank *rank, int rounds)
{
    pid_t last = getpid(), first = last;
    tutti_test_share(&first, sizeof first, 0);
    tutti_test_share(&last, sizeof last, rank->ranks - 1);
    return 2 + rounds / (rank_is_gpu(rank) && first != last       ? 200
                         : rank_is_gpu(rank) || ranks_are_apart() ? 10
                                                                  : 1);
}

TUTTI_TEST_RANKS(GinDeviceTest, PutsWithSignalsAndCounters, BOTH_BACK_ENDS, .sparse = true, .max_ranks = 4)
{
    play_run(self, (struct play){ SCENE_PUTS, rounds_of(self, 40), .bytes = 70001 });
}

TUTTI_TEST_RANKS(GinDeviceTest, Gets, BOTH_BACK_ENDS, FEW_RANKS)
{
    play_run(self, (struct play){ SCENE_GETS, rounds_of(self, 40), .bytes = 70001 });
}

/* Several times what the proxy's rings hold, both ways at once. */
TUTTI_TEST_RANKS(GinDeviceTest, LongTransfersThroughTheProxy, PROXIED, PAIR, .sparse = true)
{
    struct play play = { .rounds = 1, .actors = 2, .bytes = 5 << 20, .scope = TUTTI_BLOCK };
    for (play.scene = SCENE_PUTS; play.scene <= SCENE_GETS; play.scene++)
        play_run(self, play);
}

TUTTI_TEST_RANKS(GinDeviceTest, ValuesOfEachSize, BOTH_BACK_ENDS, FEW_RANKS)
{
    play_run(self, (struct play){ .scene = SCENE_VALUES });
}

TUTTI_TEST_RANKS(GinDeviceTest, PointersIntoPeers, FEW_RANKS)
{
    if (ranks_are_apart())
        TUTTI_TEST_SKIP("other machines cannot be mapped");
    play_run(self, (struct play){ SCENE_POINTERS, .bytes = 1001 });
}

TUTTI_TEST_RANKS(GinDeviceTest, Atomics, BOTH_BACK_ENDS, FEW_RANKS)
{
    play_run(self, (struct play){ .scene = SCENE_EACH_ATOMIC });
    play_run(self, (struct play){ SCENE_TICKETS, .rounds = rounds_of(self, 200) });
}

TUTTI_TEST_RANKS(GinDeviceTest, SignalsWrapAndContextsAreSeparate, BOTH_BACK_ENDS, PAIR, .sparse = true)
{
    play_run(self, (struct play){ .scene = SCENE_WRAPPING });
}

/* Another process cannot map the second window. */
TUTTI_TEST_RANKS(GinDeviceTest, APeerMovesToTheProxyUnderTraffic, PAIR, HOST, .layouts = TUTTI_TEST_PROCESSES)
{
    struct stage stage;
    stage_create(&stage, self, (struct play){ SCENE_PUTS, rounds_of(self, 5000), 1, .bytes = 64 });
    stage_start(&stage);
    struct window unmapped = window_create(self, TUTTI_KIT_MALLOC, 8);
    TUTTI_ASSERT_EQ(stage_await(&stage).line, 0);
    window_destroy(self, &unmapped);
    stage_destroy(&stage);
}

/* cudaFree() waits for the kernel, and stops all new GPU work until then. */
TUTTI_TEST_RANKS(GinDeviceTest, TheProxyWorksWhileTheProgramFrees, PROXIED, PAIR, GPU,
                 .layouts = TUTTI_TEST_PROCESSES)
{
    struct stage stage;
    struct tutti_kit_buffer freed;
    stage_create(&stage, self, (struct play){ SCENE_PUTS, 8, .bytes = 1 << 20, .scope = TUTTI_BLOCK });
    ASSERT_KIT(tutti_kit_buffer_create(&freed, TUTTI_KIT_DEVICE, 64 << 20, true));
    sleep_us(self->rank ? 100000 : 0);
    stage_start(&stage);
    ASSERT_KIT(tutti_kit_buffer_destroy(&freed));
    TUTTI_ASSERT_OK(tutti_kit_stream_query(rank_stream(self)));
    TUTTI_ASSERT_EQ(stage_await(&stage).line, 0);
    stage_destroy(&stage);
}

/* ---- Ordering ---- */

static struct play ordering_play(const struct tutti_test_rank *rank, enum scene scene)
{
    bool is_short = scene == SCENE_QUIET_ORDER;
    return (struct play){ scene, rounds_of(rank, is_short ? 4000 : 400), rank_is_gpu(rank) ? 2 : 1,
                          .bytes = is_short ? 8 : 1 << 16 };
}

TUTTI_TEST_RANKS(GinDeviceTest, ASignalFollowsItsDataAndEarlierPuts, BOTH_BACK_ENDS, PAIR)
{
    play_run(self, ordering_play(self, SCENE_SIGNAL_ORDER));
}

TUTTI_TEST_RANKS(GinDeviceTest, AFenceOrdersPuts, BOTH_BACK_ENDS, PAIR)
{
    play_run(self, ordering_play(self, SCENE_FENCE_ORDER));
}

TUTTI_TEST_RANKS(GinDeviceTest, AQuietCompletesPuts, BOTH_BACK_ENDS, PAIR)
{
    play_run(self, ordering_play(self, SCENE_QUIET_ORDER));
}

#define RACING PAIR, .layouts = TUTTI_TEST_THREADS

/* So the cases above can fail. They race on purpose, until they lose. */
static void lose_without_order(const struct tutti_test_rank *rank, enum scene scene)
{
#ifdef __SANITIZE_THREAD__
    TUTTI_TEST_SKIP("the race is meant");
#endif
    struct play play = ordering_play(rank, scene);
    play.omits_order = true;
    while (!play_run(rank, play))
        continue;
}

TUTTI_TEST_RANKS(GinDeviceTest, ASignalAheadOfItsDataIsCaught, PROXIED, RACING)
{
    lose_without_order(self, SCENE_SIGNAL_ORDER);
}

TUTTI_TEST_RANKS(GinDeviceTest, AMissingFlushIsCaught, PROXIED, RACING)
{
    lose_without_order(self, SCENE_GETS);
}

TUTTI_TEST_RANKS(GinDeviceTest, AMissingQuietIsCaught, PROXIED, RACING)
{
    lose_without_order(self, SCENE_QUIET_ORDER);
}

/* An x86 core and the proxy each keep their order anyway. */
TUTTI_TEST_RANKS(GinDeviceTest, AMissingFenceIsCaught, GPU, RACING)
{
    lose_without_order(self, SCENE_FENCE_ORDER);
}

/* One rank's kernel is waiting for the other's launch when the library would be giving memory back. */
TUTTI_TEST_RANKS(GinDeviceTest, DestroyingOneHoldsUpNoKernelOfAnother, PAIR, .layouts = TUTTI_TEST_THREADS,
                 .timeout_s = 20)
{
    struct stage stage;
    struct tutti_dev_comm other;
    for (int turn = 0; turn < 2; turn++) {
        TUTTI_ASSERT_OK(tutti_dev_comm_create(self->comm, (&(struct tutti_dev_needs){ 1, 2, 2, 1 }), &other));
        stage_create(&stage, self,
                     (struct play){ SCENE_PUTS, .rounds = 2, .bytes = 100, .scope = TUTTI_BLOCK });
        TUTTI_ASSERT_OK(tutti_dev_comm_destroy(&other));
        sleep_us(self->rank == 1 ? 100000 : 0);
        stage_start(&stage);
        TUTTI_ASSERT_EQ(stage_await(&stage).line, 0);
        stage_destroy(&stage);
    }
}
