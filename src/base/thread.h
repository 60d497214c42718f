/* thread.h: the library's own threads, and how a thread pauses while it polls. */
#ifndef TUTTI_BASE_THREAD_H
#define TUTTI_BASE_THREAD_H

#include <nccl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>

/* A thread that is started between these two inherits a mask that blocks every signal. */
sigset_t tutti_signals_block(void);
void tutti_signals_restore(const sigset_t *previous);

/* The thread blocks every signal, so the program's handlers run where the program expects them. */
ncclResult_t tutti_thread_start(pthread_t *thread, const char *name, void *(*body)(void *), void *argument);

/* The same for a thread that nobody joins. */
ncclResult_t tutti_thread_spawn(const char *name, void *(*body)(void *), void *argument);

/* poll() for up to `most_ms`, but while a wait is young it only yields: waking an idle core takes longer. */
int tutti_poll_descriptors(struct pollfd *descriptors, nfds_t count, uint64_t waited_ns, int most_ms);

/* A pause between polls, which grows with the wait. */
void tutti_poll_pause(uint64_t waited_ns);

#endif
