/* Runs Tutti's host ranks and an MPI alternately in the same processes, and prints how they compare. */
#include "versus.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti.h>
#include <unistd.h>

#include "cli/args.h"
#include "cli/cores.h"

/* Puts rank r on core r modulo the cores, before either library looks at the machine or touches memory.
 * Several machines divide the cores, since real ones share none. */
static void pin_before_init(int machines)
{
    static const char *const names[] = { "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK" };
    for (size_t i = 0; i < TUTTI_COUNT_OF(names); i++) {
        const char *text = getenv(names[i]);
        if (!text)
            continue;
        struct tutti_core_map cores;
        tutti_cores_read(&cores);
        int rank = (int)tutti_args_integer(names[i], text, 0, TUTTI_MAX_RANKS - 1);
        int machine = 0, own_cores = (int)tutti_max((size_t)(cores.count / machines), 1);
        if (machines > 1) {
            static const char name[] = "OMPI_COMM_WORLD_SIZE";
            int ranks = (int)tutti_args_integer(name, tutti_variable_get(name, ""), 1, TUTTI_MAX_RANKS);
            machine = rank / ((ranks + machines - 1) / machines);
        }
        tutti_cores_pin(&cores, (machine * own_cores + rank % own_cores) % cores.count, cores.count);
        return;
    }
}

/* Prints what is compared and where the ranks run. Returns whether any two share a CPU. */
static bool describe_job(int rank, int ranks)
{
    int cpus[TUTTI_MAX_RANKS];
    int cpu = sched_getcpu();
    PMPI_Allgather(&cpu, 1, MPI_INT, cpus, 1, MPI_INT, MPI_COMM_WORLD);
    cpu_set_t used;
    CPU_ZERO(&used);
    for (int i = 0; i < ranks; i++)
        CPU_SET(cpus[i], &used);

    if (rank == 0) {
        char version[MPI_MAX_LIBRARY_VERSION_STRING];
        int length;
        MPI_Get_library_version(version, &length);
        printf("# tutti: %s\n# peer: %.*s\n# cpus:", tutti_version(), (int)strcspn(version, ",\n"), version);
        for (int i = 0; i < ranks; i++)
            printf(" %d", cpus[i]);
        putchar('\n');
    }
    return CPU_COUNT(&used) < ranks;
}

static void print_time(int rank, const char *name, uint64_t ns)
{
    if (rank == 0)
        printf("# %s_ms: %.4f\n", name, (double)ns / TUTTI_MS_NS);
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
    PMPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);

    ncclComm_t comm;
    versus_clock_start();
    tutti_require(ncclCommInitRank(&comm, ranks, id, rank), "create a communicator");
    print_time(rank, "init", init_ns + versus_clock_stop());
    return comm;
}

