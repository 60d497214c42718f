/* layout.h: where a datatype's bytes lie, if that is simple to say. Packing by it saves setting MPI's own
 * packing up, which takes longer than a short call. */
#ifndef TUTTI_MPI_LAYOUT_H
#define TUTTI_MPI_LAYOUT_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Equal runs of bytes, `stride` apart. The first is at `offset` from its element's address. */
struct tutti_mpi_piece {
    MPI_Aint offset, stride;
    size_t bytes, runs;
};

/* Of one element, in the order of packing. */
struct tutti_mpi_layout {
    size_t count;
    struct tutti_mpi_piece pieces[8];
};

/* For a type with `bytes` among the `span_bytes` from `lower` on. It packs on `self`, and takes time for the
 * whole span. Returns false if the type has too many pieces, or cannot be packed. */
bool tutti_mpi_layout_probe(struct tutti_mpi_layout *layout, MPI_Datatype type, size_t bytes, MPI_Aint lower,
                            size_t span_bytes, MPI_Comm self);

/* Packs or unpacks `count` elements, `extent` apart. `values` is an integer, since it may be MPI_BOTTOM. */
void tutti_mpi_layout_convert(const struct tutti_mpi_layout *layout, uintptr_t values, MPI_Count count,
                              MPI_Aint extent, char *packed, bool packs);

#endif
