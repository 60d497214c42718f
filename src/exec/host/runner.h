/* runner.h: carries out one rank's schedules, one after another, on the team's staging area. */
#ifndef TUTTI_EXEC_HOST_RUNNER_H
#define TUTTI_EXEC_HOST_RUNNER_H

#include "exec/host/poster.h"
#include "exec/host/progress.h"
#include "plan/staging.h"
#include "reduce/fold.h"

/* A rank's report of how far it has come through the outboxes, and so of what writers may reuse. */
struct tutti_outbox_report {
    _Alignas(TUTTI_APART_BYTES) _Atomic uint64_t cursor;
    _Atomic uint64_t rounds;
};

/* Keeps a rank that only sends within the calls that its peers can still look up in its history. Each entry
 * of that counts as a round or more, unless its call waits for all. */
enum { TUTTI_OUTBOX_ROUNDS_AHEAD = TUTTI_HISTORY_ENTRIES - 12, TUTTI_OUTBOX_REPORT_ROUNDS = 32 };

/* Every rank takes part in every round, so all count alike and one cursor serves all outboxes. */
struct tutti_outbox {
    uint64_t cursor, rounds;
    uint64_t reported_cursor;
    uint64_t cursor_limit, rounds_limit; /* what the slowest rank allowed when last asked */
    struct tutti_outbox_report *reports;
};

struct tutti_runner {
    /* The schedule under way. */
    const struct tutti_schedule *schedule;
    const struct tutti_move *move; /* NULL between rounds */
    size_t rounds_left, done_bytes;
    uint64_t stamp; /* the first of this round's; it runs on from one schedule of a call to the next */
    tutti_fold_fn reduce;
    const struct tutti_packer *packer; /* the call's, or a gang's */
    int sources_ready;
    bool streams; /* results bypass the cache */
    int awaited_peer;

    uint64_t exchange_rounds;
    /* Which way round each bank's short cells, and its long ones, were last used: 0 or 2. They are counted
     * apart, or else a barrier between long calls could keep theirs from changing hands. */
    uint8_t hands[2][2], turn;
    struct tutti_outbox outbox;

    struct tutti_team *team;
    tutti_fold_fn copy;
    char *staging;
    struct tutti_poster *posters; /* for each reader: on the exchange route, and on the outbox route */
    char **bases;                 /* by TUTTI_BASE_*; the caller sets the buffers' */
    void **pointers;              /* one move's operands */
    uint64_t *scalars; /* PreMulSum's, by rank; the caller sets this rank's, or all for direct work */
};

static inline size_t tutti_runner_area_bytes(int ranks)
{
    return tutti_staging_bytes(ranks) + (size_t)ranks * sizeof(struct tutti_outbox_report);
}

/* Returns false if memory runs out. */
bool tutti_runner_init(struct tutti_runner *runner, struct tutti_team *team, char *area, tutti_fold_fn copy);

static inline void tutti_runner_start(struct tutti_runner *runner, const struct tutti_schedule *schedule,
                                      const void *send, void *recv, const void *bias)
{
    runner->schedule = schedule;
    runner->rounds_left = schedule->rounds;
    runner->done_bytes = 0;
    runner->bases[TUTTI_BASE_OWN + TUTTI_BUFFER_SEND] = (char *)send;
    runner->bases[TUTTI_BASE_OWN + TUTTI_BUFFER_RECV] = recv;
    runner->bases[TUTTI_BASE_OWN + TUTTI_BUFFER_BIAS] = (char *)bias;
}

/* Counts an outbox round for an empty call, or for data that flows one way by other means. Returns false
 * while this rank is too far ahead. */
bool tutti_runner_keep_pace(struct tutti_runner *runner, bool only_sends);

/* Polls a missing stamp `spins` more times before it gives up. The caller rings the doorbell, unless it was
 * stuck. */
enum tutti_progress tutti_runner_advance(struct tutti_runner *runner, int spins);

#endif
