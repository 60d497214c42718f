#include "mpi/report.h"

#include <inttypes.h>

/* The first is Tutti's own. MPICH garbles the text of a code that is added to one of its classes. */
static struct {
    int class, code;
} errors[] = {
    { MPI_ERR_OTHER, MPI_ERR_OTHER },
#ifdef OPEN_MPI
    { MPI_ERR_COUNT, MPI_ERR_COUNT },
    { MPI_ERR_TYPE, MPI_ERR_TYPE },
    { MPI_ERR_BUFFER, MPI_ERR_BUFFER },
#endif
};
static _Thread_local size_t next_error;
static _Atomic uint64_t calls[TUTTI_MPI_WAYS];

void tutti_mpi_report_prepare(void)
{
    PMPI_Add_error_class(&errors[0].class);
    for (size_t i = 0; i < TUTTI_COUNT_OF(errors); i++)
        PMPI_Add_error_code(errors[i].class, &errors[i].code);
    tutti_log_banner(); /* which reads the variables, so that calls are counted only if that is asked for */
}

void tutti_mpi_classify(int class)
{
    for (next_error = TUTTI_COUNT_OF(errors) - 1; next_error && errors[next_error].class != class;)
        next_error--;
}

int tutti_mpi_raise(MPI_Comm handle)
{
    char text[MPI_MAX_ERROR_STRING];
    int code = errors[next_error].code;
    next_error = 0;
    snprintf(text, sizeof text, "Tutti: %.*s", (int)sizeof text - 8, tutti_error_last());
    PMPI_Add_error_string(code, text);
    PMPI_Comm_call_errhandler(handle, code);
    return code;
}

void tutti_mpi_count_slowly(enum tutti_mpi_way way)
{
    calls[way]++;
}

void tutti_mpi_counts_log(void)
{
    tutti_info(TUTTI_SUBSYS_INIT,
               "the MPI layer served %" PRIu64 " calls and passed on %" PRIu64 " (%" PRIu64 " ran on GPUs)",
               calls[TUTTI_MPI_SERVED], calls[TUTTI_MPI_PASSED], calls[TUTTI_MPI_RAN_ON_GPUS]);
}
