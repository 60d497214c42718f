/* driver.h: the calls that Tutti makes to the CUDA driver, in one table that is filled on first use. */
#ifndef TUTTI_EXEC_CUDA_DRIVER_H
#define TUTTI_EXEC_CUDA_DRIVER_H

#include <cuda.h>

#include "base/log.h"

/* Its second version needs the driver of CUDA 12.8, and every driver has the first. */
#ifdef cuEventElapsedTime
#undef cuEventElapsedTime
CUresult CUDAAPI cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);
#endif

#define TUTTI_DRIVER_CALLS(X)                      \
    X(cuInit)                                      \
    X(cuDriverGetVersion)                          \
    X(cuGetErrorString)                            \
    X(cuDeviceGetCount)                            \
    X(cuDeviceGetName)                             \
    X(cuDeviceGetUuid)                             \
    X(cuDeviceGetAttribute)                        \
    X(cuDeviceTotalMem)                            \
    X(cuDeviceCanAccessPeer)                       \
    X(cuDeviceGetP2PAttribute)                     \
    X(cuCtxEnablePeerAccess)                       \
    X(cuDevicePrimaryCtxRetain)                    \
    X(cuCtxGetCurrent)                             \
    X(cuCtxGetDevice)                              \
    X(cuCtxGetId)                                  \
    X(cuCtxPushCurrent)                            \
    X(cuCtxPopCurrent)                             \
    X(cuThreadExchangeStreamCaptureMode)           \
    X(cuModuleLoadData)                            \
    X(cuModuleGetFunction)                         \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
    X(cuLaunchKernel)                              \
    X(cuLaunchHostFunc)                            \
    X(cuMemAlloc)                                  \
    X(cuMemFree)                                   \
    X(cuMemHostAlloc)                              \
    X(cuMemFreeHost)                               \
    X(cuMemHostRegister)                           \
    X(cuMemHostUnregister)                         \
    X(cuMemHostGetDevicePointer)                   \
    X(cuMemcpy2DAsync)                             \
    X(cuMemcpyAsync)                               \
    X(cuMemsetD8Async)                             \
    X(cuPointerGetAttributes)                      \
    X(cuIpcGetMemHandle)                           \
    X(cuIpcOpenMemHandle)                          \
    X(cuIpcCloseMemHandle)                         \
    X(cuStreamCreate)                              \
    X(cuStreamDestroy)                             \
    X(cuStreamSynchronize)                         \
    X(cuStreamGetId)                               \
    X(cuStreamGetCaptureInfo)                      \
    X(cuStreamWaitEvent)                           \
    X(cuStreamBatchMemOp)                          \
    X(cuEventCreate)                               \
    X(cuEventDestroy)                              \
    X(cuEventRecordWithFlags)                      \
    X(cuEventElapsedTime)                          \
    X(cuEventQuery)

/* cuda.h turns each name into the symbol of the version that it declares, here and where it is used. */
struct tutti_driver {
#define TUTTI_DRIVER_FIELD(call) __typeof__(call) *call; /* NOLINT(bugprone-macro-parentheses): a name */
    TUTTI_DRIVER_CALLS(TUTTI_DRIVER_FIELD)
#undef TUTTI_DRIVER_FIELD
};
extern struct tutti_driver tutti_driver;

/* Fills the table without starting the driver, and returns whether it could. */
bool tutti_driver_open(void);
/* Starts it too. Returns the number of GPUs; the table can be used if there is one. `status` is the driver's
 * version or, with no GPU, the reason. */
int tutti_driver_load(const char **status);

const char *tutti_driver_describe(CUresult error);
__attribute__((cold)) void tutti_driver_report(CUresult error, const char *call);

static inline ncclResult_t tutti_driver_check(CUresult error, const char *call)
{
    if (TUTTI_LIKELY(error == CUDA_SUCCESS))
        return ncclSuccess;
    tutti_driver_report(error, call);
    return ncclUnhandledCudaError;
}

/* Makes a call, and reports it by name if it fails. */
#define TUTTI_CU(call, ...) tutti_driver_check(tutti_driver.call(__VA_ARGS__), #call)

/* Whether a copy that waits might hold up more than its stream does already. The driver has as many hardware
 * queues for copies as for kernels, unless it is told otherwise. */
bool tutti_driver_has_few_copy_queues(void);
/* Queues a copy from pinned memory to a GPU's, for a copy engine. The driver would have the compute engine do
 * a short one, and so make a GPU that processes share switch to this one, for 145 µs. */
ncclResult_t tutti_driver_upload(void *to, const void *from, size_t bytes, CUstream stream);

static inline char *tutti_device_pointer(CUdeviceptr address)
{
    return (char *)address;
}

#endif
