#include "shmem/gpu.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "shmem/driver.h"

bool tutti_shmem_has_gpu, tutti_shmem_gpu_has_proxy;

/* In the GPU's memory. */
struct tables {
    struct tutti_shmem_desk desks[TUTTI_SHMEM_TEAMS];
    struct tutti_shmem_roster rosters[TUTTI_SHMEM_TEAMS];
    uint64_t has_fault;
};

static struct {
    ncclComm_t world;
    cudaStream_t stream;
    struct tutti_shmem_pe pe; /* as kernels see it */
    _Atomic uint64_t served_ns;
} gpu;

static pthread_mutex_t queue_mutex = PTHREAD_MUTEX_INITIALIZER, modules_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct tutti_shmem_module *modules;

/* ---- The state of kernels ---- */

void tutti_shmem_module_add(struct tutti_shmem_module *module)
{
    if (module->abi != TUTTI_SHMEM_ABI)
        tutti_shmem_fail("SHMEM",
                         "the program was compiled with another release's shmem.h; compile it again");
    pthread_mutex_lock(&modules_mutex);
    module->next = modules, modules = module;
    pthread_mutex_unlock(&modules_mutex);
}

void tutti_shmem_module_remove(struct tutti_shmem_module *module)
{
    pthread_mutex_lock(&modules_mutex);
    struct tutti_shmem_module **link = &modules;
    while (*link && *link != module)
        link = &(*link)->next;
    if (*link)
        *link = module->next;
    pthread_mutex_unlock(&modules_mutex);
}

/* Gives CUDA's last error. */
static int fill_modules(bool is_running)
{
    int error = 0;
    pthread_mutex_lock(&modules_mutex);
    for (struct tutti_shmem_module *module = modules; module && !error; module = module->next) {
        if (module->is_filled != is_running)
            error = module->fill(is_running ? &gpu.pe : &(struct tutti_shmem_pe){ 0 });
        module->is_filled = is_running;
    }
    pthread_mutex_unlock(&modules_mutex);
    return error;
}

void tutti_shmem_gpu_fill_modules(const char *function)
{
    int error = fill_modules(true);
    if (error)
        tutti_shmem_fail(
            function, "could not set up the program's kernels (CUDA error %d); are they built for this GPU?",
            error);
}

void tutti_shmem_gpu_publish(size_t slot)
{
    tutti_shmem_driver_clear(&gpu.pe.desks[slot], offsetof(struct tutti_shmem_desk, scratch));
    tutti_shmem_driver_copy(&gpu.pe.rosters[slot], &tutti_shmem_self.rosters[slot], sizeof *gpu.pe.rosters);
}

void tutti_shmem_gpu_open(const char *function, ncclComm_t world)
{
    struct tutti_shmem_pe *pe = &gpu.pe;
    struct tables *tables;
    uint64_t has_proxy;
    int device;
    tutti_shmem_require(function, ncclCommCuDevice(gpu.world = world, &device));
    tutti_shmem_driver_open(device);
    gpu.stream = tutti_shmem_driver_stream_create();
    tutti_shmem_require(function, ncclMemAlloc((void **)&tables, sizeof *tables));
    tutti_shmem_driver_clear(tables, sizeof *tables);
    *pe = (struct tutti_shmem_pe){ .regions = { tutti_shmem_self.regions[0] },
                                   .rosters = tables->rosters,
                                   .desks = tables->desks,
                                   .has_fault = &tables->has_fault,
                                   .fault = tutti_shmem_driver_pin(sizeof *pe->fault) };
    tutti_shmem_require(function, ncclCommWindowRegister(world, pe->desks, sizeof tables->desks,
                                                         &pe->desk_window, NCCL_WIN_COLL_SYMMETRIC));
    tutti_shmem_require(function,
                        tutti_dev_comm_create(world, &(struct tutti_dev_needs){ .barriers = 1 }, &pe->comm));
    tutti_shmem_driver_copy(&has_proxy, &pe->comm.state->has_proxy, sizeof has_proxy);
    tutti_shmem_gpu_fill_modules(function);
    tutti_shmem_has_gpu = true, tutti_shmem_gpu_has_proxy = has_proxy;
}

void tutti_shmem_gpu_close(void)
{
    tutti_shmem_has_gpu = tutti_shmem_gpu_has_proxy = false;
    fill_modules(false); /* at exit, CUDA's runtime may be gone */
    tutti_dev_comm_destroy(&gpu.pe.comm);
    ncclMemFree(gpu.pe.desks);
    tutti_shmem_driver_unpin(gpu.pe.fault);
    tutti_shmem_driver_stream_destroy(gpu.stream);
    tutti_shmem_driver_close();
}

