/* memory.c: ncclMemAlloc on a GPU. Plain device memory is what peers map most cheaply. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "exec/cuda/device.h"
#include "exec/cuda/executor.h"

struct allocation {
    CUdeviceptr address;
    struct tutti_device *device;
    struct allocation *next;
};

static pthread_mutex_t allocations_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct allocation *allocations;

/* The driver takes whole large pages anyway, but another process maps them as such only if the size says so.
 */
static size_t mappable_bytes(size_t bytes)
{
    const size_t page_bytes = 2 * TUTTI_MIB;
    return bytes < page_bytes || bytes > SIZE_MAX - page_bytes ? tutti_max(bytes, 1)
                                                               : tutti_round_up(bytes, page_bytes);
}

static ncclResult_t allocate(struct allocation *allocation, int ordinal, size_t bytes)
{
    struct tutti_visit visit;
    TUTTI_TRY(tutti_device_get(ordinal, &allocation->device));
    TUTTI_TRY(tutti_device_enter(allocation->device, &visit));
    ncclResult_t result = TUTTI_CU(cuMemAlloc, &allocation->address, mappable_bytes(bytes));
    tutti_device_leave(visit);
    return result;
}

ncclResult_t tutti_cuda_memory_allocate(int device, size_t bytes, void **pointer)
{
    struct allocation *allocation = malloc(sizeof *allocation);
    if (!allocation)
        return TUTTI_FAIL_ERRNO(ENOMEM, "keep track of an allocation");
    ncclResult_t result = allocate(allocation, device, bytes);
    if (result != ncclSuccess) {
        free(allocation);
        return result;
    }
    *pointer = tutti_device_pointer(allocation->address);
    pthread_mutex_lock(&allocations_mutex);
    allocation->next = allocations;
    allocations = allocation;
    pthread_mutex_unlock(&allocations_mutex);
    return ncclSuccess;
}

ncclResult_t tutti_cuda_memory_free(void *pointer)
{
    pthread_mutex_lock(&allocations_mutex);
    struct allocation **link = &allocations;
    while (*link && (*link)->address != (CUdeviceptr)pointer)
        link = &(*link)->next;
    struct allocation *allocation = *link;
    if (allocation)
        *link = allocation->next;
    pthread_mutex_unlock(&allocations_mutex);
    if (!allocation)
        return TUTTI_FAIL(ncclInvalidArgument, "ncclMemFree: ptr %p is not from ncclMemAlloc", pointer);

    const struct tutti_device *device = allocation->device;
    free(allocation);
    struct tutti_visit visit;
    TUTTI_TRY(tutti_device_enter(device, &visit));
    ncclResult_t result = TUTTI_CU(cuMemFree, (CUdeviceptr)pointer);
    tutti_device_leave(visit);
    return result;
}
