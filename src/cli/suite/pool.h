/* pool.h: the memory of plans and results. What is taken lives until the pool is rewound.
 *
 * A forked child does not have the pool, so that starting a test costs the same in a plan of any size. */
#ifndef TUTTI_CLI_SUITE_POOL_H
#define TUTTI_CLI_SUITE_POOL_H

#include "base/util.h"

/* Zeroed memory. */
void *tutti_pool_take(size_t bytes);
/* Returns an array with `count` elements, moved if need be so that two more fit. It starts as NULL. */
void *tutti_pool_grow(void *array, size_t count, size_t element_bytes);
size_t tutti_pool_bytes(void);
/* Frees what was taken since the pool had this size. */
void tutti_pool_rewind(size_t bytes);
/* The same, but returns a copy of `text`, which may lie in what is freed. */
char *tutti_pool_rewind_but(size_t bytes, const char *text);

#endif
