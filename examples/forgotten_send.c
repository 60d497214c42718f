/* A job with two faults, for docs/debugging.md. Each rank passes a value on and then joins a sum. Rank 2 is
 * slow, and in step 30 rank 1 forgets to send.
 *
 *     cc forgotten_send.c -ltutti && TUTTI_TIMEOUT=1s tutti run -n 4 --keep-going ./a.out */
#include <tutti.h>
#include <unistd.h>

#include "check.h"

int main(void)
{
    static float gradients[1 << 18], activations[1000];
    ncclComm_t comm;
    int rank, ranks;
    CHECK(tutti_comm_from_env(&comm));
    CHECK(ncclCommUserRank(comm, &rank));
    CHECK(ncclCommCount(comm, &ranks));
    for (int step = 1; step <= 50; step++) {
        if (rank % 2 == 0 && rank + 1 < ranks)
            CHECK(ncclRecv(activations, 1000, ncclFloat, rank + 1, comm, NULL));
        if (rank % 2 == 1 && !(rank == 1 && step == 30))
            CHECK(ncclSend(activations, 1000, ncclFloat, rank - 1, comm, NULL));
        usleep(rank == 2 ? 15000 : 5000);
        CHECK(ncclAllReduce(gradients, gradients, 1 << 18, ncclFloat, ncclSum, comm, NULL));
    }
    return ncclCommDestroy(comm);
}
