#include "cli/perf/worker.h"

#include <stdlib.h>
#include <tutti.h>

#include "cli/args.h"

/* What -E adds to a buffer: more than a cache holds. */
#define ROTATION_BYTES (256 * TUTTI_MIB)

int tutti_perf_device_of(const struct tutti_perf_options *options, int rank)
{
    int gpus = tutti_kit_gpu_count();
    if (gpus == 0)
        return -1;
    if (options->first_device == TUTTI_PERF_UNSET)
        return rank % gpus;
    if (options->first_device >= gpus)
        tutti_die_of_usage("NCCL_TESTS_DEVICE=%d is not one of the %d GPUs", options->first_device, gpus);
    return (options->first_device + rank % (options->ranks / options->processes)) % gpus;
}

void tutti_perf_rank_require(const struct tutti_perf_rank *rank, ncclResult_t result)
{
    if (result != ncclSuccess)
        tutti_die("rank %d: %s", rank->rank, tutti_kit_error());
}

void tutti_perf_rank_select(const struct tutti_perf_rank *rank)
{
    if (rank->device >= 0)
        tutti_perf_rank_require(rank, tutti_kit_gpu_select(rank->device));
}

void tutti_perf_worker_init(struct tutti_perf_worker *worker, const struct tutti_perf_options *options,
                            int index)
{
    int count = options->ranks_per_thread;
    struct tutti_perf_rank *ranks = tutti_allocate(count, sizeof *ranks);
    for (int i = 0; i < count; i++) {
        ranks[i].rank = index * count + i;
        ranks[i].device = tutti_perf_device_of(options, ranks[i].rank);
    }
    *worker = (struct tutti_perf_worker){ options, index, options->ranks / count, .ranks = ranks,
                                          .ranks_end = ranks + count };
}

static void choose_kind(tutti_rank_kind kind)
{
    tutti_require(tutti_rank_kind_set(kind), "choose the kind of rank");
}

static tutti_rank_kind kind_of(const struct tutti_perf_worker *worker)
{
    return worker->ranks->device >= 0 ? TUTTI_RANK_GPU : TUTTI_RANK_HOST;
}

void tutti_perf_workers_connect(struct tutti_perf_worker *workers, int count,
                                const struct tutti_perf_ids *ids)
{
    const char *attempt = "create a communicator";
    choose_kind(TUTTI_RANK_HOST);
    tutti_require(ncclGroupStart(), attempt);
    for (struct tutti_perf_worker *worker = workers; worker < workers + count; worker++)
        tutti_require(ncclCommInitRank(&worker->control, worker->count, ids->control, worker->index),
                      attempt);
    tutti_require(ncclGroupEnd(), attempt);

    const struct tutti_perf_options *options = workers->options;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.CTAPolicy = options->cta_policy;
    choose_kind(kind_of(workers));
    tutti_require(ncclGroupStart(), attempt);
    for (struct tutti_perf_worker *worker = workers; worker < workers + count; worker++) {
        TUTTI_PERF_EACH_RANK (rank, worker) {
            tutti_perf_rank_select(rank);
            tutti_require(
                ncclCommInitRankConfig(&rank->comm, options->ranks, ids->measured, rank->rank, &config),
                attempt);
        }
    }
    tutti_require(ncclGroupEnd(), attempt);
}

static void equip_rank(struct tutti_perf_rank *rank, const struct tutti_perf_options *options)
{
    bool gpu = rank->device >= 0;
    tutti_perf_rank_select(rank);
    rank->stream.gpu = gpu;
    /* A group cannot interleave the functions of -D, so the ranks of one thread run them on host streams. */
    bool needs_stream = gpu || (options->implementation && options->ranks_per_thread > 1);
    if (options->null_stream == TUTTI_PERF_UNSET ? needs_stream : !options->null_stream)
        tutti_perf_rank_require(rank, tutti_kit_stream_create(&rank->stream, gpu));

    size_t bytes = tutti_max(options->max_bytes, sizeof(uint64_t)) + options->unalign * sizeof(uint64_t) +
                   (options->rotate ? ROTATION_BYTES : 0);
    for (int i = 0; i < tutti_perf_buffer_count(options); i++) {
        struct tutti_kit_buffer *buffer = &rank->buffers[i];
        tutti_perf_rank_require(rank, tutti_kit_buffer_create(buffer, options->memory, bytes, gpu));
        tutti_perf_rank_require(rank, tutti_kit_buffer_fill(*buffer, 0));
        if (options->registration == TUTTI_PERF_REGISTERED)
            tutti_require(ncclCommRegister(rank->comm, buffer->data, bytes, &rank->registrations[i]),
                          "register a buffer");
    }
}

