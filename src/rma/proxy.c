#include "rma/proxy.h"

#include <errno.h>
#include <stdlib.h>

#include "base/thread.h"
#include "base/yield.h"
#include "link/remote.h"
#include "rma/vigil.h"

_Static_assert(sizeof(struct tutti_gin_slot) <= TUTTI_LETTER_BYTES, "a message is one letter");

/* After its latest work the thread polls for a while, and then naps for longer and longer, up to a limit. */
static const uint64_t AWAKE_NS = 200 * TUTTI_US_NS, LONGEST_NAP_NS = 500 * TUTTI_US_NS,
                      TICK_NS = 10 * TUTTI_MS_NS;

static bool is_on_gpu(const struct tutti_rma *rma)
{
    return rma->memory->write != NULL;
}

static const struct tutti_gin_slot *filled_slot(const struct tutti_gin_ring *ring, uint64_t ticket)
{
    const struct tutti_gin_slot *slot = &ring->slots[ticket % TUTTI_GIN_RING_SLOTS];
    return tutti_word_load(&slot->ticket) == ticket + 1 ? slot : NULL;
}

static void start_letter(const struct tutti_team *team, struct tutti_parcel *parcel, int peer, bool sends,
                         uint64_t number, const struct tutti_gin_slot *slot)
{
    uint64_t sender = (uint64_t)(sends ? team->rank : peer);
    parcel->peer = peer, parcel->sends = sends, parcel->data = (char *)slot, parcel->label = 0;
    parcel->tag = tutti_hash_chain(tutti_hash_chain(~team->key.secret[1], sender), number);
    parcel->room_bytes = sizeof *slot;
    parcel->bytes = sends ? TUTTI_GIN_HEADER_BYTES + tutti_proxy_payload_bytes(&slot->message) : 0;
    tutti_wire_start(team->remote->wire, parcel);
}

/* ---- Outward ---- */

static bool carry_one(struct tutti_rma *rma, const struct tutti_gin_slot *slot)
{
    struct tutti_proxy *proxy = rma->proxy;
    struct tutti_gin_message message = slot->message;
    if (proxy->lines && tutti_team_is_remote(rma->team, message.peer)) {
        if (!proxy->is_sending)
            start_letter(rma->team, &proxy->parcel, message.peer, true, proxy->lines[message.peer].sent++,
                         slot);
        proxy->is_sending = !tutti_parcel_is_done(&proxy->parcel);
        return !proxy->is_sending;
    }
    struct tutti_rma_inbox *inbox = tutti_rma_inbox_of(rma, message.peer);
    uint64_t ticket = tutti_proxy_try_ticket(&inbox->tickets, &inbox->ring);
    message.peer = rma->view.rank;
    if (ticket)
        tutti_proxy_fill(TUTTI_THREAD, &inbox->ring, ticket - 1, &message, slot->payload);
    return ticket;
}

static bool carry(struct tutti_rma *rma)
{
    struct tutti_proxy *proxy = rma->proxy;
    struct tutti_gin_ring *ring = &rma->view.port->outward;
    const struct tutti_gin_slot *slot;
    uint64_t first = proxy->carried;
    while ((slot = filled_slot(ring, proxy->carried)) && proxy->carried - first < TUTTI_GIN_RING_SLOTS &&
           carry_one(rma, slot))
        tutti_word_store(&ring->taken, ++proxy->carried);
    proxy->blocked_on = slot ? slot->message.peer : -1;
    return proxy->carried != first;
}

/* ---- Inward ---- */

static bool try_to_deliver(struct tutti_rma *rma, const struct tutti_gin_message *message,
                           const char *payload)
{
    struct tutti_gin_ring *ring = &rma->view.port->inward;
    if (!is_on_gpu(rma))
        return !rma->view.state->is_spoiled &&
               tutti_proxy_apply(tutti_gin_open(&rma->view, 0, TUTTI_THREAD), *message, payload);
    if (rma->proxy->passed_in - tutti_word_load(&ring->taken) == TUTTI_GIN_RING_SLOTS)
        return false;
    tutti_proxy_fill(TUTTI_THREAD, ring, rma->proxy->passed_in++, message, payload);
    return true;
}

