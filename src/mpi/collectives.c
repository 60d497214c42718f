/* collectives.c: MPI's entry points for collectives, blocking and not, with small counts and large. */
#include <errno.h>
#include <stdlib.h>

#include "base/array.h"
#include "mpi/progress.h"

/* As a code: the call goes to the MPI underneath, with the buffers that the operation now has. */
enum { PASS = INT_MIN };

static int pass(struct tutti_mpi_operation *operation)
{
    tutti_mpi_count(TUTTI_MPI_PASSED);
    return !tutti_mpi_sees_gpus || tutti_mpi_stage(operation) == ncclSuccess
               ? PASS
               : tutti_mpi_raise(operation->call.handle);
}

/* ---- Blocking ---- */

TUTTI_INLINE int serve(struct tutti_mpi_operation *operation, enum tutti_kind kind)
{
    tutti_mpi_begin(operation);
    operation->call.is_done = false;
    struct tutti_mpi_served *served = tutti_mpi_served(operation->call.handle, &operation->call);
    if (TUTTI_UNLIKELY(!served) && operation->call.is_done) {
        tutti_mpi_count(TUTTI_MPI_SERVED);
        return MPI_SUCCESS;
    }
    if (TUTTI_UNLIKELY(!tutti_mpi_admits(operation, kind, served)))
        return pass(operation);
    tutti_mpi_drain(served);
    ncclResult_t result = tutti_mpi_prepare(operation, kind, served, true);
    if (TUTTI_LIKELY(result == ncclSuccess))
        result = TUTTI_UNLIKELY(operation->has_packer) ? tutti_mpi_run_packing(operation, served)
                                                       : tutti_mpi_issue(operation, kind, served->comm, NULL);
    else if (result == TUTTI_MPI_DECLINED)
        return pass(operation);
    tutti_mpi_count(TUTTI_MPI_SERVED);
    return result == TUTTI_MPI_DONE
               ? MPI_SUCCESS
               : tutti_mpi_code(operation->call.handle, tutti_mpi_conclude(operation, result));
}

static int after_passing(struct tutti_mpi_operation *operation, int code)
{
    return !operation->is_mirrored || tutti_mpi_unmirror(operation, code == MPI_SUCCESS) == ncclSuccess
               ? code
               : tutti_mpi_raise(operation->call.handle);
}

/* ---- Not blocking ---- */

/* For storing the result. MPI asks a program to leave its arrays alone until then, but mpi4py does not. */
static ncclResult_t keep_counts(struct tutti_mpi_request *request)
{
    int blocks = request->operation.output.listed;
    struct tutti_mpi_side *side = &request->operation.call.recv;
    if (!tutti_mpi_stores_result(&request->operation) || !blocks)
        return ncclSuccess;
    MPI_Count *counts = request->arrays = malloc((size_t)blocks * (sizeof(MPI_Count) + sizeof(MPI_Aint)));
    if (!counts)
        return TUTTI_FAIL_ERRNO(ENOMEM, "keep the counts of a call");
    MPI_Aint *displacements = (MPI_Aint *)(counts + blocks);
    for (int block = 0; block < blocks; block++) {
        struct tutti_mpi_run run = tutti_mpi_block(side, block);
        counts[block] = run.count, displacements[block] = (MPI_Aint)run.first;
    }
    side->counts = counts, side->displacements = displacements, side->is_large = true;
    return ncclSuccess;
}

static ncclResult_t queue(struct tutti_mpi_request *request, struct tutti_mpi_served *served)
{
    struct tutti_mpi_operation *operation = &request->operation;
    enum tutti_kind kind = operation->call.kind;
    TUTTI_TRY(tutti_mpi_prepare(operation, kind, served, false));
    ncclResult_t result = TUTTI_UNLIKELY(operation->votes_later)
                              ? tutti_mpi_take_vote(served, &request->vote, &request->objects)
                              : keep_counts(request);
    if (result == ncclSuccess && tutti_shape_is_uneven(tutti_shape_of(kind)))
        result = TUTTI_ARRAY_RESERVE(request->extents, request->extent_capacity,
                                     2 * (size_t)served->comm->team.size);
    if (result != ncclSuccess)
        return tutti_mpi_refuse(served, kind, result);
    if (TUTTI_LIKELY(!tutti_mpi_is_deferred(operation))) {
        struct tutti_call call;
        TUTTI_TRY(tutti_mpi_take_call(operation, served, &call));
        tutti_call_keep(&call, &request->call, &(struct tutti_extent *){ request->extents });
    }
    tutti_mpi_request_queue(request, served);
    return ncclSuccess;
}

