/* log.h: one process's log as the calls that it ran: groups are gathered, and captures left out. */
#ifndef TUTTI_CLI_TRACE_LOG_H
#define TUTTI_CLI_TRACE_LOG_H

#include "cli/trace/input.h"
#include "cli/trace/table.h"

/* One of the process's communicators. */
struct tutti_logged_rank {
    struct tutti_log *log;
    uint32_t number;
    uint8_t origin, ending; /* the codes of the calls that made and ended it, or 0 */
    bool is_created;        /* the rest is known from then on, and its first three after an init's start */
    uint64_t name;
    int rank, ranks, device;
    struct tutti_logged_rank *parent; /* of a split, unless that gave no colour */
    uint64_t splits;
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
    char *host, *program, *error; /* the last two may be NULL. `error` is its first */
    uint64_t began_ns;            /* since 1970 */
    uint64_t shift_ns;            /* added to all its times */
    uint8_t last_code;            /* of its latest call */
    struct tutti_signature last_operation;
    struct tutti_logged_rank *first_rank, **last_rank;
    struct tutti_table ranks, groups; /* by number and by thread */
    struct tutti_table running;       /* timed calls that have yet to run */
    double largest_group_bytes;       /* of the buffers of a group, or of a call */
    size_t held;                      /* by open groups, in words */
};

/* Reads the process's event. tutti_log_close() is due either way, and log->input has any problem. */
bool tutti_log_open(struct tutti_log *log, const char *path, FILE *file);
/* Acts on the event that tutti_input_next() has just read. */
void tutti_log_take(struct tutti_log *log, const struct tutti_log_listener *listener);
void tutti_log_close(struct tutti_log *log);

/* The elements of a block that a call sends, or receives. */
uint64_t tutti_logged_block(const struct tutti_logged_call *call, bool is_sent, int block);
int tutti_logged_blocks(const struct tutti_logged_call *call, bool is_sent);
uint64_t tutti_logged_bytes(const struct tutti_logged_call *call, bool is_sent);

#endif
