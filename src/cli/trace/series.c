#include "cli/trace/series.h"

#include <stdlib.h>

#include "cli/args.h"

struct tutti_series *tutti_series_create(struct tutti_joined_comm *comm, int members, int sender,
                                         int receiver)
{
    struct tutti_series *series = tutti_allocate(1, sizeof *series);
    *series = (struct tutti_series){ comm, members, sender, receiver,
                                     .made = tutti_allocate(members, sizeof(uint64_t)) };
    return series;
}

void tutti_series_free(struct tutti_series *series)
{
    free(series->made);
    free(series->window);
    free(series->dispute.operation);
    free(series->stall.operation);
    free(series);
}

/* ---- The window ---- */

static struct tutti_operation *operation_at(const struct tutti_series *series, uint64_t number)
{
    return (struct tutti_operation *)(series->window + (number & (series->capacity - 1)) *
                                                           tutti_series_operation_bytes(series));
}

static void resize(struct tutti_series *series, size_t capacity)
{
    struct tutti_series old = *series;
    series->capacity = capacity;
    series->window = tutti_allocate(capacity, tutti_series_operation_bytes(series));
    for (uint64_t number = series->retired + 1; number <= series->retired + series->count; number++)
        memcpy(operation_at(series, number), operation_at(&old, number),
               tutti_series_operation_bytes(series));
    free(old.window);
}

const struct tutti_operation *tutti_series_front(const struct tutti_series *series)
{
    return series->count ? operation_at(series, series->retired + 1) : NULL;
}

void tutti_series_drop_front(struct tutti_series *series)
{
    enum { KEPT_OPERATIONS = 8 };
    series->retired++;
    series->count--;
    if (series->capacity > KEPT_OPERATIONS && series->count < series->capacity / 4)
        resize(series, series->capacity / 2);
}

/* ---- Parts ---- */

static int member_of(const struct tutti_logged_call *call)
{
    return tutti_kind_is_collective(call->signature.kind) ? call->rank->rank
                                                          : call->signature.kind == TUTTI_RECV;
}

static void weigh_ragged(struct tutti_operation *operation, const struct tutti_logged_call *call)
{
    uint64_t rank = (uint64_t)call->rank->rank, ranks = (uint64_t)call->rank->ranks;
    for (uint64_t peer = 0; peer < ranks; peer++) {
        uint64_t sent = call->counts[peer], received = call->counts[ranks + peer];
        uint64_t out = rank * ranks + peer, in = peer * ranks + rank;
        operation->balance += sent - received;
        operation->pair_balance += sent * out - received * in;
        operation->hashed_balance +=
            sent * tutti_hash_chain(~0ULL, out) - received * tutti_hash_chain(~0ULL, in);
    }
}

bool tutti_operation_find_pair(const struct tutti_operation *operation, int ranks, int *sender, int *receiver)
{
    for (uint64_t pair = 0; operation->balance && pair < (uint64_t)ranks * (uint64_t)ranks; pair++) {
        if (operation->balance * pair == operation->pair_balance &&
            operation->balance * tutti_hash_chain(~0ULL, pair) == operation->hashed_balance) {
            *sender = (int)pair / ranks, *receiver = (int)pair % ranks;
            return true;
        }
    }
    return false;
}

bool tutti_series_issue(struct tutti_series *series, struct tutti_logged_call *call)
{
    call->number = ++series->made[member_of(call)];
    bool is_new = call->number > series->retired + series->count;
    if (call->number <= series->retired)
        return false;
    if (is_new && series->count == series->capacity)
        resize(series, tutti_max(1, 2 * series->capacity));
    struct tutti_operation *operation = operation_at(series, call->number);
    if (is_new)
        memset(operation, 0, tutti_series_operation_bytes(series));
    series->count += is_new;

    bool is_timed = call->flags & TUTTI_EVENT_TIMED;
    operation->parts[member_of(call)] =
        (struct tutti_part){ is_timed ? TUTTI_PART_RUNNING : TUTTI_PART_ISSUED, call->signature,
                             call->issued_ns, 0 };
    operation->settled += !is_timed;
    operation->bytes = tutti_max(operation->bytes,
                                 tutti_max(tutti_logged_bytes(call, true), tutti_logged_bytes(call, false)));
    if (call->counts && tutti_shape_of(call->signature.kind).form == TUTTI_FORM_RAGGED)
        weigh_ragged(operation, call);
    return is_new;
}

void tutti_series_ran(struct tutti_series *series, const struct tutti_logged_call *call, uint64_t start_ns,
                      uint64_t ns)
{
    if (call->number <= series->retired)
        return;
    struct tutti_operation *operation = operation_at(series, call->number);
    operation->parts[member_of(call)] = (struct tutti_part){ TUTTI_PART_DONE, call->signature, start_ns, ns };
    operation->settled++;
}

/* ---- Findings ---- */

bool tutti_parts_agree(const struct tutti_part *one, const struct tutti_part *other)
{
    return tutti_kind_is_collective(one->signature.kind)
               ? tutti_signature_equal(one->signature, other->signature)
               : one->signature.count == other->signature.count &&
                     one->signature.type == other->signature.type;
}

static bool is_disputed(const struct tutti_operation *operation, int members)
{
    const struct tutti_part *first = NULL;
    int present = 0;
    for (const struct tutti_part *part = operation->parts; part < operation->parts + members; part++) {
        if (part->state == TUTTI_PART_ABSENT)
            continue;
        first = first ? first : part;
        present++;
        if (!tutti_parts_agree(first, part))
            return true;
    }
    return present == members && (operation->balance || operation->hashed_balance);
}

static void keep_front(const struct tutti_series *series, struct tutti_finding *finding)
{
    size_t bytes = tutti_series_operation_bytes(series);
    finding->number = series->retired + 1;
    finding->operation = memcpy(tutti_allocate(1, bytes), operation_at(series, finding->number), bytes);
}

void tutti_series_examine_front(struct tutti_series *series, bool has_stalled)
{
    if (!series->dispute.number && is_disputed(operation_at(series, series->retired + 1), series->members))
        keep_front(series, &series->dispute);
    if (!series->stall.number && has_stalled)
        keep_front(series, &series->stall);
}
