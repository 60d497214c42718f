/* A bad argument is refused by its name in nccl.h, and leaves the communicator working. */
#include "support/batch.h"

#define ASSERT_NAMED(call, argument) ASSERT_REFUSED(call, ncclInvalidArgument, argument)
#define TWO_RANKS EXACTLY(2), .layouts = TUTTI_TEST_THREADS, QUIET

struct arguments {
    const void *send;
    void *recv;
    size_t count;
    ncclDataType_t type;
    ncclRedOp_t op;
    int rank; /* the root or the peer */
    ncclComm_t comm;
    cudaStream_t stream;
};

static const size_t ones[] = { 1, 1 }, places[] = { 0, 1 };

/* X(function, name of the send buffer, of the receive buffer, of the count, of the operator, of the rank,
 *   the arguments before the communicator) */
#define CALLS(X)                                                                                             \
    X(AllReduce, "sendbuff", "recvbuff", "count", "op", NULL, a.send, a.recv, a.count, a.type, a.op)         \
    X(Reduce, "sendbuff", "recvbuff", "count", "op", "root", a.send, a.recv, a.count, a.type, a.op, a.rank)  \
    X(Broadcast, "sendbuff", "recvbuff", "count", NULL, "root", a.send, a.recv, a.count, a.type, a.rank)     \
    X(Bcast, NULL, "buff", "count", NULL, "root", a.recv, a.count, a.type, a.rank)                           \
    X(AllGather, "sendbuff", "recvbuff", "sendcount", NULL, NULL, a.send, a.recv, a.count, a.type)           \
    X(ReduceScatter, "sendbuff", "recvbuff", "recvcount", "op", NULL, a.send, a.recv, a.count, a.type, a.op) \
    X(Gather, "sendbuff", "recvbuff", "count", NULL, "root", a.send, a.recv, a.count, a.type, a.rank)        \
    X(Scatter, "sendbuff", "recvbuff", "count", NULL, "root", a.send, a.recv, a.count, a.type, a.rank)       \
    X(AlltoAll, "sendbuff", "recvbuff", "count", NULL, NULL, a.send, a.recv, a.count, a.type)                \
    X(AllToAll, "sendbuff", "recvbuff", "count", NULL, NULL, a.send, a.recv, a.count, a.type)                \
    X(AlltoAllv, "sendbuff", "recvbuff", NULL, NULL, NULL, a.send, ones, places, a.recv, ones, places,       \
      a.type)                                                                                                \
    X(AllToAllv, "sendbuff", "recvbuff", NULL, NULL, NULL, a.send, ones, places, a.recv, ones, places,       \
      a.type)                                                                                                \
    X(Send, "sendbuff", NULL, "count", NULL, "peer", a.send, a.count, a.type, a.rank)                        \
    X(Recv, NULL, "recvbuff", "count", NULL, "peer", a.recv, a.count, a.type, a.rank)

#define CALLER(function, send, recv, count, op, rank, ...)    \
    static ncclResult_t call_##function(struct arguments a)   \
    {                                                         \
        return nccl##function(__VA_ARGS__, a.comm, a.stream); \
    }
CALLS(CALLER)

static ncclResult_t call_with_bias(struct arguments a)
{
    return ncclAllReduceWithBias(a.send, a.recv, a.count, a.type, a.op, a.comm, a.stream, ones);
}

