/* post.h: the endpoint through which a rank's letters pass. Any thread may call.
 *
 * A communicator shares it with all that are split from it, so those need no endpoint or connection of their
 * own for short messages. Letters are copies, so a user that ends has no buffer to take back from the
 * endpoint. A letter goes to the drawer of its name at the other end. Without the post's secret it is
 * dropped. */
#ifndef TUTTI_LINK_POST_H
#define TUTTI_LINK_POST_H

#include "link/network.h"
#include "link/socket.h"

enum { TUTTI_LETTER_BYTES = 64 << 10 };
/* For each drawer, so that one with a stopped peer holds up no other. */
enum { TUTTI_MOST_OUTBOXES = 16 };

struct tutti_post;

/* Where another post is. Its number is the one that it was opened with. */
struct tutti_postal_address {
    int number;
    struct tutti_endpoint_card card;
};

struct tutti_envelope {
    uint64_t tag, label;
    uint32_t purpose;
    int32_t sender; /* one of its drawer's peers */
    uint64_t bytes;
};

struct tutti_kept_letter {
    struct tutti_kept_letter *next;
    struct tutti_envelope envelope;
    char text[];
};

struct tutti_drawer {
    /* Its owner's. */
    uint64_t name;
    int peers;
    atomic_int *errors; /* by peer: the network's first, or 0 */
    /* It may not call the post. */
    void (*open_letter)(struct tutti_drawer *drawer, const struct tutti_envelope *envelope, const char *text);

    struct tutti_post *post;                            /* NULL while it is detached */
    int outboxes;                                       /* that hold its letters */
    struct tutti_kept_letter *_Atomic held, *last_held; /* that came while another was polled */
    struct tutti_drawer *next;
};

/* A post closes with its last user. The caller is one, and so is each drawer that is attached. */
ncclResult_t tutti_post_open(const struct tutti_network *network, struct tutti_endpoint_place place,
                             const uint64_t secret[2], struct tutti_endpoint_card *own,
                             struct tutti_post **opened);
void tutti_post_retain(struct tutti_post *post);
void tutti_post_release(struct tutti_post *post);

/* No two threads may use one drawer at once. */
void tutti_drawer_attach(struct tutti_drawer *drawer, struct tutti_post *post);
/* What it has sent still goes, if the post stays open. */
void tutti_drawer_detach(struct tutti_drawer *drawer);

/* Returns false if the letter has to wait, or cannot go. `has_gone`, unless it is NULL, is set once the
 * endpoint has finished with the letter. */
bool tutti_drawer_send(struct tutti_drawer *drawer, int peer, const struct tutti_postal_address *address,
                       struct tutti_envelope envelope, const void *text, atomic_bool *has_gone);
/* Drives the endpoint, and opens the drawer's letters in order. Returns whether anything has completed.
 * Unless it `insists`, it may leave that to another thread that is using the post. */
bool tutti_drawer_poll(struct tutti_drawer *drawer, bool insists);

/* A copy for the caller to free. Without the memory it gives NULL, and notes that error. */
struct tutti_kept_letter *tutti_drawer_keep(const struct tutti_drawer *drawer,
                                            const struct tutti_envelope *envelope, const char *text);

/* The error that has been noted for a peer, or else that of its connection; or 0. */
int tutti_drawer_error_of(const struct tutti_drawer *drawer, int peer,
                          const struct tutti_postal_address *address);

/* A lack of descriptors may pass. */
static inline void tutti_drawer_note_success(const struct tutti_drawer *drawer, int peer)
{
    int error = drawer->errors[peer];
    if (tutti_error_is_shortage(error))
        atomic_compare_exchange_strong(&drawer->errors[peer], &error, 0);
}

static inline void tutti_drawer_note_error(const struct tutti_drawer *drawer, int peer, int error)
{
    atomic_compare_exchange_strong(&drawer->errors[peer], &(int){ 0 }, error);
}

#endif
