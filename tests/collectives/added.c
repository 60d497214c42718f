/* The collectives, types and operators that tutti.h adds, in seeded calls. A rank's buffers for all the calls
 * lie in one arena, and every byte of that is checked. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "kit/data.h"
#include "support/comms.h"
#include "support/values.h"

enum kind {
    ALL_REDUCE,
    SCAN,
    EXSCAN,
    REDUCE_SCATTER_V,
    ALL_GATHER_V,
    GATHER_V,
    SCATTER_V,
    ALL_TO_ALL_V,
    KINDS
};
enum { MOST_RANKS = 8, MOST_CALLS = 100, GAP = 0x5a, GUARD_BYTES = 16 };

struct call {
    enum kind kind;
    const struct value_rule *rule;
    size_t most; /* elements in a block */
    int ranks, root;
    uint64_t seed;
    size_t start;        /* in the arena */
    bool has_lone_block; /* of the listed ones: the root's */
};

/* One rank's arguments. Places are in elements from the call's start. */
struct part {
    size_t send, recv;
    size_t send_counts[MOST_RANKS], send_places[MOST_RANKS], recv_counts[MOST_RANKS], recv_places[MOST_RANKS];
};

static uint64_t draw(const struct call *call, int question, int one, int other)
{
    return tutti_kit_random(call->seed, (uint64_t)question << 16 | (uint64_t)one << 8 | (uint64_t)other);
}

/* What `source` gives towards `dest`. A third of uneven blocks are empty. */
static size_t count_of(const struct call *call, int source, int dest)
{
    if (call->kind <= EXSCAN)
        return call->most;
    if ((call->kind == GATHER_V && dest != call->root) || (call->kind == SCATTER_V && source != call->root))
        return 0;
    if (call->has_lone_block)
        return (call->kind == ALL_GATHER_V ? source : dest) == call->root ? call->most : 0;
    uint64_t random =
        draw(call, 0, call->kind == REDUCE_SCATTER_V ? 0 : source, call->kind == ALL_GATHER_V ? 0 : dest);
    return random % 3 ? call->most - random / 3 % call->most : 0;
}

static bool sends_blocks(enum kind kind)
{
    return kind == REDUCE_SCATTER_V || kind == SCATTER_V || kind == ALL_TO_ALL_V;
}

static bool receives_blocks(enum kind kind)
{
    return kind == ALL_GATHER_V || kind == GATHER_V || kind == ALL_TO_ALL_V;
}

static size_t buffer_count(const struct call *call)
{
    return (call->most + 1) * (size_t)(call->kind <= EXSCAN ? 1 : call->ranks);
}

/* Each rank turns its blocks round in its own way, and decides for itself whether to work in place. */
static struct part part_of(const struct call *call, int rank)
{
    struct part part = { .recv = buffer_count(call) };
    size_t end = 0;
    for (int peer = 0; peer < call->ranks; peer++) {
        size_t place = (draw(call, 1, rank, 0) % 8 + (size_t)peer) % (size_t)call->ranks * (call->most + 1);
        part.send_counts[peer] = count_of(call, rank, peer);
        part.recv_counts[peer] = count_of(call, peer, rank);
        part.send_places[peer] = call->kind == REDUCE_SCATTER_V ? end : sends_blocks(call->kind) ? place : 0;
        part.recv_places[peer] = receives_blocks(call->kind) ? place : 0;
        end += part.send_counts[peer];
    }
    if (draw(call, 2, rank, 0) % 2 && receives_blocks(call->kind))
        part.send = part.recv + part.recv_places[rank] - part.send_places[rank];
    else if (draw(call, 2, rank, 0) % 2)
        part.recv = part.send_places[rank];
    return part;
}

static void value_draw(const struct call *call, int source, int dest, size_t index, void *value)
{
    call->rule->draw(value,
                     tutti_kit_random(draw(call, 3, source, sends_blocks(call->kind) ? dest : 0), index));
}

static void inputs_write(const struct call *call, int rank, char *arena)
{
    struct part part = part_of(call, rank);
    for (int dest = 0; dest < call->ranks; dest++)
        for (size_t i = 0; i < part.send_counts[dest] && (dest == 0 || call->kind > EXSCAN); i++)
            value_draw(call, rank, dest, i,
                       arena + call->start + (part.send + part.send_places[dest] + i) * call->rule->bytes);
}

