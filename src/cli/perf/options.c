#include "cli/perf/options.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti.h>

#include "cli/args.h"
#include "cli/variables.h"

enum kind { INTEGER, BYTES, SWITCH, TYPE, OP, ROOT, MEMORY, FORMAT, PATH, JSON_PATH, ABSENT, HELP };
enum { RANKS = CHAR_MAX + 1, NO_PIN, BLOCK_THREADS, LETTERS };
#define MANY 1000000000

struct flag {
    int letter;
    const char *name;
    enum kind kind;
    size_t offset;
    int least, most;
    const char *initial;
    const char *help; /* for an ABSENT flag, what Tutti lacks: only 0 is accepted */
};

#define AT(field) offsetof(struct tutti_perf_options, field)
/* clang-format off */
static const struct flag flags[] = {
    { RANKS, "ranks", INTEGER, AT(ranks), 1, TUTTI_MAX_RANKS, NULL,
      "ranks in all; as many processes are started as that takes" },
    { 't', "nthreads", INTEGER, AT(threads), 1, TUTTI_MAX_RANKS, "1", "threads in a process" },
    { 'g', "ngpus", INTEGER, AT(ranks_per_thread), 1, TUTTI_MAX_RANKS, "1", "ranks that a thread drives" },
    { NO_PIN, "no-pin", SWITCH, AT(no_pin), 0, 0, NULL, "don't pin the processes to cores" },
    { 'b', "minbytes", BYTES, AT(min_bytes), 0, 0, "32M", "first size" },
    { 'e', "maxbytes", BYTES, AT(max_bytes), 0, 0, "32M", "last size" },
    { 'i', "stepbytes", BYTES, AT(step_bytes), 0, 0, "1M", "added between sizes" },
    { 'f', "stepfactor", INTEGER, AT(step_factor), 1, MANY, "1", "multiplies between sizes instead, if above 1" },
    { 'd', "datatype", TYPE, AT(type), 0, 0, NULL, "a type, or all (float)" },
    { 'o', "op", OP, AT(op), 0, 0, NULL, "sum, prod, max, min, avg, mulsum or all (sum)" },
    { 'r', "root", ROOT, AT(root), 0, TUTTI_MAX_RANKS - 1, NULL, "a rank, or all (0)" },
    { 'M', "memory", MEMORY, AT(memory), 0, 1, "nccl",
      "buffers: nccl, malloc, device, managed, pinned or pool; 1 reports memory use" },
    { 'R', "local_register", INTEGER, AT(registration), 0, 2, "0", "1 registers the buffers, 2 makes them windows" },
    { 'D', "device_implementation", INTEGER, AT(implementation), 0, 4, "0",
      "alltoall on tutti_device.h: 1 stores, 2 vector stores, 3 puts, 4 stores or else puts" },
    { 'V', "device_cta_count", INTEGER, AT(blocks), 1, 4096, NULL, "thread blocks for -D (as many as fit on a GPU, up to 64; 1 on the host)" },
    { BLOCK_THREADS, "device_cta_threads", INTEGER, AT(block_threads), 1, TUTTI_KIT_MOST_BLOCK_THREADS, NULL,
      "threads in each of those on a GPU (as many as fit, up to 512)" },
    { 'u', "unalign", INTEGER, AT(unalign), 0, 1 << 20, "0", "elements by which buffers are offset" },
    { 'E', "enable_rotating_tensor", INTEGER, AT(rotate), 0, 1, "0", "1 moves each call on to cold memory" },
    { 'n', "iters", INTEGER, AT(iterations), 1, MANY, "20", "timed iterations" },
    { 'm', "agg_iters", INTEGER, AT(grouped), 1, 1 << 16, "1", "calls grouped in an iteration" },
    { 'w', "warmup_iters", INTEGER, AT(warmups), 0, MANY, "1", "untimed iterations" },
    { 'c', "check", INTEGER, AT(checks), 0, MANY, "1", "checked calls" },
    { 'N', "run_cycles", INTEGER, AT(cycles), 0, MANY, "1", "repeats of the sweep; 0 is endless" },
    { 'z', "blocking", INTEGER, AT(blocking), 0, 3, "0",
      "1 waits and meets after each call, 2 only waits, 3 does both after each iteration" },
    { 'y', "stream_null", INTEGER, AT(null_stream), 0, 1, NULL,
      "1 uses the NULL stream, as host ranks do unless this is 0" },
    { 'G', "cudagraph", INTEGER, AT(graph_launches), 0, MANY, "0", "launches of a graph of the iterations" },
    { 'p', "parallel_init", INTEGER, AT(parallel_init), 0, 1, "0", "1 has each thread create its own ranks" },
    { 'x', "cta_policy", INTEGER, AT(cta_policy), 0, 2, NULL, "CTAPolicy in the communicator's ncclConfig_t" },
    { 'T', "timeout", INTEGER, AT(timeout_s), 0, MANY, NULL, "seconds to wait for a peer; sets TUTTI_TIMEOUT" },
    { 'a', "average", INTEGER, AT(average), 0, 3, "1", "time of: 0 rank 0, 1 the mean, 2 the fastest, 3 the slowest" },
    { 'C', "report_cputime", INTEGER, AT(cpu_time), 0, 1, "0", "1 shows the time taken to issue a call" },
    { 'S', "report_timestamps", INTEGER, AT(timestamps), 0, 1, "0", "1 adds the time of day to each row" },
    { 'A', "output_algo_proto_channels", INTEGER, AT(method_report), 0, 1, "0",
      "1 adds the algorithm, protocol and channels to each row" },
    { 'I', "per_iter_timing", INTEGER, AT(per_iteration), 0, 1, "0", "1 also times iterations one by one" },
    { 'K', "per_iter_skip", INTEGER, AT(skipped), 0, MANY, "0", "first iterations that -I leaves out" },
    { 'Z', "rccl_output_format", FORMAT, AT(format), 0, 0, NULL, "csv or json, in place of the table without -X" },
    { 'X', "rccl_output_file", PATH, AT(report_path), 0, 0, NULL, "a file for the report, CSV unless named *.json" },
    { 'J', "output_file", JSON_PATH, AT(report_path), 0, 0, NULL, "a file for a JSON report" },
    { 'h', "help", HELP, 0, 0, 0, NULL, "show this" },
    { 'F', "enable_cache_flush", ABSENT, 0, 0, MANY, NULL, "flush of a GPU's instruction cache" },
};
/* clang-format on */

