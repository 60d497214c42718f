/* stream.h: host streams, each a queue of work with a thread of its own.
 *
 * Waking that thread takes far longer than a short call. So on an idle stream the caller starts one itself. A
 * thread that synchronizes runs the queue, and short calls are left for that, or for the stream's next tick.
 */
#ifndef TUTTI_EXEC_HOST_STREAM_H
#define TUTTI_EXEC_HOST_STREAM_H

#include <nccl.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "link/cores.h"

struct tutti_work {
    /* Called with TUTTI_LOCK_STREAMS held, which it drops while it works.
     * It may free the work. A failure leaves its message as the thread's last error. */
    ncclResult_t (*run)(struct tutti_work *work);
    bool suits_any_thread;
    struct tutti_work *next;
};

/* Whether tutti_stream_create() made it, in this process. */
bool tutti_stream_is_host(cudaStream_t stream);

/* Takes an idle stream, with no lock, for work that never waits. What other threads push meanwhile starts
 * after the release, and after what this one pushes before that. */
bool tutti_stream_hold(cudaStream_t stream);
void tutti_stream_release(cudaStream_t stream);

/* These three need TUTTI_LOCK_STREAMS held. `cores` are those of short work's rank, and NULL for other work.
 */
void tutti_stream_push(cudaStream_t stream, struct tutti_work *work, const struct tutti_cores *cores);
/* The latest work, or NULL if it has started. */
struct tutti_work *tutti_stream_last(cudaStream_t stream);
/* For work that is short no more. */
void tutti_stream_wake(cudaStream_t stream);

extern __attribute__((visibility("hidden"))) atomic_bool tutti_streams_have_left_work;
void tutti_streams_wake_all(void);

/* Starts the short calls that were left. Call before a wait, which may depend on them. */
static inline void tutti_streams_hurry(void)
{
    if (atomic_load_explicit(&tutti_streams_have_left_work, memory_order_relaxed))
        tutti_streams_wake_all();
}

#endif
