#include "link/uplink.h"

#include <errno.h>
#include <string.h>

#include "link/socket.h"

static const uint64_t CALL_NS = 8 * TUTTI_SECOND_NS, REFUSED_NS = TUTTI_SECOND_NS,
                      HEAD_START_NS = 250 * TUTTI_MS_NS;
static const uint64_t LEAST_PAUSE_NS = 50 * TUTTI_US_NS, MOST_PAUSE_NS = 200 * TUTTI_MS_NS;

struct tutti_uplink tutti_uplink_create(const struct tutti_root *root, uint64_t delay_ns)
{
    uint64_t due_ns = tutti_now_ns() + delay_ns;
    struct tutti_uplink uplink = { *root, tutti_root_is_maker_here(root), .started_ns = due_ns,
                                   .due_ns = due_ns };
    if (uplink.is_beside_root && root->ip_count) {
        uplink.root.ips[0] = tutti_ip_loopback();
        uplink.root.ip_count = 1;
    }
    return uplink;
}

/* Rank 0 may only be late. A maker that is gone does no harm if all ranks are on its machine, and a parent's
 * ranks are watched anyway. */
static bool has_hope(const struct tutti_uplink *uplink, uint64_t waited_ns)
{
    if (uplink->is_beside_root || uplink->root.kind == TUTTI_ROOT_DERIVED)
        return true;
    if (uplink->root.kind == TUTTI_ROOT_MAKER)
        return waited_ns < REFUSED_NS;
    bool is_reached = false;
    for (int i = 0; i < uplink->root.ip_count; i++)
        is_reached |= uplink->errors[i] == ECONNREFUSED || uplink->errors[i] == ECONNRESET;
    return is_reached || waited_ns < CALL_NS;
}

static void explain(const struct tutti_uplink *uplink, char reason[TUTTI_MESSAGE_BYTES])
{
    const struct tutti_root *root = &uplink->root;
    const char *who = root->kind == TUTTI_ROOT_MAKER ? "the process that made the id" : "rank 0";
    int length = snprintf(reason, TUTTI_MESSAGE_BYTES, "could not reach %s, at port %u of", who, root->port);
    for (int i = 0; i < root->ip_count; i++)
        length += snprintf(reason + length, TUTTI_MESSAGE_BYTES - (size_t)length, "%s %s (%.40s)",
                           i ? "," : "", tutti_ip_describe(root->ips[i]).text,
                           uplink->errors[i] != EKEYREJECTED ? strerror(uplink->errors[i])
                           : root->kind == TUTTI_ROOT_MAKER  ? "the id has been used"
                                                             : "its TUTTI_JOB differs");
    snprintf(reason + length, TUTTI_MESSAGE_BYTES - (size_t)length,
             "%s. NCCL_SOCKET_IFNAME chooses the interface",
             root->ip_count ? "" : " a machine with no network");
}

/* With one descriptor to spare, the likeliest address would get it every time. */
static int first_to_call(const struct tutti_uplink *uplink)
{
    for (int i = 0; i < uplink->root.ip_count; i++)
        if (tutti_error_is_shortage(uplink->errors[i]))
            return i;
    return 0;
}

bool tutti_uplink_try(struct tutti_uplink *uplink, struct tutti_service *service, uint64_t now_ns,
                      char reason[TUTTI_MESSAGE_BYTES])
{
    if (uplink->calls || now_ns < uplink->due_ns)
        return true;
    uint64_t waited_ns = now_ns - uplink->started_ns;
    if ((!uplink->root.ip_count || uplink->errors[uplink->root.ip_count - 1]) && !uplink->parent.port &&
        !has_hope(uplink, waited_ns)) {
        explain(uplink, reason);
        return false;
    }
    uplink->due_ns = now_ns + tutti_min(tutti_max(waited_ns / 8, LEAST_PAUSE_NS), MOST_PAUSE_NS);
    /* The likeliest address gets a head start. */
    bool is_first = !uplink->errors[0] && !uplink->parent.port && uplink->root.ip_count > 1;
    int count = uplink->parent.port || is_first ? 1 : uplink->root.ip_count, first = first_to_call(uplink);
    for (int turn = 0; turn < count; turn++) {
        int i = (first + turn) % count;
        struct tutti_address address = uplink->parent.port
                                           ? uplink->parent
                                           : (struct tutti_address){ uplink->root.ips[i], uplink->root.port };
        struct tutti_line *line;
        int error =
            tutti_line_dial(service, address, uplink->parent.port ? uplink->parent_target : TUTTI_TARGET_ROOT,
                            is_first ? HEAD_START_NS : CALL_NS, &line);
        if (error) {
            uplink->errors[i] = error;
            continue;
        }
        line->rank = i;
        uplink->calls++;
    }
    uplink->parent.port = 0; /* if that fails, the root may know another */
    return true;
}

void tutti_uplink_note(struct tutti_uplink *uplink, const struct tutti_line *line, int error)
{
    uplink->errors[line->rank] = error ? error : ECONNRESET;
    uplink->calls--;
}
