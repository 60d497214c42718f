#include "link/mesh.h"

#include <errno.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/process.h"
#include "base/yield.h"
#include "link/mirror.h"
#include "link/uplink.h"

enum { MOST_CHILDREN = 8 };
static const uint64_t BUSY_TICK_NS = TUTTI_MS_NS, IDLE_TICK_NS = 20 * TUTTI_MS_NS,
                      BUSY_NS = 200 * TUTTI_MS_NS;
/* How long a node stays for those that have yet to hear of a failure, and a report for its root. */
static const uint64_t LINGER_NS = 2 * TUTTI_SECOND_NS, FLUSH_NS = TUTTI_SECOND_NS,
                      HASTY_FLUSH_NS = 20 * TUTTI_MS_NS;

enum { WELCOME = TUTTI_PACKET_OWN_TYPES, PASS_ON, SETTLE, ENTRY, BYE };
enum line_state { CALLING, WELCOMED, SETTLED };

/* Of a node: the payload of PASS_ON, and of WELCOME and SETTLE, where the address has only its port. */
struct card {
    struct tutti_address address;
    uint64_t target, machine;
    int32_t rank; /* -1 if it is no hub's */
};

struct tutti_node {
    struct tutti_service service;
    struct tutti_mirror mirror; /* with no team unless it is a hub's */
    struct tutti_uplink uplink;
    bool is_root, is_linked, is_owned, is_complete, is_dismissed, is_sealed, has_heard_from_afar;
    unsigned turn;
    uint64_t active_ns, failed_ns;
    struct tutti_entry earlier_failure; /* or zeros */
    struct tutti_entry *log;
    size_t log_count, log_capacity;
};

static struct tutti_node *node_of(struct tutti_service *service)
{
    return (struct tutti_node *)service;
}

#define EACH_LINE(line, node)                                                     \
    for (struct tutti_line *line = tutti_line_next(&(node)->service, NULL); line; \
         line = tutti_line_next(&(node)->service, line))

/* ---- Entries ---- */

/* `from` is NULL for the node's own. Only the first failure counts. */
static void spread(struct tutti_node *node, const struct tutti_entry *entry, const struct tutti_line *from)
{
    if (node->failed_ns)
        return;
    node->active_ns = tutti_now_ns();
    node->failed_ns = entry->kind == TUTTI_ENTRY_FAILURE ? node->active_ns : 0;
    bool is_kept = TUTTI_ARRAY_RESERVE(node->log, node->log_capacity, node->log_count + 1) == ncclSuccess;
    if (is_kept)
        node->log[node->log_count++] = *entry;
    EACH_LINE (line, node) {
        if (!is_kept)
            line->error = ENOMEM;
        else if (line != from && line->state == SETTLED)
            tutti_line_send(line, ENTRY, entry, tutti_entry_bytes(entry));
    }
    if (node->mirror.team && (from || entry->kind == TUTTI_ENTRY_FAILURE))
        tutti_mirror_apply(&node->mirror, entry);
}

TUTTI_PRINTF(3) static void fail(struct tutti_node *node, ncclResult_t result, const char *format, ...)
{
    struct tutti_entry entry = { TUTTI_ENTRY_FAILURE, .value = (int32_t)result };
    TUTTI_FORMAT(entry.text, format);
    spread(node, &entry, NULL);
}

static void spread_changes(struct tutti_node *node)
{
    struct tutti_entry entry;
    while (node->mirror.team && node->is_linked && !node->failed_ns &&
           tutti_mirror_next_change(&node->mirror, &entry))
        spread(node, &entry, NULL);
}

/* ---- Lines ---- */

static void send_card(const struct tutti_node *node, struct tutti_line *line, unsigned type)
{
    struct card card;
    memset(&card, 0, sizeof card);
    card.address.port = tutti_agent_port();
    card.target = node->service.target;
    card.machine = tutti_machine_id();
    card.rank = node->mirror.team ? node->mirror.team->rank : -1;
    tutti_line_send(line, type, &card, sizeof card);
}

static void settle(struct tutti_node *node, struct tutti_line *line, const struct card *card)
{
    line->state = SETTLED;
    line->deadline_ns = 0;
    line->rank = card->rank;
    for (const struct tutti_entry *entry = node->log; entry < node->log + node->log_count; entry++)
        tutti_line_send(line, ENTRY, entry, tutti_entry_bytes(entry));
}

