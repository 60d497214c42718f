/* scenes.h: programs on tutti_device.h, which kernels and host threads both run.
 *
 * Each rank has several actors, each of which is one scope, with a context, a barrier and a part of the
 * window to itself. A scene gives 0, or the line at which it failed. */
#ifndef TESTS_ONE_SIDED_SCENES_H
#define TESTS_ONE_SIDED_SCENES_H

#include "one_sided/play.h"

#define SCENE TUTTI_GIN_RARE int
#define EXPECT(condition)                                                                         \
    do {                                                                                          \
        if (tutti_scope_failure(actor->gin.scope, (condition) ? ncclSuccess : ncclInternalError)) \
            return __LINE__;                                                                      \
    } while (0)
#define DO(call) EXPECT((actor->result = (call)) == ncclSuccess)
#define MEET() DO(tutti_gin_barrier(actor->gin, actor->gin.context))
#define EACH_OF_MINE(i, count)                                               \
    for (size_t i = (size_t)tutti_scope_lane(actor->gin.scope); i < (count); \
         i += (size_t)tutti_scope_lanes(actor->gin.scope))

struct actor {
    const struct play *play;
    struct tutti_gin gin;
    int rank, ranks;
    size_t offset; /* of its part of a window */
    char *part, *spare;
    ncclResult_t result;
};

TUTTI_GIN_FN char pattern_at(int from, int to, int round, size_t index)
{
    return (char)(from * 37 + to * 11 + round * 101 + (int)(index % 251));
}

TUTTI_GIN_FN void pattern_write(struct actor *actor, char *data, size_t bytes, int from, int to, int round)
{
    EACH_OF_MINE(i, bytes)
    data[i] = pattern_at(from, to, round, i);
}

/* From the end, which a copy writes last. */
TUTTI_GIN_FN bool pattern_is_at(struct actor *actor, const char *data, size_t bytes, int from, int to,
                                int round)
{
    bool is_right = true;
    EACH_OF_MINE(i, bytes)
    is_right &= data[bytes - 1 - i] == pattern_at(from, to, round, bytes - 1 - i);
    return is_right;
}

/* The same on all ranks: from 0 to the play's bytes, and most often short. */
TUTTI_GIN_FN size_t length_of(const struct actor *actor, int round)
{
    uint64_t random = (actor->play->seed + (uint64_t)(round * 64 + actor->gin.context)) * 0x9e3779b97f4a7c15;
    return round ? (size_t)(random >> 20) % (actor->play->bytes + 1) >> (random >> 60) : actor->play->bytes;
}

/* Of a rank's block within a part, in every alignment. */
TUTTI_GIN_FN size_t block_of(const struct actor *actor, int rank, int round)
{
    return (size_t)rank * (actor->play->bytes + PLAY_SLACK_BYTES) + (size_t)(round * 4 + round / 4) % 17;
}

SCENE scene_puts(struct actor *actor)
{
    struct tutti_gin gin = actor->gin;
    for (int round = 0; round < actor->play->rounds; round++) {
        size_t bytes = length_of(actor, round);
        uint64_t due = (uint64_t)(round + 1) * (uint64_t)actor->ranks;
        MEET();
        for (int peer = 0; peer < actor->ranks; peer++) {
            pattern_write(actor, actor->spare, bytes, actor->rank, peer, round);
            DO(tutti_gin_put(gin, peer, actor->play->window,
                             actor->offset + block_of(actor, actor->rank, round), actor->spare, bytes,
                             tutti_signal_add(gin, 0, 1), 1));
            DO(tutti_gin_counter_wait(gin, 1, due - (uint64_t)(actor->ranks - 1 - peer)));
        }
        DO(tutti_gin_signal_wait(gin, 0, due));
        for (int peer = 0; peer < actor->ranks; peer++)
            EXPECT(pattern_is_at(actor, actor->part + block_of(actor, peer, round), bytes, peer, actor->rank,
                                 round));
    }
    return 0;
}

