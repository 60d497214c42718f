/* device_proxy.h: a caller's side of the proxy, and waiting. Only the calls under "Waits of your own" are for
 * programs.
 *
 * A caller copies each message, with its data, into the rank's outward ring. The proxy carries them in that
 * order, and never waits for the peer's program. On a host rank it also applies those that arrive. On a GPU
 * rank it may start no GPU work, so it leaves them in the inward ring, for whichever kernel next waits. */
#ifndef TUTTI_DEVICE_PROXY_H
#define TUTTI_DEVICE_PROXY_H

#include "device_windows.h"

/* ---- Messages ---- */

TUTTI_GIN_FN struct tutti_gin_message tutti_proxy_message(enum tutti_proxy_code code, int peer,
                                                          ncclWindow_t window, size_t offset, size_t bytes)
{
    struct tutti_gin_message message = { (uint8_t)code, 0, 0, 0, peer, bytes, (uintptr_t)window,
                                         offset,        0, 0, 0, 0,    0 };
    return message;
}

TUTTI_GIN_FN size_t tutti_proxy_payload_bytes(const struct tutti_gin_message *message)
{
    return message->code == TUTTI_PROXY_PUT || message->code == TUTTI_PROXY_DATA ? message->bytes : 0;
}

TUTTI_GIN_FN void tutti_proxy_fill(enum tutti_scope scope, struct tutti_gin_ring *ring, uint64_t ticket,
                                   const struct tutti_gin_message *message, const void *payload)
{
    struct tutti_gin_slot *slot = &ring->slots[ticket % TUTTI_GIN_RING_SLOTS];
    tutti_scope_copy(scope, slot->payload, payload, payload ? tutti_proxy_payload_bytes(message) : 0);
    if (tutti_scope_lane(scope) == 0) {
        slot->message = *message;
        tutti_word_store(&slot->ticket, ticket + 1);
    }
}

/* Draws a ticket only if its slot is free. Gives it plus 1, or 0. */
TUTTI_GIN_FN uint64_t tutti_proxy_try_ticket(uint64_t *tickets, const struct tutti_gin_ring *ring)
{
    for (;;) {
        uint64_t taken = tutti_word_load(&ring->taken), ticket = tutti_word_peek(tickets);
        if (ticket - taken >= TUTTI_GIN_RING_SLOTS)
            return 0;
        if (tutti_word_swap(tickets, ticket, ticket + 1))
            return ticket + 1;
    }
}

/* ---- Applying those that arrive ---- */

/* Gives NULL, with a fault, unless the place is sound. */
TUTTI_GIN_FN char *tutti_proxy_admit(struct tutti_gin gin, int origin, uint64_t handle, uint64_t offset,
                                     uint64_t bytes, uint64_t alignment)
{
    const struct tutti_dev_comm *comm = gin.comm;
    ncclWindow_t window = (ncclWindow_t)(uintptr_t)handle;
    enum tutti_gin_verdict verdict = tutti_gin_judge(comm, comm->rank, window, offset, bytes).verdict;
    if (verdict == TUTTI_GIN_SOUND && !(offset & (alignment - 1)))
        return tutti_gin_place_of(comm, comm->rank, window)->base + offset;
    struct tutti_gin_fault fault = { (uint64_t)(verdict == TUTTI_GIN_STALE_HERE ? TUTTI_GIN_STALE_THERE
                                                : verdict == TUTTI_GIN_SOUND    ? TUTTI_GIN_MISALIGNED
                                                                                : verdict),
                                     handle,
                                     offset,
                                     bytes,
                                     comm->rank,
                                     origin };
    if (tutti_scope_lane(gin.scope) == 0)
        tutti_gin_spoil(comm, fault);
    return NULL;
}

