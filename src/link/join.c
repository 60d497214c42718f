/* join.c: how the ranks that hold one key come to hold one segment.
 *
 * The key names an abstract Unix socket. On each machine the first rank to bind it is the hub, and the others
 * call it. No rank is special and no file is made. Ranks that hold a spare segment need none of that. Hubs
 * meet each other in a mesh, unless the team has envoys. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/process.h"
#include "base/yield.h"
#include "link/envoy.h"
#include "link/hub.h"
#include "link/idle.h"
#include "link/lateness.h"
#include "link/maker.h"
#include "link/mesh.h"
#include "link/remote.h"
#include "link/socket.h"

enum { ANSWER_POLL_MS = 20, DYING_MS = 400 };
/* Most teams on their maker's machine are complete by then, and never call it. */
static const uint64_t MAKER_DELAY_NS = 10 * TUTTI_MS_NS;
/* How soon counters wrap under TUTTI_COUNTERS=wrapping. Rings need their cursors to start on a lap. */
enum { CALLS_TO_WRAP = 100, BYTES_TO_WRAP = 1 << 20 };

struct joiner {
    const struct tutti_team_request *request;
    struct tutti_team *team;
    struct tutti_greeting greeting;
    struct tutti_stopwatch waited;
    struct sockaddr_un hub;
    socklen_t hub_bytes;
    int hub_pid, hub_rank;
    bool hub_has_hung_up;      /* without an answer */
    struct tutti_node *report; /* of its own failure */
};

static size_t control_bytes(int size)
{
    size_t bytes = sizeof(struct tutti_team_control) + (size_t)size * sizeof(struct tutti_seat);
    return tutti_round_up(bytes, (size_t)sysconf(_SC_PAGESIZE));
}

static size_t segment_bytes(const struct tutti_team_request *request)
{
    return control_bytes(request->size) + request->area_bytes;
}

/* Puts this rank's own failure, which is the last error, into its greeting. */
static ncclResult_t confess(struct joiner *joiner, ncclResult_t result)
{
    joiner->greeting.result = result;
    if (result != ncclSuccess)
        snprintf(joiner->greeting.text, sizeof joiner->greeting.text, "rank %d: %s", joiner->team->rank,
                 tutti_error_last());
    return result;
}

static ncclResult_t take_seat(const struct tutti_team_request *request, struct tutti_team *team)
{
    if (!request->spare.segment)
        TUTTI_TRY(tutti_segment_mark(team->segment, team->rank));
    team->control = (struct tutti_team_control *)team->segment->base;
    team->area = team->segment->base + control_bytes(team->size);
    team->seat = &team->control->seats[team->rank];
    team->seat->mark = request->spare.segment ? request->spare.mark : team->rank;
    team->seat->member = request->member;
    team->seat->member.process = tutti_process_id();
    team->seat->member.machine = team->segment->id;
    team->seat->member.kernel = tutti_kernel_id();
    team->seat->member.pid = request->lineage ? request->lineage->parent->seat->member.pid : getpid();
    atomic_store(&team->seat->calls, team->control->call_origin);
    atomic_store(&team->seat->state, TUTTI_SEAT_TAKEN);
    return ncclSuccess;
}

static void label(const struct tutti_team *team)
{
    struct tutti_team_control *control = (struct tutti_team_control *)team->segment->base;
    control->name = tutti_team_key_label(&team->key);
    control->ranks = (uint64_t)team->size;
    control->layout = TUTTI_TEAM_LAYOUT;
}

static ncclResult_t found_team(struct joiner *joiner)
{
    struct tutti_team *team = joiner->team;
    TUTTI_TRY(tutti_segment_create(segment_bytes(joiner->request), &team->segment));
    joiner->greeting.segment_id = team->segment->id;
    struct tutti_team_control *control = (struct tutti_team_control *)team->segment->base;
    if (joiner->request->settings->values[TUTTI_SETTING_COUNTERS]) {
        control->byte_origin = -(uint64_t)BYTES_TO_WRAP;
        control->call_origin = UINT32_MAX - CALLS_TO_WRAP;
        control->doorbell = UINT32_MAX;
    }
    label(team);
    TUTTI_TRY(take_seat(joiner->request, team));
    team->seat->is_claimed = true;
    return ncclSuccess;
}

static bool has_root(const struct tutti_team_request *request)
{
    return request->size > 1 && request->root.kind != TUTTI_ROOT_NONE;
}

static void join_mesh(const struct joiner *joiner)
{
    struct tutti_team *team = joiner->team;
    const struct tutti_root *root = &joiner->request->root;
    bool is_beside_maker = tutti_root_is_maker_here(root);
    if (is_beside_maker && !root->ip_count)
        return;
    team->hub_node = tutti_mesh_join(team, root, is_beside_maker ? MAKER_DELAY_NS : 0);
    if (!team->hub_node && !is_beside_maker)
        tutti_team_agree(team, TUTTI_FAIL_ERRNO(errno, "call the other machines"));
}

