/* ranks.h: where the ranks of one of Tutti's own programs were, by the program's own account. */
#ifndef TUTTI_CLI_SUITE_RANKS_H
#define TUTTI_CLI_SUITE_RANKS_H

#include "cli/suite/model.h"

/* Starts zeroed. The cases of one test may differ. */
struct tutti_sites {
    bool is_stated, host, own_gpu, shared_gpu;
};

/* Adds the `tutti_ranks` of a case in the harness's report. */
void tutti_sites_add(struct tutti_sites *sites, const char *stated);

/* Goes by `sites`, or else by the head of a benchmark's table in the log. Of a program that says nothing, it
 * gives only what the machine leaves no doubt of. The result may be empty. */
const char *tutti_sites_describe(struct tutti_sites sites, const struct tutti_suite *suite,
                                 const struct tutti_suite_launch *launch, const struct tutti_map *environment,
                                 const char *log);

#endif
