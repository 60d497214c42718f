#include "exec/cuda/relay.h"

#include <errno.h>
#include <stdlib.h>

#include "base/yield.h"
#include "exec/host/executor.h"

enum { COLLECTIVES, TRANSFERS, TRACKS }; /* which advance independently */

static const uint64_t AWAKE_NS = 2 * TUTTI_MS_NS, LEAST_NAP_NS = 10 * TUTTI_US_NS;

struct handover;

struct tutti_relay {
    pthread_mutex_t mutex;
    struct tutti_host *host; /* NULL once stopped */
    cudaStream_t tracks[TRACKS];
    bool has_failed[TRACKS]; /* each is its thread's */
    atomic_int handed_over;  /* and not finished */
    atomic_bool is_abandoned;
    CUstream spare_stream;
    struct handover *captured;
};

struct output {
    size_t bytes;
    bool is_scratch;
};

/* One allocation: the calls, then their outputs, then any extents. */
struct handover {
    struct tutti_relay *relay;
    int track;
    tutti_word *flag; /* or NULL */
    struct tutti_flow flow;
    bool is_captured;
    struct handover *next;
    size_t count;
    struct output *outputs;
    struct tutti_call calls[];
};

ncclResult_t tutti_relay_create(struct tutti_cuda *cuda, const struct tutti_fold_kernels *kernels)
{
    struct tutti_relay *relay = cuda->relay = malloc(sizeof *relay);
    if (!relay)
        return TUTTI_FAIL_ERRNO(ENOMEM, "create a GPU rank");
    *relay = (struct tutti_relay){ .mutex = PTHREAD_MUTEX_INITIALIZER };
    if (tutti_team_local_size(cuda->team) > 1)
        cuda->staging.pinned.kind = TUTTI_SCRATCH_SHAREABLE;
    TUTTI_TRY(tutti_host_create(cuda->team, kernels, &relay->host));
    /* The program needs cores too. */
    size_t threads = tutti_min((size_t)cuda->team->cores.per_rank / 2, TUTTI_BUS_THREADS);
    TUTTI_TRY(tutti_host_add_threads(relay->host, tutti_min(threads, cuda->channels)));
    for (int track = 0; track < TRACKS; track++)
        TUTTI_TRY(tutti_stream_create(&relay->tracks[track]));
    return TUTTI_CU(cuStreamCreate, &relay->spare_stream, CU_STREAM_NON_BLOCKING);
}

CUstream tutti_relay_stream(const struct tutti_relay *relay)
{
    return relay->spare_stream;
}

struct tutti_host *tutti_relay_host(const struct tutti_relay *relay)
{
    return relay->host;
}

bool tutti_relay_is_idle(const struct tutti_relay *relay)
{
    return !relay->handed_over;
}

void tutti_relay_abandon(struct tutti_relay *relay)
{
    pthread_mutex_lock(&relay->mutex);
    relay->is_abandoned = true;
    pthread_mutex_unlock(&relay->mutex);
    for (uint64_t started_ns = tutti_now_ns(); relay->handed_over;)
        tutti_poll_pause(tutti_now_ns() - started_ns);
}

void tutti_relay_stop(struct tutti_relay *relay)
{
    pthread_mutex_lock(&relay->mutex);
    struct tutti_host *host = relay->host;
    relay->host = NULL;
    relay->is_abandoned = true;
    pthread_mutex_unlock(&relay->mutex);
    for (int track = 0; track < TRACKS; track++)
        if (relay->tracks[track])
            tutti_stream_destroy(relay->tracks[track]);
    if (host)
        tutti_host_destroy(host);
}

void tutti_relay_destroy(struct tutti_relay *relay)
{
    for (struct handover *handover = relay->captured, *next; handover; handover = next) {
        next = handover->next;
        free(handover);
    }
    if (relay->spare_stream)
        tutti_driver.cuStreamDestroy(relay->spare_stream);
    free(relay);
}

/* ---- When the stream gets there ---- */

static void let_go(struct handover *handover)
{
    if (!handover->is_captured)
        free(handover);
}

/* In pieces, since an abort waits for it. */
static void spoil(const struct handover *handover, const struct output *output, char *part, size_t bytes)
{
    static const size_t PIECE_BYTES = 4 * TUTTI_MIB;
    for (size_t done = 0; done < bytes && !handover->calls->team->aborted &&
                          (output->is_scratch || !handover->relay->is_abandoned);
         done += PIECE_BYTES)
        memset(part + done, 0xff, tutti_min(bytes - done, PIECE_BYTES));
}

