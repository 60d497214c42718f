/* request.h: a one-sided call on a stream, as a host thread or a thread block carries it out. Compiles as C
 * and as CUDA device code. */
#ifndef TUTTI_RMA_REQUEST_H
#define TUTTI_RMA_REQUEST_H

#include <tutti_device.h>

struct tutti_rma_call {
    struct tutti_dev_comm comm;
    struct tutti_gin_request request;
    /* ncclWaitSignal's: what earlier waits have taken of the word. This one takes `value` more. */
    uint64_t *consumed;
};

/* Refuses what it can tell beforehand. */
TUTTI_GIN_FN ncclResult_t tutti_request_check(struct tutti_gin gin, const struct tutti_gin_request *request)
{
    char *unused;
    bool is_atomic = request->kind == TUTTI_REQUEST_ATOMIC,
         signals = request->kind == TUTTI_REQUEST_PUT && tutti_signal_is_given(request->signal);
    if (request->kind == TUTTI_REQUEST_WAIT)
        return tutti_gin_locate(gin, gin.comm->rank, request->window, request->offset, 8, 8, &unused);
    if (request->kind == TUTTI_REQUEST_BARRIER && request->value >= (uint64_t)gin.comm->needs.barriers)
        return tutti_gin_refuse(gin, TUTTI_GIN_BAD_ID, 0, NULL, 0, 0);
    if (request->kind == TUTTI_REQUEST_BARRIER)
        return tutti_gin_locate(gin, gin.comm->rank, gin.comm->window, 0, 0, 1, &unused);
    if (is_atomic && !tutti_word_takes(request->bytes, request->op))
        return tutti_gin_refuse(gin, TUTTI_GIN_BAD_SIZE, request->peer, request->window, request->offset,
                                request->bytes);
    if (request->kind <= TUTTI_REQUEST_ATOMIC && (request->bytes || !signals))
        TUTTI_GIN_TRY(tutti_gin_locate(gin, request->peer, request->window, request->offset, request->bytes,
                                       is_atomic ? request->bytes : 1, &unused));
    return signals ? tutti_gin_locate_signal(gin, request->peer, request->signal, &unused) : ncclSuccess;
}

TUTTI_GIN_FN const uint64_t *tutti_request_word(const struct tutti_rma_call *call)
{
    return (const uint64_t *)(tutti_gin_place_of(&call->comm, call->comm.rank, call->request.window)->base +
                              call->request.offset);
}

TUTTI_GIN_FN ncclResult_t tutti_request_wait(struct tutti_gin gin, const struct tutti_rma_call *call)
{
    const struct tutti_gin_request *request = &call->request;
    TUTTI_GIN_TRY(tutti_request_check(gin, request));
    uint64_t value = request->value;
    if (call->consumed)
        value += tutti_scope_share(
            gin.scope,
            tutti_scope_lane(gin.scope) ? 0 : tutti_word_change(call->consumed, 8, TUTTI_GIN_ADD, value, 0));
    return tutti_gin_wait_until(gin, tutti_request_word(call), request->comparison, value, request->peer,
                                NULL);
}

TUTTI_GIN_FN ncclResult_t tutti_request_atomic(struct tutti_gin gin, const struct tutti_gin_request *request)
{
    uint64_t old;
    TUTTI_GIN_TRY(tutti_gin_atomic(gin, request->peer, request->window, request->offset, request->bytes,
                                   request->op, request->value, request->compared,
                                   request->local ? &old : NULL));
    if (request->local && tutti_scope_lane(gin.scope) == 0)
        tutti_scope_copy(TUTTI_THREAD, request->local, &old, request->bytes);
    return ncclSuccess;
}

TUTTI_GIN_FN ncclResult_t tutti_request_perform(const struct tutti_rma_call *call, enum tutti_scope scope)
{
    const struct tutti_gin_request *request = &call->request;
    struct tutti_gin gin = tutti_gin_open(&call->comm, 0, scope);
    switch (request->kind) {
    case TUTTI_REQUEST_PUT:
        return tutti_gin_put(gin, request->peer, request->window, request->offset, request->local,
                             request->bytes, request->signal, TUTTI_NO_COUNTER);
    case TUTTI_REQUEST_GET:
        TUTTI_GIN_TRY(tutti_gin_get(gin, request->peer, request->window, request->offset, request->local,
                                    request->bytes));
        return tutti_gin_flush(gin);
    case TUTTI_REQUEST_ATOMIC:
        return tutti_request_atomic(gin, request);
    case TUTTI_REQUEST_WAIT:
        return tutti_request_wait(gin, call);
    case TUTTI_REQUEST_QUIET:
        tutti_gin_progress(gin);
        return tutti_gin_quiet(gin);
    default:
        TUTTI_GIN_TRY(tutti_request_check(gin, request));
        return tutti_gin_barrier(gin, (int)request->value);
    }
}

#endif