static void results_write(const struct call *call, int rank, char *arena)
{
    struct part part = part_of(call, rank);
    int sources = call->kind == SCAN ? rank + 1 : call->kind == EXSCAN ? rank : call->ranks;
    for (int source = 0; source < sources; source++) {
        for (size_t i = 0; i < part.recv_counts[source]; i++) {
            char *result =
                arena + call->start + (part.recv + part.recv_places[source] + i) * call->rule->bytes;
            _Alignas(16) char value[16];
            bool folds = source > 0 && call->kind <= REDUCE_SCATTER_V;
            value_draw(call, source, rank, i, folds ? value : result);
            if (folds)
                call->rule->fold(result, value);
        }
    }
}

static ncclResult_t call_issue(const struct call *call, const struct tutti_test_rank *rank, char *arena)
{
    struct part part = part_of(call, rank->rank);
    char *send = arena + call->start + part.send * call->rule->bytes,
         *recv = arena + call->start + part.recv * call->rule->bytes;
    ncclDataType_t type = call->rule->type;
    switch (call->kind) {
    case REDUCE_SCATTER_V:
        return tutti_reduce_scatter_v(send, recv, part.send_counts, type, call->rule->op, rank->comm,
                                      rank->stream);
    case ALL_GATHER_V:
        return tutti_all_gather_v(send, recv, part.recv_counts, part.recv_places, type, rank->comm,
                                  rank->stream);
    case GATHER_V:
        return tutti_gather_v(send, part.send_counts[call->root], recv, part.recv_counts, part.recv_places,
                              type, call->root, rank->comm, rank->stream);
    case SCATTER_V:
        return tutti_scatter_v(send, part.send_counts, part.send_places, recv, part.recv_counts[call->root],
                               type, call->root, rank->comm, rank->stream);
    case ALL_TO_ALL_V:
        return ncclAlltoAllv(send, part.send_counts, part.send_places, recv, part.recv_counts,
                             part.recv_places, type, rank->comm, rank->stream);
    default:
        return (call->kind == SCAN ? tutti_scan
                : call->kind == EXSCAN
                    ? tutti_exscan
                    : ncclAllReduce)(send, recv, call->most, type, call->rule->op, rank->comm, rank->stream);
    }
}

/* Each call has its kind, its rule and its length. */
static void calls_run(struct tutti_test_rank *self, struct call *calls, size_t count)
{
    size_t bytes = GUARD_BYTES;
    for (struct call *call = calls; call < calls + count; call++) {
        call->seed = tutti_kit_random(tutti_test_seed() + (uint64_t)self->ranks, (uint64_t)(call - calls));
        call->ranks = self->ranks, call->root = (int)(call->seed % (uint64_t)self->ranks),
        call->start = bytes;
        bytes += tutti_round_up(2 * buffer_count(call) * call->rule->bytes + 1, GUARD_BYTES);
    }
    char *expected = memory_allocate((size_t)self->driven + 1, bytes),
         *found = expected + (size_t)self->driven * bytes;
    struct tutti_kit_buffer arenas[MOST_RANKS] = { 0 };
    FOR_EACH_RANK (rank, self) {
        char *arena = memset(expected + (size_t)(rank - self) * bytes, GAP, bytes);
        for (size_t i = 0; i < count; i++)
            inputs_write(&calls[i], rank->rank, arena);
        arenas[rank - self] = rank_buffer_create(rank, arena, bytes);
        for (size_t i = 0; i < count; i++)
            results_write(&calls[i], rank->rank, arena);
    }
    for (size_t i = 0; i < count; i++) {
        TUTTI_ASSERT_OK(ncclGroupStart());
        FOR_EACH_RANK (rank, self)
            TUTTI_ASSERT_OK(call_issue(&calls[i], rank, arenas[rank - self].data));
        TUTTI_ASSERT_OK(ncclGroupEnd());
    }
    FOR_EACH_RANK (rank, self) {
        rank_buffer_collect(rank, &arenas[rank - self], found);
        for (size_t i = 0, start = 0, end; i < count; i++, start = end) {
            end = i + 1 < count ? calls[i + 1].start : bytes;
            tutti_test_note("call %zu, of kind %d on %zu of %s", i, calls[i].kind, calls[i].most,
                            calls[i].rule->name);
            TUTTI_ASSERT_BYTES_EQ(found + start, expected + (size_t)(rank - self) * bytes + start,
                                  end - start);
        }
    }
    free(expected);
}

