#include "link/fabric.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/process.h"
#include "base/thread.h"

_Static_assert(sizeof(struct fi_context2) <= sizeof((struct tutti_network_op *)0)->context,
               "for FI_CONTEXT2");

/* The oldest release with all that is used here. Structures are laid out as its symbols have them. */
#define API_VERSION FI_VERSION(1, 11)
#define SYMBOL_VERSION "FABRIC_1.3"

enum { QUEUE_ENTRIES = 1024 };

static struct {
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
    bool is_loaded;
    char status[300];
} library;

struct tutti_endpoint {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_cq *queue;
    struct fid_av *table;
    struct fid_ep *endpoint;
    uint64_t tag_mask, next_key;
    fi_addr_t *addresses;
    tutti_ip ip;
    struct tutti_endpoint *next;
};

static struct tutti_endpoint *open_fabrics; /* guarded by TUTTI_LOCK_FABRICS */

/* ---- The library ---- */

static void bind_symbols(void *handle)
{
    uint32_t (*version)(void) = (uint32_t(*)(void))dlsym(handle, "fi_version");
    library.getinfo = (__typeof__(fi_getinfo) *)dlvsym(handle, "fi_getinfo", SYMBOL_VERSION);
    library.freeinfo = (__typeof__(fi_freeinfo) *)dlvsym(handle, "fi_freeinfo", SYMBOL_VERSION);
    library.dupinfo = (__typeof__(fi_dupinfo) *)dlvsym(handle, "fi_dupinfo", SYMBOL_VERSION);
    library.fabric = (__typeof__(fi_fabric) *)dlsym(handle, "fi_fabric");
    library.strerror = (__typeof__(fi_strerror) *)dlsym(handle, "fi_strerror");
    uint32_t found = version ? version() : 0;
    library.is_loaded = found >= API_VERSION && library.getinfo && library.freeinfo && library.dupinfo &&
                        library.fabric && library.strerror;
    snprintf(library.status, sizeof library.status, "libfabric %u.%u%s", FI_MAJOR(found), FI_MINOR(found),
             library.is_loaded ? "" : " is too old: install 1.11 or later");
}

/* Some providers' libraries install signal handlers as they load. */
static void load(void)
{
    static const int signals[] = { SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT };
    struct sigaction handlers[TUTTI_COUNT_OF(signals)];
    for (size_t i = 0; i < TUTTI_COUNT_OF(signals); i++)
        sigaction(signals[i], NULL, &handlers[i]);
    void *handle = dlopen("libfabric.so.1", RTLD_NOW);
    if (handle)
        bind_symbols(handle);
    else
        snprintf(library.status, sizeof library.status,
                 "libfabric could not be loaded: install libfabric1 or libfabric (%.150s)", dlerror());
    for (size_t i = 0; i < TUTTI_COUNT_OF(signals); i++)
        sigaction(signals[i], &handlers[i], NULL);
}

const char *tutti_fabric_status(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return library.status;
}

static const char *explain(int error)
{
    return library.strerror(error);
}

/* ---- Choosing a provider ---- */

static bool is_named(const struct fi_info *info, const char *name)
{
    const char *provider = info->fabric_attr->prov_name;
    return strcspn(provider, ";") == strlen(name) && strncmp(provider, name, strlen(name)) == 0;
}

static bool is_bare_tcp(const struct fi_info *info)
{
    return (is_named(info, "tcp") || is_named(info, "net")) && !strchr(info->fabric_attr->prov_name, ';');
}

static bool runs_on_sockets(const struct fi_info *info)
{
    return is_named(info, "tcp") || is_named(info, "net") || is_named(info, "sockets") ||
           is_named(info, "udp");
}

/* libfabric lists the best first. But TCP does better without a utility provider on top, and in release 1.17
 * it goes by the name of "net" for that. */
static const struct fi_info *best_of(const struct fi_info *list)
{
    const struct fi_info *best = NULL;
    for (const struct fi_info *info = list; info; info = info->next) {
        /* A region that is bound to an endpoint cannot be closed before it. */
        bool keeps_regions = !(~info->domain_attr->mr_mode & (FI_MR_LOCAL | FI_MR_ENDPOINT));
        if (keeps_regions || is_named(info, "shm") || is_named(info, "sm2") ||
            info->ep_attr->max_msg_size < TUTTI_NETWORK_MESSAGE_BYTES)
            continue;
        if (is_bare_tcp(info) && (!best || runs_on_sockets(best)))
            return info;
        best = best ? best : info;
    }
    return best;
}

