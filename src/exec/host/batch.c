/* batch.c: a group's way onto host streams.
 *
 * Streams that share a rank in the group form a batch: its calls wait for all those streams, run on the
 * thread of the last to arrive, and hold all of them. The NULL stream is the caller's thread. */
#include <errno.h>
#include <stdlib.h>

#include "base/process.h"
#include "exec/host/desk.h"
#include "exec/host/stream.h"
#include "exec/host/task.h"

/* A group this small that only its caller runs needs no allocation. */
enum { LOCAL_TASKS = 64 };

struct batch;

/* One stream's part in a batch. */
struct part {
    struct tutti_work work;
    struct batch *batch;
};

/* One allocation. All but the calls is guarded by TUTTI_LOCK_STREAMS. */
struct batch {
    int absent, holders; /* parts that have yet to arrive, and to leave */
    bool finished;
    ncclResult_t result;
    char *message; /* of a failure */
    pthread_cond_t finishing;
    bool has_long_call;
    size_t count;
    struct part *parts;
    struct tutti_call *calls;
    struct tutti_task *tasks;
    struct tutti_extent *free_extents;
};

bool tutti_host_is_idle(struct tutti_host *host)
{
    tutti_streams_hurry();
    tutti_lock(TUTTI_LOCK_STREAMS);
    bool is_idle = host->queued == 0;
    tutti_unlock(TUTTI_LOCK_STREAMS);
    return is_idle && tutti_desk_is_idle(host->desk);
}

static void run_batch(struct batch *batch)
{
    tutti_unlock(TUTTI_LOCK_STREAMS);
    batch->result = tutti_tasks_run(batch->tasks, batch->count);
    if (batch->result != ncclSuccess)
        batch->message = strdup(tutti_error_last());
    tutti_lock(TUTTI_LOCK_STREAMS);
    for (size_t i = 0; i < batch->count; i++)
        batch->calls[i].host->queued--;
    batch->finished = true;
    pthread_cond_broadcast(&batch->finishing);
}

static ncclResult_t arrive(struct tutti_work *work)
{
    struct batch *batch = ((struct part *)work)->batch;
    if (--batch->absent == 0)
        run_batch(batch);
    while (!batch->finished)
        tutti_lock_wait(TUTTI_LOCK_STREAMS, &batch->finishing);
    ncclResult_t result = batch->result;
    if (batch->message)
        tutti_error_set(batch->message);
    if (--batch->holders == 0) {
        pthread_cond_destroy(&batch->finishing);
        free(batch->message);
        free(batch);
    }
    return result;
}

/* ---- Sorting a group into batches ---- */

/* A stream of the group. Those of one batch form a tree, whose root counts for all. */
struct node {
    cudaStream_t stream;
    int parent;
    int parts;
    size_t calls, extents;
    struct batch *batch;
};

static struct node *root_of(struct node *nodes, int index)
{
    while (nodes[index].parent != index)
        index = nodes[index].parent;
    return &nodes[index];
}

/* Returns the number of streams, and leaves each rank's in its `group_stream`. */
static int connect_streams(const struct tutti_call *calls, size_t count, struct node *nodes)
{
    int streams = 0;
    for (size_t i = 0; i < count; i++)
        calls[i].host->group_stream = -1;
    for (size_t i = 0; i < count; i++) {
        int index = 0;
        while (index < streams && nodes[index].stream != calls[i].stream)
            index++;
        if (index == streams)
            nodes[streams++] = (struct node){ .stream = calls[i].stream, .parent = index };
        struct tutti_host *host = calls[i].host;
        if (host->group_stream < 0)
            host->group_stream = index;
        root_of(nodes, index)->parent = (int)(root_of(nodes, host->group_stream) - nodes);
    }
    for (int index = 0; index < streams; index++)
        root_of(nodes, index)->parts++;
    for (size_t i = 0; i < count; i++) {
        struct node *root = root_of(nodes, calls[i].host->group_stream);
        root->calls++;
        root->extents += tutti_call_extent_count(&calls[i]);
    }
    return streams;
}

static struct batch *allocate_batch(const struct node *root)
{
    struct batch *batch = malloc(sizeof *batch + (size_t)root->parts * sizeof(struct part) +
                                 root->calls * (sizeof(struct tutti_call) + sizeof(struct tutti_task)) +
                                 root->extents * sizeof(struct tutti_extent));
    if (!batch)
        return NULL;
    *batch = (struct batch){ .finishing = PTHREAD_COND_INITIALIZER, .parts = (struct part *)(batch + 1) };
    batch->calls = (struct tutti_call *)(batch->parts + root->parts);
    batch->tasks = (struct tutti_task *)(batch->calls + root->calls);
    batch->free_extents = (struct tutti_extent *)(batch->tasks + root->calls);
    return batch;
}

