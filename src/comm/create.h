/* create.h: making communicators, from an id or from a parent. */
#ifndef TUTTI_COMM_CREATE_H
#define TUTTI_COMM_CREATE_H

#include "comm/comm.h"

enum tutti_derivation { TUTTI_FROM_ID, TUTTI_BY_SPLIT, TUTTI_BY_SHRINK, TUTTI_BY_GROW };

/* How to get a communicator, settled on the calling thread so that any thread can carry it out. */
struct tutti_comm_request {
    const char *function;
    ncclComm_t *comm;
    const void *caller; /* as in struct tutti_team */
    struct tutti_settings settings;
    int device;
    uint32_t number;   /* in the recorded log */
    const char *label; /* from its config, or NULL. Valid only during the call */
    bool is_blocking;
    /* Of a rank that cannot take part, and comes only to tell the others why. */
    ncclResult_t failure;
    char message[TUTTI_MESSAGE_BYTES];

    struct tutti_team_key key;
    struct tutti_root root;
    bool has_key; /* in a grow, one member's is enough */
    int rank, size;
    struct tutti_spare spare; /* as in struct tutti_team_request */
    struct tutti_lease lease; /* for the segment afterwards, if it is fit to be a spare */

    /* These work out what is missing of the key, rank and size. */
    enum tutti_derivation derivation;
    ncclComm_t parent;
    uint64_t meeting; /* its number among the parent's */
    int color, order;
    bool is_excluded[TUTTI_MAX_RANKS];
};

/* Numbers it and writes it to the log, if calls are recorded. Every request needs this before it is used. */
void tutti_comm_request_record(struct tutti_comm_request *request);

/* Carries out requests together, since they may wait for each other. Each handle is set before any wait, so
 * that another thread can abort it. A blocking one that fails is NULL again on return.
 * Gives ncclInProgress if some go on in the background. */
ncclResult_t tutti_comms_create(const struct tutti_comm_request *requests, size_t count);

/* derive.c. Every member of the parent that is not excluded calls, and may use `team` to meet the others.
 * Leaves size 0 for a rank that joins no child. */
ncclResult_t tutti_comm_derive(struct tutti_comm_request *request, struct tutti_team *team,
                               struct tutti_lineage *lineage);
/* Tells the other members that this rank takes no part in a split or a grow. */
void tutti_comm_refuse_meeting(ncclComm_t parent, uint64_t meeting);
/* The same for the splits and grows among requests that will never be started. */
void tutti_comm_requests_drop(const struct tutti_comm_request *requests, size_t count);

#endif
