#include "comm/group.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/array.h"
#include "exec/cuda/executor.h"
#include "exec/host/executor.h"

struct calls {
    struct tutti_call *entries;
    size_t count, capacity;
};

/* A send to oneself or a receive from oneself, until the group's end pairs them. */
struct own_transfer {
    ncclComm_t comm;
    struct tutti_signature signature;
};

/* Kept for the thread's life, so that a warm group allocates nothing. */
struct group {
    ncclResult_t failure, broken;
    struct calls host, cuda;
    struct tutti_extent *extents; /* of the calls */
    size_t extent_count, extent_capacity;
    ncclComm_t *comms; /* of the calls, each at least once */
    size_t comm_count, comm_capacity;
    struct own_transfer *own_transfers;
    size_t own_transfer_count, own_transfer_capacity;
    struct tutti_comm_request *creations;
    size_t creation_count, creation_capacity;
    struct tutti_one_sided *one_sided;
    size_t one_sided_count, one_sided_capacity;
    struct tutti_registration *registrations;
    size_t registration_count, registration_capacity;
};

_Thread_local int tutti_group_depth;
static _Thread_local __attribute__((tls_model("initial-exec"))) struct group *current;

static pthread_key_t group_key;
static pthread_once_t group_key_once = PTHREAD_ONCE_INIT;

static void clear(struct group *group)
{
    group->host.count = group->cuda.count = group->extent_count = 0;
    group->comm_count = group->own_transfer_count = group->creation_count = 0;
    group->one_sided_count = group->registration_count = 0;
    group->failure = group->broken = ncclSuccess;
}

static void free_group(void *argument)
{
    struct group *group = argument;
    free(group->host.entries);
    free(group->cuda.entries);
    free(group->extents);
    free((void *)group->comms);
    free(group->own_transfers);
    free(group->creations);
    free(group->one_sided);
    free(group->registrations);
    free(group);
    current = NULL;
    tutti_group_depth = 0;
}

static void create_group_key(void)
{
    pthread_key_create(&group_key, free_group);
}

ncclResult_t tutti_group_start(void)
{
    if (TUTTI_UNLIKELY(!current)) {
        current = calloc(1, sizeof *current);
        if (!current)
            return TUTTI_FAIL_ERRNO(ENOMEM, "start a group");
        pthread_once(&group_key_once, create_group_key);
        pthread_setspecific(group_key, current);
    }
    tutti_group_depth++;
    return ncclSuccess;
}

ncclResult_t tutti_group_remember(ncclResult_t result)
{
    if (tutti_group_depth && current->failure == ncclSuccess && result != ncclInProgress)
        current->failure = result;
    return result;
}

ncclResult_t tutti_group_remember_broken(ncclResult_t result)
{
    if (tutti_group_depth)
        current->broken = result;
    return result;
}

void tutti_group_record_end(unsigned flags)
{
    if (tutti_recorder_is_on() && tutti_group_depth)
        tutti_recorder_note(TUTTI_EVENT_GROUP_END,
                            flags | (current->failure != ncclSuccess ? TUTTI_EVENT_REFUSED : 0), 0, NULL,
                            NULL);
}

bool tutti_group_uses(ncclComm_t comm)
{
    if (!tutti_group_depth)
        return false;
    for (size_t i = 0; i < current->comm_count; i++)
        if (current->comms[i] == comm)
            return true;
    for (size_t i = 0; i < current->creation_count; i++)
        if (current->creations[i].parent == comm)
            return true;
    for (size_t i = 0; i < current->registration_count; i++)
        if (current->registrations[i].comm == comm)
            return true;
    return false;
}

/* ---- Holding ---- */

static ncclResult_t hold_comm(struct group *group, ncclComm_t comm)
{
    if (!group->comm_count || group->comms[group->comm_count - 1] != comm) {
        TUTTI_TRY(TUTTI_ARRAY_RESERVE(group->comms, group->comm_capacity, group->comm_count + 1));
        group->comms[group->comm_count++] = comm;
    }
    return ncclSuccess;
}

