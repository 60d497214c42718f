/* plan_simulator.h: runs every rank's schedules on one thread, in a seeded order, with no real team.
 *
 * Elements are 64-bit hashes and a reduction chains them, so a result is right only if it has the right
 * sources in the right order. Other ranks run in the middle of a move, as they would on other cores. */
#ifndef TESTS_UNIT_PLAN_SIMULATOR_H
#define TESTS_UNIT_PLAN_SIMULATOR_H

#include "plan/schedule.h"

/* The kinds from here on have no moves. */
enum { SIMULATED_KINDS = TUTTI_BARRIER };

struct simulated_call {
    enum tutti_kind kind;
    size_t words; /* in a block; if they are listed, the most */
    int root;
    bool in_place, direct;
};

struct simulation {
    int ranks;
    bool crowded;
    const struct simulated_call *calls;
    int call_count;
    uint64_t seed;
    bool last_rank_skips; /* the first call: a fault, to show that one is found */
};

enum simulation_outcome { SIMULATION_RIGHT, SIMULATION_WRONG, SIMULATION_DEADLOCK };

/* After a wrong result, the test's note names the call. */
enum simulation_outcome simulation_run(struct simulation simulation);

#endif
