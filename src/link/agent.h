/* agent.h: the thread that talks to other machines outside the data path, over TCP.
 *
 * A process has one while it has any service. A line is a connection that carries packets. Its caller opens
 * with a hello, which names a service and shows its secret; until then nothing else is read from it.
 *
 * Everything here needs TUTTI_LOCK_AGENT held, as it is in the services' functions. */
#ifndef TUTTI_LINK_AGENT_H
#define TUTTI_LINK_AGENT_H

#include "link/address.h"
#include "link/key.h"

/* The layout is the same in every version. */
struct tutti_hello {
    struct tutti_team_key key;
    uint64_t target; /* tells the services of one key apart */
    uint64_t caller; /* the caller's own */
    char version[16];
};

/* Packets of other types are the services' own. */
enum { TUTTI_PACKET_HELLO, TUTTI_PACKET_NO_SUCH_SERVICE, TUTTI_PACKET_OWN_TYPES };

struct tutti_service;

struct tutti_bytes {
    char *data;
    size_t count, capacity;
};

/* A state in which a line that has been hung up is worth waiting for even before it has connected. */
enum { TUTTI_LINE_URGENT = -1 };

struct tutti_line {
    struct tutti_service *service; /* NULL before the hello, and after a hang-up */
    struct tutti_address peer;
    uint64_t deadline_ns; /* 0 for none */
    bool is_connected;
    /* The service's. */
    int state, rank;
    uint64_t caller;

    int socket, error;
    bool is_stranger, is_shut;
    struct tutti_bytes in, out;
    size_t sent_bytes;
    struct tutti_line *next;
};

struct tutti_service_calls {
    /* May pass the line on to another service, or to none. */
    void (*greeted)(struct tutti_service *service, struct tutti_line *line, const struct tutti_hello *hello);
    /* `payload` is aligned to 8 bytes. */
    void (*heard)(struct tutti_service *service, struct tutti_line *line, unsigned type, const void *payload,
                  size_t bytes);
    /* The line has ended, with an errno. That is 0 if the peer hung up, and ETIMEDOUT at its deadline. */
    void (*lost)(struct tutti_service *service, struct tutti_line *line, int error);
    /* Returns how soon it wants the next, or 0 if it has ended its own service. */
    uint64_t (*tick)(struct tutti_service *service, uint64_t now_ns);
};

struct tutti_service {
    const struct tutti_service_calls *calls;
    struct tutti_team_key key;
    uint64_t target;
    bool takes_any_key; /* that no other service has, and checks it itself */
    uint16_t own_port;  /* to listen on besides the agent's, or 0 */
    uint64_t due_ns;    /* of its next tick */

    int listener;
    struct tutti_service *next;
};

/* These two return an errno, and report nothing. */
int tutti_service_start(struct tutti_service *service);
int tutti_line_dial(struct tutti_service *service, struct tutti_address address, uint64_t target,
                    uint64_t patience_ns, struct tutti_line **line);

struct tutti_service *tutti_service_find(const struct tutti_team_key *key, uint64_t target);
/* Hangs up its lines. */
void tutti_service_end(struct tutti_service *service);
/* Brings its next tick forward to now. */
void tutti_service_hurry(struct tutti_service *service);
/* Where every service can be called. It stays the same while there is any. */
uint16_t tutti_agent_port(void);

/* A line that cannot take the packet is lost. */
void tutti_line_send(struct tutti_line *line, unsigned type, const void *payload, size_t bytes);
/* What has been sent still goes out, but the service hears no more of the line. */
void tutti_line_hang_up(struct tutti_line *line);
/* The service's next line, or with NULL its first. */
struct tutti_line *tutti_line_next(const struct tutti_service *service, const struct tutti_line *line);

/* Without the lock: gives the lines a while to send what they have, since the process may exit. */
void tutti_agent_flush(uint64_t patience_ns);

#endif
