/* What rocshmem_functional_tests leaves out in kernels: types, teams, vectors, contention and errors. */
#include <signal.h>

#include "pe.h"

enum { THREADS = 96, COUNT = 1500 };

struct arena {
    double reals[COUNT];
    int flags[4], strided[6], counter;
    short shorts[2];
    float real;
    int failed_line;
};

#define EXPECT(condition) ((condition) ? (void)0 : (void)(arena->failed_line = __LINE__))

static __global__ void use_elements(struct arena *arena)
{
    int me = shmem_my_pe(), to = (me + 1) % shmem_n_pes(), values[] = { 1, 2, 3 }, skipped[] = { 1, 0, 1, 1 };
    size_t indices[4];
    shmem_int_atomic_add(&arena->counter, 2, 0);
    if (threadIdx.x == 0) {
        shmem_int_iput(arena->strided, values, 2, 1, 3, to);
        shmem_float_atomic_set(&arena->real, 0.25F, to);
        shmem_fence();
        shmem_int_p(&arena->flags[1], -1, to);
        EXPECT(shmem_int_wait_until_any(arena->flags, 4, NULL, SHMEM_CMP_LT, 0) == 1);
        EXPECT(arena->strided[4] == 3 && arena->strided[3] == 0 && shmem_float_g(&arena->real, me) == 0.25F);
        EXPECT(shmem_int_test_all(arena->flags, 4, skipped, SHMEM_CMP_NE, 0));
        EXPECT(shmem_int_test_some(arena->flags, 4, indices, NULL, SHMEM_CMP_EQ, 0) == 3 && indices[1] == 2);
    }
    shmemx_barrier_all_block();
    EXPECT(shmem_int_atomic_fetch(&arena->counter, 0) == 2 * THREADS * shmem_n_pes());
    shmemx_barrier_all_block();
}

/* The team has the PEs in reverse. */
static __global__ void use_team(struct arena *arena, shmem_team_t team, shmem_ctx_t ctx)
{
    int me = shmem_my_pe(), size = shmem_team_n_pes(team);
    EXPECT(shmem_team_my_pe(team) == size - 1 - me);
    for (int i = threadIdx.x; i < COUNT; i += THREADS)
        arena->reals[i] = i + me;
    arena->shorts[0] = (short)(1 - me);
    shmemx_double_sum_reduce_block(team, arena->reals, arena->reals, COUNT);
    for (int i = threadIdx.x; i < COUNT; i += THREADS)
        EXPECT(arena->reals[i] == i * size + size * (size - 1) / 2);
    if (threadIdx.x < 32)
        shmemx_short_min_reduce_warp(team, arena->shorts + 1, arena->shorts, 1);
    __syncthreads();
    EXPECT(arena->shorts[1] == 2 - size && shmem_ctx_short_g(ctx, arena->shorts, 0) == 2 - size);
    shmemx_team_sync_block(team);
}

void play_kernels(void)
{
    struct arena *arena = (struct arena *)shmem_calloc(1, sizeof *arena);
    shmem_team_t team;
    shmem_ctx_t ctx;
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, pes - 1, -1, pes, NULL, 0, &team) == 0);
    CHECK(shmem_team_create_ctx(team, 0, &ctx) == 0);
    use_elements<<<1, THREADS>>>(arena);
    use_team<<<1, THREADS>>>(arena, team, ctx);
    CHECK(cudaDeviceSynchronize() == cudaSuccess);
    int failed_line = shmem_int_g(&arena->failed_line, own);
    if (failed_line)
        fail_check(__FILE__, failed_line, "a kernel's expectation");
    shmem_team_destroy(team);
    shmem_free(arena);
}

static __global__ void misuse(long *heap, long *private_word, int pe, size_t count)
{
    if (count)
        shmemx_long_put_block(heap, heap, count, pe);
    if (private_word)
        shmem_long_p(private_word, 1, pe);
    shmem_long_wait_until(heap, SHMEM_CMP_EQ, 1);
}

/* It needs SHMEM_SYMMETRIC_SIZE=4K. All PEs but the last wait in a kernel. */
void play_kernel_ending(const char *name)
{
    long *heap = (long *)shmem_calloc(1, 4096), *private_word = NULL;
    bool is_last = own == pes - 1;
    if (is_last && strcmp(name, "private") == 0)
        CHECK(cudaMalloc(&private_word, sizeof *private_word) == cudaSuccess);
    if (is_last && strcmp(name, "kill") == 0)
        raise(SIGKILL);
    misuse<<<1, THREADS>>>(heap, private_word, strcmp(name, "pe") == 0 ? pes : 0,
                           !is_last                       ? 0
                           : strcmp(name, "overrun") == 0 ? 513
                                                          : 1);
    cudaDeviceSynchronize();
    fail_check(__FILE__, __LINE__, name);
}
