/* Times OpenSHMEM calls. It compiles for Tutti and for Open MPI, and so keeps to version 1.4 where it can.
 * shmem_peers.py runs both.
 *
 * usage: shmem_timer SECONDS CORES CELLS
 * CELLS is a file with a line for each: OPERATION BYTES [TRAIT...]. A trait is a type, an operator or
 * `unaligned`. For each it prints the microseconds of one call in its fastest batch, and those of its floor.
 * The cells take turns, since the machine's speed drifts. */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bare.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum {
    BATCH_NS = 200000,
    TURN_NS = 10 * BATCH_NS,
    MOST_CELLS = 4096,
    SLACK_BYTES = 16384,
    PAGE_BYTES = 4096
};

struct cell;
typedef void call_function(const struct cell *cell);

struct cell {
    const struct operation *operation;
    const struct type *type;
    size_t op, bytes; /* of the larger buffer */
    char *source, *dest;
    double best_ns, best_floor_ns;
};

struct line {
    _Alignas(128) uint64_t data;
    uint64_t flag;
};

static int own, pes;
static char *works[2];
static struct line *line;
static long *syncs;
static uint64_t turn;
static struct bare_rank bare;

static void require(bool holds, const char *complaint, const char *subject)
{
    if (holds)
        return;
    fprintf(stderr, "shmem_timer: %s %s\n", complaint, subject);
    shmem_global_exit(1);
    abort();
}

/* Calls in a row need different work arrays. */
static long *next_sync(void)
{
    return syncs + ++turn % 2 * SHMEM_SYNC_SIZE;
}

/* ---- From each even PE to the next. A ping-pong is there and back ---- */

static bool leads(void)
{
    return own % 2 == 0 && own + 1 < pes;
}

static void ping_pong(const struct cell *cell)
{
    void *to = cell->bytes <= sizeof line->data ? (void *)&line->data : cell->dest;
    turn++;
    if (own % 2)
        shmem_uint64_wait_until(&line->flag, SHMEM_CMP_EQ, turn);
    else if (!leads())
        return;
#if SHMEM_MINOR_VERSION >= 5
    shmem_putmem_signal(to, cell->source, cell->bytes, &line->flag, turn, SHMEM_SIGNAL_SET, own ^ 1);
#else
    shmem_putmem(to, cell->source, cell->bytes, own ^ 1);
    shmem_fence();
    shmem_uint64_p(&line->flag, turn, own ^ 1);
#endif
    if (leads())
        shmem_uint64_wait_until(&line->flag, SHMEM_CMP_EQ, turn);
}

static void put(const struct cell *cell)
{
    if (leads()) {
        shmem_putmem(cell->dest, cell->source, cell->bytes, own + 1);
        shmem_quiet();
    }
}

static void get(const struct cell *cell)
{
    if (leads())
        shmem_getmem(cell->dest, cell->source, cell->bytes, own + 1);
}

static void fetch_add(const struct cell *cell)
{
    (void)cell;
    if (leads())
        shmem_long_atomic_fetch_add((long *)&line->data, 1, own + 1);
}

/* ---- All PEs ---- */

#define REDUCTION(name, T, op)                                                                    \
    static void name##_##op(const struct cell *cell)                                              \
    {                                                                                             \
        long *sync = next_sync();                                                                 \
        shmem_##name##_##op##_to_all((T *)cell->dest, (T *)cell->source,                          \
                                     (int)((cell->bytes + sizeof(T) - 1) / sizeof(T)), 0, 0, pes, \
                                     (T *)works[turn % 2], sync);                                 \
    }
#define REDUCTIONS(name, T) \
    REDUCTION(name, T, sum) REDUCTION(name, T, prod) REDUCTION(name, T, max) REDUCTION(name, T, min)
REDUCTIONS(float, float)
REDUCTIONS(double, double)
REDUCTIONS(int, int)
REDUCTIONS(longlong, long long)

