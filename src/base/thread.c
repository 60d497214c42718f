#include "base/thread.h"

#include <signal.h>

#include "base/log.h"
#include "base/yield.h"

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

static const uint64_t YOUNG_NS = 500 * TUTTI_US_NS;

int tutti_poll_descriptors(struct pollfd *descriptors, nfds_t count, uint64_t waited_ns, int most_ms)
{
    int ready = poll(descriptors, count, waited_ns < YOUNG_NS ? 0 : most_ms);
    if (ready == 0 && waited_ns < YOUNG_NS)
        tutti_yield();
    return ready;
}

void tutti_poll_pause(uint64_t waited_ns)
{
    tutti_back_off(waited_ns, YOUNG_NS, 10 * TUTTI_MS_NS);
}
