/* creation.c: every way to get a communicator. */
#include <stdlib.h>

#include "api/check.h"
#include "base/process.h"
#include "comm/launcher.h"

/* With an `address`, the id names it. */
static ncclResult_t make_id(const char *function, const char *address, ncclUniqueId *uniqueId)
{
    struct tutti_id id;
    TUTTI_TRY(tutti_check_pointer(function, "uniqueId", uniqueId));
    TUTTI_TRY(address ? tutti_id_from_address("NCCL_COMM_ID", address, &id) : tutti_id_make(&id));
    memcpy(uniqueId, &id, sizeof id);
    TUTTI_RECORD(UNIQUE_ID, 0, 0);
    return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    return make_id(__func__, tutti_setting_chosen(TUTTI_SETTING_COMM_ID), uniqueId);
}

static void take_id(const struct tutti_id *id, struct tutti_comm_request *request)
{
    request->key = id->key;
    request->root = id->root;
    request->has_key = true;
}

static ncclResult_t read_id(const char *name, const ncclUniqueId *given, struct tutti_comm_request *request)
{
    struct tutti_id id;
    TUTTI_TRY(tutti_check_pointer(request->function, name, given));
    memcpy(&id, given, sizeof id);
    if (!tutti_id_is_valid(&id))
        return TUTTI_REFUSE(request->function, "%s did not come from Tutti's ncclGetUniqueId", name);
    take_id(&id, request);
    return ncclSuccess;
}

/* Older releases of the struct are shorter. */
static ncclResult_t read_config(const ncclConfig_t *config, struct tutti_comm_request *request)
{
    if (config &&
        (config->magic != TUTTI_NCCL_MAGIC || config->size < offsetof(ncclConfig_t, cgaClusterSize)))
        return TUTTI_REFUSE(request->function, "config was not initialised with %s",
                            "NCCL_CONFIG_INITIALIZER");
    if (config && config->blocking != NCCL_CONFIG_UNDEF_INT) {
        TUTTI_TRY(tutti_check_range(request->function, "config->blocking", config->blocking, 0, 1));
        request->is_blocking = config->blocking;
    }
    if (config && config->size >= offsetof(ncclConfig_t, collnetEnable))
        request->label = config->commName;
    if (request->settings.values[TUTTI_SETTING_BLOCKING] != TUTTI_BLOCKING_AS_CONFIGURED)
        request->is_blocking = request->settings.values[TUTTI_SETTING_BLOCKING];
    return ncclSuccess;
}

/* What is wrong with this process, rather than with the call, is passed on to the other ranks. */
static void note_failure(struct tutti_comm_request *request, ncclResult_t result)
{
    request->failure = result;
    if (result != ncclSuccess)
        snprintf(request->message, sizeof request->message, "%s", tutti_error_last());
}

static ncclResult_t begin_request(const char *function, const char *name, ncclComm_t *comm,
                                  struct tutti_comm_request *request)
{
    TUTTI_TRY(tutti_check_pointer(function, name, comm));
    __atomic_store_n(comm, NULL, __ATOMIC_RELAXED); /* a watchdog may be waiting for the handle */
    *request = (struct tutti_comm_request){ function, comm, tutti_group_thread(), .is_blocking = true };
    note_failure(request, tutti_settings_read(&request->settings));
    return ncclSuccess;
}

static ncclResult_t add(struct tutti_comm_request *request)
{
    tutti_comm_request_record(request);
    return tutti_group_add_creation(request);
}

static ncclResult_t place_and_add(struct tutti_comm_request *request)
{
    if (request->failure == ncclSuccess)
        note_failure(request, tutti_placement_device(&request->settings, &request->device));
    return add(request);
}

/* ---- From an id ---- */

static ncclResult_t init_rank(const char *function, ncclComm_t *comm, int nranks, int rank, int id_count,
                              const ncclUniqueId *ids, const ncclConfig_t *config)
{
    struct tutti_comm_request request;
    TUTTI_TRY(begin_request(function, "comm", comm, &request));
    TUTTI_TRY(tutti_check_range(function, "nranks", nranks, 1, TUTTI_MAX_RANKS));
    TUTTI_TRY(tutti_check_range(function, "rank", rank, 0, nranks - 1));
    TUTTI_TRY(tutti_check_range(function, "nId", id_count, 1, nranks));
    TUTTI_TRY(read_config(config, &request));
    /* The first id's root is enough, since it passes callers on to others. */
    for (int i = id_count - 1; i >= 0; i--)
        TUTTI_TRY(read_id("commId", ids ? &ids[i] : NULL, &request));
    for (int i = 1; i < id_count; i++)
        if (memcmp(&ids[i], ids, sizeof *ids) != 0)
            tutti_id_retire(&ids[i]);
    request.rank = rank;
    request.size = nranks;
    return place_and_add(&request);
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank)
{
    return tutti_group_remember(init_rank(__func__, comm, nranks, rank, 1, &commId, NULL));
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config)
{
    return tutti_group_remember(init_rank(__func__, comm, nranks, rank, 1, &commId, config));
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t *newcomm, int nranks, int myrank, int nId,
                                      ncclUniqueId *commIds, ncclConfig_t *config)
{
    return tutti_group_remember(init_rank(__func__, newcomm, nranks, myrank, nId, commIds, config));
}

