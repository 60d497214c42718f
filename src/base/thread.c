#include "base/thread.h"

#include <signal.h>

#include "base/log.h"

sigset_t tutti_signals_block(void)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    return previous;
}

void tutti_signals_restore(const sigset_t *previous)
{
    pthread_sigmask(SIG_SETMASK, previous, NULL);
}

ncclResult_t tutti_thread_start(pthread_t *thread, const char *name, void *(*body)(void *), void *argument)
{
    sigset_t previous = tutti_signals_block();
    int error = pthread_create(thread, NULL, body, argument);
    tutti_signals_restore(&previous);
    if (error)
        return TUTTI_FAIL_ERRNO(error, "start the thread %s", name);
    pthread_setname_np(*thread, name);
    return ncclSuccess;
}

ncclResult_t tutti_thread_spawn(const char *name, void *(*body)(void *), void *argument)
{
    pthread_t thread;
    TUTTI_TRY(tutti_thread_start(&thread, name, body, argument));
    pthread_detach(thread);
    return ncclSuccess;
}