/* Gives no `started` request if the program gets MPI's own. */
static int start(const struct tutti_mpi_call *call, struct tutti_mpi_request **started, MPI_Request *token)
{
    struct tutti_mpi_served *served = tutti_mpi_served(call->handle, NULL);
    struct tutti_mpi_request *request;
    *started = NULL;
    if (!token || (!served && !tutti_mpi_sees_gpus)) {
        tutti_mpi_count(TUTTI_MPI_PASSED);
        return PASS;
    }
    ncclResult_t result = tutti_mpi_request_create(&request);
    if (result != ncclSuccess)
        return tutti_mpi_code(call->handle, served ? tutti_mpi_refuse(served, call->kind, result) : result);
    struct tutti_mpi_operation *operation = &request->operation;
    operation->call = *call;
    tutti_mpi_begin(operation);

    result = tutti_mpi_admits(operation, call->kind, served) ? queue(request, served) : TUTTI_MPI_DECLINED;
    if (result != TUTTI_MPI_DECLINED)
        tutti_mpi_count(TUTTI_MPI_SERVED);
    int code = result == TUTTI_MPI_DECLINED ? pass(operation)
               : result == ncclSuccess      ? MPI_SUCCESS
                                       : tutti_mpi_code(call->handle, tutti_mpi_conclude(operation, result));
    if (code == PASS && operation->is_mirrored && keep_counts(request) != ncclSuccess)
        code = tutti_mpi_code(call->handle, tutti_mpi_conclude(operation, ncclSystemError));
    if (code == MPI_SUCCESS || (code == PASS && operation->is_mirrored))
        *token = (*started = request)->token;
    else
        tutti_mpi_request_destroy(request);
    return code;
}

static int after_starting(struct tutti_mpi_request *request, MPI_Request *token, int code)
{
    if (request && code != MPI_SUCCESS) {
        tutti_mpi_unmirror(&request->operation, false);
        tutti_mpi_request_destroy(request);
        *token = MPI_REQUEST_NULL;
    }
    return code;
}

/* ---- The entry points ---- */

/* Field by field: a compiler clears a whole struct with a string instruction, which takes longer than all the
 * rest. */
TUTTI_INLINE void describe(struct tutti_mpi_call *call, enum tutti_kind kind, MPI_Comm handle, int root,
                           MPI_Op op, struct tutti_mpi_side send, struct tutti_mpi_side recv)
{
    call->kind = kind, call->handle = handle, call->root = root, call->op = op, call->send = send,
    call->recv = recv;
}

/* The two buffers by these names, as a call has them now. */
#define REDIRECT(call)                                             \
    __attribute__((unused)) const void *send = (call).send.buffer; \
    __attribute__((unused)) void *recv = (call).recv.buffer

