/* kernel.h: a program's own GPU kernels, from a fat binary that it embeds, on the current GPU. */
#ifndef TUTTI_KIT_KERNEL_H
#define TUTTI_KIT_KERNEL_H

#include "kit/gpu.h"
#include "kit/stream.h"

static inline ncclResult_t tutti_kit_module_load(const void *image, struct tutti_kit_module **module)
{
    return TUTTI_KIT_GPU_CALL(module_load, image, module);
}

static inline ncclResult_t tutti_kit_module_unload(struct tutti_kit_module *module)
{
    return TUTTI_KIT_GPU_CALL(module_unload, module);
}

/* Also loads it, which a first launch would otherwise do, after waiting for the kernels that are running. */
static inline ncclResult_t tutti_kit_kernel_find(struct tutti_kit_module *module, const char *name,
                                                 struct tutti_kit_kernel **kernel)
{
    return TUTTI_KIT_GPU_CALL(kernel_find, module, name, kernel);
}

/* How many blocks of that size the GPU runs at once. */
static inline ncclResult_t tutti_kit_kernel_room(struct tutti_kit_kernel *kernel, int threads, int *blocks)
{
    return TUTTI_KIT_GPU_CALL(kernel_room, kernel, threads, blocks);
}

static inline ncclResult_t tutti_kit_kernel_launch(struct tutti_kit_kernel *kernel, int blocks, int threads,
                                                   void **arguments, struct tutti_kit_stream stream)
{
    return TUTTI_KIT_GPU_CALL(kernel_launch, kernel, blocks, threads, arguments, stream.handle);
}

#endif
