/* uneven.c: collectives whose blocks differ in length. */
#include "api/arguments.h"

/* One buffer's blocks, and what the header calls its arguments. */
struct side {
    const void *buffer;
    /* With no displacements the blocks lie end to end. */
    const size_t *counts, *displacements;
    const char *buffer_name, *counts_name, *displacements_name;
    /* Or the buffer has one block of `count` elements, which is for `peer` or from it. */
    size_t count;
    int peer;
};

#define BLOCKS(buffer, counts, displacements)                                 \
    (struct side)                                                             \
    {                                                                         \
        buffer, counts, displacements, #buffer, #counts, #displacements, 0, 0 \
    }
#define BLOCK(buffer, count, peer)                           \
    (struct side)                                            \
    {                                                        \
        buffer, NULL, NULL, #buffer, NULL, NULL, count, peer \
    }

TUTTI_INLINE ncclResult_t take_blocks(struct tutti_arguments given, struct side side,
                                      struct tutti_extent *extents, size_t *hull_bytes)
{
    size_t element_bytes = tutti_type_bytes(given.datatype), end = 0;
    TUTTI_TRY(tutti_check_pointer(given.function, side.counts_name, side.counts));
    if (!tutti_shape_reduces(tutti_shape_of(given.kind)))
        TUTTI_TRY(tutti_check_pointer(given.function, side.displacements_name, side.displacements));
    for (int peer = 0; peer < given.comm->team.size; peer++) {
        size_t count = side.counts[peer], first = !count               ? 0
                                                  : side.displacements ? side.displacements[peer]
                                                                       : end;
        if (TUTTI_UNLIKELY(count > TUTTI_LARGEST_COUNT || first > TUTTI_LARGEST_COUNT))
            return TUTTI_REFUSE(
                given.function, "%s[%d] is %zu and %s[%d] is %zu, but the limit is 2^48", side.counts_name,
                peer, count, side.displacements ? side.displacements_name : "the sum before ", peer, first);
        extents[peer] = (struct tutti_extent){ first * element_bytes, count * element_bytes };
        end = tutti_max(end, first + count);
    }
    *hull_bytes = end * element_bytes;
    return ncclSuccess;
}

/* Gives the buffer, or NULL if it has nothing in it, and where its last block ends. */
TUTTI_INLINE ncclResult_t take_side(struct tutti_arguments given, struct side side, bool is_used,
                                    struct tutti_extent *extents, const void **buffer, size_t *end)
{
    size_t bytes = 0;
    if (is_used && side.counts_name) {
        TUTTI_TRY(take_blocks(given, side, extents, &bytes));
    } else {
        bytes = is_used ? side.count * tutti_type_bytes(given.datatype) : 0;
        /* In one pass, since loads stall on what memset() has just stored. */
        for (int peer = 0, ranks = given.comm->team.size; peer < ranks; peer++)
            extents[peer] = (struct tutti_extent){ 0, peer == side.peer ? bytes : 0 };
    }
    *end = bytes;
    *buffer = bytes ? side.buffer : NULL;
    bool reduces = tutti_shape_reduces(tutti_shape_of(given.kind));
    return bytes ? tutti_check_buffer(given.function, side.buffer_name, side.buffer,
                                      reduces ? tutti_type_facts(given.datatype).alignment : 1)
                 : ncclSuccess;
}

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

/* The peers for which a side may have a block. */
TUTTI_INLINE int first_peer(struct side side)
{
    return side.counts_name ? 0 : side.peer;
}

TUTTI_INLINE int end_peer(struct side side, int ranks)
{
    return side.counts_name ? ranks : side.peer + 1;
}

/* Only the two blocks for one peer may overlap, and only if they start together. Neither side is empty. */
TUTTI_INLINE ncclResult_t check_overlap(const char *function, const struct tutti_call *call, struct side send,
                                        struct side recv, int ranks)
{
    const struct tutti_extent *sent = call->extents, *received = sent + ranks;
    if (send.counts_name && recv.counts_name && is_plainly_sound(call, ranks))
        return ncclSuccess;
    for (int to = first_peer(send); to < end_peer(send, ranks); to++)
        for (int from = first_peer(recv); from < end_peer(recv, ranks); from++)
            if (blocks_overlap(call, sent[to], received[from]) &&
                (to != from || (uintptr_t)call->send + sent[to].offset_bytes !=
                                   (uintptr_t)call->recv + received[from].offset_bytes))
                return TUTTI_REFUSE(
                    function, "block %d of sendbuff and block %d of recvbuff overlap, but not as in place",
                    to, from);
    return ncclSuccess;
}

/* All ranks have the lengths of `listed`, so those go in the signature. `single` has this rank's own. */
static void sign_lengths(struct tutti_call *call, const struct tutti_extent *listed,
                         struct tutti_extent *single)
{
    uint64_t digest = 0;
    size_t longest_bytes = 0;
    for (int peer = 0; peer < call->team->size; peer++) {
        digest = tutti_listed_digest(digest, listed[peer].bytes);
        longest_bytes = tutti_max(longest_bytes, listed[peer].bytes);
        single[peer] = single[call->team->rank];
    }
    call->signature.root = (int32_t)(digest >> 32);
    call->signature.count = longest_bytes >> __builtin_ctzl(tutti_type_bytes(call->signature.type));
}

TUTTI_INLINE ncclResult_t build(struct tutti_arguments given, struct side send, struct side recv,
                                struct tutti_extent *extents, struct tutti_call *call)
{
    struct tutti_shape shape = tutti_shape_of(given.kind);
    int rank = given.comm->team.rank, ranks = given.comm->team.size;
    bool is_listed = shape.form == TUTTI_FORM_LISTED, gathers = shape.sources == TUTTI_SIDE_EACH;
    TUTTI_TRY(tutti_begin_call(given, call));
    call->signature.count = 0;
    if (is_listed) {
        struct side *listed = gathers ? &recv : &send, *single = gathers ? &send : &recv;
        TUTTI_TRY(tutti_check_pointer(given.function, listed->counts_name, listed->counts));
        single->count = listed->counts[rank], single->peer = rank;
    }
    const void *recvbuff;
    size_t send_bytes, recv_bytes;
    TUTTI_TRY(take_side(given, send, tutti_send_blocks(shape, ranks, given.root, rank), extents, &call->send,
                        &send_bytes));
    TUTTI_TRY(take_side(given, recv, tutti_recv_blocks(shape, ranks, given.root, rank), extents + ranks,
                        &recvbuff, &recv_bytes));
    call->recv = (void *)recvbuff;
    call->extents = extents;
    if (call->send && call->recv && tutti_overlap(call->send, send_bytes, call->recv, recv_bytes))
        TUTTI_TRY(check_overlap(given.function, call, send, recv, ranks));
    if (is_listed)
        sign_lengths(call, extents + (gathers ? ranks : 0), extents + (gathers ? 0 : ranks));
    return ncclSuccess;
}

TUTTI_INLINE ncclResult_t issue(struct tutti_arguments given, struct side send, struct side recv)
{
    struct tutti_extent extents[2 * TUTTI_MAX_RANKS];
    struct tutti_call call;
    TUTTI_TRY(tutti_enter(given));
    return tutti_hand_on(given, &call, build(given, send, recv, extents, &call));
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