/* Whatever has to wait is held, without limit, so that no sender waits for this rank's program. */
static void take_in(struct tutti_rma *rma, const struct tutti_gin_slot *slot)
{
    struct tutti_proxy *proxy = rma->proxy;
    if (!proxy->held && try_to_deliver(rma, &slot->message, slot->payload))
        return;
    size_t bytes = tutti_proxy_payload_bytes(&slot->message);
    struct tutti_held_message *held = malloc(sizeof *held + bytes);
    if (!held) {
        tutti_team_fail(rma->team, ncclSystemError, "rank %d has no memory for what rank %d has put",
                        rma->view.rank, slot->message.peer);
        tutti_vigil_check(rma);
        return;
    }
    *held = (struct tutti_held_message){ NULL, slot->message };
    memcpy(held->payload, slot->payload, bytes);
    *proxy->held_end = held;
    proxy->held_end = &held->next;
}

static bool deliver_held(struct tutti_rma *rma)
{
    struct tutti_proxy *proxy = rma->proxy;
    bool moved = false;
    for (struct tutti_held_message *held;
         (held = proxy->held) && try_to_deliver(rma, &held->message, held->payload); moved = true) {
        if (!(proxy->held = held->next))
            proxy->held_end = &proxy->held;
        free(held);
    }
    proxy->is_catching_up |= moved;
    return moved;
}

static bool fetch_from_neighbours(struct tutti_rma *rma)
{
    struct tutti_proxy *proxy = rma->proxy;
    struct tutti_gin_ring *ring = &tutti_rma_inbox_of(rma, rma->view.rank)->ring;
    uint64_t first = proxy->fetched;
    for (const struct tutti_gin_slot *slot; proxy->fetched - first < TUTTI_GIN_RING_SLOTS &&
                                            !rma->view.port->failure &&
                                            (slot = filled_slot(ring, proxy->fetched));) {
        take_in(rma, slot);
        tutti_word_store(&ring->taken, ++proxy->fetched);
    }
    return proxy->fetched != first;
}

static bool is_well_formed(const struct tutti_proxy_line *line)
{
    const struct tutti_gin_message *message = &line->slot.message;
    return message->code <= TUTTI_PROXY_ANSWER && message->bytes <= TUTTI_GIN_PAYLOAD_BYTES &&
           line->parcel.bytes == TUTTI_GIN_HEADER_BYTES + tutti_proxy_payload_bytes(message) &&
           (message->code != TUTTI_PROXY_ATOMIC || tutti_word_takes(message->bytes, message->op));
}

static bool fetch_from_afar(struct tutti_rma *rma)
{
    bool moved = false;
    tutti_wire_poll(rma->team->remote->wire);
    for (int peer = 0; peer < rma->view.ranks; peer++) {
        struct tutti_proxy_line *line = &rma->proxy->lines[peer];
        for (; tutti_team_is_remote(rma->team, peer) && !rma->view.port->failure &&
               tutti_parcel_is_done(&line->parcel);
             moved = true) {
            line->slot.message.peer = peer;
            if (!is_well_formed(line)) {
                tutti_team_fail(rma->team, ncclInternalError, "rank %d got a malformed message from rank %d",
                                rma->view.rank, peer);
                tutti_vigil_check(rma);
                return false;
            }
            take_in(rma, &line->slot);
            start_letter(rma->team, &line->parcel, peer, false, ++line->received, &line->slot);
        }
    }
    return moved;
}

/* Returns whether it did anything. Replies go at once. */
static bool work(struct tutti_rma *rma)
{
    if (!rma->view.state->has_proxy || rma->view.port->failure)
        return false;
    bool moved = carry(rma), has_fetched = deliver_held(rma);
    has_fetched |= fetch_from_neighbours(rma);
    has_fetched |= rma->proxy->lines && fetch_from_afar(rma);
    if (has_fetched)
        carry(rma);
    return moved || has_fetched;
}

void tutti_host_gin_progress(struct tutti_rma *owner)
{
    if (pthread_mutex_trylock(&owner->mutex) != 0)
        return;
    work(owner);
    pthread_mutex_unlock(&owner->mutex);
}

/* ---- The thread ---- */

