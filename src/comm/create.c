#include "comm/create.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>

#include "base/thread.h"
#include "comm/windows.h"
#include "exec/cuda/executor.h"
#include "exec/host/executor.h"
#include "link/circle.h"
#include "rma/rma.h"

/* One request under way. It holds a visit of its communicator, and one of the parent. */
struct birth {
    struct tutti_comm_request request;
    ncclComm_t comm;
    struct tutti_lineage lineage;
    /* Posted once every thread of the group exists: a rank that started alone would wait for the others. */
    sem_t start;
    pthread_t thread;
    bool has_thread;
    struct birth *next;
};

/* ---- One rank ---- */

void tutti_comm_request_record(struct tutti_comm_request *request)
{
    static const enum tutti_event_code codes[] = { [TUTTI_FROM_ID] = TUTTI_EVENT_INIT,
                                                   [TUTTI_BY_SPLIT] = TUTTI_EVENT_SPLIT,
                                                   [TUTTI_BY_SHRINK] = TUTTI_EVENT_SHRINK,
                                                   [TUTTI_BY_GROW] = TUTTI_EVENT_GROW };
    request->number = tutti_recorder_number_comm();
    if (!request->number)
        return;
    const int64_t from_id[] = { tutti_recorder_name(tutti_team_key_label(&request->key)), request->rank,
                                request->size };
    const int64_t derived[] = { request->parent ? request->parent->observer.comm : 0,
                                request->derivation == TUTTI_BY_SPLIT ? request->color : request->size,
                                request->order };
    tutti_recorder_note(codes[request->derivation], 0, request->number, request->parent ? derived : from_id,
                        request->label);
}

static size_t profiler_offset(int ranks)
{
    return tutti_round_up(tutti_comm_rma_offset(ranks) + tutti_rma_area_bytes(ranks), TUTTI_APART_BYTES);
}

static ncclResult_t join_team(struct birth *birth)
{
    struct tutti_comm_request *request = &birth->request;
    struct tutti_team_request joining = {
        .key = request->key,
        .root = request->root,
        .rank = request->rank,
        .size = request->size,
        .member.device = request->device,
        .member.gpu_path = (uint8_t)request->settings.values[TUTTI_SETTING_GPU_PATH],
        .member.protocols = (uint8_t)request->settings.values[TUTTI_SETTING_PROTOCOLS],
        /* Untouched memory is free, and this way the size does not depend on who comes first. */
        .area_bytes = profiler_offset(request->size) + tutti_profiler_area_bytes(request->size),
        .settings = &request->settings,
        .lineage = request->parent ? &birth->lineage : NULL,
        .spare = request->spare,
        .caller = request->caller,
        .failure = request->failure,
    };
    struct tutti_gpu gpu = { .uuid = { 0 } };
    if (request->failure != ncclSuccess)
        tutti_error_set(request->message);
    else if (request->device != TUTTI_HOST_DEVICE)
        joining.failure = tutti_cuda_device_describe(request->device, &gpu);
    memcpy(joining.member.gpu_uuid, gpu.uuid, sizeof gpu.uuid);
    request->spare.segment = NULL;
    return tutti_team_join(&joining, &birth->comm->team);
}

static ncclResult_t create_executor(ncclComm_t comm, enum tutti_gpu_path path)
{
    const struct tutti_fold_kernels *kernels;
    TUTTI_TRY(tutti_placement_kernels(&comm->settings, &kernels));
    TUTTI_TRY(tutti_observer_start(&comm->observer, &comm->team, &comm->settings,
                                   (char *)comm->team.area + profiler_offset(comm->team.size)));
    return comm->device == TUTTI_HOST_DEVICE
               ? tutti_host_create(&comm->team, kernels, &comm->host)
               : tutti_cuda_create(&comm->team, &comm->settings, path, kernels, &comm->cuda);
}

static void log_gpus(ncclComm_t comm, enum tutti_gpu_path path)
{
    const struct tutti_team *team = &comm->team;
    int gpu_ranks = 0, gpus = 0;
    for (int rank = 0; rank < team->size; rank++) {
        gpu_ranks += tutti_team_member(team, rank)->device != TUTTI_HOST_DEVICE;
        gpus += tutti_team_is_first_on_gpu(team, rank);
    }
    if (gpus < gpu_ranks)
        tutti_info(TUTTI_SUBSYS_INIT, "comm %p: %d ranks share %d GPU%s", (void *)comm, gpu_ranks, gpus,
                   gpus > 1 ? "s" : "");
    if (gpus && path != TUTTI_GPU_SHARED)
        tutti_info(TUTTI_SUBSYS_INIT, "comm %p: GPU ranks %s", (void *)comm,
                   path == TUTTI_GPU_PEER ? "use peer access" : "stage their data in host memory");
}

