/* Ways in which a job ends early. The last PE is the cause, and the others are waiting for it. */
#include <signal.h>
#include <unistd.h>

#include "pe.h"

static long word, lock;
static const char *ending;

static bool is(const char *name)
{
    return strcmp(ending, name) == 0;
}

static void misuse(char *heap, shmem_team_t stale)
{
    long on_stack = 0;
    if (is("stack"))
        shmem_long_p(&on_stack, 1, 0);
    if (is("pe"))
        shmem_long_atomic_inc(&word, pes);
    if (is("heap_overrun"))
        shmem_putmem(heap + 4090, &on_stack, 7, 0);
    if (is("data_overrun"))
        shmem_getmem(heap, &word, (size_t)1 << 32, 0);
    if (is("wrapping_count"))
        shmem_long_put(&word, &on_stack, SIZE_MAX / 8 + 2, 0);
    if (is("collective_overrun"))
        shmem_fcollectmem(SHMEM_TEAM_WORLD, heap, &word, 4000);
    if (is("misaligned"))
        shmem_long_atomic_inc((long *)(heap + 4), 0);
    if (is("comparison"))
        shmem_long_wait_until(&word, 17, 0);
    if (is("signal"))
        shmem_putmem_signal(heap, &word, 8, (uint64_t *)&word, 1, 0, 0);
    if (is("free"))
        shmem_free(heap + 64);
    if (is("team"))
        shmem_team_sync(stale);
    if (is("set"))
        shmem_barrier(0, 0, 1, &word);
}

/* It needs SHMEM_SYMMETRIC_SIZE=4K. */
void play_ending(const char *name)
{
    char *heap = shmem_malloc(4096);
    shmem_team_t team;
    ending = name;
    shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes, NULL, 0, &team);
    shmem_team_destroy(team);
    if (is("sizes"))
        shmem_malloc(8 + (size_t)own);
    if (is("split"))
        shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 1 + own, NULL, 0, &team);
    if (is("blocks"))
        shmem_alltoallmem(SHMEM_TEAM_WORLD, heap, (char[4096]){ 0 }, 2000 + (size_t)own);
    if (own == pes - 1)
        shmem_set_lock(&lock);
    shmem_barrier_all();
    if (own == pes - 1) {
        if (is("kill"))
            raise(SIGKILL);
        if (is("return"))
            exit(0);
        if (strncmp(name, "exit", 4) == 0)
            shmem_global_exit((int)strtol(name + 4, NULL, 10));
        misuse(heap, team);
        fail_check(__FILE__, __LINE__, name);
    }
    printf("PE %d waits\n", own); /* which an exit has to flush */
    if (own == 0)
        shmem_barrier_all();
    if (own == 1)
        shmem_wait_until(&word, SHMEM_CMP_EQ, 1);
    if (own == 2)
        shmem_set_lock(&lock);
    while (own == 3 && !*(volatile long *)&word)
        usleep(1000);
    fail_check(__FILE__, __LINE__, "the wait");
}
