/* tutti trace */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/args.h"
#include "cli/commands.h"
#include "cli/trace/verdict.h"

static const char usage[] =
    "usage: tutti trace --pid PID [--calls N]\n"
    "       tutti trace [--list] [--perfetto FILE] LOG...\n"
    "       tutti trace --json LOG\n\n"
    "Says who holds up a running job, or what the logs of RCCL_REPLAY_FILE show: which rank never\n"
    "arrived, where ranks disagree, who is habitually late, and where the time goes.\n\n"
    "  -p, --pid PID        the process of any of a running job's ranks on this machine\n"
    "  -c, --calls N        how many of each rank's latest calls to list (3)\n"
    "  -l, --list           also give each operation, with its time and bandwidth\n"
    "  -t, --perfetto FILE  also write a timeline, for Perfetto or chrome://tracing\n"
    "  -j, --json           only print the log as JSON Lines\n";

struct options {
    int pid, calls;
    bool lists, converts;
    const char *timeline;
    char **logs;
    int log_count;
};

static int report_on_process(const struct options *options)
{
    char *text;
    tutti_require(tutti_process_report(options->pid, options->calls, &text), "trace it");
    if (!*text)
        tutti_die("process %d has no communicator; name one of the ranks, and not their launcher",
                  options->pid);
    fputs(text, stdout);
    free(text);
    return EXIT_SUCCESS;
}

static int convert(const char *path)
{
    static struct tutti_input input;
    static char line[TUTTI_LOG_MOST_LINE_BYTES];
    if (tutti_input_open(&input, path, fopen(path, "re")))
        fwrite(line, 1, tutti_log_header_to_json(input.end, line), stdout);
    while (tutti_input_next(&input))
        fwrite(line, 1, tutti_event_to_json(&input.event, line), stdout);
    tutti_input_complain(&input, stderr);
    tutti_input_close(&input);
    return input.has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* `--perfetto logs.*` would otherwise write over the first of them. */
static FILE *create_timeline(const char *path)
{
    static struct tutti_input input;
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        tutti_input_open(&input, path, fopen(path, "re"));
    tutti_input_close(&input);
    if (input.is_recognised)
        tutti_die_of_usage("--perfetto needs a file to write, but %s is a log", path);
    FILE *out = fopen(path, "we");
    if (!out)
        tutti_die("cannot write %s: %s", path, strerror(errno));
    return out;
}

static int analyse(const struct options *options)
{
    static struct tutti_job job;
    static struct tutti_timeline timeline;
    tutti_job_add_files(&job, options->logs, options->log_count);
    if (options->timeline)
        tutti_timeline_begin(job.timeline = &timeline, create_timeline(options->timeline));
    if (options->lists)
        tutti_timings_write_heading(job.listing = stdout);
    bool is_read = tutti_job_read(&job, stderr);
    if (options->timeline) {
        tutti_timeline_end(&timeline);
        if (ferror(timeline.out) || fclose(timeline.out) != 0)
            tutti_die("cannot write %s: %s", options->timeline, strerror(errno));
    }
    if (!is_read)
        return EXIT_FAILURE;
    fputs(options->lists ? "\n" : "", stdout);
    tutti_verdicts_write(stdout, &job, true);
    tutti_timings_write(stdout, &job.timings);
    tutti_job_free(&job);
    return EXIT_SUCCESS;
}

int tutti_trace_main(int argc, char **argv)
{
    static const struct option known[] = { { "pid", required_argument, NULL, 'p' },
                                           { "calls", required_argument, NULL, 'c' },
                                           { "list", no_argument, NULL, 'l' },
                                           { "perfetto", required_argument, NULL, 't' },
                                           { "json", no_argument, NULL, 'j' },
                                           { "help", no_argument, NULL, 'h' },
                                           { 0 } };
    char flag[TUTTI_FLAG_BYTES];
    struct options options = { .calls = 3, .logs = argv + optind };
    for (int letter;
         (letter = tutti_args_next_among(argc, argv, known, flag, options.logs, &options.log_count)) != -1;) {
        if (letter == 'h')
            return fputs(usage, stdout), EXIT_SUCCESS;
        if (letter == 'p')
            options.pid = (int)tutti_args_integer(flag, optarg, 1, INT_MAX);
        if (letter == 'c')
            options.calls = (int)tutti_args_integer(flag, optarg, 0, TUTTI_MOST_REPORTED_CALLS);
        if (letter == 't')
            options.timeline = optarg;
        options.lists |= letter == 'l';
        options.converts |= letter == 'j';
    }
    bool analyses = options.lists || options.timeline;
    if (options.pid && (options.log_count || analyses || options.converts))
        tutti_die_of_usage("--pid is for a running job, and goes with no log or option but --calls");
    if (!options.pid && !options.log_count)
        tutti_die_of_usage("trace needs --pid, or the logs of a job");
    if (options.converts && (options.log_count > 1 || analyses))
        tutti_die_of_usage("--json takes one log, and no other option");
    return options.pid        ? report_on_process(&options)
           : options.converts ? convert(options.logs[0])
                              : analyse(&options);
}