static bool has_failed(const struct joiner *joiner)
{
    return joiner->greeting.result != ncclSuccess;
}

/* A rank that cannot found the team leaves that to another, and calls it with the bad news. */
static ncclResult_t be_hub(struct joiner *joiner, int listener)
{
    if (confess(joiner, found_team(joiner)) != ncclSuccess)
        return ncclSuccess;
    if (listen(listener, SOMAXCONN) != 0)
        return TUTTI_FAIL_ERRNO(errno, "listen for the other ranks");
    if (has_root(joiner->request))
        join_mesh(joiner);
    return tutti_hub_serve(joiner->team, listener, &joiner->greeting);
}

/* For a rank that may be the only one of its machine. Its first failure stays the last error. */
static void report_to_root(struct joiner *joiner)
{
    char cause[TUTTI_MESSAGE_BYTES];
    snprintf(cause, sizeof cause, "%s", tutti_error_last());
    joiner->report = tutti_mesh_report(&joiner->team->key, &joiner->request->root,
                                       (ncclResult_t)joiner->greeting.result, joiner->greeting.text);
    if (!joiner->report)
        tutti_error_set(cause);
}

static ncclResult_t keep_waiting(struct joiner *joiner)
{
    struct tutti_team *team = joiner->team;
    uint64_t waited_ns = tutti_stopwatch_tick(&joiner->waited);
    TUTTI_TRY(tutti_team_cancellation(team));
    if (has_failed(joiner) && has_root(joiner->request) && !joiner->report)
        report_to_root(joiner);
    if (has_failed(joiner))
        return team->size > 1 && waited_ns < TUTTI_HUB_GRACE_NS ? ncclSuccess
                                                                : (ncclResult_t)joiner->greeting.result;
    if (!tutti_team_is_overdue(team, waited_ns))
        return ncclSuccess;
    return TUTTI_FAIL(ncclRemoteError, "the first rank to arrive (pid %d) did not answer. %s has passed",
                      joiner->hub_pid, tutti_team_timeout_name(team));
}

static void greet(const struct joiner *joiner, int connection)
{
    send(connection, &joiner->greeting, tutti_greeting_bytes(&joiner->greeting), MSG_NOSIGNAL);
}

/* Succeeds with no seat if the hub is busy. */
static ncclResult_t call_hub(struct joiner *joiner, int connection)
{
    struct tutti_team *team = joiner->team;
    if (!tutti_socket_is_same_user(connection, &joiner->hub_pid))
        return TUTTI_FAIL(ncclSystemError, "the first rank to arrive runs as another user than this one");
    greet(joiner, connection);
    while (tutti_poll_descriptors(&(struct pollfd){ connection, POLLIN, 0 }, 1, joiner->waited.ns,
                                  ANSWER_POLL_MS) <= 0)
        TUTTI_TRY(keep_waiting(joiner));

    struct tutti_greeting answer;
    ssize_t bytes = recv(connection, &answer, sizeof answer, MSG_PEEK | MSG_DONTWAIT | MSG_TRUNC);
    if (bytes == 1)
        return ncclSuccess;
    if (has_failed(joiner))
        return (ncclResult_t)joiner->greeting.result;
    joiner->hub_has_hung_up = bytes <= 0;
    if (bytes <= 0 || !tutti_greeting_decode(&answer, (size_t)bytes, team->key.secret))
        return TUTTI_FAIL(ncclRemoteError,
                          "the first rank to arrive (pid %d) has exited, been killed or given up",
                          joiner->hub_pid);
    if (answer.result != ncclSuccess)
        return TUTTI_FAIL((ncclResult_t)answer.result, "%s", answer.text);

    joiner->hub_rank = answer.rank;
    ncclResult_t result =
        tutti_segment_receive(connection, answer.segment_id, segment_bytes(joiner->request), &team->segment);
    if (confess(joiner, result == ncclSuccess ? take_seat(joiner->request, team) : result) != ncclSuccess)
        greet(joiner, connection);
    return (ncclResult_t)joiner->greeting.result;
}

static uint64_t machine_of(const struct tutti_team *team, int rank)
{
    return team->has_envoys ? tutti_team_member(team->lineage->parent, team->lineage->ranks[rank])->machine
                            : tutti_team_member(team, rank)->machine;
}

