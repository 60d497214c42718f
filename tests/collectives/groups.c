/* Several collectives in one group. */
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
