/* Runs Tutti's host ranks and an MPI alternately in the same processes, and prints how they compare. */
#include "versus.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti.h>

#include "cli/args.h"
#include "cli/cores.h"

static const char usage[] =
    "usage: mpiexec -n RANKS versus_mpi [OPTIONS]\n"
    "Times float32 operations of Tutti and of MPI. A ratio above 1 means that Tutti is faster.\n"
    "  -o, --operations LIST  of allreduce, reduce-scatter, allgather, broadcast, alltoall, reduce,\n"
    "                         gather, scatter, ping-pong (those), and scan, reduce-scatterv, allgatherv,\n"
    "                         alltoallv, gatherv, scatterv; or all\n"
    "  -s, --sizes LIST       of a rank's larger buffer (8,1K,32K,1M,64M)\n"
    "  -m, --memory KIND      Tutti's buffers: malloc, or nccl for ncclMemAlloc (malloc)\n"
    "  -l, --layer            call Tutti through its MPI layer, which has to be preloaded\n"
    "  -n, --non-blocking     use MPI's non-blocking collectives, and wait for each\n"
    "  -d, --derived          give MPI's copying collectives a type that swaps a block's halves\n"
    "  -t, --seconds TIME     for each operation and size (0.2)\n"
    "  -c, --csv              print CSV\n";

enum { MOST_ITEMS = 64 };
enum memory { MEMORY_MALLOC, MEMORY_NCCL };
static const char *const memory_names[] = { "malloc", "nccl" };

struct list {
    size_t items[MOST_ITEMS];
    size_t count;
};

struct options {
    struct list operations, sizes;
    enum memory memory;
    double seconds;
    bool csv, layer, derived, non_blocking;
};

static size_t parse_operation(const char *flag, const char *text)
{
    const char *names[VERSUS_OPERATIONS];
    for (int i = 0; i < VERSUS_OPERATIONS; i++)
        names[i] = versus_operations[i].name;
    return tutti_args_choice(flag, text, names, VERSUS_OPERATIONS);
}

static struct list first_operations(size_t count)
{
    struct list list = { .count = count };
    for (size_t i = 0; i < count; i++)
        list.items[i] = i;
    return list;
}

