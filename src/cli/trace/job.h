/* job.h: the logs of a job, merged in one pass and in bounded memory. */
#ifndef TUTTI_CLI_TRACE_JOB_H
#define TUTTI_CLI_TRACE_JOB_H

#include "cli/trace/timeline.h"
#include "cli/trace/timing.h"

struct tutti_job {
    /* What the caller may set beforehand. */
    FILE *listing; /* gets a line for each operation */
    struct tutti_timeline *timeline;

    struct tutti_log **logs;
    size_t log_count;
    struct tutti_joined_comm *comms, **last_comm;
    size_t comm_count;
    struct tutti_table names;
    uint64_t calls, end_ns, other_transfers; /* the last are one-sided or tagged */
    struct tutti_timings timings;
    size_t table_bytes, window_bytes;
    uint64_t unmatched; /* calls whose operation had been given up on, to stay within the memory */
    struct tutti_series *grown;
};

/* `file` is as for tutti_input_open(). A log that it has already is left out. */
void tutti_job_add(struct tutti_job *job, const char *path, FILE *file);
/* Reads all the logs. Returns whether none has failed, and tells `problems` of each that is cut or bad. */
bool tutti_job_read(struct tutti_job *job, FILE *problems);
/* Those that are still being written. */
size_t tutti_job_live_logs(const struct tutti_job *job);
void tutti_job_free(struct tutti_job *job);

/* Dies if any of them is no log. */
void tutti_job_add_files(struct tutti_job *job, char **paths, int count);

#endif
