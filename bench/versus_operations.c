/* Each operation as Tutti and as MPI spell it. */
#include "versus.h"

#include "base/util.h"

static MPI_Request request;

#define PICK(name) (c->is_layered ? MPI_##name : PMPI_##name)
#define CALL(name, non_blocking_name, ...)                                                           \
    (c->is_non_blocking                                                                              \
         ? PICK(non_blocking_name)(__VA_ARGS__, &request) || PICK(Wait)(&request, MPI_STATUS_IGNORE) \
         : PICK(name)(__VA_ARGS__))

static int allreduce_tutti(const struct versus_call *c)
{
    if (c->bias)
        return ncclAllReduceWithBias(c->send, c->receive, c->count, c->datatype, c->tutti_op, c->comm,
                                     c->stream, c->bias);
    return ncclAllReduce(c->send, c->receive, c->count, c->datatype, c->tutti_op, c->comm, c->stream);
}

static int allreduce_mpi(const struct versus_call *c)
{
    return CALL(Allreduce, Iallreduce, c->mpi_send, c->receive, c->count, c->element, c->mpi_op,
                MPI_COMM_WORLD);
}

static int reduce_scatter_tutti(const struct versus_call *c)
{
    return ncclReduceScatter(c->send, c->receive, c->count, c->datatype, c->tutti_op, c->comm, c->stream);
}

static int reduce_scatter_block_mpi(const struct versus_call *c)
{
    return CALL(Reduce_scatter_block, Ireduce_scatter_block, c->mpi_send, c->receive, c->count, c->element,
                c->mpi_op, MPI_COMM_WORLD);
}

static int reduce_scatter_mpi(const struct versus_call *c)
{
    return CALL(Reduce_scatter, Ireduce_scatter, c->mpi_send, c->receive, c->plain_counts, c->element,
                c->mpi_op, MPI_COMM_WORLD);
}

static int allgather_tutti(const struct versus_call *c)
{
    return ncclAllGather(c->send, c->receive, c->count, c->datatype, c->comm, c->stream);
}

static int allgather_mpi(const struct versus_call *c)
{
    return CALL(Allgather, Iallgather, c->mpi_send, c->typed_count, c->type, c->receive, c->typed_count,
                c->type, MPI_COMM_WORLD);
}

static int broadcast_tutti(const struct versus_call *c)
{
    return ncclBcast(c->rank == 0 ? c->send : c->receive, c->count, c->datatype, 0, c->comm, c->stream);
}

static int broadcast_mpi(const struct versus_call *c)
{
    return CALL(Bcast, Ibcast, c->rank == 0 ? c->send : c->receive, c->typed_count, c->type, 0,
                MPI_COMM_WORLD);
}

static int alltoall_tutti(const struct versus_call *c)
{
    return ncclAlltoAll(c->send, c->receive, c->count, c->datatype, c->comm, c->stream);
}

static int alltoall_mpi(const struct versus_call *c)
{
    return CALL(Alltoall, Ialltoall, c->mpi_send, c->typed_count, c->type, c->receive, c->typed_count,
                c->type, MPI_COMM_WORLD);
}

static int reduce_tutti(const struct versus_call *c)
{
    return ncclReduce(c->send, c->receive, c->count, c->datatype, c->tutti_op, 0, c->comm, c->stream);
}

static int reduce_mpi(const struct versus_call *c)
{
    return CALL(Reduce, Ireduce, c->mpi_send, c->receive, c->count, c->element, c->mpi_op, 0, MPI_COMM_WORLD);
}

static int gather_tutti(const struct versus_call *c)
{
    return ncclGather(c->send, c->receive, c->count, c->datatype, 0, c->comm, c->stream);
}

static int gather_mpi(const struct versus_call *c)
{
    return CALL(Gather, Igather, c->mpi_send, c->typed_count, c->type, c->receive, c->typed_count, c->type, 0,
                MPI_COMM_WORLD);
}

static int scatter_tutti(const struct versus_call *c)
{
    return ncclScatter(c->send, c->receive, c->count, c->datatype, 0, c->comm, c->stream);
}

static int scatter_mpi(const struct versus_call *c)
{
    return CALL(Scatter, Iscatter, c->send, c->typed_count, c->type, c->receive, c->typed_count, c->type, 0,
                MPI_COMM_WORLD);
}

