/* lateness.h: following a long wait from rank to rank, to the one that holds the others up. */
#ifndef TUTTI_LINK_LATENESS_H
#define TUTTI_LINK_LATENESS_H

#include "link/team.h"

/* A wait of this length gets a warning. */
#define TUTTI_LATE_NS (60 * TUTTI_SECOND_NS)

/* A wait shows in every enrolled team that its thread last called. Withdrawing any other does nothing. */
void tutti_lateness_enrol(struct tutti_team *team);
void tutti_lateness_withdraw(struct tutti_team *team);

/* Says, for a short while, that this rank waits for `late`. */
void tutti_lateness_publish(const struct tutti_awaited *awaited, int late);
/* Takes that back, if it was said of this call. */
void tutti_lateness_retract(const struct tutti_team *team, struct tutti_signature call);

/* The rank that one has lately said it waits for, or one of these. Elsewhere is on another communicator. */
enum { TUTTI_WAITS_ELSEWHERE = -1, TUTTI_WAITS_NOWHERE = -2 };
int tutti_lateness_awaited(const struct tutti_team *team, int rank);

/* Only once, and not before TUTTI_LATE_NS. */
void tutti_lateness_warn(const struct tutti_awaited *awaited, int late, uint64_t waited_ns,
                         atomic_bool *has_warned);
/* Of a wait that has outlasted the named timeout. Returns the rank to blame, or -1 if ranks wait for each
 * other. */
int tutti_lateness_explain_timeout(const struct tutti_awaited *awaited, int late, uint64_t waited_ns,
                                   const char *timeout_name, char text[TUTTI_MESSAGE_BYTES]);

/* Fails the team for a call that has run out of a timeout of its own. It names all ranks that have yet to
 * make a collective, and asking those on other machines can take a second. */
void tutti_lateness_expire(struct tutti_team *team, struct tutti_signature call, uint64_t waited_ns);

#endif
