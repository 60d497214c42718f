/* tutti suite, in a build without libfyaml. */
#include "cli/args.h"
#include "cli/commands.h"

int tutti_suite_main(int argc, char **argv)
{
    (void)argc, (void)argv;
    tutti_die(
        "suite needs libfyaml, which this build lacks; install it (Debian: libfyaml-dev) and build again");
}
