/* Aborting and revoking from another thread, on one rank only. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "failures/process.h"
#include "failures/trial.h"

struct watchdog {
    ncclComm_t *comm;  /* which may still be NULL */
    unsigned delay_us; /* from when the caller is under way */
    bool revokes;
    uint64_t acted_ns;
    pid_t caller;
    clockid_t caller_clock;
    pthread_t thread;
};

/* A caller that has neither fallen asleep nor run for a while may be waiting for a core, short of its call.
 */
static void caller_await(const struct watchdog *dog)
{
    uint64_t due_ns = clock_read_ns(dog->caller_clock) + TUTTI_MS_NS;
    while (clock_read_ns(dog->caller_clock) < due_ns && !task_is(dog->caller, "sleeping"))
        sleep_us(100);
}

static void *watch(void *argument)
{
    struct watchdog *dog = argument;
    ncclComm_t comm;
    while (!(comm = __atomic_load_n(dog->comm, __ATOMIC_ACQUIRE)))
        sleep_us(100);
    caller_await(dog);
    sleep_us(dog->delay_us);
    dog->acted_ns = tutti_now_ns();
    TUTTI_ASSERT_OK(dog->revokes ? ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT) : ncclCommAbort(comm));
    ASSERT_WITHIN(dog->acted_ns, 100);
    return NULL;
}

static void watchdog_start(struct watchdog *dog)
{
    dog->caller = gettid();
    TUTTI_ASSERT_EQ(pthread_getcpuclockid(pthread_self(), &dog->caller_clock), 0);
    TUTTI_ASSERT_EQ(pthread_create(&dog->thread, NULL, watch, dog), 0);
}

/* Call as soon as the caller is released. */
static void watchdog_finish(struct watchdog *dog)
{
    uint64_t released_ns = tutti_now_ns();
    pthread_join(dog->thread, NULL);
    TUTTI_ASSERT_MSG(released_ns >= dog->acted_ns, "the caller was released before the abort");
    TUTTI_ASSERT_MSG(released_ns - dog->acted_ns < LIMIT_MS(100), "the caller was released after %.0f ms",
                     (double)(released_ns - dog->acted_ns) / 1e6);
}

/* A host rank's call fails. A CUDA stream is just released. */
static void cancelled_call_run(struct trial *trial, const struct tutti_test_rank *rank)
{
    TUTTI_ASSERT_RESULT(trial_issue(trial, rank), rank_is_gpu(rank) ? ncclSuccess : ncclInvalidUsage);
    ASSERT_KIT(tutti_kit_stream_synchronize(rank_stream(rank)));
}

TUTTI_TEST_RANKS(Abort, ReleasesACallThatWaits, EXACTLY(2), QUIET)
{
    const struct tutti_kit_call calls[] = { MEETING, CALL(ALL_REDUCE, Float, .count = 300000),
                                            CALL(SEND_RECV, Float, .count = 300000) };
    struct trial trial = trial_create(self, true);
    for (int turn = 0; turn < 2 * (int)TUTTI_COUNT_OF(calls); turn++) {
        struct tutti_test_rank *rank = ranks_join_again(self, NULL);
        TUTTI_ASSERT_OK(trial_run(&trial, rank, calls[turn / 2]));
        tutti_test_barrier();
        if (rank->rank == turn % 2) {
            struct watchdog dog = { &rank->comm, .delay_us = 50000 };
            watchdog_start(&dog);
            cancelled_call_run(&trial, rank);
            watchdog_finish(&dog);
            rank->comm = NULL;
        }
        tutti_test_barrier();
        /* What the aborted rank had posted may complete one more call. */
        ncclResult_t result = ncclSuccess;
        for (int call = 0; rank->comm && call < 2 && result == ncclSuccess; call++)
            if ((result = call_await(rank, trial_issue(&trial, rank))) == ncclSuccess)
                trial_check(&trial, rank);
        if (rank->comm) {
            ASSERT_REFUSED(result, ncclRemoteError, "aborted");
            message_check_rank(turn % 2, true);
            int failed[2], count;
            TUTTI_ASSERT_OK(tutti_comm_failed_ranks(rank->comm, failed, &count));
            TUTTI_ASSERT(count == 1 && failed[0] == turn % 2);
            broken_comm_end(rank, ncclRemoteError);
        }
        ranks_destroy(rank);
    }
    trial_destroy(&trial);
}

