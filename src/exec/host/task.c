#include "exec/host/task.h"

#include "exec/host/stream.h"
#include "exec/observer.h"
#include "link/lateness.h"
#include "link/presence.h"

TUTTI_INLINE uint32_t ring_of(const struct tutti_host *host, bool is_collective)
{
    return is_collective ? TUTTI_RING_FOR_COLLECTIVES : host->own_ring;
}

TUTTI_INLINE bool is_distant(const struct tutti_call *call)
{
    return TUTTI_UNLIKELY(call->host->distant) && tutti_team_is_remote(call->team, call->signature.root);
}

TUTTI_INLINE struct tutti_distant_lane *lane_of(const struct tutti_task *task)
{
    return &task->call->host->distant[task->order - task->call->host->transfers];
}

static enum tutti_progress advance_distant(struct tutti_distant_lane *lane, const struct tutti_call *call)
{
    if (call->signature.kind == TUTTI_SEND)
        tutti_call_post(&call->host->channels.peers[call->signature.root].last_sent, call->signature);
    return tutti_distant_advance(lane, call);
}

TUTTI_INLINE enum tutti_progress advance_send(struct tutti_host *host, const struct tutti_call *call)
{
    struct tutti_signature signature = call->signature;
    size_t bytes = tutti_signature_block_bytes(signature);
    uint64_t label = tutti_message_label(signature);
    tutti_call_post(&host->channels.peers[signature.root].last_sent, signature);
    return TUTTI_LIKELY(bytes <= TUTTI_CHANNEL_MOST_BYTES)
               ? tutti_channel_put(&host->channels, signature.root, call->send, bytes, label)
               : tutti_loans_put(&host->loans, signature.root, call->send, bytes, label, false);
}

TUTTI_INLINE enum tutti_progress advance_receive(struct tutti_host *host, const struct tutti_call *call,
                                                 int spins)
{
    struct tutti_signature signature = call->signature;
    size_t bytes = tutti_signature_block_bytes(signature);
    uint64_t expected = tutti_message_label(signature), label = expected;
    enum tutti_progress progress =
        TUTTI_LIKELY(bytes <= TUTTI_CHANNEL_MOST_BYTES)
            ? tutti_channel_take(&host->channels, signature.root, call->recv, bytes, SIZE_MAX, &label, spins)
            : tutti_loans_take(&host->loans, signature.root, call->recv, bytes, SIZE_MAX, &label, spins);
    return TUTTI_LIKELY(label == expected) ? progress : tutti_message_refuse(host->team, signature, label);
}

__attribute__((noinline)) static void report_done(const struct tutti_call *call, uint64_t started_ns,
                                                  struct tutti_flight *flight)
{
    if (call->observed.observer)
        tutti_observer_ran(&call->observed, call->signature, started_ns, tutti_now_ns());
    if (flight)
        tutti_lateness_retract(call->team, call->signature);
    tutti_flight_end(&flight);
}

/* Acquire: the thread that ran the call before hands over the executor's state. */
TUTTI_INLINE bool is_its_turn(const struct tutti_task *task)
{
    return atomic_load_explicit(&task->order->done, memory_order_acquire) == task->place;
}

TUTTI_INLINE enum tutti_progress advance_as(struct tutti_task *task, int spins, bool is_collective)
{
    const struct tutti_call *call = task->call;
    struct tutti_host *host = call->host;
    bool starts = !task->started;
    if (starts && !is_its_turn(task))
        return task->progress = TUTTI_STUCK;
    task->started = true;
    if (TUTTI_UNLIKELY(call->observed.observer) && starts)
        task->started_ns = tutti_observer_start_ns(&call->observed);

    if (is_collective)
        task->progress = starts ? tutti_collective_start(&host->collective, call, spins)
                                : tutti_collective_advance(&host->collective, call, spins);
    else if (is_distant(call))
        task->progress = advance_distant(lane_of(task), call);
    else if (call->signature.kind == TUTTI_SEND)
        task->progress = advance_send(host, call);
    else
        task->progress = advance_receive(host, call, spins);

    if (task->progress == TUTTI_DONE) {
        if (TUTTI_UNLIKELY(call->observed.observer || task->flight))
            report_done(call, task->started_ns, task->flight);
        task->flight = NULL;
        atomic_store_explicit(&task->order->done, task->place + 1, memory_order_release);
    }
    /* Not after each post, since a collective's ring wakes every sleeper, and each may take this core. */
    if (task->progress != TUTTI_STUCK)
        tutti_doorbell_ring(host->team, ring_of(host, is_collective));
    return task->progress;
}

