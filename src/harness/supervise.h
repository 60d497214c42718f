/* supervise.h: taking a crew through one run, to a verdict that holds for all ranks. */
#ifndef TUTTI_HARNESS_SUPERVISE_H
#define TUTTI_HARNESS_SUPERVISE_H

#include "harness/crew.h"
#include "harness/world.h"

struct tutti_supervisor {
    struct tutti_world world;
    const char *log_directory; /* or NULL */
    bool log_started[TUTTI_MAX_RANKS];
    enum tutti_site site; /* of the runs since this was last cleared */
};

struct tutti_verdict {
    enum tutti_state state; /* passed, skipped or failed */
    char *reason;           /* on the heap; NULL for a pass */
};

/* Hires the workers that `order` needs, and shows their output. Unless all are left fit for another run,
 * the crew is disbanded. */
struct tutti_verdict tutti_supervise_run(struct tutti_supervisor *supervisor, struct tutti_crew *crew,
                                         struct tutti_order order, double timeout_s);

/* Lets the workers exit. That fails if one does not do so cleanly, as after a sanitizer finds a leak. */
struct tutti_verdict tutti_supervise_exit(struct tutti_supervisor *supervisor, struct tutti_crew *crew,
                                          double timeout_s);

#endif