static ncclResult_t request_all(const char *function, ncclComm_t *comms, int ndev, const int *devlist)
{
    struct tutti_comm_request request;
    int gpus;
    TUTTI_TRY(tutti_check_range(function, "ndev", ndev, 1, TUTTI_MAX_RANKS));
    TUTTI_TRY(begin_request(function, "comms", comms, &request));
    TUTTI_TRY(request.failure);
    TUTTI_TRY(tutti_random_fill(&request.key, sizeof request.key));
    TUTTI_TRY(tutti_placement_gpus(&request.settings, &gpus));
    request.size = ndev;
    for (request.rank = 0; request.rank < ndev; request.rank++) {
        request.comm = &comms[request.rank];
        *request.comm = NULL;
        if (devlist)
            TUTTI_TRY(tutti_check_range(function, "an entry of devlist", devlist[request.rank],
                                        TUTTI_HOST_DEVICE, gpus ? gpus - 1 : INT_MAX));
        request.device = !gpus ? TUTTI_HOST_DEVICE : devlist ? devlist[request.rank] : request.rank % gpus;
        TUTTI_TRY(add(&request));
    }
    return ncclSuccess;
}

ncclResult_t ncclCommInitAll(ncclComm_t *comms, int ndev, const int *devlist)
{
    TUTTI_TRY(tutti_group_start());
    tutti_group_remember(request_all(__func__, comms, ndev, devlist));
    return tutti_group_end();
}

/* ---- From a parent, which is being visited ---- */

static ncclResult_t begin_child(const char *function, ncclComm_t parent, ncclComm_t *newcomm,
                                const ncclConfig_t *config, struct tutti_comm_request *request)
{
    TUTTI_TRY(begin_request(function, "newcomm", newcomm, request));
    request->parent = parent;
    request->device = parent->device;
    request->is_blocking = parent->is_blocking;
    return read_config(config, request);
}

/* Only a shrink can do without some of the ranks, and only a revoke clears a failure for the others. */
static ncclResult_t check_whole(const char *function, ncclComm_t parent)
{
    uint32_t state = parent->state;
    return state == TUTTI_COMM_OPEN      ? tutti_team_status(&parent->team)
           : state == TUTTI_COMM_REVOKED ? ncclSuccess
                                         : tutti_comm_refuse(function, parent, state);
}

/* A split or a grow has its number even if it is refused, and the peers are told. */
static ncclResult_t add_meeting(ncclComm_t parent, struct tutti_comm_request *request, ncclResult_t checked)
{
    request->meeting = ++parent->meetings;
    if (checked == ncclSuccess)
        checked = request->failure != ncclSuccess ? request->failure : check_whole(request->function, parent);
    if (checked == ncclSuccess)
        return add(request);
    tutti_comm_refuse_meeting(parent, request->meeting);
    return checked;
}

static ncclResult_t split(const char *function, ncclComm_t comm, int color, int key, ncclComm_t *newcomm,
                          const ncclConfig_t *config)
{
    struct tutti_comm_request request;
    ncclResult_t checked = begin_child(function, comm, newcomm, config, &request);
    if (checked == ncclSuccess)
        checked = tutti_check_range(function, "color", color, NCCL_SPLIT_NOCOLOR, INT_MAX);
    request.derivation = TUTTI_BY_SPLIT;
    request.color = color;
    request.order = key;
    return add_meeting(comm, &request, checked);
}

#define RETURN_DERIVING(comm, work)                                                          \
    do {                                                                                     \
        TUTTI_TRY(tutti_group_remember(tutti_check_visit(__func__, comm, TUTTI_COMM_OPEN))); \
        return tutti_group_remember(tutti_check_depart(comm, work));                         \
    } while (0)

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *newcomm, ncclConfig_t *config)
{
    RETURN_DERIVING(comm, split(__func__, comm, color, key, newcomm, config));
}

