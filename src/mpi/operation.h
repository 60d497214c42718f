/* operation.h: one collective call of the program's, from its arguments to its result.
 *
 * All ranks must serve a call or none. So unless they vote, that depends only on what MPI requires to be the
 * same on all of them: the communicator, the root, the bytes, and a reduction's type and operator.
 *
 * Each entry point has its own copy of the steps that a common call takes, in which its kind is a constant.
 */
#ifndef TUTTI_MPI_OPERATION_H
#define TUTTI_MPI_OPERATION_H

#include "api/uneven.h"
#include "mpi/mirror.h"
#include "mpi/packer.h"
#include "mpi/report.h"
#include "mpi/served.h"

/* A broadcast has its buffer in `recv`, and sends in place. */
struct tutti_mpi_call {
    enum tutti_kind kind;
    MPI_Comm handle;
    int root;
    MPI_Op op;
    struct tutti_mpi_side send, recv;
    bool is_done; /* by the lookup of a communicator that is not set up */
};

enum { TUTTI_MPI_NO_GPU = -1, TUTTI_MPI_ANY_GPU = -2 };

struct tutti_mpi_operation {
    struct tutti_mpi_call call; /* a mirror takes its buffer's place there */
    ncclRedOp_t op;
    struct tutti_mpi_view input, output;
    bool is_mirrored, has_packer;
    bool votes_later; /* it does not block, and its turn begins with a vote on using the twin */
    int device;       /* of all its buffers, if they suit a twin. Valid only for a call that votes */
    bool holds_types; /* the layouts of its views that have bytes */
    struct tutti_mpi_packer packer;
    struct tutti_mpi_mirror send_mirror, recv_mirror;
};

/* This rank among those whose blocks a buffer has. */
struct tutti_mpi_place {
    int rank, ranks, root;
    bool is_served;
    bool only_gives, only_gets; /* the root of an intercommunicator has no block of its own */
};

/* As a result: the call goes to the MPI underneath, or is done. */
#define TUTTI_MPI_DECLINED ncclInProgress
#define TUTTI_MPI_DONE ncclNumResults

/* ---- operation.c ---- */

/* Gives ncclSuccess if the host has to run the call, and may have mirrored its buffers. A call that
 * `blocks` has had its vote by then. */
ncclResult_t tutti_mpi_route(struct tutti_mpi_operation *operation, struct tutti_mpi_served *served,
                             bool blocks);
/* Makes a call that this rank cannot issue take its place in the order, so that no other pairs with it. */
__attribute__((cold)) ncclResult_t tutti_mpi_refuse(struct tutti_mpi_served *served, enum tutti_kind kind,
                                                    ncclResult_t result);
ncclResult_t tutti_mpi_open_packer(struct tutti_mpi_operation *operation,
                                   const struct tutti_mpi_served *served);
/* Makes a call of a prepared operation, for the caller to run. Its extents last until the thread's next call.
 */
ncclResult_t tutti_mpi_take_call(struct tutti_mpi_operation *operation, struct tutti_mpi_served *served,
                                 struct tutti_call *call);
/* Makes the call that sets `*objects` if any rank's is set when that runs. */
ncclResult_t tutti_mpi_take_vote(struct tutti_mpi_served *served, struct tutti_call *call, bool *objects);
/* For a deferred operation that the host has to run after all: mirrors it, and takes its call. */
ncclResult_t tutti_mpi_resume(struct tutti_mpi_operation *operation, struct tutti_mpi_served *served,
                              struct tutti_call *call);
/* In place of tutti_mpi_issue(), for a blocking call that has a packer. */
ncclResult_t tutti_mpi_run_packing(struct tutti_mpi_operation *operation, struct tutti_mpi_served *served);
/* Mirrors the GPU memory of a call that goes to the MPI underneath. */
ncclResult_t tutti_mpi_stage(struct tutti_mpi_operation *operation);
/* Copies a result back to the GPU, unless there is none. */
ncclResult_t tutti_mpi_unmirror(struct tutti_mpi_operation *operation, bool has_result);

