/* Every plan gives the right result and never deadlocks, however the ranks' work interleaves. */
#include "kit/data.h"
#include "support/check.h"
#include "unit/plan_simulator.h"

static bool can_be_direct(struct simulated_call call)
{
    return call.kind <= TUTTI_ALL_TO_ALL && !(call.kind == TUTTI_ALL_TO_ALL && call.in_place);
}

static struct simulated_call random_call(uint64_t seed, int ranks, size_t most_words)
{
    struct simulated_call call = { .kind = (enum tutti_kind)(tutti_kit_random(seed, 0) % SIMULATED_KINDS),
                                   .root = (int)(tutti_kit_random(seed, 1) % (uint64_t)ranks),
                                   .in_place = tutti_kit_random(seed, 2) % 2 };
    call.words = 1 + (tutti_kit_random(seed, 3) % most_words >> tutti_kit_random(seed, 4) % 16);
    call.direct = can_be_direct(call) && tutti_kit_random(seed, 5) % 5 == 0;
    return call;
}

TUTTI_TEST(Plans, RandomSequences)
{
    enum { CALLS = 24 };
    for (uint64_t trial = 0; trial < 72; trial++) {
        uint64_t seed = tutti_kit_random(tutti_test_seed(), trial);
        int ranks = 1 + (int)trial / 2 % 12;
        struct simulated_call calls[CALLS];
        for (uint64_t i = 0; i < CALLS; i++)
            calls[i] = random_call(tutti_kit_random(seed, i), ranks, 800000 / (size_t)(ranks * ranks + 3));
        TUTTI_ASSERT_EQ(simulation_run((struct simulation){ ranks, trial % 2, calls, CALLS, seed, false }),
                        SIMULATION_RIGHT);
    }
}

/* Enough rounds to come back to every cell, and to wrap the outboxes. */
TUTTI_TEST(Plans, EachCollectiveOverManyRounds)
{
    for (int trial = 0; trial < 4 * SIMULATED_KINDS; trial++) {
        struct simulated_call call = { (enum tutti_kind)(trial / 4), 290001, .root = 1,
                                       .in_place = trial & 1 };
        struct simulation simulation = { 3, trial & 2, &call, 1, tutti_test_seed() + (uint64_t)trial, false };
        TUTTI_ASSERT_EQ(simulation_run(simulation), SIMULATION_RIGHT);
    }
}

TUTTI_TEST(Plans, RanksThatOnlySendRunFarAhead)
{
    enum { CALLS = 3000 };
    static const enum tutti_kind one_way[] = { TUTTI_BROADCAST, TUTTI_SCATTER, TUTTI_GATHER, TUTTI_REDUCE,
                                               TUTTI_SCAN };
    static struct simulated_call calls[CALLS];
    for (int ranks = 2; ranks <= 4; ranks++) {
        for (size_t i = 0; i < CALLS; i++)
            calls[i] =
                (struct simulated_call){ one_way[i / 400 % 5], i % 5 ? 1 + i % 3 : i, .root = i > 2000 };
        TUTTI_ASSERT_EQ(simulation_run((struct simulation){ ranks, false, calls, CALLS, 1, false }),
                        SIMULATION_RIGHT);
    }
}

TUTTI_TEST(Plans, TheMostRanks)
{
    struct simulated_call calls[SIMULATED_KINDS + 1] = { [SIMULATED_KINDS] = { TUTTI_REDUCE, 40,
                                                                               .root = 7 } };
    for (enum tutti_kind kind = 0; (int)kind < SIMULATED_KINDS; kind++)
        calls[kind] = (struct simulated_call){ kind, kind == TUTTI_ALL_REDUCE_BIAS ? 9 : 1, .root = 1000 };
    struct simulation simulation = { TUTTI_MAX_RANKS, false, calls, TUTTI_COUNT_OF(calls), 1, false };
    TUTTI_ASSERT_EQ(simulation_run(simulation), SIMULATION_RIGHT);
}

TUTTI_TEST(Plans, TheSimulatorFindsFaults)
{
    struct simulated_call call = { TUTTI_ALL_TO_ALL, 5, .in_place = true };
    struct simulation simulation = { 3, false, &call, 1, 1, .last_rank_skips = true };
    TUTTI_ASSERT_EQ(simulation_run(simulation), SIMULATION_DEADLOCK);
    simulation.last_rank_skips = false;
    TUTTI_ASSERT_EQ(simulation_run(simulation), SIMULATION_RIGHT);
    call.direct = true;
    TUTTI_ASSERT_EQ(simulation_run(simulation), SIMULATION_WRONG);
}
