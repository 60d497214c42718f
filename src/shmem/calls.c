/* calls.c: every call that is a form of a primitive. */
#include "shmem/collectives.h"
#include "shmem/teams.h"

/* These two are functions as well as generics. */
#undef shmem_sync
#undef shmem_wait_until

TUTTI_SHMEM_COMMON_CALLS(TUTTI_SHMEM_DEFINE)
TUTTI_SHMEM_HOST_CALLS(TUTTI_SHMEM_DEFINE)
