/* A libcuda.so.1 for machines with no GPU, with what the layer's staging needs. The processor faults on its
 * device memory, whose bytes lie at a fixed distance. A copy in a stream is made only once that stream is
 * awaited. It can make no event, so GPU ranks cannot be had. */
#include <cuda.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "exec/cuda/launch.h"

/* NOLINTBEGIN(misc-unused-parameters, readability-inconsistent-declaration-parameter-name) */

#define ARENA_BYTES ((size_t)1 << 36)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static char *arena; /* device addresses, then their bytes */
static size_t used_bytes;

static bool is_device(CUdeviceptr address)
{
    return address - (uintptr_t)arena < ARENA_BYTES;
}

static char *bytes_at(CUdeviceptr address)
{
    return (char *)address + (is_device(address) ? ARENA_BYTES : 0);
}

CUresult cuInit(unsigned flags)
{
    if (!arena) {
        arena = mmap(NULL, 2 * ARENA_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        mprotect(arena + ARENA_BYTES, ARENA_BYTES, PROT_READ | PROT_WRITE);
    }
    return arena == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    pthread_mutex_lock(&mutex);
    *address = (uintptr_t)arena + used_bytes;
    used_bytes += tutti_round_up(bytes + 1, 256);
    pthread_mutex_unlock(&mutex);
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *questions, void **answers,
                                CUdeviceptr address)
{
    for (unsigned i = 0; i < count; i++)
        if (questions[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE && is_device(address))
            *(unsigned *)answers[i] = CU_MEMORYTYPE_DEVICE;
    return CUDA_SUCCESS;
}

static struct copy {
    CUdeviceptr to, from;
    size_t bytes;
    CUstream stream;
    struct copy *next;
} * copies;

static CUstream named(CUstream stream)
{
    return stream ? stream : CU_STREAM_LEGACY;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    pthread_mutex_lock(&mutex);
    struct copy **link = &copies;
    while (*link)
        link = &(*link)->next;
    *link = malloc(sizeof **link);
    **link = (struct copy){ to, from, bytes, named(stream), NULL };
    pthread_mutex_unlock(&mutex);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    pthread_mutex_lock(&mutex);
    for (struct copy **link = &copies, *copy; (copy = *link);) {
        if (copy->stream != named(stream)) {
            link = &copy->next;
            continue;
        }
        memcpy(bytes_at(copy->to), bytes_at(copy->from), copy->bytes);
        *link = copy->next;
        free(copy);
    }
    pthread_mutex_unlock(&mutex);
    return CUDA_SUCCESS;
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *copy, CUstream stream)
{
    for (size_t row = 0; row < copy->Height; row++)
        cuMemcpyAsync(copy->dstDevice + row * copy->dstPitch, copy->srcDevice + row * copy->srcPitch,
                      copy->WidthInBytes, stream);
    return CUDA_SUCCESS;
}

/* The one kernel that can come. */
CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads_x,
                        unsigned threads_y, unsigned threads_z, unsigned shared_bytes, CUstream stream,
                        void **arguments, void **extra)
{
    const struct tutti_blend_launch *launch = arguments[0];
    cuStreamSynchronize(stream);
    for (size_t i = 0; i < launch->move.bytes; i++)
        if (launch->mask[i])
            bytes_at((CUdeviceptr)launch->move.to)[i] = launch->move.from[i];
    return CUDA_SUCCESS;
}

#define CALL(name, parameters, effect)                            \
    CUresult name parameters                                      \
    {                                                             \
        (void)(effect);                                           \
        return arena ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED; \
    }
/* clang-format off */
CALL(cuDeviceGetCount, (int *count), *count = 1)
CALL(cuCtxGetCurrent, (CUcontext *context), *context = NULL)
CALL(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device), *context = NULL)
CALL(cuCtxGetId, (CUcontext context, unsigned long long *id), *id = 1)
CALL(cuDeviceGetAttribute, (int *value, CUdevice_attribute attribute, CUdevice device), *value = 1)
CALL(cuModuleGetFunction, (CUfunction *function, CUmodule module, const char *name), *function = (CUfunction)arena)
CALL(cuMemAllocManaged, (CUdeviceptr *address, size_t bytes, unsigned flags), cuMemAlloc(address, bytes))
CALL(cuMemHostAlloc, (void **memory, size_t bytes, unsigned flags), *memory = malloc(bytes))
CALL(cuStreamCreate, (CUstream *stream, unsigned flags), *stream = (CUstream)arena)
CALL(cuMemFreeHost, (void *memory), free(memory))
CALL(cuMemHostGetDevicePointer, (CUdeviceptr *address, void *memory, unsigned flags), *address = (CUdeviceptr)memory)
CALL(cuMemcpy, (CUdeviceptr to, CUdeviceptr from, size_t bytes), memcpy(bytes_at(to), bytes_at(from), bytes))
/* clang-format on */

/* Every other call gives a fixed answer, and needs no prototype for that. */
#define SYMBOL(name) #name
#define ANSWERS(name, result)                           \
    CUresult answer_##name(void) __asm__(SYMBOL(name)); \
    CUresult answer_##name(void)                        \
    {                                                   \
        return result;                                  \
    }
#define SUCCEEDS(name) ANSWERS(name, CUDA_SUCCESS)
#define FAILS(name) ANSWERS(name, CUDA_ERROR_NOT_SUPPORTED)
/* clang-format off */
SUCCEEDS(cuCtxSetCurrent) SUCCEEDS(cuCtxSynchronize) SUCCEEDS(cuDriverGetVersion) SUCCEEDS(cuMemFree)
SUCCEEDS(cuMemHostRegister) SUCCEEDS(cuMemHostUnregister) SUCCEEDS(cuModuleLoadData)
SUCCEEDS(cuOccupancyMaxActiveBlocksPerMultiprocessor) SUCCEEDS(cuThreadExchangeStreamCaptureMode)
FAILS(cuGetErrorString) FAILS(cuDeviceGetName) FAILS(cuDeviceGetUuid) FAILS(cuDeviceTotalMem)
FAILS(cuDeviceCanAccessPeer) FAILS(cuCtxEnablePeerAccess) FAILS(cuCtxGetDevice) FAILS(cuCtxPushCurrent)
FAILS(cuCtxPopCurrent) FAILS(cuLaunchHostFunc) FAILS(cuMemsetD8Async) FAILS(cuIpcGetMemHandle)
FAILS(cuIpcOpenMemHandle) FAILS(cuIpcCloseMemHandle) SUCCEEDS(cuStreamDestroy) FAILS(cuStreamGetId)
FAILS(cuStreamGetCaptureInfo) FAILS(cuStreamWaitEvent) FAILS(cuStreamBatchMemOp) FAILS(cuEventCreate)
FAILS(cuEventDestroy) FAILS(cuEventRecordWithFlags) FAILS(cuEventQuery) FAILS(cuDeviceGetP2PAttribute)
#undef cuEventElapsedTime
FAILS(cuEventElapsedTime)
    /* clang-format on */

    /* NOLINTEND(misc-unused-parameters, readability-inconsistent-declaration-parameter-name) */
