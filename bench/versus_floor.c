/* The least that a call can take: ranks hear from each other, and each copies what it gets. Between two
 * machines, the bytes that must cross go over a bare TCP connection instead. */
#include "versus.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "bare.h"
#include "cli/args.h"

_Static_assert((int)BARE_MOST_RANKS >= TUTTI_MAX_RANKS, "a place on the board for each rank");

static struct bare_rank self;
/* Ranks from `near_ranks` on are on the far machine. The first of each machine has an end of the wire. */
static int near_ranks, wire = -1;

static void require_socket(bool is_done, const char *attempt)
{
    if (!is_done)
        tutti_die("cannot %s for --wire: %s", attempt, strerror(errno));
}

static void lay_wire(struct in_addr host)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = host };
    socklen_t length = sizeof address;
    int listener = -1;
    if (self.rank == 0) {
        listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        require_socket(listener >= 0 && !bind(listener, (struct sockaddr *)&address, length) &&
                           !listen(listener, 1) &&
                           !getsockname(listener, (struct sockaddr *)&address, &length),
                       "listen");
    }
    PMPI_Bcast(&address, sizeof address, MPI_BYTE, 0, MPI_COMM_WORLD);
    if (self.rank == near_ranks) {
        wire = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        require_socket(wire >= 0 && !connect(wire, (struct sockaddr *)&address, length), "connect");
    }
    versus_clock_now();
    if (self.rank == 0) {
        require_socket((wire = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0, "accept");
        close(listener);
    }
    if (wire >= 0)
        setsockopt(wire, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
}

void versus_floor_open(int rank, int ranks, bool cores_shared, const char *wire_address)
{
    self = (struct bare_rank){ versus_share(rank, sizeof *self.board), rank, ranks,
                               .cores_shared = cores_shared };
    near_ranks = ranks;
    if (!wire_address)
        return;
    struct in_addr host;
    if (!inet_pton(AF_INET, wire_address, &host))
        tutti_die_of_usage("--wire: '%s' is not an IPv4 address", wire_address);
    near_ranks = (ranks + 1) / 2;
    lay_wire(host);
}

static size_t bytes_moved(ssize_t result)
{
    require_socket(result > 0 || (result < 0 && errno == EAGAIN), "send or receive");
    if (result < 0 && self.cores_shared)
        sched_yield();
    return result > 0 ? (size_t)result : 0;
}

/* An all-to-all's bytes may be more than a buffer holds, so each piece starts at the buffer's start. */
static void cross(const struct versus_call *call, size_t piece_bytes, size_t out_bytes, size_t in_bytes)
{
    while (wire >= 0 && (out_bytes || in_bytes)) {
        if (out_bytes)
            out_bytes -= bytes_moved(
                send(wire, call->send, tutti_min(out_bytes, piece_bytes), MSG_DONTWAIT | MSG_NOSIGNAL));
        if (in_bytes)
            in_bytes -=
                bytes_moved(recv(wire, call->receive, tutti_min(in_bytes, piece_bytes), MSG_DONTWAIT));
    }
}

static bool goes_both_ways(const struct versus_operation *operation)
{
    return operation->send && operation->receive && operation->origin != VERSUS_SUM_SO_FAR;
}

static void cross_collective(const struct versus_call *call, size_t block_bytes)
{
    const struct versus_operation *operation = call->operation;
    size_t near = (size_t)near_ranks, far = (size_t)(call->ranks - near_ranks);
    bool is_from_each = operation->origin == VERSUS_RANK_OF_BLOCK,
         is_to_each = operation->root_send == VERSUS_EACH_RANK;
    size_t outward = operation->receive ? (is_from_each ? near : 1) * (is_to_each ? far : 1) : 0;
    size_t inward = goes_both_ways(operation) || !operation->receive
                        ? (is_from_each ? far : 1) * (is_to_each ? near : 1)
                        : 0;
    cross(call, block_bytes * (is_from_each || is_to_each ? near : 1),
          block_bytes * (call->rank ? inward : outward), block_bytes * (call->rank ? outward : inward));
}

/* A reduce-scatter reads every block for the one that it gets. */
static void copy(const struct versus_call *call)
{
    size_t read_bytes = call->operation->origin == VERSUS_SUM ? call->send_bytes : call->receive_bytes;
    for (size_t done = 0; call->receive_bytes && done < read_bytes; done += call->receive_bytes)
        memcpy(call->receive, call->send + done, call->receive_bytes);
}

static void ping_pong(const struct versus_call *call, size_t bytes)
{
    if (call->ranks == 2 && near_ranks == 1) {
        cross(call, bytes, call->rank ? 0 : bytes, call->rank ? bytes : 0);
        cross(call, bytes, call->rank ? bytes : 0, call->rank ? 0 : bytes);
        return;
    }
    /* The two copies follow each other. */
    for (int way = 0; way < 2 && call->rank % 2 == 0; way++)
        copy(call);
    bare_ping_pong(&self);
}

int versus_floor(const struct versus_call *call)
{
    size_t block_bytes = (size_t)call->count * tutti_type_bytes(call->datatype);
    if (call->operation->origin == VERSUS_PARTNER) {
        ping_pong(call, block_bytes);
    } else if (near_ranks < call->ranks) {
        cross_collective(call, block_bytes);
    } else {
        bool is_batched = call->manner == VERSUS_GROUPED || call->manner == VERSUS_STREAMED;
        bool is_one_way =
            (call->operation->send || call->operation->receive) && !goes_both_ways(call->operation);
        copy(call);
        (is_batched || is_one_way ? bare_stream : bare_meet)(&self);
    }
    return 0;
}
