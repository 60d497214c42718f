/* absence.h: the verdicts on ranks that did not come to a call, or did not finish it.
 *
 * Each returns whether the logs show a fault, and do not merely stop short. */
#ifndef TUTTI_CLI_TRACE_ABSENCE_H
#define TUTTI_CLI_TRACE_ABSENCE_H

#include "cli/trace/job.h"

/* Of a series that has a stall. */
bool tutti_absence_write_stall(FILE *out, const struct tutti_series *series);
/* Splits, grows, window registrations and shrinks. */
bool tutti_absence_write_meetings(FILE *out, const struct tutti_joined_comm *comm);
bool tutti_absence_write_inits(FILE *out, const struct tutti_job *job);

#endif
