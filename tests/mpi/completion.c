/* Every way to wait for requests. */
#include <sched.h>

#include "layer.h"

enum way { WAIT, TEST, GET_STATUS, WAIT_ALL, TEST_ALL, WAIT_ANY, TEST_ANY, WAIT_SOME, TEST_SOME, WAYS };
enum { MOST = MOST_PENDING + 3, TAG = 17 };

/* Gives the number that it has completed, with their indices and statuses. */
static int complete_some(enum way way, MPI_Request *requests, int count, int *indices, MPI_Status *statuses)
{
    int flag = true, done = 1;
    for (indices[0] = count - 1; requests[indices[0]] == MPI_REQUEST_NULL;)
        indices[0]--;
    if (way == GET_STATUS)
        MPI_Request_get_status(requests[indices[0]], &flag, statuses);
    if (way == WAIT || (way == GET_STATUS && flag))
        MPI_Wait(&requests[indices[0]], statuses);
    else if (way == TEST)
        MPI_Test(&requests[indices[0]], &flag, statuses);
    else if (way == WAIT_ALL)
        MPI_Waitall(count, requests, statuses);
    else if (way == TEST_ALL)
        MPI_Testall(count, requests, &flag, statuses);
    else if (way == WAIT_ANY)
        MPI_Waitany(count, requests, indices, statuses);
    else if (way == TEST_ANY)
        MPI_Testany(count, requests, indices, &flag, statuses);
    else if (way != GET_STATUS)
        (way == WAIT_SOME ? MPI_Waitsome : MPI_Testsome)(count, requests, &done, indices, statuses);
    for (int i = 0; (way == WAIT_ALL || way == TEST_ALL) && i < count; done = ++i)
        indices[i] = i;
    return flag ? done : 0;
}

void requests_complete(MPI_Comm comm, const MPI_Request *given, int count, unsigned *state)
{
    int rank, heard = -1, indices[MOST];
    MPI_Request requests[MOST] = { MPI_REQUEST_NULL };
    MPI_Status statuses[MOST];
    MPI_Comm_rank(comm, &rank);
    for (int i = 0; i < count; i++)
        requests[2 + i] = given[i];
    MPI_Irecv(&heard, 1, MPI_INT, rank, TAG, comm, &requests[1]);
    MPI_Isend(&rank, 1, MPI_INT, rank, TAG, comm, &requests[2 + count]);

    enum way way = (enum way)draw(state, WAYS);
    for (int left = count + 2; left > 0; sched_yield()) {
        int done = complete_some(way, requests, count + 3, indices, statuses);
        for (int i = 0; i < done; i++) {
            REQUIRE(requests[indices[i]] == MPI_REQUEST_NULL, "way %d left request %d", way, indices[i]);
            REQUIRE(indices[i] != 1 || (statuses[i].MPI_TAG == TAG && heard == rank), "way %d", way);
            left -= indices[i] != 0;
        }
    }
    for (int i = 0; i < count + 3; i++)
        REQUIRE(requests[i] == MPI_REQUEST_NULL, "way %d skipped request %d", way, i);
}
