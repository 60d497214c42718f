/* direct.c: a long call's notes, and the work on peers' buffers that they may lead to. */
#include "exec/host/stages.h"

/* Up to here an exchange of notes is worth saving. So after one that has led to nothing, this many more of
 * the same call go without. With the one that tries again they make a prime, which falls in with no program's
 * cycle. */
#define NOTED_BYTES (4 * TUTTI_MIB)
enum { UNNOTED_CALLS = 16 };

/* ---- The work ---- */

/* The rounds that go through the next column of the schedule's own rows. */
static bool run_column(struct tutti_collective *collective)
{
    struct tutti_runner *runner = &collective->runner;
    const struct tutti_flow *plan = &collective->direct_flow;
    struct tutti_schedule *part = &collective->column_schedule;
    *part = *runner->schedule;
    runner->schedule = part;
    size_t end_bytes = (collective->column + 1) * plan->column_bytes;
    for (runner->done_bytes = end_bytes - plan->column_bytes; runner->done_bytes < end_bytes;
         runner->done_bytes += part->chunk_bytes) {
        part->chunk_bytes = tutti_min(part->chunk_bytes, end_bytes - runner->done_bytes);
        runner->rounds_left = 1;
        if (tutti_runner_advance(runner, 0) != TUTTI_DONE)
            return false;
    }
    return true;
}

/* For a block that arrives as one row, and that the schedule would slice. */
static bool run_column_as_call(struct tutti_collective *collective, struct tutti_signature signature)
{
    struct tutti_runner *runner = &collective->runner;
    const struct tutti_flow *plan = &collective->direct_flow;
    size_t first = collective->column * plan->column_bytes;
    signature.count =
        tutti_min(plan->column_bytes, plan->row_bytes - first) / tutti_type_bytes(signature.type);
    runner->schedule = tutti_schedule_cache_get(&collective->schedules, signature, true);
    runner->rounds_left = runner->schedule->rounds;
    for (int base = TUTTI_BASE_OWN; base < tutti_base_of_peer(runner->team->size, 0); base++)
        runner->bases[base] = (char *)((uintptr_t)runner->bases[base] + first);
    return tutti_runner_advance(runner, 0) == TUTTI_DONE;
}

/* A direct schedule has no cell to wait for, so it stops only for a failure. */
static bool work(struct tutti_collective *collective, const struct tutti_call *call)
{
    struct tutti_runner *runner = &collective->runner;
    /* For peers to do their shares meanwhile. */
    tutti_doorbell_ring(runner->team, TUTTI_RING_FOR_COLLECTIVES);
    for (int peer = 0; peer < runner->team->size; peer++)
        for (int buffer = 0; buffer < TUTTI_BUFFER_COUNT; buffer++)
            runner->bases[tutti_base_of_peer(peer, buffer)] =
                tutti_reach_locate(&collective->reach, peer, &collective->notes[peer].offer, buffer);
    if (!tutti_reach_enter(&collective->reach))
        return false;
    tutti_stage_even(collective, call, true);
    runner->scalars[call->team->rank] = collective->notes[call->team->rank].scalar; /* as peers have it */
    if (collective->gang)
        runner->packer = tutti_gang_hire(
            collective->gang,
            tutti_shape_reduces(tutti_shape_of(call->signature.kind)) ? runner->reduce : runner->copy);
    const struct tutti_flow *plan = &collective->direct_flow;
    size_t row_bytes = tutti_direct_row_bytes(call->signature.kind,
                                              tutti_signature_block_bytes(call->signature), call->team->size);
    bool is_done = !plan->columns                 ? tutti_runner_advance(runner, 0) == TUTTI_DONE
                   : plan->row_bytes == row_bytes ? run_column(collective)
                                                  : run_column_as_call(collective, call->signature);
    runner->packer = NULL;
    return tutti_reach_leave(&collective->reach) && is_done;
}

/* One barrier says that all ranks have finished a column, and have the inputs of the next. After the last,
 * nobody may return while a peer still works on its buffers. */
static bool await_column(struct tutti_collective *collective, const struct tutti_call *call, size_t column)
{
    bool is_over = column >= collective->direct_flow.columns;
    collective->column = column;
    tutti_doorbell_ring(call->team, TUTTI_RING_FOR_COLLECTIVES);
    if (!is_over && call->flow && !tutti_flow_await(call->flow, call->team, column))
        return false;
    tutti_stage_barrier(collective, is_over ? TUTTI_STAGE_LAST : TUTTI_STAGE_LANDED);
    return true;
}

