#include "link/idle.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SPINS = 256,          /* a few microseconds: about what a sleep and a wake would cost */
    UNTIMED_YIELDS = 8,   /* most waits on a shared core end within these, without reading the clock */
    YIELDS_TO_LISTEN = 4, /* between signing up and sleeping */
};
static const uint64_t AWAKE_NS = 2 * TUTTI_MS_NS, RATIONED_AWAKE_NS = 50 * TUTTI_US_NS;
static const uint64_t SLEEP_NS = 20 * TUTTI_MS_NS;

void tutti_doorbell_wake(struct tutti_team *team, uint32_t rings)
{
    if (atomic_fetch_and(&team->control->sleepers, ~rings) & rings) {
        atomic_fetch_add(&team->control->doorbell, 1);
        syscall(SYS_futex, &team->control->doorbell, FUTEX_WAKE_BITSET, INT_MAX, NULL, NULL, rings);
    }
}

/* Signs up on one call and sleeps on the next, so that the caller polls in between. */
static void doze(struct tutti_idle *idle, struct tutti_team *team, uint32_t rings)
{
    struct tutti_team_control *control = team->control;
    if (!idle->listening) {
        idle->doorbell = atomic_load(&control->doorbell);
        atomic_fetch_or(&control->sleepers, rings);
        idle->listening = true;
        for (int i = 0; i < YIELDS_TO_LISTEN; i++)
            sched_yield();
        return;
    }
    uint64_t end_ns = idle->waited.ticked_ns + SLEEP_NS;
    struct timespec end = tutti_timespec_of(end_ns);
    syscall(SYS_futex, &control->doorbell, FUTEX_WAIT_BITSET, idle->doorbell, &end, NULL, rings);
    idle->listening = atomic_load(&control->doorbell) == idle->doorbell;
}

/* An examination looks at every rank, so large teams hold fewer. */
uint64_t tutti_idle_examination_ns(const struct tutti_team *team)
{
    return SLEEP_NS + (uint64_t)team->size * TUTTI_MS_NS / 2;
}

bool tutti_idle_pause(struct tutti_idle *idle, struct tutti_team *team, uint32_t rings)
{
    uint32_t spins = team->cores.crowded ? 0 : SPINS;
    if (idle->pauses < spins + UNTIMED_YIELDS) {
        if (idle->pauses++ < spins)
            tutti_cpu_relax();
        else
            sched_yield();
        return false;
    }
    if (tutti_team_is_interrupted(team))
        return true;
    if (team->while_waiting)
        team->while_waiting();

    uint64_t waited_ns = tutti_stopwatch_tick(&idle->waited);
    if (waited_ns - idle->examined_ns >= tutti_idle_examination_ns(team)) {
        idle->examined_ns = waited_ns;
        return true;
    }

    if (team->while_waiting || waited_ns < (team->cores.rationed ? RATIONED_AWAKE_NS : AWAKE_NS))
        sched_yield();
    else if (rings)
        doze(idle, team, rings);
    else /* No one doorbell will do, so it naps for a fraction of the wait's length. */
        usleep((useconds_t)(tutti_min(SLEEP_NS, waited_ns / 16) / TUTTI_US_NS));
    return false;
}

ncclResult_t tutti_idle_until(const struct tutti_awaited *awaited, bool (*ended)(void *), void *context)
{
    struct tutti_idle idle = { 0 };
    while (!ended(context))
        if (tutti_idle_pause(&idle, awaited->team, TUTTI_RING_FOR_COLLECTIVES))
            TUTTI_TRY(tutti_team_examine(awaited, idle.waited.ns, ended, context));
    return ncclSuccess;
}
