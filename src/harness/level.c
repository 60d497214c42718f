/* level.c: the level of a run, for its cases. */
#include "kit/level.h"

#include <pthread.h>
#include <tutti_test.h>

#include "harness/support.h"
#include "kit/data.h"

static struct tutti_level level = {
    .number = -1,
    .memory_sizes = { 2, { TUTTI_KIB, TUTTI_MIB } },
    .block_sizes = { 1, { 256 } },
    .iterations = 20,
    .warmups = 1,
    .max_memory = 1024 * TUTTI_MIB,
    .percent = 0.001,
};

static void level_read(void)
{
    if (tutti_kit_level_read(&level) != ncclSuccess)
        tutti_harness_quit("%s", tutti_kit_error());
}

const struct tutti_level *tutti_test_level(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, level_read);
    return &level;
}

struct tutti_level_list tutti_test_sizes(int buffers)
{
    struct tutti_level_list sizes;
    TUTTI_ASSERT(buffers > 0);
    TUTTI_ASSERT_MSG(tutti_kit_level_sizes(tutti_test_level(), buffers, &sizes) == ncclSuccess, "%s",
                     tutti_kit_error());
    return sizes;
}

uint64_t tutti_test_sample_count(uint64_t space)
{
    return tutti_kit_level_sample_count(tutti_test_level(), space);
}

uint64_t tutti_test_sample(uint64_t space, uint64_t index)
{
    TUTTI_ASSERT(index < tutti_test_sample_count(space));
    uint64_t start = tutti_kit_level_sample_start(&level, space, index);
    uint64_t length = tutti_kit_level_sample_start(&level, space, index + 1) - start;
    return start + tutti_kit_random(tutti_test_seed(), index) % length;
}
