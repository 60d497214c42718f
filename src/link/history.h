/* history.h: reading the calls that ranks have announced. */
#ifndef TUTTI_LINK_HISTORY_H
#define TUTTI_LINK_HISTORY_H

#include "link/team.h"

/* How many collectives a rank has announced. */
uint64_t tutti_history_length(const struct tutti_team *team, int rank);
/* The latest of them, if there is one, or the first of a run of empty ones that it ends. */
struct tutti_signature tutti_history_latest(const struct tutti_team *team, int rank);

struct tutti_past_call {
    uint64_t number, stamp;
    struct tutti_signature signature;
};

/* The entry that is `back` before the latest, of a rank on this machine. Returns whether it is still there.
 */
bool tutti_history_recall(const struct tutti_team *team, int rank, uint64_t back,
                          struct tutti_past_call *call);
/* Whether two ranks on this machine have announced different calls at one position, and if so which. */
bool tutti_history_differs(const struct tutti_team *team, int one, int other, char text[TUTTI_MESSAGE_BYTES]);

/* A rank's seat, or a copy of all of it. */
struct tutti_witness {
    const struct tutti_seat *seat;
    uint64_t origin;
    int rank;
};

/* Fails the team if the peer has announced a different call than this rank at the same position. */
ncclResult_t tutti_history_compare(struct tutti_team *team, struct tutti_witness peer);
/* These keep what the first two give of a remote rank up to date. */
void tutti_history_copy_latest(const struct tutti_team *team, struct tutti_witness remote);
void tutti_history_raise_length(const struct tutti_team *team, int rank, uint64_t length);

#endif
