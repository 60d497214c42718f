/* gpu.h: the CUDA runtime as the kit uses it. */
#ifndef TUTTI_KIT_GPU_H
#define TUTTI_KIT_GPU_H

#include "kit/error.h"
#include "kit/names.h"

struct tutti_kit_graph;
struct tutti_kit_kernel;
struct tutti_kit_module;

struct tutti_kit_gpu_calls {
    ncclResult_t (*select)(int device);
    ncclResult_t (*allocate)(void **data, size_t bytes, enum tutti_kit_memory memory);
    ncclResult_t (*release)(void *data, enum tutti_kit_memory memory);
    /* These two are queued on `stream`. */
    ncclResult_t (*copy)(void *to, const void *from, size_t bytes, cudaStream_t stream);
    ncclResult_t (*fill)(void *to, int byte, size_t bytes, cudaStream_t stream);
    ncclResult_t (*stream_create)(cudaStream_t *stream);
    ncclResult_t (*stream_call)(cudaStream_t stream, void (*function)(void *), void *argument);
    ncclResult_t (*stream_synchronize)(cudaStream_t stream);
    ncclResult_t (*stream_query)(cudaStream_t stream);
    ncclResult_t (*stream_destroy)(cudaStream_t stream);
    ncclResult_t (*capture_begin)(cudaStream_t stream);
    ncclResult_t (*capture_end)(cudaStream_t stream, struct tutti_kit_graph **graph);
    ncclResult_t (*graph_launch)(struct tutti_kit_graph *graph, cudaStream_t stream);
    ncclResult_t (*graph_destroy)(struct tutti_kit_graph *graph);
    ncclResult_t (*module_load)(const void *image, struct tutti_kit_module **module);
    ncclResult_t (*module_unload)(struct tutti_kit_module *module);
    ncclResult_t (*kernel_find)(struct tutti_kit_module *module, const char *name,
                                struct tutti_kit_kernel **kernel);
    ncclResult_t (*kernel_room)(struct tutti_kit_kernel *kernel, int threads, int *blocks);
    ncclResult_t (*kernel_launch)(struct tutti_kit_kernel *kernel, int blocks, int threads, void **arguments,
                                  cudaStream_t stream);
    /* A stream for each thread, which waits for none of those from stream_create. */
    cudaStream_t thread_stream;
};

/* NULL in a build without CUDA. */
extern const struct tutti_kit_gpu_calls *const tutti_kit_gpu;

#define TUTTI_KIT_GPU_CALL(call, ...)                 \
    (tutti_kit_gpu ? tutti_kit_gpu->call(__VA_ARGS__) \
                   : tutti_kit_fail(ncclInvalidUsage, "this program was built without CUDA"))

#endif
