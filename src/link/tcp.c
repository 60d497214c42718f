/* tcp.c: messages on an endpoint's open connections. Each follows a header that gives its length. */
#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/process.h"
#include "link/socket.h"
#include "link/tcp_parts.h"

_Static_assert(sizeof(struct tutti_tcp_name) <= TUTTI_ENDPOINT_NAME_BYTES, "it is on the card");

enum { EVENTS_AT_ONCE = 64, MOST_HASTY_POLLS = 8 };

/* Linux copies a message to the start of a page, and AMD's Zen 3 takes ten times as long if that puts the
 * data up to 31 bytes further into its page than it was. A long buffer from malloc() starts 16 bytes into
 * its page. So only a tagged message, which is long, has the padding, and starts on the fourth cache line. */
struct header {
    uint64_t tag;
    uint32_t bytes, is_tagged;
    char padding[3 * TUTTI_LINE_BYTES - 2 * sizeof(uint64_t)];
};

static size_t header_bytes(bool is_tagged)
{
    return is_tagged ? sizeof(struct header) : offsetof(struct header, padding);
}

static struct tutti_tcp_endpoint *own(struct tutti_endpoint *endpoint)
{
    return (struct tutti_tcp_endpoint *)endpoint;
}

/* ---- Queues ---- */

static void push(struct tutti_tcp_queue *queue, struct tutti_network_op *op)
{
    op->context[0] = NULL;
    if (queue->first)
        queue->last->context[0] = op;
    else
        queue->first = op;
    queue->last = op;
}

/* Takes the first with a tag, or the very first if that is NULL. */
static struct tutti_network_op *take(struct tutti_tcp_queue *queue, const uint64_t *tag)
{
    struct tutti_network_op *op = queue->first, *previous = NULL;
    for (; op && tag && op->tag != *tag; op = op->context[0])
        previous = op;
    if (!op)
        return NULL;
    if (previous)
        previous->context[0] = op->context[0];
    else
        queue->first = op->context[0];
    if (queue->last == op)
        queue->last = previous;
    return op;
}

static void complete(struct tutti_tcp_endpoint *endpoint, struct tutti_network_op *op, int error)
{
    op->error = error;
    push(&endpoint->done, op);
}

static void fail_all(struct tutti_tcp_endpoint *endpoint, struct tutti_tcp_queue *queue, int error)
{
    for (struct tutti_network_op *op; (op = take(queue, NULL));)
        complete(endpoint, op, error);
}

/* ---- Outward ---- */

/* Returns as sendmsg() does. */
static ssize_t send_rest(const struct tutti_tcp_connection *connection, const struct tutti_network_op *op)
{
    struct header header = { op->tag, (uint32_t)op->bytes, op->is_tagged, { 0 } };
    struct iovec parts[] = { { &header, header_bytes(op->is_tagged) },
                             { op->buffer, op->bytes - op->tail_bytes },
                             { (void *)op->tail, op->tail_bytes } };
    size_t first = 0, skipped_bytes = connection->sent_bytes;
    for (; first + 1 < TUTTI_COUNT_OF(parts) && skipped_bytes >= parts[first].iov_len; first++)
        skipped_bytes -= parts[first].iov_len;
    parts[first].iov_base = (char *)parts[first].iov_base + skipped_bytes;
    parts[first].iov_len -= skipped_bytes;
    struct msghdr message = { .msg_iov = parts + first, .msg_iovlen = TUTTI_COUNT_OF(parts) - first };
    return sendmsg(connection->socket, &message, MSG_NOSIGNAL);
}

/* After an error the connection stays, until what came before that has been read. */
static void write_out(struct tutti_tcp_endpoint *endpoint, struct tutti_tcp_connection *connection)
{
    for (const struct tutti_network_op *op; (op = connection->sends.first);) {
        ssize_t sent = send_rest(connection, op);
        if (sent < 0 && errno != EAGAIN)
            fail_all(endpoint, &connection->sends, endpoint->peers[connection->peer].error = errno);
        if (sent < 0 || (connection->sent_bytes += (size_t)sent) < header_bytes(op->is_tagged) + op->bytes)
            break;
        connection->sent_bytes = 0;
        complete(endpoint, take(&connection->sends, NULL), 0);
    }
    tutti_tcp_watch(endpoint, connection, EPOLLIN | (connection->sends.first ? EPOLLOUT : 0));
}

static int start_send(struct tutti_tcp_endpoint *endpoint, struct tutti_network_op *op)
{
    struct tutti_tcp_peer *peer = &endpoint->peers[op->peer];
    struct tutti_tcp_connection *connection = peer->connection;
    if (peer->error)
        return peer->error;
    if (!connection || connection->state != TUTTI_TCP_OPEN)
        return tutti_tcp_dial(endpoint, op->peer);
    endpoint->partner = peer;
    push(&connection->sends, op);
    if (connection->sends.first == op)
        write_out(endpoint, connection);
    if (connection->sends.first)
        tutti_network_op_gather(op);
    return 0;
}

