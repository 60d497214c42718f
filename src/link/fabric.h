/* fabric.h: one reliable endpoint of libfabric, which is loaded on first use. No two threads may use one at
 * once. */
#ifndef TUTTI_LINK_FABRIC_H
#define TUTTI_LINK_FABRIC_H

#include "link/address.h"

enum { TUTTI_FABRIC_NAME_BYTES = 160, TUTTI_FABRIC_MESSAGE_BYTES = 4 << 20 };

/* What a peer has to know of an endpoint. */
struct tutti_fabric_card {
    char provider[32];
    bool runs_on_sockets;
    unsigned char name[TUTTI_FABRIC_NAME_BYTES];
};

/* An operation. It belongs to the provider from its start to its completion. */
struct tutti_fabric_op {
    void *context[8];
    void *region; /* registered memory that covers the buffer, if the provider needs that */
    void *buffer;
    size_t bytes; /* in a receive, the room and then what came */
    uint64_t tag;
    int peer;
    bool sends, is_tagged;
    int error; /* of libfabric, once complete */
};

struct tutti_fabric;

/* `ip` is where a provider that runs on sockets listens. Returns 0, or an error of libfabric that it has
 * reported. */
int tutti_fabric_open(tutti_ip ip, int peers, struct tutti_fabric_card *own, struct tutti_fabric **opened);
/* Once this returns, the provider touches no buffer. Regions stay until they are released. */
void tutti_fabric_halt(struct tutti_fabric *fabric);
void tutti_fabric_close(struct tutti_fabric *fabric);

/* These return 0 or an error of libfabric. Only a peer's first introduction counts. */
int tutti_fabric_introduce(struct tutti_fabric *fabric, int peer, const struct tutti_fabric_card *card);
int tutti_fabric_register(struct tutti_fabric *fabric, void *buffer, size_t bytes, void **region);
/* With EAGAIN, poll and try again. */
int tutti_fabric_start(struct tutti_fabric *fabric, struct tutti_fabric_op *op);

void tutti_fabric_release(void *region);
/* Drives the provider, and gives up to `most` operations that have completed. */
int tutti_fabric_poll(struct tutti_fabric *fabric, struct tutti_fabric_op **done, int most);

const char *tutti_fabric_explain(int error);
/* libfabric's version, or why there is none. */
const char *tutti_fabric_status(void);

#endif
