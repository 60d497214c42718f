#include "api/arguments.h"

#include "base/ranges.h"
#include "exec/cuda/executor.h"
#include "exec/host/stream.h"

ncclResult_t tutti_take_made_operator(const char *function, ncclComm_t comm, ncclRedOp_t op,
                                      struct tutti_call *call)
{
    const struct tutti_handle *made = tutti_handles_find(&comm->handles, TUTTI_HANDLE_OPERATOR, (int)op);
    if (!made)
        return TUTTI_REFUSE(function, "op %d is neither built in nor a live operator of this communicator",
                            (int)op);
    if (made->type != call->signature.type)
        return TUTTI_REFUSE(function, "op was created for %s, but datatype is %s",
                            tutti_type_name(made->type), tutti_type_name(call->signature.type));
    if (tutti_shape_scans(tutti_shape_of(call->signature.kind)))
        return TUTTI_REFUSE(function, "op %d is a PreMulSum, which a scan does not take", (int)op);
    call->scalar_address = made->scalar_address;
    call->scalar = made->scalar;
    return ncclSuccess;
}

ncclResult_t tutti_check_stream(const char *function, ncclComm_t comm, cudaStream_t stream)
{
    bool is_host = tutti_stream_is_host(stream);
    if (comm->host && !is_host)
        return TUTTI_REFUSE(function,
                            "stream %p is not NULL or from tutti_stream_create(), and this is a host rank",
                            (void *)stream);
    if (comm->cuda && is_host)
        return TUTTI_REFUSE(function, "stream %p is a host stream, and this is a GPU rank", (void *)stream);
    return ncclSuccess;
}

__attribute__((cold, noinline)) static ncclResult_t
hand_on_described(ncclComm_t comm, const struct tutti_call *call, enum tutti_subsystem subsystem)
{
    struct tutti_signature_text described = tutti_signature_describe(call->signature);
    tutti_info(subsystem, "comm %p: rank %d calls %s, from %p to %p on stream %p", (void *)comm,
               comm->team.rank, described.text, call->send, call->recv, (void *)call->stream);
    bool is_marked = tutti_info_enabled(TUTTI_SUBSYS_RANGES);
    if (is_marked)
        tutti_range_push(described.text);
    ncclResult_t result = tutti_dispatch(comm, call, call->signature.kind);
    if (is_marked)
        tutti_range_pop();
    return result;
}

ncclResult_t tutti_hand_on_watched(ncclComm_t comm, struct tutti_call *call, enum tutti_subsystem subsystem)
{
    enum tutti_kind kind = call->signature.kind;
    if (comm->observer.is_on)
        tutti_observer_issue(&comm->observer, call,
                             tutti_runs_at_once(call, kind)               ? TUTTI_CALL_BLOCKS
                             : call->cuda && tutti_cuda_is_captured(call) ? TUTTI_EVENT_CAPTURED
                                                                          : 0);
    return tutti_info_enabled(subsystem | TUTTI_SUBSYS_RANGES) ? hand_on_described(comm, call, subsystem)
                                                               : tutti_dispatch(comm, call, kind);
}

ncclResult_t tutti_hand_on_refusal(ncclComm_t comm, enum tutti_kind kind, cudaStream_t stream,
                                   ncclResult_t result)
{
    return tutti_group_add_refusal(comm, kind, tutti_stream_is_host(stream) ? stream : NULL, result);
}
