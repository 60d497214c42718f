/* statics.h: the main program's global and static variables, as symmetric memory. */
#ifndef TUTTI_SHMEM_STATICS_H
#define TUTTI_SHMEM_STATICS_H

#include "shmem/ending.h"

/* Collective. Fills the regions after the heap's. */
void tutti_shmem_statics_register(const char *function, ncclComm_t world);

#endif
