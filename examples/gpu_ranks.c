/* One thread drives four GPU ranks. They are dealt over the GPUs there are, so one GPU is enough.
 *
 *     nvcc gpu_ranks.c -lnccl && ./a.out */
#include <cuda_runtime.h>
#include <nccl.h>

#include "check.h"
#include "check_cuda.h"

enum { RANKS = 4 };

int main(void)
{
    int gpus = 0, devices[RANKS];
    check_cuda(cudaGetDeviceCount(&gpus));

    ncclComm_t comms[RANKS];
    cudaStream_t streams[RANKS];
    int *values[RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        int value = rank + 1;
        devices[rank] = rank % gpus;
        check_cuda(cudaSetDevice(devices[rank]));
        check_cuda(cudaStreamCreate(&streams[rank]));
        check_cuda(cudaMalloc((void **)&values[rank], sizeof value));
        check_cuda(cudaMemcpy(values[rank], &value, sizeof value, cudaMemcpyHostToDevice));
    }
    CHECK(ncclCommInitAll(comms, RANKS, devices));

    /* The group lets one thread make every rank's call. */
    CHECK(ncclGroupStart());
    for (int rank = 0; rank < RANKS; rank++)
        CHECK(ncclAllReduce(values[rank], values[rank], 1, ncclInt, ncclSum, comms[rank], streams[rank]));
    CHECK(ncclGroupEnd());

    for (int rank = 0; rank < RANKS; rank++) {
        int sum;
        check_cuda(cudaStreamSynchronize(streams[rank]));
        check_cuda(cudaMemcpy(&sum, values[rank], sizeof sum, cudaMemcpyDeviceToHost));
        printf("rank %d on GPU %d has %d\n", rank, devices[rank], sum);
    }
    for (int rank = 0; rank < RANKS; rank++) {
        CHECK(ncclCommDestroy(comms[rank]));
        check_cuda(cudaStreamDestroy(streams[rank]));
        check_cuda(cudaFree(values[rank]));
    }
    return EXIT_SUCCESS;
}
