/* cast.h: the communicators that one process of a replay makes again. */
#ifndef TUTTI_CLI_REPLAY_CAST_H
#define TUTTI_CLI_REPLAY_CAST_H

#include <stdatomic.h>

#include "cli/trace/job.h"
#include "kit/stream.h"

/* What the processes of a replay share. */
struct tutti_stage {
    atomic_bool has_failed;
    char failure[768]; /* the first */
    _Atomic uint64_t calls, unchecked_calls, gpu_ranks, host_ranks;
    struct tutti_shared_id {
        atomic_bool is_claimed, is_made;
        ncclUniqueId id;
    } ids[]; /* by communicator */
};

struct tutti_role {
    const struct tutti_joined_comm *joined; /* NULL if the job never made it */
    ncclComm_t comm;                        /* NULL before it is made, and once it has ended */
    int device;                             /* -1 for a host rank */
    bool is_ready, is_leaving;
    size_t actions;             /* that are under way */
    struct tutti_table streams; /* by those recorded */
    struct tutti_table made;    /* calls so far, by series */
    struct tutti_role *next;
};

struct tutti_cast {
    struct tutti_stage *stage;
    const struct tutti_log *known; /* the same log, read to its end along with the job's others */
    struct tutti_role *roles;
};

/* Gives up the whole replay, for the kit's reason, unless `result` is ncclSuccess. */
void tutti_cast_require(struct tutti_cast *cast, ncclResult_t result);
/* The same if this communicator has failed. */
void tutti_cast_check(struct tutti_cast *cast, const struct tutti_role *role);
/* The same if any communicator or another process has. For a wait that grows long. */
void tutti_cast_examine(struct tutti_cast *cast);

/* Follows an event that makes or ends a communicator. */
void tutti_cast_follow(struct tutti_cast *cast, const struct tutti_event *event,
                       struct tutti_logged_rank *rank);
/* Waits until it has been made, and selects its device. */
void tutti_cast_enter(struct tutti_cast *cast, struct tutti_role *role);
struct tutti_kit_stream tutti_cast_stream(struct tutti_cast *cast, struct tutti_role *role,
                                          uint16_t recorded);
/* Ends it, if the log has and no action is left. */
void tutti_cast_release(struct tutti_cast *cast, struct tutti_role *role);

#endif