static void check_comm(const char *function, ncclComm_t comm)
{
    ncclResult_t failure = ncclSuccess;
    tutti_shmem_require(function, ncclCommGetAsyncError(comm, &failure));
    tutti_shmem_require(function, failure);
}

void tutti_shmem_gpu_check(void)
{
    const struct tutti_shmem_fault *fault = gpu.pe.fault;
    uint64_t reason = tutti_word_load(&fault->reason);
    if (reason)
        tutti_shmem_refuse(fault->function, (enum tutti_shmem_reason)reason, fault->first, fault->second);
    check_comm("SHMEM", gpu.world);
}

/* ---- Streams ---- */

void tutti_shmem_queue_lock(void)
{
    pthread_mutex_lock(&queue_mutex);
}

void tutti_shmem_queue_unlock(void)
{
    pthread_mutex_unlock(&queue_mutex);
}

/* A failed operation holds its stream, so the stream cannot just be waited for. */
void tutti_shmem_gpu_finish(const char *function, ncclComm_t comm, cudaStream_t stream)
{
    for (bool is_idle = false; !is_idle; sched_yield()) {
        is_idle = tutti_shmem_driver_stream_is_idle(stream);
        check_comm(function, comm);
    }
}

void tutti_shmem_enqueue(const char *function, const struct tutti_gin_request *request, cudaStream_t stream)
{
    tutti_shmem_queue_lock();
    ncclResult_t result =
        tutti_gin_enqueue(tutti_shmem_has_gpu ? &gpu.pe.comm : &tutti_shmem_self.comm, request, stream);
    tutti_shmem_queue_unlock();
    tutti_shmem_require(function, result);
}

/* ---- Calls of the host ---- */

static bool is_heap(ncclWindow_t window)
{
    return window == gpu.pe.regions[0].window;
}

static void perform_on_heap(const char *function, struct tutti_gin_request request)
{
    tutti_shmem_enqueue(function, &request, gpu.stream);
    tutti_shmem_gpu_finish(function, gpu.world, gpu.stream);
}

/* The local buffer may be on the GPU. */
static void perform_on_statics(const char *function, struct tutti_gin_request request)
{
    void *local = request.local, *staged = tutti_shmem_allocate(function, request.bytes);
    request.local = local ? staged : NULL;
    if (local && request.kind == TUTTI_REQUEST_PUT)
        tutti_shmem_copy(staged, local, request.bytes);
    tutti_shmem_require(function, tutti_gin_enqueue(&tutti_shmem_self.comm, &request, NULL));
    if (local && request.kind != TUTTI_REQUEST_PUT)
        tutti_shmem_copy(local, staged, request.bytes);
    free(staged);
}

static void perform(const char *function, struct tutti_gin_request request)
{
    (is_heap(request.window) ? perform_on_heap : perform_on_statics)(function, request);
}

/* Without a proxy, the host's earlier calls on the heap were complete on return. */
bool tutti_shmem_gpu_perform(const char *function, struct tutti_gin_request request)
{
    struct tutti_signal signal = request.signal;
    if (request.kind == TUTTI_REQUEST_QUIET) {
        if (tutti_shmem_gpu_has_proxy || tutti_shmem_uses_streams)
            perform_on_heap(function, request);
        return false;
    }
    if (signal.window && is_heap(signal.window) != is_heap(request.window)) {
        request.signal = tutti_signal_none();
        perform(function, request);
        tutti_shmem_quiet((struct tutti_shmem_call){ function, TUTTI_SHMEM_WORLD, TUTTI_THREAD });
        request =
            (struct tutti_gin_request){ TUTTI_REQUEST_PUT, request.peer, signal.window, .signal = signal };
    } else if (!is_heap(request.window) && !(request.local && tutti_shmem_driver_owns(request.local))) {
        tutti_shmem_gpu_serve(function); /* the caller may be in a loop, as for a lock */
        return false;
    }
    perform(function, request);
    return true;
}

void tutti_shmem_gpu_serve(const char *function)
{
    if (!tutti_shmem_gpu_has_proxy || tutti_now_ns() - gpu.served_ns < TUTTI_MS_NS / 4)
        return;
    perform_on_heap(function, (struct tutti_gin_request){ .kind = TUTTI_REQUEST_QUIET });
    gpu.served_ns = tutti_now_ns();
}

void tutti_shmem_copy(void *to, const void *from, size_t bytes)
{
    if (bytes && tutti_shmem_has_gpu && (tutti_shmem_driver_owns(to) || tutti_shmem_driver_owns(from)))
        tutti_shmem_driver_copy(to, from, bytes);
    else if (bytes)
        memcpy(to, from, bytes);
}
