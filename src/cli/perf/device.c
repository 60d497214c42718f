#include "cli/perf/device.h"

#include <stdlib.h>
#include <string.h>

#include "cli/args.h"
#include "cli/perf/exchange.h"
#include "kit/kernel.h"

#ifdef EXCHANGE_IMAGE
extern const unsigned char exchange_image[];
__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        "exchange_image: .incbin \"" EXCHANGE_IMAGE "\"\n"
        ".popsection");
#else
static const unsigned char *const exchange_image = NULL;
#endif

enum { MOST_DEFAULT_BLOCKS = 64, LEAST_THREADS = 32 };

static const struct {
    const char *algorithm, *kernel;
} ways[] = {
    [EXCHANGE_ELEMENTS] = { "elements", "by_elements" },
    [EXCHANGE_VECTORS] = { "vectors", "by_vectors" },
    [EXCHANGE_PUTS] = { "puts", "by_puts" },
    [EXCHANGE_HYBRID] = { "hybrid", "by_hybrid" },
};

struct tutti_perf_exchanger {
    struct exchange exchange;        /* without the operands */
    struct tutti_kit_module *module; /* this and the rest are for a GPU rank */
    struct tutti_kit_kernel *kernel, *wide_kernel;
    int threads;
};

static struct tutti_kit_kernel *kernel_for(const struct tutti_perf_exchanger *exchanger, int threads)
{
    return threads > EXCHANGE_USUAL_THREADS ? exchanger->wide_kernel : exchanger->kernel;
}

/* ---- Setting up ---- */

/* The ranks of this process on the GPU of this one. */
static int count_sharers(const struct tutti_perf_options *options, const struct tutti_perf_rank *rank)
{
    int each = options->ranks / options->processes, first = rank->rank / each * each, sharers = 1;
    for (int other = first; other < first + each; other++)
        sharers += other != rank->rank && tutti_perf_device_of(options, other) == rank->device;
    return sharers;
}

/* Blocks wait for each other, so those of all the process's ranks have to fit on the GPU at once.
 * Gives how many of that size this rank can have. */
static int count_room(const struct tutti_perf_options *options, const struct tutti_perf_rank *rank,
                      int threads)
{
    int room = 0;
    tutti_perf_rank_select(rank);
    tutti_perf_rank_require(rank,
                            tutti_kit_kernel_room(kernel_for(rank->exchanger, threads), threads, &room));
    return room / count_sharers(options, rank);
}

/* The same on all workers and for all sizes of block. It takes most of a GPU's processors to use its memory's
 * bandwidth. */
static int choose_blocks(const struct tutti_perf_worker *worker)
{
    const struct tutti_perf_options *options = worker->options;
    if (options->blocks)
        return options->blocks;
    const struct tutti_level_list *sizes = &options->level.block_sizes;
    int blocks = worker->ranks->device < 0 ? 1 : MOST_DEFAULT_BLOCKS;
    for (int i = 0; i == 0 || i < sizes->count; i++) {
        int threads = sizes->count ? (int)sizes->values[i] : EXCHANGE_USUAL_THREADS;
        TUTTI_PERF_EACH_RANK (rank, worker) {
            while (blocks > 1 && blocks > count_room(options, rank, threads))
                blocks /= 2;
        }
    }
    tutti_require(ncclAllReduce(&blocks, &blocks, 1, ncclInt, ncclMin, worker->control, NULL),
                  "agree on the blocks");
    return blocks;
}

static int choose_threads(const struct tutti_perf_options *options, const struct tutti_perf_rank *rank,
                          int blocks, int wanted)
{
    int most = wanted ? wanted : EXCHANGE_USUAL_THREADS, least = wanted ? wanted : LEAST_THREADS;
    for (int threads = most; threads >= least; threads /= 2)
        if (blocks <= count_room(options, rank, threads))
            return threads;
    tutti_die_of_usage("-V %d is too many: GPU %d has room for %d blocks of each of this process's ranks",
                       blocks, rank->device, count_room(options, rank, least));
}

static int least_cuts(int ranks, int blocks)
{
    int cuts = 1;
    while (ranks * cuts % blocks)
        cuts++;
    return cuts;
}

static void create_exchanger(const struct tutti_perf_options *options, struct tutti_perf_rank *rank)
{
    struct tutti_perf_exchanger *exchanger = rank->exchanger = tutti_allocate(1, sizeof *exchanger);
    exchanger->exchange.window = rank->windows[TUTTI_PERF_RECV];
    if (rank->device < 0)
        return;
    tutti_perf_rank_select(rank);
    tutti_perf_rank_require(rank, tutti_kit_module_load(exchange_image, &exchanger->module));
    tutti_perf_rank_require(
        rank,
        tutti_kit_kernel_find(exchanger->module, ways[options->implementation].kernel, &exchanger->kernel));
    tutti_perf_rank_require(
        rank, tutti_kit_kernel_find(exchanger->module, "in_wide_blocks", &exchanger->wide_kernel));
}

static void shape_exchanger(const struct tutti_perf_options *options, const struct tutti_perf_rank *rank,
                            int blocks)
{
    rank->exchanger->exchange.blocks = blocks;
    rank->exchanger->exchange.cuts = least_cuts(options->ranks, blocks);
    if (rank->device >= 0)
        rank->exchanger->threads = choose_threads(options, rank, blocks, 0);
}

