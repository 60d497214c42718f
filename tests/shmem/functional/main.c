/* rocshmem_functional_tests: sweeps one test over its sizes, and checks and times each. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/args.h"
#include "kit/buffer.h"
#include "kit/stream.h"
#include "options.h"

enum { GUARD_BYTES = 64, LARGE_BYTES = 65536 };

static struct options options;
static struct tutti_kit_stream stream;
static shmem_team_t teams[MOST_GROUPS];
static bool is_on_gpu;
static int own, pes;

static void require(ncclResult_t result)
{
    if (result != ncclSuccess)
        tutti_die("%s", tutti_kit_error());
}

static struct tutti_kit_buffer in_heap(void *data, size_t bytes)
{
    return (struct tutti_kit_buffer){ data, bytes, is_on_gpu ? TUTTI_KIT_DEVICE : TUTTI_KIT_MALLOC,
                                      is_on_gpu };
}

static size_t actors_of(const struct job *job)
{
    return (size_t)job->groups * (size_t)job->actors_in_group;
}

/* The host's tests go round a ring, and the others from PE 0 to PE 1. */
static bool is_on_host(void)
{
    return options.test->issuer == HOST;
}

static bool has_blocks(const struct job *job)
{
    return job->operation >= ALLTOALL && job->operation <= COLLECT;
}

/* ---- Data ---- */

static unsigned char pattern(int pe, size_t index)
{
    return (unsigned char)(1 + (tutti_hash_chain((uint64_t)pe + 1, index << 8) >> 24) % 255);
}

static unsigned char expected(const struct job *job, size_t index)
{
    size_t share = index - index % job->share_bytes, within = index % job->bytes;
    int sender = (int)(index % job->share_bytes / job->bytes);
    unsigned sum = 0;
    if (job->operation == ALLTOALL)
        return pattern(sender, share + (size_t)own * job->bytes + within);
    if (has_blocks(job))
        return pattern(sender, share + within);
    if (job->operation == BROADCAST)
        return pattern(pes - 1, index);
    for (int pe = 0; pe < pes && job->operation == REDUCE; pe++)
        sum += pattern(pe, index);
    if (job->operation == REDUCE)
        return (unsigned char)sum;
    if (is_get(job->operation))
        return is_on_host() || own == 0 ? pattern((own + 1) % pes, index) : 0;
    return is_on_host() || own == 1 ? pattern((own + pes - 1) % pes, index) : 0;
}

static void fill_source(const struct job *job, size_t bytes)
{
    unsigned char *data = tutti_allocate(bytes + 1, 1);
    for (size_t i = 0; i < bytes; i++)
        data[i] = pattern(own, i);
    require(tutti_kit_buffer_upload(in_heap(job->source, bytes), data));
    free(data);
}

static uint64_t count_wrong_bytes(const struct job *job)
{
    size_t bytes = actors_of(job) * job->share_bytes, wrong = 0;
    unsigned char *data = tutti_allocate(bytes + GUARD_BYTES, 1);
    require(tutti_kit_buffer_download(in_heap(job->dest, bytes + GUARD_BYTES), data));
    for (size_t i = 0; i < bytes + GUARD_BYTES; i++) {
        unsigned char due = i < bytes ? expected(job, i) : 0;
        if (data[i] != due && wrong++ == 0)
            fprintf(stderr, "PE %d: byte %zu is %d, but should be %d\n", own, i, data[i], due);
    }
    free(data);
    return wrong;
}

/* ---- Running ---- */

