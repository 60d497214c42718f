/* uneven.h: the way from blocks that differ in length to an executor. The MPI layer takes it too. */
#ifndef TUTTI_API_UNEVEN_H
#define TUTTI_API_UNEVEN_H

#include "api/arguments.h"

/* One buffer's blocks, and what the header calls its arguments. */
struct tutti_blocks {
    enum {
        TUTTI_BLOCKS_COUNTED, /* with no displacements they lie end to end */
        TUTTI_BLOCKS_ONE,     /* of `count` elements, for `peer` or from it */
        TUTTI_BLOCKS_WRITTEN  /* the call's extents have them already, and they end after `count` elements */
    } form;
    const void *buffer;
    const char *buffer_name;
    size_t count;
    int peer;
    const size_t *counts, *displacements;
    const char *counts_name, *displacements_name;
};

/* uneven.c: only the two blocks for one peer may overlap, and only if they start together. Neither buffer is
 * empty. */
ncclResult_t tutti_uneven_check_overlap(const char *function, const struct tutti_call *call);

TUTTI_INLINE ncclResult_t tutti_uneven_take_blocks(struct tutti_arguments given, struct tutti_blocks side,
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
TUTTI_INLINE ncclResult_t tutti_uneven_take_side(struct tutti_arguments given, struct tutti_blocks side,
                                                 bool is_used, struct tutti_extent *extents,
                                                 const void **buffer, size_t *end)
{
    size_t bytes = 0;
    if (is_used && side.form == TUTTI_BLOCKS_WRITTEN) {
        TUTTI_TRY(tutti_check_elements(given.function, side.counts_name, side.count, given.datatype));
        bytes = side.count * tutti_type_bytes(given.datatype);
    } else if (is_used && side.form == TUTTI_BLOCKS_COUNTED) {
        TUTTI_TRY(tutti_uneven_take_blocks(given, side, extents, &bytes));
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

/* All ranks have the lengths of `listed`, so those go in the signature. `single` has this rank's own. */
static inline void tutti_uneven_sign_lengths(struct tutti_call *call, const struct tutti_extent *listed,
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

TUTTI_INLINE ncclResult_t tutti_uneven_build(struct tutti_arguments given, struct tutti_blocks send,
                                             struct tutti_blocks recv, struct tutti_extent *extents,
                                             struct tutti_call *call)
{
    struct tutti_shape shape = tutti_shape_of(given.kind);
    int rank = given.comm->team.rank, ranks = given.comm->team.size;
    bool is_listed = shape.form == TUTTI_FORM_LISTED, gathers = shape.sources == TUTTI_SIDE_EACH;
    TUTTI_TRY(tutti_begin_call(given, call));
    call->signature.count = 0;
    struct tutti_blocks *listed = gathers ? &recv : &send, *single = gathers ? &send : &recv;
    if (is_listed && listed->form == TUTTI_BLOCKS_COUNTED) {
        TUTTI_TRY(tutti_check_pointer(given.function, listed->counts_name, listed->counts));
        single->count = listed->counts[rank], single->peer = rank;
    }
    const void *recvbuff;
    size_t send_bytes, recv_bytes;
    TUTTI_TRY(tutti_uneven_take_side(given, send, tutti_send_blocks(shape, ranks, given.root, rank), extents,
                                     &call->send, &send_bytes));
    TUTTI_TRY(tutti_uneven_take_side(given, recv, tutti_recv_blocks(shape, ranks, given.root, rank),
                                     extents + ranks, &recvbuff, &recv_bytes));
    call->recv = (void *)recvbuff;
    call->extents = extents;
    if (call->send && call->recv && tutti_overlap(call->send, send_bytes, call->recv, recv_bytes))
        TUTTI_TRY(tutti_uneven_check_overlap(given.function, call));
    if (is_listed)
        tutti_uneven_sign_lengths(call, extents + (gathers ? ranks : 0), extents + (gathers ? 0 : ranks));
    return ncclSuccess;
}

/* `extents` has room for two for each rank. */
TUTTI_INLINE ncclResult_t tutti_uneven_issue(struct tutti_arguments given, struct tutti_blocks send,
                                             struct tutti_blocks recv, struct tutti_extent *extents)
{
    struct tutti_call call;
    TUTTI_TRY(tutti_enter(given));
    return tutti_hand_on(given, &call, tutti_uneven_build(given, send, recv, extents, &call));
}

#endif
