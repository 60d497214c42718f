#include "one_sided/scenes.h"

enum { BLOCK_THREADS = 128, MOST_BLOCK_THREADS = 1024 };

template <int MostThreads>
__global__ void __launch_bounds__(MostThreads) play_kernel(const __grid_constant__ play play)
{
    actor_run(&play, (int)(blockIdx.x * blockDim.x + threadIdx.x) / tutti_scope_lanes(play.scope));
}

/* Actors that are threads share a warp, and those that are warps share a block. */
bool play_launch(const play *play, cudaStream_t stream)
{
    if (play->block_threads)
        play_kernel<MOST_BLOCK_THREADS><<<play->actors, play->block_threads, 0, stream>>>(*play);
    else if (play->scope == TUTTI_BLOCK)
        play_kernel<BLOCK_THREADS><<<play->actors, BLOCK_THREADS, 0, stream>>>(*play);
    else
        play_kernel<BLOCK_THREADS>
            <<<1, play->actors *(play->scope == TUTTI_WARP ? 32 : 1), 0, stream>>>(*play);
    return cudaGetLastError() == cudaSuccess;
}
