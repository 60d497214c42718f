/* programs.h: the test programs. Each makes one pass in the present kind of memory, and reports its errors.
 */
#ifndef TESTS_COLL_PROGRAMS_H
#define TESTS_COLL_PROGRAMS_H

#include "communicators.h"
#include "options.h"

/* These are called for each communicator in turn. */
void allred2_run(const struct communicator *comm);
void reduce_run(const struct communicator *comm);
void op_coll_run(const struct communicator *comm);
void bcast_gpu_run(const struct communicator *comm);
void alltoall_gpu_run(const struct communicator *comm);

/* These take their cases from the arguments. */
void allred_run(const struct options *options, const struct communicators *all);
void bcast_run(const struct options *options, const struct communicators *all);

#endif