/* `parameters` and `arguments` are those before the communicator, and the rest is for describe(). */
#define FORMS(Name, Iname, which, parameters, arguments, ...)                                              \
    int MPI_##Name(UNWRAP parameters MPI_Comm comm)                                                        \
    {                                                                                                      \
        struct tutti_mpi_operation operation;                                                              \
        describe(&operation.call, TUTTI_##which, comm, __VA_ARGS__);                                       \
        int code = serve(&operation, TUTTI_##which);                                                       \
        REDIRECT(operation.call);                                                                          \
        return TUTTI_LIKELY(code != PASS) ? code                                                           \
                                          : after_passing(&operation, PMPI_##Name(UNWRAP arguments comm)); \
    }                                                                                                      \
    int MPI_##Iname(UNWRAP parameters MPI_Comm comm, MPI_Request *request)                                 \
    {                                                                                                      \
        struct tutti_mpi_request *own;                                                                     \
        struct tutti_mpi_call call;                                                                        \
        describe(&call, TUTTI_##which, comm, __VA_ARGS__);                                                 \
        int code = start(&call, &own, request);                                                            \
        REDIRECT(*(own ? &own->operation.call : &call));                                                   \
        return code != PASS                                                                                \
                   ? code                                                                                  \
                   : after_starting(own, request,                                                          \
                                    PMPI_##Iname(UNWRAP arguments comm, own ? &own->passed : request));    \
    }

#define EVEN(buffer, count, type) \
    ((struct tutti_mpi_side){ (char *)(buffer), count, type, NULL, NULL, false })
#define COUNTED(buffer, counts, displacements, type)                            \
    ((struct tutti_mpi_side){ (char *)(buffer), 0, type, counts, displacements, \
                              sizeof *(counts) > sizeof(int) })

/* Each side of a copy as parameters, as arguments and as a tutti_mpi_side. */
#define SEND(Count) const void *sendbuf, Count sendcount, MPI_Datatype sendtype
#define RECV(Count) void *recvbuf, Count recvcount, MPI_Datatype recvtype
#define SENDS(Count, Place) \
    const void *sendbuf, const Count sendcounts[], const Place sdispls[], MPI_Datatype sendtype
#define RECVS(Count, Place) \
    void *recvbuf, const Count recvcounts[], const Place rdispls[], MPI_Datatype recvtype
#define SEND_ON send, sendcount, sendtype
#define RECV_ON recv, recvcount, recvtype
#define SENDS_ON send, sendcounts, sdispls, sendtype
#define RECVS_ON recv, recvcounts, rdispls, recvtype
#define SEND_SIDE EVEN(sendbuf, sendcount, sendtype)
#define RECV_SIDE EVEN(recvbuf, recvcount, recvtype)
#define SENDS_SIDE COUNTED(sendbuf, sendcounts, sdispls, sendtype)
#define RECVS_SIDE COUNTED(recvbuf, recvcounts, rdispls, recvtype)

#define REDUCED(Count) const void *sendbuf, void *recvbuf, Count count, MPI_Datatype datatype, MPI_Op op
#define REDUCED_ON send, recv, count, datatype, op
#define REDUCED_SIDES op, EVEN(sendbuf, count, datatype), EVEN(recvbuf, count, datatype)
#define REDUCTION(Name, Iname, which, Count) \
    FORMS(Name, Iname, which, (REDUCED(Count), ), (REDUCED_ON, ), 0, REDUCED_SIDES)

/* clang-format off */
#define COLLECTIVES(c, Count, Place) \
    FORMS(Bcast##c, Ibcast##c, BROADCAST, (void *buffer, Count count, MPI_Datatype datatype, int root, ), \
          (recv, count, datatype, root, ), root, MPI_OP_NULL, EVEN(MPI_IN_PLACE, 0, datatype), \
          EVEN(buffer, count, datatype)) \
    FORMS(Gather##c, Igather##c, GATHER, (SEND(Count), RECV(Count), int root, ), \
          (SEND_ON, RECV_ON, root, ), root, MPI_OP_NULL, SEND_SIDE, RECV_SIDE) \
    FORMS(Gatherv##c, Igatherv##c, GATHER_V, (SEND(Count), RECVS(Count, Place), int root, ), \
          (SEND_ON, RECVS_ON, root, ), root, MPI_OP_NULL, SEND_SIDE, RECVS_SIDE) \
    FORMS(Scatter##c, Iscatter##c, SCATTER, (SEND(Count), RECV(Count), int root, ), \
          (SEND_ON, RECV_ON, root, ), root, MPI_OP_NULL, SEND_SIDE, RECV_SIDE) \
    FORMS(Scatterv##c, Iscatterv##c, SCATTER_V, (SENDS(Count, Place), RECV(Count), int root, ), \
          (SENDS_ON, RECV_ON, root, ), root, MPI_OP_NULL, SENDS_SIDE, RECV_SIDE) \
    FORMS(Allgather##c, Iallgather##c, ALL_GATHER, (SEND(Count), RECV(Count), ), \
          (SEND_ON, RECV_ON, ), 0, MPI_OP_NULL, SEND_SIDE, RECV_SIDE) \
    FORMS(Allgatherv##c, Iallgatherv##c, ALL_GATHER_V, (SEND(Count), RECVS(Count, Place), ), \
          (SEND_ON, RECVS_ON, ), 0, MPI_OP_NULL, SEND_SIDE, RECVS_SIDE) \
    FORMS(Alltoall##c, Ialltoall##c, ALL_TO_ALL, (SEND(Count), RECV(Count), ), \
          (SEND_ON, RECV_ON, ), 0, MPI_OP_NULL, SEND_SIDE, RECV_SIDE) \
    FORMS(Alltoallv##c, Ialltoallv##c, ALL_TO_ALL_V, (SENDS(Count, Place), RECVS(Count, Place), ), \
          (SENDS_ON, RECVS_ON, ), 0, MPI_OP_NULL, SENDS_SIDE, RECVS_SIDE) \
    FORMS(Reduce##c, Ireduce##c, REDUCE, (REDUCED(Count), int root, ), (REDUCED_ON, root, ), root, REDUCED_SIDES) \
    FORMS(Reduce_scatter##c, Ireduce_scatter##c, REDUCE_SCATTER_V, \
          (const void *sendbuf, void *recvbuf, const Count counts[], MPI_Datatype datatype, MPI_Op op, ), \
          (send, recv, counts, datatype, op, ), 0, op, COUNTED(sendbuf, counts, NULL, datatype), \
          COUNTED(recvbuf, counts, NULL, datatype)) \
    REDUCTION(Reduce_scatter_block##c, Ireduce_scatter_block##c, REDUCE_SCATTER, Count) \
    REDUCTION(Allreduce##c, Iallreduce##c, ALL_REDUCE, Count) \
    REDUCTION(Scan##c, Iscan##c, SCAN, Count) \
    REDUCTION(Exscan##c, Iexscan##c, EXSCAN, Count)
/* clang-format on */

FORMS(Barrier, Ibarrier, BARRIER, (), (), 0, MPI_OP_NULL, EVEN(NULL, 0, MPI_BYTE), EVEN(NULL, 0, MPI_BYTE))
COLLECTIVES(, int, int)
#if MPI_VERSION >= 4
COLLECTIVES(_c, MPI_Count, MPI_Aint)
#endif
