#include "comm/windows.h"

#include <errno.h>
#include <stdlib.h>

#include "base/process.h"
#include "comm/group.h"
#include "exec/cuda/executor.h"
#include "exec/cuda/guest.h"
#include "exec/host/executor.h"
#include "rma/window.h"

size_t tutti_comm_rma_offset(int ranks)
{
    return tutti_round_up(tutti_max(tutti_host_area_bytes(ranks), tutti_cuda_area_bytes(ranks)),
                          TUTTI_APART_BYTES);
}

/* ---- Registering. A round has one attempt for each of some communicators ---- */

struct attempt {
    struct tutti_registration given;
    bool is_front, is_voting;
    ncclResult_t result;
    char message[TUTTI_MESSAGE_BYTES];
    cudaStream_t stream;
    void *allocation;
    struct tutti_window *window;
    struct tutti_window_bid *bids;
    struct tutti_window_outcome *outcomes;
};

static void note(struct attempt *attempt, ncclResult_t result)
{
    if (attempt->result != ncclSuccess || result == ncclSuccess)
        return;
    attempt->result = result;
    snprintf(attempt->message, sizeof attempt->message, "%s", tutti_error_last());
}

/* Ranks that cannot even vote have to fail the communicator. */
static ncclResult_t prepare(struct attempt *attempt)
{
    ncclComm_t comm = attempt->given.comm;
    size_t ranks = (size_t)comm->team.size;
    struct tutti_rma *rma = comm->rma;
    attempt->bids = calloc(ranks, sizeof *attempt->bids);
    attempt->outcomes = calloc(ranks, sizeof *attempt->outcomes);
    ncclResult_t result =
        attempt->bids && attempt->outcomes ? ncclSuccess : TUTTI_FAIL_ERRNO(ENOMEM, "register a window");
    if (result == ncclSuccess && comm->cuda)
        result = tutti_guest_stream_create(comm->device, &attempt->stream);
    if (result == ncclSuccess && !rma)
        result =
            tutti_rma_create(&comm->team, (char *)comm->team.area + tutti_comm_rma_offset(comm->team.size),
                             comm->cuda ? tutti_cuda_rma_memory : &tutti_rma_host_memory, comm->cuda, &rma);
    comm->rma = rma;
    return result == ncclSuccess ? result : tutti_team_fail_for_last_error(&comm->team, result);
}

static ncclResult_t bid(struct attempt *attempt, struct tutti_window_bid *own)
{
    const struct tutti_registration *given = &attempt->given;
    struct tutti_rma *rma = given->comm->rma;
    if (attempt->is_front)
        return tutti_window_bid(rma, (void *)rma->tables.live, tutti_rma_front_bytes(rma->view.ranks), own);
    TUTTI_TRY(given->failure);
    if (!given->dev_comm)
        return tutti_window_bid(rma, given->buffer, given->bytes, own);
    struct tutti_dev_needs needs = given->needs;
    const int terms[] = { needs.contexts, needs.signals, needs.counters, needs.barriers };
    for (size_t i = 0; i < TUTTI_COUNT_OF(terms); i++)
        own->terms = tutti_hash_chain(own->terms, (uint64_t)terms[i] + 1);
    size_t bytes = (tutti_gin_words_before(needs, rma->view.ranks, needs.contexts, 0) + 1) * sizeof(uint64_t);
    TUTTI_TRY(rma->memory->allocate(rma, bytes, &attempt->allocation));
    return tutti_window_bid(rma, attempt->allocation, bytes, own);
}

