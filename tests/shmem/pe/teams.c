/* Teams, their contexts, and active sets. The buffers are static, so the heap may be anywhere. */
#include "pe.h"

enum { MOST_PES = 16 };
static int source[2 * MOST_PES], dest[MOST_PES * MOST_PES];

/* The members are first, first + stride and so on. */
static void check_team(shmem_team_t team, int first, int stride, int size)
{
    static int visitor;
    shmem_ctx_t ctx;
    shmem_team_t its;
    int number = shmem_team_my_pe(team), total = 0;
    CHECK(shmem_team_n_pes(team) == size && first + number * stride == own);
    CHECK(shmem_team_translate_pe(team, size - 1, SHMEM_TEAM_WORLD) == first + (size - 1) * stride);
    CHECK(shmem_team_translate_pe(team, size, SHMEM_TEAM_WORLD) == -1);
    for (int i = 0; i <= number; i++)
        source[i] = own;
    CHECK(shmem_collect(team, dest, source, (size_t)number + 1) == 0);
    for (int member = 0; member < size; total += ++member)
        CHECK(dest[total] == first + member * stride && dest[total + member] == dest[total]);
    CHECK(shmem_team_create_ctx(team, 0, &ctx) == 0 && shmem_ctx_get_team(ctx, &its) == 0 && its == team);
    shmem_p(ctx, &visitor, own, (number + 1) % size);
    shmem_ctx_destroy(ctx);
    CHECK(shmem_sync(team) == 0 && visitor == first + (number + size - 1) % size * stride);
}

void play_teams(void)
{
    shmem_team_t team, row, column;
    shmem_team_config_t config = { 3 };
    shmem_ctx_t ctx;
    CHECK(pes <= MOST_PES);
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 2, pes + 1, NULL, 0, &team) != 0 && !team);
    CHECK(shmem_team_split_strided(SHMEM_TEAM_INVALID, 0, 1, 1, NULL, 0, &team) != 0);
    CHECK(shmem_team_create_ctx(team, 0, &ctx) != 0 && ctx == SHMEM_CTX_INVALID &&
          shmem_team_my_pe(team) == -1);

    int size = (pes + 1) / 2;
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, pes - 1, -2, size, &config, SHMEM_TEAM_NUM_CONTEXTS,
                                   &team) == 0);
    CHECK((team != SHMEM_TEAM_INVALID) == ((pes - 1 - own) % 2 == 0));
    if (team) {
        config.num_contexts = 0;
        CHECK(shmem_team_get_config(team, SHMEM_TEAM_NUM_CONTEXTS, &config) == 0 && config.num_contexts == 3);
        check_team(team, pes - 1, -2, size);
        CHECK(shmem_team_split_strided(team, size - 1, 1, 1, NULL, 0, &row) == 0);
        if (row)
            check_team(row, 1 - pes % 2, 1, 1);
        shmem_team_destroy(row);
    }
    shmem_barrier_all();
    CHECK(shmem_team_split_2d(SHMEM_TEAM_WORLD, 2, NULL, 0, &row, NULL, 0, &column) == 0);
    check_team(row, own - own % 2, 1, own - own % 2 + 1 < pes ? 2 : 1);
    shmem_barrier_all();
    check_team(column, own % 2, 2, (pes - own % 2 + 1) / 2);
    shmem_team_destroy(team), shmem_team_destroy(row), shmem_team_destroy(column);
    CHECK(shmem_team_n_pes(row) == -1);
}

/* Teams run out with an error, and come back. */
void play_many_teams(void)
{
    enum { LIMIT = 253 };
    shmem_team_t teams[LIMIT + 1];
    int count = 0;
    while (count <= LIMIT &&
           shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes, NULL, 0, &teams[count]) == 0)
        count++;
    CHECK(count == LIMIT && teams[LIMIT] == SHMEM_TEAM_INVALID);
    shmem_team_destroy(teams[7]);
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes, NULL, 0, &teams[LIMIT]) == 0);
    CHECK(teams[LIMIT] != teams[7] && shmem_team_n_pes(teams[7]) == -1);
}

/* The even PEs and the odd ones work at the same time, and neither waits for the others. */
void play_active_sets(void)
{
    static long sync[SHMEM_SYNC_SIZE];
    static int work[SHMEM_REDUCE_MIN_WRKDATA_SIZE];
    int start = own % 2, size = (pes - start + 1) / 2, number = own / 2;
    for (int i = 0; i < 2 * size; i++)
        source[i] = 100 * own + i;
    dest[0] = -1;
    shmem_barrier(start, 1, size, sync);
    shmem_broadcast32(dest, source, 1, size - 1, start, 1, size, sync);
    CHECK(dest[0] == (number == size - 1 ? -1 : 100 * (start + 2 * (size - 1))));
    shmem_int_sum_to_all(dest, source, 1, start, 1, size, work, sync);
    CHECK(dest[0] == 100 * size * (start + size - 1));
    shmem_alltoalls32(dest, source, 3, 2, 1, start, 1, size, sync);
    for (int member = 0; member < size; member++)
        CHECK(dest[3 * member] == 100 * (start + 2 * member) + 2 * number);
    shmem_sync(0, 0, pes, sync);
    shmem_fcollect32(dest, source, 1, 0, 0, pes, sync);
    CHECK(dest[pes - 1] == 100 * (pes - 1));
    for (int i = 0; i < SHMEM_SYNC_SIZE; i++)
        CHECK(sync[i] == SHMEM_SYNC_VALUE);
}
