#include "mpi/report.h"

#include <inttypes.h>

static int error_code = MPI_ERR_OTHER;
static _Atomic uint64_t calls[TUTTI_MPI_WAYS];

void tutti_mpi_report_prepare(void)
{
    int class;
    if (PMPI_Add_error_class(&class) == MPI_SUCCESS)
        PMPI_Add_error_code(class, &error_code);
    tutti_log_banner(); /* which reads the variables, so that calls are counted only if that is asked for */
}

int tutti_mpi_raise(MPI_Comm handle)
{
    char text[MPI_MAX_ERROR_STRING];
    snprintf(text, sizeof text, "Tutti: %.*s", (int)sizeof text - 8, tutti_error_last());
    PMPI_Add_error_string(error_code, text);
    PMPI_Comm_call_errhandler(handle, error_code);
    return error_code;
}

void tutti_mpi_count_slowly(enum tutti_mpi_way way)
{
    calls[way]++;
}

void tutti_mpi_counts_log(void)
{
    tutti_info(TUTTI_SUBSYS_INIT,
               "the MPI layer served %" PRIu64 " calls and passed on %" PRIu64 " (%" PRIu64 " ran on GPUs)",
               calls[TUTTI_MPI_SERVED] + calls[TUTTI_MPI_SERVED_ON_GPUS], calls[TUTTI_MPI_PASSED],
               calls[TUTTI_MPI_SERVED_ON_GPUS]);
}
