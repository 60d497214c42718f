#include "link/idle.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/yield.h"
#include "link/history.h"
#include "link/presence.h"

enum {
    SPINS = 256,      /* a few microseconds: about what a sleep and a wake would cost */
    EARLY_YIELDS = 8, /* most waits on a shared core end within these */
};
static const uint64_t AWAKE_NS = 2 * TUTTI_MS_NS, RATIONED_AWAKE_NS = 50 * TUTTI_US_NS;
/* How long a rank may work on a long call before it has to wait: it fills and empties some MiB of staging. */
static const uint64_t TURN_NS = 500 * TUTTI_US_NS;
/* Between signing up and sleeping. */
static const uint64_t LISTEN_NS = TUTTI_US_NS;
/* How long a rank that is in a run of one-way calls naps, before it asks to be woken. */
static const uint64_t NAPPING_NS = 100 * TUTTI_US_NS;
static const uint64_t FIRST_SLEEP_NS = TUTTI_MS_NS, SLEEP_NS = 20 * TUTTI_MS_NS;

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
        tutti_spin_for(LISTEN_NS);
        return;
    }
    uint64_t end_ns = idle->waited.ticked_ns + tutti_min(FIRST_SLEEP_NS + idle->waited.ns, SLEEP_NS);
    struct timespec end = tutti_timespec_of(end_ns);
    syscall(SYS_futex, &control->doorbell, FUTEX_WAIT_BITSET, idle->doorbell, &end, NULL, rings);
    idle->listening = atomic_load(&control->doorbell) == idle->doorbell;
}

/* A sender that has to wake its readers for each call never gets ahead of them. It then never waits, so that
 * to a rank that yields it looks like a busy program, and that rank goes on sleeping. */
static bool is_in_one_way_run(const struct tutti_team *team)
{
    enum { RUN_CALLS = 3 };
    struct tutti_past_call latest, earlier;
    if (!tutti_history_recall(team, team->rank, 0, &latest))
        return false;
    struct tutti_shape shape = tutti_shape_of(latest.signature.kind);
    bool is_run = tutti_shape_has_root(shape) || tutti_shape_scans(shape);
    for (uint64_t back = 1; back < RUN_CALLS && is_run; back++)
        is_run = tutti_history_recall(team, team->rank, back, &earlier) &&
                 earlier.signature.kind == latest.signature.kind &&
                 earlier.signature.root == latest.signature.root;
    return is_run;
}

/* An examination looks at every rank, so large teams hold fewer. */
uint64_t tutti_idle_examination_ns(const struct tutti_team *team)
{
    return SLEEP_NS + (uint64_t)team->size * TUTTI_MS_NS / 2;
}

static bool pause_once(struct tutti_idle *idle, struct tutti_team *team, uint32_t rings)
{
    uint32_t spins = team->cores.crowded ? 0 : SPINS;
    uint64_t useful_ns = idle->is_in_long_call ? (uint64_t)team->cores.sharers * TURN_NS : 0;
    if (idle->pauses < spins + EARLY_YIELDS) {
        if (idle->pauses++ < spins) {
            tutti_cpu_relax();
            return false;
        }
        if (tutti_try_yield(useful_ns))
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

    bool stays_awake =
        team->while_waiting || waited_ns < (team->cores.rationed ? RATIONED_AWAKE_NS : AWAKE_NS);
    if (stays_awake && tutti_try_yield(useful_ns))
        return false;
    bool naps = stays_awake && waited_ns < NAPPING_NS && rings == TUTTI_RING_FOR_COLLECTIVES &&
                !idle->is_in_long_call && is_in_one_way_run(team);
    if (rings && !team->while_waiting && !naps)
        doze(idle, team, rings);
    else if (stays_awake)
        usleep(1);
    else /* no one doorbell will do */
        tutti_back_off(waited_ns, 0, SLEEP_NS);
    return false;
}

bool tutti_idle_pause(struct tutti_idle *idle, struct tutti_team *team, uint32_t rings)
{
    tutti_presence_show(team, false);
    bool is_overdue = pause_once(idle, team, rings);
    tutti_presence_show(team, true);
    return is_overdue;
}

ncclResult_t tutti_idle_until(const struct tutti_awaited *awaited, uint32_t rings, bool (*ended)(void *),
                              void *context)
{
    struct tutti_idle idle = { 0 };
    while (!ended(context))
        if (tutti_idle_pause(&idle, awaited->team, rings))
            TUTTI_TRY(tutti_team_examine(awaited, idle.waited.ns, ended, context));
    return ncclSuccess;
}
