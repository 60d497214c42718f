/* Ends the program with CUDA's explanation if a call fails. */
#ifndef EXAMPLES_CHECK_CUDA_H
#define EXAMPLES_CHECK_CUDA_H

#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>

static void check_cuda(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
        exit(EXIT_FAILURE);
    }
}

#endif
