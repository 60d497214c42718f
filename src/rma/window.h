/* window.h: one rank's part in registering a window. Between its three steps, all ranks exchange what the
 * last one gave. */
#ifndef TUTTI_RMA_WINDOW_H
#define TUTTI_RMA_WINDOW_H

#include "rma/rma.h"

struct tutti_window {
    ncclWindow_t handle; /* the same on all ranks */
    void *buffer;
    bool owns_buffer;
    struct tutti_window_map maps[]; /* by peer */
};

struct tutti_window_bid {
    uint64_t failure; /* an ncclResult_t */
    uint64_t terms;   /* on which ranks have to agree */
    uint64_t taken_slots[TUTTI_GIN_WINDOWS / 64];
    struct tutti_window_offer offer;
};

struct tutti_window_outcome {
    uint32_t failure, needs_proxy;
};

ncclResult_t tutti_window_bid(struct tutti_rma *rma, void *buffer, size_t bytes,
                              struct tutti_window_bid *bid);
/* These two fail alike on all ranks. The caller then frees any window that it has got. */
ncclResult_t tutti_window_map(struct tutti_rma *rma, const struct tutti_window_bid *bids,
                              struct tutti_window **made, struct tutti_window_outcome *outcome);
ncclResult_t tutti_window_commit(struct tutti_rma *rma, const struct tutti_window_outcome *outcomes);

/* NULL unless it is a live window of this rank. */
struct tutti_window *tutti_window_find(const struct tutti_rma *rma, ncclWindow_t handle);
/* From then on this rank's proxy leaves it alone, and calls that name it are refused. */
void tutti_window_free(struct tutti_rma *rma, struct tutti_window *window);

#endif
