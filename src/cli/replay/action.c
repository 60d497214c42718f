#include "cli/replay/action.h"

#include <stdlib.h>

#include "cli/args.h"
#include "kit/data.h"

/* ---- Buffers ---- */

struct tutti_spare_buffer {
    struct tutti_kit_buffer buffer;
    uint64_t key; /* its device and its size */
    struct tutti_spare_buffer *next;
};

static struct tutti_table spares; /* a list for each key */

static ncclResult_t take_buffer(struct tutti_action *action, size_t bytes, struct tutti_kit_buffer *buffer)
{
    enum { LEAST_POWER = 8 };
    int power = 64 - __builtin_clzll(tutti_max(bytes, 1 << LEAST_POWER) - 1);
    uint64_t key = (uint64_t)(action->device + 1) << 8 | (uint64_t)power;
    struct tutti_spare_buffer *spare = tutti_table_take(&spares, key);
    if (spare && spare->next)
        tutti_table_put(&spares, key, spare->next);
    bool is_new = !spare, gpu = action->device >= 0;
    if (is_new)
        spare = tutti_allocate(1, sizeof *spare);
    spare->key = key, spare->next = action->held;
    action->held = spare;
    if (is_new)
        TUTTI_KIT_TRY(tutti_kit_buffer_create(&spare->buffer, gpu ? TUTTI_KIT_DEVICE : TUTTI_KIT_MALLOC,
                                              (size_t)1 << power, gpu));
    *buffer = tutti_kit_buffer_slice(spare->buffer, 0, bytes);
    return ncclSuccess;
}

void tutti_action_release(struct tutti_action *action)
{
    for (struct tutti_spare_buffer *spare = action->held, *next; spare; spare = next) {
        next = spare->next;
        spare->next = tutti_table_put(&spares, spare->key, spare);
    }
    free((void *)action->call.counts);
}

static size_t block_bytes(const struct tutti_logged_call *call, bool is_sent, int block)
{
    return tutti_logged_block(call, is_sent, block) * tutti_type_bytes(call->signature.type);
}

/* Blocks lie end to end, so two buffers of several blocks can be one only if theirs are alike. */
static bool is_in_place(const struct tutti_logged_call *call)
{
    int sent = tutti_logged_blocks(call, true), received = tutti_logged_blocks(call, false),
        rank = call->rank->rank;
    if (!(call->flags & TUTTI_EVENT_IN_PLACE) || !sent || !received)
        return false;
    if (sent != received)
        return block_bytes(call, true, sent > 1 ? rank : 0) ==
               block_bytes(call, false, received > 1 ? rank : 0);
    for (int block = 0; block < sent; block++)
        if (block_bytes(call, true, block) != block_bytes(call, false, block))
            return false;
    return true;
}

static ncclResult_t take_buffers(struct tutti_action *action)
{
    const struct tutti_logged_call *call = &action->call;
    size_t send_bytes = tutti_logged_bytes(call, true), recv_bytes = tutti_logged_bytes(call, false);
    if (call->signature.kind == TUTTI_ALL_REDUCE_BIAS)
        TUTTI_KIT_TRY(take_buffer(action, recv_bytes, &action->bias));
    if (!is_in_place(call)) {
        TUTTI_KIT_TRY(take_buffer(action, send_bytes, &action->send));
        return take_buffer(action, recv_bytes, &action->recv);
    }
    int sent = tutti_logged_blocks(call, true), received = tutti_logged_blocks(call, false);
    bool sends_all = sent > received;
    struct tutti_kit_buffer *whole = sends_all ? &action->send : &action->recv;
    size_t offset = 0;
    for (int block = 0; sent != received && block < call->rank->rank; block++)
        offset += block_bytes(call, sends_all, block);
    TUTTI_KIT_TRY(take_buffer(action, sends_all ? send_bytes : recv_bytes, whole));
    *(sends_all ? &action->recv : &action->send) =
        tutti_kit_buffer_slice(*whole, offset, sends_all ? recv_bytes : send_bytes);
    return ncclSuccess;
}

/* ---- Data. The kit sees each block as a call of its own: an allreduce, or a broadcast of bytes ---- */

static bool reduces(struct tutti_signature signature)
{
    return tutti_kind_is_collective(signature.kind) && tutti_shape_reduces(tutti_shape_of(signature.kind));
}

bool tutti_action_is_checkable(const struct tutti_action *action)
{
    struct tutti_signature signature = action->call.signature;
    return !reduces(signature) || signature.op == TUTTI_OP_REFUSED ||
           (signature.type < ncclNumTypes && signature.op < TUTTI_NCCL_OP_COUNT);
}

