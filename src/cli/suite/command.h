/* command.h: what starts a test on this machine: its program, launcher, hosts and variables. */
#ifndef TUTTI_CLI_SUITE_COMMAND_H
#define TUTTI_CLI_SUITE_COMMAND_H

#include "cli/suite/model.h"

struct tutti_command {
    struct tutti_words argv;
    struct tutti_map environment; /* on top of this process's */
    const char *folder, *program;
    const char *case_report; /* where GoogleTest or pytest is told to write, or NULL */
    bool is_own, needs_own_tmpdir;
    const char *skip, *problem; /* why it must not be run */
};

/* `stem` starts the paths of this attempt's files. */
struct tutti_command tutti_command_make(const struct tutti_suite *suite, const struct tutti_suite_test *test,
                                        const char *stem, bool is_rerun);

#endif