#define ROW(function, send, recv, count, op, rank, ...) \
    { #function, call_##function, send, recv, count, op, rank },
static const struct function {
    const char *name;
    ncclResult_t (*call)(struct arguments a);
    const char *send, *recv, *count, *op, *rank; /* NULL where it has no such argument */
} functions[] = { { "AllReduceWithBias", call_with_bias, "sendbuff", "recvbuff", "count", "op", NULL },
                  CALLS(ROW) };

static void refusal_check(const struct function *function, const char *argument, struct arguments bad)
{
    if (!argument)
        return;
    tutti_test_note("nccl%s with a bad %s", function->name, argument);
    ASSERT_NAMED(function->call(bad), argument);
}

#define SPOILED(field, value) (bad = good, bad.field = (value), bad)

TUTTI_TEST_RANKS(Arguments, OfCollectives, TWO_RANKS)
{
    int send[2] = { 0 }, recv[2];
    /* Every rank names itself as the root, so that all its buffers are needed. */
    struct arguments bad, good = { send, recv, 1, ncclInt, ncclSum, self->rank, self->comm, self->stream };
    for (const struct function *each = functions; each < functions + TUTTI_COUNT_OF(functions); each++) {
        refusal_check(each, "comm", SPOILED(comm, NULL));
        refusal_check(each, "datatype", SPOILED(type, ncclNumTypes));
        refusal_check(each, "datatype", SPOILED(type, (ncclDataType_t)-1));
        refusal_check(each, each->send, SPOILED(send, NULL));
        refusal_check(each, each->recv, SPOILED(recv, NULL));
        refusal_check(each, each->count, SPOILED(count, SIZE_MAX / 2));
        refusal_check(each, each->op, SPOILED(op, ncclNumOps));
        refusal_check(each, each->op, SPOILED(op, ncclMaxRedOp));
        refusal_check(each, each->op, SPOILED(op, (ncclRedOp_t)-1));
        refusal_check(each, each->rank, SPOILED(rank, -1));
        refusal_check(each, each->rank, SPOILED(rank, self->ranks));
    }
    ASSERT_NAMED(ncclAllReduceWithBias(send, recv, 1, ncclInt, ncclSum, self->comm, self->stream, NULL),
                 "acc");
    comm_exercise(self);
}

TUTTI_TEST_RANKS(Arguments, OfAlltoAllv, TWO_RANKS)
{
    static const char *const names[] = { "sendcounts", "sdispls", "recvcounts", "rdispls" };
    static const size_t too_far[] = { 1, SIZE_MAX / 2 };
    int send[2] = { 0 }, recv[2];
    for (size_t i = 0; i < 2 * TUTTI_COUNT_OF(names); i++) {
        const size_t *arrays[] = { ones, places, ones, places };
        arrays[i / 2] = i % 2 ? too_far : NULL;
        ASSERT_NAMED(ncclAlltoAllv(send, arrays[0], arrays[1], recv, arrays[2], arrays[3], ncclInt,
                                   self->comm, self->stream),
                     names[i / 2]);
    }
    comm_exercise(self);
}

TUTTI_TEST_RANKS(Arguments, OfOperators, TWO_RANKS)
{
    const ncclScalarResidence_t now = ncclScalarHostImmediate;
    float value = 1;
    ncclRedOp_t op;
    ASSERT_NAMED(ncclRedOpCreatePreMulSum(NULL, &value, ncclFloat, now, self->comm), "op");
    ASSERT_NAMED(ncclRedOpCreatePreMulSum(&op, NULL, ncclFloat, now, self->comm), "scalar");
    ASSERT_NAMED(ncclRedOpCreatePreMulSum(&op, &value, ncclNumTypes, now, self->comm), "datatype");
    ASSERT_NAMED(ncclRedOpCreatePreMulSum(&op, &value, ncclFloat, (ncclScalarResidence_t)2, self->comm),
                 "residence");
    ASSERT_NAMED(ncclRedOpCreatePreMulSum(&op, &value, ncclFloat, now, NULL), "comm");

    TUTTI_ASSERT_OK(ncclRedOpCreatePreMulSum(&op, &value, ncclFloat, now, self->comm));
    ASSERT_NAMED(ncclAllReduce(&value, &value, 1, ncclInt, op, self->comm, self->stream), "op");
    ncclComm_t other;
    TUTTI_ASSERT_OK(ncclCommSplit(self->comm, 0, 0, &other, NULL));
    ASSERT_NAMED(ncclAllReduce(&value, &value, 1, ncclFloat, op, other, self->stream), "op");
    TUTTI_ASSERT_OK(ncclCommDestroy(other));

    ASSERT_NAMED(ncclRedOpDestroy(ncclSum, self->comm), "op");
    ASSERT_NAMED(ncclRedOpDestroy(op, NULL), "comm");
    TUTTI_ASSERT_OK(ncclRedOpDestroy(op, self->comm));
    ASSERT_NAMED(ncclRedOpDestroy(op, self->comm), "op");
    ASSERT_NAMED(ncclAllReduce(&value, &value, 1, ncclFloat, op, self->comm, self->stream), "op");
    comm_exercise(self);
}

TUTTI_TEST_RANKS(Arguments, OfWhatTuttiAdds, TWO_RANKS)
{
    double data[8] = { 0 };
    ncclComm_t comm = self->comm;
    ncclRedOp_t op;
    ASSERT_NAMED(ncclAllReduce(data, data, 1, ncclFloat, TUTTI_BITWISE_OR, comm, self->stream), "bor");
    ASSERT_NAMED(ncclAllReduce(data, data, 1, TUTTI_COMPLEX64, ncclMax, comm, self->stream), "complex64");
    ASSERT_NAMED(ncclAllReduce(data, data, 1, ncclInt, TUTTI_MAX_LOC, comm, self->stream), "op");
    ASSERT_NAMED(ncclAllReduce(data, data, 1, TUTTI_FLOAT64_INDEX + 1, ncclSum, comm, self->stream),
                 "datatype");
    ASSERT_NAMED(ncclAllReduce(data, data, 1, TUTTI_INT32_INDEX, TUTTI_MIN_LOC + 1, comm, self->stream),
                 "op");
    ASSERT_NAMED(ncclRedOpCreatePreMulSum(&op, data, TUTTI_COMPLEX128, ncclScalarHostImmediate, comm),
                 "datatype");
    TUTTI_ASSERT_OK(ncclRedOpCreatePreMulSum(&op, data, ncclDouble, ncclScalarHostImmediate, comm));
    ASSERT_NAMED(tutti_scan(data, data, 1, ncclDouble, op, comm, self->stream), "op");
    ASSERT_NAMED(tutti_barrier(NULL, self->stream), "comm");
    ASSERT_NAMED(tutti_gather_v(data, 1, data + 4, ones, places, ncclDouble, 2, comm, self->stream), "root");
    ASSERT_NAMED(tutti_scatter_v(data, ones, places, NULL, 1, ncclDouble, 0, comm, self->stream), "recvbuff");
    ASSERT_NAMED(tutti_all_gather_v(data, data + 4, ones, NULL, ncclDouble, comm, self->stream), "rdispls");
    ASSERT_NAMED(tutti_all_gather_v(data + !self->rank, data, ones, places, ncclDouble, comm, self->stream),
                 "overlap");
    ASSERT_NAMED(tutti_reduce_scatter_v(data, data + 4, NULL, ncclDouble, ncclSum, comm, self->stream),
                 "recvcounts");
    comm_exercise(self);
}

TUTTI_TEST_RANKS(Arguments, OfQueriesAndRegistration, TWO_RANKS)
{
    int number;
    ncclResult_t result;
    void *handle;
    ASSERT_NAMED(ncclGetVersion(NULL), "version");
    ASSERT_NAMED(ncclCommCount(NULL, &number), "comm");
    ASSERT_NAMED(ncclCommCount(self->comm, NULL), "count");
    ASSERT_NAMED(ncclCommUserRank(NULL, &number), "comm");
    ASSERT_NAMED(ncclCommUserRank(self->comm, NULL), "rank");
    ASSERT_NAMED(ncclCommCuDevice(NULL, &number), "comm");
    ASSERT_NAMED(ncclCommCuDevice(self->comm, NULL), "device");
    ASSERT_NAMED(ncclCommGetAsyncError(NULL, &result), "comm");
    ASSERT_NAMED(ncclCommGetAsyncError(self->comm, NULL), "asyncError");
    ASSERT_NAMED(ncclCommRegister(NULL, &number, sizeof number, &handle), "comm");
    ASSERT_NAMED(ncclCommRegister(self->comm, NULL, sizeof number, &handle), "buff");
    ASSERT_NAMED(ncclCommRegister(self->comm, &number, sizeof number, NULL), "handle");
    ASSERT_NAMED(ncclCommDeregister(NULL, &number), "comm");
    ASSERT_NAMED(ncclCommDeregister(self->comm, &number), "handle");

    ncclComm_t part;
    ASSERT_NAMED(ncclCommSplit(NULL, 0, 0, &part, NULL), "comm");
    ASSERT_NAMED(ncclCommSplit(self->comm, 0, 0, NULL, NULL), "newcomm");
    comm_exercise(self);
}

TUTTI_TEST(Arguments, OfInitAndTeardown, HOST, QUIET)
{
    ncclComm_t comm;
    ncclUniqueId id, blank = { { 0 } };
    ASSERT_NAMED(ncclGetUniqueId(NULL), "uniqueId");
    TUTTI_ASSERT_OK(ncclGetUniqueId(&id));
    ASSERT_NAMED(ncclCommInitRank(NULL, 1, id, 0), "comm");
    ASSERT_NAMED(ncclCommInitRank(&comm, 0, id, 0), "nranks");
    ASSERT_NAMED(ncclCommInitRank(&comm, TUTTI_MAX_RANKS + 1, id, 0), "nranks");
    ASSERT_NAMED(ncclCommInitRank(&comm, 2, id, 2), "rank");
    ASSERT_NAMED(ncclCommInitRank(&comm, 2, id, -1), "rank");
    ASSERT_NAMED(ncclCommInitRank(&comm, 2, blank, 0), "commId");

    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.magic++;
    ASSERT_NAMED(ncclCommInitRankConfig(&comm, 1, id, 0, &config), "config");

    ASSERT_NAMED(ncclCommInitAll(NULL, 1, NULL), "comms");
    ASSERT_NAMED(ncclCommInitAll(&comm, 0, NULL), "ndev");
    ASSERT_NAMED(ncclCommInitAll(&comm, 1, (int[]){ -2 }), "devlist");
    ASSERT_NAMED(ncclCommFinalize(NULL), "comm");
    TUTTI_ASSERT_OK(ncclCommDestroy(NULL));
    TUTTI_ASSERT_OK(ncclCommAbort(NULL));
}

TUTTI_TEST_RANKS(Arguments, OfExtensions, TWO_RANKS, HOST)
{
    ASSERT_NAMED(tutti_comm_from_env(NULL), "comm");
    ASSERT_NAMED(tutti_job_create(NULL), "text");
    ASSERT_NAMED(tutti_rank_kind_set((tutti_rank_kind)3), "kind");
    ASSERT_NAMED(tutti_platform_get(NULL), "platform");
    ASSERT_NAMED(tutti_gpu_get(0, NULL), "gpu");
    ASSERT_NAMED(tutti_stream_create(NULL), "stream");
    ASSERT_NAMED(tutti_stream_synchronize(NULL), "stream");

    cudaStream_t stream;
    TUTTI_ASSERT_OK(tutti_stream_create(&stream));
    ASSERT_NAMED(tutti_stream_call(stream, NULL, NULL), "function");
    tutti_test_barrier();
    TUTTI_ASSERT_OK(tutti_stream_destroy(stream));
    int value = 0;
    ASSERT_NAMED(ncclAllReduce(&value, &value, 1, ncclInt, ncclSum, self->comm, stream), "stream");
    ASSERT_NAMED(tutti_stream_query(stream), "stream");
    ASSERT_NAMED(tutti_stream_destroy(stream), "stream");
    comm_exercise(self);
}

TUTTI_TEST_RANKS(Arguments, OverlappingAlltoAllvBlocks, TWO_RANKS)
{
    int values[2] = { 0 };
    static const size_t crossed[] = { 1, 0 };
    ASSERT_NAMED(
        ncclAlltoAllv(values, ones, places, values, ones, crossed, ncclInt, self->comm, self->stream),
        "overlap");
    comm_exercise(self);
}