/* The abort lands inside a call, between two, or while one is starting. */
TUTTI_TEST_RANKS(Abort, AtAnyMomentOfALoop, EXACTLY(2), HOST, QUIET)
{
    struct trial trial = trial_create(self, true);
    for (unsigned turn = 0; turn < 24; turn++) {
        struct tutti_test_rank *rank = ranks_join_again(self, NULL);
        struct tutti_kit_call call = { turn % 3 ? TUTTI_KIT_ALL_REDUCE : TUTTI_KIT_SEND_RECV, ncclInt,
                                       .count = turn % 2 ? 1 : 100000, .seed = 1 };
        struct watchdog dog = { &rank->comm, .delay_us = 1000 + 137 * turn };
        trial_prepare(&trial, rank, call);
        if (rank->rank == 0)
            watchdog_start(&dog);
        while (trial_issue(&trial, rank) == ncclSuccess)
            trial_check(&trial, rank);
        if (rank->rank == 0)
            watchdog_finish(&dog);
        else
            broken_comm_end(rank, ncclRemoteError);
        rank->comm = NULL;
        ranks_destroy(rank);
    }
    trial_destroy(&trial);
}

TUTTI_TEST_RANKS(Abort, CutsALongCallShort, EXACTLY(2), PROCESSES, HOST, QUIET)
{
    const size_t count = 512 * TUTTI_MIB;
    for (int shared = 0; shared < 2; shared++) {
        struct tutti_test_rank *rank = ranks_join_again(self, NULL);
        struct tutti_kit_buffer buffer;
        ASSERT_KIT(
            tutti_kit_buffer_create(&buffer, shared ? TUTTI_KIT_MEM_ALLOC : TUTTI_KIT_MALLOC, count, false));
        struct watchdog dog = { &rank->comm, .delay_us = 10000 };
        tutti_test_barrier();
        if (rank->rank == 0)
            watchdog_start(&dog);
        TUTTI_ASSERT_RESULT(
            ncclAllReduce(buffer.data, buffer.data, count, ncclInt8, ncclSum, rank->comm, NULL),
            rank->rank ? ncclRemoteError : ncclInvalidUsage);
        if (rank->rank == 0) {
            watchdog_finish(&dog);
            rank->comm = NULL;
        }
        ranks_destroy(rank);
        ASSERT_KIT(tutti_kit_buffer_destroy(&buffer));
    }
}

/* A peer works on this rank's buffer itself, is stopped halfway, and goes on after the buffer is reused. */
TUTTI_TEST_RANKS(Abort, AStoppedPeerCannotWriteAfterwards, EXACTLY(2), PROCESSES, HOST, QUIET)
{
    enum { MARK = 0x5a, EDGE = 100 };
    const size_t bytes = 128 * TUTTI_MIB;
    struct tutti_kit_buffer buffer;
    ASSERT_KIT(tutti_kit_buffer_create(&buffer, TUTTI_KIT_MEM_ALLOC, bytes, false));
    memset(buffer.data, MARK, bytes);
    char *data = buffer.data + EDGE;
    pid_t peer = pid_of(1);
    struct tutti_kit_stream stream = { 0 };
    if (self->rank == 0)
        ASSERT_KIT(tutti_kit_stream_create(&stream, false));
    while (self->rank == 1 &&
           ncclAllReduce(data, data, bytes - 2 * EDGE, ncclInt8, ncclSum, self->comm, NULL) == ncclSuccess)
        continue;
    if (self->rank == 0) {
        for (int call = 0; call < 1000; call++)
            TUTTI_ASSERT_OK(
                ncclAllReduce(data, data, bytes - 2 * EDGE, ncclInt8, ncclSum, self->comm, stream.handle));
        sleep_us(30000);
        kill(peer, SIGSTOP);
        process_await_stop(peer);
        sleep_us(100000);
        uint64_t started_ns = tutti_now_ns();
        TUTTI_ASSERT_OK(ncclCommAbort(self->comm));
        ASSERT_WITHIN(started_ns, 100);
        TUTTI_ASSERT_RESULT(tutti_kit_stream_destroy(stream), ncclInvalidUsage);
        memset(data, MARK, bytes - 2 * EDGE);
        kill(peer, SIGCONT);
    } else {
        TUTTI_ASSERT_OK(ncclCommAbort(self->comm));
    }
    self->comm = NULL;
    tutti_test_barrier();
    TUTTI_ASSERT(self->rank == 1 ||
                 (buffer.data[0] == MARK && memcmp(buffer.data, buffer.data + 1, bytes - 1) == 0));
    ASSERT_KIT(tutti_kit_buffer_destroy(&buffer));
}

