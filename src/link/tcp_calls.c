/* tcp_calls.c: how two endpoints on TCP come to have one connection.
 *
 * A caller sends a hello, and may send more once it is welcomed. Where calls cross, that of the lower number
 * wins. A call that fails is made again. */
#include <errno.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include "base/process.h"
#include "link/key.h"
#include "link/socket.h"
#include "link/tcp_parts.h"

/* Beyond one for each peer. */
enum { MOST_STRANGERS = 32 };
/* A firewall may forget a connection that is idle for longer. */
enum { KEEPALIVE_S = 60, ACCEPTED_AT_ONCE = 64 };
static const uint64_t REDIAL_NS = 5 * TUTTI_MS_NS;
static const char WELCOME = 'w';

struct hello {
    uint64_t token[2]; /* the callee's */
    uint64_t number;   /* the caller's */
};

int tutti_tcp_listen(struct tutti_tcp_endpoint *endpoint)
{
    union tutti_sockaddr own = tutti_address_expand((struct tutti_address){ endpoint->place.ip, 0 });
    if ((endpoint->watcher = tutti_descriptor_raise(epoll_create1(EPOLL_CLOEXEC))) < 0 ||
        (endpoint->listener = tutti_socket_open(own.any.sa_family)) < 0 ||
        bind(endpoint->listener, &own.any, sizeof own) != 0 || listen(endpoint->listener, SOMAXCONN) != 0 ||
        epoll_ctl(endpoint->watcher, EPOLL_CTL_ADD, endpoint->listener,
                  &(struct epoll_event){ EPOLLIN, { NULL } }) != 0)
        return errno;
    endpoint->name.address = tutti_address_of_socket(endpoint->listener);
    return 0;
}

/* Takes the socket, which may be -1. Gives NULL with an errno. */
static struct tutti_tcp_connection *adopt(struct tutti_tcp_endpoint *endpoint, int socket, uint32_t events)
{
    if (socket < 0)
        return NULL;
    struct tutti_tcp_connection *connection = calloc(1, sizeof *connection);
    if (!connection || epoll_ctl(endpoint->watcher, EPOLL_CTL_ADD, socket,
                                 &(struct epoll_event){ events, { connection } }) != 0) {
        int error = errno;
        free(connection);
        tutti_socket_close(socket);
        errno = error;
        return NULL;
    }
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ KEEPALIVE_S }, sizeof(int));
    connection->socket = socket, connection->events = events;
    connection->next = endpoint->connections;
    return endpoint->connections = connection;
}

void tutti_tcp_watch(const struct tutti_tcp_endpoint *endpoint, struct tutti_tcp_connection *connection,
                     uint32_t events)
{
    if (connection->events != events)
        epoll_ctl(endpoint->watcher, EPOLL_CTL_MOD, connection->socket,
                  &(struct epoll_event){ connection->events = events, { connection } });
}

/* A child that is being forked may still have the socket, and closing alone would leave it watched. */
void tutti_tcp_hang_up(struct tutti_tcp_endpoint *endpoint, struct tutti_tcp_connection *connection)
{
    epoll_ctl(endpoint->watcher, EPOLL_CTL_DEL, connection->socket, NULL);
    tutti_socket_close(connection->socket);
    connection->socket = -1;
    if (connection->state != TUTTI_TCP_STRANGER)
        endpoint->peers[connection->peer].connection = NULL;
    struct tutti_tcp_connection **link = &endpoint->connections;
    while (*link != connection)
        link = &(*link)->next;
    *link = connection->next;
    connection->next = endpoint->ended;
    endpoint->ended = connection;
}

/* ---- The caller ---- */

static void greet(struct tutti_tcp_endpoint *endpoint, struct tutti_tcp_connection *connection)
{
    struct tutti_tcp_peer *peer = &endpoint->peers[connection->peer];
    struct hello hello = { { peer->name.token[0], peer->name.token[1] }, (uint64_t)endpoint->place.number };
    ssize_t sent = send(connection->socket, &hello, sizeof hello, MSG_NOSIGNAL);
    if (sent == sizeof hello) {
        connection->state = TUTTI_TCP_GREETED;
        peer->dial_error = 0;
        tutti_tcp_watch(endpoint, connection, EPOLLIN);
    } else if (sent >= 0 || errno != EAGAIN) {
        peer->dial_error = sent < 0 ? errno : 0;
        tutti_tcp_hang_up(endpoint, connection);
    }
}

