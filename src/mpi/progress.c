#include "mpi/progress.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/thread.h"
#include "base/yield.h"
#include "mpi/twin.h"

enum { BUCKET_BITS = 10 };
/* The helper looks in at every tick. It sleeps after some with no request, and at others looks into long
 * waits. */
enum { TICK_US = 1000, BRISK_TICK_US = 50, TICKS_BEFORE_SLEEP = 200 };
static const uint64_t EXAMINED_NS = 20 * TUTTI_MS_NS, PATIENCE_NS = 100 * TUTTI_US_NS;

atomic_size_t tutti_mpi_live_requests;

/* Guards all that follows, the queues, and the executors of busy communicators. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queued = PTHREAD_COND_INITIALIZER;
static struct tutti_mpi_served *_Atomic busy;
static struct tutti_mpi_request *spare;
static bool has_helper, helper_sleeps;
static atomic_uint visits; /* by the program's threads */
/* Requests only ever join these, so they are read without the mutex. */
static struct tutti_mpi_request *_Atomic buckets[1 << BUCKET_BITS];

/* This thread acts for the first of a queue, which has no earlier request to wait for. */
static TUTTI_MPI_LOCAL bool is_resuming;

/* ---- Advancing, with the mutex held ---- */

static enum tutti_progress visit_task(struct tutti_mpi_request *request, int spins,
                                      const struct tutti_stopwatch *overdue)
{
    return tutti_task_visit(&request->task, spins, overdue, &request->result) ? TUTTI_DONE
                                                                              : request->task.progress;
}

static void follow_vote(struct tutti_mpi_request *request)
{
    struct tutti_mpi_operation *operation = &request->operation;
    request->stage = TUTTI_MPI_TO_RUN;
    if (!request->objects && tutti_mpi_twin_provide(request->served)) {
        request->stage = TUTTI_MPI_ON_GPUS;
        request->result = tutti_mpi_twin_start(request->served, operation);
    } else if (tutti_mpi_is_deferred(operation)) {
        is_resuming = true;
        request->result = tutti_mpi_resume(operation, request->served, &request->call);
        is_resuming = false;
    }
}

/* The vote, and the twin's work. Once that is done, the stage is TUTTI_MPI_TO_RUN if the host has to run the
 * call. */
static enum tutti_progress try_twin(struct tutti_mpi_request *request, int spins,
                                    const struct tutti_stopwatch *overdue)
{
    if (request->stage == TUTTI_MPI_TO_VOTE) {
        request->objects = !(request->has_claim = tutti_mpi_twin_claim(request->served, &request->operation));
        tutti_task_issue(&request->task, &request->vote);
        request->stage = TUTTI_MPI_VOTING;
    }
    if (request->stage == TUTTI_MPI_VOTING) {
        enum tutti_progress progress = visit_task(request, spins, overdue);
        if (progress != TUTTI_DONE)
            return progress;
        if (request->result == ncclSuccess)
            follow_vote(request);
    }
    if (request->stage == TUTTI_MPI_ON_GPUS && request->result == ncclSuccess) {
        ncclResult_t result = tutti_mpi_twin_finish(request->served, false);
        if (result == ncclInProgress)
            return TUTTI_STUCK;
        request->result = result;
    }
    if (request->has_claim)
        tutti_mpi_twin_unclaim();
    return TUTTI_DONE;
}

/* For the first of a queue, since its calls take their places in the executor's order only now. */
static enum tutti_progress advance_request(struct tutti_mpi_request *request, int spins,
                                           const struct tutti_stopwatch *overdue)
{
    if (TUTTI_UNLIKELY(request->stage < TUTTI_MPI_TO_RUN)) {
        enum tutti_progress progress = try_twin(request, spins, overdue);
        if (request->stage != TUTTI_MPI_TO_RUN || request->result != ncclSuccess)
            return progress;
        overdue = NULL;
    }
    if (request->stage == TUTTI_MPI_TO_RUN)
        tutti_task_issue(&request->task, &request->call);
    request->stage = TUTTI_MPI_RUNNING;
    return visit_task(request, spins, overdue);
}

