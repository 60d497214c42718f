/* collective.c: queueing a collective. Each rank's stream says that it is ready and waits; a worker's
 * stream waits for all and launches a kernel, and a kernel of the leader lets them go. */
#include "exec/cuda/executor.h"
#include "exec/cuda/relay.h"
#include "exec/cuda/swaps.h"
#include "exec/cuda/work.h"

static struct tutti_cuda_need need_of(struct tutti_cuda_lane *lane, const struct tutti_cuda_job *job)
{
    return (struct tutti_cuda_need){ &job->cuda->staging, lane, TUTTI_LEADER, job->cuda->crew->workers,
                                     .call = &job->call->signature };
}

/* ---- Buffers ---- */

/* The parts of a buffer that a call uses: `count` of `listed`, or if that is NULL `whole`. */
struct parts {
    const void *buffer;
    const struct tutti_extent *listed;
    int count;
    struct tutti_extent whole;
};

static struct parts parts_of(const struct tutti_cuda_job *job, enum tutti_role role)
{
    const struct tutti_call *call = job->call;
    struct tutti_signature signature = call->signature;
    int rank = job->cuda->team->rank, ranks = job->cuda->team->size;
    struct tutti_shape shape = tutti_shape_of(signature.kind);
    size_t element_bytes = tutti_type_bytes(signature.type), block_bytes = signature.count * element_bytes;

    struct parts parts = { .count = 1 };
    switch (role) {
    case TUTTI_ROLE_SEND:
        parts.buffer = call->send;
        parts.whole.bytes = block_bytes * (size_t)tutti_send_blocks(shape, ranks, signature.root, rank);
        break;
    case TUTTI_ROLE_RECV:
        parts.buffer = call->recv;
        parts.whole.bytes = block_bytes * (size_t)tutti_recv_blocks(shape, ranks, signature.root, rank);
        break;
    case TUTTI_ROLE_BIAS:
        return (struct parts){
            call->bias, NULL, 1, { 0, signature.kind == TUTTI_ALL_REDUCE_BIAS ? block_bytes : 0 }
        };
    default:
        return (
            struct parts){ call->scalar_address, NULL, 1, { 0, call->scalar_address ? element_bytes : 0 } };
    }
    if (tutti_shape_is_uneven(shape)) {
        parts.listed = call->extents + (role == TUTTI_ROLE_SEND ? 0 : ranks);
        parts.count =
            tutti_distinct_extents(shape, role == TUTTI_ROLE_SEND ? shape.dests : shape.sources, ranks);
        parts.whole.bytes = 0;
        for (int i = 0; i < parts.count; i++)
            if (parts.listed[i].bytes)
                parts.whole.bytes =
                    tutti_max(parts.whole.bytes, parts.listed[i].offset_bytes + parts.listed[i].bytes);
    }
    return parts;
}

static ncclResult_t copy_parts(struct tutti_cuda_lane *lane, struct tutti_cuda_job *job, enum tutti_role role,
                               const struct parts *parts)
{
    if (!tutti_cuda_buffer_is_staged(&job->buffers[role]) || (job->flow.columns && role != TUTTI_ROLE_SCALAR))
        return ncclSuccess;
    TUTTI_TRY(tutti_cuda_bundle_flush(job->bundle));
    return tutti_cuda_buffer_copy(&job->buffers[role], need_of(lane, job),
                                  role == TUTTI_ROLE_RECV ? TUTTI_OUTWARD : TUTTI_INWARD,
                                  parts->listed ? parts->listed : &parts->whole, parts->count);
}

/* For each role and worker. */
typedef uint64_t reference_table[TUTTI_ROLE_COUNT * TUTTI_MOST_WORKERS];

/* Brings the call's buffers within the workers' reach. The descriptor has the references of this rank's own
 * kernel or, if it has none, of the leader's. */
