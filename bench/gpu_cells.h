/* gpu_cells.h: what gpu_timer times. */
#ifndef TUTTI_BENCH_GPU_CELLS_H
#define TUTTI_BENCH_GPU_CELLS_H

#include "kit/call.h"

/* How calls follow each other: back to back, many in a group, many in a graph, with a kernel of the
 * program's before each, or with that on a stream of its own, which waits for the call as PyTorch's does. */
enum gpu_manner { GPU_QUEUED, GPU_GROUPED, GPU_REPLAYED, GPU_INTERLEAVED, GPU_AWAITED, GPU_MANNERS };

struct gpu_cell {
    char line[128]; /* as it was read */
    struct tutti_kit_call call;
    size_t bytes; /* of a rank's larger buffer, at most */
    enum gpu_manner manner;
    enum tutti_kit_memory last_memory; /* the last rank's; the others have device memory */
    bool is_unaligned;
};

/* Reads lines of `OPERATION SIZE [TRAIT...]`, or dies. The caller frees the cells. */
struct gpu_cell *gpu_cells_read(const char *path, int ranks, size_t *count);
/* What the last rank's buffers give or take, whichever is more: the bus carries both at once. */
size_t gpu_cell_bus_bytes(const struct gpu_cell *cell);
/* What a rank's buffers must give and take, with each input read once and each output written once. */
size_t gpu_cell_moved_bytes(const struct gpu_cell *cell, int rank);

#endif
