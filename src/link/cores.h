/* cores.h: the processor time and the cache that a team's ranks have. */
#ifndef TUTTI_LINK_CORES_H
#define TUTTI_LINK_CORES_H

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/util.h"

/* The cache that a machine's ranks can count on: this much in all, or for each core. What processors report
 * is often that of the whole socket. */
#define TUTTI_CACHE_BYTES (32 * TUTTI_MIB)
#define TUTTI_CORE_CACHE_BYTES (4 * TUTTI_MIB)

struct tutti_cores {
    bool crowded;  /* some ranks have to share a core */
    bool rationed; /* a quota allows less than a core for each rank, and yielding would use it up too */
    int sharers;   /* the most other ranks that share a core with one */
    int per_rank;  /* the cores that each can have to itself, as far as this team knows */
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
