#include "support/space.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { GUARD_BYTE = 0x5c, GUARD_BYTES = 64, KINDS = TUTTI_KIT_MEMORY_COUNT };
enum role { SEND, RECV, BIAS, SCALAR, ROLE_COUNT };

struct place {
    enum tutti_kit_memory memory;
    size_t offset, bytes;
};

/* An arena for each kind of memory, all laid out alike. */
struct arenas {
    struct tutti_kit_buffer of[KINDS];
};

struct space {
    const struct batch *batch;
    const struct tutti_test_rank *rank;
    struct place (*places)[ROLE_COUNT]; /* for each call */
    struct arenas live;                 /* what the library is given */
    struct arenas written;              /* what that held before the calls, in host memory */
    struct room *room;                  /* which has all of `written` */
    void *registrations[KINDS];
};

/* Host memory that the library never sees. A rank's next batch takes it over, since fresh pages cost more
 * than all that is done with them, above all under a sanitizer. */
struct room {
    size_t bytes;
    _Alignas(16) char data[];
};

static struct room *_Atomic spare_rooms[TUTTI_MAX_RANKS];

static struct room *room_take(int rank, size_t bytes)
{
    struct room *room = atomic_exchange(&spare_rooms[rank], NULL);
    if (room && room->bytes >= bytes)
        return room;
    free(room);
    room = malloc(sizeof *room + bytes);
    TUTTI_ASSERT(room);
    room->bytes = bytes;
    return room;
}

static void room_leave(int rank, struct room *room)
{
    free(atomic_exchange(&spare_rooms[rank], room));
}

static enum tutti_kit_memory memory_choose(const struct space *space, enum role role, uint64_t random)
{
    const struct batch_options *options = &space->batch->options;
    unsigned allowed = options->memories & (rank_is_gpu(space->rank) ? ALL_MEMORIES : HOST_MEMORIES);
    /* A stored scalar must be where the rank's own processor can read it. */
    if (!allowed || role == SCALAR)
        return rank_memory(space->rank);
    uint64_t turn = options->memory_by_role ? (uint64_t)space->rank->rank + role : random;
    for (turn %= (uint64_t)__builtin_popcount(allowed); turn; turn--)
        allowed &= allowed - 1;
    return (enum tutti_kit_memory)__builtin_ctz(allowed);
}

/* Places a call's buffers after `ends`, and moves those on. */
static void call_place(struct space *space, int index, size_t ends[KINDS])
{
    const struct batch_options *options = &space->batch->options;
    const struct tutti_kit_call *call = &space->batch->calls[index];
    struct tutti_kit_layout layout = tutti_kit_call_layout(call, space->rank->rank);
    size_t element_bytes = tutti_type_bytes(call->type);
    bool stores_scalar = call->op == TUTTI_OP_PREMULSUM && (options->stored_scalars || options->graph);
    const size_t lengths[ROLE_COUNT] = {
        [SEND] = call->in_place ? 0 : layout.send_bytes,
        [RECV] = call->in_place ? tutti_max(layout.send_bytes, layout.recv_bytes) : layout.recv_bytes,
        [BIAS] = layout.bias_bytes,
        [SCALAR] = stores_scalar ? element_bytes : 0,
    };
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        if (lengths[role] == 0)
            continue;
        uint64_t random = tutti_kit_random(~call->seed, (uint64_t)space->rank->rank * ROLE_COUNT + role);
        enum tutti_kit_memory memory = memory_choose(space, role, random);
        size_t shift = options->misaligned ? tutti_round_down(random >> 58, element_bytes) : 0;
        size_t offset = tutti_round_up(ends[memory] + GUARD_BYTES, TUTTI_LINE_BYTES) + shift;
        space->places[index][role] = (struct place){ memory, offset, lengths[role] };
        ends[memory] = offset + lengths[role];
    }
}

struct space *space_create(const struct batch *batch, const struct tutti_test_rank *rank)
{
    struct space *space = memory_allocate(1, sizeof *space);
    space->batch = batch;
    space->rank = rank;
    space->places = memory_allocate((size_t)batch->count, sizeof *space->places);
    size_t ends[KINDS] = { 0 };
    for (int index = 0; index < batch->count; index++)
        call_place(space, index, ends);

    size_t room_bytes = 0;
    for (int memory = 0; memory < KINDS; memory++)
        room_bytes += tutti_round_up(ends[memory] + GUARD_BYTES, TUTTI_LINE_BYTES);
    space->room = room_take(rank->rank, room_bytes);
    char *unused = space->room->data;

    rank_select(rank);
    for (enum tutti_kit_memory memory = 0; memory < TUTTI_KIT_MEMORY_COUNT; memory++) {
        if (ends[memory] == 0)
            continue;
        struct tutti_kit_buffer *live = &space->live.of[memory];
        size_t bytes = ends[memory] + GUARD_BYTES;
        ASSERT_KIT(tutti_kit_buffer_create(live, memory, bytes, rank_is_gpu(rank)));
        space->written.of[memory] = tutti_kit_buffer_wrap(unused, bytes);
        unused += tutti_round_up(bytes, TUTTI_LINE_BYTES);
        if (batch->options.registered)
            TUTTI_ASSERT_OK(ncclCommRegister(rank->comm, live->data, bytes, &space->registrations[memory]));
    }
    return space;
}

