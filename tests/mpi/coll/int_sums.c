/* allred2, reduce and op_coll: sums of ints. */
#include <stdlib.h>

#include "programs.h"
#include "ramps.h"
#include "report.h"

enum { MOST_ALLREDUCE_INTS = 32768, MOST_REDUCE_INTS = 65536, OP_COLL_INTS = 10 };

/* The sum of rank + i over the lowest `ranks` ranks, from i = `start`. */
static struct ramp sum_of(int ranks, int start, int count)
{
    return ramp_of(count, start * ranks + ranks * (ranks - 1) / 2, ranks);
}

void allred2_run(const struct communicator *comm)
{
    for (int count = 1; count <= MOST_ALLREDUCE_INTS; count *= 8) {
        report_case("MPI_Allreduce of %d ints in place on %s", count, comm->name);
        void *values = ramp_load(RECEIVE, ramp_of(count, comm->rank, 1));
        MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, comm->handle);
        ramp_check(RECEIVE, sum_of(comm->ranks, 0, count));
    }
}

/* ---- reduce ---- */

static void reduce_to(const struct communicator *comm, int root, int count)
{
    bool is_root = comm->rank == root;
    struct ramp own = ramp_of(count, 0, 1), sum = ramp_of(count, 0, comm->ranks);
    void *send = ramp_load(SEND, own);

    report_case("MPI_Reduce of %d ints to root %d on %s", count, root, comm->name);
    MPI_Reduce(send, ramp_load_poison(RECEIVE, count), count, MPI_INT, MPI_SUM, root, comm->handle);
    if (is_root)
        ramp_check(RECEIVE, sum);

    report_case("MPI_Reduce of %d ints in place to root %d on %s", count, root, comm->name);
    MPI_Reduce(is_root ? MPI_IN_PLACE : send, is_root ? ramp_load(RECEIVE, own) : NULL, count, MPI_INT,
               MPI_SUM, root, comm->handle);
    if (is_root)
        ramp_check(RECEIVE, sum);
    ramp_check(SEND, own);
}

void reduce_run(const struct communicator *comm)
{
    for (int count = 1; count <= MOST_REDUCE_INTS; count *= 2)
        for (int root = 0; root < comm->ranks; root++)
            reduce_to(comm, root, count);
}

/* ---- op_coll ---- */

enum call { REDUCE_TO_FIRST, REDUCE_TO_LAST, ALLREDUCE, SCATTER, SCATTER_BLOCK, SCAN, EXSCAN, CALLS };

static const char *const call_names[CALLS] = {
    "MPI_Reduce to the first rank",
    "MPI_Reduce to the last rank",
    "MPI_Allreduce",
    "MPI_Reduce_scatter",
    "MPI_Reduce_scatter_block",
    "MPI_Scan",
    "MPI_Exscan",
};

/* Calls MPI_Name or, given a request, starts MPI_Iname. */
#define EITHER_FORM(request, Name, Iname, ...) \
    ((request) ? MPI_##Iname(__VA_ARGS__, request) : MPI_##Name(__VA_ARGS__))

/* Returns what this rank is due: no ints, where its result is undefined. */
static struct ramp start_call(const struct communicator *comm, enum call call, const void *send,
                              void *receive, const int *counts, MPI_Request *request)
{
    int count = OP_COLL_INTS, rank = comm->rank, root = call == REDUCE_TO_LAST ? comm->ranks - 1 : 0;
    MPI_Comm handle = comm->handle;
    switch (call) {
    case REDUCE_TO_FIRST:
    case REDUCE_TO_LAST:
        EITHER_FORM(request, Reduce, Ireduce, send, receive, count, MPI_INT, MPI_SUM, root, handle);
        return sum_of(comm->ranks, 0, rank == root ? count : 0);
    case ALLREDUCE:
        EITHER_FORM(request, Allreduce, Iallreduce, send, receive, count, MPI_INT, MPI_SUM, handle);
        return sum_of(comm->ranks, 0, count);
    case SCATTER:
        EITHER_FORM(request, Reduce_scatter, Ireduce_scatter, send, receive, counts, MPI_INT, MPI_SUM,
                    handle);
        return sum_of(comm->ranks, rank * count, count);
    case SCATTER_BLOCK:
        EITHER_FORM(request, Reduce_scatter_block, Ireduce_scatter_block, send, receive, count, MPI_INT,
                    MPI_SUM, handle);
        return sum_of(comm->ranks, rank * count, count);
    case SCAN:
        EITHER_FORM(request, Scan, Iscan, send, receive, count, MPI_INT, MPI_SUM, handle);
        return sum_of(rank + 1, 0, count);
    default:
        EITHER_FORM(request, Exscan, Iexscan, send, receive, count, MPI_INT, MPI_SUM, handle);
        return sum_of(rank, 0, rank > 0 ? count : 0);
    }
}

/* The blocking form comes first, because the layer sets a communicator up only in a blocking call. */
void op_coll_run(const struct communicator *comm)
{
    int *counts = calloc_or_die((size_t)comm->ranks, sizeof *counts);
    for (int i = 0; i < comm->ranks; i++)
        counts[i] = OP_COLL_INTS;
    struct ramp own = ramp_of(comm->ranks * OP_COLL_INTS, comm->rank, 1);
    for (enum call call = 0; call < CALLS; call++)
        for (int is_immediate = 0; is_immediate < 2; is_immediate++) {
            report_case("%s, %s", call_names[call], is_immediate ? "non-blocking" : "blocking");
            MPI_Request request;
            struct ramp due =
                start_call(comm, call, ramp_load(SEND, own), ramp_load_poison(RECEIVE, OP_COLL_INTS), counts,
                           is_immediate ? &request : NULL);
            if (is_immediate)
                MPI_Wait(&request, MPI_STATUS_IGNORE);
            ramp_check(RECEIVE, due);
            ramp_check(SEND, own);
        }
    free(counts);
}
