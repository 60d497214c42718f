/* Cases that take their sizes and repeats from the level of the run. */
#include "one_sided/stage.h"
#include "support/batch.h"

TUTTI_TEST_RANKS(Level, EachCollectiveAtEachSize, EXACTLY(3), .layouts = TUTTI_TEST_PROCESSES, PATIENT)
{
    for (enum tutti_kit_collective collective = 0; collective < TUTTI_KIT_COLLECTIVE_COUNT; collective++) {
        struct tutti_level_list sizes = tutti_test_sizes(collective == TUTTI_KIT_ALL_REDUCE_BIAS ? 3 : 2);
        for (int i = 0; i < sizes.count; i++) {
            uint64_t random = tutti_kit_random(tutti_test_seed() + collective, sizes.values[i]);
            struct batch batch = batch_create(self, (struct batch_options){ 0 });
            struct tutti_kit_call call = { collective, (ncclDataType_t)(random % ncclNumTypes),
                                           (enum tutti_op)((random >> 32) % TUTTI_NCCL_OP_COUNT),
                                           .root = i % self->ranks, .in_place = random >> 63 };
            call.count = batch_count_for(&batch, call, sizes.values[i]);
            batch_add(&batch, call);
            batch_run(&batch);
        }
    }
}

/* The warm-ups fill the caches of schedules and mappings. No later call may get an earlier one's data. */
TUTTI_TEST_RANKS(Level, WarmCallsSeeNewInputs, EXACTLY(3), PATIENT)
{
    const struct tutti_level *level = tutti_test_level();
    struct batch batch = batch_create(self, (struct batch_options){ 0 });
    batch_add_each_collective(&batch, ncclFloat32, 37);
    batch_prepare(&batch);
    for (int i = 0; i < level->warmups; i++)
        batch_issue(&batch);
    batch_wait(&batch);
    for (int i = 0; i < level->iterations; i++) {
        batch_rewrite(&batch);
        batch_issue(&batch);
        batch_check(&batch);
    }
    batch_destroy(&batch);
}

TUTTI_TEST_RANKS(Level, PutsAndGetsInEachBlockSize, EXACTLY(2), .layouts = TUTTI_TEST_THREADS, GPU,
                 BOTH_BACK_ENDS)
{
    const struct tutti_level_list *sizes = &tutti_test_level()->block_sizes;
    struct play play = { .rounds = 6, .bytes = 70001, .scope = TUTTI_BLOCK };
    for (int i = 0; i < sizes->count; i++) {
        play.block_threads = (int)sizes->values[i];
        for (play.scene = SCENE_PUTS; play.scene <= SCENE_GETS; play.scene++)
            play_run(self, play);
    }
}
