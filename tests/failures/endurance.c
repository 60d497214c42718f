/* Long lives leave descriptors, threads and memory flat, and sudden ends leave nothing behind. */
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "failures/holdings.h"
#include "failures/namespaces.h"
#include "failures/process.h"
#include "failures/trial.h"

#define TWO_HOSTS EXACTLY(2), PROCESSES, HOST, .isolated = true, .env = { UNCACHED_HEAP }, .timeout_s = 300

static void cycles_run(struct tutti_test_rank *self, int cycles)
{
    for (int cycle = 0; cycle < cycles; cycle++) {
        ncclComm_t comm;
        ncclUniqueId id = { { 0 } };
        ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
        config.blocking = cycle % 3 != 0;
        if (self->rank == 0)
            TUTTI_ASSERT_OK(ncclGetUniqueId(&id));
        TUTTI_ASSERT_OK(ncclBcast(&id, sizeof id, ncclChar, 0, self->comm, NULL));
        ncclResult_t result = ncclCommInitRankConfig(&comm, 2, id, self->rank, &config);
        TUTTI_ASSERT_OK(result_await(result, comm));
        int value = cycle;
        TUTTI_ASSERT_OK(ncclAllReduce(&value, &value, 1, ncclInt, ncclSum, comm, NULL));
        TUTTI_ASSERT_EQ(value, 2 * cycle);
        TUTTI_ASSERT_OK(cycle >> self->rank & 1 ? ncclCommAbort(comm) : ncclCommDestroy(comm));
    }
}

TUTTI_TEST_RANKS(Endurance, AThousandLives, TWO_HOSTS)
{
    cycles_run(self, 100);
    struct holdings before = holdings_get();
    cycles_run(self, 1000);
    holdings_check_flat(before);
}

static void many_live_run(struct tutti_test_rank *self)
{
    enum { LIVE = 64 };
    struct tutti_test_rank *ranks[LIVE];
    for (int i = 0; i < LIVE; i++)
        ranks[i] = ranks_join_again(self, NULL);
    for (int i = 0; i < LIVE; i++) {
        struct batch batch =
            batch_create(ranks[i], (struct batch_options){ .memories = HOST_MEMORIES, .streams = i % 2 });
        batch_add_each_collective(&batch, ncclInt32, i % 16 ? 3 : 70000);
        batch_run(&batch);
    }
    for (int i = 0; i < LIVE; i++)
        ranks_destroy(ranks[self->rank ? i : LIVE - 1 - i]);
}

TUTTI_TEST_RANKS(Endurance, SixtyFourLiveCommunicators, TWO_HOSTS)
{
    TUTTI_ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 256, 256 }), 0);
    many_live_run(self);
    many_live_run(self);
    struct holdings before = holdings_get();
    many_live_run(self);
    holdings_check_flat(before);
}

static void calls_run(const struct tutti_test_rank *self, int64_t calls)
{
    for (int64_t call = 0; call < calls; call += 4) {
        int64_t sum = call, copy = self->rank ? 0 : call, echo = 0;
        TUTTI_ASSERT_OK(ncclAllReduce(&sum, &sum, 1, ncclInt64, ncclSum, self->comm, NULL));
        TUTTI_ASSERT_OK(ncclBcast(&copy, 1, ncclInt64, 0, self->comm, NULL));
        TUTTI_ASSERT_OK(ncclSend(&call, 1, ncclInt64, !self->rank, self->comm, NULL));
        TUTTI_ASSERT_OK(ncclRecv(&echo, 1, ncclInt64, !self->rank, self->comm, NULL));
        TUTTI_ASSERT(sum == 2 * call && copy == call && echo == call);
    }
}

TUTTI_TEST_RANKS(Endurance, TenMillionCalls, TWO_HOSTS)
{
    calls_run(self, 400000);
    struct holdings before = holdings_get();
    calls_run(self, 10000000);
    holdings_check_flat(before);
}

TUTTI_TEST_RANKS(Endurance, CountersWrap, EXACTLY(3), PROCESSES, QUIET, .env = { "TUTTI_COUNTERS=wrapping" })
{
    struct batch batch = batch_create(self, (struct batch_options){ .skewed = true });
    for (size_t i = 0; i < 40; i++)
        batch_add_each_collective(&batch, ncclInt32, i % 2 ? i : 50000);
    batch_run(&batch);

    /* Calls are still numbered from 1. */
    struct trial trial = trial_create(self, false);
    TUTTI_ASSERT_RESULT(trial_run(&trial, self, CALL(ALL_REDUCE, Int, .count = 1 + (size_t)self->rank)),
                        ncclInvalidUsage);
    TUTTI_ASSERT_CONTAINS(ncclGetLastError(NULL), "on collective 401:");
    broken_comm_end(self, ncclInvalidUsage);
    trial_destroy(&trial);
}

/* ---- SIGKILL of all ranks ---- */

static ncclUniqueId doomed_id;
static unsigned doomed_life_us;

static void doomed_rank_run(struct tutti_test_rank *rank)
{
    death_schedule(doomed_life_us);
    struct trial trial = trial_create(rank, true);
    for (;;) {
        if (ncclCommInitRank(&rank->comm, rank->ranks, doomed_id, rank->rank) != ncclSuccess)
            continue;
        trial_run(&trial, rank, CALL(ALL_REDUCE, Int, .count = 70000));
        ncclCommDestroy(rank->comm);
    }
}

static void doomed_jobs_run(void)
{
    enum { RANKS = 3 };
    for (uint64_t turn = 0; turn < 60; turn++) {
        pid_t children[RANKS];
        for (int rank = 0; rank < RANKS; rank++) {
            doomed_life_us =
                (unsigned)(tutti_kit_random(tutti_test_seed() + turn, (uint64_t)rank) % (250U << turn % 7));
            children[rank] =
                child_start(doomed_rank_run, &(struct tutti_test_rank){ rank, RANKS, 1, -1, NULL, NULL });
        }
        for (int rank = 0; rank < RANKS; rank++)
            TUTTI_ASSERT_EQ(child_wait(children[rank]), 128 + SIGKILL);
    }
}

/* In one of its own, since other programs come and go in the machine's. */
static void dev_shm_watch(struct tutti_test_rank *unused)
{
    (void)unused;
    namespaces_enter(0);
    tmpfs_mount("/dev/shm", 0);
    int files = folder_size("/dev/shm");
    doomed_jobs_run();
    TUTTI_ASSERT_EQ(folder_size("/dev/shm"), files);
}

TUTTI_TEST_ISOLATED(Endurance, KillingEveryRankLeavesNothingInDevShm, HOST, QUIET)
{
    doomed_id = shared_id_create(self);
    TUTTI_ASSERT_EQ(child_wait(child_start(dev_shm_watch, self)), 0);
}

TUTTI_TEST_ISOLATED(Endurance, KillingEveryRankLeavesNothingBehind, HOST, QUIET)
{
    char *folder = folder_create();
    TUTTI_ASSERT(setenv("TMPDIR", folder, 1) == 0 && setenv("HOME", folder, 1) == 0 && chdir(folder) == 0);
    doomed_id = shared_id_create(self);
    doomed_jobs_run();
    folder_remove(folder);

    /* Nor the socket: the id is as good as new. */
    ncclComm_t comm;
    TUTTI_ASSERT_OK(ncclCommInitRank(&comm, 1, doomed_id, 0));
    TUTTI_ASSERT_OK(ncclCommDestroy(comm));
}
