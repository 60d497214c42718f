/* device_types.h: the types of tutti_device.h, and then the memory that its functions share with the library.
 */
#ifndef TUTTI_DEVICE_TYPES_H
#define TUTTI_DEVICE_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../tutti.h"

/* The threads that make a call together. A warp needs all its 32. On the host each means the calling thread.
 */
enum tutti_scope { TUTTI_THREAD, TUTTI_WARP, TUTTI_BLOCK };

/* Signals and counters are for each context. */
struct tutti_dev_needs {
    int contexts, signals, counters, barriers;
};

/* Kernels take it by value. Only the first three fields are for programs. */
struct tutti_dev_comm {
    int rank, ranks;
    struct tutti_dev_needs needs;

    ncclWindow_t window;  /* of its barriers, and then its contexts' signals and counters */
    uint64_t *words;      /* the same, on this rank */
    const uint64_t *live; /* by slot: the handle of this rank's window there, or 0 */
    uint64_t *lives; /* by peer: the address of the same of its, or 0 if it is reached through the proxy */
    struct tutti_gin_place *places;    /* by slot, then by peer */
    struct tutti_gin_traffic *traffic; /* by peer */
    struct tutti_gin_state *state;
    struct tutti_gin_port *port;
    struct tutti_rma *owner;
    bool is_for_kernels;
};

/* A context of a device communicator, as one scope uses it. */
struct tutti_gin {
    const struct tutti_dev_comm *comm;
    int context;
    enum tutti_scope scope;
};

enum tutti_gin_op {
    TUTTI_GIN_FETCH,
    TUTTI_GIN_SET,
    TUTTI_GIN_ADD,
    TUTTI_GIN_AND,
    TUTTI_GIN_OR,
    TUTTI_GIN_XOR,
    TUTTI_GIN_COMPARE_SWAP
};

/* As zeros it is none. */
struct tutti_signal {
    ncclWindow_t window;
    size_t offset;
    uint64_t value;
    enum tutti_gin_op op;
};

/* Of unsigned words. TUTTI_REACHED is TUTTI_AT_LEAST for a word that may wrap: it is less than 2^63 ahead. */
enum tutti_comparison {
    TUTTI_EQUAL,
    TUTTI_UNEQUAL,
    TUTTI_ABOVE,
    TUTTI_AT_LEAST,
    TUTTI_BELOW,
    TUTTI_AT_MOST,
    TUTTI_REACHED
};

#define TUTTI_ANY_PEER (-1)

/* Those that move data come first. */
enum tutti_request_kind {
    TUTTI_REQUEST_PUT,
    TUTTI_REQUEST_GET,    /* and its flush */
    TUTTI_REQUEST_ATOMIC, /* the old value goes to `local`, unless that is NULL */
    TUTTI_REQUEST_WAIT,   /* for the word at `offset` of this rank's `window` */
    TUTTI_REQUEST_QUIET,  /* and tutti_gin_progress() */
    TUTTI_REQUEST_BARRIER /* of index `value` */
};

/* A call of tutti_device.h for a stream. Each kind uses the fields that its call has. */
struct tutti_gin_request {
    enum tutti_request_kind kind;
    int peer;
    ncclWindow_t window;
    size_t offset;
    void *local;
    size_t bytes;
    struct tutti_signal signal;
    enum tutti_gin_op op;
    enum tutti_comparison comparison;
    uint64_t value, compared;
};

/* ---- The rest is not for programs. A change in it changes TUTTI_DEVICE_ABI ---- */

#define TUTTI_DEVICE_ABI 1

enum {
    TUTTI_GIN_WINDOWS = 1024, /* a handle's remainder is its slot */
    TUTTI_GIN_LINE_WORDS = 8,
    TUTTI_GIN_ANSWERS = 64,
    TUTTI_GIN_RING_SLOTS = 64,
    TUTTI_GIN_HEADER_BYTES = 128,
    TUTTI_GIN_PAYLOAD_BYTES = 32768 - TUTTI_GIN_HEADER_BYTES
};

struct tutti_gin_place {
    char *base; /* or NULL, if it is not mapped */
    uint64_t bytes;
};

enum tutti_gin_verdict {
    TUTTI_GIN_SOUND,
    TUTTI_GIN_BAD_PEER,
    TUTTI_GIN_STALE_HERE,
    TUTTI_GIN_STALE_THERE,
    TUTTI_GIN_PAST_THE_END,
    TUTTI_GIN_MISALIGNED,
    TUTTI_GIN_BAD_SIZE,
    TUTTI_GIN_BAD_ID,
    TUTTI_GIN_BAD_SIGNAL,
    TUTTI_GIN_FOR_KERNELS,
    TUTTI_GIN_SPOILED /* the last */
};

struct tutti_gin_fault {
    uint64_t verdict, window, offset, bytes;
    int32_t peer, origin;
};

/* Those with a place come first, and replies last. */
enum tutti_proxy_code {
    TUTTI_PROXY_PUT,
    TUTTI_PROXY_GET,    /* `reply` is the origin's address */
    TUTTI_PROXY_ATOMIC, /* `reply` is an answer's index, plus 1, or 0 */
    TUTTI_PROXY_PING,   /* likewise */
    TUTTI_PROXY_DATA,   /* these two carry it back */
    TUTTI_PROXY_ANSWER
};

/* A put and a reply's data are followed by their bytes, in the same slot. */
struct tutti_gin_message {
    uint8_t code, op, signal_op, unused;
    int32_t peer; /* where it goes or, once it has arrived, where it came from */
    uint64_t bytes, window, offset;
    uint64_t value, compared, reply;
    uint64_t signal_window, signal_offset;
};

struct tutti_gin_slot {
    uint64_t ticket; /* plus 1, once the rest is written */
    struct tutti_gin_message message;
    char padding[TUTTI_GIN_HEADER_BYTES - sizeof(uint64_t) - sizeof(struct tutti_gin_message)];
    char payload[TUTTI_GIN_PAYLOAD_BYTES];
};

/* Writers draw tickets, and one reader takes the slots in their order. */
struct tutti_gin_ring {
    uint64_t taken, padding[2 * TUTTI_GIN_LINE_WORDS - 1];
    struct tutti_gin_slot slots[TUTTI_GIN_RING_SLOTS];
};

/* In host memory, which a GPU rank has pinned: what callers and the rank's proxy tell each other. */
struct tutti_gin_port {
    uint64_t failure, padding[2 * TUTTI_GIN_LINE_WORDS - 1]; /* an ncclResult_t that ends all waits */
    uint64_t report; /* of a long wait: its milliseconds, times 2^16, plus 2, plus its peer */
    struct tutti_gin_fault fault;
    uint64_t more_padding[2 * TUTTI_GIN_LINE_WORDS - 6];
    struct tutti_gin_ring outward, inward; /* only kernels read the second */
};

/* Counts of the messages to one peer: all so far, as of the latest get, and those known to have taken effect.
 */
struct tutti_gin_traffic {
    uint64_t sent, asked, settled;
};

struct tutti_gin_answer {
    uint64_t stage, value; /* 0 while it is free, 1 while it is awaited, 2 once it has come */
};

/* In the rank's own memory. */
struct tutti_gin_state {
    uint64_t has_proxy, is_spoiled, padding[2 * TUTTI_GIN_LINE_WORDS - 2];
    uint64_t tickets, drained, is_draining, departures;
    struct tutti_gin_answer answers[TUTTI_GIN_ANSWERS];
};

struct tutti_gin_wait {
    uint64_t polls, started_ns, reported_ns;
    int peer;
};

#endif
