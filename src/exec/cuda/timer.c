#include "exec/cuda/timer.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/thread.h"
#include "exec/observer.h"

enum { POLL_US = 1000 };

struct tutti_cuda_span {
    CUevent start, end;
    struct tutti_observed observed;
    struct tutti_signature signature;
    uint64_t issued_ns;
    bool has_end;
    struct tutti_cuda_span *next;
};

/* It has a thread of its own, since the driver may block it, and parked streams depend on the service's. */
struct tutti_cuda_timer {
    struct tutti_cuda *cuda;
    pthread_t thread;
    /* The latest start, on the GPU and on the host's clock. Events give only differences. */
    struct tutti_cuda_span *base;
    uint64_t base_ns;

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct tutti_cuda_span *first, **last, *spare;
    bool is_stopping;
};

static int64_t elapsed_ns(CUevent from, CUevent to)
{
    float ms = 0;
    tutti_driver.cuEventElapsedTime(&ms, from, to);
    return (int64_t)((double)ms * 1e6);
}

/* The two clocks drift apart. But a call starts after it is issued, and has ended by now. */
static void report(struct tutti_cuda_timer *timer, const struct tutti_cuda_span *span)
{
    uint64_t ns = (uint64_t)elapsed_ns(span->start, span->end);
    uint64_t start_ns =
        timer->base ? timer->base_ns + (uint64_t)elapsed_ns(timer->base->start, span->start) : 0;
    timer->base_ns = tutti_max(span->issued_ns, tutti_min(start_ns, tutti_now_ns() - ns));
    tutti_observer_ran(&span->observed, span->signature, timer->base_ns, timer->base_ns + ns);
}

/* The oldest span once it is whole, or NULL if the timer stops first. */
static struct tutti_cuda_span *await_span(struct tutti_cuda_timer *timer, bool *is_stopping)
{
    pthread_mutex_lock(&timer->mutex);
    while (!timer->is_stopping && !(timer->first && timer->first->has_end))
        pthread_cond_wait(&timer->changed, &timer->mutex);
    struct tutti_cuda_span *span = timer->first && timer->first->has_end ? timer->first : NULL;
    *is_stopping = timer->is_stopping;
    pthread_mutex_unlock(&timer->mutex);
    return span;
}

static void rebase(struct tutti_cuda_timer *timer, struct tutti_cuda_span *span)
{
    pthread_mutex_lock(&timer->mutex);
    timer->first = span->next;
    if (!timer->first)
        timer->last = &timer->first;
    if (timer->base) {
        timer->base->next = timer->spare;
        timer->spare = timer->base;
    }
    timer->base = span;
    span->next = NULL;
    pthread_mutex_unlock(&timer->mutex);
}

static void *collect(void *argument)
{
    struct tutti_cuda_timer *timer = argument;
    struct tutti_visit visit;
    if (tutti_device_enter(timer->cuda->device, &visit) != ncclSuccess)
        return NULL;
    bool is_stopping;
    for (struct tutti_cuda_span *span; (span = await_span(timer, &is_stopping));) {
        CUresult state = tutti_driver.cuEventQuery(span->end);
        if (state == CUDA_ERROR_NOT_READY && !is_stopping) {
            usleep(POLL_US);
            continue;
        }
        /* A failure lets the stream through, though the call has not run. */
        if (state != CUDA_SUCCESS || tutti_team_is_interrupted(timer->cuda->team))
            break;
        report(timer, span);
        rebase(timer, span);
    }
    tutti_device_leave(visit);
    return NULL;
}

static ncclResult_t create(struct tutti_cuda *cuda)
{
    struct tutti_cuda_timer *timer = malloc(sizeof *timer);
    if (!timer)
        return TUTTI_FAIL_ERRNO(ENOMEM, "time a call");
    *timer = (struct tutti_cuda_timer){ cuda, .mutex = PTHREAD_MUTEX_INITIALIZER,
                                        .changed = PTHREAD_COND_INITIALIZER, .last = &timer->first };
    ncclResult_t result = tutti_thread_start(&timer->thread, "tutti-timer", collect, timer);
    if (result == ncclSuccess)
        cuda->timer = timer;
    else
        free(timer);
    return result;
}

/* Appends one, whose events may have yet to be made. */
static struct tutti_cuda_span *open_span(struct tutti_cuda_timer *timer)
{
    pthread_mutex_lock(&timer->mutex);
    struct tutti_cuda_span *span = timer->spare ? timer->spare : calloc(1, sizeof *span);
    if (span) {
        timer->spare = span->next;
        span->next = NULL;
        span->has_end = false;
        *timer->last = span;
        timer->last = &span->next;
    }
    pthread_mutex_unlock(&timer->mutex);
    return span;
}

static ncclResult_t mark(struct tutti_cuda_lane *lane, CUevent *event)
{
    if (!*event)
        TUTTI_TRY(TUTTI_CU(cuEventCreate, event, CU_EVENT_DEFAULT));
    TUTTI_TRY(tutti_cuda_lane_flush(lane));
    return TUTTI_CU(cuEventRecordWithFlags, *event, lane->stream, CU_EVENT_RECORD_DEFAULT);
}

ncclResult_t tutti_cuda_timer_begin(struct tutti_cuda_lane *lane, struct tutti_cuda_job *job)
{
    if (TUTTI_LIKELY(!(job->call->observed.flags & TUTTI_EVENT_TIMED)) || lane->is_captured)
        return ncclSuccess;
    if (!job->cuda->timer)
        TUTTI_TRY(create(job->cuda));
    struct tutti_cuda_span *span = job->span = open_span(job->cuda->timer);
    if (!span)
        return TUTTI_FAIL_ERRNO(ENOMEM, "time a call");
    span->observed = job->call->observed;
    span->signature = job->call->signature;
    span->issued_ns = tutti_now_ns();
    return mark(lane, &span->start);
}

ncclResult_t tutti_cuda_timer_end(struct tutti_cuda_lane *lane, struct tutti_cuda_job *job)
{
    if (TUTTI_LIKELY(!job->span))
        return ncclSuccess;
    struct tutti_cuda_timer *timer = job->cuda->timer;
    TUTTI_TRY(mark(lane, &job->span->end));
    pthread_mutex_lock(&timer->mutex);
    job->span->has_end = true;
    pthread_cond_signal(&timer->changed);
    pthread_mutex_unlock(&timer->mutex);
    return ncclSuccess;
}

void tutti_cuda_timer_stop(struct tutti_cuda_timer *timer)
{
    pthread_mutex_lock(&timer->mutex);
    timer->is_stopping = true;
    pthread_cond_signal(&timer->changed);
    pthread_mutex_unlock(&timer->mutex);
    pthread_join(timer->thread, NULL);
}

void tutti_cuda_timer_destroy(struct tutti_cuda_timer *timer)
{
    struct tutti_cuda_span *lists[] = { timer->first, timer->spare, timer->base };
    for (size_t i = 0; i < TUTTI_COUNT_OF(lists); i++) {
        for (struct tutti_cuda_span *span = lists[i], *next; span; span = next) {
            next = span->next;
            if (span->start)
                tutti_driver.cuEventDestroy(span->start);
            if (span->end)
                tutti_driver.cuEventDestroy(span->end);
            free(span);
        }
    }
    free(timer);
}
