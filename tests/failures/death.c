/* A rank is killed: the others learn of it within a second, shrink, and carry on. */
#include <pthread.h>
#include <string.h>

#include "failures/process.h"
#include "failures/trial.h"

enum moment { BEFORE_ANY_CALL, BETWEEN_CALLS, WHILE_OTHERS_WAIT, INSIDE_A_CALL };
enum { DELAY_US = 30000 };

struct death {
    enum moment moment;
    int victim;
    struct tutti_kit_call call;
    bool shared;
};

static void *die_soon(void *unused)
{
    (void)unused;
    sleep_us(DELAY_US);
    tutti_test_die();
}

static void death_run(struct tutti_test_rank *self, struct death death)
{
    struct trial trial = trial_create(self, death.shared);
    if (death.moment != BEFORE_ANY_CALL)
        TUTTI_ASSERT_OK(trial_run(&trial, self, death.call));
    tutti_test_barrier();
    pthread_t killer;
    if (self->rank == death.victim && death.moment == INSIDE_A_CALL)
        TUTTI_ASSERT_EQ(pthread_create(&killer, NULL, die_soon, NULL), 0);
    else if (self->rank == death.victim)
        death.moment == WHILE_OTHERS_WAIT ? die_soon(NULL) : tutti_test_die();
    if (death.moment <= BETWEEN_CALLS)
        tutti_test_barrier();

    /* A rank that only gives runs on for a while. */
    uint64_t started_ns = tutti_now_ns();
    ncclResult_t result;
    while ((result = trial_run(&trial, self, death.call)) == ncclSuccess)
        continue;
    TUTTI_ASSERT_RESULT(result, ncclRemoteError);
    ASSERT_WITHIN(started_ns, 1000);
    message_check_rank(death.victim, true);

    rank_shrink(self, death.victim, NCCL_SHRINK_ABORT);
    ASSERT_KIT(tutti_kit_stream_synchronize(rank_stream(self)));
    trial.calls = 0;
    TUTTI_ASSERT_OK(trial_run(&trial, self, death.call));
    comm_exercise(self);
    trial_destroy(&trial);
}

#define DEATH(name, kind, ...)                            \
    TUTTI_TEST_RANKS(Death, name, kind, PROCESSES, QUIET) \
    {                                                     \
        death_run(self, (struct death){ __VA_ARGS__ });   \
    }
#define ANY_KIND EXACTLY(3)
#define ON_THE_HOST .min_ranks = 2, HOST
#define SMALL(kind) CALL(kind, Float, .count = 2)
#define LARGE(kind) CALL(kind, Float, .count = 200000)

DEATH(BeforeAnyCall, ANY_KIND, BEFORE_ANY_CALL, 2, SMALL(ALL_REDUCE), false)
DEATH(OfRank0BetweenCalls, ANY_KIND, BETWEEN_CALLS, 0, SMALL(ALL_GATHER), false)
DEATH(WhileOthersWait, ANY_KIND, WHILE_OTHERS_WAIT, 1, LARGE(REDUCE_SCATTER), false)
DEATH(OfRank0InsideACall, ANY_KIND, INSIDE_A_CALL, 0, LARGE(ALL_REDUCE), false)
DEATH(InsideAnAllToAll, ANY_KIND, INSIDE_A_CALL, 1, LARGE(ALL_TO_ALL_V), false)
DEATH(InsideASendOrReceive, ANY_KIND, INSIDE_A_CALL, 1, LARGE(SEND_RECV), false)
DEATH(InsideSmallCalls, ON_THE_HOST, INSIDE_A_CALL, 1, SMALL(ALL_REDUCE), false)
DEATH(InsideACallOnSharedMemory, ON_THE_HOST, INSIDE_A_CALL, 0, LARGE(ALL_REDUCE), true)
DEATH(OfTheRoot, ON_THE_HOST, WHILE_OTHERS_WAIT, 0, SMALL(BROADCAST), false)
DEATH(OfAReaderOfTheRoot, ON_THE_HOST, BETWEEN_CALLS, 1, SMALL(SCATTER), false)
DEATH(OfTheRootThatTakes, ON_THE_HOST, INSIDE_A_CALL, 0, LARGE(REDUCE), false)

