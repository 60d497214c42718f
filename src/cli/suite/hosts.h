/* hosts.h: the machines that a test's ranks may go to, by Slurm or by a host file. */
#ifndef TUTTI_CLI_SUITE_HOSTS_H
#define TUTTI_CLI_SUITE_HOSTS_H

#include "cli/suite/model.h"

struct tutti_hosts {
    struct tutti_words names;
    const char *file, *problem;
    size_t count; /* 0 if the plan's launcher is told of none */
};

struct tutti_hosts tutti_hosts_find(const struct tutti_suite_launch *launch);

#endif
