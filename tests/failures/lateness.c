/* A rank is stopped, stays away, or waits elsewhere: the message names the one that holds the others up. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "failures/process.h"
#include "failures/trial.h"

#define TIMEOUT "500ms"
#define LATE EXACTLY(3), PROCESSES, QUIET

static void lateness_check(const struct tutti_test_rank *self, ncclResult_t result, int late,
                           const char *last)
{
    TUTTI_ASSERT_RESULT(result, ncclRemoteError);
    for (int rank = 0; rank < self->ranks; rank++)
        message_check_rank(rank, rank == late);
    TUTTI_ASSERT_CONTAINS(ncclGetLastError(NULL), last);
    ASSERT_MESSAGE_NAMES("TUTTI_TIMEOUT");
}

/* Rank 2 has a machine to itself wherever these cases run apart. */
static const char *stopped_state(const char *last)
{
    return ranks_are_apart() ? "does not answer" : last;
}

TUTTI_TEST_RANKS(Lateness, ARankNeverMakesTheCall, LATE)
{
    struct trial trial = trial_create(self, false);
    rank_set_timeout(self, TIMEOUT);
    TUTTI_ASSERT_OK(trial_run(&trial, self, CALL(ALL_GATHER, Int, .count = 7)));
    if (self->rank != 1) {
        uint64_t started_ns = tutti_now_ns();
        lateness_check(self, trial_run(&trial, self, MEETING), 1, "last called ncclAllGather(count 7");
        ASSERT_WITHIN(started_ns, 1000);
    }
    tutti_test_barrier();
    if (self->rank == 1) {
        broken_comm_end(self, ncclRemoteError);
    } else {
        rank_shrink(self, 1, NCCL_SHRINK_DEFAULT);
        TUTTI_ASSERT_OK(trial_run(&trial, self, MEETING));
    }
    trial_destroy(&trial);
}

/* Rank 2 is inside the call, so nobody is behind. Rank 0 waits for its answer, or for rank 1's. */
TUTTI_TEST_RANKS(Lateness, ARankIsStoppedInsideACall, LATE, HOST)
{
    struct trial trial = trial_create(self, false);
    rank_set_timeout(self, TIMEOUT);
    pid_t stopped = pid_of(2);
    trial_prepare(&trial, self, CALL(ALL_REDUCE, Float, .count = 2000000));
    tutti_test_barrier();
    if (self->rank == 0) {
        free(report_await(stopped, "in ncclAllReduce(count 2000000", true));
        kill(stopped, SIGSTOP);
    }
    if (self->rank != 2)
        process_await_stop(stopped);
    ncclResult_t result = trial_issue(&trial, self);
    if (self->rank == 0)
        kill(stopped, SIGCONT);
    lateness_check(self, result, 2, stopped_state("last called ncclAllReduce(count 2000000"));
    broken_comm_end(self, ncclRemoteError);
    trial_destroy(&trial);
}

/* Rank 1 is most likely at work on rank 0's scratch then. The stream is held for 10 s. */
TUTTI_TEST_RANKS(Lateness, AStopInAStagedCallEndsInNans, EXACTLY(2), PROCESSES, GPU, QUIET,
                 .env = { "TUTTI_GPU_PATH=staged" })
{
    struct tutti_kit_buffer buffer;
    ASSERT_KIT(tutti_kit_buffer_create(&buffer, TUTTI_KIT_DEVICE, 1024 * TUTTI_MIB, true));
    ASSERT_KIT(tutti_kit_buffer_fill(buffer, 0));
    pid_t stopped = pid_of(1);
    for (int is_warm = 0; is_warm < 2; is_warm++) {
        TUTTI_ASSERT_OK(rank_await(self));
        tutti_test_barrier();
        TUTTI_ASSERT_OK(tutti_comm_set_timeout(self->comm, is_warm ? 500 : 60000));
        TUTTI_ASSERT_OK(ncclAllReduce(buffer.data, buffer.data, buffer.bytes / sizeof(float), ncclFloat,
                                      ncclSum, self->comm, self->stream));
    }
    if (self->rank == 0) {
        uint32_t last = 0;
        sleep_us(15000);
        kill(stopped, SIGSTOP);
        ncclResult_t released = tutti_kit_stream_synchronize(rank_stream(self));
        kill(stopped, SIGCONT);
        ASSERT_KIT(released);
        ASSERT_KIT(tutti_kit_buffer_download(
            tutti_kit_buffer_slice(buffer, buffer.bytes - sizeof last, sizeof last), &last));
        TUTTI_ASSERT_EQ(last, UINT32_MAX);
    }
    tutti_test_barrier();
    broken_comm_end(self, ncclRemoteError);
    ASSERT_KIT(tutti_kit_buffer_destroy(&buffer));
}

