/* Times OpenSHMEM calls. It compiles for Tutti and for Open MPI, and so keeps to version 1.4 where it can.
 * versus_shmem.py runs both.
 *
 * usage: shmem_timer [SECONDS]
 * Prints a line for each case: its name, its bytes, and the nanoseconds of one call in its fastest batch. The
 * cases take turns, since the machine's speed drifts. */
#include <shmem.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_BYTES = 1 << 20, BATCH_NS = 200000, MOST_CASES = 64 };

struct line {
    _Alignas(128) uint64_t data;
    uint64_t flag;
};

static int own, pes;
static char *source, *dest, *work;
static struct line *line, *peers_line;
static long *syncs;
static uint64_t turn;

/* Calls in a row need different work arrays. */
static long *next_sync(void)
{
    return syncs + ++turn % 2 * SHMEM_SYNC_SIZE;
}

/* ---- Between PE 0 and PE 1. A ping-pong is there and back ---- */

static void await_bare(void)
{
    while (__atomic_load_n(&line->flag, __ATOMIC_ACQUIRE) != turn) {
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
}

static void bare_ping_pong(size_t bytes)
{
    (void)bytes, turn++;
    if (own == 1)
        await_bare();
    __atomic_store_n(&peers_line->data, turn, __ATOMIC_RELAXED);
    __atomic_store_n(&peers_line->flag, turn, __ATOMIC_RELEASE);
    if (own == 0)
        await_bare();
}

static void ping_pong(size_t bytes)
{
    void *to = bytes == sizeof line->data ? (void *)&line->data : dest;
    turn++;
    if (own == 1)
        shmem_uint64_wait_until(&line->flag, SHMEM_CMP_EQ, turn);
#if SHMEM_MINOR_VERSION >= 5
    shmem_putmem_signal(to, source, bytes, &line->flag, turn, SHMEM_SIGNAL_SET, 1 - own);
#else
    shmem_putmem(to, source, bytes, 1 - own);
    shmem_fence();
    shmem_uint64_p(&line->flag, turn, 1 - own);
#endif
    if (own == 0)
        shmem_uint64_wait_until(&line->flag, SHMEM_CMP_EQ, turn);
}

static void put_quiet(size_t bytes)
{
    if (own == 0) {
        shmem_putmem(dest, source, bytes, 1);
        shmem_quiet();
    }
}

static void get(size_t bytes)
{
    if (own == 0)
        shmem_getmem(dest, source, bytes, 1);
}

static void fetch_add(size_t bytes)
{
    (void)bytes;
    if (own == 0)
        shmem_long_atomic_fetch_add((long *)dest, 1, 1);
}

/* ---- All PEs. The bytes are those of the larger buffer ---- */

static void barrier(size_t bytes)
{
    (void)bytes;
    shmem_barrier_all();
}

static void reduce(size_t bytes)
{
    long *sync = next_sync();
    shmem_float_sum_to_all((float *)dest, (float *)source, (int)(bytes / sizeof(float)), 0, 0, pes,
                           (float *)(work + turn % 2 * MOST_BYTES), sync);
}

static size_t words_for_each(size_t bytes)
{
    return (bytes / 4 + (size_t)pes - 1) / (size_t)pes;
}

static void alltoall(size_t bytes)
{
    shmem_alltoall32(dest, source, words_for_each(bytes), 0, 0, pes, next_sync());
}

static void fcollect(size_t bytes)
{
    shmem_fcollect32(dest, source, words_for_each(bytes), 0, 0, pes, next_sync());
}

/* A root could otherwise reuse a work array too soon. */
static void broadcast_barrier(size_t bytes)
{
    shmem_broadcast32(dest, source, bytes / 4, 0, 0, 0, pes, next_sync());
    shmem_barrier_all();
}

/* ---- Timing ---- */

struct timing {
    const char *name;
    void (*call)(size_t bytes);
    size_t bytes;
    double best_ns;
};

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double greatest(double value)
{
    static double given, result, scratch[SHMEM_REDUCE_MIN_WRKDATA_SIZE];
    given = value;
    shmem_barrier_all();
    shmem_double_max_to_all(&result, &given, 1, 0, 0, pes, scratch, next_sync());
    shmem_barrier_all();
    return result;
}

static void time_batch(struct timing *timing)
{
    int calls = timing->best_ns ? 4 + (int)(BATCH_NS / timing->best_ns) : 4;
    timing->call(timing->bytes);
    shmem_barrier_all();
    double start_ns = now_ns();
    for (int call = 0; call < calls; call++)
        timing->call(timing->bytes);
    double each_ns = greatest(now_ns() - start_ns) / calls;
    if (!timing->best_ns || each_ns < timing->best_ns)
        timing->best_ns = each_ns;
}

static size_t list_cases(struct timing *timings)
{
    static const size_t sizes[] = { 8, 1024, 32768, MOST_BYTES };
    size_t count = 0;
#define ADD(call, bytes)               \
    timings[count++] = (struct timing) \
    {                                  \
#call, call, bytes, 0          \
    }
#define ADD_SIZES(call)                                       \
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) \
    ADD(call, sizes[i])
    if (pes == 2) {
        if (peers_line)
            ADD(bare_ping_pong, 8);
        ADD_SIZES(ping_pong);
        ADD_SIZES(put_quiet);
        ADD_SIZES(get);
        ADD(fetch_add, 8);
    }
    ADD(barrier, 0);
    ADD_SIZES(reduce);
    ADD_SIZES(alltoall);
    ADD_SIZES(fcollect);
    ADD_SIZES(broadcast_barrier);
    return count;
}

int main(int argc, char **argv)
{
    struct timing timings[MOST_CASES];
    double seconds = argc > 1 ? strtod(argv[1], NULL) : 2;
    shmem_init();
    own = shmem_my_pe(), pes = shmem_n_pes();
    source = shmem_align(4096, 2 * MOST_BYTES), dest = shmem_align(4096, 2 * MOST_BYTES);
    work = shmem_malloc(2 * MOST_BYTES), line = shmem_align(4096, sizeof *line);
    syncs = shmem_malloc(2 * SHMEM_SYNC_SIZE * sizeof *syncs);
    if (!source || !dest || !work || !line || !syncs) {
        fprintf(stderr, "the symmetric heap is too small\n");
        shmem_global_exit(1);
    }
    for (size_t i = 0; i < MOST_BYTES / sizeof(float); i++)
        ((float *)source)[i] = 1;
    for (int i = 0; i < 2 * SHMEM_SYNC_SIZE; i++)
        syncs[i] = SHMEM_SYNC_VALUE;
    memset(line, 0, sizeof *line);
    peers_line = shmem_ptr(line, (own + 1) % pes);
    size_t count = list_cases(timings);
    for (double start_ns = now_ns(); greatest(now_ns() - start_ns) < seconds * 1e9 || !timings->best_ns;)
        for (size_t i = 0; i < count; i++)
            time_batch(&timings[i]);
    for (size_t i = 0; i < count && own == 0; i++)
        printf("%s %zu %.1f\n", timings[i].name, timings[i].bytes, timings[i].best_ns);
    shmem_finalize();
    return 0;
}
