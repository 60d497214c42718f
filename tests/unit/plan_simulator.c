#include "unit/plan_simulator.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "exec/host/runner.h"
#include "kit/data.h"
#include "support/check.h"

enum { WORD = sizeof(uint64_t), DEEPEST_INTERRUPTION = 3 };

struct buffers {
    uint64_t *of[TUTTI_BUFFER_COUNT];
    uint64_t *allocation;
};

struct simulated_rank {
    struct tutti_team team;
    struct tutti_runner runner;
    struct tutti_schedule schedule;
    int call;
    bool has_started, is_running;
    struct buffers *buffers; /* for each call */
};

static struct {
    struct simulation given;
    struct simulated_rank *ranks;
    uint64_t draws;
    int depth;
} world;

void tutti_doorbell_wake(struct tutti_team *team, uint32_t rings)
{
    (void)rings;
    TUTTI_TEST_FAIL("rank %d wrote over the team's control block", team->rank);
}

static uint64_t draw(uint64_t below)
{
    return tutti_kit_random(world.given.seed, world.draws++) % below;
}

/* ---- What the calls mean, said independently of plan/collective.h ---- */

static size_t block_words(const struct simulated_call *call, int source, int dest)
{
    if (call->kind != TUTTI_REDUCE_SCATTER_V && call->kind != TUTTI_ALL_GATHER_V)
        return call->words;
    return tutti_kit_random(call->words, (uint64_t)(call->kind == TUTTI_ALL_GATHER_V ? source : dest)) %
           (call->words + 1);
}

static uint64_t input(int call, int rank, enum tutti_buffer buffer, size_t index)
{
    return tutti_kit_random((uint64_t)call << 32 | (uint64_t)rank << 2 | buffer, index);
}

static uint64_t combine(uint64_t left, uint64_t right)
{
    return tutti_hash_chain(3 * left, right);
}

static bool sends_a_block_to_each(enum tutti_kind kind)
{
    return kind == TUTTI_REDUCE_SCATTER || kind == TUTTI_SCATTER || kind == TUTTI_ALL_TO_ALL ||
           kind == TUTTI_REDUCE_SCATTER_V;
}

static bool gets_a_block_from_each(enum tutti_kind kind)
{
    return kind == TUTTI_ALL_GATHER || kind == TUTTI_GATHER || kind == TUTTI_ALL_TO_ALL ||
           kind == TUTTI_ALL_GATHER_V;
}

static uint64_t expected_word(int number, int rank, int block, size_t index)
{
    const struct simulated_call *call = &world.given.calls[number];
    size_t sent_index = index + (sends_a_block_to_each(call->kind) ? (size_t)rank * call->words : 0);
    if (gets_a_block_from_each(call->kind))
        return input(number, block, TUTTI_BUFFER_SEND, sent_index);
    if (call->kind == TUTTI_BROADCAST || call->kind == TUTTI_SCATTER)
        return input(number, call->root, TUTTI_BUFFER_SEND, sent_index);
    uint64_t total = input(number, 0, TUTTI_BUFFER_SEND, sent_index);
    int sources = call->kind == TUTTI_SCAN ? rank + 1 : call->kind == TUTTI_EXSCAN ? rank : world.given.ranks;
    for (int source = 1; source < sources; source++)
        total = combine(total, input(number, source, TUTTI_BUFFER_SEND, sent_index));
    return call->kind == TUTTI_ALL_REDUCE_BIAS ? combine(total, input(number, rank, TUTTI_BUFFER_BIAS, index))
                                               : total;
}

static bool result_is_right(int number, int rank)
{
    const struct simulated_call *call = &world.given.calls[number];
    if ((call->kind == TUTTI_REDUCE || call->kind == TUTTI_GATHER) && rank != call->root)
        return true;
    if (call->kind == TUTTI_EXSCAN && rank == 0)
        return true;
    const uint64_t *result = world.ranks[rank].buffers[number].of[TUTTI_BUFFER_RECV];
    for (int block = 0; block < (gets_a_block_from_each(call->kind) ? world.given.ranks : 1); block++)
        for (size_t i = 0; i < block_words(call, block, rank); i++)
            if (result[(size_t)block * call->words + i] != expected_word(number, rank, block, i))
                return false;
    return true;
}