static void log_created(ncclComm_t comm, enum tutti_gpu_path path, uint64_t started_ns)
{
    const struct tutti_team *team = &comm->team;
    TUTTI_RECORD(CREATED, comm->observer.comm, tutti_recorder_name(team->control->name), team->rank,
                 team->size, comm->device);
    char place[32] = "the host";
    if (comm->cuda)
        snprintf(place, sizeof place, "GPU %d", comm->device);
    tutti_info(TUTTI_SUBSYS_INIT, "comm %p: rank %d of %d is ready on %s, with %s cores%s, after %.1f ms",
               (void *)comm, team->rank, team->size, place, team->cores.crowded ? "shared" : "dedicated",
               team->cores.rationed ? " under a quota" : "", (double)(tutti_now_ns() - started_ns) / 1e6);
    if (team->rank == 0 && tutti_info_enabled(TUTTI_SUBSYS_INIT))
        log_gpus(comm, path);
    for (int id = 0; id < TUTTI_SETTING_COUNT && tutti_info_enabled(TUTTI_SUBSYS_ENV); id++)
        if (tutti_setting_chosen(id) && !tutti_setting_get(id)->secret)
            tutti_info(TUTTI_SUBSYS_ENV, "%s is set to %s", tutti_setting_get(id)->name,
                       tutti_setting_text(id));
}

static ncclResult_t build(struct birth *birth)
{
    uint64_t started_ns = tutti_now_ns();
    struct tutti_comm_request *request = &birth->request;
    if (request->parent)
        TUTTI_TRY(tutti_comm_derive(request, &birth->comm->team, &birth->lineage));
    if (request->size == 0)
        return ncclSuccess;
    tutti_log_banner();
    TUTTI_TRY(join_team(birth));
    struct tutti_team *team = &birth->comm->team;
    enum tutti_gpu_path path;
    ncclResult_t result = tutti_placement_path(team, &path);
    if (result == ncclSuccess)
        result = tutti_team_agree(team, create_executor(birth->comm, path));
    tutti_team_settle(team, result);
    TUTTI_TRY(result);
    if (!tutti_team_has_gpu_ranks(team) && (request->parent || !team->remote))
        birth->comm->lease = request->lease;
    log_created(birth->comm, path, started_ns);
    return ncclSuccess;
}

/* Leaves the outcome in the request, and in the handle unless that has been aborted. */
static void settle(struct birth *birth, ncclResult_t result)
{
    struct tutti_comm_request *request = &birth->request;
    ncclComm_t comm = birth->comm, parent = request->parent;
    bool is_born = result == ncclSuccess && request->size;
    tutti_spare_release(request->spare);
    if (!is_born) {
        tutti_comm_note_birth(comm, result);
        tutti_comm_dismantle(comm);
    }
    uint32_t pending = TUTTI_COMM_PENDING;
    if (!atomic_compare_exchange_strong(&comm->state, &pending,
                                        is_born ? TUTTI_COMM_OPEN : TUTTI_COMM_STILLBORN)) {
        tutti_error_set("the communicator was aborted");
        result = ncclInvalidUsage;
    }
    request->failure = result;
    if (result != ncclSuccess)
        snprintf(request->message, sizeof request->message, "%s", tutti_error_last());
    if (parent) {
        if (result != ncclSuccess && !request->is_blocking && comm->state != TUTTI_COMM_CLOSED)
            tutti_comm_note_birth(parent, result);
        /* Peers that gave another list need to see this rank's for a while yet. */
        if (request->derivation == TUTTI_BY_SHRINK && result != ncclInvalidUsage)
            parent->team.seat->shrinking_ns = 0;
        if (request->meeting)
            tutti_circles_end(&parent->team, request->meeting);
        parent->errands -= !request->is_blocking;
        tutti_comm_depart(parent);
    }
}

static bool joins_nothing(const struct tutti_comm_request *request)
{
    return request->derivation == TUTTI_BY_SPLIT && request->color == NCCL_SPLIT_NOCOLOR;
}

/* Ends the birth's visit. A handle that the program will never see goes with it. */
static void conclude(struct birth *birth, bool keeps_handle)
{
    if (keeps_handle && !joins_nothing(&birth->request))
        tutti_comm_depart(birth->comm);
    else
        tutti_comm_destroy(birth->comm, true);
    sem_destroy(&birth->start);
    free(birth);
}

static void *give_birth(void *argument)
{
    struct birth *birth = argument;
    while (sem_wait(&birth->start) != 0)
        continue;
    if (!birth->comm) /* the group was called off */
        return NULL;
    settle(birth, build(birth));
    if (!birth->request.is_blocking)
        conclude(birth, true);
    return NULL;
}

