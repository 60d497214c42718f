/* submit.c: from a group's calls, on any streams, to lanes.
 *
 * Calls on one GPU share a lane, which is the stream of one of them: it first waits for the other streams and
 * for the ranks' earlier work, and those then wait for it. Only streams that are being captured into
 * different graphs cannot be joined, so each capture has a lane of its own. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "exec/cuda/echo.h"
#include "exec/cuda/executor.h"
#include "exec/cuda/timer.h"
#include "exec/cuda/turns.h"

enum { JOBS_ON_STACK = 16 };

/* The jobs of one lane: sends and receives first, then collectives in the order issued. */
struct batch {
    struct tutti_cuda_job *jobs;
    size_t count, transfers;
    size_t next; /* no collective before this job is left to queue */
    struct tutti_cuda_lane lane;
    struct tutti_cuda_bundle bundle;
};

static bool is_transfer(const struct tutti_cuda_job *job)
{
    return !tutti_kind_is_collective(job->call->signature.kind);
}

static int compare_jobs(const void *left, const void *right)
{
    const struct tutti_cuda_job *jobs[2] = { left, right };
    uint64_t keys[2][8];
    for (int i = 0; i < 2; i++) {
        const struct tutti_cuda_job *job = jobs[i];
        uint64_t mask = is_transfer(job) ? UINT64_MAX : 0;
        uint64_t key[] = { job->capture,
                           (uint64_t)job->cuda->device->ordinal,
                           !mask,
                           mask & (uintptr_t)job->cuda->crew,
                           mask & (uint64_t)job->cuda->team->rank,
                           mask & (uint64_t)job->call->signature.root,
                           mask & job->call->signature.kind,
                           job->order };
        memcpy(keys[i], key, sizeof key);
    }
    for (size_t k = 0; k < TUTTI_COUNT_OF(keys[0]); k++)
        if (keys[0][k] != keys[1][k])
            return keys[0][k] < keys[1][k] ? -1 : 1;
    return 0;
}

/* ---- Joining streams ---- */

static bool is_new_stream(const struct batch *batch, size_t index)
{
    for (size_t i = index; i-- > 0;)
        if (batch->jobs[i].call->stream == batch->jobs[index].call->stream)
            return false;
    return true;
}

static ncclResult_t record(CUevent event, CUstream stream)
{
    return TUTTI_CU(cuEventRecordWithFlags, event, stream, CU_EVENT_RECORD_DEFAULT);
}

/* A graph waits for and records the event that ordinary calls use, each time it is launched. */
static ncclResult_t follow_earlier_work(const struct tutti_cuda_job *job, CUstream stream)
{
    const struct tutti_cuda *cuda = job->cuda;
    if (job->capture && job->capture == cuda->capture)
        return TUTTI_CU(cuStreamWaitEvent, stream, cuda->captured, CU_EVENT_WAIT_DEFAULT);
    return TUTTI_CU(cuStreamWaitEvent, stream, cuda->finished.event,
                    job->capture ? CU_EVENT_WAIT_EXTERNAL : CU_EVENT_WAIT_DEFAULT);
}

static ncclResult_t precede_later_work(const struct tutti_cuda_job *job, CUstream stream)
{
    struct tutti_cuda *cuda = job->cuda;
    if (!job->capture)
        return record(cuda->finished.event, stream);
    cuda->capture = job->capture;
    TUTTI_TRY(TUTTI_CU(cuEventRecordWithFlags, cuda->finished.event, stream, CU_EVENT_RECORD_EXTERNAL));
    return record(cuda->captured, stream);
}

static ncclResult_t join(struct batch *batch)
{
    CUevent bridge = batch->jobs->cuda->bridge;
    for (size_t i = 0; i < batch->count; i++) {
        const struct tutti_cuda_job *job = &batch->jobs[i];
        struct tutti_cuda *cuda = job->cuda;
        TUTTI_TRY(tutti_cuda_crew_arrive(cuda->crew, cuda->team->rank, job->call->stream));
        if (i > 0 && is_new_stream(batch, i)) {
            TUTTI_TRY(record(bridge, job->call->stream));
            TUTTI_TRY(TUTTI_CU(cuStreamWaitEvent, batch->lane.stream, bridge, CU_EVENT_WAIT_DEFAULT));
        }
        if (!cuda->is_in_lane) {
            TUTTI_TRY(follow_earlier_work(job, batch->lane.stream));
            cuda->is_in_lane = true;
            tutti_cuda_staging_begin(&cuda->staging);
        }
    }
    return ncclSuccess;
}

