/* The same inputs give the same bits. */
#include <fenv.h>
#include <stdlib.h>
#include <string.h>

#include "support/batch.h"
#include "support/comms.h"

static void every_fold_add(struct batch *batch, size_t count)
{
    struct tutti_kit_call call = { .count = count };
    for (call.type = 0; call.type < ncclNumTypes; call.type++) {
        for (call.op = 0; call.op < TUTTI_NCCL_OP_COUNT; call.op++) {
            for (call.values = 0; call.values <= TUTTI_KIT_EXTREME; call.values++) {
                call.collective = batch->count % 3 ? TUTTI_KIT_ALL_REDUCE : TUTTI_KIT_ALL_REDUCE_BIAS;
                batch_add(batch, call);
            }
        }
    }
}

static void every_fold_run(struct tutti_test_rank *self, size_t count)
{
    struct batch batch = batch_create(self, (struct batch_options){ .misaligned = true });
    every_fold_add(&batch, count);
    batch_run(&batch);
}

TUTTI_TEST_RANKS(Numerics, EveryTypeAndOperator, SPARSE)
{
    every_fold_run(self, 777);
}

static const char *cpu_path(void)
{
    struct tutti_platform platform;
    TUTTI_ASSERT_OK(tutti_platform_get(&platform));
    return platform.cpu_path;
}

static void cpu_path_run(const char *path)
{
    const char *best = cpu_path();
    if (strcmp(path, "baseline") != 0 && strcmp(best, "avx512") != 0 && strcmp(best, path) != 0)
        TUTTI_TEST_SKIP("this processor has no %s", path);
    setenv("TUTTI_CPU", path, 1);
    TUTTI_ASSERT_CONTAINS(cpu_path(), path);
    for (int count = 2; count <= 5; count += 3) {
        struct tutti_test_rank *ranks = ranks_create_all(count, NULL);
        every_fold_run(ranks, 523);
        comm_exercise(ranks);
        ranks_destroy_all(ranks);
    }
}

#define CPU_CASE(name, path)                                               \
    TUTTI_TEST_ISOLATED(Numerics, name, HOST, .env = { "TUTTI_CPU=auto" }) \
    {                                                                      \
        cpu_path_run(path);                                                \
    }

CPU_CASE(OnTheBaselinePath, "baseline")
CPU_CASE(OnTheAvx2Path, "avx2")
CPU_CASE(OnTheAvx512Path, "avx512")

/* Both kinds get the same seeds, and so must match the same reference in every bit. */
TUTTI_TEST(Numerics, HostAndGpuAgree, GPU)
{
    for (int count = 2; count <= 3; count++) {
        struct tutti_test_rank *host = ranks_create_all(count, (int[]){ -1, -1, -1 });
        struct tutti_test_rank *gpu = ranks_create_all(count, (int[]){ 0, 0, 0 });
        TUTTI_ASSERT(!rank_is_gpu(host) && rank_is_gpu(gpu));
        every_fold_run(host, TUTTI_KIT_PERIOD);
        every_fold_run(gpu, TUTTI_KIT_PERIOD);
        ranks_destroy_all(host);
        ranks_destroy_all(gpu);
    }
}

static void subnormals_flush(void)
{
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | 1U << 24));
#else
    TUTTI_TEST_SKIP("this test cannot make this processor flush subnormals");
#endif
}

static bool subnormals_are_flushed(void)
{
    volatile float least_normal = 0x1p-126F;
    return least_normal / 2 == 0;
}