static ncclResult_t receive(const struct tutti_test_rank *rank, const struct trial *trial, int peer)
{
    return call_await(rank, ncclRecv(trial->space.recv.data, 1, ncclInt, peer, rank->comm, rank->stream));
}

TUTTI_TEST_RANKS(Lateness, IsFollowedAlongAChainOfReceives, LATE)
{
    struct trial trial = trial_create(self, false);
    rank_set_timeout(self, TIMEOUT);
    pid_t stopped = pid_of(2);
    TUTTI_ASSERT_OK(trial_run(&trial, self, CALL(SEND_RECV, Int, .count = 9)));
    tutti_test_barrier();
    if (self->rank == 2) {
        raise(SIGSTOP);
    } else {
        process_await_stop(stopped);
        sleep_us(150000 * (unsigned)self->rank); /* rank 0's deadline comes first */
        lateness_check(self, receive(self, &trial, self->rank + 1), 2, stopped_state("count 9"));
        kill(stopped, SIGCONT);
    }
    broken_comm_end(self, ncclRemoteError);
    trial_destroy(&trial);
}

TUTTI_TEST_RANKS(Lateness, RanksWaitForEachOther, EXACTLY(2), PROCESSES, QUIET)
{
    struct trial trial = trial_create(self, false);
    rank_set_timeout(self, TIMEOUT);
    TUTTI_ASSERT_RESULT(self->rank ? receive(self, &trial, 0) : trial_run(&trial, self, MEETING),
                        ncclRemoteError);
    TUTTI_ASSERT_CONTAINS(ncclGetLastError(NULL), "rank 0 in ncclAllReduce(");
    TUTTI_ASSERT_CONTAINS(ncclGetLastError(NULL), "rank 1 in ncclRecv(");
    broken_comm_end(self, ncclRemoteError);
    trial_destroy(&trial);
}

TUTTI_TEST_RANKS(Lateness, TwoCommunicatorsInOppositeOrders, EXACTLY(2), PROCESSES, QUIET)
{
    struct trial trial = trial_create(self, false);
    struct tutti_test_rank *other = ranks_join_again(self, NULL);
    rank_set_timeout(self, TIMEOUT);
    rank_set_timeout(other, TIMEOUT);
    ncclResult_t result = self->rank ? trial_run(&trial, other, CALL(ALL_GATHER, Int, .count = 4))
                                     : trial_run(&trial, self, MEETING);
    TUTTI_ASSERT_RESULT(result, ncclRemoteError);
    TUTTI_ASSERT_CONTAINS(ncclGetLastError(NULL), "ncclAllReduce(count 1");
    TUTTI_ASSERT_CONTAINS(ncclGetLastError(NULL), "ncclAllGather(count 4");
    TUTTI_ASSERT_CONTAINS(ncclGetLastError(NULL), "another communicator");
    tutti_test_barrier();
    TUTTI_ASSERT_OK(ncclCommAbort(self->comm));
    TUTTI_ASSERT_OK(ncclCommAbort(other->comm));
    self->comm = other->comm = NULL;
    ranks_destroy(other);
    trial_destroy(&trial);
}

TUTTI_TEST_RANKS(Lateness, OppositeOrdersCompleteOnTwoStreams, EXACTLY(2), PROCESSES)
{
    struct tutti_test_rank *ranks[] = { ranks_join_again(self, NULL), ranks_join_again(self, NULL) };
    struct trial trials[2];
    for (int i = 0; i < 2; i++) {
        struct tutti_kit_stream stream;
        ASSERT_KIT(tutti_kit_stream_create(&stream, rank_is_gpu(self)));
        ranks[i]->stream = stream.handle;
        trials[i] = trial_create(self, false);
        trial_prepare(&trials[i], ranks[i], CALL(ALL_REDUCE, Int, .count = 5 + (size_t)i));
    }
    for (int turn = 0; turn < 2; turn++)
        TUTTI_ASSERT_OK(trial_issue(&trials[turn ^ self->rank], ranks[turn ^ self->rank]));
    for (int i = 0; i < 2; i++)
        TUTTI_ASSERT_OK(rank_await(ranks[i]));
    for (int i = 0; i < 2; i++) {
        trial_check(&trials[i], ranks[i]);
        ASSERT_KIT(tutti_kit_stream_destroy(rank_stream(ranks[i])));
        ranks_destroy(ranks[i]);
        trial_destroy(&trials[i]);
    }
}