/* Also after a failure: whatever was queued must be waited for before its memory is freed. */
static ncclResult_t part(struct batch *batch)
{
    ncclResult_t flushed = tutti_cuda_bundle_flush(&batch->bundle), result = ncclSuccess;
    if (flushed == ncclSuccess)
        flushed = tutti_turns_end_lane(&batch->lane, batch->jobs->cuda);
    for (const struct tutti_cuda_job *job = batch->jobs; job < batch->jobs + batch->count; job++) {
        if (job->cuda->is_in_lane && result == ncclSuccess)
            result = precede_later_work(job, batch->lane.stream);
        job->cuda->is_in_lane = false;
    }
    const struct tutti_cuda *first = batch->jobs->cuda;
    CUevent end = batch->lane.is_captured ? first->captured : first->finished.event;
    for (size_t i = 1; i < batch->count && result == ncclSuccess; i++)
        if (is_new_stream(batch, i))
            result = TUTTI_CU(cuStreamWaitEvent, batch->jobs[i].call->stream, end, CU_EVENT_WAIT_DEFAULT);
    return flushed != ncclSuccess ? flushed : result;
}

/* ---- A lane's work ---- */

/* Links `first` to the next collective of each other rank of its crew: they are the same operation. */
static void gather_collective(const struct batch *batch, struct tutti_cuda_job *first)
{
    const struct tutti_cuda_crew *crew = first->cuda->crew;
    struct tutti_cuda_job **link = &first;
    int count = 0;
    for (struct tutti_cuda_job *job = first; job < batch->jobs + batch->count && count < crew->size; job++) {
        if (job->is_queued || job->cuda->crew != crew || job->cuda->is_in_collective)
            continue;
        job->is_queued = job->cuda->is_in_collective = true;
        *link = job;
        link = &job->next;
        count++;
    }
    *link = NULL;
    for (struct tutti_cuda_job *job = first; job; job = job->next)
        job->cuda->is_in_collective = false;
}

static ncclResult_t queue_start(struct batch *batch)
{
    TUTTI_TRY(join(batch));
    TUTTI_TRY(tutti_cuda_echo_queue(&batch->lane, batch->jobs, batch->count));
    for (size_t i = 0; i < batch->transfers; i++)
        TUTTI_TRY(tutti_cuda_timer_begin(&batch->lane, &batch->jobs[i]));
    return tutti_queue_postings(&batch->lane, batch->jobs, batch->transfers);
}

static ncclResult_t queue_next_collective(struct batch *batch)
{
    struct tutti_cuda_job *job = &batch->jobs[batch->next];
    gather_collective(batch, job);
    while (batch->next < batch->count && batch->jobs[batch->next].is_queued)
        batch->next++;
    for (struct tutti_cuda_job *each = job; each; each = each->next) {
        each->bundle = &batch->bundle;
        TUTTI_TRY(tutti_cuda_timer_begin(&batch->lane, each));
    }
    TUTTI_TRY(tutti_queue_collective(&batch->lane, job));
    for (struct tutti_cuda_job *each = job; each; each = each->next)
        TUTTI_TRY(tutti_cuda_timer_end(&batch->lane, each));
    return ncclSuccess;
}

static ncclResult_t queue_deliveries(struct batch *batch)
{
    TUTTI_TRY(tutti_cuda_bundle_flush(&batch->bundle));
    TUTTI_TRY(tutti_queue_deliveries(&batch->lane, batch->jobs, batch->transfers));
    for (size_t i = 0; i < batch->transfers; i++)
        TUTTI_TRY(tutti_cuda_timer_end(&batch->lane, &batch->jobs[i]));
    return ncclSuccess;
}

/* Takes the jobs that share a lane with the first. */
static void open_batch(struct batch *batch, struct tutti_cuda_job *jobs, size_t most)
{
    batch->jobs = jobs;
    for (batch->count = batch->transfers = 0; batch->count < most; batch->count++) {
        const struct tutti_cuda_job *job = &jobs[batch->count];
        if (job->cuda->device != jobs->cuda->device || job->capture != jobs->capture)
            break;
        batch->transfers += is_transfer(job);
    }
    batch->next = batch->transfers;
    tutti_cuda_lane_open(&batch->lane, jobs->call->stream, jobs->capture != 0);
    tutti_cuda_bundle_open(&batch->bundle, &batch->lane);
}

/* ---- Lanes side by side ---- */

