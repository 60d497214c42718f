/* layout.h: where the bytes of some values lie, in the order of packing. Unlike MPI_Pack, it converts any
 * stretch of them, on any thread. */
#ifndef TUTTI_MPI_LAYOUT_H
#define TUTTI_MPI_LAYOUT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "reduce/fold.h"

/* Copies of one thing, `stride` apart. Addresses are integers, since they may count from MPI_BOTTOM. */
struct tutti_mpi_piece {
    intptr_t offset, stride;
    size_t repeats, bytes;          /* the bytes are those of one */
    struct tutti_mpi_layout *inner; /* or NULL for a run of bytes */
    size_t start;                   /* among its layout's packed bytes */
};

struct tutti_mpi_layout {
    atomic_size_t holders;
    size_t bytes;          /* when packed */
    intptr_t lower, upper; /* the offsets of its lowest byte, and past its highest */
    size_t count;
    struct tutti_mpi_piece pieces[];
};

/* Empty, and NULL if memory runs out. */
struct tutti_mpi_layout *tutti_mpi_layout_create(size_t room);
/* Takes the room of one piece, unless it continues the last. */
void tutti_mpi_layout_append(struct tutti_mpi_layout *layout, struct tutti_mpi_piece piece);
/* Takes NULL. */
void tutti_mpi_layout_release(struct tutti_mpi_layout *layout);

static inline struct tutti_mpi_layout *tutti_mpi_layout_hold(struct tutti_mpi_layout *layout)
{
    atomic_fetch_add_explicit(&layout->holders, 1, memory_order_relaxed);
    return layout;
}

/* Copies of `inner`, said as simply as they can be. The piece does not hold it. */
struct tutti_mpi_piece tutti_mpi_piece_of(struct tutti_mpi_layout *inner, intptr_t offset, size_t repeats,
                                          intptr_t stride);

/* Long runs go through `copy`, with the hints of a fold. */
struct tutti_mpi_conversion {
    tutti_fold_fn copy; /* or NULL */
    bool packs, posts, streams;
};

/* Returns the end of the packed bytes. */
char *tutti_mpi_piece_convert(const struct tutti_mpi_piece *piece, char *packed,
                              const struct tutti_mpi_conversion *how);
/* Converts `bytes` from packed byte `start` on, in a layout whose offsets are addresses. */
void tutti_mpi_layout_convert(const struct tutti_mpi_layout *layout, size_t start, size_t bytes, char *packed,
                              const struct tutti_mpi_conversion *how);
/* Gives the address of that layout's packed byte `start`, and how many lie in a row from there. */
char *tutti_mpi_layout_locate(const struct tutti_mpi_layout *layout, size_t start, size_t *run_bytes);

#endif
