/* progress.h: host operations never block inside; each is advanced until it is done. */
#ifndef TUTTI_EXEC_HOST_PROGRESS_H
#define TUTTI_EXEC_HOST_PROGRESS_H

#include "link/flight.h"
#include "link/idle.h"

enum tutti_progress {
    TUTTI_STUCK, /* nothing could be done */
    TUTTI_MOVED, /* something was, and now it has to wait */
    TUTTI_DONE,
    TUTTI_FAILED /* its team has failed, or it was aborted */
};

/* A stamp lies wherever its message ends or starts, so it is read where other data may have been.
 * Stamps are hashes of the team's secret: stale data passes for one with a chance of 2^-64.
 *
 * On a weakly ordered processor, two things have to hold:
 * - A reader sees the data. The writer stores it and then the stamp, with release. The reader loads the
 * stamp, with acquire, and then the data. Prefetches order nothing, and streamed stores are fenced by their
 * fold.
 * - A writer does not overwrite what is still being read. It first acquires something that each reader
 *   released after its reads: the reader's own stamp of a later round (exchange), its report (outbox and
 *   ring), or the message that brought the buffer back (baton). Release orders earlier loads too. */
static inline bool tutti_stamp_is(const void *place, uint64_t stamp)
{
    return atomic_load_explicit((const _Atomic uint64_t *)place, memory_order_acquire) == stamp;
}

/* Call with each poll of a stamp. The payload's first lines then arrive with it, instead of a trip later. */
static inline void tutti_poll_payload(const char *payload, size_t bytes)
{
    size_t polled_bytes = tutti_min(bytes & -TUTTI_LINE_BYTES, TUTTI_KIB);
    for (size_t offset = 0; offset < polled_bytes; offset += TUTTI_LINE_BYTES)
        __builtin_prefetch(payload + offset);
}

static inline void tutti_line_claim(const char *line)
{
#ifdef __x86_64__ /* where the builtin needs a flag that is not in the baseline */
    __asm__ volatile("prefetchw (%0)" : : "r"(line));
#else
    __builtin_prefetch(line, 1);
#endif
}

/* Call after posting a record in a ring. It takes the lines of a later one like it back from their last
 * readers, or else calls that follow each other would each wait for that. A longer record's copy overwrites
 * whole lines without fetching them, or bypasses the cache. */
static inline void tutti_ring_claim_ahead(const char *record, size_t bytes, size_t stamp_offset)
{
    size_t ahead_bytes = bytes > 4 * TUTTI_LINE_BYTES ? bytes : tutti_max(2 * bytes, 3 * TUTTI_LINE_BYTES);
    if (bytes > 2 * TUTTI_KIB + TUTTI_LINE_BYTES)
        tutti_line_claim(record + ahead_bytes + stamp_offset);
    else
        for (size_t offset = 0; offset < bytes; offset += TUTTI_LINE_BYTES)
            tutti_line_claim(record + ahead_bytes + offset);
}

static inline void tutti_stamp_post(void *place, uint64_t stamp)
{
    atomic_store_explicit((_Atomic uint64_t *)place, stamp, memory_order_release);
}

#endif
