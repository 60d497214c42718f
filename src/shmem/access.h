/* access.h: the host's shortcuts, for jobs in which it reaches every PE's memory by loads and stores. */
#ifndef TUTTI_SHMEM_HOST_ACCESS_H
#define TUTTI_SHMEM_HOST_ACCESS_H

#include <stdbool.h>

/* Whether this is such a job. All PEs agree on it. */
extern __attribute__((visibility("hidden"))) bool tutti_shmem_is_direct;

/* Once all regions are registered. */
void tutti_shmem_access_open(void);
void tutti_shmem_access_close(void);

#endif
