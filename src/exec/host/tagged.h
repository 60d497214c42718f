/* tagged.h: matching one rank's tagged receives with its peers' tagged sends. One thread calls at a time.
 *
 * A short message goes at once, and its receiver keeps it if it comes before its receive. A long one is
 * offered, and goes from buffer to buffer once a receive has accepted it. So no message holds up another for
 * longer than it takes to copy. A rank reads its mail from a peer only while it expects some. */
#ifndef TUTTI_EXEC_HOST_TAGGED_H
#define TUTTI_EXEC_HOST_TAGGED_H

#include "exec/host/mail.h"
#include "exec/host/ticket.h"

struct tutti_tagged {
    struct tutti_team *team;
    struct tutti_mail mail;
    struct tutti_tickets pending;      /* in the order posted */
    struct tutti_tickets done;         /* for the caller to take away */
    TAILQ_HEAD(, tutti_arrival) early; /* in the order of arrival */
    struct tutti_correspondence *peers;
    size_t open_receives; /* from any rank */
    int first_served;     /* which rotates, so that those receives starve no sender */
};

/* Returns false if memory runs out. tutti_tagged_free() is due either way. */
bool tutti_tagged_init(struct tutti_tagged *tagged, struct tutti_team *team, char *area, tutti_fold_fn copy,
                       size_t cached_bytes);
void tutti_tagged_free(struct tutti_tagged *tagged);

/* These two may fail the team. The second returns whether anything got further. */
void tutti_tagged_post(struct tutti_tagged *tagged, struct tutti_ticket *ticket);
bool tutti_tagged_advance(struct tutti_tagged *tagged);
/* Looks for a reason why a pending ticket cannot end, and fails the team for it. Returns false if it has
 * found that tickets can get further after all, and they have. */
bool tutti_tagged_examine(struct tutti_tagged *tagged, const struct tutti_ticket *ticket);
/* Puts all tickets among the done ones. Neither the network nor any later call touches their buffers. */
void tutti_tagged_abandon(struct tutti_tagged *tagged);

#endif
