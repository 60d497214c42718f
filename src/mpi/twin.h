/* twin.h: the same ranks on their GPUs, for long calls whose buffers are all there.
 *
 * Only each rank knows where its buffers are, so all vote first. A process lets one twin work at a time: the
 * streams of two may share a hardware queue, and ranks could park them in different orders. */
#ifndef TUTTI_MPI_TWIN_H
#define TUTTI_MPI_TWIN_H

#include "mpi/operation.h"

/* From here on, a kernel between processes is faster than a way through the host. */
#define TUTTI_MPI_GPU_BYTES (512 * TUTTI_KIB)

/* Before a vote: whether this rank can run the operation on its twin. If so, tutti_mpi_twin_unclaim() is due.
 */
bool tutti_mpi_twin_claim(struct tutti_mpi_served *served, const struct tutti_mpi_operation *operation);
void tutti_mpi_twin_unclaim(void);

/* Once all ranks have claimed theirs. Returns false on all if they can have none, now or later. It makes no
 * call to MPI. */
bool tutti_mpi_twin_provide(struct tutti_mpi_served *served);
/* A failure of these two fails the communicator. The second gives ncclInProgress unless it `waits`. */
ncclResult_t tutti_mpi_twin_start(struct tutti_mpi_served *served, struct tutti_mpi_operation *operation);
ncclResult_t tutti_mpi_twin_finish(struct tutti_mpi_served *served, bool waits);

void tutti_mpi_twin_destroy(struct tutti_mpi_served *served);

#endif
