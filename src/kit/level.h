/* level.h: the one reader of the TUTTI_LEVEL variables. */
#ifndef TUTTI_KIT_LEVEL_H
#define TUTTI_KIT_LEVEL_H

#include <tutti/level.h>

#include "kit/error.h"

enum { TUTTI_KIT_MOST_BLOCK_THREADS = 1024 };

/* Replaces each field whose variable is set and not empty. The others keep the caller's defaults. */
ncclResult_t tutti_kit_level_read(struct tutti_level *level);

/* The memory sizes of which `buffers` buffers fit under the ceiling. It is a failure if there is none. */
ncclResult_t tutti_kit_level_sizes(const struct tutti_level *level, int buffers,
                                   struct tutti_level_list *sizes);

/* How many of `space` inputs the level tries: its share, rounded up, and at least one. */
uint64_t tutti_kit_level_sample_count(const struct tutti_level *level, uint64_t space);
/* The space is cut into that many even runs. This is where run `index` starts, or, if `index` is their count,
 * where the last one ends. */
uint64_t tutti_kit_level_sample_start(const struct tutti_level *level, uint64_t space, uint64_t index);

#endif
