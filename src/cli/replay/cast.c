#include "cli/replay/cast.h"

#include <stdlib.h>
#include <unistd.h>

#include "cli/args.h"

enum { POLL_US = 200, MOST_STREAMS = 32 };

void tutti_cast_require(struct tutti_cast *cast, ncclResult_t result)
{
    if (result == ncclSuccess)
        return;
    if (!atomic_exchange(&cast->stage->has_failed, true))
        snprintf(cast->stage->failure, sizeof cast->stage->failure, "%s", tutti_kit_error());
    for (const struct tutti_role *role = cast->roles; role; role = role->next)
        ncclCommAbort(role->comm);
    exit(EXIT_FAILURE);
}

static ncclResult_t require_begun(struct tutti_cast *cast, ncclResult_t result)
{
    tutti_cast_require(cast, tutti_kit_relay(result == ncclInProgress ? ncclSuccess : result));
    return result;
}

static ncclResult_t state_of(struct tutti_cast *cast, const struct tutti_role *role)
{
    ncclResult_t state = ncclSuccess;
    if (role->comm)
        require_begun(cast, ncclCommGetAsyncError(role->comm, &state));
    return require_begun(cast, state);
}

void tutti_cast_check(struct tutti_cast *cast, const struct tutti_role *role)
{
    state_of(cast, role);
}

static void require_peers(struct tutti_cast *cast)
{
    tutti_cast_require(cast, cast->stage->has_failed ? ncclRemoteError : ncclSuccess);
}

void tutti_cast_examine(struct tutti_cast *cast)
{
    for (const struct tutti_role *role = cast->roles; role; role = role->next)
        if (role->actions)
            state_of(cast, role);
    require_peers(cast);
}

/* Its communicator does not block, so an init, or a split of it, may be under way. */
static void await_errands(struct tutti_cast *cast, const struct tutti_role *role)
{
    for (; state_of(cast, role) == ncclInProgress; usleep(POLL_US))
        require_peers(cast);
}

static void select_device(struct tutti_cast *cast, const struct tutti_role *role)
{
    if (role->device >= 0)
        tutti_cast_require(cast, tutti_kit_gpu_select(role->device));
}

void tutti_cast_enter(struct tutti_cast *cast, struct tutti_role *role)
{
    if (!role->is_ready)
        await_errands(cast, role);
    role->is_ready = true;
    select_device(cast, role);
}

/* A GPU rank's calls run in order whatever their streams. A host rank's sends and receives do not. */
struct tutti_kit_stream tutti_cast_stream(struct tutti_cast *cast, struct tutti_role *role, uint16_t recorded)
{
    bool gpu = role->device >= 0;
    uint64_t key = gpu || (role->streams.count >= MOST_STREAMS && !tutti_table_get(&role->streams, recorded))
                       ? 0
                       : recorded;
    struct tutti_kit_stream stream = { tutti_table_get(&role->streams, key), gpu };
    if (!stream.handle) {
        tutti_cast_require(cast, tutti_kit_stream_create(&stream, gpu));
        tutti_table_put(&role->streams, key, stream.handle);
    }
    return stream;
}

/* ---- Making ---- */

static struct tutti_role *add_role(struct tutti_cast *cast, struct tutti_logged_rank *rank)
{
    const struct tutti_logged_rank *known = tutti_table_get(&cast->known->ranks, rank->number);
    if (!known || (rank->is_created && !known->is_created))
        tutti_cast_require(cast, tutti_kit_fail(ncclInvalidUsage, "%s has changed", cast->known->input.path));
    struct tutti_role *role = rank->owner = tutti_allocate(1, sizeof *role);
    int gpus = known && known->device >= 0 ? tutti_kit_gpu_count() : 0;
    *role = (struct tutti_role){ known ? known->owner : NULL, .device = gpus ? known->device % gpus : -1,
                                 .next = cast->roles };
    return cast->roles = role;
}

static ncclUniqueId id_of(struct tutti_cast *cast, const struct tutti_joined_comm *joined)
{
    struct tutti_shared_id *shared = &cast->stage->ids[joined->index];
    if (!atomic_exchange(&shared->is_claimed, true)) {
        require_begun(cast, ncclGetUniqueId(&shared->id));
        shared->is_made = true;
    }
    for (; !shared->is_made; usleep(POLL_US))
        require_peers(cast);
    return shared->id;
}

static ncclConfig_t config_of(const struct tutti_logged_rank *rank)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    config.commName = rank->label;
    return config;
}

/* A split is made as one, and every other communicator from an id. That starts where the job's call did: a
 * rank may use it before a sibling on another thread has logged its creation. */
static void create(struct tutti_cast *cast, struct tutti_logged_rank *rank)
{
    const struct tutti_logged_rank *known = tutti_table_get(&cast->known->ranks, rank->number);
    if (rank->owner || (!rank->is_created && !(known && known->is_created)))
        return;
    struct tutti_role *role = add_role(cast, rank);
    ncclConfig_t config = config_of(rank);
    select_device(cast, role);
    require_begun(cast, tutti_rank_kind_set(role->device >= 0 ? TUTTI_RANK_GPU : TUTTI_RANK_HOST));
    require_begun(cast, ncclCommInitRankConfig(&role->comm, known->ranks, id_of(cast, role->joined),
                                               known->rank, &config));
}

static void split(struct tutti_cast *cast, const struct tutti_event *event, struct tutti_logged_rank *rank)
{
    const struct tutti_logged_rank *from = tutti_table_get(&rank->log->ranks, (uint64_t)event->numbers[0]);
    struct tutti_role *parent = from ? from->owner : NULL;
    if (!parent || !parent->comm)
        return;
    struct tutti_role *role = add_role(cast, rank);
    ncclConfig_t config = config_of(rank);
    role->device = parent->device;
    tutti_cast_enter(cast, parent);
    require_begun(cast, ncclCommSplit(parent->comm, (int)event->numbers[1], (int)event->numbers[2],
                                      &role->comm, &config));
}

/* ---- Ending ---- */

void tutti_cast_release(struct tutti_cast *cast, struct tutti_role *role)
{
    if (!role->comm || !role->is_leaving || role->actions)
        return;
    tutti_cast_enter(cast, role);
    await_errands(cast, role);
    ncclComm_t comm = role->comm;
    role->comm = NULL;
    require_begun(cast, ncclCommDestroy(comm));
    for (size_t at = 0; at < role->streams.capacity; at++)
        tutti_kit_stream_destroy(
            (struct tutti_kit_stream){ role->streams.entries[at].value, role->device >= 0 });
    tutti_table_free(&role->streams, NULL);
}

void tutti_cast_follow(struct tutti_cast *cast, const struct tutti_event *event,
                       struct tutti_logged_rank *rank)
{
    if (event->code == TUTTI_EVENT_SPLIT)
        split(cast, event, rank);
    else if (event->code == TUTTI_EVENT_CREATED || event->code == rank->origin)
        create(cast, rank);
    struct tutti_role *role = rank->owner;
    if (event->code == TUTTI_EVENT_CREATED)
        ++*(role->device >= 0 ? &cast->stage->gpu_ranks : &cast->stage->host_ranks);
    if (role && (event->code == TUTTI_EVENT_DESTROY || event->code == TUTTI_EVENT_ABORT)) {
        role->is_leaving = true;
        tutti_cast_release(cast, role);
    }
}
