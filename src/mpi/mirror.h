/* mirror.h: a buffer in GPU memory, laid out alike in pinned memory, where the host can work on it. */
#ifndef TUTTI_MPI_MIRROR_H
#define TUTTI_MPI_MIRROR_H

#include "mpi/view.h"

struct tutti_mpi_mirror {
    char *pinned;    /* or NULL */
    uintptr_t shift; /* from the buffer to its mirror */
    int device;
};

/* The GPU that a view's buffer is on, or -1. */
int tutti_mpi_view_device(const struct tutti_mpi_view *view);

/* Mirrors what two views of one buffer show, and copies the blocks of `input`. Either may have no bytes. The
 * stream may be NULL. */
ncclResult_t tutti_mpi_mirror_open(struct tutti_mpi_mirror *mirror, int device,
                                   const struct tutti_mpi_view *input, const struct tutti_mpi_view *output,
                                   cudaStream_t stream);
/* Copies the values of a view of the mirror back, and nothing of the gaps between them. */
ncclResult_t tutti_mpi_mirror_store(const struct tutti_mpi_mirror *mirror,
                                    const struct tutti_mpi_view *output);
void tutti_mpi_mirror_close(struct tutti_mpi_mirror *mirror);

#endif
