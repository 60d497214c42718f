/* one_sided.c: queueing a one-sided call. kernels/request.cuh has the protocol. */
#include "exec/cuda/queue.h"
#include "rma/rma.h"

/* More would only wait for room in the proxy's ring. */
enum { MOST_PROXIED_BLOCKS = TUTTI_GIN_RING_SLOTS / 2 };

static int front_index(const struct tutti_rma *rma, ncclWindow_t window, size_t offset)
{
    return window == rma->front ? (int)((offset - tutti_rma_signal_offset(0, 0)) / sizeof(uint64_t)) : -1;
}

static ncclResult_t queue_kernels(struct tutti_cuda_lane *lane, const struct tutti_cuda *cuda,
                                  struct tutti_request_launch *launch)
{
    const struct tutti_gin_request *request = &launch->call.request;
    const struct tutti_rma *rma = launch->call.comm.owner;
    struct tutti_mailbox *mailbox = &launch->mailboxes[cuda->team->rank];
    if (launch->call.consumed) {
        launch->woken_signal = front_index(rma, request->window, request->offset);
        TUTTI_TRY(tutti_cuda_launch(cuda, lane, TUTTI_KERNEL_PARK, 1, 0, launch));
        tutti_cuda_lane_await(lane, &mailbox->signalled, TUTTI_FLAG_DONE | TUTTI_FLAG_OWNER_GAVE_UP);
    }
    size_t blocks =
        request->kind <= TUTTI_REQUEST_GET ? tutti_divide_up(request->bytes, TUTTI_REQUEST_TILE_BYTES) : 1;
    if (blocks > MOST_PROXIED_BLOCKS && !rma->view.lives[request->peer])
        blocks = MOST_PROXIED_BLOCKS;
    if (blocks > 1)
        TUTTI_TRY(tutti_cuda_launch(cuda, lane, TUTTI_KERNEL_PARK, 1, 0, launch));
    if (request->kind != TUTTI_REQUEST_PUT)
        tutti_cuda_lane_write_flag(lane, &mailbox->passed, 0);
    TUTTI_TRY(tutti_cuda_launch(cuda, lane, TUTTI_KERNEL_REQUEST, blocks, 0, launch));
    if (request->kind != TUTTI_REQUEST_PUT)
        tutti_cuda_lane_await(lane, &mailbox->passed, TUTTI_FLAG_DONE | TUTTI_FLAG_OWNER_GAVE_UP);
    return tutti_cuda_lane_flush(lane);
}

/* Leaves the kernel nothing but the signal. */
static ncclResult_t queue_copy(const struct tutti_cuda_lane *lane, const struct tutti_rma *rma,
                               struct tutti_gin_request *request)
{
    char *there = tutti_gin_place_of(&rma->view, request->peer, request->window)->base + request->offset;
    size_t bytes = request->bytes;
    request->bytes = 0;
    return tutti_cuda_lane_copy(lane, request->kind == TUTTI_REQUEST_PUT ? TUTTI_INWARD : TUTTI_OUTWARD,
                                request->local, there, bytes);
}

ncclResult_t tutti_queue_one_sided(struct tutti_cuda_lane *lane, struct tutti_cuda_job *job,
                                   const struct tutti_rma_call *call, bool uses_copy_engines)
{
    struct tutti_cuda *cuda = job->cuda;
    const struct tutti_rma *rma = call->comm.owner;
    struct tutti_request_launch launch = { *call, cuda->crew->gpu_board.mailboxes, -1 };
    struct tutti_gin_request *request = &launch.call.request;
    struct tutti_cuda_buffer *buffer = &job->buffers[TUTTI_ROLE_SEND];
    struct tutti_cuda_need need = { &cuda->staging, lane, cuda->team->rank, 1,
                                    .call = &job->call->signature };
    struct tutti_extent whole = { 0, request->local && request->kind <= TUTTI_REQUEST_ATOMIC ? request->bytes
                                                                                             : 0 };
    bool puts = request->kind == TUTTI_REQUEST_PUT;
    uint64_t unused;

    if (request->kind > TUTTI_REQUEST_GET && cuda->crew->most_on_one_gpu > cuda->crew->hardware_queues)
        return TUTTI_FAIL(ncclInvalidUsage,
                          "the %d ranks of this process could each block a hardware queue of the GPU with a "
                          "wait, but there are %d. Raise CUDA_DEVICE_MAX_CONNECTIONS (to at most 32)",
                          cuda->crew->most_on_one_gpu, cuda->crew->hardware_queues);
    tutti_cuda_staging_reuse(&cuda->staging);
    TUTTI_TRY(tutti_cuda_buffer_prepare(buffer, need, request->local, whole.bytes, &unused));
    request->local = buffer->address;
    if (puts) {
        TUTTI_TRY(tutti_cuda_buffer_copy(buffer, need, TUTTI_INWARD, &whole, 1));
        launch.woken_signal = front_index(rma, request->signal.window, request->signal.offset);
    }
    /* A graph may be replayed once the window is stale, which only a kernel sees. */
    if (uses_copy_engines && !lane->is_captured && whole.bytes && request->kind <= TUTTI_REQUEST_GET &&
        rma->view.lives[request->peer]) {
        TUTTI_TRY(tutti_cuda_lane_flush(lane));
        TUTTI_TRY(queue_copy(lane, rma, request));
    }
    if (request->kind > TUTTI_REQUEST_GET || request->bytes ||
        (puts && tutti_signal_is_given(request->signal)))
        TUTTI_TRY(queue_kernels(lane, cuda, &launch));
    if (!puts)
        TUTTI_TRY(tutti_cuda_buffer_copy(buffer, need, TUTTI_OUTWARD, &whole, 1));
    return tutti_cuda_lane_flush(lane);
}
