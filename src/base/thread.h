/* thread.h: the library's own threads. */
#ifndef TUTTI_BASE_THREAD_H
#define TUTTI_BASE_THREAD_H

#include <nccl.h>
#include <pthread.h>
#include <signal.h>

/* A thread that is started between these two inherits a mask that blocks every signal. */
sigset_t tutti_signals_block(void);
void tutti_signals_restore(const sigset_t *previous);

/* The thread blocks every signal, so the program's handlers run where the program expects them. */
ncclResult_t tutti_thread_start(pthread_t *thread, const char *name, void *(*body)(void *), void *argument);

/* The same for a thread that nobody joins. */
ncclResult_t tutti_thread_spawn(const char *name, void *(*body)(void *), void *argument);

#endif