TUTTI_TEST_RANKS(Lateness, ARankThatResumesInTimeIsNotFailed, LATE)
{
    struct trial trial = trial_create(self, false);
    rank_set_timeout(self, "3s");
    pid_t stopped = pid_of(0);
    if (self->rank == 0)
        raise(SIGSTOP);
    if (self->rank == 1) {
        process_await_stop(stopped);
        sleep_us(700000);
        kill(stopped, SIGCONT);
    }
    TUTTI_ASSERT_OK(trial_run(&trial, self, MEETING));
    trial_destroy(&trial);
}

/* As after Ctrl-Z: the waiter was stopped for longer than the timeout, and wakes before its peer. */
TUTTI_TEST_RANKS(Lateness, TimeSpentStoppedDoesNotCount, EXACTLY(2), PROCESSES)
{
    struct trial trial = trial_create(self, false);
    rank_set_timeout(self, "1s");
    pid_t waiter = pid_of(0);
    if (self->rank == 1) {
        sleep_us(100000);
        task_await_sleep(waiter);
        kill(waiter, SIGSTOP);
        sleep_us(1100000);
        kill(waiter, SIGCONT);
        sleep_us(100000);
    }
    TUTTI_ASSERT_OK(trial_run(&trial, self, MEETING));
    trial_destroy(&trial);
}

/* Rank 1 waits in a collective and rank 2 in a receive; then both wait in an init. */
TUTTI_TEST_RANKS(Lateness, AWaitingRankUsesLittleOfItsCore, EXACTLY(3), PROCESSES, HOST)
{
    enum { WAIT_S = 2 };
    int value = 0;
    ncclComm_t comm;
    ncclUniqueId id = shared_id_create(self);
    for (int in_init = 0; in_init < 2; in_init++) {
        uint64_t before_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
        if (self->rank == 0)
            sleep(WAIT_S);
        if (in_init) {
            TUTTI_ASSERT_OK(ncclCommInitRank(&comm, self->ranks, id, self->rank));
        } else {
            if (self->rank != 1)
                TUTTI_ASSERT_OK(self->rank ? ncclRecv(&value, 1, ncclInt, 0, self->comm, NULL)
                                           : ncclSend(&value, 1, ncclInt, 2, self->comm, NULL));
            TUTTI_ASSERT_OK(ncclAllReduce(&value, &value, 1, ncclInt, ncclSum, self->comm, NULL));
        }
        double share = (double)(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - before_ns) / 1e9 / WAIT_S;
        TEST_INFO("the wait took %.2f%% of a core", 100 * share);
        TUTTI_ASSERT_MSG(share < 0.02, "the wait took %.1f%% of a core", 100 * share);
    }
    TUTTI_ASSERT_OK(ncclCommDestroy(comm));
}

TUTTI_TEST_RANKS(Lateness, AWaitingRankSleepsThroughOthersMessages, EXACTLY(3), PROCESSES, HOST)
{
    int goes_on = 1;
    uint64_t started_ns = tutti_now_ns();
    uint64_t before_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    while (self->rank < 2 && goes_on) {
        goes_on = tutti_now_ns() - started_ns < 2 * TUTTI_SECOND_NS;
        TUTTI_ASSERT_OK(self->rank ? ncclRecv(&goes_on, 1, ncclInt, 0, self->comm, NULL)
                                   : ncclSend(&goes_on, 1, ncclInt, 1, self->comm, NULL));
    }
    if (self->rank != 1)
        TUTTI_ASSERT_OK(self->rank ? ncclRecv(&goes_on, 1, ncclInt, 0, self->comm, NULL)
                                   : ncclSend(&goes_on, 1, ncclInt, 2, self->comm, NULL));
    uint64_t used_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - before_ns;
    TUTTI_ASSERT_MSG(self->rank < 2 || used_ns < 40 * TUTTI_MS_NS, "the wait took %.3f s",
                     (double)used_ns / 1e9);
}

TUTTI_TEST_RANKS(Lateness, AWaitThatIsOverIsNotReported, EXACTLY(2), PROCESSES, HOST)
{
    if (self->rank == 1)
        sleep_us(150000);
    TUTTI_ASSERT_OK(tutti_barrier(self->comm, NULL));
    if (self->rank == 0) {
        char *report;
        TUTTI_ASSERT_OK(tutti_process_report(getpid(), 0, &report));
        TUTTI_ASSERT_CONTAINS(report, "rank 0");
        TUTTI_ASSERT_LACKS(report, "waits for rank 1");
        free(report);
    }
    tutti_test_barrier();
}
