/* transfer.c: queueing sends and receives. A kernel posts them all and copies those whose other side is
 * there already; the other side's kernel will do the rest. So the order of the waits does not matter. */
#include "exec/cuda/relay.h"
#include "exec/cuda/swaps.h"

static struct tutti_cuda_need need_of(struct tutti_cuda_lane *lane, const struct tutti_cuda_job *job)
{
    return (struct tutti_cuda_need){ &job->cuda->staging, lane, job->call->signature.root, !job->cuda->relay,
                                     .call = &job->call->signature };
}

static bool is_send(const struct tutti_cuda_job *job)
{
    return job->call->signature.kind == TUTTI_SEND;
}

static struct tutti_cuda_buffer *buffer_of(struct tutti_cuda_job *job)
{
    return &job->buffers[is_send(job) ? TUTTI_ROLE_SEND : TUTTI_ROLE_RECV];
}

static struct tutti_extent extent_of(const struct tutti_cuda_job *job)
{
    return (struct tutti_extent){ 0,
                                  job->call->signature.count * tutti_type_bytes(job->call->signature.type) };
}

/* How many transfers `rank` has queued with `peer`, or NULL if no other thread could wait for that. */
static _Atomic uint64_t *tally_of(const struct tutti_cuda_crew *crew, int rank, int peer, bool sends)
{
    return rank != peer && crew->mates[rank].is_here && crew->mates[peer].is_here
               ? &crew->mates[rank].transfers[peer][sends]
               : NULL;
}

static ncclResult_t describe(struct tutti_cuda_lane *lane, struct tutti_cuda_job *job,
                             struct tutti_launched_transfer *transfer)
{
    const struct tutti_call *call = job->call;
    struct tutti_cuda_buffer *buffer = buffer_of(job);
    struct tutti_extent extent = extent_of(job);
    uint64_t reference = 0;
    TUTTI_TRY(tutti_cuda_buffer_prepare(buffer, need_of(lane, job), is_send(job) ? call->send : call->recv,
                                        extent.bytes, &reference));
    if (is_send(job))
        TUTTI_TRY(tutti_cuda_buffer_copy(buffer, need_of(lane, job), TUTTI_INWARD, &extent, 1));
    tutti_cuda_staging_hold(&job->cuda->staging);
    *transfer = (struct tutti_launched_transfer){ .signature = call->signature,
                                                  .address = buffer->address,
                                                  .bytes = extent.bytes,
                                                  .reference = reference,
                                                  .rank = job->cuda->team->rank,
                                                  .posting = job->posting };
    return ncclSuccess;
}

/* At most TUTTI_LAUNCH_TRANSFERS, of one crew. */
static ncclResult_t launch_kernel(struct tutti_cuda_lane *lane, struct tutti_cuda_job *jobs, int count)
{
    struct tutti_transfer_launch launch;
    launch.common = jobs->cuda->launch;
    launch.count = count;
    size_t tiles = 0;
    for (int i = 0; i < count; i++) {
        TUTTI_TRY(describe(lane, &jobs[i], &launch.transfers[i]));
        tiles += tutti_tile_count(launch.transfers[i].bytes);
    }
    return tutti_cuda_launch(jobs->cuda, lane, TUTTI_KERNEL_TRANSFER, tiles, 0, &launch);
}

/* All of one rank, which share its first posting's flag. */
static ncclResult_t relay_transfers(struct tutti_cuda_lane *lane, struct tutti_cuda_job *jobs, size_t count)
{
    struct tutti_launched_transfer unused;
    for (size_t i = 0; i < count; i++)
        TUTTI_TRY(describe(lane, &jobs[i], &unused));
    return tutti_relay_queue(lane, jobs, count);
}

static bool go_together(const struct tutti_cuda_job *first, const struct tutti_cuda_job *job)
{
    return first->cuda->relay ? job->cuda == first->cuda
                              : job - first < TUTTI_LAUNCH_TRANSFERS && job->cuda->crew == first->cuda->crew;
}

static ncclResult_t assign_postings(struct tutti_cuda_job *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct tutti_cuda *cuda = jobs[i].cuda;
        int posting = jobs[i].posting =
            i > 0 && jobs[i - 1].cuda == cuda && !cuda->relay ? jobs[i - 1].posting + 1 : 0;
        if (posting == cuda->launch.board.postings_per_rank)
            return TUTTI_FAIL(
                ncclInvalidUsage,
                "a group can have at most %d sends and receives for one GPU rank of this communicator",
                posting);
        if (posting == cuda->postings_used)
            cuda->postings_used++;
    }
    return ncclSuccess;
}

/* ---- Both sides on one lane, which starts once all their earlier transfers are over ---- */

/* The first job that is not before the transfers of this rank, peer and kind. */
static size_t find_run(const struct tutti_cuda_job *jobs, size_t count, const struct tutti_cuda_crew *crew,
                       int rank, int peer, enum tutti_kind kind)
{
    size_t first = 0;
    while (first < count) {
        size_t middle = first + (count - first) / 2;
        const struct tutti_cuda_job *job = &jobs[middle];
        struct tutti_signature signature = job->call->signature;
        bool is_before = job->cuda->crew != crew         ? (uintptr_t)job->cuda->crew < (uintptr_t)crew
                         : job->cuda->team->rank != rank ? job->cuda->team->rank < rank
                         : signature.root != peer        ? signature.root < peer
                                                         : signature.kind < kind;
        if (is_before)
            first = middle + 1;
        else
            count = middle;
    }
    return first;
}

