/* comm.h: a communicator: one rank's team, its executor, and what it has handed out.
 *
 * Another thread may abort a communicator at any moment. So a handle's memory is never given back to the
 * system, and whoever uses the rest of it first says so, and then checks its state. */
#ifndef TUTTI_COMM_COMM_H
#define TUTTI_COMM_COMM_H

#include "comm/handles.h"
#include "comm/placement.h"
#include "exec/observer.h"
#include "link/team.h"

/* Live states have unlikely values, so that most pointers to something else are refused. */
enum tutti_comm_state {
    TUTTI_COMM_CLOSED,
    TUTTI_COMM_INHERITED,            /* by a forked child, which has to leave its parent's rank alone */
    TUTTI_COMM_PENDING = 0x74757474, /* its creation is under way */
    TUTTI_COMM_STILLBORN,            /* its creation has failed. The later states have a team */
    TUTTI_COMM_OPEN,
    TUTTI_COMM_SUSPENDED,
    TUTTI_COMM_FINALIZED,
    TUTTI_COMM_REVOKED
};

struct ncclComm {
    _Atomic uint32_t state;
    atomic_bool is_entered; /* by the one thread that issues operations */
    atomic_int visitors;    /* every other use */
    atomic_int errands;     /* visitors that work in the background, and make it say ncclInProgress */
    struct ncclComm *next_free, *next_made;
    struct tutti_shelf shelf; /* for the segment of a child that has ended */

    bool is_blocking; /* this and the rest are cleared for each new use */
    int device;
    /* One of these is set. */
    struct tutti_host *host;
    struct tutti_cuda *cuda;
    struct tutti_rma *_Atomic rma; /* from its first window on */
    struct tutti_team team;
    struct tutti_handles handles;
    struct tutti_settings settings;
    struct tutti_observer observer;
    struct tutti_lease lease; /* of the shelf that its own segment may go to */
    uint64_t meetings;        /* splits and grows so far, which all ranks make in the same order */
    /* Of its creation, or of its latest child that did not block. Guarded by TUTTI_LOCK_COMMS. */
    ncclResult_t birth_failure;
    char birth_message[TUTTI_MESSAGE_BYTES];
};

/* A pending handle with one visitor, or NULL if memory runs out. */
ncclComm_t tutti_comm_allocate(void);
/* Of a closed handle that nobody uses. */
void tutti_comm_recycle(ncclComm_t comm);

/* These pass the message through the last error. */
void tutti_comm_note_birth(ncclComm_t comm, ncclResult_t result);
ncclResult_t tutti_comm_birth_failure(ncclComm_t comm);

/* Says why a communicator in this state cannot do what `function` asks. */
__attribute__((cold)) ncclResult_t tutti_comm_refuse(const char *function, ncclComm_t comm, uint32_t state);

/* Returns the state. Unless that is TUTTI_COMM_CLOSED, tutti_comm_depart() is due. */
uint32_t tutti_comm_visit(ncclComm_t comm);
/* Starts a visit only if the state is at least `least`, and otherwise refuses. */
ncclResult_t tutti_comm_visit_from(const char *function, ncclComm_t comm, enum tutti_comm_state least);
void tutti_comm_depart(ncclComm_t comm);

/* The same for operations, which cannot afford a fence: the thread that aborts makes up for it. */
static inline void tutti_comm_exit(ncclComm_t comm)
{
    atomic_store_explicit(&comm->is_entered, false, memory_order_release);
}

/* Fails unless the communicator is open and its team is well. */
static inline ncclResult_t tutti_comm_enter(const char *function, ncclComm_t comm)
{
    uint32_t state = atomic_load_explicit(&comm->state, memory_order_relaxed);
    if (TUTTI_UNLIKELY(state != TUTTI_COMM_OPEN))
        return tutti_comm_refuse(function, comm, state);
    atomic_store_explicit(&comm->is_entered, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    state = atomic_load_explicit(&comm->state, memory_order_acquire);
    ncclResult_t result = TUTTI_LIKELY(state == TUTTI_COMM_OPEN) ? tutti_team_status(&comm->team)
                                                                 : tutti_comm_refuse(function, comm, state);
    if (TUTTI_UNLIKELY(result != ncclSuccess))
        tutti_comm_exit(comm);
    return result;
}

/* Waits until this rank's queued calls have run, or the team is interrupted. */
ncclResult_t tutti_comm_drain(ncclComm_t comm);
/* See tutti_host_check_sends(). A send that a kernel makes is never done before its receive. */
ncclResult_t tutti_comm_check_sends(ncclComm_t comm, bool waits);

/* ---- ending.c. Each takes a visit, and ends it ---- */

/* Waits for this rank's queued calls and for its peers to make theirs, and reports any failure. */
ncclResult_t tutti_comm_finalize(ncclComm_t comm);
/* Waits for this rank's queued calls, and refuses new ones until the state is open again. */
ncclResult_t tutti_comm_suspend(ncclComm_t comm, bool frees_memory);
/* Cancels this rank's calls, and keeps the handle. */
void tutti_comm_revoke(ncclComm_t comm);
/* With `aborts`, cancels this rank's calls instead of waiting for them. */
void tutti_comm_destroy(ncclComm_t comm, bool aborts);

/* Frees the executor and leaves the team, as far as there are any. */
void tutti_comm_dismantle(ncclComm_t comm);

#endif