/* A GPU rank's tables are on its GPU, so a kernel counts, and answers in the receive buffer. */
static int count_reached(const struct tutti_perf_rank *rank)
{
    struct tutti_perf_exchanger *exchanger = rank->exchanger;
    if (rank->device < 0)
        return exchange_count_reached(&exchanger->exchange);
    int reached = 0;
    struct tutti_kit_kernel *kernel = NULL;
    struct tutti_kit_buffer answer =
        tutti_kit_buffer_slice(rank->buffers[TUTTI_PERF_RECV], 0, sizeof reached);
    void *arguments[] = { &exchanger->exchange, &answer.data };
    tutti_perf_rank_select(rank);
    tutti_perf_rank_require(rank, tutti_kit_kernel_find(exchanger->module, "count_reached", &kernel));
    tutti_perf_rank_require(rank, tutti_kit_kernel_launch(kernel, 1, 1, arguments, rank->stream));
    tutti_perf_rank_require(rank, tutti_kit_stream_synchronize(rank->stream));
    tutti_perf_rank_require(rank, tutti_kit_buffer_download(answer, &reached));
    return reached;
}

/* Names how the data travel, and refuses stores where there are none. */
static const char *find_protocol(const struct tutti_perf_worker *worker)
{
    const struct tutti_perf_options *options = worker->options;
    int direct = 0, pairs = options->ranks * (options->ranks - 1);
    TUTTI_PERF_EACH_RANK (rank, worker)
        direct += count_reached(rank) - 1; /* a rank reaches itself */
    tutti_require(ncclAllReduce(&direct, &direct, 1, ncclInt, ncclSum, worker->control, NULL),
                  "count the peers in reach");
    if (direct < pairs && options->implementation < EXCHANGE_PUTS)
        tutti_die_of_usage(
            "-D %d needs every rank's window in reach of every rank's stores, and %d of %d pairs are not: "
            "use -D 3 or 4, or `--memory nccl` on one machine",
            options->implementation, pairs - direct, pairs);
    const char *type = getenv("NCCL_GIN_TYPE");
    if (options->implementation == EXCHANGE_PUTS && type && strcmp(type, "2") == 0)
        return "proxy"; /* pointers still work, but puts do not use them */
    return direct == pairs ? "direct" : direct ? "mixed" : "proxy";
}

void tutti_perf_device_open(struct tutti_perf_worker *worker)
{
    const struct tutti_perf_options *options = worker->options;
    const char *attempt = "create a device communicator";
    if (!options->implementation)
        return;
    TUTTI_PERF_EACH_RANK (rank, worker)
        create_exchanger(options, rank);
    int blocks = choose_blocks(worker);
    TUTTI_PERF_EACH_RANK (rank, worker)
        shape_exchanger(options, rank, blocks);
    tutti_perf_worker_meet(worker);

    struct tutti_dev_needs needs = { .contexts = 1, .signals = blocks, .barriers = blocks };
    tutti_require(ncclGroupStart(), attempt);
    TUTTI_PERF_EACH_RANK (rank, worker)
        tutti_require(tutti_dev_comm_create(rank->comm, &needs, &rank->exchanger->exchange.comm), attempt);
    tutti_require(ncclGroupEnd(), attempt);
    tutti_perf_worker_meet(worker);
    worker->method = (struct tutti_perf_method){ ways[options->implementation].algorithm,
                                                 find_protocol(worker), .channels = blocks };
}

void tutti_perf_device_size_blocks(struct tutti_perf_worker *worker, int threads)
{
    TUTTI_PERF_EACH_RANK (rank, worker)
        rank->exchanger->threads = choose_threads(worker->options, rank, worker->method.channels, threads);
    worker->method.threads = threads;
}

void tutti_perf_device_close(struct tutti_perf_worker *worker)
{
    if (!worker->options->implementation)
        return;
    tutti_perf_worker_meet(worker);
    TUTTI_PERF_EACH_RANK (rank, worker) {
        tutti_perf_rank_select(rank);
        tutti_require(tutti_dev_comm_destroy(&rank->exchanger->exchange.comm),
                      "destroy the device communicator");
        if (rank->exchanger->module)
            tutti_perf_rank_require(rank, tutti_kit_module_unload(rank->exchanger->module));
        free(rank->exchanger);
    }
}

/* ---- Issuing ---- */

struct host_call {
    struct exchange exchange;
    enum exchange_way way;
};

/* Takes the blocks in turn, as its peers do. */
static void run_on_host(void *argument)
{
    struct host_call *call = argument;
    for (int block = 0; block < call->exchange.blocks; block++)
        if (exchange_run(&call->exchange, call->way, block) != ncclSuccess)
            tutti_die("rank %d: %s", call->exchange.comm.rank, ncclGetLastError(NULL));
    free(call);
}

void tutti_perf_device_issue(const struct tutti_perf_worker *worker, const struct tutti_perf_rank *rank,
                             const struct tutti_kit_call *call)
{
    const struct tutti_perf_exchanger *exchanger = rank->exchanger;
    struct exchange exchange = exchanger->exchange;
    exchange.element_bytes = tutti_type_bytes(call->type);
    exchange.share_bytes = call->count * exchange.element_bytes;
    /* Empty operands have no place. */
    exchange.offset =
        call->count ? (size_t)(rank->operands.recv.data - rank->buffers[TUTTI_PERF_RECV].data) : 0;
    exchange.send = call->count ? rank->operands.send.data : rank->buffers[TUTTI_PERF_SEND].data;
    if (rank->device >= 0) {
        enum exchange_way way = worker->options->implementation;
        tutti_perf_rank_select(rank);
        tutti_perf_rank_require(rank, tutti_kit_kernel_launch(kernel_for(exchanger, exchanger->threads),
                                                              exchange.blocks, exchanger->threads,
                                                              (void *[]){ &exchange, &way }, rank->stream));
        return;
    }
    struct host_call *queued = tutti_allocate(1, sizeof *queued);
    *queued = (struct host_call){ exchange, worker->options->implementation };
    tutti_perf_rank_require(rank, tutti_kit_stream_call(rank->stream, run_on_host, queued));
}
