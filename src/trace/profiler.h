/* profiler.h: each collective's least and greatest latency among a team's ranks on this machine.
 *
 * Ranks post their latencies in shared memory, and whichever completes a batch prints it. */
#ifndef TUTTI_TRACE_PROFILER_H
#define TUTTI_TRACE_PROFILER_H

#include "link/team.h"

struct tutti_profiler;

size_t tutti_profiler_area_bytes(int ranks);
/* `area` is the same zeroed memory on all the machine's ranks. Those that make no profiler are left out. */
ncclResult_t tutti_profiler_create(const struct tutti_team *team, void *area, uint64_t batch,
                                   struct tutti_profiler **profiler);
/* Prints what all ranks have posted, as the process's exit also does. */
void tutti_profiler_destroy(struct tutti_profiler *profiler);

void tutti_profiler_post(struct tutti_profiler *profiler, struct tutti_signature collective,
                         uint64_t latency_ns, uint64_t now_ns);

#endif
