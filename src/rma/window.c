#include "rma/window.h"

#include <errno.h>
#include <stdlib.h>

#include "link/heap.h"
#include "rma/proxy.h"

static size_t slot_of(ncclWindow_t handle)
{
    return (uintptr_t)handle % TUTTI_GIN_WINDOWS;
}

/* Of a GPU rank's tables, after a change in the host's. */
static ncclResult_t publish(struct tutti_rma *rma, const void *to, const void *from, size_t bytes)
{
    return rma->memory->write ? rma->memory->write(rma, to, from, bytes) : ncclSuccess;
}

static ncclResult_t set_live(struct tutti_rma *rma, size_t slot, uint64_t handle)
{
    pthread_mutex_lock(&rma->mutex);
    bool is_open = !rma->is_closed;
    if (is_open)
        tutti_word_store((uint64_t *)&rma->view.live[slot], handle);
    pthread_mutex_unlock(&rma->mutex);
    return is_open ? publish(rma, &rma->tables.live[slot], &handle, sizeof handle) : ncclSuccess;
}

ncclResult_t tutti_window_bid(struct tutti_rma *rma, void *buffer, size_t bytes, struct tutti_window_bid *bid)
{
    for (size_t slot = 0; slot < TUTTI_GIN_WINDOWS; slot++)
        bid->taken_slots[slot / 64] |= (uint64_t)(rma->windows[slot] != NULL) << slot % 64;
    bid->offer.address = (uintptr_t)buffer, bid->offer.bytes = bytes;
    return bytes ? rma->memory->offer(rma, &bid->offer) : ncclSuccess;
}

static ncclResult_t refuse_for(const struct tutti_rma *rma, int rank, ncclResult_t result)
{
    return rank == rma->view.rank
               ? result
               : TUTTI_FAIL(result, "rank %d could not register its part of a window", rank);
}

static ncclResult_t choose_slot(const struct tutti_rma *rma, const struct tutti_window_bid *bids,
                                size_t *slot)
{
    const struct tutti_window_bid *own = &bids[rma->view.rank];
    uint64_t taken[TUTTI_COUNT_OF(own->taken_slots)] = { 0 };
    TUTTI_TRY((ncclResult_t)own->failure);
    for (int rank = 0; rank < rma->view.ranks; rank++) {
        if (bids[rank].failure)
            return refuse_for(rma, rank, (ncclResult_t)bids[rank].failure);
        if (bids[rank].terms != own->terms)
            return TUTTI_FAIL(ncclInvalidUsage,
                              "rank %d and rank %d differ in what they register: a window, or a device "
                              "communicator and its needs",
                              rma->view.rank, rank);
        for (size_t i = 0; i < TUTTI_COUNT_OF(taken); i++)
            taken[i] |= bids[rank].taken_slots[i];
    }
    for (*slot = 0; *slot < TUTTI_GIN_WINDOWS; ++*slot)
        if (!(taken[*slot / 64] >> *slot % 64 & 1))
            return ncclSuccess;
    return TUTTI_FAIL(ncclInvalidUsage, "a communicator can have %d windows and device communicators at once",
                      TUTTI_GIN_WINDOWS - 1);
}

static ncclResult_t start_proxy(struct tutti_rma *rma)
{
    if (rma->view.state->has_proxy)
        return ncclSuccess;
    tutti_proxy_wake(rma);
    return publish(rma, &rma->tables.state->has_proxy, &rma->view.state->has_proxy, sizeof(uint64_t));
}

/* A peer is reached wholly directly or wholly through the proxy, so that what is sent to it stays in order.
 * The front decides that, and a later window that is out of reach changes it for good. */
static ncclResult_t route(struct tutti_rma *rma, int peer, const struct tutti_window_map *map, bool has_bytes)
{
    const char *type = tutti_setting_chosen(TUTTI_SETTING_GIN_TYPE);
    const uint64_t *live = (const uint64_t *)map->base;
    if (rma->front && (live || !has_bytes || !rma->view.lives[peer]))
        return ncclSuccess;
    if (rma->front)
        tutti_info(TUTTI_SUBSYS_REG,
                   "rank %d cannot map a window of rank %d, and now reaches it through the proxy",
                   rma->view.rank, peer);
    live = type && strcmp(type, "2") == 0 ? NULL : live;
    if (!live)
        TUTTI_TRY(start_proxy(rma)); /* first, or another thread's quiet would not wait for it */
    tutti_word_store(&rma->view.lives[peer], live ? (uintptr_t)tutti_rma_front_of(rma, peer)->live : 0);
    return publish(rma, &rma->tables.lives[peer], &live, sizeof live);
}

