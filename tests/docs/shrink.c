/* A program around the fragment in docs/failures.md. Rank 1 leaves without a word. */
#include <tutti.h>
#include <unistd.h>

#include "../../examples/check.h"

int main(void)
{
    ncclComm_t comm, smaller;
    int rank, present = 1;
    CHECK(tutti_comm_from_env(&comm));
    CHECK(ncclCommUserRank(comm, &rank));
    if (rank == 1)
        _exit(EXIT_SUCCESS);
    if (tutti_barrier(comm, NULL) != ncclRemoteError)
        return EXIT_FAILURE;

#include "shrink.inc"

    CHECK(ncclAllReduce(&present, &present, 1, ncclInt, ncclSum, smaller, NULL));
    printf("%d ranks go on\n", present);
    return ncclCommDestroy(smaller);
}