static bool advance_queue(struct tutti_mpi_served *served, int spins, bool examines)
{
    bool moved = false;
    for (struct tutti_mpi_request *request = served->first, *next; request; request = next) {
        enum tutti_progress progress =
            advance_request(request, spins, examines && !moved ? &served->waited : NULL);
        bool is_over = progress == TUTTI_DONE;
        moved |= progress != TUTTI_STUCK;
        if (moved)
            served->waited = (struct tutti_stopwatch){ 0 };
        if (!is_over)
            break;
        if (request->result != ncclSuccess)
            snprintf(request->message, sizeof request->message, "%s", tutti_error_last());
        next = request->next;
        atomic_store_explicit(&served->first, next, memory_order_release);
        atomic_store_explicit(&request->is_done, true, memory_order_release);
    }
    return moved;
}

/* Returns whether any got further. A request is retired under the mutex, so its communicator outlives this.
 */
static bool advance_all(int spins, bool examines)
{
    bool moved = false;
    struct tutti_mpi_served *left = NULL;
    for (struct tutti_mpi_served *served = busy, *next; served; served = next) {
        next = served->next_busy;
        if (examines)
            tutti_stopwatch_tick(&served->waited);
        moved |= advance_queue(served, next || left ? 0 : spins, examines);
        if (served->first)
            served->next_busy = left, left = served;
    }
    atomic_store_explicit(&busy, left, memory_order_relaxed);
    return moved;
}

static bool visit(int spins)
{
    atomic_store_explicit(&visits, atomic_load_explicit(&visits, memory_order_relaxed) + 1,
                          memory_order_relaxed);
    return advance_all(spins, false);
}

static bool visit_locked(int spins)
{
    pthread_mutex_lock(&mutex);
    bool moved = visit(spins);
    pthread_mutex_unlock(&mutex);
    return moved;
}

/* ---- The helper ---- */

/* Works until the program comes back or the peers stay away. Returns whether it got anywhere. */
static bool stand_in(unsigned seen_visits)
{
    bool has_moved = false;
    for (uint64_t moved_ns = tutti_now_ns(); busy && visits == seen_visits; tutti_yield()) {
        pthread_mutex_lock(&mutex);
        bool moved = advance_all(0, false);
        pthread_mutex_unlock(&mutex);
        has_moved |= moved;
        if (moved)
            moved_ns = tutti_now_ns();
        else if (!has_moved || tutti_now_ns() - moved_ns > PATIENCE_NS)
            break;
    }
    return has_moved;
}

