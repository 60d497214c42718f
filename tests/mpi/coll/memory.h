/* memory.h: the four kinds of memory. The CUDA driver is loaded when this rank first needs it. */
#ifndef TESTS_COLL_MEMORY_H
#define TESTS_COLL_MEMORY_H

#include <stddef.h>

enum memory_kind { MEMORY_HOST, MEMORY_PINNED, MEMORY_DEVICE, MEMORY_MANAGED, MEMORY_KINDS };

/* The kinds' names in arguments. */
extern const char *const memory_names[MEMORY_KINDS];

/* Returns `wanted` or, without a GPU, MEMORY_HOST. The other calls take only kinds that it has returned. */
enum memory_kind memory_choose(enum memory_kind wanted);

void *memory_allocate(enum memory_kind kind, size_t bytes);
void memory_free(enum memory_kind kind, void *memory);

/* Copies through the driver, and returns when the bytes have arrived. */
void memory_copy(void *target, const void *source, size_t bytes);

#endif
