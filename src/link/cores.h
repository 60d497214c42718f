/* cores.h: whether a team's ranks have the processor time to wait by spinning. */
#ifndef TUTTI_LINK_CORES_H
#define TUTTI_LINK_CORES_H

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

struct tutti_cores {
    bool crowded;  /* some ranks have to share a core */
    bool rationed; /* a quota allows less than a core for each rank, and yielding would use it up too */
    int sharers;   /* the most other ranks that share a core with one */
};

/* Where one rank may run. */
struct tutti_core_claim {
    cpu_set_t cpus;
    double quota;     /* in cores, or 0 for none */
    uint64_t setting; /* its TUTTI_CORES */
};

/* This process's. It reads files, so a child inherits its parent's. */
double tutti_cores_quota(void);
struct tutti_core_claim tutti_cores_claim(double quota, uint64_t setting);

struct tutti_team;
/* After a gather of the claims. */
struct tutti_cores tutti_cores_judge(const struct tutti_team *team);

#endif
