#include "exec/host/stream.h"

#include <errno.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/process.h"
#include "base/thread.h"
#include "base/yield.h"

/* A stream's thread looks in at every tick, and sleeps after some in which nothing was pushed. Ticks cost
 * a core some microseconds each, so the ranks that share one share this rate too. */
enum { TICKS_BEFORE_SLEEP = 4 };
static const uint64_t TICK_NS = 200 * TUTTI_US_NS, LONGEST_TICK_NS = 2 * TUTTI_MS_NS;

/* Guarded by TUTTI_LOCK_STREAMS. */
struct host_stream {
    struct tutti_work *first, *last;
    bool is_running;            /* some thread is, and will come to what is pushed meanwhile */
    atomic_bool is_busy;        /* it has work, or is running. Read without the lock too */
    const void *_Atomic holder; /* stands for a thread. Written without the lock */
    bool is_closing;
    int ticks_left;
    uint64_t tick_ns;
    ncclResult_t failure;
    char message[TUTTI_MESSAGE_BYTES];
    pthread_cond_t pushed, emptied;
    pthread_t thread;
    uint64_t process; /* a forked child has the memory but not the thread */
    struct host_stream *next;
};

static struct host_stream *_Atomic streams;
/* The one of them that was last looked for, so that most calls find theirs without the lock. */
static const struct host_stream *_Atomic latest;
atomic_bool tutti_streams_have_left_work;
static _Thread_local __attribute__((tls_model("initial-exec"))) char this_thread;

bool tutti_stream_is_host(cudaStream_t stream)
{
    if (!atomic_load_explicit(&streams, memory_order_relaxed))
        return false;
    const struct host_stream *queue = atomic_load_explicit(&latest, memory_order_acquire);
    if (queue != (const struct host_stream *)stream) {
        tutti_lock(TUTTI_LOCK_STREAMS);
        for (queue = streams; queue && queue != (const struct host_stream *)stream;)
            queue = queue->next;
        atomic_store_explicit(&latest, queue, memory_order_release);
        tutti_unlock(TUTTI_LOCK_STREAMS);
    }
    return queue && queue->process == tutti_process_id();
}

static ncclResult_t check_stream(const char *function, cudaStream_t stream)
{
    if (!tutti_stream_is_host(stream))
        return TUTTI_FAIL(ncclInvalidArgument, "%s: stream %p is not from tutti_stream_create()", function,
                          (void *)stream);
    return ncclSuccess;
}

static bool is_unattended(const struct host_stream *queue)
{
    return queue->first && !queue->is_running;
}

/* A pusher sets `is_busy` before anyone looks for a holder, so one of the two sees the other. */
bool tutti_stream_hold(cudaStream_t stream)
{
    struct host_stream *queue = (struct host_stream *)stream;
    if (queue->is_busy ||
        !atomic_compare_exchange_strong(&queue->holder, &(const void *){ NULL }, &this_thread))
        return false;
    if (!queue->is_busy)
        return true;
    tutti_stream_release(stream);
    return false;
}

void tutti_stream_release(cudaStream_t stream)
{
    atomic_store_explicit(&((struct host_stream *)stream)->holder, NULL, memory_order_release);
}

struct tutti_work *tutti_stream_last(cudaStream_t stream)
{
    return ((struct host_stream *)stream)->last;
}

void tutti_stream_wake(cudaStream_t stream)
{
    pthread_cond_signal(&((struct host_stream *)stream)->pushed);
}

void tutti_stream_push(cudaStream_t stream, struct tutti_work *work, const struct tutti_cores *cores)
{
    struct host_stream *queue = (struct host_stream *)stream;
    struct tutti_work **place =
        queue->last && queue->holder != &this_thread ? &queue->last->next : &queue->first;
    work->next = *place;
    *place = work;
    if (!work->next)
        queue->last = work;
    if (!queue->is_busy)
        queue->is_busy = true;
    if (cores)
        queue->tick_ns = tutti_min(TICK_NS * (1 + (uint64_t)cores->sharers), LONGEST_TICK_NS);
    if (!cores || !queue->ticks_left)
        tutti_stream_wake(stream);
    else if (!queue->is_running)
        atomic_store_explicit(&tutti_streams_have_left_work, true, memory_order_relaxed);
    queue->ticks_left = TICKS_BEFORE_SLEEP;
}

static void wake_all_but(const struct host_stream *spared)
{
    atomic_store_explicit(&tutti_streams_have_left_work, false, memory_order_relaxed);
    for (struct host_stream *queue = streams; queue; queue = queue->next)
        if (queue != spared && is_unattended(queue) && queue->process == tutti_process_id())
            pthread_cond_signal(&queue->pushed);
}

void tutti_streams_wake_all(void)
{
    tutti_lock(TUTTI_LOCK_STREAMS);
    wake_all_but(NULL);
    tutti_unlock(TUTTI_LOCK_STREAMS);
}