TUTTI_INLINE enum tutti_progress advance(struct tutti_task *task, int spins)
{
    return advance_as(task, spins, tutti_kind_is_collective(task->call->signature.kind));
}

size_t tutti_tasks_start(struct tutti_task *tasks, const struct tutti_call *calls, size_t count)
{
    struct tutti_task *task = tasks;
    for (const struct tutti_call *call = calls; call < calls + count; call++) {
        tutti_task_issue(task, call);
        task +=
            call->host->distant || tutti_team_is_interrupted(call->team) || advance(task, 0) != TUTTI_DONE;
    }
    return (size_t)(task - tasks);
}

static bool gets_further(void *argument)
{
    struct tutti_task *task = argument;
    return task->progress >= TUTTI_DONE || advance(task, 0) != TUTTI_STUCK;
}

static void show_flight(struct tutti_task *task)
{
    const struct tutti_call *call = task->call;
    struct tutti_flight_state state = { call->signature, task->place + 1, .peer = call->signature.root };
    if (tutti_kind_is_collective(call->signature.kind))
        tutti_collective_describe_flight(&call->host->collective, &state);
    else if (is_distant(call))
        tutti_distant_describe_flight(lane_of(task), &state);
    else
        tutti_channels_describe_flight(
            &call->host->channels,
            tutti_loans_copied_bytes(&call->host->loans, state.peer, call->signature.kind == TUTTI_SEND),
            &state);
    tutti_flight_post(call->team, &task->flight, state);
}

/* Only once it has started. Until then an earlier call of this rank answers for the wait. */
static ncclResult_t examine(struct tutti_task *task, uint64_t waited_ns)
{
    const struct tutti_call *call = task->call;
    struct tutti_awaited awaited = { call->host->team, call->signature.root, call->signature };
    show_flight(task);
    if (tutti_kind_is_collective(call->signature.kind))
        return tutti_collective_examine(&call->host->collective, awaited, waited_ns, gets_further, task);
    if (is_distant(call))
        TUTTI_TRY(tutti_remote_require(&awaited, tutti_distant_awaited(lane_of(task)), waited_ns,
                                       gets_further, task));
    return tutti_team_examine(&awaited, waited_ns, gets_further, task);
}

bool tutti_task_visit(struct tutti_task *task, int spins, const struct tutti_stopwatch *overdue,
                      ncclResult_t *first)
{
    struct tutti_host *host = task->call->host;
    ncclResult_t result = ncclSuccess;
    /* A call that is under way when its team fails may still finish, unless it has to wait. */
    if (task->started ? host->team->aborted : tutti_team_is_interrupted(host->team))
        task->progress = TUTTI_FAILED;
    if (task->progress < TUTTI_DONE && advance(task, spins) == TUTTI_STUCK && overdue && task->started)
        result = examine(task, overdue->ns);
    if (task->progress == TUTTI_FAILED)
        result = tutti_team_interruption(host->team);
    if (result == ncclSuccess)
        return task->progress == TUTTI_DONE;

    if (task->started && tutti_kind_is_collective(task->call->signature.kind))
        tutti_collective_abandon(&host->collective);
    if (task->started && task->call->signature.kind == TUTTI_SEND)
        tutti_loans_recall(&host->loans, task->call->signature.root);
    if (task->started && host->distant)
        tutti_remote_stop(host->team->remote);
    if (*first == ncclSuccess)
        *first = result;
    return true;
}