/* ---- A group of them ---- */

static ncclResult_t visit_parent(struct tutti_comm_request *request)
{
    ncclComm_t parent = request->parent;
    TUTTI_TRY(tutti_comm_visit_from(request->function, parent, TUTTI_COMM_OPEN));
    parent->errands += !request->is_blocking;
    tutti_comm_note_birth(parent, ncclSuccess);
    return ncclSuccess;
}

/* After a failure `*made` may still be set, and has to be called off. */
static ncclResult_t conceive(const struct tutti_comm_request *request, bool needs_thread, struct birth **made)
{
    struct birth *birth = calloc(1, sizeof *birth);
    ncclComm_t comm = birth ? tutti_comm_allocate() : NULL;
    if (!comm) {
        tutti_spare_release(request->spare);
        free(birth);
        return TUTTI_FAIL_ERRNO(ENOMEM, "create a communicator");
    }
    comm->is_blocking = request->is_blocking;
    comm->device = request->device;
    comm->settings = request->settings;
    comm->observer.comm = request->number;
    birth->request = *request;
    birth->comm = comm;
    sem_init(&birth->start, 0, 0);
    *made = birth;

    ncclResult_t result = request->parent ? visit_parent(&birth->request) : ncclSuccess;
    if (result != ncclSuccess)
        birth->request.parent = NULL;
    else if (needs_thread)
        result = tutti_thread_start(&birth->thread, "tutti-init", give_birth, birth);
    birth->has_thread = needs_thread && result == ncclSuccess;
    return result;
}

static void call_off(struct birth *birth, ncclResult_t result)
{
    ncclComm_t comm = birth->comm;
    if (birth->has_thread) {
        birth->comm = NULL;
        sem_post(&birth->start);
        pthread_join(birth->thread, NULL);
        birth->comm = comm;
    }
    if (birth->request.parent && birth->request.meeting)
        tutti_comm_refuse_meeting(birth->request.parent, birth->request.meeting);
    birth->request.meeting = 0;
    settle(birth, result);
    conclude(birth, false);
}

/* Returns those that block. The others belong to their threads from here on. */
static struct birth *start_all(struct birth *births)
{
    struct birth *blocking = NULL, **end = &blocking;
    for (struct birth *birth = births, *next; birth; birth = next) {
        next = birth->next;
        if (!joins_nothing(&birth->request))
            __atomic_store_n(birth->request.comm, birth->comm, __ATOMIC_RELEASE);
        if (birth->request.is_blocking) {
            *end = birth;
            end = &birth->next;
        } else {
            pthread_detach(birth->thread);
        }
        sem_post(&birth->start);
    }
    *end = NULL;
    return blocking;
}

static ncclResult_t await_all(struct birth *births)
{
    ncclResult_t result = ncclSuccess;
    for (struct birth *birth = births, *next; birth; birth = next) {
        const struct tutti_comm_request *request = &birth->request;
        next = birth->next;
        if (birth->has_thread)
            pthread_join(birth->thread, NULL);
        else
            settle(birth, build(birth));
        if (request->failure != ncclSuccess)
            __atomic_store_n(request->comm, NULL, __ATOMIC_RELEASE);
        if (request->failure != ncclSuccess && result == ncclSuccess) {
            result = request->failure;
            tutti_error_set(request->message);
        }
        conclude(birth, request->failure == ncclSuccess);
    }
    return result;
}

void tutti_comm_requests_drop(const struct tutti_comm_request *requests, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t state = requests[i].meeting ? tutti_comm_visit(requests[i].parent) : TUTTI_COMM_CLOSED;
        if (state >= TUTTI_COMM_OPEN)
            tutti_comm_refuse_meeting(requests[i].parent, requests[i].meeting);
        if (state != TUTTI_COMM_CLOSED)
            tutti_comm_depart(requests[i].parent);
    }
}

ncclResult_t tutti_comms_create(const struct tutti_comm_request *requests, size_t count)
{
    struct birth *births = NULL, **end = &births;
    ncclResult_t result = ncclSuccess;
    bool all_block = true;
    size_t conceived = 0;
    for (size_t i = 0; i < count && result == ncclSuccess; i++) {
        all_block &= requests[i].is_blocking;
        result = conceive(&requests[i], count > 1 || !requests[i].is_blocking, end);
        conceived += *end != NULL;
        end = *end ? &(*end)->next : end;
    }
    if (result != ncclSuccess) {
        for (struct birth *birth = births, *next; birth; birth = next) {
            next = birth->next;
            call_off(birth, result);
        }
        tutti_comm_requests_drop(requests + conceived, count - conceived);
        return result;
    }
    TUTTI_TRY(await_all(start_all(births)));
    return all_block ? ncclSuccess : ncclInProgress;
}