static void *help(void *unused)
{
    uint64_t examined_ns = 0;
    for (unsigned seen_visits = 0, idle_ticks = 0, tick_us = TICK_US;;
         seen_visits = visits, usleep(tick_us)) {
        bool is_neglected = visits == seen_visits;
        tick_us = is_neglected && stand_in(seen_visits) ? BRISK_TICK_US
                                                        : (unsigned)tutti_min(2 * (size_t)tick_us, TICK_US);
        idle_ticks = is_neglected && !busy ? idle_ticks + 1 : 0;
        if (tutti_now_ns() - examined_ns < EXAMINED_NS)
            continue;
        examined_ns = tutti_now_ns();
        pthread_mutex_lock(&mutex);
        advance_all(0, true);
        for (helper_sleeps = idle_ticks > TICKS_BEFORE_SLEEP && !busy; helper_sleeps;)
            pthread_cond_wait(&queued, &mutex);
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

/* ---- For the program's threads ---- */

void tutti_mpi_request_queue(struct tutti_mpi_request *request, struct tutti_mpi_served *served)
{
    request->served = served;
    request->result = ncclSuccess;
    request->stage = request->operation.votes_later ? TUTTI_MPI_TO_VOTE : TUTTI_MPI_TO_RUN;
    request->next = NULL;
    served->holders++;
    pthread_mutex_lock(&mutex);
    if (served->first) {
        served->last->next = request;
    } else {
        atomic_store_explicit(&served->first, request, memory_order_relaxed);
        served->next_busy = busy;
        atomic_store_explicit(&busy, served, memory_order_relaxed);
    }
    served->last = request;
    visit(0);
    if (TUTTI_UNLIKELY(helper_sleeps) && busy) {
        helper_sleeps = false;
        pthread_cond_signal(&queued);
    }
    pthread_mutex_unlock(&mutex);
}

bool tutti_mpi_is_busy(void)
{
    return atomic_load_explicit(&busy, memory_order_relaxed) != NULL;
}

void tutti_mpi_advance(void)
{
    if (tutti_mpi_is_busy())
        visit_locked(0);
}

/* A peer may need this rank's MPI to finish a send before it comes to the collective. A probe makes
 * no progress on MPI_COMM_SELF, or if it finds a message, so the tag varies. */
void tutti_mpi_progress(void)
{
    static TUTTI_MPI_LOCAL unsigned char tag;
    int has_message;
    tutti_mpi_advance();
    PMPI_Iprobe(MPI_ANY_SOURCE, tag++, MPI_COMM_WORLD, &has_message, MPI_STATUS_IGNORE);
}

static void await(struct tutti_mpi_served *served, const struct tutti_mpi_request *request)
{
    struct tutti_idle idle = { 0 };
    while (request ? !atomic_load_explicit(&request->is_done, memory_order_acquire) : served->first != NULL) {
        if (visit_locked(idle.pauses ? 0 : served->comm->host->spins))
            idle = (struct tutti_idle){ 0 };
        else
            tutti_idle_pause(&idle, &served->comm->team, 0);
    }
}

void tutti_mpi_await(struct tutti_mpi_request *request)
{
    await(request->served, request);
}

void tutti_mpi_await_all(struct tutti_mpi_served *served)
{
    if (!is_resuming)
        await(served, NULL);
}

/* ---- The pool ---- */

static int token_query(void *state, MPI_Status *status)
{
    return (void)state, (void)status, MPI_SUCCESS;
}

static int token_free(void *state)
{
    return (void)state, MPI_SUCCESS;
}

static int token_cancel(void *state, int is_complete)
{
    return (void)state, (void)is_complete, MPI_SUCCESS;
}

static ncclResult_t add_spare(void)
{
    if (!has_helper)
        TUTTI_TRY(tutti_thread_spawn("tutti-mpi", help, NULL));
    has_helper = true;
    struct tutti_mpi_request *request = calloc(1, sizeof *request);
    if (!request ||
        PMPI_Grequest_start(token_query, token_free, token_cancel, NULL, &request->token) != MPI_SUCCESS) {
        free(request);
        return TUTTI_FAIL_ERRNO(ENOMEM, "make a request");
    }
    struct tutti_mpi_request *_Atomic *bucket = &buckets[TUTTI_MPI_HASH(request->token, BUCKET_BITS)];
    request->next_in_bucket = *bucket;
    *bucket = spare = request;
    return ncclSuccess;
}

ncclResult_t tutti_mpi_request_create(struct tutti_mpi_request **request)
{
    pthread_mutex_lock(&mutex);
    ncclResult_t result = spare ? ncclSuccess : add_spare();
    if ((*request = spare)) {
        spare = spare->next;
        atomic_store_explicit(&tutti_mpi_live_requests, tutti_mpi_live_requests + 1, memory_order_relaxed);
    }
    pthread_mutex_unlock(&mutex);
    return result;
}

struct tutti_mpi_request *tutti_mpi_request_find(MPI_Request token)
{
    struct tutti_mpi_request *request = buckets[TUTTI_MPI_HASH(token, BUCKET_BITS)];
    while (request && request->token != token)
        request = request->next_in_bucket;
    return request;
}

void tutti_mpi_request_destroy(struct tutti_mpi_request *request)
{
    struct tutti_mpi_served *served = request->served;
    free(request->arrays);
    request->arrays = NULL, request->served = NULL, request->is_concluded = false;
    atomic_store_explicit(&request->is_done, false, memory_order_relaxed);
    pthread_mutex_lock(&mutex);
    request->next = spare;
    spare = request;
    atomic_store_explicit(&tutti_mpi_live_requests, tutti_mpi_live_requests - 1, memory_order_relaxed);
    pthread_mutex_unlock(&mutex);
    if (served)
        tutti_mpi_served_release(served);
}

/* Unless the program has left some unfinished. */
void tutti_mpi_requests_free(void)
{
    for (size_t i = 0; i < TUTTI_COUNT_OF(buckets) && !tutti_mpi_live_requests; i++) {
        for (struct tutti_mpi_request *request; (request = buckets[i]); free(request)) {
            buckets[i] = request->next_in_bucket;
            PMPI_Grequest_complete(request->token);
            PMPI_Request_free(&request->token);
            free(request->extents);
        }
        spare = NULL;
    }
}
