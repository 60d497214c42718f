/* operations.c: collectives of equal blocks, sends, receives and groups. */
#include "api/arguments.h"

/* ---- Collectives ---- */

/* Takes the buffers that this rank's part uses. Any overlap but the one in place would give wrong results. */
TUTTI_INLINE ncclResult_t take_buffers(struct tutti_arguments given, struct tutti_shape shape,
                                       struct tutti_call *call)
{
    const struct tutti_team *team = &given.comm->team;
    size_t element_bytes = tutti_type_bytes(given.datatype), block_bytes = given.count * element_bytes;
    size_t alignment = tutti_shape_reduces(shape) ? tutti_type_facts(given.datatype).alignment : 1;
    size_t send_bytes = block_bytes * (size_t)tutti_send_blocks(shape, team->size, given.root, team->rank);
    size_t recv_bytes = block_bytes * (size_t)tutti_recv_blocks(shape, team->size, given.root, team->rank);
    if (send_bytes) {
        TUTTI_TRY(tutti_check_buffer(given.function,
                                     given.only_buffer_name ? given.only_buffer_name : "sendbuff",
                                     given.sendbuff, alignment));
        call->send = given.sendbuff;
    }
    if (recv_bytes) {
        TUTTI_TRY(tutti_check_buffer(given.function,
                                     given.only_buffer_name ? given.only_buffer_name : "recvbuff",
                                     given.recvbuff, alignment));
        call->recv = given.recvbuff;
    }

    if (TUTTI_UNLIKELY(send_bytes && recv_bytes &&
                       !tutti_blocks_coincide(shape, (uintptr_t)given.sendbuff, (uintptr_t)given.recvbuff,
                                              (size_t)team->rank * block_bytes) &&
                       tutti_overlap(given.sendbuff, send_bytes, given.recvbuff, recv_bytes)))
        return TUTTI_REFUSE(given.function, "sendbuff %p and recvbuff %p overlap, but not as in place",
                            given.sendbuff, given.recvbuff);

    if (given.kind == TUTTI_ALL_REDUCE_BIAS) {
        TUTTI_TRY(tutti_check_buffer(given.function, "acc", given.acc, alignment));
        if (given.acc != given.recvbuff && tutti_overlap(given.acc, recv_bytes, given.recvbuff, recv_bytes))
            return TUTTI_REFUSE(given.function, "acc %p and recvbuff %p overlap, but are not the same",
                                given.acc, given.recvbuff);
        call->bias = given.acc;
    }
    return ncclSuccess;
}

TUTTI_INLINE ncclResult_t build_collective(struct tutti_arguments given, struct tutti_call *call)
{
    TUTTI_TRY(tutti_begin_call(given, call));
    return take_buffers(given, tutti_shape_of(given.kind), call);
}

TUTTI_INLINE ncclResult_t issue_collective(struct tutti_arguments given)
{
    struct tutti_call call;
    TUTTI_TRY(tutti_enter(given));
    return tutti_hand_on(given, &call, build_collective(given, &call));
}

/* Every collective's parameters have these names. */
#define COLLECTIVE(which, elements, ...)                                \
    issue_collective((struct tutti_arguments){ .function = __func__,    \
                                               .kind = TUTTI_##which,   \
                                               .sendbuff = sendbuff,    \
                                               .recvbuff = recvbuff,    \
                                               .count = (elements),     \
                                               .count_name = #elements, \
                                               .datatype = datatype,    \
                                               .comm = comm,            \
                                               .stream = stream,        \
                                               __VA_ARGS__ })

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    return COLLECTIVE(ALL_REDUCE, count, .op = op);
}

ncclResult_t ncclAllReduceWithBias(const void *sendbuff, void *recvbuff, size_t count,
                                   ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                                   cudaStream_t stream, const void *acc)
{
    return COLLECTIVE(ALL_REDUCE_BIAS, count, .op = op, .acc = acc);
}

ncclResult_t ncclReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream)
{
    return COLLECTIVE(REDUCE, count, .op = op, .root = root);
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           int root, ncclComm_t comm, cudaStream_t stream)
{
    return COLLECTIVE(BROADCAST, count, .root = root);
}

