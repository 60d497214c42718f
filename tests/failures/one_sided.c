/* One-sided waits end when they cannot succeed, and bad puts write nothing. */
#include <stdlib.h>

#include "failures/holdings.h"
#include "failures/process.h"
#include "failures/trial.h"
#include "one_sided/stage.h"

#define PAIR EXACTLY(2), PROCESSES

static const struct play ENDLESS = { .scene = SCENE_ENDLESS_WAIT, .actors = 2, .scope = TUTTI_BLOCK };

static void failure_check(const struct tutti_test_rank *rank, ncclResult_t expected, const char *words)
{
    ncclResult_t state;
    TUTTI_ASSERT_OK(ncclCommGetAsyncError(rank->comm, &state));
    ASSERT_REFUSED(state, expected, words);
}

/* For a case in which the other rank is dead, or does not come. */
static void stage_abandon(struct stage *stage, struct tutti_test_rank *rank)
{
    if (rank->comm)
        TUTTI_ASSERT_OK(ncclCommAbort(rank->comm));
    rank->comm = NULL;
    stage_destroy(stage);
}

TUTTI_TEST_RANKS(OneSided, AnAbortEndsWaitsOnAllRanks, PAIR, BOTH_BACK_ENDS, QUIET)
{
    struct stage stage;
    stage_create(&stage, self, ENDLESS);
    stage_start(&stage);
    sleep_us(20000);
    uint64_t started_ns = tutti_now_ns();
    if (self->rank == 0) {
        TUTTI_ASSERT_OK(ncclCommAbort(self->comm));
        self->comm = NULL;
    }
    TUTTI_ASSERT(stage_await(&stage).result != ncclSuccess);
    ASSERT_WITHIN(started_ns, 1000);
    if (self->rank == 1)
        failure_check(self, ncclRemoteError, "rank 0");
    stage_abandon(&stage, self);
}

TUTTI_TEST_RANKS(OneSided, ADeathEndsAWait, PAIR, BOTH_BACK_ENDS, QUIET)
{
    struct stage stage;
    stage_create(&stage, self, ENDLESS);
    if (self->rank == 1)
        tutti_test_die();
    uint64_t started_ns = tutti_now_ns();
    stage_start(&stage);
    TUTTI_ASSERT_RESULT(stage_await(&stage).result, ncclRemoteError);
    ASSERT_WITHIN(started_ns, 2000);
    failure_check(self, ncclRemoteError, "rank 1");
    stage_abandon(&stage, self);
}

TUTTI_TEST_RANKS(OneSided, TheDeadlineEndsAWait, PAIR, QUIET)
{
    struct stage stage;
    rank_set_timeout(self, rank_is_gpu(self) ? "2s" : "500ms");
    stage_create(&stage, self, ENDLESS);
    stage_start(&stage);
    TUTTI_ASSERT_RESULT(stage_await(&stage).result, ncclRemoteError);
    failure_check(self, ncclRemoteError, "TUTTI_TIMEOUT");
    stage_abandon(&stage, self);
}

TUTTI_TEST_RANKS(OneSided, ABarrierFailsIfOneRankLeavesOrRevokes, EXACTLY(3), PROCESSES, QUIET)
{
    for (int revokes = 0; revokes < 2; revokes++) {
        struct tutti_test_rank *rank = ranks_join_again(self, NULL);
        struct stage stage;
        stage_create(&stage, rank, (struct play){ .scene = SCENE_BARRIER, .actors = 1, .scope = TUTTI_WARP });
        if (rank->rank == 1) {
            sleep_us(50000);
            TUTTI_ASSERT_OK(revokes ? ncclCommRevoke(rank->comm, 0) : ncclCommDestroy(rank->comm));
            rank->comm = revokes ? rank->comm : NULL;
        } else {
            stage_start(&stage);
            TUTTI_ASSERT(stage_await(&stage).result != ncclSuccess);
        }
        tutti_test_barrier();
        if (rank->rank != 1)
            failure_check(rank, ncclRemoteError, "rank 1");
        stage_abandon(&stage, rank);
        free(rank);
    }
}

/* Its replies fill the proxy's ring. */
TUTTI_TEST_RANKS(OneSided, ADeathIsNoticedInALongGet, PAIR, HOST, PROXIED, QUIET)
{
    struct stage stage;
    stage_create(&stage, self, (struct play){ SCENE_GETS, 1000, 1, .bytes = 8 << 20 });
    stage_start(&stage);
    if (self->rank == 1) {
        sleep_us(50000 + (unsigned)(tutti_test_seed() * 7919 % 20000));
        tutti_test_die();
    }
    TUTTI_ASSERT_RESULT(stage_await(&stage).result, ncclRemoteError);
    stage_abandon(&stage, self);
}

/* Rank 0's put is queued behind a wait that never ends. */
TUTTI_TEST_RANKS(OneSided, AfterAnAbortNoPutLandsEitherWay, PAIR, QUIET)
{
    struct tutti_kit_stream stream;
    struct stage stage;
    stage_create(&stage, self, (struct play){ SCENE_GIVEN_PUT, 1, 1, 100000, .scope = TUTTI_WARP });
    ASSERT_KIT(tutti_kit_stream_create(&stream, rank_is_gpu(self)));
    ASSERT_KIT(tutti_kit_buffer_fill(stage.spare, 1));
    if (self->rank == 0) {
        TUTTI_ASSERT_OK(ncclWaitSignal(1, &(ncclWaitSignalDesc_t){ 1, 1, 0, 0 }, self->comm, stream.handle));
        TUTTI_ASSERT_OK(ncclPutSignal(stage.spare.data, 100000, ncclChar, 1, stage.window.handle, 0, 0, 0, 0,
                                      self->comm, stream.handle));
        TUTTI_ASSERT_OK(ncclCommAbort(self->comm));
        self->comm = NULL;
        tutti_kit_stream_synchronize(stream);
        sleep_us(rank_is_gpu(self) ? 50000 : 0);
    }
    tutti_test_barrier();
    if (self->rank == 1) {
        stage.play.sender = 1;
        stage_start(&stage);
        TUTTI_ASSERT(stage_await(&stage).result != ncclSuccess);
    }
    tutti_test_barrier();
    window_check_untouched(&stage.window);
    ASSERT_KIT(tutti_kit_stream_destroy(stream));
    stage_abandon(&stage, self);
}