/* Returns false, with nothing done, after a fault or while there is no room for the reply. */
TUTTI_GIN_RARE bool tutti_proxy_apply(struct tutti_gin gin, struct tutti_gin_message message,
                                      const char *payload)
{
    const struct tutti_dev_comm *comm = gin.comm;
    bool is_first = tutti_scope_lane(gin.scope) == 0, is_atomic = message.code == TUTTI_PROXY_ATOMIC;
    char *place = NULL, *word = NULL;
    if (message.code <= TUTTI_PROXY_ATOMIC && message.bytes &&
        !(place = tutti_proxy_admit(gin, message.peer, message.window, message.offset, message.bytes,
                                    is_atomic ? message.bytes : 1)))
        return false;
    if (message.signal_op &&
        !(word = tutti_proxy_admit(gin, message.peer, message.signal_window, message.signal_offset, 8, 8)))
        return false;
    uint64_t ticket = 0;
    if (message.reply && message.code < TUTTI_PROXY_DATA &&
        !(ticket = tutti_scope_share(
              gin.scope, is_first ? tutti_proxy_try_ticket(&comm->state->tickets, &comm->port->outward) : 0)))
        return false;

    if (message.code == TUTTI_PROXY_DATA)
        place = (char *)(uintptr_t)message.reply;
    if (tutti_proxy_payload_bytes(&message))
        tutti_scope_copy(gin.scope, place, payload, message.bytes);
    if (is_first && word)
        tutti_word_signal((uint64_t *)word, (enum tutti_gin_op)message.signal_op, message.value);
    if (is_first && is_atomic && place)
        message.value = tutti_word_change(place, message.bytes, (enum tutti_gin_op)message.op, message.value,
                                          message.compared);
    if (is_first && message.code == TUTTI_PROXY_ANSWER) {
        struct tutti_gin_answer *answer = &comm->state->answers[(message.reply - 1) % TUTTI_GIN_ANSWERS];
        answer->value = message.value;
        tutti_word_store(&answer->stage, 2);
    }
    if (ticket) {
        message.code = message.code == TUTTI_PROXY_GET ? TUTTI_PROXY_DATA : TUTTI_PROXY_ANSWER;
        tutti_proxy_fill(gin.scope, &comm->port->outward, ticket - 1, &message, place);
    }
    return true;
}

#ifdef __CUDA_ARCH__
/* One scope at a time. It stops after a ring's worth, since its own wait may be over. */
static __device__ __noinline__ __attribute__((unused)) void tutti_proxy_drain(struct tutti_gin gin)
{
    struct tutti_gin_state *state = gin.comm->state;
    struct tutti_gin_ring *ring = &gin.comm->port->inward;
    bool is_first = tutti_scope_lane(gin.scope) == 0;
    if (!tutti_scope_share(gin.scope, is_first && !tutti_word_peek(&state->is_draining) &&
                                          tutti_word_swap(&state->is_draining, 0, 1)))
        return;
    uint64_t next = tutti_scope_load(gin.scope, &state->drained);
    for (uint64_t end = next + TUTTI_GIN_RING_SLOTS; next < end; next++) {
        const struct tutti_gin_slot *slot = &ring->slots[next % TUTTI_GIN_RING_SLOTS];
        if (tutti_scope_load(gin.scope, &slot->ticket) != next + 1 ||
            !tutti_proxy_apply(gin, slot->message, slot->payload))
            break;
        tutti_scope_sync(gin.scope);
        if (is_first)
            tutti_word_store(&ring->taken, next + 1);
    }
    if (is_first) {
        state->drained = next;
        tutti_word_store(&state->is_draining, 0);
    }
}
#endif

/* ---- Waits of your own ---- */

/* Applies what peers have sent through the proxy. A loop that only tests a word needs this. */
TUTTI_GIN_FN void tutti_gin_progress(struct tutti_gin gin)
{
#ifdef __CUDA_ARCH__
    if (tutti_scope_share(gin.scope, tutti_word_peek(&gin.comm->state->has_proxy)))
        tutti_proxy_drain(gin);
#else
    if (!tutti_gin_is_out_of_place(gin.comm) && tutti_word_peek(&gin.comm->state->has_proxy))
        tutti_host_gin_progress(gin.comm->owner);
#endif
}

/* `peer` is who can end it, or TUTTI_ANY_PEER. */
TUTTI_GIN_FN struct tutti_gin_wait tutti_gin_wait_for(int peer)
{
    struct tutti_gin_wait wait = { 0, 0, 0, peer };
    return wait;
}

/* Every millisecond, so that the proxy can look for a reason. Returns whether it is time to look for its
 * verdict. */