/* Needs the device of `first` entered. */
static ncclResult_t on_device(struct batch *batch, const struct batch *first,
                              ncclResult_t (*step)(struct batch *))
{
    if (batch == first)
        return step(batch);
    TUTTI_RETURN_ON_DEVICE(batch->jobs->cuda->device, step(batch));
}

/* GPUs take turns. A lane that got far ahead would fill its launch queue and block this thread, while it
 * waits for what the others have yet to queue. */
static ncclResult_t queue_in_turns(struct batch *batches, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TUTTI_TRY(on_device(&batches[i], batches, queue_start));
    for (bool any_left = true; any_left;) {
        any_left = false;
        for (struct batch *batch = batches; batch < batches + count; batch++) {
            if (batch->next < batch->count)
                TUTTI_TRY(on_device(batch, batches, queue_next_collective));
            any_left |= batch->next < batch->count;
        }
    }
    for (size_t i = 0; i < count; i++)
        TUTTI_TRY(on_device(&batches[i], batches, queue_deliveries));
    return ncclSuccess;
}

/* Queues the first lanes, as long as each is on another GPU, and says how many jobs those had. */
static ncclResult_t queue_lanes(struct tutti_cuda_job *jobs, size_t most, size_t *queued)
{
    size_t count = 1;
    for (*queued = 1; *queued < most && jobs[*queued].capture == jobs->capture; ++*queued)
        count += jobs[*queued].cuda->device != jobs[*queued - 1].cuda->device;
    struct batch one, *batches = count == 1 ? &one : malloc(count * sizeof *batches);
    if (!batches)
        return TUTTI_FAIL_ERRNO(ENOMEM, "queue a group");
    for (size_t i = 0, first = 0; i < count; first += batches[i++].count)
        open_batch(&batches[i], &jobs[first], most - first);

    struct tutti_visit visit;
    ncclResult_t result = tutti_device_enter(jobs->cuda->device, &visit);
    if (result == ncclSuccess) {
        result = queue_in_turns(batches, count);
        for (size_t i = 0; i < count; i++) {
            ncclResult_t parted = on_device(&batches[i], batches, part);
            result = result != ncclSuccess ? result : parted;
        }
        tutti_device_leave(visit);
    }
    if (batches != &one)
        free(batches);
    return result;
}

/* ---- The group ---- */

static ncclResult_t capture_of(const struct tutti_call *call, uint64_t *capture)
{
    struct tutti_visit visit;
    TUTTI_TRY(tutti_device_enter(call->cuda->device, &visit));
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
#if CUDA_VERSION >= 13000
    ncclResult_t result =
        TUTTI_CU(cuStreamGetCaptureInfo, call->stream, &status, &id, NULL, NULL, NULL, NULL);
#else
    ncclResult_t result = TUTTI_CU(cuStreamGetCaptureInfo, call->stream, &status, &id, NULL, NULL, NULL);
#endif
    tutti_device_leave(visit);
    *capture = status == CU_STREAM_CAPTURE_STATUS_NONE ? 0 : id + 1;
    return result;
}

bool tutti_cuda_is_captured(const struct tutti_call *call)
{
    uint64_t capture = 0;
    return capture_of(call, &capture) == ncclSuccess && capture;
}

/* The index of one of the latest calls on the same stream, or else the call's own. */
static size_t recent_use_of_stream(const struct tutti_call *calls, size_t index)
{
    for (size_t i = index; i-- > 0 && index - i <= TUTTI_BUNDLE_SHARES;)
        if (calls[i].stream == calls[index].stream && calls[i].cuda->device == calls[index].cuda->device)
            return i;
    return index;
}

static ncclResult_t queue_group(struct tutti_cuda_job *jobs, const struct tutti_call *calls, size_t count)
{
    bool is_sorted = true;
    for (size_t i = 0; i < count; i++) {
        jobs[i] = (struct tutti_cuda_job){ .call = &calls[i], .cuda = calls[i].cuda, .order = i };
        tutti_cuda_crew_drive(calls[i].cuda->crew, calls[i].team->rank);
        size_t earlier = recent_use_of_stream(calls, i);
        if (earlier == i)
            TUTTI_TRY(capture_of(&calls[i], &jobs[i].capture));
        else
            jobs[i].capture = jobs[earlier].capture;
        is_sorted = is_sorted && (i == 0 || compare_jobs(&jobs[i - 1], &jobs[i]) < 0);
    }
    if (!is_sorted)
        qsort(jobs, count, sizeof *jobs, compare_jobs);

    ncclResult_t result = ncclSuccess;
    tutti_janitor_pause();
    for (size_t first = 0, queued = 0; first < count && result == ncclSuccess; first += queued)
        result = queue_lanes(&jobs[first], count - first, &queued);
    tutti_janitor_resume();
    return result;
}