static void await_welcome(struct tutti_tcp_endpoint *endpoint, struct tutti_tcp_connection *connection)
{
    char answer = 0;
    if (recv(connection->socket, &answer, 1, 0) < 0 && errno == EAGAIN)
        return;
    if (answer == WELCOME)
        connection->state = TUTTI_TCP_OPEN;
    else
        tutti_tcp_hang_up(endpoint, connection);
}

int tutti_tcp_dial(struct tutti_tcp_endpoint *endpoint, int number)
{
    struct tutti_tcp_peer *peer = &endpoint->peers[number];
    if (peer->connection || tutti_now_ns() < peer->redial_ns)
        return EAGAIN;
    peer->redial_ns = tutti_now_ns() + REDIAL_NS;
    union tutti_sockaddr there = tutti_address_expand(peer->name.address);
    struct tutti_tcp_connection *connection = peer->connection =
        adopt(endpoint, tutti_socket_open(there.any.sa_family), EPOLLOUT);
    if (!connection)
        return errno;
    connection->peer = number, connection->state = TUTTI_TCP_DIALLED;
    if (connect(connection->socket, &there.any, sizeof there) == 0 || errno == EINPROGRESS) {
        greet(endpoint, connection);
    } else {
        peer->dial_error = errno;
        tutti_tcp_hang_up(endpoint, connection);
    }
    return EAGAIN;
}

/* ---- The callee ---- */

static bool admits(const struct tutti_tcp_endpoint *endpoint, const struct hello *hello)
{
    if (!tutti_secret_equal(hello->token, endpoint->name.token) ||
        hello->number >= (uint64_t)endpoint->place.peers)
        return false;
    const struct tutti_tcp_peer *peer = &endpoint->peers[hello->number];
    return !peer->error && (!peer->connection || (peer->connection->state != TUTTI_TCP_OPEN &&
                                                  hello->number < (uint64_t)endpoint->place.number));
}

static void await_hello(struct tutti_tcp_endpoint *endpoint, struct tutti_tcp_connection *connection)
{
    struct hello hello;
    ssize_t got = recv(connection->socket, connection->ahead + connection->ahead_end,
                       sizeof hello - connection->ahead_end, 0);
    if (got > 0 ? (connection->ahead_end += (size_t)got) < sizeof hello : got < 0 && errno == EAGAIN)
        return;
    memcpy(&hello, connection->ahead, sizeof hello);
    if (got <= 0 || !admits(endpoint, &hello) || send(connection->socket, &WELCOME, 1, MSG_NOSIGNAL) != 1) {
        tutti_tcp_hang_up(endpoint, connection);
        return;
    }
    struct tutti_tcp_peer *peer = &endpoint->peers[hello.number];
    if (peer->connection)
        tutti_tcp_hang_up(endpoint, peer->connection);
    peer->connection = connection;
    connection->peer = (int)hello.number, connection->state = TUTTI_TCP_OPEN;
    connection->ahead_end = 0;
}

/* Silent callers cannot keep a peer out, since the oldest makes way. */
static void limit_strangers(struct tutti_tcp_endpoint *endpoint)
{
    struct tutti_tcp_connection *oldest = NULL;
    int strangers = 0;
    for (struct tutti_tcp_connection *each = endpoint->connections; each; each = each->next)
        if (each->state == TUTTI_TCP_STRANGER)
            oldest = each, strangers++;
    if (oldest && strangers > endpoint->place.peers + MOST_STRANGERS)
        tutti_tcp_hang_up(endpoint, oldest);
}

void tutti_tcp_accept(struct tutti_tcp_endpoint *endpoint)
{
    for (int i = 0; i < ACCEPTED_AT_ONCE; i++) {
        struct tutti_tcp_connection *caller =
            adopt(endpoint, tutti_socket_accept(endpoint->listener), EPOLLIN);
        /* Without a descriptor, Linux does not say whether there is another caller. */
        endpoint->accept_error = !caller && i == 0 && tutti_error_is_shortage(errno) ? errno : 0;
        if (!caller)
            return;
        await_hello(endpoint, caller);
        limit_strangers(endpoint);
    }
}

void tutti_tcp_shake_hands(struct tutti_tcp_endpoint *endpoint, struct tutti_tcp_connection *connection)
{
    if (connection->state == TUTTI_TCP_STRANGER)
        await_hello(endpoint, connection);
    else if (connection->state == TUTTI_TCP_DIALLED)
        greet(endpoint, connection);
    else
        await_welcome(endpoint, connection);
}
