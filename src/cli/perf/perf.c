/* tutti perf: starts the processes and threads, and walks through the sweep. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <tutti.h>

#include "cli/args.h"
#include "cli/commands.h"
#include "cli/launch.h"
#include "cli/perf/device.h"
#include "cli/perf/report.h"
#include "cli/variables.h"

struct thread {
    pthread_t handle;
    struct tutti_perf_worker *worker;
    const struct tutti_perf_ids *ids;
    struct tutti_perf_report *report; /* of the first worker of the job alone */
};

/* The values of a type, an operator or a root. A flag gives `chosen` of them from `first` on, and all of
 * those are measured. With no flag the level takes a sample of `open`, which starts at `first` and wraps. */
struct choice {
    int first, chosen, open;
};

static struct choice choice_of(int option, int count, int usual, bool used)
{
    if (!used)
        return (struct choice){ 0, 1, 1 };
    if (option == TUTTI_PERF_UNSET)
        return (struct choice){ usual, 1, count };
    return option == TUTTI_PERF_ALL ? (struct choice){ 0, count, 1 } : (struct choice){ option, 1, 1 };
}

/* Takes a digit off each of two numbers: one counts what flags chose, and the other what they left open. */
static int choice_take(struct choice choice, uint64_t *chosen, uint64_t *open)
{
    int step = (int)(*chosen % choice.chosen + *open % choice.open);
    *chosen /= choice.chosen;
    *open /= choice.open;
    return choice.open > 1 ? (choice.first + step) % choice.open : choice.first + step;
}

static void measure(const struct thread *thread, struct tutti_kit_call call, size_t bytes)
{
    struct tutti_perf_row row = tutti_perf_measure(thread->worker, call, bytes);
    if (thread->report)
        tutti_perf_report_row(thread->report, &row);
}

static void sweep_sizes(const struct thread *thread, struct tutti_kit_call call)
{
    const struct tutti_perf_options *options = thread->worker->options;
    for (int i = 0; i < options->sizes.count; i++)
        measure(thread, call, options->sizes.values[i]);
    if (options->sizes.count)
        return;
    for (size_t bytes = options->min_bytes; bytes <= options->max_bytes;) {
        measure(thread, call, bytes);
        if (options->step_factor == 1)
            bytes += options->step_bytes;
        else if (bytes == 0)
            bytes = 1;
        else if (__builtin_mul_overflow(bytes, options->step_factor, &bytes))
            return;
    }
}

static void sweep_calls(const struct thread *thread)
{
    const struct tutti_perf_options *options = thread->worker->options;
    enum tutti_kit_collective collective = options->collective;
    struct choice types = choice_of(options->type, ncclNumTypes, ncclFloat, true);
    struct choice ops =
        choice_of(options->op, TUTTI_NCCL_OP_COUNT, TUTTI_OP_SUM, tutti_kit_collective_reduces(collective));
    struct choice roots =
        choice_of(options->root, options->ranks, 0, tutti_kit_collective_has_root(collective));
    int machines[TUTTI_MAX_RANKS];
    tutti_require(tutti_comm_machines(thread->worker->ranks->comm, machines), "find the machines");

    uint64_t space = (uint64_t)types.open * ops.open * roots.open;
    uint64_t samples = tutti_kit_level_sample_count(&options->level, space);
    for (uint64_t i = 0; i < samples * types.chosen * ops.chosen * roots.chosen; i++) {
        uint64_t chosen = i / samples,
                 open = tutti_kit_level_sample_start(&options->level, space, i % samples);
        struct tutti_kit_call call = { collective, .ranks = options->ranks, .machines = machines };
        call.root = choice_take(roots, &chosen, &open);
        call.op = choice_take(ops, &chosen, &open);
        call.type = choice_take(types, &chosen, &open);
        sweep_sizes(thread, call);
    }
}

static void sweep(const struct thread *thread)
{
    const struct tutti_level_list *sizes = &thread->worker->options->level.block_sizes;
    if (!tutti_perf_sets_block_size(thread->worker->options)) {
        sweep_calls(thread);
        return;
    }
    for (int i = 0; i < sizes->count; i++) {
        tutti_perf_device_size_blocks(thread->worker, (int)sizes->values[i]);
        sweep_calls(thread);
    }
}

