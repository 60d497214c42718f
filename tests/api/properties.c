/* Random calls in random settings, against the reference. TUTTI_TEST_SEED chooses others. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "support/batch.h"

#define EITHER_CORES .variants = { "TUTTI_CORES=dedicated", "TUTTI_CORES=shared" }

static uint64_t seed_for(const struct tutti_test_rank *self, uint64_t purpose)
{
    return tutti_kit_random(tutti_kit_random(tutti_test_seed(), purpose), (uint64_t)self->ranks);
}

static void random_batch_run(struct tutti_test_rank *self, struct batch_options options, uint64_t seed,
                             int calls, int most_bits)
{
    struct batch batch = batch_create(self, options);
    for (int i = 0; i < calls; i++)
        batch_add_random(&batch, tutti_kit_random(seed, (uint64_t)i), most_bits);
    batch_run(&batch);
}

static struct batch_options random_options(uint64_t seed)
{
    static const unsigned memories[] = { 0, MEMORY_BIT(TUTTI_KIT_MEM_ALLOC), HOST_MEMORIES, ALL_MEMORIES };
    static const int group_sizes[] = { 0, 0, 1, 2, 5, INT_MAX };
    return (struct batch_options){
        .memories = memories[tutti_kit_random(seed, 0) % TUTTI_COUNT_OF(memories)],
        .misaligned = tutti_kit_random(seed, 1) % 4,
        .registered = tutti_kit_random(seed, 2) % 4 == 0,
        .stored_scalars = tutti_kit_random(seed, 3) % 2,
        .group_size = group_sizes[tutti_kit_random(seed, 4) % TUTTI_COUNT_OF(group_sizes)],
        .streams = (int)(tutti_kit_random(seed, 5) % 3),
    };
}

static void random_batches_run(struct tutti_test_rank *self, uint64_t seed, uint64_t batches)
{
    for (uint64_t i = 0; i < batches; i++)
        random_batch_run(self, random_options(tutti_kit_random(~seed, i)), tutti_kit_random(seed, i), 12, 20);
}

TUTTI_TEST_RANKS(Properties, RandomBatches, SWEEP)
{
    random_batches_run(self, seed_for(self, (uint64_t)self->driven), 10);
}

TUTTI_TEST_RANKS(Properties, RandomBatchesWithEitherCores, .min_ranks = 2, .max_ranks = 5, HOST, EITHER_CORES)
{
    random_batches_run(self, seed_for(self, 100), 6);
}

static void *spin_until(void *is_over)
{
    while (!*(atomic_bool *)is_over)
        continue;
    return NULL;
}

/* Waiters then sleep at once, and depend on every ring of the doorbell. */
TUTTI_TEST_RANKS(Properties, RandomBatchesBesideBusyThreads, EXACTLY(3), .layouts = TUTTI_TEST_PROCESSES,
                 HOST)
{
    atomic_bool *is_over = calloc(1, sizeof *is_over);
    pthread_t busy;
    TUTTI_ASSERT(is_over && pthread_create(&busy, NULL, spin_until, is_over) == 0);
    random_batch_run(self, (struct batch_options){ .misaligned = true }, seed_for(self, 105), 200, 16);
    *is_over = true;
    pthread_join(busy, NULL);
    free((void *)is_over);
}

TUTTI_TEST_RANKS(Properties, RandomGraphs, SPARSE, GPU)
{
    struct batch_options options = { .memories = ALL_MEMORIES, .misaligned = true, .graph = true };
    random_batch_run(self, options, seed_for(self, 101), 24, 20);
}

/* Ranks that run far ahead of each other wrap every ring and counter, and put waiters to sleep. */
TUTTI_TEST_RANKS(LongRuns, MixedCollectives, .min_ranks = 2)
{
    struct batch_options options = { .misaligned = true, .skewed = true };
    random_batch_run(self, options, seed_for(self, 102), 500, 13);
}

TUTTI_TEST_RANKS(LongRuns, MixedMemoriesWithEitherCores, .min_ranks = 2, .max_ranks = 4,
                 .layouts = TUTTI_TEST_PROCESSES, HOST, EITHER_CORES)
{
    struct batch_options options = { .memories = HOST_MEMORIES, .skewed = true };
    random_batch_run(self, options, seed_for(self, 103), 400, 17);
}

