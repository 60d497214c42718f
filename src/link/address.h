/* address.h: IP addresses, and which of this machine's to offer. */
#ifndef TUTTI_LINK_ADDRESS_H
#define TUTTI_LINK_ADDRESS_H

#include <netinet/in.h>

#include "base/log.h"

/* An IPv4 address is mapped into IPv6. All zeros is none. */
typedef struct in6_addr tutti_ip;

struct tutti_address {
    tutti_ip ip;
    uint16_t port;
};

union tutti_sockaddr {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

union tutti_sockaddr tutti_address_expand(struct tutti_address address);
struct tutti_address tutti_address_of(const struct sockaddr *address);
/* A socket's own end. */
struct tutti_address tutti_address_of_socket(int socket);

struct tutti_ip_text {
    char text[INET6_ADDRSTRLEN];
};
struct tutti_ip_text tutti_ip_describe(tutti_ip ip);
tutti_ip tutti_ip_loopback(void);
bool tutti_ip_is_loopback(tutti_ip ip);
/* The address that this machine would send from, or none. */
tutti_ip tutti_ip_towards(tutti_ip peer);

/* Appends those that NCCL_SOCKET_IFNAME allows, the likeliest first, up to `most` in all. Fails if it is set
 * and allows none. */
ncclResult_t tutti_ips_list(tutti_ip *ips, int most, int *count);
/* The same for the addresses of a host. */
ncclResult_t tutti_ips_resolve(const char *host, tutti_ip *ips, int most, int *count);

#endif
