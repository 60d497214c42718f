/* rank.c: a GPU rank's life, from init to destroy. */
#include "exec/cuda/rank.h"

#include <errno.h>
#include <stdlib.h>

#include "base/thread.h"
#include "base/yield.h"
#include "exec/cuda/echo.h"
#include "exec/cuda/executor.h"
#include "exec/cuda/relay.h"
#include "exec/cuda/service.h"
#include "exec/cuda/timer.h"
#include "exec/cuda/turns.h"
#include "exec/host/executor.h"

/* On a stream of its own, since the NULL stream would wait for those that other communicators have parked.
 * The first call waits for it, which spares the init a turn on the GPU. */
static ncclResult_t zero_workspace(const struct tutti_cuda *cuda)
{
    CUstream stream;
    TUTTI_TRY(TUTTI_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    ncclResult_t result = TUTTI_CU(cuMemsetD8Async, (CUdeviceptr)cuda->launch.workspace, 0,
                                   sizeof(struct tutti_workspace), stream);
    if (result == ncclSuccess)
        result = TUTTI_CU(cuEventRecordWithFlags, cuda->finished.event, stream, CU_EVENT_RECORD_DEFAULT);
    tutti_driver.cuStreamDestroy(stream);
    return result;
}

static ncclResult_t create_workspace(struct tutti_cuda *cuda)
{
    int served_ranks = tutti_cuda_is_worker(cuda) ? cuda->team->size : 0;
    size_t operands_offset = sizeof(struct tutti_workspace);
    size_t blocks_offset = operands_offset + (size_t)served_ranks * sizeof(struct tutti_operands);
    size_t swaps_offset = blocks_offset + (size_t)served_ranks * sizeof(struct tutti_extent);
    size_t swaps = tutti_max((size_t)tutti_swap_count(served_ranks), TUTTI_LAUNCH_TRANSFERS);
    CUdeviceptr base;
    cuda->workspace_bytes = swaps_offset + swaps * sizeof(struct tutti_swap);
    TUTTI_TRY(TUTTI_CU(cuMemAlloc, &base, cuda->workspace_bytes));
    cuda->launch = (struct tutti_cuda_launch){
        .board = cuda->crew->gpu_board,
        .rank = cuda->team->rank,
        .workers = cuda->crew->workers,
        .workspace = (void *)tutti_device_pointer(base),
        .operands = (void *)tutti_device_pointer(base + operands_offset),
        .blocks = (void *)tutti_device_pointer(base + blocks_offset),
        .swaps = (void *)tutti_device_pointer(base + swaps_offset),
    };
    return zero_workspace(cuda);
}

/* The host executor's part of the area comes first, since a team may need both. */
static size_t board_offset(int ranks)
{
    return tutti_round_up(tutti_host_area_bytes(ranks), TUTTI_LARGEST_PAGE_BYTES);
}

size_t tutti_cuda_area_bytes(int ranks)
{
    return board_offset(ranks) + tutti_area_at(0, ranks, ranks <= TUTTI_MOST_WORKERS ? ranks : 1).bytes;
}

/* A process's first mapping of another GPU turns peer access on. That should not wait for a parked stream. */
static ncclResult_t open_peer_access(struct tutti_cuda *cuda)
{
    int numbers[TUTTI_MOST_WORKERS], workers = cuda->crew->workers;
    for (int worker = 0; worker < workers; worker++)
        numbers[worker] = tutti_cuda_buffer_announce(&cuda->mappings, worker, cuda->launch.workspace);
    for (int worker = 0; worker < workers; worker++)
        if (numbers[worker] >= 0)
            TUTTI_TRY(tutti_mappings_await(&cuda->mappings, numbers[worker]));
    return ncclSuccess;
}

static size_t channel_limit(const struct tutti_settings *settings)
{
    size_t most = settings->values[TUTTI_SETTING_MOST_CHANNELS];
    return most ? tutti_max(most, settings->values[TUTTI_SETTING_LEAST_CHANNELS]) : INT_MAX;
}

static ncclResult_t build(struct tutti_cuda *cuda, enum tutti_gpu_path path,
                          const struct tutti_fold_kernels *host_kernels)
{
    char *area = (char *)cuda->team->area + board_offset(cuda->team->size);
    int workers = path == TUTTI_GPU_STAGED ? 0 : path == TUTTI_GPU_SHARED ? 1 : cuda->team->size;
    if (path == TUTTI_GPU_STAGED)
        TUTTI_TRY(tutti_relay_create(cuda, host_kernels));
    TUTTI_TRY(tutti_device_load_kernels(cuda->device));
    TUTTI_TRY(tutti_cuda_crew_join(cuda->team, area, workers, &cuda->crew));
    TUTTI_TRY(tutti_pageable_create(&cuda->staging.pageable, tutti_cuda_mailbox(cuda),
                                    &cuda->crew->gpu_board.mailboxes[cuda->team->rank], cuda->channels,
                                    host_kernels->copy));
    TUTTI_TRY(tutti_slots_create(&cuda->slots, cuda->crew, cuda->team->rank));
    TUTTI_TRY(tutti_mappings_create(&cuda->mappings, cuda->crew, cuda->device, cuda->team));
    TUTTI_TRY(TUTTI_CU(cuEventCreate, &cuda->captured, CU_EVENT_DISABLE_TIMING));
    TUTTI_TRY(TUTTI_CU(cuEventCreate, &cuda->bridge, CU_EVENT_DISABLE_TIMING));
    TUTTI_TRY(TUTTI_CU(cuEventCreate, &cuda->finished.event, CU_EVENT_DISABLE_TIMING));
    tutti_janitor_post(&cuda->finished);
    TUTTI_TRY(create_workspace(cuda));
    TUTTI_TRY(tutti_thread_start(&cuda->service_thread, "tutti-gpu", tutti_service_run, cuda));
    cuda->has_service_thread = true;
    return path == TUTTI_GPU_PEER ? open_peer_access(cuda) : ncclSuccess;
}

ncclResult_t tutti_cuda_create(struct tutti_team *team, const struct tutti_settings *settings,
                               enum tutti_gpu_path path, const struct tutti_fold_kernels *host_kernels,
                               struct tutti_cuda **cuda)
{
    struct tutti_device *device;
    TUTTI_TRY(tutti_device_get(tutti_team_member(team, team->rank)->device, &device));
    struct tutti_cuda *made = malloc(sizeof *made);
    if (!made)
        return TUTTI_FAIL_ERRNO(ENOMEM, "create a GPU rank");
    *made = (struct tutti_cuda){ .team = team, .device = device, .sequence = team->control->call_origin };
    made->channels = channel_limit(settings);
    tutti_turns_survey(made);
    tutti_cuda_staging_create(&made->staging, &made->mappings);

    struct tutti_visit visit;
    ncclResult_t result = tutti_device_enter(device, &visit);
    if (result == ncclSuccess) {
        result = build(made, path, host_kernels);
        tutti_device_leave(visit);
    }
    if (result != ncclSuccess) {
        tutti_cuda_destroy(made);
        tutti_cuda_tidy();
        return result;
    }
    *cuda = made;
    return ncclSuccess;
}

ncclResult_t tutti_cuda_launch(const struct tutti_cuda *cuda, struct tutti_cuda_lane *lane,
                               enum tutti_kernel kernel, size_t tiles, size_t shared_bytes, void *argument)
{
    enum { BLOCKS_PER_CHANNEL = 16 }; /* NCCL's usual 32 channels then fill a large GPU */
    TUTTI_TRY(tutti_cuda_lane_flush(lane));
    /* See `is_sanitized`: nothing may be mapped while the kernel runs. */
    bool runs_alone = cuda->device->is_sanitized && !cuda->team->one_process && !lane->is_captured;
    if (runs_alone) {
        TUTTI_TRY(TUTTI_CU(cuStreamSynchronize, lane->stream));
        tutti_imports_freeze();
    }
    ncclResult_t result =
        tutti_device_launch(cuda->device, kernel, tutti_min(tiles, BLOCKS_PER_CHANNEL * cuda->channels),
                            shared_bytes, argument, lane->stream);
    if (runs_alone) {
        tutti_driver.cuStreamSynchronize(lane->stream);
        tutti_imports_thaw();
    }
    return result;
}

ncclResult_t tutti_cuda_register(struct tutti_cuda *cuda, void *buffer, size_t bytes)
{
    struct tutti_visit visit;
    TUTTI_TRY(tutti_device_enter(cuda->device, &visit));
    for (int worker = 0; worker < cuda->crew->workers && bytes; worker++)
        tutti_cuda_buffer_announce(&cuda->mappings, worker, buffer);
    tutti_device_leave(visit);
    return ncclSuccess;
}

struct tutti_host *tutti_cuda_host(const struct tutti_cuda *cuda)
{
    return cuda->relay ? tutti_relay_host(cuda->relay) : NULL;
}

struct tutti_cuda_usage tutti_cuda_usage(const struct tutti_cuda *cuda)
{
    return (struct tutti_cuda_usage){ tutti_scratch_bytes(&cuda->staging.device, false),
                                      tutti_scratch_bytes(&cuda->staging.device, true) +
                                          cuda->workspace_bytes };
}

void tutti_cuda_trim(struct tutti_cuda *cuda)
{
    tutti_scratch_trim(&cuda->staging.device, cuda->device);
    tutti_scratch_trim(&cuda->staging.pinned, cuda->device);
    tutti_janitor_sweep();
}

static ncclResult_t query(struct tutti_cuda *cuda)
{
    CUresult state = tutti_driver.cuEventQuery(cuda->finished.event);
    if (state == CUDA_SUCCESS && cuda->relay && !tutti_relay_is_idle(cuda->relay))
        state = CUDA_ERROR_NOT_READY;
    /* Second, since a failure also lets the work run out. */
    TUTTI_TRY(tutti_team_interruption(cuda->team));
    return state == CUDA_ERROR_NOT_READY ? ncclInProgress
                                         : tutti_driver_check(state, "work queued on the GPU");
}

static ncclResult_t poll_until_idle(struct tutti_cuda *cuda)
{
    ncclResult_t result;
    for (uint64_t started_ns = tutti_now_ns(); (result = query(cuda)) == ncclInProgress;)
        tutti_poll_pause(tutti_now_ns() - started_ns);
    return result;
}

ncclResult_t tutti_cuda_query(struct tutti_cuda *cuda)
{
    TUTTI_RETURN_ON_DEVICE(cuda->device, query(cuda));
}

ncclResult_t tutti_cuda_drain(struct tutti_cuda *cuda)
{
    TUTTI_RETURN_ON_DEVICE(cuda->device, poll_until_idle(cuda));
}

/* A janitor's chore. By then the team is gone. */
static void dismantle(void *thing)
{
    struct tutti_cuda *cuda = thing;
    tutti_janitor_dismiss(&cuda->finished);
    CUevent events[] = { cuda->finished.event, cuda->captured, cuda->bridge };
    for (size_t i = 0; i < TUTTI_COUNT_OF(events); i++)
        if (events[i])
            tutti_driver.cuEventDestroy(events[i]);
    if (cuda->launch.workspace)
        tutti_driver.cuMemFree((CUdeviceptr)cuda->launch.workspace);
    if (cuda->relay)
        tutti_relay_destroy(cuda->relay);
    if (cuda->timer)
        tutti_cuda_timer_destroy(cuda->timer);
    tutti_cuda_echoes_free(cuda->echoes);
    tutti_cuda_staging_destroy(&cuda->staging);
    tutti_slots_destroy(&cuda->slots);
    if (cuda->crew)
        tutti_cuda_crew_leave(cuda->crew);
    free(cuda);
}

void tutti_cuda_destroy(struct tutti_cuda *cuda)
{
    if (cuda->has_service_thread) {
        /* Again, for what another thread was queueing during the cancellation. */
        if (cuda->team->aborted)
            tutti_cuda_give_up(cuda);
        cuda->is_closing = true;
        tutti_bell_ring(&cuda->crew->area.desks[cuda->team->rank]);
        pthread_join(cuda->service_thread, NULL);
    }
    if (cuda->timer)
        tutti_cuda_timer_stop(cuda->timer);
    if (cuda->relay)
        tutti_relay_stop(cuda->relay);
    tutti_mappings_destroy(&cuda->mappings);
    tutti_janitor_defer(cuda->device, dismantle, cuda);
}

void tutti_cuda_tidy(void)
{
    tutti_janitor_sweep();
}
