#include "exec/host/desk.h"

#include <errno.h>
#include <stdlib.h>

#include "base/process.h"
#include "base/thread.h"
#include "base/yield.h"
#include "exec/host/stream.h"
#include "exec/host/tagged.h"
#include "exec/host/task.h"
#include "link/lateness.h"

/* The helper looks in at every tick, and sleeps after some in which it had nothing to do. */
enum { TICKS_BEFORE_SLEEP = 16 };
static const uint64_t TICK_NS = 500 * TUTTI_US_NS;

struct tutti_desk {
    pthread_mutex_t mutex;
    pthread_cond_t nudged;
    uint64_t process;
    size_t holders;          /* the rank, the helper and each ticket */
    struct tutti_host *host; /* NULL once it is closed */
    struct tutti_tagged tagged;
    struct tutti_tickets groups, due; /* the latter are over, and their callbacks have yet to be made */
    size_t callbacks;                 /* of tickets that are not over */
    int waiters;
    unsigned visits; /* by the program's threads */
    enum { ABSENT, ASLEEP, TICKING, DRIVING } helper;
    uint64_t examined_ns;
};

/* Unlocks, and frees the desk if nothing holds it. */
static void let_go(struct tutti_desk *desk)
{
    bool is_unused = desk->holders == 0;
    pthread_mutex_unlock(&desk->mutex);
    if (is_unused) {
        pthread_cond_destroy(&desk->nudged);
        free(desk);
    }
}

/* ---- Advancing. From here on the mutex is held ---- */

static bool has_pending(const struct tutti_desk *desk)
{
    return !TAILQ_EMPTY(&desk->groups) || !TAILQ_EMPTY(&desk->tagged.pending);
}

static void discard_if_unused(struct tutti_ticket *ticket)
{
    if (!ticket->is_freed || !ticket->is_over || ticket->callback)
        return;
    ticket->desk->holders--;
    free(ticket->message);
    free(ticket);
}

/* The last error explains a failure. */
static void conclude(struct tutti_tickets *list, struct tutti_ticket *ticket, ncclResult_t result)
{
    struct tutti_desk *desk = ticket->desk;
    TAILQ_REMOVE(list, ticket, link);
    ticket->result = result;
    ticket->message = result != ncclSuccess ? strdup(tutti_error_last()) : NULL;
    atomic_store_explicit(&ticket->is_over, true, memory_order_release);
    if (ticket->waiters && desk->host && (desk->waiters > 1 || desk->helper == DRIVING))
        tutti_doorbell_ring(desk->host->team, desk->host->own_ring); /* its waiter may be asleep */
    if (ticket->callback) {
        desk->callbacks--;
        TAILQ_INSERT_TAIL(&desk->due, ticket, link);
        pthread_cond_signal(&desk->nudged);
    }
    discard_if_unused(ticket);
}

static void conclude_transfers(struct tutti_desk *desk, ncclResult_t result)
{
    for (struct tutti_ticket *ticket = TAILQ_FIRST(&desk->tagged.done), *next; ticket; ticket = next) {
        next = TAILQ_NEXT(ticket, link);
        conclude(&desk->tagged.done, ticket, result);
    }
}

static bool advance_transfers(struct tutti_desk *desk)
{
    struct tutti_team *team = desk->host->team;
    bool moved = !tutti_team_is_interrupted(team) && tutti_tagged_advance(&desk->tagged);
    conclude_transfers(desk, ncclSuccess);
    if (!tutti_team_is_interrupted(team) || TAILQ_EMPTY(&desk->tagged.pending))
        return moved;
    tutti_tagged_abandon(&desk->tagged);
    conclude_transfers(desk, tutti_team_interruption(team));
    return true;
}

/* Each runs once the one before is over. */
static bool advance_groups(struct tutti_desk *desk, int spins, const struct tutti_stopwatch *overdue)
{
    bool moved = false;
    for (struct tutti_ticket *ticket = TAILQ_FIRST(&desk->groups), *next; ticket; ticket = next) {
        next = TAILQ_NEXT(ticket, link);
        moved |= tutti_tasks_visit(ticket->tasks, &ticket->task_count, ticket->task_count == 1 ? spins : 0,
                                   moved ? NULL : overdue, &ticket->result);
        if (moved)
            tutti_ticket_refresh(ticket);
        if (ticket->task_count)
            break;
        if (ticket->result != ncclSuccess)
            tutti_team_interruption(desk->host->team); /* another thread may have met the failure */
        conclude(&desk->groups, ticket, ticket->result);
    }
    return moved;
}

