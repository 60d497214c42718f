#include "link/agent.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/array.h"
#include "base/process.h"
#include "base/thread.h"
#include "base/yield.h"
#include "link/socket.h"

enum { MOST_STRANGERS = 32, MOST_WATCHED = 4096, MOST_PAYLOAD_BYTES = 64 << 10 };
static const uint64_t STRANGER_NS = 10 * TUTTI_SECOND_NS, HANG_UP_NS = 2 * TUTTI_SECOND_NS;
/* Without descriptors a listener stays ready, and would keep the thread spinning. */
enum { ACCEPT_RETRY_US = 5000 };

struct header {
    uint32_t type, bytes;
};

static struct agent {
    bool runs;
    int listener, bell;
    uint16_t port;
    uint64_t due_ns; /* when the thread wakes by itself */
    struct tutti_service *services;
    struct tutti_line *lines; /* newest first. Only the thread frees them */
} agent;

/* The thread is gone, and socket.c has closed the rest. */
static void forget_in_child(void)
{
    if (agent.runs)
        close(agent.bell);
    agent = (struct agent){ 0 };
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static void wake(void)
{
    eventfd_write(agent.bell, 1);
}

/* ---- Lines ---- */

static bool make_room(struct tutti_bytes *bytes, size_t count)
{
    return TUTTI_ARRAY_RESERVE(bytes->data, bytes->capacity, count) == ncclSuccess;
}

static struct tutti_line *line_create(int socket, struct tutti_address peer, uint64_t patience_ns)
{
    struct tutti_line *line = malloc(sizeof *line);
    if (!line) {
        tutti_socket_close(socket);
        return NULL;
    }
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    *line = (struct tutti_line){ .peer = peer,
                                 .deadline_ns = tutti_now_ns() + patience_ns,
                                 .socket = socket,
                                 .error = EINPROGRESS,
                                 .next = agent.lines };
    return agent.lines = line;
}

static bool has_ended(const struct tutti_line *line)
{
    return line->error != EINPROGRESS;
}

int tutti_line_dial(struct tutti_service *service, struct tutti_address address, uint64_t target,
                    uint64_t patience_ns, struct tutti_line **line)
{
    union tutti_sockaddr there = tutti_address_expand(address);
    int socket = tutti_socket_open(there.any.sa_family);
    if (socket < 0)
        return errno;
    if (!(*line = line_create(socket, address, patience_ns)))
        return ENOMEM;
    (*line)->service = service;
    if (connect(socket, &there.any, sizeof there) != 0)
        (*line)->error = errno;
    struct tutti_hello hello = { service->key, target, service->target, TUTTI_VERSION };
    tutti_line_send(*line, TUTTI_PACKET_HELLO, &hello, sizeof hello);
    return 0;
}

void tutti_line_send(struct tutti_line *line, unsigned type, const void *payload, size_t bytes)
{
    struct tutti_bytes *out = &line->out;
    if (out->count == 0)
        wake();
    if (!make_room(out, out->count + sizeof(struct header) + bytes)) {
        line->error = ENOMEM;
        return;
    }
    memcpy(out->data + out->count, &(struct header){ type, (uint32_t)bytes }, sizeof(struct header));
    if (bytes)
        memcpy(out->data + out->count + sizeof(struct header), payload, bytes);
    out->count += sizeof(struct header) + bytes;
}

void tutti_line_hang_up(struct tutti_line *line)
{
    line->service = NULL;
    line->is_stranger = false;
    line->deadline_ns = tutti_now_ns() + HANG_UP_NS;
    wake();
}

struct tutti_line *tutti_line_next(const struct tutti_service *service, const struct tutti_line *line)
{
    struct tutti_line *next = line ? line->next : agent.lines;
    while (next && next->service != service)
        next = next->next;
    return next;
}

/* Closing with data unread would reset the connection, and could lose what was sent. So it waits for the
 * peer. */
static void write_out(struct tutti_line *line)
{
    if (line->sent_bytes < line->out.count) {
        ssize_t sent = send(line->socket, line->out.data + line->sent_bytes,
                            line->out.count - line->sent_bytes, MSG_NOSIGNAL);
        /* Reading reports any error, once it has delivered what came before. */
        line->sent_bytes = sent >= 0         ? line->sent_bytes + (size_t)sent
                           : errno == EAGAIN ? line->sent_bytes
                                             : line->out.count;
    }
    if (line->sent_bytes < line->out.count)
        return;
    line->sent_bytes = line->out.count = 0;
    if (!line->service && !line->is_stranger && !line->is_shut)
        line->is_shut = shutdown(line->socket, SHUT_WR) == 0;
}

struct tutti_service *tutti_service_find(const struct tutti_team_key *key, uint64_t target)
{
    struct tutti_service *service = agent.services;
    while (service &&
           !(tutti_key_equal(&service->key, key) && service->target == target && !service->takes_any_key))
        service = service->next;
    return service;
}

static void greet(struct tutti_line *line, const struct tutti_hello *hello)
{
    line->service = tutti_service_find(&hello->key, hello->target);
    for (struct tutti_service *service = agent.services; service && !line->service; service = service->next)
        line->service = service->takes_any_key ? service : NULL;
    line->is_stranger = false;
    line->caller = hello->caller;
    if (line->service)
        line->service->calls->greeted(line->service, line, hello);
    if (!line->service) {
        tutti_line_send(line, TUTTI_PACKET_NO_SUCH_SERVICE, NULL, 0);
        tutti_line_hang_up(line);
    }
}

/* Reads one packet at a time, so each starts the buffer. Returns whether there may be more. */
static bool read_in(struct tutti_line *line)
{
    struct tutti_bytes *in = &line->in;
    struct header header = { 0, 0 };
    if (in->count >= sizeof header)
        memcpy(&header, in->data, sizeof header);
    bool is_hello = header.type == TUTTI_PACKET_HELLO && header.bytes == sizeof(struct tutti_hello);
    size_t wanted = sizeof header + header.bytes;
    if (header.bytes > MOST_PAYLOAD_BYTES || (line->is_stranger && in->count >= sizeof header && !is_hello)) {
        line->error = EPROTO;
    } else if (!make_room(in, wanted)) {
        line->error = ENOMEM;
    } else if (in->count < wanted) {
        ssize_t got = recv(line->socket, in->data + in->count, wanted - in->count, 0);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            line->error = got ? errno : 0;
        in->count += got > 0 ? (size_t)got : 0;
        return got > 0;
    } else {
        in->count = 0;
        if (line->is_stranger)
            greet(line, (const void *)(in->data + sizeof header));
        else if (line->service)
            line->service->calls->heard(line->service, line, header.type, in->data + sizeof header,
                                        header.bytes);
    }
    return !has_ended(line);
}

static void serve_line(struct tutti_line *line)
{
    enum { MOST_READS = 3000 };
    if (!line->is_connected) {
        int error = 0;
        getsockopt(line->socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof error });
        line->error = error ? error : line->error;
        line->is_connected = !error;
    }
    /* A packet that is whole is delivered before this ends, since nothing more may come to wake it. */
    for (int reads = 0; !has_ended(line) && (reads < MOST_READS || line->in.count) && read_in(line);)
        reads++;
}

