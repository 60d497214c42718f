/* Folds that threads share, against the same folds on one. */
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "exec/host/gang.h"
#include "kit/data.h"
#include "support/check.h"

enum { MOST_OPERANDS = 5, MOST_BYTES = 1 << 20 };

static int threads_left;

/* In place of the library's, so that threads can run out. */
ncclResult_t tutti_thread_start(pthread_t *thread, const char *name, void *(*body)(void *), void *argument)
{
    (void)name;
    return threads_left-- > 0 && pthread_create(thread, NULL, body, argument) == 0 ? ncclSuccess
                                                                                   : ncclSystemError;
}

static void fold_check(struct tutti_gang *gang, uint64_t seed, uint64_t *inputs, char *shared, char *alone)
{
    const struct tutti_fold_kernels *kernels = tutti_fold_kernels_get(tutti_cpu_path_best());
    tutti_fold_fn kernel = kernels->reduce[ncclUint64][TUTTI_OP_SUM];
    const void *sources[MOST_OPERANDS];
    void *dests[MOST_OPERANDS];
    struct tutti_fold fold = { sources,
                               dests,
                               seed & 1 ? sources : NULL,
                               .bytes = tutti_kit_random(seed, 0) % MOST_BYTES & -sizeof *inputs,
                               .source_count = 1 + (int)(tutti_kit_random(seed, 1) % MOST_OPERANDS),
                               .dest_count = 1 + (int)(tutti_kit_random(seed, 2) % MOST_OPERANDS) };
    for (size_t i = 0; i < MOST_OPERANDS; i++)
        sources[i] = inputs + i, dests[i] = alone + i * MOST_BYTES;
    kernel(&fold);
    for (size_t i = 0; i < MOST_OPERANDS; i++)
        dests[i] = shared + i * MOST_BYTES;
    const struct tutti_packer *sharer = tutti_gang_hire(gang, kernel);
    sharer->run(sharer, &fold);
    TUTTI_ASSERT_BYTES_EQ(shared, alone, (size_t)MOST_OPERANDS * MOST_BYTES);
}

TUTTI_TEST(Gang, GivesTheResultOfOneThread)
{
    size_t words = MOST_BYTES / sizeof(uint64_t) + MOST_OPERANDS;
    uint64_t *inputs = memory_allocate(words, sizeof *inputs);
    char *shared = memory_allocate(MOST_OPERANDS, MOST_BYTES),
         *alone = memory_allocate(MOST_OPERANDS, MOST_BYTES);
    for (size_t i = 0; i < words; i++)
        inputs[i] = tutti_kit_random(tutti_test_seed(), i);
    for (int threads = 0; threads < 4; threads++) {
        struct tutti_gang *gang = tutti_gang_create(4);
        TUTTI_ASSERT(gang);
        threads_left = threads;
        for (uint64_t i = 0; i < 20; i++)
            fold_check(gang, tutti_kit_random(tutti_test_seed() + (uint64_t)threads, i), inputs, shared,
                       alone);
        tutti_gang_destroy(gang);
    }
    free(inputs), free(shared), free(alone);
}