/* ---- The steps ---- */

TUTTI_INLINE void tutti_mpi_begin(struct tutti_mpi_operation *operation)
{
    operation->is_mirrored = operation->has_packer = operation->holds_types = operation->votes_later = false;
}

/* Whether its buffers stay on the GPU until its vote. */
TUTTI_INLINE bool tutti_mpi_is_deferred(const struct tutti_mpi_operation *operation)
{
    return operation->votes_later && operation->device >= 0;
}

/* Whether the result has to be moved to the program's buffer after the call. */
TUTTI_INLINE bool tutti_mpi_stores_result(const struct tutti_mpi_operation *operation)
{
    return TUTTI_UNLIKELY((operation->output.is_copy && !operation->has_packer) || operation->is_mirrored) &&
           operation->output.bytes;
}

/* Before a wait after which the call needs its types. A program may free them meanwhile, on another thread
 * even if the call blocks. */
TUTTI_INLINE void tutti_mpi_hold_types(struct tutti_mpi_operation *operation)
{
    if (operation->holds_types)
        return;
    operation->holds_types = true;
    if (operation->input.bytes)
        tutti_mpi_layout_hold(operation->input.type.layout);
    if (operation->output.bytes)
        tutti_mpi_layout_hold(operation->output.type.layout);
}

TUTTI_INLINE void tutti_mpi_release_types(struct tutti_mpi_operation *operation)
{
    if (TUTTI_LIKELY(!operation->holds_types))
        return;
    operation->holds_types = false;
    tutti_mpi_layout_release(operation->input.bytes ? operation->input.type.layout : NULL);
    tutti_mpi_layout_release(operation->output.bytes ? operation->output.type.layout : NULL);
}

TUTTI_INLINE bool tutti_mpi_is_counted(struct tutti_shape shape, enum tutti_side other)
{
    return tutti_shape_is_uneven(shape) && (other == TUTTI_SIDE_EACH || tutti_shape_reduces(shape));
}

TUTTI_INLINE ncclResult_t tutti_mpi_open(struct tutti_mpi_operation *operation, enum tutti_kind kind,
                                         struct tutti_mpi_place place)
{
    const struct tutti_mpi_call *call = &operation->call;
    struct tutti_shape shape = tutti_shape_of(kind);
    bool has_numbers = place.is_served && tutti_shape_reduces(shape),
         is_in_place = call->send.buffer == MPI_IN_PLACE;
    bool sends_counted = tutti_mpi_is_counted(shape, shape.dests),
         receives_counted = tutti_mpi_is_counted(shape, shape.sources);
    int sent = place.only_gets ? 0 : tutti_send_blocks(shape, place.ranks, place.root, place.rank);
    int received = place.only_gives ? 0 : tutti_recv_blocks(shape, place.ranks, place.root, place.rank);
    if (shape.sources == TUTTI_SIDE_ROOT && sent &&
        (shape.dests == TUTTI_SIDE_ALL || call->recv.buffer == MPI_IN_PLACE))
        received = 0;

    tutti_mpi_view_clear(&operation->input);
    tutti_mpi_view_clear(&operation->output);
    bool may_send_in_place = shape.dests == TUTTI_SIDE_ROOT
                                 ? received != 0
                                 : shape.sources != TUTTI_SIDE_ROOT || shape.dests == TUTTI_SIDE_ALL;
    if (is_in_place && may_send_in_place) {
        bool is_own_block = shape.sources == TUTTI_SIDE_EACH && shape.dests != TUTTI_SIDE_EACH;
        TUTTI_TRY(tutti_mpi_view_open(&operation->input, &call->recv, is_own_block ? place.rank : 0, sent,
                                      has_numbers, receives_counted));
    } else {
        TUTTI_TRY(tutti_mpi_view_open(&operation->input, &call->send, 0, sent, has_numbers, sends_counted));
    }
    return tutti_mpi_view_open(&operation->output, &call->recv,
                               kind == TUTTI_REDUCE_SCATTER_V ? place.rank : 0, received, has_numbers,
                               receives_counted);
}

