/* flight.h: a rank's latest sends and receives, and the calls that it is stuck in, for reports. */
#ifndef TUTTI_LINK_FLIGHT_H
#define TUTTI_LINK_FLIGHT_H

#include "link/team.h"

/* How far a call has come. A step is a fragment of a message, or a round of a collective. */
struct tutti_flight_state {
    struct tutti_signature call;
    uint64_t
        number; /* among the collectives, or the sends to its peer, or the receives from it; 0 if unknown */
    int peer;   /* whom it waits for, or -1 if that is not one rank */
    uint64_t posted; /* all its steps; 0 if they are not counted */
    uint64_t moved;  /* that this rank has sent or received */
    uint64_t done;   /* that both ends have finished with */
};

/* Publishes a call that is in a long wait. `*flight` is NULL at first, and stays so if there is no room. */
void tutti_flight_post(struct tutti_team *team, struct tutti_flight **flight,
                       struct tutti_flight_state state);
void tutti_flight_end(struct tutti_flight **flight);

/* Gives lines on a rank of this machine: up to `calls` of its latest collectives, as many transfers, and all
 * that is in flight. */
void tutti_flight_tell(const struct tutti_team *team, int rank, int calls,
                       void (*tell)(const char *line, void *context), void *context);

#endif