static bool is_answer(const struct tutti_cuda_job *send, const struct tutti_cuda_job *job)
{
    struct tutti_signature awaited = send->call->signature;
    awaited.kind = TUTTI_RECV, awaited.root = send->cuda->team->rank;
    return job->cuda->crew == send->cuda->crew && job->cuda->team->rank == send->call->signature.root &&
           tutti_signature_equal(job->call->signature, awaited);
}

/* Makes each send's `next` its receive, and says whether that leaves no job over. */
static bool pair_up(struct tutti_cuda_job *jobs, size_t count)
{
    size_t paired = 0;
    for (struct tutti_cuda_job *job = jobs; job < jobs + count; job++) {
        const struct tutti_cuda *cuda = job->cuda;
        int peer = job->call->signature.root;
        if (cuda->crew->workers != 1 || !cuda->crew->mates[peer].is_here)
            return false;
        if (!is_send(job))
            continue;
        bool follows =
            job > jobs && job[-1].cuda == cuda && is_send(&job[-1]) && job[-1].call->signature.root == peer;
        job->next = follows ? job[-1].next + 1
                            : jobs + find_run(jobs, count, cuda->crew, peer, cuda->team->rank, TUTTI_RECV);
        if (job->next == jobs + count || !is_answer(job, job->next))
            return false;
        paired += 2;
    }
    return paired == count;
}

static ncclResult_t copy_pairs(struct tutti_cuda_lane *lane, struct tutti_cuda_job *jobs, size_t count)
{
    struct tutti_cuda_swaps swaps;
    tutti_cuda_swaps_open(&swaps, lane, jobs->cuda);
    for (struct tutti_cuda_job *job = jobs; job < jobs + count; job++) {
        struct tutti_launched_transfer sent, received;
        job->posting = -1;
        if (!is_send(job))
            continue;
        TUTTI_TRY(describe(lane, job, &sent));
        TUTTI_TRY(describe(lane, job->next, &received));
        TUTTI_TRY(tutti_cuda_swaps_add(&swaps,
                                       (struct tutti_cuda_move){ sent.address, received.address, sent.bytes },
                                       (struct tutti_cuda_move){ 0 }));
    }
    return tutti_cuda_swaps_flush(&swaps);
}

/* ---- Either way ---- */

static ncclResult_t post(struct tutti_cuda_lane *lane, struct tutti_cuda_job *jobs, size_t count)
{
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && go_together(&jobs[first], &jobs[end]))
            end++;
        TUTTI_TRY(jobs[first].cuda->relay ? relay_transfers(lane, &jobs[first], end - first)
                                          : launch_kernel(lane, &jobs[first], (int)(end - first)));
    }
    return ncclSuccess;
}

ncclResult_t tutti_queue_postings(struct tutti_cuda_lane *lane, struct tutti_cuda_job *jobs, size_t count)
{
    TUTTI_TRY(assign_postings(jobs, count));
    TUTTI_TRY(pair_up(jobs, count) ? copy_pairs(lane, jobs, count) : post(lane, jobs, count));
    for (const struct tutti_cuda_job *job = jobs; job < jobs + count; job++) {
        _Atomic uint64_t *tally =
            tally_of(job->cuda->crew, job->cuda->team->rank, job->call->signature.root, is_send(job));
        if (tally)
            ++*tally;
    }
    return ncclSuccess;
}

/* Gives a peer in this process time to queue its side. */
static void meet_peer(const struct tutti_cuda_lane *lane, const struct tutti_cuda_job *job)
{
    struct tutti_cuda_crew *crew = job->cuda->crew;
    int rank = job->cuda->team->rank, peer = job->call->signature.root;
    _Atomic uint64_t *mine = tally_of(crew, rank, peer, is_send(job));
    if (mine && !lane->is_captured)
        tutti_cuda_crew_await(crew, job->cuda->team, peer, tally_of(crew, peer, rank, !is_send(job)), *mine,
                              lane->stream);
}

ncclResult_t tutti_queue_deliveries(struct tutti_cuda_lane *lane, struct tutti_cuda_job *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        meet_peer(lane, &jobs[i]);
    for (const struct tutti_cuda_job *job = jobs; job < jobs + count; job++)
        if (job->posting >= 0)
            tutti_cuda_lane_await(
                lane,
                &tutti_board_posting(&job->cuda->launch.board, job->cuda->team->rank, job->posting)->flag,
                TUTTI_FLAG_DONE | TUTTI_FLAG_OWNER_GAVE_UP);
    TUTTI_TRY(tutti_cuda_lane_flush(lane));
    for (struct tutti_cuda_job *job = jobs; job < jobs + count; job++) {
        struct tutti_extent extent = extent_of(job);
        if (!is_send(job))
            TUTTI_TRY(tutti_cuda_buffer_copy(buffer_of(job), need_of(lane, job), TUTTI_OUTWARD, &extent, 1));
    }
    return ncclSuccess;
}
