/* fold.c: times the host kernels alone.
 *
 *     fold short    nanoseconds for a call on a few bytes
 *     fold types    every type and operator beside a copy: GB/s read and written, and ns for short calls
 *     fold shapes   GB/s for float32 sums and copies, by size and number of blocks, beside memcpy
 *     fold steps    GB/s of results for the first and last steps of a reduction between machines
 *     fold shared   nanoseconds for a call on lines that another core has just written
 *
 * A CPU path's name may follow; the default is the widest. */
#include "reduce/fold.h"
#include "base/util.h"
#include "reduce/partial.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_BLOCKS = 1024, BATCHES = 7 };
#define ARENA_BYTES (256 * TUTTI_MIB)

static char *arena;

struct shape {
    size_t bytes;
    int sources, dests, streamed_dests;
    size_t misalignment;
    bool biased;
};

static void copy_with_libc(const struct tutti_fold *fold)
{
    for (int d = 0; d < fold->dest_count; d++)
        memcpy(fold->dests[d], fold->sources[0], fold->bytes);
}

/* Normal numbers in every format, which stay so through a fold. They vary, so that a branch on them costs. */
static void blocks_fill(void *blocks, size_t bytes)
{
    unsigned char *to = blocks;
    size_t drawn = tutti_min(bytes, 256 * TUTTI_KIB - TUTTI_LINE_BYTES);
    uint64_t state = 1;
    for (size_t i = 0; i < drawn; i++) {
        state = state * 6364136223846793005 + 1;
        to[i] = 0x3c | state >> 62;
    }
    for (size_t done = drawn; done < bytes; done += drawn)
        memcpy(to + done, to, tutti_min(drawn, bytes - done));
}

/* The best of several batches, in nanoseconds a call. */
static double fold_time(tutti_fold_fn kernel, struct shape shape)
{
    static void *blocks[2 * MOST_BLOCKS];
    static uint64_t scalars[MOST_BLOCKS];
    size_t stride = tutti_round_up(shape.bytes + shape.misalignment, TUTTI_LINE_BYTES);
    int block_count = shape.sources + shape.dests;
    for (int b = 0; b < block_count; b++)
        blocks[b] = arena + b * stride + shape.misalignment;
    blocks_fill(arena, block_count * stride);
    blocks_fill(scalars, shape.sources * sizeof *scalars);
    struct tutti_fold fold = {
        .sources = (const void **)blocks,
        .dests = blocks + shape.sources,
        .biases = shape.biased ? (const void **)blocks : NULL,
        .scalars = scalars,
        .bytes = shape.bytes,
        .source_count = shape.sources,
        .dest_count = shape.dests,
        .streamed_dests = shape.streamed_dests,
    };

    size_t calls = tutti_divide_up(4 * TUTTI_MIB, block_count * (stride + TUTTI_KIB));
    double best = INFINITY;
    for (int batch = 0; batch < (calls > 1 ? BATCHES : 2); batch++) {
        uint64_t start = tutti_now_ns();
        for (size_t call = 0; call < calls; call++)
            kernel(&fold);
        best = fmin(best, (double)(tutti_now_ns() - start) / (double)calls);
    }
    return best;
}

static double fold_rate(tutti_fold_fn kernel, struct shape shape)
{
    return (double)shape.bytes * (shape.sources + shape.dests) / fold_time(kernel, shape);
}

static void short_row(const char *name, const char *detail, tutti_fold_fn kernel, int sources, int dests)
{
    static const size_t sizes[] = { 4, 8, 16, 24, 32, 56, 64, 128, 256, 1024 };
    printf("%-9s%-6s%4d >%5d", name, detail, sources, dests);
    for (size_t i = 0; i < TUTTI_COUNT_OF(sizes); i++)
        printf("%8.1f", fold_time(kernel, (struct shape){ .bytes = sizes[i], sources, dests }));
    printf("\n");
}

