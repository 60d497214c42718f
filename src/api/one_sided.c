/* one_sided.c: puts, signals and waits on a stream. */
#include "api/arguments.h"
#include "rma/rma.h"

static ncclResult_t enter(const char *function, ncclComm_t comm, cudaStream_t stream)
{
    TUTTI_TRY(tutti_enter((struct tutti_arguments){ function, .comm = comm }));
    ncclResult_t result =
        comm->rma && comm->rma->front
            ? (stream ? tutti_check_stream(function, comm, stream) : ncclSuccess)
            : TUTTI_FAIL(ncclInvalidUsage, "%s: the communicator has yet to register a window", function);
    if (result != ncclSuccess)
        tutti_comm_exit(comm);
    return tutti_group_remember(result);
}

static ncclResult_t leave(ncclComm_t comm, ncclResult_t result)
{
    tutti_comm_exit(comm);
    return tutti_group_remember(result);
}

static ncclResult_t check_request(const char *function, const struct tutti_rma *rma,
                                  const struct tutti_dev_comm *dev_comm,
                                  const struct tutti_gin_request *request, const char *buffer_name)
{
    struct tutti_dev_comm view = rma->view;
    view.needs = dev_comm->needs, view.window = dev_comm->window;
    if (request->bytes && request->kind <= TUTTI_REQUEST_GET)
        TUTTI_TRY(tutti_check_pointer(function, buffer_name, request->local));
    return tutti_request_check(tutti_gin_open(&view, 0, TUTTI_THREAD), request);
}

/* ---- NCCL's ---- */

static ncclResult_t check_signal(const char *function, ncclComm_t comm, int peer, int sigIdx, int ctx)
{
    TUTTI_TRY(tutti_check_range(function, "peer", peer, 0, comm->team.size - 1));
    TUTTI_TRY(tutti_check_range(function, "sigIdx", sigIdx, 0, TUTTI_RMA_SIGNALS - 1));
    return tutti_check_range(function, "ctx", ctx, 0, 0);
}

static ncclResult_t put_signal(const char *function, struct tutti_gin_request request, int sigIdx, int ctx,
                               unsigned flags, ncclComm_t comm, cudaStream_t stream)
{
    const struct tutti_rma *rma = comm->rma;
    TUTTI_TRY(check_signal(function, comm, request.peer, sigIdx, ctx));
    TUTTI_TRY(tutti_check_range(function, "flags", (int)flags, 0, 0));
    request.signal =
        tutti_signal_at(rma->front, tutti_rma_signal_offset(comm->team.rank, sigIdx), TUTTI_GIN_ADD, 1);
    TUTTI_TRY(check_request(function, rma, &rma->tables, &request, "localbuff"));
    TUTTI_RECORD(PUT_SIGNAL, comm->observer.comm, request.peer, sigIdx, (int64_t)request.bytes,
                 (int64_t)request.offset);
    return tutti_group_add_one_sided(
        &(struct tutti_one_sided){ comm, stream, { rma->tables, request, NULL } });
}

ncclResult_t ncclPutSignal(const void *localbuff, size_t count, ncclDataType_t datatype, int peer,
                           ncclWindow_t peerWin, size_t peerWinOffset, int sigIdx, int ctx,
                           unsigned int flags, ncclComm_t comm, cudaStream_t stream)
{
    TUTTI_TRY(tutti_group_remember(tutti_check_elements(__func__, "count", count, datatype)));
    TUTTI_TRY(enter(__func__, comm, stream));
    struct tutti_gin_request request = { TUTTI_REQUEST_PUT, peer,
                                         peerWin,           peerWinOffset,
                                         (void *)localbuff, .bytes = count * tutti_type_bytes(datatype) };
    return leave(comm, put_signal(__func__, request, sigIdx, ctx, flags, comm, stream));
}

ncclResult_t ncclSignal(int peer, int sigIdx, int ctx, unsigned int flags, ncclComm_t comm,
                        cudaStream_t stream)
{
    TUTTI_TRY(enter(__func__, comm, stream));
    return leave(comm, put_signal(__func__, (struct tutti_gin_request){ TUTTI_REQUEST_PUT, .peer = peer },
                                  sigIdx, ctx, flags, comm, stream));
}

