/* verdict.h: judges tests by their exit status and their evidence. */
#ifndef TUTTI_CLI_SUITE_VERDICT_H
#define TUTTI_CLI_SUITE_VERDICT_H

#include "cli/suite/run.h"

/* Judges an attempt that has ended. */
void tutti_attempt_judge(const struct tutti_suite_test *test, struct tutti_attempt *attempt);
/* Sums up the attempts. */
void tutti_result_conclude(const struct tutti_run *run, struct tutti_result *result);

#endif
