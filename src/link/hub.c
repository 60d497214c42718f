/* A caller greets, gets the segment, takes its seat and hangs up; if it cannot, it says why first. */
#include "link/hub.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/yield.h"
#include "link/idle.h"
#include "link/mesh.h"
#include "link/socket.h"

enum { MOST_CALLERS = 32, POLL_MS = 20, STRANGER = -1 };
static const uint64_t BRISK_NS = 200 * TUTTI_MS_NS;

struct caller {
    int socket;
    int rank; /* STRANGER until it has shown the secret */
};

struct hub {
    struct tutti_team *team;
    struct tutti_greeting *answer;
    int listener;
    struct caller callers[MOST_CALLERS]; /* oldest first */
    int caller_count;
    struct tutti_stopwatch waited;
    int finished; /* ranks that have called and hung up */
};

static bool has_failed(const struct hub *hub)
{
    return hub->answer->result != ncclSuccess;
}

/* Takes the thread's last error for the answer. */
static void adopt(struct hub *hub, ncclResult_t result)
{
    if (has_failed(hub) || result == ncclSuccess)
        return;
    hub->answer->result = result;
    snprintf(hub->answer->text, sizeof hub->answer->text, "%s", tutti_error_last());
}

#define FAIL(hub, ...) (has_failed(hub) ? (void)0 : adopt(hub, tutti_team_fail((hub)->team, __VA_ARGS__)))

static void hang_up(struct hub *hub, struct caller *caller)
{
    tutti_socket_close(caller->socket);
    hub->finished += caller->rank != STRANGER;
    hub->caller_count--;
    memmove(caller, caller + 1, (size_t)(hub->callers + hub->caller_count - caller) * sizeof *caller);
}

static void vet(struct hub *hub, const struct tutti_greeting *greeting)
{
    const struct tutti_team *team = hub->team;
    if (strcmp(greeting->version, TUTTI_VERSION) != 0)
        FAIL(hub, ncclInvalidUsage, "rank %d runs Tutti %s, but rank %d runs %s", greeting->rank,
             greeting->version, team->rank, TUTTI_VERSION);
    if (greeting->size != team->size)
        FAIL(hub, ncclInvalidUsage, "rank %d gave nranks %d, but rank %d gave nranks %d", greeting->rank,
             greeting->size, team->rank, team->size);
    if (greeting->rank < team->size &&
        atomic_exchange(&team->control->seats[greeting->rank].is_claimed, true))
        FAIL(hub, ncclInvalidUsage, "two callers joined as rank %d", greeting->rank);
}