static const char *const op_names[] = { "sum", "prod", "max", "min" };
static const struct type {
    const char *name;
    size_t bytes;
    call_function *reductions[COUNT_OF(op_names)];
} types[] = {
    { "float", 4, { float_sum, float_prod, float_max, float_min } },
    { "double", 8, { double_sum, double_prod, double_max, double_min } },
    { "int32", 4, { int_sum, int_prod, int_max, int_min } },
    { "int64", 8, { longlong_sum, longlong_prod, longlong_max, longlong_min } },
};

static void allreduce(const struct cell *cell)
{
    cell->type->reductions[cell->op](cell);
}

static void barrier(const struct cell *cell)
{
    (void)cell;
    shmem_barrier_all();
}

static size_t words_for_each(const struct cell *cell, int shares)
{
    return (cell->bytes + 4 * (size_t)shares - 1) / (4 * (size_t)shares);
}

static void alltoall(const struct cell *cell)
{
    shmem_alltoall32(cell->dest, cell->source, words_for_each(cell, pes), 0, 0, pes, next_sync());
}

static void fcollect(const struct cell *cell)
{
    shmem_fcollect32(cell->dest, cell->source, words_for_each(cell, pes), 0, 0, pes, next_sync());
}

static void collect(const struct cell *cell)
{
    shmem_collect32(cell->dest, cell->source, words_for_each(cell, pes), 0, 0, pes, next_sync());
}

/* Without the barrier, a root could reuse a work array too soon. */
static void broadcast(const struct cell *cell)
{
    shmem_broadcast32(cell->dest, cell->source, words_for_each(cell, 1), 0, 0, 0, pes, next_sync());
    shmem_barrier_all();
}

/* ---- Floors: a PE's own copy of what arrives, and a bare signal where the call has one ---- */

static void copy_floor(const struct cell *cell)
{
    if (leads())
        memcpy(cell->dest, cell->source, cell->bytes);
}

static void ping_pong_floor(const struct cell *cell)
{
    copy_floor(cell), copy_floor(cell);
    bare_ping_pong(&bare);
}

static void atomic_floor(const struct cell *cell)
{
    (void)cell;
    if (leads())
        __atomic_fetch_add(&line->data, 1, __ATOMIC_SEQ_CST);
}

static void collective_floor(const struct cell *cell)
{
    memcpy(cell->dest, cell->source, cell->bytes);
    bare_meet(&bare);
}

static void broadcast_floor(const struct cell *cell)
{
    memcpy(cell->dest, cell->source, own ? cell->bytes : 0);
    bare_meet(&bare);
}

static const struct operation {
    const char *name;
    call_function *call, *floor;
} operations[] = {
    { "ping-pong", ping_pong, ping_pong_floor },
    { "put", put, copy_floor },
    { "get", get, copy_floor },
    { "fetch-add", fetch_add, atomic_floor },
    { "barrier", barrier, collective_floor },
    { "allreduce", allreduce, collective_floor },
    { "alltoall", alltoall, collective_floor },
    { "allgather", fcollect, collective_floor },
    { "allgatherv", collect, collective_floor },
    { "broadcast", broadcast, broadcast_floor },
};

/* ---- Timing ---- */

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

/* Batches follow each other for a while, so that a ring's pages have all been touched before the last. */
static void time_batches(const struct cell *cell, call_function *call, double *best_ns)
{
    call(cell);
    for (double spent_ns = 0; spent_ns < TURN_NS;) {
        int calls = *best_ns ? 2 + (int)(BATCH_NS / *best_ns) : 2;
        shmem_barrier_all();
        double start_ns = now_ns();
        for (int i = 0; i < calls; i++)
            call(cell);
        /* From the first start to the last end, or PEs that take turns on a core would count as parallel. */
        double end_ns = now_ns(), batch_ns = greatest(end_ns);
        batch_ns += greatest(-start_ns);
        if (!*best_ns || batch_ns / calls < *best_ns)
            *best_ns = batch_ns / calls;
        spent_ns += batch_ns;
    }
}

/* ---- Cells ---- */

