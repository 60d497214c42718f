/* A pipelined trip is cut into chunks, one copy by the GPU each, and those into pieces for the threads.
 * The threads set a bit in the mailbox's `copied` for each chunk that they have finished. On the way out they
 * first wait for the stream to count it in `landed`. */
#include "exec/cuda/pageable.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>

#include "base/thread.h"
#include "base/yield.h"

/* Each chunk costs the stream a wait. */
enum { MOST_CHUNKS = 8 };
static const size_t PIECE_BYTES = 256 * TUTTI_KIB, LEAST_CHUNK_BYTES = TUTTI_MIB;
static const uint64_t ALL_COPIED = UINT64_C(1) << MOST_CHUNKS;

struct order {
    struct tutti_pageable *pageable;
    struct tutti_pageable_trip trip;
    bool is_captured;
    struct order *next;
};

struct tutti_pageable {
    struct tutti_mailbox *mailbox, *gpu_mailbox;
    tutti_fold_fn copy;
    struct order *captured;
    size_t thread_count, most_threads;
    pthread_t threads[TUTTI_BUS_THREADS];
    atomic_bool is_abandoned;

    pthread_mutex_t mutex; /* for the rest */
    pthread_cond_t changed;
    struct tutti_pageable_trip trip;
    size_t drawn_bytes, copied_bytes, copied_chunk_bytes[MOST_CHUNKS];
    int copiers; /* at work */
    bool is_closing;
};

static size_t chunk_bytes_of(const struct tutti_pageable_trip *trip)
{
    return tutti_round_up(tutti_max(tutti_divide_up(trip->bytes, MOST_CHUNKS), LEAST_CHUNK_BYTES),
                          PIECE_BYTES);
}

static bool is_pipelined(const struct tutti_pageable_trip *trip)
{
    return trip->bytes >= TUTTI_PIPELINED_BYTES;
}

/* ---- When the stream gets there. All of these hold the mutex ---- */

/* Lets go of the mutex meanwhile. Waits until `landed` chunks have. */
static void copy_part(struct tutti_pageable *pageable, struct tutti_pageable_trip trip,
                      struct tutti_extent part, size_t landed)
{
    char *given = trip.given + part.offset_bytes, *pinned = trip.pinned + part.offset_bytes;
    pageable->copiers++;
    pthread_mutex_unlock(&pageable->mutex);
    for (uint64_t started_ns = tutti_now_ns(); pageable->mailbox->landed < landed && !pageable->is_abandoned;)
        tutti_poll_pause(tutti_now_ns() - started_ns);
    const void *from = trip.direction == TUTTI_INWARD ? given : pinned;
    void *to = trip.direction == TUTTI_INWARD ? pinned : given;
    if (!pageable->is_abandoned)
        pageable->copy(&(struct tutti_fold){ &from, &to, .bytes = part.bytes, .source_count = 1,
                                             .dest_count = 1, .streamed_dests = is_pipelined(&trip) });
    pthread_mutex_lock(&pageable->mutex);
    if (--pageable->copiers == 0 && pageable->is_abandoned)
        pthread_cond_broadcast(&pageable->changed);
}

static void copy_next_piece(struct tutti_pageable *pageable)
{
    struct tutti_pageable_trip trip = pageable->trip;
    struct tutti_extent piece = { pageable->drawn_bytes,
                                  tutti_min(PIECE_BYTES, trip.bytes - pageable->drawn_bytes) };
    size_t chunk_bytes = chunk_bytes_of(&trip), chunk = piece.offset_bytes / chunk_bytes;
    pageable->drawn_bytes += piece.bytes;
    copy_part(pageable, trip, piece, trip.direction == TUTTI_OUTWARD ? chunk + 1 : 0);

    uint64_t finished = (pageable->copied_bytes += piece.bytes) == trip.bytes ? ALL_COPIED : 0;
    if ((pageable->copied_chunk_bytes[chunk] += piece.bytes) ==
        tutti_min(chunk_bytes, trip.bytes - chunk * chunk_bytes))
        pageable->mailbox->copied |= finished | UINT64_C(1) << chunk;
}

static void start_pipeline(struct tutti_pageable *pageable, struct tutti_pageable_trip trip)
{
    pageable->trip = trip;
    pageable->drawn_bytes = pageable->copied_bytes = 0;
    memset(pageable->copied_chunk_bytes, 0, sizeof pageable->copied_chunk_bytes);
    pageable->mailbox->landed = 0;
    pageable->mailbox->copied = 0;
    pthread_cond_broadcast(&pageable->changed);
}

/* ---- Their callers ---- */

static void *run_copier(void *argument)
{
    struct tutti_pageable *pageable = argument;
    pthread_mutex_lock(&pageable->mutex);
    while (!pageable->is_closing) {
        if (pageable->drawn_bytes < pageable->trip.bytes)
            copy_next_piece(pageable);
        else
            pthread_cond_wait(&pageable->changed, &pageable->mutex);
    }
    pthread_mutex_unlock(&pageable->mutex);
    return NULL;
}

