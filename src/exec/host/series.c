/* series.c: calls on a host stream that are in no group, or alone in one. Those of one rank that follow each
 * other are one piece of work, until that starts. */
#include <errno.h>
#include <stdlib.h>

#include "base/process.h"
#include "exec/host/stream.h"
#include "exec/host/task.h"

enum { LEAST_ROOM = 4, MOST_ROOM = 64 };

struct entry {
    struct tutti_task task;
    struct tutti_call call;
};

/* One allocation, with the calls' extents after the entries. */
struct series {
    struct tutti_work work;
    struct tutti_host *host;
    size_t count, room;
    struct tutti_extent *free_extents, *extents_end;
    struct entry entries[];
};

static ncclResult_t run(struct tutti_work *work)
{
    struct series *series = (struct series *)work;
    ncclResult_t result = ncclSuccess;
    tutti_unlock(TUTTI_LOCK_STREAMS);
    struct tutti_burst burst = { NULL };
    for (size_t i = 0; i < series->count; i++)
        tutti_task_finish(&series->entries[i].task, &burst, i + 1 == series->count, &result);
    tutti_lock(TUTTI_LOCK_STREAMS);
    series->host->queued -= series->count;
    free(series);
    return result;
}

/* With room for that many calls like this one. */
static struct series *push_series(const struct tutti_call *call, size_t room)
{
    size_t extents = room * tutti_call_extent_count(call);
    struct series *series =
        malloc(sizeof *series + room * sizeof(struct entry) + extents * sizeof(struct tutti_extent));
    if (!series)
        return NULL;
    struct tutti_extent *first_extent = (struct tutti_extent *)(series->entries + room);
    *series = (struct series){
        { run, .suits_any_thread = true }, call->host, 0, room, first_extent, first_extent + extents
    };
    tutti_stream_push(call->stream, &series->work, &call->team->cores);
    return series;
}

static struct series *series_for(const struct tutti_call *call)
{
    struct series *last = (struct series *)tutti_stream_last(call->stream);
    if (!last || last->work.run != run || last->host != call->host)
        return push_series(call, LEAST_ROOM);
    if (last->count < last->room &&
        tutti_call_extent_count(call) <= (size_t)(last->extents_end - last->free_extents))
        return last;
    return push_series(call, tutti_min(LEAST_ROOM * last->count, MOST_ROOM));
}

ncclResult_t tutti_host_queue(const struct tutti_call *call)
{
    tutti_lock(TUTTI_LOCK_STREAMS);
    struct series *series = series_for(call);
    if (series) {
        struct entry *entry = &series->entries[series->count++];
        tutti_task_keep(&entry->task, call, &entry->call, &series->free_extents);
        call->host->queued++;
        if (!tutti_call_is_short(call))
            tutti_stream_wake(call->stream);
    }
    tutti_unlock(TUTTI_LOCK_STREAMS);
    if (series)
        return ncclSuccess;
    ncclResult_t result = TUTTI_FAIL_ERRNO(ENOMEM, "queue a call");
    tutti_calls_fail(call, 1, result);
    return result;
}
