/* socket.h: the sockets on which ranks meet. A forked child inherits none of them, so it cannot keep a
 * dead rank's address or connection open. Each call returns as the system call does. */
#ifndef TUTTI_LINK_SOCKET_H
#define TUTTI_LINK_SOCKET_H

#include <errno.h>
#include <stdbool.h>

/* Both give a non-blocking socket: of packets in AF_UNIX, and otherwise a stream. */
int tutti_socket_open(int family);
int tutti_socket_accept(int listener);
void tutti_socket_close(int socket);

/* Anyone on the machine can list abstract sockets, and call or bind them. */
bool tutti_socket_is_same_user(int connection, int *pid);

/* Of descriptors. */
static inline bool tutti_error_is_shortage(int error)
{
    return error == EMFILE || error == ENFILE;
}

#endif