static int scan_tutti(const struct versus_call *c)
{
    return tutti_scan(c->send, c->receive, c->count, c->datatype, c->tutti_op, c->comm, c->stream);
}

static int scan_mpi(const struct versus_call *c)
{
    return CALL(Scan, Iscan, c->mpi_send, c->receive, c->count, c->element, c->mpi_op, MPI_COMM_WORLD);
}

static int reduce_scatterv_tutti(const struct versus_call *c)
{
    return tutti_reduce_scatter_v(c->send, c->receive, c->tutti_counts, c->datatype, c->tutti_op, c->comm,
                                  c->stream);
}

static int allgatherv_tutti(const struct versus_call *c)
{
    return tutti_all_gather_v(c->send, c->receive, c->tutti_counts, c->tutti_places, c->datatype, c->comm,
                              c->stream);
}

static int allgatherv_mpi(const struct versus_call *c)
{
    return CALL(Allgatherv, Iallgatherv, c->mpi_send, c->typed_count, c->type, c->receive, c->counts,
                c->places, c->type, MPI_COMM_WORLD);
}

static int alltoallv_tutti(const struct versus_call *c)
{
    return ncclAlltoAllv(c->send, c->tutti_counts, c->tutti_places, c->receive, c->tutti_counts,
                         c->tutti_places, c->datatype, c->comm, c->stream);
}

static int alltoallv_mpi(const struct versus_call *c)
{
    return CALL(Alltoallv, Ialltoallv, c->mpi_send, c->counts, c->places, c->type, c->receive, c->counts,
                c->places, c->type, MPI_COMM_WORLD);
}

static int gatherv_tutti(const struct versus_call *c)
{
    return tutti_gather_v(c->send, c->count, c->receive, c->tutti_counts, c->tutti_places, c->datatype, 0,
                          c->comm, c->stream);
}

static int gatherv_mpi(const struct versus_call *c)
{
    return CALL(Gatherv, Igatherv, c->mpi_send, c->typed_count, c->type, c->receive, c->counts, c->places,
                c->type, 0, MPI_COMM_WORLD);
}

static int scatterv_tutti(const struct versus_call *c)
{
    return tutti_scatter_v(c->send, c->tutti_counts, c->tutti_places, c->receive, c->count, c->datatype, 0,
                           c->comm, c->stream);
}

static int scatterv_mpi(const struct versus_call *c)
{
    return CALL(Scatterv, Iscatterv, c->send, c->counts, c->places, c->type, c->receive, c->typed_count,
                c->type, 0, MPI_COMM_WORLD);
}

TUTTI_INLINE int round_trip(const struct versus_call *c, versus_function *send, versus_function *receive)
{
    if (versus_partner(c) == c->ranks)
        return 0;
    return c->rank % 2 == 0 ? send(c) || receive(c) : receive(c) || send(c);
}

static int send_tutti(const struct versus_call *c)
{
    return ncclSend(c->send, c->count, c->datatype, versus_partner(c), c->comm, c->stream);
}

static int receive_tutti(const struct versus_call *c)
{
    return ncclRecv(c->receive, c->count, c->datatype, versus_partner(c), c->comm, c->stream);
}

static int send_mpi(const struct versus_call *c)
{
    return MPI_Send(c->send, c->count, c->element, versus_partner(c), 0, MPI_COMM_WORLD);
}

static int receive_mpi(const struct versus_call *c)
{
    return MPI_Recv(c->receive, c->count, c->element, versus_partner(c), 0, MPI_COMM_WORLD,
                    MPI_STATUS_IGNORE);
}

static int ping_pong_tutti(const struct versus_call *c)
{
    return round_trip(c, send_tutti, receive_tutti);
}

static int ping_pong_mpi(const struct versus_call *c)
{
    return round_trip(c, send_mpi, receive_mpi);
}

static int sendrecv_tutti(const struct versus_call *c)
{
    return ncclGroupStart() ||
           ncclSend(c->send, c->count, c->datatype, versus_neighbour(c, 1), c->comm, c->stream) ||
           ncclRecv(c->receive, c->count, c->datatype, versus_neighbour(c, -1), c->comm, c->stream) ||
           ncclGroupEnd();
}

