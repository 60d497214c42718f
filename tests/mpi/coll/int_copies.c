/* bcast_gpu and alltoall_gpu: copies of ints. Each is repeated, so that what a call caches gets used. */
#include "programs.h"
#include "ramps.h"
#include "report.h"

enum { MOST_INTS = 32768, BCAST_TURNS = 3, ALLTOALL_TURNS = 2 };

void bcast_gpu_run(const struct communicator *comm)
{
    for (int count = 1; count <= MOST_INTS; count *= 2)
        for (int root = 0; root < comm->ranks; root++) {
            report_case("MPI_Bcast of %d ints from root %d on %s", count, root, comm->name);
            for (int turn = 0; turn < BCAST_TURNS; turn++) {
                void *values = ramp_load(RECEIVE, ramp_of(count, comm->rank, 1));
                MPI_Bcast(values, count, MPI_INT, root, comm->handle);
                ramp_check(RECEIVE, ramp_of(count, root, 1));
            }
        }
}

void alltoall_gpu_run(const struct communicator *comm)
{
    int rank = comm->rank, ranks = comm->ranks;
    for (int count = 1; count <= MOST_INTS; count *= 2) {
        struct ramp sent = { ranks, count, .first = rank, .step = 1, .block_step = ranks };
        struct ramp received = { ranks, count, .first = rank * ranks, .step = 1, .block_step = 1 };
        report_case("MPI_Alltoall of %d ints for each peer on %s", count, comm->name);
        for (int turn = 0; turn < ALLTOALL_TURNS; turn++) {
            MPI_Alltoall(ramp_load(SEND, sent), count, MPI_INT, ramp_load_poison(RECEIVE, ranks * count),
                         count, MPI_INT, comm->handle);
            ramp_check(RECEIVE, received);
            ramp_check(SEND, sent);
        }
    }
}
