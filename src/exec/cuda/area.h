/* area.h: the layout of the team's shared area: the board, which is pinned, and then what only hosts use. */
#ifndef TUTTI_EXEC_CUDA_AREA_H
#define TUTTI_EXEC_CUDA_AREA_H

#include "exec/cuda/board.h"
#include "exec/cuda/import.h"

#define TUTTI_LARGEST_PAGE_BYTES (64 * TUTTI_KIB)

/* Where one rank offers an allocation to another. mapping.c has the states. */
struct tutti_offer {
    _Atomic uint32_t importer_and_state;
    _Atomic uint32_t error; /* the CUresult of opening it */
    struct tutti_import_ticket ticket;
    struct tutti_import *import; /* in the importer's process, or NULL */
};

struct tutti_desk {
    _Alignas(TUTTI_APART_BYTES) _Atomic uint32_t bell; /* a futex: this rank's service thread has work */
    _Atomic uint32_t offers_used;                      /* none of this rank's later offers ever was */
};

struct tutti_area {
    struct tutti_board board;
    int ring_lines; /* see slots.h */
    struct tutti_desk *desks;
    struct tutti_offer *offers; /* laid out like the board's `mapped` */
    size_t pinned_bytes, bytes;
};

/* The area that begins at `base`, in the host's address space or the GPU's. More workers make it no smaller.
 */
struct tutti_area tutti_area_at(uintptr_t base, int ranks, int workers);

int tutti_slot_lines(int ranks, int workers, bool is_uneven);

#endif