/* The calls follow their extents. */
static ncclResult_t grow_extents(struct group *group, size_t count)
{
    uintptr_t old_place = (uintptr_t)group->extents;
    TUTTI_TRY(TUTTI_ARRAY_RESERVE(group->extents, group->extent_capacity, count));
    const struct calls *both[] = { &group->host, &group->cuda };
    for (size_t side = 0; side < TUTTI_COUNT_OF(both); side++) {
        for (size_t i = 0; i < both[side]->count; i++) {
            struct tutti_call *call = &both[side]->entries[i];
            if (call->extents)
                call->extents =
                    group->extents + ((uintptr_t)call->extents - old_place) / sizeof *call->extents;
        }
    }
    return ncclSuccess;
}

static ncclResult_t hold_call(struct group *group, ncclComm_t comm, const struct tutti_call *call)
{
    struct calls *calls = comm->host ? &group->host : &group->cuda;
    size_t extent_count = tutti_call_extent_count(call);
    TUTTI_TRY(TUTTI_ARRAY_RESERVE(calls->entries, calls->capacity, calls->count + 1));
    if (group->extent_count + extent_count > group->extent_capacity)
        TUTTI_TRY(grow_extents(group, group->extent_count + extent_count));
    TUTTI_TRY(hold_comm(group, comm));
    if (!tutti_kind_is_collective(call->signature.kind) && call->signature.root == comm->team.rank) {
        TUTTI_TRY(TUTTI_ARRAY_RESERVE(group->own_transfers, group->own_transfer_capacity,
                                      group->own_transfer_count + 1));
        group->own_transfers[group->own_transfer_count++] = (struct own_transfer){ comm, call->signature };
    }
    struct tutti_extent *room = extent_count ? group->extents + group->extent_count : NULL;
    tutti_call_keep(call, &calls->entries[calls->count++], &room);
    group->extent_count += extent_count;
    return ncclSuccess;
}

static ncclResult_t exit_after_holding(ncclComm_t comm, ncclResult_t held)
{
    if (TUTTI_UNLIKELY(held != ncclSuccess)) /* the call has lost its place in the order */
        tutti_team_fail_for_last_error(&comm->team, tutti_group_remember(held));
    tutti_comm_exit(comm);
    return held;
}

static ncclResult_t add(ncclComm_t comm, const struct tutti_call *call, ncclResult_t refusal)
{
    ncclResult_t started = tutti_group_start();
    ncclResult_t held =
        exit_after_holding(comm, started == ncclSuccess ? hold_call(current, comm, call) : started);
    TUTTI_TRY(started);
    tutti_group_remember(refusal);
    ncclResult_t ended = tutti_group_end();
    return refusal != ncclSuccess ? refusal : held != ncclSuccess ? held : ended;
}

ncclResult_t tutti_group_add_call(ncclComm_t comm, const struct tutti_call *call)
{
    return tutti_group_depth ? exit_after_holding(comm, hold_call(current, comm, call))
                             : add(comm, call, ncclSuccess);
}

ncclResult_t tutti_group_add_refusal(ncclComm_t comm, enum tutti_kind kind, cudaStream_t stream,
                                     ncclResult_t result)
{
    struct tutti_call call = { tutti_signature_refused(kind), &comm->team, comm->host, comm->cuda,
                               .stream = stream };
    tutti_observer_refuse(&comm->observer, kind);
    return add(comm, &call, result);
}

static ncclResult_t hold_creation(struct group *group, const struct tutti_comm_request *request)
{
    ncclResult_t result =
        TUTTI_ARRAY_RESERVE(group->creations, group->creation_capacity, group->creation_count + 1);
    if (result == ncclSuccess)
        group->creations[group->creation_count++] = *request;
    else
        tutti_comm_requests_drop(request, 1);
    return result;
}

ncclResult_t tutti_group_add_creation(const struct tutti_comm_request *request)
{
    return tutti_group_depth ? tutti_group_remember(hold_creation(current, request))
                             : tutti_comms_create(request, 1);
}

static ncclResult_t hold_registration(struct group *group, const struct tutti_registration *registration)
{
    TUTTI_TRY(TUTTI_ARRAY_RESERVE(group->registrations, group->registration_capacity,
                                  group->registration_count + 1));
    group->registrations[group->registration_count++] = *registration;
    return ncclSuccess;
}