/* Another thread than the stream's own stops at the first work that does not suit it. */
static void run_queue(struct host_stream *queue, bool is_own_thread)
{
    queue->is_running = true;
    for (; queue->holder; tutti_lock(TUTTI_LOCK_STREAMS)) {
        tutti_unlock(TUTTI_LOCK_STREAMS);
        tutti_yield();
    }
    for (struct tutti_work *work; (work = queue->first) && (is_own_thread || work->suits_any_thread);) {
        queue->first = work->next;
        if (!queue->first)
            queue->last = NULL;
        ncclResult_t result = work->run(work);
        if (result != ncclSuccess && queue->failure == ncclSuccess) {
            queue->failure = result;
            snprintf(queue->message, sizeof queue->message, "%s", tutti_error_last());
        }
    }
    queue->is_running = false;
    atomic_store_explicit(&queue->is_busy, queue->first != NULL, memory_order_release);
    pthread_cond_broadcast(queue->first ? &queue->pushed : &queue->emptied);
}

static void *serve(void *argument)
{
    struct host_stream *queue = argument;
    tutti_lock(TUTTI_LOCK_STREAMS);
    while (!queue->is_closing) {
        if (is_unattended(queue))
            run_queue(queue, true);
        else if (queue->ticks_left && --queue->ticks_left)
            tutti_lock_wait_for(TUTTI_LOCK_STREAMS, &queue->pushed, queue->tick_ns);
        else
            tutti_lock_wait(TUTTI_LOCK_STREAMS, &queue->pushed);
    }
    tutti_unlock(TUTTI_LOCK_STREAMS);
    return NULL;
}

ncclResult_t tutti_stream_create(cudaStream_t *stream)
{
    if (!stream)
        return TUTTI_FAIL(ncclInvalidArgument, "%s: stream is NULL", __func__);
    struct host_stream *queue = malloc(sizeof *queue);
    if (!queue)
        return TUTTI_FAIL_ERRNO(ENOMEM, "create a host stream");
    *queue = (struct host_stream){ .pushed = PTHREAD_COND_INITIALIZER,
                                   .emptied = PTHREAD_COND_INITIALIZER,
                                   .tick_ns = TICK_NS,
                                   .process = tutti_process_id() };
    ncclResult_t result = tutti_thread_start(&queue->thread, "tutti-stream", serve, queue);
    if (result != ncclSuccess) {
        free(queue);
        return result;
    }
    tutti_lock(TUTTI_LOCK_STREAMS);
    queue->next = streams;
    streams = queue;
    tutti_unlock(TUTTI_LOCK_STREAMS);
    *stream = (cudaStream_t)queue;
    return ncclSuccess;
}

struct callback {
    struct tutti_work work;
    void (*function)(void *);
    void *argument;
};

static ncclResult_t run_callback(struct tutti_work *work)
{
    struct callback *callback = (struct callback *)work;
    tutti_unlock(TUTTI_LOCK_STREAMS);
    callback->function(callback->argument);
    free(callback);
    tutti_lock(TUTTI_LOCK_STREAMS);
    return ncclSuccess;
}

ncclResult_t tutti_stream_call(cudaStream_t stream, void (*function)(void *), void *argument)
{
    TUTTI_TRY(check_stream(__func__, stream));
    if (!function)
        return TUTTI_FAIL(ncclInvalidArgument, "%s: function is NULL", __func__);
    struct callback *callback = malloc(sizeof *callback);
    if (!callback)
        return TUTTI_FAIL_ERRNO(ENOMEM, "queue a function on a host stream");
    *callback = (struct callback){ .work.run = run_callback, .function = function, .argument = argument };
    tutti_lock(TUTTI_LOCK_STREAMS);
    tutti_stream_push(stream, &callback->work, NULL);
    tutti_unlock(TUTTI_LOCK_STREAMS);
    return ncclSuccess;
}

static ncclResult_t take_result(struct host_stream *queue, bool waits)
{
    tutti_lock(TUTTI_LOCK_STREAMS);
    wake_all_but(waits ? queue : NULL);
    if (waits && is_unattended(queue))
        run_queue(queue, false);
    while (waits && queue->is_busy)
        tutti_lock_wait(TUTTI_LOCK_STREAMS, &queue->emptied);
    ncclResult_t result = queue->is_busy ? ncclInProgress : queue->failure;
    if (!queue->is_busy && result != ncclSuccess) {
        tutti_error_set(queue->message);
        queue->failure = ncclSuccess;
    }
    tutti_unlock(TUTTI_LOCK_STREAMS);
    return result;
}

ncclResult_t tutti_stream_synchronize(cudaStream_t stream)
{
    TUTTI_TRY(check_stream(__func__, stream));
    return take_result((struct host_stream *)stream, true);
}

ncclResult_t tutti_stream_query(cudaStream_t stream)
{
    TUTTI_TRY(check_stream(__func__, stream));
    return take_result((struct host_stream *)stream, false);
}

ncclResult_t tutti_stream_destroy(cudaStream_t stream)
{
    TUTTI_TRY(check_stream(__func__, stream));
    struct host_stream *queue = (struct host_stream *)stream;
    ncclResult_t result = take_result(queue, true);

    tutti_lock(TUTTI_LOCK_STREAMS);
    if (streams == queue)
        streams = queue->next;
    for (struct host_stream *before = streams; before; before = before->next)
        if (before->next == queue)
            before->next = queue->next;
    latest = NULL;
    queue->is_closing = true;
    pthread_cond_signal(&queue->pushed);
    tutti_unlock(TUTTI_LOCK_STREAMS);

    pthread_join(queue->thread, NULL);
    pthread_cond_destroy(&queue->pushed);
    pthread_cond_destroy(&queue->emptied);
    free(queue);
    return result;
}
