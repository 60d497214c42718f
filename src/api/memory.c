/* memory.c: allocating and registering buffers, and the memory that a communicator holds. */
#include "api/check.h"
#include "exec/cuda/executor.h"
#include "link/heap.h"

ncclResult_t ncclMemAlloc(void **ptr, size_t size)
{
    struct tutti_settings settings;
    int device;
    TUTTI_TRY(tutti_check_pointer(__func__, "ptr", ptr));
    *ptr = NULL;
    TUTTI_TRY(tutti_settings_read(&settings));
    TUTTI_TRY(tutti_placement_device(&settings, &device));
    if (size == 0)
        return ncclSuccess;
    bool on_host = device == TUTTI_HOST_DEVICE;
    TUTTI_TRY(on_host ? tutti_heap_allocate(size, ptr) : tutti_cuda_memory_allocate(device, size, ptr));
    TUTTI_RECORD(ALLOCATE, 0, (intptr_t)*ptr, (int64_t)size);
    tutti_info(TUTTI_SUBSYS_ALLOC, "allocated %zu bytes of %s memory at %p", size,
               on_host ? "host" : "device", *ptr);
    return ncclSuccess;
}

ncclResult_t ncclMemFree(void *ptr)
{
    TUTTI_RECORD(FREE, 0, (intptr_t)ptr);
    return !ptr || tutti_heap_free(ptr) ? ncclSuccess : tutti_cuda_memory_free(ptr);
}

ncclResult_t tutti_memory_share(void *pointer, size_t bytes)
{
    if (bytes == 0)
        return ncclSuccess;
    TUTTI_TRY(tutti_check_pointer(__func__, "pointer", pointer));
    if (bytes > PTRDIFF_MAX)
        return TUTTI_REFUSE(__func__, "bytes is %zu, which is more than a process can have", bytes);
    return tutti_heap_adopt(pointer, bytes);
}

/* Nothing depends on a registration: it only lets a GPU rank prepare early. */
static ncclResult_t register_buffer(const char *function, ncclComm_t comm, void *buff, size_t size,
                                    void **handle)
{
    TUTTI_TRY(tutti_check_pointer(function, "handle", handle));
    *handle = NULL;
    TUTTI_TRY(tutti_check_pointer(function, "buff", buff));
    if (!comm->settings.values[TUTTI_SETTING_LOCAL_REGISTER])
        return ncclSuccess;
    if (comm->cuda)
        TUTTI_TRY(tutti_cuda_register(comm->cuda, buff, size));
    int id;
    TUTTI_TRY(
        tutti_handles_add(&comm->handles, (struct tutti_handle){ .kind = TUTTI_HANDLE_REGISTRATION }, &id));
    *handle = (void *)(intptr_t)id;
    TUTTI_RECORD(REGISTER, comm->observer.comm, (intptr_t)buff, (int64_t)size, id);
    tutti_info(TUTTI_SUBSYS_REG, "comm %p: registered %zu bytes at %p", (void *)comm, size, buff);
    return ncclSuccess;
}

ncclResult_t ncclCommRegister(ncclComm_t comm, void *buff, size_t size, void **handle)
{
    TUTTI_RETURN_VISITING(comm, register_buffer(__func__, comm, buff, size, handle));
}

static ncclResult_t deregister_buffer(const char *function, ncclComm_t comm, void *handle)
{
    TUTTI_RECORD(DEREGISTER, comm->observer.comm, (intptr_t)handle);
    if (handle && !tutti_handles_remove(&comm->handles, TUTTI_HANDLE_REGISTRATION, (intptr_t)handle))
        return TUTTI_REFUSE(function, "handle %p is not registered with this communicator", handle);
    return ncclSuccess;
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle)
{
    TUTTI_RETURN_VISITING(comm, deregister_buffer(__func__, comm, handle));
}

ncclResult_t ncclCommSuspend(ncclComm_t comm, int flags)
{
    TUTTI_TRY(tutti_check_range(__func__, "flags", flags, 0, NCCL_SUSPEND_MEM));
    TUTTI_TRY(tutti_check_visit(__func__, comm, TUTTI_COMM_OPEN));
    TUTTI_RECORD(SUSPEND, comm->observer.comm, 0);
    return tutti_comm_suspend(comm, flags == NCCL_SUSPEND_MEM);
}

static ncclResult_t resume(const char *function, ncclComm_t comm)
{
    uint32_t state = TUTTI_COMM_SUSPENDED;
    TUTTI_RECORD(RESUME, comm->observer.comm, 0);
    if (!atomic_compare_exchange_strong(&comm->state, &state, TUTTI_COMM_OPEN))
        return TUTTI_FAIL(ncclInvalidUsage, "%s: comm is not suspended", function);
    return ncclSuccess;
}

ncclResult_t ncclCommResume(ncclComm_t comm)
{
    TUTTI_RETURN_VISITING(comm, resume(__func__, comm));
}

static ncclResult_t measure(const char *function, ncclComm_t comm, ncclCommMemStat_t stat, uint64_t *value)
{
    TUTTI_TRY(tutti_check_range(function, "stat", (int)stat, ncclStatGpuMemSuspend, ncclStatGpuMemTotal));
    TUTTI_TRY(tutti_check_pointer(function, "value", value));
    struct tutti_cuda_usage usage =
        comm->cuda ? tutti_cuda_usage(comm->cuda) : (struct tutti_cuda_usage){ 0 };
    const uint64_t values[] = { [ncclStatGpuMemSuspend] = usage.spare_bytes,
                                [ncclStatGpuMemSuspended] = comm->state == TUTTI_COMM_SUSPENDED,
                                [ncclStatGpuMemPersist] = usage.kept_bytes,
                                [ncclStatGpuMemTotal] = usage.spare_bytes + usage.kept_bytes };
    *value = values[stat];
    return ncclSuccess;
}

ncclResult_t ncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t stat, uint64_t *value)
{
    TUTTI_RETURN_VISITING(comm, measure(__func__, comm, stat, value));
}