static ncclResult_t fill(struct tutti_rma *rma, const struct tutti_window_bid *bids,
                         struct tutti_window *window)
{
    size_t ranks = (size_t)rma->view.ranks, first = slot_of(window->handle) * ranks;
    for (int peer = 0; peer < rma->view.ranks; peer++) {
        const struct tutti_window_offer *offer = &bids[peer].offer;
        struct tutti_window_map *map = &window->maps[peer];
        if (peer == rma->view.rank)
            map->base = window->buffer;
        else if (offer->bytes && !tutti_team_is_remote(rma->team, peer))
            rma->memory->map(rma, peer, offer, map);
        rma->view.places[first + (size_t)peer] = (struct tutti_gin_place){ map->base, offer->bytes };
        TUTTI_TRY(route(rma, peer, map, offer->bytes));
    }
    TUTTI_TRY(
        publish(rma, &rma->tables.places[first], &rma->view.places[first], ranks * sizeof *rma->view.places));
    return set_live(rma, slot_of(window->handle), (uintptr_t)window->handle);
}

ncclResult_t tutti_window_map(struct tutti_rma *rma, const struct tutti_window_bid *bids,
                              struct tutti_window **made, struct tutti_window_outcome *outcome)
{
    size_t slot = 0;
    TUTTI_TRY(choose_slot(rma, bids, &slot));
    /* It does not come again, nor in another communicator. */
    uint64_t serial = tutti_hash_chain(rma->team->key.name[0], ++rma->registrations) >> 12 | 1;
    struct tutti_window *window = *made =
        calloc(1, sizeof *window + (size_t)rma->view.ranks * sizeof *window->maps);
    if (!window) {
        outcome->failure = TUTTI_FAIL_ERRNO(ENOMEM, "register a window");
        return ncclSuccess;
    }
    window->handle = (ncclWindow_t)(uintptr_t)(serial * TUTTI_GIN_WINDOWS + slot);
    window->buffer = (void *)(uintptr_t)bids[rma->view.rank].offer.address;
    pthread_mutex_lock(&rma->mutex);
    rma->windows[slot] = window;
    pthread_mutex_unlock(&rma->mutex);
    outcome->failure = fill(rma, bids, window);
    for (int peer = 0; peer < rma->view.ranks; peer++)
        outcome->needs_proxy |= !rma->view.lives[peer];
    return ncclSuccess;
}

ncclResult_t tutti_window_commit(struct tutti_rma *rma, const struct tutti_window_outcome *outcomes)
{
    bool needs_proxy = false;
    for (int rank = 0; rank < rma->view.ranks; rank++)
        needs_proxy |= outcomes[rank].needs_proxy;
    if (needs_proxy)
        TUTTI_TRY(start_proxy(rma));
    TUTTI_TRY((ncclResult_t)outcomes[rma->view.rank].failure);
    for (int rank = 0; rank < rma->view.ranks; rank++)
        if (outcomes[rank].failure)
            return refuse_for(rma, rank, (ncclResult_t)outcomes[rank].failure);
    return ncclSuccess;
}

struct tutti_window *tutti_window_find(const struct tutti_rma *rma, ncclWindow_t handle)
{
    struct tutti_window *window = rma->windows[slot_of(handle)];
    return window && window->handle == handle ? window : NULL;
}

/* After a failure no barrier tells that the peers' puts are over, so they must not land in a later
 * allocation. */
static void forsake(const struct tutti_rma *rma, const struct tutti_window *window)
{
    if (window && rma->team && tutti_team_is_interrupted(rma->team))
        tutti_heap_retire(window->buffer);
}

void tutti_rma_close(struct tutti_rma *rma)
{
    pthread_mutex_lock(&rma->mutex);
    bool was_open = !rma->is_closed;
    rma->is_closed = true;
    for (size_t slot = 0; slot < TUTTI_GIN_WINDOWS && was_open; slot++) {
        tutti_word_store((uint64_t *)&rma->view.live[slot], 0);
        forsake(rma, rma->windows[slot]);
    }
    pthread_mutex_unlock(&rma->mutex);
    static const uint64_t none[TUTTI_GIN_WINDOWS];
    if (was_open)
        publish(rma, rma->tables.live, none, sizeof none);
}

void tutti_window_free(struct tutti_rma *rma, struct tutti_window *window)
{
    set_live(rma, slot_of(window->handle), 0);
    pthread_mutex_lock(&rma->mutex);
    forsake(rma, window);
    rma->windows[slot_of(window->handle)] = NULL;
    pthread_mutex_unlock(&rma->mutex);
    for (int peer = 0; peer < rma->view.ranks; peer++)
        if (window->maps[peer].opened)
            rma->memory->unmap(&window->maps[peer]);
    if (window->owns_buffer)
        rma->memory->free(rma, window->buffer);
    free(window);
}
