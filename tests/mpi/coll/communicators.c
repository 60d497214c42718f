#include "communicators.h"

/* Takes ownership of `handle`, which may be null. */
static void add(struct communicators *all, const char *name, MPI_Comm handle)
{
    if (handle == MPI_COMM_NULL)
        return;
    struct communicator added = { .name = name, .handle = handle };
    MPI_Comm_rank(handle, &added.rank);
    MPI_Comm_size(handle, &added.ranks);
    /* The layer would pass on a new communicator's first calls, but for a sum of many floats. */
    MPI_Allreduce(MPI_IN_PLACE, (float[64]){ 0 }, 64, MPI_FLOAT, MPI_SUM, handle);
    if (added.ranks >= 2 || handle == MPI_COMM_WORLD)
        all->list[all->count++] = added;
    else
        MPI_Comm_free(&handle);
}

static MPI_Comm split(int colour, int key)
{
    MPI_Comm part;
    MPI_Comm_split(MPI_COMM_WORLD, colour, key, &part);
    return part;
}

/* The odd ranks come first. `side` has the ranks of this one's parity, in order. */
static MPI_Comm merge_parities(MPI_Comm side, bool is_even)
{
    MPI_Comm both, merged;
    MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, is_even ? 1 : 0, 0, &both);
    MPI_Intercomm_merge(both, is_even, &merged);
    MPI_Comm_free(&both);
    return merged;
}

struct communicators communicators_create(bool many)
{
    struct communicators all = { 0 };
    add(&all, "the world", MPI_COMM_WORLD);
    int rank = all.list[0].rank, ranks = all.list[0].ranks;
    if (!many || ranks < 2)
        return all;

    bool is_even = rank % 2 == 0, is_low = rank < ranks / 2;
    MPI_Comm duplicate, side = split(is_even, rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &duplicate);
    add(&all, "a duplicate", duplicate);
    add(&all, "the world reversed", split(0, -rank));
    add(&all, "a merged intercommunicator", merge_parities(side, is_even));
    /* Each of these two splits gives a pair of communicators, which then work at the same time. */
    add(&all, is_even ? "the even ranks" : "the odd ranks", side);
    add(&all, is_low ? "the lower half reversed" : "the upper half", split(is_low, is_low ? -rank : rank));
    add(&all, "all but rank 1", split(rank == 1 ? MPI_UNDEFINED : 0, rank));
    return all;
}

void communicators_free(struct communicators *all)
{
    while (all->count > 1)
        MPI_Comm_free(&all->list[--all->count].handle);
}