/* ---- Examining ---- */

/* Returns false for a ticket that has only just got stuck. A transfer's clock runs only while it is wanted.
 */
static bool keep_time(struct tutti_team *team, struct tutti_ticket *ticket)
{
    uint64_t before_ns = ticket->stuck.ns, stuck_ns = tutti_stopwatch_tick(&ticket->stuck);
    if (ticket->tasks || ticket->was_awaited || ticket->callback)
        ticket->awaited_ns += stuck_ns - before_ns;
    ticket->was_awaited = ticket->waiters;
    if (ticket->timeout_ns && ticket->awaited_ns >= ticket->timeout_ns)
        tutti_lateness_expire(team,
                              ticket->tasks ? ticket->tasks->call->signature : ticket->transfer.signature,
                              ticket->awaited_ns);
    return stuck_ns;
}

static void examine(struct tutti_desk *desk)
{
    struct tutti_team *team = desk->host->team;
    struct tutti_ticket *first = TAILQ_FIRST(&desk->groups), *ticket;
    for (ticket = first; ticket; ticket = TAILQ_NEXT(ticket, link))
        keep_time(team, ticket);
    if (first && first->awaited_ns) {
        uint64_t waited_ns = first->awaited_ns;
        waited_ns = first->timeout_ns ? tutti_team_short_of_timeout(team, waited_ns) : waited_ns;
        advance_groups(desk, 0, &(struct tutti_stopwatch){ .ns = waited_ns });
    }

    /* An examination makes system calls, so of the transfers that nobody wants, one stands for its peer. */
    bool is_seen[1 + TUTTI_MAX_RANKS] = { false };
    for (ticket = TAILQ_FIRST(&desk->tagged.pending); ticket; ticket = TAILQ_NEXT(ticket, link)) {
        bool *is_peer_seen = &is_seen[1 + ticket->transfer.signature.root];
        if (!keep_time(team, ticket) || (*is_peer_seen && !ticket->awaited_ns))
            continue;
        *is_peer_seen = true;
        if (!tutti_tagged_examine(&desk->tagged, ticket))
            break;
    }
    advance_transfers(desk);
}

/* A wait that is taken up again, as after a look for signals, does not begin by spinning. */
static struct tutti_idle resume_idling(const struct tutti_desk *desk, const struct tutti_ticket *awaited)
{
    const struct tutti_ticket *newest =
        TAILQ_LAST(TAILQ_EMPTY(&desk->groups) ? &desk->tagged.pending : &desk->groups, tutti_tickets);
    uint64_t waited_ns = awaited ? awaited->awaited_ns : newest ? newest->stuck.ns : 0;
    return (struct tutti_idle){ .pauses = waited_ns ? UINT32_MAX : 0, .waited.ns = waited_ns };
}

/* Advances all tickets until `awaited` is over or `patience_ns` has passed. The helper awaits none, and
 * stops when it has something else to do or the program is back. */
static void drive(struct tutti_desk *desk, const struct tutti_ticket *awaited, uint64_t patience_ns)
{
    const struct tutti_host *host = desk->host;
    struct tutti_idle idle = resume_idling(desk, awaited);
    for (uint64_t started_ns = 0; desk->host;) {
        bool is_alone = TAILQ_EMPTY(&desk->tagged.pending) && !idle.pauses && patience_ns;
        bool moved = advance_groups(desk, is_alone ? host->spins : 0, NULL);
        moved |= advance_transfers(desk);
        if (awaited ? awaited->is_over : !has_pending(desk) || !TAILQ_EMPTY(&desk->due) || desk->waiters)
            return;
        uint64_t now_ns = tutti_now_ns();
        started_ns = started_ns ? started_ns : now_ns;
        if (now_ns - desk->examined_ns >= tutti_idle_examination_ns(host->team)) {
            desk->examined_ns = now_ns;
            examine(desk);
            continue;
        }
        if (now_ns - started_ns >= patience_ns)
            return;
        /* The network rings no doorbell. */
        uint32_t rings = host->own_ring | (TAILQ_EMPTY(&desk->groups) ? 0 : TUTTI_RING_FOR_COLLECTIVES);
        pthread_mutex_unlock(&desk->mutex);
        if (moved)
            idle = (struct tutti_idle){ 0 };
        else
            tutti_idle_pause(&idle, host->team, host->distant ? 0 : rings);
        pthread_mutex_lock(&desk->mutex);
    }
}

