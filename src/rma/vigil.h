/* vigil.h: ending one-sided waits that cannot end by themselves, after a fault or a failure.
 *
 * Waiters, which may be kernels, only report that they wait and look at the port's failure. */
#ifndef TUTTI_RMA_VIGIL_H
#define TUTTI_RMA_VIGIL_H

#include "link/idle.h"
#include "rma/rma.h"

struct tutti_vigil {
    int suspect, suspicions; /* a peer that is gone, and the reports since of a wait that may need it */
    int next_asked;
    uint64_t reported_ns, parked_on, carried, gap;
    struct tutti_stopwatch parked, blocked, gaping;
};

/* These three need the rma's mutex held. The first comes every few milliseconds. */
void tutti_vigil_keep(struct tutti_rma *rma, struct tutti_vigil *vigil);
/* Passes a fault on to the team, and the team's failure or abort on to the waiters. */
void tutti_vigil_check(struct tutti_rma *rma);
void tutti_vigil_end_waits(struct tutti_rma *rma, ncclResult_t result, const char *message);

/* tutti_vigil_check() for a caller that has no lock, and cannot wait for the next tick. */
void tutti_rma_check(struct tutti_rma *rma);

#endif