/* With a `host`, the best on that address. */
static struct fi_info *find(const char *host)
{
    struct fi_info *hints = library.dupinfo(NULL), *list = NULL;
    if (!hints)
        return NULL;
    hints->caps = FI_MSG | FI_TAGGED;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS; /* letters take inboxes in turn */
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    const struct fi_info *best =
        library.getinfo(API_VERSION, host, NULL, host ? FI_SOURCE : 0, hints, &list) ? NULL : best_of(list);
    struct fi_info *found = best ? library.dupinfo(best) : NULL;
    library.freeinfo(list);
    library.freeinfo(hints);
    return found;
}

bool tutti_fabric_drives_adapter(void)
{
    struct fi_info *info = find(NULL);
    bool drives = info && !runs_on_sockets(info);
    library.freeinfo(info);
    return drives;
}

/* Probing the providers takes milliseconds, so an endpoint that is open at the same address settles it. */
static struct fi_info *choose(tutti_ip ip)
{
    tutti_lock(TUTTI_LOCK_FABRICS);
    const struct tutti_endpoint *other = open_fabrics;
    while (other && !IN6_ARE_ADDR_EQUAL(&other->ip, &ip))
        other = other->next;
    struct fi_info *info = other ? library.dupinfo(other->info) : NULL;
    tutti_unlock(TUTTI_LOCK_FABRICS);
    if (info || ((info = find(NULL)) && !runs_on_sockets(info)))
        return info;
    library.freeinfo(info);
    return find(tutti_ip_describe(ip).text);
}

static void enrol(struct tutti_endpoint *fabric)
{
    tutti_lock(TUTTI_LOCK_FABRICS);
    fabric->next = open_fabrics;
    open_fabrics = fabric;
    tutti_unlock(TUTTI_LOCK_FABRICS);
}

static void withdraw(const struct tutti_endpoint *fabric)
{
    tutti_lock(TUTTI_LOCK_FABRICS);
    struct tutti_endpoint **link = &open_fabrics;
    while (*link && *link != fabric)
        link = &(*link)->next;
    if (*link)
        *link = fabric->next;
    tutti_unlock(TUTTI_LOCK_FABRICS);
}

/* ---- The endpoint ---- */

/* Returns the error, which it reports. */
static int check(const struct tutti_endpoint *fabric, int result, const char *call)
{
    if (result)
        tutti_error_report("libfabric's %s failed with the provider %s: %s", call,
                           fabric->info->fabric_attr->prov_name, library.strerror(-result));
    return -result;
}

