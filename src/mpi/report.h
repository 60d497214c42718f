/* report.h: what the layer tells the program. */
#ifndef TUTTI_MPI_REPORT_H
#define TUTTI_MPI_REPORT_H

#include <mpi.h>

#include "base/log.h"

/* A call that ran on GPUs counts as served too. */
enum tutti_mpi_way { TUTTI_MPI_PASSED, TUTTI_MPI_SERVED, TUTTI_MPI_RAN_ON_GPUS, TUTTI_MPI_WAYS };

void tutti_mpi_report_prepare(void);
void tutti_mpi_count_slowly(enum tutti_mpi_way way);
void tutti_mpi_counts_log(void);
/* Gives the last error to the communicator's handler. */
__attribute__((cold)) int tutti_mpi_raise(MPI_Comm handle);

/* Fails with an error that MPI has a class for. */
#define TUTTI_MPI_REFUSE(class, ...) (tutti_mpi_classify(class), TUTTI_FAIL(ncclInvalidArgument, __VA_ARGS__))
/* For this thread's next error. */
__attribute__((cold)) void tutti_mpi_classify(int class);

static inline void tutti_mpi_count(enum tutti_mpi_way way)
{
    if (TUTTI_UNLIKELY(tutti_info_enabled(TUTTI_SUBSYS_INIT)))
        tutti_mpi_count_slowly(way);
}

static inline int tutti_mpi_code(MPI_Comm handle, ncclResult_t result)
{
    return TUTTI_LIKELY(result == ncclSuccess) ? MPI_SUCCESS : tutti_mpi_raise(handle);
}

#endif