static void returned_run(struct tutti_test_rank *self, bool broadcasts)
{
    int value = 0;
    if (self->rank == 1)
        tutti_test_die();
    uint64_t started_ns = tutti_now_ns();
    ncclResult_t state = broadcasts ? ncclBcast(&value, 1, ncclInt, 0, self->comm, NULL)
                                    : ncclSend(&value, 1, ncclInt, 1, self->comm, NULL);
    /* The first send to another machine needs a connection. */
    TUTTI_ASSERT(state == ncclSuccess || ranks_are_apart());
    for (; state == ncclSuccess; sleep_us(1000))
        TUTTI_ASSERT_OK(ncclCommGetAsyncError(self->comm, &state));
    ASSERT_WITHIN(started_ns, 1000);
    message_check_rank(1, true);
    broken_comm_end(self, ncclRemoteError);
}

TUTTI_TEST_RANKS(Death, ShowsToARootThatHasReturned, EXACTLY(2), PROCESSES, HOST, QUIET)
{
    returned_run(self, true);
}

TUTTI_TEST_RANKS(Death, ShowsToASenderThatHasReturned, EXACTLY(2), PROCESSES, HOST, QUIET)
{
    returned_run(self, false);
}

TUTTI_TEST_RANKS(Death, ShowsToAStagedSenderThatHasReturned, EXACTLY(2), PROCESSES, GPU, QUIET,
                 .env = { "TUTTI_GPU_PATH=staged" })
{
    returned_run(self, false);
}

/* After 10 s the stream is released, and what was queued on it runs through. */
TUTTI_TEST_RANKS(Death, GivesABlockingGpuCallItsBufferBack, EXACTLY(2), PROCESSES, GPU, QUIET,
                 .variants = { "TUTTI_GPU_PATH=auto", "TUTTI_GPU_PATH=staged" })
{
    static char values[1000];
    static const char zeros[sizeof values];
    if (self->rank == 1)
        tutti_test_die();
    memset(values, 1, sizeof values);
    TUTTI_ASSERT_RESULT(ncclAllReduce(values, values, sizeof values, ncclChar, ncclSum, self->comm, NULL),
                        ncclRemoteError);
    memset(values, 0, sizeof values);
    ASSERT_KIT(tutti_kit_stream_synchronize((struct tutti_kit_stream){ NULL, true }));
    TUTTI_ASSERT_BYTES_EQ(values, zeros, sizeof values);
    broken_comm_end(self, ncclRemoteError);
}

TUTTI_TEST_RANKS(Death, ARankThatLeavesEarlyIsNamed, EXACTLY(3), QUIET)
{
    struct trial trial = trial_create(self, false);
    if (self->rank == 1) {
        TUTTI_ASSERT_OK(ncclCommDestroy(self->comm));
        self->comm = NULL;
    }
    tutti_test_barrier();
    if (self->rank != 1) {
        ASSERT_REFUSED(trial_run(&trial, self, MEETING), ncclRemoteError, "rank 1");
        broken_comm_end(self, ncclRemoteError);
    }
    tutti_test_barrier();
    trial_destroy(&trial);
}

TUTTI_TEST_RANKS(Death, AfterItsLastCallFailsNobody, EXACTLY(3), PROCESSES, HOST)
{
    struct trial trial = trial_create(self, false);
    if (self->rank == 0) {
        TUTTI_ASSERT_OK(trial_run(&trial, self, SMALL(BROADCAST)));
        tutti_test_die();
    }
    sleep_us(100000);
    TUTTI_ASSERT_OK(trial_run(&trial, self, SMALL(BROADCAST)));
    TUTTI_ASSERT_OK(ncclCommFinalize(self->comm));
    trial_destroy(&trial);
}

