/* How much stack the library needs: in a caller's thread, and in each thread of a kernel. */
#include <dlfcn.h>
#include <pthread.h>

#include "kit/kernel.h"
#include "support/batch.h"

#ifdef KERNEL_IMAGE
#include <cuda.h>

/* The fat binary that the library embeds. */
extern const unsigned char kernel_image[];
__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        "kernel_image: .incbin \"" KERNEL_IMAGE "\"\n"
        ".popsection");

#define DRIVER(function, ...) \
    TUTTI_ASSERT_EQ(((__typeof__(function) *)driver_symbol(#function))(__VA_ARGS__), CUDA_SUCCESS)

static void *driver_symbol(const char *name)
{
    void *symbol = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    if (!symbol)
        TUTTI_TEST_SKIP("needs a driver with %s", name);
    return symbol;
}

/* For a kernel that needs more than the context's default, a launch first waits for all earlier work and
 * grows the stacks. That wait would never end behind a parked stream. */
static void kernels_check(void)
{
    enum { DEFAULT_STACK_BYTES = 1024 };
    unsigned count = 0;
    struct tutti_kit_module *module = NULL;
    ASSERT_KIT(tutti_kit_gpu_select(0));
    ASSERT_KIT(tutti_kit_module_load(kernel_image, &module));
    DRIVER(cuModuleGetFunctionCount, &count, (CUmodule)module);
    TUTTI_ASSERT(count > ncclNumTypes);
    CUfunction kernels[count];
    DRIVER(cuModuleEnumerateFunctions, kernels, count, (CUmodule)module);
    for (unsigned i = 0; i < count; i++) {
        int bytes = -1;
        const char *name = "";
        DRIVER(cuFuncLoad, kernels[i]);
        DRIVER(cuFuncGetName, &name, kernels[i]);
        DRIVER(cuFuncGetAttribute, &bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, kernels[i]);
        TEST_INFO("%s has a stack of %d bytes", name, bytes);
        TUTTI_ASSERT_MSG(bytes >= 0 && bytes <= DEFAULT_STACK_BYTES, "%s has a stack of %d bytes", name,
                         bytes);
    }
    ASSERT_KIT(tutti_kit_module_unload(module));
}
#else
#define kernels_check() (void)0
#endif

static void *batch_issue_thread(void *batch)
{
    batch_issue(batch);
    return NULL;
}

/* A host rank's calls run on the caller's stack, and thread pools often give their threads little. */
TUTTI_TEST_RANKS(Standalone, StackSize, SPARSE, HOST)
{
    struct batch batch = batch_create(self, (struct batch_options){ .memories = HOST_MEMORIES });
    batch_add_each_collective(&batch, ncclFloat16, 5);
    batch_add_each_collective(&batch, ncclFloat16, 40000);
    batch_prepare(&batch);

    pthread_t thread;
    pthread_attr_t attributes;
    TUTTI_ASSERT_EQ(pthread_attr_init(&attributes), 0);
    TUTTI_ASSERT_EQ(pthread_attr_setstacksize(&attributes, 128 * TUTTI_KIB), 0);
    TUTTI_ASSERT_EQ(pthread_create(&thread, &attributes, batch_issue_thread, &batch), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);

    batch_check(&batch);
    batch_destroy(&batch);
    if (self->rank == 0 && tutti_kit_gpu_count())
        kernels_check();
}