/* ---- The helper ---- */

static void make_callback(struct tutti_desk *desk, struct tutti_ticket *ticket)
{
    TAILQ_REMOVE(&desk->due, ticket, link);
    pthread_mutex_unlock(&desk->mutex);
    ticket->callback(ticket->argument);
    pthread_mutex_lock(&desk->mutex);
    ticket->callback = NULL;
    discard_if_unused(ticket);
}

static void *help(void *argument)
{
    struct tutti_desk *desk = argument;
    pthread_mutex_lock(&desk->mutex);
    for (unsigned seen_visits = desk->visits - 1, ticks = 0; desk->host || !TAILQ_EMPTY(&desk->due);) {
        if (!TAILQ_EMPTY(&desk->due)) {
            make_callback(desk, TAILQ_FIRST(&desk->due));
        } else if (has_pending(desk) && !desk->waiters && (desk->callbacks || desk->visits == seen_visits)) {
            desk->helper = DRIVING;
            drive(desk, NULL, UINT64_MAX);
            desk->helper = TICKING;
        } else if (ticks++ < TICKS_BEFORE_SLEEP || (has_pending(desk) && !desk->waiters)) {
            struct timespec end = tutti_timespec_of(tutti_now_ns() + TICK_NS);
            seen_visits = desk->visits;
            pthread_cond_clockwait(&desk->nudged, &desk->mutex, CLOCK_MONOTONIC, &end);
        } else {
            desk->helper = ASLEEP;
            pthread_cond_wait(&desk->nudged, &desk->mutex);
            desk->helper = TICKING, ticks = 0;
        }
    }
    desk->holders--;
    let_go(desk);
    return NULL;
}

static ncclResult_t engage_helper(struct tutti_desk *desk)
{
    if (desk->helper == ABSENT) {
        TUTTI_TRY(tutti_thread_spawn("tutti-tickets", help, desk));
        desk->helper = TICKING, desk->holders++;
    }
    return ncclSuccess;
}

/* Call when one of the program's threads goes away. */
static void hand_over(struct tutti_desk *desk)
{
    desk->visits++;
    if (!has_pending(desk))
        return;
    struct tutti_team *team = desk->host->team;
    if (desk->waiters || desk->helper == DRIVING) { /* it may be asleep, and not listen for what is new */
        tutti_doorbell_ring(team, desk->host->own_ring);
    } else if (engage_helper(desk) != ncclSuccess) {
        tutti_team_fail_for_last_error(team, ncclSystemError);
        drive(desk, NULL, 0);
    } else if (desk->helper == ASLEEP || desk->callbacks) {
        pthread_cond_signal(&desk->nudged);
    }
}

/* ---- For the program's threads ---- */

struct tutti_desk *tutti_desk_open(struct tutti_host *host, char *area)
{
    struct tutti_desk *desk = malloc(sizeof *desk);
    if (!desk)
        return NULL;
    *desk = (struct tutti_desk){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                                 .process = tutti_process_id(), 1, host };
    TAILQ_INIT(&desk->groups);
    TAILQ_INIT(&desk->due);
    if (tutti_tagged_init(&desk->tagged, host->team, area, host->channels.copy,
                          host->collective.cached_bytes))
        return desk;
    tutti_desk_close(desk);
    return NULL;
}

void tutti_desk_close(struct tutti_desk *desk)
{
    pthread_mutex_lock(&desk->mutex);
    const struct tutti_host *host = desk->host;
    desk->host = NULL;
    if (has_pending(desk)) {
        tutti_tagged_abandon(&desk->tagged);
        if (tutti_team_cancellation(host->team) == ncclSuccess)
            tutti_error_set("the communicator was destroyed");
        conclude_transfers(desk, ncclInvalidUsage);
    }
    for (uint64_t started_ns = tutti_now_ns(); desk->waiters || desk->helper == DRIVING;) {
        pthread_mutex_unlock(&desk->mutex);
        tutti_doorbell_ring(host->team, host->own_ring);
        tutti_poll_pause(tutti_now_ns() - started_ns);
        pthread_mutex_lock(&desk->mutex);
    }
    tutti_tagged_free(&desk->tagged);
    pthread_cond_signal(&desk->nudged);
    desk->holders--;
    let_go(desk);
}

bool tutti_desk_is_idle(struct tutti_desk *desk)
{
    pthread_mutex_lock(&desk->mutex);
    if (tutti_team_is_interrupted(desk->host->team))
        drive(desk, NULL, 0);
    bool is_idle = TAILQ_EMPTY(&desk->groups);
    pthread_mutex_unlock(&desk->mutex);
    return is_idle;
}