static int sendrecv_mpi(const struct versus_call *c)
{
    return MPI_Sendrecv(c->send, c->count, c->element, versus_neighbour(c, 1), 0, c->receive, c->count,
                        c->element, versus_neighbour(c, -1), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static int split_tutti(const struct versus_call *c)
{
    ncclComm_t child;
    return ncclCommSplit(c->comm, 0, -c->rank, &child, NULL) || tutti_barrier(child, NULL) ||
           ncclCommDestroy(child);
}

static int split_mpi(const struct versus_call *c)
{
    MPI_Comm child;
    return PICK(Comm_split)(MPI_COMM_WORLD, 0, -c->rank, &child) || PICK(Barrier)(child) ||
           PICK(Comm_free)(&child);
}

static int duplicate_tutti(const struct versus_call *c)
{
    ncclComm_t child;
    return ncclCommSplit(c->comm, 0, c->rank, &child, NULL) ||
           ncclAllReduce(c->send, c->receive, c->count, c->datatype, c->tutti_op, child, NULL) ||
           ncclCommDestroy(child);
}

/* The layer cannot pass a sum of floats on, as it would a barrier. */
static int duplicate_mpi(const struct versus_call *c)
{
    MPI_Comm child;
    return PICK(Comm_dup)(MPI_COMM_WORLD, &child) ||
           PICK(Allreduce)(c->mpi_send, c->receive, c->count, c->element, c->mpi_op, child) ||
           PICK(Comm_free)(&child);
}

#define NONE VERSUS_NONE
#define ONE VERSUS_ONE
#define EACH VERSUS_EACH_RANK
/* clang-format off */
const struct versus_operation versus_operations[VERSUS_OPERATIONS] = {
    { "allreduce",      ONE,  ONE,  ONE,  ONE,  VERSUS_SUM,           allreduce_tutti, { allreduce_mpi } },
    { "reduce-scatter", EACH, ONE,  EACH, ONE,  VERSUS_SUM,           reduce_scatter_tutti,
      { reduce_scatter_block_mpi, reduce_scatter_mpi } },
    { "allgather",      ONE,  EACH, ONE,  EACH, VERSUS_RANK_OF_BLOCK, allgather_tutti, { allgather_mpi } },
    { "broadcast",      NONE, ONE,  ONE,  NONE, VERSUS_ROOT,          broadcast_tutti, { broadcast_mpi } },
    { "alltoall",       EACH, EACH, EACH, EACH, VERSUS_RANK_OF_BLOCK, alltoall_tutti,  { alltoall_mpi } },
    { "reduce",         ONE,  NONE, ONE,  ONE,  VERSUS_SUM,           reduce_tutti,    { reduce_mpi } },
    { "gather",         ONE,  NONE, ONE,  EACH, VERSUS_RANK_OF_BLOCK, gather_tutti,    { gather_mpi } },
    { "scatter",        NONE, ONE,  EACH, ONE,  VERSUS_ROOT,          scatter_tutti,   { scatter_mpi } },
    { "ping-pong",      ONE,  ONE,  ONE,  ONE,  VERSUS_PARTNER,       ping_pong_tutti, { ping_pong_mpi } },
    { "sendrecv",       ONE,  ONE,  ONE,  ONE,  VERSUS_RANK_BEFORE,   sendrecv_tutti,  { sendrecv_mpi } },
    { "scan",           ONE,  ONE,  ONE,  ONE,  VERSUS_SUM_SO_FAR,    scan_tutti,      { scan_mpi } },
    { "reduce-scatterv", EACH, ONE, EACH, ONE,  VERSUS_SUM,           reduce_scatterv_tutti, { reduce_scatter_mpi } },
    { "allgatherv",     ONE,  EACH, ONE,  EACH, VERSUS_RANK_OF_BLOCK, allgatherv_tutti, { allgatherv_mpi } },
    { "alltoallv",      EACH, EACH, EACH, EACH, VERSUS_RANK_OF_BLOCK, alltoallv_tutti, { alltoallv_mpi } },
    { "gatherv",        ONE,  NONE, ONE,  EACH, VERSUS_RANK_OF_BLOCK, gatherv_tutti,   { gatherv_mpi } },
    { "scatterv",       NONE, ONE,  EACH, ONE,  VERSUS_ROOT,          scatterv_tutti,  { scatterv_mpi } },
    { "split",          NONE, NONE, NONE, NONE, VERSUS_ROOT,          split_tutti,     { split_mpi } },
    { "duplicate",      ONE,  ONE,  ONE,  ONE,  VERSUS_SUM,           duplicate_tutti, { duplicate_mpi } },
};
/* clang-format on */
