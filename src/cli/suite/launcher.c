#include "cli/suite/launcher.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/suite/hosts.h"
#include "cli/suite/paths.h"
#include "cli/suite/shown.h"
#include "cli/variables.h"

struct launcher {
    enum { ANY_MPIEXEC, OPEN_MPI, HYDRA, SRUN, TUTTI_RUN } kind;
    struct tutti_words words;
    bool exists;
};

static struct launcher launcher_named(const char *name, bool is_mpich)
{
    struct launcher launcher = { .exists = true };
    if (strcmp(basename(name), "tutti") == 0) {
        launcher.kind = TUTTI_RUN;
        TUTTI_WORDS_ADD(&launcher.words,
                        strchr(name, '/') ? tutti_path_from(NULL, name) : tutti_path_of_command(), "run");
        return launcher;
    }
    char real[PATH_MAX];
    const char *path = tutti_path_search(name);
    launcher.exists = path && realpath(path, real);
    const char *own_name = basename(launcher.exists ? real : name);
    tutti_words_add(&launcher.words, path && strchr(name, '/') ? path : name);
    bool is_open_mpi = strstr(own_name, "orterun") || strstr(own_name, "prte") || strstr(own_name, "openmpi");
    /* Intel MPI's mpirun is a script beside Hydra. */
    bool has_hydra =
        launcher.exists && tutti_path_exists(tutti_text("%s/mpiexec.hydra", tutti_path_folder(real)));
    if (strcmp(basename(name), "srun") == 0)
        launcher.kind = SRUN;
    else if (is_mpich || strstr(own_name, "mpich") || (has_hydra && !is_open_mpi))
        launcher.kind = HYDRA;
    else if (is_open_mpi || strcmp(own_name, "mpirun") == 0)
        launcher.kind = OPEN_MPI;
    return launcher;
}

/* Under another MPI's launcher, every process would be a job of one rank. */
static bool can_start(struct launcher launcher, enum tutti_mpi_family mpi)
{
    return mpi == TUTTI_NO_MPI ||
           (launcher.kind != TUTTI_RUN && launcher.kind != (mpi == TUTTI_MPICH ? OPEN_MPI : HYDRA));
}

/* The user's; or else the plan's; or, where that is missing or of the wrong MPI, one that will do. */
static struct launcher choose_launcher(const struct tutti_suite_options *options,
                                       const struct tutti_suite_test *test, struct tutti_program program,
                                       bool has_program)
{
    struct tutti_words given = options->launcher;
    if (!given.count && strcmp(test->launch.launcher, "mpiexec") == 0)
        given = tutti_words_split(tutti_variable_get("MPIEXEC", ""), TUTTI_BLANKS);
    if (given.count) {
        struct launcher launcher = launcher_named(given.items[0], options->is_mpich);
        size_t first =
            1 + (launcher.kind == TUTTI_RUN && given.count > 1 && strcmp(given.items[1], "run") == 0);
        tutti_words_extend(&launcher.words, (struct tutti_words){ given.items + first, given.count - first });
        return launcher;
    }

    const char *planned = test->launch.launcher;
    enum tutti_mpi_family mpi = options->is_mpich ? TUTTI_MPICH : program.mpi;
    const char *names[] = { planned,          basename(planned), "mpirun",
                            "mpirun.openmpi", "mpiexec.mpich",   program.is_own ? "tutti" : planned };
    for (size_t i = 0; has_program && i < TUTTI_COUNT_OF(names); i++) {
        struct launcher launcher = launcher_named(names[i], false);
        if (launcher.exists && can_start(launcher, mpi))
            return launcher;
    }
    return launcher_named(planned, options->is_mpich);
}

static void add_hosts(struct tutti_words *argv, struct launcher launcher,
                      const struct tutti_suite_launch *launch, struct tutti_hosts hosts)
{
    struct tutti_words slots = { 0 };
    for (size_t i = 0; i < hosts.names.count; i++)
        tutti_words_add(&slots, tutti_text("%s:%d", hosts.names.items[i], launch->gpus));
    if (slots.count)
        TUTTI_WORDS_ADD(argv, launcher.kind == OPEN_MPI ? "--host" : "-hosts", tutti_words_join(slots, ","));
    else if (hosts.file)
        TUTTI_WORDS_ADD(argv, launcher.kind == OPEN_MPI ? "--hostfile" : "-f", hosts.file);
    if (slots.count || launch->nodes == 1)
        return;
    if (launcher.kind == OPEN_MPI)
        TUTTI_WORDS_ADD(argv, "--map-by", tutti_text("ppr:%d:node", launch->gpus));
    else
        TUTTI_WORDS_ADD(argv, "-ppn", tutti_text("%d", launch->gpus));
}

static void add_planned_flags(struct tutti_words *argv, struct launcher launcher,
                              const struct tutti_suite_launch *launch)
{
    if (launch->has_stock_flags && launcher.kind == OPEN_MPI)
        TUTTI_WORDS_ADD(argv, "--mca", "btl", "^vader,openib", "--bind-to", "none");
    else if (launch->has_stock_flags && launcher.kind == HYDRA)
        TUTTI_WORDS_ADD(argv, "-bind-to", "none");
    for (size_t i = 0; i < launch->flags.count; i++) {
        const char *flag = launch->flags.items[i];
        if (launcher.kind == HYDRA && *flag == '-' && strcmp(flag + strspn(flag, "-"), "mca") == 0)
            i += 2;
        else
            tutti_words_add(argv, flag);
    }
}

