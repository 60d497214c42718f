/* tutti_device.h: puts, gets, atomics and signals on windows, for CUDA kernels and for host ranks alike.
 * docs/one-sided.md explains them. In C and C++ they are ordinary functions; under nvcc, kernels can call
 * them too.
 *
 * Any number of threads may call at once. All threads of a call's scope make it together, with the same
 * arguments, and get the same result. On the host, ncclGetLastError() explains a failure. In a kernel it also
 * fails the communicator. */
#ifndef TUTTI_DEVICE_H
#define TUTTI_DEVICE_H

#include "tutti/device_proxy.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- On the host. tutti/device_types.h has the types ---- */

/* Collective, with the same needs on all ranks. It can be grouped. Signals and counters start at 0. */
#define tutti_dev_comm_create(comm, needs, dev_comm) \
    tutti_dev_comm_create_for(TUTTI_DEVICE_ABI, comm, needs, dev_comm)
ncclResult_t tutti_dev_comm_create_for(int abi, ncclComm_t comm, const struct tutti_dev_needs *needs,
                                       struct tutti_dev_comm *dev_comm);
/* Local. It is due even if the communicator has been destroyed, once no thread or kernel of the program's
 * uses it. It waits for the rank's queued calls. */
ncclResult_t tutti_dev_comm_destroy(struct tutti_dev_comm *dev_comm);

/* Carries out a request in a stream's order, on a host rank or a GPU rank, and outside any group. `local` may
 * be memory of any kind. */
ncclResult_t tutti_gin_enqueue(const struct tutti_dev_comm *dev_comm, const struct tutti_gin_request *request,
                               cudaStream_t stream);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

/* ---- Contexts ---- */

/* Contexts have signals and counters of their own. `dev_comm` has to outlive the result. */
TUTTI_GIN_FN struct tutti_gin tutti_gin_open(const struct tutti_dev_comm *dev_comm, int context,
                                             enum tutti_scope scope)
{
    struct tutti_gin gin = { dev_comm, context, scope };
    return gin;
}

/* Where loads and stores reach a peer's window, or NULL if they don't, or if the place is not in the window.
 */
TUTTI_GIN_FN void *tutti_gin_pointer(const struct tutti_dev_comm *dev_comm, int peer, ncclWindow_t window,
                                     size_t offset)
{
    struct tutti_gin_finding found = tutti_gin_judge(dev_comm, peer, window, offset, 0);
    return found.verdict == TUTTI_GIN_SOUND && found.base ? found.base + offset : NULL;
}

/* ---- What a put can do once its data has landed ---- */

/* Changes the 64-bit word at that place in the peer's window. `op` is TUTTI_GIN_ADD or TUTTI_GIN_SET. */
TUTTI_GIN_FN struct tutti_signal tutti_signal_at(ncclWindow_t window, size_t offset, enum tutti_gin_op op,
                                                 uint64_t value)
{
    struct tutti_signal signal = { window, offset, value, op };
    return signal;
}

TUTTI_GIN_FN struct tutti_signal tutti_signal_none(void)
{
    return tutti_signal_at(NULL, 0, TUTTI_GIN_FETCH, 0);
}

/* Adds to the peer's signal of this context. */
TUTTI_GIN_FN struct tutti_signal tutti_signal_add(struct tutti_gin gin, int id, uint64_t value)
{
    return tutti_signal_at(gin.comm->window, tutti_gin_word_offset(gin, id, 0, gin.comm->needs.signals),
                           TUTTI_GIN_ADD, value);
}

#define TUTTI_NO_COUNTER (-1)

/* ---- Moving data ---- */

/* Once the peer sees the signal, it sees this put, and the scope's earlier puts and atomics to it.
 * The local `counter` goes up by 1 when `from` may be reused. */
TUTTI_GIN_FN ncclResult_t tutti_gin_put(struct tutti_gin gin, int peer, ncclWindow_t window, size_t offset,
                                        const void *from, size_t bytes, struct tutti_signal signal,
                                        int counter)
{
    char *to = NULL, *word = NULL;
    uint64_t *count = NULL;
    bool signals = tutti_signal_is_given(signal), has_place = bytes || !signals;
    if (has_place)
        TUTTI_GIN_TRY(tutti_gin_locate(gin, peer, window, offset, bytes, 1, &to));
    if (signals)
        TUTTI_GIN_TRY(tutti_gin_locate_signal(gin, peer, signal, &word));
    if (counter != TUTTI_NO_COUNTER)
        TUTTI_GIN_TRY(tutti_gin_counter_word(gin, counter, &count));
    /* The peer may have moved to the proxy between the two. */
    if ((to || !has_place) && (word || !signals)) {
        if (has_place)
            tutti_scope_copy(gin.scope, to, from, bytes);
        if (signals && tutti_scope_lane(gin.scope) == 0)
            tutti_word_signal((uint64_t *)word, signal.op, signal.value);
    } else {
        TUTTI_GIN_TRY(tutti_proxy_put(gin, peer, window, offset, (const char *)from, bytes, signal));
    }
    if (count && tutti_scope_lane(gin.scope) == 0)
        tutti_word_signal(count, TUTTI_GIN_ADD, 1);
    return ncclSuccess;
}

