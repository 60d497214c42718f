/* Each operation as Tutti and as MPI spell it, and what its result must be. */
#include "versus.h"

#include <string.h>
#include <tutti.h>

#include "cli/args.h"

static MPI_Request request;

#define PICK(name) (c->is_layered ? MPI_##name : PMPI_##name)
#define CALL(name, non_blocking_name, ...)                                                           \
    (c->is_non_blocking                                                                              \
         ? PICK(non_blocking_name)(__VA_ARGS__, &request) || PICK(Wait)(&request, MPI_STATUS_IGNORE) \
         : PICK(name)(__VA_ARGS__))

static int allreduce_tutti(const struct versus_call *c)
{
    return ncclAllReduce(c->send, c->receive, c->count, ncclFloat, ncclSum, c->comm, NULL);
}

static int allreduce_mpi(const struct versus_call *c)
{
    return CALL(Allreduce, Iallreduce, c->send, c->receive, c->count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static int reduce_scatter_tutti(const struct versus_call *c)
{
    return ncclReduceScatter(c->send, c->receive, c->count, ncclFloat, ncclSum, c->comm, NULL);
}

static int reduce_scatter_block_mpi(const struct versus_call *c)
{
    return CALL(Reduce_scatter_block, Ireduce_scatter_block, c->send, c->receive, c->count, MPI_FLOAT,
                MPI_SUM, MPI_COMM_WORLD);
}

static int reduce_scatter_mpi(const struct versus_call *c)
{
    return CALL(Reduce_scatter, Ireduce_scatter, c->send, c->receive, c->plain_counts, MPI_FLOAT, MPI_SUM,
                MPI_COMM_WORLD);
}

static int allgather_tutti(const struct versus_call *c)
{
    return ncclAllGather(c->send, c->receive, c->count, ncclFloat, c->comm, NULL);
}

static int allgather_mpi(const struct versus_call *c)
{
    return CALL(Allgather, Iallgather, c->send, c->typed_count, c->type, c->receive, c->typed_count, c->type,
                MPI_COMM_WORLD);
}

static int broadcast_tutti(const struct versus_call *c)
{
    return ncclBcast(c->rank == 0 ? c->send : c->receive, c->count, ncclFloat, 0, c->comm, NULL);
}

static int broadcast_mpi(const struct versus_call *c)
{
    return CALL(Bcast, Ibcast, c->rank == 0 ? c->send : c->receive, c->typed_count, c->type, 0,
                MPI_COMM_WORLD);
}

static int alltoall_tutti(const struct versus_call *c)
{
    return ncclAlltoAll(c->send, c->receive, c->count, ncclFloat, c->comm, NULL);
}

static int alltoall_mpi(const struct versus_call *c)
{
    return CALL(Alltoall, Ialltoall, c->send, c->typed_count, c->type, c->receive, c->typed_count, c->type,
                MPI_COMM_WORLD);
}

static int reduce_tutti(const struct versus_call *c)
{
    return ncclReduce(c->send, c->receive, c->count, ncclFloat, ncclSum, 0, c->comm, NULL);
}

static int reduce_mpi(const struct versus_call *c)
{
    return CALL(Reduce, Ireduce, c->send, c->receive, c->count, MPI_FLOAT, MPI_SUM, 0, MPI_COMM_WORLD);
}

static int gather_tutti(const struct versus_call *c)
{
    return ncclGather(c->send, c->receive, c->count, ncclFloat, 0, c->comm, NULL);
}

static int gather_mpi(const struct versus_call *c)
{
    return CALL(Gather, Igather, c->send, c->typed_count, c->type, c->receive, c->typed_count, c->type, 0,
                MPI_COMM_WORLD);
}

static int scatter_tutti(const struct versus_call *c)
{
    return ncclScatter(c->send, c->receive, c->count, ncclFloat, 0, c->comm, NULL);
}

static int scatter_mpi(const struct versus_call *c)
{
    return CALL(Scatter, Iscatter, c->send, c->typed_count, c->type, c->receive, c->typed_count, c->type, 0,
                MPI_COMM_WORLD);
}

static int scan_tutti(const struct versus_call *c)
{
    return tutti_scan(c->send, c->receive, c->count, ncclFloat, ncclSum, c->comm, NULL);
}

static int scan_mpi(const struct versus_call *c)
{
    return CALL(Scan, Iscan, c->send, c->receive, c->count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static int reduce_scatterv_tutti(const struct versus_call *c)
{
    return tutti_reduce_scatter_v(c->send, c->receive, c->tutti_counts, ncclFloat, ncclSum, c->comm, NULL);
}

static int allgatherv_tutti(const struct versus_call *c)
{
    return tutti_all_gather_v(c->send, c->receive, c->tutti_counts, c->tutti_places, ncclFloat, c->comm,
                              NULL);
}

static int allgatherv_mpi(const struct versus_call *c)
{
    return CALL(Allgatherv, Iallgatherv, c->send, c->typed_count, c->type, c->receive, c->counts, c->places,
                c->type, MPI_COMM_WORLD);
}

static int alltoallv_tutti(const struct versus_call *c)
{
    return ncclAlltoAllv(c->send, c->tutti_counts, c->tutti_places, c->receive, c->tutti_counts,
                         c->tutti_places, ncclFloat, c->comm, NULL);
}

static int alltoallv_mpi(const struct versus_call *c)
{
    return CALL(Alltoallv, Ialltoallv, c->send, c->counts, c->places, c->type, c->receive, c->counts,
                c->places, c->type, MPI_COMM_WORLD);
}

static int gatherv_tutti(const struct versus_call *c)
{
    return tutti_gather_v(c->send, c->count, c->receive, c->tutti_counts, c->tutti_places, ncclFloat, 0,
                          c->comm, NULL);
}

static int gatherv_mpi(const struct versus_call *c)
{
    return CALL(Gatherv, Igatherv, c->send, c->typed_count, c->type, c->receive, c->counts, c->places,
                c->type, 0, MPI_COMM_WORLD);
}

static int scatterv_tutti(const struct versus_call *c)
{
    return tutti_scatter_v(c->send, c->tutti_counts, c->tutti_places, c->receive, c->count, ncclFloat, 0,
                           c->comm, NULL);
}

static int scatterv_mpi(const struct versus_call *c)
{
    return CALL(Scatterv, Iscatterv, c->send, c->counts, c->places, c->type, c->receive, c->typed_count,
                c->type, 0, MPI_COMM_WORLD);
}

/* Ranks play ping-pong in pairs, all pairs at once. The even rank serves. */
static int partner(const struct versus_call *c)
{
    return c->rank ^ 1;
}

TUTTI_INLINE int round_trip(const struct versus_call *c, versus_function *send, versus_function *receive)
{
    if (partner(c) == c->ranks)
        return 0;
    return c->rank % 2 == 0 ? send(c) || receive(c) : receive(c) || send(c);
}

static int send_tutti(const struct versus_call *c)
{
    return ncclSend(c->send, c->count, ncclFloat, partner(c), c->comm, NULL);
}

static int receive_tutti(const struct versus_call *c)
{
    return ncclRecv(c->receive, c->count, ncclFloat, partner(c), c->comm, NULL);
}

static int send_mpi(const struct versus_call *c)
{
    return MPI_Send(c->send, c->count, MPI_FLOAT, partner(c), 0, MPI_COMM_WORLD);
}

static int receive_mpi(const struct versus_call *c)
{
    return MPI_Recv(c->receive, c->count, MPI_FLOAT, partner(c), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static int ping_pong_tutti(const struct versus_call *c)
{
    return round_trip(c, send_tutti, receive_tutti);
}

static int ping_pong_mpi(const struct versus_call *c)
{
    return round_trip(c, send_mpi, receive_mpi);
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
    { "scan",           ONE,  ONE,  ONE,  ONE,  VERSUS_SUM_SO_FAR,    scan_tutti,      { scan_mpi } },
    { "reduce-scatterv", EACH, ONE, EACH, ONE,  VERSUS_SUM,           reduce_scatterv_tutti, { reduce_scatter_mpi } },
    { "allgatherv",     ONE,  EACH, ONE,  EACH, VERSUS_RANK_OF_BLOCK, allgatherv_tutti, { allgatherv_mpi } },
    { "alltoallv",      EACH, EACH, EACH, EACH, VERSUS_RANK_OF_BLOCK, alltoallv_tutti, { alltoallv_mpi } },
    { "gatherv",        ONE,  NONE, ONE,  EACH, VERSUS_RANK_OF_BLOCK, gatherv_tutti,   { gatherv_mpi } },
    { "scatterv",       NONE, ONE,  EACH, ONE,  VERSUS_ROOT,          scatterv_tutti,  { scatterv_mpi } },
};
/* clang-format on */

static size_t block_count(enum versus_blocks blocks, int ranks)
{
    return blocks == EACH ? (size_t)ranks : blocks == ONE;
}

size_t versus_call_size(struct versus_call *call, const struct versus_operation *operation, size_t bytes)
{
    size_t blocks = operation->root_send == EACH || operation->root_receive == EACH ? call->ranks : 1;
    size_t count = tutti_max(bytes / sizeof(float) / blocks, 1);
    bool root = call->rank == 0;

    call->count = (int)count;
    call->send_count = count * block_count(root ? operation->root_send : operation->send, call->ranks);
    call->receive_count =
        count * block_count(root ? operation->root_receive : operation->receive, call->ranks);
    if (operation->origin == VERSUS_PARTNER && partner(call) == call->ranks)
        call->send_count = call->receive_count = 0;
    return count * blocks * sizeof(float);
}

/* Rank r's input is this plus r: integers small enough that sums are exact in any order. */
static int pattern(size_t index)
{
    return (int)((uint32_t)index * 2654435761U >> 20) + 1;
}

static size_t count_wrong_in_block(const struct versus_call *call, const struct versus_operation *operation,
                                   int block)
{
    const int source[] = { [VERSUS_SUM] = call->ranks * (call->ranks - 1) / 2,
                           [VERSUS_ROOT] = 0,
                           [VERSUS_RANK_OF_BLOCK] = block,
                           [VERSUS_PARTNER] = partner(call),
                           [VERSUS_SUM_SO_FAR] = call->rank * (call->rank + 1) / 2 };
    int rank_sum = source[operation->origin];
    int terms = operation->origin == VERSUS_SUM          ? call->ranks
                : operation->origin == VERSUS_SUM_SO_FAR ? call->rank + 1
                                                         : 1;
    size_t count = call->count;
    size_t first = operation->root_send == EACH ? count * call->rank : 0;
    const float *result = call->receive + count * block;

    size_t wrong = 0;
    for (size_t i = 0; i < count; i++)
        wrong += result[i] != (float)(terms * pattern(first + i) + rank_sum);
    return wrong;
}

size_t versus_call_check(const struct versus_call *call, const struct versus_operation *operation,
                         versus_function *function)
{
    for (size_t i = 0; i < call->send_count; i++)
        call->send[i] = (float)(pattern(i) + call->rank);
    memset(call->receive, 0, call->receive_count * sizeof(float));
    if (function(call))
        tutti_die("%s failed: %s", operation->name, ncclGetLastError(NULL));

    size_t wrong = 0;
    for (size_t block = 0; block < call->receive_count / call->count; block++)
        wrong += count_wrong_in_block(call, operation, (int)block);
    return wrong;
}