TUTTI_INLINE struct tutti_mpi_place tutti_mpi_place_in(const struct tutti_mpi_served *served, int root)
{
    return (struct tutti_mpi_place){ served->comm->team.rank, served->comm->team.size, root,
                                     .is_served = true };
}

/* Of a block of an even call. */
TUTTI_INLINE size_t tutti_mpi_block_bytes(const struct tutti_mpi_view *view)
{
    return view->bytes ? (size_t)view->side->count * tutti_mpi_view_element_bytes(view) : 0;
}

TUTTI_INLINE ncclResult_t tutti_mpi_check_blocks(const struct tutti_mpi_operation *operation,
                                                 enum tutti_kind kind, struct tutti_mpi_place place)
{
    const struct tutti_mpi_view *input = &operation->input, *output = &operation->output;
    size_t sent_bytes = tutti_mpi_block_bytes(input), received_bytes = tutti_mpi_block_bytes(output);
    if (kind == TUTTI_ALL_GATHER_V) {
        sent_bytes = input->bytes;
        received_bytes =
            output->bytes ? (size_t)tutti_mpi_block(output->side, place.rank).count * output->type.bytes : 0;
    }
    bool has_both = kind == TUTTI_ALL_GATHER || kind == TUTTI_ALL_GATHER_V || kind == TUTTI_ALL_TO_ALL ||
                    ((kind == TUTTI_GATHER || kind == TUTTI_SCATTER) && place.rank == place.root &&
                     operation->call.recv.buffer != MPI_IN_PLACE);
    if (TUTTI_UNLIKELY(has_both && sent_bytes != received_bytes))
        return TUTTI_FAIL(ncclInvalidArgument,
                          "rank %d sends blocks of %zu bytes, but receives blocks of %zu", place.rank,
                          sent_bytes, received_bytes);
    return ncclSuccess;
}

/* In place, a reduce-scatter's result goes over the rank's own block, and MPI wants it in the first. */
TUTTI_INLINE ncclResult_t tutti_mpi_load(struct tutti_mpi_operation *operation, enum tutti_kind kind,
                                         int rank)
{
    struct tutti_mpi_view *input = &operation->input, *output = &operation->output;
    TUTTI_TRY(tutti_mpi_view_ready(input));
    if ((kind == TUTTI_REDUCE_SCATTER || kind == TUTTI_REDUCE_SCATTER_V) && input->side == output->side &&
        output->bytes) {
        output->data = input->data + tutti_mpi_elements_before(input->side, rank) * input->type.extent;
        output->is_copy |= output->data != output->side->buffer;
    }
    TUTTI_TRY(tutti_mpi_view_ready(output));
    if (TUTTI_UNLIKELY(input->is_copy))
        tutti_mpi_view_convert(input, true);
    return ncclSuccess;
}

TUTTI_INLINE ncclResult_t tutti_mpi_issue_listed_reduction(const struct tutti_mpi_operation *operation,
                                                           ncclComm_t comm, cudaStream_t stream)
{
    const struct tutti_mpi_side *recv = &operation->call.recv;
    size_t counts[TUTTI_MAX_RANKS];
    for (int rank = 0; rank < comm->team.size; rank++)
        counts[rank] = (size_t)tutti_mpi_block(recv, rank).count;
    return tutti_reduce_scatter_v(operation->input.data, operation->output.data, counts,
                                  tutti_mpi_type_find(recv->type)->number, operation->op, comm, stream);
}

