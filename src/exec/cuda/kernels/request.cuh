/* request.cuh: a one-sided call on a stream.
 *
 * A kernel that polled for ncclWaitSignal would keep the sender's process from the GPU. So one kernel says
 * what is awaited, the stream parks, and a second kernel does the real wait. The waiter and the sender each
 * write, fence, and read what the other has written, so at least one of them lets the stream go. If that
 * happens too early, the second kernel just polls. */
#ifndef TUTTI_EXEC_CUDA_KERNELS_REQUEST_CUH
#define TUTTI_EXEC_CUDA_KERNELS_REQUEST_CUH

#include "exec/cuda/kernels/board.cuh"

__device__ inline void request_park(const tutti_request_launch &launch)
{
    const tutti_rma_call &call = launch.call;
    tutti_mailbox *mailbox = &launch.mailboxes[call.comm.rank];
    uint64_t value = *call.consumed + call.request.value;
    /* Only a kernel applies what comes through the proxy. */
    auto is_over = [&] {
        return tutti_comparison_holds(TUTTI_REACHED, tutti_word_load(tutti_request_word(&call)), value) ||
               call.comm.state->has_proxy;
    };
    if (!is_over()) {
        flag_write(&mailbox->signalled, 0);
        mailbox->awaited_value = value;
        __threadfence_system();
        mailbox->awaited = value << 16 | 1ULL << 63 | (uint64_t)launch.woken_signal;
        __threadfence_system();
        if (!is_over())
            return;
    }
    flag_write(&mailbox->signalled, TUTTI_FLAG_DONE);
}

__device__ inline void request_wake(const tutti_request_launch &launch)
{
    const tutti_gin_request &request = launch.call.request;
    tutti_mailbox *mailbox = &launch.mailboxes[request.peer];
    __threadfence_system();
    if ((mailbox->awaited & 0xffff) != (uint64_t)launch.woken_signal)
        return;
    __threadfence_system();
    auto *word = reinterpret_cast<const uint64_t *>(
        tutti_gin_place_of(&launch.call.comm, request.peer, request.signal.window)->base +
        request.signal.offset);
    if (tutti_comparison_holds(TUTTI_REACHED, tutti_word_peek(word), mailbox->awaited_value))
        flag_write(&mailbox->signalled, TUTTI_FLAG_DONE);
}

/* What an abort lets through has no effect. It reads host memory, which many blocks would be slow at. */
__device__ inline void request_screen(const tutti_rma_call &call)
{
    if (tutti_word_peek(&call.comm.port->failure))
        call.comm.state->is_spoiled = 1;
}

/* Each block has a share of a long put or get. True in the last to finish, unless any has failed. */
__device__ inline bool request_move_share(const tutti_rma_call &call)
{
    const tutti_gin_request &request = call.request;
    tutti_gin gin = tutti_gin_open(&call.comm, 0, TUTTI_BLOCK);
    size_t share =
        ((request.bytes - 1) / gridDim.x / TUTTI_REQUEST_TILE_BYTES + 1) * TUTTI_REQUEST_TILE_BYTES;
    size_t at = min(blockIdx.x * share, request.bytes), bytes = min(request.bytes - at, share);
    char *local = static_cast<char *>(request.local) + at;
    ncclResult_t result =
        request.kind == TUTTI_REQUEST_GET
            ? tutti_gin_get(gin, request.peer, request.window, request.offset + at, local, bytes)
            : tutti_gin_put(gin, request.peer, request.window, request.offset + at, local, bytes,
                            tutti_signal_none(), TUTTI_NO_COUNTER);
    uint64_t *departures = &call.comm.state->departures;
    bool is_last =
        threadIdx.x == 0 && !result && tutti_word_change(departures, 8, TUTTI_GIN_ADD, 1, 0) == gridDim.x - 1;
    if (is_last)
        *departures = 0;
    return __syncthreads_or(is_last);
}

/* A failure leaves the stream held. */
__device__ inline void request_run(const tutti_request_launch &launch)
{
    tutti_rma_call rest = launch.call;
    tutti_mailbox *mailbox = &launch.mailboxes[rest.comm.rank];
    if (gridDim.x == 1 && threadIdx.x == 0)
        request_screen(launch.call);
    if (gridDim.x > 1) {
        if (!request_move_share(launch.call))
            return;
        rest.request.bytes = 0;
    }
    if (tutti_request_perform(&rest, TUTTI_BLOCK) != ncclSuccess || threadIdx.x != 0)
        return;
    if (rest.request.kind != TUTTI_REQUEST_PUT)
        flag_write(&mailbox->passed, TUTTI_FLAG_DONE);
    else if (launch.woken_signal >= 0 && rest.comm.lives[rest.request.peer])
        request_wake(launch);
}

#endif
