#include "exec/host/runner.h"

/* Cells up to this length overwrite too little of a long one to take it from its holder. */
enum { SHORT_CELL_BYTES = 256 };

bool tutti_runner_init(struct tutti_runner *runner, struct tutti_team *team, char *area, tutti_fold_fn copy)
{
    *runner = (struct tutti_runner){
        .team = team,
        .copy = copy,
        .staging = area,
        .outbox.reports = (struct tutti_outbox_report *)(area + tutti_staging_bytes(team->size)),
    };
    struct tutti_outbox *outbox = &runner->outbox;
    struct tutti_outbox_report *report = &outbox->reports[team->rank];
    report->cursor = outbox->cursor = outbox->reported_cursor = outbox->cursor_limit =
        team->control->byte_origin;
    report->rounds = outbox->rounds = runner->exchange_rounds = team->control->call_origin;
    return TUTTI_ARENA_ZEROS(&team->arena, runner->posters, 2 * team->size) &&
           TUTTI_ARENA_ZEROS(&team->arena, runner->bases, tutti_base_of_peer(team->size, 0)) &&
           TUTTI_ARENA_ZEROS(&team->arena, runner->pointers, 3 * team->size) &&
           TUTTI_ARENA_ZEROS(&team->arena, runner->scalars, team->size);
}

/* ---- The outbox's flow control ---- */

/* Whether every other rank has finished with what a record that ends at `end` would overwrite. */
static bool outbox_ask_for_room(struct tutti_runner *runner, uint64_t end)
{
    struct tutti_outbox *outbox = &runner->outbox;
    uint64_t cursor_limit = outbox->cursor + TUTTI_OUTBOX_BYTES;
    uint64_t rounds_limit = outbox->rounds + TUTTI_OUTBOX_ROUNDS_AHEAD;
    for (int peer = 0; peer < runner->team->size; peer++) {
        if (peer == runner->team->rank)
            continue;
        const struct tutti_outbox_report *report = &outbox->reports[peer];
        uint64_t cursor = atomic_load_explicit(&report->cursor, memory_order_acquire) + TUTTI_OUTBOX_BYTES;
        uint64_t rounds =
            atomic_load_explicit(&report->rounds, memory_order_relaxed) + TUTTI_OUTBOX_ROUNDS_AHEAD;
        cursor_limit = tutti_is_before(cursor, cursor_limit) ? cursor : cursor_limit;
        rounds_limit = tutti_min(rounds_limit, rounds);
        if (tutti_is_before(cursor_limit, end) || outbox->rounds >= rounds_limit) {
            runner->awaited_peer = peer;
            return false;
        }
    }
    outbox->cursor_limit = cursor_limit;
    outbox->rounds_limit = rounds_limit;
    return true;
}

/* Returns whether it has reported. */
TUTTI_INLINE bool outbox_finish_round(struct tutti_runner *runner)
{
    struct tutti_outbox *outbox = &runner->outbox;
    if (++outbox->rounds % TUTTI_OUTBOX_REPORT_ROUNDS != 0 &&
        !tutti_ring_report_is_due(outbox->cursor, outbox->reported_cursor, TUTTI_OUTBOX_BYTES))
        return false;
    struct tutti_outbox_report *report = &outbox->reports[runner->team->rank];
    /* Release: this rank's reads of the cells come before their reuse. */
    atomic_store_explicit(&report->cursor, outbox->cursor, memory_order_release);
    atomic_store_explicit(&report->rounds, outbox->rounds, memory_order_relaxed);
    outbox->reported_cursor = outbox->cursor;
    return true;
}

bool tutti_runner_keep_pace(struct tutti_runner *runner, bool only_sends)
{
    struct tutti_outbox *outbox = &runner->outbox;
    if (only_sends && outbox->rounds >= outbox->rounds_limit && !outbox_ask_for_room(runner, outbox->cursor))
        return false;
    if (outbox_finish_round(runner))
        tutti_doorbell_ring(runner->team, TUTTI_RING_FOR_COLLECTIVES);
    return true;
}

/* ---- Rounds and moves ---- */

TUTTI_INLINE bool begin_round(struct tutti_runner *runner, const struct tutti_schedule *schedule)
{
    char *cells = runner->staging;
    if (TUTTI_UNLIKELY(runner->done_bytes) && tutti_team_is_interrupted(runner->team))
        return false;
    if (schedule->route == TUTTI_ROUTE_OUTBOX) {
        struct tutti_outbox *outbox = &runner->outbox;
        uint64_t start = tutti_ring_place(outbox->cursor, schedule->record_bytes, TUTTI_OUTBOX_BYTES);
        uint64_t end = start + schedule->record_bytes;
        if (schedule->posts &&
            (tutti_is_before(outbox->cursor_limit, end) || outbox->rounds >= outbox->rounds_limit) &&
            !outbox_ask_for_room(runner, end))
            return false;
        outbox->cursor = end;
        cells += start % TUTTI_OUTBOX_BYTES;
    } else if (schedule->route == TUTTI_ROUTE_EXCHANGE) {
        size_t bank = runner->exchange_rounds % 2;
        runner->turn = bank + (runner->hands[schedule->record_bytes > SHORT_CELL_BYTES][bank] ^= 2);
    }
    runner->bases[TUTTI_BASE_CELL] = runner->bases[TUTTI_BASE_BARE_CELL] = cells;
    return true;
}

TUTTI_INLINE void finish_round(struct tutti_runner *runner, const struct tutti_schedule *schedule)
{
    runner->stamp += TUTTI_STAMPS_PER_ROUND;
    if (schedule->route == TUTTI_ROUTE_EXCHANGE)
        runner->exchange_rounds++;
    else if (schedule->route == TUTTI_ROUTE_OUTBOX)
        outbox_finish_round(runner);
}

