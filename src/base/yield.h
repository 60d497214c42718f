/* yield.h: giving up the core for a moment.
 *
 * Between ranks that wait for each other, a yield is the cheapest way. But a busy thread that gets the core
 * keeps it for a whole time slice, while a thread that wakes from a sleep goes ahead of it. */
#ifndef TUTTI_BASE_YIELD_H
#define TUTTI_BASE_YIELD_H

#include <stdbool.h>
#include <stdint.h>

/* Returns false instead, if this thread's yields have lately lost it whole slices. The caller then sleeps. */
bool tutti_try_yield(void);
/* The same, with the shortest nap for a sleep. */
void tutti_yield(void);
/* Yields until a wait has lasted for `awake_ns`, and then naps for a fraction of its length. */
void tutti_back_off(uint64_t waited_ns, uint64_t awake_ns, uint64_t longest_nap_ns);

#endif
