/* cores.h: the physical cores that a process may use, and each rank's share of them. */
#ifndef TUTTI_CLI_CORES_H
#define TUTTI_CLI_CORES_H

#include <sched.h>

struct tutti_core_map {
    int count;
    int core_of_cpu[CPU_SETSIZE]; /* from 0 in the order of the CPUs; -1 for a CPU that is not allowed */
};

/* Groups the CPUs that this thread may run on by physical core. */
void tutti_cores_read(struct tutti_core_map *cores);

/* With a core for every rank, an equal run of whole cores. With fewer, cores are dealt round-robin, and
 * the ranks on one core take turns at its hardware threads. Each lap starts a core further on, or
 * else work that only every second or fourth rank has would leave cores idle. */
cpu_set_t tutti_cores_share(const struct tutti_core_map *cores, int rank, int ranks);

/* Confines this thread, and those it starts, to its share. */
void tutti_cores_pin(const struct tutti_core_map *cores, int rank, int ranks);

#endif