ncclResult_t tutti_group_add_registration(const struct tutti_registration *registration)
{
    return tutti_group_depth ? tutti_group_remember(hold_registration(current, registration))
                             : tutti_windows_register(registration, 1);
}

static ncclResult_t hold_one_sided(struct group *group, const struct tutti_one_sided *call)
{
    TUTTI_TRY(TUTTI_ARRAY_RESERVE(group->one_sided, group->one_sided_capacity, group->one_sided_count + 1));
    TUTTI_TRY(hold_comm(group, call->comm));
    group->one_sided[group->one_sided_count++] = *call;
    return ncclSuccess;
}

ncclResult_t tutti_group_add_one_sided(const struct tutti_one_sided *call)
{
    return tutti_group_depth ? tutti_group_remember(hold_one_sided(current, call))
                             : tutti_one_sided_submit(call);
}

/* ---- Running ---- */

/* No peer can supply the other half of a transfer with oneself, so a missing one would wait for ever. */
static ncclResult_t pair_own_transfers(struct group *group)
{
    struct own_transfer *end = group->own_transfers + group->own_transfer_count;
    for (struct own_transfer *first = group->own_transfers; first < end; first++) {
        if (!first->comm)
            continue;
        struct own_transfer *second = first + 1;
        while (second < end &&
               (second->comm != first->comm || second->signature.kind == first->signature.kind))
            second++;
        if (second == end)
            return TUTTI_FAIL(ncclInvalidUsage,
                              "rank %d called %s on itself, with no matching %s in the same group",
                              first->signature.root, tutti_signature_describe(first->signature).text,
                              tutti_kind_name(first->signature.kind == TUTTI_SEND ? TUTTI_RECV : TUTTI_SEND));
        if (first->signature.count != second->signature.count ||
            first->signature.type != second->signature.type)
            return TUTTI_FAIL(ncclInvalidUsage, "a send and its receive disagree: rank %d called %s and %s",
                              first->signature.root, tutti_signature_describe(first->signature).text,
                              tutti_signature_describe(second->signature).text);
        second->comm = NULL;
    }
    return ncclSuccess;
}

/* Keeps what is left for the host executor: refused collectives, which have to wait for their turn. */
static void refuse_calls(struct calls *calls)
{
    size_t kept = 0;
    for (struct tutti_call *call = calls->entries; call < calls->entries + calls->count; call++) {
        struct tutti_signature refused = tutti_signature_refused(call->signature.kind);
        bool is_own = call->signature.op != TUTTI_OP_REFUSED && call->signature.root == call->team->rank;
        if (!tutti_kind_is_collective(refused.kind) && is_own)
            continue; /* no peer can miss it */
        if (!tutti_kind_is_collective(refused.kind))
            tutti_team_note_transfer(call->team, refused);
        else if (call->cuda)
            tutti_cuda_skip(call->cuda, refused);
        else
            calls->entries[kept++] =
                (struct tutti_call){ refused, call->team, call->host, .stream = call->stream };
    }
    calls->count = kept;
}

static ncclResult_t submit_one_sided(const struct group *group, bool waits, ncclResult_t result)
{
    for (size_t i = 0; i < group->one_sided_count && result == ncclSuccess; i++)
        if ((group->one_sided[i].call.request.kind == TUTTI_REQUEST_WAIT) == waits)
            result = tutti_one_sided_submit(&group->one_sided[i]);
    return result;
}

/* The GPU's first, since the host's may block. */
static ncclResult_t submit(struct group *group)
{
    ncclResult_t queued =
        group->cuda.count ? tutti_cuda_submit(group->cuda.entries, group->cuda.count) : ncclSuccess;
    ncclResult_t ran =
        group->host.count ? tutti_host_submit(group->host.entries, group->host.count) : ncclSuccess;
    if (group->cuda.count && queued == ncclSuccess)
        queued = tutti_cuda_complete(group->cuda.entries, group->cuda.count);
    return ran != ncclSuccess ? ran : queued;
}