static size_t parse_size(const char *flag, const char *text)
{
    size_t bytes = tutti_args_bytes(flag, text);
    if (bytes / sizeof(float) > INT_MAX)
        tutti_die_of_usage("%s: %s is more elements than MPI can count", flag, text);
    return bytes;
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

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        { "operations", required_argument, NULL, 'o' },
        { "sizes", required_argument, NULL, 's' },
        { "memory", required_argument, NULL, 'm' },
        { "seconds", required_argument, NULL, 't' },
        { "layer", no_argument, NULL, 'l' },
        { "derived", no_argument, NULL, 'd' },
        { "non-blocking", no_argument, NULL, 'n' },
        { "csv", no_argument, NULL, 'c' },
        { "help", no_argument, NULL, 'h' },
        { 0 },
    };
    struct options options = {
        .sizes = { { 8, TUTTI_KIB, 32 * TUTTI_KIB, TUTTI_MIB, 64 * TUTTI_MIB }, 5 },
        .seconds = 0.2,
    };
    options.operations = first_operations(VERSUS_NCCL_OPERATIONS);

    char flag[TUTTI_FLAG_BYTES];
    for (int letter; (letter = tutti_args_next(argc, argv, known, flag)) != -1;) {
        switch (letter) {
        case 'o':
            options.operations = strcmp(optarg, "all") == 0 ? first_operations(VERSUS_OPERATIONS)
                                                            : parse_list(flag, optarg, parse_operation);
            break;
        case 's':
            options.sizes = parse_list(flag, optarg, parse_size);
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

static float *allocate(enum memory memory, size_t bytes)
{
    void *buffer = NULL;
    if (memory == MEMORY_NCCL)
        tutti_require(ncclMemAlloc(&buffer, bytes), "allocate a buffer");
    else
        buffer = tutti_allocate(bytes, 1);
    return buffer;
}

static MPI_Datatype swapped_halves(int count)
{
    MPI_Datatype type;
    int half = count / 2;
    MPI_Type_indexed(2, (int[]){ count - half, half }, (int[]){ half, 0 }, MPI_FLOAT, &type);
    MPI_Type_commit(&type);
    return type;
}

/* Returns whether MPI stalled. */
static bool run_cell(const struct options *options, const struct versus_operation *operation,
                     size_t asked_bytes, struct versus_call mpi, struct versus_call tutti)
{
    int counts[TUTTI_MAX_RANKS], places[TUTTI_MAX_RANKS], plain_counts[TUTTI_MAX_RANKS];
    size_t tutti_counts[TUTTI_MAX_RANKS], tutti_places[TUTTI_MAX_RANKS];
    size_t bytes = versus_call_size(&mpi, operation, asked_bytes);
    mpi.type = options->derived ? swapped_halves(mpi.count) : MPI_FLOAT;
    mpi.typed_count = options->derived ? 1 : mpi.count;
    for (int i = 0; i < mpi.ranks; i++) {
        counts[i] = mpi.typed_count, places[i] = i * mpi.typed_count, plain_counts[i] = mpi.count;
        tutti_counts[i] = (size_t)mpi.count, tutti_places[i] = (size_t)i * (size_t)mpi.count;
    }
    mpi.counts = counts, mpi.places = places, mpi.plain_counts = plain_counts;
    mpi.tutti_counts = tutti_counts, mpi.tutti_places = tutti_places;
    mpi.is_non_blocking = options->non_blocking;

    float *send = tutti.send, *receive = tutti.receive;
    tutti = mpi;
    tutti.send = send, tutti.receive = receive, tutti.is_layered = options->layer;
    struct versus_operation contest = *operation;
    contest.tutti = options->layer ? operation->mpi[0] : operation->tutti;

    uint64_t budget_ns = (uint64_t)(options->seconds * TUTTI_SECOND_NS);
    struct versus_result result = versus_measure(&contest, &tutti, &mpi, bytes, budget_ns);
    if (options->derived)
        MPI_Type_free(&mpi.type);
    if (mpi.rank != 0)
        return result.mpi_stalls;
    printf(options->csv ? "%s,%zu,%zu,%s,%.4f,%.4f,%.3f,%.3f,%d\n"
                        : "%-14s %10zu %10zu %7s %12.3f %12.3f %8.2f %9.2f %6d\n",
           operation->name, asked_bytes, bytes, memory_names[options->memory], result.tutti_us, result.mpi_us,
           result.ratio, result.raw_ratio, result.rounds);
    fflush(stdout);
    return result.mpi_stalls;
}

/* An MPI that stalls does so for every fragment of a large message, and one call can take minutes. */
static void run_sizes(const struct options *options, const struct versus_operation *operation,
                      struct versus_call mpi, struct versus_call tutti)
{
    size_t most_bytes = SIZE_MAX;
    for (size_t i = 0; i < options->sizes.count; i++) {
        size_t bytes = options->sizes.items[i];
        if (bytes > most_bytes || !run_cell(options, operation, bytes, mpi, tutti))
            continue;
        most_bytes = bytes;
        if (mpi.rank == 0)
            printf("# stalled %s: %zu\n", operation->name, bytes);
    }
}

/* With malloc memory both libraries get the very same buffers, so neither has luckier pages. */
static void run_cells(const struct options *options, struct versus_call mpi)
{
    size_t bytes = mpi.ranks * sizeof(float);
    for (size_t i = 0; i < options->sizes.count; i++)
        bytes = tutti_max(bytes, options->sizes.items[i]);
    mpi.send = allocate(MEMORY_MALLOC, bytes);
    mpi.receive = allocate(MEMORY_MALLOC, bytes);
    struct versus_call tutti = mpi;
    if (options->memory == MEMORY_NCCL) {
        tutti.send = allocate(MEMORY_NCCL, bytes);
        tutti.receive = allocate(MEMORY_NCCL, bytes);
    }

    if (mpi.rank == 0)
        printf(options->csv ? "%s,%s,%s,%s,%s,%s,%s,%s,%s\n" : "%-14s %10s %10s %7s %12s %12s %8s %9s %6s\n",
               "operation", "size", "bytes", "memory", "tutti_us", "mpi_us", "ratio", "raw_ratio", "rounds");
    for (size_t i = 0; i < options->operations.count; i++)
        run_sizes(options, &versus_operations[options->operations.items[i]], mpi, tutti);

    if (options->memory == MEMORY_NCCL) {
        tutti_require(ncclMemFree(tutti.send), "free a buffer");
        tutti_require(ncclMemFree(tutti.receive), "free a buffer");
    }
    free(mpi.send);
    free(mpi.receive);
}

int main(int argc, char **argv)
{
    struct options options = parse_options(argc, argv);
    pin_before_init();

    struct versus_call call = { 0 };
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
    MPI_Finalize();
    return EXIT_SUCCESS;
}