static ncclResult_t describe(struct tutti_cuda_lane *lane, struct tutti_cuda_job *job,
                             struct tutti_descriptor *descriptor, uint64_t *table)
{
    struct tutti_cuda *cuda = job->cuda;
    int workers = cuda->crew->workers;
    *descriptor = (struct tutti_descriptor){ .signature = job->call->signature, .sequence = cuda->sequence };
    tutti_cuda_staging_reuse(&cuda->staging);
    for (enum tutti_role role = 0; role < TUTTI_ROLE_COUNT; role++) {
        struct tutti_cuda_buffer *buffer = &job->buffers[role];
        struct parts parts = parts_of(job, role);
        uint64_t *references = table + (size_t)role * workers;
        const struct tutti_cuda_buffer *send = &job->buffers[TUTTI_ROLE_SEND];
        if (role == TUTTI_ROLE_RECV && parts.buffer == send->given && parts.whole.bytes == send->bytes &&
            !parts.listed) {
            *buffer = *send; /* in place, so any scratch is too */
            memcpy(references, references - workers, (size_t)workers * sizeof *references);
        } else {
            /* A broadcast's root then has its scratch in place, which spares it a copy. */
            if (role == TUTTI_ROLE_RECV && job->call->signature.kind == TUTTI_BROADCAST)
                tutti_cuda_staging_reuse(&cuda->staging);
            TUTTI_TRY(tutti_cuda_buffer_prepare(buffer, need_of(lane, job), parts.buffer, parts.whole.bytes,
                                                references));
        }
        if (role != TUTTI_ROLE_RECV)
            TUTTI_TRY(copy_parts(lane, job, role, &parts));
        for (int worker = 0; worker < workers && role == TUTTI_ROLE_SCALAR && !parts.buffer; worker++)
            references[worker] = job->call->scalar;
        descriptor->memory[role] = (uint8_t)buffer->kind;
        descriptor->references[role] = workers ? references[cuda->team->rank % workers] : 0;
    }
    return ncclSuccess;
}

/* ---- Progress ---- */

/* How much of a collective a rank has queued, as far as others wait for it. */
enum stage { POSTED, WORKED, QUEUED, STAGE_COUNT };

static uint64_t stage_number(const struct tutti_cuda *cuda, enum stage stage)
{
    return cuda->sequence * STAGE_COUNT + stage;
}

static void mark(const struct tutti_cuda *cuda, enum stage stage)
{
    atomic_store_explicit(&cuda->crew->mates[cuda->team->rank].stages, stage_number(cuda, stage),
                          memory_order_release);
}

/* ---- All ranks on one lane: the stream's order is enough ---- */

static bool blocks_agree(const struct tutti_cuda_job *jobs)
{
    int ranks = jobs->cuda->team->size;
    for (const struct tutti_cuda_job *source = jobs; source; source = source->next)
        for (const struct tutti_cuda_job *dest = jobs; dest; dest = dest->next)
            if (source->call->extents[dest->cuda->team->rank].bytes !=
                dest->call->extents[ranks + source->cuda->team->rank].bytes)
                return false;
    return true;
}

/* Calls that disagree go through the board, where a kernel refuses them and holds their streams. */
static bool can_go_direct(const struct tutti_cuda_job *jobs, int count)
{
    if (count != jobs->cuda->team->size || jobs->cuda->crew->workers != 1 || count > TUTTI_BUNDLE_SHARES)
        return false;
    for (const struct tutti_cuda_job *job = jobs->next; job; job = job->next)
        if (!tutti_signature_equal(job->call->signature, jobs->call->signature) ||
            job->cuda->sequence != jobs->cuda->sequence)
            return false;
    return !jobs->call->extents ||
           (tutti_shape_lists_swaps(tutti_shape_of(jobs->call->signature.kind)) && blocks_agree(jobs));
}

static struct tutti_cuda_move block_move(const struct tutti_cuda_job *source,
                                         const struct tutti_cuda_job *dest)
{
    const struct tutti_team *team = source->cuda->team;
    struct tutti_extent sent = source->call->extents[dest->cuda->team->rank],
                        received = dest->call->extents[team->size + team->rank];
    if (sent.bytes == 0)
        return (struct tutti_cuda_move){ 0 };
    return (struct tutti_cuda_move){ source->buffers[TUTTI_ROLE_SEND].address + sent.offset_bytes,
                                     dest->buffers[TUTTI_ROLE_RECV].address + received.offset_bytes,
                                     sent.bytes };
}

static ncclResult_t swap_blocks(struct tutti_cuda_lane *lane, const struct tutti_cuda_job *jobs)
{
    TUTTI_TRY(tutti_cuda_bundle_flush(jobs->bundle));
    struct tutti_cuda_swaps swaps;
    tutti_cuda_swaps_open(&swaps, lane, jobs->cuda);
    for (const struct tutti_cuda_job *a = jobs; a; a = a->next)
        for (const struct tutti_cuda_job *b = a; b; b = b->next)
            TUTTI_TRY(tutti_cuda_swaps_add(&swaps, block_move(a, b),
                                           a == b ? (struct tutti_cuda_move){ 0 } : block_move(b, a)));
    return tutti_cuda_swaps_flush(&swaps);
}

