/* linger.h: when a short receive should keep a shared core, and not yield it.
 *
 * A switch costs as much as ten messages, so it pays to wait for a sender that is running on another core.
 * Two ranks that answer each other then go on at full speed for a whole time slice. To bring that about, one
 * of them may also wait for the other's turn to come. */
#ifndef TUTTI_EXEC_HOST_LINGER_H
#define TUTTI_EXEC_HOST_LINGER_H

#include "link/team.h"

/* A way of waiting that sits out twice as many turns after each loss. */
struct tutti_bet {
    unsigned turns_out, penalty;
};

/* For one sender. It starts as zeros. */
struct tutti_linger {
    struct tutti_bet on_running, on_turn;
    uint64_t exchanges; /* when the sender was last found off its core */
};

/* Polls `has_come` for as long as that is likely to pay, and returns its last answer. `exchanges` counts the
 * messages that have gone each way. */
bool tutti_linger(struct tutti_linger *linger, const struct tutti_team *team, int sender, uint64_t exchanges,
                  bool (*has_come)(void *), void *context);

#endif
