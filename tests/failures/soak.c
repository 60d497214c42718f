/* A job that keeps gaining a rank and losing it at a random moment, amid random operations, groups, sizes
 * and delays. TUTTI_TEST_SOAK_SECONDS sets how long. */
#include <signal.h>
#include <stdlib.h>

#include "failures/holdings.h"
#include "failures/process.h"
#include "failures/trial.h"

enum { MOST_GROUPED = 3, WARM_EPOCHS = 24 };

/* What all ranks of an epoch share. The newcomer inherits it by fork. */
static struct {
    uint64_t seed;
    ncclUniqueId id;
} epoch;

static uint64_t draw(uint64_t purpose, uint64_t below)
{
    return tutti_kit_random(epoch.seed, purpose) % below;
}

static ncclResult_t round_run(struct tutti_test_rank *rank, struct trial *trials, uint64_t seed)
{
    int count = 1 + (int)(seed % MOST_GROUPED);
    struct batch list = batch_create(rank, (struct batch_options){ 0 });
    for (int i = 0; i < count; i++)
        batch_add_random(&list, tutti_kit_random(seed, (uint64_t)i), seed >> 8 & 7 ? 13 : 21);
    for (int i = 0; i < list.count; i++)
        trial_prepare(&trials[i], rank, list.calls[i]);
    free(list.calls);
    free(list.machines);

    uint64_t own = tutti_kit_random(seed, 100 + (uint64_t)rank->rank);
    if (own % 16 == 0)
        sleep_us(20U << (own >> 61));
    bool grouped = own >> 8 & 1;
    ncclResult_t result = grouped ? ncclGroupStart() : ncclSuccess;
    for (int i = 0; i < list.count && result == ncclSuccess; i++)
        result = trial_issue(&trials[i], rank);
    ncclResult_t ended = grouped ? ncclGroupEnd() : ncclSuccess, awaited = rank_await(rank);
    result = result != ncclSuccess ? result : ended != ncclSuccess ? ended : awaited;
    for (int i = 0; i < list.count && result == ncclSuccess; i++)
        trial_check(&trials[i], rank);
    return result;
}

/* Runs `rounds`, or until a failure. */
static ncclResult_t rounds_run(struct tutti_test_rank *rank, uint64_t rounds)
{
    struct trial trials[MOST_GROUPED];
    for (uint64_t i = 0; i < MOST_GROUPED; i++)
        trials[i] = trial_create(rank, draw(10 + i, 2) || draw(20 + (uint64_t)rank->rank, 4) == 0);
    if (draw(40 + (uint64_t)rank->rank, 3) == 0)
        TUTTI_ASSERT_OK(tutti_stream_create(&rank->stream));
    ncclResult_t result = ncclSuccess;
    for (uint64_t round = 0; round < rounds && result == ncclSuccess; round++)
        result = round_run(rank, trials, tutti_kit_random(~epoch.seed + (uint64_t)rank->ranks, round));
    ASSERT_KIT(tutti_kit_stream_destroy(rank_stream(rank)));
    rank->stream = NULL;
    for (int i = 0; i < MOST_GROUPED; i++)
        trial_destroy(&trials[i]);
    return result;
}

/* Gives the newcomer, which is the last rank, any number at all. */
static void ranks_rotate(struct tutti_test_rank *rank)
{
    ncclComm_t grown = rank->comm;
    rank_describe(rank);
    int order = (rank->rank + 1 + (int)draw(1, (uint64_t)rank->ranks)) % rank->ranks;
    TUTTI_ASSERT_OK(ncclCommSplit(grown, 0, order, &rank->comm, NULL));
    TUTTI_ASSERT_OK(ncclCommDestroy(grown));
    rank_describe(rank);
}

static void newcomer_run(struct tutti_test_rank *rank)
{
    TUTTI_ASSERT_OK(ncclCommGrow(NULL, rank->ranks + 1, &epoch.id, rank->ranks, &rank->comm, NULL));
    ranks_rotate(rank);
    death_schedule((unsigned)draw(2, 1000U << draw(3, 9)));
    TUTTI_ASSERT_OK(rounds_run(rank, UINT64_MAX));
}

static void epoch_run(struct tutti_test_rank *self)
{
    ncclComm_t small = self->comm;
    TUTTI_ASSERT_OK(ncclCommGetUniqueId(small, &epoch.id));
    other_threads_await_sleep();
    pid_t newcomer = self->rank == 0 ? child_start(newcomer_run, self) : 0;
    TUTTI_ASSERT_OK(ncclCommGrow(small, self->ranks + 1, newcomer ? &epoch.id : NULL, -1, &self->comm, NULL));
    TUTTI_ASSERT_OK(ncclCommDestroy(small));
    ranks_rotate(self);

    int victim = (int)draw(1, (uint64_t)self->ranks);
    ASSERT_REFUSED(rounds_run(self, UINT64_MAX), ncclRemoteError, "killed");
    message_check_rank(victim, true);
    rank_shrink(self, victim, (int)draw(4, 2));
    TUTTI_ASSERT_OK(rounds_run(self, 8));
    TUTTI_ASSERT(!newcomer || child_wait(newcomer) == 128 + SIGKILL);
}

static void epochs_run(struct tutti_test_rank *self, uint64_t *number)
{
    tutti_test_note("epoch %llu", (unsigned long long)++*number);
    epoch.seed = tutti_kit_random(tutti_test_seed() + (uint64_t)self->ranks, *number);
    epoch_run(self);
}

static bool all_have_time(const struct tutti_test_rank *self, uint64_t end_ns)
{
    char has_time = (char)(tutti_now_ns() < end_ns);
    TUTTI_ASSERT_OK(ncclAllReduce(&has_time, &has_time, 1, ncclChar, ncclMin, self->comm, NULL));
    return has_time;
}

/* At the same point of an epoch, with a communicator that has touched no staging memory. */
static void comm_renew(struct tutti_test_rank *self)
{
    ncclComm_t used = self->comm;
    TUTTI_ASSERT_OK(ncclCommShrink(used, NULL, 0, &self->comm, NULL, NCCL_SHRINK_DEFAULT));
    TUTTI_ASSERT_OK(ncclCommDestroy(used));
}

/* The time is shared among the three rank counts. */
TUTTI_TEST_RANKS(Soak, RandomCallsAndKills, .min_ranks = 1, .max_ranks = 3, PROCESSES, HOST, QUIET,
                 .isolated = true, .env = { "TUTTI_TIMEOUT=30s", "NCCL_DEBUG=NONE", UNCACHED_HEAP },
                 .timeout_s = 200)
{
    const char *seconds = getenv("TUTTI_TEST_SOAK_SECONDS");
    uint64_t end_ns = tutti_now_ns() + strtoull(seconds ? seconds : "9", NULL, 10) * TUTTI_SECOND_NS / 3;
    uint64_t number = 0;
    while (number < WARM_EPOCHS)
        epochs_run(self, &number);
    comm_renew(self);
    struct holdings before = holdings_get();
    do
        epochs_run(self, &number);
    while (all_have_time(self, end_ns));
    comm_renew(self);
    holdings_check_flat(before);
    TEST_INFO("%llu epochs", (unsigned long long)number);
}