static char *allocate(enum versus_memory memory, size_t bytes)
{
    void *buffer = NULL;
    if (memory == VERSUS_NCCL_MEMORY)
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

static MPI_Datatype interleaved_words(int count, MPI_Datatype element)
{
    int element_bytes;
    MPI_Type_size(element, &element_bytes);
    int length = 8 / element_bytes, pairs = count / (2 * length);
    MPI_Datatype words, type;
    MPI_Type_vector(pairs, length, 2 * length, element, &words);
    MPI_Type_create_struct(3, (int[]){ 1, 1, count % (2 * length) },
                           (MPI_Aint[]){ 0, 8, 16 * (MPI_Aint)pairs },
                           (MPI_Datatype[]){ words, words, element }, &type);
    MPI_Type_free(&words);
    MPI_Type_create_resized(words = type, 0, (MPI_Aint)count * element_bytes, &type);
    MPI_Type_free(&words);
    MPI_Type_commit(&type);
    return type;
}

/* The lists of uneven calls. */
struct lists {
    int counts[TUTTI_MAX_RANKS], places[TUTTI_MAX_RANKS], plain_counts[TUTTI_MAX_RANKS];
    size_t tutti_counts[TUTTI_MAX_RANKS], tutti_places[TUTTI_MAX_RANKS];
};

static void describe_blocks(struct versus_call *call, struct lists *lists, MPI_Datatype derived,
                            bool is_derived)
{
    call->type = is_derived ? derived : call->element;
    call->typed_count = is_derived ? 1 : call->count;
    for (int i = 0; i < call->ranks; i++) {
        struct versus_block block = versus_block_of(call, call->rank, i);
        lists->tutti_counts[i] = block.count, lists->tutti_places[i] = block.place;
        lists->plain_counts[i] = (int)block.count;
        lists->counts[i] = is_derived ? 1 : (int)block.count;
        lists->places[i] = is_derived ? i : (int)block.place;
    }
    call->counts = lists->counts, call->places = lists->places, call->plain_counts = lists->plain_counts;
    call->tutti_counts = lists->tutti_counts, call->tutti_places = lists->tutti_places;
}

static struct versus_result contest(const struct versus_options *options, const struct versus_cell *cell,
                                    size_t bytes, struct versus_call *mpi, struct versus_call *tutti)
{
    struct lists lists;
    struct versus_operation operation = *cell->operation;
    uint64_t scalar = versus_scalar(cell->datatype);
    MPI_Datatype derived = (cell->is_strided ? interleaved_words : swapped_halves)(mpi->count, mpi->element);
    describe_blocks(mpi, &lists, derived, cell->is_derived);
    describe_blocks(tutti, &lists, derived, cell->is_derived);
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
static bool run_cell(const struct versus_options *options, const struct versus_cell *cell,
                     struct versus_call mpi, struct versus_call tutti)
{
    struct versus_call apart = mpi;
    struct versus_cell plain = *cell;
    plain.in_place = plain.is_skewed = false;
    size_t bytes = versus_call_shape(&apart, &plain, true);
    versus_call_shape(&mpi, cell, true);
    versus_call_shape(&tutti, cell, options->layer);
    struct versus_result result = contest(options, cell, bytes, &mpi, &tutti);
    double floor_us = versus_floor_us(&apart, bytes);
    if (mpi.rank != 0)
        return result.mpi_stalls;
    printf(options->csv ? "%s,%zu,%zu,%s,%.4f,%.4f,%.3f,%.3f,%d,%.4f,"
                        : "%-14s %10zu %10zu %7s %12.3f %12.3f %8.2f %9.2f %6d %12.3f ",
           cell->operation->name, cell->bytes, bytes, versus_memory_names[options->memory], result.tutti_us,
           result.mpi_us, result.ratio, result.raw_ratio, result.rounds, floor_us);
    versus_cell_print_traits(cell);
    putchar('\n');
    fflush(stdout);
    return result.mpi_stalls;
}

/* An MPI that stalls does so for every fragment of a large message, and one call can take minutes. */
static void run_each(const struct versus_options *options, struct versus_call mpi, struct versus_call tutti)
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
static void run_cells(const struct versus_options *options, struct versus_call tutti)
{
    size_t bytes = (size_t)tutti.ranks * sizeof(uint64_t);
    for (size_t i = 0; i < options->cell_count; i++)
        bytes = tutti_max(bytes, options->cells[i].bytes);
    bytes += VERSUS_SLACK_BYTES;
    struct versus_call mpi = { allocate(VERSUS_MALLOC, bytes), allocate(VERSUS_MALLOC, bytes),
                               .rank = tutti.rank, .ranks = tutti.ranks };
    bool is_shared = options->memory == VERSUS_NCCL_MEMORY;
    char *bias = allocate(options->memory, bytes);
    tutti.send = is_shared ? allocate(VERSUS_NCCL_MEMORY, bytes) : mpi.send;
    tutti.receive = is_shared ? allocate(VERSUS_NCCL_MEMORY, bytes) : mpi.receive;
    tutti.bias = bias;

    if (mpi.rank == 0)
        printf(options->csv ? "%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s\n"
                            : "%-14s %10s %10s %7s %12s %12s %8s %9s %6s %12s %s\n",
               "operation", "size", "bytes", "memory", "tutti_us", "peer_us", "ratio", "raw_ratio", "rounds",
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
    struct versus_options options = versus_options_parse(argc, argv);
    pin_before_init(options.machines);

    struct versus_call call = { .comm = NULL };
    uint64_t start_ns = tutti_now_ns();
    MPI_Init(&argc, &argv);
    uint64_t init_ns = tutti_now_ns() - start_ns;
    MPI_Comm_rank(MPI_COMM_WORLD, &call.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &call.ranks);
    if (call.ranks < 2 || call.ranks > TUTTI_MAX_RANKS)
        tutti_die_of_usage("start 2 to %d ranks on one machine with this MPI's mpiexec", TUTTI_MAX_RANKS);

    bool cores_shared = describe_job(call.rank, call.ranks);
    /* The rank that started last has waited for no other's start. */
    PMPI_Allreduce(MPI_IN_PLACE, &init_ns, 1, MPI_UINT64_T, MPI_MIN, MPI_COMM_WORLD);
    print_time(call.rank, "peer_init", init_ns);
    versus_clock_open(call.rank, call.ranks, cores_shared);
    versus_floor_open(call.rank, call.ranks, cores_shared, options.wire_address);
    call.comm = create_communicator(call.rank, call.ranks);
    run_cells(&options, call);
    free(options.cells);

    versus_clock_start();
    tutti_require(ncclCommDestroy(call.comm), "destroy the communicator");
    print_time(call.rank, "destroy", versus_clock_stop());
    usleep(100000); /* or MPI would share the cores with what Tutti has left to its threads */
    versus_clock_now();
    start_ns = tutti_now_ns();
    MPI_Finalize();
    print_time(call.rank, "peer_destroy", tutti_now_ns() - start_ns);
    return EXIT_SUCCESS;
}