TUTTI_INLINE void burst_end(struct tutti_burst *burst)
{
    if (TUTTI_UNLIKELY(burst->wire))
        tutti_wire_release(burst->wire);
    burst->wire = NULL;
}

/* Before each visit. Only a burst that has begun is worth a last call's joining. */
TUTTI_INLINE void burst_go_on(struct tutti_burst *burst, const struct tutti_call *call, bool is_last)
{
    struct tutti_wire *wire =
        TUTTI_UNLIKELY(call->host->distant) && tutti_call_is_short(call) ? call->team->remote->wire : NULL;
    if (wire == burst->wire)
        return;
    burst_end(burst);
    if (wire && !is_last)
        tutti_wire_hold(burst->wire = wire);
}

/* Whether all up to `last` wait for their turns behind `first`. A list leaves no gap in an order. */
static bool holds_up_all(const struct tutti_task *first, const struct tutti_task *last)
{
    return first->order == last->order && last->place - first->place == (uint64_t)(last - first);
}

bool tutti_tasks_visit(struct tutti_task *tasks, size_t *count, int spins,
                       const struct tutti_stopwatch *overdue, ncclResult_t *first)
{
    size_t left = 0;
    bool moved = false;
    struct tutti_burst burst = { NULL };
    for (size_t i = 0; i < *count; i++) {
        burst_go_on(&burst, tasks[i].call, i + 1 == *count);
        bool over = tutti_task_visit(&tasks[i], spins, overdue, first);
        moved |= over || tasks[i].progress == TUTTI_MOVED;
        if (over)
            continue;
        if (i + 1 < *count && holds_up_all(&tasks[i], &tasks[*count - 1])) {
            if (left != i)
                memmove(&tasks[left], &tasks[i], (*count - i) * sizeof *tasks);
            left += *count - i;
            break;
        }
        if (left++ != i)
            tasks[left - 1] = tasks[i];
    }
    burst_end(&burst);
    *count = left;
    return moved;
}

/* 0 unless one doorbell serves all. The network rings none. */
static uint32_t rings_of(const struct tutti_task *tasks, size_t count)
{
    uint32_t rings = 0;
    for (size_t i = 0; i < count; i++) {
        if (tasks[i].call->host != tasks[0].call->host || tasks[i].call->host->distant)
            return 0;
        rings |= ring_of(tasks[i].call->host, tutti_kind_is_collective(tasks[i].call->signature.kind));
    }
    return rings;
}

/* A socket takes a long message in one system call, and its peer could not send meanwhile without a request.
 */
static void request_distant_messages(struct tutti_task *tasks, size_t count)
{
    for (struct tutti_task *task = tasks; task < tasks + count; task++)
        if (task->call->signature.kind == TUTTI_RECV && is_distant(task->call) &&
            !tutti_call_is_short(task->call) && !task->started &&
            !tutti_team_is_interrupted(task->call->team))
            advance(task, 0);
}

/* The first pause of a lone task on a shared core. Returns as tutti_idle_pause(). */
static bool linger_or_pause(struct tutti_task *task, struct tutti_idle *idle)
{
    const struct tutti_call *call = task->call;
    struct tutti_host *host = call->host;
    struct tutti_poll poll = { gets_further, task };
    int peer = call->signature.root;
    bool receives = call->signature.kind == TUTTI_RECV && !is_distant(call) && !idle->is_in_long_call;
    if (receives ? tutti_linger_for_sender(&host->channels.peers[peer].bets, host->team, peer,
                                           tutti_min(host->transfers[2 * peer].done, task->place), poll)
                 : tutti_kind_is_collective(call->signature.kind) &&
                       tutti_collective_linger(&host->collective, call, poll))
        return false;
    bool overdue = tutti_idle_pause(idle, host->team, rings_of(task, 1));
    if (receives)
        tutti_presence_fetch(host->team, peer); /* for the next receive */
    return overdue;
}