/* ---- Inward ---- */

static void lose(struct tutti_tcp_endpoint *endpoint, struct tutti_tcp_connection *connection, int error)
{
    struct tutti_tcp_peer *peer = &endpoint->peers[connection->peer];
    peer->error = error;
    if (connection->filling)
        complete(endpoint, connection->filling, error);
    fail_all(endpoint, &connection->sends, error);
    fail_all(endpoint, &peer->tagged_receives, error);
    tutti_tcp_hang_up(endpoint, connection);
}

static void fill(struct tutti_tcp_endpoint *endpoint, struct tutti_tcp_connection *connection, size_t bytes)
{
    if ((connection->filled_bytes += bytes) < connection->filling->bytes)
        return;
    complete(endpoint, connection->filling, 0);
    connection->filling = NULL;
}

/* Gives receives the messages that have been read ahead. Returns an errno. */
static int unpack(struct tutti_tcp_endpoint *endpoint, struct tutti_tcp_connection *connection)
{
    for (struct header header; !connection->filling;) {
        const char *start = connection->ahead + connection->ahead_start;
        size_t bytes = connection->ahead_end - connection->ahead_start;
        if (bytes >= header_bytes(false))
            memcpy(&header, start, header_bytes(false));
        if (bytes < header_bytes(false) || bytes < header_bytes(header.is_tagged)) {
            memmove(connection->ahead, start, connection->ahead_end = bytes);
            connection->ahead_start = 0;
            return 0;
        }
        struct tutti_network_op *op = connection->filling =
            header.is_tagged ? take(&endpoint->peers[connection->peer].tagged_receives, &header.tag)
                             : take(&endpoint->receives, NULL);
        if (!op && !header.is_tagged) {
            endpoint->starved += connection->is_starved = true;
            return 0;
        }
        if (!op || header.bytes > op->bytes)
            return EPROTO;
        bytes = tutti_min(bytes - header_bytes(header.is_tagged), op->bytes = header.bytes);
        if (bytes)
            memcpy(op->buffer, start + header_bytes(header.is_tagged), bytes);
        connection->ahead_start += header_bytes(header.is_tagged) + bytes;
        connection->filled_bytes = 0;
        fill(endpoint, connection, bytes);
    }
    connection->ahead_start = connection->ahead_end = 0;
    return 0;
}

/* Returns 0 if more may have come, EAGAIN if not, or the error that ends the connection. */
static int read_once(struct tutti_tcp_endpoint *endpoint, struct tutti_tcp_connection *connection)
{
    const struct tutti_network_op *op = connection->filling;
    size_t rest_bytes = op ? op->bytes - connection->filled_bytes : 0;
    struct iovec parts[] = { { op ? (char *)op->buffer + connection->filled_bytes : NULL, rest_bytes },
                             { connection->ahead + connection->ahead_end,
                               sizeof connection->ahead - connection->ahead_end } };
    ssize_t got = op ? recvmsg(connection->socket, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, 0)
                     : recv(connection->socket, parts[1].iov_base, parts[1].iov_len, 0);
    if (got <= 0)
        return got ? errno : ECONNRESET;
    endpoint->partner = &endpoint->peers[connection->peer];
    size_t direct_bytes = tutti_min((size_t)got, rest_bytes);
    connection->ahead_end += (size_t)got - direct_bytes;
    if (op)
        fill(endpoint, connection, direct_bytes);
    int error = unpack(endpoint, connection);
    return error || (size_t)got == rest_bytes + parts[1].iov_len ? error : EAGAIN;
}

static void read_in(struct tutti_tcp_endpoint *endpoint, struct tutti_tcp_connection *connection)
{
    int error = 0;
    while (!error && !connection->is_starved)
        error = read_once(endpoint, connection);
    if (error && error != EAGAIN)
        lose(endpoint, connection, error);
}

static void feed_the_starved(struct tutti_tcp_endpoint *endpoint)
{
    for (struct tutti_tcp_connection *connection = endpoint->connections, *next;
         connection && endpoint->receives.first; connection = next) {
        next = connection->next;
        if (!connection->is_starved)
            continue;
        connection->is_starved = false;
        endpoint->starved--;
        int error = unpack(endpoint, connection);
        if (error)
            lose(endpoint, connection, error);
    }
}

/* ---- The calls ---- */

static int start(struct tutti_endpoint *endpoint, struct tutti_network_op *op)
{
    if (op->sends)
        return start_send(own(endpoint), op);
    struct tutti_tcp_peer *peer = &own(endpoint)->peers[op->peer];
    if (op->is_tagged && peer->error && !peer->connection)
        return peer->error;
    push(op->is_tagged ? &peer->tagged_receives : &own(endpoint)->receives, op);
    return 0;
}