SCENE scene_gets(struct actor *actor)
{
    int line = 0;
    for (int round = 0; round < actor->play->rounds; round++) {
        size_t bytes = length_of(actor, round);
        pattern_write(actor, actor->part + block_of(actor, 0, round), bytes, actor->rank, 0, round);
        MEET();
        for (int peer = 0; peer < actor->ranks; peer++)
            DO(tutti_gin_get(actor->gin, peer, actor->play->window, actor->offset + block_of(actor, 0, round),
                             actor->spare + block_of(actor, peer, 0), bytes));
        if (!actor->play->omits_order)
            DO(tutti_gin_flush(actor->gin));
        for (int peer = actor->ranks; peer-- > 0;)
            line = pattern_is_at(actor, actor->spare + block_of(actor, peer, 0), bytes, peer, 0, round)
                       ? line
                       : __LINE__;
        DO(tutti_gin_quiet(actor->gin));
        MEET();
    }
    return line;
}

SCENE scene_values(struct actor *actor)
{
    const struct play *play = actor->play;
    const uint64_t value = 0x8877665544332211, *words = (const uint64_t *)actor->part;
    int next = (actor->rank + 1) % actor->ranks;
    for (size_t bytes = 0; bytes <= 8; bytes++)
        DO(tutti_gin_put_value(actor->gin, next, play->window, actor->offset + 8 * bytes, value, bytes,
                               tutti_signal_none()));
    DO(tutti_gin_signal(actor->gin, next,
                        tutti_signal_at(play->window, actor->offset + 72, TUTTI_GIN_SET, 5)));
    DO(tutti_gin_wait_until(actor->gin, &words[9], TUTTI_EQUAL, 5,
                            (actor->rank + actor->ranks - 1) % actor->ranks, NULL));
    for (size_t bytes = 0; bytes <= 8; bytes++)
        EXPECT(words[bytes] == (bytes < 8 ? value & ((1ULL << 8 * bytes) - 1) : value));
    return 0;
}

SCENE scene_pointers(struct actor *actor)
{
    const struct play *play = actor->play;
    EXPECT(!tutti_gin_pointer(&play->comm, actor->ranks, play->window, 0) &&
           !tutti_gin_pointer(&play->comm, 0, play->window, SIZE_MAX / 2));
    for (int peer = 0; peer < actor->ranks; peer++) {
        char *there = (char *)tutti_gin_pointer(&play->comm, peer, play->window,
                                                actor->offset + block_of(actor, actor->rank, 0));
        EXPECT(there);
        pattern_write(actor, there, play->bytes, actor->rank, peer, 0);
    }
    MEET();
    for (int peer = 0; peer < actor->ranks; peer++)
        EXPECT(
            pattern_is_at(actor, actor->part + block_of(actor, peer, 0), play->bytes, peer, actor->rank, 0));
    return 0;
}

#define ATOMIC(peer, offset, bytes, op, value, compared, fetched)                                    \
    DO(tutti_gin_atomic(actor->gin, peer, actor->play->window, offset, bytes, TUTTI_GIN_##op, value, \
                        compared, fetched))

SCENE scene_each_atomic(struct actor *actor)
{
    int peer = (actor->rank + 1) % actor->ranks;
    uint64_t old = 0;
    for (size_t bytes = 4, at = actor->offset; bytes <= 8; bytes += 4, at += 8) {
        uint64_t ones = bytes == 8 ? UINT64_MAX : UINT32_MAX;
        ATOMIC(peer, at, bytes, SET, UINT64_MAX, 0, NULL);
        ATOMIC(peer, at, bytes, ADD, 0x10d, 0, &old);
        EXPECT(old == ones);
        ATOMIC(peer, at, bytes, AND, 0x10a, 0, NULL);
        ATOMIC(peer, at, bytes, OR, 0x9, 0, NULL);
        ATOMIC(peer, at, bytes, XOR, 0x3, 0, NULL);
        ATOMIC(peer, at, bytes, COMPARE_SWAP, 1, 2, &old);
        EXPECT(old == 0x10a);
        ATOMIC(peer, at, bytes, COMPARE_SWAP, 0x70707, 0x10a, NULL);
        ATOMIC(peer, at, 2, FETCH, 0, 0, &old);
        EXPECT(old == 0x707);
    }
    MEET();
    EXPECT(((uint64_t *)actor->part)[0] == 0x70707 && ((uint64_t *)actor->part)[1] == 0x70707);
    return 0;
}