static ncclResult_t wait_signals(const char *function, int count, const ncclWaitSignalDesc_t *descs,
                                 ncclComm_t comm, cudaStream_t stream)
{
    const struct tutti_rma *rma = comm->rma;
    TUTTI_TRY(tutti_check_range(function, "nDesc", count, 0, INT_MAX));
    if (count)
        TUTTI_TRY(tutti_check_pointer(function, "signalDescs", descs));
    for (const ncclWaitSignalDesc_t *desc = descs; count && desc < descs + count; desc++) {
        TUTTI_TRY(check_signal(function, comm, desc->peer, desc->sigIdx, desc->ctx));
        TUTTI_TRY(tutti_check_range(function, "opCnt", desc->opCnt, 0, INT_MAX));
    }
    for (const ncclWaitSignalDesc_t *desc = descs; count && desc < descs + count; desc++) {
        struct tutti_gin_request request = { TUTTI_REQUEST_WAIT,
                                             desc->peer,
                                             rma->front,
                                             tutti_rma_signal_offset(desc->peer, desc->sigIdx),
                                             .comparison = TUTTI_REACHED,
                                             .value = (uint64_t)desc->opCnt };
        TUTTI_RECORD(WAIT_SIGNAL, comm->observer.comm, desc->peer, desc->sigIdx, desc->opCnt);
        TUTTI_TRY(tutti_group_add_one_sided(&(struct tutti_one_sided){
            comm,
            stream,
            { rma->tables, request, &rma->consumed[desc->peer * TUTTI_RMA_SIGNALS + desc->sigIdx] } }));
    }
    return ncclSuccess;
}

ncclResult_t ncclWaitSignal(int nDesc, ncclWaitSignalDesc_t *signalDescs, ncclComm_t comm,
                            cudaStream_t stream)
{
    TUTTI_TRY(enter(__func__, comm, stream));
    return leave(comm, wait_signals(__func__, nDesc, signalDescs, comm, stream));
}

/* ---- tutti_device.h's ---- */

static ncclResult_t enqueue(const char *function, ncclComm_t comm, const struct tutti_dev_comm *dev_comm,
                            const struct tutti_gin_request *request, cudaStream_t stream)
{
    TUTTI_TRY(tutti_check_pointer(function, "request", request));
    TUTTI_TRY(tutti_check_range(function, "request->kind", (int)request->kind, 0, TUTTI_REQUEST_BARRIER));
    if (tutti_group_depth)
        return TUTTI_FAIL(ncclInvalidUsage, "%s cannot be in a group, which would change its order",
                          function);
    if (request->kind == TUTTI_REQUEST_WAIT) {
        TUTTI_TRY(
            tutti_check_range(function, "request->peer", request->peer, TUTTI_ANY_PEER, comm->team.size - 1));
        TUTTI_TRY(
            tutti_check_range(function, "request->comparison", (int)request->comparison, 0, TUTTI_REACHED));
    }
    TUTTI_TRY(check_request(function, comm->rma, dev_comm, request, "request->local"));
    TUTTI_RECORD(ENQUEUE, comm->observer.comm, request->kind, request->peer, (int64_t)request->bytes);
    return tutti_one_sided_submit(&(struct tutti_one_sided){ comm, stream, { *dev_comm, *request, NULL } });
}

ncclResult_t tutti_gin_enqueue(const struct tutti_dev_comm *dev_comm, const struct tutti_gin_request *request,
                               cudaStream_t stream)
{
    const struct tutti_team *team = dev_comm && dev_comm->owner ? dev_comm->owner->team : NULL;
    if (!team)
        return tutti_group_remember(
            TUTTI_REFUSE(__func__, "dev_comm %p or its communicator is not live", (void *)dev_comm));
    ncclComm_t comm = tutti_comm_of(team);
    TUTTI_TRY(enter(__func__, comm, stream));
    return leave(comm, enqueue(__func__, comm, dev_comm, request, stream));
}
