/* usage: shmem_pe [gpu] SCENARIO... or shmem_pe [gpu] end NAME. `gpu` puts the heap there.
 * With VERBOSE set, it names each scenario as it begins. */
#include "pe.h"

int own, pes, next, previous;

void fail_check(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: on PE %d, %s is false\n", file, line, own, condition);
    shmem_global_exit(3);
}

static void play(char **arguments)
{
    if (strcmp(*arguments, "end") == 0)
        play_ending(arguments[1]);
#ifdef HAVE_KERNELS
    else if (strcmp(*arguments, "end_in_kernel") == 0)
        play_kernel_ending(arguments[1]);
    else if (strcmp(*arguments, "kernels") == 0)
        play_kernels();
#endif
#define PLAY_IF_NAMED(name) else if (strcmp(*arguments, #name) == 0) play_##name();
    SCENARIOS(PLAY_IF_NAMED)
    else fail_check(__FILE__, __LINE__, *arguments);
}

int main(int argc, char **argv)
{
    int provided, major, minor;
    char **arguments = argv + 1;
    if (argc > 1 && strcmp(*arguments, "early") == 0)
        shmem_barrier_all();
    if (argc > 1 && strcmp(*arguments, "gpu") == 0 && arguments++)
        CHECK(shmemx_init(SHMEMX_HEAP_GPU) == SHMEMX_HEAP_GPU);
    CHECK(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided) == 0 && provided == SHMEM_THREAD_MULTIPLE);
    shmem_info_get_version(&major, &minor);
    CHECK(major == 1 && minor == 5);
    own = shmem_my_pe(), pes = shmem_n_pes();
    next = (own + 1) % pes, previous = (own + pes - 1) % pes;
    for (; *arguments; arguments++) {
        if (getenv("VERBOSE") && own == 0)
            fprintf(stderr, "%s\n", *arguments);
        play(arguments);
        shmem_barrier_all();
    }
    shmem_finalize();
    if (own == 0)
        printf("%d PEs passed\n", pes);
    return 0;
}
