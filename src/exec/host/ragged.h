/* ragged.h: a collective in which only a block's two ends know its length. Of an all-to-all, all ranks
 * are on one machine.
 *
 * Each block is a message on channels or lanes that only such calls use, so no rank has to learn the other
 * lengths. Its label is the call's stamp plus its bytes. */
#ifndef TUTTI_EXEC_HOST_RAGGED_H
#define TUTTI_EXEC_HOST_RAGGED_H

#include "exec/host/channel.h"
#include "exec/host/distant.h"

struct tutti_ragged {
    struct tutti_channels channels;
    uint64_t stamp;
    size_t own_done_bytes;
    /* The peers whose messages are not over, and whether each peer has its own still to get, as of the
     * latest put. */
    int *takes, *puts, take_count, put_count;
    bool *is_owed;

    /* On several machines. For each peer: outward, then inward. A neighbour's only count the messages. */
    struct tutti_distant_lane *lanes;
    bool has_waited_long;
};

/* Returns false if memory runs out. tutti_ragged_free() is due either way. */
bool tutti_ragged_init(struct tutti_ragged *ragged, struct tutti_team *team, char *area, tutti_fold_fn copy,
                       size_t cached_bytes);
void tutti_ragged_free(struct tutti_ragged *ragged);

/* Returns false if the team has failed. */
bool tutti_ragged_start(struct tutti_ragged *ragged, const struct tutti_call *call, uint64_t stamp);
enum tutti_progress tutti_ragged_advance(struct tutti_ragged *ragged, const struct tutti_call *call,
                                         int spins, int *awaited_peer);
/* As tutti_team_examine(), and for each remote peer that the call waits for. */
ncclResult_t tutti_ragged_examine(struct tutti_ragged *ragged, struct tutti_awaited awaited,
                                  uint64_t waited_ns, bool (*ended)(void *), void *context);

#endif
