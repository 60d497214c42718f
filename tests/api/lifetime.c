/* Creating, splitting, finalizing and destroying communicators. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/batch.h"
#include "support/comms.h"

TUTTI_TEST(Lifetime, EveryIdIsNew)
{
    ncclUniqueId ids[20];
    for (size_t i = 0; i < TUTTI_COUNT_OF(ids); i++) {
        TUTTI_ASSERT_OK(ncclGetUniqueId(&ids[i]));
        for (size_t earlier = 0; earlier < i; earlier++)
            TUTTI_ASSERT(memcmp(&ids[earlier], &ids[i], sizeof *ids) != 0);
    }
}

TUTTI_TEST_RANKS(Lifetime, RanksMayJoinInAnyOrder, .min_ranks = 2, .max_ranks = 4, .sparse = true)
{
    struct tutti_test_rank late = *self;
    late.rank = self->ranks - 1 - self->rank;
    ncclUniqueId id = shared_id_create(self);
    sleep_us(3000 * (unsigned)self->rank);
    TUTTI_ASSERT_OK(ncclCommInitRank(&late.comm, late.ranks, id, late.rank));
    comm_exercise(&late);
    TUTTI_ASSERT_OK(ncclCommDestroy(late.comm));
}

/* Callers built for other versions of NCCL pass structs of other lengths. */
TUTTI_TEST_RANKS(Lifetime, ConfigsOfOtherVersions, EXACTLY(1), .layouts = TUTTI_TEST_PROCESSES)
{
    static const struct {
        size_t bytes;
        unsigned version;
    } versions[] = { { 24, 21400 }, { 48, 21800 }, { 72, 22707 }, { 120, 23203 } };
    for (size_t i = 0; i < TUTTI_COUNT_OF(versions); i++) {
        ncclConfig_t known = NCCL_CONFIG_INITIALIZER;
        known.size = versions[i].bytes;
        known.version = versions[i].version;
        void *config = memory_allocate(versions[i].bytes, 1);
        memcpy(config, &known, tutti_min(sizeof known, versions[i].bytes));
        struct tutti_test_rank *ranks = ranks_join_again(self, config);
        free(config);
        comm_exercise(ranks);
        ranks_destroy(ranks);
    }
}

static struct split_choice pairs_reversed(int rank, int ranks)
{
    (void)ranks;
    return (struct split_choice){ INT_MAX, -(rank / 2) };
}

static struct split_choice halves(int rank, int ranks)
{
    return (struct split_choice){ rank < ranks / 2, 0 };
}

TUTTI_TEST_RANKS(Lifetime, SplitOrdersByKeyAndThenByRank, .min_ranks = 4, .power_of_two = true, SPARSE)
{
    struct tutti_test_rank *split = ranks_split(self, pairs_reversed);
    for (int i = 0; i < self->driven; i++)
        TUTTI_ASSERT_EQ(split[i].rank, (self->ranks - 1 - self[i].rank) ^ 1);
    comm_exercise(split);
    ranks_destroy(split);
}

TUTTI_TEST_RANKS(Lifetime, ASplitOutlivesItsParent, .min_ranks = 4, .sparse = true)
{
    struct tutti_test_rank *half = ranks_split(self, halves);
    struct tutti_test_rank *quarter = ranks_split(half, halves);
    TUTTI_ASSERT_OK(ncclCommDestroy(self->comm));
    self->comm = NULL;
    comm_exercise(half);
    ranks_destroy(half);
    comm_exercise(quarter);
    ranks_destroy(quarter);
}

/* Each rank is gone before the next one begins to leave. */
TUTTI_TEST_RANKS(Lifetime, RanksLeaveOneByOne, .min_ranks = 2, .sparse = true)
{
    comm_exercise(self);
    int first = (int)(tutti_test_seed() % (uint64_t)self->ranks);
    for (int turn = 0; turn < self->ranks; turn++) {
        if ((first + turn) % self->ranks == self->rank) {
            if (turn % 2)
                TUTTI_ASSERT_OK(ncclCommFinalize(self->comm));
            TUTTI_ASSERT_OK(ncclCommDestroy(self->comm));
            self->comm = NULL;
        }
        tutti_test_barrier();
    }
}

