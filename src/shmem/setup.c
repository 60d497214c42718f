/* setup.c: starting and finalizing a PE, and questions about the library. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "shmem/access.h"
#include "shmem/collectives.h"
#include "shmem/driver.h"
#include "shmem/gpu.h"
#include "shmem/heap.h"
#include "shmem/statics.h"
#include "shmem/teams.h"

struct tutti_shmem_pe tutti_shmem_self;
/* That is the PE, or 0. A forked child is none. */
static pid_t process;

/* ---- Starting ---- */

/* A vote matches no call of the program's, so a PE that leaves too early is found out. */
static void take_leave(const char *function)
{
    struct tutti_shmem_call call = { function, TUTTI_SHMEM_WORLD, TUTTI_THREAD };
    if (tutti_shmem_has_gpu)
        tutti_shmem_driver_drain();
    tutti_shmem_quiet(call);
    tutti_shmem_sentry_excuse_peers();
    tutti_shmem_vote(call, (uint64_t[3]){ 0 }, 3);
}

/* After a failure the others are told by the PE's death, since they may never come to a barrier. A host heap
 * stays, for the exit handlers and destructors that are still to come. */
static void finalize_at_exit(int status, void *unused)
{
    (void)unused;
    if (status == 0 && tutti_shmem_has_gpu)
        shmem_finalize();
    else if (status == 0 && process == getpid() && !tutti_shmem_is_exiting())
        take_leave("shmem_finalize");
}

static void forget_in_child(void)
{
    tutti_shmem_access_close();
    memset(&tutti_shmem_self, 0, sizeof tutti_shmem_self);
}

static bool has_gpus(struct tutti_shmem_call call)
{
    struct tutti_platform platform;
    tutti_shmem_require(call.function, tutti_platform_get(&platform));
    uint64_t lacks = platform.gpu_count == 0;
    tutti_shmem_vote(call, &lacks, 1);
    return !lacks;
}

static void open_heap(struct tutti_shmem_call call, shmemx_heap_t where, size_t bytes)
{
    if (!tutti_shmem_agree(call.function, tutti_hash_chain(bytes, where)))
        tutti_shmem_fail(call.function,
                         "the PEs differ in where their heap is, or in its size, which is %zu here", bytes);
    bool is_on_gpu = where == SHMEMX_HEAP_GPU || (where == SHMEMX_HEAP_ANY && has_gpus(call));
    ncclComm_t comm = is_on_gpu ? tutti_shmem_team_gpu(call) : tutti_shmem_team_of(call)->host;
    tutti_rank_kind_set(is_on_gpu ? TUTTI_RANK_GPU : TUTTI_RANK_HOST);
    tutti_shmem_heap_open(call.function, comm, bytes);
    if (is_on_gpu)
        tutti_shmem_gpu_open(call.function, comm);
}

static void announce(size_t heap_bytes)
{
    if (getenv("SHMEM_VERSION") || getenv("SHMEM_INFO"))
        printf("%s, OpenSHMEM %d.%d\n", SHMEM_VENDOR_STRING, SHMEM_MAJOR_VERSION, SHMEM_MINOR_VERSION);
    if (getenv("SHMEM_INFO"))
        printf("SHMEM_SYMMETRIC_SIZE or ROCSHMEM_HEAP_SIZE: the heap of each PE, now %zu bytes on the %s\n"
               "`tutti info` lists the other settings\n",
               heap_bytes, tutti_shmem_has_gpu ? "GPU" : "host");
}

static void start(const char *function, shmemx_heap_t where)
{
    static bool has_handlers;
    struct tutti_shmem_call call = { function, TUTTI_SHMEM_WORLD, TUTTI_THREAD };
    ncclComm_t world;
    if (process && process != getpid())
        tutti_shmem_fail(function, "a process that a PE has forked cannot use SHMEM");
    if (process)
        return;
    size_t heap_bytes = tutti_shmem_heap_bytes(function);
    tutti_rank_kind_set(TUTTI_RANK_HOST);
    tutti_shmem_require(function, tutti_comm_from_env(&world));
    tutti_shmem_require(
        function, tutti_dev_comm_create(world, (&(struct tutti_dev_needs){ .signals = 1, .barriers = 1 }),
                                        &tutti_shmem_self.comm));
    tutti_shmem_statics_register(function, world);
    tutti_shmem_teams_open(function, world);
    open_heap(call, where, heap_bytes);
    tutti_rank_kind_set(TUTTI_RANK_DEFAULT);
    tutti_shmem_access_open();
    tutti_shmem_teams_complete(function);
    tutti_shmem_sentry_start(function, world);
    process = getpid();
    has_handlers = has_handlers ||
                   (on_exit(finalize_at_exit, NULL) == 0 && pthread_atfork(NULL, NULL, forget_in_child) == 0);
    if (tutti_shmem_self.comm.rank == 0)
        announce(heap_bytes);
    tutti_shmem_sync(call);
}

void shmem_init(void)
{
    start(__func__, SHMEMX_HEAP_HOST);
}

int shmem_init_thread(int requested, int *provided)
{
    if (requested < SHMEM_THREAD_SINGLE || requested > SHMEM_THREAD_MULTIPLE)
        return -1;
    start(__func__, SHMEMX_HEAP_HOST);
    if (provided)
        shmem_query_thread(provided);
    return 0;
}

shmemx_heap_t shmemx_init(shmemx_heap_t heap)
{
    if ((unsigned)heap > SHMEMX_HEAP_ANY)
        tutti_shmem_fail(__func__, "heap is %d, which is no SHMEMX_HEAP_ constant", (int)heap);
    start(__func__, heap);
    return tutti_shmem_has_gpu ? SHMEMX_HEAP_GPU : SHMEMX_HEAP_HOST;
}

/* ---- Finalizing ---- */

void shmem_finalize(void)
{
    if (process != getpid() || tutti_shmem_is_exiting())
        return;
    take_leave(__func__);
    tutti_shmem_sentry_stop();
    tutti_shmem_access_close();
    tutti_shmem_teams_close();
    tutti_dev_comm_destroy(&tutti_shmem_self.comm);
    if (tutti_shmem_has_gpu)
        tutti_shmem_gpu_close();
    tutti_shmem_heap_close();
    memset(&tutti_shmem_self, 0, sizeof tutti_shmem_self);
    process = 0;
}

/* ---- Questions ---- */

void shmem_query_thread(int *provided)
{
    *provided = SHMEM_THREAD_MULTIPLE;
}

int shmem_pe_accessible(int pe)
{
    return pe >= 0 && pe < shmem_n_pes();
}

int shmem_addr_accessible(const void *addr, int pe)
{
    return shmem_pe_accessible(pe) && tutti_shmem_region_find(addr);
}

void shmem_info_get_version(int *major, int *minor)
{
    *major = SHMEM_MAJOR_VERSION, *minor = SHMEM_MINOR_VERSION;
}

void shmem_info_get_name(char *name)
{
    memcpy(name, SHMEM_VENDOR_STRING, sizeof SHMEM_VENDOR_STRING);
}

/* For a profiler to replace. */
void shmem_pcontrol(int level, ...)
{
    (void)level;
}
