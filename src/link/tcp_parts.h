/* tcp_parts.h: what the two files that make up an endpoint on TCP share. */
#ifndef TUTTI_LINK_TCP_PARTS_H
#define TUTTI_LINK_TCP_PARTS_H

#include "link/tcp.h"

/* One read brings a run of short messages, or the start of a long one, whose rest goes straight to its place.
 */
enum { TUTTI_TCP_AHEAD_BYTES = 8 << 10 };

struct tutti_tcp_name {
    uint64_t token[2];
    struct tutti_address address;
};

/* First in, first out, and linked through their first context. */
struct tutti_tcp_queue {
    struct tutti_network_op *first, *last;
};

struct tutti_tcp_connection {
    int socket, peer;
    enum { TUTTI_TCP_STRANGER, TUTTI_TCP_DIALLED, TUTTI_TCP_GREETED, TUTTI_TCP_OPEN } state;
    uint32_t events; /* that it is watched for */
    struct tutti_tcp_connection *next;

    struct tutti_tcp_queue sends;
    size_t sent_bytes; /* of the first of those, with its header */

    struct tutti_network_op *filling;
    size_t filled_bytes;
    bool is_starved; /* its next message has no receive yet */
    size_t ahead_start, ahead_end;
    char ahead[TUTTI_TCP_AHEAD_BYTES];
};

struct tutti_tcp_peer {
    struct tutti_tcp_name name; /* the port is 0 until it is introduced */
    struct tutti_tcp_connection *connection;
    uint64_t redial_ns;
    int dial_error; /* of the latest call, if that did not get through */
    int error;      /* that ended an open connection. Messages may be lost, so it gets no other */
    struct tutti_tcp_queue tagged_receives;
};

struct tutti_tcp_endpoint {
    struct tutti_endpoint_place place;
    struct tutti_tcp_name name;
    int listener, watcher;                    /* the second is an epoll descriptor */
    struct tutti_tcp_connection *connections; /* newest first */
    struct tutti_tcp_connection *ended;       /* until the poll is over, which may have events for them */
    struct tutti_tcp_peer *partner;           /* in the latest message either way, or NULL */
    int accept_error;                         /* of the latest attempt */
    int starved;
    int hasty_polls; /* in a row, which have not looked at all connections */
    struct tutti_tcp_queue receives, done;
    struct tutti_tcp_peer peers[];
};

/* ---- tcp_calls.c ---- */

/* These two return an errno. */
int tutti_tcp_listen(struct tutti_tcp_endpoint *endpoint);
/* EAGAIN unless it cannot even try. */
int tutti_tcp_dial(struct tutti_tcp_endpoint *endpoint, int number);
void tutti_tcp_accept(struct tutti_tcp_endpoint *endpoint);
/* Takes a connection that is not open a step further. */
void tutti_tcp_shake_hands(struct tutti_tcp_endpoint *endpoint, struct tutti_tcp_connection *connection);
void tutti_tcp_watch(const struct tutti_tcp_endpoint *endpoint, struct tutti_tcp_connection *connection,
                     uint32_t events);
/* Closes its socket, and moves it to the ended ones. */
void tutti_tcp_hang_up(struct tutti_tcp_endpoint *endpoint, struct tutti_tcp_connection *connection);

#endif
