/* teams.h: teams, each of which is a communicator. */
#ifndef TUTTI_SHMEM_TEAMS_H
#define TUTTI_SHMEM_TEAMS_H

#include "shmem/ending.h"

struct tutti_shmem_team {
    ncclComm_t host;
    /* With a heap on the GPU. Each is made at its first use. */
    ncclComm_t gpu;
    cudaStream_t gpu_stream, host_stream;

    bool is_taken;
    int contexts;
    struct {
        int start, log_stride, size;
    } set; /* zeros, unless it stands for an active set */
};

extern __attribute__((visibility("hidden"))) struct tutti_shmem_team tutti_shmem_teams[TUTTI_SHMEM_TEAMS];

static inline struct tutti_shmem_team *tutti_shmem_team_of(struct tutti_shmem_call call)
{
    tutti_shmem_roster_of(call);
    return &tutti_shmem_teams[call.team % TUTTI_SHMEM_TEAMS];
}

/* Starts the world, which then owns its communicators. */
void tutti_shmem_teams_open(const char *function, ncclComm_t host);
/* Collective, once the heap is there: makes the shared team, and shows both to kernels. */
void tutti_shmem_teams_complete(const char *function);
void tutti_shmem_teams_close(void);

/* The team's communicator of GPU ranks. The first call is collective. */
ncclComm_t tutti_shmem_team_gpu(struct tutti_shmem_call call);

/* The handle of an active set's team. The first call is collective for that set. */
uint32_t tutti_shmem_active_set(const char *function, int start, int log_stride, int size, long *sync);

#endif