static struct tutti_kit_call block_call(const struct tutti_action *action, int source, int dest, size_t bytes)
{
    struct tutti_signature signature = action->call.signature;
    struct tutti_shape shape = tutti_shape_of(signature.kind);
    const struct tutti_logged_rank *rank = action->call.rank;
    /* The seed also decides a rank's scalar, which serves all its blocks. */
    bool is_for_one = tutti_kind_is_collective(signature.kind) && shape.dests == TUTTI_SIDE_EACH &&
                      signature.op != TUTTI_OP_PREMULSUM;
    uint64_t seed = tutti_hash_chain(action->seed, is_for_one ? (uint64_t)dest : 0);
    if (!reduces(signature))
        return (struct tutti_kit_call){ TUTTI_KIT_BROADCAST,  ncclUint8,      .count = bytes,
                                        .ranks = rank->ranks, .root = source, .seed = seed };
    return (struct tutti_kit_call){
        signature.kind == TUTTI_ALL_REDUCE_BIAS ? TUTTI_KIT_ALL_REDUCE_BIAS : TUTTI_KIT_ALL_REDUCE,
        signature.type,
        signature.op,
        bytes / tutti_type_bytes(signature.type),
        tutti_shape_scans(shape) ? tutti_scan_sources(shape, rank->rank) : rank->ranks,
        .seed = seed
    };
}

ncclResult_t tutti_action_prepare(struct tutti_action *action)
{
    enum { JUNK_BYTE = 0x5a };
    struct tutti_logged_call *call = &action->call;
    size_t counts_bytes = 2 * (size_t)call->rank->ranks * sizeof *call->counts, offset = 0;
    if (call->counts)
        call->counts = memcpy(tutti_allocate(1, counts_bytes), call->counts, counts_bytes);
    TUTTI_KIT_TRY(take_buffers(action));
    TUTTI_KIT_TRY(tutti_kit_buffer_fill(action->recv, JUNK_BYTE));
    if (!tutti_action_is_checkable(action)) {
        TUTTI_KIT_TRY(tutti_kit_buffer_fill(action->bias, 0));
        return tutti_kit_buffer_fill(action->send, 0);
    }
    for (int block = 0; block < tutti_logged_blocks(call, true); block++) {
        size_t bytes = block_bytes(call, true, block);
        struct tutti_kit_call data = block_call(action, call->rank->rank, block, bytes);
        struct tutti_kit_operands operands = { tutti_kit_buffer_slice(action->send, offset, bytes),
                                               .bias = action->bias };
        TUTTI_KIT_TRY(tutti_kit_operands_write(&data, call->rank->rank, &operands));
        offset += bytes;
    }
    return ncclSuccess;
}

ncclResult_t tutti_action_check(const struct tutti_action *action)
{
    const struct tutti_logged_call *call = &action->call;
    struct tutti_signature signature = call->signature;
    bool has_block_of_each =
        tutti_kind_is_collective(signature.kind) && tutti_shape_of(signature.kind).sources == TUTTI_SIDE_EACH;
    size_t offset = 0;
    for (int block = 0; tutti_action_is_checkable(action) && block < tutti_logged_blocks(call, false);
         block++) {
        size_t bytes = block_bytes(call, false, block);
        struct tutti_kit_call data =
            block_call(action, has_block_of_each ? block : signature.root, call->rank->rank, bytes);
        struct tutti_kit_operands operands = { .recv = tutti_kit_buffer_slice(action->recv, offset, bytes) };
        struct tutti_kit_verdict verdict;
        TUTTI_KIT_TRY(tutti_kit_result_check(&data, call->rank->rank, &operands, &verdict));
        if (verdict.wrong)
            return tutti_kit_fail(ncclInternalError, "%s gave a wrong result on rank %d, from byte %zu on",
                                  tutti_signature_describe(signature).text, call->rank->rank,
                                  offset + verdict.index * tutti_type_bytes(data.type));
        offset += bytes;
    }
    return ncclSuccess;
}

/* ---- Calling ---- */

struct lists {
    size_t counts[TUTTI_MAX_RANKS], displacements[TUTTI_MAX_RANKS];
};

static void list_blocks(const struct tutti_logged_call *call, bool is_sent, struct lists *lists)
{
    lists->counts[0] = 0;
    for (size_t block = 0, end = 0; (int)block < tutti_logged_blocks(call, is_sent);
         end += lists->counts[block++]) {
        lists->counts[block] = tutti_logged_block(call, is_sent, (int)block);
        lists->displacements[block] = end;
    }
}