/* Open MPI refuses more ranks than cores, and would bind jobs that run side by side to the same ones. */
static void add_local_flags(struct tutti_command *command, struct launcher launcher)
{
    const char *line = tutti_words_join(command->argv, " ");
    if (launcher.kind == OPEN_MPI) {
        if (!strstr(line, "oversubscribe"))
            tutti_words_add(&command->argv, "--oversubscribe");
        if (!strstr(line, "-bind-to"))
            TUTTI_WORDS_ADD(&command->argv, "--bind-to", "none");
        command->needs_own_tmpdir = true; /* its launchers race to create their files */
    } else if (launcher.kind == HYDRA && command->is_own && !strstr(line, " -iface")) {
        TUTTI_WORDS_ADD(&command->argv, "-iface", "lo");
    }
    /* UCX would warn of network devices that these never use, and any output fails a line of a testlist. */
    if (command->is_own && !getenv("UCX_TLS") && !tutti_map_get(&command->environment, "UCX_TLS"))
        tutti_map_put(&command->environment, "UCX_TLS", "sm,self");
}

/* Any user can read a command line, so the launcher takes a secret from its own environment. */
static void add_variables(struct tutti_command *command, struct launcher launcher)
{
    for (size_t i = 0; i < command->environment.count; i++) {
        const struct tutti_pair *variable = &command->environment.pairs[i];
        bool is_secret = strcmp(tutti_shown_value(variable), variable->value) != 0;
        if (launcher.kind == OPEN_MPI)
            TUTTI_WORDS_ADD(&command->argv, "-x",
                            is_secret ? variable->key
                                      : tutti_text("%s=%s", variable->key, (const char *)variable->value));
        else if (launcher.kind == HYDRA && !is_secret)
            TUTTI_WORDS_ADD(&command->argv, "-env", variable->key, variable->value);
    }
    /* The other launchers pass on the whole environment. */
    static const char *const inherited[] = { "LD_LIBRARY_PATH", "LD_PRELOAD" };
    for (size_t i = 0; launcher.kind == OPEN_MPI && i < TUTTI_COUNT_OF(inherited); i++)
        if (getenv(inherited[i]) && !tutti_map_get(&command->environment, inherited[i]))
            TUTTI_WORDS_ADD(&command->argv, "-x", inherited[i]);
}

/* With no GPU that CUDA counts, the machine may have another maker's. */
static const char *shortage(const struct tutti_suite *suite, const struct tutti_suite_launch *launch,
                            bool is_own, size_t machines)
{
    if ((size_t)launch->nodes > machines)
        return tutti_text("needs %d machines, and knows of %zu; RCCL_TEST_MPI_HOSTFILE lists them",
                          launch->nodes, machines);
    if (!launch->needs_gpus || is_own)
        return NULL;
    int needed = launch->nodes > 1 ? launch->gpus : launch->ranks, gpus = suite->count_gpus();
    if (gpus < needed && (gpus > 0 || suite->options->gpus == 0))
        return tutti_text("needs %d GPUs, and this machine has %d", needed, gpus);
    return NULL;
}

void tutti_launcher_add(const struct tutti_suite *suite, const struct tutti_suite_test *test,
                        struct tutti_program program, struct tutti_command *command)
{
    const struct tutti_suite_launch *launch = &test->launch;
    struct launcher launcher = choose_launcher(suite->options, test, program, !command->problem);
    const char *name = launcher.words.items[0];
    if (!command->problem && !launcher.exists)
        command->problem = tutti_text("there is no launcher %s; --launcher names another", name);
    if (!command->problem && !can_start(launcher, program.mpi))
        command->problem = tutti_text("%s cannot start a program built for %s", name,
                                      program.mpi == TUTTI_MPICH ? "MPICH" : "Open MPI");

    struct tutti_words *argv = &command->argv;
    struct tutti_hosts hosts = { 0 };
    tutti_words_extend(argv, launcher.words);
    if (launcher.kind == OPEN_MPI && geteuid() == 0)
        tutti_words_add(argv, "--allow-run-as-root");
    TUTTI_WORDS_ADD(argv, tutti_text_after(basename(name), "mpirun") ? "-np" : "-n",
                    tutti_text("%d", launch->ranks));
    if (launcher.kind == SRUN && launch->uses_hostfile) {
        TUTTI_WORDS_ADD(argv, "-N", tutti_text("%d", launch->nodes));
    } else if (launcher.kind == TUTTI_RUN && suite->options->jobs != 1) {
        tutti_words_add(argv, "--no-pin");
    } else if (launcher.kind != SRUN && launcher.kind != TUTTI_RUN) {
        hosts = tutti_hosts_find(launch);
        add_hosts(argv, launcher, launch, hosts);
        add_planned_flags(argv, launcher, launch);
    }
    tutti_words_extend(argv, suite->options->launcher_flags);
    if (launch->uses_hostfile && !tutti_words_unquote(argv, tutti_variable_get("RCCL_TEST_MPI_ARGS", "")))
        command->problem = "RCCL_TEST_MPI_ARGS has a quote that is not closed";

    /* A batch system, or the user's own flags, may offer machines that we do not know of. */
    const char *line = tutti_words_join(*argv, " ");
    bool may_spread = launcher.kind == SRUN || getenv("SLURM_JOB_ID") || getenv("PBS_NODEFILE") ||
                      strstr(line, "-host") || strstr(line, " -H ") || strstr(line, " -f ") ||
                      strstr(line, "-machinefile");
    size_t machines = hosts.count ? hosts.count : may_spread && launcher.kind != TUTTI_RUN ? SIZE_MAX : 1;
    if (hosts.problem)
        command->problem = hosts.problem;
    else
        command->skip = shortage(suite, launch, program.is_own, machines);
    if (!may_spread && launch->nodes == 1 && launcher.kind != TUTTI_RUN)
        add_local_flags(command, launcher);
    add_variables(command, launcher);
    if (launcher.kind == TUTTI_RUN)
        tutti_words_add(argv, "--");
}
