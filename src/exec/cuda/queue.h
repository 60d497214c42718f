/* queue.h: putting the calls of a group on a lane. */
#ifndef TUTTI_EXEC_CUDA_QUEUE_H
#define TUTTI_EXEC_CUDA_QUEUE_H

#include "exec/cuda/bundle.h"
#include "exec/host/flow.h"

/* A call while it is being queued. */
struct tutti_cuda_job {
    const struct tutti_call *call;
    struct tutti_cuda *cuda;
    size_t order;                     /* in the group */
    uint64_t capture;                 /* the id, plus 1, of the capture that its stream is in, or 0 */
    int posting;                      /* of a send or receive, or -1 if it needs none */
    int slot;                         /* of a collective on the board */
    struct tutti_flow flow;           /* of a relayed collective */
    struct tutti_cuda_span *span;     /* if it is being timed */
    struct tutti_cuda_bundle *bundle; /* of its lane, if it is a collective */
    bool is_queued;
    struct tutti_cuda_job *next; /* among the jobs of one collective, or a send's receive */
    struct tutti_cuda_buffer buffers[TUTTI_ROLE_COUNT];
};

/* Queues one collective for a list of different ranks of one crew, or leaves it in their bundle. */
ncclResult_t tutti_queue_collective(struct tutti_cuda_lane *lane, struct tutti_cuda_job *jobs);

/* These take sends and receives sorted by crew, rank, peer, kind and order. Posting waits for no other rank,
 * and whatever lets the transfers finish is queued by then; the lane waits for them later. */
ncclResult_t tutti_queue_postings(struct tutti_cuda_lane *lane, struct tutti_cuda_job *jobs, size_t count);
ncclResult_t tutti_queue_deliveries(struct tutti_cuda_lane *lane, struct tutti_cuda_job *jobs, size_t count);

struct tutti_rma_call;
ncclResult_t tutti_queue_one_sided(struct tutti_cuda_lane *lane, struct tutti_cuda_job *job,
                                   const struct tutti_rma_call *call, bool uses_copy_engines);

#endif