ncclResult_t tutti_desk_add_transfer(struct tutti_desk *desk, const struct tutti_transfer *transfer,
                                     struct tutti_ticket **made)
{
    struct tutti_ticket *ticket = *made = malloc(sizeof *ticket);
    if (!ticket)
        return TUTTI_FAIL_ERRNO(ENOMEM, "make a ticket");
    *ticket = (struct tutti_ticket){ desk, .transfer = *transfer };
    pthread_mutex_lock(&desk->mutex);
    desk->holders++;
    tutti_tagged_post(&desk->tagged, ticket);
    conclude_transfers(desk, ncclSuccess);
    pthread_mutex_unlock(&desk->mutex);
    return ncclSuccess;
}

ncclResult_t tutti_desk_add_group(struct tutti_desk *desk, const struct tutti_call *calls, size_t count,
                                  struct tutti_ticket **made)
{
    size_t extents = 0;
    for (size_t i = 0; i < count; i++)
        extents += tutti_call_extent_count(&calls[i]);
    struct tutti_ticket *ticket = *made = malloc(
        sizeof *ticket + count * (sizeof *calls + sizeof *ticket->tasks) + extents * sizeof *calls->extents);
    if (!ticket)
        return TUTTI_FAIL_ERRNO(ENOMEM, "make a ticket");
    *ticket = (struct tutti_ticket){ desk, .transfer.signature.root = TUTTI_ANY_RANK, .task_count = count };
    struct tutti_call *kept = (struct tutti_call *)(ticket + 1);
    ticket->tasks = (struct tutti_task *)(kept + count);
    struct tutti_extent *free_extents = (struct tutti_extent *)(ticket->tasks + count);
    for (size_t i = 0; i < count; i++) {
        tutti_task_issue(&ticket->tasks[i], &calls[i]);
        tutti_task_keep(&ticket->tasks[i], &kept[i], &free_extents);
    }
    pthread_mutex_lock(&desk->mutex);
    desk->holders++;
    TAILQ_INSERT_TAIL(&desk->groups, ticket, link);
    pthread_mutex_unlock(&desk->mutex);
    return ncclSuccess;
}

bool tutti_desk_is_own(const struct tutti_ticket *ticket)
{
    return ticket->desk->process == tutti_process_id();
}

bool tutti_desk_wait(struct tutti_ticket *ticket, uint64_t patience_ns)
{
    struct tutti_desk *desk = ticket->desk;
    if (atomic_load_explicit(&ticket->is_over, memory_order_acquire))
        return true;
    tutti_streams_hurry();
    pthread_mutex_lock(&desk->mutex);
    bool waits = patience_ns != 0;
    desk->waiters++, ticket->waiters += waits;
    ticket->was_awaited |= waits;
    if (!ticket->is_over)
        drive(desk, ticket, patience_ns);
    desk->waiters--, ticket->waiters -= waits;
    hand_over(desk);
    bool is_over = ticket->is_over;
    pthread_mutex_unlock(&desk->mutex);
    return is_over;
}

ncclResult_t tutti_desk_notify(struct tutti_ticket *ticket, tutti_ticket_callback callback, void *argument)
{
    struct tutti_desk *desk = ticket->desk;
    pthread_mutex_lock(&desk->mutex);
    bool is_over = ticket->is_over;
    ncclResult_t result =
        is_over ? ncclSuccess
        : ticket->callback
            ? TUTTI_FAIL(ncclInvalidUsage, "tutti_ticket_notify: ticket has a callback already")
            : engage_helper(desk);
    if (!is_over && result == ncclSuccess) {
        ticket->callback = callback, ticket->argument = argument;
        desk->callbacks++;
        hand_over(desk);
    }
    pthread_mutex_unlock(&desk->mutex);
    if (is_over)
        callback(argument);
    return result;
}

void tutti_desk_set_timeout(struct tutti_ticket *ticket, uint64_t timeout_ns)
{
    pthread_mutex_lock(&ticket->desk->mutex);
    ticket->timeout_ns = timeout_ns;
    pthread_mutex_unlock(&ticket->desk->mutex);
}

void tutti_desk_release(struct tutti_ticket *ticket)
{
    struct tutti_desk *desk = ticket->desk;
    pthread_mutex_lock(&desk->mutex);
    ticket->is_freed = true;
    discard_if_unused(ticket);
    let_go(desk);
}