static void *work(void *argument)
{
    const struct thread *thread = argument;
    const struct tutti_perf_options *options = thread->worker->options;
    if (options->parallel_init)
        tutti_perf_workers_connect(thread->worker, 1, thread->ids);
    tutti_perf_worker_equip(thread->worker);
    tutti_perf_device_open(thread->worker);
    for (long cycle = 0; options->cycles == 0 || cycle < options->cycles; cycle++)
        sweep(thread);
    tutti_perf_device_close(thread->worker);
    tutti_perf_worker_destroy(thread->worker);
    return NULL;
}

/* The launcher's communicator has one rank for each process. It only hands round the ids of the real ones.
 * Returns this process's place in it. */
static int share_ids(ncclComm_t job, struct tutti_perf_ids *ids)
{
    const char *attempt = "join the job";
    int process = 0;
    tutti_require(ncclCommUserRank(job, &process), attempt);
    if (process == 0) {
        tutti_require(ncclCommGetUniqueId(job, &ids->control), attempt);
        tutti_require(ncclCommGetUniqueId(job, &ids->measured), attempt);
    }
    tutti_require(ncclBcast(ids, sizeof *ids, ncclChar, 0, job, NULL), attempt);
    tutti_require(ncclCommDestroy(job), attempt);
    return process;
}

static void check_rank_kind(const struct tutti_perf_options *options)
{
    if (tutti_perf_device_of(options, 0) >= 0)
        return;
    const char *reason = "needs GPU ranks, and these are host ranks; `tutti info` says why";
    if (tutti_kit_memory_needs_gpu(options->memory))
        tutti_die_of_usage("--memory %s %s", tutti_kit_name(&tutti_kit_memories, options->memory), reason);
    if (options->graph_launches)
        tutti_die_of_usage("-G %s", reason);
    const char *wanted = getenv("TUTTI_DEVICE");
    if (wanted && strcasecmp(wanted, "gpu") == 0)
        tutti_die_of_usage("TUTTI_DEVICE=gpu %s", reason);
}

static int run_process(const struct tutti_perf_options *options)
{
    struct tutti_perf_ids ids;
    struct tutti_perf_report report;
    int process = share_ids(options->job, &ids);
    check_rank_kind(options);
    if (process == 0)
        tutti_perf_report_begin(&report, options);

    struct tutti_perf_worker *workers = tutti_allocate(options->threads, sizeof *workers);
    struct thread *threads = tutti_allocate(options->threads, sizeof *threads);
    for (int i = 0; i < options->threads; i++) {
        tutti_perf_worker_init(&workers[i], options, process * options->threads + i);
        threads[i] = (struct thread){ .worker = &workers[i],
                                      .ids = &ids,
                                      .report = workers[i].index ? NULL : &report };
    }
    if (!options->parallel_init)
        tutti_perf_workers_connect(workers, options->threads, &ids);

    for (int i = 1; i < options->threads; i++) {
        int error = pthread_create(&threads[i].handle, NULL, work, &threads[i]);
        if (error)
            tutti_die("cannot start thread %d: %s", i, strerror(error));
    }
    work(&threads[0]);
    for (int i = 1; i < options->threads; i++)
        pthread_join(threads[i].handle, NULL);
    free(threads);
    free(workers);
    return process != 0 || tutti_perf_report_end(&report) ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Runs this same command line as each process of a job. */
static int launch_processes(const struct tutti_perf_options *options)
{
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        tutti_die("cannot find this program's own file: %s", strerror(errno));
    struct tutti_launch launch = {
        .program = program,
        .argv = options->argv,
        .ranks = options->processes,
        .pin = !options->no_pin,
        .grace_ns = TUTTI_LAUNCH_GRACE_NS,
    };
    return tutti_launch_run(&launch);
}

int tutti_perf_main(int argc, char **argv)
{
    struct tutti_perf_options options = tutti_perf_options_parse(argc, argv);
    /* A lone rank needs no more hardware queues than CUDA's default, and each one slows a process's start. */
    if (options.ranks == options.processes)
        tutti_variable_set("CUDA_DEVICE_MAX_CONNECTIONS", "8", false);
    if (options.processes > 1 && !options.job)
        return launch_processes(&options);

    tutti_launch_prepare_cuda();
    if (!options.job)
        tutti_perf_options_join(&options);
    return run_process(&options);
}