/* A machine has one hub at a time, which hears of its own ranks' failures without the root. So what a root
 * has heard from its own machine alone is about an earlier use of the id. Only one machine may use an id
 * again, so a failure comes back if another calls. */
static void forget_earlier_use(struct tutti_node *node, const struct tutti_line *line,
                               const struct card *card)
{
    node->has_heard_from_afar |= card->machine != tutti_machine_id();
    if (node->has_heard_from_afar && node->earlier_failure.value)
        spread(node, &node->earlier_failure, NULL);
    if (!node->is_root || node->is_owned || node->has_heard_from_afar || card->rank < 0)
        return;
    if (node->failed_ns && node->log_count && node->log[node->log_count - 1].kind == TUTTI_ENTRY_FAILURE)
        node->earlier_failure = node->log[node->log_count - 1];
    node->log_count = node->failed_ns = 0;
    EACH_LINE (other, node)
        if (other != line && other->state == SETTLED)
            tutti_line_hang_up(other);
}

static bool is_from_afar(const struct tutti_line *line)
{
    tutti_ip own = tutti_address_of_socket(line->socket).ip;
    return !tutti_ip_is_loopback(line->peer.ip) && !IN6_ARE_ADDR_EQUAL(&own, &line->peer.ip);
}

/* A child on this very host may have come by an address that others cannot use. */
static void pass_on(struct tutti_node *node, struct tutti_line *caller)
{
    const struct tutti_line *children[MOST_CHILDREN];
    unsigned count = 0;
    EACH_LINE (line, node)
        if (line->state == SETTLED && line->caller && line->caller != caller->caller && line->rank >= 0 &&
            count < MOST_CHILDREN && (is_from_afar(line) || !is_from_afar(caller)))
            children[count++] = line;
    if (count) {
        const struct tutti_line *child = children[node->turn++ % count];
        struct card card;
        memset(&card, 0, sizeof card);
        card.address.ip = child->peer.ip, card.address.port = child->peer.port, card.target = child->caller;
        tutti_line_send(caller, PASS_ON, &card, sizeof card);
    } else if (!is_from_afar(caller) || node->turn++ % 2) {
        tutti_line_send(caller, PASS_ON, NULL, 0);
    } else {
        /* All children may be on this host. */
        caller->state = WELCOMED;
        send_card(node, caller, WELCOME);
        return;
    }
    tutti_line_hang_up(caller);
}

static void greeted(struct tutti_service *service, struct tutti_line *line, const struct tutti_hello *hello)
{
    struct tutti_node *node = node_of(service);
    int children = 0;
    EACH_LINE (other, node)
        children += other->caller && other != line;
    if (strncmp(hello->version, TUTTI_VERSION, sizeof hello->version) != 0)
        fail(node, ncclInvalidUsage, "one machine runs Tutti %s, and another does not", TUTTI_VERSION);
    if (node->is_complete || node->is_sealed || !(node->is_root || node->is_linked)) {
        line->service = NULL;
    } else if (children >= MOST_CHILDREN && !node->failed_ns) {
        pass_on(node, line);
    } else {
        line->state = WELCOMED;
        send_card(node, line, WELCOME);
    }
}

/* The answer to one of the node's own calls. */
static void hear_answer(struct tutti_node *node, struct tutti_line *line, unsigned type,
                        const struct card *card)
{
    if (type != WELCOME && type != PASS_ON) {
        tutti_uplink_note(&node->uplink, line, EKEYREJECTED);
        tutti_line_hang_up(line);
        tutti_service_hurry(&node->service);
        return;
    }
    if (node->mirror.team && !node->log_count && is_from_afar(line))
        node->mirror.team->control->route = tutti_address_of_socket(line->socket).ip;
    EACH_LINE (other, node)
        if (other != line || type == PASS_ON)
            tutti_line_hang_up(other);
    node->uplink.calls = 0;
    node->uplink.started_ns = tutti_now_ns();
    if (type == WELCOME && card) {
        node->is_linked = true;
        send_card(node, line, SETTLE);
        settle(node, line, card);
    } else if (card) {
        node->uplink.parent = card->address;
        node->uplink.parent_target = card->target;
        node->uplink.due_ns = 0;
    }
    tutti_service_hurry(&node->service);
}

