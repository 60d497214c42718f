/* process.h: state that belongs to the whole process, and stays right across fork(). */
#ifndef TUTTI_BASE_PROCESS_H
#define TUTTI_BASE_PROCESS_H

#include <nccl.h>
#include <pthread.h>
#include <stdbool.h>

/* It runs when the library is loaded. A call that another library's constructor makes may come sooner, if
 * this one is preloaded, and begins with it. */
void tutti_process_start(void);

/* A thread that holds one takes only later ones. A forked child finds them all free. */
enum tutti_lock {
    TUTTI_LOCK_REMOTES,
    TUTTI_LOCK_AGENT,
    TUTTI_LOCK_COMMS,
    TUTTI_LOCK_TEAMS,
    TUTTI_LOCK_FABRICS,
    TUTTI_LOCK_SOCKETS,
    TUTTI_LOCK_STREAMS,
    TUTTI_LOCK_HEAP,
    TUTTI_LOCK_SEGMENTS,
    TUTTI_LOCK_OBSERVERS,
    TUTTI_LOCK_RECORDER,
    TUTTI_LOCK_LOG,
    TUTTI_LOCK_COUNT
};

void tutti_lock(enum tutti_lock lock);
/* Returns false if it has not got it in that time. */
bool tutti_lock_within(enum tutti_lock lock, uint64_t ns);
void tutti_unlock(enum tutti_lock lock);
/* pthread_cond_wait() on a lock that the caller holds. */
void tutti_lock_wait(enum tutti_lock lock, pthread_cond_t *condition);
/* The same for at most `ns`. */
void tutti_lock_wait_for(enum tutti_lock lock, pthread_cond_t *condition, uint64_t ns);

/* Has the two called round each fork(), with all locks held: after the program's own handlers have prepared,
 * and before they resume. There is one such pair, and the caller holds a lock. */
void tutti_process_guard_fork(void (*before)(void), void (*after)(bool is_child));

/* Tells address spaces apart, whatever their PID namespaces. A forked child has its own. */
uint64_t tutti_process_id(void);

/* Moves a new descriptor clear of the standard streams, which may be closed. Gives -1 for -1, or if it fails.
 */
int tutti_descriptor_raise(int fd);

/* Fit for secrets. `bytes` is at most 256. */
ncclResult_t tutti_random_fill(void *buffer, size_t bytes);

#endif
