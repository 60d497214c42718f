/* network.h: reliable endpoints, on plain TCP or on libfabric. No two threads may use one at once.
 *
 * Errors are those of errno, and libfabric's beyond them. */
#ifndef TUTTI_LINK_NETWORK_H
#define TUTTI_LINK_NETWORK_H

#include <string.h>

#include "link/address.h"

enum { TUTTI_ENDPOINT_NAME_BYTES = 160, TUTTI_NETWORK_MESSAGE_BYTES = 4 << 20 };

/* What a peer has to know of an endpoint. */
struct tutti_endpoint_card {
    char provider[32]; /* of libfabric, or empty */
    bool runs_on_sockets;
    unsigned char name[TUTTI_ENDPOINT_NAME_BYTES];
};

/* A send or a receive. It belongs to the endpoint from its start to its completion. A tagged receive has to
 * start before its send, and names its peer. Other messages take the receives in turn, whoever sent them. One
 * that does not fit its receive ends the connection. */
struct tutti_network_op {
    void *context[8];
    void *region; /* registered memory that covers the buffer, if the endpoint needs that */
    void *buffer;
    size_t bytes; /* in a receive, the room and then what came */
    uint64_t tag;
    int peer;
    bool sends, is_tagged;
    int error; /* once complete */
    /* The last bytes of a send may be here instead. If it needs them after the start, the endpoint copies
     * them to their place in the buffer. */
    const void *tail;
    size_t tail_bytes;
};

/* Endpoints know each other by numbers below `peers`. */
struct tutti_endpoint_place {
    tutti_ip ip;
    int number, peers;
};

struct tutti_endpoint;

struct tutti_network {
    /* Reports the error that it returns. */
    int (*open)(struct tutti_endpoint_place place, struct tutti_endpoint_card *own,
                struct tutti_endpoint **opened);
    /* Once this returns, the endpoint touches no buffer. Regions stay until they are released. */
    void (*halt)(struct tutti_endpoint *endpoint);
    void (*close)(struct tutti_endpoint *endpoint);

    /* Only a peer's first introduction counts. */
    int (*introduce)(struct tutti_endpoint *endpoint, int peer, const struct tutti_endpoint_card *card);
    /* With EAGAIN, poll and try again. The first send to a peer gives that until a connection is open. */
    int (*start)(struct tutti_endpoint *endpoint, struct tutti_network_op *op);
    /* Moves messages on, and gives up to `most` operations that have completed. */
    int (*poll)(struct tutti_endpoint *endpoint, struct tutti_network_op **done, int most);
    const char *(*explain)(int error);

    /* The rest may be NULL. What keeps a peer's messages from coming or going, or 0. */
    int (*error_of)(const struct tutti_endpoint *endpoint, int peer);
    /* Whether a message waits for a receive, although those that were started may not all have completed. */
    bool (*is_starved)(const struct tutti_endpoint *endpoint);
    int (*add_region)(struct tutti_endpoint *endpoint, void *buffer, size_t bytes, void **region);
    void (*release_region)(void *region);
};

/* libfabric where it drives an adapter of this machine's or FI_PROVIDER asks for it, and otherwise TCP. */
ncclResult_t tutti_network_choose(const struct tutti_network **network);
/* Whether the machine has an adapter that TCP would waste. */
bool tutti_network_has_adapter(void);

struct tutti_network_text {
    char text[64];
};
struct tutti_network_text tutti_network_describe(const struct tutti_endpoint_card *card);

static inline int tutti_region_add(const struct tutti_network *network, struct tutti_endpoint *endpoint,
                                   void *buffer, size_t bytes, void **region)
{
    *region = NULL;
    return network->add_region && bytes ? network->add_region(endpoint, buffer, bytes, region) : 0;
}

static inline void tutti_region_release(const struct tutti_network *network, void *region)
{
    if (region)
        network->release_region(region);
}

/* Brings a send's tail into its buffer. */
static inline void tutti_network_op_gather(struct tutti_network_op *op)
{
    if (op->tail_bytes)
        memcpy((char *)op->buffer + op->bytes - op->tail_bytes, op->tail, op->tail_bytes);
    op->tail_bytes = 0;
}

#endif
