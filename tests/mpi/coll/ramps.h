/* ramps.h: buffers of ints that rise evenly. */
#ifndef TESTS_COLL_RAMPS_H
#define TESTS_COLL_RAMPS_H

#include "buffers.h"

/* Blocks of `count` ints. Int i of block j is first + i * step + j * block_step, and is never negative. */
struct ramp {
    int blocks, count, first, step, block_step;
};

/* A ramp of one block. */
struct ramp ramp_of(int count, int first, int step);

/* These fill the buffer, and return the address to give to MPI. */
void *ramp_load(enum buffer buffer, struct ramp ramp);
void *ramp_load_poison(enum buffer buffer, int count);

void ramp_check(enum buffer buffer, struct ramp ramp);

#endif
