/* uneven.c: collectives whose blocks differ in length. */
#include "api/uneven.h"

static bool blocks_overlap(const struct tutti_call *call, struct tutti_extent sent,
                           struct tutti_extent received)
{
    return sent.bytes && received.bytes &&
           tutti_overlap((const char *)call->send + sent.offset_bytes, sent.bytes,
                         (const char *)call->recv + received.offset_bytes, received.bytes);
}

/* Of blocks that are not all empty. */
static struct tutti_extent hull_of(const struct tutti_extent *extents, int ranks)
{
    size_t start = SIZE_MAX, end = 0;
    for (const struct tutti_extent *extent = extents; extent < extents + ranks; extent++) {
        start = extent->bytes ? tutti_min(start, extent->offset_bytes) : start;
        end = tutti_max(end, extent->offset_bytes + extent->bytes);
    }
    return (struct tutti_extent){ start, end - start };
}

/* Spares an all-to-all a look at every pair, if its two sides lie wholly apart or are the same. */
static bool is_plainly_sound(const struct tutti_call *call, int ranks)
{
    const struct tutti_extent *sent = call->extents, *received = sent + ranks;
    return !blocks_overlap(call, hull_of(sent, ranks), hull_of(received, ranks)) ||
           (call->send == call->recv && memcmp(sent, received, (size_t)ranks * sizeof *sent) == 0);
}

ncclResult_t tutti_uneven_check_overlap(const char *function, const struct tutti_call *call)
{
    struct tutti_shape shape = tutti_shape_of(call->signature.kind);
    int ranks = call->team->size;
    bool sends_many = shape.dests == TUTTI_SIDE_EACH, receives_many = shape.sources == TUTTI_SIDE_EACH;
    /* A buffer's only block is for this rank itself, since both buffers have something. */
    int first_to = sends_many ? 0 : call->team->rank, first_from = receives_many ? 0 : call->team->rank;
    const struct tutti_extent *sent = call->extents, *received = sent + ranks;
    if (sends_many && receives_many && is_plainly_sound(call, ranks))
        return ncclSuccess;
    for (int to = first_to; to < (sends_many ? ranks : first_to + 1); to++)
        for (int from = first_from; from < (receives_many ? ranks : first_from + 1); from++)
            if (blocks_overlap(call, sent[to], received[from]) &&
                (to != from || (uintptr_t)call->send + sent[to].offset_bytes !=
                                   (uintptr_t)call->recv + received[from].offset_bytes))
                return TUTTI_REFUSE(
                    function, "block %d of sendbuff and block %d of recvbuff overlap, but not as in place",
                    to, from);
    return ncclSuccess;
}

#define BLOCKS(buffer, counts_of, displacements_of)                                           \
    (struct tutti_blocks)                                                                     \
    {                                                                                         \
        TUTTI_BLOCKS_COUNTED, buffer, #buffer, 0, 0, counts_of, displacements_of, #counts_of, \
            #displacements_of                                                                 \
    }
#define BLOCK(buffer, elements, rank)                                          \
    (struct tutti_blocks)                                                      \
    {                                                                          \
        TUTTI_BLOCKS_ONE, buffer, #buffer, .count = (elements), .peer = (rank) \
    }

TUTTI_INLINE ncclResult_t issue(struct tutti_arguments given, struct tutti_blocks send,
                                struct tutti_blocks recv)
{
    struct tutti_extent extents[2 * TUTTI_MAX_RANKS];
    return tutti_uneven_issue(given, send, recv, extents);
}

#define UNEVEN(which, send, recv, ...)                                                                   \
    issue((struct tutti_arguments){ __func__, .kind = TUTTI_##which, .datatype = datatype, .comm = comm, \
                                    .stream = stream, __VA_ARGS__ },                                     \
          send, recv)

ncclResult_t ncclAlltoAllv(const void *sendbuff, const size_t sendcounts[], const size_t sdispls[],
                           void *recvbuff, const size_t recvcounts[], const size_t rdispls[],
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream)
{
    return UNEVEN(ALL_TO_ALL_V, BLOCKS(sendbuff, sendcounts, sdispls),
                  BLOCKS(recvbuff, recvcounts, rdispls), );
}

__attribute__((alias("ncclAlltoAllv"))) __typeof__(ncclAlltoAllv) ncclAllToAllv;

ncclResult_t tutti_gather_v(const void *sendbuff, size_t sendcount, void *recvbuff, const size_t recvcounts[],
                            const size_t rdispls[], ncclDataType_t datatype, int root, ncclComm_t comm,
                            cudaStream_t stream)
{
    return UNEVEN(GATHER_V, BLOCK(sendbuff, sendcount, root), BLOCKS(recvbuff, recvcounts, rdispls),
                  .root = root, .count = sendcount, .count_name = "sendcount");
}

ncclResult_t tutti_scatter_v(const void *sendbuff, const size_t sendcounts[], const size_t sdispls[],
                             void *recvbuff, size_t recvcount, ncclDataType_t datatype, int root,
                             ncclComm_t comm, cudaStream_t stream)
{
    return UNEVEN(SCATTER_V, BLOCKS(sendbuff, sendcounts, sdispls), BLOCK(recvbuff, recvcount, root),
                  .root = root, .count = recvcount, .count_name = "recvcount");
}

ncclResult_t tutti_all_gather_v(const void *sendbuff, void *recvbuff, const size_t recvcounts[],
                                const size_t rdispls[], ncclDataType_t datatype, ncclComm_t comm,
                                cudaStream_t stream)
{
    return UNEVEN(ALL_GATHER_V, BLOCK(sendbuff, 0, 0), BLOCKS(recvbuff, recvcounts, rdispls), );
}

ncclResult_t tutti_reduce_scatter_v(const void *sendbuff, void *recvbuff, const size_t recvcounts[],
                                    ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                                    cudaStream_t stream)
{
    return UNEVEN(REDUCE_SCATTER_V, BLOCKS(sendbuff, recvcounts, NULL), BLOCK(recvbuff, 0, 0), .op = op);
}
