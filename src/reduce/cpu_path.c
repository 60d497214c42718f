/* cpu_path.c: chooses among the builds of kernels.c. */
#include "reduce/fold.h"

extern const struct tutti_fold_kernels tutti_kernels_baseline;

#ifdef __x86_64__
#include <cpuid.h>
#include <stdatomic.h>
#include <stdbool.h>

extern const struct tutti_fold_kernels tutti_kernels_avx2, tutti_kernels_avx512;

/* Older compilers have no name for it in __builtin_cpu_supports(). In a virtual machine, asking takes
 * microseconds. */
static bool has_f16c(void)
{
    static atomic_bool is_known_to;
    unsigned eax, ebx, ecx, edx;
    if (!is_known_to)
        is_known_to = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
    return is_known_to;
}

/* These tests mirror the compiler flags in CMakeLists.txt. */
enum tutti_cpu_path tutti_cpu_path_best(void)
{
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        return TUTTI_CPU_AVX512;
    return __builtin_cpu_supports("avx2") && has_f16c() ? TUTTI_CPU_AVX2 : TUTTI_CPU_BASELINE;
}
#else
enum tutti_cpu_path tutti_cpu_path_best(void)
{
    return TUTTI_CPU_BASELINE;
}
#endif

const struct tutti_fold_kernels *tutti_fold_kernels_get(enum tutti_cpu_path path)
{
    static const struct tutti_fold_kernels *const kernels[] = {
        [TUTTI_CPU_BASELINE] = &tutti_kernels_baseline,
#ifdef __x86_64__
        [TUTTI_CPU_AVX2] = &tutti_kernels_avx2,
        [TUTTI_CPU_AVX512] = &tutti_kernels_avx512,
#endif
    };
    return kernels[path];
}
