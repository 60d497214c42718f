/* A GPU rank's stream may be parked until its peers have queued their calls, and a parked stream can hold
 * up other CUDA work in its process. So workers meet between the calls and any other use of CUDA. */
#include "cli/perf/measure.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/args.h"
#include "cli/perf/device.h"
#include "cli/samples.h"
#include "kit/data.h"

enum { BLOCK_ALIGNMENT_BYTES = 16, ROTATION_ALIGNMENT_BYTES = 4096 };

struct trial {
    struct tutti_perf_worker *worker;
    const struct tutti_perf_options *options;
    struct tutti_kit_call call;
    size_t bytes;
    size_t rotation_bytes; /* where in the buffers the next call's operands start */
};

static void place_operands(struct trial *trial)
{
    size_t offset = trial->rotation_bytes + trial->options->unalign * tutti_type_bytes(trial->call.type);
    TUTTI_PERF_EACH_RANK (rank, trial->worker) {
        struct tutti_kit_buffer slices[TUTTI_PERF_BUFFERS] = { { 0 } };
        for (int i = 0; i < TUTTI_PERF_BUFFERS; i++)
            if (rank->buffers[i].data)
                slices[i] = tutti_kit_buffer_slice(rank->buffers[i], offset, trial->bytes);
        struct tutti_kit_operands space = { .send = slices[TUTTI_PERF_SEND],
                                            .recv = slices[TUTTI_PERF_RECV],
                                            .bias = slices[TUTTI_PERF_BIAS] };
        rank->operands = tutti_kit_call_operands(&trial->call, rank->rank, &space);
    }
}

static void rotate_operands(struct trial *trial)
{
    size_t room = trial->worker->ranks->buffers[0].bytes - trial->options->unalign * sizeof(uint64_t);
    trial->rotation_bytes += tutti_round_up(trial->bytes, ROTATION_ALIGNMENT_BYTES);
    if (trial->rotation_bytes + trial->bytes > room)
        trial->rotation_bytes = 0;
    place_operands(trial);
}

static void write_inputs(struct trial *trial)
{
    place_operands(trial);
    TUTTI_PERF_EACH_RANK (rank, trial->worker) {
        tutti_perf_rank_select(rank);
        tutti_perf_rank_require(rank, tutti_kit_operands_write(&trial->call, rank->rank, &rank->operands));
    }
    tutti_perf_worker_meet(trial->worker);
}

static void settle(const struct trial *trial)
{
    tutti_perf_worker_wait(trial->worker);
    tutti_perf_worker_meet(trial->worker);
}

/* ---- Issuing ---- */

static void issue_call(const struct trial *trial, const struct tutti_perf_rank *rank)
{
    if (trial->options->implementation) {
        tutti_perf_device_issue(trial->worker, rank, &trial->call);
        return;
    }
    ncclResult_t result =
        tutti_kit_call_issue(&trial->call, rank->rank, &rank->operands, rank->comm, rank->stream.handle);
    if (TUTTI_UNLIKELY(result != ncclSuccess))
        tutti_perf_rank_require(rank, result);
}

static void issue_group(struct trial *trial, int calls, bool rotate)
{
    bool grouped = !trial->options->implementation && (calls > 1 || trial->options->ranks_per_thread > 1);
    if (grouped)
        tutti_require(ncclGroupStart(), "start a group");
    for (int i = 0; i < calls; i++) {
        if (rotate)
            rotate_operands(trial);
        TUTTI_PERF_EACH_RANK (rank, trial->worker)
            issue_call(trial, rank);
    }
    if (grouped)
        tutti_require(ncclGroupEnd(), "run a group");
}

static void issue_iterations(struct trial *trial, int iterations)
{
    const struct tutti_perf_options *options = trial->options;
    bool singly =
        options->blocking == TUTTI_PERF_MEET_EACH_CALL || options->blocking == TUTTI_PERF_WAIT_EACH_CALL;
    long groups = (long)iterations * (singly ? options->grouped : 1);
    for (long i = 0; i < groups; i++) {
        issue_group(trial, singly ? 1 : options->grouped, options->rotate);
        if (options->blocking == TUTTI_PERF_WAIT_EACH_CALL)
            tutti_perf_worker_wait(trial->worker);
        else if (options->blocking != TUTTI_PERF_QUEUED)
            settle(trial);
    }
}

