/* ranks.h: the ranks that live in one worker: their threads, communicators and barriers. */
#ifndef TUTTI_HARNESS_RANKS_H
#define TUTTI_HARNESS_RANKS_H

#include "harness/protocol.h"

/* Runs this worker's part of the current order. Returns only if it passes. */
void tutti_ranks_run(const struct tutti_test_case *test);
/* Where that has put the ranks. */
enum tutti_site tutti_ranks_site(void);

#endif