ncclResult_t tutti_tasks_run(struct tutti_task *tasks, size_t count)
{
    ncclResult_t result = ncclSuccess;
    struct tutti_idle idle = { 0 };
    tutti_streams_hurry();
    request_distant_messages(tasks, count);
    for (bool overdue = false;;) {
        /* Spinning on one task would hold up the others, which may be what it waits for. */
        int spins = count == 1 && !idle.pauses ? tasks[0].call->host->spins : 0;
        bool moved = tutti_tasks_visit(tasks, &count, spins, overdue ? &idle.waited : NULL, &result);
        if (count == 0)
            return result;
        /* After a move in a group, an earlier task may be able to go on at once. */
        if (moved)
            idle = (struct tutti_idle){ 0 };
        if (!idle.pauses)
            idle.is_in_long_call = !tutti_call_is_short(tasks[0].call);
        if (count == 1 && !idle.pauses && !tasks->call->host->spins && tasks->started)
            overdue = linger_or_pause(tasks, &idle);
        else
            overdue = !(moved && count > 1) &&
                      tutti_idle_pause(&idle, tasks[0].call->host->team, rings_of(tasks, count));
    }
}

/* ---- Calls that have their thread to themselves ---- */

/* Ask only in its turn. Such a task is first tried without spinning. */
TUTTI_INLINE bool may_lag(const struct tutti_task *task, bool is_collective)
{
    return is_collective && task->place >= task->call->host->lag.first_place;
}

TUTTI_INLINE bool try_alone(struct tutti_task *task, bool is_collective)
{
    return is_its_turn(task) && advance_as(task, may_lag(task, is_collective) ? 0 : task->call->host->spins,
                                           is_collective) == TUTTI_DONE;
}

static void lag_if_due(const struct tutti_task *task)
{
    struct tutti_host *host = task->call->host;
    struct tutti_shape shape = tutti_shape_of(task->call->signature.kind);
    if (!host->spins || host->distant || !(tutti_shape_has_root(shape) || tutti_shape_scans(shape)))
        tutti_lag_restart(&host->lag, task->place, tutti_now_ns());
    else if (tutti_lag_is_due(&host->lag, task->place, tutti_now_ns()))
        tutti_spin_for(TUTTI_LAG_NS);
}

TUTTI_INLINE ncclResult_t await_alone(struct tutti_task *task, bool is_collective)
{
    if (task->started && may_lag(task, is_collective))
        lag_if_due(task);
    return tutti_tasks_run(task, 1);
}

void tutti_task_finish(struct tutti_task *task, struct tutti_burst *burst, bool is_last, ncclResult_t *first)
{
    bool is_collective = tutti_kind_is_collective(task->call->signature.kind);
    burst_go_on(burst, task->call, is_last);
    bool is_done = task->progress != TUTTI_FAILED && !tutti_team_is_interrupted(task->call->team) &&
                   try_alone(task, is_collective);
    if (!is_done || is_last)
        burst_end(burst);
    if (is_done)
        return;
    ncclResult_t result = await_alone(task, is_collective);
    *first = *first != ncclSuccess ? *first : result;
}

/* The task stays in registers, since only a copy's address is taken. */
TUTTI_INLINE ncclResult_t run(const struct tutti_call *call, bool is_collective)
{
    struct tutti_task task;
    tutti_task_issue(&task, call);
    if (TUTTI_LIKELY(try_alone(&task, is_collective)))
        return ncclSuccess;
    struct tutti_task waiting = task;
    return await_alone(&waiting, is_collective);
}

ncclResult_t tutti_host_run(const struct tutti_call *call)
{
    return tutti_kind_is_collective(call->signature.kind) ? run(call, true) : run(call, false);
}
