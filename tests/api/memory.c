/* Kinds of memory, ncclMemAlloc, and buffers with gaps. */
#include <stdlib.h>
#include <string.h>

#include "support/batch.h"
#include "support/comms.h"

TUTTI_TEST_RANKS(Memory, OneCallMixesDeviceManagedAndMalloc, SPARSE, GPU)
{
    unsigned memories =
        MEMORY_BIT(TUTTI_KIT_DEVICE) | MEMORY_BIT(TUTTI_KIT_MANAGED) | MEMORY_BIT(TUTTI_KIT_MALLOC);
    struct batch batch = batch_create(self, (struct batch_options){ memories, .memory_by_role = true });
    batch_add_each_collective(&batch, ncclFloat32, 5);
    batch_add_each_collective(&batch, ncclFloat16, 70001);
    batch_run(&batch);
}

TUTTI_TEST_RANKS(Memory, EachKindOnTheGpu, .min_ranks = 2, .max_ranks = 3, SWEEP, GPU)
{
    for (int memory = 0; memory < TUTTI_KIT_MEMORY_COUNT; memory++) {
        struct batch batch = batch_create(self, (struct batch_options){ .memories = MEMORY_BIT(memory) });
        batch_add_each_collective(&batch, ncclFloat32, 3001);
        batch_run(&batch);
    }
}

/* Kernels move bytes in words of 16, in stretches of 512 or 1024 for a warp, and in tiles of 8192. */
TUTTI_TEST_RANKS(Memory, BlocksOfAnyAlignmentEndAtEachBoundaryOnTheGpu, EXACTLY(3), SWEEP, GPU)
{
    static const size_t boundaries[] = { 16, 512, 1024, 8192, 16384 };
    struct batch batch = batch_create(self, (struct batch_options){ .misaligned = true });
    for (uint64_t call = 0; call < 900; call++) {
        uint64_t random = tutti_kit_random(tutti_test_seed(), call);
        ncclDataType_t type = random % 4 ? ncclUint8 : ncclFloat16;
        size_t bytes = boundaries[call % TUTTI_COUNT_OF(boundaries)] - 15 + (random >> 8) % 33;
        batch_add(&batch,
                  (struct tutti_kit_call){ (enum tutti_kit_collective)(call % TUTTI_KIT_COLLECTIVE_COUNT),
                                           type, .count = bytes / tutti_type_bytes(type),
                                           .root = (int)(call % 3), .in_place = random >> 63 });
    }
    batch_run(&batch);
}

TUTTI_TEST_RANKS(Memory, LongPageableBuffersOnTheGpu, EXACTLY(2), SWEEP, GPU)
{
    for (int graph = 0; graph < 2; graph++) {
        struct batch batch = batch_create(
            self, (struct batch_options){ MEMORY_BIT(TUTTI_KIT_MALLOC), .misaligned = true, .graph = graph });
        batch_add(&batch, (struct tutti_kit_call){ TUTTI_KIT_ALL_REDUCE, ncclInt32, .count = 4500001 });
        batch_add(&batch, (struct tutti_kit_call){ TUTTI_KIT_SEND_RECV, ncclInt8, .count = 2 * TUTTI_MIB });
        batch_add(&batch, (struct tutti_kit_call){ TUTTI_KIT_ALL_TO_ALL_V, ncclInt8, .count = 3000001 });
        batch_run(&batch);
    }
}

/* A new allocation often has the address of the last, which a peer may still have mapped. */
TUTTI_TEST_RANKS(Memory, FreedAndAllocatedAgain, .min_ranks = 2, .max_ranks = 3)
{
    for (size_t round = 0; round < 24; round++) {
        struct batch batch =
            batch_create(self, (struct batch_options){ .memories = MEMORY_BIT(TUTTI_KIT_MEM_ALLOC) });
        batch_add(&batch,
                  (struct tutti_kit_call){ TUTTI_KIT_ALL_REDUCE, ncclInt32,
                                           .count = (size_t)5000 << round / 2 % 4 * 2, .seed = round + 1 });
        batch_run(&batch);
    }
}

TUTTI_TEST(Memory, AllocationsAreAlignedAndApart, HOST)
{
    enum { COUNT = 100 };
    unsigned char *blocks[COUNT];
    size_t sizes[COUNT];
    for (size_t step = 0; step < 3 * COUNT; step++) {
        uint64_t random = tutti_kit_random(tutti_test_seed(), step);
        size_t i = step < COUNT ? step : (random >> 48) % COUNT;
        if (step >= COUNT)
            TUTTI_ASSERT_OK(ncclMemFree(blocks[i]));
        sizes[i] = 1 + (random >> 8) % ((size_t)1 << random % 21);
        TUTTI_ASSERT_OK(ncclMemAlloc((void **)&blocks[i], sizes[i]));
        TUTTI_ASSERT_EQ((uintptr_t)blocks[i] % 256, 0);
        memset(blocks[i], (int)i, sizes[i]);
    }
    for (size_t i = 0; i < COUNT; i++) {
        TUTTI_ASSERT_EQ(blocks[i][0], i);
        TUTTI_ASSERT_BYTES_EQ(blocks[i] + 1, blocks[i], sizes[i] - 1);
        TUTTI_ASSERT_OK(ncclMemFree(blocks[i]));
    }
}

