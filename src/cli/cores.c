#include "cli/cores.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/args.h"

/* The lowest CPU on the same core, or `cpu` itself if the kernel doesn't say. */
static int first_sibling(int cpu)
{
    char text[96];
    snprintf(text, sizeof text, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
    FILE *file = fopen(text, "re");
    if (!file)
        return cpu;
    long first = fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : cpu;
    fclose(file);
    return first >= 0 && first < cpu ? (int)first : cpu;
}

void tutti_cores_read(struct tutti_core_map *cores)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed))
        tutti_die("cannot read the allowed CPUs: %s", strerror(errno));

    int core_of_sibling[CPU_SETSIZE];
    cores->count = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        core_of_sibling[cpu] = cores->core_of_cpu[cpu] = -1;
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        int *core = &core_of_sibling[first_sibling(cpu)];
        if (*core < 0)
            *core = cores->count++;
        cores->core_of_cpu[cpu] = *core;
    }
}

static cpu_set_t cpus_of_cores(const struct tutti_core_map *cores, int first, int count)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (cores->core_of_cpu[cpu] >= first && cores->core_of_cpu[cpu] < first + count)
            CPU_SET(cpu, &cpus);
    return cpus;
}

cpu_set_t tutti_cores_share(const struct tutti_core_map *cores, int rank, int ranks)
{
    int each = cores->count / ranks;
    if (each > 0)
        return cpus_of_cores(cores, rank * each, each);

    int lap = rank / cores->count;
    cpu_set_t cpus = cpus_of_cores(cores, (rank + lap) % cores->count, 1);
    int turn = lap % CPU_COUNT(&cpus);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus) && turn-- != 0)
            CPU_CLR(cpu, &cpus);
    return cpus;
}

void tutti_cores_pin(const struct tutti_core_map *cores, int rank, int ranks)
{
    cpu_set_t cpus = tutti_cores_share(cores, rank, ranks);
    if (sched_setaffinity(0, sizeof cpus, &cpus))
        tutti_die("cannot pin rank %d: %s", rank, strerror(errno));
}
