/* rank.h: one GPU rank of one communicator. */
#ifndef TUTTI_EXEC_CUDA_RANK_H
#define TUTTI_EXEC_CUDA_RANK_H

#include "exec/cuda/buffer.h"
#include "exec/cuda/janitor.h"
#include "exec/cuda/launch.h"
#include "exec/cuda/slots.h"

struct tutti_cuda {
    struct tutti_team *team;
    struct tutti_device *device;
    struct tutti_cuda_crew *crew;
    struct tutti_cuda_launch launch; /* what all its kernels are given */
    size_t workspace_bytes, channels;
    struct tutti_mappings mappings;
    struct tutti_cuda_staging staging;
    struct tutti_relay *relay; /* NULL unless the team has no workers */
    bool must_drain;           /* before the call that is being made returns */

    /* Recorded after each group, by graphs too. The next waits for it, whatever its stream. */
    struct tutti_sentry finished;
    /* The same within the capture that last had one of its calls, whose id is `capture`. */
    CUevent captured;
    uint64_t capture;
    CUevent bridge; /* between the streams of a group */

    uint64_t sequence; /* of its latest collective */
    struct tutti_slots slots;
    _Atomic int postings_used; /* no later one ever was */

    /* Stamps that let a pass over a group's calls tell whether it has met this rank yet. */
    bool is_in_lane, is_in_collective;

    struct tutti_cuda_timer *timer; /* from its first timed call on */
    struct tutti_cuda_echo *echoes; /* that graphs hold */

    pthread_t service_thread;
    bool has_service_thread;
    atomic_bool is_cancelled, is_closing;
};

static inline struct tutti_mailbox *tutti_cuda_mailbox(const struct tutti_cuda *cuda)
{
    return &cuda->crew->area.board.mailboxes[cuda->team->rank];
}

static inline bool tutti_cuda_is_worker(const struct tutti_cuda *cuda)
{
    return cuda->team->rank < cuda->crew->workers;
}

/* Whether all that it has queued has run. Needs the device entered. */
static inline bool tutti_cuda_is_idle(const struct tutti_cuda *cuda)
{
    return tutti_driver.cuEventQuery(cuda->finished.event) != CUDA_ERROR_NOT_READY;
}

/* Launches a kernel that works on peers' buffers, with at most a thread block for each tile. */
ncclResult_t tutti_cuda_launch(const struct tutti_cuda *cuda, struct tutti_cuda_lane *lane,
                               enum tutti_kernel kernel, size_t tiles, size_t shared_bytes, void *argument);

/* peers.c: whether one rank's atomics work on the memory of another that it reaches. */
bool tutti_cuda_shares_atomics(const struct tutti_member *own, const struct tutti_member *peer);

/* ---- release.c ---- */

/* Lets its streams through every wait, now and from now on. No kernel will start on its buffers. */
void tutti_cuda_give_up(struct tutti_cuda *cuda);
/* The team must be interrupted. Once this returns, no thread touches the program's buffers in host memory. */
void tutti_cuda_abandon_host_memory(struct tutti_cuda *cuda);
/* Tries, for less than a second, to fill the outputs of the calls that its streams wait in with 0xFF. */
void tutti_cuda_spoil_outputs(struct tutti_cuda *cuda);

#endif