TUTTI_TEST_RANKS(Death, OfAnotherRankDuringTheShrink, EXACTLY(4), PROCESSES, HOST, QUIET)
{
    pid_t first_victim = pid_of(3);
    if (self->rank == 3)
        tutti_test_die();
    process_await_end(first_victim);
    if (self->rank == 0)
        die_soon(NULL);
    int failed[4] = { 3 }, count;
    ncclComm_t parent = self->comm;
    uint64_t started_ns = tutti_now_ns();
    ASSERT_REFUSED(ncclCommShrink(parent, failed, 1, &self->comm, NULL, 0), ncclRemoteError, "rank 0");
    ASSERT_WITHIN(started_ns, 1000);
    TUTTI_ASSERT_OK(tutti_comm_failed_ranks(parent, failed, &count));
    TUTTI_ASSERT(count == 2 && failed[0] == 0 && failed[1] == 3);
    TUTTI_ASSERT_OK(ncclCommShrink(parent, failed, count, &self->comm, NULL, 0));
    TUTTI_ASSERT_OK(ncclCommAbort(parent));
    rank_describe(self);
    comm_exercise(self);
}

/* ---- Forks ---- */

TUTTI_TEST_RANKS(Death, IsNotHiddenByAForkedChild, EXACTLY(2), PROCESSES, HOST, QUIET)
{
    struct trial trial = trial_create(self, false);
    if (self->rank == 0) {
        orphan_start();
        die_soon(NULL);
    }
    uint64_t started_ns = tutti_now_ns();
    ASSERT_REFUSED(trial_run(&trial, self, MEETING), ncclRemoteError, "rank 0");
    ASSERT_WITHIN(started_ns, 1000);
    broken_comm_end(self, ncclRemoteError);
    trial_destroy(&trial);
}

static void destroy_inherited(struct tutti_test_rank *rank)
{
    ASSERT_REFUSED(ncclBcast(NULL, 0, ncclInt, 0, rank->comm, NULL), ncclInvalidUsage, "forked");
    ASSERT_REFUSED(ncclCommRevoke(rank->comm, NCCL_REVOKE_DEFAULT), ncclInvalidUsage, "forked");
    TUTTI_ASSERT_OK(rank->rank ? ncclCommAbort(rank->comm) : ncclCommDestroy(rank->comm));
}

TUTTI_TEST_RANKS(Death, OfAForkedChildIsNotTheParents, EXACTLY(2), PROCESSES, HOST, QUIET)
{
    struct trial trial = trial_create(self, true);
    for (int late = 0; late < self->ranks; late++) {
        TUTTI_ASSERT_EQ(child_wait(child_start(destroy_inherited, self)), 0);
        if (self->rank == late)
            sleep_us(100000); /* long enough to be examined */
        TUTTI_ASSERT_OK(trial_run(&trial, self, LARGE(ALL_REDUCE)));
    }
    trial_destroy(&trial);
}

static void uneven_death_run(struct tutti_test_rank *self, bool gathers, int victim)
{
    const size_t ones[] = { 1, 1, 1 }, places[] = { 0, 1, 2 };
    int own = 0, all[3] = { 0 };
    tutti_test_barrier();
    if (self->rank == victim)
        die_soon(NULL);
    uint64_t started_ns = tutti_now_ns();
    ncclResult_t result = ncclSuccess;
    while (result == ncclSuccess)
        result = gathers ? tutti_gather_v(&own, 1, all, ones, places, ncclInt, 0, self->comm, NULL)
                         : tutti_scatter_v(all, ones, places, &own, 1, ncclInt, 0, self->comm, NULL);
    TUTTI_ASSERT_RESULT(result, ncclRemoteError);
    ASSERT_WITHIN(started_ns, 1000);
    message_check_rank(victim, true);
    rank_shrink(self, victim, NCCL_SHRINK_ABORT);
    comm_exercise(self);
}

TUTTI_TEST_RANKS(Death, OfAGiverInAnUnevenGather, EXACTLY(3), PROCESSES, HOST, QUIET)
{
    uneven_death_run(self, true, 1);
}

TUTTI_TEST_RANKS(Death, OfATakerInAnUnevenScatter, EXACTLY(3), PROCESSES, HOST, QUIET)
{
    uneven_death_run(self, false, 2);
}
