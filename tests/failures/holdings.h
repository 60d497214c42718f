/* holdings.h: what a process has to give back. */
#ifndef TESTS_FAILURES_HOLDINGS_H
#define TESTS_FAILURES_HOLDINGS_H

#include <stddef.h>

/* For the environment of a case that checks. glibc would count its caches of freed blocks as in use. */
#define UNCACHED_HEAP "GLIBC_TUNABLES=glibc.malloc.tcache_count=0"

struct holdings {
    int descriptors, threads, segments;
    size_t heap_bytes, resident_bytes;
};
struct holdings holdings_get(void);
void holdings_check_flat(struct holdings before);

#endif