static void register_windows(const struct tutti_perf_worker *worker)
{
    const char *attempt = "register a window";
    tutti_perf_worker_meet(worker);
    tutti_require(ncclGroupStart(), attempt);
    TUTTI_PERF_EACH_RANK (rank, worker) {
        for (int i = 0; i < TUTTI_PERF_BUFFERS && rank->buffers[i].data; i++)
            tutti_require(ncclCommWindowRegister(rank->comm, rank->buffers[i].data, rank->buffers[i].bytes,
                                                 &rank->windows[i], NCCL_WIN_COLL_SYMMETRIC),
                          attempt);
    }
    tutti_require(ncclGroupEnd(), attempt);
    tutti_perf_worker_meet(worker);
}

void tutti_perf_worker_equip(struct tutti_perf_worker *worker)
{
    choose_kind(kind_of(worker));
    TUTTI_PERF_EACH_RANK (rank, worker)
        equip_rank(rank, worker->options);
    if (worker->options->registration == TUTTI_PERF_WINDOWS)
        register_windows(worker);
}

void tutti_perf_worker_destroy(struct tutti_perf_worker *worker)
{
    tutti_perf_worker_meet(worker);
    TUTTI_PERF_EACH_RANK (rank, worker) {
        tutti_perf_rank_select(rank);
        for (int i = 0; i < TUTTI_PERF_BUFFERS; i++) {
            if (rank->registrations[i])
                tutti_require(ncclCommDeregister(rank->comm, rank->registrations[i]), "deregister a buffer");
            if (rank->windows[i])
                tutti_require(ncclCommWindowDeregister(rank->comm, rank->windows[i]), "deregister a window");
        }
        tutti_require(ncclCommDestroy(rank->comm), "destroy the communicator");
    }
    /* Peers have now closed their mappings of our buffers. */
    tutti_perf_worker_meet(worker);
    TUTTI_PERF_EACH_RANK (rank, worker) {
        tutti_perf_rank_select(rank);
        for (int i = 0; i < TUTTI_PERF_BUFFERS; i++)
            tutti_perf_rank_require(rank, tutti_kit_buffer_destroy(&rank->buffers[i]));
        tutti_perf_rank_require(rank, tutti_kit_stream_destroy(rank->stream));
    }
    tutti_require(ncclCommDestroy(worker->control), "destroy the communicator");
    free(worker->ranks);
}

void tutti_perf_worker_wait(const struct tutti_perf_worker *worker)
{
    TUTTI_PERF_EACH_RANK (rank, worker) {
        tutti_perf_rank_select(rank);
        tutti_perf_rank_require(rank, tutti_kit_stream_synchronize(rank->stream));
        ncclResult_t state;
        tutti_require(ncclCommGetAsyncError(rank->comm, &state), "query the communicator");
        tutti_perf_rank_require(rank, tutti_kit_relay(state));
    }
}

void tutti_perf_worker_meet(const struct tutti_perf_worker *worker)
{
    char token = 0;
    tutti_require(ncclAllReduce(&token, &token, 1, ncclChar, ncclMax, worker->control, NULL),
                  "meet the other ranks");
}

void tutti_perf_worker_share(const struct tutti_perf_worker *worker, const void *mine, void *all,
                             size_t bytes)
{
    tutti_require(ncclAllGather(mine, all, bytes, ncclChar, worker->control, NULL), "collect the results");
}
