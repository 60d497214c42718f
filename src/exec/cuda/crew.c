#include "exec/cuda/crew.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/process.h"
#include "base/yield.h"

/* How long a thread waits for a rank that another thread drives, or that none is known to. */
static const uint64_t PATIENCE_NS = 4 * TUTTI_SECOND_NS, BLIND_PATIENCE_NS = 500 * TUTTI_MS_NS;
/* With more ranks than hardware queues the call fails otherwise, so it waits much longer. */
enum { CROWDED_PATIENCE_FACTOR = 16, MOST_HALVINGS = 12 };

static pthread_mutex_t crews_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct tutti_cuda_crew *crews;

static pid_t this_thread(void)
{
    static _Thread_local pid_t id;
    return id ? id : (id = (pid_t)syscall(SYS_gettid));
}

/* ---- Membership ---- */

static void destroy(struct tutti_cuda_crew *crew)
{
    if (crew->is_pinned)
        tutti_driver.cuMemHostUnregister(crew->area.board.progress);
    tutti_segment_release(crew->segment);
    for (int rank = 0; crew->mates && rank < crew->area.board.ranks; rank++) {
        free((void *)crew->mates[rank].transfers);
        if (crew->mates[rank].front)
            tutti_driver.cuMemFree((CUdeviceptr)crew->mates[rank].front);
    }
    free(crew->mates);
    free(crew);
}

static ncclResult_t enlist(struct tutti_cuda_crew *crew, const struct tutti_team *team)
{
    size_t ranks = (size_t)team->size;
    crew->mates = aligned_alloc(_Alignof(struct tutti_cuda_mate), ranks * sizeof *crew->mates);
    if (!crew->mates)
        return TUTTI_FAIL_ERRNO(ENOMEM, "set up the GPU ranks of this process");
    for (int rank = 0; rank < team->size; rank++) {
        const struct tutti_member *member = tutti_team_member(team, rank);
        bool is_here =
            member->process == tutti_process_id() && member->device >= 0 && !tutti_team_is_remote(team, rank);
        crew->mates[rank] = (struct tutti_cuda_mate){ .is_here = is_here };
        crew->size += is_here;
    }
    for (int rank = 0; rank < team->size && crew->size > 1; rank++) {
        struct tutti_cuda_mate *mate = &crew->mates[rank];
        if (!mate->is_here)
            continue;
        if (!(mate->transfers = calloc(ranks, sizeof *mate->transfers)))
            return TUTTI_FAIL_ERRNO(ENOMEM, "set up the GPU ranks of this process");
        int neighbours = 0;
        for (int other = 0; other < team->size; other++)
            neighbours += crew->mates[other].is_here &&
                          tutti_team_member(team, other)->device == tutti_team_member(team, rank)->device;
        if (neighbours > crew->most_on_one_gpu)
            crew->most_on_one_gpu = neighbours;
    }
    return ncclSuccess;
}

static int hardware_queue_count(void)
{
    enum { DRIVER_DEFAULT = 8, DRIVER_MOST = 32 };
    const char *text = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    long count = text ? strtol(text, NULL, 10) : 0;
    return count < 1 ? DRIVER_DEFAULT : count > DRIVER_MOST ? DRIVER_MOST : (int)count;
}

static ncclResult_t build(struct tutti_cuda_crew *crew, const struct tutti_team *team, void *base)
{
    crew->area = tutti_area_at((uintptr_t)base, team->size, crew->workers);
    crew->hardware_queues = hardware_queue_count();
    TUTTI_TRY(enlist(crew, team));

    TUTTI_TRY(TUTTI_CU(cuMemHostRegister, base, crew->area.pinned_bytes,
                       CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_PORTABLE));
    crew->is_pinned = true;
    CUdeviceptr gpu_base;
    TUTTI_TRY(TUTTI_CU(cuMemHostGetDevicePointer, &gpu_base, base, 0));
    crew->gpu_board = tutti_area_at(gpu_base, team->size, crew->workers).board;
    return ncclSuccess;
}

static ncclResult_t find_or_add(const struct tutti_team *team, void *area, int workers,
                                struct tutti_cuda_crew **found)
{
    for (*found = crews; *found; *found = (*found)->next)
        if ((*found)->segment == team->segment)
            return ncclSuccess;