static void serve(struct tutti_tcp_endpoint *endpoint, struct epoll_event event)
{
    struct tutti_tcp_connection *connection = event.data.ptr;
    if (!connection) {
        tutti_tcp_accept(endpoint);
    } else if (connection->socket >= 0 && connection->state != TUTTI_TCP_OPEN) {
        tutti_tcp_shake_hands(endpoint, connection);
    } else if (connection->socket >= 0) {
        if (event.events & EPOLLOUT)
            write_out(endpoint, connection);
        if (event.events & ~(uint32_t)EPOLLOUT)
            read_in(endpoint, connection);
    }
}

static void serve_all(struct tutti_tcp_endpoint *endpoint)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    endpoint->hasty_polls = 0;
    for (int i = 0, ready = epoll_wait(endpoint->watcher, events, EVENTS_AT_ONCE, 0); i < ready; i++)
        serve(endpoint, events[i]);
}

static void free_ended(struct tutti_tcp_endpoint *endpoint)
{
    for (struct tutti_tcp_connection *connection; (connection = endpoint->ended); free(connection))
        endpoint->ended = connection->next;
}

/* An answer mostly comes from the partner, and asking first whether it has would add a tenth to its time. */
static int poll_endpoint(struct tutti_endpoint *polled, struct tutti_network_op **done, int most)
{
    struct tutti_tcp_endpoint *endpoint = own(polled);
    if (endpoint->starved)
        feed_the_starved(endpoint);
    if (!endpoint->done.first && endpoint->partner && endpoint->partner->connection)
        read_in(endpoint, endpoint->partner->connection);
    if (!endpoint->done.first || ++endpoint->hasty_polls > MOST_HASTY_POLLS)
        serve_all(endpoint);
    free_ended(endpoint);
    int count = 0;
    while (count < most && (done[count] = take(&endpoint->done, NULL)))
        count++;
    return count;
}

static int introduce(struct tutti_endpoint *endpoint, int peer, const struct tutti_endpoint_card *card)
{
    struct tutti_tcp_name *name = &own(endpoint)->peers[peer].name;
    if (!name->address.port)
        memcpy(name, card->name, sizeof *name);
    return 0;
}

static void halt(struct tutti_endpoint *halted)
{
    struct tutti_tcp_endpoint *endpoint = own(halted);
    while (endpoint->connections)
        tutti_tcp_hang_up(endpoint, endpoint->connections);
    free_ended(endpoint);
    if (endpoint->listener >= 0)
        tutti_socket_close(endpoint->listener);
    if (endpoint->watcher >= 0)
        close(endpoint->watcher);
    endpoint->listener = endpoint->watcher = -1;
}

static void close_endpoint(struct tutti_endpoint *endpoint)
{
    halt(endpoint);
    free(endpoint);
}

static int open_endpoint(struct tutti_endpoint_place place, struct tutti_endpoint_card *card,
                         struct tutti_endpoint **opened)
{
    struct tutti_tcp_endpoint *endpoint =
        calloc(1, sizeof *endpoint + (size_t)place.peers * sizeof *endpoint->peers);
    if (!endpoint) {
        tutti_error_report_errno(ENOMEM, "open an endpoint");
        return ENOMEM;
    }
    endpoint->place = place;
    endpoint->listener = endpoint->watcher = -1;
    int error = tutti_tcp_listen(endpoint);
    if (error)
        tutti_error_report_errno(error, "listen at %s", tutti_ip_describe(place.ip).text);
    else if (tutti_random_fill(endpoint->name.token, sizeof endpoint->name.token) != ncclSuccess)
        error = EIO;
    if (error) {
        close_endpoint((struct tutti_endpoint *)endpoint);
        return error;
    }
    *card = (struct tutti_endpoint_card){ .runs_on_sockets = true };
    memcpy(card->name, &endpoint->name, sizeof endpoint->name);
    *opened = (struct tutti_endpoint *)endpoint;
    return 0;
}

static int error_of(const struct tutti_endpoint *asked, int number)
{
    const struct tutti_tcp_endpoint *endpoint = (const struct tutti_tcp_endpoint *)asked;
    const struct tutti_tcp_peer *peer = &endpoint->peers[number];
    if (peer->error || (peer->connection && peer->connection->state == TUTTI_TCP_OPEN))
        return peer->error;
    return peer->dial_error ? peer->dial_error : endpoint->accept_error;
}

static bool is_starved(const struct tutti_endpoint *endpoint)
{
    return ((const struct tutti_tcp_endpoint *)endpoint)->starved;
}

static const char *explain(int error)
{
    return strerror(error);
}

const struct tutti_network tutti_tcp = { open_endpoint, halt,     close_endpoint,
                                         introduce,     start,    poll_endpoint,
                                         explain,       error_of, .is_starved = is_starved };
