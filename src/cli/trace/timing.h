/* timing.h: where the time goes, and who keeps the others waiting. */
#ifndef TUTTI_CLI_TRACE_TIMING_H
#define TUTTI_CLI_TRACE_TIMING_H

#include "cli/trace/joined.h"

/* By kind, with transfers under TUTTI_SEND, and by the power of two that their size reaches. */
struct tutti_timings {
    struct tutti_timing {
        uint64_t calls, timed_calls;
        double bytes, timed_bytes;
        double rank_ns;   /* that the average rank spent in them */
        double moving_ns; /* from the last rank's arrival to their end */
    } rows[TUTTI_SEND + 1][65];
};

/* Counts the front operation of a series, and writes a line on it unless `listing` is NULL. */
void tutti_timings_add(struct tutti_timings *timings, const struct tutti_series *series,
                       const struct tutti_operation *operation, FILE *listing);
void tutti_timings_write_heading(FILE *listing);
void tutti_timings_write(FILE *out, const struct tutti_timings *timings);

/* Marks the ranks that are habitually late. */
void tutti_timings_find_late(const struct tutti_joined_comm *comm, bool *is_late);

#endif
