/* ring.h: placing records in a ring of bytes with one writer at a time.
 *
 * The writer and its readers each keep a 64-bit cursor, and move it by the same claims. */
#ifndef TUTTI_PLAN_RING_H
#define TUTTI_PLAN_RING_H

#include <stdbool.h>

#include "base/util.h"

/* A record takes at most a quarter of the ring, and a reader reports once in every eighth. With the
 * quarter that a record may skip, a writer therefore never waits for a reader that has caught up. */
enum { TUTTI_RING_RECORD_SHARE = 4, TUTTI_RING_REPORT_SHARE = 8 };

/* Where the record after `cursor` starts. `capacity` is a power of two, and `bytes` is a power of two or
 * whole cache lines. A record never straddles a line that it need not, nor the end of the ring. */
static inline uint64_t tutti_ring_place(uint64_t cursor, size_t bytes, size_t capacity)
{
    uint64_t alignment = tutti_min(bytes, TUTTI_LINE_BYTES);
    uint64_t start = (cursor + alignment - 1) & ~(alignment - 1);
    uint64_t lap_end = (start | (capacity - 1)) + 1;
    return bytes <= lap_end - start ? start : lap_end;
}

/* The room that `bytes` take in a ring or a bank. */
static inline size_t tutti_ring_record_bytes(size_t bytes)
{
    return bytes <= 16 ? 16 : bytes <= 32 ? 32 : tutti_round_up(bytes, TUTTI_LINE_BYTES);
}

static inline bool tutti_ring_report_is_due(uint64_t cursor, uint64_t reported, size_t capacity)
{
    return cursor - reported >= capacity / TUTTI_RING_REPORT_SHARE;
}

#endif