TUTTI_TEST(Memory, EdgesOfAllocation, HOST, QUIET)
{
    void *memory = NULL;
    TUTTI_ASSERT_OK(ncclMemFree(NULL));
    TUTTI_ASSERT_OK(ncclMemAlloc(&memory, 0));
    TUTTI_ASSERT_OK(ncclMemFree(memory));
    TUTTI_ASSERT(ncclMemAlloc(&memory, SIZE_MAX) != ncclSuccess);
    TUTTI_ASSERT(ncclMemAlloc(&memory, (size_t)1 << 60) != ncclSuccess);
    ASSERT_REFUSED(ncclMemAlloc(NULL, 1), ncclInvalidArgument, "ptr");
    ASSERT_REFUSED(ncclMemFree(&memory), ncclInvalidArgument, "ptr");

    TUTTI_ASSERT_OK(ncclMemAlloc(&memory, 4096));
    ASSERT_REFUSED(ncclMemFree((char *)memory + 256), ncclInvalidArgument, "ptr");
    TUTTI_ASSERT_OK(ncclMemFree(memory));
    ASSERT_REFUSED(ncclMemFree(memory), ncclInvalidArgument, "ptr");
}

enum { GAP = -1, MOST_RANKS = 8 };

/* Symmetric, so that the exchange can run in place. Some blocks are empty, and some long. */
static size_t pair_count(int a, int b)
{
    static const size_t counts[] = { 3, 0, 20011, 1, 700 };
    return counts[(a + b) % 5];
}

static int32_t pair_element(int source, int dest, size_t index)
{
    return (int32_t)(index * 64) + source * MOST_RANKS + dest;
}

static void gapped_exchange(struct tutti_test_rank *self, bool in_place)
{
    size_t counts[MOST_RANKS], places[MOST_RANKS], total = 2;
    for (int peer = self->ranks - 1; peer >= 0; peer--) {
        counts[peer] = pair_count(self->rank, peer);
        places[peer] = total;
        total += counts[peer] + 3;
    }
    int32_t *values = memory_allocate(2 * total, sizeof *values),
            *expected = memory_allocate(total, sizeof *values);
    memset(values, GAP, 2 * total * sizeof *values);
    memset(expected, GAP, total * sizeof *values);
    for (int peer = 0; peer < self->ranks; peer++) {
        for (size_t i = 0; i < counts[peer]; i++) {
            values[places[peer] + i] = pair_element(self->rank, peer, i);
            expected[places[peer] + i] = pair_element(peer, self->rank, i);
        }
    }

    struct tutti_kit_buffer buffer = rank_buffer_create(self, values, 2 * total * sizeof *values);
    struct tutti_kit_stream stream;
    ASSERT_KIT(tutti_kit_stream_create(&stream, rank_is_gpu(self)));
    stream_delay(stream);
    size_t recv_start = in_place ? 0 : total;
    TUTTI_ASSERT_OK(ncclAlltoAllv(buffer.data, counts, places, (int32_t *)buffer.data + recv_start, counts,
                                  places, ncclInt32, self->comm, stream.handle));
    /* The arrays are read during the call, though it has yet to run. */
    explicit_bzero(counts, sizeof counts);
    explicit_bzero(places, sizeof places);
    ASSERT_KIT(tutti_kit_stream_synchronize(stream));
    rank_buffer_collect(self, &buffer, values);
    ASSERT_KIT(tutti_kit_stream_destroy(stream));
    TUTTI_ASSERT_BYTES_EQ(values + recv_start, expected, total * sizeof *values);
    free(expected);
    free(values);
}

TUTTI_TEST_RANKS(Memory, AlltoAllvLeavesGapsAlone, .max_ranks = MOST_RANKS, .sparse = true)
{
    gapped_exchange(self, false);
    gapped_exchange(self, true);
}

/* Ranks stop asking about each other's buffers for a while, once the same call has had plain ones. */
TUTTI_TEST_RANKS(Memory, ACallGoesDirectAfterPlainBuffers, EXACTLY(3), .layouts = TUTTI_TEST_PROCESSES, HOST,
                 .isolated = true)
{
    enum { COUNT = 100003, PLAIN_CALLS = 3, CALLS = 20 };
    if (ranks_are_apart())
        TUTTI_TEST_SKIP("needs one machine");
    int *plain = memory_allocate(COUNT, sizeof *plain), *shareable;
    TUTTI_ASSERT_OK(ncclMemAlloc((void **)&shareable, COUNT * sizeof *shareable));
    struct tutti_test_log *log = tutti_test_log_begin("INFO", "TUNING");
    for (int call = 0; call < CALLS; call++) {
        int *data = call < PLAIN_CALLS && self->rank == 1 ? plain : shareable;
        for (int i = 0; i < COUNT; i++)
            data[i] = i + call * self->rank;
        TUTTI_ASSERT_OK(ncclAllReduce(data, data, COUNT, ncclInt, ncclSum, self->comm, NULL));
        for (int i = 0; i < COUNT; i++)
            TUTTI_ASSERT_EQ(data[i], 3 * (i + call));
        if (call == PLAIN_CALLS)
            TUTTI_ASSERT_LACKS(tutti_test_log_text(log), "direct route");
    }
    TUTTI_ASSERT_CONTAINS(tutti_test_log_text(log), "direct route");
    tutti_test_log_end(log);
    TUTTI_ASSERT_OK(ncclMemFree(shareable));
    free(plain);
}