static ncclResult_t queue_direct(struct tutti_cuda_lane *lane, struct tutti_cuda_job *jobs)
{
    struct tutti_cuda_share shares[TUTTI_BUNDLE_SHARES];
    const struct tutti_cuda *leader = jobs->cuda;
    bool is_timed = false;
    for (struct tutti_cuda_job *job = jobs; job; job = job->next) {
        struct tutti_descriptor unused;
        struct tutti_cuda_share *share = &shares[job->cuda->team->rank];
        TUTTI_TRY(describe(lane, job, &unused, share->references));
        for (enum tutti_role role = 0; role < TUTTI_ROLE_COUNT; role++)
            share->bytes[role] = job->buffers[role].bytes;
        mark(job->cuda, QUEUED);
        leader = job->cuda->team->rank == TUTTI_LEADER ? job->cuda : leader;
        is_timed |= job->span != NULL;
    }
    if (jobs->call->extents)
        return swap_blocks(lane, jobs);
    TUTTI_TRY(tutti_cuda_bundle_add(jobs->bundle, leader, jobs->call->signature, shares));
    return is_timed ? tutti_cuda_bundle_flush(jobs->bundle) : ncclSuccess;
}

/* ---- Through the board ---- */

static ncclResult_t post(struct tutti_cuda_lane *lane, struct tutti_cuda_job *job)
{
    struct tutti_descriptor descriptor;
    reference_table references;
    TUTTI_TRY(describe(lane, job, &descriptor, references));
    job->slot = tutti_slots_post(&job->cuda->slots, lane, &descriptor, references, job->call->extents);
    return ncclSuccess;
}

/* Gives the ranks of the crew that are on other lanes time to queue a stage. A graph cannot wait. */
static ncclResult_t meet_crew(const struct tutti_cuda_lane *lane, const struct tutti_cuda_job *jobs,
                              int count, enum stage stage)
{
    struct tutti_cuda *cuda = jobs->cuda;
    struct tutti_cuda_crew *crew = cuda->crew;
    if (count == crew->size)
        return ncclSuccess;
    bool all_came = !lane->is_captured;
    for (int rank = 0; rank < cuda->team->size && !lane->is_captured; rank++)
        if (crew->mates[rank].is_here)
            all_came &= tutti_cuda_crew_await(crew, cuda->team, rank, &crew->mates[rank].stages,
                                              stage_number(cuda, stage), lane->stream);
    if (all_came || crew->most_on_one_gpu <= crew->hardware_queues || cuda->team->aborted)
        return ncclSuccess;
    return TUTTI_FAIL(
        ncclInvalidUsage,
        "the %d ranks of this process would each block a hardware queue of the GPU, but there are "
        "%d. Put their calls in one group and graph, or raise CUDA_DEVICE_MAX_CONNECTIONS (to at most 32)",
        crew->most_on_one_gpu, crew->hardware_queues);
}

static ncclResult_t await_all(struct tutti_cuda_lane *lane, const struct tutti_cuda_job *jobs)
{
    for (const struct tutti_cuda_job *job = jobs; job; job = job->next)
        if (!tutti_signature_is_empty(job->call->signature))
            tutti_cuda_lane_await(lane, &job->cuda->crew->gpu_board.mailboxes[job->cuda->team->rank].flag,
                                  TUTTI_FLAG_DONE | TUTTI_FLAG_OWNER_GAVE_UP);
    return tutti_cuda_lane_flush(lane);
}

/* The leader's part once all ranks have done their slices. */
static ncclResult_t queue_release(struct tutti_cuda_lane *lane, const struct tutti_cuda *leader,
                                  struct tutti_collective_launch *launch)
{
    for (int rank = TUTTI_LEADER + 1; rank < leader->team->size; rank++)
        tutti_cuda_lane_await(lane, &leader->launch.board.mailboxes[rank].served,
                              TUTTI_FLAG_DONE | TUTTI_FLAG_WORKER_GAVE_UP);
    TUTTI_TRY(tutti_cuda_lane_flush(lane));
    launch->common = leader->launch;
    launch->sequence = leader->sequence;
    return tutti_device_launch(leader->device, TUTTI_KERNEL_RELEASE, 1, 0, launch, lane->stream);
}

/* For jobs of which at least one is a worker's. */
static ncclResult_t queue_work(struct tutti_cuda_lane *lane, const struct tutti_cuda_job *jobs, int count)
{
    const struct tutti_board *board = &jobs->cuda->launch.board;
    struct tutti_collective_launch launch;
    const struct tutti_cuda *releaser = NULL;
    TUTTI_TRY(meet_crew(lane, jobs, count, POSTED));
    for (int rank = 0; rank < board->ranks; rank++)
        if (rank != jobs->cuda->team->rank)
            tutti_cuda_lane_await(lane, &board->mailboxes[rank].flag,
                                  TUTTI_FLAG_READY | TUTTI_FLAG_WORKER_GAVE_UP);
    for (const struct tutti_cuda_job *job = jobs; job; job = job->next) {
        if (tutti_cuda_is_worker(job->cuda)) {
            tutti_cuda_work_begin(&launch, job->cuda, job->call->signature, job->slot);
            tutti_cuda_work_add(&launch, 0, job->call->signature.count);
            TUTTI_TRY(tutti_cuda_work_launch(&launch, job->cuda, lane));
        }
        if (job->cuda->crew->workers > 1 && job->cuda->team->rank == TUTTI_LEADER)
            releaser = job->cuda;
        mark(job->cuda, job->cuda == releaser ? WORKED : QUEUED);
    }
    if (releaser) {
        TUTTI_TRY(meet_crew(lane, jobs, count, WORKED));
        TUTTI_TRY(queue_release(lane, releaser, &launch));
        mark(releaser, QUEUED);
    }
    return ncclSuccess;
}

