/* Many ranks, long buffers, and what a communicator costs. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/batch.h"
#include "support/comms.h"
#include "support/system.h"

#define PAST_32_BITS (((size_t)1 << 32) + 70001)

TUTTI_TEST_RANKS(Scale, ManyRanks, EXACTLY(256), HOST, .isolated = true, .timeout_s = 180)
{
    struct batch batch = batch_create(self, (struct batch_options){ 0 });
    batch_add_each_collective(&batch, ncclFloat32, 3);
    batch_add(&batch, (struct tutti_kit_call){ TUTTI_KIT_ALL_REDUCE, ncclInt8, TUTTI_OP_AVG, .count = 64 });
    batch_add(&batch,
              (struct tutti_kit_call){ TUTTI_KIT_REDUCE, ncclBfloat16, .count = 100003, .root = 255 });
    batch_add(&batch,
              (struct tutti_kit_call){ TUTTI_KIT_ALL_TO_ALL, ncclUint8, .count = 300, .in_place = true });
    batch_run(&batch);
}

TUTTI_TEST_RANKS(Scale, OddRankCounts, .min_ranks = 13, .max_ranks = 33, SPARSE, HOST)
{
    struct batch batch = batch_create(self, (struct batch_options){ .memories = HOST_MEMORIES });
    batch_add_each_collective(&batch, ncclFloat64, 1);
    batch_add_each_collective(&batch, ncclInt64, 300);
    batch_run(&batch);
}

/* A whole number of pages and of periods. */
static size_t window_bytes(void)
{
    return TUTTI_KIT_PERIOD * (size_t)sysconf(_SC_PAGESIZE);
}

/* A long buffer that takes little memory: all but its last two windows are the same pages. The data is
 * periodic, so it fits, while an offset cut to 32 bits still lands on other values. */
static struct tutti_kit_buffer folded_buffer_create(size_t bytes)
{
    size_t window = window_bytes(), windows = tutti_divide_up(bytes, window);
    int fd = memfd_create("folded", MFD_CLOEXEC);
    TUTTI_ASSERT(fd >= 0 && ftruncate(fd, (off_t)window) == 0);
    char *data =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    TUTTI_ASSERT(data != MAP_FAILED);
    for (size_t i = 0; i + 2 < windows; i++)
        TUTTI_ASSERT(mmap(data + i * window, window, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd, 0) != MAP_FAILED);
    close(fd);
    return tutti_kit_buffer_wrap(data, bytes);
}

static void result_check(const struct tutti_kit_call *call, int rank,
                         const struct tutti_kit_operands *operands)
{
    struct tutti_kit_verdict verdict;
    ASSERT_KIT(tutti_kit_result_check(call, rank, operands, &verdict));
    TUTTI_ASSERT_MSG(verdict.wrong == 0, "%zu elements are wrong, from %zu", verdict.wrong, verdict.index);
}

TUTTI_TEST_RANKS(Scale, CountPast32Bits, EXACTLY(2), .layouts = TUTTI_TEST_PROCESSES, HOST, .isolated = true,
                 .timeout_s = 180)
{
    static const enum tutti_kit_collective collectives[] = { TUTTI_KIT_ALL_REDUCE, TUTTI_KIT_SEND_RECV };
    struct tutti_kit_operands operands = { .send = folded_buffer_create(PAST_32_BITS),
                                           .recv = folded_buffer_create(PAST_32_BITS) };
    for (size_t i = 0; i < TUTTI_COUNT_OF(collectives); i++) {
        struct tutti_kit_call call = { collectives[i], ncclUint8, .count = PAST_32_BITS, .ranks = 2,
                                       .seed = i };
        tutti_test_note("%s", tutti_kit_call_describe(&call).text);
        ASSERT_KIT(tutti_kit_operands_write(&call, self->rank, &operands));
        size_t mapped_before = process_bytes("status", "VmPeak:");
        ASSERT_KIT(tutti_kit_call_issue(&call, self->rank, &operands, self->comm, NULL));
        size_t scratch = process_bytes("status", "VmPeak:") - mapped_before;
        TUTTI_ASSERT_MSG(scratch < 16 * TUTTI_MIB, "the call mapped %zu bytes", scratch);
        result_check(&call, self->rank, &operands);
    }
}

