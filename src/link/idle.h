/* idle.h: what a rank does between polls: spin, then yield, then sleep on the team's doorbell. */
#ifndef TUTTI_LINK_IDLE_H
#define TUTTI_LINK_IDLE_H

#include "link/team.h"

/* The length of a wait, less the time for which this process was stopped: a job that is suspended and
 * resumed has no late rank. It starts as zeros, and counts at most a quarter of a second for each tick. */
struct tutti_stopwatch {
    uint64_t ns, ticked_ns;
};

static inline uint64_t tutti_stopwatch_tick(struct tutti_stopwatch *watch)
{
    uint64_t now_ns = tutti_now_ns();
    watch->ns += watch->ticked_ns ? tutti_min(now_ns - watch->ticked_ns, 250 * TUTTI_MS_NS) : 0;
    watch->ticked_ns = now_ns;
    return watch->ns;
}

/* One wait. Zero it at the start and whenever there is progress. */
struct tutti_idle {
    uint32_t pauses;
    uint32_t doorbell; /* its value when this wait last asked to be woken */
    bool listening;
    bool is_in_long_call; /* so the other ranks have work to do between their yields */
    struct tutti_stopwatch waited;
    uint64_t examined_ns;
};

static inline void tutti_cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static inline void tutti_spin_for(uint64_t ns)
{
    for (uint64_t end_ns = tutti_now_ns() + ns; tutti_now_ns() < end_ns;)
        tutti_cpu_relax();
}

/* What a sleeper listens for, as bits: collectives, or the sends and receives of one rank in 31. */
enum { TUTTI_RING_FOR_COLLECTIVES = 1 };
#define TUTTI_RING_FOR_ALL UINT32_MAX

static inline uint32_t tutti_ring_for_rank(int rank)
{
    return UINT32_C(2) << (unsigned)rank % 31;
}

/* Call after a poll that found nothing, then poll again. Returns whether it is time for
 * tutti_team_examine(). `rings` is 0 if what ends the wait may not ring this team's doorbell. */
bool tutti_idle_pause(struct tutti_idle *idle, struct tutti_team *team, uint32_t rings);

/* The time between examinations. */
uint64_t tutti_idle_examination_ns(const struct tutti_team *team);

/* Polls `ended` until it is true or tutti_team_examine() fails. */
ncclResult_t tutti_idle_until(const struct tutti_awaited *awaited, uint32_t rings, bool (*ended)(void *),
                              void *context);

void tutti_doorbell_wake(struct tutti_team *team, uint32_t rings);

/* Call after stores that a peer may be waiting for, and before any wait or long work.
 *
 * No fence orders that store before this load, since it would stall every send. Instead a sleeper
 * polls for a while after it has signed up, longer than a store takes to become visible, and sleeps
 * for at most a millisecond longer than it has waited: a missed ring can cost time but cannot hang. */
static inline void tutti_doorbell_ring(struct tutti_team *team, uint32_t rings)
{
    if (TUTTI_UNLIKELY(atomic_load_explicit(&team->control->sleepers, memory_order_relaxed) & rings))
        tutti_doorbell_wake(team, rings);
}

#endif