static void CUDA_CB run_order(void *argument)
{
    struct order *order = argument;
    struct tutti_pageable *pageable = order->pageable;
    pthread_mutex_lock(&pageable->mutex);
    if (is_pipelined(&order->trip))
        start_pipeline(pageable, order->trip);
    else
        copy_part(pageable, order->trip, (struct tutti_extent){ 0, order->trip.bytes }, 0);
    pthread_mutex_unlock(&pageable->mutex);
    if (!order->is_captured)
        free(order);
}

/* ---- Queueing ---- */

static ncclResult_t queue_order(struct tutti_pageable *pageable, const struct tutti_cuda_lane *lane,
                                struct tutti_pageable_trip trip)
{
    struct order *order = malloc(sizeof *order);
    if (!order)
        return TUTTI_FAIL_ERRNO(ENOMEM, "queue a copy");
    *order = (struct order){ pageable, trip, lane->is_captured, pageable->captured };
    ncclResult_t result = TUTTI_CU(cuLaunchHostFunc, lane->stream, run_order, order);
    if (result != ncclSuccess)
        free(order);
    else if (lane->is_captured)
        pageable->captured = order;
    return result;
}

static ncclResult_t queue_pipeline(struct tutti_pageable *pageable, struct tutti_cuda_lane *lane,
                                   struct tutti_pageable_trip trip)
{
    for (; pageable->thread_count < pageable->most_threads; pageable->thread_count++)
        TUTTI_TRY(tutti_thread_start(&pageable->threads[pageable->thread_count], "tutti-copier", run_copier,
                                     pageable));
    TUTTI_TRY(queue_order(pageable, lane, trip));

    struct tutti_mailbox *mailbox = pageable->gpu_mailbox;
    size_t chunk_bytes = chunk_bytes_of(&trip);
    for (size_t chunk = 0, offset = 0; offset < trip.bytes; chunk++, offset += chunk_bytes) {
        if (trip.direction == TUTTI_INWARD)
            tutti_cuda_lane_await(lane, &mailbox->copied, UINT64_C(1) << chunk);
        TUTTI_TRY(tutti_cuda_lane_flush(lane));
        TUTTI_TRY(tutti_cuda_lane_copy(lane, trip.direction, trip.pinned + offset, trip.device + offset,
                                       tutti_min(chunk_bytes, trip.bytes - offset)));
        if (trip.direction == TUTTI_OUTWARD)
            tutti_cuda_lane_write_flag(lane, &mailbox->landed, (uint32_t)chunk + 1);
    }
    if (trip.direction == TUTTI_OUTWARD)
        tutti_cuda_lane_await(lane, &mailbox->copied, ALL_COPIED);
    return tutti_cuda_lane_flush(lane);
}

ncclResult_t tutti_pageable_queue(struct tutti_pageable *pageable, struct tutti_cuda_lane *lane,
                                  struct tutti_pageable_trip trip)
{
    if (is_pipelined(&trip))
        return queue_pipeline(pageable, lane, trip);
    if (trip.direction == TUTTI_INWARD)
        TUTTI_TRY(queue_order(pageable, lane, trip));
    if (trip.device)
        TUTTI_TRY(tutti_cuda_lane_cross(lane, trip.direction == TUTTI_INWARD, trip.pinned, trip.device,
                                        trip.bytes));
    return trip.direction == TUTTI_OUTWARD ? queue_order(pageable, lane, trip) : ncclSuccess;
}

/* ---- Its life ---- */

ncclResult_t tutti_pageable_create(struct tutti_pageable **made, struct tutti_mailbox *mailbox,
                                   struct tutti_mailbox *gpu_mailbox, size_t most_threads, tutti_fold_fn copy)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0)
        most_threads = tutti_min(most_threads, (size_t)CPU_COUNT(&cpus));
    if (!(*made = malloc(sizeof **made)))
        return TUTTI_FAIL_ERRNO(ENOMEM, "create a GPU rank");
    **made = (struct tutti_pageable){ mailbox,
                                      gpu_mailbox,
                                      copy,
                                      .most_threads = tutti_min(most_threads, TUTTI_BUS_THREADS),
                                      .mutex = PTHREAD_MUTEX_INITIALIZER,
                                      .changed = PTHREAD_COND_INITIALIZER };
    return ncclSuccess;
}

void tutti_pageable_abandon(struct tutti_pageable *pageable)
{
    pthread_mutex_lock(&pageable->mutex);
    pageable->is_abandoned = true;
    while (pageable->copiers)
        pthread_cond_wait(&pageable->changed, &pageable->mutex);
    pthread_mutex_unlock(&pageable->mutex);
}

void tutti_pageable_destroy(struct tutti_pageable *pageable)
{
    pthread_mutex_lock(&pageable->mutex);
    pageable->is_abandoned = pageable->is_closing = true;
    pthread_cond_broadcast(&pageable->changed);
    pthread_mutex_unlock(&pageable->mutex);
    for (size_t i = 0; i < pageable->thread_count; i++)
        pthread_join(pageable->threads[i], NULL);
    for (struct order *order = pageable->captured, *next; order; order = next) {
        next = order->next;
        free(order);
    }
    free(pageable);
}
