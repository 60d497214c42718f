/* report.h: all that the programs print. A run that passes prints only its verdict, unless it is verbose. */
#ifndef TESTS_COLL_REPORT_H
#define TESTS_COLL_REPORT_H

#include <stddef.h>

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

/* Prints a line from this rank under MPITEST_VERBOSE=1. Needs MPI. */
PRINTF_LIKE void report_note(const char *format, ...);

/* Names the sub-case that later errors belong to. Under MPITEST_VERBOSE=1, rank 0 lists it. */
PRINTF_LIKE void report_case(const char *format, ...);

/* Counts a wrong result. Only a rank's first few are printed. */
PRINTF_LIKE void report_error(const char *format, ...);

/* Collective. Prints the verdict on all ranks' errors, and returns the exit status. */
int report_verdict(void);

/* Ends the job with status 2, for a test that cannot be run. */
PRINTF_LIKE _Noreturn void report_fatal(const char *format, ...);

/* As calloc(), but a shortage is fatal. */
void *calloc_or_die(size_t count, size_t bytes);

#endif
