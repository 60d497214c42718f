/* options.h: the command line of `tutti perf`, which is that of nccl-tests and rccl-tests. */
#ifndef TUTTI_CLI_PERF_OPTIONS_H
#define TUTTI_CLI_PERF_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

#include "kit/level.h"
#include "kit/names.h"

enum { TUTTI_PERF_ALL = -1, TUTTI_PERF_UNSET = -2 };
enum tutti_perf_format { TUTTI_PERF_TABLE, TUTTI_PERF_CSV, TUTTI_PERF_JSON };
enum { TUTTI_PERF_OF_RANK_0, TUTTI_PERF_MEAN, TUTTI_PERF_LEAST, TUTTI_PERF_MOST };
enum { TUTTI_PERF_UNREGISTERED, TUTTI_PERF_REGISTERED, TUTTI_PERF_WINDOWS };
enum { TUTTI_PERF_QUEUED, TUTTI_PERF_MEET_EACH_CALL, TUTTI_PERF_WAIT_EACH_CALL, TUTTI_PERF_MEET_EACH_GROUP };

/* The table in options.c says what each means. */
struct tutti_perf_options {
    char **argv;
    enum tutti_kit_collective collective;
    ncclComm_t job; /* of the processes, once this one has joined it */
    int ranks, processes, threads, ranks_per_thread, no_pin;
    size_t min_bytes, max_bytes, step_bytes;
    int step_factor;
    struct tutti_level level;
    struct tutti_level_list sizes; /* none if -b, -e, -i or -f gives them */
    int type, op, root;            /* or TUTTI_PERF_ALL, or TUTTI_PERF_UNSET */
    int memory, registration, unalign, rotate;
    int implementation, blocks; /* 0 for the library's, and for the default */
    int block_threads;          /* if given, the level's only block size */
    int iterations, grouped, warmups, cycles, checks;
    int blocking, null_stream, graph_launches, parallel_init, cta_policy, timeout_s;
    int average, cpu_time, timestamps, method_report, memory_report, per_iteration, skipped;
    int format;
    const char *report_path;
    int first_device;
    double least_busbw;
};

/* How many buffers a rank has: to send, to receive and perhaps a bias. */
static inline int tutti_perf_buffer_count(const struct tutti_perf_options *options)
{
    return 2 + (options->collective == TUTTI_KIT_ALL_REDUCE_BIAS);
}

/* The collective that this program is named after, as in all_reduce_perf, or -1. */
int tutti_perf_alias(void);

/* Dies of anything that is wrong or not supported, and exits after --help. */
struct tutti_perf_options tutti_perf_options_parse(int argc, char **argv);
/* Parsing has done this already under a launcher. */
void tutti_perf_options_join(struct tutti_perf_options *options);

#endif
