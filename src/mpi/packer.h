/* packer.h: packing a long call's data piece by piece, on its way to the peers and from them. */
#ifndef TUTTI_MPI_PACKER_H
#define TUTTI_MPI_PACKER_H

#include "exec/call.h"
#include "mpi/view.h"

struct tutti_mpi_packer {
    struct tutti_packer calls;
    tutti_fold_fn copy;
    struct tutti_mpi_layout *layouts[2]; /* the input's and the output's, or NULL */
};

/* Gives the views that are copies made-up addresses, in place of memory. The packer needs nothing of the
 * views or their types afterwards. It has to be closed even if this fails. An input in place starts with the
 * output's `own_block`. */
ncclResult_t tutti_mpi_packer_open(struct tutti_mpi_packer *packer, struct tutti_mpi_view *input,
                                   struct tutti_mpi_view *output, int own_block, tutti_fold_fn kernel);
void tutti_mpi_packer_close(struct tutti_mpi_packer *packer);

#endif