TUTTI_INLINE ncclResult_t tutti_mpi_issue_uneven(const struct tutti_mpi_operation *operation,
                                                 enum tutti_kind kind, const char *function, ncclComm_t comm,
                                                 cudaStream_t stream)
{
    const struct tutti_mpi_view *input = &operation->input, *output = &operation->output;
    struct tutti_shape shape = tutti_shape_of(kind);
    int ranks = comm->team.size, root = tutti_shape_has_root(shape) ? operation->call.root : 0;
    int peer = tutti_shape_has_root(shape) ? root : comm->team.rank;
    bool has_blocks = peer == comm->team.rank,
         keeps_own = kind == TUTTI_SCATTER_V && operation->call.recv.buffer == MPI_IN_PLACE;
    struct tutti_extent extents[2 * TUTTI_MAX_RANKS];
    struct tutti_blocks send = { TUTTI_BLOCKS_ONE, input->data, "sendbuff",
                                 input->bytes,     peer,        .counts_name = "the length of sendbuff" },
                        recv = { TUTTI_BLOCKS_ONE, output->data, "recvbuff",
                                 output->bytes,    peer,         .counts_name = "the length of recvbuff" };
    if (shape.dests == TUTTI_SIDE_EACH)
        send.form = TUTTI_BLOCKS_WRITTEN,
        send.count = has_blocks ? tutti_mpi_view_describe(input, ranks, keeps_own ? root : -1, extents) : 0;
    if (shape.sources == TUTTI_SIDE_EACH)
        recv.form = TUTTI_BLOCKS_WRITTEN,
        recv.count = has_blocks ? tutti_mpi_view_describe(output, ranks, -1, extents + ranks) : 0;
    return tutti_uneven_issue(
        (struct tutti_arguments){ function, "the length of a block", .kind = kind,
                                  .count = shape.dests == TUTTI_SIDE_EACH ? recv.count : send.count,
                                  .datatype = ncclChar, .root = root, .comm = comm, .stream = stream },
        send, recv, extents);
}

TUTTI_INLINE ncclResult_t tutti_mpi_issue(struct tutti_mpi_operation *operation, enum tutti_kind kind,
                                          ncclComm_t comm, cudaStream_t stream)
{
    const struct tutti_mpi_view *input = &operation->input, *output = &operation->output;
    const char *send = input->data;
    char *recv = output->data;
    int root = operation->call.root;
    bool reduces = tutti_shape_reduces(tutti_shape_of(kind));
    size_t count =
        reduces ? (size_t)operation->call.recv.count : tutti_mpi_block_bytes(input->bytes ? input : output);
    ncclDataType_t type = reduces ? tutti_mpi_type_find(operation->call.recv.type)->number : ncclChar;
    switch (kind) {
    case TUTTI_BARRIER:
        return tutti_barrier(comm, stream);
    case TUTTI_BROADCAST:
        return ncclBcast(send ? input->data : recv, count, type, root, comm, stream);
    case TUTTI_GATHER:
        return ncclGather(send, recv, count, type, root, comm, stream);
    case TUTTI_SCATTER:
        return ncclScatter(send, recv || !send ? recv : input->data + (size_t)root * count, count, type, root,
                           comm, stream);
    case TUTTI_ALL_GATHER:
        return ncclAllGather(send, recv, count, type, comm, stream);
    case TUTTI_ALL_TO_ALL:
        return ncclAlltoAll(send, recv, count, type, comm, stream);
    case TUTTI_ALL_REDUCE:
        return ncclAllReduce(send, recv, count, type, operation->op, comm, stream);
    case TUTTI_REDUCE:
        return ncclReduce(send, recv, count, type, operation->op, root, comm, stream);
    case TUTTI_REDUCE_SCATTER:
        return ncclReduceScatter(send, recv, count, type, operation->op, comm, stream);
    case TUTTI_SCAN:
        return tutti_scan(send, recv, count, type, operation->op, comm, stream);
    case TUTTI_EXSCAN:
        return tutti_exscan(send, recv, count, type, operation->op, comm, stream);
    case TUTTI_REDUCE_SCATTER_V:
        return tutti_mpi_issue_listed_reduction(operation, comm, stream);
    case TUTTI_GATHER_V:
        return tutti_mpi_issue_uneven(operation, TUTTI_GATHER_V, "tutti_gather_v", comm, stream);
    case TUTTI_SCATTER_V:
        return tutti_mpi_issue_uneven(operation, TUTTI_SCATTER_V, "tutti_scatter_v", comm, stream);
    case TUTTI_ALL_GATHER_V:
        return tutti_mpi_issue_uneven(operation, TUTTI_ALL_GATHER_V, "tutti_all_gather_v", comm, stream);
    default:
        return tutti_mpi_issue_uneven(operation, TUTTI_ALL_TO_ALL_V, "ncclAlltoAllv", comm, stream);
    }
}