static void spoil_outputs(const struct handover *handover)
{
    for (size_t i = 0; i < handover->count && handover->flag; i++) {
        const struct tutti_call *call = &handover->calls[i];
        struct tutti_extent whole = { 0, handover->outputs[i].bytes };
        int ranks = call->team->size;
        for (int part = 0; part < (call->extents ? ranks : 1) && call->recv; part++) {
            struct tutti_extent extent = call->extents ? call->extents[ranks + part] : whole;
            spoil(handover, &handover->outputs[i], (char *)call->recv + extent.offset_bytes, extent.bytes);
        }
    }
}

/* Returns false if the relay is abandoned first. The naps are short, since the stream then waits for them. */
static bool await_stream(const struct handover *handover)
{
    for (uint64_t started_ns = tutti_now_ns(); !handover->relay->is_abandoned;) {
        if (!handover->flag || *handover->flag & TUTTI_FLAG_READY)
            return true;
        uint64_t waited_ns = tutti_now_ns() - started_ns;
        tutti_back_off(waited_ns, AWAKE_NS, tutti_min(LEAST_NAP_NS + waited_ns / 1024, AWAKE_NS));
    }
    return false;
}

/* On the track's thread. After a failure the flag stays as it is, and holds the stream, so
 * it no longer shows when that comes to a later call. */
static void run(void *argument)
{
    struct handover *handover = argument;
    struct tutti_relay *relay = handover->relay;
    if (!relay->has_failed[handover->track] && await_stream(handover)) {
        tutti_host_submit(handover->calls, handover->count);
        if (tutti_team_is_interrupted(handover->calls->team)) {
            relay->has_failed[handover->track] = handover->flag;
            spoil_outputs(handover);
        } else if (handover->flag) {
            atomic_fetch_xor(handover->flag, TUTTI_FLAG_READY | TUTTI_FLAG_DONE);
        }
    }
    let_go(handover);
    relay->handed_over--;
}

static ncclResult_t put_on_track(struct handover *handover)
{
    struct tutti_relay *relay = handover->relay;
    relay->handed_over++;
    ncclResult_t result = tutti_stream_call(relay->tracks[handover->track], run, handover);
    relay->handed_over -= result != ncclSuccess;
    return result;
}

static bool submit(struct handover *handover)
{
    /* The stream may have been released by now, and waits only for this function. */
    if (tutti_team_is_interrupted(handover->calls->team)) {
        spoil_outputs(handover);
        return false;
    }
    if (put_on_track(handover) == ncclSuccess)
        return true;
    tutti_calls_fail(handover->calls, 1, ncclSystemError);
    return false;
}

static void CUDA_CB hand_over(void *argument)
{
    struct handover *handover = argument;
    struct tutti_relay *relay = handover->relay;
    pthread_mutex_lock(&relay->mutex);
    bool is_queued = relay->host && submit(handover);
    pthread_mutex_unlock(&relay->mutex);
    if (!is_queued)
        let_go(handover);
}

/* ---- Queueing ---- */

static struct tutti_call on_host(const struct tutti_cuda_job *job)
{
    struct tutti_call call = *job->call;
    const struct tutti_cuda_buffer *buffers = job->buffers;
    call.host = job->cuda->relay->host;
    call.cuda = NULL;
    call.stream = NULL;
    call.observed = (struct tutti_observed){ 0 };
    call.send = buffers[TUTTI_ROLE_SEND].address;
    call.recv = buffers[TUTTI_ROLE_RECV].address;
    call.bias = buffers[TUTTI_ROLE_BIAS].address;
    call.scalar_address = buffers[TUTTI_ROLE_SCALAR].address;
    return call;
}

static struct handover *handover_create(const struct tutti_cuda_job *jobs, size_t count, int track)
{
    size_t extents_bytes = tutti_call_extent_count(jobs->call) * sizeof(struct tutti_extent);
    struct handover *handover = malloc(
        sizeof *handover + count * (sizeof(struct tutti_call) + sizeof(struct output)) + extents_bytes);
    if (!handover)
        return NULL;
    *handover = (struct handover){ jobs->cuda->relay, track, .count = count };
    handover->outputs = (struct output *)(handover->calls + count);
    for (size_t i = 0; i < count; i++) {
        handover->calls[i] = on_host(&jobs[i]);
        const struct tutti_cuda_buffer *output = &jobs[i].buffers[TUTTI_ROLE_RECV];
        handover->outputs[i] = (struct output){ output->bytes, output->pinned_copy != NULL };
    }
    handover->flow = jobs->flow;
    handover->flow.landed = &tutti_cuda_mailbox(jobs->cuda)->landed;
    handover->flow.finished = &tutti_cuda_mailbox(jobs->cuda)->copied;
    handover->calls->flow = jobs->flow.columns ? &handover->flow : NULL;
    if (extents_bytes)
        handover->calls->extents = memcpy(handover->outputs + count, jobs->call->extents, extents_bytes);
    return handover;
}