static void heard(struct tutti_service *service, struct tutti_line *line, unsigned type, const void *payload,
                  size_t bytes)
{
    struct tutti_node *node = node_of(service);
    const struct card *card = bytes == sizeof *card ? payload : NULL;
    struct tutti_entry entry;
    if (line->state == CALLING) {
        hear_answer(node, line, type, card);
    } else if (type == SETTLE && card) {
        line->peer.port = card->address.port;
        forget_earlier_use(node, line, card);
        settle(node, line, card);
    } else if (type == ENTRY && tutti_entry_decode(&entry, payload, bytes)) {
        spread(node, &entry, line);
    } else if (type == BYE) {
        node->is_complete |= node->is_root && !node->failed_ns;
        tutti_line_hang_up(line);
        tutti_service_hurry(service);
    } else {
        line->error = EPROTO;
    }
}

/* -1 for a maker that is not known to be a rank. */
static int root_rank(const struct tutti_node *node)
{
    const struct tutti_team *team = node->mirror.team;
    for (int rank = 0; rank < team->size && node->uplink.root.kind == TUTTI_ROOT_MAKER; rank++)
        if (team->control->seats[rank].state != TUTTI_SEAT_EMPTY &&
            tutti_team_member(team, rank)->process == node->uplink.root.process)
            return rank;
    return node->uplink.root.kind == TUTTI_ROOT_MAKER ? -1 : 0;
}

static void lost(struct tutti_service *service, struct tutti_line *line, int error)
{
    struct tutti_node *node = node_of(service);
    const struct tutti_team *team = node->mirror.team;
    if (line->state == CALLING)
        tutti_uplink_note(&node->uplink, line, error);
    bool is_root = line->rank < 0 && !line->caller && team;
    if (line->state != SETTLED || (line->rank < 0 && !is_root))
        return;
    if (is_root && (node->uplink.is_beside_root || node->is_sealed) && !team->control->remote_seats) {
        node->is_linked = false; /* it may never be needed */
        return;
    }
    char who[40] = "the process that made the id";
    int rank = is_root ? root_rank(node) : line->rank;
    if (rank >= 0)
        snprintf(who, sizeof who, "rank %d", rank);
    fail(node, ncclRemoteError,
         "%s has exited or been killed, or lost its connection, while the ranks were joining", who);
}

/* ---- A node's life ---- */

static void end(struct tutti_node *node)
{
    EACH_LINE (line, node)
        if (line->state == SETTLED)
            tutti_line_send(line, BYE, NULL, 0);
    tutti_service_end(&node->service);
    tutti_mirror_free(&node->mirror);
    free(node->log);
    free(node);
}

static bool is_spent(const struct tutti_node *node, uint64_t now_ns)
{
    if (!node->is_root)
        return node->is_linked || node->is_dismissed || now_ns > node->active_ns + LINGER_NS;
    return node->failed_ns
               ? now_ns > node->failed_ns + LINGER_NS
               : node->is_complete || (node->is_dismissed && !tutti_line_next(&node->service, NULL));
}

static uint64_t tick(struct tutti_service *service, uint64_t now_ns)
{
    struct tutti_node *node = node_of(service);
    char reason[TUTTI_MESSAGE_BYTES];
    if (!node->is_root && !node->is_linked && !node->is_dismissed &&
        !tutti_uplink_try(&node->uplink, service, now_ns, reason)) {
        node->is_dismissed = true;
        if (node->mirror.team)
            fail(node, ncclSystemError, "rank %d %s", node->mirror.team->rank, reason);
    }
    spread_changes(node);
    if (!node->is_owned && is_spent(node, now_ns)) {
        end(node);
        return 0;
    }
    uint64_t pause_ns = !node->is_root && now_ns < node->active_ns + BUSY_NS ? BUSY_TICK_NS : IDLE_TICK_NS;
    return node->uplink.due_ns > now_ns ? tutti_min(pause_ns, node->uplink.due_ns - now_ns) : pause_ns;
}

static struct tutti_node *start(struct tutti_node wanted)
{
    static const struct tutti_service_calls calls = { greeted, heard, lost, tick };
    struct tutti_node *node = malloc(sizeof *node);
    int error = ENOMEM;
    if (node) {
        *node = wanted;
        node->service.calls = &calls;
        node->active_ns = tutti_now_ns();
        error = tutti_service_start(&node->service);
    }
    if (!error)
        return node;
    tutti_mirror_free(&wanted.mirror);
    free(node);
    errno = error;
    return NULL;
}

