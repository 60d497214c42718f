#include "comm/comm.h"

#include <stdlib.h>

#include "base/process.h"

/* A handle waits for this many others before it is used again, so a stale one is refused for a long time. */
enum { QUARANTINE = 64 };

/* Guarded by TUTTI_LOCK_COMMS. */
static ncclComm_t first_free, *free_end = &first_free;
static size_t free_count;
static ncclComm_t last_made;

static void disown_all(void)
{
    for (ncclComm_t comm = last_made; comm; comm = comm->next_made)
        if (comm->state != TUTTI_COMM_CLOSED)
            comm->state = TUTTI_COMM_INHERITED;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, disown_all);
}

ncclComm_t tutti_comm_allocate(void)
{
    tutti_lock(TUTTI_LOCK_COMMS);
    ncclComm_t comm = free_count > QUARANTINE ? first_free : NULL;
    if (comm) {
        first_free = comm->next_free;
        free_count--;
    } else if ((comm = calloc(1, sizeof *comm))) {
        comm->next_made = last_made;
        last_made = comm;
    }
    tutti_unlock(TUTTI_LOCK_COMMS);
    if (!comm)
        return NULL;
    comm->visitors++;
    comm->state = TUTTI_COMM_PENDING;
    return comm;
}

void tutti_comm_recycle(ncclComm_t comm)
{
    tutti_handles_free(&comm->handles);
    size_t kept_bytes = offsetof(struct ncclComm, is_blocking);
    explicit_bzero((char *)comm + kept_bytes, sizeof *comm - kept_bytes);
    tutti_lock(TUTTI_LOCK_COMMS);
    comm->next_free = NULL;
    *free_end = comm;
    free_end = &comm->next_free;
    free_count++;
    tutti_unlock(TUTTI_LOCK_COMMS);
}

static bool is_live(uint32_t state)
{
    return state >= TUTTI_COMM_PENDING && state <= TUTTI_COMM_REVOKED;
}

uint32_t tutti_comm_visit(ncclComm_t comm)
{
    if (!is_live(comm->state))
        return TUTTI_COMM_CLOSED;
    comm->visitors++;
    uint32_t state = comm->state;
    if (state == TUTTI_COMM_CLOSED)
        comm->visitors--;
    return state;
}

void tutti_comm_depart(ncclComm_t comm)
{
    comm->visitors--;
}

void tutti_comm_note_birth(ncclComm_t comm, ncclResult_t result)
{
    tutti_lock(TUTTI_LOCK_COMMS);
    comm->birth_failure = result;
    if (result != ncclSuccess)
        snprintf(comm->birth_message, sizeof comm->birth_message, "%s", tutti_error_last());
    tutti_unlock(TUTTI_LOCK_COMMS);
}

ncclResult_t tutti_comm_birth_failure(ncclComm_t comm)
{
    tutti_lock(TUTTI_LOCK_COMMS);
    ncclResult_t result = comm->birth_failure;
    if (result != ncclSuccess)
        tutti_error_set(comm->birth_message);
    tutti_unlock(TUTTI_LOCK_COMMS);
    return result;
}

ncclResult_t tutti_comm_refuse(const char *function, ncclComm_t comm, uint32_t state)
{
    switch (state) {
    case TUTTI_COMM_INHERITED:
        return TUTTI_FAIL(ncclInvalidUsage, "%s: comm belongs to the process that forked this one", function);
    case TUTTI_COMM_PENDING:
        return TUTTI_FAIL(ncclInvalidArgument,
                          "%s: comm is still being created; wait until ncclCommGetAsyncError says so",
                          function);
    case TUTTI_COMM_STILLBORN:
        return TUTTI_FAIL(ncclInvalidUsage, "%s: comm could not be created", function);
    case TUTTI_COMM_SUSPENDED:
        return TUTTI_FAIL(ncclInvalidUsage, "%s: comm is suspended", function);
    case TUTTI_COMM_FINALIZED:
        return TUTTI_FAIL(ncclInvalidUsage, "%s: comm has been finalized", function);
    case TUTTI_COMM_REVOKED:
        return TUTTI_FAIL(ncclInvalidUsage, "%s: comm has been revoked", function);
    default:
        return TUTTI_FAIL(ncclInvalidArgument, "%s: comm %p is not a live communicator", function,
                          (void *)comm);
    }
}

ncclResult_t tutti_comm_visit_from(const char *function, ncclComm_t comm, enum tutti_comm_state least)
{
    uint32_t state = tutti_comm_visit(comm);
    if (state >= least)
        return ncclSuccess;
    if (state != TUTTI_COMM_CLOSED)
        tutti_comm_depart(comm);
    return tutti_comm_refuse(function, comm,
                             comm->state == TUTTI_COMM_INHERITED ? TUTTI_COMM_INHERITED : state);
}