/* Puts the low `bytes` of a value, which are at most 8. */
TUTTI_GIN_FN ncclResult_t tutti_gin_put_value(struct tutti_gin gin, int peer, ncclWindow_t window,
                                              size_t offset, uint64_t value, size_t bytes,
                                              struct tutti_signal signal)
{
    if (bytes > sizeof value)
        return tutti_gin_refuse(gin, TUTTI_GIN_BAD_SIZE, peer, window, offset, bytes);
    return tutti_gin_put(gin, peer, window, offset, &value, bytes, signal, TUTTI_NO_COUNTER);
}

TUTTI_GIN_FN ncclResult_t tutti_gin_signal(struct tutti_gin gin, int peer, struct tutti_signal signal)
{
    return tutti_gin_put(gin, peer, signal.window, 0, NULL, 0, signal, TUTTI_NO_COUNTER);
}

/* The data is there after the next flush. In a kernel, `to` is in global memory. */
TUTTI_GIN_FN ncclResult_t tutti_gin_get(struct tutti_gin gin, int peer, ncclWindow_t window, size_t offset,
                                        void *to, size_t bytes)
{
    char *from;
    TUTTI_GIN_TRY(tutti_gin_locate(gin, peer, window, offset, bytes, 1, &from));
    if (!from)
        return tutti_proxy_get(gin, peer, window, offset, (char *)to, bytes);
    tutti_scope_copy(gin.scope, to, from, bytes);
    return ncclSuccess;
}

/* Once for the scope, on a word of 4 or 8 bytes; a fetch also takes 1 or 2. Only TUTTI_GIN_COMPARE_SWAP uses
 * `compared`. Unless `fetched` is NULL, it waits for the word's old value. */
TUTTI_GIN_FN ncclResult_t tutti_gin_atomic(struct tutti_gin gin, int peer, ncclWindow_t window, size_t offset,
                                           size_t bytes, enum tutti_gin_op op, uint64_t value,
                                           uint64_t compared, uint64_t *fetched)
{
    char *word;
    if (!tutti_word_takes(bytes, op))
        return tutti_gin_refuse(gin, TUTTI_GIN_BAD_SIZE, peer, window, offset, bytes);
    TUTTI_GIN_TRY(tutti_gin_locate(gin, peer, window, offset, bytes, bytes, &word));
    if (!word) {
        struct tutti_gin_message message =
            tutti_proxy_message(TUTTI_PROXY_ATOMIC, peer, window, offset, bytes);
        message.op = (uint8_t)op, message.value = value, message.compared = compared;
        return fetched ? tutti_proxy_ask(gin, message, fetched) : tutti_proxy_post(gin, &message, NULL);
    }
    uint64_t old = 0;
    if (tutti_scope_lane(gin.scope) == 0)
        old = tutti_word_change(word, bytes, op, value, compared);
    if (fetched)
        *fetched = tutti_scope_share(gin.scope, old);
    return ncclSuccess;
}

/* ---- Ordering what the scope has done so far ---- */

/* Its sources may be reused, and its gets have arrived. Its puts may not have. */
TUTTI_GIN_FN ncclResult_t tutti_gin_flush(struct tutti_gin gin)
{
    return tutti_proxy_settle(gin, true);
}

/* Each peer sees its puts and atomics before any later ones. */
TUTTI_GIN_FN void tutti_gin_fence(struct tutti_gin gin)
{
    tutti_scope_sync(gin.scope);
    tutti_memory_release();
}

/* All of it has taken effect, at every peer. */
TUTTI_GIN_FN ncclResult_t tutti_gin_quiet(struct tutti_gin gin)
{
    tutti_scope_sync(gin.scope);
    tutti_memory_fence();
    return tutti_proxy_settle(gin, false);
}

/* ---- Waiting. It fails if the communicator does: by an abort, a peer's death, or TUTTI_TIMEOUT ---- */

/* For a 64-bit word of this rank's. `peer` is who will change it, or TUTTI_ANY_PEER. `seen` may be NULL.
 * Other conditions need a loop round tutti_gin_pause(). */