static void accept_line(int listener)
{
    int socket = tutti_socket_accept(listener), strangers = 0;
    if (socket < 0) {
        if (tutti_error_is_shortage(errno))
            usleep(ACCEPT_RETRY_US);
        return;
    }
    /* Silent callers cannot keep a rank out, and a slow rank that loses its place calls again. */
    for (struct tutti_line *line = agent.lines; line; line = line->next)
        if ((line->is_stranger || line->is_shut) && ++strangers >= MOST_STRANGERS)
            line->error = ECONNABORTED;
    union tutti_sockaddr peer = { .v6.sin6_family = AF_INET6 };
    getpeername(socket, &peer.any, &(socklen_t){ sizeof peer });
    struct tutti_line *line = line_create(socket, tutti_address_of(&peer.any), STRANGER_NS);
    if (line) {
        line->is_stranger = line->is_connected = true;
        serve_line(line);
    }
}

static void sweep_lines(uint64_t now_ns)
{
    for (struct tutti_line **link = &agent.lines, *line; (line = *link);) {
        if (!has_ended(line) && line->deadline_ns && now_ns >= line->deadline_ns)
            line->error = ETIMEDOUT;
        if (!has_ended(line)) {
            if (line->is_connected)
                write_out(line);
            link = &line->next;
            continue;
        }
        *link = line->next;
        if (line->service)
            line->service->calls->lost(line->service, line, line->error);
        tutti_socket_close(line->socket);
        free(line->in.data);
        free(line->out.data);
        free(line);
    }
}

/* ---- The thread ---- */

/* Returns how long the next may wait. */
static uint64_t tick_services(uint64_t now_ns)
{
    uint64_t due_ns = now_ns + TUTTI_SECOND_NS / 2;
    for (struct tutti_service *service = agent.services, *next; service; service = next) {
        next = service->next;
        uint64_t own_due_ns = service->due_ns;
        if (own_due_ns <= now_ns) {
            uint64_t pause_ns = service->calls->tick(service, now_ns);
            if (!pause_ns) /* it has ended */
                continue;
            own_due_ns = service->due_ns = now_ns + pause_ns;
        }
        due_ns = tutti_min(due_ns, own_due_ns);
    }
    return (agent.due_ns = due_ns) - now_ns;
}

static bool is_listener(int socket)
{
    const struct tutti_service *service = agent.services;
    while (service && service->listener != socket)
        service = service->next;
    return service || socket == agent.listener;
}

