/* bare.h: the least that ranks can do to hear from each other, as a floor for short calls. That is a cache
 * line's trip or, where ranks share cores, a context switch. It needs no library, since shmem_timer.c is also
 * built without Tutti. */
#ifndef TUTTI_BENCH_BARE_H
#define TUTTI_BENCH_BARE_H

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { BARE_MOST_RANKS = 1024, BARE_LINES = 1024 };

/* In memory that all ranks share, and that starts as zeros. Every word counts calls. */
struct bare_board {
    _Alignas(128) _Atomic uint32_t meetings[BARE_MOST_RANKS];
    struct {
        _Alignas(128) _Atomic uint32_t strokes;
    } pairs[BARE_MOST_RANKS / 2];
    struct {
        _Alignas(64) _Atomic uint32_t number;
    } lines[BARE_LINES];
};

struct bare_rank {
    struct bare_board *board;
    int rank, ranks;
    bool cores_shared;
    uint32_t meetings, strokes, lines;
};

/* It gives a shared core up after `spins` looks. */
static inline void bare_await(const struct bare_rank *self, _Atomic uint32_t *word, uint32_t count, int spins)
{
    while ((int32_t)(atomic_load_explicit(word, memory_order_acquire) - count) < 0) {
        if (self->cores_shared && spins-- <= 0)
            sched_yield();
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
}

/* Every rank hears from every other. */
static inline void bare_meet(struct bare_rank *self)
{
    atomic_store_explicit(&self->board->meetings[self->rank], ++self->meetings, memory_order_release);
    for (int rank = 0; rank < self->ranks; rank++)
        bare_await(self, &self->board->meetings[rank], self->meetings, 0);
}

/* One line goes there and back, between an even rank and the next. Those are on two cores, and play on while
 * both run. */
static inline void bare_ping_pong(struct bare_rank *self)
{
    enum { SPINS = 128 };
    _Atomic uint32_t *strokes = &self->board->pairs[self->rank / 2].strokes;
    self->strokes += 2;
    if (self->rank % 2) {
        bare_await(self, strokes, self->strokes - 1, SPINS);
        atomic_store_explicit(strokes, self->strokes, memory_order_release);
    } else if (self->rank + 1 < self->ranks) {
        atomic_store_explicit(strokes, self->strokes - 1, memory_order_release);
        bare_await(self, strokes, self->strokes, SPINS);
    }
}

/* The others read a line of rank 0's, which runs ahead of them. */
static inline void bare_stream(struct bare_rank *self)
{
    _Atomic uint32_t *number = &self->board->lines[++self->lines % BARE_LINES].number;
    if (self->rank == 0)
        atomic_store_explicit(number, self->lines, memory_order_release);
    else
        bare_await(self, number, self->lines, 0);
}

#endif
