/* Times MPI's collectives on device memory: through the layer, and staged by hand around the MPI underneath,
 * as a program must if that is not CUDA-aware. Run it with the layer preloaded. */
#include <cuda_runtime_api.h>
#include <mpi.h>
#include <stdio.h>

#include "cli/args.h"
#include "cli/samples.h"

enum operation { ALLREDUCE, BROADCAST, ALLTOALL, OPERATIONS };
enum way { BLOCKING, NON_BLOCKING, BY_HAND, WAYS };
enum { ROUNDS = 7 };
#define MOST_BYTES (256 * TUTTI_MIB)

static int rank, ranks;
static float *device[2], *pinned[2]; /* to send and to receive */

static void require(cudaError_t error)
{
    if (error)
        tutti_die("%s", cudaGetErrorString(error));
}

#define CALL(name, non_blocking_name, ...)     \
    (way == BY_HAND ? PMPI_##name(__VA_ARGS__) \
     : way == BLOCKING                         \
         ? MPI_##name(__VA_ARGS__)             \
         : MPI_##non_blocking_name(__VA_ARGS__, &request) || MPI_Wait(&request, MPI_STATUS_IGNORE))

static void call(enum operation operation, enum way way, size_t bytes)
{
    float **buffers = way == BY_HAND ? pinned : device;
    int count = (int)(bytes / sizeof(float));
    MPI_Request request;
    if (way == BY_HAND && (operation != BROADCAST || rank == 0))
        require(cudaMemcpy(pinned[0], device[0], bytes, cudaMemcpyDefault));
    if (operation == ALLREDUCE)
        (void)CALL(Allreduce, Iallreduce, buffers[0], buffers[1], count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    else if (operation == BROADCAST)
        (void)CALL(Bcast, Ibcast, buffers[rank != 0], count, MPI_FLOAT, 0, MPI_COMM_WORLD);
    else
        (void)CALL(Alltoall, Ialltoall, buffers[0], count / ranks, MPI_FLOAT, buffers[1], count / ranks,
                   MPI_FLOAT, MPI_COMM_WORLD);
    if (way == BY_HAND && (operation != BROADCAST || rank != 0))
        require(cudaMemcpy(device[1], pinned[1], bytes, cudaMemcpyDefault));
}

/* With `computes`, each rank uses the GPU between calls, so that it has to change hands. */
static double time_us(enum operation operation, enum way way, size_t bytes, bool computes)
{
    int calls = (int)tutti_min(20, tutti_divide_up(16 * TUTTI_MIB, bytes));
    PMPI_Barrier(MPI_COMM_WORLD);
    uint64_t started_ns = tutti_now_ns();
    for (int i = 0; i < calls; i++) {
        if (computes)
            require(cudaMemset(device[0], 0, bytes)), require(cudaDeviceSynchronize());
        call(operation, way, bytes);
    }
    PMPI_Barrier(MPI_COMM_WORLD);
    return (double)(tutti_now_ns() - started_ns) / 1e3 / calls;
}

static void print_cell(enum operation operation, size_t bytes, bool computes)
{
    double samples[WAYS][ROUNDS], medians[WAYS];
    int rounds = bytes > 16 * TUTTI_MIB ? 3 : ROUNDS;
    call(operation, BLOCKING, bytes);
    for (int round = 0; round < rounds; round++)
        for (enum way way = 0; way < WAYS; way++)
            samples[way][round] = time_us(operation, way, bytes, computes);
    for (enum way way = 0; way < WAYS; way++)
        medians[way] = tutti_samples_median(samples[way], rounds);
    if (rank == 0)
        printf(" **%.1f** (%.0f / %.0f / %.0f) |", medians[BY_HAND] / medians[BLOCKING], medians[BLOCKING],
               medians[NON_BLOCKING], medians[BY_HAND]);
}

int main(int argc, char **argv)
{
    static const char *const names[] = { "allreduce", "broadcast", "alltoall" };
    int gpus;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(cudaGetDeviceCount(&gpus));
    require(cudaSetDevice(rank % gpus));
    for (int i = 0; i < 2; i++) {
        require(cudaMalloc((void **)&device[i], MOST_BYTES));
        require(cudaMemset(device[i], 0, MOST_BYTES));
        require(cudaMallocHost((void **)&pinned[i], MOST_BYTES));
    }
    if (rank == 0)
        printf("%d ranks: by hand over blocking (blocking / non-blocking / by hand, in us)\n"
               "| | 1 KiB | 64 KiB | 1 MiB | 16 MiB | 256 MiB |\n|---|---|---|---|---|---|\n",
               ranks);
    for (int row = 0; row < OPERATIONS + 1; row++) {
        if (rank == 0)
            printf("| %s%s |", names[row % OPERATIONS], row == OPERATIONS ? ", with work between" : "");
        for (size_t bytes = TUTTI_KIB; bytes <= MOST_BYTES; bytes *= bytes == TUTTI_KIB ? 64 : 16)
            print_cell((enum operation)(row % OPERATIONS), bytes, row == OPERATIONS);
        if (rank == 0)
            putchar('\n');
    }
    return MPI_Finalize();
}
