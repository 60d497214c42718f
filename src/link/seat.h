/* seat.h: the control block of a team's segment: a seat for each rank, the first failure and a doorbell.
 *
 * The seat of a rank on another machine is a copy, made when it is needed. */
#ifndef TUTTI_LINK_SEAT_H
#define TUTTI_LINK_SEAT_H

#include <stdatomic.h>

#include "base/log.h"
#include "link/address.h"
#include "link/segment.h"
#include "plan/signature.h"

enum { TUTTI_GATHER_BYTES = 256 };

struct tutti_member {
    uint64_t process; /* random, and equal for ranks in one address space */
    uint64_t machine; /* the id of its segment: ranks are on one machine if they share that */
    tutti_ip route;   /* of a remote rank: the address from which its machine reached the root, or none */
    uint64_t kernel;  /* machines that are containers on one host share it, and its cores */
    int32_t pid;
    int32_t device; /* its ordinal in that process, or -1 for a host rank */
    unsigned char gpu_uuid[16];
    uint8_t gpu_path, protocols; /* its settings */
};

static inline bool tutti_member_shares_gpu(const struct tutti_member *one, const struct tutti_member *other)
{
    return memcmp(one->gpu_uuid, other->gpu_uuid, sizeof one->gpu_uuid) == 0;
}

/* Empty calls never wait, so a rank can make any number ahead of its peers. A run of them takes at most two
 * entries of its history, and any other call takes one. */
enum { TUTTI_HISTORY_ENTRIES = 512 };

/* A signature that other ranks read while it may change. */
struct tutti_posted_call {
    _Atomic uint64_t count, form;
};

/* Release: whoever sees part of the new call also sees whatever was stored before it. */
static inline void tutti_call_post(struct tutti_posted_call *posted, struct tutti_signature signature)
{
    atomic_store_explicit(&posted->count, signature.count, memory_order_release);
    atomic_store_explicit(&posted->form, tutti_signature_form(signature), memory_order_release);
}

struct tutti_signature tutti_call_read(const struct tutti_posted_call *posted);

struct tutti_history_entry {
    _Atomic uint64_t calls, stamp; /* as of its first call */
    struct tutti_posted_call call;
};

enum { TUTTI_PAST_TRANSFERS = 32, TUTTI_FLIGHTS = 16 };

struct tutti_past_transfer {
    struct tutti_posted_call call;
    _Atomic uint64_t calls_before;
};

/* A call that is in a long wait. flight.h describes the fields. */
struct tutti_flight {
    _Atomic uint32_t state;
    _Atomic int32_t peer;
    struct tutti_posted_call call;
    _Atomic uint64_t number, posted, moved, done;
};

enum tutti_seat_state {
    TUTTI_SEAT_EMPTY,
    TUTTI_SEAT_TAKEN, /* `member` and `mark` are valid */
    TUTTI_SEAT_REVOKED,
    TUTTI_SEAT_DESTROYED,
    TUTTI_SEAT_ABORTED
};

/* What calls to a remote rank have shown. */
enum tutti_absence { TUTTI_PRESENT, TUTTI_HAS_LEFT, TUTTI_HAS_ENDED, TUTTI_IS_UNREACHABLE };

/* What one rank publishes. Others write only `is_blamed` and `is_claimed`, and the copy of a remote rank's.
 */
struct tutti_seat {
    _Alignas(TUTTI_APART_BYTES) _Atomic uint32_t state;
    atomic_bool is_blamed; /* for a failure: it was gone or late when it was needed */
    atomic_bool is_claimed, is_remote;
    _Atomic uint8_t absence;
    int32_t mark;                 /* of its process, on the segment */
    _Atomic uint64_t answered_ns; /* when a remote rank last did */
    _Atomic uint64_t gathers;
    struct tutti_member member;
    unsigned char gathered[2][TUTTI_GATHER_BYTES];
    atomic_bool is_mustering;
    unsigned char mustered[2][TUTTI_GATHER_BYTES];

    /* For the members of a child that wait for this rank. */
    _Atomic uint64_t refused_meeting;
    _Atomic uint64_t shrinking_ns, survivors[TUTTI_MAX_RANKS / 64];

    /* The long wait that it is in. lateness.c keeps this fresh. */
    _Atomic uint64_t waiting_ns;
    _Atomic int32_t awaited_rank;
    struct tutti_posted_call waiting_call;

    _Alignas(TUTTI_APART_BYTES) atomic_int presence; /* presence.h's */

    /* Peers read the rest only once a wait has grown long, so it stays in this rank's cache. */
    _Alignas(TUTTI_APART_BYTES) _Atomic uint64_t calls; /* collectives, counted from the team's origin */
    _Atomic uint64_t entries;
    _Atomic uint64_t transfers; /* sends and receives */
    _Atomic uint32_t refused_transfers, refused_kind;
    struct tutti_history_entry history[TUTTI_HISTORY_ENTRIES];
    struct tutti_past_transfer past_transfers[TUTTI_PAST_TRANSFERS];
    struct tutti_flight flights[TUTTI_FLIGHTS];
};

/* Its index in `past_transfers`. With none so far, the entry there looks like a collective. */
static inline size_t tutti_seat_latest_transfer(const struct tutti_seat *seat)
{
    return (seat->transfers - 1) % TUTTI_PAST_TRANSFERS;
}

struct tutti_team_control {
    /* For a reader from outside. The first is stored last, and changes whenever these structures do. */
    _Atomic uint64_t layout;
    uint64_t name, ranks;     /* a spare segment has no ranks */
    _Atomic uint32_t failure; /* ncclResult_t, stored after `message` */
    _Atomic uint32_t sleepers;
    _Atomic uint32_t doorbell;
    _Atomic uint32_t failure_claimed;
    _Atomic uint32_t remote_seats;
    tutti_ip route; /* as in a member, for this machine */
    /* Where counters start: 0, or just short of wrapping. Calls would take centuries to wrap 64 bits, so
     * for them it is 32 bits. */
    uint64_t byte_origin, call_origin;
    char message[TUTTI_MESSAGE_BYTES];
    _Atomic uint64_t roll;               /* muster.c's */
    _Atomic uint32_t keepers, returners; /* ranks that have kept a share of the segment, and that have left */
    struct tutti_backing backing;
    struct tutti_seat seats[];
};

#define TUTTI_TEAM_LAYOUT \
    ((uint64_t)1 << 48 | sizeof(struct tutti_team_control) << 24 | sizeof(struct tutti_seat))

#endif
