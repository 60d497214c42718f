#include "exec/cuda/echo.h"

#include <errno.h>
#include <stdlib.h>

#include "exec/observer.h"

struct tutti_cuda_echo {
    bool is_captured; /* and kept by a rank. Any other sounds once */
    size_t calls, words;
    struct tutti_cuda_echo *next;
    uint64_t events[];
};

static bool has_echo(const struct tutti_call *call)
{
    return call->observed.flags & (TUTTI_EVENT_CAPTURED | TUTTI_EVENT_QUEUED) &&
           call->observed.observer->comm;
}

static void CUDA_CB sound(void *argument)
{
    struct tutti_cuda_echo *echo = argument;
    struct tutti_event event;
    if (echo->calls > 1)
        tutti_recorder_note(TUTTI_EVENT_GROUP_START, TUTTI_EVENT_REACHED, 0, NULL, NULL);
    for (const uint64_t *next = echo->events; next < echo->events + echo->words; next += event.words) {
        memcpy(&event, next, 8);
        memcpy(&event, next, 8 * (size_t)event.words);
        tutti_recorder_write(&event, tutti_now_ns());
    }
    if (echo->calls > 1)
        tutti_recorder_note(TUTTI_EVENT_GROUP_END, TUTTI_EVENT_REACHED, 0, NULL, NULL);
    if (!echo->is_captured)
        free(echo);
}

static void add_call(struct tutti_cuda_echo *echo, const struct tutti_call *call)
{
    struct tutti_event event;
    tutti_observer_describe(call, &event);
    event.flags |= TUTTI_EVENT_REACHED;
    event.thread = 0, event.time_ns = 0;
    memcpy(echo->events + echo->words, &event, 8 * (size_t)event.words);
    echo->words += event.words;
    echo->calls++;
}

ncclResult_t tutti_cuda_echo_queue(struct tutti_cuda_lane *lane, const struct tutti_cuda_job *jobs,
                                   size_t count)
{
    size_t words = 0;
    for (const struct tutti_cuda_job *job = jobs; job < jobs + count; job++)
        if (TUTTI_UNLIKELY(has_echo(job->call)))
            words += TUTTI_EVENT_CALL_WORDS + (job->call->extents ? 2 * (size_t)job->call->team->size : 0);
    if (TUTTI_LIKELY(!words))
        return ncclSuccess;

    TUTTI_TRY(tutti_cuda_lane_flush(lane));
    struct tutti_cuda_echo *echo = malloc(sizeof *echo + 8 * words);
    if (!echo)
        return TUTTI_FAIL_ERRNO(ENOMEM, "record a call");
    *echo = (struct tutti_cuda_echo){ lane->is_captured, .next = jobs->cuda->echoes };
    for (const struct tutti_cuda_job *job = jobs; job < jobs + count; job++)
        if (has_echo(job->call))
            add_call(echo, job->call);
    ncclResult_t result = TUTTI_CU(cuLaunchHostFunc, lane->stream, sound, echo);
    if (result != ncclSuccess)
        free(echo);
    else if (lane->is_captured)
        jobs->cuda->echoes = echo;
    return result;
}

void tutti_cuda_echoes_free(struct tutti_cuda_echo *first)
{
    for (struct tutti_cuda_echo *next; first; first = next) {
        next = first->next;
        free(first);
    }
}