/* ---- Graphs. Without -G, a capture lets its calls run at once and there is nothing to launch. ---- */

static void capture_begin(const struct trial *trial)
{
    if (!trial->options->graph_launches)
        return;
    TUTTI_PERF_EACH_RANK (rank, trial->worker) {
        tutti_perf_rank_select(rank);
        tutti_perf_rank_require(rank, tutti_kit_capture_begin(rank->stream));
    }
}

static void capture_end(const struct trial *trial)
{
    if (!trial->options->graph_launches)
        return;
    TUTTI_PERF_EACH_RANK (rank, trial->worker) {
        tutti_perf_rank_select(rank);
        tutti_perf_rank_require(rank, tutti_kit_capture_end(rank->stream, &rank->graph));
    }
    tutti_perf_worker_meet(trial->worker);
}

static void launch_graphs(const struct trial *trial)
{
    TUTTI_PERF_EACH_RANK (rank, trial->worker) {
        if (!rank->graph)
            continue;
        tutti_perf_rank_select(rank);
        tutti_perf_rank_require(rank, tutti_kit_graph_launch(rank->graph, rank->stream));
    }
}

static void destroy_graphs(const struct trial *trial)
{
    TUTTI_PERF_EACH_RANK (rank, trial->worker) {
        if (rank->graph)
            tutti_perf_rank_require(rank, tutti_kit_graph_destroy(rank->graph));
        rank->graph = NULL;
    }
}

/* ---- Measuring, on this worker ---- */

static double microseconds_since(uint64_t start_ns)
{
    return (double)(tutti_now_ns() - start_ns) / TUTTI_US_NS;
}

static double time_call(struct trial *trial)
{
    const struct tutti_perf_options *options = trial->options;
    write_inputs(trial);
    issue_iterations(trial, options->warmups);
    settle(trial);
    if (options->graph_launches) {
        capture_begin(trial);
        issue_iterations(trial, options->iterations);
        capture_end(trial);
        launch_graphs(trial); /* the first launch uploads the graph */
        settle(trial);
    }

    uint64_t start_ns = tutti_now_ns();
    if (!options->graph_launches)
        issue_iterations(trial, options->iterations);
    for (int i = 0; i < options->graph_launches; i++)
        launch_graphs(trial);
    double issued_us = microseconds_since(start_ns);
    tutti_perf_worker_wait(trial->worker);
    double done_us = microseconds_since(start_ns);

    tutti_perf_worker_meet(trial->worker);
    destroy_graphs(trial);
    double calls = (double)options->iterations * options->grouped * fmax(options->graph_launches, 1);
    return (options->cpu_time ? issued_us : done_us) / calls;
}

/* A pass of its own, because waiting for each iteration takes away their overlap. */
static void time_each_iteration(struct trial *trial, double *figures)
{
    const struct tutti_perf_options *options = trial->options;
    double *all_us = tutti_allocate(options->iterations, sizeof *all_us);
    tutti_perf_worker_meet(trial->worker);
    for (int i = 0; i < options->iterations; i++) {
        uint64_t start_ns = tutti_now_ns();
        issue_iterations(trial, 1);
        tutti_perf_worker_wait(trial->worker);
        all_us[i] = microseconds_since(start_ns) / options->grouped;
    }
    tutti_perf_worker_meet(trial->worker);

    double *us = all_us + options->skipped;
    size_t count = options->iterations - options->skipped;
    tutti_samples_sort(us, count);
    figures[TUTTI_PERF_ITERATION_MIN] = us[0];
    figures[TUTTI_PERF_ITERATION_MAX] = us[count - 1];
    figures[TUTTI_PERF_ITERATION_P99] = us[tutti_divide_up(count * 99, 100) - 1];
    figures[TUTTI_PERF_ITERATION_CV] = 100 * tutti_samples_variation(us, count);
    free(all_us);
}

static size_t count_wrong(const struct trial *trial, const struct tutti_perf_rank *rank)
{
    struct tutti_kit_verdict verdict;
    tutti_perf_rank_select(rank);
    tutti_perf_rank_require(rank,
                            tutti_kit_result_check(&trial->call, rank->rank, &rank->operands, &verdict));
    if (verdict.wrong)
        fprintf(stderr, "%s: rank %d: %s: element %zu is %#" PRIx64 ", not %#" PRIx64 " (%zu wrong)\n",
                program_invocation_short_name, rank->rank, tutti_kit_call_describe(&trial->call).text,
                verdict.index, verdict.actual, verdict.expected, verdict.wrong);
    return verdict.wrong;
}