static bool allocate_batches(struct node *nodes, int streams)
{
    bool allocated = true;
    for (int index = 0; index < streams; index++) {
        if (nodes[index].parent == index) {
            nodes[index].batch = allocate_batch(&nodes[index]);
            allocated &= nodes[index].batch != NULL;
        }
    }
    for (int index = 0; index < streams && !allocated; index++)
        free(nodes[index].batch);
    return allocated;
}

static void add_call(struct batch *batch, const struct tutti_call *original)
{
    batch->has_long_call |= !tutti_call_is_short(original);
    original->host->queued++;
    tutti_task_issue(&batch->tasks[batch->count], original);
    tutti_task_keep(&batch->tasks[batch->count], &batch->calls[batch->count], &batch->free_extents);
    batch->count++;
}

static ncclResult_t queue_batches(const struct tutti_call *calls, size_t count, struct node *nodes,
                                  int streams)
{
    struct part *callers_part = NULL;
    tutti_lock(TUTTI_LOCK_STREAMS);
    for (size_t i = 0; i < count; i++)
        add_call(root_of(nodes, calls[i].host->group_stream)->batch, &calls[i]);
    for (int index = 0; index < streams; index++) {
        const struct node *root = root_of(nodes, index);
        struct batch *batch = root->batch;
        struct part *part = &batch->parts[batch->holders++];
        *part = (struct part){ { arrive, .suits_any_thread = true }, batch };
        batch->absent++;
        if (nodes[index].stream)
            tutti_stream_push(nodes[index].stream, &part->work,
                              root->parts == 1 && !batch->has_long_call ? &batch->calls->team->cores : NULL);
        else
            callers_part = part;
    }
    ncclResult_t result = callers_part ? arrive(&callers_part->work) : ncclSuccess;
    tutti_unlock(TUTTI_LOCK_STREAMS);
    return result;
}

static ncclResult_t run_locally(const struct tutti_call *calls, size_t count)
{
    struct tutti_task tasks[LOCAL_TASKS];
    const struct tutti_call *last = &calls[count - 1];
    size_t left = tutti_tasks_start(tasks, calls, count - 1);
    if (!left && !tutti_team_is_interrupted(last->team))
        return tutti_host_run(last);
    tutti_task_issue(&tasks[left], last);
    return tutti_tasks_run(tasks, left + 1);
}

/* One rank's collectives run in order anyway, so each may spin, and no wait has to look at the others. */
static ncclResult_t run_in_order(const struct tutti_call *calls, size_t count)
{
    ncclResult_t result = ncclSuccess;
    struct tutti_burst burst = { NULL };
    for (size_t i = 0; i < count; i++) {
        struct tutti_task task;
        tutti_task_issue(&task, &calls[i]);
        tutti_task_finish(&task, &burst, i + 1 == count, &result);
    }
    return result;
}

static _Thread_local __attribute__((tls_model("initial-exec"))) tutti_ticket_t *diverted;

void tutti_host_divert(tutti_ticket_t *ticket)
{
    diverted = ticket;
}

static ncclResult_t post(const struct tutti_call *calls, size_t count)
{
    ncclResult_t result = tutti_desk_add_group(calls->host->desk, calls, count, diverted);
    diverted = NULL; /* the group's registrations make groups of their own */
    if (result != ncclSuccess)
        tutti_calls_fail(calls, count, result);
    return result;
}

ncclResult_t tutti_host_submit(const struct tutti_call *calls, size_t count)
{
    bool has_one_stream = true, has_one_rank = true, has_only_collectives = true;
    for (const struct tutti_call *call = calls; call < calls + count; call++) {
        has_one_stream &= call->stream == calls->stream;
        has_one_rank &= call->host == calls->host;
        has_only_collectives &= tutti_kind_is_collective(call->signature.kind);
    }
    bool blocks = has_one_stream && !calls->stream;
    if (has_one_stream && calls->stream && has_one_rank && count <= TUTTI_MOST_QUEUED_AT_ONCE)
        return tutti_host_queue(calls, count);
    if (diverted && blocks && has_one_rank)
        return post(calls, count);
    if (blocks && has_one_rank && has_only_collectives)
        return run_in_order(calls, count);
    if (blocks && count <= LOCAL_TASKS)
        return run_locally(calls, count);

    struct node *nodes = malloc(count * sizeof *nodes);
    int streams = nodes ? connect_streams(calls, count, nodes) : 0;
    bool is_allocated = nodes && allocate_batches(nodes, streams);
    ncclResult_t result = is_allocated ? queue_batches(calls, count, nodes, streams)
                                       : TUTTI_FAIL_ERRNO(ENOMEM, "queue %zu calls", count);
    if (!is_allocated)
        tutti_calls_fail(calls, count, result);
    free(nodes);
    return result;
}
