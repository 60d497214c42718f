/* device.h: sets up and issues the all-to-alls of -D, which the tool runs itself on tutti_device.h. */
#ifndef TUTTI_CLI_PERF_DEVICE_H
#define TUTTI_CLI_PERF_DEVICE_H

#include "cli/perf/worker.h"

/* All workers call these, between equipping and destroying themselves. Without -D they do nothing. */
void tutti_perf_device_open(struct tutti_perf_worker *worker);
/* For -D on GPU ranks, whose blocks otherwise have as many threads as fit. */
void tutti_perf_device_size_blocks(struct tutti_perf_worker *worker, int threads);
void tutti_perf_device_close(struct tutti_perf_worker *worker);

/* Queues the rank's part, out of place, on its stream. */
void tutti_perf_device_issue(const struct tutti_perf_worker *worker, const struct tutti_perf_rank *rank,
                             const struct tutti_kit_call *call);

#endif