static void report_short(const struct tutti_fold_kernels *kernels)
{
    static const ncclDataType_t types[] = { ncclInt32, ncclFloat32, ncclBfloat16, ncclFloat16,
                                            ncclFloat8e4m3 };
    printf("ns, by bytes                     4       8      16      24      32      56      64     128     "
           "256    1024\n");
    for (size_t i = 0; i < TUTTI_COUNT_OF(types); i++)
        short_row(tutti_type_name(types[i]), "sum", kernels->reduce[types[i]][TUTTI_OP_SUM], 2, 1);
    tutti_fold_fn sum = kernels->reduce[ncclFloat32][TUTTI_OP_SUM];
    short_row("float32", "avg", kernels->reduce[ncclFloat32][TUTTI_OP_AVG], 2, 1);
    short_row("float32", "sum", sum, 2, 2);
    short_row("float32", "sum", sum, 8, 1);
    short_row("float32", "sum", sum, MOST_BLOCKS, MOST_BLOCKS);
    short_row("copy", "", kernels->copy, 1, 1);
    short_row("copy", "", kernels->copy, 1, 2);
    short_row("memcpy", "", copy_with_libc, 1, 1);
}

/* The mean over 1 to 100 elements, off the alignment of a vector. */
static double short_time(tutti_fold_fn kernel, size_t width, int sources)
{
    double total = 0;
    int lengths = 0;
    for (size_t count = 1; count <= 100; count += 9, lengths++)
        total += fold_time(kernel, (struct shape){ count * width, sources, 1, .misalignment = width });
    return total / lengths;
}

/* A copy has one source where a reduction has several. */
static void type_row(const char *name, const char *op, tutti_fold_fn kernel, size_t width, bool copies)
{
    static const struct shape shapes[] = {
        { 32 * TUTTI_KIB, 2, .dests = 1 },
        { 32 * TUTTI_KIB, 3, .dests = 1 },
        { 32 * TUTTI_KIB, 8, .dests = 1 },
        { 32 * TUTTI_KIB, 2, .dests = 1, .biased = true },
        { 24 * TUTTI_MIB, 2, .dests = 1, .streamed_dests = 1 },
    };
    printf("%-14s%-10s", name, op);
    for (size_t i = 0; i < TUTTI_COUNT_OF(shapes); i++) {
        struct shape shape = shapes[i];
        shape.sources = copies ? 1 : shape.sources;
        printf("%7.0f", fold_rate(kernel, shape));
    }
    printf("%9.1f%7.1f\n", short_time(kernel, width, copies ? 1 : 2),
           short_time(kernel, width, copies ? 1 : 8));
}

static void report_types(const struct tutti_fold_kernels *kernels)
{
    printf("GB/s on blocks of 32 KiB, or of 24 MiB (far); ns for 1 to 100 elements\n"
           "sources                       2      3      8 2+bias  2 far     2 ns   8 ns\n");
    type_row("bytes", "copy", kernels->copy, 1, true);
    for (ncclDataType_t type = 0; type < (int)TUTTI_TYPE_LIMIT; type++)
        for (enum tutti_op op = 0; op < TUTTI_OP_COUNT; op++)
            if (tutti_type_takes(type, op))
                type_row(tutti_type_name(type), tutti_op_name(op), kernels->reduce[type][op],
                         tutti_type_bytes(type), false);
}

static void shape_row(const char *name, tutti_fold_fn kernel, struct shape shape)
{
    static const size_t kibs[] = { 1, 4, 32, 128, 1024, 16384 };
    printf("%-7s%d > %d %-9s+%-3zu", name, shape.sources, shape.dests, shape.streamed_dests ? "streamed" : "",
           shape.misalignment);
    for (size_t i = 0; i < TUTTI_COUNT_OF(kibs); i++) {
        shape.bytes = kibs[i] * TUTTI_KIB;
        printf("%7.0f", fold_rate(kernel, shape));
    }
    printf("\n");
}