/* All actors of all ranks draw tickets from the last rank, and add them up on the first. */
SCENE scene_tickets(struct actor *actor)
{
    uint64_t ticket = 0, sum = 0,
             total = (uint64_t)actor->ranks * (uint64_t)actor->play->actors * (uint64_t)actor->play->rounds;
    for (int round = 0; round < actor->play->rounds; round++, sum += ticket)
        ATOMIC(actor->ranks - 1, 0, 8, ADD, 1, 0, &ticket);
    ATOMIC(0, 8, 8, ADD, sum, 0, NULL);
    if (actor->rank == 0)
        DO(tutti_gin_wait_until(actor->gin, (uint64_t *)(actor->part - actor->offset) + 1, TUTTI_EQUAL,
                                total * (total - 1) / 2, TUTTI_ANY_PEER, NULL));
    MEET();
    return 0;
}

SCENE scene_wrapping(struct actor *actor)
{
    struct tutti_gin gin = actor->gin;
    const uint64_t step = (1ULL << 62) + (uint64_t)gin.context + 1;
    uint64_t value = 0;
    for (uint64_t turn = 1; turn <= 6; turn++) {
        DO(tutti_gin_signal(gin, (actor->rank + 1) % actor->ranks, tutti_signal_add(gin, 1, step)));
        DO(tutti_gin_signal_wait(gin, 1, turn * step));
        DO(tutti_gin_signal_read(gin, 1, &value));
        EXPECT(value == turn * step);
        MEET();
    }
    DO(tutti_gin_signal_reset(gin, 1));
    DO(tutti_gin_signal_read(gin, 1, &value));
    EXPECT(value == 0);
    return 0;
}

/* ---- Ordering, between ranks 0 and 1 ---- */

/* Rank 0 publishes in this way, and rank 1 checks as soon as it hears. */
TUTTI_GIN_FN int publish_each_round(struct actor *actor, bool by_fence)
{
    const struct play *play = actor->play;
    struct tutti_gin gin = actor->gin, alone = tutti_gin_open(gin.comm, gin.context, TUTTI_THREAD);
    size_t data = actor->offset + 128, lane = (size_t)tutti_scope_lane(gin.scope),
           share = play->bytes / (size_t)tutti_scope_lanes(gin.scope);
    for (int round = 1; round <= play->rounds && actor->rank == 0; round++) {
        struct tutti_signal news =
            tutti_signal_at(play->window, actor->offset, TUTTI_GIN_SET, (uint64_t)round);
        pattern_write(actor, actor->spare, play->bytes, 0, 1, round);
        if (by_fence) {
            /* Each lane puts its own share, but for the first, which only tells. */
            tutti_scope_sync(gin.scope);
            for (size_t pauses = lane / 16 * 16; pauses > 0; pauses--) /* some come late */
                tutti_word_peek((const uint64_t *)actor->part);
            size_t from = lane <= 1 ? 0 : lane * share,
                   to = lane == 0 && share < play->bytes ? 0 : (lane + 1) * share;
            actor->result = tutti_gin_put(alone, 1, play->window, data + from, actor->spare + from, to - from,
                                          tutti_signal_none(), TUTTI_NO_COUNTER);
            if (!play->omits_order)
                tutti_gin_fence(gin);
            if (lane == 0 && !actor->result)
                actor->result = tutti_gin_put_value(alone, 1, play->window, actor->offset, (uint64_t)round, 8,
                                                    tutti_signal_none());
            DO(actor->result);
        } else {
            if (play->omits_order)
                DO(tutti_gin_signal(gin, 1, news));
            DO(tutti_gin_put(gin, 1, play->window, data, actor->spare, play->bytes / 2, tutti_signal_none(),
                             TUTTI_NO_COUNTER));
            DO(tutti_gin_put(gin, 1, play->window, data + play->bytes / 2, actor->spare + play->bytes / 2,
                             play->bytes / 2, news, TUTTI_NO_COUNTER));
        }
        DO(tutti_gin_signal_wait(gin, 0, (uint64_t)round));
    }
    int line = 0;
    for (int round = 1; round <= play->rounds && actor->rank == 1; round++) {
        DO(tutti_gin_wait_until(gin, (const uint64_t *)actor->part, TUTTI_EQUAL, (uint64_t)round, 0, NULL));
        line = pattern_is_at(actor, actor->part + 128, play->bytes, 0, 1, round) ? line : __LINE__;
        DO(tutti_gin_signal(gin, 0, tutti_signal_add(gin, 0, 1)));
    }
    MEET();
    return line;
}

