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

enum { GPU_BLOCKS = 16, LEAST_THREADS = 32 };

static const struct {
    const char *algorithm, *kernel;
} ways[] = {
    [EXCHANGE_ELEMENTS] = { "elements", "by_elements" },
    [EXCHANGE_VECTORS] = { "vectors", "by_vectors" },
    [EXCHANGE_PUTS] = { "puts", "by_puts" },
    [EXCHANGE_HYBRID] = { "hybrid", "by_hybrid" },
};

struct tutti_perf_device {
    struct exchange exchange;        /* without the operands */
    struct tutti_kit_module *module; /* this and the rest are for a GPU rank */
    struct tutti_kit_kernel *kernel;
    int threads;
};

/* ---- Setting up ---- */

/* The ranks of this process on the GPU of this one. */
static int count_sharers(const struct tutti_perf_options *options, const struct tutti_perf_rank *rank)
{
    int each = options->ranks / options->processes, first = rank->rank / each * each, sharers = 0;
    for (int other = first; other < first + each; other++)
        sharers += tutti_perf_device_of(options, other) == rank->device;
    return sharers;
}

/* Blocks wait for each other, so those of all the process's ranks have to fit on the GPU at once. */
static int choose_threads(const struct tutti_perf_options *options, const struct tutti_perf_rank *rank,
                          int blocks)
{
    int sharers = count_sharers(options, rank), room = 0;
    for (int threads = EXCHANGE_MOST_THREADS; threads >= LEAST_THREADS; threads /= 2) {
        tutti_perf_rank_require(rank, tutti_kit_kernel_room(rank->exchanger->kernel, threads, &room));
        if (blocks * sharers <= room)
            return threads;
    }
    tutti_die_of_usage("-V %d is too many: GPU %d runs %d blocks at once, for %d ranks of this process",
                       blocks, rank->device, room, sharers);
}

static int least_cuts(int ranks, int blocks)
{
    int cuts = 1;
    while (ranks * cuts % blocks)
        cuts++;
    return cuts;
}

static void prepare_rank(const struct tutti_perf_options *options, struct tutti_perf_rank *rank, int blocks)
{
    struct tutti_perf_device *device = rank->exchanger = tutti_allocate(1, sizeof *device);
    device->exchange = (struct exchange){ .window = rank->windows[TUTTI_PERF_RECV],
                                          .blocks = blocks,
                                          .cuts = least_cuts(options->ranks, blocks) };
    if (rank->device < 0)
        return;
    tutti_perf_rank_select(rank);
    tutti_perf_rank_require(rank, tutti_kit_module_load(exchange_image, &device->module));
    tutti_perf_rank_require(
        rank, tutti_kit_kernel_find(device->module, ways[options->implementation].kernel, &device->kernel));
    device->threads = choose_threads(options, rank, blocks);
}

/* A GPU rank's tables are on its GPU, so a kernel counts, and answers in the receive buffer. */
static int count_reached(const struct tutti_perf_rank *rank)
{
    struct tutti_perf_device *device = rank->exchanger;
    if (rank->device < 0)
        return exchange_count_reached(&device->exchange);
    int reached = 0;
    struct tutti_kit_kernel *kernel = NULL;
    struct tutti_kit_buffer answer =
        tutti_kit_buffer_slice(rank->buffers[TUTTI_PERF_RECV], 0, sizeof reached);
    void *arguments[] = { &device->exchange, &answer.data };
    tutti_perf_rank_select(rank);
    tutti_perf_rank_require(rank, tutti_kit_kernel_find(device->module, "count_reached", &kernel));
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
    int blocks = options->blocks ? options->blocks : worker->ranks->device >= 0 ? GPU_BLOCKS : 1;
    TUTTI_PERF_EACH_RANK (rank, worker)
        prepare_rank(options, rank, blocks);
    tutti_perf_worker_meet(worker);

    struct tutti_dev_needs needs = { .contexts = 1, .signals = blocks, .barriers = blocks };
    tutti_require(ncclGroupStart(), attempt);
    TUTTI_PERF_EACH_RANK (rank, worker)
        tutti_require(tutti_dev_comm_create(rank->comm, &needs, &rank->exchanger->exchange.comm), attempt);
    tutti_require(ncclGroupEnd(), attempt);
    tutti_perf_worker_meet(worker);
    worker->method =
        (struct tutti_perf_method){ ways[options->implementation].algorithm, find_protocol(worker), blocks };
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
    const struct tutti_perf_device *device = rank->exchanger;
    struct exchange exchange = device->exchange;
    exchange.element_bytes = tutti_type_bytes(call->type);
    exchange.share_bytes = call->count * exchange.element_bytes;
    /* Empty operands have no place. */
    exchange.offset =
        call->count ? (size_t)(rank->operands.recv.data - rank->buffers[TUTTI_PERF_RECV].data) : 0;
    exchange.send = call->count ? rank->operands.send.data : rank->buffers[TUTTI_PERF_SEND].data;
    if (rank->device >= 0) {
        tutti_perf_rank_select(rank);
        tutti_perf_rank_require(rank,
                                tutti_kit_kernel_launch(device->kernel, exchange.blocks, device->threads,
                                                        (void *[]){ &exchange }, rank->stream));
        return;
    }
    struct host_call *queued = tutti_allocate(1, sizeof *queued);
    *queued = (struct host_call){ exchange, worker->options->implementation };
    tutti_perf_rank_require(rank, tutti_kit_stream_call(rank->stream, run_on_host, queued));
}
