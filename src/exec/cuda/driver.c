#include "exec/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

struct tutti_driver tutti_driver;

static bool is_open;
static int gpu_count;
static char status_text[192];

/* The driver's header has replaced `call` with a versioned name by the time it is quoted. */
#define QUOTE(symbol) #symbol
#define ROW(call) { QUOTE(call), &tutti_driver.call },
static const struct {
    const char *symbol;
    void *field;
} rows[] = { TUTTI_DRIVER_CALLS(ROW) };

static void open_library(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        snprintf(status_text, sizeof status_text, "no CUDA driver (libcuda.so.1) is installed");
        return;
    }
    for (size_t i = 0; i < TUTTI_COUNT_OF(rows); i++) {
        void *function = dlsym(library, rows[i].symbol);
        if (!function) {
            snprintf(status_text, sizeof status_text, "the CUDA driver is too old: it lacks %s",
                     rows[i].symbol);
            return;
        }
        memcpy(rows[i].field, &function, sizeof function);
    }
    is_open = true;
}

bool tutti_driver_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_library);
    return is_open;
}

static void load(void)
{
    if (!tutti_driver_open())
        return;
    int version = 0;
    CUresult error = tutti_driver.cuInit(0);
    if (!error)
        error = tutti_driver.cuDriverGetVersion(&version);
    if (!error)
        error = tutti_driver.cuDeviceGetCount(&gpu_count);
    if (error)
        snprintf(status_text, sizeof status_text, "the CUDA driver reports: %s",
                 tutti_driver_describe(error));
    else
        snprintf(status_text, sizeof status_text, "CUDA driver %d.%d", version / 1000, version % 1000 / 10);
}

int tutti_driver_load(const char **status)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (status)
        *status = status_text;
    return gpu_count;
}

const char *tutti_driver_describe(CUresult error)
{
    const char *text = NULL;
    return tutti_driver.cuGetErrorString(error, &text) == CUDA_SUCCESS && text ? text : "unknown error";
}

void tutti_driver_report(CUresult error, const char *call)
{
    tutti_error_report("%s failed: %s (CUDA error %d)", call, tutti_driver_describe(error), (int)error);
}

bool tutti_driver_has_few_copy_queues(void)
{
    return getenv("CUDA_DEVICE_MAX_COPY_CONNECTIONS");
}

/* Of an even length. The driver gives any copy of several rows to a copy engine. */
static ncclResult_t upload_in_halves(char *to, const char *from, size_t bytes, CUstream stream)
{
    CUDA_MEMCPY2D halves = { .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                             .srcDevice = (CUdeviceptr)from,
                             .srcPitch = bytes / 2,
                             .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                             .dstDevice = (CUdeviceptr)to,
                             .dstPitch = bytes / 2,
                             .WidthInBytes = bytes / 2,
                             .Height = 2 };
    return TUTTI_CU(cuMemcpy2DAsync, &halves, stream);
}

ncclResult_t tutti_driver_upload(void *to, const void *from, size_t bytes, CUstream stream)
{
    if (bytes < 2 || bytes >= 32 * TUTTI_KIB || tutti_driver_has_few_copy_queues())
        return TUTTI_CU(cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes, stream);
    TUTTI_TRY(upload_in_halves(to, from, bytes - bytes % 2, stream));
    return bytes % 2 ? upload_in_halves((char *)to + bytes - 2, (const char *)from + bytes - 2, 2, stream)
                     : ncclSuccess;
}
