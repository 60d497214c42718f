/* arguments.h: the way from an operation's arguments to an executor. */
#ifndef TUTTI_API_ARGUMENTS_H
#define TUTTI_API_ARGUMENTS_H

#include "api/check.h"
#include "exec/host/executor.h"

/* Far beyond any memory, and small enough that no size computed from it overflows. */
#define TUTTI_LARGEST_COUNT ((size_t)1 << 48)

/* A call as the program made it. The checks are inlined into each entry point, where most of them vanish. */
struct tutti_arguments {
    const char *function, *count_name, *only_buffer_name;
    enum tutti_kind kind;
    const void *sendbuff, *acc;
    void *recvbuff;
    size_t count;
    ncclDataType_t datatype;
    ncclRedOp_t op;
    int root;
    ncclComm_t comm;
    cudaStream_t stream;
};

/* ---- arguments.c: what is rare ---- */

ncclResult_t tutti_take_made_operator(const char *function, ncclComm_t comm, ncclRedOp_t op,
                                      struct tutti_call *call);
ncclResult_t tutti_check_stream(const char *function, ncclComm_t comm, cudaStream_t stream);
/* For a call that may be logged, marked, recorded or profiled. */
ncclResult_t tutti_hand_on_watched(ncclComm_t comm, struct tutti_call *call, enum tutti_subsystem subsystem);
__attribute__((cold)) ncclResult_t tutti_hand_on_refusal(ncclComm_t comm, enum tutti_kind kind,
                                                         cudaStream_t stream, ncclResult_t result);

/* ---- An entry point enters, builds its call and hands that on ---- */

TUTTI_INLINE ncclResult_t tutti_check_elements(const char *function, const char *count_name, size_t count,
                                               ncclDataType_t datatype)
{
    TUTTI_TRY(tutti_check_type(function, datatype));
    if (TUTTI_UNLIKELY(count > TUTTI_LARGEST_COUNT))
        return TUTTI_REFUSE(function, "%s is %zu, above the limit of 2^48", count_name, count);
    return ncclSuccess;
}

/* Checks what every kind has, and starts the call. */
TUTTI_INLINE ncclResult_t tutti_begin_call(struct tutti_arguments given, struct tutti_call *call)
{
    TUTTI_TRY(tutti_check_elements(given.function, given.count_name, given.count, given.datatype));
    if (given.stream)
        TUTTI_TRY(tutti_check_stream(given.function, given.comm, given.stream));
    tutti_call_init(
        call, (struct tutti_signature){ given.count, given.root, given.kind, (uint8_t)given.datatype, 0 });
    call->team = &given.comm->team;
    call->host = given.comm->host;
    call->cuda = given.comm->cuda;
    call->stream = given.stream;
    if (!tutti_kind_is_collective(given.kind))
        return ncclSuccess;
    struct tutti_shape shape = tutti_shape_of(given.kind);
    if (tutti_shape_reduces(shape)) {
        call->signature.op = tutti_op_of(given.op);
        TUTTI_TRY(TUTTI_UNLIKELY(call->signature.op == TUTTI_OP_PREMULSUM)
                      ? tutti_take_made_operator(given.function, given.comm, given.op, call)
                      : tutti_check_operator(given.function, given.datatype, call->signature.op));
    }
    return tutti_shape_has_root(shape)
               ? tutti_check_range(given.function, "root", given.root, 0, given.comm->team.size - 1)
               : ncclSuccess;
}

TUTTI_INLINE ncclResult_t tutti_enter(struct tutti_arguments given)
{
    if (TUTTI_UNLIKELY(!given.comm))
        return tutti_group_remember(tutti_check_pointer(given.function, "comm", given.comm));
    ncclResult_t entered = tutti_comm_enter(given.function, given.comm);
    if (TUTTI_UNLIKELY(entered != ncclSuccess))
        return tutti_group_remember_broken(entered);
    atomic_store_explicit(&given.comm->team.caller, tutti_group_thread(), memory_order_relaxed);
    return ncclSuccess;
}

TUTTI_INLINE bool tutti_needs_no_group(const struct tutti_call *call, enum tutti_kind kind)
{
    return !tutti_group_depth && call->host &&
           (tutti_kind_is_collective(kind) || call->signature.root != call->team->rank);
}

/* Whether it is also done on return. */
TUTTI_INLINE bool tutti_runs_at_once(const struct tutti_call *call, enum tutti_kind kind)
{
    return tutti_needs_no_group(call, kind) && !call->stream;
}

/* Exits the communicator. */
TUTTI_INLINE ncclResult_t tutti_dispatch(ncclComm_t comm, const struct tutti_call *call, enum tutti_kind kind)
{
    if (TUTTI_UNLIKELY(!tutti_needs_no_group(call, kind)))
        return tutti_group_add_call(comm, call);
    ncclResult_t result = TUTTI_UNLIKELY(call->stream) ? tutti_host_queue(call, 1) : tutti_host_run(call);
    tutti_comm_exit(comm);
    return result;
}

/* Exits the communicator. `checked` is the outcome of building the call. */
TUTTI_INLINE ncclResult_t tutti_hand_on(struct tutti_arguments given, struct tutti_call *call,
                                        ncclResult_t checked)
{
    if (TUTTI_UNLIKELY(checked != ncclSuccess))
        return tutti_hand_on_refusal(given.comm, given.kind, given.stream, checked);
    bool collective = tutti_kind_is_collective(given.kind);
    enum tutti_subsystem subsystem = collective ? TUTTI_SUBSYS_COLL : TUTTI_SUBSYS_P2P;
    if (!collective)
        call->signature.op = tutti_team_note_transfer(call->team, call->signature);
    if (TUTTI_UNLIKELY(tutti_info_enabled(subsystem | TUTTI_SUBSYS_RANGES | TUTTI_SUBSYS_OBSERVERS)))
        return tutti_hand_on_watched(given.comm, call, subsystem);
    return tutti_dispatch(given.comm, call, given.kind);
}

/* `alignment` is a power of two. */
TUTTI_INLINE ncclResult_t tutti_check_buffer(const char *function, const char *name, const void *buffer,
                                             size_t alignment)
{
    TUTTI_TRY(tutti_check_pointer(function, name, buffer));
    if (TUTTI_UNLIKELY((uintptr_t)buffer & (alignment - 1)))
        return TUTTI_REFUSE(function, "%s %p is not aligned to %zu bytes, as its elements need", name, buffer,
                            alignment);
    return ncclSuccess;
}

#endif