/* Gives how many elements its buffers lie past a page's start. */
static size_t parse_cell(struct cell *cell, char *text)
{
    static const char blanks[] = " \t\r\n";
    const char *name = strtok(text, blanks), *size = strtok(NULL, blanks);
    require(size, "each cell needs", "an operation and a size");
    *cell = (struct cell){ .type = types, .bytes = strtoul(size, NULL, 10) };
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        cell->operation = strcmp(name, operations[i].name) == 0 ? &operations[i] : cell->operation;
    require(cell->operation, "there is no operation called", name);
    size_t shift = 0;
    for (const char *trait; (trait = strtok(NULL, blanks));) {
        bool is_known = strcmp(trait, "unaligned") == 0;
        shift |= is_known;
        for (size_t i = 0; i < COUNT_OF(types); i++)
            if (strcmp(trait, types[i].name) == 0)
                cell->type = &types[i], is_known = true;
        for (size_t i = 0; i < COUNT_OF(op_names); i++)
            if (strcmp(trait, op_names[i]) == 0)
                cell->op = i, is_known = true;
        require(is_known, "there is no trait called", trait);
    }
    return shift;
}

static void *allocate(size_t bytes)
{
    void *block = shmem_align(PAGE_BYTES, bytes);
    require(block, "the symmetric heap is too small:", "raise SHMEM_SYMMETRIC_SIZE");
    return memset(block, 0, bytes);
}

/* Gives them their buffers too. */
static size_t read_cells(struct cell *cells, const char *path)
{
    static size_t shifts[MOST_CELLS];
    size_t count = 0, bytes = 0;
    FILE *file = fopen(path, "re");
    require(file, "cannot read", path);
    for (char text[256]; fgets(text, sizeof text, file); count++) {
        require(count < MOST_CELLS, "there are too many cells in", path);
        shifts[count] = parse_cell(&cells[count], text);
        bytes = cells[count].bytes > bytes ? cells[count].bytes : bytes;
    }
    fclose(file);
    char *source = allocate(bytes + SLACK_BYTES), *dest = allocate(bytes + SLACK_BYTES);
    memset(source, 0x3f, bytes + SLACK_BYTES); /* some processors write zeros to memory twice as fast */
    for (size_t i = 0; i < COUNT_OF(works); i++)
        works[i] = allocate(bytes / 2 + SLACK_BYTES);
    for (size_t i = 0; i < count; i++) {
        cells[i].source = source + shifts[i] * cells[i].type->bytes;
        cells[i].dest = dest + 3 * shifts[i] * cells[i].type->bytes;
    }
    return count;
}

int main(int argc, char **argv)
{
    static struct cell cells[MOST_CELLS];
    double start_ns = now_ns();
    shmem_init();
    double init_ns = now_ns() - start_ns;
    own = shmem_my_pe(), pes = shmem_n_pes();
    require(argc == 4, "usage:", "shmem_timer SECONDS CORES CELLS");
    size_t count = read_cells(cells, argv[3]);
    line = allocate(sizeof *line);
    syncs = allocate(2 * SHMEM_SYNC_SIZE * sizeof *syncs);
    for (int i = 0; i < 2 * SHMEM_SYNC_SIZE; i++)
        syncs[i] = SHMEM_SYNC_VALUE;
    bare = (struct bare_rank){ shmem_ptr(allocate(sizeof *bare.board), 0), own, pes,
                               .cores_shared = pes > strtol(argv[2], NULL, 10) };
    bool has_floors = !greatest(!bare.board);

    start_ns = now_ns();
    for (int pass = 0; pass < 3 || greatest(now_ns() - start_ns) < strtod(argv[1], NULL) * 1e9; pass++) {
        for (struct cell *cell = cells; cell < cells + count; cell++) {
            time_batches(cell, cell->operation->call, &cell->best_ns);
            if (has_floors)
                time_batches(cell, cell->operation->floor, &cell->best_floor_ns);
        }
    }
    /* The PE that started last has waited for no other's start. */
    init_ns = -greatest(-init_ns);
    start_ns = now_ns();
    shmem_finalize();
    if (own == 0)
        printf("# init_ms: %.4f\n# destroy_ms: %.4f\n", init_ns / 1e6, (now_ns() - start_ns) / 1e6);
    for (size_t i = 0; i < count && own == 0; i++)
        printf("%.5f %.5f\n", cells[i].best_ns / 1000, cells[i].best_floor_ns / 1000);
    return 0;
}
