/* runner.h: the parts of the reader of RCCL's runner JSON. */
#ifndef TUTTI_CLI_SUITE_RUNNER_H
#define TUTTI_CLI_SUITE_RUNNER_H

#include "cli/suite/model.h"

struct tutti_runner {
    struct tutti_suite *suite;
    const struct tutti_node *root;
    struct tutti_map resolved; /* configurations */
    const char *workdir, *build_type;
    const char *build_folder; /* NULL where the plan is run on Tutti's own programs */
};

/* The node's text with $V, ${V} and ${V:-default} expanded. An unset variable with no default stays. */
const char *tutti_runner_expand(const struct tutti_runner *runner, const struct tutti_node *node,
                                const char *otherwise);

/* The configuration that `name` names, merged with all that it extends. Its tests are all maps. */
const struct tutti_node *tutti_runner_configuration(struct tutti_runner *runner,
                                                    const struct tutti_node *name);

/* Chooses the build to test, and adds the steps that make it if the options ask for them. */
void tutti_runner_read_build(struct tutti_runner *runner);

#endif
