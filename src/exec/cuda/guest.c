#include "exec/cuda/guest.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "exec/cuda/device.h"
#include "exec/cuda/launch.h"

bool tutti_guest_load(void)
{
    return tutti_driver_open();
}

bool tutti_guest_is_started(void)
{
    CUcontext context;
    return tutti_driver.cuCtxGetCurrent(&context) == CUDA_SUCCESS;
}

struct survey {
    unsigned type, is_managed;
    int ordinal;
};

static struct survey survey_of(const void *pointer)
{
    struct survey survey = { 0 };
    CUpointer_attribute questions[] = { CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL };
    void *answers[] = { &survey.type, &survey.is_managed, &survey.ordinal };
    tutti_driver.cuPointerGetAttributes(TUTTI_COUNT_OF(questions), questions, answers, (CUdeviceptr)pointer);
    return survey;
}

int tutti_guest_device_of(const void *pointer)
{
    struct survey survey = survey_of(pointer);
    return survey.type == CU_MEMORYTYPE_DEVICE || survey.is_managed ? survey.ordinal : -1;
}

/* Returns `work`, which is evaluated with the `device` of that ordinal entered. */
#define RETURN_ON_DEVICE(ordinal, work)                \
    do {                                               \
        struct tutti_device *device;                   \
        TUTTI_TRY(tutti_device_get(ordinal, &device)); \
        TUTTI_RETURN_ON_DEVICE(device, work);          \
    } while (0)

/* ---- Pinned memory. It is the pool's own, so a reset of the device only unpins it ---- */

#define MOST_KEPT_BYTES (1024 * TUTTI_MIB)

struct chunk {
    char *data;
    size_t bytes;
    bool is_taken;
    struct chunk *next;
};

static pthread_mutex_t chunks_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct chunk *chunks; /* the smallest first */

static void chunk_free(struct chunk **link)
{
    struct chunk *chunk = *link;
    *link = chunk->next;
    tutti_driver.cuMemHostUnregister(chunk->data);
    free(chunk->data);
    free(chunk);
}

/* Chunks that are free but too small make way for a new one, with some room to grow. */
static struct chunk *chunk_take(size_t bytes)
{
    struct chunk **link = &chunks, *chunk = chunks;
    while (chunk && (chunk->is_taken || chunk->bytes < bytes))
        chunk = chunk->next;
    if (chunk)
        return chunk;
    size_t page_bytes = (size_t)getpagesize();
    bytes = tutti_round_up(tutti_max(bytes + (bytes < MOST_KEPT_BYTES / 2 ? bytes / 4 : 0), 256 * TUTTI_KIB),
                           page_bytes);
    while ((chunk = *link) && chunk->bytes < bytes) {
        if (chunk->is_taken)
            link = &chunk->next;
        else
            chunk_free(link);
    }
    char *data = aligned_alloc(page_bytes, bytes);
    if (!data || !(chunk = malloc(sizeof *chunk))) {
        free(data);
        return NULL;
    }
    *chunk = (struct chunk){ data, bytes, .next = *link };
    return *link = chunk;
}

static ncclResult_t pinned_take(size_t bytes, char **taken)
{
    pthread_mutex_lock(&chunks_mutex);
    struct chunk *chunk = chunk_take(bytes);
    ncclResult_t result = !chunk ? TUTTI_FAIL_ERRNO(ENOMEM, "stage %zu bytes of GPU memory", bytes)
                          : survey_of(chunk->data).type == CU_MEMORYTYPE_HOST
                              ? ncclSuccess
                              : TUTTI_CU(cuMemHostRegister, chunk->data, chunk->bytes,
                                         CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result == ncclSuccess) {
        chunk->is_taken = true;
        *taken = chunk->data;
    }
    pthread_mutex_unlock(&chunks_mutex);
    return result;
}

ncclResult_t tutti_guest_pinned_take(int ordinal, size_t bytes, char **taken)
{
    RETURN_ON_DEVICE(ordinal, pinned_take(bytes, taken));
}

static ncclResult_t pinned_give(const char *taken)
{
    pthread_mutex_lock(&chunks_mutex);
    struct chunk **link = &chunks;
    while ((*link)->data != taken)
        link = &(*link)->next;
    (*link)->is_taken = false;
    if ((*link)->bytes > MOST_KEPT_BYTES)
        chunk_free(link);
    pthread_mutex_unlock(&chunks_mutex);
    return ncclSuccess;
}

ncclResult_t tutti_guest_pinned_give(int ordinal, const char *taken)
{
    RETURN_ON_DEVICE(ordinal, pinned_give(taken));
}

/* ---- Work ---- */

ncclResult_t tutti_guest_copy(int ordinal, bool uploads, void *to, const void *from, size_t bytes,
                              cudaStream_t stream)
{
    RETURN_ON_DEVICE(ordinal,
                     uploads ? tutti_driver_upload(to, from, bytes, stream)
                             : TUTTI_CU(cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes, stream));
}

static ncclResult_t blend(struct tutti_device *device, void *to, const void *from, const void *mask,
                          size_t bytes)
{
    CUdeviceptr mapped_from, mapped_mask;
    TUTTI_TRY(tutti_device_load_kernels(device));
    TUTTI_TRY(TUTTI_CU(cuMemHostGetDevicePointer, &mapped_from, (void *)from, 0));
    TUTTI_TRY(TUTTI_CU(cuMemHostGetDevicePointer, &mapped_mask, (void *)mask, 0));
    struct tutti_blend_launch launch = { { tutti_device_pointer(mapped_from), to, bytes },
                                         tutti_device_pointer(mapped_mask) };
    return tutti_device_launch(device, TUTTI_KERNEL_BLEND, tutti_divide_up(bytes, TUTTI_BLOCK_THREADS), 0,
                               &launch, NULL);
}

ncclResult_t tutti_guest_blend(int ordinal, void *to, const void *from, const void *mask, size_t bytes)
{
    RETURN_ON_DEVICE(ordinal, blend(device, to, from, mask, bytes));
}

ncclResult_t tutti_guest_settle(int ordinal, cudaStream_t stream)
{
    RETURN_ON_DEVICE(ordinal, TUTTI_CU(cuStreamSynchronize, stream));
}

ncclResult_t tutti_guest_stream_create(int ordinal, cudaStream_t *stream)
{
    RETURN_ON_DEVICE(ordinal, TUTTI_CU(cuStreamCreate, stream, CU_STREAM_NON_BLOCKING));
}

void tutti_guest_stream_destroy(cudaStream_t stream)
{
    tutti_driver.cuStreamDestroy(stream);
}
