/* Several collectives in one group. */
#include <stdlib.h>

#include "support/batch.h"

#define ONE_GROUP .group_size = INT_MAX

static void three_allreduces_run(struct tutti_test_rank *self, const ncclDataType_t types[3])
{
    static const size_t counts[] = { 1048576, 393216, 384 };
    struct batch batch = batch_create(self, (struct batch_options){ ONE_GROUP });
    for (int i = 0; i < 3; i++)
        batch_add(&batch, (struct tutti_kit_call){ TUTTI_KIT_ALL_REDUCE, types[i], .count = counts[i] });
    batch_run(&batch);
}

TUTTI_TEST_RANKS(GroupCall, Identical, SPARSE)
{
    three_allreduces_run(self, (ncclDataType_t[]){ ncclFloat32, ncclFloat32, ncclFloat32 });
}

TUTTI_TEST_RANKS(GroupCall, MixedDataType, SPARSE)
{
    three_allreduces_run(self, (ncclDataType_t[]){ ncclFloat16, ncclFloat32, ncclFloat64 });
}

TUTTI_TEST_RANKS(GroupCall, Different, SWEEP)
{
    struct batch batch = batch_create(self, (struct batch_options){ ONE_GROUP });
    batch_add_each_collective(&batch, ncclFloat32, 9001);
    batch_add_each_collective(&batch, ncclInt8, 3);
    batch_run(&batch);
}

/* Ranks of one thread share a kernel among such calls. */
TUTTI_TEST_RANKS(GroupCall, RunsOfLikeCalls, .min_ranks = 2, .max_ranks = 3, .layouts = TUTTI_TEST_ONE_THREAD)
{
    for (unsigned mixes = 0; mixes < 2; mixes++) {
        struct batch batch =
            batch_create(self, (struct batch_options){ mixes * ALL_MEMORIES, .misaligned = true,
                                                       .stored_scalars = mixes, ONE_GROUP });
        for (enum tutti_kit_collective collective = 0; collective < TUTTI_KIT_COLLECTIVE_COUNT; collective++)
            for (size_t call = 0; call < 20; call++)
                batch_add(&batch, (struct tutti_kit_call){ collective, ncclInt32, TUTTI_OP_PREMULSUM,
                                                           .count = call % 7 * 1001 + call / 7,
                                                           .in_place = call % 3 == 0 });
        batch_run(&batch);
    }
}

/* Each call reads one of a few blocks and writes one, so many depend on the calls just before. */
TUTTI_TEST_RANKS(GroupCall, LikeCallsKeepTheirOrder, EXACTLY(2), .layouts = TUTTI_TEST_ONE_THREAD)
{
    enum { BLOCKS = 8, COUNT = 20000, CALLS = 200 };
    uint32_t expected[BLOCKS], (*values)[COUNT] = memory_allocate(BLOCKS, sizeof *values);
    for (uint32_t block = 0; block < BLOCKS; block++)
        for (int i = 0; i < COUNT; i++)
            values[block][i] = expected[block] = 2 * block + 3;
    struct tutti_kit_buffer buffers[2];
    FOR_EACH_RANK (each, self)
        buffers[each->rank] = rank_buffer_create(each, values, BLOCKS * sizeof *values);

    TUTTI_ASSERT_OK(ncclGroupStart());
    for (uint64_t call = 0; call < CALLS; call++) {
        uint64_t random = tutti_kit_random(tutti_test_seed(), call);
        size_t from = random % BLOCKS, bias = random / BLOCKS % BLOCKS, to = (random >> 32) % BLOCKS;
        bias = bias == to ? (to + 1) % BLOCKS : bias;
        expected[to] = 2 * expected[from] + expected[bias];
        FOR_EACH_RANK (each, self) {
            uint32_t(*blocks)[COUNT] = (void *)buffers[each->rank].data;
            TUTTI_ASSERT_OK(ncclAllReduceWithBias(blocks[from], blocks[to], COUNT, ncclUint32, ncclSum,
                                                  each->comm, each->stream, blocks[bias]));
        }
    }
    TUTTI_ASSERT_OK(ncclGroupEnd());

    FOR_EACH_RANK (each, self) {
        rank_buffer_collect(each, &buffers[each->rank], values);
        for (int block = 0; block < BLOCKS; block++)
            for (int i = 0; i < COUNT; i++)
                TUTTI_ASSERT_EQ(values[block][i], expected[block]);
    }
    free(values);
}

/* On a GPU two of the three groups are graphs, replayed around the other in any order. */
TUTTI_TEST_RANKS(GroupCall, MultiGroupCall, SPARSE)
{
    enum { GROUPS = 3 };
    static const enum tutti_kit_collective pairs[GROUPS][2] = {
        { TUTTI_KIT_ALL_REDUCE, TUTTI_KIT_ALL_GATHER },
        { TUTTI_KIT_ALL_TO_ALL, TUTTI_KIT_GATHER },
        { TUTTI_KIT_BROADCAST, TUTTI_KIT_REDUCE_SCATTER }
    };
    struct batch groups[GROUPS];
    for (int i = 0; i < GROUPS; i++) {
        groups[i] = batch_create(self, (struct batch_options){ ONE_GROUP });
        for (int j = 0; j < 2; j++)
            batch_add(&groups[i],
                      (struct tutti_kit_call){ pairs[i][j], ncclFloat32, .count = j ? 384 : 12288 });
        batch_prepare(&groups[i]);
        if (rank_is_gpu(self) && i != 1)
            batch_capture(&groups[i]);
    }
    for (uint64_t round = 0; round < 4; round++) {
        uint64_t random = tutti_kit_random(tutti_test_seed(), round);
        for (uint64_t i = 0; i < GROUPS; i++)
            batch_issue(&groups[(random % GROUPS + i * (1 + (random >> 63))) % GROUPS]);
        for (int i = 0; i < GROUPS; i++) {
            batch_check(&groups[i]);
            batch_rewrite(&groups[i]);
        }
    }
    for (int i = 0; i < GROUPS; i++)
        batch_destroy(&groups[i]);
}
