/* ending.h: how a PE ends other than by shmem_finalize(): by its own error, a peer's death or a global exit.
 *
 * OpenSHMEM's calls return no errors, so a PE that meets one says why and exits with status 1. */
#ifndef TUTTI_SHMEM_ENDING_H
#define TUTTI_SHMEM_ENDING_H

#include <shmemx.h>
#include <tutti/shmem_places.h>

#include "base/util.h"

_Noreturn void tutti_shmem_fail(const char *function, const char *format, ...) TUTTI_PRINTF(2);

/* Zeroed memory for free(). */
void *tutti_shmem_allocate(const char *function, size_t bytes);

/* Whether this thread is running the exit handlers of a global exit. */
bool tutti_shmem_is_exiting(void);

/* The sentry is a thread that ends the PE even while the program computes, or spins on a variable. */
void tutti_shmem_sentry_start(const char *function, ncclComm_t world);
/* From now on peers may end. */
void tutti_shmem_sentry_excuse_peers(void);
void tutti_shmem_sentry_stop(void);

#endif