static struct buffers buffers_create(int number, int rank)
{
    const struct simulated_call *call = &world.given.calls[number];
    size_t all_words = call->words * (size_t)world.given.ranks, own_start = call->words * (size_t)rank;
    bool wide_send = sends_a_block_to_each(call->kind), wide_recv = gets_a_block_from_each(call->kind);
    size_t send_words = wide_send ? all_words : call->words, recv_words = wide_recv ? all_words : call->words;
    uint64_t *bias = memory_allocate(call->words + send_words + recv_words, WORD);
    uint64_t *send = bias + call->words, *recv = send + send_words;
    if (call->in_place && wide_recv)
        send = recv + (wide_send ? 0 : own_start);
    else if (call->in_place)
        recv = send + (wide_send ? own_start : 0);
    for (size_t i = 0; i < send_words; i++)
        send[i] = input(number, rank, TUTTI_BUFFER_SEND, i);
    for (size_t i = 0; i < call->words; i++)
        bias[i] = input(number, rank, TUTTI_BUFFER_BIAS, i);
    return (struct buffers){ { send, recv, bias }, bias };
}

/* ---- Running ---- */

static bool rank_advance(struct simulated_rank *rank);

static void interrupt(void) /* NOLINT(misc-no-recursion): bounded by DEEPEST_INTERRUPTION */
{
    if (world.depth == DEEPEST_INTERRUPTION || draw(4))
        return;
    world.depth++;
    for (uint64_t turns = 1 + draw(4); turns; turns--)
        rank_advance(&world.ranks[draw((uint64_t)world.given.ranks)]);
    world.depth--;
}

static void words_fold(const struct tutti_fold *fold, bool reduces)
{
    interrupt();
    for (size_t i = 0; i < fold->bytes / WORD; i++) {
        uint64_t total = 0;
        for (int s = 0; s < fold->source_count; s++) {
            uint64_t word = ((const uint64_t *)fold->sources[s])[i];
            total = reduces && s ? combine(total, word) : word;
        }
        for (int d = 0; d < fold->dest_count; d++)
            ((uint64_t *)fold->dests[d])[i] =
                fold->biases ? combine(total, ((const uint64_t *)fold->biases[d])[i]) : total;
    }
    interrupt();
}

static void words_copy(const struct tutti_fold *fold)
{
    words_fold(fold, false);
}

static void words_reduce(const struct tutti_fold *fold)
{
    words_fold(fold, true);
}

static void call_start(struct simulated_rank *rank)
{
    static struct tutti_extent extents[2 * TUTTI_MAX_RANKS];
    const struct simulated_call *call = &world.given.calls[rank->call];
    int ranks = world.given.ranks, own = rank->team.rank;
    for (int peer = 0; peer < ranks; peer++) {
        size_t offset = (size_t)peer * call->words * WORD;
        extents[peer] = (struct tutti_extent){ sends_a_block_to_each(call->kind) ? offset : 0,
                                               block_words(call, own, peer) * WORD };
        extents[ranks + peer] = (struct tutti_extent){ gets_a_block_from_each(call->kind) ? offset : 0,
                                                       block_words(call, peer, own) * WORD };
        for (int buffer = 0; buffer < TUTTI_BUFFER_COUNT; buffer++)
            rank->runner.bases[tutti_base_of_peer(peer, buffer)] =
                (char *)world.ranks[peer].buffers[rank->call].of[buffer];
    }
    struct tutti_schedule_request request = { .kind = call->kind,
                                              .ranks = ranks,
                                              .rank = own,
                                              .root = call->root,
                                              .block_bytes = call->words * WORD,
                                              .extents =
                                                  call->kind >= TUTTI_REDUCE_SCATTER_V ? extents : NULL,
                                              .crowded = world.given.crowded,
                                              .direct = call->direct,
                                              .is_plain = world.given.seed / 2 % 2,
                                              .has_scalars = world.given.seed / 4 % 2 };
    tutti_schedule_build(&request, &rank->schedule);
    TUTTI_ASSERT((size_t)rank->schedule.move_count <= tutti_schedule_max_moves(ranks));
    TUTTI_ASSERT((size_t)rank->schedule.operand_count <= tutti_schedule_max_operands(ranks));

    uint64_t *const *buffers = rank->buffers[rank->call].of;
    rank->runner.stamp = tutti_kit_random(~world.given.seed, (uint64_t)rank->call);
    rank->runner.reduce = words_reduce;
    tutti_runner_start(&rank->runner, &rank->schedule, buffers[0], buffers[1], buffers[2]);
}