static void call_from_host(const struct job *job, uint64_t loop)
{
    int next = (own + 1) % pes;
    if (job->operation == COLLECT) {
        shmem_collectmem(SHMEM_TEAM_WORLD, job->dest, job->source, job->bytes);
    } else if (job->operation == ALLTOALL) {
        shmemx_alltoallmem_on_stream(SHMEM_TEAM_WORLD, job->dest, job->source, job->bytes, stream.handle);
    } else if (job->operation == BROADCAST) {
        shmemx_broadcastmem_on_stream(SHMEM_TEAM_WORLD, job->dest, job->source, job->bytes, pes - 1,
                                      stream.handle);
    } else if (job->operation == GET) {
        shmemx_getmem_on_stream(job->dest, job->source, job->bytes, next, stream.handle);
    } else if (job->operation == PUT_SIGNAL) {
        shmemx_putmem_signal_on_stream(job->dest, job->source, job->bytes, job->words, 1, SHMEM_SIGNAL_ADD,
                                       next, stream.handle);
        shmemx_signal_wait_until_on_stream(job->words, SHMEM_CMP_GE, FIRST_WORD + loop, stream.handle);
    } else {
        shmemx_putmem_on_stream(job->dest, job->source, job->bytes, next, stream.handle);
    }
    if (job->operation == QUIET || job->operation == SYNC_ALL)
        shmemx_quiet_on_stream(stream.handle);
    if (job->operation == SYNC_ALL)
        shmemx_sync_all_on_stream(stream.handle);
    if (job->operation == BARRIER_ALL)
        shmemx_barrier_all_on_stream(stream.handle);
}

/* Gives the seconds of one loop. */
static double run(struct job job, int loops)
{
    static const uint64_t first_word = FIRST_WORD;
    job.loops = loops;
    shmem_barrier_all();
    require(tutti_kit_buffer_repeat(in_heap(job.words, actors_of(&job) * sizeof first_word), &first_word,
                                    sizeof first_word));
    if (job.checks)
        require(tutti_kit_buffer_fill(in_heap(job.dest, actors_of(&job) * job.share_bytes + GUARD_BYTES), 0));
    shmem_barrier_all();
    uint64_t start_ns = tutti_now_ns();
    for (int loop = 1; loop <= loops && is_on_host(); loop++)
        call_from_host(&job, (uint64_t)loop);
    if (is_on_host())
        require(tutti_kit_stream_synchronize(stream));
#ifdef HAVE_KERNELS
    else if (is_on_gpu)
        play_on_gpu(&job);
#endif
    else
        play_on_host(&job);
    return (double)(tutti_now_ns() - start_ns) / TUTTI_SECOND_NS / loops;
}

/* A test that waits for its own data is checked without a further barrier. */
static uint64_t count_errors(const struct job *job)
{
    static uint64_t errors;
    errors = 0;
    if (job->operation < PUT_SIGNAL || job->operation == QUIET)
        shmem_barrier_all();
    if (job->bytes)
        errors = count_wrong_bytes(job);
    shmem_barrier_all();
    errors += shmem_uint64_atomic_swap(job->errors, 0, own);
    shmem_uint64_sum_reduce(SHMEM_TEAM_WORLD, &errors, &errors, 1);
    return errors;
}

static uint64_t measure(struct job job, size_t bytes)
{
    int loops = bytes > LARGE_BYTES ? options.large_loops : options.small_loops;
    job.bytes = bytes, job.share_bytes = has_blocks(&job) ? bytes * (size_t)pes : bytes;
    if (options.warm_ups)
        run(job, options.warm_ups);
    double seconds = run(job, loops);
    uint64_t errors = job.checks ? count_errors(&job) : 0;
    size_t volume = actors_of(&job) * job.share_bytes;
    if (own == 0)
        printf("%14zu %14zu %8d %14.3f %12.3f  %s\n", volume, bytes, loops, seconds * 1e6,
               (double)volume / seconds / 1e9,
               !job.checks ? "unchecked"
               : errors    ? "WRONG"
                           : "ok");
    fflush(stdout);
    return errors;
}

/* ---- Setting up ---- */

static struct job plan(void)
{
    const struct test *test = options.test;
    enum operation operation = test->operation;
    bool is_single = is_on_host() || operation == BARRIER_ALL || operation == SYNC_ALL;
    return (struct job){ .operation = operation,
                         .scope = is_on_host() ? TUTTI_THREAD : (enum tutti_scope)test->issuer,
                         .groups = is_single ? 1 : options.groups,
                         .threads = options.threads,
                         .actors_in_group = test->issuer >= BLOCK || is_barrier(operation) ? 1
                                            : test->issuer == WARP ? options.threads / WARP_THREADS
                                                                   : options.threads,
                         .checks = options.checks,
                         .ctx = SHMEM_CTX_DEFAULT };
}

