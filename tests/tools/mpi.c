/* The MPI layer, under each MPI that the build has found. The cases are in ../mpi. */
#include <stdio.h>

#include "shell.h"

#define LAYER                                                                           \
    .env = { "ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0", "NCCL_DEBUG=INFO", \
             "NCCL_DEBUG_SUBSYS=INIT", "UCX_TLS=sm,self" }

/* So that a use of freed memory shows. */
#define SPOILING "GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.perturb=165"

static const struct {
    const char *abi, *flags;
} mpis[] = { { "openmpi", "--allow-run-as-root --oversubscribe --bind-to none" }, { "mpich", "-iface lo" } };

static void need_layers(void)
{
    if (shell_run("cd \"$BUILD/lib\" && ls libtutti_openmpi.so libtutti_mpich.so").status != 0)
        TUTTI_TEST_SKIP("needs a build with Open MPI and MPICH");
}

/* Every rank succeeds. `summary` is an awk program for lines of: ranks "served" N "calls and passed on" N. */
static void layer_run(int ranks, const char *wrapper, const char *name, const char *summary,
                      const char *expected)
{
    need_layers();
    for (int i = 0; i < 2; i++)
        ASSERT_PRINTS(
            0, expected,
            "mpiexec.%s %s -n %d %s env LD_PRELOAD=$BUILD/lib/libtutti_%s.so $BUILD/test/layer_%s %s %u "
            "&>log || cat log; grep -o 'served .*' log | uniq -c | awk '%s'",
            mpis[i].abi, mpis[i].flags, ranks, wrapper, mpis[i].abi, mpis[i].abi, name,
            (unsigned)tutti_test_seed(), summary);
}

static void layer_check(int ranks, const char *wrapper, const char *name, int served, int passed_on)
{
    char expected[100];
    snprintf(expected, sizeof expected, "%d %d %d\n", ranks, served, passed_on);
    layer_run(ranks, wrapper, name, "{ print $1, $3, $8 }", expected);
}

TUTTI_TEST_ISOLATED(MpiLayer, PacksLongCallsOnTheWay, LAYER)
{
    layer_check(2, "", "long", 300, 0);
    layer_check(3, "", "long", 300, 0);
}

TUTTI_TEST_ISOLATED(MpiLayer, ServesRandomCallsOnRandomLayouts, LAYER)
{
    layer_check(2, "", "random", 1000, 0);
    layer_check(5, "", "random", 1000, 0);
}

TUTTI_TEST_ISOLATED(MpiLayer, ForgetsAFreedCommunicator, LAYER)
{
    layer_check(3, "", "handles", 110, 0);
    layer_check(2, "", "callback", 21, 1);
}

TUTTI_TEST_ISOLATED(MpiLayer, SetsUpOnlyACommunicatorThatLasts, LAYER)
{
    layer_check(2, "", "lasting", 36 + 66, 64);
    layer_check(4, "", "sums", 18, 16);
}

TUTTI_TEST_ISOLATED(MpiLayer, LeavesTheProgramItsDescriptors, LAYER)
{
    layer_check(2, "prlimit --nofile=256", "many", 32, 8);
}

TUTTI_TEST_ISOLATED(MpiLayer, TakesAbsoluteAddressesAndFortranKinds, LAYER)
{
    layer_check(2, "env " SPOILING, "types", 8, 0);
}

TUTTI_TEST_ISOLATED(MpiLayer, PacksAsMpiDoes, LAYER)
{
    layer_check(2, "", "layouts", 451, 0);
}

TUTTI_TEST_ISOLATED(MpiLayer, GathersIntoTypesThatDifferBetweenRanks, LAYER)
{
    layer_check(2, "", "gaps", 2, 0);
}

TUTTI_TEST_ISOLATED(MpiLayer, ScattersLongBlocksIntoGaps, LAYER)
{
    layer_check(3, "", "fetched", 2, 0);
}

TUTTI_TEST_ISOLATED(MpiLayer, ServesSeveralThreads, LAYER)
{
    layer_check(2, "", "threads", 402, 0);
}

TUTTI_TEST_ISOLATED(MpiLayer, LetsAPendingSendFinish, LAYER)
{
    layer_check(2, "", "pending", 2, 0);
}