TUTTI_TEST_RANKS(Added, EveryTypeAndOperator, SPARSE, .max_ranks = MOST_RANKS)
{
    struct call calls[MOST_CALLS];
    TUTTI_ASSERT(value_rule_count <= MOST_CALLS);
    for (size_t i = 0; i < value_rule_count; i++)
        calls[i] = (struct call){ (enum kind)((i + (size_t)self->ranks) % ALL_GATHER_V), &value_rules[i],
                                  .most = 257 + 5 * i };
    calls_run(self, calls, value_rule_count);
}

static void random_calls_run(struct tutti_test_rank *self, size_t count, size_t least_bytes, int bits)
{
    struct call calls[MOST_CALLS];
    for (size_t i = 0; i < count; i++) {
        uint64_t random = tutti_kit_random(~tutti_test_seed() - (uint64_t)self->ranks, i);
        const struct value_rule *rule = &value_rules[(random >> 40) % value_rule_count];
        size_t bytes = least_bytes + random % ((size_t)1 << (random >> 32) % (uint64_t)bits);
        calls[i] = (struct call){ (enum kind)(i % KINDS), rule, .most = 1 + bytes / rule->bytes };
    }
    calls_run(self, calls, count);
}

TUTTI_TEST_RANKS(Added, ShortCalls, SWEEP, .max_ranks = MOST_RANKS)
{
    random_calls_run(self, MOST_CALLS, 0, 14);
}

/* Between machines, the lengths at which blocks stop sharing a message, and then take several. */
TUTTI_TEST_RANKS(Added, MediumCalls, SPARSE, .max_ranks = 4)
{
    enum { CALLS = 24 };
    static const enum kind kinds[] = { ALL_TO_ALL_V, SCAN,         ALL_TO_ALL_V,
                                       EXSCAN,       ALL_GATHER_V, REDUCE_SCATTER_V };
    struct call calls[CALLS];
    for (size_t i = 0, bytes = 8 * TUTTI_KIB; i < CALLS; i++, bytes += bytes / 5) {
        const struct value_rule *rule =
            &value_rules[tutti_kit_random(tutti_test_seed(), i) % value_rule_count];
        calls[i] = (struct call){ kinds[i % TUTTI_COUNT_OF(kinds)], rule, .most = bytes / rule->bytes };
    }
    calls_run(self, calls, CALLS);
}

TUTTI_TEST_RANKS(Added, LongCalls, SPARSE, .max_ranks = MOST_RANKS)
{
    random_calls_run(self, KINDS, 3 * TUTTI_MIB / (size_t)(self->ranks * self->ranks), 16);
}

TUTTI_TEST_RANKS(Added, LoneListedBlocks, SPARSE, .max_ranks = MOST_RANKS)
{
    enum { CALLS = 18 };
    struct call calls[CALLS];
    for (size_t i = 0; i < CALLS; i++) {
        const struct value_rule *rule =
            &value_rules[tutti_kit_random(tutti_test_seed(), i) % value_rule_count];
        calls[i] = (struct call){ i % 2 ? ALL_GATHER_V : REDUCE_SCATTER_V, rule,
                                  .most = 1 + ((size_t)3 << i) / rule->bytes, .has_lone_block = true };
    }
    calls_run(self, calls, CALLS);
}

/* Whole numbers below 256 are exact in bfloat16, which is the upper half of a float. */
static void bfloat_store(void *value, float number)
{
    memcpy(value, (char *)&number + 2, 2);
}

static void bfloat_draw(void *value, uint64_t random)
{
    bfloat_store(value, (float)(random % 32));
}

static void bfloat_add(void *total, const void *value)
{
    float numbers[2] = { 0 };
    memcpy((char *)&numbers[0] + 2, total, 2);
    memcpy((char *)&numbers[1] + 2, value, 2);
    bfloat_store(total, numbers[0] + numbers[1]);
}

static const struct value_rule bfloat_sum = { "bfloat16_sum", ncclBfloat16, ncclSum, 2,
                                              bfloat_draw,    bfloat_add };

