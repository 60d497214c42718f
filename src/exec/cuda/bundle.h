/* bundle.h: collectives that have all their ranks on one lane, held back so that several can share a kernel.
 * Those of a bundle differ only in count and buffers, and none writes what another uses. */
#ifndef TUTTI_EXEC_CUDA_BUNDLE_H
#define TUTTI_EXEC_CUDA_BUNDLE_H

#include "exec/cuda/rank.h"

/* One rank's buffers in one call. A scalar that is held in its reference has 0 bytes. */
struct tutti_cuda_share {
    uint64_t references[TUTTI_ROLE_COUNT];
    size_t bytes[TUTTI_ROLE_COUNT];
};

struct tutti_cuda_bundle {
    struct tutti_cuda_lane *lane;
    const struct tutti_cuda *leader;
    int calls;
    struct tutti_collective_launch launch;
    size_t bytes[TUTTI_BUNDLE_SHARES][TUTTI_ROLE_COUNT]; /* behind each of the launch's references */
};

static inline void tutti_cuda_bundle_open(struct tutti_cuda_bundle *bundle, struct tutti_cuda_lane *lane)
{
    bundle->lane = lane;
    bundle->calls = 0;
}

/* Takes an even call, with a share for each rank. Launches the earlier ones if it cannot join them. */
ncclResult_t tutti_cuda_bundle_add(struct tutti_cuda_bundle *bundle, const struct tutti_cuda *leader,
                                   struct tutti_signature signature, const struct tutti_cuda_share *shares);
/* Must come before anything else is queued that has to follow its calls. */
ncclResult_t tutti_cuda_bundle_flush(struct tutti_cuda_bundle *bundle);

#endif