static bool takes_value(const struct flag *flag)
{
    return flag->kind != SWITCH && flag->kind != HELP;
}

static void print_names(const char *title, const struct tutti_kit_names *names)
{
    printf("%s:", title);
    for (int i = 0; i < names->count; i++)
        printf(" %s", tutti_kit_name(names, i));
    putchar('\n');
}

static _Noreturn void print_usage(void)
{
    puts("usage: tutti perf COLLECTIVE [--ranks N] [OPTIONS]\n"
         "Times a collective over a range of sizes, out of place and in place, and checks its results.\n"
         "Ranks are GPU ranks if there is a GPU, unless TUTTI_DEVICE=none.\n"
         "The variables of `tutti suite --level` replace the defaults of -b, -e, -n, -w, -d, -o, -r and\n"
         "--device_cta_threads.\n");
    for (const struct flag *flag = flags; flag < flags + TUTTI_COUNT_OF(flags); flag++) {
        if (flag->kind == ABSENT)
            continue;
        if (flag->letter <= CHAR_MAX)
            printf("  -%c, ", flag->letter);
        else
            printf("%6s", "");
        printf("--%-26s %s", flag->name, flag->help);
        if (flag->initial)
            printf(" (%s)", flag->initial);
        putchar('\n');
    }
    putchar('\n');
    print_names("Collectives", &tutti_kit_collectives);
    print_names("Types", &tutti_kit_types);
    exit(EXIT_SUCCESS);
}

/* Takes any of a value's spellings, and lists the main ones if there is no match. */
static int parse_name(const char *spelt, const char *text, const struct tutti_kit_names *names, bool or_all)
{
    int value = tutti_kit_name_find(names, text);
    if (value >= 0)
        return value;
    const char *listed[names->count + 1];
    for (int i = 0; i < names->count; i++)
        listed[i] = tutti_kit_name(names, i);
    listed[names->count] = "all";
    tutti_args_choice(spelt, text, listed, names->count + or_all);
    return TUTTI_PERF_ALL;
}

static void apply(struct tutti_perf_options *options, const struct flag *flag, const char *spelt,
                  const char *text)
{
    static const char *const formats[] = { "csv", "json" };
    void *field = (char *)options + flag->offset;
    int *number = field;
    switch (flag->kind) {
    case INTEGER:
        *number = (int)tutti_args_integer(spelt, text, flag->least, flag->most);
        break;
    case BYTES:
        *(size_t *)field = tutti_args_bytes(spelt, text);
        break;
    case SWITCH:
        *number = 1;
        break;
    case TYPE:
    case OP:
        *number = parse_name(spelt, text, flag->kind == TYPE ? &tutti_kit_types : &tutti_kit_ops, true);
        break;
    case ROOT:
        *number =
            strcmp(text, "all") == 0 ? TUTTI_PERF_ALL : (int)tutti_args_integer(spelt, text, 0, flag->most);
        break;
    case MEMORY:
        if (isdigit((unsigned char)text[0]))
            options->memory_report = (int)tutti_args_integer(spelt, text, 0, flag->most);
        else
            *number = parse_name(spelt, text, &tutti_kit_memories, false);
        break;
    case FORMAT:
        *number = TUTTI_PERF_CSV + tutti_args_choice(spelt, text, formats, TUTTI_COUNT_OF(formats));
        break;
    case PATH:
    case JSON_PATH:
        if (options->report_path)
            tutti_die_of_usage("%s: there can be only one report file", spelt);
        options->report_path = text;
        if (flag->kind == JSON_PATH)
            options->format = TUTTI_PERF_JSON;
        break;
    case ABSENT:
        if (tutti_args_integer(spelt, text, 0, flag->most))
            tutti_die_of_usage("%s %s is not supported: Tutti has no %s", spelt, text, flag->help);
        break;
    case HELP:
        print_usage();
    }
}