/* 0 for a test that moves no data. `sharers` is how many PEs a volume is divided among. */
static size_t most_bytes_of(const struct job *job, int sharers)
{
    if (!is_on_host() && !is_transfer(job->operation) && !is_collective(job->operation))
        return 0;
    if (job->operation == P || job->operation == G || job->operation == POINTER)
        return 1;
    size_t most =
        options.volume_bytes ? options.volume_bytes / actors_of(job) / (size_t)sharers : options.most_bytes;
    size_t least = is_collective(job->operation) ? 8 : 1;
    if (most < least)
        tutti_die_of_usage("the largest message would have %zu bytes, and %s needs %zu", most,
                           options.test->name, least);
    return most;
}

static void *allocate(size_t bytes)
{
    void *block = shmem_malloc(bytes);
    if (!block)
        tutti_die("the symmetric heap has no room for %zu bytes more; raise ROCSHMEM_HEAP_SIZE", bytes);
    return block;
}

static void equip(struct job *job, size_t share_bytes)
{
    size_t bytes = actors_of(job) * share_bytes;
    job->source = allocate(bytes + GUARD_BYTES), job->dest = allocate(bytes + GUARD_BYTES);
    job->words = allocate(actors_of(job) * sizeof *job->words);
    job->errors = allocate(sizeof *job->errors),
    job->teams = allocate((size_t)job->groups * sizeof *job->teams);
    require(tutti_kit_buffer_fill(in_heap(job->errors, sizeof *job->errors), 0));
    if (job->checks)
        fill_source(job, bytes);
    else /* pages that were never written cost less to read */
        require(tutti_kit_buffer_fill(in_heap(job->source, bytes), 1));
    require(tutti_kit_buffer_upload(in_heap(job->teams, (size_t)job->groups * sizeof *teams), teams));
    if (options.test->context != DEFAULT_CONTEXT)
        shmem_team_create_ctx(options.test->context == TEAM_CONTEXT ? teams[0] : SHMEM_TEAM_WORLD, 0,
                              &job->ctx);
}

static void strip(const struct job *job)
{
    if (job->ctx != SHMEM_CTX_DEFAULT)
        shmem_ctx_destroy(job->ctx);
    shmem_free(job->source), shmem_free(job->dest), shmem_free(job->words);
    shmem_free(job->errors), shmem_free(job->teams);
}

static uint64_t sweep(void)
{
    struct job job = plan();
    if (!is_on_host() && (is_transfer(job.operation) || job.operation >= PING_PONG) && pes != 2)
        tutti_die_of_usage("%s needs exactly 2 PEs, and there are %d", options.test->name, pes);
    size_t most = most_bytes_of(&job, is_collective(job.operation) ? pes : 1);
    equip(&job, has_blocks(&job) ? most * (size_t)pes : most);
    if (own == 0)
        printf("# %s: %d PEs on the %s, %d workgroups of %d threads\n# %12s %14s %8s %14s %12s  %s\n",
               options.test->name, pes, is_on_gpu ? "GPU" : "host", job.groups, job.threads, "volume (B)",
               "message (B)", "loops", "time (us)", "GB/s", "data");
    fflush(stdout);
    uint64_t errors = most ? 0 : measure(job, 0);
    for (size_t bytes = is_collective(job.operation) ? 8 : 1; bytes <= most; bytes *= 2)
        errors += measure(job, bytes);
    strip(&job);
    return errors;
}

int main(int argc, char **argv)
{
    uint64_t errors = 0;
    options = options_parse(argc, argv);
    is_on_gpu = shmemx_init(SHMEMX_HEAP_ANY) == SHMEMX_HEAP_GPU;
    own = shmem_my_pe(), pes = shmem_n_pes();
    require(tutti_kit_stream_create(&stream, is_on_gpu));
    for (int group = 0; group < options.groups; group++)
        if (shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes, NULL, 0, &teams[group]))
            tutti_die("cannot make a team for each of %d groups", options.groups);
    for (; options.test < options.end; options.test++)
        errors += sweep();
    require(tutti_kit_stream_destroy(stream));
    shmem_finalize();
    return errors ? EXIT_FAILURE : EXIT_SUCCESS;
}