static ncclResult_t queue_on_board(struct tutti_cuda_lane *lane, struct tutti_cuda_job *jobs, int count)
{
    bool has_worker = false;
    TUTTI_TRY(tutti_cuda_bundle_flush(jobs->bundle));
    for (struct tutti_cuda_job *job = jobs; job; job = job->next) {
        TUTTI_TRY(post(lane, job));
        has_worker |= tutti_cuda_is_worker(job->cuda);
    }
    if (count < jobs->cuda->crew->size)
        TUTTI_TRY(tutti_cuda_lane_flush(lane));
    for (const struct tutti_cuda_job *job = jobs; job; job = job->next)
        mark(job->cuda, tutti_cuda_is_worker(job->cuda) ? POSTED : QUEUED);
    if (has_worker)
        TUTTI_TRY(queue_work(lane, jobs, count));
    TUTTI_TRY(meet_crew(lane, jobs, count, QUEUED));
    /* The leader waits too, since a kernel that refuses must hold every stream. */
    return await_all(lane, jobs);
}

/* ---- Through host memory. The host executor announces each call when it runs it ---- */

static ncclResult_t queue_relayed(struct tutti_cuda_lane *lane, struct tutti_cuda_job *jobs)
{
    int waiting = 0;
    TUTTI_TRY(tutti_cuda_bundle_flush(jobs->bundle));
    for (struct tutti_cuda_job *job = jobs; job; job = job->next) {
        struct tutti_descriptor unused;
        reference_table none;
        bool is_empty = tutti_signature_is_empty(job->call->signature);
        job->cuda->sequence++;
        job->flow = tutti_flow_plan(job->cuda->team, job->call->signature);
        if (!is_empty)
            TUTTI_TRY(describe(lane, job, &unused, none));
        TUTTI_TRY(tutti_relay_queue(lane, job, 1));
        mark(job->cuda, QUEUED);
        waiting += !is_empty;
    }
    if (waiting)
        TUTTI_TRY(meet_crew(lane, jobs, waiting, QUEUED));
    for (const struct tutti_cuda_job *job = jobs; job; job = job->next)
        TUTTI_TRY(tutti_relay_deliver(lane, job));
    return await_all(lane, jobs);
}

/* ---- Any of these ---- */

static void announce(struct tutti_cuda *cuda, struct tutti_signature signature)
{
    tutti_team_announce(cuda->team, signature);
    cuda->sequence++;
}

/* If the peers' calls are not empty too, the sequence numbers will differ. */
void tutti_cuda_skip(struct tutti_cuda *cuda, struct tutti_signature empty)
{
    if (cuda->relay) {
        tutti_cuda_submit(&(struct tutti_call){ empty, cuda->team, .cuda = cuda,
                                                .stream = tutti_relay_stream(cuda->relay) },
                          1);
        return;
    }
    announce(cuda, empty);
    mark(cuda, QUEUED);
}

static ncclResult_t queue_for_workers(struct tutti_cuda_lane *lane, struct tutti_cuda_job **jobs)
{
    int count = 0;
    for (struct tutti_cuda_job **link = jobs, *job; (job = *link);) {
        announce(job->cuda, job->call->signature);
        if (tutti_signature_is_empty(job->call->signature)) {
            mark(job->cuda, QUEUED);
            *link = job->next;
        } else {
            link = &job->next;
            count++;
        }
    }
    if (count == 0)
        return ncclSuccess;
    return can_go_direct(*jobs, count) ? queue_direct(lane, *jobs) : queue_on_board(lane, *jobs, count);
}

ncclResult_t tutti_queue_collective(struct tutti_cuda_lane *lane, struct tutti_cuda_job *jobs)
{
    TUTTI_TRY(jobs->cuda->relay ? queue_relayed(lane, jobs) : queue_for_workers(lane, &jobs));
    for (struct tutti_cuda_job *job = jobs; job; job = job->next) {
        if (tutti_signature_is_empty(job->call->signature))
            continue;
        struct parts parts = parts_of(job, TUTTI_ROLE_RECV);
        TUTTI_TRY(copy_parts(lane, job, TUTTI_ROLE_RECV, &parts));
    }
    return ncclSuccess;
}
