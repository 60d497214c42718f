/* action.h: one recorded call made again, on buffers of its own, with data that can be checked. */
#ifndef TUTTI_CLI_REPLAY_ACTION_H
#define TUTTI_CLI_REPLAY_ACTION_H

#include "cli/trace/log.h"
#include "kit/buffer.h"

struct tutti_action {
    struct tutti_logged_call call; /* with a copy of its counts */
    uint64_t seed;                 /* the same on all the ranks of its operation */
    ncclComm_t comm;
    cudaStream_t stream;
    int device; /* -1 for a host rank */
    struct tutti_kit_buffer send, recv, bias;
    struct tutti_spare_buffer *held;
};

/* The caller has set all that comes before the buffers, and made the device current. */
ncclResult_t tutti_action_prepare(struct tutti_action *action);
ncclResult_t tutti_action_issue(const struct tutti_action *action);
/* Reductions on the types and operators that tutti.h adds have no reference. */
bool tutti_action_is_checkable(const struct tutti_action *action);
/* Fails, saying where, if the result is wrong. */
ncclResult_t tutti_action_check(const struct tutti_action *action);
/* Its buffers are kept for later actions, since freeing GPU memory waits for every stream. */
void tutti_action_release(struct tutti_action *action);

#endif
