/* chain.h: a scan on several machines, in which each rank hands the fold so far to the next.
 *
 * It goes piece by piece, in the accumulator's type. The first rank's elements go as they are. */
#ifndef TUTTI_EXEC_HOST_CHAIN_H
#define TUTTI_EXEC_HOST_CHAIN_H

#include "exec/host/courier.h"
#include "reduce/partial.h"

struct tutti_chain {
    struct tutti_courier *courier;
    struct tutti_partial partial;
    size_t done_count; /* elements */
    bool has_prefix;   /* of the piece after those */
};

void tutti_chain_start(struct tutti_chain *chain, struct tutti_courier *courier,
                       const struct tutti_fold_kernels *kernels, const struct tutti_call *call,
                       uint64_t stamp);
enum tutti_progress tutti_chain_advance(struct tutti_chain *chain, const struct tutti_call *call, int spins,
                                        int *awaited_peer);

#endif
