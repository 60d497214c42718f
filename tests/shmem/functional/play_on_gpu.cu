#include <stdio.h>

#include "play.h"

static __global__ void __launch_bounds__(1024) play_all(const __grid_constant__ struct job job)
{
    int number = (int)threadIdx.x / tutti_scope_lanes(job.scope);
    if (number < job.actors_in_group)
        play(&job, (int)blockIdx.x, number);
}

void play_on_gpu(const struct job *job)
{
    play_all<<<job->groups, job->threads>>>(*job);
    cudaError_t error = cudaGetLastError();
    if (error != cudaSuccess || (error = cudaDeviceSynchronize()) != cudaSuccess) {
        fprintf(stderr, "the kernel failed: %s\n", cudaGetErrorString(error));
        shmem_global_exit(1);
    }
}