/* In these a rank that only gives need not wait, so it can lap those that take. */
TUTTI_TEST_RANKS(LongRuns, OneWayCalls, .min_ranks = 2, .sparse = true)
{
    static const enum tutti_kit_collective one_way[] = { TUTTI_KIT_BROADCAST, TUTTI_KIT_SCATTER,
                                                         TUTTI_KIT_REDUCE, TUTTI_KIT_GATHER };
    struct batch batch = batch_create(self, (struct batch_options){ .skewed = true });
    for (size_t i = 0; i < 1200; i++)
        batch_add(&batch, (struct tutti_kit_call){ one_way[i / 300], ncclInt32, .count = i % 7 ? i % 5 : i,
                                                   .root = (int)(i / 200) });
    batch_run(&batch);
}

TUTTI_TEST_RANKS(LongRuns, OneWayUnevenCalls, EXACTLY(4), .layouts = TUTTI_TEST_PROCESSES, HOST)
{
    const size_t ones[] = { 1, 1, 1, 1 }, places[] = { 3, 2, 1, 0 };
    for (int i = 0; i < 800; i++) {
        int root = i / 200, own = 10 * i + self->rank, all[4] = { 0 };
        bool gathers = i / 100 % 2;
        for (int rank = 0; rank < 4 && !gathers; rank++)
            all[places[rank]] = 10 * i + rank, own = -1;
        if (i % 100 == 0 && self->rank == (gathers ? root : 3 - root))
            sleep_us(3000);
        TUTTI_ASSERT_OK(gathers
                            ? tutti_gather_v(&own, 1, all, ones, places, ncclInt, root, self->comm, NULL)
                            : tutti_scatter_v(all, ones, places, &own, 1, ncclInt, root, self->comm, NULL));
        TUTTI_ASSERT_EQ(own, 10 * i + self->rank);
        for (int rank = 0; rank < 4 && self->rank == root; rank++)
            TUTTI_ASSERT_EQ(all[places[rank]], 10 * i + rank);
    }
}

/* Each even rank sends to the next. One message in `rarity` may be long, and more so towards the end. */
static void bursts_run(struct tutti_test_rank *self, uint64_t messages, uint64_t rarity, size_t most_words)
{
    uint64_t *words = memory_allocate(most_words, sizeof *words);
    bool sends = self->rank % 2 == 0;
    for (uint64_t i = 0; i < messages; i++) {
        uint64_t random = tutti_kit_random(seed_for(self, 105 + (uint64_t)self->rank / 2), i);
        size_t count = (random >> 32) % (random % rarity ? 16 : most_words * (i + 1) / messages);
        for (size_t word = 0; word < count; word++)
            words[word] = sends ? random + word : 0;
        if (random % 401 == (uint64_t)self->rank)
            sleep_us(200);
        TUTTI_ASSERT_OK(sends ? ncclSend(words, count, ncclUint64, self->rank + 1, self->comm, NULL)
                              : ncclRecv(words, count, ncclUint64, self->rank - 1, self->comm, NULL));
        for (size_t word = 0; word < count; word++)
            TUTTI_ASSERT_EQ(words[word], random + word);
    }
    free(words);
}

/* An empty ring starts over, and one that is not goes on. Mostly short messages come to both at every place.
 */
TUTTI_TEST_RANKS(LongRuns, BurstsOfSends, EXACTLY(2), .layouts = TUTTI_TEST_PROCESSES, HOST)
{
    bursts_run(self, 20000, 200, 40000);
}

/* With this many ranks a ring starts short, and grows while earlier messages are still in it. */
TUTTI_TEST_RANKS(LongRuns, SendsThatGrow, EXACTLY(8), .layouts = TUTTI_TEST_PROCESSES, HOST, EITHER_CORES)
{
    bursts_run(self, 300, 3, 150000);
}

TUTTI_TEST_RANKS(LongRuns, Sends, .min_ranks = 2, .sparse = true)
{
    struct batch batch = batch_create(self, (struct batch_options){ .misaligned = true, .skewed = true });
    for (uint64_t i = 0; i < 400; i++) {
        uint64_t random = tutti_kit_random(seed_for(self, 104), i);
        batch_add(&batch, (struct tutti_kit_call){ TUTTI_KIT_SEND_RECV, ncclUint8, .root = (int)(i / 50),
                                                   .count = (random >> 32) % ((size_t)1 << random % 18) });
    }
    batch_run(&batch);
}
