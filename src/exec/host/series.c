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
static struct series *series_for(const struct tutti_call *calls, size_t count, bool may_join)
{
    size_t extents = 0;
    for (size_t i = 0; i < count; i++)
        extents += tutti_call_extent_count(&calls[i]);
    struct series *last = (struct series *)tutti_stream_last(calls->stream);
    bool goes_on = may_join && last && last->work.run == run && last->host == calls->host;
    if (goes_on && last->count + count <= last->room &&
        extents <= (size_t)(last->extents_end - last->free_extents))
        return last;
    size_t room =
        tutti_min(LEAST_ROOM * tutti_max(goes_on ? last->count : 0, count), TUTTI_MOST_QUEUED_AT_ONCE);
    return push_series(calls, room, room / tutti_max(count, 1) * extents);
}

/* Takes in the `count` tasks of a group, which follow the series' last. */
TUTTI_INLINE void add_group(struct series *series, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t index = series->count++;
        series->joined |= (uint64_t)(i + 1 < count) << index;
        tutti_task_keep(&series->tasks[index], &series->calls[index], &series->free_extents);
    }
    series->host->queued += count;
}

static ncclResult_t fail_to_queue(const struct tutti_call *calls, size_t count)
{
    ncclResult_t result = TUTTI_FAIL_ERRNO(ENOMEM, "queue a call");
    tutti_calls_fail(calls, count, result);
    return result;
}

static ncclResult_t queue(const struct tutti_call *calls, size_t count, bool are_short)
{
    tutti_lock(TUTTI_LOCK_STREAMS);
    struct series *series = series_for(calls, count, true);
    if (series) {
        for (size_t i = 0; i < count; i++)
            tutti_task_issue(&series->tasks[series->count + i], &calls[i]);
        add_group(series, count);
    }
    if (!are_short)
        tutti_stream_wake(calls->stream);
    tutti_unlock(TUTTI_LOCK_STREAMS);
    return series ? ncclSuccess : fail_to_queue(calls, count);
}

/* Releases the stream, and leaves it what would have to wait. */
static ncclResult_t start_on_held_stream(const struct tutti_call *calls, size_t count)
{
    struct tutti_task tasks[TUTTI_MOST_QUEUED_AT_ONCE];
    size_t left = tutti_tasks_start(tasks, calls, count);
    if (!left) {
        tutti_stream_release(calls->stream);
        return ncclSuccess;
    }
    tutti_lock(TUTTI_LOCK_STREAMS);
    struct series *series = series_for(calls, count, false);
    if (series) {
        memcpy(series->tasks, tasks, left * sizeof *tasks);
        add_group(series, left);
    }
    tutti_stream_release(calls->stream);
    tutti_unlock(TUTTI_LOCK_STREAMS);
    if (series)
        return ncclSuccess;
    ncclResult_t result = fail_to_queue(calls, count);
    tutti_tasks_run(tasks, left); /* they fail, and take back what they have offered */
    return result;
}

ncclResult_t tutti_host_queue(const struct tutti_call *calls, size_t count)
{
    bool are_short = true;
    for (size_t i = 0; i < count; i++)
        are_short &= tutti_call_is_short(&calls[i]);
    return are_short && tutti_stream_hold(calls->stream) ? start_on_held_stream(calls, count)
                                                         : queue(calls, count, are_short);
}
