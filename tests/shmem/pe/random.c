/* Seeded random calls, against a model of every PE's memory that each PE keeps for itself.
 *
 * An arena has a slice for each PE to write to, a counter that all add to, and room for a collective's
 * result. Only SHMEM's calls touch it, so the heap may be on the GPU. */
#include "pe.h"

enum { MOST_PES = 8, SLICE = 9000, ROUNDS = 24, CALLS = 6 };

struct arena {
    uint32_t slices[MOST_PES][SLICE], result[MOST_PES * SLICE];
    uint64_t counter;
};

static struct arena in_data;
static uint64_t state;

static size_t draw(size_t bound)
{
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % bound;
}

static size_t draw_count(size_t most)
{
    return draw(1 + (most >> draw(14)));
}

static void transfer(struct arena *arena, struct arena *models, int origin)
{
    static uint32_t local[SLICE];
    int pe = (int)draw((size_t)pes), kind = (int)draw(7);
    size_t stride = kind == 2 ? 1 + draw(3) : 1, count = draw_count(kind == 2 ? 20 : SLICE - 1);
    size_t at = draw(SLICE - count * stride);
    uint32_t *there = arena->slices[origin] + at, *model = models[pe].slices[origin] + at,
             value = (uint32_t)draw(1U << 31);
    for (size_t i = 0; i < count && kind <= 3; i++)
        model[i * stride] = local[i] = value + (uint32_t)i;
    uint32_t old = *model;
    *model ^= kind == 4 ? value : 0;
    models[pe].counter += kind == 3 || kind == 5 ? value : 0;
    if (origin != own)
        return;
    if (kind == 0)
        shmem_putmem(there, local, count * sizeof *local, pe);
    else if (kind == 1)
        shmem_put32_nbi(there, local, count, pe);
    else if (kind == 2)
        shmem_iput(there, local, (ptrdiff_t)stride, 1, count, pe);
    else if (kind == 3)
        shmem_put_signal(there, local, count, &arena->counter, value, SHMEM_SIGNAL_ADD, pe);
    else if (kind == 4)
        CHECK(shmem_atomic_fetch_xor(there, value, pe) == old);
    else if (kind == 5)
        shmem_atomic_add(&arena->counter, (uint64_t)value, pe);
    else
        shmem_get_nbi(local, there, count, pe);
    shmem_quiet();
    CHECK(kind != 6 || memcmp(local, model, count * sizeof *local) == 0);
}

/* Only this PE's own result is modelled. */
static void collective(struct arena *arena, struct arena *models)
{
    size_t count = draw_count(SLICE / (size_t)pes), slice = draw((size_t)pes);
    int kind = (int)draw(4), root = (int)draw((size_t)pes);
    uint32_t *source = arena->slices[slice], *result = models[own].result;
    if (kind == 3)
        memset(result, 0, count * sizeof *result);
    for (int pe = 0; pe < pes; pe++) {
        const uint32_t *its = models[pe].slices[slice];
        if (kind <= 1)
            memcpy(result + pe * count, its + (kind == 0 ? own * count : 0), count * sizeof *result);
        if (kind == 2 && pe == root)
            memcpy(result, its, count * sizeof *result);
        for (size_t i = 0; i < count && kind == 3; i++)
            result[i] += its[i];
    }
    CHECK((kind == 0   ? shmem_alltoall(SHMEM_TEAM_WORLD, arena->result, source, count)
           : kind == 1 ? shmem_fcollect(SHMEM_TEAM_WORLD, arena->result, source, count)
           : kind == 2 ? shmem_broadcast(SHMEM_TEAM_WORLD, arena->result, source, count, root)
                       : shmem_sum_reduce(SHMEM_TEAM_WORLD, arena->result, source, count)) == 0);
}

static void play_in(struct arena *arena)
{
    struct arena *models = calloc((size_t)pes + 1, sizeof *models), *seen = models + pes;
    CHECK(models && arena && pes <= MOST_PES);
    for (int round = 0; round < ROUNDS; round++) {
        for (int call = 0; call < CALLS * pes; call++)
            transfer(arena, models, call % pes);
        shmem_barrier_all();
        collective(arena, models);
        shmem_getmem(seen, arena, sizeof *arena, own);
        CHECK(memcmp(seen, &models[own], sizeof *seen) == 0);
        shmem_sync_all();
    }
    free(models);
}

void play_random_calls(void)
{
    const char *seed = getenv("SEED");
    struct arena *in_heap = shmem_calloc(1, sizeof *in_heap);
    state = seed ? strtoull(seed, NULL, 10) : 1;
    play_in(in_heap);
    play_in(&in_data);
    shmem_free(in_heap);
}