/* The same peer reads this rank's input, which is reused once the call has timed out. */
TUTTI_TEST_RANKS(Abort, AStoppedPeerDoesNotSucceedOnReusedInput, EXACTLY(2), PROCESSES, HOST, QUIET)
{
    pid_t peer = pid_of(1);
    for (unsigned turn = 0; turn < 12; turn++) {
        struct trial trial = trial_create(self, true);
        rank_set_timeout(self, "30s"); /* for the init */
        TUTTI_ASSERT_OK(tutti_comm_set_timeout(self->comm, 100));
        trial_prepare(&trial, self, CALL(ALL_REDUCE, Int, .count = 1000000));
        tutti_test_barrier();
        timer_t timer = NULL;
        struct itimerspec delay = { .it_value.tv_nsec = 3000000 + 70000L * turn };
        if (self->rank == 1)
            TUTTI_ASSERT(
                timer_create(CLOCK_MONOTONIC, &(struct sigevent){ .sigev_signo = SIGSTOP }, &timer) == 0 &&
                timer_settime(timer, 0, &delay, NULL) == 0);
        /* Only the call that was stopped is checked, so that the stop is likely to land inside one. */
        for (uint64_t started_ns = tutti_now_ns(); trial_issue(&trial, self) == ncclSuccess;)
            if (tutti_now_ns() - started_ns > 50 * TUTTI_MS_NS)
                trial_check(&trial, self);
        if (self->rank == 0) {
            ASSERT_KIT(tutti_kit_buffer_fill(trial.operands.send, 0x33));
            kill(peer, SIGCONT);
        } else {
            timer_delete(timer);
        }
        tutti_test_barrier();
        trial_destroy(&trial);
    }
    broken_comm_end(self, ncclRemoteError);
}

/* The call is queued behind another communicator's, which cannot finish either. */
TUTTI_TEST_RANKS(Abort, DoesNotWaitForAnotherCommunicator, EXACTLY(2), PROCESSES, QUIET)
{
    struct trial trial = trial_create(self, false);
    struct tutti_test_rank *ranks[] = { ranks_join_again(self, NULL), ranks_join_again(self, NULL) };
    struct tutti_kit_stream stream;
    ASSERT_KIT(tutti_kit_stream_create(&stream, rank_is_gpu(self)));
    trial_prepare(&trial, self, MEETING);
    for (int i = 0; i < 2 && self->rank == 0; i++) {
        ranks[i]->stream = stream.handle;
        TUTTI_ASSERT_OK(trial_issue(&trial, ranks[i]));
    }
    for (int i = 1; i >= 0 && self->rank == 0; i--) {
        uint64_t started_ns = tutti_now_ns();
        TUTTI_ASSERT_OK(ncclCommAbort(ranks[i]->comm));
        ASSERT_WITHIN(started_ns, 100);
        ranks[i]->comm = NULL;
    }
    TUTTI_ASSERT_EQ(tutti_kit_stream_synchronize(stream) == ncclSuccess, self->rank || rank_is_gpu(self));
    tutti_test_barrier();
    ASSERT_KIT(tutti_kit_stream_destroy(stream));
    ranks_destroy(ranks[0]);
    ranks_destroy(ranks[1]);
    trial_destroy(&trial);
}

