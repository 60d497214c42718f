/* keeper.h: a child that runs one command, keeps its limits, and leaves none of its processes behind.
 *
 * The command has a process group of its own. The keeper adopts whatever leaves that group, and clears up
 * even if this process is killed. SIGTERM makes it end the command early. */
#ifndef TUTTI_CLI_SUITE_KEEPER_H
#define TUTTI_CLI_SUITE_KEEPER_H

#include <sys/types.h>

#include "cli/suite/command.h"

struct tutti_ending {
    enum { TUTTI_KEEPER_DIED, TUTTI_ENDED, TUTTI_TIMED_OUT, TUTTI_INTERRUPTED, TUTTI_FLOODED } cause;
    int wait_status;
    int start_error; /* an errno, if the command could not be executed */
    double seconds;
};

/* `ending` must lie in shared memory. It is complete once the keeper has been reaped, or at once if the
 * result is -1. */
pid_t tutti_keeper_start(const struct tutti_suite_test *test, const struct tutti_command *command,
                         const char *log, struct tutti_ending *ending);

#endif