/* An allgather of each attempt's bids, or of its outcomes. */
static void exchange(struct attempt *attempts, size_t count, bool of_bids)
{
    ncclResult_t result = tutti_group_start();
    for (struct attempt *attempt = attempts; attempt < attempts + count && result == ncclSuccess; attempt++) {
        ncclComm_t comm = attempt->given.comm;
        if (!attempt->is_voting || tutti_comm_enter("ncclCommWindowRegister", comm) != ncclSuccess)
            continue;
        size_t bytes = of_bids ? sizeof *attempt->bids : sizeof *attempt->outcomes;
        char *all = of_bids ? (char *)attempt->bids : (char *)attempt->outcomes;
        tutti_group_add_call(
            comm, &(struct tutti_call){ { .count = bytes, .kind = TUTTI_ALL_GATHER, .type = ncclUint8 },
                                        &comm->team,
                                        comm->host,
                                        comm->cuda,
                                        attempt->stream,
                                        .send = all + (size_t)comm->team.rank * bytes,
                                        .recv = all });
    }
    result = result == ncclSuccess ? tutti_group_end() : result;
    for (struct attempt *attempt = attempts; attempt < attempts + count; attempt++) {
        ncclComm_t comm = attempt->given.comm;
        if (!attempt->is_voting)
            continue;
        /* Only a lack of memory leaves no trace in the communicator that it has hit. */
        ncclResult_t own = result == ncclSystemError ? result
                           : comm->cuda              ? tutti_cuda_finish(comm->cuda)
                                                     : ncclSuccess;
        own = own != ncclSuccess ? own
              : comm->state != TUTTI_COMM_OPEN
                  ? tutti_comm_refuse("ncclCommWindowRegister", comm, comm->state)
                  : tutti_team_interruption(&comm->team);
        note(attempt, own);
        attempt->is_voting = own == ncclSuccess;
    }
}

static void conclude(struct attempt *attempt)
{
    const struct tutti_registration *given = &attempt->given;
    struct tutti_rma *rma = given->comm->rma;
    struct tutti_window *window = attempt->window;
    if (attempt->result != ncclSuccess) {
        if (window)
            tutti_window_free(rma, window);
        if (attempt->allocation)
            rma->memory->free(rma, attempt->allocation);
    } else if (attempt->is_front) {
        rma->front = window->handle;
    } else if (given->dev_comm) {
        window->owns_buffer = true;
        rma->holders++;
        *given->dev_comm = rma->tables;
        given->dev_comm->needs = given->needs, given->dev_comm->window = window->handle,
        given->dev_comm->words = window->buffer;
    } else {
        *given->window = window->handle;
        tutti_info(TUTTI_SUBSYS_REG, "comm %p: window %p has %zu bytes at %p", (void *)given->comm,
                   (void *)window->handle, given->bytes, given->buffer);
        if (given->comm->cuda)
            tutti_cuda_register(given->comm->cuda, given->buffer, given->bytes);
    }
    if (attempt->stream)
        tutti_guest_stream_destroy(attempt->stream);
    free(attempt->bids);
    free(attempt->outcomes);
}

static void run_round(struct attempt *attempts, size_t count)
{
    struct attempt *end = attempts + count;
    for (struct attempt *attempt = attempts; attempt < end; attempt++) {
        note(attempt, prepare(attempt));
        if ((attempt->is_voting = attempt->result == ncclSuccess)) {
            struct tutti_window_bid *own = &attempt->bids[attempt->given.comm->team.rank];
            note(attempt, own->failure = bid(attempt, own));
        }
    }
    exchange(attempts, count, true);
    for (struct attempt *attempt = attempts; attempt < end; attempt++) {
        if (!attempt->is_voting)
            continue;
        struct tutti_window_outcome *own = &attempt->outcomes[attempt->given.comm->team.rank];
        ncclResult_t agreed =
            tutti_window_map(attempt->given.comm->rma, attempt->bids, &attempt->window, own);
        note(attempt, agreed != ncclSuccess ? agreed : own->failure);
        attempt->is_voting = agreed == ncclSuccess;
    }
    exchange(attempts, count, false);
    for (struct attempt *attempt = attempts; attempt < end; attempt++) {
        if (attempt->is_voting)
            note(attempt, tutti_window_commit(attempt->given.comm->rma, attempt->outcomes));
        conclude(attempt);
    }
}

/* Takes each communicator's first registration that is left, or its front ahead of that. */
static size_t draw_round(const struct tutti_registration *registrations, size_t count, size_t *sources,
                         const bool *is_over, struct attempt *attempts)
{
    size_t drawn = 0;
    for (size_t i = 0; i < count; i++) {
        ncclComm_t comm = registrations[i].comm;
        bool is_first = !is_over[i];
        for (size_t earlier = 0; earlier < drawn && is_first; earlier++)
            is_first = attempts[earlier].given.comm != comm;
        if (is_first) {
            sources[drawn] = i;
            attempts[drawn++] =
                (struct attempt){ registrations[i], .is_front = !comm->rma || !comm->rma->front };
        }
    }
    return drawn;
}

