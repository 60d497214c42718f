/* windows.h: a communicator's windows and device communicators, and its one-sided calls. */
#ifndef TUTTI_COMM_WINDOWS_H
#define TUTTI_COMM_WINDOWS_H

#include "comm/comm.h"
#include "rma/request.h"

/* Where the one-sided part of a team's area begins, after the executors'. */
size_t tutti_comm_rma_offset(int ranks);

/* One rank's part in making a window or, if `dev_comm` is set, a device communicator. */
struct tutti_registration {
    ncclComm_t comm;
    ncclResult_t failure; /* of a rank that comes only to tell the others */
    void *buffer;
    size_t bytes;
    ncclWindow_t *window;
    struct tutti_dev_comm *dev_comm;
    struct tutti_dev_needs needs;
};

/* Carries them out together, since they may wait for each other. The thread is in no group. */
ncclResult_t tutti_windows_register(const struct tutti_registration *registrations, size_t count);
/* During a visit. It first waits for the rank's queued calls. */
ncclResult_t tutti_window_deregister(ncclComm_t comm, ncclWindow_t window);

ncclResult_t tutti_dev_comm_free(const struct tutti_dev_comm *dev_comm);

static inline ncclComm_t tutti_comm_of(const struct tutti_team *team)
{
    return (ncclComm_t)((char *)team - offsetof(struct ncclComm, team));
}

/* A call that has been checked. */
struct tutti_one_sided {
    ncclComm_t comm;
    cudaStream_t stream;
    struct tutti_rma_call call;
};

/* Its communicator has been entered. */
ncclResult_t tutti_one_sided_submit(const struct tutti_one_sided *call);

#endif