static ncclResult_t issue_uneven(const struct tutti_action *action, ncclDataType_t type, ncclRedOp_t op)
{
    const void *send = action->send.data;
    void *recv = action->recv.data;
    int root = action->call.signature.root;
    struct lists sent, received;
    list_blocks(&action->call, true, &sent);
    list_blocks(&action->call, false, &received);
    switch (action->call.signature.kind) {
    case TUTTI_REDUCE_SCATTER_V:
        return tutti_reduce_scatter_v(send, recv, sent.counts, type, op, action->comm, action->stream);
    case TUTTI_ALL_GATHER_V:
        return tutti_all_gather_v(send, recv, received.counts, received.displacements, type, action->comm,
                                  action->stream);
    case TUTTI_SCATTER_V:
        return tutti_scatter_v(send, sent.counts, sent.displacements, recv, received.counts[0], type, root,
                               action->comm, action->stream);
    case TUTTI_GATHER_V:
        return tutti_gather_v(send, sent.counts[0], recv, received.counts, received.displacements, type, root,
                              action->comm, action->stream);
    default:
        return ncclAlltoAllv(send, sent.counts, sent.displacements, recv, received.counts,
                             received.displacements, type, action->comm, action->stream);
    }
}

static ncclResult_t issue(const struct tutti_action *action, ncclDataType_t type, ncclRedOp_t op)
{
    const void *send = action->send.data;
    void *recv = action->recv.data;
    size_t count = action->call.signature.count;
    int root = action->call.signature.root;
    ncclComm_t comm = action->comm;
    cudaStream_t stream = action->stream;
    switch (action->call.signature.kind) {
    case TUTTI_ALL_REDUCE:
        return ncclAllReduce(send, recv, count, type, op, comm, stream);
    case TUTTI_ALL_REDUCE_BIAS:
        return ncclAllReduceWithBias(send, recv, count, type, op, comm, stream, action->bias.data);
    case TUTTI_REDUCE:
        return ncclReduce(send, recv, count, type, op, root, comm, stream);
    case TUTTI_REDUCE_SCATTER:
        return ncclReduceScatter(send, recv, count, type, op, comm, stream);
    case TUTTI_BROADCAST:
        return ncclBroadcast(send, recv, count, type, root, comm, stream);
    case TUTTI_SCATTER:
        return ncclScatter(send, recv, count, type, root, comm, stream);
    case TUTTI_ALL_GATHER:
        return ncclAllGather(send, recv, count, type, comm, stream);
    case TUTTI_GATHER:
        return ncclGather(send, recv, count, type, root, comm, stream);
    case TUTTI_ALL_TO_ALL:
        return ncclAlltoAll(send, recv, count, type, comm, stream);
    case TUTTI_SCAN:
        return tutti_scan(send, recv, count, type, op, comm, stream);
    case TUTTI_EXSCAN:
        return tutti_exscan(send, recv, count, type, op, comm, stream);
    case TUTTI_BARRIER:
        return tutti_barrier(comm, stream);
    case TUTTI_SEND:
        return ncclSend(send, count, type, root, comm, stream);
    case TUTTI_RECV:
        return ncclRecv(recv, count, type, root, comm, stream);
    default:
        return issue_uneven(action, type, op);
    }
}

ncclResult_t tutti_action_issue(const struct tutti_action *action)
{
    struct tutti_signature signature = action->call.signature;
    /* The argument that was wrong is not recorded, and any will do. */
    if (signature.op == TUTTI_OP_REFUSED)
        return issue(action, (ncclDataType_t)TUTTI_TYPE_LIMIT, ncclSum), ncclSuccess;
    ncclRedOp_t op =
        signature.op < TUTTI_OP_LAND ? signature.op : TUTTI_LOGICAL_AND + (signature.op - TUTTI_OP_LAND);
    if (signature.op != TUTTI_OP_PREMULSUM)
        return tutti_kit_relay(issue(action, signature.type, op));

    struct tutti_kit_call data = block_call(action, 0, 0, 0);
    uint64_t scalar =
        tutti_action_is_checkable(action) ? tutti_kit_scalar(&data, action->call.rank->rank) : 0;
    TUTTI_KIT_TRY(tutti_kit_relay(
        ncclRedOpCreatePreMulSum(&op, &scalar, signature.type, ncclScalarHostImmediate, action->comm)));
    TUTTI_KIT_TRY(tutti_kit_relay(issue(action, signature.type, op)));
    return tutti_kit_relay(ncclRedOpDestroy(op, action->comm));
}
