/* progress.h: non-blocking collectives under way.
 *
 * The threads that start them and wait for them do the work. One of the layer's own takes over when those
 * stay away, and makes no call to MPI. */
#ifndef TUTTI_MPI_PROGRESS_H
#define TUTTI_MPI_PROGRESS_H

#include "exec/host/task.h"
#include "mpi/operation.h"

#define UNWRAP(...) __VA_ARGS__

struct tutti_mpi_request {
    /* The program's handle: a generalized request that never completes, and serves again and again. */
    MPI_Request token;
    struct tutti_mpi_request *next_in_bucket;
    /* Among its communicator's, the complete ones of an array, or the spare ones. */
    struct tutti_mpi_request *next;
    struct tutti_mpi_operation operation;
    void *arrays; /* its counts and displacements, or NULL */
    atomic_bool is_done;
    bool is_concluded;
    int code;
    int index; /* in an array of the program's */

    /* It is served, or else MPI works on its mirrors. */
    struct tutti_mpi_served *served;
    MPI_Request passed;
    enum {
        TUTTI_MPI_TO_VOTE,
        TUTTI_MPI_VOTING,
        TUTTI_MPI_ON_GPUS,
        TUTTI_MPI_TO_RUN,
        TUTTI_MPI_RUNNING
    } stage;
    bool has_claim; /* on the twin */
    bool objects;   /* to its use: this rank before the vote, and any rank after it */
    struct tutti_call vote, call;
    struct tutti_extent *extents; /* room for the call's, which it keeps for the next */
    size_t extent_capacity;
    struct tutti_task task;
    ncclResult_t result;
    char message[TUTTI_MESSAGE_BYTES];
};

/* The requests that the program holds. */
TUTTI_MPI_SHARED atomic_size_t tutti_mpi_live_requests;

ncclResult_t tutti_mpi_request_create(struct tutti_mpi_request **request);
/* NULL for one of MPI's own. */
struct tutti_mpi_request *tutti_mpi_request_find(MPI_Request token);
void tutti_mpi_request_destroy(struct tutti_mpi_request *request);
void tutti_mpi_requests_free(void);

/* Runs it after the communicator's earlier ones. It has its `call` unless it is deferred, and any `vote`. */
void tutti_mpi_request_queue(struct tutti_mpi_request *request, struct tutti_mpi_served *served);
/* Whether any is queued and not done. */
bool tutti_mpi_is_busy(void);
/* Advances all that are queued, as far as they go without waiting. */
void tutti_mpi_advance(void);
/* The same, and lets the MPI underneath progress. */
void tutti_mpi_progress(void);
/* Returns once a queued request is done. */
void tutti_mpi_await(struct tutti_mpi_request *request);
void tutti_mpi_await_all(struct tutti_mpi_served *served);

/* A blocking call comes after the communicator's non-blocking ones. */
static inline void tutti_mpi_drain(struct tutti_mpi_served *served)
{
    if (TUTTI_UNLIKELY(atomic_load_explicit(&served->first, memory_order_acquire)))
        tutti_mpi_await_all(served);
}

#endif
