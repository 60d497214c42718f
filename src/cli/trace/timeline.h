/* timeline.h: a job in the JSON that Perfetto and chrome://tracing open, with a track for each rank. */
#ifndef TUTTI_CLI_TRACE_TIMELINE_H
#define TUTTI_CLI_TRACE_TIMELINE_H

#include "cli/trace/joined.h"

struct tutti_timeline {
    FILE *out;
    struct tutti_table processes, tracks; /* by the addresses of logs and of ranks */
    int ids;
    bool has_event;
};

void tutti_timeline_begin(struct tutti_timeline *timeline, FILE *out);
void tutti_timeline_call(struct tutti_timeline *timeline, const struct tutti_logged_call *call,
                         uint64_t start_ns, uint64_t ns, enum tutti_part_state state);
void tutti_timeline_note(struct tutti_timeline *timeline, const struct tutti_log *log,
                         const struct tutti_event *event, const struct tutti_logged_rank *rank);
/* Adds the calls of a log that never finished, as lasting until `end_ns`. */
void tutti_timeline_unfinished(struct tutti_timeline *timeline, const struct tutti_log *log, uint64_t end_ns);
/* The caller closes the file. */
void tutti_timeline_end(struct tutti_timeline *timeline);

#endif