/* Threads inherit the mode, so it is set before the streams are made. */
TUTTI_TEST_RANKS(Numerics, WhateverModeTheCallerHasSet, .max_ranks = 3, SPARSE)
{
    static const int modes[] = { FE_UPWARD, FE_TOWARDZERO, FE_DOWNWARD };
    for (int i = 0; i < (int)TUTTI_COUNT_OF(modes); i++) {
        struct batch batch = batch_create(self, (struct batch_options){ .streams = i % 2 });
        every_fold_add(&batch, i ? 3 : 300);
        fenv_t usual;
        fegetenv(&usual);
        fesetround(modes[i]);
        subnormals_flush();
        batch_prepare(&batch);
        batch_issue(&batch);
        batch_wait(&batch);
        TUTTI_ASSERT(subnormals_are_flushed() && fegetround() == modes[i]);
        fesetenv(&usual);
        batch_check(&batch);
        batch_destroy(&batch);
    }
}

/* Three equal parts: inputs, their allreduce in one call, and room for another way to the same result. */
struct three_parts {
    struct tutti_kit_buffer buffer;
    size_t bytes;
    char *contents, *inputs, *other;
};

static struct three_parts three_parts_create(struct tutti_test_rank *self, ncclDataType_t type, size_t count)
{
    struct three_parts parts = { .bytes = count * tutti_type_bytes(type) };
    parts.contents = memory_allocate(3, parts.bytes);
    struct tutti_kit_call call = { .type = type, .ranks = self->ranks, .seed = tutti_test_seed() };
    struct tutti_kit_operands operands = { .send = tutti_kit_buffer_wrap(parts.contents, parts.bytes) };
    ASSERT_KIT(tutti_kit_operands_write(&call, self->rank, &operands));

    parts.buffer = rank_buffer_create(self, parts.contents, 3 * parts.bytes);
    parts.inputs = parts.buffer.data;
    parts.other = parts.inputs + 2 * parts.bytes;
    TUTTI_ASSERT_OK(ncclAllReduce(parts.inputs, parts.inputs + parts.bytes, count, type, ncclAvg, self->comm,
                                  self->stream));
    return parts;
}

static void three_parts_check(struct tutti_test_rank *self, struct three_parts *parts)
{
    rank_buffer_collect(self, &parts->buffer, parts->contents);
    const char *whole = parts->contents + parts->bytes, *other = whole + parts->bytes;
    TUTTI_ASSERT(memcmp(whole, whole + 8, parts->bytes - 8) != 0);
    TUTTI_ASSERT_BYTES_EQ(other, whole, parts->bytes);
    free(parts->contents);
}

static const ncclDataType_t floats[] = { ncclFloat32, ncclBfloat16, ncclFloat8e4m3, ncclFloat64 };

TUTTI_TEST_RANKS(Numerics, SameBitsAtEverySizeAndOffset, .min_ranks = 3, .sparse = true)
{
    const size_t count = 300007;
    for (size_t i = 0; i < TUTTI_COUNT_OF(floats); i++) {
        struct three_parts parts = three_parts_create(self, floats[i], count);
        for (size_t first = 0, length = 1; first < count; first += length, length = length * 3 / 2 + 1) {
            size_t offset = first * tutti_type_bytes(floats[i]);
            TUTTI_ASSERT_OK(ncclAllReduce(parts.inputs + offset, parts.other + offset,
                                          tutti_min(length, count - first), floats[i], ncclAvg, self->comm,
                                          self->stream));
        }
        three_parts_check(self, &parts);
    }
}

TUTTI_TEST_RANKS(Numerics, ReduceScatterThenAllGatherIsAllReduce, .min_ranks = 3, .sparse = true)
{
    for (size_t i = 0, share = 50021; i < TUTTI_COUNT_OF(floats); i++, share /= 17) {
        struct three_parts parts = three_parts_create(self, floats[i], share * (size_t)self->ranks);
        char *own = parts.other + (size_t)self->rank * share * tutti_type_bytes(floats[i]);
        TUTTI_ASSERT_OK(
            ncclReduceScatter(parts.inputs, own, share, floats[i], ncclAvg, self->comm, self->stream));
        TUTTI_ASSERT_OK(ncclAllGather(own, parts.other, share, floats[i], self->comm, self->stream));
        three_parts_check(self, &parts);
    }
}