TUTTI_GIN_FN bool tutti_gin_report(const struct tutti_dev_comm *comm, struct tutti_gin_wait *wait,
                                   uint64_t now_ns)
{
    enum { MILLISECOND_NS = 1000000, LONGEST_GAP_NS = 250 * MILLISECOND_NS };
    if (!wait->started_ns)
        wait->started_ns = wait->reported_ns = now_ns;
    if (now_ns - wait->reported_ns < MILLISECOND_NS)
        return false;
    if (now_ns - wait->reported_ns > LONGEST_GAP_NS) /* a job that was suspended has no late rank */
        wait->started_ns += now_ns - wait->reported_ns - LONGEST_GAP_NS;
    wait->reported_ns = now_ns;
    tutti_word_store(&comm->port->report,
                     (now_ns - wait->started_ns) / MILLISECOND_NS << 16 | (uint64_t)(wait->peer + 2));
    return true;
}

/* Call it after each poll that finds nothing, and give up unless it succeeds. */
TUTTI_GIN_FN ncclResult_t tutti_gin_pause(struct tutti_gin gin, struct tutti_gin_wait *wait)
{
    tutti_gin_progress(gin);
#ifdef __CUDA_ARCH__
    uint64_t now_ns;
    if (++wait->polls % 16)
        return ncclSuccess;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now_ns));
    bool looks = tutti_scope_lane(gin.scope) == 0 && tutti_gin_report(gin.comm, wait, now_ns);
    return (ncclResult_t)tutti_scope_share(gin.scope, looks ? tutti_word_peek(&gin.comm->port->failure) : 0);
#else
    tutti_host_gin_idle(gin.comm->owner, wait);
    return tutti_word_peek(&gin.comm->port->failure) ? tutti_host_gin_failure(gin.comm->owner) : ncclSuccess;
#endif
}

TUTTI_GIN_FN bool tutti_comparison_holds(enum tutti_comparison comparison, uint64_t word, uint64_t value)
{
    return comparison == TUTTI_REACHED ? (int64_t)(word - value) >= 0
           : word == value
               ? comparison == TUTTI_EQUAL || comparison == TUTTI_AT_LEAST || comparison == TUTTI_AT_MOST
           : word > value
               ? comparison == TUTTI_UNEQUAL || comparison == TUTTI_ABOVE || comparison == TUTTI_AT_LEAST
               : comparison == TUTTI_UNEQUAL || comparison == TUTTI_BELOW || comparison == TUTTI_AT_MOST;
}

/* ---- Sending ---- */

TUTTI_GIN_RARE ncclResult_t tutti_proxy_post(struct tutti_gin gin, const struct tutti_gin_message *message,
                                             const void *payload)
{
    const struct tutti_dev_comm *comm = gin.comm;
    bool is_first = tutti_scope_lane(gin.scope) == 0;
    uint64_t ticket = tutti_scope_share(
        gin.scope, is_first ? tutti_word_change(&comm->state->tickets, 8, TUTTI_GIN_ADD, 1, 0) : 0);
    for (struct tutti_gin_wait wait = tutti_gin_wait_for(message->peer);
         ticket - tutti_scope_load(gin.scope, &comm->port->outward.taken) >= TUTTI_GIN_RING_SLOTS;)
        TUTTI_GIN_TRY(tutti_gin_pause(gin, &wait));
    tutti_proxy_fill(gin.scope, &comm->port->outward, ticket, message, payload);
    if (is_first && !(message->reply && message->code != TUTTI_PROXY_GET)) {
        struct tutti_gin_traffic *traffic = &comm->traffic[message->peer];
        uint64_t sent = tutti_word_change(&traffic->sent, 8, TUTTI_GIN_ADD, 1, 0) + 1;
        if (message->code == TUTTI_PROXY_GET)
            tutti_word_raise(&traffic->asked, sent);
    }
#ifndef __CUDA_ARCH__
    tutti_host_gin_progress(comm->owner);
#endif
    return ncclSuccess;
}