/* Lets go of the lock meanwhile. */
static void await_events(uint64_t patience_ns)
{
    static struct pollfd watched[MOST_WATCHED];
    static struct tutti_line *lines[MOST_WATCHED];
    nfds_t count = 0;
    watched[count++] = (struct pollfd){ agent.bell, POLLIN, 0 };
    watched[count++] = (struct pollfd){ agent.listener, POLLIN, 0 };
    for (const struct tutti_service *service = agent.services; service && count < MOST_WATCHED;
         service = service->next)
        if (service->listener >= 0)
            watched[count++] = (struct pollfd){ service->listener, POLLIN, 0 };
    nfds_t first_line = count;
    for (struct tutti_line *line = agent.lines; line && count < MOST_WATCHED; line = line->next) {
        lines[count] = line;
        watched[count++] = (struct pollfd){ line->socket, POLLIN | (line->out.count ? POLLOUT : 0), 0 };
    }

    tutti_unlock(TUTTI_LOCK_AGENT);
    struct timespec patience = tutti_timespec_of(patience_ns);
    ppoll(watched, count, &patience, NULL);
    tutti_lock(TUTTI_LOCK_AGENT);
    if (watched[0].revents)
        eventfd_read(agent.bell, &(eventfd_t){ 0 });
    for (nfds_t i = 1; i < count; i++) {
        if (watched[i].revents && i >= first_line)
            serve_line(lines[i]);
        else if (watched[i].revents && is_listener(watched[i].fd))
            accept_line(watched[i].fd);
    }
}

static bool is_needed(void)
{
    const struct tutti_line *line = agent.lines;
    while (line && line->is_stranger)
        line = line->next;
    return agent.services || line;
}

static void *run(void *unused)
{
    tutti_lock(TUTTI_LOCK_AGENT);
    for (;;) {
        uint64_t now_ns = tutti_now_ns();
        uint64_t patience_ns = tick_services(now_ns);
        sweep_lines(now_ns);
        if (!is_needed())
            break;
        await_events(patience_ns);
    }
    sweep_lines(UINT64_MAX);
    tutti_socket_close(agent.listener);
    close(agent.bell);
    agent.runs = false;
    tutti_unlock(TUTTI_LOCK_AGENT);
    return unused;
}

/* ---- Services ---- */

/* On every address, of both families where there are both. Gives the socket, or an errno negated. */
static int listen_at(uint16_t port)
{
    union tutti_sockaddr own = { .v6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) } };
    int listener = tutti_socket_open(AF_INET6);
    if (listener >= 0) {
        setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
    } else {
        own.v4.sin_family = AF_INET;
        if ((listener = tutti_socket_open(AF_INET)) < 0)
            return -errno;
    }
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ port != 0 }, sizeof(int));
    if (bind(listener, &own.any, sizeof own) == 0 && listen(listener, SOMAXCONN) == 0)
        return listener;
    int error = errno;
    tutti_socket_close(listener);
    return -error;
}

static int start_thread(void)
{
    if ((agent.listener = listen_at(0)) < 0)
        return -agent.listener;
    agent.port = tutti_address_of_socket(agent.listener).port;
    agent.bell = tutti_descriptor_raise(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    agent.runs = agent.bell >= 0 && tutti_thread_spawn("tutti-agent", run, NULL) == ncclSuccess;
    if (agent.runs)
        return 0;
    int error = agent.bell < 0 ? errno : EAGAIN;
    if (agent.bell >= 0)
        close(agent.bell);
    tutti_socket_close(agent.listener);
    return error;
}

int tutti_service_start(struct tutti_service *service)
{
    int error = agent.runs ? 0 : start_thread();
    if (error)
        return error;
    service->listener = service->own_port ? listen_at(service->own_port) : -1;
    if (service->own_port && service->listener < 0)
        return -service->listener;
    service->next = agent.services;
    agent.services = service;
    if (service->due_ns < agent.due_ns || service->own_port)
        wake();
    return 0;
}

void tutti_service_end(struct tutti_service *service)
{
    for (struct tutti_line *line; (line = tutti_line_next(service, NULL));)
        tutti_line_hang_up(line);
    struct tutti_service **link = &agent.services;
    while (*link != service)
        link = &(*link)->next;
    *link = service->next;
    if (service->listener >= 0) {
        /* The thread may be polling it, which would keep the port taken. */
        shutdown(service->listener, SHUT_RDWR);
        tutti_socket_close(service->listener);
    }
    if (service->listener >= 0 || !agent.services)
        wake();
}

void tutti_service_hurry(struct tutti_service *service)
{
    service->due_ns = 0;
    wake();
}

uint16_t tutti_agent_port(void)
{
    return agent.port;
}

void tutti_agent_flush(uint64_t patience_ns)
{
    for (uint64_t started_ns = tutti_now_ns(), waited_ns = 0; waited_ns < patience_ns;
         waited_ns = tutti_now_ns() - started_ns) {
        tutti_lock(TUTTI_LOCK_AGENT);
        const struct tutti_line *line = agent.lines;
        while (line && !(line->out.count &&
                         (line->is_connected || (!line->service && line->state == TUTTI_LINE_URGENT))))
            line = line->next;
        tutti_unlock(TUTTI_LOCK_AGENT);
        if (!line)
            return;
        tutti_poll_pause(waited_ns);
    }
}
