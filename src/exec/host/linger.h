/* linger.h: when a wait should keep a shared core, and not yield it.
 *
 * A switch costs as much as ten messages. So each of these polls for as long as that is likely to pay, and
 * returns whether the wait has ended. */
#ifndef TUTTI_EXEC_HOST_LINGER_H
#define TUTTI_EXEC_HOST_LINGER_H

#include "link/team.h"

struct tutti_poll {
    bool (*has_come)(void *context);
    void *context;
};

/* A way of waiting that sits out twice as many turns after each loss. It starts as zeros. */
struct tutti_bet {
    unsigned turns_out, penalty;
};

/* For up to the time of that many switches. */
bool tutti_linger(struct tutti_bet *bet, unsigned switches, struct tutti_poll poll);

/* ---- Receives ---- */

/* For one sender. It starts as zeros. */
struct tutti_sender_bets {
    struct tutti_bet on_running, on_turn;
    uint64_t exchanges; /* when the sender was last found off its core */
};

/* While the sender runs on another core. Two ranks that answer each other then go on at full speed for a
 * whole time slice, and to bring that about, one of them may also wait for the other's turn. `exchanges`
 * counts the messages that have gone each way. */
bool tutti_linger_for_sender(struct tutti_sender_bets *bets, const struct tutti_team *team, int sender,
                             uint64_t exchanges, struct tutti_poll poll);

/* ---- Collectives ---- */

/* What the ranks on one core are waiting for. */
struct tutti_core_roll {
    _Alignas(TUTTI_APART_BYTES) _Atomic uint64_t stamp;
    atomic_int ranks;
};

enum { TUTTI_CORE_ROLLS = 256 };

/* A rank's. It starts as zeros, but for `rolls`, which the ranks share. */
struct tutti_roll_call {
    struct tutti_core_roll *rolls;
    uint64_t stamp; /* that it last signed for */
    struct tutti_bet bet;
};

/* For a wait that all ranks make, and know by its `stamp`. The last on a core to come to it has nobody to
 * yield to. If it stays, it also goes on to post for the next call, which saves the core a switch for every
 * call. */
bool tutti_linger_if_last(struct tutti_roll_call *call, const struct tutti_team *team, uint64_t stamp,
                          struct tutti_poll poll);

#endif