TUTTI_TEST_RANKS(Scale, CountPast32BitsOnTheGpu, EXACTLY(2), .layouts = TUTTI_TEST_PROCESSES, GPU)
{
    struct tutti_gpu gpu;
    TUTTI_ASSERT_OK(tutti_gpu_get(self->device, &gpu));
    if (gpu.memory_bytes < 3 * PAST_32_BITS)
        TUTTI_TEST_SKIP("needs a GPU with 12 GiB");
    struct tutti_kit_call call = { TUTTI_KIT_ALL_REDUCE, ncclUint8, .count = PAST_32_BITS, .ranks = 2,
                                   .in_place = true };
    struct tutti_kit_operands space = { 0 };
    ASSERT_KIT(tutti_kit_buffer_create(&space.recv, TUTTI_KIT_DEVICE, PAST_32_BITS, true));
    struct tutti_kit_operands operands = tutti_kit_call_operands(&call, self->rank, &space);
    ASSERT_KIT(tutti_kit_operands_write(&call, self->rank, &operands));
    ASSERT_KIT(tutti_kit_call_issue(&call, self->rank, &operands, self->comm, self->stream));
    ASSERT_KIT(tutti_kit_stream_synchronize(rank_stream(self)));
    result_check(&call, self->rank, &operands);
    ASSERT_KIT(tutti_kit_buffer_destroy(&space.recv));
}

TUTTI_TEST_RANKS(Scale, ShortMessagesTouchFewPages, EXACTLY(2), .layouts = TUTTI_TEST_PROCESSES, HOST)
{
    if (ranks_are_apart())
        TUTTI_TEST_SKIP("needs one machine");
    size_t before = process_bytes("status", "RssShmem:");
    for (int i = 0, block[100] = { 0 }; i < 3000; i++) {
        TUTTI_ASSERT_OK(self->rank == 0 ? ncclSend(block, 100, ncclInt, 1, self->comm, NULL)
                                        : ncclRecv(block, 100, ncclInt, 0, self->comm, NULL));
        TUTTI_ASSERT_OK(tutti_barrier(self->comm, NULL));
    }
    size_t touched = process_bytes("status", "RssShmem:") - before;
    TUTTI_ASSERT_MSG(touched < 384 * TUTTI_KIB, "they have touched %zu bytes", touched);
}

/* Proportional set size charges each rank its share of the pages that it has in common with others. */
TUTTI_TEST_RANKS(Scale, MemoryOfAHostRank, .min_ranks = 8, .layouts = TUTTI_TEST_PROCESSES, HOST)
{
    struct tutti_test_rank measured = *self;
    struct batch batch = batch_create(&measured, (struct batch_options){ 0 });
    batch_add(&batch, (struct tutti_kit_call){ TUTTI_KIT_ALL_REDUCE, ncclInt64, .count = 2 * TUTTI_MIB,
                                               .in_place = true });
    batch_add_each_collective(&batch, ncclInt64, 8 * TUTTI_KIB);
    for (int distance = 0; distance < self->ranks; distance++)
        batch_add(&batch, (struct tutti_kit_call){ TUTTI_KIT_SEND_RECV, ncclInt8, .count = TUTTI_MIB / 2,
                                                   .root = distance });
    batch_prepare(&batch);

    tutti_test_barrier();
    size_t before = process_bytes("smaps", "Pss:");
    struct tutti_test_rank *fresh = ranks_join_again(self, NULL);
    measured.comm = fresh->comm;
    batch_issue(&batch);
    tutti_test_barrier();
    size_t after = process_bytes("smaps", "Pss:");
    TEST_INFO("the communicator takes %zd KiB", (ssize_t)(after - before) / 1024);
    TUTTI_ASSERT_MSG(after < before + 8 * TUTTI_MIB, "the communicator takes %zu bytes", after - before);
    tutti_test_barrier();

    batch_check(&batch);
    batch_destroy(&batch);
    ranks_destroy(fresh);
}
