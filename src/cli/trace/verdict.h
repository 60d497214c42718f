/* verdict.h: what a job's logs show, in plain words. */
#ifndef TUTTI_CLI_TRACE_VERDICT_H
#define TUTTI_CLI_TRACE_VERDICT_H

#include "cli/trace/job.h"

/* Returns whether ranks disagreed, or left a call undone. */
bool tutti_verdicts_write(FILE *out, const struct tutti_job *job, bool names_late_ranks);

#endif
