/* mail.h: labelled messages between two host ranks, on one machine or on two, apart from their sends and
 * receives. A receiver learns a message's label before it says where the rest should go. */
#ifndef TUTTI_EXEC_HOST_MAIL_H
#define TUTTI_EXEC_HOST_MAIL_H

#include "exec/host/channel.h"
#include "exec/host/distant.h"

/* One direction with a remote peer, where the label is a message of its own. */
struct tutti_mail_lane {
    struct tutti_distant_lane lane;
    uint64_t label;
    bool is_past_label;
};

struct tutti_mail {
    struct tutti_channels channels;
    struct tutti_mail_lane *distant; /* for each peer: outward, then inward. NULL on one machine */
};

/* Its area is as large as a set of channels'. Returns false if memory runs out. */
bool tutti_mail_init(struct tutti_mail *mail, struct tutti_team *team, char *area, tutti_fold_fn copy,
                     size_t cached_bytes);

/* Starts or continues a message, once the previous one to that peer is done. A label is not 0. */
enum tutti_progress tutti_mail_put(struct tutti_mail *mail, int peer, uint64_t label, const void *from,
                                   size_t bytes);
/* The label of the peer's next message, or 0 if none has come. */
uint64_t tutti_mail_peek(struct tutti_mail *mail, int peer);
/* Starts or continues taking that message, which has to be of this length. */
enum tutti_progress tutti_mail_take(struct tutti_mail *mail, int peer, uint64_t label, void *to,
                                    size_t bytes);

/* What a put, or else a peek or a take, is stuck on. NULL for a peer on this machine. */
const struct tutti_parcel *tutti_mail_awaited(const struct tutti_mail *mail, int peer, bool puts);

#endif
