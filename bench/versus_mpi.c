/* Runs Tutti's host ranks and an MPI alternately in the same processes, and prints how they compare. */
#include "versus.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti.h>

#include "cli/args.h"
#include "cli/cores.h"

static const char usage[] =
    "usage: mpiexec -n RANKS versus_mpi [OPTIONS]\n"
    "Times operations of Tutti and of MPI. A ratio above 1 means that Tutti is faster.\n"
    "  -o, --operations LIST  of allreduce, reduce-scatter, allgather, broadcast, alltoall, reduce,\n"
    "                         gather, scatter, ping-pong (those), and scan, reduce-scatterv, allgatherv,\n"
    "                         alltoallv, gatherv, scatterv; or all; or split\n"
    "  -s, --sizes LIST       of a rank's larger buffer (8,1K,32K,1M,64M)\n"
    "  -f, --cells FILE       in place of those two, a line for each cell: OPERATION SIZE [TRAIT...]. A "
    "trait\n"
    "                         is a type or an operator as for `tutti perf` (float, sum), bias, in-place,\n"
    "                         unaligned, grouped, streamed or staggered\n"
    "  -m, --memory KIND      Tutti's buffers: malloc, or nccl for ncclMemAlloc (malloc)\n"
    "  -l, --layer            call Tutti through its MPI layer, which has to be preloaded\n"
    "  -n, --non-blocking     use MPI's non-blocking collectives, and wait for each\n"
    "  -d, --derived          give MPI's copying collectives a type that swaps a block's halves\n"
    "  -t, --seconds TIME     for each operation and size (0.2)\n"
    "  -c, --csv              print CSV\n";

enum { MOST_ITEMS = 64, MOST_CELLS = 1 << 16 };
enum memory { MEMORY_MALLOC, MEMORY_NCCL };
static const char *const memory_names[] = { "malloc", "nccl" };

struct list {
    size_t items[MOST_ITEMS];
    size_t count;
};

struct options {
    struct versus_cell *cells;
    size_t cell_count;
    enum memory memory;
    double seconds;
    bool csv, layer, derived, non_blocking;
};

static struct list first_operations(size_t count)
{
    struct list list = { .count = count };
    for (size_t i = 0; i < count; i++)
        list.items[i] = i;
    return list;
}

static struct list parse_list(const char *flag, char *text, size_t (*parse)(const char *, const char *))
{
    struct list list = { .count = 0 };
    while (text) {
        if (list.count == MOST_ITEMS)
            tutti_die_of_usage("%s takes at most %d items", flag, MOST_ITEMS);
        list.items[list.count++] = parse(flag, strsep(&text, ","));
    }
    return list;
}

static void read_cells(struct options *options, const char *path)
{
    char line[256];
    FILE *file = fopen(path, "re");
    if (!file)
        tutti_die("cannot read %s: %s", path, strerror(errno));
    while (fgets(line, sizeof line, file)) {
        if (options->cell_count == MOST_CELLS)
            tutti_die_of_usage("--cells takes at most %d lines", MOST_CELLS);
        options->cells[options->cell_count++] = versus_cell_parse(line);
    }
    fclose(file);
}