static struct tutti_kit_operands operands_in(const struct space *space, const struct arenas *arenas,
                                             int index)
{
    struct tutti_kit_buffer buffers[ROLE_COUNT] = { 0 };
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        struct place place = space->places[index][role];
        if (place.bytes)
            buffers[role] = tutti_kit_buffer_slice(arenas->of[place.memory], place.offset, place.bytes);
    }
    struct tutti_kit_operands room = { buffers[SEND], buffers[RECV], buffers[BIAS], buffers[SCALAR] };
    return tutti_kit_call_operands(&space->batch->calls[index], space->rank->rank, &room);
}

struct tutti_kit_operands space_operands(const struct space *space, int call_index)
{
    return operands_in(space, &space->live, call_index);
}

void space_write(struct space *space)
{
    for (int memory = 0; memory < KINDS; memory++)
        ASSERT_KIT(tutti_kit_buffer_fill(space->written.of[memory], GUARD_BYTE));
    for (int index = 0; index < space->batch->count; index++) {
        struct tutti_kit_operands operands = operands_in(space, &space->written, index);
        ASSERT_KIT(tutti_kit_operands_write(&space->batch->calls[index], space->rank->rank, &operands));
    }
    rank_select(space->rank);
    for (int memory = 0; memory < KINDS; memory++)
        ASSERT_KIT(tutti_kit_buffer_upload(space->live.of[memory], space->written.of[memory].data));
}

static void result_check(const struct space *space, const struct arenas *after, int index)
{
    const struct tutti_kit_call *call = &space->batch->calls[index];
    struct tutti_kit_operands operands = operands_in(space, after, index);
    struct tutti_kit_verdict verdict;
    ASSERT_KIT(tutti_kit_result_check(call, space->rank->rank, &operands, &verdict));
    TUTTI_ASSERT_MSG(verdict.wrong == 0,
                     "call %d (%s) left %zu wrong elements in rank %d's %s buffer: element %zu is 0x%" PRIx64
                     ", not 0x%" PRIx64,
                     index, tutti_kit_call_describe(call).text, verdict.wrong, space->rank->rank,
                     tutti_kit_name(&tutti_kit_memories, space->places[index][RECV].memory), verdict.index,
                     verdict.actual, verdict.expected);
    ASSERT_KIT(tutti_kit_buffer_upload(operands.recv, operands_in(space, &space->written, index).recv.data));
}

static void stray_write_report(const struct space *space, enum tutti_kit_memory memory, const char *after)
{
    static const char *const roles[ROLE_COUNT] = { "send buffer", "receive buffer", "bias", "scalar" };
    size_t at = 0;
    while (after[at] == space->written.of[memory].data[at])
        at++;
    for (int index = 0; index < space->batch->count; index++) {
        for (enum role role = 0; role < ROLE_COUNT; role++) {
            struct place place = space->places[index][role];
            if (place.bytes && place.memory == memory && at < place.offset + place.bytes + GUARD_BYTES)
                TUTTI_TEST_FAIL(
                    "call %d (%s) changed byte %td of rank %d's %s of %zu bytes, which is no output", index,
                    tutti_kit_call_describe(&space->batch->calls[index]).text, (ptrdiff_t)(at - place.offset),
                    space->rank->rank, roles[role], place.bytes);
        }
    }
    TUTTI_TEST_FAIL("a guard byte of rank %d changed", space->rank->rank);
}

void space_check(struct space *space)
{
    struct arenas after = space->live;
    rank_select(space->rank);
    for (int memory = 0; memory < KINDS; memory++) {
        struct tutti_kit_buffer live = space->live.of[memory];
        if (live.on_gpu) {
            ASSERT_KIT(tutti_kit_buffer_create(&after.of[memory], TUTTI_KIT_MALLOC, live.bytes, false));
            ASSERT_KIT(tutti_kit_buffer_download(live, after.of[memory].data));
        }
    }
    for (int index = 0; index < space->batch->count; index++)
        result_check(space, &after, index);
    for (enum tutti_kit_memory memory = 0; memory < TUTTI_KIT_MEMORY_COUNT; memory++) {
        struct tutti_kit_buffer *arena = &after.of[memory];
        if (arena->bytes && memcmp(arena->data, space->written.of[memory].data, arena->bytes) != 0)
            stray_write_report(space, memory, arena->data);
        if (space->live.of[memory].on_gpu)
            ASSERT_KIT(tutti_kit_buffer_destroy(arena));
    }
}

void space_destroy(struct space *space)
{
    for (int memory = 0; memory < KINDS; memory++) {
        if (space->registrations[memory])
            TUTTI_ASSERT_OK(ncclCommDeregister(space->rank->comm, space->registrations[memory]));
        ASSERT_KIT(tutti_kit_buffer_destroy(&space->live.of[memory]));
    }
    room_leave(space->rank->rank, space->room);
    free(space->places);
    free(space);
}
