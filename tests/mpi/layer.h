/* layer.h: what the parts of the MPI layer's test program share. */
#ifndef TESTS_MPI_LAYER_H
#define TESTS_MPI_LAYER_H

#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition, ...)                                     \
    do {                                                            \
        if (!(condition)) {                                         \
            fprintf(stderr, "line %d: %s: ", __LINE__, #condition); \
            fprintf(stderr, __VA_ARGS__);                           \
            fputc('\n', stderr);                                    \
            MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);                \
        }                                                           \
    } while (0)

static inline int draw(unsigned *state, int below)
{
    return rand_r(state) / 16 % below;
}

struct random_calls {
    MPI_Comm comm;
    unsigned seed;
    int count;
    int size_bits;     /* blocks have fewer than 4 << size_bits values */
    bool is_foreign;   /* reductions have an operator of the program's own, which the layer passes on */
    int gpu_percent;   /* of the buffers, if there is a GPU */
    bool are_plain;    /* no type needs packing */
    bool is_apart;     /* MPI may get MPI_Allgatherv, and fails in it if the ranks have different types */
    bool always_block; /* or else half of the calls do */
};

/* Makes collectives of every kind, and checks every byte of their buffers. */
void random_calls_make(struct random_calls given);

/* For each of `count` types, made by all of MPI's constructors in turn, makes three collectives and checks
 * them. */
void random_types_use(unsigned seed, int count);

/* Completes the requests in one of MPI's ways, among a send and a receive of its own. */
enum { MOST_PENDING = 4 };
void requests_complete(MPI_Comm comm, const MPI_Request *given, int count, unsigned *state);

#endif
