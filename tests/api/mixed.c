/* Host ranks and GPU ranks in one communicator. */
#include <stdlib.h>
#include <string.h>

#include "support/batch.h"
#include "support/comms.h"

/* The same ranks again, with every other one on the host. A thread that drives several starts with a GPU
 * rank. */
static struct tutti_test_rank *ranks_mix(struct tutti_test_rank *self, int first_host)
{
    struct tutti_test_rank *ranks = memory_allocate((size_t)self->driven, sizeof *ranks);
    memcpy(ranks, self, (size_t)self->driven * sizeof *ranks);
    ncclUniqueId id = shared_id_create(self);
    TUTTI_ASSERT_OK(ncclGroupStart());
    FOR_EACH_RANK (rank, ranks) {
        bool on_host = rank->rank % 2 == first_host;
        TUTTI_ASSERT_OK(tutti_rank_kind_set(on_host ? TUTTI_RANK_HOST : TUTTI_RANK_GPU));
        TUTTI_ASSERT_OK(ncclCommInitRank(&rank->comm, rank->ranks, id, rank->rank));
        rank->stream = on_host ? NULL : rank->stream;
    }
    TUTTI_ASSERT_OK(ncclGroupEnd());
    FOR_EACH_RANK (rank, ranks) {
        rank_describe(rank);
        TUTTI_ASSERT_EQ(rank_is_gpu(rank), rank->rank % 2 != first_host);
    }
    tutti_test_barrier();
    return ranks;
}

TUTTI_TEST_RANKS(Mixed, HostAndGpuRanks, .min_ranks = 2, .max_ranks = 3, SWEEP, GPU)
{
    for (int first_host = self->driven > 1; first_host < 2; first_host++) {
        struct tutti_test_rank *ranks = ranks_mix(self, first_host);
        /* One thread's ncclMemAlloc() serves only one kind of rank. */
        unsigned memories = ALL_MEMORIES & ~MEMORY_BIT(TUTTI_KIT_MEM_ALLOC);
        struct batch batch =
            batch_create(ranks, (struct batch_options){ memories, .stored_scalars = true, .mixed = true });
        batch_add_each_collective(&batch, ncclBfloat16, 900001);
        for (uint64_t i = 0; i < 40; i++)
            batch_add_random(&batch, tutti_kit_random(tutti_test_seed(), i), 18);
        batch_run(&batch);
        ranks_destroy(ranks);
    }
}

/* A host rank's buffers are all there from the start, but it has to keep to a GPU rank's columns. */
TUTTI_TEST_RANKS(Mixed, LongCallsOnSharedMemory, EXACTLY(3), .layouts = TUTTI_TEST_PROCESSES, GPU)
{
    struct tutti_test_rank *ranks = ranks_mix(self, 1);
    struct batch batch = batch_create(
        ranks, (struct batch_options){ MEMORY_BIT(TUTTI_KIT_MEM_ALLOC), .skewed = true, .mixed = true });
    batch_add_each_collective(&batch, ncclInt32, 1200007);
    batch_run(&batch);
    ranks_destroy(ranks);
}
