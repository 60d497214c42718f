/* wire_parts.h: what the files that make up a wire share. Their functions need its mutex held. */
#ifndef TUTTI_LINK_WIRE_PARTS_H
#define TUTTI_LINK_WIRE_PARTS_H

#include <pthread.h>

#include "link/wire.h"

/* A request's text is the card of the endpoint that awaits the freight. A farewell's tag counts the letters
 * that came before it, and its label the freight. A bundle has letters of data, each with its envelope. */
enum tutti_letter_purpose {
    TUTTI_LETTER_DATA,
    TUTTI_LETTER_BUNDLE,
    TUTTI_LETTER_REQUEST,
    TUTTI_LETTER_FAREWELL,
    TUTTI_LETTER_FAREWELL_HEARD
};
/* What a parcel waits for. */
enum tutti_parcel_step {
    TUTTI_TO_POST_LETTER,
    TUTTI_TO_POST_BUNDLE,
    TUTTI_TO_POST_REQUEST,
    TUTTI_TO_START_FREIGHT,
    TUTTI_FOR_LETTER,
    TUTTI_FOR_COMPLETION
};

/* Farewells and their answers do not count. */
struct tutti_tally {
    uint64_t letters, freight;
};

struct tutti_correspondent {
    bool is_known, takes_freight, has_left, is_owed_answer, is_told, has_answered;
    struct tutti_tally sent, received, due; /* the last as its farewell has announced */
    uint64_t answerable_ns;
    int copies;                                   /* for it, that have yet to be posted */
    struct tutti_parcel *bundle;                  /* one of those, which is being filled */
    struct tutti_parcel *waiting;                 /* for a letter of its */
    struct tutti_kept_letter *early, *last_early; /* that came before their parcels were started */
};

struct tutti_wire {
    struct tutti_drawer drawer;
    pthread_mutex_t mutex;
    struct tutti_wire_owner owner;
    struct tutti_endpoint *freight; /* the endpoint for long parcels, or NULL */
    int freight_error;              /* why it could not be opened */
    struct tutti_endpoint_card freight_card;
    uint64_t freight_due_ns; /* for its next poll */
    /* Those that the endpoint had no room for, and that are the endpoint's. */
    struct tutti_parcel *stalled, *moving;
    struct tutti_parcel *bundles; /* that are being filled */
    int answers_owed;
    atomic_int holders;
    struct tutti_correspondent peers[];
};

static inline void tutti_parcels_push(struct tutti_parcel **list, struct tutti_parcel *parcel)
{
    while (*list)
        list = &(*list)->next;
    parcel->next = NULL;
    *list = parcel;
}

static inline bool tutti_parcels_remove(struct tutti_parcel **link, const struct tutti_parcel *parcel)
{
    while (*link && *link != parcel)
        link = &(*link)->next;
    if (!*link)
        return false;
    *link = parcel->next;
    return true;
}

static inline bool tutti_wire_is_halted(const struct tutti_wire *wire)
{
    return !wire->drawer.post;
}

/* ---- wire.c ---- */

/* An empty parcel for the wire to send and free, or NULL. */
struct tutti_parcel *tutti_wire_make_copy(struct tutti_wire *wire, int peer, size_t room_bytes,
                                          enum tutti_parcel_step step);
void tutti_wire_finish(struct tutti_wire *wire, struct tutti_parcel *parcel);
/* Returns whether the endpoint has taken the letter. */
bool tutti_wire_post(struct tutti_wire *wire, int peer, struct tutti_envelope envelope, const void *text,
                     atomic_bool *has_gone);
/* Takes the stalled parcels, or the bundles, as far as they can go. */
void tutti_wire_advance_all(struct tutti_wire *wire, struct tutti_parcel **list);
/* Gives a letter to its parcel, or keeps it until that is started. */
void tutti_wire_deliver(struct tutti_wire *wire, const struct tutti_envelope *envelope, const char *text);
bool tutti_wire_poll_locked(struct tutti_wire *wire);

/* ---- freight.c ---- */

/* Returns whether the endpoint has taken it. A connection opens with the first to a peer. */
bool tutti_freight_start(struct tutti_wire *wire, struct tutti_parcel *parcel);
void tutti_freight_hear_request(struct tutti_wire *wire, const struct tutti_envelope *envelope,
                                const char *text);
bool tutti_freight_poll(struct tutti_wire *wire);

/* ---- bundle.c ---- */

/* Returns false if it has to go alone. */
bool tutti_bundle_add(struct tutti_wire *wire, struct tutti_parcel *parcel);
void tutti_bundle_open(struct tutti_wire *wire, int sender, const char *text, size_t bytes);

/* ---- farewell.c ---- */

void tutti_farewell_hear(struct tutti_wire *wire, const struct tutti_envelope *envelope, const char *text);
void tutti_farewells_answer(struct tutti_wire *wire);

#endif
