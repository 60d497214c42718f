#include "exec/host/linger.h"

#include "link/idle.h"
#include "link/presence.h"

/* About as long as a switch takes. */
enum { SWITCH_SPINS = 128 };
/* At most, for each switch that a lost bet has cost. */
enum { TURNS_OUT = 16 };

/* It counts as lost until it is reset. */
static bool place(struct tutti_bet *bet, unsigned switches)
{
    if (bet->turns_out) {
        bet->turns_out--;
        return false;
    }
    bet->turns_out = bet->penalty = tutti_min(2 * bet->penalty + 1, TURNS_OUT * switches);
    return true;
}

static bool await_runner(struct tutti_linger *linger, const struct tutti_team *team, int sender,
                         bool (*has_come)(void *), void *context)
{
    if (!place(&linger->on_running, 1))
        return false;
    for (int spins = 0; spins < SWITCH_SPINS; spins++, tutti_cpu_relax()) {
        bool runs = tutti_presence_of(team, sender).runs, came = has_come(context);
        if (came || !runs) {
            linger->on_running = (struct tutti_bet){ 0 };
            return came;
        }
    }
    return false;
}

/* This costs a switch for each rank on the core, and each exchange that follows without one saves one. */
static bool await_turn(struct tutti_linger *linger, const struct tutti_team *team, uint64_t exchanges,
                       bool (*has_come)(void *), void *context)
{
    unsigned switches = 1 + (unsigned)team->cores.sharers;
    uint64_t run = exchanges - linger->exchanges;
    linger->exchanges = exchanges;
    if (run > switches)
        linger->on_turn = (struct tutti_bet){ 0 };
    if (!run || !place(&linger->on_turn, switches))
        return false;
    for (unsigned spins = 0; spins < switches * SWITCH_SPINS; spins++, tutti_cpu_relax())
        if (has_come(context))
            return true;
    return false;
}

bool tutti_linger(struct tutti_linger *linger, const struct tutti_team *team, int sender, uint64_t exchanges,
                  bool (*has_come)(void *), void *context)
{
    struct tutti_presence presence = tutti_presence_of(team, sender);
    int own_core = sched_getcpu();
    if (presence.runs)
        return presence.core != own_core && await_runner(linger, team, sender, has_come, context);
    /* Only lower cores wait for higher ones, so no two wait for each other. */
    return presence.core > own_core && await_turn(linger, team, exchanges, has_come, context);
}