/* Between machines, MPI's own ragged calls can send less, since they skip empty blocks. */
TUTTI_INLINE bool tutti_mpi_admits(struct tutti_mpi_operation *operation, enum tutti_kind kind,
                                   const struct tutti_mpi_served *served)
{
    struct tutti_shape shape = tutti_shape_of(kind);
    const struct tutti_mpi_call *call = &operation->call;
    return served && !(served->is_apart && shape.form == TUTTI_FORM_RAGGED) &&
           /* MPI reports a bad root in its own words. */
           (!tutti_shape_has_root(shape) || (unsigned)call->root < (unsigned)served->comm->team.size) &&
           (!tutti_shape_reduces(shape) ||
            tutti_mpi_reduction_find(call->recv.type, call->op, &operation->op));
}

/* Takes a call as far as its issue. After a failure, it has taken its place in the order. */
TUTTI_INLINE ncclResult_t tutti_mpi_prepare(struct tutti_mpi_operation *operation, enum tutti_kind kind,
                                            struct tutti_mpi_served *served, bool blocks)
{
    struct tutti_mpi_place place = tutti_mpi_place_in(served, operation->call.root);
    ncclResult_t result = tutti_mpi_open(operation, kind, place);
    if (TUTTI_LIKELY(result == ncclSuccess))
        result = tutti_mpi_check_blocks(operation, kind, place);
    if (TUTTI_UNLIKELY(result != ncclSuccess))
        return tutti_mpi_refuse(served, kind, result);
    if (TUTTI_UNLIKELY(tutti_mpi_sees_gpus || served->is_apart))
        TUTTI_TRY(tutti_mpi_route(operation, served, blocks));
    bool is_piecewise =
        !tutti_shape_reduces(tutti_shape_of(kind)) &&
        (tutti_mpi_view_is_long_copy(&operation->input) || tutti_mpi_view_is_long_copy(&operation->output)) &&
        !served->is_apart;
    result = TUTTI_UNLIKELY(is_piecewise) ? tutti_mpi_open_packer(operation, served)
                                          : tutti_mpi_load(operation, kind, place.rank);
    if (TUTTI_UNLIKELY(result != ncclSuccess))
        return tutti_mpi_refuse(served, kind, result);
    if (tutti_mpi_stores_result(operation))
        tutti_mpi_hold_types(operation);
    return ncclSuccess;
}

/* Stores the result, if there is one, and frees what the operation holds. */
TUTTI_INLINE ncclResult_t tutti_mpi_conclude(struct tutti_mpi_operation *operation, ncclResult_t result)
{
    if (TUTTI_UNLIKELY(operation->has_packer))
        tutti_mpi_packer_close(&operation->packer);
    else if (TUTTI_UNLIKELY(operation->output.is_copy) && result == ncclSuccess)
        tutti_mpi_view_convert(&operation->output, false);
    if (TUTTI_UNLIKELY(operation->is_mirrored)) {
        ncclResult_t stored = tutti_mpi_unmirror(operation, result == ncclSuccess);
        result = result == ncclSuccess ? stored : result;
    }
    tutti_mpi_release_types(operation);
    tutti_mpi_view_close(&operation->input);
    tutti_mpi_view_close(&operation->output);
    return result;
}

#endif
