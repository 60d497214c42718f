#include "link/cores.h"

#include <math.h>
#include <stdlib.h>

#include "link/team.h"

/* Reads up to two numbers. Those that are missing, or "max", are 0. */
static void read_numbers(const char *path, long *first, long *second)
{
    char line[64] = "", *rest;
    FILE *file = fopen(path, "re");
    if (file && !fgets(line, sizeof line, file))
        line[0] = '\0';
    if (file)
        fclose(file);
    *first = strtol(line, &rest, 10);
    *second = strtol(rest, NULL, 10);
}

/* As a container sees its own control group, in version 2 or 1. */
double tutti_cores_quota(void)
{
    long quota, period, unused;
    read_numbers("/sys/fs/cgroup/cpu.max", &quota, &period);
    if (quota <= 0)
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", &quota, &unused);
    if (quota > 0 && period <= 0)
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", &period, &unused);
    return quota > 0 && period > 0 ? (double)quota / (double)period : 0;
}

struct tutti_core_claim tutti_cores_claim(double quota, uint64_t setting)
{
    struct tutti_core_claim claim = { .quota = quota, .setting = setting };
    sched_getaffinity(0, sizeof claim.cpus, &claim.cpus);
    return claim;
}

/* Each rank is taken to spread evenly over its CPUs. Ranks are crowded if that overloads one. */
struct tutti_cores tutti_cores_judge(const struct tutti_team *team)
{
    enum { WHOLE_CPU = 1 << 20 };
    uint32_t loads[CPU_SETSIZE] = { 0 };
    size_t most_load = 1;
    bool shared = false, dedicated = false;
    double quota = INFINITY;
    int neighbours = 0;
    for (int rank = 0; rank < team->size; rank++) {
        if (tutti_team_is_remote(team, rank) &&
            tutti_team_member(team, rank)->kernel != team->seat->member.kernel)
            continue;
        struct tutti_core_claim claim;
        memcpy(&claim, tutti_team_gathered(team, rank), sizeof claim);
        neighbours++;
        shared |= claim.setting == TUTTI_CORES_SHARED;
        dedicated |= claim.setting == TUTTI_CORES_DEDICATED;
        quota = claim.quota > 0 && claim.quota < quota ? claim.quota : quota;
        int count = CPU_COUNT(&claim.cpus);
        for (int cpu = 0, left = count; left; cpu++) {
            if (CPU_ISSET(cpu, &claim.cpus)) {
                loads[cpu] += WHOLE_CPU / (uint32_t)count;
                most_load = tutti_max(most_load, loads[cpu]);
                left--;
            }
        }
    }
    int sharers = (int)((most_load - 1) / WHOLE_CPU);
    bool crowded = shared || (sharers && !dedicated);
    double per_rank = crowded ? 0 : (double)WHOLE_CPU / (double)most_load;
    return (struct tutti_cores){ crowded, quota < neighbours && !dedicated, sharers,
                                 (int)(quota < per_rank * neighbours ? quota / neighbours : per_rank) };
}