static double check_call(struct trial *trial)
{
    size_t wrong = 0;
    for (int i = 0; i < trial->options->checks; i++) {
        trial->call.seed++;
        write_inputs(trial);
        capture_begin(trial);
        issue_group(trial, 1, false);
        capture_end(trial);
        launch_graphs(trial);
        settle(trial);
        destroy_graphs(trial);
        TUTTI_PERF_EACH_RANK (rank, trial->worker)
            wrong += count_wrong(trial, rank);
    }
    return (double)wrong;
}

/* ---- Measuring, on all ---- */

/* Wrong values add up. Every other figure is combined as -a says. */
static void combine(const struct tutti_perf_worker *worker, double *figures)
{
    double(*all)[TUTTI_PERF_FIGURES] = tutti_allocate(worker->count, sizeof *all);
    tutti_perf_worker_share(worker, figures, all, sizeof *all);
    for (int figure = 0; figure < TUTTI_PERF_FIGURES; figure++) {
        double sum = 0, least = INFINITY, most = 0;
        for (int i = 0; i < worker->count; i++) {
            sum += all[i][figure];
            least = fmin(least, all[i][figure]);
            most = fmax(most, all[i][figure]);
        }
        const double choices[] = { [TUTTI_PERF_OF_RANK_0] = all[0][figure],
                                   [TUTTI_PERF_MEAN] = sum / worker->count,
                                   [TUTTI_PERF_LEAST] = least,
                                   [TUTTI_PERF_MOST] = most };
        figures[figure] = figure == TUTTI_PERF_WRONG ? sum : choices[worker->options->average];
    }
    free(all);
}

/* The blocks in the larger buffer of a rank, or of the root. */
static size_t block_count(struct tutti_kit_call call)
{
    call.count = 1;
    call.type = ncclInt8;
    struct tutti_kit_layout layout = tutti_kit_call_layout(&call, call.root);
    return tutti_max(layout.send_bytes, layout.recv_bytes);
}

/* The share of the buffer that must cross a rank's link. */
static double bus_factor(const struct tutti_kit_call *call)
{
    double others = (call->ranks - 1.0) / call->ranks;
    switch (call->collective) {
    case TUTTI_KIT_ALL_REDUCE:
    case TUTTI_KIT_ALL_REDUCE_BIAS:
        return 2 * others;
    case TUTTI_KIT_BROADCAST:
    case TUTTI_KIT_REDUCE:
    case TUTTI_KIT_SEND_RECV:
        return 1;
    default:
        return others;
    }
}

struct tutti_perf_row tutti_perf_measure(struct tutti_perf_worker *worker, struct tutti_kit_call call,
                                         size_t bytes)
{
    const struct tutti_perf_options *options = worker->options;
    size_t blocks = block_count(call), element_bytes = tutti_type_bytes(call.type);
    size_t block_bytes = tutti_round_down(bytes / blocks, blocks > 1 ? BLOCK_ALIGNMENT_BYTES : element_bytes);
    call.count = block_bytes / element_bytes;
    struct tutti_perf_row row = { .call = call, .bytes = block_bytes * blocks, .method = worker->method };
    for (int figure = 0; figure < TUTTI_PERF_FIGURES; figure++)
        row.figures[1][figure] = NAN;

    for (int in_place = 0; in_place < tutti_perf_placements(options); in_place++) {
        struct trial trial = { worker, options, call, row.bytes, 0 };
        trial.call.in_place = in_place && tutti_kit_collective_runs_in_place(call.collective);

        double *figures = row.figures[in_place];
        figures[TUTTI_PERF_TIME] = time_call(&trial);
        if (options->per_iteration)
            time_each_iteration(&trial, figures);
        figures[TUTTI_PERF_WRONG] =
            options->checks && trial.call.in_place == in_place ? check_call(&trial) : NAN;
        combine(worker, figures);
        figures[TUTTI_PERF_ALGBW] = (double)row.bytes / figures[TUTTI_PERF_TIME] / 1000;
        figures[TUTTI_PERF_BUSBW] = figures[TUTTI_PERF_ALGBW] * bus_factor(&call);
    }
    return row;
}
