#include "harness/sweep.h"

#include <stdarg.h>
#include <stdio.h>

#include "harness/support.h"

enum { EVERY_COUNT_UP_TO = 4, USUAL_MOST_RANKS = 8 };

TUTTI_PRINTF(1) static struct tutti_sweep obstructed(const char *format, ...)
{
    struct tutti_sweep sweep = { 0 };
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sweep.obstacle, sizeof sweep.obstacle, format, arguments);
    va_end(arguments);
    return sweep;
}

static struct tutti_sweep only(int ranks)
{
    return (struct tutti_sweep){ .count = 1, .placements = { { ranks, TUTTI_TEST_PROCESSES } } };
}

static bool is_power_of_two(int value)
{
    return (value & (value - 1)) == 0;
}

/* The lower of two limits, where 0 is none. */
static int tighter(int a, int b)
{
    return a && (!b || a < b) ? a : b;
}

static struct tutti_sweep plan_launched(const struct tutti_test_options *needs, unsigned layouts, int ranks)
{
    if (!(layouts & TUTTI_TEST_PROCESSES))
        return obstructed("needs its ranks in one process");
    if (ranks < needs->min_ranks)
        return obstructed("needs at least %d ranks, and the job has %d", needs->min_ranks, ranks);
    if (needs->max_ranks && ranks > needs->max_ranks)
        return obstructed("needs at most %d ranks, and the job has %d", needs->max_ranks, ranks);
    if (needs->power_of_two && !is_power_of_two(ranks))
        return obstructed("needs a power of two of ranks, and the job has %d", ranks);
    return only(ranks);
}

/* Sparse cases start from different layouts, so that between them they cover every placement. */
static unsigned first_turn(const struct tutti_test_case *test)
{
    return (unsigned)(tutti_hash_text(tutti_hash_text(0, test->suite), test->name) >> 48);
}

static struct tutti_sweep plan_local(const struct tutti_test_case *test, unsigned layouts,
                                     const struct tutti_harness_settings *settings)
{
    const struct tutti_test_options *needs = &test->options;
    unsigned layout_count = (unsigned)__builtin_popcount(layouts);
    if (layout_count == 0)
        return obstructed("UT_PROCESS_MASK and UT_MULTITHREAD allow none of its layouts");

    int least = needs->min_ranks > settings->min_ranks ? needs->min_ranks : settings->min_ranks;
    int most = tighter(needs->max_ranks, settings->max_ranks);
    if (!most)
        most = least > USUAL_MOST_RANKS ? least : USUAL_MOST_RANKS;

    struct tutti_sweep sweep =
        obstructed("needs a rank count that UT_MIN_GPUS, UT_MAX_GPUS or UT_POW2_GPUS rules out");
    unsigned turn = first_turn(test);
    for (int ranks = least ? least : 1; ranks <= tighter(most, TUTTI_MAX_RANKS); ranks++) {
        bool telling = ranks <= EVERY_COUNT_UP_TO || ranks == least || ranks == most;
        if (!is_power_of_two(ranks) && (!telling || needs->power_of_two || settings->power_of_two))
            continue;
        unsigned chosen = turn++ % layout_count, seen = 0;
        for (unsigned layout = 1; layout <= layouts; layout *= 2)
            if (layouts & layout && (seen++ == chosen || !needs->sparse))
                sweep.placements[sweep.count++] = (struct tutti_placement){ ranks, layout };
    }
    return sweep;
}

struct tutti_sweep tutti_sweep_plan(const struct tutti_test_case *test,
                                    const struct tutti_harness_settings *settings,
                                    const struct tutti_world *world)
{
    const struct tutti_test_options *needs = &test->options;
    if (world->nodes < needs->min_nodes)
        return obstructed("needs at least %d nodes, and the job has %d", needs->min_nodes, world->nodes);
    if (needs->max_nodes && world->nodes > needs->max_nodes)
        return obstructed("needs at most %d nodes, and the job has %d", needs->max_nodes, world->nodes);
    if (!test->has_ranks)
        return only(world->ranks);

    unsigned layouts = needs->layouts ? needs->layouts : TUTTI_TEST_PROCESSES | TUTTI_TEST_THREADS;
    if (world->comm)
        return plan_launched(needs, layouts, world->ranks);
    return plan_local(test, layouts & settings->layouts, settings);
}

int tutti_sweep_most_in_process(const struct tutti_test_case *test, const struct tutti_sweep *sweep)
{
    int most = test->has_ranks ? 1 : TUTTI_MAX_RANKS;
    for (int i = 0; i < sweep->count; i++)
        if (sweep->placements[i].layout != TUTTI_TEST_PROCESSES && sweep->placements[i].ranks > most)
            most = sweep->placements[i].ranks;
    return most;
}