/* Returns whether the caller has more to say. */
static bool hear(struct hub *hub, struct caller *caller)
{
    struct tutti_team *team = hub->team;
    struct tutti_greeting greeting;
    ssize_t bytes = recv(caller->socket, &greeting, sizeof greeting, MSG_DONTWAIT | MSG_TRUNC);
    bool is_valid = bytes > 0 && tutti_greeting_decode(&greeting, (size_t)bytes, team->key.secret);
    if (is_valid && greeting.result != ncclSuccess)
        FAIL(hub, (ncclResult_t)greeting.result, "%s", greeting.text);

    if (is_valid && caller->rank == STRANGER) {
        caller->rank = greeting.rank;
        vet(hub, &greeting);
        size_t answer_bytes = tutti_greeting_bytes(hub->answer);
        if (!has_failed(hub) && tutti_segment_send(team->segment, caller->socket, hub->answer, answer_bytes))
            return true;
        if (errno != EPIPE && errno != ECONNRESET)
            FAIL(hub, ncclSystemError, "rank %d could not pass the shared segment to rank %d: %s", team->rank,
                 caller->rank, strerror(errno));
        if (has_failed(hub))
            send(caller->socket, hub->answer, tutti_greeting_bytes(hub->answer), MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    if (caller->rank != STRANGER && !has_failed(hub) &&
        team->control->seats[caller->rank].state == TUTTI_SEAT_EMPTY)
        FAIL(hub, ncclRemoteError, "rank %d has exited, been killed or aborted while it was joining",
             caller->rank);
    return false;
}

/* Silent callers cannot keep a rank out, and a slow rank that loses its place calls again. */
static bool evict_stranger(struct hub *hub)
{
    for (struct caller *caller = hub->callers; caller < hub->callers + hub->caller_count; caller++) {
        if (caller->rank == STRANGER) {
            /* Unread data would turn the hang-up into a reset, which hides the byte. */
            char byte = TUTTI_HUB_BUSY;
            shutdown(caller->socket, SHUT_RD);
            send(caller->socket, &byte, sizeof byte, MSG_DONTWAIT | MSG_NOSIGNAL);
            recv(caller->socket, &byte, sizeof byte, MSG_DONTWAIT);
            hang_up(hub, caller);
            return true;
        }
    }
    return false;
}

static void accept_caller(struct hub *hub)
{
    if (hub->caller_count == MOST_CALLERS && !evict_stranger(hub))
        return;
    int pid, connection = tutti_socket_accept(hub->listener), error = errno;
    if (connection >= 0 && tutti_socket_is_same_user(connection, &pid))
        hub->callers[hub->caller_count++] = (struct caller){ connection, STRANGER };
    else if (connection >= 0)
        tutti_socket_close(connection);
    else if (error == EMFILE && hub->caller_count)
        evict_stranger(hub);
    else if (error != EAGAIN && error != ECONNABORTED && error != EINTR)
        FAIL(hub, ncclSystemError, "rank %d could not accept another rank's connection: %s", hub->team->rank,
             strerror(error));
}

static void listen_once(struct hub *hub)
{
    struct pollfd watched[MOST_CALLERS + 1];
    int count = hub->caller_count;
    for (int i = 0; i <= count; i++)
        watched[i] = (struct pollfd){ i < count ? hub->callers[i].socket : hub->listener, POLLIN, 0 };
    /* Ranks of other machines take their seats without a call. */
    tutti_poll_descriptors(watched, (nfds_t)count + 1, hub->waited.ns,
                           hub->waited.ns < BRISK_NS ? 1 : POLL_MS);
    for (int i = count - 1; i >= 0; i--)
        if (watched[i].revents && !hear(hub, &hub->callers[i]))
            hang_up(hub, &hub->callers[i]);
    if (watched[count].revents)
        accept_caller(hub);
}

static int count_local_ranks(const struct tutti_team *team)
{
    return team->has_envoys ? tutti_team_local_size(team) : team->size - (int)team->control->remote_seats;
}

static void examine(struct hub *hub, uint64_t waited_ns)
{
    struct tutti_team *team = hub->team;
    struct tutti_awaited awaited = { team, team->rank, { .kind = TUTTI_KIND_COUNT } };
    for (int rank = team->size - 1; rank >= 0; rank--)
        if (tutti_team_expects(team, rank))
            awaited.peer = rank;
    adopt(hub, tutti_team_examine(&awaited, waited_ns, tutti_never, NULL));
}

ncclResult_t tutti_hub_serve(struct tutti_team *team, int listener, struct tutti_greeting *own)
{
    struct hub hub = { .team = team, .answer = own, .listener = listener };
    uint64_t examined_ns = 0;
    while (hub.finished < count_local_ranks(team) - 1 && tutti_team_cancellation(team) == ncclSuccess) {
        uint64_t unexamined_ns = tutti_stopwatch_tick(&hub.waited) - examined_ns;
        if (has_failed(&hub) && unexamined_ns >= TUTTI_HUB_GRACE_NS)
            break;
        if (!has_failed(&hub) && unexamined_ns >= POLL_MS * TUTTI_MS_NS) {
            examined_ns = hub.waited.ns;
            examine(&hub, hub.waited.ns);
        }
        listen_once(&hub);
        tutti_mesh_tend(team->hub_node);
    }
    while (hub.caller_count)
        hang_up(&hub, hub.callers);
    return tutti_team_interruption(team);
}