TUTTI_TEST_ISOLATED(MpiLayer, PassesTheRestOn, LAYER)
{
    layer_check(3, "", "others", 0, 5);
}

/* Ranks agree on how many they serve, and serve some and pass some on. */
#define BOTH_WAYS "{ print $1, $3 + $8, ($3 > 0 && $8 > 0) }"

TUTTI_TEST_ISOLATED(MpiLayer, ServesSeveralMachines, LAYER)
{
    layer_run(
        3,
        "sh -c 'NCCL_HOSTID=$(((OMPI_COMM_WORLD_RANK + PMI_RANK) / 2)) NCCL_SOCKET_IFNAME=lo exec \"$@\"' sh",
        "machines", BOTH_WAYS, "3 100 1\n");
}

TUTTI_TEST_ISOLATED(MpiLayer, AdvancesWhileTheCallerIsInMpi, LAYER)
{
    layer_check(2, "", "blocked", 3, 0);
}

TUTTI_TEST_ISOLATED(MpiLayer, StartsWithoutWaitingForSetUp, LAYER)
{
    layer_check(2, "", "early", 2, 1);
}

/* tests/gpu/run.py runs these cases on a real GPU. */
TUTTI_TEST_ISOLATED(MpiLayer, StagesGpuMemory, LAYER)
{
    const char *driver = "env LD_LIBRARY_PATH=$BUILD/test/stand_in " SPOILING;
    if (shell_run("ls \"$BUILD/test/stand_in/libcuda.so.1\"").status != 0)
        TUTTI_TEST_SKIP("needs a build with CUDA");
    layer_check(2, driver, "memories", 400, 0);
    layer_run(2, driver, "foreign", BOTH_WAYS, "2 300 1\n");
    layer_check(2, driver, "gpus", 60, 0);
    layer_check(2, driver, "mixed-gpus", 60, 0);
    layer_check(2, driver, "overlapping", 32, 0);
    layer_check(2, driver, "types", 8, 0);
    layer_check(3, driver, "others", 0, 5);
    layer_check(2, driver, "untouched", 100, 0);
}

/* Debian builds it for Open MPI. */
TUTTI_TEST_ISOLATED(MpiLayer, ServesMpi4py, LAYER)
{
    need_layers();
    if (*SANITIZE_FLAGS || shell_run("/usr/bin/python3 -c 'import mpi4py, numpy'").status != 0)
        TUTTI_TEST_SKIP("needs mpi4py and NumPy, and a build without sanitizers");
    ASSERT_PRINTS(0, "      1 numpy passed\n      3 served 55 calls and passed on 0\n",
                  "mpiexec.openmpi %s -n 3 env LD_PRELOAD=$BUILD/lib/libtutti_openmpi.so /usr/bin/python3 "
                  "$SOURCE/tests/mpi/arrays.py numpy 2>&1 | grep -o 'served .* passed on [0-9]*\\|numpy "
                  "passed\\|.*Error.*' | sort | uniq -c",
                  mpis[0].flags);
}

TUTTI_TEST_ISOLATED(MpiLayer, IsRecordedAndReplayed, LAYER)
{
    need_layers();
    ASSERT_PRINTS(
        0, "1\n",
        "mpiexec.openmpi %s -n 3 env RCCL_REPLAY_FILE=log LD_PRELOAD=$BUILD/lib/libtutti_openmpi.so "
        "$BUILD/test/layer_openmpi random %u &>out && tutti replay --summary log.* &>out || cat out\n"
        "grep -c '^\\([0-9]\\{4,\\}\\) of \\1 calls replayed' out",
        mpis[0].flags, (unsigned)tutti_test_seed());
}

TUTTI_TEST_ISOLATED(MpiLayer, GivesErrorsToTheHandler, LAYER)
{
    layer_check(3, "", "mistakes", 10, 0);
}

TUTTI_TEST_ISOLATED(MpiLayer, NamesTheRightLayerForAProgram, LAYER)
{
    need_layers();
    ASSERT_MENTIONS(1, "needs libtutti_mpich.so",
                    "LD_PRELOAD=$BUILD/lib/libtutti_openmpi.so $BUILD/test/layer_mpich");
    ASSERT_MENTIONS(1, "needs libtutti_openmpi.so",
                    "LD_PRELOAD=$BUILD/lib/libtutti_mpich.so $BUILD/test/layer_openmpi");
}
