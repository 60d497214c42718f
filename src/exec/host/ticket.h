/* ticket.h: a request of a host rank: a tagged send or receive, or a group that was posted. */
#ifndef TUTTI_EXEC_HOST_TICKET_H
#define TUTTI_EXEC_HOST_TICKET_H

#include <sys/queue.h>

#include "exec/call.h"
#include "link/idle.h"

TAILQ_HEAD(tutti_tickets, tutti_ticket);

/* A tagged send or receive. */
struct tutti_transfer {
    struct tutti_signature signature; /* its peer may be TUTTI_ANY_RANK, until it is matched */
    int tag;
    void *buffer;

    /* tagged.c's. */
    int step;
    uint32_t serial; /* of a long message, among those from its sender to its receiver */
    STAILQ_ENTRY(tutti_ticket) outgoing;
};

/* Guarded by its desk's mutex. Once it is over, its outcome may be read without. */
struct tutti_ticket {
    struct tutti_desk *desk;
    TAILQ_ENTRY(tutti_ticket) link;
    atomic_bool is_over;
    ncclResult_t result;
    char *message; /* of a failure */

    bool is_freed;                  /* by the program */
    tutti_ticket_callback callback; /* until it has returned */
    void *argument;
    int waiters;
    bool was_awaited;             /* since it was last examined */
    struct tutti_stopwatch stuck; /* since it last got further */
    uint64_t awaited_ns;          /* the part of that for which it was wanted */
    uint64_t timeout_ns;          /* or 0 for its team's */

    struct tutti_transfer transfer;
    /* Of a group: the tasks that are left. */
    size_t task_count;
    struct tutti_task *tasks;
};

/* Call when it gets further. */
static inline void tutti_ticket_refresh(struct tutti_ticket *ticket)
{
    ticket->stuck = (struct tutti_stopwatch){ 0 };
    ticket->awaited_ns = 0;
}

#endif
