/* program.h: what the libraries that a program needs say about how to start it. */
#ifndef TUTTI_CLI_SUITE_PROGRAM_H
#define TUTTI_CLI_SUITE_PROGRAM_H

#include <stdbool.h>

enum tutti_mpi_family { TUTTI_NO_MPI, TUTTI_OPEN_MPI, TUTTI_MPICH };

struct tutti_program {
    bool is_elf;
    bool is_own; /* linked to one of Tutti's libraries, so its ranks need no GPU of their own */
    enum tutti_mpi_family mpi;
};

/* All zero for a script or a missing file. */
struct tutti_program tutti_program_inspect(const char *path);

#endif