int tutti_perf_alias(void)
{
    char name[NAME_MAX + 1];
    snprintf(name, sizeof name, "%s", program_invocation_short_name);
    char *suffix = strrchr(name, '_');
    if (!suffix || strcmp(suffix, "_perf") != 0)
        return -1;
    *suffix = '\0';
    return tutti_kit_name_find(&tutti_kit_collectives, name);
}

/* Marks the letter of each flag that it finds in `given`. */
static void read_command_line(struct tutti_perf_options *options, int argc, char **argv, bool *given)
{
    struct option known[TUTTI_COUNT_OF(flags) + 1] = { { 0 } };
    for (size_t i = 0; i < TUTTI_COUNT_OF(flags); i++) {
        known[i] = (struct option){ flags[i].name, takes_value(&flags[i]), NULL, flags[i].letter };
        if (flags[i].initial)
            apply(options, &flags[i], flags[i].name, flags[i].initial);
    }

    int collective = tutti_perf_alias();
    while (optind < argc) {
        char spelt[TUTTI_FLAG_BYTES];
        int letter = tutti_args_next(argc, argv, known, spelt);
        for (size_t i = 0; i < TUTTI_COUNT_OF(flags); i++)
            if (flags[i].letter == letter)
                apply(options, &flags[i], spelt, optarg);
        if (letter != -1)
            given[letter] = true;
        if (letter != -1 || optind == argc)
            continue;
        if (collective >= 0)
            tutti_die_of_usage("unexpected argument '%s'", argv[optind]);
        collective = parse_name("perf", argv[optind++], &tutti_kit_collectives, false);
    }
    if (collective < 0)
        tutti_die_of_usage("perf needs a collective, as in `tutti perf all_reduce --ranks 4`");
    options->collective = collective;
}

static void read_environment(struct tutti_perf_options *options)
{
    static const char *const absent[] = {
        "NCCL_TESTS_SPLIT",
        "NCCL_TESTS_SPLIT_MASK",
        "NCCL_TESTS_ALLTOALLV_MATRIX_FILE",
        "NCCL_TESTS_ALLTOALLV_MATRIX_SCALE",
        "NCCL_TESTS_ALLTOALLV_PRINT_SUMMARY",
        "NCCL_TESTS_ALLTOALLV_SPREAD",
    };
    for (size_t i = 0; i < TUTTI_COUNT_OF(absent); i++)
        if (tutti_variable_get(absent[i], NULL))
            tutti_die_of_usage("%s is not supported; unset it", absent[i]);

    const char *text;
    if ((text = tutti_variable_get("NCCL_TESTS_DEVICE", NULL)))
        options->first_device = (int)tutti_args_integer("NCCL_TESTS_DEVICE", text, 0, MANY);
    if ((text = tutti_variable_get("NCCL_TESTS_MIN_BW", NULL)))
        options->least_busbw = tutti_args_number("NCCL_TESTS_MIN_BW", text, 0, MANY);
}

static void require_level(ncclResult_t result)
{
    if (result != ncclSuccess)
        tutti_die_of_usage("%s", tutti_kit_error());
}

static void choose_level_sizes(struct tutti_perf_options *options)
{
    require_level(tutti_kit_level_sizes(&options->level, tutti_perf_buffer_count(options), &options->sizes));
    options->min_bytes = options->max_bytes = 0;
    for (int i = 0; i < options->sizes.count; i++)
        options->max_bytes = tutti_max(options->max_bytes, options->sizes.values[i]);
}