TUTTI_GIN_FN ncclResult_t tutti_gin_wait_until(struct tutti_gin gin, const uint64_t *word,
                                               enum tutti_comparison comparison, uint64_t value, int peer,
                                               uint64_t *seen)
{
    uint64_t now;
    for (struct tutti_gin_wait wait = tutti_gin_wait_for(peer);
         !tutti_comparison_holds(comparison, now = tutti_scope_load(gin.scope, word), value);)
        TUTTI_GIN_TRY(tutti_gin_pause(gin, &wait));
    if (seen)
        *seen = now;
    return ncclSuccess;
}

/* For signals, and then counters: read(gin, id, &value), reset(gin, id), and wait(gin, id, least), which is
 * safe when the value wraps. A reset must not race with a change. */
#define TUTTI_GIN_DEFINE_WORDS(name, peer)                                                           \
    TUTTI_GIN_FN ncclResult_t tutti_gin_##name##_read(struct tutti_gin gin, int id, uint64_t *value) \
    {                                                                                                \
        uint64_t *word;                                                                              \
        TUTTI_GIN_TRY(tutti_gin_##name##_word(gin, id, &word));                                      \
        tutti_gin_progress(gin);                                                                     \
        *value = tutti_scope_load(gin.scope, word);                                                  \
        return ncclSuccess;                                                                          \
    }                                                                                                \
    TUTTI_GIN_FN ncclResult_t tutti_gin_##name##_reset(struct tutti_gin gin, int id)                 \
    {                                                                                                \
        uint64_t *word;                                                                              \
        TUTTI_GIN_TRY(tutti_gin_##name##_word(gin, id, &word));                                      \
        if (tutti_scope_lane(gin.scope) == 0)                                                        \
            tutti_word_store(word, 0);                                                               \
        return ncclSuccess;                                                                          \
    }                                                                                                \
    TUTTI_GIN_FN ncclResult_t tutti_gin_##name##_wait(struct tutti_gin gin, int id, uint64_t least)  \
    {                                                                                                \
        uint64_t *word;                                                                              \
        TUTTI_GIN_TRY(tutti_gin_##name##_word(gin, id, &word));                                      \
        return tutti_gin_wait_until(gin, word, TUTTI_REACHED, least, peer, NULL);                    \
    }
TUTTI_GIN_DEFINE_WORDS(signal, TUTTI_ANY_PEER)
TUTTI_GIN_DEFINE_WORDS(counter, gin.comm->rank)

/* One scope of each rank meets at the barrier of that index. Afterwards each sees all that the others have
 * put, or stored through a pointer, to it before. */
TUTTI_GIN_FN ncclResult_t tutti_gin_barrier(struct tutti_gin gin, int index)
{
    const struct tutti_dev_comm *comm = gin.comm;
    int lane = tutti_scope_lane(gin.scope), lanes = tutti_scope_lanes(gin.scope);
    if ((unsigned)index >= (unsigned)comm->needs.barriers)
        return tutti_gin_refuse(gin, TUTTI_GIN_BAD_ID, 0, comm->window, SIZE_MAX, 0);
    TUTTI_GIN_TRY(tutti_gin_check_place(gin));
    size_t words = tutti_gin_barrier_words(comm->ranks), first = (size_t)index * words;
    uint64_t *arrivals = comm->words + first, *turns = arrivals + words - 1;
    uint64_t turn = tutti_scope_share(gin.scope, lane == 0 ? ++*turns : 0);

    ncclResult_t failure = ncclSuccess;
    struct tutti_signal signal =
        tutti_signal_at(comm->window, (first + (size_t)comm->rank) * 8, TUTTI_GIN_SET, turn);
    for (int distance = 1 + lane; distance <= comm->ranks && !failure; distance += lanes)
        failure = tutti_gin_signal(tutti_gin_open(comm, gin.context, TUTTI_THREAD),
                                   (comm->rank + distance) % comm->ranks, signal);
    TUTTI_GIN_TRY(tutti_scope_failure(gin.scope, failure));

    /* Each lane watches some of the peers. The first also finds one to name. */
    struct tutti_gin_wait wait = tutti_gin_wait_for(0);
    for (int peer = lane;;) {
        while (peer < comm->ranks && tutti_word_load(&arrivals[peer]) >= turn)
            peer += lanes;
        if (!tutti_scope_any(gin.scope, peer < comm->ranks))
            return ncclSuccess;
        if (lanes == 1)
            wait.peer = peer;
        else if (lane == 0 && tutti_word_peek(&arrivals[wait.peer]) >= turn)
            wait.peer = (wait.peer + 1) % comm->ranks;
        TUTTI_GIN_TRY(tutti_gin_pause(gin, &wait));
    }
}

#endif
