/* remote.h: one rank's links to the ranks on other machines: a wire for data, and a watch over them. */
#ifndef TUTTI_LINK_REMOTE_H
#define TUTTI_LINK_REMOTE_H

#include "link/agent.h"
#include "link/team.h"
#include "link/wire.h"

struct tutti_contact {
    struct tutti_address agent;
    struct tutti_postal_address post;
};

struct tutti_remote_peer {
    /* Messages from it that this rank has received, and the other way round as far as is known. */
    _Atomic uint64_t received, delivered;
    /* The latest collective in which this rank has sent to it without hearing from it. */
    _Atomic uint64_t owed_calls;

    /* When the network's trouble with it was first and last seen, with no long break between. */
    _Atomic uint64_t troubled_since_ns, troubled_ns;

    /* watch.c's. */
    atomic_bool is_wanted, has_destroyed;
    _Atomic uint8_t state; /* as it has said itself */
    bool is_asked;
    uint8_t verdict, misses;
    uint64_t asked_ns, verdict_ns, missed_ns;
};

struct tutti_remote {
    struct tutti_service service;
    struct tutti_team *team;
    const struct tutti_network *network;
    struct tutti_wire *wire;
    struct tutti_wire *meetings;     /* for circles, which outlast the first wire's halt */
    struct tutti_contact *contacts;  /* by rank */
    struct tutti_remote_peer *peers; /* by rank */
    _Atomic uint64_t settled_calls;  /* every rank is known to have made this many */
    _Atomic uint64_t ended_meetings, highest_ended_meeting; /* circle.c's */

    _Atomic uint32_t parting_state; /* while it vacates its seat, what that said before; or else 0 */
    atomic_bool is_ready, any_wanted, has_departed;
    bool is_watching, has_told;
    int questions; /* under way */
    struct tutti_remote *next;
};

/* Every rank calls one of these two, once all have joined. tutti_remote_close() is due if `team->remote` is
 * set. */
ncclResult_t tutti_remote_open(struct tutti_team *team);
/* Takes the post and the contacts from the team's lineage. No rank may use it until another gather has ended.
 */
ncclResult_t tutti_remote_inherit(struct tutti_team *team);
/* Says farewell on the wire for data, and halts it. Any thread may call, more than once. */
void tutti_remote_stop(struct tutti_remote *remote);
/* Gives the seat its last state, and then does the same for both wires. */
void tutti_remote_vacate(struct tutti_remote *remote, enum tutti_seat_state state);
/* The seat's, as other machines may see it. They would stop waiting for what is still on its way, so the last
 * shows only after the farewells. */
enum tutti_seat_state tutti_remote_state(const struct tutti_remote *remote);
/* Of a rank that has vacated its seat. */
void tutti_remote_close(struct tutti_remote *remote);

/* The same on all ranks, which have one network. */
static inline bool tutti_remote_runs_on_sockets(const struct tutti_remote *remote)
{
    return remote->contacts[remote->team->rank].post.card.runs_on_sockets;
}

/* Of this rank's latest collective: it has sent to a peer without hearing from it, or has heard from all. */
void tutti_remote_note_owed(struct tutti_remote *remote, int peer);
void tutti_remote_note_settled(struct tutti_remote *remote);
/* Whether that call has to begin with a barrier. Ranks that only send could otherwise get so far ahead that
 * their histories no longer showed where a peer disagreed. All ranks that agree get the same answer. */
bool tutti_remote_must_settle(const struct tutti_remote *remote);

/* Whether the network has failed a parcel whose peer is still there, and if so how. */
bool tutti_remote_explain_trouble(const struct tutti_awaited *awaited, struct tutti_wire *wire,
                                  const struct tutti_parcel *parcel, uint64_t waited_ns,
                                  char text[TUTTI_MESSAGE_BYTES]);
/* As tutti_team_require(), for the peer of a parcel that is not done, and also fails if the network has. */
ncclResult_t tutti_remote_require(const struct tutti_awaited *awaited, const struct tutti_parcel *parcel,
                                  uint64_t waited_ns, bool (*ended)(void *), void *context);
/* The same for one of several parcels, which may arrive without ending the wait. Says whether that has ended.
 */
ncclResult_t tutti_remote_require_one(const struct tutti_awaited *awaited, const struct tutti_parcel *parcel,
                                      uint64_t waited_ns, bool (*ended)(void *), void *context,
                                      bool *has_ended);

#endif
