/* shmem.h: the OpenSHMEM 1.5 C API. Link with -ltutti_shmem. docs/shmem.md explains it.
 *
 * The calls that come in many types are listed in tutti/shmem_calls.h. shmemx.h adds the GPU. */
#ifndef TUTTI_SHMEM_H
#define TUTTI_SHMEM_H

#include "tutti/shmem_calls.h"

#define SHMEM_MAJOR_VERSION 1
#define SHMEM_MINOR_VERSION 5
#define SHMEM_MAX_NAME_LEN 256
#define SHMEM_VENDOR_STRING "Tutti " TUTTI_VERSION

#define SHMEM_THREAD_SINGLE 0
#define SHMEM_THREAD_FUNNELED 1
#define SHMEM_THREAD_SERIALIZED 2
#define SHMEM_THREAD_MULTIPLE 3

#define SHMEM_MALLOC_ATOMICS_REMOTE 1L
#define SHMEM_MALLOC_SIGNAL_REMOTE 2L

/* Handles are numbers. A context's low half is its team. */
typedef struct tutti_shmem_team_handle *shmem_team_t;
#define SHMEM_TEAM_INVALID ((shmem_team_t)0)
#define SHMEM_TEAM_WORLD ((shmem_team_t)TUTTI_SHMEM_WORLD)
#define SHMEM_TEAM_SHARED ((shmem_team_t)TUTTI_SHMEM_SHARED)

typedef struct {
    int num_contexts;
} shmem_team_config_t;
#define SHMEM_TEAM_NUM_CONTEXTS 1L

typedef struct tutti_shmem_context_handle *shmem_ctx_t;
#define SHMEM_CTX_INVALID ((shmem_ctx_t)0)
#define SHMEM_CTX_DEFAULT ((shmem_ctx_t)TUTTI_SHMEM_WORLD)
#define SHMEM_CTX_SERIALIZED 1L
#define SHMEM_CTX_PRIVATE 2L
#define SHMEM_CTX_NOSTORE 4L

#define SHMEM_SIGNAL_SET ((int)TUTTI_GIN_SET)
#define SHMEM_SIGNAL_ADD ((int)TUTTI_GIN_ADD)

#define SHMEM_CMP_EQ ((int)TUTTI_EQUAL)
#define SHMEM_CMP_NE ((int)TUTTI_UNEQUAL)
#define SHMEM_CMP_GT ((int)TUTTI_ABOVE)
#define SHMEM_CMP_GE ((int)TUTTI_AT_LEAST)
#define SHMEM_CMP_LT ((int)TUTTI_BELOW)
#define SHMEM_CMP_LE ((int)TUTTI_AT_MOST)

/* For active sets. A pSync carries an ncclUniqueId and a signal, once. */
#define SHMEM_SYNC_VALUE 0L
#define SHMEM_SYNC_SIZE 17
#define SHMEM_BARRIER_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_BCAST_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_COLLECT_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_REDUCE_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_ALLTOALL_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_ALLTOALLS_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_REDUCE_MIN_WRKDATA_SIZE 1

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Set-up. Every thread level gets SHMEM_THREAD_MULTIPLE ---- */

void shmem_init(void);
int shmem_init_thread(int requested, int *provided);
void shmem_query_thread(int *provided);
void shmem_finalize(void);
__attribute__((noreturn)) void shmem_global_exit(int status);

int shmem_pe_accessible(int pe);
int shmem_addr_accessible(const void *addr, int pe);
void shmem_info_get_version(int *major, int *minor);
void shmem_info_get_name(char *name);
void shmem_pcontrol(int level, ...);

/* ---- The symmetric heap ---- */

void *shmem_malloc(size_t size);
void *shmem_malloc_with_hints(size_t size, long hints);
void *shmem_calloc(size_t count, size_t size);
void *shmem_align(size_t alignment, size_t size);
void *shmem_realloc(void *ptr, size_t size);
void shmem_free(void *ptr);

/* ---- Teams and contexts ---- */

int shmem_team_get_config(shmem_team_t team, long config_mask, shmem_team_config_t *config);
int shmem_team_split_strided(shmem_team_t parent_team, int start, int stride, int size,
                             const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team);
int shmem_team_split_2d(shmem_team_t parent_team, int xrange, const shmem_team_config_t *xaxis_config,
                        long xaxis_mask, shmem_team_t *xaxis_team, const shmem_team_config_t *yaxis_config,
                        long yaxis_mask, shmem_team_t *yaxis_team);
void shmem_team_destroy(shmem_team_t team);

int shmem_ctx_create(long options, shmem_ctx_t *ctx);
int shmem_team_create_ctx(shmem_team_t team, long options, shmem_ctx_t *ctx);
void shmem_ctx_destroy(shmem_ctx_t ctx);
int shmem_ctx_get_team(shmem_ctx_t ctx, shmem_team_t *team);

/* ---- Locks ---- */

void shmem_set_lock(long *lock);
int shmem_test_lock(long *lock);
void shmem_clear_lock(long *lock);

/* ---- The rest ---- */

#define TUTTI_SHMEM_DECLARE(Result, name, parameters, ...) Result name parameters;
TUTTI_SHMEM_HOST_CALLS(TUTTI_SHMEM_DECLARE)
#ifndef __CUDA_ARCH__
#define TUTTI_SHMEM_DECLARE_COMMON(...) TUTTI_SHMEM_ANYWHERE TUTTI_SHMEM_DECLARE(__VA_ARGS__)
TUTTI_SHMEM_COMMON_CALLS(TUTTI_SHMEM_DECLARE_COMMON)
#endif

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#ifdef __CUDACC__
#include "tutti/shmem_kernel.h"
#elif !defined(__cplusplus) && defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L
#include "tutti/shmem_generic.h"
#endif

/* ---- Older spellings of constants ---- */

#define _SHMEM_MAJOR_VERSION SHMEM_MAJOR_VERSION
#define _SHMEM_MINOR_VERSION SHMEM_MINOR_VERSION
#define _SHMEM_MAX_NAME_LEN SHMEM_MAX_NAME_LEN
#define _SHMEM_VENDOR_STRING SHMEM_VENDOR_STRING
#define _SHMEM_CMP_EQ SHMEM_CMP_EQ
#define _SHMEM_CMP_NE SHMEM_CMP_NE
#define _SHMEM_CMP_GT SHMEM_CMP_GT
#define _SHMEM_CMP_GE SHMEM_CMP_GE
#define _SHMEM_CMP_LT SHMEM_CMP_LT
#define _SHMEM_CMP_LE SHMEM_CMP_LE
#define _SHMEM_SYNC_VALUE SHMEM_SYNC_VALUE
#define _SHMEM_BARRIER_SYNC_SIZE SHMEM_SYNC_SIZE
#define _SHMEM_BCAST_SYNC_SIZE SHMEM_SYNC_SIZE
#define _SHMEM_COLLECT_SYNC_SIZE SHMEM_SYNC_SIZE
#define _SHMEM_REDUCE_SYNC_SIZE SHMEM_SYNC_SIZE
#define _SHMEM_REDUCE_MIN_WRKDATA_SIZE SHMEM_REDUCE_MIN_WRKDATA_SIZE

#endif
