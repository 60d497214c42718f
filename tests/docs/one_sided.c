/* A program around the fragments in docs/one-sided.md, as C or as CUDA. Each passes a value round a ring. */
#include <tutti_device.h>

#include "../../examples/check.h"
#include "copy.h"
#include "kernel.inc"

int main(void)
{
    const size_t count = 1, bytes = sizeof(float);
    cudaStream_t stream = NULL;
    ncclComm_t comm;
    ncclWindow_t window;
    float *data, *buffer, sent, first, second;
    int rank, ranks;
    CHECK(tutti_comm_from_env(&comm));
    CHECK(ncclCommUserRank(comm, &rank));
    CHECK(ncclCommCount(comm, &ranks));
    CHECK(ncclMemAlloc((void **)&data, bytes));
    CHECK(ncclMemAlloc((void **)&buffer, bytes));
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;

    sent = 10 + rank;
    COPY(data, &sent, bytes);
#include "stream.inc"
    COPY(&first, buffer, bytes);
    CHECK(tutti_barrier(comm, stream));

    sent = 20 + rank;
    COPY(data, &sent, bytes);
#include "launch.inc"
    CHECK(tutti_barrier(comm, stream));
    COPY(&second, buffer, bytes);

    if (first == 10 + previous && second == 20 + previous)
        puts("both arrived");
    CHECK(tutti_dev_comm_destroy(&dev_comm));
    return ncclCommDestroy(comm);
}
