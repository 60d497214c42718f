#include "rma/rma.h"

#include <errno.h>
#include <stdlib.h>

#include "base/process.h"
#include "rma/proxy.h"
#include "rma/window.h"

static size_t share_bytes(int ranks)
{
    return tutti_round_up(sizeof(struct tutti_rma_inbox) + tutti_rma_front_bytes(ranks), TUTTI_APART_BYTES);
}

size_t tutti_rma_area_bytes(int ranks)
{
    return (size_t)ranks * share_bytes(ranks);
}

struct tutti_rma_inbox *tutti_rma_inbox_of(const struct tutti_rma *rma, int rank)
{
    return (struct tutti_rma_inbox *)(rma->area + (size_t)rank * share_bytes(rma->view.ranks));
}

struct tutti_rma_front *tutti_rma_front_of(const struct tutti_rma *rma, int rank)
{
    return (struct tutti_rma_front *)(tutti_rma_inbox_of(rma, rank) + 1);
}

static void *take(uintptr_t *next, size_t bytes)
{
    void *taken = (void *)*next;
    *next += tutti_round_up(bytes, TUTTI_APART_BYTES);
    return taken;
}

size_t tutti_rma_lay_out(struct tutti_dev_comm *tables, uint64_t **consumed, uintptr_t base)
{
    size_t ranks = (size_t)tables->ranks;
    uintptr_t next = base;
    tables->state = take(&next, sizeof *tables->state);
    tables->lives = take(&next, ranks * sizeof *tables->lives);
    tables->traffic = take(&next, ranks * sizeof *tables->traffic);
    *consumed = take(&next, ranks * TUTTI_RMA_SIGNALS * sizeof **consumed);
    tables->places = take(&next, TUTTI_GIN_WINDOWS * ranks * sizeof *tables->places);
    return next - base;
}

ncclResult_t tutti_rma_create(struct tutti_team *team, char *area, const struct tutti_rma_memory *memory,
                              void *device, struct tutti_rma **created)
{
    struct tutti_dev_comm view = { .rank = team->rank, .ranks = team->size };
    uint64_t *consumed;
    struct tutti_rma *rma = calloc(1, sizeof *rma + tutti_rma_lay_out(&view, &consumed, 0));
    if (!rma)
        return TUTTI_FAIL_ERRNO(ENOMEM, "set up windows");
    tutti_rma_lay_out(&view, &rma->consumed, (uintptr_t)(rma + 1));
    rma->view = view, rma->memory = memory, rma->device = device, rma->area = area, rma->team = team;
    rma->is_crowded = team->cores.crowded;
    rma->process = tutti_process_id();
    rma->holders = 1;
    pthread_mutex_init(&rma->mutex, NULL);
    tutti_segment_retain(rma->segment = team->segment);
    rma->view.live = tutti_rma_front_of(rma, team->rank)->live;
    rma->view.owner = rma;
    rma->tables = rma->view;

    ncclResult_t result = memory->open(rma);
    if (result == ncclSuccess)
        result = tutti_proxy_start(rma);
    if (result == ncclSuccess)
        *created = rma;
    else
        tutti_rma_release(rma);
    return result;
}

void tutti_rma_stop(struct tutti_rma *rma)
{
    tutti_proxy_stop(rma);
    tutti_rma_close(rma);
    pthread_mutex_lock(&rma->mutex);
    rma->team = NULL;
    pthread_mutex_unlock(&rma->mutex);
}

void tutti_rma_release(struct tutti_rma *rma)
{
    if (--rma->holders)
        return;
    for (int slot = 0; slot < TUTTI_GIN_WINDOWS; slot++)
        if (rma->windows[slot])
            tutti_window_free(rma, rma->windows[slot]);
    tutti_proxy_free(rma->proxy);
    rma->memory->close(rma);
    tutti_segment_release(rma->segment);
    free(rma);
}