#define CALL(function, ...)                                           \
    do {                                                              \
        int error_ = check(fabric, function(__VA_ARGS__), #function); \
        if (error_)                                                   \
            return error_;                                            \
    } while (0)

static int build(struct tutti_endpoint *fabric, tutti_ip ip, struct tutti_endpoint_card *own)
{
    struct fi_info *info = fabric->info = choose(fabric->ip = ip);
    if (!info) {
        tutti_error_report(
            "libfabric has no provider of reliable tagged messages at %s; see FI_PROVIDER and fi_info",
            tutti_ip_describe(ip).text);
        return ENODEV;
    }
    uint64_t format = info->ep_attr->mem_tag_format;
    fabric->tag_mask = format ? UINT64_MAX >> __builtin_clzll(format) : UINT64_MAX;

    int error = check(fabric, library.fabric(info->fabric_attr, &fabric->fabric, NULL), "fi_fabric");
    if (error)
        return error;
    CALL(fi_domain, fabric->fabric, info, &fabric->domain, NULL);
    CALL(fi_cq_open, fabric->domain,
         &(struct fi_cq_attr){ .size = QUEUE_ENTRIES, .format = FI_CQ_FORMAT_MSG }, &fabric->queue, NULL);
    CALL(fi_av_open, fabric->domain, &(struct fi_av_attr){ .type = info->domain_attr->av_type },
         &fabric->table, NULL);
    CALL(fi_endpoint, fabric->domain, info, &fabric->endpoint, NULL);
    CALL(fi_ep_bind, fabric->endpoint, &fabric->table->fid, 0);
    CALL(fi_ep_bind, fabric->endpoint, &fabric->queue->fid, FI_TRANSMIT | FI_RECV);
    CALL(fi_enable, fabric->endpoint);
    snprintf(own->provider, sizeof own->provider, "%s", info->fabric_attr->prov_name);
    own->runs_on_sockets = runs_on_sockets(info);
    CALL(fi_getname, &fabric->endpoint->fid, own->name, &(size_t){ sizeof own->name });
    return 0;
}

static void halt(struct tutti_endpoint *fabric)
{
    if (fabric->endpoint)
        fi_close(&fabric->endpoint->fid);
    fabric->endpoint = NULL;
}

static void close_endpoint(struct tutti_endpoint *fabric)
{
    withdraw(fabric);
    halt(fabric);
    if (fabric->table)
        fi_close(&fabric->table->fid);
    if (fabric->queue)
        fi_close(&fabric->queue->fid);
    if (fabric->domain)
        fi_close(&fabric->domain->fid);
    if (fabric->fabric)
        fi_close(&fabric->fabric->fid);
    library.freeinfo(fabric->info);
    free(fabric);
}

static int open_endpoint(struct tutti_endpoint_place place, struct tutti_endpoint_card *own,
                         struct tutti_endpoint **opened)
{
    struct tutti_endpoint *fabric =
        calloc(1, sizeof *fabric + (size_t)place.peers * sizeof *fabric->addresses);
    if (!fabric) {
        tutti_error_report_errno(ENOMEM, "open an endpoint");
        return ENOMEM;
    }
    fabric->addresses = (fi_addr_t *)(fabric + 1);
    for (int peer = 0; peer < place.peers; peer++)
        fabric->addresses[peer] = FI_ADDR_NOTAVAIL;

    /* A provider's own threads must not take the program's signals. */
    sigset_t previous = tutti_signals_block();
    int error = build(fabric, place.ip, own);
    tutti_signals_restore(&previous);
    if (error)
        close_endpoint(fabric);
    else
        enrol(*opened = fabric);
    return error;
}

static int introduce(struct tutti_endpoint *fabric, int peer, const struct tutti_endpoint_card *card)
{
    if (fabric->addresses[peer] != FI_ADDR_NOTAVAIL)
        return 0;
    fi_addr_t address;
    int inserted = fi_av_insert(fabric->table, card->name, 1, &address, 0, NULL);
    if (inserted != 1)
        return inserted ? -inserted : FI_EADDRNOTAVAIL;
    fabric->addresses[peer] = address;
    return 0;
}

/* ---- Operations ---- */

static int add_region(struct tutti_endpoint *fabric, void *buffer, size_t bytes, void **region)
{
    struct fid_mr *made = NULL;
    if (!(fabric->info->domain_attr->mr_mode & FI_MR_LOCAL))
        return 0;
    int result =
        fi_mr_reg(fabric->domain, buffer, bytes, FI_SEND | FI_RECV, 0, fabric->next_key++, 0, &made, NULL);
    if (result == 0)
        *region = made;
    return -result;
}

static void release_region(void *region)
{
    fi_close(&((struct fid_mr *)region)->fid);
}

static int start(struct tutti_endpoint *fabric, struct tutti_network_op *op)
{
    struct fid_ep *endpoint = fabric->endpoint;
    void *description = op->region ? fi_mr_desc(op->region) : NULL;
    fi_addr_t peer = op->sends ? fabric->addresses[op->peer] : FI_ADDR_UNSPEC;
    uint64_t tag = op->tag & fabric->tag_mask;
    tutti_network_op_gather(op);
    if (op->is_tagged)
        return (int)-(op->sends ? fi_tsend(endpoint, op->buffer, op->bytes, description, peer, tag, op)
                                : fi_trecv(endpoint, op->buffer, op->bytes, description, peer, tag, 0, op));
    return (int)-(op->sends ? fi_send(endpoint, op->buffer, op->bytes, description, peer, op)
                            : fi_recv(endpoint, op->buffer, op->bytes, description, peer, op));
}

static int poll_endpoint(struct tutti_endpoint *fabric, struct tutti_network_op **done, int most)
{
    struct fi_cq_msg_entry entries[most];
    ssize_t count = fi_cq_read(fabric->queue, entries, (size_t)most);
    for (ssize_t i = 0; i < count; i++) {
        done[i] = entries[i].op_context;
        done[i]->error = 0;
        if (!done[i]->sends)
            done[i]->bytes = entries[i].len;
    }
    if (count != -FI_EAVAIL)
        return count > 0 ? (int)count : 0;
    struct fi_cq_err_entry failure = { 0 };
    if (fi_cq_readerr(fabric->queue, &failure, 0) != 1 || !(*done = failure.op_context))
        return 0;
    (*done)->error = failure.err ? abs(failure.err) : FI_EOTHER;
    return 1;
}

const struct tutti_network *tutti_fabric_load(void)
{
    static const struct tutti_network calls = {
        open_endpoint, halt,    close_endpoint,           introduce,     start,
        poll_endpoint, explain, .add_region = add_region, release_region
    };
    tutti_fabric_status();
    return library.is_loaded ? &calls : NULL;
}
