/* Times cells on ranks that share GPU 0, each beside a copy of as many bytes, and prints CSV.
 * It calls only the NCCL API, so with NVIDIA's library preloaded it times that instead. */
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <tutti.h>
#include <unistd.h>

#include "cli/args.h"
#include "cli/samples.h"
#include "gpu_cells.h"
#include "kit/data.h"
#include "kit/stream.h"

static const char usage[] = "usage: gpu_timer processes|one|with-host RANKS SECONDS CELLS\n"
                            "`with-host` is as `processes`, but the last is a host rank.";

enum layout { PROCESSES, ONE_PROCESS, WITH_HOST_RANK, LAYOUTS };
enum { MOST_RANKS = 64, ROUNDS = 5, FEWEST_TURNS = 4, MOST_TURNS = 256, SLACK_BYTES = 64 };
static const int calls_in_turn[GPU_MANNERS] = { 1, 100, 10, 1, 1 };

/* Stands for the program's own work between two calls. */
static const char idle_kernel[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                                  ".visible .entry idle() { ret; }\n";

struct meeting {
    pthread_barrier_t barrier;
    ncclUniqueId id;
    uint64_t now_ns;
};

struct rank {
    ncclComm_t comm;
    struct tutti_kit_stream stream;
    struct tutti_kit_operands space, operands;
};

/* One process's ranks. */
static struct {
    enum layout layout;
    double round_ns;
    struct meeting *meeting;
    int first, count;
    struct rank ranks[MOST_RANKS];
    CUfunction idle;
    CUevent bridge;
    CUstream computing;
    struct tutti_kit_graph *graph;
    struct tutti_kit_buffer copied, pinned; /* only rank 0's process makes copies */
} here;

static void require(ncclResult_t result)
{
    if (result != ncclSuccess)
        tutti_die("rank %d: %s", here.first, tutti_kit_error());
}

static void require_cuda(CUresult result)
{
    if (result != CUDA_SUCCESS)
        tutti_die("rank %d: CUDA error %d", here.first, (int)result);
}

/* Waits until every rank's stream is idle, and gives all the same time. */
static uint64_t settle(void)
{
    for (int i = 0; i < here.count; i++)
        require(tutti_kit_stream_synchronize(here.ranks[i].stream));
    if (pthread_barrier_wait(&here.meeting->barrier))
        here.meeting->now_ns = tutti_now_ns();
    pthread_barrier_wait(&here.meeting->barrier);
    return here.meeting->now_ns;
}

/* ---- Turns ---- */

typedef void turn_function(const struct gpu_cell *cell);

/* Each call of a group has buffers of its own, this far apart. */
static size_t stride_bytes(const struct gpu_cell *cell)
{
    return tutti_round_up(cell->bytes + SLACK_BYTES, TUTTI_KIB);
}

static int calls_in_group(const struct gpu_cell *cell)
{
    return cell->manner == GPU_GROUPED ? calls_in_turn[GPU_GROUPED] : 1;
}

static size_t space_bytes(const struct gpu_cell *cell)
{
    return stride_bytes(cell) * (size_t)calls_in_group(cell);
}

static struct tutti_kit_operands operands_of(const struct gpu_cell *cell, int index, int call)
{
    struct tutti_kit_operands operands = here.ranks[index].operands;
    struct tutti_kit_buffer *buffers[] = { &operands.send, &operands.recv, &operands.bias };
    for (size_t i = 0; i < TUTTI_COUNT_OF(buffers); i++)
        if (buffers[i]->data)
            buffers[i]->data += (size_t)call * stride_bytes(cell);
    return operands;
}

static void issue_group(const struct gpu_cell *cell)
{
    tutti_require(ncclGroupStart(), "start a group");
    for (int i = 0; i < calls_in_group(cell) * here.count; i++) {
        int index = i % here.count;
        const struct rank *rank = &here.ranks[index];
        struct tutti_kit_operands operands = operands_of(cell, index, i / here.count);
        require(tutti_kit_call_issue(&cell->call, here.first + index, &operands, rank->comm,
                                     rank->stream.handle));
    }
    tutti_require(ncclGroupEnd(), "run a group");
}

static void follow(CUstream later, CUstream earlier)
{
    require_cuda(cuEventRecord(here.bridge, earlier));
    require_cuda(cuStreamWaitEvent(later, here.bridge, 0));
}

/* One graph has a branch for each of this process's ranks. */
static void capture(const struct gpu_cell *cell)
{
    require(tutti_kit_capture_begin(here.ranks->stream));
    for (int i = 1; i < here.count; i++)
        follow(here.ranks[i].stream.handle, here.ranks->stream.handle);
    for (int call = 0; call < calls_in_turn[GPU_REPLAYED]; call++)
        issue_group(cell);
    for (int i = 1; i < here.count; i++)
        follow(here.ranks->stream.handle, here.ranks[i].stream.handle);
    require(tutti_kit_capture_end(here.ranks->stream, &here.graph));
}

static void compute(CUstream stream)
{
    require_cuda(cuLaunchKernel(here.idle, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
}

static void awaited_turn(const struct gpu_cell *cell)
{
    compute(here.computing);
    for (int i = 0; i < here.count; i++)
        follow(here.ranks[i].stream.handle, here.computing);
    issue_group(cell);
    for (int i = 0; i < here.count; i++)
        follow(here.computing, here.ranks[i].stream.handle);
}

static void call_turn(const struct gpu_cell *cell)
{
    for (int i = 0; i < here.count && cell->manner == GPU_INTERLEAVED; i++)
        compute(here.ranks[i].stream.handle);
    if (here.graph)
        require(tutti_kit_graph_launch(here.graph, here.ranks->stream));
    else
        (cell->manner == GPU_AWAITED ? awaited_turn : issue_group)(cell);
}

static bool crosses_the_bus(const struct gpu_cell *cell)
{
    const char *path = getenv("TUTTI_GPU_PATH");
    return here.layout == WITH_HOST_RANK || (path && strcmp(path, "staged") == 0) ||
           cell->last_memory == TUTTI_KIT_MALLOC || cell->last_memory == TUTTI_KIT_PINNED;
}

/* Copies as much as the call reads and writes or, if the last rank's memory is the host's, that rank's share.
 */
static void copy_turn(const struct gpu_cell *cell)
{
    if (here.first != 0)
        return;
    size_t bytes = 0;
    for (int rank = 0; rank < cell->call.ranks; rank++)
        bytes += gpu_cell_moved_bytes(cell, rank);
    bytes = crosses_the_bus(cell) ? gpu_cell_bus_bytes(cell) : bytes / 2;
    char *from = crosses_the_bus(cell) ? here.pinned.data : here.copied.data + here.copied.bytes / 2;
    require_cuda(
        cuMemcpyAsync((CUdeviceptr)here.copied.data, (CUdeviceptr)from, bytes, here.ranks->stream.handle));
}

/* ---- Timing ---- */

static double time_turns_ns(turn_function *turn, const struct gpu_cell *cell, size_t turns)
{
    uint64_t start_ns = settle();
    for (size_t done = 0; done < turns; done++)
        turn(cell);
    return (double)(settle() - start_ns) / (double)turns;
}

static double median_turn_us(turn_function *turn, const struct gpu_cell *cell)
{
    size_t fitting = (size_t)(here.round_ns / time_turns_ns(turn, cell, FEWEST_TURNS));
    double rounds_ns[ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        rounds_ns[round] = time_turns_ns(turn, cell, tutti_min(tutti_max(fitting, FEWEST_TURNS), MOST_TURNS));
    return tutti_samples_median(rounds_ns, ROUNDS) / TUTTI_US_NS;
}

/* Of a group, every eleventh call is checked, from the first to the last. */
static void check(const struct gpu_cell *cell)
{
    const struct tutti_kit_call *call = &cell->call;
    for (int i = 0; i < here.count; i++)
        for (int number = 0; number < calls_in_group(cell); number += 11) {
            struct tutti_kit_operands operands = operands_of(cell, i, number);
            require(tutti_kit_operands_write(call, here.first + i, &operands));
        }
    call_turn(cell);
    settle();
    /* Another library rounds in its own way. */
    if (getenv("LD_PRELOAD") && tutti_kit_collective_reduces(call->collective))
        return;
    for (int i = 0; i < here.count; i++)
        for (int number = 0; number < calls_in_group(cell); number += 11) {
            struct tutti_kit_operands operands = operands_of(cell, i, number);
            struct tutti_kit_verdict verdict;
            require(tutti_kit_result_check(call, here.first + i, &operands, &verdict));
            if (verdict.wrong)
                tutti_die("%s left %zu wrong values on rank %d", cell->line, verdict.wrong, here.first + i);
        }
}

/* ---- Memory ---- */

static void create_space(struct tutti_kit_operands *space, enum tutti_kit_memory memory, size_t bytes,
                         bool on_gpu)
{
    require(tutti_kit_buffer_create(&space->send, memory, bytes, on_gpu));
    require(tutti_kit_buffer_create(&space->recv, memory, bytes, on_gpu));
    require(tutti_kit_buffer_create(&space->bias, memory, bytes, on_gpu));
}

static void destroy_space(struct tutti_kit_operands *space)
{
    require(tutti_kit_buffer_destroy(&space->send));
    require(tutti_kit_buffer_destroy(&space->recv));
    require(tutti_kit_buffer_destroy(&space->bias));
}

static void place_operands(const struct gpu_cell *cell, int index, struct tutti_kit_operands space)
{
    size_t skew_bytes = cell->is_unaligned ? tutti_type_bytes(cell->call.type) : 0;
    space.send.data += skew_bytes;
    space.recv.data += 3 * skew_bytes;
    here.ranks[index].operands = tutti_kit_call_operands(&cell->call, here.first + index, &space);
}

/* ---- The run ---- */

static void measure(const struct gpu_cell *cell)
{
    struct tutti_kit_operands other_space = { 0 };
    for (int i = 0; i < here.count; i++) {
        bool differs = here.first + i == cell->call.ranks - 1 && cell->last_memory != TUTTI_KIT_DEVICE;
        if (differs)
            create_space(&other_space, cell->last_memory, space_bytes(cell), here.ranks[i].stream.gpu);
        place_operands(cell, i, differs ? other_space : here.ranks[i].space);
    }
    if (cell->manner == GPU_REPLAYED) {
        issue_group(cell); /* a library may have to connect first */
        settle();
        capture(cell);
    }
    check(cell);
    double call_us = median_turn_us(call_turn, cell) / calls_in_turn[cell->manner];
    double copy_us = median_turn_us(copy_turn, cell);
    if (here.first == 0)
        printf("%s,%.3f,%.3f\n", cell->line, call_us, copy_us);
    if (here.graph)
        require(tutti_kit_graph_destroy(here.graph));
    here.graph = NULL;
    destroy_space(&other_space);
}

static void join(int ranks)
{
    require(tutti_kit_gpu_select(0));
    if (here.first == 0)
        tutti_require(ncclGetUniqueId(&here.meeting->id), "make an id");
    pthread_barrier_wait(&here.meeting->barrier);
    bool on_gpu = here.layout != WITH_HOST_RANK || here.first < ranks - 1;
    if (!on_gpu)
        tutti_require(tutti_rank_kind_set(TUTTI_RANK_HOST), "ask for a host rank");
    tutti_require(ncclGroupStart(), "start a group");
    for (int i = 0; i < here.count; i++) {
        tutti_require(ncclCommInitRank(&here.ranks[i].comm, ranks, here.meeting->id, here.first + i), "join");
        require(tutti_kit_stream_create(&here.ranks[i].stream, on_gpu));
    }
    tutti_require(ncclGroupEnd(), "create the communicator");
}

static void equip(const struct gpu_cell *cells, size_t count, int ranks)
{
    size_t most_bytes = TUTTI_KIB, bus_bytes = TUTTI_KIB;
    for (const struct gpu_cell *cell = cells; cell < cells + count; cell++) {
        most_bytes = tutti_max(most_bytes, space_bytes(cell));
        bus_bytes = tutti_max(bus_bytes, crosses_the_bus(cell) ? gpu_cell_bus_bytes(cell) : 0);
    }
    for (struct rank *rank = here.ranks; rank < here.ranks + here.count; rank++)
        create_space(&rank->space, rank->stream.gpu ? TUTTI_KIT_MEM_ALLOC : TUTTI_KIT_MALLOC, most_bytes,
                     rank->stream.gpu);
    if (here.first == 0) {
        require(
            tutti_kit_buffer_create(&here.copied, TUTTI_KIT_DEVICE, 3 * most_bytes * (size_t)ranks, true));
        require(tutti_kit_buffer_create(&here.pinned, TUTTI_KIT_PINNED, bus_bytes, true));
    }
    CUmodule module;
    require_cuda(cuModuleLoadData(&module, idle_kernel));
    require_cuda(cuModuleGetFunction(&here.idle, module, "idle"));
    require_cuda(cuEventCreate(&here.bridge, CU_EVENT_DISABLE_TIMING));
    require_cuda(cuStreamCreate(&here.computing, CU_STREAM_NON_BLOCKING));
}

/* Returns the caller's index. The parent stays behind, and ends the rest as soon as one fails. */
static int fork_workers(int count)
{
    pthread_barrierattr_t attributes;
    here.meeting =
        mmap(NULL, sizeof *here.meeting, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&here.meeting->barrier, &attributes, (unsigned)count);
    for (int index = 0; index < count; index++) {
        pid_t child = fork();
        if (child < 0)
            tutti_die("could not start process %d", index);
        if (child == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            return index;
        }
    }
    for (int status; wait(&status) > 0;)
        if (status != 0)
            exit(1);
    exit(0);
}

int main(int argc, char **argv)
{
    static const char *const layouts[LAYOUTS] = { "processes", "one", "with-host" };
    if (argc != 5)
        tutti_die_of_usage("%s", usage);
    here.layout = tutti_args_choice("the layout", argv[1], layouts, LAYOUTS);
    int ranks = (int)tutti_args_integer("RANKS", argv[2], 2, MOST_RANKS);
    here.round_ns = tutti_args_number("SECONDS", argv[3], 0, 3600) * 1e9 / 2 / ROUNDS;
    Dl_info library;
    dladdr(dlsym(RTLD_DEFAULT, "ncclAllReduce"), &library);
    if (getenv("LD_PRELOAD") && strstr(library.dli_fname, "libtutti"))
        tutti_die("LD_PRELOAD has not replaced Tutti");
    size_t count;
    struct gpu_cell *cells = gpu_cells_read(argv[4], ranks, &count);

    setlinebuf(stdout);
    here.count = here.layout == ONE_PROCESS ? ranks : 1;
    here.first = fork_workers(ranks / here.count);
    join(ranks);
    equip(cells, count, ranks);
    for (size_t i = 0; i < count; i++)
        measure(&cells[i]);
    free(cells);
    settle();
    for (int i = 0; i < here.count; i++)
        tutti_require(ncclCommDestroy(here.ranks[i].comm), "destroy the communicator");
    return 0;
}
