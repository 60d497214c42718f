#include "exec/cuda/mapping.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/process.h"
#include "link/idle.h"

/* The owner moves an offer to OFFERED and WITHDRAWN, the importer to ANSWERED and FREE. */
enum offer_state { FREE, OFFERED, ANSWERED, WITHDRAWN, STATE_COUNT };

static uint32_t offer_word(int importer, enum offer_state state)
{
    return (uint32_t)importer * STATE_COUNT + state;
}

static struct tutti_offer *offer_at(const struct tutti_area *area, int owner, int number)
{
    return &area->offers[(size_t)owner * area->board.exports_per_rank + number];
}

static int offers_used(const struct tutti_area *area, int owner)
{
    return (int)area->desks[owner].offers_used;
}

void tutti_bell_ring(struct tutti_desk *desk)
{
    desk->bell++;
    syscall(SYS_futex, &desk->bell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void tutti_bell_sleep(struct tutti_desk *desk, uint32_t heard, uint64_t longest_ns)
{
    struct timespec longest = tutti_timespec_of(longest_ns);
    syscall(SYS_futex, &desk->bell, FUTEX_WAIT, heard, &longest, NULL, 0);
}

/* ---- The owner ---- */

static void withdraw(struct tutti_mappings *mappings, int number)
{
    const struct tutti_area *area = &mappings->crew->area;
    struct tutti_export *export = &mappings->exports[number];
    export->allocation.id = 0;
    offer_at(area, mappings->rank, number)->importer_and_state = offer_word(export->importer, WITHDRAWN);
    tutti_bell_ring(&area->desks[export->importer]);
}

bool tutti_allocation_ticket(struct tutti_allocation allocation, struct tutti_import_ticket *ticket)
{
    ticket->process = tutti_process_id();
    ticket->block_id = allocation.block_id;
    ticket->offset = allocation.base - allocation.block;
    return tutti_driver.cuIpcGetMemHandle(&ticket->handle, allocation.base) == CUDA_SUCCESS;
}

static int offer(struct tutti_mappings *mappings, struct tutti_allocation allocation, int importer,
                 bool scratch)
{
    const struct tutti_area *area = &mappings->crew->area;
    int rank = mappings->rank, number = 0;
    int limit = area->board.exports_per_rank - (scratch ? 0 : 3 * area->board.ranks + 32);
    while (number < limit && offer_at(area, rank, number)->importer_and_state % STATE_COUNT != FREE)
        number++;
    struct tutti_offer *free_offer = offer_at(area, rank, number);
    if (number == limit || !tutti_allocation_ticket(allocation, &free_offer->ticket))
        return -1;

    mappings->exports[number] = (struct tutti_export){ allocation, importer, { .kind = TUTTI_KIND_COUNT } };
    *tutti_board_mapped(&area->board, rank, number) = 0;
    free_offer->error = CUDA_SUCCESS;
    free_offer->import = NULL;
    free_offer->importer_and_state = offer_word(importer, OFFERED);
    if (number == offers_used(area, rank))
        area->desks[rank].offers_used++;
    tutti_bell_ring(&area->desks[importer]);
    return number;
}

int tutti_mappings_export(struct tutti_mappings *mappings, struct tutti_allocation allocation, int importer,
                          bool scratch, const struct tutti_signature *call)
{
    pthread_mutex_lock(&mappings->mutex);
    int number = offers_used(&mappings->crew->area, mappings->rank) - 1;
    while (number >= 0 && (mappings->exports[number].allocation.id != allocation.id ||
                           mappings->exports[number].importer != importer))
        number--;
    if (number < 0)
        number = offer(mappings, allocation, importer, scratch);
    if (number >= 0 && call)
        mappings->exports[number].awaited_by = *call;
    pthread_mutex_unlock(&mappings->mutex);
    return number;
}

static bool is_answered(void *offer)
{
    return ((const struct tutti_offer *)offer)->importer_and_state % STATE_COUNT == ANSWERED;
}

ncclResult_t tutti_mappings_await(const struct tutti_mappings *mappings, int number)
{
    struct tutti_offer *made = offer_at(&mappings->crew->area, mappings->rank, number);
    struct tutti_awaited awaited = { mappings->team,
                                     mappings->exports[number].importer,
                                     { .kind = TUTTI_KIND_COUNT } };
    TUTTI_TRY(tutti_idle_until(&awaited, 0, is_answered, made));
    if (made->error)
        return TUTTI_FAIL(
            ncclUnhandledCudaError,
            "rank %d could not map the memory of this rank's GPU: %s. TUTTI_GPU_PATH=staged does without",
            awaited.peer, tutti_driver_describe((CUresult)made->error));
    return ncclSuccess;
}

CUdeviceptr tutti_mappings_resolve(struct tutti_mappings *mappings, uint64_t reference, int worker)
{
    const struct tutti_area *area = &mappings->crew->area;
    if (mappings->crew->mates[worker].is_here)
        return reference;
    CUdeviceptr address = 0;
    pthread_mutex_lock(&mappings->mutex);
    for (int number = 0; number < offers_used(area, mappings->rank); number++) {
        const struct tutti_export *export = &mappings->exports[number];
        uint64_t base = reference & TUTTI_REFERENCE_INDIRECT
                            ? tutti_reference_indirect(number)
                            : *tutti_board_mapped(&area->board, mappings->rank, number) & ~TUTTI_MAPPED_NEVER;
        if (export->allocation.id && export->importer == worker &&
            reference - base < export->allocation.bytes)
            address = export->allocation.base + (reference - base);
    }
    pthread_mutex_unlock(&mappings->mutex);
    return address;
}

/* A free waits for all queued work before the id changes, so no operation can still use the export. */
static bool was_freed(struct tutti_allocation allocation)
{
    unsigned long long id = 0;
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
    void *answer = &id;
    return tutti_driver.cuPointerGetAttributes(1, &attribute, &answer, allocation.base) == CUDA_SUCCESS &&
           id != allocation.id;
}

void tutti_mappings_prune(struct tutti_mappings *mappings)
{
    pthread_mutex_lock(&mappings->mutex);
    for (int number = 0; number < offers_used(&mappings->crew->area, mappings->rank); number++)
        if (mappings->exports[number].allocation.id && was_freed(mappings->exports[number].allocation))
            withdraw(mappings, number);
    pthread_mutex_unlock(&mappings->mutex);
}

bool tutti_mappings_find_awaited(struct tutti_mappings *mappings, int *number, struct tutti_export *awaited,
                                 CUresult *error)
{
    const struct tutti_area *area = &mappings->crew->area;
    bool found = false;
    pthread_mutex_lock(&mappings->mutex);
    for (int i = 0; i < offers_used(area, mappings->rank) && !found; i++) {
        *number = i;
        *awaited = mappings->exports[i];
        *error = (CUresult)offer_at(area, mappings->rank, i)->error;
        found = awaited->allocation.id && awaited->awaited_by.kind != TUTTI_KIND_COUNT &&
                !*tutti_board_mapped(&area->board, mappings->rank, i);
    }
    pthread_mutex_unlock(&mappings->mutex);
    return found;
}

/* ---- The importer ---- */

static bool open_offer(const struct tutti_mappings *mappings, int owner, int number)
{
    const struct tutti_area *area = &mappings->crew->area;
    struct tutti_offer *opened = offer_at(area, owner, number);
    CUdeviceptr address;
    CUresult error = tutti_import_open(mappings->device, &opened->ticket, &opened->import, &address);
    if (error == CUDA_ERROR_NOT_READY)
        return false;
    if (error)
        opened->error = error;
    else
        *tutti_board_mapped(&area->board, owner, number) = address;
    /* If it has been withdrawn meanwhile, the bell has rung again. */
    uint32_t offered = offer_word(mappings->rank, OFFERED);
    atomic_compare_exchange_strong(&opened->importer_and_state, &offered,
                                   offer_word(mappings->rank, ANSWERED));
    return true;
}

static bool visit_offers(struct tutti_mappings *mappings, bool leaving)
{
    const struct tutti_area *area = &mappings->crew->area;
    bool is_done = true;
    for (int owner = 0; owner < area->board.ranks; owner++) {
        for (int number = 0; number < offers_used(area, owner); number++) {
            struct tutti_offer *visited = offer_at(area, owner, number);
            uint32_t seen = visited->importer_and_state;
            bool is_withdrawn = seen == offer_word(mappings->rank, WITHDRAWN);
            if ((is_withdrawn || (leaving && seen == offer_word(mappings->rank, ANSWERED))) &&
                visited->import)
                tutti_import_release(visited->import);
            if (is_withdrawn)
                visited->importer_and_state = FREE;
            else if (seen == offer_word(mappings->rank, OFFERED) && !leaving)
                is_done &= open_offer(mappings, owner, number);
        }
    }
    return is_done;
}

bool tutti_mappings_answer(struct tutti_mappings *mappings)
{
    return visit_offers(mappings, false);
}

/* ---- Both ---- */

ncclResult_t tutti_mappings_create(struct tutti_mappings *mappings, struct tutti_cuda_crew *crew,
                                   const struct tutti_device *device, struct tutti_team *team)
{
    *mappings = (struct tutti_mappings){
        .team = team, .crew = crew, .device = device, .rank = team->rank, .mutex = PTHREAD_MUTEX_INITIALIZER
    };
    mappings->exports = calloc((size_t)crew->area.board.exports_per_rank, sizeof *mappings->exports);
    return mappings->exports ? ncclSuccess : TUTTI_FAIL_ERRNO(ENOMEM, "create a GPU rank");
}

void tutti_mappings_destroy(struct tutti_mappings *mappings)
{
    if (!mappings->exports)
        return;
    for (int number = 0; number < offers_used(&mappings->crew->area, mappings->rank); number++)
        if (mappings->exports[number].allocation.id)
            withdraw(mappings, number);
    visit_offers(mappings, true);
    free(mappings->exports);
    mappings->exports = NULL;
}