static void cross(struct options *options, const struct list *operations, const struct list *sizes)
{
    for (size_t i = 0; i < operations->count * sizes->count; i++)
        options->cells[options->cell_count++] =
            (struct versus_cell){ &versus_operations[operations->items[i / sizes->count]],
                                  sizes->items[i % sizes->count], .datatype = ncclFloat };
}

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        { "operations", required_argument, NULL, 'o' },
        { "sizes", required_argument, NULL, 's' },
        { "cells", required_argument, NULL, 'f' },
        { "memory", required_argument, NULL, 'm' },
        { "seconds", required_argument, NULL, 't' },
        { "layer", no_argument, NULL, 'l' },
        { "derived", no_argument, NULL, 'd' },
        { "non-blocking", no_argument, NULL, 'n' },
        { "csv", no_argument, NULL, 'c' },
        { "help", no_argument, NULL, 'h' },
        { 0 },
    };
    struct options options = { tutti_allocate(MOST_CELLS, sizeof *options.cells), .seconds = 0.2 };
    struct list operations = first_operations(VERSUS_NCCL_OPERATIONS);
    struct list sizes = { { 8, TUTTI_KIB, 32 * TUTTI_KIB, TUTTI_MIB, 64 * TUTTI_MIB }, 5 };

    char flag[TUTTI_FLAG_BYTES];
    for (int letter; (letter = tutti_args_next(argc, argv, known, flag)) != -1;) {
        switch (letter) {
        case 'o':
            operations = strcmp(optarg, "all") == 0 ? first_operations(VERSUS_DATA_OPERATIONS)
                                                    : parse_list(flag, optarg, versus_operation_parse);
            break;
        case 's':
            sizes = parse_list(flag, optarg, versus_size_parse);
            break;
        case 'f':
            read_cells(&options, optarg);
            break;
        case 'm':
            options.memory = tutti_args_choice(flag, optarg, memory_names, TUTTI_COUNT_OF(memory_names));
            break;
        case 't':
            options.seconds = tutti_args_number(flag, optarg, 0, 3600);
            break;
        case 'l':
            options.layer = true;
            break;
        case 'd':
            options.derived = true;
            break;
        case 'n':
            options.non_blocking = true;
            break;
        case 'c':
            options.csv = true;
            break;
        default:
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        }
    }
    if (optind < argc)
        tutti_die_of_usage("unexpected argument '%s'", argv[optind]);
    if (options.layer && dlsym(RTLD_DEFAULT, "MPI_Bcast") == dlsym(RTLD_DEFAULT, "PMPI_Bcast"))
        tutti_die_of_usage("--layer needs the MPI layer in LD_PRELOAD");
    if (!options.cell_count)
        cross(&options, &operations, &sizes);
    return options;
}

/* Puts rank r on core r modulo the cores, before either library looks at the machine or touches memory. */
static void pin_before_init(void)
{
    static const char *const names[] = { "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK" };
    for (size_t i = 0; i < TUTTI_COUNT_OF(names); i++) {
        const char *text = getenv(names[i]);
        if (!text)
            continue;
        struct tutti_cores cores;
        tutti_cores_read(&cores);
        int rank = (int)tutti_args_integer(names[i], text, 0, TUTTI_MAX_RANKS - 1);
        tutti_cores_pin(&cores, rank, rank < cores.count ? cores.count : rank + 1);
        return;
    }
}

/* Prints what is compared and where the ranks run. Returns whether any two share a CPU. */
static bool describe_job(int rank, int ranks)
{
    int cpus[TUTTI_MAX_RANKS];
    int cpu = sched_getcpu();
    MPI_Allgather(&cpu, 1, MPI_INT, cpus, 1, MPI_INT, MPI_COMM_WORLD);
    cpu_set_t used;
    CPU_ZERO(&used);
    for (int i = 0; i < ranks; i++)
        CPU_SET(cpus[i], &used);

    if (rank == 0) {
        char version[MPI_MAX_LIBRARY_VERSION_STRING];
        int length;
        MPI_Get_library_version(version, &length);
        printf("# tutti: %s\n# mpi: %.*s\n# cpus:", tutti_version(), (int)strcspn(version, ",\n"), version);
        for (int i = 0; i < ranks; i++)
            printf(" %d", cpus[i]);
        putchar('\n');
    }
    return CPU_COUNT(&used) < ranks;
}

/* Times the process's first communicator, with the making of its id but not the handing round. */
static ncclComm_t create_communicator(int rank, int ranks)
{
    ncclUniqueId id;
    versus_clock_start();
    tutti_require(tutti_rank_kind_set(TUTTI_RANK_HOST), "choose host ranks");
    if (rank == 0)
        tutti_require(ncclGetUniqueId(&id), "make an id");
    uint64_t init_ns = versus_clock_stop();
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);

    ncclComm_t comm;
    versus_clock_start();
    tutti_require(ncclCommInitRank(&comm, ranks, id, rank), "create a communicator");
    init_ns += versus_clock_stop();
    if (rank == 0)
        printf("# init_ms: %.3f\n", (double)init_ns / TUTTI_MS_NS);
    return comm;
}

