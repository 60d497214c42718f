/* job.h: one run of a test, as host threads or a kernel carry it out. */
#ifndef TUTTI_TESTS_SHMEM_JOB_H
#define TUTTI_TESTS_SHMEM_JOB_H

#include <shmemx.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The order matters: see the functions below. */
/* clang-format off */
enum operation {
    GET, GET_NBI, G,
    PUT, PUT_NBI, P, POINTER, PUT_SIGNAL, PUT_SIGNAL_NBI,
    ALLTOALL, FCOLLECT, COLLECT, BROADCAST, REDUCE,
    BARRIER_ALL, SYNC_ALL, TEAM_BARRIER, TEAM_SYNC, QUIET, PING_ALL, INIT,
    PING_PONG, SIGNAL_FETCH,
    FETCH, SET, SWAP, COMPARE_SWAP, ADD, FETCH_ADD, INC, FETCH_INC, AND, FETCH_AND, OR, FETCH_OR, XOR, FETCH_XOR
};
/* clang-format on */

enum { WARP_THREADS = 32 };
#define FIRST_WORD UINT64_C(0x0ff00ff00ff00ff0)

/* An actor is a thread, a warp or a block. Each has a share of the buffers, and a word that starts as
 * FIRST_WORD. */
struct job {
    enum operation operation;
    enum tutti_scope scope;
    int groups, threads, actors_in_group, loops;
    bool checks;
    size_t bytes, share_bytes;
    unsigned char *source, *dest;
    uint64_t *words, *errors;
    shmem_team_t *teams; /* by group */
    shmem_ctx_t ctx;
};

static inline TUTTI_SHMEM_ANYWHERE bool is_get(enum operation operation)
{
    return operation <= G;
}

static inline TUTTI_SHMEM_ANYWHERE bool is_transfer(enum operation operation)
{
    return operation <= PUT_SIGNAL_NBI;
}

static inline TUTTI_SHMEM_ANYWHERE bool is_collective(enum operation operation)
{
    return operation >= ALLTOALL && operation <= REDUCE;
}

static inline TUTTI_SHMEM_ANYWHERE bool is_barrier(enum operation operation)
{
    return operation >= BARRIER_ALL && operation <= TEAM_SYNC;
}

/* Each returns when the job is done. */
void play_on_host(const struct job *job);
void play_on_gpu(const struct job *job);

#ifdef __cplusplus
}
#endif

#endif