ncclResult_t ncclBcast(void *buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
                       cudaStream_t stream)
{
    const void *sendbuff = buff;
    void *recvbuff = buff;
    return COLLECTIVE(BROADCAST, count, .root = root, .only_buffer_name = "buff");
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream)
{
    return COLLECTIVE(ALL_GATHER, sendcount, );
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    return COLLECTIVE(REDUCE_SCATTER, recvcount, .op = op);
}

ncclResult_t ncclGather(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
                        ncclComm_t comm, cudaStream_t stream)
{
    return COLLECTIVE(GATHER, count, .root = root);
}

ncclResult_t ncclScatter(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                         int root, ncclComm_t comm, cudaStream_t stream)
{
    return COLLECTIVE(SCATTER, count, .root = root);
}

ncclResult_t ncclAlltoAll(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                          ncclComm_t comm, cudaStream_t stream)
{
    return COLLECTIVE(ALL_TO_ALL, count, );
}

__attribute__((alias("ncclAlltoAll"))) __typeof__(ncclAlltoAll) ncclAllToAll;

ncclResult_t tutti_scan(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    return COLLECTIVE(SCAN, count, .op = op);
}

ncclResult_t tutti_exscan(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                          ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    return COLLECTIVE(EXSCAN, count, .op = op);
}

ncclResult_t tutti_barrier(ncclComm_t comm, cudaStream_t stream)
{
    return issue_collective(
        (struct tutti_arguments){ __func__, .kind = TUTTI_BARRIER, .comm = comm, .stream = stream });
}

/* ---- Point to point ---- */

TUTTI_INLINE ncclResult_t build_transfer(struct tutti_arguments given, struct tutti_call *call)
{
    TUTTI_TRY(tutti_begin_call(given, call));
    TUTTI_TRY(tutti_check_range(given.function, "peer", given.root, 0, given.comm->team.size - 1));
    if (given.count) {
        TUTTI_TRY(given.kind == TUTTI_SEND ? tutti_check_pointer(given.function, "sendbuff", given.sendbuff)
                                           : tutti_check_pointer(given.function, "recvbuff", given.recvbuff));
        call->send = given.sendbuff;
        call->recv = given.recvbuff;
    }
    return ncclSuccess;
}

TUTTI_INLINE ncclResult_t issue_transfer(struct tutti_arguments given)
{
    struct tutti_call call;
    TUTTI_TRY(tutti_enter(given));
    return tutti_hand_on(given, &call, build_transfer(given, &call));
}

#define TRANSFER(which, buffer)                                     \
    issue_transfer((struct tutti_arguments){ .function = __func__,  \
                                             .kind = TUTTI_##which, \
                                             .buffer = (buffer),    \
                                             .count = count,        \
                                             .count_name = "count", \
                                             .datatype = datatype,  \
                                             .root = peer,          \
                                             .comm = comm,          \
                                             .stream = stream })

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return TRANSFER(SEND, sendbuff);
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return TRANSFER(RECV, recvbuff);
}

/* ---- Groups ---- */

ncclResult_t ncclGroupStart(void)
{
    TUTTI_RECORD(GROUP_START, 0, 0);
    return tutti_group_start();
}

ncclResult_t ncclGroupEnd(void)
{
    tutti_group_record_end(0);
    return tutti_group_end();
}

ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t *simInfo)
{
    static const ncclSimInfo_t blank = NCCL_SIM_INFO_INITIALIZER;
    double microseconds;
    TUTTI_RECORD(GROUP_SIMULATE, 0, 0);
    TUTTI_TRY(tutti_group_discard(&microseconds));
    TUTTI_TRY(tutti_check_pointer(__func__, "simInfo", simInfo));
    if (simInfo->magic != blank.magic ||
        simInfo->size < offsetof(ncclSimInfo_t, estimatedTime) + sizeof(float))
        return TUTTI_REFUSE(__func__, "simInfo was not initialised with %s", "NCCL_SIM_INFO_INITIALIZER");
    simInfo->estimatedTime = (float)microseconds;
    return ncclSuccess;
}