static void find_hub(struct joiner *joiner)
{
    struct sockaddr_un *address = &joiner->hub;
    const struct tutti_team *team = joiner->team;
    const uint64_t *name = team->key.name;
    const struct tutti_root *root = &joiner->request->root;
    /* Envoys stand for the parent's machines, whatever the setting has become since. */
    uint64_t machine = team->has_envoys
                           ? tutti_hash_chain(name[1], machine_of(team, team->rank))
                           : tutti_hash_text(name[1], tutti_setting_chosen(TUTTI_SETTING_HOST_ID));
    /* A named root's key has only its port, which another job's root may have too. */
    uint64_t place = root->kind == TUTTI_ROOT_NAMED
                         ? tutti_hash_text(name[0], tutti_ip_describe(root->ips[0]).text)
                         : name[0];
    *address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                          "tutti-%016" PRIx64 "%016" PRIx64, place, machine);
    joiner->hub_bytes = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

/* Succeeds with no seat if it is worth trying again. */
static ncclResult_t try_to_enter(struct joiner *joiner)
{
    int fd = tutti_socket_open(AF_UNIX);
    if (fd < 0)
        return TUTTI_FAIL_ERRNO(errno, "open a socket to meet the other ranks");

    ncclResult_t result = ncclSuccess;
    if (!has_failed(joiner) && bind(fd, (const struct sockaddr *)&joiner->hub, joiner->hub_bytes) == 0)
        result = be_hub(joiner, fd);
    else if (!has_failed(joiner) && errno != EADDRINUSE)
        result = TUTTI_FAIL_ERRNO(errno, "bind a socket to meet the other ranks");
    else if (connect(fd, (const struct sockaddr *)&joiner->hub, joiner->hub_bytes) == 0)
        result = call_hub(joiner, fd);
    else if (errno != ECONNREFUSED && errno != EAGAIN)
        result = TUTTI_FAIL_ERRNO(errno, "connect to the first rank to arrive");
    /* Before anyone can finish joining, and so use the key again. */
    tutti_socket_close(fd);
    return result;
}

/* A dying process loses its marks and its connections before its listener, which would fail the next use of
 * the key as well. That hangs up on a knock as it closes, and a hub that has taken its place does so at once.
 */
static void outlast_hub(const struct joiner *joiner)
{
    const struct tutti_team *team = joiner->team;
    bool is_gone = joiner->hub_has_hung_up || (team->seat && !tutti_team_is_running(team, joiner->hub_rank));
    int fd = is_gone ? tutti_socket_open(AF_UNIX) : -1;
    if (fd < 0)
        return;
    bool is_open = connect(fd, (const struct sockaddr *)&joiner->hub, joiner->hub_bytes) == 0 &&
                   send(fd, "", 1, MSG_NOSIGNAL) == 1;
    for (int polls = 0; is_open && polls < DYING_MS / ANSWER_POLL_MS && !team->aborted; polls++)
        is_open = poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, ANSWER_POLL_MS) <= 0;
    tutti_socket_close(fd);
}

static ncclResult_t enter(struct joiner *joiner)
{
    const struct tutti_team_request *request = joiner->request;
    struct tutti_team *team = joiner->team;
    ncclResult_t result = request->failure;
    if (has_root(request) && request->root.kind != TUTTI_ROOT_MAKER && team->rank == 0 &&
        !(team->root_node = tutti_mesh_host(&team->key, &request->root)) && result == ncclSuccess)
        result = TUTTI_FAIL_ERRNO(errno, "listen for the other machines at port %u", request->root.port);
    confess(joiner, result);
    find_hub(joiner);
    while ((result = try_to_enter(joiner)) == ncclSuccess && !team->seat &&
           (result = keep_waiting(joiner)) == ncclSuccess)
        tutti_poll_pause(joiner->waited.ns);
    tutti_mesh_leave(joiner->report, result, joiner->greeting.text);
    return result;
}

static ncclResult_t move_in(const struct tutti_team_request *request, struct tutti_team *team)
{
    team->segment = request->spare.segment;
    team->control = (struct tutti_team_control *)team->segment->base;
    if (team->rank == 0 || team->envoy)
        label(team);
    return take_seat(request, team);
}

static ncclResult_t map_machines(struct tutti_team *team)
{
    int listed[TUTTI_MAX_RANKS], count = 0;
    for (int rank = 0; rank < team->size; rank++) {
        int first = 0;
        while (machine_of(team, first) != machine_of(team, rank))
            first++;
        listed[rank] = first == rank ? count++ : listed[first];
    }
    if (!tutti_machines_init(&team->machines, listed, team->size))
        return TUTTI_FAIL_ERRNO(ENOMEM, "keep track of the machines");
    return ncclSuccess;
}

static ncclResult_t appoint_envoys(const struct tutti_team_request *request, struct tutti_team *team)
{
    ncclResult_t result = map_machines(team);
    if (result != ncclSuccess || (result = tutti_envoy_appoint(team)) != ncclSuccess)
        tutti_spare_release(request->spare);
    return result;
}

