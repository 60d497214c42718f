/* founding.h: making a communicator of host ranks for the ranks of one of MPI's, if they all can. */
#ifndef TUTTI_MPI_FOUNDING_H
#define TUTTI_MPI_FOUNDING_H

#include <mpi.h>

#include "comm/comm.h"

/* Ranks join these with a bitwise or. */
struct tutti_mpi_ballot {
    uint64_t objects, objects_if_apart, lacks_gpus, has_not_started_cuda;
    /* The caller leaves these as zeros. */
    struct tutti_team_key key; /* rank 0's */
    uint64_t machine_ones, machine_zeros, spare_ones, spare_zeros;
};

/* Collective. Gives a communicator on all ranks or on none, and leaves the joined ballots in `ballot`. */
ncclComm_t tutti_mpi_comm_found(MPI_Comm handle, struct tutti_mpi_ballot *ballot);
/* MPI has no deadline, so a communicator has none unless the user has set one. */
void tutti_mpi_comm_make_patient(ncclComm_t comm);
/* Releases what is kept of freed communicators. */
void tutti_mpi_spare_release(void);

#endif