/* A level fills in what the command line has left out. */
static void read_level(struct tutti_perf_options *options, const bool *given)
{
    struct tutti_level *level = &options->level;
    *level = (struct tutti_level){ .number = -1,
                                   .memory_sizes = { 1, { options->max_bytes } },
                                   .iterations = options->iterations,
                                   .warmups = options->warmups,
                                   .max_memory = SIZE_MAX };
    require_level(tutti_kit_level_read(level));
    if (!given['b'] && !given['e'] && !given['i'] && !given['f'])
        choose_level_sizes(options);
    if (!given['n'])
        options->iterations = level->iterations;
    if (!given['w'])
        options->warmups = level->warmups;
    if (given[BLOCK_THREADS])
        level->block_sizes = (struct tutti_level_list){ 1, { (size_t)options->block_threads } };
}

void tutti_perf_options_join(struct tutti_perf_options *options)
{
    const char *attempt = "join the job";
    if (options->timeout_s != TUTTI_PERF_UNSET) {
        char text[16];
        snprintf(text, sizeof text, "%ds", options->timeout_s);
        tutti_variable_set("TUTTI_TIMEOUT", text, true);
    }
    tutti_require(tutti_rank_kind_set(TUTTI_RANK_HOST), attempt);
    tutti_require(tutti_comm_from_env(&options->job), attempt);
    tutti_require(ncclCommCount(options->job, &options->processes), attempt);
}

static void count_ranks(struct tutti_perf_options *options)
{
    int each = options->threads * options->ranks_per_thread;
    if (options->ranks % each)
        tutti_die_of_usage("--ranks %d is not a multiple of the %d that -t and -g put in a process",
                           options->ranks, each);
    if (tutti_launcher_name())
        tutti_perf_options_join(options);
    else
        options->processes = options->ranks ? options->ranks / each : 1;

    int ranks = options->processes * each;
    if (options->ranks && options->ranks != ranks)
        tutti_die_of_usage("--ranks %d disagrees with the launcher, whose %d processes hold %d ranks",
                           options->ranks, options->processes, ranks);
    if (ranks > TUTTI_MAX_RANKS)
        tutti_die_of_usage("-t and -g make %d ranks, and the limit is %d", ranks, TUTTI_MAX_RANKS);
    options->ranks = ranks;
}

static void check_combinations(const struct tutti_perf_options *options)
{
    if (options->min_bytes > options->max_bytes)
        tutti_die_of_usage("-b (%zu bytes) is above -e (%zu bytes)", options->min_bytes, options->max_bytes);
    if (options->step_factor == 1 && options->step_bytes == 0)
        tutti_die_of_usage("-i 0 would never reach the next size");
    if (options->root >= options->ranks)
        tutti_die_of_usage("-r %d is not one of the %d ranks", options->root, options->ranks);
    if (options->graph_launches && (options->blocking || options->null_stream == 1))
        tutti_die_of_usage("-G cannot be used with %s: a graph cannot capture that",
                           options->blocking ? "-z" : "-y 1");
    if (options->skipped && !options->per_iteration)
        tutti_die_of_usage("-K needs -I 1");
    if (options->skipped >= options->iterations)
        tutti_die_of_usage("-K %d leaves none of the %d iterations", options->skipped, options->iterations);
}

static void check_implementation(const struct tutti_perf_options *options)
{
    int number = options->implementation;
    if (!number)
        return;
    if (options->collective != TUTTI_KIT_ALL_TO_ALL)
        tutti_die_of_usage("-D %d is only for alltoall, not %s", number,
                           tutti_kit_name(&tutti_kit_collectives, options->collective));
    if (options->registration != TUTTI_PERF_WINDOWS)
        tutti_die_of_usage("-D %d needs -R 2, since it works on windows", number);
    if (options->null_stream == 1 && options->ranks > options->processes)
        tutti_die_of_usage("-D %d cannot be used with -y 1 and -t or -g: ranks that share a stream cannot "
                           "wait for each other",
                           number);
}

struct tutti_perf_options tutti_perf_options_parse(int argc, char **argv)
{
    struct tutti_perf_options options = {
        .argv = argv,
        .type = TUTTI_PERF_UNSET,
        .op = TUTTI_PERF_UNSET,
        .root = TUTTI_PERF_UNSET,
        .null_stream = TUTTI_PERF_UNSET,
        .cta_policy = NCCL_CONFIG_UNDEF_INT,
        .timeout_s = TUTTI_PERF_UNSET,
        .first_device = TUTTI_PERF_UNSET,
    };
    bool given[LETTERS] = { false };
    read_command_line(&options, argc, argv, given);
    read_level(&options, given);
    read_environment(&options);
    count_ranks(&options);
    check_combinations(&options);
    check_implementation(&options);

    if (options.report_path && options.format == TUTTI_PERF_TABLE) {
        const char *extension = strrchr(options.report_path, '.');
        options.format = extension && strcmp(extension, ".json") == 0 ? TUTTI_PERF_JSON : TUTTI_PERF_CSV;
    }
    return options;
}
