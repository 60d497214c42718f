#include "cli/replay/player.h"

#include <semaphore.h>
#include <stdlib.h>

#include "cli/args.h"
#include "cli/replay/action.h"

#define PATIENCE_NS (200 * TUTTI_MS_NS)
/* How far it may get ahead of its streams. */
#define MOST_BYTES (256 * TUTTI_MIB)
enum { MOST_TURNS = 1024 };

/* A group, or a call on its own. */
struct turn {
    atomic_size_t running; /* actions that their streams have yet to pass */
    size_t logged;         /* calls that the log has yet to show done */
    size_t bytes, count;
    uint64_t number;
    struct turn *next;
    struct tutti_action actions[];
};

static struct player {
    struct tutti_cast cast;
    struct tutti_log log;
    sem_t progress;
    struct turn *first, **last;
    struct tutti_table turns; /* by number */
    uint64_t turn_count;
    size_t bytes;
} player;

static void require(ncclResult_t result)
{
    tutti_cast_require(&player.cast, result);
}

static struct tutti_role *role_of(const struct tutti_logged_call *call)
{
    return call->rank->owner;
}

/* ---- Waiting ---- */

static void note_passed(void *turn)
{
    if (--((struct turn *)turn)->running == 0)
        sem_post(&player.progress);
}

static void conclude(struct turn *turn)
{
    for (struct tutti_action *action = turn->actions; action < turn->actions + turn->count; action++) {
        struct tutti_role *role = role_of(&action->call);
        tutti_cast_enter(&player.cast, role);
        tutti_cast_check(&player.cast, role);
        require(tutti_action_check(action));
        player.cast.stage->calls++;
        player.cast.stage->unchecked_calls += !tutti_action_is_checkable(action);
        tutti_action_release(action);
        role->actions--;
        tutti_cast_release(&player.cast, role);
    }
    player.bytes -= turn->bytes;
    tutti_table_take(&player.turns, turn->number);
    free(turn);
}

/* Returns false if no turn has ended for a while. */
static bool await_any(void)
{
    struct timespec deadline = tutti_timespec_of(tutti_now_ns() + PATIENCE_NS);
    if (sem_clockwait(&player.progress, CLOCK_MONOTONIC, &deadline) != 0) {
        tutti_cast_examine(&player.cast);
        return false;
    }
    struct turn **link = &player.first;
    while ((*link)->running)
        link = &(*link)->next;
    struct turn *turn = *link;
    *link = turn->next;
    player.last = turn->next ? player.last : link;
    conclude(turn);
    return true;
}

static void await_turn(uint64_t number, bool is_patient)
{
    while (tutti_table_get(&player.turns, number) && (await_any() || is_patient))
        continue;
}

/* ---- Issuing ---- */

static uint64_t series_key(enum tutti_kind kind, int peer)
{
    return tutti_kind_is_collective(kind) ? 0 : (uint64_t)kind * TUTTI_MAX_RANKS + (uint64_t)peer;
}

static uint64_t made_by(const struct tutti_role *role, uint64_t key)
{
    return role ? (uintptr_t)tutti_table_get(&role->made, key) : 0;
}

/* Whether a rank of this very process has yet to make its part. */
static bool needs_sibling(const struct tutti_logged_call *call)
{
    const struct tutti_joined_comm *joined = role_of(call)->joined;
    enum tutti_kind kind = call->signature.kind;
    bool is_collective = tutti_kind_is_collective(kind);
    uint64_t key = series_key(is_collective        ? kind
                              : kind == TUTTI_SEND ? TUTTI_RECV
                                                   : TUTTI_SEND,
                              call->rank->rank);
    for (int peer = is_collective ? 0 : call->signature.root;
         peer <= (is_collective ? joined->ranks - 1 : call->signature.root); peer++) {
        const struct tutti_logged_rank *known = joined->members[peer].rank;
        if (known->log != player.cast.known)
            continue;
        const struct tutti_logged_rank *sibling = tutti_table_get(&player.log.ranks, known->number);
        if (made_by(sibling ? sibling->owner : NULL, key) < call->number)
            return true;
    }
    return false;
}

static void prepare(struct tutti_action *action, const struct tutti_logged_call *call)
{
    struct tutti_role *role = role_of(call);
    struct tutti_signature signature = call->signature;
    bool is_collective = tutti_kind_is_collective(signature.kind);
    uint64_t key = series_key(signature.kind, signature.root), number = made_by(role, key);
    if (is_collective || signature.op != TUTTI_OP_REFUSED)
        tutti_table_put(&role->made, key, (void *)(uintptr_t)++number);
    int receiver = is_collective ? -1 : signature.kind == TUTTI_SEND ? signature.root : call->rank->rank;

    tutti_cast_enter(&player.cast, role);
    *action = (struct tutti_action){
        *call, tutti_hash_chain(tutti_hash_chain(role->joined->index, number), (uint64_t)receiver),
        role->comm, tutti_cast_stream(&player.cast, role, call->rank->device < 0 ? call->stream : 0).handle,
        .device = role->device
    };
    action->call.number = number;
    role->actions++;
    require(tutti_action_prepare(action));
}

