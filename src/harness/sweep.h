/* sweep.h: the rank counts and layouts that a case runs with. */
#ifndef TUTTI_HARNESS_SWEEP_H
#define TUTTI_HARNESS_SWEEP_H

#include <tutti_test.h>

#include "harness/settings.h"
#include "harness/world.h"

struct tutti_placement {
    int ranks;
    unsigned layout;
};

struct tutti_sweep {
    int count;
    struct tutti_placement placements[48];
    char obstacle[128]; /* why there are none */
};

struct tutti_sweep tutti_sweep_plan(const struct tutti_test_case *test,
                                    const struct tutti_harness_settings *settings,
                                    const struct tutti_world *world);

/* The most ranks that one process holds. A case with no communicator may make any number. */
int tutti_sweep_most_in_process(const struct tutti_test_case *test, const struct tutti_sweep *sweep);

#endif