/* The third rank never comes. Each of the others is in turn the first to arrive, and the one that aborts. */
TUTTI_TEST_RANKS(Abort, ReleasesABlockingInit, EXACTLY(2), QUIET)
{
    for (int first = 0; first < 2; first++) {
        ncclComm_t comm = NULL;
        ncclUniqueId id = shared_id_create(self);
        struct watchdog dog = { &comm, .delay_us = 150000 };
        if (self->rank != first)
            sleep_us(20000);
        if (self->rank == 0)
            watchdog_start(&dog);
        ncclResult_t result = ncclCommInitRank(&comm, 3, id, self->rank);
        if (self->rank == 0)
            watchdog_finish(&dog);
        ASSERT_REFUSED(result, self->rank ? ncclRemoteError : ncclInvalidUsage, "aborted");
        TUTTI_ASSERT(!comm);
    }
}

TUTTI_TEST_RANKS(Abort, OfTheParentReleasesASplit, EXACTLY(2), QUIET)
{
    if (self->rank == 0) {
        ncclComm_t child;
        struct watchdog dog = { &self->comm, .delay_us = 30000 };
        watchdog_start(&dog);
        ASSERT_REFUSED(ncclCommSplit(self->comm, 0, 0, &child, NULL), ncclInvalidUsage, "aborted");
        watchdog_finish(&dog);
        self->comm = NULL;
    }
    tutti_test_barrier();
}

TUTTI_TEST_RANKS(Abort, ReleasesAFinalize, EXACTLY(2), QUIET)
{
    if (self->rank == 0) {
        struct watchdog dog = { &self->comm, .delay_us = 30000 };
        TUTTI_ASSERT_OK(ncclBcast(NULL, 0, ncclInt, 0, self->comm, self->stream));
        watchdog_start(&dog);
        ASSERT_REFUSED(ncclCommFinalize(self->comm), ncclInvalidUsage, "aborted");
        watchdog_finish(&dog);
        ASSERT_REFUSED(ncclCommAbort(self->comm), ncclInvalidArgument, "live");
        self->comm = NULL;
    }
    tutti_test_barrier();
}

static struct split_choice reversed(int rank, int ranks)
{
    return (struct split_choice){ 0, ranks - rank };
}

TUTTI_TEST_RANKS(Revoke, CancelsWorkAndKeepsTheHandle, EXACTLY(3), QUIET)
{
    struct trial trial = trial_create(self, false);
    trial_prepare(&trial, self, MEETING);
    tutti_test_barrier();
    if (self->rank == 0) {
        struct watchdog dog = { &self->comm, .delay_us = 50000, .revokes = true };
        watchdog_start(&dog);
        cancelled_call_run(&trial, self);
        watchdog_finish(&dog);
    }
    tutti_test_barrier();
    TUTTI_ASSERT_OK(ncclCommRevoke(self->comm, NCCL_REVOKE_DEFAULT));
    ASSERT_REFUSED(trial_issue(&trial, self), ncclInvalidUsage, "revoked");
    ASSERT_REFUSED(ncclCommFinalize(self->comm), ncclInvalidUsage, "revoked");
    ASSERT_REFUSED(ncclCommRevoke(self->comm, 1), ncclInvalidArgument, "revokeFlags");

    struct tutti_test_rank *child = ranks_split(self, reversed);
    TUTTI_ASSERT_EQ(child->rank, 2 - self->rank);
    comm_exercise(child);
    ranks_destroy(child);
    trial_destroy(&trial);
}

TUTTI_TEST_RANKS(Revoke, FailsPeersThatNeedTheRankWithoutBlamingIt, EXACTLY(2), PROCESSES, QUIET)
{
    struct trial trial = trial_create(self, false);
    if (self->rank == 1)
        TUTTI_ASSERT_OK(ncclCommRevoke(self->comm, NCCL_REVOKE_DEFAULT));
    else
        ASSERT_REFUSED(trial_run(&trial, self, MEETING), ncclRemoteError, "revoked");
    tutti_test_barrier();
    int failed[2], count;
    ncclComm_t parent = self->comm;
    TUTTI_ASSERT_OK(tutti_comm_failed_ranks(parent, failed, &count));
    TUTTI_ASSERT_EQ(count, 0);
    TUTTI_ASSERT_OK(ncclCommShrink(parent, NULL, 0, &self->comm, NULL, NCCL_SHRINK_ABORT));
    TUTTI_ASSERT_OK(ncclCommDestroy(parent));
    comm_exercise(self);
    trial_destroy(&trial);
}