/* So that a program written for host ranks means the same on a machine with a GPU. */
static bool must_block(const struct tutti_cuda_job *job)
{
    return !job->call->stream && (job->call->signature.kind == TUTTI_BARRIER ||
                                  job->buffers[TUTTI_ROLE_SEND].kind == TUTTI_MEMORY_PAGEABLE ||
                                  job->buffers[TUTTI_ROLE_RECV].kind == TUTTI_MEMORY_PAGEABLE ||
                                  job->buffers[TUTTI_ROLE_BIAS].kind == TUTTI_MEMORY_PAGEABLE);
}

ncclResult_t tutti_cuda_submit(const struct tutti_call *calls, size_t count)
{
    tutti_turns_enter(calls, count);
    struct tutti_cuda_job few_jobs[JOBS_ON_STACK];
    struct tutti_cuda_job *jobs = count <= JOBS_ON_STACK ? few_jobs : malloc(count * sizeof *jobs);
    ncclResult_t result = jobs ? queue_group(jobs, calls, count) : TUTTI_FAIL_ERRNO(ENOMEM, "queue a group");
    if (result != ncclSuccess)
        tutti_calls_fail(calls, count, result);
    for (size_t i = 0; i < count && result == ncclSuccess; i++)
        jobs[i].cuda->must_drain |= must_block(&jobs[i]);
    if (jobs != few_jobs)
        free(jobs);
    tutti_turns_leave();
    return result;
}

ncclResult_t tutti_cuda_finish(struct tutti_cuda *cuda)
{
    ncclResult_t result = tutti_cuda_drain(cuda);
    if (result == ncclSuccess)
        return result;
    if (!tutti_team_is_interrupted(cuda->team))
        tutti_team_fail_for_last_error(cuda->team, result);
    tutti_cuda_abandon_host_memory(cuda);
    return result;
}

ncclResult_t tutti_cuda_complete(const struct tutti_call *calls, size_t count)
{
    ncclResult_t result = ncclSuccess;
    for (const struct tutti_call *call = calls; call < calls + count; call++) {
        ncclResult_t finished = call->cuda->must_drain ? tutti_cuda_finish(call->cuda) : ncclSuccess;
        call->cuda->must_drain = false;
        result = finished != ncclSuccess ? finished : result;
    }
    return result;
}

/* ---- A one-sided call, which has a lane to itself ---- */

static ncclResult_t queue_one_sided(struct tutti_cuda_job *job, const struct tutti_rma_call *call,
                                    bool uses_copy_engines)
{
    struct tutti_cuda_lane lane;
    tutti_cuda_lane_open(&lane, job->call->stream, job->capture != 0);
    TUTTI_TRY(follow_earlier_work(job, lane.stream));
    tutti_cuda_staging_begin(&job->cuda->staging);
    ncclResult_t result = tutti_queue_one_sided(&lane, job, call, uses_copy_engines);
    if (result == ncclSuccess)
        result = tutti_turns_end_lane(&lane, job->cuda);
    ncclResult_t parted = precede_later_work(job, lane.stream);
    return result != ncclSuccess ? result : parted;
}

ncclResult_t tutti_cuda_submit_one_sided(struct tutti_cuda *cuda, const struct tutti_rma_call *call,
                                         cudaStream_t stream, bool uses_copy_engines)
{
    struct tutti_call plain = { { .kind = TUTTI_ONE_SIDED }, cuda->team, .cuda = cuda, .stream = stream };
    struct tutti_cuda_job job = { &plain, .cuda = cuda };
    struct tutti_visit visit;
    tutti_turns_enter(&plain, 1);
    TUTTI_TRY(capture_of(&plain, &job.capture));
    TUTTI_TRY(tutti_device_enter(cuda->device, &visit));
    tutti_janitor_pause();
    ncclResult_t result = queue_one_sided(&job, call, uses_copy_engines);
    tutti_janitor_resume();
    tutti_device_leave(visit);
    tutti_turns_leave();
    if (result != ncclSuccess)
        tutti_calls_fail(&plain, 1, result);
    return result == ncclSuccess && must_block(&job) ? tutti_cuda_finish(cuda) : result;
}
