/* Plain MPI programs for the lines of a testlist. The name that this one is started under picks the test. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "buffers.h"
#include "programs.h"
#include "report.h"
#include "visibility.h"

static const struct program {
    const char *name;
    bool uses_many_communicators;
    unsigned takes;
    void (*run_on_each)(const struct communicator *comm);
    void (*run_on_all)(const struct options *options, const struct communicators *all);
} programs[] = {
    { "allred", false, TAKES_COUNTS, .run_on_all = allred_run },
    { "allred2", true, .run_on_each = allred2_run },
    { "reduce", true, .run_on_each = reduce_run },
    { "op_coll", false, .run_on_each = op_coll_run },
    { "bcast", true, TAKES_COUNTS | TAKES_LAYOUTS, .run_on_all = bcast_run },
    { "bcast_gpu", true, .run_on_each = bcast_gpu_run },
    { "alltoall_gpu", true, .run_on_each = alltoall_gpu_run },
};

static const struct program *program_named(const char *name)
{
    for (size_t i = 0; i < sizeof programs / sizeof *programs; i++)
        if (strcmp(name, programs[i].name) == 0)
            return &programs[i];
    report_fatal("no test has this name; start it through one of its links, such as allred");
}

/* Lists written for MPICH select one of its own algorithms, and an MPICH that lacks it fails in MPI_Init. The
 * layer serves these calls, so the choice has no bearing on the test. */
static void drop_ipc_read(const char *variable)
{
    const char *algorithm = getenv(variable);
    if (algorithm && strcmp(algorithm, "ipc_read") == 0)
        unsetenv(variable);
}

static void run_pass(const struct program *program, const struct options *options,
                     const struct communicators *all)
{
    if (program->run_on_all)
        program->run_on_all(options, all);
    else
        for (int i = 0; i < all->count; i++)
            program->run_on_each(&all->list[i]);
}

int main(int argc, char **argv)
{
    static struct options options;
    const struct program *program = program_named(program_invocation_short_name);
    options_parse(&options, argv + 1, program->takes);
    visibility_apply();
    drop_ipc_read("MPIR_CVAR_BCAST_POSIX_INTRA_ALGORITHM");
    drop_ipc_read("MPIR_CVAR_ALLTOALL_POSIX_INTRA_ALGORITHM");
    MPI_Init(&argc, &argv);
    visibility_report();

    struct communicators all = communicators_create(program->uses_many_communicators);
    if (all.list[0].ranks < 2)
        report_fatal("needs at least 2 ranks");
    if (options.plan == PLAN_ALL) {
        for (enum memory_kind even_kind = MEMORY_HOST; even_kind <= MEMORY_DEVICE; even_kind++) {
            buffers_use(even_kind, MEMORY_DEVICE);
            run_pass(program, &options, &all);
        }
    } else {
        if (options.plan == PLAN_FIXED) /* otherwise each case draws its own */
            buffers_use(options.even_kind, options.odd_kind);
        run_pass(program, &options, &all);
    }

    int status = report_verdict();
    communicators_free(&all);
    buffers_free();
    MPI_Finalize();
    return status;
}