static void report_shapes(const struct tutti_fold_kernels *kernels)
{
    static const struct shape shapes[] = {
        { 0, 1, 1, 0, .misalignment = 0 },  { 0, 1, 1, 0, .misalignment = 16 },
        { 0, 1, 2, 0, .misalignment = 0 },  { 0, 1, 1, 1, .misalignment = 16 },
        { 0, 2, 1, 0, .misalignment = 0 },  { 0, 2, 1, 0, .misalignment = 16 },
        { 0, 2, 2, 0, .misalignment = 0 },  { 0, 2, 1, 1, .misalignment = 16 },
        { 0, 2, 2, 1, .misalignment = 16 }, { 0, 4, 1, 0, .misalignment = 0 },
        { 0, 4, 4, 0, .misalignment = 0 },  { 0, 8, 1, 0, .misalignment = 0 },
        { 0, 8, 7, 0, .misalignment = 0 },  { 0, 8, 7, 7, .misalignment = 0 },
    };
    printf("GB/s, by KiB                    1      4     32    128   1024  16384\n");
    for (const struct shape *shape = shapes; shape < shapes + TUTTI_COUNT_OF(shapes); shape++) {
        if (shape->sources > 1) {
            shape_row("sum", kernels->reduce[ncclFloat32][TUTTI_OP_SUM], *shape);
            continue;
        }
        shape_row("copy", kernels->copy, *shape);
        if (!shape->streamed_dests)
            shape_row("memcpy", copy_with_libc, *shape);
    }
}

/* The steps of partial.h as kernels: `fold` has the blocks, and this the rest. */
static struct tutti_partial stepping;

static void step_begin(const struct tutti_fold *fold)
{
    uint64_t scalars[MOST_BLOCKS];
    tutti_partial_begin(&stepping, fold->sources, scalars, fold->source_count, fold->dests[0],
                        fold->bytes / tutti_type_bytes(tutti_partial_type(&stepping)));
}

static void step_end(const struct tutti_fold *fold)
{
    tutti_partial_end(&stepping, fold->sources[0], NULL, fold->dests[0],
                      fold->bytes / tutti_type_bytes(tutti_partial_type(&stepping)));
}

static void step_cell(tutti_fold_fn step, int sources, int ranks)
{
    const size_t count = 64 * TUTTI_KIB / tutti_type_bytes(stepping.type);
    struct shape shape = { count * tutti_type_bytes(tutti_partial_type(&stepping)), sources, .dests = 1 };
    stepping.ranks = ranks;
    printf("%10.1f", 64 * TUTTI_KIB / fold_time(step, shape));
}

static void report_steps(const struct tutti_fold_kernels *kernels)
{
    printf("GB/s of results, on blocks of 64 KiB\n"
           "                 begin, 1  begin, 4 end, of 8 end, of 6\n");
    for (ncclDataType_t type = 0; type < ncclNumTypes; type++) {
        for (enum tutti_op op = 0; op <= TUTTI_OP_AVG; op++) {
            stepping = (struct tutti_partial){ kernels, type, .op = op };
            printf("%-10s%-5s", tutti_type_name(type), tutti_op_name(op));
            step_cell(step_begin, 1, 8);
            step_cell(step_begin, 4, 8);
            step_cell(step_end, 1, 8);
            step_cell(step_end, 1, 6);
            printf("\n");
        }
    }
}

/* Two threads take turns on one shared block. Each also has an input and an output of its own. */
enum turn { TURN_SEND, TURN_RECEIVE, TURN_SUM, TURN_SUM_IN_PLACE };

struct rally {
    _Alignas(TUTTI_APART_BYTES) atomic_int turns_taken;
    _Alignas(TUTTI_APART_BYTES) size_t bytes;
    int turn_count;
    tutti_fold_fn kernels[2];
    enum turn turns[2];
};

static void rally_play(struct rally *rally, int side)
{
    void *shared = arena, *input = arena + (1 + 2 * side) * TUTTI_MIB,
         *output = arena + (2 + 2 * side) * TUTTI_MIB;
    enum turn turn = rally->turns[side];
    struct tutti_fold fold = {
        .sources = (const void *[]){ turn == TURN_SEND ? input : shared, input },
        .dests = (void *[]){ turn == TURN_SEND ? shared : output, shared },
        .bytes = rally->bytes,
        .source_count = turn >= TURN_SUM ? 2 : 1,
        .dest_count = turn == TURN_SUM_IN_PLACE ? 2 : 1,
    };
    for (int next = side; next < rally->turn_count; next += 2) {
        while (atomic_load_explicit(&rally->turns_taken, memory_order_acquire) != next)
            continue;
        rally->kernels[side](&fold);
        atomic_store_explicit(&rally->turns_taken, next + 1, memory_order_release);
    }
}