static ncclResult_t meet_everyone(struct tutti_team *team, const struct tutti_team_request *request)
{
    struct tutti_core_claim claim =
        tutti_cores_claim(team->quota, request->settings->values[TUTTI_SETTING_CORES]);
    TUTTI_TRY(tutti_team_gather(team, &claim, sizeof claim, NULL));
    tutti_mesh_seal(team->hub_node);
    tutti_mesh_seal(team->root_node);
    team->cores = tutti_cores_judge(team);
    if (team->has_envoys)
        return tutti_remote_inherit(team);
    if (map_machines(team) != ncclSuccess)
        return tutti_team_agree(team, ncclSystemError);
    team->one_process = team->machines.count == 1;
    for (int rank = 0; rank < team->size; rank++)
        team->one_process &= tutti_team_member(team, rank)->process == tutti_process_id();
    return team->machines.count > 1 ? tutti_remote_open(team) : ncclSuccess;
}

/* So that the maker stops listening, if the machines have not met there. */
static void release_maker(const struct tutti_team *team, const struct tutti_root *root)
{
    bool is_member = false;
    for (int rank = 0; rank < team->size; rank++)
        is_member |= tutti_team_member(team, rank)->process == root->process;
    if (root->process == tutti_process_id())
        tutti_maker_withdraw(&team->key);
    else if (!is_member && team->rank == 0 && team->machines.count == 1 && root->ip_count)
        tutti_mesh_leave(tutti_mesh_report(&team->key, root, ncclSuccess, ""), ncclSuccess, "");
}

ncclResult_t tutti_team_join(const struct tutti_team_request *request, struct tutti_team *team)
{
    struct tutti_team fresh = {
        .rank = request->rank,
        .size = request->size,
        .key = request->key,
        .stamp = tutti_hash_chain(request->key.secret[0], request->key.secret[1]),
        .cores.crowded = !request->lineage || request->lineage->parent->cores.crowded, /* until it is known */
        .quota = request->lineage         ? request->lineage->parent->quota
                 : request->spare.segment ? request->spare.quota
                                          : tutti_cores_quota(),
        .timeout_ns = request->settings->values[TUTTI_SETTING_TIMEOUT],
        .timeout_is_chosen = tutti_setting_chosen(TUTTI_SETTING_TIMEOUT) != NULL,
        .caller = request->caller,
        .has_envoys = request->lineage && request->lineage->has_envoys,
        .lineage = request->lineage,
    };
    memcpy(team, &fresh, offsetof(struct tutti_team, aborted));
    struct joiner joiner = { request, team,
                             .greeting = { { team->key.secret[0], team->key.secret[1] },
                                           TUTTI_VERSION,
                                           .rank = team->rank,
                                           .size = team->size },
                             .hub_rank = team->rank };
    ncclResult_t result = team->has_envoys ? appoint_envoys(request, team) : ncclSuccess;
    if (result == ncclSuccess)
        result = request->spare.segment ? move_in(request, team) : enter(&joiner);
    if (result == ncclSuccess)
        result = meet_everyone(team, request);
    /* With neither a seat nor an envoy, only the parent can show that this rank has failed. */
    if (result != ncclSuccess && team->has_envoys && !team->seat && !team->envoy)
        tutti_team_drop_out(team->lineage->parent, team->lineage->meeting);
    team->lineage = NULL;
    if (result != ncclSuccess) {
        if (team->hub_node)
            tutti_maker_withdraw(&team->key);
        tutti_team_settle(team, result);
        outlast_hub(&joiner);
        tutti_team_leave(team);
        return result;
    }
    if (request->root.kind == TUTTI_ROOT_MAKER)
        release_maker(team, &request->root);
    tutti_lateness_enrol(team);
    return ncclSuccess;
}

void tutti_team_settle(struct tutti_team *team, ncclResult_t result)
{
    char text[TUTTI_MESSAGE_BYTES] = "";
    bool has_cause = team->control && team->control->failure;
    if (has_cause)
        memcpy(text, team->control->message, sizeof text);
    else if (team->aborted)
        snprintf(text, sizeof text, TUTTI_ABORTED_JOINING, team->rank);
    else if (result != ncclSuccess)
        snprintf(text, sizeof text, "rank %d: %s", team->rank, tutti_error_last());
    if (result != ncclSuccess)
        result = has_cause ? (ncclResult_t)team->control->failure : team->aborted ? ncclRemoteError : result;

    tutti_envoy_dismiss(team->envoy, result, text);
    tutti_mesh_leave(team->hub_node, result, text);
    if (result == ncclSuccess && team->machines.count > 1 && !team->has_envoys)
        tutti_mesh_await_root(&team->key);
    tutti_mesh_leave(team->root_node, result, text);
    team->hub_node = team->root_node = NULL;
    team->envoy = NULL, team->has_envoys = false;
}
