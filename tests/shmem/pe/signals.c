/* Waits, ordering, and atomics and locks under contention. Only SHMEM's calls touch the heap, so it may be
 * on the GPU. */
#include <pthread.h>

#include "pe.h"

void play_waits(void)
{
    int *flags = shmem_calloc(4, sizeof *flags), skip_all[] = { 1, 1, 1, 1 }, skip_odd[] = { 0, 1, 0, 1 };
    size_t indices[4];
    CHECK(shmem_test_any(flags, 4, NULL, SHMEM_CMP_NE, 0) == SIZE_MAX);
    CHECK(shmem_wait_until_any(flags, 4, skip_all, SHMEM_CMP_NE, 0) == SIZE_MAX);
    CHECK(shmem_wait_until_some(flags, 0, indices, NULL, SHMEM_CMP_NE, 0) == 0);
    CHECK(shmem_test_all(flags, 4, skip_all, SHMEM_CMP_NE, 0) &&
          !shmem_test_all(flags, 4, NULL, SHMEM_CMP_NE, 0));
    shmem_barrier_all();
    shmem_atomic_set(&flags[2], -5, next);
    CHECK(shmem_wait_until_any(flags, 4, NULL, SHMEM_CMP_LT, 0) == 2);
    shmem_barrier_all();
    shmem_atomic_set(&flags[0], 7, next);
    shmem_wait_until_all(flags, 4, skip_odd, SHMEM_CMP_NE, 0);
    CHECK(shmem_test_some(flags, 4, indices, NULL, SHMEM_CMP_NE, 0) == 2 && indices[0] == 0 &&
          indices[1] == 2);
    CHECK(shmem_int_wait_until_some_vector(flags, 4, indices, NULL, SHMEM_CMP_GE, (int[]){ 8, 0, -5, 1 }) ==
          2);
    CHECK(indices[0] == 1 && indices[1] == 2);
    CHECK(shmem_test(flags, SHMEM_CMP_LE, 7) && !shmem_test(flags, SHMEM_CMP_GT, 7));
    unsigned returned = 0;
    for (int i = 0; i < 64; i++)
        returned |= 1U << shmem_test_any(flags, 4, NULL, SHMEM_CMP_NE, 0);
    CHECK(returned == 5);
    shmem_free(flags);
}

/* Two PEs each raise a flag at the other, and then look at their own. Only without the quiet can both
 * miss it. */
static void race_past_a_quiet(void)
{
    static _Alignas(128) long flag, missed_there;
    for (long round = 1; round <= 20000 && pes == 2; round++) {
        shmem_barrier_all();
        shmem_p(&flag, round, next);
        shmem_quiet();
        bool has_missed = __atomic_load_n(&flag, __ATOMIC_ACQUIRE) != round;
        shmem_p(&missed_there, has_missed, next);
        shmem_barrier_all();
        CHECK(!(has_missed && missed_there));
    }
}

/* Data goes round the ring, vouched for in turn by a signal, a fence, and a quiet that a third PE relays. The
 * data is in the heap, and the flag now there and now static. */
void play_ordering(void)
{
    enum { ROUNDS = 60, WORDS = 5000 };
    static uint64_t static_flag, relay, sent[WORDS];
    uint64_t *data = shmem_calloc(WORDS + 1, sizeof *data);
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        uint64_t *flag = round % 2 ? &static_flag : data + WORDS;
        for (int i = 0; i < WORDS; i++)
            sent[i] = round;
        if (round % 3 == 0) {
            shmem_put_signal(data, sent, WORDS, flag, round, SHMEM_SIGNAL_SET, next);
        } else if (round % 3 == 1) {
            shmem_put_nbi(data, sent, WORDS, next);
            shmem_fence();
            shmem_atomic_set(flag, round, next);
        } else {
            shmem_put(data, sent, WORDS, next);
            shmem_quiet();
            shmem_atomic_set(&relay, round, previous);
            shmem_wait_until(&relay, SHMEM_CMP_EQ, round);
            shmem_atomic_set(flag, round, (own + 2) % pes);
        }
        CHECK(shmem_signal_wait_until(flag, SHMEM_CMP_GE, round) == round);
        CHECK(shmem_test(data + WORDS - 1, SHMEM_CMP_EQ, round));
        shmem_sync_all();
    }
    shmem_free(data);
    race_past_a_quiet();
}

static long *counters, lock;
enum { TURNS = 25, THREADS = 3 };

static void *contend(void *unused)
{
    shmem_ctx_t ctx;
    CHECK(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx) == 0 && ctx != SHMEM_CTX_DEFAULT);
    for (int turn = 0; turn < TURNS; turn++) {
        shmem_atomic_add(ctx, &counters[1], shmem_atomic_fetch_inc(ctx, &counters[0], pes - 1), pes - 1);
        if (turn % 2)
            shmem_set_lock(&lock);
        else
            while (shmem_test_lock(&lock))
                sched_yield();
        long old = shmem_g(ctx, &counters[2], pes - 1);
        sched_yield();
        shmem_p(&counters[2], old + 1, pes - 1);
        shmem_clear_lock(&lock);
    }
    shmem_ctx_destroy(ctx);
    return unused;
}

static void contend_on(int threads)
{
    pthread_t handles[THREADS];
    long turns = (long)TURNS * threads * pes, got[3];
    counters = shmem_calloc(3, sizeof *counters);
    for (int i = 0; i < threads; i++)
        CHECK(pthread_create(&handles[i], NULL, contend, NULL) == 0);
    for (int i = 0; i < threads; i++)
        pthread_join(handles[i], NULL);
    shmem_barrier_all();
    shmem_get(got, counters, 3, pes - 1);
    CHECK(got[0] == turns && got[1] == turns * (turns - 1) / 2 && got[2] == turns);
    shmem_free(counters);
}

void play_contention(void)
{
    contend_on(1);
}

void play_threads(void)
{
    contend_on(THREADS);
}
