#include "exec/cuda/device.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "exec/cuda/executor.h"
#include "exec/cuda/launch.h"

/* The fat binary of kernels/kernels.cu. */
extern const unsigned char tutti_kernel_image[];
__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        "tutti_kernel_image: .incbin \"" TUTTI_KERNEL_IMAGE "\"\n"
        ".popsection");

#define FOLD_NAME(suffix, id, ...) [TUTTI_KERNEL_FOLD + (id)] = "tutti_fold_" #suffix,
static const char *const kernel_names[TUTTI_KERNEL_COUNT] = { [TUTTI_KERNEL_SPREAD] = "tutti_spread",
                                                              [TUTTI_KERNEL_ALL_TO_ALL] = "tutti_all_to_all",
                                                              [TUTTI_KERNEL_ALL_TO_ALL_V] =
                                                                  "tutti_all_to_all_v",
                                                              [TUTTI_KERNEL_SWAPS] = "tutti_swaps",
                                                              [TUTTI_KERNEL_TRANSFER] = "tutti_transfer",
                                                              [TUTTI_KERNEL_RELEASE] = "tutti_release",
                                                              [TUTTI_KERNEL_BLEND] = "tutti_blend",
                                                              [TUTTI_KERNEL_REQUEST] = "tutti_request",
                                                              [TUTTI_KERNEL_PARK] = "tutti_park",
                                                              TUTTI_TYPES(FOLD_NAME) };

static pthread_mutex_t devices_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct tutti_device *devices;

/* ---- What there is ---- */

int tutti_cuda_device_count(const char **status)
{
    return tutti_driver_load(status);
}

static ncclResult_t require(int ordinal)
{
    const char *status;
    int count = tutti_driver_load(&status);
    if (count == 0)
        return TUTTI_FAIL(ncclInvalidUsage, "there is no GPU: %s", status);
    if (ordinal < 0 || ordinal >= count)
        return TUTTI_FAIL(ncclInvalidArgument, "device is %d, but must be from 0 to %d", ordinal, count - 1);
    return ncclSuccess;
}

ncclResult_t tutti_cuda_device_current(int *device)
{
    TUTTI_TRY(require(0));
    CUcontext context;
    TUTTI_TRY(TUTTI_CU(cuCtxGetCurrent, &context));
    *device = 0;
    return context ? TUTTI_CU(cuCtxGetDevice, device) : ncclSuccess;
}

ncclResult_t tutti_cuda_device_describe(int device, struct tutti_gpu *gpu)
{
    TUTTI_TRY(require(device));
    CUuuid uuid;
    TUTTI_TRY(TUTTI_CU(cuDeviceGetUuid, &uuid, device));
    memcpy(gpu->uuid, uuid.bytes, sizeof gpu->uuid);
    TUTTI_TRY(TUTTI_CU(cuDeviceGetName, gpu->name, sizeof gpu->name, device));
    TUTTI_TRY(TUTTI_CU(cuDeviceTotalMem, &gpu->memory_bytes, device));
    TUTTI_TRY(TUTTI_CU(cuDeviceGetAttribute, &gpu->capability_major,
                       CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    return TUTTI_CU(cuDeviceGetAttribute, &gpu->capability_minor,
                    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}

/* ---- Contexts ---- */

static ncclResult_t find_or_add(int ordinal, struct tutti_device **device)
{
    for (*device = devices; *device; *device = (*device)->next)
        if ((*device)->ordinal == ordinal)
            return ncclSuccess;
    *device = calloc(1, sizeof **device);
    if (!*device)
        return TUTTI_FAIL_ERRNO(ENOMEM, "keep track of a GPU");
    (*device)->ordinal = ordinal;
    (*device)->is_sanitized = getenv("NV_SANITIZER_INJECTION_PORT_BASE") != NULL;
    (*device)->next = devices;
    devices = *device;
    return ncclSuccess;
}

ncclResult_t tutti_device_get(int ordinal, struct tutti_device **device)
{
    TUTTI_TRY(require(ordinal));
    /* Retained each time and never released: that also revives it after a reset of the device. */
    CUcontext context;
    TUTTI_TRY(TUTTI_CU(cuDevicePrimaryCtxRetain, &context, ordinal));
    pthread_mutex_lock(&devices_mutex);
    ncclResult_t result = find_or_add(ordinal, device);
    if (result == ncclSuccess && (*device)->context != context)
        (*device)->context = context;
    pthread_mutex_unlock(&devices_mutex);
    return result;
}

ncclResult_t tutti_device_enter(const struct tutti_device *device, struct tutti_visit *visit)
{
    CUcontext current;
    TUTTI_TRY(TUTTI_CU(cuCtxGetCurrent, &current));
    *visit = (struct tutti_visit){ current != device->context, CU_STREAM_CAPTURE_MODE_RELAXED };
    if (visit->pushed)
        TUTTI_TRY(TUTTI_CU(cuCtxPushCurrent, device->context));
    tutti_driver.cuThreadExchangeStreamCaptureMode(&visit->capture_mode);
    return ncclSuccess;
}

void tutti_device_leave(struct tutti_visit visit)
{
    CUcontext popped;
    tutti_driver.cuThreadExchangeStreamCaptureMode(&visit.capture_mode);
    if (visit.pushed)
        tutti_driver.cuCtxPopCurrent(&popped);
}

/* ---- Kernels ---- */

static ncclResult_t load_kernels(struct tutti_device *device)
{
    unsigned long long context_id;
    TUTTI_TRY(TUTTI_CU(cuCtxGetId, device->context, &context_id));
    if (device->kernels[0].function && device->loaded_context_id == context_id)
        return ncclSuccess;

    int processors;
    TUTTI_TRY(TUTTI_CU(cuDeviceGetAttribute, &processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                       device->ordinal));
    CUmodule module;
    TUTTI_TRY(TUTTI_CU(cuModuleLoadData, &module, tutti_kernel_image));
    for (int kernel = TUTTI_KERNEL_COUNT - 1; kernel >= 0; kernel--) {
        CUfunction function;
        int blocks;
        if (!kernel_names[kernel])
            continue;
        TUTTI_TRY(TUTTI_CU(cuModuleGetFunction, &function, module, kernel_names[kernel]));
        TUTTI_TRY(
            TUTTI_CU(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, function, TUTTI_BLOCK_THREADS, 0));
        device->kernels[kernel].function = function;
        device->kernels[kernel].resident_blocks = (unsigned)(blocks * processors);
    }
    device->loaded_context_id = context_id;
    return ncclSuccess;
}

ncclResult_t tutti_device_load_kernels(struct tutti_device *device)
{
    pthread_mutex_lock(&devices_mutex);
    ncclResult_t result = load_kernels(device);
    pthread_mutex_unlock(&devices_mutex);
    return result;
}

ncclResult_t tutti_device_launch(const struct tutti_device *device, enum tutti_kernel kernel, size_t tiles,
                                 size_t shared_bytes, void *argument, CUstream stream)
{
    unsigned blocks = (unsigned)tutti_min(tutti_max(tiles, 1), device->kernels[kernel].resident_blocks);
    return TUTTI_CU(cuLaunchKernel, device->kernels[kernel].function, blocks, 1, 1, TUTTI_BLOCK_THREADS, 1, 1,
                    (unsigned)shared_bytes, stream, &argument, NULL);
}