/* Between machines, each block is cut into as many chunks as all of them together need rounds. */
TUTTI_TEST_RANKS(Added, ListedCallsOfSeveralRounds, SPARSE, .max_ranks = MOST_RANKS)
{
    if (!ranks_are_apart())
        TUTTI_TEST_SKIP("needs several machines");
    const struct value_rule *wide = value_rules;
    while (wide->bytes < 8)
        wide++;
    size_t bytes = 9 * TUTTI_MIB / (size_t)self->ranks;
    struct call calls[] = { { ALL_GATHER_V, wide, .most = bytes / wide->bytes },
                            { REDUCE_SCATTER_V, wide, .most = bytes / wide->bytes },
                            { REDUCE_SCATTER_V, &bfloat_sum, .most = bytes / 4 } };
    calls_run(self, calls, TUTTI_COUNT_OF(calls));
}

static struct split_choice last_apart(int rank, int ranks)
{
    return (struct split_choice){ rank == ranks - 1, rank };
}

/* With one rank on each of an odd number of machines, one has no partner in the hop that widens. */
TUTTI_TEST_RANKS(Added, WidenedCallsOnFewerRanks, .min_ranks = 4, .max_ranks = MOST_RANKS,
                 .layouts = TUTTI_TEST_PROCESSES, HOST)
{
    struct call calls[2 * ALL_GATHER_V];
    for (size_t i = 0; i < TUTTI_COUNT_OF(calls); i++)
        calls[i] = (struct call){ (enum kind)(i / 2), &bfloat_sum, .most = i % 2 ? 40001 : 7 };
    struct tutti_test_rank *fewer = ranks_split(self, last_apart);
    calls_run(fewer, calls, TUTTI_COUNT_OF(calls));
    ranks_destroy(fewer);
}

TUTTI_TEST_RANKS(Added, BarrierWaitsForTheLastRank, .min_ranks = 2, .sparse = true)
{
    uint64_t arrived_ns = 0;
    if (self->rank == self->ranks - 1) {
        sleep_us(20000);
        arrived_ns = tutti_now_ns();
    }
    TUTTI_ASSERT_OK(tutti_barrier(self->comm, NULL));
    uint64_t left_ns = tutti_now_ns();
    tutti_test_share(&arrived_ns, sizeof arrived_ns, self->ranks - 1);
    TUTTI_ASSERT(left_ns > arrived_ns);
}

/* Rounding at each rank would lose every 1, and a scan folds from the left on several machines too. */
TUTTI_TEST_RANKS(Added, ScanRoundsOnce, .min_ranks = 3, .sparse = true)
{
    enum { COUNT = 5000, HALF_2048 = 0x6800, HALF_1 = 0x3c00 };
    uint16_t values[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        values[i] = self->rank ? HALF_1 : HALF_2048;
    struct tutti_kit_buffer buffer = rank_buffer_create(self, values, sizeof values);
    TUTTI_ASSERT_OK(
        tutti_scan(buffer.data, buffer.data, COUNT, ncclFloat16, ncclSum, self->comm, self->stream));
    rank_buffer_collect(self, &buffer, values);
    for (size_t i = 0; i < COUNT; i++)
        TUTTI_ASSERT_EQ(values[i], HALF_2048 + self->rank / 2 + (self->rank % 4 == 3));
}

TUTTI_TEST_RANKS(Added, ShortIntegersAverageAndScale, EXACTLY(3), .sparse = true)
{
    int16_t values[] = { (int16_t)(-1000 * self->rank - (self->rank == 0)), 300 },
            scalar = (int16_t)(100 * self->rank);
    ncclRedOp_t op;
    struct tutti_kit_buffer buffer = rank_buffer_create(self, values, sizeof values);
    TUTTI_ASSERT_OK(ncclRedOpCreatePreMulSum(&op, &scalar, TUTTI_INT16, ncclScalarHostImmediate, self->comm));
    TUTTI_ASSERT_OK(
        ncclAllReduce(buffer.data, buffer.data, 1, TUTTI_INT16, ncclAvg, self->comm, self->stream));
    TUTTI_ASSERT_OK(ncclAllReduceWithBias(buffer.data + 2, buffer.data + 2, 1, TUTTI_INT16, op, self->comm,
                                          self->stream, buffer.data));
    rank_buffer_collect(self, &buffer, values);
    TUTTI_ASSERT_EQ(values[0], -1000);
    TUTTI_ASSERT_EQ(values[1], (int16_t)(90000 - 1000));
}
