/* launcher.h: the part of a command line that starts a test's ranks. */
#ifndef TUTTI_CLI_SUITE_LAUNCHER_H
#define TUTTI_CLI_SUITE_LAUNCHER_H

#include "cli/suite/command.h"
#include "cli/suite/program.h"

/* Chooses the launcher, and adds its words to the command. It may instead find a problem, or a reason to
 * skip. */
void tutti_launcher_add(const struct tutti_suite *suite, const struct tutti_suite_test *test,
                        struct tutti_program program, struct tutti_command *command);

#endif
