/* decode.h: a datatype's layout, from MPI's account of how the type was made. */
#ifndef TUTTI_MPI_DECODE_H
#define TUTTI_MPI_DECODE_H

#include <mpi.h>

#include "base/log.h"
#include "mpi/layout.h"

/* Of one element. The caller releases it. */
ncclResult_t tutti_mpi_type_decode(MPI_Datatype type, struct tutti_mpi_layout **layout);

#endif