static tutti_word *flag_of(const struct tutti_board *board, int rank, bool is_collective)
{
    return is_collective ? &board->mailboxes[rank].flag : &tutti_board_posting(board, rank, 0)->flag;
}

static ncclResult_t queue_handover(struct tutti_cuda_lane *lane, const struct tutti_cuda_job *jobs,
                                   size_t count)
{
    const struct tutti_cuda *cuda = jobs->cuda;
    struct tutti_relay *relay = cuda->relay;
    bool is_collective = tutti_kind_is_collective(jobs->call->signature.kind);
    struct handover *handover = handover_create(jobs, count, is_collective ? COLLECTIVES : TRANSFERS);
    if (!handover)
        return TUTTI_FAIL_ERRNO(ENOMEM, "queue a call");
    handover->is_captured = lane->is_captured;
    handover->next = relay->captured;
    if (!is_collective || !tutti_signature_is_empty(jobs->call->signature)) {
        int rank = cuda->team->rank;
        handover->flag = flag_of(&cuda->crew->area.board, rank, is_collective);
        tutti_cuda_lane_write_flag(lane, flag_of(&cuda->crew->gpu_board, rank, is_collective),
                                   TUTTI_FLAG_READY);
    }

    ncclResult_t result = tutti_cuda_lane_flush(lane);
    if (result == ncclSuccess)
        result = lane->is_captured || relay->captured
                     ? TUTTI_CU(cuLaunchHostFunc, lane->stream, hand_over, handover)
                     : put_on_track(handover);
    if (result != ncclSuccess)
        free(handover);
    else if (lane->is_captured)
        relay->captured = handover;
    return result;
}

/* ---- Flows ---- */

static ncclResult_t copy_column(struct tutti_cuda_lane *lane, const struct tutti_cuda_job *job,
                                enum tutti_role role, size_t column)
{
    const struct tutti_cuda_buffer *buffer = &job->buffers[role];
    const struct tutti_flow *flow = &job->flow;
    size_t first = column * flow->column_bytes,
           bytes = tutti_min(flow->column_bytes, flow->row_bytes - first);
    TUTTI_TRY(tutti_cuda_lane_flush(lane));
    for (size_t offset = first; offset < buffer->bytes && buffer->pinned_copy; offset += flow->row_bytes)
        TUTTI_TRY(tutti_cuda_lane_copy(lane, role == TUTTI_ROLE_RECV ? TUTTI_OUTWARD : TUTTI_INWARD,
                                       buffer->given + offset, buffer->pinned_copy + offset,
                                       tutti_min(bytes, buffer->bytes - offset)));
    return ncclSuccess;
}

ncclResult_t tutti_relay_queue(struct tutti_cuda_lane *lane, const struct tutti_cuda_job *jobs, size_t count)
{
    struct tutti_mailbox *mailbox = &jobs->cuda->launch.board.mailboxes[jobs->cuda->team->rank];
    if (jobs->flow.columns) {
        tutti_cuda_lane_write_flag(lane, &mailbox->landed, 0);
        tutti_cuda_lane_write_flag(lane, &mailbox->copied, 0);
    }
    TUTTI_TRY(queue_handover(lane, jobs, count));
    for (size_t column = 0; column < jobs->flow.columns; column++) {
        TUTTI_TRY(copy_column(lane, jobs, TUTTI_ROLE_SEND, column));
        TUTTI_TRY(copy_column(lane, jobs, TUTTI_ROLE_BIAS, column));
        tutti_cuda_lane_write_flag(lane, &mailbox->landed, (uint32_t)column + 1);
    }
    return tutti_cuda_lane_flush(lane);
}

ncclResult_t tutti_relay_deliver(struct tutti_cuda_lane *lane, const struct tutti_cuda_job *job)
{
    struct tutti_mailbox *mailbox = &job->cuda->launch.board.mailboxes[job->cuda->team->rank];
    for (size_t column = 0; column < job->flow.columns; column++) {
        bool is_last = column + 1 == job->flow.columns;
        tutti_cuda_lane_await(lane, is_last ? &mailbox->flag : &mailbox->copied,
                              (is_last ? TUTTI_FLAG_DONE : UINT64_C(1) << column) | TUTTI_FLAG_OWNER_GAVE_UP);
        TUTTI_TRY(copy_column(lane, job, TUTTI_ROLE_RECV, column));
    }
    return ncclSuccess;
}
