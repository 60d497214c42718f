/* desk.h: where a host rank's tickets are kept and advanced. Any thread may call.
 *
 * Whoever waits for one ticket advances them all. A thread of the desk's own steps in once the program has
 * stayed away for a moment, and it makes the callbacks. A desk outlives its rank while it has tickets. */
#ifndef TUTTI_EXEC_HOST_DESK_H
#define TUTTI_EXEC_HOST_DESK_H

#include "exec/host/ticket.h"

/* `area` is as large as a set of channels'. Returns NULL if memory runs out. */
struct tutti_desk *tutti_desk_open(struct tutti_host *host, char *area);
/* Fails the tagged tickets that are left. Once it returns, nothing of the rank's is touched. */
void tutti_desk_close(struct tutti_desk *desk);
/* Whether no group is left. */
bool tutti_desk_is_idle(struct tutti_desk *desk);

/* A ticket that these make has to be waited for at once, if only for no time. */
ncclResult_t tutti_desk_add_transfer(struct tutti_desk *desk, const struct tutti_transfer *transfer,
                                     struct tutti_ticket **made);
ncclResult_t tutti_desk_add_group(struct tutti_desk *desk, const struct tutti_call *calls, size_t count,
                                  struct tutti_ticket **made);

/* False in a forked child, which may call none of the rest. */
bool tutti_desk_is_own(const struct tutti_ticket *ticket);
/* Advances all tickets at least once, unless this one is over. Returns whether it is. */
bool tutti_desk_wait(struct tutti_ticket *ticket, uint64_t patience_ns);
ncclResult_t tutti_desk_notify(struct tutti_ticket *ticket, tutti_ticket_callback callback, void *argument);
void tutti_desk_set_timeout(struct tutti_ticket *ticket, uint64_t timeout_ns);
void tutti_desk_release(struct tutti_ticket *ticket);

#endif
