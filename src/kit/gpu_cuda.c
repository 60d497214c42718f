#include "kit/gpu.h"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>

static ncclResult_t outcome(cudaError_t error, const char *call)
{
    if (error == cudaSuccess)
        return ncclSuccess;
    return tutti_kit_fail(ncclUnhandledCudaError, "%s: %s", call, cudaGetErrorString(error));
}

#define CUDA(function, ...) outcome(function(__VA_ARGS__), #function)

static ncclResult_t select_device(int device)
{
    return CUDA(cudaSetDevice, device);
}

static ncclResult_t stream_synchronize(cudaStream_t stream)
{
    return CUDA(cudaStreamSynchronize, stream);
}

static ncclResult_t allocate(void **data, size_t bytes, enum tutti_kit_memory memory)
{
    switch (memory) {
    case TUTTI_KIT_MANAGED:
        return CUDA(cudaMallocManaged, data, bytes, cudaMemAttachGlobal);
    case TUTTI_KIT_PINNED:
        return CUDA(cudaMallocHost, data, bytes);
    case TUTTI_KIT_POOL: {
        ncclResult_t result = CUDA(cudaMallocAsync, data, bytes, cudaStreamPerThread);
        return result == ncclSuccess ? stream_synchronize(cudaStreamPerThread) : result;
    }
    default:
        return CUDA(cudaMalloc, data, bytes);
    }
}

static ncclResult_t release(void *data, enum tutti_kit_memory memory)
{
    return memory == TUTTI_KIT_PINNED ? CUDA(cudaFreeHost, data) : CUDA(cudaFree, data);
}

static ncclResult_t copy(void *to, const void *from, size_t bytes, cudaStream_t stream)
{
    return CUDA(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault, stream);
}

static ncclResult_t fill(void *to, int byte, size_t bytes, cudaStream_t stream)
{
    return CUDA(cudaMemsetAsync, to, byte, bytes, stream);
}

static ncclResult_t stream_create(cudaStream_t *stream)
{
    return CUDA(cudaStreamCreateWithFlags, stream, cudaStreamNonBlocking);
}

static ncclResult_t stream_call(cudaStream_t stream, void (*function)(void *), void *argument)
{
    return CUDA(cudaLaunchHostFunc, stream, function, argument);
}

static ncclResult_t stream_query(cudaStream_t stream)
{
    cudaError_t state = cudaStreamQuery(stream);
    return state == cudaErrorNotReady ? ncclInProgress : outcome(state, "cudaStreamQuery");
}

static ncclResult_t stream_destroy(cudaStream_t stream)
{
    return CUDA(cudaStreamDestroy, stream);
}

/* Thread-local, so that ranks on other threads may go on using CUDA. */
static ncclResult_t capture_begin(cudaStream_t stream)
{
    return CUDA(cudaStreamBeginCapture, stream, cudaStreamCaptureModeThreadLocal);
}

static ncclResult_t capture_end(cudaStream_t stream, struct tutti_kit_graph **graph)
{
    cudaGraph_t captured;
    ncclResult_t result = CUDA(cudaStreamEndCapture, stream, &captured);
    if (result != ncclSuccess)
        return result;
    cudaGraphExec_t executable = NULL;
    /* This thread may still be capturing for another rank. */
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaThreadExchangeStreamCaptureMode(&mode);
    result = CUDA(cudaGraphInstantiateWithFlags, &executable, captured, 0);
    cudaGraphDestroy(captured);
    cudaThreadExchangeStreamCaptureMode(&mode);
    *graph = (struct tutti_kit_graph *)executable;
    return result;
}

/* One at a time: the driver may give launches that overlap the same hardware queue. See docs/gpu.md. */
static ncclResult_t graph_launch(struct tutti_kit_graph *graph, cudaStream_t stream)
{
    static pthread_mutex_t launching = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&launching);
    ncclResult_t result = CUDA(cudaGraphLaunch, (cudaGraphExec_t)graph, stream);
    pthread_mutex_unlock(&launching);
    return result;
}

static ncclResult_t graph_destroy(struct tutti_kit_graph *graph)
{
    return CUDA(cudaGraphExecDestroy, (cudaGraphExec_t)graph);
}

/* ---- Kernels. Only the driver loads an image in all versions of CUDA 12 ---- */

#define DRIVER_CALLS(X) \
    X(cuModuleLoadData) \
    X(cuModuleUnload) X(cuModuleGetFunction) X(cuOccupancyMaxActiveBlocksPerMultiprocessor) X(cuLaunchKernel)

static struct {
#define FIELD(function) __typeof__(function) *function;
    DRIVER_CALLS(FIELD)
#undef FIELD
} driver;

static void open_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
#define FIND(function) driver.function = library ? dlsym(library, #function) : NULL;
    DRIVER_CALLS(FIND)
#undef FIND
}

/* The runtime numbers its errors as the driver does. */
#define DRIVER(function, ...)                                                                          \
    outcome(driver.function ? (cudaError_t)driver.function(__VA_ARGS__) : cudaErrorInsufficientDriver, \
            #function)

static ncclResult_t module_load(const void *image, struct tutti_kit_module **module)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_driver);
    return DRIVER(cuModuleLoadData, (CUmodule *)module, image);
}

static ncclResult_t module_unload(struct tutti_kit_module *module)
{
    return DRIVER(cuModuleUnload, (CUmodule)module);
}

static ncclResult_t kernel_find(struct tutti_kit_module *module, const char *name,
                                struct tutti_kit_kernel **kernel)
{
    return DRIVER(cuModuleGetFunction, (CUfunction *)kernel, (CUmodule)module, name);
}

static ncclResult_t kernel_room(struct tutti_kit_kernel *kernel, int threads, int *blocks)
{
    int device = 0, processors = 0, each = 0;
    TUTTI_KIT_TRY(CUDA(cudaGetDevice, &device));
    TUTTI_KIT_TRY(CUDA(cudaDeviceGetAttribute, &processors, cudaDevAttrMultiProcessorCount, device));
    TUTTI_KIT_TRY(DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor, &each, (CUfunction)kernel, threads, 0));
    *blocks = processors * each;
    return ncclSuccess;
}

static ncclResult_t kernel_launch(struct tutti_kit_kernel *kernel, int blocks, int threads, void **arguments,
                                  cudaStream_t stream)
{
    return DRIVER(cuLaunchKernel, (CUfunction)kernel, blocks, 1, 1, threads, 1, 1, 0, stream, arguments,
                  NULL);
}

static const struct tutti_kit_gpu_calls calls = {
    .select = select_device,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .fill = fill,
    .stream_create = stream_create,
    .stream_call = stream_call,
    .stream_synchronize = stream_synchronize,
    .stream_query = stream_query,
    .stream_destroy = stream_destroy,
    .capture_begin = capture_begin,
    .capture_end = capture_end,
    .graph_launch = graph_launch,
    .graph_destroy = graph_destroy,
    .module_load = module_load,
    .module_unload = module_unload,
    .kernel_find = kernel_find,
    .kernel_room = kernel_room,
    .kernel_launch = kernel_launch,
    .thread_stream = cudaStreamPerThread,
};

const struct tutti_kit_gpu_calls *const tutti_kit_gpu = &calls;
