/* launch.h: runs a job of local ranks to its end, and leaves no process behind. */
#ifndef TUTTI_CLI_LAUNCH_H
#define TUTTI_CLI_LAUNCH_H

#include <stdbool.h>

#include "base/util.h"

/* Long enough for the survivors to notice a dead peer and say so. */
#define TUTTI_LAUNCH_GRACE_NS (2 * TUTTI_SECOND_NS)

struct tutti_launch {
    const char *program; /* looked up in PATH if it has no slash */
    char **argv;
    int ranks;
    int local_ranks; /* if not 0, ranks get RANK, and that modulo this as LOCAL_RANK */
    bool pin;
    bool keep_going;   /* after a rank has failed */
    uint64_t grace_ns; /* from the end of the job until what still runs gets SIGTERM */
};

/* Returns the status of the first rank to fail, as a shell would give it, or 0. If that rank died of a
 * signal that this process was sent, this process dies of it too. The caller must have one thread. */
int tutti_launch_run(const struct tutti_launch *launch);

/* Sets what ranks need of the CUDA driver, unless the user has chosen. */
void tutti_launch_prepare_cuda(void);

#endif