static ncclResult_t shrink(const char *function, ncclComm_t comm, const int *excluded, int count,
                           ncclComm_t *newcomm, const ncclConfig_t *config, int flags)
{
    struct tutti_comm_request request;
    TUTTI_TRY(begin_child(function, comm, newcomm, config, &request));
    TUTTI_TRY(tutti_check_range(function, "shrinkFlags", flags, NCCL_SHRINK_DEFAULT, NCCL_SHRINK_ABORT));
    TUTTI_TRY(tutti_check_range(function, "excludeRanksCount", count, 0, comm->team.size));
    if (count)
        TUTTI_TRY(tutti_check_pointer(function, "excludeRanksList", excluded));
    for (int i = 0; i < count; i++) {
        TUTTI_TRY(
            tutti_check_range(function, "an entry of excludeRanksList", excluded[i], 0, comm->team.size - 1));
        if (excluded[i] == comm->team.rank)
            return TUTTI_REFUSE(function, "excludeRanksList has the caller, rank %d", excluded[i]);
        request.is_excluded[excluded[i]] = true;
    }
    if (flags == NCCL_SHRINK_ABORT && tutti_comm_visit(comm) != TUTTI_COMM_CLOSED)
        tutti_comm_revoke(comm);
    request.derivation = TUTTI_BY_SHRINK;
    return add(&request);
}

ncclResult_t ncclCommShrink(ncclComm_t comm, int *excludeRanksList, int excludeRanksCount,
                            ncclComm_t *newcomm, ncclConfig_t *config, int shrinkFlags)
{
    RETURN_DERIVING(
        comm, shrink(__func__, comm, excludeRanksList, excludeRanksCount, newcomm, config, shrinkFlags));
}

ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId *uniqueId)
{
    TUTTI_RETURN_VISITING(comm, make_id(__func__, NULL, uniqueId));
}

static ncclResult_t check_growth(int size, const ncclUniqueId *id, int rank,
                                 struct tutti_comm_request *request)
{
    TUTTI_TRY(tutti_check_range(request->function, "nRanks", size, request->parent->team.size + 1,
                                TUTTI_MAX_RANKS));
    if (rank != -1)
        return TUTTI_REFUSE(request->function, "rank is %d, but a member keeps its number and passes -1",
                            rank);
    return id ? read_id("uniqueId", id, request) : ncclSuccess;
}

static ncclResult_t grow(const char *function, ncclComm_t comm, int size, const ncclUniqueId *id, int rank,
                         ncclComm_t *newcomm, const ncclConfig_t *config)
{
    struct tutti_comm_request request;
    ncclResult_t checked = begin_child(function, comm, newcomm, config, &request);
    if (checked == ncclSuccess)
        checked = check_growth(size, id, rank, &request);
    request.derivation = TUTTI_BY_GROW;
    request.size = size;
    return add_meeting(comm, &request, checked);
}

ncclResult_t ncclCommGrow(ncclComm_t comm, int nRanks, const ncclUniqueId *uniqueId, int rank,
                          ncclComm_t *newcomm, ncclConfig_t *config)
{
    if (comm)
        RETURN_DERIVING(comm, grow(__func__, comm, nRanks, uniqueId, rank, newcomm, config));
    TUTTI_TRY(tutti_group_remember(tutti_check_pointer(__func__, "uniqueId", uniqueId)));
    return tutti_group_remember(init_rank(__func__, newcomm, nRanks, rank, 1, uniqueId, config));
}

ncclResult_t tutti_rank_kind_set(tutti_rank_kind kind)
{
    TUTTI_TRY(tutti_check_range(__func__, "kind", (int)kind, TUTTI_RANK_DEFAULT, TUTTI_RANK_GPU));
    tutti_placement_choose(kind);
    return ncclSuccess;
}

/* ---- Under a launcher ---- */

ncclResult_t tutti_job_create(char text[TUTTI_JOB_TEXT_BYTES])
{
    TUTTI_TRY(tutti_check_pointer(__func__, "text", text));
    return tutti_id_write_job(text);
}

static ncclResult_t init_from_env(const char *function, ncclComm_t *comm)
{
    struct tutti_comm_request request;
    struct tutti_job job;
    TUTTI_TRY(begin_request(function, "comm", comm, &request));
    TUTTI_TRY(request.failure);
    TUTTI_TRY(tutti_launcher_describe(&request.settings, &job));
    request.rank = job.rank;
    request.size = job.size;
    take_id(&job.id, &request);
    return place_and_add(&request);
}

ncclResult_t tutti_comm_from_env(ncclComm_t *comm)
{
    return tutti_group_remember(init_from_env(__func__, comm));
}