static void issue(struct turn *turn, bool is_group)
{
    bool is_refused = false;
    if (is_group)
        require(tutti_kit_relay(ncclGroupStart()));
    for (const struct tutti_action *action = turn->actions; action < turn->actions + turn->count; action++) {
        tutti_cast_enter(&player.cast, role_of(&action->call));
        require(tutti_action_issue(action));
        is_refused |= action->call.flags & TUTTI_EVENT_REFUSED;
    }
    ncclResult_t ended = is_group ? tutti_kit_relay(ncclGroupEnd()) : ncclSuccess;
    require(is_refused ? ncclSuccess : ended);
    for (size_t i = 0, count = turn->count; i < count; i++) {
        const struct tutti_action *action = &turn->actions[i];
        tutti_cast_enter(&player.cast, role_of(&action->call));
        require(tutti_kit_stream_call((struct tutti_kit_stream){ action->stream, action->device >= 0 },
                                      note_passed, turn));
    }
}

static void on_issued(void *context, struct tutti_logged_call *first, bool is_group)
{
    size_t count = 0;
    (void)context;
    for (const struct tutti_logged_call *call = first; call; call = call->next)
        count++;
    struct turn *turn = tutti_allocate(1, sizeof *turn + count * sizeof *turn->actions);
    turn->number = ++player.turn_count;
    /* Calls that an abort has let through come after it. */
    for (struct tutti_logged_call *call = first; call; call = call->next) {
        if (role_of(call)->is_leaving || !role_of(call)->comm)
            continue;
        struct tutti_action *action = &turn->actions[turn->count++];
        prepare(action, call);
        turn->bytes += action->send.bytes + action->recv.bytes;
        if (call->rank->device < 0 && call->flags & TUTTI_EVENT_TIMED)
            call->number = turn->number, turn->logged++;
    }
    if (!turn->count) {
        free(turn);
        return;
    }
    bool is_held_here = false, is_logged = turn->logged;
    for (size_t i = 0; i < turn->count; i++)
        is_held_here |= needs_sibling(&turn->actions[i].call);
    turn->running = turn->count;
    *player.last = turn;
    player.last = &turn->next;
    player.bytes += turn->bytes;
    tutti_table_put(&player.turns, turn->number, turn);
    issue(turn, is_group);

    if (!is_held_here && !is_logged)
        await_turn(turn->number, false);
    /* The next call may be what the earlier ones wait for. */
    while (!is_held_here && player.turns.count > 1 &&
           (player.bytes > MOST_BYTES || player.turns.count > MOST_TURNS) && await_any())
        continue;
}

static void on_ran(void *context, const struct tutti_logged_call *call, uint64_t start_ns, uint64_t ns)
{
    (void)context, (void)start_ns, (void)ns;
    struct turn *turn = tutti_table_get(&player.turns, call->number);
    if (turn && --turn->logged == 0)
        await_turn(turn->number, true);
}

static void on_noted(void *context, struct tutti_log *log, const struct tutti_event *event,
                     struct tutti_logged_rank *rank)
{
    (void)context, (void)log;
    if (rank)
        tutti_cast_follow(&player.cast, event, rank);
}

void tutti_play(const struct tutti_log *known, struct tutti_stage *stage)
{
    static const struct tutti_log_listener listener = { on_issued, on_ran, on_noted, NULL };
    struct tutti_input *input = &player.log.input;
    player.cast = (struct tutti_cast){ stage, .known = known };
    player.last = &player.first;
    sem_init(&player.progress, 0, 0);
    tutti_log_open(&player.log, known->input.path, fopen(known->input.path, "re"));
    if (known->input.is_live)
        input->limit = known->input.record_offset;
    while (tutti_input_next(input))
        tutti_log_take(&player.log, &listener);
    if (input->has_failed)
        require(tutti_kit_fail(ncclInvalidUsage, "%s, read for the second time: %s", input->path,
                               input->problem));

    while (player.first)
        await_any();
    for (struct tutti_role *role = player.cast.roles; role; role = role->next) {
        role->is_leaving = true;
        tutti_cast_release(&player.cast, role);
    }
    exit(EXIT_SUCCESS);
}