/* Runs a rank until it has to wait, or at times for just one call. Returns whether it got anywhere. */
static bool rank_advance(struct simulated_rank *rank)
{
    bool moved = false;
    if (rank->is_running)
        return false;
    rank->is_running = true;
    while (rank->call < world.given.call_count) {
        if (!rank->has_started)
            call_start(rank);
        enum tutti_progress progress = tutti_runner_advance(&rank->runner, 0);
        moved |= progress != TUTTI_STUCK;
        rank->has_started = progress != TUTTI_DONE;
        rank->call += progress == TUTTI_DONE;
        if (progress != TUTTI_DONE || draw(64) == 0)
            break;
    }
    rank->is_running = false;
    return moved;
}

static enum simulation_outcome world_run(void)
{
    int ranks = world.given.ranks;
    for (bool moved = true; moved;) {
        moved = false;
        int first = (int)draw((uint64_t)ranks);
        for (int turn = 0; turn < ranks; turn++)
            moved |= rank_advance(&world.ranks[(first + turn) % ranks]);
    }
    for (int rank = 0; rank < ranks; rank++)
        if (world.ranks[rank].call < world.given.call_count)
            return SIMULATION_DEADLOCK;
    for (int number = 0; number < world.given.call_count; number++) {
        for (int rank = 0; rank < ranks; rank++) {
            const struct simulated_call *call = &world.given.calls[number];
            if (result_is_right(number, rank))
                continue;
            tutti_test_note("rank %d of %d, call %d: %s of %zu words, root %d, in place %d, direct %d", rank,
                            ranks, number, tutti_kind_name(call->kind), call->words, call->root,
                            call->in_place, call->direct);
            return SIMULATION_WRONG;
        }
    }
    return SIMULATION_RIGHT;
}

enum simulation_outcome simulation_run(struct simulation simulation)
{
    static struct tutti_team_control control;
    int ranks = simulation.ranks;
    control.byte_origin = simulation.seed % 2 ? -TUTTI_OUTBOX_BYTES : 0;
    size_t area_bytes = tutti_runner_area_bytes(ranks);
    char *area =
        mmap(NULL, area_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    TUTTI_ASSERT(area != MAP_FAILED);
    world.given = simulation;
    world.draws = 0;
    world.ranks = memory_allocate((size_t)ranks, sizeof *world.ranks);
    for (int index = 0; index < ranks; index++) {
        struct simulated_rank *rank = &world.ranks[index];
        rank->team = (struct tutti_team){ .rank = index, .size = ranks, .control = &control };
        TUTTI_ASSERT(tutti_runner_init(&rank->runner, &rank->team, area, words_copy));
        rank->schedule.moves = memory_allocate(tutti_schedule_max_moves(ranks), sizeof(struct tutti_move));
        rank->schedule.operands =
            memory_allocate(tutti_schedule_max_operands(ranks), sizeof(struct tutti_operand));
        rank->buffers = memory_allocate((size_t)simulation.call_count, sizeof *rank->buffers);
        for (int number = 0; number < simulation.call_count; number++)
            rank->buffers[number] = buffers_create(number, index);
    }
    world.ranks[ranks - 1].call = simulation.last_rank_skips;

    enum simulation_outcome outcome = world_run();

    for (struct simulated_rank *rank = world.ranks; rank < world.ranks + ranks; rank++) {
        for (int number = 0; number < simulation.call_count; number++)
            free(rank->buffers[number].allocation);
        free(rank->buffers);
        free(rank->schedule.moves);
        free(rank->schedule.operands);
        tutti_arena_empty(&rank->team.arena);
    }
    free(world.ranks);
    munmap(area, area_bytes);
    return outcome;
}
