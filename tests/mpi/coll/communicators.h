/* communicators.h: the communicators that a program runs on. */
#ifndef TESTS_COLL_COMMUNICATORS_H
#define TESTS_COLL_COMMUNICATORS_H

#include <mpi.h>
#include <stdbool.h>

enum { MOST_COMMUNICATORS = 7 };

struct communicator {
    const char *name;
    MPI_Comm handle;
    int rank, ranks;
};

/* This rank's share. All ranks have theirs in the same order, starting with the world. */
struct communicators {
    int count;
    struct communicator list[MOST_COMMUNICATORS];
};

/* Collective. Gives the world and, with `many`, others of at least two ranks that are made from it. */
struct communicators communicators_create(bool many);
void communicators_free(struct communicators *all);

#endif