TUTTI_TEST_RANKS(Lifetime, CommunicatorsAreDestroyedInAnyOrder, .min_ranks = 2, .max_ranks = 4,
                 .sparse = true)
{
    struct tutti_test_rank *comms[2] = { ranks_join_again(self, NULL), ranks_join_again(self, NULL) };
    comm_exercise(comms[0]);
    comm_exercise(comms[1]);
    ranks_destroy(comms[self->rank % 2]);
    ranks_destroy(comms[1 - self->rank % 2]);
}

/* The root is done at once, and leaves while the others have yet to ask for its data. */
TUTTI_TEST_RANKS(Lifetime, ARootMayLeaveEarly, .min_ranks = 2, .sparse = true, HOST)
{
    int value = self->rank + 42;
    sleep_us(self->rank ? 20000 : 0);
    TUTTI_ASSERT_OK(ncclBcast(&value, 1, ncclInt, 0, self->comm, NULL));
    TUTTI_ASSERT_EQ(value, 42);
    TUTTI_ASSERT_OK(ncclCommDestroy(self->comm));
    self->comm = NULL;
}

/* Nothing but `end` waits for the queued call. */
static void queued_call_end(struct tutti_test_rank *self, ncclResult_t (*end)(ncclComm_t comm))
{
    int value = 1;
    struct tutti_kit_stream stream;
    ASSERT_KIT(tutti_kit_stream_create(&stream, rank_is_gpu(self)));
    struct tutti_kit_buffer buffer = rank_buffer_create(self, &value, sizeof value);
    stream_delay(stream);
    TUTTI_ASSERT_OK(ncclAllReduce(buffer.data, buffer.data, 1, ncclInt, ncclSum, self->comm, stream.handle));
    TUTTI_ASSERT_OK(end(self->comm));
    rank_buffer_collect(self, &buffer, &value);
    TUTTI_ASSERT_EQ(value, self->ranks);
    ASSERT_KIT(tutti_kit_stream_destroy(stream));
}

TUTTI_TEST_RANKS(Lifetime, DestroyWaitsForQueuedCalls, EXACTLY(2))
{
    queued_call_end(self, ncclCommDestroy);
    self->comm = NULL;
}

TUTTI_TEST_RANKS(Lifetime, FinalizeWaitsAndThenRefusesCalls, EXACTLY(2), QUIET)
{
    queued_call_end(self, ncclCommFinalize);
    int value = 0;
    TUTTI_ASSERT_RESULT(ncclAllReduce(&value, &value, 1, ncclInt, ncclSum, self->comm, self->stream),
                        ncclInvalidUsage);
}

TUTTI_TEST_RANKS(Lifetime, AbortCancelsACallThatCannotFinish, EXACTLY(2), QUIET)
{
    int value = 0;
    struct tutti_kit_stream stream;
    ASSERT_KIT(tutti_kit_stream_create(&stream, rank_is_gpu(self)));
    struct tutti_kit_buffer buffer = rank_buffer_create(self, &value, sizeof value);
    if (self->rank == 0) {
        TUTTI_ASSERT_OK(
            ncclAllReduce(buffer.data, buffer.data, 1, ncclInt, ncclSum, self->comm, stream.handle));
        sleep_us(5000);
        TUTTI_ASSERT_OK(ncclCommAbort(self->comm));
        /* A host stream reports the cancelled call. A CUDA stream is just released. */
        TUTTI_ASSERT_EQ(tutti_kit_stream_synchronize(stream) == ncclSuccess, rank_is_gpu(self));
    }
    tutti_test_barrier();
    if (self->rank == 1)
        TUTTI_ASSERT_OK(ncclCommAbort(self->comm));
    self->comm = NULL;
    rank_buffer_collect(self, &buffer, &value);
    ASSERT_KIT(tutti_kit_stream_destroy(stream));
}

/* A daemon may have closed them, and still print. */
TUTTI_TEST_ISOLATED(Lifetime, NothingTakesAClosedStandardStream, HOST)
{
    ncclUniqueId unused, id;
    ncclComm_t comm;
    (void)self;
    close(STDIN_FILENO);
    TUTTI_ASSERT_OK(ncclGetUniqueId(&unused));
    TUTTI_ASSERT_OK(ncclGetUniqueId(&id));
    TUTTI_ASSERT_OK(ncclCommInitRank(&comm, 1, id, 0));
    TUTTI_ASSERT_EQ(fcntl(STDIN_FILENO, F_GETFD), -1);
    TUTTI_ASSERT_OK(ncclCommDestroy(comm));
}
