/* group.h: the calls that a thread holds between ncclGroupStart() and ncclGroupEnd(). */
#ifndef TUTTI_COMM_GROUP_H
#define TUTTI_COMM_GROUP_H

#include "comm/create.h"
#include "comm/windows.h"

/* Read by every call, so it is reached without the dynamic linker's help. */
extern _Thread_local __attribute__((visibility("hidden"), tls_model("initial-exec"))) int tutti_group_depth;

/* Tells live threads apart. */
static inline const void *tutti_group_thread(void)
{
    return &tutti_group_depth;
}

ncclResult_t tutti_group_start(void);
/* The outermost end runs what is held, unless a call inside has failed: then all count as refused. */
ncclResult_t tutti_group_end(void);
/* Comes first where the program ends a group of its own. `flags` are the event's. */
void tutti_group_record_end(unsigned flags);
/* Ends it likewise, but the outermost end forgets what is held. Gives an estimate of the time for that. */
ncclResult_t tutti_group_discard(double *microseconds);

/* Ends a group that has at most one call or refusal, on a host rank. Returns whether it has, and leaves that
 * for the caller to run. Its extents last until the thread's next group. */
bool tutti_group_take(struct tutti_call *call);

/* estimate.c: of one call, from figures of docs/performance.md. It is good for an order of magnitude. */
double tutti_call_estimate_us(const struct tutti_call *call);

/* Outside a group, each of these is a group of its own. A call's communicator has been entered, and is not
 * on return. */
ncclResult_t tutti_group_add_call(ncclComm_t comm, const struct tutti_call *call);
ncclResult_t tutti_group_add_creation(const struct tutti_comm_request *request);
ncclResult_t tutti_group_add_registration(const struct tutti_registration *registration);
ncclResult_t tutti_group_add_one_sided(const struct tutti_one_sided *call);

/* The same for a call that has just been refused with `result`, so that the peers learn of it. */
ncclResult_t tutti_group_add_refusal(ncclComm_t comm, enum tutti_kind kind, cudaStream_t stream,
                                     ncclResult_t result);

/* Makes a failure inside a group the group's. Returns `result`. */
ncclResult_t tutti_group_remember(ncclResult_t result);
/* The same for a communicator that takes no calls. The group's other calls still run. */
ncclResult_t tutti_group_remember_broken(ncclResult_t result);
bool tutti_group_uses(ncclComm_t comm);

#endif
