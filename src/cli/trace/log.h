/* log.h: one process's log as the calls that it ran: groups are gathered, and captures left out. */
#ifndef TUTTI_CLI_TRACE_LOG_H
#define TUTTI_CLI_TRACE_LOG_H

#include "cli/trace/input.h"
#include "cli/trace/table.h"

/* Calls that all ranks of a communicator have to make, and that are no operations. */
enum tutti_meeting { TUTTI_MEETING_SPLIT, TUTTI_MEETING_GROW, TUTTI_MEETING_WINDOW, TUTTI_MEETING_COUNT };

/* One of the process's communicators. */
struct tutti_logged_rank {
    struct tutti_log *log;
    uint32_t number;
    uint8_t origin, ending; /* the codes of the calls that made and ended it, or 0 */
    bool is_created; /* the next four are known from then on, and some from an init's or a grow's start */
    uint64_t name;
    int rank, ranks, device;
    uint64_t meetings[TUTTI_MEETING_COUNT];
    const struct tutti_logged_rank *shrunk; /* what its latest shrink was to make */
    uint64_t left_after; /* 1 + the log's operations when it was ended or shrunk; 0 until then */
    const struct tutti_logged_call *oldest; /* as the log's, among its own */
    char *label;
    void *owner; /* the listener's */
    struct tutti_logged_rank *next;
};

struct tutti_logged_call {
    struct tutti_logged_rank *rank;
    struct tutti_signature signature;
    uint8_t flags;
    uint16_t stream;
    uint32_t serial;
    uint64_t issued_ns;
    const uint64_t *counts;         /* as in its event, or NULL. Valid only while it is being issued */
    struct tutti_logged_call *next; /* in its group, likewise */
    /* The listener's. */
    void *owner;
    uint64_t number;
};

struct tutti_log_listener {
    /* A call that is TUTTI_EVENT_TIMED lives on until it has run. */
    void (*issued)(void *context, struct tutti_logged_call *first, bool is_group);
    void (*ran)(void *context, const struct tutti_logged_call *call, uint64_t start_ns, uint64_t ns);
    /* Any other event but those of groups. `rank` may be NULL. */
    void (*noted)(void *context, struct tutti_log *log, const struct tutti_event *event,
                  struct tutti_logged_rank *rank);
    void *context;
};

/* Its texts have no control characters. */
struct tutti_log {
    struct tutti_input input;
    int64_t pid;
    char *host, *program;      /* the latter may be NULL */
    char *error, *final_error; /* its first, and the first since its latest operation; or NULL */
    uint64_t began_ns;         /* since 1970 */
    uint64_t shift_ns;         /* added to all its times */
    uint8_t last_code;         /* of its latest call */
    struct tutti_signature last_operation;
    uint64_t operations;
    const struct tutti_logged_rank *awaited; /* that it has begun to make, with no operation since */
    struct tutti_logged_rank *first_rank, **last_rank;
    struct tutti_table ranks, groups; /* by number and by thread */
    struct tutti_table running;       /* timed calls that have yet to run */
    double largest_group_bytes;       /* of the buffers of a group, or of a call */
    size_t held;                      /* by open groups, in words */
    bool is_read;                     /* to its end */
    /* From tutti_log_conclude(). */
    bool has_grown;
    /* The first call that never finished, unless the process gave it up and went on. */
    const struct tutti_logged_call *oldest;
};

/* Reads the process's event. tutti_log_close() is due either way, and log->input has any problem. */
bool tutti_log_open(struct tutti_log *log, const char *path, FILE *file);
/* Acts on the event that tutti_input_next() has just read. */
void tutti_log_take(struct tutti_log *log, const struct tutti_log_listener *listener);
/* Once all the job's logs have been read. */
void tutti_log_conclude(struct tutti_log *log);
void tutti_log_close(struct tutti_log *log);

/* The elements of a block that a call sends, or receives. */
uint64_t tutti_logged_block(const struct tutti_logged_call *call, bool is_sent, int block);
int tutti_logged_blocks(const struct tutti_logged_call *call, bool is_sent);
uint64_t tutti_logged_bytes(const struct tutti_logged_call *call, bool is_sent);

#endif
