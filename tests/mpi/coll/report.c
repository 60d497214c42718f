#include "report.h"

#include <errno.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_BYTES = 1024, PRINTED_ERRORS = 5, STATUS_FATAL = 2 };

/* A line is formatted first and written whole, so that those of different ranks do not mix. */
#define FORMAT_INTO(line, format)                        \
    do {                                                 \
        va_list arguments;                               \
        va_start(arguments, format);                     \
        vsnprintf(line, sizeof line, format, arguments); \
        va_end(arguments);                               \
    } while (0)

static char current_case[LINE_BYTES];
static long errors;

static bool is_verbose(void)
{
    const char *value = getenv("MPITEST_VERBOSE");
    return value && *value && strcmp(value, "0") != 0;
}

static int world_rank(void)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

void report_note(const char *format, ...)
{
    if (!is_verbose())
        return;
    char line[LINE_BYTES];
    FORMAT_INTO(line, format);
    printf("rank %d: %s\n", world_rank(), line);
    fflush(stdout);
}

void report_case(const char *format, ...)
{
    FORMAT_INTO(current_case, format);
    if (world_rank() == 0)
        report_note("%s", current_case);
}

void report_error(const char *format, ...)
{
    if (++errors > PRINTED_ERRORS)
        return;
    char line[LINE_BYTES];
    FORMAT_INTO(line, format);
    fprintf(stderr, "rank %d: %s: %s\n", world_rank(), current_case, line);
}

int report_verdict(void)
{
    /* By the profiling name, so that the layer under test has no part in its own verdict. */
    long total = -1;
    PMPI_Allreduce(&errors, &total, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (world_rank() == 0 && total == 0)
        printf(" No Errors\n");
    else if (world_rank() == 0)
        printf(" Found %ld errors\n", total);
    fflush(stdout);
    return total == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

void report_fatal(const char *format, ...)
{
    char line[LINE_BYTES];
    FORMAT_INTO(line, format);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
    /* Launchers end a job when a rank fails. MPI_Abort would too, but MPICH's may lose the message. */
    exit(STATUS_FATAL);
}

void *calloc_or_die(size_t count, size_t bytes)
{
    void *memory = calloc(count ? count : 1, bytes);
    if (!memory)
        report_fatal("no memory for %zu items of %zu bytes", count, bytes);
    return memory;
}
