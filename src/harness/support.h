/* support.h: what every part of the harness needs. Where the harness cannot go on, it exits. */
#ifndef TUTTI_HARNESS_SUPPORT_H
#define TUTTI_HARNESS_SUPPORT_H

#include <sys/types.h>

#include "base/util.h"

/* Prints why no verdict can be reached, and exits with status 2. */
TUTTI_PRINTF(1) _Noreturn void tutti_harness_quit(const char *format, ...);

/* An array of `count` elements. A new one is zeroed. */
void *tutti_harness_allocate(size_t count, size_t element_bytes);
void *tutti_harness_resize(void *array, size_t count, size_t element_bytes);

/* Extends a string on the heap, which starts as NULL. */
TUTTI_PRINTF(2) void tutti_harness_append(char **text, const char *format, ...);

/* A file in memory that every writer appends to. */
int tutti_harness_capture_create(void);
/* A file from `offset` to its end, as a string on the heap. */
char *tutti_harness_capture_read(int fd, off_t offset);

#endif
