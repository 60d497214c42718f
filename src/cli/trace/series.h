/* series.h: matching ranks' calls. A series is a communicator's collectives, or one rank's sends to another
 * with that one's receives. Its members' first calls make its first operation, and so on. */
#ifndef TUTTI_CLI_TRACE_SERIES_H
#define TUTTI_CLI_TRACE_SERIES_H

#include "cli/trace/log.h"

enum tutti_part_state {
    TUTTI_PART_ABSENT,
    TUTTI_PART_ISSUED, /* and not timed, so the log says no more of it */
    TUTTI_PART_RUNNING,
    TUTTI_PART_DONE
};

/* One member's call. */
struct tutti_part {
    enum tutti_part_state state;
    struct tutti_signature signature;
    uint64_t start_ns, ns; /* until it is done: when it was issued, and 0 */
};

struct tutti_operation {
    int settled;    /* parts that nothing more is expected of */
    uint64_t bytes; /* of any rank's largest buffer */
    /* Of ragged blocks: sums of what is sent less what is received, plain and weighted by the pair. */
    uint64_t balance, pair_balance, hashed_balance;
    struct tutti_part parts[];
};

struct tutti_series {
    struct tutti_joined_comm *comm;
    int members;
    int sender, receiver; /* its two members' ranks; both -1 for collectives */
    uint64_t *made;       /* each member's calls */
    /* A ring of the operations that some member has begun and not all have finished. */
    uint64_t retired;
    size_t count, capacity;
    char *window;
    /* Copies of the first operations, numbered from 1, on which ranks disagree, and which some did not
     * finish. */
    struct tutti_finding {
        uint64_t number;
        struct tutti_operation *operation;
    } dispute, stall;
    struct tutti_series *next;
};

static inline size_t tutti_series_operation_bytes(const struct tutti_series *series)
{
    return sizeof(struct tutti_operation) + (size_t)series->members * sizeof(struct tutti_part);
}

static inline int tutti_series_rank(const struct tutti_series *series, int member)
{
    return series->sender < 0 ? member : member ? series->receiver : series->sender;
}

struct tutti_series *tutti_series_create(struct tutti_joined_comm *comm, int members, int sender,
                                         int receiver);
void tutti_series_free(struct tutti_series *series);

/* Gives the call its number, from 1. Returns whether it is the first of its operation. */
bool tutti_series_issue(struct tutti_series *series, struct tutti_logged_call *call);
void tutti_series_ran(struct tutti_series *series, const struct tutti_logged_call *call, uint64_t start_ns,
                      uint64_t ns);

/* The oldest operation, or NULL. It stays until it is dropped. */
const struct tutti_operation *tutti_series_front(const struct tutti_series *series);
/* Keeps a copy if it is the first in dispute, or the first that `has_stalled`. */
void tutti_series_examine_front(struct tutti_series *series, bool has_stalled);
void tutti_series_drop_front(struct tutti_series *series);

bool tutti_parts_agree(const struct tutti_part *one, const struct tutti_part *other);
/* The one pair whose ragged block has two lengths, if there is just one. */
bool tutti_operation_find_pair(const struct tutti_operation *operation, int ranks, int *sender,
                               int *receiver);

#endif