TUTTI_GIN_RARE ncclResult_t tutti_proxy_put(struct tutti_gin gin, int peer, ncclWindow_t window,
                                            size_t offset, const char *from, size_t bytes,
                                            struct tutti_signal signal)
{
    for (; bytes > TUTTI_GIN_PAYLOAD_BYTES; bytes -= TUTTI_GIN_PAYLOAD_BYTES,
                                            offset += TUTTI_GIN_PAYLOAD_BYTES,
                                            from += TUTTI_GIN_PAYLOAD_BYTES) {
        struct tutti_gin_message piece =
            tutti_proxy_message(TUTTI_PROXY_PUT, peer, window, offset, TUTTI_GIN_PAYLOAD_BYTES);
        TUTTI_GIN_TRY(tutti_proxy_post(gin, &piece, from));
    }
    struct tutti_gin_message last = tutti_proxy_message(TUTTI_PROXY_PUT, peer, window, offset, bytes);
    last.signal_op = (uint8_t)signal.op, last.signal_window = (uintptr_t)signal.window,
    last.signal_offset = signal.offset, last.value = signal.value;
    return bytes || last.signal_op ? tutti_proxy_post(gin, &last, from) : ncclSuccess;
}

TUTTI_GIN_RARE ncclResult_t tutti_proxy_get(struct tutti_gin gin, int peer, ncclWindow_t window,
                                            size_t offset, char *to,
                                            size_t bytes) /* NOLINT(readability-non-const-parameter) */
{
    for (size_t done = 0; done < bytes; done += TUTTI_GIN_PAYLOAD_BYTES) {
        struct tutti_gin_message piece =
            tutti_proxy_message(TUTTI_PROXY_GET, peer, window, offset + done, bytes - done);
        piece.bytes = piece.bytes < TUTTI_GIN_PAYLOAD_BYTES ? piece.bytes : (uint64_t)TUTTI_GIN_PAYLOAD_BYTES;
        piece.reply = (uintptr_t)(to + done);
        TUTTI_GIN_TRY(tutti_proxy_post(gin, &piece, NULL));
    }
    return ncclSuccess;
}

/* Sends a message, and waits for its answer. */
TUTTI_GIN_RARE ncclResult_t tutti_proxy_ask(struct tutti_gin gin, struct tutti_gin_message message,
                                            uint64_t *value)
{
    struct tutti_gin_answer *answers = gin.comm->state->answers;
    struct tutti_gin_wait wait = tutti_gin_wait_for(message.peer);
    for (;;) {
        for (uint64_t index = 0;
             index < TUTTI_GIN_ANSWERS && !message.reply && tutti_scope_lane(gin.scope) == 0; index++)
            if (!tutti_word_peek(&answers[index].stage) && tutti_word_swap(&answers[index].stage, 0, 1))
                message.reply = index + 1;
        if ((message.reply = tutti_scope_share(gin.scope, message.reply)))
            break;
        TUTTI_GIN_TRY(tutti_gin_pause(gin, &wait));
    }
    struct tutti_gin_answer *answer = &answers[message.reply - 1];
    TUTTI_GIN_TRY(tutti_proxy_post(gin, &message, NULL));
    while (tutti_scope_load(gin.scope, &answer->stage) != 2)
        TUTTI_GIN_TRY(tutti_gin_pause(gin, &wait));
    *value = tutti_scope_load(gin.scope, &answer->value);
    if (tutti_scope_lane(gin.scope) == 0)
        tutti_word_store(&answer->stage, 0);
    return ncclSuccess;
}

/* A peer answers a ping after all that was sent to it before. */
TUTTI_GIN_RARE ncclResult_t tutti_proxy_ping_all(struct tutti_gin gin, bool only_gets)
{
    for (int peer = 0; peer < gin.comm->ranks; peer++) {
        struct tutti_gin_traffic *traffic = &gin.comm->traffic[peer];
        uint64_t due = tutti_scope_load(gin.scope, only_gets ? &traffic->asked : &traffic->sent), unused;
        if (due <= tutti_scope_load(gin.scope, &traffic->settled))
            continue;
        TUTTI_GIN_TRY(tutti_proxy_ask(gin, tutti_proxy_message(TUTTI_PROXY_PING, peer, NULL, 0, 0), &unused));
        if (tutti_scope_lane(gin.scope) == 0)
            tutti_word_raise(&traffic->settled, due);
    }
    return ncclSuccess;
}

TUTTI_GIN_FN ncclResult_t tutti_proxy_settle(struct tutti_gin gin, bool only_gets)
{
    TUTTI_GIN_TRY(tutti_gin_check_place(gin));
    return tutti_scope_share(gin.scope, tutti_word_peek(&gin.comm->state->has_proxy))
               ? tutti_proxy_ping_all(gin, only_gets)
               : ncclSuccess;
}

#endif
