#include "link/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"

enum { V4_OFFSET = 12 };

union tutti_sockaddr tutti_address_expand(struct tutti_address address)
{
    union tutti_sockaddr expanded = { .v6 = { AF_INET6, htons(address.port), .sin6_addr = address.ip } };
    if (IN6_IS_ADDR_V4MAPPED(&address.ip))
        expanded.v4 =
            (struct sockaddr_in){ AF_INET, htons(address.port), .sin_addr.s_addr = address.ip.s6_addr32[3] };
    return expanded;
}

struct tutti_address tutti_address_of(const struct sockaddr *address)
{
    const struct sockaddr_in *v4 = (const void *)address;
    const struct sockaddr_in6 *v6 = (const void *)address;
    if (address->sa_family == AF_INET6)
        return (struct tutti_address){ v6->sin6_addr, ntohs(v6->sin6_port) };
    return (struct tutti_address){ { .s6_addr32 = { 0, 0, htonl(0xffff), v4->sin_addr.s_addr } },
                                   ntohs(v4->sin_port) };
}

struct tutti_address tutti_address_of_socket(int socket)
{
    union tutti_sockaddr own = { .v6.sin6_family = AF_INET6 };
    getsockname(socket, &own.any, &(socklen_t){ sizeof own });
    return tutti_address_of(&own.any);
}

struct tutti_ip_text tutti_ip_describe(tutti_ip ip)
{
    struct tutti_ip_text described;
    bool is_v4 = IN6_IS_ADDR_V4MAPPED(&ip);
    inet_ntop(is_v4 ? AF_INET : AF_INET6, ip.s6_addr + (is_v4 ? V4_OFFSET : 0), described.text,
              sizeof described.text);
    return described;
}

tutti_ip tutti_ip_loopback(void)
{
    return (tutti_ip){ .s6_addr32 = { 0, 0, htonl(0xffff), htonl(INADDR_LOOPBACK) } };
}

bool tutti_ip_is_loopback(tutti_ip ip)
{
    return IN6_IS_ADDR_LOOPBACK(&ip) ||
           (IN6_IS_ADDR_V4MAPPED(&ip) && ip.s6_addr[V4_OFFSET] == IN_LOOPBACKNET);
}

/* Connecting a datagram socket only looks up the route. */
tutti_ip tutti_ip_towards(tutti_ip peer)
{
    union tutti_sockaddr there = tutti_address_expand((struct tutti_address){ peer, 1 });
    tutti_ip own = IN6ADDR_ANY_INIT;
    int probe = socket(there.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe >= 0 && connect(probe, &there.any, sizeof there) == 0)
        own = tutti_address_of_socket(probe).ip;
    if (probe >= 0)
        close(probe);
    return own;
}

/* ---- This machine's ---- */

static bool is_listed(const char *list, const char *name)
{
    bool is_inverted = *list == '^';
    list += is_inverted;
    bool is_exact = *list == '=';
    for (list += is_exact; *(list += strspn(list, ", "));) {
        size_t length = strcspn(list, ", ");
        if (strncmp(name, list, length) == 0 && !(is_exact && name[length]))
            return !is_inverted;
        list += length;
    }
    return is_inverted;
}

enum { FIT_CLASSES = 7, UNFIT = FIT_CLASSES };

/* Lower is likelier to reach other machines: InfiniBand, any other, bridges for guests, and loopback last. */
static int class_of(const struct ifaddrs *interface, const char *chosen)
{
    int family = interface->ifa_addr ? interface->ifa_addr->sa_family : AF_UNSPEC;
    if ((family != AF_INET && family != AF_INET6) || !(interface->ifa_flags & IFF_UP) ||
        (chosen && !is_listed(chosen, interface->ifa_name)))
        return UNFIT;
    tutti_ip ip = tutti_address_of(interface->ifa_addr).ip;
    if (IN6_IS_ADDR_LINKLOCAL(&ip))
        return UNFIT;
    if (tutti_ip_is_loopback(ip))
        return FIT_CLASSES - 1;
    int kind = is_listed("ib", interface->ifa_name)                          ? 0
               : is_listed("docker,virbr,br-,cni,veth", interface->ifa_name) ? 2
                                                                             : 1;
    return 2 * kind + (family == AF_INET6);
}

ncclResult_t tutti_ips_list(tutti_ip *ips, int most, int *count)
{
    const char *chosen = tutti_setting_chosen(TUTTI_SETTING_INTERFACES);
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) != 0)
        interfaces = NULL;
    int found = 0;
    for (int class = 0; class < FIT_CLASSES && !(class == FIT_CLASSES - 1 && found); class ++) {
        for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
            if (class_of(interface, chosen) != class)
                continue;
            found++;
            if (*count < most)
                ips[(*count)++] = tutti_address_of(interface->ifa_addr).ip;
        }
    }
    freeifaddrs(interfaces);
    if (chosen && !found)
        return TUTTI_FAIL(
            ncclInvalidArgument,
            "NCCL_SOCKET_IFNAME is \"%.64s\", which leaves no interface that is up and has an address",
            chosen);
    return ncclSuccess;
}

ncclResult_t tutti_ips_resolve(const char *host, tutti_ip *ips, int most, int *count)
{
    struct addrinfo *found;
    int error = getaddrinfo(host, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);
    if (error)
        return TUTTI_FAIL(ncclSystemError, "could not find the host \"%.100s\": %s", host,
                          gai_strerror(error));
    for (const struct addrinfo *each = found; each && *count < most; each = each->ai_next)
        ips[(*count)++] = tutti_address_of(each->ai_addr).ip;
    freeaddrinfo(found);
    return ncclSuccess;
}
