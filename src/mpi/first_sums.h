/* first_sums.h: short sums and products of floats on a communicator that is not set up.
 *
 * Their bits have to be those of later calls, so MPI cannot do them. Instead it gathers all ranks' elements,
 * and each rank folds them, which takes a fraction of a set-up's time. */
#ifndef TUTTI_MPI_FIRST_SUMS_H
#define TUTTI_MPI_FIRST_SUMS_H

#include "mpi/operation.h"

/* Comes before the others, with NULL if the settings could not be read. */
void tutti_mpi_first_sums_prepare(const struct tutti_settings *settings);
/* Collective, for a blocking call that rounds. Returns whether it is done, which is so on all ranks or on
 * none. It is not if any rank `objects`, if ranks disagree on the call, if they are on several machines, or
 * after many such calls.
 */
bool tutti_mpi_first_sum(const struct tutti_mpi_call *call, bool objects);
/* The handle is about to be freed, or its communicator to be set up. */
void tutti_mpi_first_sums_forget(MPI_Comm handle);

#endif
