/* yield.h: giving up the core for a moment.
 *
 * Between ranks that wait for each other, a yield is the cheapest way. But a busy thread that gets the core
 * keeps it for a whole time slice, while a thread that wakes from a sleep goes ahead of it. */
#ifndef TUTTI_BASE_YIELD_H
#define TUTTI_BASE_YIELD_H

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

/* Returns false instead, if this thread's yields have lately lost it whole slices. The caller then sleeps.
 * `useful_ns` of a yield are no loss: that is how long other ranks may have the core for their part of the
 * call. */
bool tutti_try_yield(uint64_t useful_ns);
/* The same, with the shortest nap for a sleep. */
void tutti_yield(void);
/* Yields until a wait has lasted for `awake_ns`, and then naps for a fraction of its length. */
void tutti_back_off(uint64_t waited_ns, uint64_t awake_ns, uint64_t longest_nap_ns);

/* poll() for up to `most_ms`, but while a wait is young it only yields: waking an idle core takes longer. */
int tutti_poll_descriptors(struct pollfd *descriptors, nfds_t count, uint64_t waited_ns, int most_ms);

/* A pause between polls, which grows with the wait. */
void tutti_poll_pause(uint64_t waited_ns);

#endif