    struct tutti_cuda_crew *crew = malloc(sizeof *crew);
    if (!crew)
        return TUTTI_FAIL_ERRNO(ENOMEM, "set up the GPU ranks of this process");
    *crew = (struct tutti_cuda_crew){ .workers = workers, .segment = team->segment, .next = crews };
    tutti_segment_retain(crew->segment);
    ncclResult_t result = build(crew, team, area);
    if (result != ncclSuccess) {
        destroy(crew);
        return result;
    }
    *found = crews = crew;
    return ncclSuccess;
}

ncclResult_t tutti_cuda_crew_join(struct tutti_team *team, void *area, int workers,
                                  struct tutti_cuda_crew **crew)
{
    pthread_mutex_lock(&crews_mutex);
    ncclResult_t result = find_or_add(team, area, workers, crew);
    if (result == ncclSuccess) {
        (*crew)->references++;
        (*crew)->mates[team->rank].driver = this_thread();
    }
    pthread_mutex_unlock(&crews_mutex);
    return result;
}

void tutti_cuda_crew_retain(struct tutti_cuda_crew *crew)
{
    pthread_mutex_lock(&crews_mutex);
    crew->references++;
    pthread_mutex_unlock(&crews_mutex);
}

void tutti_cuda_crew_leave(struct tutti_cuda_crew *crew)
{
    pthread_mutex_lock(&crews_mutex);
    bool last = --crew->references == 0;
    if (last) {
        struct tutti_cuda_crew **link = &crews;
        while (*link != crew)
            link = &(*link)->next;
        *link = crew->next;
    }
    pthread_mutex_unlock(&crews_mutex);
    if (last)
        destroy(crew);
}

/* ---- Meeting ---- */

static uint64_t stream_mark(CUstream stream)
{
    unsigned long long id;
    return tutti_driver.cuStreamGetId(stream, &id) == CUDA_SUCCESS ? id + 1 : 0;
}

void tutti_cuda_crew_drive(struct tutti_cuda_crew *crew, int rank)
{
    atomic_store_explicit(&crew->mates[rank].driver, this_thread(), memory_order_relaxed);
}

ncclResult_t tutti_cuda_crew_arrive(struct tutti_cuda_crew *crew, int rank, CUstream stream)
{
    struct tutti_cuda_mate *mate = &crew->mates[rank];
    if (!atomic_load_explicit(&mate->parked_stream, memory_order_relaxed) ||
        atomic_exchange(&mate->parked_stream, 0) != stream_mark(stream))
        return ncclSuccess;
    return TUTTI_FAIL(
        ncclInvalidUsage,
        "its stream is already waiting for this call, since another rank on the same GPU used it. "
        "Give each rank a stream of its own, or put the ranks' calls in one group");
}

static uint64_t patience_ns(const struct tutti_cuda_crew *crew, pid_t driver)
{
    /* A grouped init leaves the id of a helper thread that is gone by now. */
    if (syscall(SYS_tgkill, getpid(), driver, 0) != 0 && errno == ESRCH)
        return BLIND_PATIENCE_NS;
    if (crew->most_on_one_gpu > crew->hardware_queues)
        return PATIENCE_NS * CROWDED_PATIENCE_FACTOR;
    return PATIENCE_NS >> tutti_min(crew->timeouts, MOST_HALVINGS);
}

/* Most likely this thread will make the missing calls itself. Their own threads, if any, will say so. */
static void adopt_crew(struct tutti_cuda_crew *crew)
{
    for (int rank = 0; rank < crew->area.board.ranks; rank++)
        crew->mates[rank].driver = this_thread();
    crew->timeouts++;
}

bool tutti_cuda_crew_await(struct tutti_cuda_crew *crew, struct tutti_team *team, int mate,
                           _Atomic uint64_t *counter, uint64_t target, CUstream stream)
{
    for (uint64_t started_ns = 0; *counter < target;) {
        pid_t driver = crew->mates[mate].driver;
        if (driver == this_thread() || team->aborted || team->control->failure) {
            crew->mates[mate].parked_stream = stream_mark(stream);
            return false;
        }
        uint64_t now_ns = tutti_now_ns();
        started_ns = started_ns ? started_ns : now_ns;
        uint64_t waited_ns = now_ns - started_ns;
        if (waited_ns > TUTTI_MS_NS && waited_ns > patience_ns(crew, driver))
            adopt_crew(crew);
        else
            tutti_poll_pause(waited_ns);
        if (*counter >= target && crew->timeouts)
            crew->timeouts = 0;
    }
    return true;
}
