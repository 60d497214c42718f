/* Splits, queries and registration. */
#include <inttypes.h>
#include <stdlib.h>

#include "support/batch.h"
#include "support/comms.h"

static struct split_choice by_parity(int rank, int ranks)
{
    (void)ranks;
    return (struct split_choice){ rank % 2, rank };
}

static struct split_choice all_together(int rank, int ranks)
{
    (void)rank, (void)ranks;
    return (struct split_choice){ 0, 0 };
}

static struct split_choice lower_half(int rank, int ranks)
{
    return (struct split_choice){ rank < ranks / 2 ? 0 : NCCL_SPLIT_NOCOLOR, rank };
}

TUTTI_TEST_RANKS(Standalone, SplitComms_RankCheck, SPARSE)
{
    struct tutti_test_rank *parts = ranks_split(self, by_parity);
    for (int i = 0; i < self->driven; i++) {
        TUTTI_ASSERT_EQ(parts[i].rank, self[i].rank / 2);
        TUTTI_ASSERT_EQ(parts[i].ranks, (self->ranks + 1 - self[i].rank % 2) / 2);
        TUTTI_ASSERT_EQ(parts[i].device, self[i].device);
    }
    if (self->driven == 1)
        comm_exercise(parts);
    ranks_destroy(parts);
}

TUTTI_TEST_RANKS(Standalone, SplitComms_OneColor, SPARSE)
{
    struct tutti_test_rank *parts = ranks_split(self, all_together);
    for (int i = 0; i < self->driven; i++) {
        TUTTI_ASSERT(parts[i].comm != self[i].comm);
        TUTTI_ASSERT_EQ(parts[i].rank, self[i].rank);
        TUTTI_ASSERT_EQ(parts[i].ranks, self->ranks);
    }
    comm_exercise(parts);
    ranks_destroy(parts);
}

TUTTI_TEST_RANKS(Standalone, SplitComms_Reduce, SPARSE)
{
    struct tutti_test_rank *parts = ranks_split(self, lower_half);
    for (int i = 0; i < self->driven; i++) {
        TUTTI_ASSERT_EQ(parts[i].comm != NULL, self[i].rank < self->ranks / 2);
        TUTTI_ASSERT(!parts[i].comm || (parts[i].rank == self[i].rank && parts[i].ranks == self->ranks / 2));
    }
    if (self->driven == 1)
        comm_exercise(parts);
    ranks_destroy(parts);
}

TUTTI_TEST(Standalone, SplitComms_RankCheck_Basic_Failure, QUIET)
{
    int rank = -7;
    ASSERT_REFUSED(ncclCommUserRank(NULL, &rank), ncclInvalidArgument, "comm");
    TUTTI_ASSERT_EQ(rank, -7);
}

TUTTI_TEST_RANKS(Standalone, CommCuDevice_Check, .max_ranks = 4, .layouts = TUTTI_TEST_ONE_THREAD)
{
    struct tutti_test_rank *all = ranks_create_all(self->ranks, NULL);
    for (int i = 0; i < self->ranks; i++) {
        int device = INT_MIN;
        TUTTI_ASSERT_OK(ncclCommCuDevice(self[i].comm, &device));
        TUTTI_ASSERT_EQ(device, self[i].device);
        TUTTI_ASSERT_EQ(all[i].device, self[i].device);
    }
    comm_exercise(all);
    ranks_destroy_all(all);
}

/* Tutti has one protocol, so every choice must work. RCCL's bound on the mean wait is hundreds of times the
 * usual one, and catches a stall. A round that a busy machine has slowed is repeated, until the case times
 * out. */
TUTTI_TEST_RANKS(Standalone, RegressionTiming, EXACTLY(2), .layouts = TUTTI_TEST_ONE_THREAD,
                 .variants = { "NCCL_PROTO=LL", "NCCL_PROTO=LL128", "NCCL_PROTO=Simple" }, .timeout_s = 20)
{
    enum { RUNS = 20, BOUND_US = 5000 };
    struct batch batch = batch_create(self, (struct batch_options){ 0 });
    batch_add(&batch, (struct tutti_kit_call){ TUTTI_KIT_ALL_REDUCE, ncclInt32, .count = 1250 });
    batch_prepare(&batch);
    for (uint64_t mean_us = BOUND_US; mean_us >= BOUND_US;) {
        uint64_t waited_ns = 0;
        for (int i = 0; i < RUNS; i++) {
            batch_rewrite(&batch);
            uint64_t start_ns = tutti_now_ns();
            batch_issue(&batch);
            batch_wait(&batch);
            waited_ns += tutti_now_ns() - start_ns;
            batch_check(&batch);
        }
        mean_us = waited_ns / RUNS / TUTTI_US_NS;
        tutti_test_note("rounds of calls, the latest with a mean wait of %" PRIu64 " us", mean_us);
    }
    batch_destroy(&batch);
}

TUTTI_TEST_RANKS(Register, ProcessIsolatedRegisterTests, .max_ranks = 1, .layouts = TUTTI_TEST_PROCESSES,
                 .isolated = true, .variants = { "NCCL_LOCAL_REGISTER=1", "NCCL_LOCAL_REGISTER=0" })
{
    enum { BUFFERS = 4 };
    static const size_t sizes[BUFFERS] = { 4 * TUTTI_KIB, 64 * TUTTI_KIB, TUTTI_MIB, 4 * TUTTI_MIB };
    const char *setting = getenv("NCCL_LOCAL_REGISTER");
    bool enabled = setting && *setting == '1';
    struct tutti_kit_buffer buffers[BUFFERS];
    void *handles[BUFFERS];
    for (int i = 0; i < BUFFERS; i++) {
        ASSERT_KIT(tutti_kit_buffer_create(&buffers[i], rank_memory(self), sizes[i], rank_is_gpu(self)));
        handles[i] = enabled ? NULL : buffers;
        TUTTI_ASSERT_OK(ncclCommRegister(self->comm, buffers[i].data, sizes[i], &handles[i]));
        TUTTI_ASSERT_EQ(handles[i] != NULL, enabled);
        for (int earlier = 0; enabled && earlier < i; earlier++)
            TUTTI_ASSERT(handles[earlier] != handles[i]);
    }
    for (int i = 0; i < BUFFERS; i++) {
        TUTTI_ASSERT_OK(ncclCommDeregister(self->comm, handles[i]));
        ASSERT_KIT(tutti_kit_buffer_destroy(&buffers[i]));
    }
    TUTTI_ASSERT_OK(ncclCommDeregister(self->comm, NULL));
}
