/* absent.c: the CUDA executor of a build without CUDA, which finds no GPU. */
#include "exec/cuda/executor.h"
#include "exec/cuda/guest.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static const char REASON[] = "this build of Tutti has no CUDA support";

static ncclResult_t refuse(void)
{
    return TUTTI_FAIL(ncclInvalidUsage, "%s", REASON);
}

int tutti_cuda_device_count(const char **status)
{
    *status = REASON;
    return 0;
}
ncclResult_t tutti_cuda_device_current(int *device)
{
    return refuse();
}
ncclResult_t tutti_cuda_device_describe(int device, struct tutti_gpu *gpu)
{
    return refuse();
}
ncclResult_t tutti_cuda_memory_allocate(int device, size_t bytes, void **pointer)
{
    return refuse();
}
ncclResult_t tutti_cuda_memory_free(void *pointer)
{
    return TUTTI_FAIL(ncclInvalidArgument, "ncclMemFree: ptr %p is not from ncclMemAlloc", pointer);
}
size_t tutti_cuda_area_bytes(int ranks)
{
    return 0;
}
bool tutti_cuda_reach_peers(const struct tutti_team *team)
{
    return false;
}
ncclResult_t tutti_cuda_create(struct tutti_team *team, const struct tutti_settings *settings,
                               enum tutti_gpu_path path, const struct tutti_fold_kernels *host_kernels,
                               struct tutti_cuda **cuda)
{
    return refuse();
}
ncclResult_t tutti_cuda_submit(const struct tutti_call *calls, size_t count)
{
    return refuse();
}
bool tutti_cuda_is_captured(const struct tutti_call *call)
{
    return false;
}
ncclResult_t tutti_cuda_complete(const struct tutti_call *calls, size_t count)
{
    return refuse();
}
ncclResult_t tutti_cuda_register(struct tutti_cuda *cuda, void *buffer, size_t bytes)
{
    return refuse();
}
ncclResult_t tutti_cuda_submit_one_sided(struct tutti_cuda *cuda, const struct tutti_rma_call *call,
                                         cudaStream_t stream, bool uses_copy_engines)
{
    return refuse();
}
const struct tutti_rma_memory *const tutti_cuda_rma_memory = NULL;
ncclResult_t tutti_cuda_finish(struct tutti_cuda *cuda)
{
    return refuse();
}
ncclResult_t tutti_cuda_query(struct tutti_cuda *cuda)
{
    return refuse();
}
ncclResult_t tutti_cuda_drain(struct tutti_cuda *cuda)
{
    return refuse();
}
struct tutti_host *tutti_cuda_host(const struct tutti_cuda *cuda)
{
    return NULL;
}
struct tutti_cuda_usage tutti_cuda_usage(const struct tutti_cuda *cuda)
{
    return (struct tutti_cuda_usage){ 0 };
}
void tutti_cuda_trim(struct tutti_cuda *cuda)
{
}
void tutti_cuda_skip(struct tutti_cuda *cuda, struct tutti_signature empty)
{
}
void tutti_cuda_cancel(struct tutti_cuda *cuda)
{
}
void tutti_cuda_destroy(struct tutti_cuda *cuda)
{
}
void tutti_cuda_tidy(void)
{
}

bool tutti_guest_load(void)
{
    return false;
}
bool tutti_guest_is_started(void)
{
    return false;
}
int tutti_guest_device_of(const void *pointer)
{
    return -1;
}
ncclResult_t tutti_guest_pinned_take(int ordinal, size_t bytes, char **taken)
{
    return refuse();
}
ncclResult_t tutti_guest_pinned_give(int ordinal, const char *taken)
{
    return refuse();
}
ncclResult_t tutti_guest_copy(int ordinal, bool uploads, void *to, const void *from, size_t bytes,
                              cudaStream_t stream)
{
    return refuse();
}
ncclResult_t tutti_guest_blend(int ordinal, void *to, const void *from, const void *mask, size_t bytes)
{
    return refuse();
}
ncclResult_t tutti_guest_settle(int ordinal, cudaStream_t stream)
{
    return refuse();
}
ncclResult_t tutti_guest_stream_create(int ordinal, cudaStream_t *stream)
{
    return refuse();
}
void tutti_guest_stream_destroy(cudaStream_t stream)
{
}
