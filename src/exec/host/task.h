/* task.h: running host calls: each in its turn, and those of a group together. */
#ifndef TUTTI_EXEC_HOST_TASK_H
#define TUTTI_EXEC_HOST_TASK_H

#include "exec/host/host.h"

struct tutti_task {
    const struct tutti_call *call;
    struct tutti_order *order;
    uint64_t place; /* in that order */
    bool started;
    enum tutti_progress progress; /* of its latest advance */
    uint64_t started_ns;          /* if it is observed */
    struct tutti_flight *flight;  /* once it has waited long */
};

/* Gives the call its place. A task that is never run holds up all later ones. A returned one would be copied
 * by loads that stall on its fields' stores. */
static inline void tutti_task_issue(struct tutti_task *task, const struct tutti_call *call)
{
    struct tutti_host *host = call->host;
    enum tutti_kind kind = call->signature.kind;
    struct tutti_order *order = tutti_kind_is_collective(kind)
                                    ? &host->collectives
                                    : &host->transfers[2 * call->signature.root + (kind == TUTTI_RECV)];
    task->call = call, task->order = order, task->place = order->issued++;
    task->started = false, task->progress = TUTTI_STUCK, task->started_ns = 0, task->flight = NULL;
}

/* Whether it is over in about the time of a switch to another thread. */
static inline bool tutti_call_is_short(const struct tutti_call *call)
{
    size_t bytes = tutti_signature_block_bytes(call->signature);
    if (tutti_kind_is_collective(call->signature.kind))
        bytes *= (size_t)call->team->size;
    for (size_t i = 0; i < tutti_call_extent_count(call); i++)
        bytes += call->extents[i].bytes;
    return bytes <= 64 * TUTTI_KIB;
}

/* Has the task go on with a copy of its call, which it makes in `kept`. The extents go to `*room`, which
 * moves on. */
static inline void tutti_task_keep(struct tutti_task *task, struct tutti_call *kept,
                                   struct tutti_extent **room)
{
    tutti_call_keep(task->call, kept, room);
    task->call = kept;
}

/* Issues the calls, and advances each once unless its team spans machines. Returns how many are not done,
 * whose tasks are the first. */
size_t tutti_tasks_start(struct tutti_task *tasks, const struct tutti_call *calls, size_t count);

/* Advances it once. If it is stuck and `overdue`, which times the wait, is not NULL, looks for a reason.
 * Returns whether it is over, and then keeps its failure in `first` unless there was one before. */
bool tutti_task_visit(struct tutti_task *task, int spins, const struct tutti_stopwatch *overdue,
                      ncclResult_t *first);

/* Visits each that may have its turn, and keeps those that are not over. Returns whether any got further. */
bool tutti_tasks_visit(struct tutti_task *tasks, size_t *count, int spins,
                       const struct tutti_stopwatch *overdue, ncclResult_t *first);

/* Advances the tasks until each is done or has failed, and returns the first failure. Overwrites them. */
ncclResult_t tutti_tasks_run(struct tutti_task *tasks, size_t count);

/* Short calls that one thread runs one after another, whose letters may travel together. It starts as zeros.
 */
struct tutti_burst {
    struct tutti_wire *wire; /* that it holds */
};

/* Advances a burst's next task until it is over. Keeps its failure in `first` unless there was one before. */
void tutti_task_finish(struct tutti_task *task, struct tutti_burst *burst, bool is_last, ncclResult_t *first);

#endif
