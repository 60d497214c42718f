#include "cli/suite/hosts.h"

#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/suite/files.h"
#include "cli/suite/paths.h"
#include "cli/variables.h"

/* Runs a small helper to its end, and returns what it printed. That is nothing if it failed. */
static const char *ask(const char *const *argv)
{
    int out = memfd_create("answer", MFD_CLOEXEC), status = -1;
    pid_t helper;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    int error = posix_spawnp(&helper, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    const char *problem, *answer = NULL;
    if (!error && waitpid(helper, &status, 0) == helper && status == 0)
        answer = tutti_file_read(tutti_text("/proc/self/fd/%d", out), TUTTI_MIB, &problem);
    close(out);
    return answer ? answer : "";
}

static struct tutti_hosts ask_slurm(const struct tutti_suite_launch *launch)
{
    static const char *answer;
    if (!answer)
        answer = ask((const char *[]){ "scontrol", "show", "hostnames", NULL });
    struct tutti_words all = tutti_words_split(answer, TUTTI_BLANKS);
    return (struct tutti_hosts){ .names = { all.items, tutti_min(all.count, (size_t)launch->nodes) },
                                 .count = all.count,
                                 .problem = all.count ? NULL : "`scontrol show hostnames` names no machine" };
}

struct tutti_hosts tutti_hosts_find(const struct tutti_suite_launch *launch)
{
    if (launch->asks_slurm && getenv("SLURM_JOB_ID"))
        return ask_slurm(launch);
    struct tutti_hosts hosts = { 0 };
    const char *usual = tutti_path_from(tutti_variable_get("HOME", "/"), ".mpi_hostfile");
    const char *file = tutti_variable_get("RCCL_TEST_MPI_HOSTFILE", tutti_path_exists(usual) ? usual : NULL);
    if (!launch->uses_hostfile || !file)
        return hosts;

    hosts.file = tutti_path_from(NULL, file);
    const char *text = tutti_file_read(file, TUTTI_MIB, &hosts.problem);
    struct tutti_words lines = tutti_words_split(text ? text : "", "\n");
    for (size_t i = 0; i < lines.count; i++)
        hosts.count += !strchr("#", *tutti_text_trim(lines.items[i]));
    return hosts;
}
