/* trace.c: `tutti trace`. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <tutti.h>

#include "cli/args.h"
#include "cli/commands.h"

static const char usage[] = "usage: tutti trace --pid PID [--calls N]\n\n"
                            "Says what the ranks of a running job are doing, and who holds them up.\n\n"
                            "  -p, --pid PID    the process of any of its ranks on this machine\n"
                            "  -c, --calls N    how many of each rank's latest collectives to list (3)\n";

int tutti_trace_main(int argc, char **argv)
{
    static const struct option options[] = { { "pid", required_argument, NULL, 'p' },
                                             { "calls", required_argument, NULL, 'c' },
                                             { "help", no_argument, NULL, 'h' },
                                             { 0 } };
    char flag[TUTTI_FLAG_BYTES], *text;
    int pid = 0, calls = 3;
    for (int letter; (letter = tutti_args_next(argc, argv, options, flag)) != -1;) {
        if (letter == 'p')
            pid = (int)tutti_args_integer(flag, optarg, 1, INT_MAX);
        else if (letter == 'c')
            calls = (int)tutti_args_integer(flag, optarg, 0, TUTTI_MOST_REPORTED_CALLS);
        else
            return fputs(usage, stdout), EXIT_SUCCESS;
    }
    if (optind < argc)
        tutti_die_of_usage("trace takes no operand, but got '%s'", argv[optind]);
    if (!pid)
        tutti_die_of_usage("trace needs --pid");

    tutti_require(tutti_process_report(pid, calls, &text), "trace it");
    if (!*text)
        tutti_die("process %d has no communicator; name one of the ranks, and not their launcher", pid);
    fputs(text, stdout);
    free(text);
    return EXIT_SUCCESS;
}
