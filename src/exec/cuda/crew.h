/* crew.h: the GPU ranks of one team that live in this process. They pin the board once, and meet on the host.
 *
 * A stream that parks on work which its own process has yet to queue may never get it: the hardware queues
 * can run out, and a cudaFree or a kernel's first launch stops all new work. So a thread first queues what
 * others wait for, then waits for its crew to do the same, and only then queues its own waits. */
#ifndef TUTTI_EXEC_CUDA_CREW_H
#define TUTTI_EXEC_CUDA_CREW_H

#include "exec/cuda/area.h"
#include "exec/cuda/device.h"
#include "link/team.h"

/* What a rank of the crew has queued so far. */
struct tutti_cuda_mate {
    _Alignas(TUTTI_APART_BYTES) _Atomic uint64_t stages; /* of collectives */
    _Atomic uint64_t (*transfers)[2]; /* for each peer, sends and receives; NULL in a crew of one */
    _Atomic pid_t driver;             /* the thread that last called for it */
    _Atomic uint64_t parked_stream;   /* the id, plus 1, of a stream that was parked on its next call */
    void *front;                      /* of its one-sided layer, or NULL; the crew frees it */
    bool is_here;
};

struct tutti_cuda_crew {
    struct tutti_area area;
    struct tutti_board gpu_board; /* the same board, as streams and kernels address it */
    int size;
    int workers; /* in the team: 0 if it relays, 1 or all */
    int most_on_one_gpu, hardware_queues;
    struct tutti_cuda_mate *mates; /* by rank in the team */
    _Atomic unsigned timeouts;     /* since a wait last paid off */

    struct tutti_segment *segment; /* retained, since the crew outlasts each rank's team */
    int references;
    bool is_pinned;
    struct tutti_cuda_crew *next;
};

/* Both need the device entered. Only a janitor's chore may leave. */
ncclResult_t tutti_cuda_crew_join(struct tutti_team *team, void *area, int workers,
                                  struct tutti_cuda_crew **crew);
void tutti_cuda_crew_leave(struct tutti_cuda_crew *crew);
/* Takes one more reference, to be left likewise. */
void tutti_cuda_crew_retain(struct tutti_cuda_crew *crew);

/* Says that the calling thread is making a rank's call. */
void tutti_cuda_crew_drive(struct tutti_cuda_crew *crew, int rank);
/* Refuses a stream that is parked on this very call. */
ncclResult_t tutti_cuda_crew_arrive(struct tutti_cuda_crew *crew, int rank, CUstream stream);

/* Waits, for a bounded time, until a counter of the crew's rank `mate` reaches `target`. Doesn't wait for a
 * rank that this thread drives. If it returns false, `stream` is taken to park on that rank. */
bool tutti_cuda_crew_await(struct tutti_cuda_crew *crew, struct tutti_team *team, int mate,
                           _Atomic uint64_t *counter, uint64_t target, CUstream stream);

#endif
