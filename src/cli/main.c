/* The `tutti` command. Under a name such as all_reduce_perf it is `tutti perf all_reduce`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti.h>

#include "cli/args.h"
#include "cli/commands.h"
#include "cli/perf/options.h"

static const struct {
    const char *name;
    int (*main)(int argc, char **argv);
    const char *summary;
} commands[] = {
    { "run", tutti_run_main, "start a program as several ranks on this machine" },
    { "perf", tutti_perf_main, "time a collective and check its results" },
    { "suite", tutti_suite_main, "run test plans written for RCCL, MPICH or hip-tests" },
    { "trace", tutti_trace_main, "say why a job is stuck or slow, as it runs or from its logs" },
    { "replay", tutti_replay_main, "make a recorded job's calls again, checked and timed" },
    { "info", tutti_info_main, "show what this build and this machine have, and the settings" },
};

static void print_usage(FILE *out)
{
    fputs("usage: tutti COMMAND [ARGUMENTS]\n\n", out);
    for (size_t i = 0; i < TUTTI_COUNT_OF(commands); i++)
        fprintf(out, "  %-6s %s\n", commands[i].name, commands[i].summary);
    fputs("\n`tutti COMMAND --help` lists a command's options. `tutti --version` shows the version.\n", out);
}

static int dispatch(int argc, char **argv)
{
    if (tutti_perf_alias() >= 0)
        return tutti_perf_main(argc, argv);
    if (argc < 2) {
        print_usage(stderr);
        return TUTTI_EXIT_USAGE;
    }

    const char *word = argv[optind++];
    for (size_t i = 0; i < TUTTI_COUNT_OF(commands); i++)
        if (strcmp(word, commands[i].name) == 0)
            return commands[i].main(argc, argv);
    if (strcmp(word, "--version") == 0)
        printf("tutti %s\n", tutti_version());
    else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0)
        print_usage(stdout);
    else
        tutti_die_of_usage("'%s' is not a command; --help lists them", word);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    if (fflush(stdout) || ferror(stdout))
        tutti_die("cannot write to standard output");
    return status;
}
