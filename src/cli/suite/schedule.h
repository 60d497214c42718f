/* schedule.h: starts tests in their order, as far as there is room, and collects them. */
#ifndef TUTTI_CLI_SUITE_SCHEDULE_H
#define TUTTI_CLI_SUITE_SCHEDULE_H

#include "cli/suite/run.h"

/* From here on, the signals that would end this process only end its tests. */
void tutti_schedule_begin(struct tutti_run *run);
void tutti_schedule_tests(struct tutti_run *run);
/* Runs them in turn until one fails, which stops the run. Returns whether all passed. */
bool tutti_schedule_steps(struct tutti_run *run, struct tutti_suite_tests steps);

#endif
