/* The unchanged MPI program of docs/mpi.md. */
#include <mpi.h>
#include <stdio.h>

int main(void)
{
    int ranks = 1;
    MPI_Init(NULL, NULL);
    MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d ranks add up\n", ranks);
    fflush(stdout);
    return MPI_Finalize();
}