/* As an integer: a block that has run out may start past its buffer's end, or in a NULL buffer. */
TUTTI_INLINE char *locate(const struct tutti_runner *runner, const struct tutti_operand *operand, size_t turn)
{
    size_t done_bytes = operand->base >= TUTTI_BASE_OWN ? runner->done_bytes : 0;
    return (char *)((uintptr_t)runner->bases[operand->base] + operand->offsets[turn] + done_bytes);
}

TUTTI_INLINE bool await_stamp(const char *cell, size_t stamp_offset, uint64_t stamp, int spins)
{
    for (tutti_poll_payload(cell, stamp_offset); !tutti_stamp_is(cell + stamp_offset, stamp);
         tutti_poll_payload(cell, stamp_offset)) {
        if (spins-- == 0)
            return false;
        tutti_cpu_relax();
    }
    return true;
}

/* After the wait. Sources come first, since an answer goes in the cell of one. */
static void pass_scalars(struct tutti_runner *runner, const struct tutti_move *move)
{
    for (int i = 0; i < move->source_count + move->dest_count; i++) {
        if (move->operands[i].base != TUTTI_BASE_CELL)
            continue;
        uint64_t *carried =
            (uint64_t *)((char *)runner->pointers[i] + move->stamp_offset + TUTTI_STAMP_BYTES);
        if (i < move->source_count)
            runner->scalars[move->operands[i].peer] = *carried;
        else
            *carried = runner->scalars[runner->team->rank];
    }
}

/* Code that is compiled for a tiny copy knows that it has one source and one destination. */
TUTTI_INLINE bool try_move(struct tutti_runner *runner, const struct tutti_move *move, int spins,
                           bool is_tiny_copy)
{
    const struct tutti_operand *operands = move->operands;
    void *pair[2], **pointers = is_tiny_copy ? pair : runner->pointers;
    size_t turn = runner->turn;
    int sources = is_tiny_copy ? 1 : move->source_count, dests = is_tiny_copy ? 1 : move->dest_count;
    bool is_biased = !is_tiny_copy && move->biased;

    /* All that does not depend on the peers comes before the wait. */
    for (int i = 0; i < sources + dests + (is_biased ? dests : 0); i++)
        pointers[i] = locate(runner, &operands[i], turn);
    struct tutti_fold fold = {
        .sources = (const void *const *)pointers,
        .dests = pointers + sources,
        .biases = is_biased ? (const void *const *)pointers + sources + dests : NULL,
        .scalars = runner->scalars,
        .bytes = tutti_move_bytes(move, runner->done_bytes, runner->schedule->chunk_bytes),
        .source_count = sources,
        .dest_count = dests,
        .streamed_dests = runner->streams ? move->buffer_dests : 0,
        .posts = move->buffer_dests < dests,
    };

    for (int i = is_tiny_copy ? 0 : runner->sources_ready; i < sources; i++) {
        if (operands[i].base == TUTTI_BASE_CELL &&
            !await_stamp(pointers[i], move->stamp_offset, runner->stamp + move->awaited_stamp, spins)) {
            runner->sources_ready = i;
            runner->awaited_peer = operands[i].peer;
            return false;
        }
    }
    runner->sources_ready = 0;
    if (!is_tiny_copy && TUTTI_UNLIKELY(runner->schedule->has_scalars))
        pass_scalars(runner, move);

    if (is_tiny_copy) {
        if (fold.bytes && pair[0] != pair[1])
            memcpy(pair[1], pair[0], fold.bytes);
    } else if (TUTTI_UNLIKELY(fold.bytes >= TUTTI_POSTER_LEAST_BYTES) && fold.posts && !move->reduces) {
        tutti_poster_post(
            &runner->posters[2 * operands[1].peer + (runner->done_bytes >= runner->schedule->two_way_bytes)],
            &fold, runner->copy, runner->packer);
    } else {
        tutti_fold_run(&fold, move->reduces ? runner->reduce : runner->copy, runner->packer);
    }

    for (int i = sources; i < sources + dests && fold.posts; i++) {
        if (operands[i].base == TUTTI_BASE_CELL)
            tutti_stamp_post((char *)pointers[i] + move->stamp_offset, runner->stamp + move->posted_stamp);
        if (runner->schedule->route == TUTTI_ROUTE_OUTBOX && operands[i].base < TUTTI_BASE_OWN)
            tutti_ring_claim_ahead(pointers[i], runner->schedule->record_bytes, move->stamp_offset);
    }
    return true;
}

TUTTI_INLINE bool try_any_move(struct tutti_runner *runner, const struct tutti_move *move, int spins)
{
    bool is_tiny_copy = !move->reduces && move->dest_count == 1 &&
                        tutti_is_tiny(move->bytes, runner->packer) && !runner->schedule->has_scalars;
    return is_tiny_copy ? try_move(runner, move, spins, true) : try_move(runner, move, spins, false);
}

enum tutti_progress tutti_runner_advance(struct tutti_runner *runner, int spins)
{
    const struct tutti_schedule *schedule = runner->schedule;
    const struct tutti_move *move = runner->move, *end = schedule->moves + schedule->move_count;
    enum tutti_progress progress = TUTTI_STUCK;
    for (;; move = NULL) {
        if (!move) {
            if (!begin_round(runner, schedule))
                break;
            move = schedule->moves;
        }
        for (; move < end && try_any_move(runner, move, spins); move++)
            progress = TUTTI_MOVED;
        if (move < end)
            break;
        finish_round(runner, schedule);
        if (--runner->rounds_left == 0) {
            runner->move = NULL;
            return TUTTI_DONE;
        }
        runner->done_bytes += schedule->chunk_bytes;
    }
    runner->move = move;
    return progress;
}