static char *allocate(enum memory memory, size_t bytes)
{
    void *buffer = NULL;
    if (memory == MEMORY_NCCL)
        tutti_require(ncclMemAlloc(&buffer, bytes), "allocate a buffer");
    else
        buffer = tutti_allocate(bytes, 1);
    return buffer;
}

static MPI_Datatype swapped_halves(int count, MPI_Datatype element)
{
    MPI_Datatype type;
    int half = count / 2;
    MPI_Type_indexed(2, (int[]){ count - half, half }, (int[]){ half, 0 }, element, &type);
    MPI_Type_commit(&type);
    return type;
}

/* The lists of uneven calls. */
struct lists {
    int counts[TUTTI_MAX_RANKS], places[TUTTI_MAX_RANKS], plain_counts[TUTTI_MAX_RANKS];
    size_t tutti_counts[TUTTI_MAX_RANKS], tutti_places[TUTTI_MAX_RANKS];
};

static void describe_blocks(struct versus_call *call, struct lists *lists, MPI_Datatype derived,
                            const struct options *options)
{
    call->type = options->derived ? derived : call->element;
    call->typed_count = options->derived ? 1 : call->count;
    for (int i = 0; i < call->ranks; i++) {
        lists->counts[i] = call->typed_count, lists->places[i] = i * call->typed_count,
        lists->plain_counts[i] = call->count;
        lists->tutti_counts[i] = (size_t)call->count,
        lists->tutti_places[i] = (size_t)i * (size_t)call->count;
    }
    call->counts = lists->counts, call->places = lists->places, call->plain_counts = lists->plain_counts;
    call->tutti_counts = lists->tutti_counts, call->tutti_places = lists->tutti_places;
    call->is_non_blocking = options->non_blocking;
}

static struct versus_result contest(const struct options *options, const struct versus_cell *cell,
                                    size_t bytes, struct versus_call *mpi, struct versus_call *tutti)
{
    struct lists lists;
    struct versus_operation operation = *cell->operation;
    uint64_t scalar = versus_scalar(cell->datatype);
    MPI_Datatype derived = swapped_halves(mpi->count, mpi->element);
    describe_blocks(mpi, &lists, derived, options);
    describe_blocks(tutti, &lists, derived, options);
    tutti->is_layered = options->layer;
    operation.tutti = options->layer ? operation.mpi[0] : operation.tutti;
    if (tutti->op == TUTTI_OP_PREMULSUM)
        tutti_require(ncclRedOpCreatePreMulSum(&tutti->tutti_op, &scalar, cell->datatype,
                                               ncclScalarHostImmediate, tutti->comm),
                      "make an operator");
    if (cell->manner == VERSUS_STREAMED && !options->layer)
        tutti_require(tutti_stream_create(&tutti->stream), "make a stream");

    struct versus_result result =
        versus_measure(&operation, tutti, mpi, bytes, (uint64_t)(options->seconds * TUTTI_SECOND_NS));
    if (tutti->stream)
        tutti_require(tutti_stream_destroy(tutti->stream), "destroy a stream");
    if (tutti->op == TUTTI_OP_PREMULSUM)
        tutti_require(ncclRedOpDestroy(tutti->tutti_op, tutti->comm), "destroy an operator");
    MPI_Type_free(&derived);
    return result;
}

