#include "link/socket.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/array.h"
#include "base/process.h"

/* Guarded by TUTTI_LOCK_SOCKETS, which fork() takes. */
static int *sockets;
static size_t socket_count, socket_capacity;

static void close_inherited(void)
{
    while (socket_count)
        close(sockets[--socket_count]);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, close_inherited);
}

static int create(int family, int listener)
{
    enum { FLAGS = SOCK_CLOEXEC | SOCK_NONBLOCK };
    int fd = -1, type = family == AF_UNIX ? SOCK_SEQPACKET : SOCK_STREAM;
    tutti_lock(TUTTI_LOCK_SOCKETS);
    if (TUTTI_ARRAY_RESERVE(sockets, socket_capacity, socket_count + 1) != ncclSuccess)
        errno = ENOMEM;
    else
        fd = tutti_descriptor_raise(listener < 0 ? socket(family, type | FLAGS, 0)
                                                 : accept4(listener, NULL, NULL, FLAGS));
    if (fd >= 0)
        sockets[socket_count++] = fd;
    tutti_unlock(TUTTI_LOCK_SOCKETS);
    return fd;
}

int tutti_socket_open(int family)
{
    return create(family, -1);
}

int tutti_socket_accept(int listener)
{
    return create(AF_UNSPEC, listener);
}

void tutti_socket_close(int socket)
{
    tutti_lock(TUTTI_LOCK_SOCKETS);
    size_t index = 0;
    while (sockets[index] != socket)
        index++;
    sockets[index] = sockets[--socket_count];
    close(socket);
    tutti_unlock(TUTTI_LOCK_SOCKETS);
}

bool tutti_socket_is_same_user(int connection, int *pid)
{
    struct ucred peer = { 0 };
    socklen_t bytes = sizeof peer;
    bool is_known = getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) == 0;
    *pid = peer.pid;
    return is_known && peer.uid == geteuid();
}
