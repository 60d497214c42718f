/* device.h: a GPU as this process uses it: its primary context, and Tutti's kernels loaded into that. */
#ifndef TUTTI_EXEC_CUDA_DEVICE_H
#define TUTTI_EXEC_CUDA_DEVICE_H

#include "base/types.h"
#include "exec/cuda/driver.h"

enum tutti_kernel {
    TUTTI_KERNEL_FOLD, /* plus an ncclDataType_t */
    TUTTI_KERNEL_SPREAD = TUTTI_TYPE_LIMIT,
    TUTTI_KERNEL_ALL_TO_ALL,
    TUTTI_KERNEL_ALL_TO_ALL_V,
    TUTTI_KERNEL_SWAPS,
    TUTTI_KERNEL_TRANSFER,
    TUTTI_KERNEL_RELEASE,
    TUTTI_KERNEL_BLEND,
    TUTTI_KERNEL_REQUEST,
    TUTTI_KERNEL_PARK,
    TUTTI_KERNEL_COUNT
};

/* Lasts as long as the process. */
struct tutti_device {
    int ordinal;
    CUcontext context;
    /* compute-sanitizer takes memory that is mapped after a launch to be out of that kernel's bounds. */
    bool is_sanitized;
    _Atomic bool ends_lanes_with_copies;  /* see turns.h */
    unsigned long long loaded_context_id; /* a reset of the device changes the id and drops the kernels */
    struct {
        CUfunction function;
        unsigned resident_blocks;
    } kernels[TUTTI_KERNEL_COUNT];
    struct tutti_device *next;
};

ncclResult_t tutti_device_get(int ordinal, struct tutti_device **device);

/* Between these the device's context is current, and a capture elsewhere forbids no call. */
struct tutti_visit {
    bool pushed;
    CUstreamCaptureMode capture_mode;
};
ncclResult_t tutti_device_enter(const struct tutti_device *device, struct tutti_visit *visit);
void tutti_device_leave(struct tutti_visit visit);

/* Returns `work`, which is evaluated with the device entered. */
#define TUTTI_RETURN_ON_DEVICE(device, work)            \
    do {                                                \
        struct tutti_visit visit_;                      \
        TUTTI_TRY(tutti_device_enter(device, &visit_)); \
        ncclResult_t result_ = (work);                  \
        tutti_device_leave(visit_);                     \
        return result_;                                 \
    } while (0)

/* Loading a kernel waits for every parked stream, so all are loaded before any stream can park. */
ncclResult_t tutti_device_load_kernels(struct tutti_device *device);
/* Launches a thread block for each tile, or as many as fit on the GPU at once. */
ncclResult_t tutti_device_launch(const struct tutti_device *device, enum tutti_kernel kernel, size_t tiles,
                                 size_t shared_bytes, void *argument, CUstream stream);

#endif
