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

struct thread {
    pthread_t handle;
    struct tutti_perf_worker *worker;
    const struct tutti_perf_ids *ids;
    struct tutti_perf_report *report; /* of the first worker of the job alone */
};

/* The values that an option selects, out of `count`. Only the first if the collective has no use for it. */
struct range {
    int first, end;
};

static struct range range_of(int option, int count, bool used)
{
    if (!used)
        return (struct range){ 0, 1 };
    return option == TUTTI_PERF_ALL ? (struct range){ 0, count } : (struct range){ option, option + 1 };
}

static void sweep_sizes(const struct thread *thread, struct tutti_kit_call call)
{
    const struct tutti_perf_options *options = thread->worker->options;
    for (size_t bytes = options->min_bytes; bytes <= options->max_bytes;) {
        struct tutti_perf_row row = tutti_perf_measure(thread->worker, call, bytes);
        if (thread->report)
            tutti_perf_report_row(thread->report, &row);

        if (options->step_factor == 1)
            bytes += options->step_bytes;
        else if (bytes == 0)
            bytes = 1;
        else if (__builtin_mul_overflow(bytes, options->step_factor, &bytes))
            return;
    }
}

static void sweep(const struct thread *thread)
{
    const struct tutti_perf_options *options = thread->worker->options;
    enum tutti_kit_collective collective = options->collective;
    struct range types = range_of(options->type, ncclNumTypes, true);
    struct range ops = range_of(options->op, TUTTI_NCCL_OP_COUNT, tutti_kit_collective_reduces(collective));
    struct range roots = range_of(options->root, options->ranks, tutti_kit_collective_has_root(collective));
    int machines[TUTTI_MAX_RANKS];
    tutti_require(tutti_comm_machines(thread->worker->ranks->comm, machines), "find the machines");
    for (int type = types.first; type < types.end; type++)
        for (int op = ops.first; op < ops.end; op++)
            for (int root = roots.first; root < roots.end; root++)
                sweep_sizes(thread, (struct tutti_kit_call){ collective, type, op, .ranks = options->ranks,
                                                             .machines = machines, .root = root });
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
    if (options.processes > 1 && !options.job)
        return launch_processes(&options);

    tutti_launch_prepare_cuda();
    if (!options.job)
        tutti_perf_options_join(&options);
    return run_process(&options);
}
