/* proxy.h: carrying a rank's messages to the peers that it cannot reach directly, and taking in theirs.
 *
 * A host rank's callers do that themselves. A thread does it when they don't, and for a GPU rank. It also
 * watches over waits. */
#ifndef TUTTI_RMA_PROXY_H
#define TUTTI_RMA_PROXY_H

#include "link/wire.h"
#include "rma/rma.h"

/* Where the machine's proxies leave one rank's messages. */
struct tutti_rma_inbox {
    _Alignas(TUTTI_APART_BYTES) uint64_t tickets;
    _Alignas(TUTTI_APART_BYTES) struct tutti_gin_ring ring;
};

/* One that has arrived before there was room for it. Its payload is cut to length. */
struct tutti_held_message {
    struct tutti_held_message *next;
    struct tutti_gin_message message;
    char payload[];
};

/* For a peer on another machine. */
struct tutti_proxy_line {
    uint64_t sent, received;
    struct tutti_parcel parcel;
    struct tutti_gin_slot slot;
};

/* Guarded by the rma's mutex. */
struct tutti_proxy {
    uint64_t carried, fetched, passed_in; /* slots of the outward ring, the inbox and the inward ring */
    struct tutti_held_message *held, **held_end;
    struct tutti_proxy_line *lines; /* by peer; NULL on one machine */
    struct tutti_parcel parcel;     /* of the outward ring's oldest message */
    bool is_sending;
    int blocked_on;      /* the peer that has no room for that message, or -1 */
    bool is_catching_up; /* it has delivered held messages since the latest tick */

    pthread_t thread;
    pthread_cond_t wakes;
    bool is_stopping;
};

ncclResult_t tutti_proxy_start(struct tutti_rma *rma);
/* From now on messages may come. */
void tutti_proxy_wake(struct tutti_rma *rma);
void tutti_proxy_stop(struct tutti_rma *rma);
void tutti_proxy_free(struct tutti_proxy *proxy);

#endif