static void rest(struct tutti_rma *rma, uint64_t idle_ns)
{
    bool carries = rma->view.state->has_proxy && !rma->view.port->failure;
    if (carries && idle_ns < AWAKE_NS) {
        pthread_mutex_unlock(&rma->mutex);
        tutti_yield();
        pthread_mutex_lock(&rma->mutex);
        return;
    }
    uint64_t end_ns = tutti_now_ns() + (carries ? tutti_min(idle_ns / 16, LONGEST_NAP_NS) : TICK_NS);
    struct timespec end = tutti_timespec_of(end_ns);
    pthread_cond_clockwait(&rma->proxy->wakes, &rma->mutex, CLOCK_MONOTONIC, &end);
}

static void *serve(void *argument)
{
    struct tutti_rma *rma = argument;
    struct tutti_proxy *proxy = rma->proxy;
    struct tutti_vigil vigil = { .suspect = -1 };
    pthread_mutex_lock(&rma->mutex);
    for (uint64_t worked_ns = 0, ticked_ns = 0;;) {
        uint64_t now_ns = tutti_now_ns();
        worked_ns = work(rma) ? now_ns : worked_ns;
        if (now_ns - ticked_ns >= TICK_NS) {
            ticked_ns = now_ns;
            tutti_vigil_keep(rma, &vigil);
        }
        if (proxy->is_stopping &&
            (rma->view.port->failure || !filled_slot(&rma->view.port->outward, proxy->carried)))
            break;
        rest(rma, now_ns - worked_ns);
    }
    pthread_mutex_unlock(&rma->mutex);
    return NULL;
}

ncclResult_t tutti_proxy_start(struct tutti_rma *rma)
{
    struct tutti_proxy *proxy = rma->proxy = malloc(sizeof *proxy);
    if (proxy)
        *proxy = (struct tutti_proxy){ .held_end = &proxy->held,
                                       .blocked_on = -1,
                                       .wakes = PTHREAD_COND_INITIALIZER,
                                       .lines = rma->team->remote
                                                    ? calloc((size_t)rma->view.ranks, sizeof *proxy->lines)
                                                    : NULL };
    if (!proxy || (rma->team->remote && !proxy->lines))
        return TUTTI_FAIL_ERRNO(ENOMEM, "start the proxy");
    return tutti_thread_start(&proxy->thread, "tutti-proxy", serve, rma);
}

void tutti_proxy_wake(struct tutti_rma *rma)
{
    struct tutti_proxy *proxy = rma->proxy;
    pthread_mutex_lock(&rma->mutex);
    for (int peer = 0; peer < rma->view.ranks; peer++)
        if (tutti_team_is_remote(rma->team, peer))
            start_letter(rma->team, &proxy->lines[peer].parcel, peer, false, 0, &proxy->lines[peer].slot);
    tutti_word_store(&rma->view.state->has_proxy, 1);
    pthread_cond_signal(&proxy->wakes);
    pthread_mutex_unlock(&rma->mutex);
}

void tutti_rma_await_sending(struct tutti_rma *rma)
{
    for (uint64_t started_ns = tutti_now_ns(); !tutti_word_load(&rma->view.port->failure);) {
        if (!filled_slot(&rma->view.port->outward, tutti_word_load(&rma->view.port->outward.taken)))
            return;
        tutti_poll_pause(tutti_now_ns() - started_ns);
    }
}

void tutti_proxy_stop(struct tutti_rma *rma)
{
    struct tutti_proxy *proxy = rma->proxy;
    pthread_mutex_lock(&rma->mutex);
    tutti_vigil_check(rma);
    proxy->is_stopping = true;
    pthread_cond_signal(&proxy->wakes);
    pthread_mutex_unlock(&rma->mutex);
    pthread_join(proxy->thread, NULL);

    pthread_mutex_lock(&rma->mutex);
    tutti_vigil_end_waits(rma, ncclInvalidUsage, "the communicator was destroyed");
    pthread_mutex_unlock(&rma->mutex);
}

void tutti_proxy_free(struct tutti_proxy *proxy)
{
    if (!proxy)
        return;
    for (struct tutti_held_message *held; (held = proxy->held); free(held))
        proxy->held = held->next;
    pthread_cond_destroy(&proxy->wakes);
    free(proxy->lines);
    free(proxy);
}
