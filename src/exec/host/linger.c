#include "exec/host/linger.h"

#include "link/idle.h"
#include "link/presence.h"

static const uint64_t SWITCH_NS = 3 * TUTTI_US_NS;
/* At most, for each switch that a lost bet has cost. */
enum { TURNS_OUT = 16 };

static bool sits_out(struct tutti_bet *bet)
{
    bool does = bet->turns_out;
    bet->turns_out -= does;
    return does;
}

static void lose(struct tutti_bet *bet, unsigned earlier_penalty, unsigned switches)
{
    bet->turns_out = bet->penalty = tutti_min(2 * earlier_penalty + 1, TURNS_OUT * switches);
}

/* Reading the clock takes longer than a poll. */
static bool poll_for(unsigned switches, struct tutti_poll poll)
{
    enum { POLLS_PER_READING = 8 };
    for (uint64_t started_ns = 0;;) {
        for (int i = 0; i < POLLS_PER_READING; i++, tutti_cpu_relax())
            if (poll.has_come(poll.context))
                return true;
        uint64_t now_ns = tutti_now_ns();
        started_ns = started_ns ? started_ns : now_ns;
        if (now_ns - started_ns > switches * SWITCH_NS)
            return false;
    }
}

bool tutti_linger(struct tutti_bet *bet, unsigned switches, struct tutti_poll poll)
{
    if (sits_out(bet))
        return false;
    /* A poll that ends its call hands the bet on to the next, which another thread may run. */
    unsigned penalty = bet->penalty;
    bet->penalty = 0;
    if (poll_for(switches, poll))
        return true;
    lose(bet, penalty, switches);
    return false;
}

/* In which each rank on a core has its turn. */
static unsigned switches_in_a_round(const struct tutti_team *team)
{
    return 1 + (unsigned)team->cores.sharers;
}

/* ---- Receives ---- */

struct watch {
    const struct tutti_team *team;
    int sender;
    struct tutti_poll poll;
    bool has_come;
};

static bool has_sent_or_stopped(void *context)
{
    struct watch *watch = context;
    bool runs = tutti_presence_of(watch->team, watch->sender).runs;
    return (watch->has_come = watch->poll.has_come(watch->poll.context)) || !runs;
}

/* This counts as lost, until more exchanges have followed without a switch than it has cost. */
static bool await_turn(struct tutti_sender_bets *bets, unsigned switches, uint64_t exchanges,
                       struct tutti_poll poll)
{
    uint64_t run = exchanges - bets->exchanges;
    bets->exchanges = exchanges;
    if (run > switches)
        bets->on_turn = (struct tutti_bet){ 0 };
    if (!run || sits_out(&bets->on_turn))
        return false;
    lose(&bets->on_turn, bets->on_turn.penalty, switches);
    return poll_for(switches, poll);
}

bool tutti_linger_for_sender(struct tutti_sender_bets *bets, const struct tutti_team *team, int sender,
                             uint64_t exchanges, struct tutti_poll poll)
{
    struct tutti_presence presence = tutti_presence_of(team, sender);
    int own_core = sched_getcpu();
    /* Only lower cores wait for the turns of higher ones, so no two wait for each other. */
    if (!presence.runs)
        return presence.core > own_core && await_turn(bets, switches_in_a_round(team), exchanges, poll);
    struct watch watch = { team, sender, poll, false };
    return presence.core != own_core &&
           tutti_linger(&bets->on_running, 1, (struct tutti_poll){ has_sent_or_stopped, &watch }) &&
           watch.has_come;
}

/* ---- Collectives ---- */

/* Returns how many ranks on this core have. They run one at a time, so plain stores do. */
static int sign(struct tutti_roll_call *call, uint64_t stamp)
{
    struct tutti_core_roll *roll = &call->rolls[(unsigned)sched_getcpu() % TUTTI_CORE_ROLLS];
    int ranks = (roll->stamp == stamp ? roll->ranks : 0) + (call->stamp != stamp);
    call->stamp = stamp;
    atomic_store_explicit(&roll->stamp, stamp, memory_order_relaxed);
    atomic_store_explicit(&roll->ranks, ranks, memory_order_relaxed);
    return ranks;
}

bool tutti_linger_if_last(struct tutti_roll_call *call, const struct tutti_team *team, uint64_t stamp,
                          struct tutti_poll poll)
{
    return sign(call, stamp) > team->cores.sharers &&
           tutti_linger(&call->bet, switches_in_a_round(team), poll);
}
