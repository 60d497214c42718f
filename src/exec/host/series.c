/* series.c: one rank's calls and small groups on one host stream. Those that follow each other are one piece
 * of work, until that starts. */
#include <errno.h>
#include <stdlib.h>

#include "base/process.h"
#include "exec/host/stream.h"
#include "exec/host/task.h"

enum { LEAST_ROOM = 4 };

/* One allocation, with the calls and then their extents after the tasks. */
struct series {
    struct tutti_work work;
    struct tutti_host *host;
    size_t count, room;
    uint64_t joined; /* a bit for each task that is in a group with the next */
    struct tutti_call *calls;
    struct tutti_extent *free_extents, *extents_end;
    struct tutti_task tasks[];
};

static ncclResult_t run(struct tutti_work *work)
{
    struct series *series = (struct series *)work;
    ncclResult_t result = ncclSuccess;
    tutti_unlock(TUTTI_LOCK_STREAMS);
    struct tutti_burst burst = { NULL };
    for (size_t first = 0, count; first < series->count; first += count) {
        count = 1 + (size_t)__builtin_ctzll(~(series->joined >> first));
        /* A group has a burst of its own. */
        bool is_last = first + 1 == series->count || (series->joined >> first & 2);
        if (count == 1) {
            tutti_task_finish(&series->tasks[first], &burst, is_last, &result);
        } else {
            ncclResult_t own = tutti_tasks_run(&series->tasks[first], count);
            result = result != ncclSuccess ? result : own;
        }
    }
    tutti_lock(TUTTI_LOCK_STREAMS);
    series->host->queued -= series->count;
    free(series);
    return result;
}

static struct series *push_series(const struct tutti_call *call, size_t room, size_t extents)
{
    struct series *series =
        malloc(sizeof *series + room * (sizeof(struct tutti_task) + sizeof(struct tutti_call)) +
               extents * sizeof(struct tutti_extent));
    if (!series)
        return NULL;
    struct tutti_call *calls = (struct tutti_call *)(series->tasks + room);
    struct tutti_extent *first_extent = (struct tutti_extent *)(calls + room);
    *series = (struct series){
        { run, .suits_any_thread = true }, call->host, 0, room, 0, calls, first_extent, first_extent + extents
    };
    tutti_stream_push(call->stream, &series->work, &call->team->cores);
    return series;
}

/* Once one is full, the next has room for more calls like these. */
static struct series *series_for(const struct tutti_call *calls, size_t count)
{
    size_t extents = 0;
    for (size_t i = 0; i < count; i++)
        extents += tutti_call_extent_count(&calls[i]);
    struct series *last = (struct series *)tutti_stream_last(calls->stream);
    bool goes_on = last && last->work.run == run && last->host == calls->host;
    if (goes_on && last->count + count <= last->room &&
        extents <= (size_t)(last->extents_end - last->free_extents))
        return last;
    size_t room =
        tutti_min(LEAST_ROOM * tutti_max(goes_on ? last->count : 0, count), TUTTI_MOST_QUEUED_AT_ONCE);
    return push_series(calls, room, room / tutti_max(count, 1) * extents);
}

ncclResult_t tutti_host_queue(const struct tutti_call *calls, size_t count)
{
    tutti_lock(TUTTI_LOCK_STREAMS);
    struct series *series = series_for(calls, count);
    for (size_t i = 0; series && i < count; i++) {
        size_t index = series->count++;
        series->joined |= (uint64_t)(i + 1 < count) << index;
        tutti_task_keep(&series->tasks[index], &calls[i], &series->calls[index], &series->free_extents);
        calls->host->queued++;
        if (!tutti_call_is_short(&calls[i]))
            tutti_stream_wake(calls->stream);
    }
    tutti_unlock(TUTTI_LOCK_STREAMS);
    if (series)
        return ncclSuccess;
    ncclResult_t result = TUTTI_FAIL_ERRNO(ENOMEM, "queue a call");
    tutti_calls_fail(calls, count, result);
    return result;
}
