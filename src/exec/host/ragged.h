/* ragged.h: a collective in which only a block's two ends know its length.
 *
 * Each block is a message of the courier's, so no rank has to learn the other lengths. Long even blocks with
 * one source and one destination go the same way between machines, and as loans. */
#ifndef TUTTI_EXEC_HOST_RAGGED_H
#define TUTTI_EXEC_HOST_RAGGED_H

#include "exec/host/courier.h"

struct tutti_ragged {
    struct tutti_courier courier;
    size_t own_done_bytes;
    int *takes, *puts, take_count, put_count; /* the peers whose messages are not over */
    bool *owes;                /* by peer: it has its block still to get, as of the latest put */
    size_t most_fetched_bytes; /* of a block that its receiver is to fetch, or 0 */
    int detoured;              /* the peer whose block may use the courier's scratch, or -1 */
    /* An even call with its extents written out. */
    struct tutti_call even_call;
    struct tutti_extent *even_extents;
};

/* Returns false if memory runs out. */
bool tutti_ragged_init(struct tutti_ragged *ragged, struct tutti_team *team, char *area, tutti_fold_fn copy,
                       size_t cached_bytes);

/* Returns false if the team has failed. */
bool tutti_ragged_start(struct tutti_ragged *ragged, const struct tutti_call *call, uint64_t stamp);
/* In its place for an uneven call on one machine that need not wait to begin. It also moves what tiny blocks
 * it can. */
enum tutti_progress tutti_ragged_try(struct tutti_ragged *ragged, const struct tutti_call *call,
                                     uint64_t stamp);
/* After the start of an all-to-all whose tour has checked all lengths, and delivered the short pairs. */
void tutti_ragged_skip_toured(struct tutti_ragged *ragged, const struct tutti_call *call, size_t short_bytes);
enum tutti_progress tutti_ragged_advance(struct tutti_ragged *ragged, const struct tutti_call *call,
                                         int spins, int *awaited_peer);

/* Whether neither of a rank's two blocks for a peer is longer. In place one takes the other's place, so they
 * have to go the same way. */
static inline bool tutti_pair_is_short(const struct tutti_call *call, int peer, size_t short_bytes)
{
    return tutti_max(call->extents[peer].bytes, call->extents[call->team->size + peer].bytes) <= short_bytes;
}

#endif
