/* machines.h: which ranks are on which machine.
 *
 * Machines are listed by their lowest ranks, and a reduction's tree halves that list. Plans number them so
 * that the tree's halves are the even and the odd ones, and so on down. */
#ifndef TUTTI_PLAN_MACHINES_H
#define TUTTI_PLAN_MACHINES_H

#include <stdbool.h>

struct tutti_machines {
    int ranks, count;
    int most_ranks; /* on any one */
    int crossings;  /* ranks whose predecessors are on other machines */
    int *of_rank;
    /* The ranks, machine by machine and rising within each; where each machine's start, and the last one's
     * end; and each rank's index. */
    int *roster, *starts, *places;
};

/* `listed` gives each rank's machine by its index in the list. Returns false if memory runs out. */
bool tutti_machines_init(struct tutti_machines *machines, const int *listed, int ranks);
void tutti_machines_free(struct tutti_machines *machines);

static inline int tutti_machine_size(const struct tutti_machines *machines, int machine)
{
    return machines->starts[machine + 1] - machines->starts[machine];
}

#endif