SCENE scene_signal_order(struct actor *actor)
{
    return publish_each_round(actor, false);
}

SCENE scene_fence_order(struct actor *actor)
{
    return publish_each_round(actor, true);
}

/* Each raises a flag at the other, and then looks at its own. They cannot both miss it. */
SCENE scene_quiet_order(struct actor *actor)
{
    const struct play *play = actor->play;
    const uint64_t *flag = (const uint64_t *)actor->part, *missed_there = flag + 16;
    int peer = 1 - actor->rank, line = 0;
    for (uint64_t round = 1; round <= (uint64_t)play->rounds; round++) {
        MEET();
        DO(tutti_gin_put_value(actor->gin, peer, play->window, actor->offset, round, 8, tutti_signal_none()));
        if (!play->omits_order)
            DO(tutti_gin_quiet(actor->gin));
        bool has_missed = tutti_scope_load(actor->gin.scope, flag) != round;
        DO(tutti_gin_put_value(actor->gin, peer, play->window, actor->offset + 128, has_missed, 8,
                               tutti_signal_none()));
        MEET();
        line = has_missed && *missed_there ? __LINE__ : line;
    }
    return line;
}

/* ---- Failures ---- */

SCENE scene_endless_wait(struct actor *actor)
{
    DO(tutti_gin_signal_wait(actor->gin, 0, 1));
    return 0;
}

SCENE scene_barrier(struct actor *actor)
{
    MEET();
    return 0;
}

/* One rank makes the play's put, and all wait. */
SCENE scene_given_put(struct actor *actor)
{
    const struct play *play = actor->play;
    pattern_write(actor, actor->spare, play->bytes, 1, 1, 1);
    if (actor->rank == play->sender)
        DO(tutti_gin_put(actor->gin, play->peer, play->window, play->offset, actor->spare, play->bytes,
                         tutti_signal_add(actor->gin, play->signal, 1), TUTTI_NO_COUNTER));
    return scene_endless_wait(actor);
}

TUTTI_GIN_FN void actor_run(const struct play *play, int index)
{
    size_t offset = (size_t)index * play->part_bytes;
    struct actor actor = { play,
                           tutti_gin_open(&play->comm, index, play->scope),
                           play->comm.rank,
                           play->comm.ranks,
                           offset,
                           play->data + offset,
                           play->spare + offset,
                           ncclSuccess };
#define RUN(NAME, name) play->scene == SCENE_##NAME ? scene_##name(&actor):
    int line = EACH_SCENE(RUN) 0;
#undef RUN
    if (line)
        play->verdicts[index].line = line, play->verdicts[index].result = actor.result;
}

#endif
