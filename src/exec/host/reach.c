#include "exec/host/reach.h"

#include <unistd.h>

bool tutti_reach_init(struct tutti_reach *reach, struct tutti_team *team, void *area)
{
    *reach = (struct tutti_reach){ .team = team, .flags = area };
    return TUTTI_ARENA_ZEROS(&team->arena, reach->views, team->size);
}

void tutti_reach_free(struct tutti_reach *reach)
{
    for (int rank = 0; reach->views && rank < reach->team->size; rank++)
        tutti_heap_view_close(&reach->views[rank]);
}

struct tutti_offer tutti_reach_offer(struct tutti_reach *reach, const struct tutti_call *call)
{
    static const struct tutti_offer none = { .heap_bytes = TUTTI_NO_OFFER };
    const struct tutti_team *team = reach->team;
    struct tutti_shape shape = tutti_shape_of(call->signature.kind);
    /* In place, the steps of an all-to-all overwrite each other's sources. */
    if (reach->denied || (call->signature.kind == TUTTI_ALL_TO_ALL && call->send == call->recv))
        return none;

    const void *buffers[] = { call->send, call->recv, call->bias };
    int blocks[] = { tutti_side_steps(shape.dests, team->size), tutti_side_steps(shape.sources, team->size),
                     1 };
    struct tutti_offer offer = { 0 };
    reach->offered_recv = call->recv;
    reach->offered_recv_bytes =
        (size_t)blocks[TUTTI_BUFFER_RECV] * tutti_signature_block_bytes(call->signature);
    for (int i = 0; i < TUTTI_BUFFER_COUNT; i++) {
        size_t bytes = (size_t)blocks[i] * tutti_signature_block_bytes(call->signature);
        if (team->one_process)
            offer.places[i] = (uintptr_t)buffers[i];
        else if (buffers[i] && tutti_heap_locate(buffers[i], bytes, &offer.places[i], &offer.heap))
            offer.heap_bytes = tutti_max(offer.heap_bytes, offer.places[i] + bytes);
        else if (buffers[i])
            return none;
    }
    return offer;
}

bool tutti_reach_lacks(const struct tutti_reach *reach, int rank, const struct tutti_offer *offer)
{
    const struct tutti_heap_view *view = &reach->views[rank];
    return offer->heap_bytes > view->bytes || (offer->heap_bytes && offer->heap.inode != view->inode);
}

bool tutti_reach_map(struct tutti_reach *reach, int rank, const struct tutti_offer *offer)
{
    struct tutti_heap_view *view = &reach->views[rank];
    if (rank != reach->team->rank)
        return tutti_heap_view_cover(view, &offer->heap, offer->heap_bytes);
    *view = (struct tutti_heap_view){ .bytes = tutti_heap_view_bytes(offer->heap_bytes),
                                      .inode = offer->heap.inode };
    return true;
}

char *tutti_reach_locate(const struct tutti_reach *reach, int rank, const struct tutti_offer *offer,
                         enum tutti_buffer buffer)
{
    /* Within one process there is no view, and places are addresses. */
    return (char *)((uintptr_t)reach->views[rank].base + offer->places[buffer]);
}

/* One side sets its flag and reads the failure, the other sets the failure and reads the flags. All four
 * are sequentially consistent, so at least one side sees the other. */
bool tutti_reach_enter(struct tutti_reach *reach)
{
    atomic_store(&reach->flags[reach->team->rank].reaching, true);
    if (!atomic_load(&reach->team->control->failure))
        return true;
    tutti_reach_leave(reach);
    return false;
}

/* The exchange puts all of this rank's reads before the look at the failure. */
bool tutti_reach_leave(struct tutti_reach *reach)
{
    atomic_exchange(&reach->flags[reach->team->rank].reaching, false);
    return !atomic_load(&reach->team->control->failure);
}

void tutti_reach_withdraw(struct tutti_reach *reach)
{
    static const uint64_t PATIENCE_NS = 20 * TUTTI_MS_NS;
    struct tutti_team *team = reach->team;
    if (!atomic_load(&team->control->failure)) {
        team->seat->is_blamed = team->seat->state == TUTTI_SEAT_ABORTED;
        tutti_team_fail(team, ncclRemoteError, "rank %d has aborted or revoked its communicator", team->rank);
    }
    /* A thread always finishes its round. Another process may have been stopped in the middle of one, and
     * would go on writing whenever it is resumed. */
    uint64_t started_ns = tutti_now_ns();
    for (int peer = 0; peer < team->size; peer++) {
        while (atomic_load(&reach->flags[peer].reaching) && tutti_team_is_running(team, peer)) {
            if (!team->one_process && tutti_now_ns() - started_ns > PATIENCE_NS) {
                tutti_heap_detach(reach->offered_recv, reach->offered_recv_bytes);
                return;
            }
            usleep(100);
        }
    }
}