/* Forgets the calls on a communicator that can take no more. */
static void drop_calls(struct calls *calls, ncclComm_t comm)
{
    size_t kept = 0;
    for (struct tutti_call *call = calls->entries; call < calls->entries + calls->count; call++)
        if (call->team != &comm->team)
            calls->entries[kept++] = *call;
    calls->count = kept;
}

static void drop_one_sided(struct group *group, ncclComm_t comm)
{
    size_t kept = 0;
    for (size_t i = 0; i < group->one_sided_count; i++)
        if (group->one_sided[i].comm != comm)
            group->one_sided[kept++] = group->one_sided[i];
    group->one_sided_count = kept;
}

/* One-sided calls that never wait come first, and the other ones last. */
static ncclResult_t run_calls(struct group *group, ncclResult_t result)
{
    size_t entered = 0;
    for (size_t i = 0; i < group->comm_count; i++) {
        ncclResult_t entering = tutti_comm_enter("ncclGroupEnd", group->comms[i]);
        if (entering == ncclSuccess) {
            group->comms[entered++] = group->comms[i];
            continue;
        }
        drop_calls(&group->host, group->comms[i]);
        drop_calls(&group->cuda, group->comms[i]);
        drop_one_sided(group, group->comms[i]);
        group->broken = entering;
    }
    if (result == ncclSuccess && group->own_transfer_count)
        result = pair_own_transfers(group);
    if (result != ncclSuccess) {
        refuse_calls(&group->cuda);
        refuse_calls(&group->host);
    }
    result = submit_one_sided(group, false, result);
    ncclResult_t submitted = submit(group);
    submitted = submit_one_sided(group, true, result != ncclSuccess ? result : submitted);
    for (size_t i = 0; i < entered; i++)
        tutti_comm_exit(group->comms[i]);
    return submitted != ncclSuccess ? submitted : group->broken;
}

/* They make groups of their own. After a failure they still take place, so that the peers learn of it. */
static ncclResult_t run_registrations(struct group *group, ncclResult_t result)
{
    size_t count = group->registration_count;
    clear(group);
    for (size_t i = 0; i < count && result != ncclSuccess && result != ncclInProgress; i++)
        group->registrations[i].failure = result;
    TUTTI_TRY(tutti_windows_register(group->registrations, count));
    return result;
}

ncclResult_t tutti_group_end(void)
{
    if (!tutti_group_depth)
        return TUTTI_FAIL(ncclInvalidUsage, "ncclGroupEnd: this thread has no ncclGroupStart to match");
    struct group *group = current;
    ncclResult_t result = group->failure;
    if (--tutti_group_depth)
        return result;

    if (result == ncclSuccess && group->creation_count && group->comm_count)
        result = TUTTI_FAIL(ncclInvalidUsage,
                            "ncclGroupEnd: a group cannot both create communicators and communicate");
    if (result != ncclSuccess)
        tutti_comm_requests_drop(group->creations, group->creation_count);
    if (result == ncclSuccess && group->creation_count)
        result = tutti_comms_create(group->creations, group->creation_count);
    else
        result = run_calls(group, result);
    return TUTTI_UNLIKELY(group->registration_count) ? run_registrations(group, result)
                                                     : (clear(group), result);
}

bool tutti_group_take(struct tutti_call *call)
{
    bool holds_one = current->host.count;
    if (holds_one)
        *call = current->host.entries[0];
    clear(current);
    tutti_group_depth--;
    return holds_one;
}

static double estimate_us(const struct calls *calls)
{
    double total = 0;
    for (const struct tutti_call *call = calls->entries; call < calls->entries + calls->count; call++)
        total += tutti_call_estimate_us(call);
    return total;
}

ncclResult_t tutti_group_discard(double *microseconds)
{
    if (!tutti_group_depth)
        return TUTTI_FAIL(ncclInvalidUsage,
                          "ncclGroupSimulateEnd: this thread has no ncclGroupStart to match");
    ncclResult_t result = current->failure;
    *microseconds = estimate_us(&current->host) + estimate_us(&current->cuda);
    if (--tutti_group_depth)
        return result;
    tutti_comm_requests_drop(current->creations, current->creation_count);
    clear(current);
    return result;
}