/* Returns whether MPI stalled. */
static bool run_cell(const struct options *options, const struct versus_cell *cell, struct versus_call mpi,
                     struct versus_call tutti)
{
    struct versus_call apart = mpi;
    struct versus_cell plain = *cell;
    plain.in_place = false;
    size_t bytes = versus_call_shape(&apart, &plain, true);
    versus_call_shape(&mpi, cell, true);
    versus_call_shape(&tutti, cell, options->layer);
    struct versus_result result = contest(options, cell, bytes, &mpi, &tutti);
    double floor_us = versus_floor_us(&apart, bytes);
    if (mpi.rank != 0)
        return result.mpi_stalls;
    printf(options->csv ? "%s,%zu,%zu,%s,%.4f,%.4f,%.3f,%.3f,%d,%.4f,"
                        : "%-14s %10zu %10zu %7s %12.3f %12.3f %8.2f %9.2f %6d %12.3f ",
           cell->operation->name, cell->bytes, bytes, memory_names[options->memory], result.tutti_us,
           result.mpi_us, result.ratio, result.raw_ratio, result.rounds, floor_us);
    versus_cell_print_traits(cell);
    putchar('\n');
    fflush(stdout);
    return result.mpi_stalls;
}

/* An MPI that stalls does so for every fragment of a large message, and one call can take minutes. */
static void run_each(const struct options *options, struct versus_call mpi, struct versus_call tutti)
{
    size_t most_bytes[VERSUS_OPERATIONS];
    memset(most_bytes, 0xff, sizeof most_bytes);
    for (const struct versus_cell *cell = options->cells; cell < options->cells + options->cell_count;
         cell++) {
        size_t *most = &most_bytes[cell->operation - versus_operations];
        if (cell->bytes > *most || !run_cell(options, cell, mpi, tutti))
            continue;
        *most = cell->bytes;
        if (mpi.rank == 0)
            printf("# stalled %s: %zu\n", cell->operation->name, cell->bytes);
    }
}

/* With malloc memory both libraries get the very same buffers, so neither has luckier pages. */
static void run_cells(const struct options *options, struct versus_call tutti)
{
    size_t bytes = (size_t)tutti.ranks * sizeof(uint64_t);
    for (size_t i = 0; i < options->cell_count; i++)
        bytes = tutti_max(bytes, options->cells[i].bytes);
    bytes += VERSUS_SLACK_BYTES;
    struct versus_call mpi = { allocate(MEMORY_MALLOC, bytes), allocate(MEMORY_MALLOC, bytes),
                               .rank = tutti.rank, .ranks = tutti.ranks };
    bool is_shared = options->memory == MEMORY_NCCL;
    char *bias = allocate(options->memory, bytes);
    tutti.send = is_shared ? allocate(MEMORY_NCCL, bytes) : mpi.send;
    tutti.receive = is_shared ? allocate(MEMORY_NCCL, bytes) : mpi.receive;
    tutti.bias = bias;

    if (mpi.rank == 0)
        printf(options->csv ? "%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s\n"
                            : "%-14s %10s %10s %7s %12s %12s %8s %9s %6s %12s %s\n",
               "operation", "size", "bytes", "memory", "tutti_us", "mpi_us", "ratio", "raw_ratio", "rounds",
               "floor_us", "traits");
    run_each(options, mpi, tutti);

    if (is_shared)
        tutti_require(ncclMemFree(tutti.send) | ncclMemFree(tutti.receive) | ncclMemFree(bias),
                      "free a buffer");
    else
        free(bias);
    free(mpi.send);
    free(mpi.receive);
}

int main(int argc, char **argv)
{
    struct options options = parse_options(argc, argv);
    pin_before_init();

    struct versus_call call = { .comm = NULL };
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &call.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &call.ranks);
    if (call.ranks < 2 || call.ranks > TUTTI_MAX_RANKS)
        tutti_die_of_usage("start 2 to %d ranks on one machine with this MPI's mpiexec", TUTTI_MAX_RANKS);

    versus_clock_open(call.rank, call.ranks, describe_job(call.rank, call.ranks));
    call.comm = create_communicator(call.rank, call.ranks);
    run_cells(&options, call);
    tutti_require(ncclCommDestroy(call.comm), "destroy the communicator");
    versus_clock_close();
    free(options.cells);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