static bool work_on_column(struct tutti_collective *collective, const struct tutti_call *call)
{
    if (call->flow && collective->column)
        *call->flow->finished |= UINT64_C(1) << (collective->column - 1);
    return work(collective, call) && await_column(collective, call, collective->column + 1);
}

/* If one rank's inputs are still arriving, all work by columns. */
static bool begin_work(struct tutti_collective *collective, const struct tutti_call *call)
{
    bool flows = false;
    for (int rank = 0; rank < call->team->size; rank++)
        flows |= collective->notes[rank].flows;
    collective->direct_flow = flows ? tutti_flow_plan(call->team, call->signature) : (struct tutti_flow){ 0 };
    collective->column = 0;
    return flows ? await_column(collective, call, 0) : work_on_column(collective, call);
}

/* ---- Notes ---- */

static struct tutti_letdown *letdown_of(struct tutti_collective *collective, struct tutti_signature signature)
{
    return &collective->letdowns[tutti_signature_hash(signature) % TUTTI_COUNT_OF(collective->letdowns)];
}

bool tutti_direct_start(struct tutti_collective *collective, const struct tutti_call *call)
{
    struct tutti_letdown *letdown = letdown_of(collective, call->signature);
    if (letdown->calls_left && tutti_signature_equal(letdown->signature, call->signature)) {
        letdown->calls_left--;
        return tutti_stage_data(collective, call);
    }
    struct tutti_note *note = &collective->notes[call->team->rank];
    note->offer.heap_bytes = TUTTI_NO_OFFER;
    if (!call->packer)
        note->offer = tutti_reach_offer(&collective->reach, call);
    collective->offered = note->offer.heap_bytes != TUTTI_NO_OFFER;
    note->flows = call->flow;
    note->wants_loans = call->signature.kind == TUTTI_SCATTER &&
                        tutti_loans_suit_scatter(&collective->ragged.courier.loans, call,
                                                 tutti_widest_bytes(call->signature, call->team->size));
    note->scalar = tutti_call_scalar(call);
    tutti_stage_records(collective, TUTTI_STAGE_NOTES, collective->notes, sizeof *note);
    return true;
}

static bool map_heaps(struct tutti_collective *collective, const struct tutti_call *call)
{
    bool lacking = false, mapped = true;
    for (int rank = 0; rank < call->team->size; rank++) {
        if (tutti_reach_lacks(&collective->reach, rank, &collective->notes[rank].offer)) {
            lacking = true;
            mapped &= tutti_reach_map(&collective->reach, rank, &collective->notes[rank].offer);
        }
    }
    if (!lacking)
        return begin_work(collective, call);
    collective->mapped[call->team->rank] = mapped;
    tutti_stage_records(collective, TUTTI_STAGE_MAPPED, collective->mapped, sizeof mapped);
    return true;
}

static bool after_notes(struct tutti_collective *collective, const struct tutti_call *call)
{
    bool all_offer = true, all_want_loans = true;
    for (int rank = 0; rank < call->team->size; rank++) {
        collective->runner.scalars[rank] = collective->notes[rank].scalar;
        all_offer &= collective->notes[rank].offer.heap_bytes != TUTTI_NO_OFFER;
        all_want_loans &= collective->notes[rank].wants_loans;
    }
    collective->offered = all_offer;
    if (all_offer)
        return map_heaps(collective, call);
    if (all_want_loans)
        return tutti_stage_ragged(collective, call);
    if (tutti_widest_bytes(call->signature, call->team->size) < NOTED_BYTES)
        *letdown_of(collective, call->signature) = (struct tutti_letdown){ call->signature, UNNOTED_CALLS };
    return tutti_stage_data(collective, call);
}

static bool after_mapping(struct tutti_collective *collective, const struct tutti_call *call)
{
    for (int rank = 0; rank < call->team->size; rank++) {
        if (!collective->mapped[rank]) {
            tutti_info(
                TUTTI_SUBSYS_SHM,
                "rank %d: scratch and ncclMemAlloc buffers will be staged, since rank %d cannot map them",
                call->team->rank, rank);
            collective->reach.denied = true;
            collective->offered = false;
            return tutti_stage_data(collective, call);
        }
    }
    return begin_work(collective, call);
}

bool tutti_direct_go_on(struct tutti_collective *collective, const struct tutti_call *call)
{
    return (collective->stage == TUTTI_STAGE_NOTES    ? after_notes
            : collective->stage == TUTTI_STAGE_MAPPED ? after_mapping
                                                      : work_on_column)(collective, call);
}
