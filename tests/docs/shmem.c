/* A program of two PEs around the kernel in docs/shmem.md, as C or as CUDA. */
#include <stdio.h>

#include "copy.h"
#include "exchange.inc"

int main(void)
{
    shmemx_init(SHMEMX_HEAP_ANY);
    float pe = (float)shmem_my_pe(), values[2] = { pe, 10 + pe };
    float *source = (float *)shmem_malloc(sizeof values), *dest = (float *)shmem_malloc(sizeof values);
    COPY(source, values, sizeof values);
    shmem_barrier_all();
#ifdef __CUDACC__
    exchange<<<1, 64>>>(dest, source, 1);
#else
    exchange(dest, source, 1);
#endif
    COPY(values, dest, sizeof values);
    if (values[0] == 10 * pe && values[1] == 10 * pe + 1)
        puts("all arrived");
    shmem_finalize();
}