static struct tutti_dev_comm inherited;

static void inherited_destroy(struct tutti_test_rank *rank)
{
    TUTTI_ASSERT_OK(tutti_dev_comm_destroy(&inherited));
    TUTTI_ASSERT_OK(ncclCommDestroy(rank->comm));
}

TUTTI_TEST_RANKS(OneSided, AForkedChildMayDestroyWhatItInherits, PAIR, HOST)
{
    TUTTI_ASSERT_OK(
        tutti_dev_comm_create(self->comm, &(struct tutti_dev_needs){ .barriers = 1 }, &inherited));
    TUTTI_ASSERT_EQ(child_wait(child_start(inherited_destroy, self)), 0);
    tutti_test_barrier();
    TUTTI_ASSERT_OK(tutti_gin_barrier(tutti_gin_open(&inherited, 0, TUTTI_THREAD), 0));
    tutti_test_barrier();
    TUTTI_ASSERT_OK(tutti_dev_comm_destroy(&inherited));
}

static void stream_wait_fails(struct tutti_test_rank *self, bool dies)
{
    struct window window = window_create(self, TUTTI_KIT_MEM_ALLOC, 8);
    tutti_test_barrier();
    if (self->rank == 1) {
        if (dies)
            tutti_test_die();
        TUTTI_ASSERT_OK(ncclCommDestroy(self->comm));
        self->comm = NULL;
    } else {
        ncclResult_t result =
            ncclWaitSignal(1, &(ncclWaitSignalDesc_t){ 1, 1, 0, 0 }, self->comm, self->stream);
        ASSERT_REFUSED(call_await(self, result), ncclRemoteError, "rank 1");
        broken_comm_end(self, ncclRemoteError);
    }
    window_destroy(self, &window);
}

TUTTI_TEST_RANKS(OneSided, AWaitOnAStreamFailsIfItsPeerDies, PAIR, BOTH_BACK_ENDS, QUIET)
{
    stream_wait_fails(self, true);
}

TUTTI_TEST_RANKS(OneSided, AWaitOnAStreamFailsIfItsPeerLeaves, PAIR, BOTH_BACK_ENDS, QUIET)
{
    stream_wait_fails(self, false);
}

/* A host thread is only refused. A kernel, or the far side, fails the communicator. */
static void bad_put_run(struct tutti_test_rank *self, struct play play, bool is_stale, const char *words)
{
    struct tutti_test_rank *rank = ranks_join_again(self, NULL);
    struct stage stage;
    play.scene = SCENE_GIVEN_PUT, play.actors = 1, play.scope = TUTTI_WARP, play.bytes = 100;
    tutti_test_note("%s", words);
    stage_create(&stage, rank, play);
    if (is_stale && rank->rank == 1)
        TUTTI_ASSERT_OK(ncclCommWindowDeregister(rank->comm, stage.window.handle));
    tutti_test_barrier();
    stage_start(&stage);
    if (rank->rank == 0 && !rank_is_gpu(rank)) {
        TUTTI_ASSERT_RESULT(stage_await(&stage).result, ncclInvalidArgument);
        TUTTI_ASSERT_CONTAINS(stage.actors[0].message, words);
        TUTTI_ASSERT_OK(ncclCommAbort(rank->comm));
        rank->comm = NULL;
    } else {
        TUTTI_ASSERT(stage_await(&stage).result != ncclSuccess);
    }
    tutti_test_barrier();
    if (rank_is_gpu(rank))
        failure_check(rank, ncclInvalidArgument, words);
    window_check_untouched(&stage.window);
    stage_abandon(&stage, rank);
    free(rank);
}

TUTTI_TEST_RANKS(OneSided, ABadPutIsNamedAndWritesNothing, PAIR, BOTH_BACK_ENDS, QUIET)
{
    bad_put_run(self, (struct play){ .peer = 1, .offset = 700 }, false, "100 bytes at offset 700");
    bad_put_run(self, (struct play){ .peer = 2 }, false, "peer 2");
    bad_put_run(self, (struct play){ .peer = 1, .signal = 2 }, false, "signal");
    bad_put_run(self, (struct play){ .peer = 1 }, true, "which rank 1 has deregistered");
}

TUTTI_TEST_RANKS(OneSided, NothingIsLeftBehind, PAIR, HOST, BOTH_BACK_ENDS, .env = { UNCACHED_HEAP })
{
    struct holdings before = { 0 };
    for (int turn = 0; turn < 100; turn++) {
        before = turn == 70 ? holdings_get() : before; /* dead handles are kept for a while */
        struct tutti_test_rank *rank = ranks_join_again(self, NULL);
        play_run(rank, (struct play){ SCENE_PUTS, 1, .bytes = 40000 });
        ranks_destroy(rank);
    }
    holdings_check_flat(before);
}