static void *rally_answer(void *rally)
{
    rally_play(rally, 1);
    return NULL;
}

/* Nanoseconds for both turns. */
static double rally_time(struct rally *rally, const pthread_attr_t *other_core)
{
    pthread_t partner;
    rally->turn_count = 2 * (int)(8 * TUTTI_MIB / (rally->bytes + 4 * TUTTI_KIB));
    atomic_store(&rally->turns_taken, 0);
    if (pthread_create(&partner, other_core, rally_answer, rally))
        return NAN;
    uint64_t start = tutti_now_ns();
    rally_play(rally, 0);
    uint64_t elapsed = tutti_now_ns() - start;
    pthread_join(partner, NULL);
    return (double)elapsed * 2 / rally->turn_count;
}

/* Pins this thread to one core, and `other_core` to another. */
static bool cores_take(pthread_attr_t *other_core)
{
    cpu_set_t allowed, cores[2] = { 0 };
    if (sched_getaffinity(0, sizeof allowed, &allowed) || CPU_COUNT(&allowed) < 2)
        return false;
    for (int core = 0, side = 0; side < 2; core++)
        if (CPU_ISSET(core, &allowed))
            CPU_SET(core, &cores[side++]);
    return !sched_setaffinity(0, sizeof cores[0], &cores[0]) && !pthread_attr_init(other_core) &&
           !pthread_attr_setaffinity_np(other_core, sizeof cores[1], &cores[1]);
}

static void report_shared(const struct tutti_fold_kernels *kernels)
{
    tutti_fold_fn sum = kernels->reduce[ncclFloat32][TUTTI_OP_SUM];
    struct rally rallies[] = {
        { .kernels = { copy_with_libc, copy_with_libc }, .turns = { TURN_SEND, TURN_RECEIVE } },
        { .kernels = { kernels->copy, kernels->copy }, .turns = { TURN_SEND, TURN_RECEIVE } },
        { .kernels = { kernels->copy, sum }, .turns = { TURN_SEND, TURN_SUM } },
        { .kernels = { sum, sum }, .turns = { TURN_SUM_IN_PLACE, TURN_SUM_IN_PLACE } },
    };
    pthread_attr_t other_core;
    if (!cores_take(&other_core)) {
        printf("needs two cores\n");
        return;
    }

    memset(arena, 0, 5 * TUTTI_MIB);
    printf("ns for two turns\n    bytes  memcpy in, out    copy in, out    copy in, sum  sums in place\n");
    for (size_t bytes = 64; bytes <= 256 * TUTTI_KIB; bytes *= 4) {
        printf("%9zu", bytes);
        for (struct rally *rally = rallies; rally < rallies + TUTTI_COUNT_OF(rallies); rally++) {
            rally->bytes = bytes;
            double best = INFINITY;
            for (int batch = 0; batch < BATCHES; batch++)
                best = fmin(best, rally_time(rally, &other_core));
            printf("%16.0f", best);
        }
        printf("\n");
    }
    pthread_attr_destroy(&other_core);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*report)(const struct tutti_fold_kernels *kernels);
    } reports[] = { { "short", report_short },
                    { "types", report_types },
                    { "shapes", report_shapes },
                    { "steps", report_steps },
                    { "shared", report_shared } };

    const struct tutti_fold_kernels *kernels = NULL;
    for (enum tutti_cpu_path path = 0; path <= tutti_cpu_path_best(); path++)
        if (argc < 3 || strcmp(argv[2], tutti_fold_kernels_get(path)->name) == 0)
            kernels = tutti_fold_kernels_get(path);
    for (size_t i = 0; i < TUTTI_COUNT_OF(reports) && argc >= 2 && kernels; i++) {
        if (strcmp(argv[1], reports[i].name) != 0)
            continue;
        arena = aligned_alloc(4 * TUTTI_KIB, ARENA_BYTES);
        if (!arena) {
            perror("fold");
            return 1;
        }
        printf("%s: ", kernels->name);
        reports[i].report(kernels);
        free(arena);
        return 0;
    }
    fprintf(stderr, "usage: fold short|types|shapes|steps|shared [baseline|avx2|avx512]\n");
    return 2;
}
