#include "shmem/driver.h"

#include <dlfcn.h>

/* The driver's ABI, so that no toolkit is needed. Device addresses are passed as pointers. */
enum { NON_BLOCKING = 1, NOT_READY = 600, MEMORY_TYPE = 2, DEVICE_MEMORY = 2, PORTABLE_AND_MAPPED = 3 };
#define DRIVER_CALLS(X)                                                                   \
    X(cuGetErrorString, (int error, const char **text))                                   \
    X(cuDeviceGet, (int *device, int ordinal))                                            \
    X(cuDevicePrimaryCtxRetain, (void **context, int device))                             \
    X(cuDevicePrimaryCtxRelease_v2, (int device))                                         \
    X(cuCtxPushCurrent_v2, (void *context))                                               \
    X(cuCtxPopCurrent_v2, (void **context))                                               \
    X(cuCtxSynchronize, (void))                                                           \
    X(cuStreamCreate, (cudaStream_t * stream, unsigned flags))                            \
    X(cuStreamDestroy_v2, (cudaStream_t stream))                                          \
    X(cuStreamQuery, (cudaStream_t stream))                                               \
    X(cuStreamSynchronize, (cudaStream_t stream))                                         \
    X(cuMemcpyAsync, (void *to, const void *from, size_t bytes, cudaStream_t stream))     \
    X(cuMemsetD8Async, (void *to, unsigned char byte, size_t bytes, cudaStream_t stream)) \
    X(cuPointerGetAttribute, (void *value, int attribute, const void *pointer))           \
    X(cuMemHostAlloc, (void **pinned, size_t bytes, unsigned flags))                      \
    X(cuMemFreeHost, (void *pinned))

static struct {
#define FIELD(call, parameters) int(*call) parameters;
    DRIVER_CALLS(FIELD)
    int device;
    void *context;
    cudaStream_t stream;
} driver;

static void require(const char *call, int error)
{
    const char *text = "unknown error";
    if (!error)
        return;
    driver.cuGetErrorString(error, &text);
    tutti_shmem_fail("SHMEM", "CUDA's %s failed: %s", call, text);
}

static int pop_context(int error)
{
    void *popped;
    driver.cuCtxPopCurrent_v2(&popped);
    return error;
}

#define IN_CONTEXT(call, ...) \
    (driver.cuCtxPushCurrent_v2(driver.context), pop_context(driver.call(__VA_ARGS__)))
#define REQUIRE(call, ...) require(#call, IN_CONTEXT(call, __VA_ARGS__))

void tutti_shmem_driver_open(int device)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    bool is_whole = library != NULL;
#define BIND(call, parameters) \
    is_whole = is_whole && (driver.call = (int(*) parameters)dlsym(library, #call));
    DRIVER_CALLS(BIND)
    if (!is_whole)
        tutti_shmem_fail("shmemx_init", "could not load the CUDA driver: %s", dlerror());
    require("cuDeviceGet", driver.cuDeviceGet(&driver.device, device));
    require("cuDevicePrimaryCtxRetain", driver.cuDevicePrimaryCtxRetain(&driver.context, driver.device));
    driver.stream = tutti_shmem_driver_stream_create();
}

void tutti_shmem_driver_close(void)
{
    tutti_shmem_driver_stream_destroy(driver.stream);
    driver.cuDevicePrimaryCtxRelease_v2(driver.device);
}

cudaStream_t tutti_shmem_driver_stream_create(void)
{
    cudaStream_t stream;
    REQUIRE(cuStreamCreate, &stream, NON_BLOCKING);
    return stream;
}

void tutti_shmem_driver_stream_destroy(cudaStream_t stream)
{
    REQUIRE(cuStreamDestroy_v2, stream);
}

bool tutti_shmem_driver_stream_is_idle(cudaStream_t stream)
{
    int error = IN_CONTEXT(cuStreamQuery, stream);
    require("cuStreamQuery", error == NOT_READY ? 0 : error);
    return !error;
}

void tutti_shmem_driver_drain(void)
{
    REQUIRE(cuCtxSynchronize, );
}

void tutti_shmem_driver_copy(void *to, const void *from, size_t bytes)
{
    REQUIRE(cuMemcpyAsync, to, from, bytes, driver.stream);
    REQUIRE(cuStreamSynchronize, driver.stream);
}

void tutti_shmem_driver_clear(void *to, size_t bytes)
{
    REQUIRE(cuMemsetD8Async, to, 0, bytes, driver.stream);
    REQUIRE(cuStreamSynchronize, driver.stream);
}

bool tutti_shmem_driver_owns(const void *pointer)
{
    unsigned type = 0;
    return IN_CONTEXT(cuPointerGetAttribute, &type, MEMORY_TYPE, pointer) == 0 && type == DEVICE_MEMORY;
}

void *tutti_shmem_driver_pin(size_t bytes)
{
    void *pinned;
    REQUIRE(cuMemHostAlloc, &pinned, bytes, PORTABLE_AND_MAPPED);
    return memset(pinned, 0, bytes);
}

void tutti_shmem_driver_unpin(void *pinned)
{
    REQUIRE(cuMemFreeHost, pinned);
}
