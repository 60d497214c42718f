#include "memory.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "report.h"
#include "visibility.h"

const char *const memory_names[MEMORY_KINDS] = { "host", "reg_host", "device", "shared" };

/* ---- The driver, declared here so that the programs build without CUDA ---- */

enum { CUDA_ERROR_NO_DEVICE = 100, CU_MEM_ATTACH_GLOBAL = 1 };

#define DRIVER_CALLS(X)                                                    \
    X(cuInit, unsigned flags)                                              \
    X(cuDeviceGetCount, int *count)                                        \
    X(cuDevicePrimaryCtxRetain, void **context, int device)                \
    X(cuCtxSetCurrent, void *context)                                      \
    X(cuCtxSynchronize, void)                                              \
    X(cuMemAlloc_v2, uintptr_t *address, size_t bytes)                     \
    X(cuMemFree_v2, uintptr_t address)                                     \
    X(cuMemAllocManaged, uintptr_t *address, size_t bytes, unsigned flags) \
    X(cuMemHostAlloc, void **memory, size_t bytes, unsigned flags)         \
    X(cuMemFreeHost, void *memory)                                         \
    X(cuMemcpy, uintptr_t target, uintptr_t source, size_t bytes)

#define FIELD(name, ...) int (*name)(__VA_ARGS__);
static struct {
    DRIVER_CALLS(FIELD)
} driver;
#undef FIELD

#define DRIVER(name, ...) require_success(#name, driver.name(__VA_ARGS__))

static void require_success(const char *call, int result)
{
    if (result != 0)
        report_fatal("%s failed with CUDA error %d", call, result);
}

static void *symbol_of(void *library, const char *name)
{
    void *symbol = dlsym(library, name);
    if (!symbol)
        report_fatal("the CUDA driver has no %s", name);
    return symbol;
}

/* Returns 0 where there is no driver, too. */
static int count_gpus(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) {
        report_note("%s", dlerror());
        return 0;
    }
#define LOAD(name, ...) *(void **)&driver.name = symbol_of(library, #name);
    DRIVER_CALLS(LOAD)
#undef LOAD

    int count = 0, result = driver.cuInit(0);
    if (result != CUDA_ERROR_NO_DEVICE) {
        require_success("cuInit", result);
        DRIVER(cuDeviceGetCount, &count);
    }
    /* Otherwise this rank would use host memory, unnoticed, beside ranks that have a GPU. */
    if (count == 0 && visibility_device() > 0)
        report_fatal("there is no GPU %d; lower MTEST_GPU_VISIBILITY_DEVICE_COUNT", visibility_device());
    return count;
}

static bool open_gpu(void)
{
    int rank, count = count_gpus();
    if (count == 0) {
        report_note("no GPU: every kind of memory is host memory");
        return false;
    }
    void *context;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    DRIVER(cuDevicePrimaryCtxRetain, &context, rank % count);
    DRIVER(cuCtxSetCurrent, context);
    report_note("using GPU %d of %d", rank % count, count);
    return true;
}

/* ---- Memory ---- */

enum memory_kind memory_choose(enum memory_kind wanted)
{
    static bool has_looked, has_gpu;
    if (wanted != MEMORY_HOST && !has_looked) {
        has_gpu = open_gpu();
        has_looked = true;
    }
    enum memory_kind kind = has_gpu ? wanted : MEMORY_HOST;
    report_note("using %s memory", memory_names[kind]);
    return kind;
}

void *memory_allocate(enum memory_kind kind, size_t bytes)
{
    if (kind == MEMORY_HOST)
        return calloc_or_die(bytes, 1);
    if (kind == MEMORY_PINNED) {
        void *memory;
        DRIVER(cuMemHostAlloc, &memory, bytes, 0);
        return memory;
    }
    uintptr_t address;
    if (kind == MEMORY_DEVICE)
        DRIVER(cuMemAlloc_v2, &address, bytes);
    else
        DRIVER(cuMemAllocManaged, &address, bytes, CU_MEM_ATTACH_GLOBAL);
    return (void *)address;
}

void memory_free(enum memory_kind kind, void *memory)
{
    if (kind == MEMORY_HOST)
        free(memory);
    else if (memory && kind == MEMORY_PINNED)
        DRIVER(cuMemFreeHost, memory);
    else if (memory)
        DRIVER(cuMemFree_v2, (uintptr_t)memory);
}

void memory_copy(void *target, const void *source, size_t bytes)
{
    DRIVER(cuMemcpy, (uintptr_t)target, (uintptr_t)source, bytes);
    DRIVER(cuCtxSynchronize, ); /* a copy from pageable memory may return early */
}
