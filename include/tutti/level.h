/* level.h: how thorough a run is. `tutti suite --level` sets a variable for each field. */
#ifndef TUTTI_LEVEL_H
#define TUTTI_LEVEL_H

#include <stddef.h>

#define TUTTI_LEVEL_MAX_VALUES 256

struct tutti_level_list {
    int count;
    size_t values[TUTTI_LEVEL_MAX_VALUES];
};

struct tutti_level {
    int number;                           /* TUTTI_LEVEL, or -1 */
    struct tutti_level_list memory_sizes; /* TUTTI_LEVEL_MEMORY_SIZES: of a buffer, in bytes */
    struct tutti_level_list block_sizes;  /* TUTTI_LEVEL_BLOCK_SIZES: threads in a block of a kernel */
    int iterations;                       /* TUTTI_LEVEL_ITERATIONS */
    int warmups;                          /* TUTTI_LEVEL_WARMUPS */
    size_t max_memory;                    /* TUTTI_LEVEL_MAX_MEMORY: bytes in all of one rank's buffers */
    double percent;                       /* TUTTI_LEVEL_PERCENT: how much of an input space to try */
};

#endif