static struct tutti_node *start_owned(struct tutti_node wanted, const struct tutti_entry *first)
{
    wanted.is_owned = true;
    tutti_lock(TUTTI_LOCK_AGENT);
    struct tutti_node *node = start(wanted);
    if (node && first)
        spread(node, first, NULL);
    tutti_unlock(TUTTI_LOCK_AGENT);
    return node;
}

struct tutti_node *tutti_mesh_join(struct tutti_team *team, const struct tutti_root *root, uint64_t delay_ns)
{
    struct tutti_node wanted = { { .key = team->key, .target = team->segment->id | 1 },
                                 .uplink = tutti_uplink_create(root, delay_ns) };
    return tutti_mirror_init(&wanted.mirror, team) ? start_owned(wanted, NULL) : NULL;
}

struct tutti_node *tutti_mesh_report(const struct tutti_team_key *key, const struct tutti_root *root,
                                     ncclResult_t result, const char *text)
{
    struct tutti_entry failure = { TUTTI_ENTRY_FAILURE, .value = (int32_t)result };
    snprintf(failure.text, sizeof failure.text, "%s", text);
    return start_owned((struct tutti_node){ { .key = *key, .target = tutti_process_id() | 1 },
                                            .uplink = tutti_uplink_create(root, 0) },
                       result == ncclSuccess ? NULL : &failure);
}

struct tutti_node *tutti_mesh_host(const struct tutti_team_key *key, const struct tutti_root *root)
{
    uint16_t port = root->kind == TUTTI_ROOT_NAMED ? root->port : 0;
    return start_owned((struct tutti_node){ { .key = *key, .target = TUTTI_TARGET_ROOT, .own_port = port },
                                            .is_root = true },
                       NULL);
}

struct tutti_service *tutti_mesh_adopt(const struct tutti_team_key *key)
{
    struct tutti_node *node =
        start((struct tutti_node){ { .key = *key, .target = TUTTI_TARGET_ROOT }, .is_root = true });
    return node ? &node->service : NULL;
}

void tutti_mesh_dismiss(const struct tutti_team_key *key)
{
    struct tutti_node *root = node_of(tutti_service_find(key, TUTTI_TARGET_ROOT));
    if (root)
        root->is_dismissed = true;
}

void tutti_mesh_tend(struct tutti_node *node)
{
    if (!node)
        return;
    tutti_lock(TUTTI_LOCK_AGENT);
    spread_changes(node);
    tutti_unlock(TUTTI_LOCK_AGENT);
}

void tutti_mesh_seal(struct tutti_node *node)
{
    if (!node)
        return;
    tutti_lock(TUTTI_LOCK_AGENT);
    node->is_sealed = node->is_dismissed = true;
    EACH_LINE (line, node)
        if (line->state == CALLING)
            tutti_line_hang_up(line);
    tutti_unlock(TUTTI_LOCK_AGENT);
}

void tutti_mesh_leave(struct tutti_node *node, ncclResult_t result, const char *text)
{
    if (!node)
        return;
    tutti_lock(TUTTI_LOCK_AGENT);
    bool is_report = !node->is_root && !node->mirror.team;
    spread_changes(node);
    node->mirror.team = NULL;
    if (result != ncclSuccess)
        fail(node, result, "%s", text);
    node->is_owned = false;
    if (!is_report || node->is_linked)
        end(node);
    tutti_unlock(TUTTI_LOCK_AGENT);
    tutti_agent_flush(result == ncclSuccess ? FLUSH_NS : HASTY_FLUSH_NS);
}

/* A node says goodbye only when it has passed on every entry, so after the first the root has too. */
void tutti_mesh_await_root(const struct tutti_team_key *key)
{
    for (uint64_t started_ns = tutti_now_ns(), waited_ns = 0; waited_ns < FLUSH_NS;
         waited_ns = tutti_now_ns() - started_ns) {
        tutti_lock(TUTTI_LOCK_AGENT);
        const struct tutti_node *root = node_of(tutti_service_find(key, TUTTI_TARGET_ROOT));
        bool is_needed = root && !root->is_complete && !root->failed_ns;
        tutti_unlock(TUTTI_LOCK_AGENT);
        if (!is_needed)
            break;
        tutti_poll_pause(waited_ns);
    }
    tutti_agent_flush(FLUSH_NS);
}
