/* served.h: the MPI communicators whose collectives Tutti serves. */
#ifndef TUTTI_MPI_SERVED_H
#define TUTTI_MPI_SERVED_H

#include "comm/comm.h"
#include "link/idle.h"
#include "mpi/types.h"

struct tutti_mpi_request;

struct tutti_mpi_served {
    ncclComm_t comm;    /* of host ranks */
    MPI_Comm handle;    /* MPI_COMM_WORLD once the program has freed it */
    atomic_int holders; /* the handle, and each request */
    /* These four are the same on all ranks. */
    bool is_apart; /* on several machines */
    bool may_use_gpus;
    bool has_started_cuda; /* every rank had, at the latest vote */
    unsigned ragged_calls;

    /* twin.c's. The communicator is there from the first call that has a use for it. */
    ncclComm_t twin;
    cudaStream_t twin_stream;
    int twin_device;
    bool lacks_twin; /* this rank, for good */

    /* progress.c's: the requests that are not done, in order. */
    struct tutti_mpi_request *_Atomic first, *last;
    struct tutti_mpi_served *next_busy;
    struct tutti_stopwatch waited;
};

/* A thread's latest lookups hold until any communicator is freed, since MPI then reuses the handle. */
struct tutti_mpi_lookup {
    MPI_Comm handle;
    struct tutti_mpi_served *served;
    uint64_t era;
};
enum { TUTTI_MPI_LOOKUP_BITS = 3 };
extern TUTTI_MPI_LOCAL struct tutti_mpi_lookup tutti_mpi_lookups[1 << TUTTI_MPI_LOOKUP_BITS];
TUTTI_MPI_SHARED _Atomic uint64_t tutti_mpi_era;

/* Whether buffers may be in GPU memory, and whether the MPI underneath takes that. Valid after any lookup. */
TUTTI_MPI_SHARED bool tutti_mpi_sees_gpus, tutti_mpi_is_gpu_aware;

struct tutti_mpi_call;
struct tutti_mpi_served *tutti_mpi_look_up(MPI_Comm handle, struct tutti_mpi_call *blocking);

/* NULL if calls go to the MPI underneath, unless this one `is_done`. Setting a communicator up is collective
 * and waits, so it takes a `blocking` call. */
static inline struct tutti_mpi_served *tutti_mpi_served(MPI_Comm handle, struct tutti_mpi_call *blocking)
{
    const struct tutti_mpi_lookup *known = &tutti_mpi_lookups[TUTTI_MPI_HASH(handle, TUTTI_MPI_LOOKUP_BITS)];
    return TUTTI_LIKELY(known->handle == handle &&
                        known->era == atomic_load_explicit(&tutti_mpi_era, memory_order_relaxed))
               ? known->served
               : tutti_mpi_look_up(handle, blocking);
}

void tutti_mpi_served_release(struct tutti_mpi_served *served);

#endif