/* A communicator that is not open holds up none of the others. */
static ncclResult_t run_rounds(const struct tutti_registration *registrations, size_t count,
                               struct attempt *attempts, size_t *sources, uint32_t *states, bool *is_over)
{
    struct attempt failed = { .result = ncclSuccess };
    for (size_t i = 0; i < count; i++)
        if ((is_over[i] = (states[i] = tutti_comm_visit(registrations[i].comm)) != TUTTI_COMM_OPEN))
            note(&failed, tutti_comm_refuse("ncclCommWindowRegister", registrations[i].comm, states[i]));
    for (size_t drawn; (drawn = draw_round(registrations, count, sources, is_over, attempts));) {
        run_round(attempts, drawn);
        for (size_t i = 0; i < drawn; i++) {
            is_over[sources[i]] = !attempts[i].is_front || attempts[i].result != ncclSuccess;
            if (failed.result == ncclSuccess)
                failed = attempts[i];
        }
    }
    for (size_t i = 0; i < count; i++)
        if (states[i] != TUTTI_COMM_CLOSED)
            tutti_comm_depart(registrations[i].comm);
    if (failed.result != ncclSuccess)
        tutti_error_set(failed.message);
    return failed.result;
}

ncclResult_t tutti_windows_register(const struct tutti_registration *registrations, size_t count)
{
    struct attempt *attempts =
        malloc(count * (sizeof *attempts + sizeof(size_t) + sizeof(uint32_t) + sizeof(bool)));
    if (!attempts)
        return TUTTI_FAIL_ERRNO(ENOMEM, "register windows");
    size_t *sources = (size_t *)(attempts + count);
    uint32_t *states = (uint32_t *)(sources + count);
    ncclResult_t result =
        run_rounds(registrations, count, attempts, sources, states, (bool *)(states + count));
    free(attempts);
    return result;
}

ncclResult_t tutti_window_deregister(ncclComm_t comm, ncclWindow_t window)
{
    struct tutti_rma *rma = comm->rma;
    struct tutti_window *found = rma && window != rma->front ? tutti_window_find(rma, window) : NULL;
    if (!found || found->owns_buffer)
        return TUTTI_FAIL(ncclInvalidArgument,
                          "ncclCommWindowDeregister: win %p is not registered with this communicator",
                          (void *)window);
    tutti_comm_drain(comm); /* after a failure, the calls that are left are refused */
    tutti_window_free(rma, found);
    return ncclSuccess;
}

ncclResult_t tutti_dev_comm_free(const struct tutti_dev_comm *dev_comm)
{
    struct tutti_rma *rma = dev_comm->owner;
    struct tutti_window *window = rma ? tutti_window_find(rma, dev_comm->window) : NULL;
    if (!window)
        return TUTTI_FAIL(ncclInvalidArgument, "tutti_dev_comm_destroy: dev_comm %p is not live",
                          (void *)dev_comm);
    if (rma->process != tutti_process_id()) /* it stays the parent's */
        return ncclSuccess;
    const struct tutti_team *team = rma->team;
    if (team && tutti_comm_visit(tutti_comm_of(team)) != TUTTI_COMM_CLOSED) {
        if (rma->team)
            tutti_comm_drain(tutti_comm_of(team));
        tutti_comm_depart(tutti_comm_of(team));
    }
    tutti_window_free(rma, window);
    tutti_rma_release(rma);
    return ncclSuccess;
}

ncclResult_t tutti_one_sided_submit(const struct tutti_one_sided *call)
{
    ncclComm_t comm = call->comm;
    if (comm->cuda)
        return tutti_cuda_submit_one_sided(comm->cuda, &call->call, call->stream,
                                           comm->settings.values[TUTTI_SETTING_COPY_ENGINES]);
    return call->stream ? tutti_host_queue_one_sided(comm->host, &call->call, call->stream)
                        : tutti_host_run_one_sided(comm->host, &call->call);
}
