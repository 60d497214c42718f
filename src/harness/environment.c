#include "harness/environment.h"

#include <string.h>
#include <unistd.h>

#include "harness/protocol.h"
#include "harness/support.h"

#define CONNECTIONS "CUDA_DEVICE_MAX_CONNECTIONS"

/* Ranks of one process may each park streams, and each parked stream takes a hardware queue. But a GPU
 * context takes longer to create with each queue, so a lone rank keeps CUDA's default, and others get four
 * each. */
static const char *connections_for(int ranks)
{
    return ranks == 1   ? CONNECTIONS
           : ranks == 2 ? CONNECTIONS "=8"
           : ranks <= 4 ? CONNECTIONS "=16"
                        : CONNECTIONS "=32";
}

/* The launcher's job belongs to the supervisors. */
static const char *const harness_changes[] = { "TUTTI_RANK",
                                               "TUTTI_RANKS",
                                               "TUTTI_JOB",
                                               "RANK",
                                               "PMIX_RANK",
                                               "PMI_FD",
                                               "SLURM_STEP_NUM_TASKS",
                                               (TUTTI_WORKER_VARIABLE "=1") };

/* `change` is "NAME=value" or "NAME". */
static void apply(const char **variables, const char *change)
{
    size_t name_length = strcspn(change, "=");
    const char **kept = variables;
    for (const char **at = variables; *at; at++)
        if (strncmp(*at, change, name_length) != 0 || (*at)[name_length] != '=')
            *kept++ = *at;
    if (change[name_length])
        *kept++ = change;
    *kept = NULL;
}

const char **tutti_environment_create(const struct tutti_test_options *options, const char *variant,
                                      int ranks)
{
    size_t room = TUTTI_COUNT_OF(harness_changes) + TUTTI_TEST_MAX_VARIABLES + 3;
    for (char **inherited = environ; *inherited; inherited++)
        room++;
    const char **variables = tutti_harness_allocate(room, sizeof *variables);

    for (char **inherited = environ; *inherited; inherited++)
        if (!options->clean_env || strncmp(*inherited, "LD_", 3) == 0 ||
            strncmp(*inherited, "QEMU_LD_", 8) == 0)
            apply(variables, *inherited);
    if (options->clean_env || !tutti_variable_get(CONNECTIONS, NULL))
        apply(variables, connections_for(ranks));
    for (size_t i = 0; i < TUTTI_COUNT_OF(harness_changes); i++)
        apply(variables, harness_changes[i]);
    for (size_t i = 0; i < TUTTI_TEST_MAX_VARIABLES && options->env[i]; i++)
        apply(variables, options->env[i]);
    if (variant)
        apply(variables, variant);
    return variables;
}
