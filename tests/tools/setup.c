/* The examples, an installed copy, and the script behind `make test`. */
#include <unistd.h>

#include "shell.h"

#define PI_OF_THREE "3 ranks make pi 3.141592654\n"
#define PLAIN_SUMS "rank 0 has 2 4 30\nrank 1 has 2 4 30\n"

TUTTI_TEST(Examples, PlainNccl)
{
    ASSERT_PRINTS(0, PLAIN_SUMS, "\"$BUILD/examples/plain_nccl\" | sort");
}

TUTTI_TEST(Examples, Launched)
{
    ASSERT_PRINTS(0, PI_OF_THREE, "tutti run -n 3 \"$BUILD/examples/launched\"");
    ASSERT_PRINTS(0, "1 ranks make pi 3.141592654\n", "\"$BUILD/examples/launched\"");
}

TUTTI_TEST(Examples, HostStreams)
{
    ASSERT_PRINTS(0, "layer 0 averages 1.5\nlayer 1 averages 11.5\nlayer 2 averages 21.5\n",
                  "tutti run -n 4 \"$BUILD/examples/host_streams\"");
}

TUTTI_TEST(Examples, Elastic)
{
    ASSERT_PRINTS(0,
                  "step 0 had 4 ranks\nstep 1 had 4 ranks\nstep 2 had 4 ranks\nstep 3 had 4 ranks\nkilled\n",
                  "tutti run -n 4 --keep-going \"$BUILD/examples/elastic\" 2>log\n"
                  "test $? = 137 && grep -q 'rank 3 .* has exited or been killed' log && echo killed");
}

TUTTI_TEST(Examples, GpuRanks)
{
    shell_need_gpu();
    ASSERT_PRINTS(0, "4\n", "\"$BUILD/examples/gpu_ranks\" | grep -c 'has 10$'");
}

/* Installs under DESTDIR and moves the copy, so nothing in it may depend on where it was meant to be. */
#define INSTALL                                                                                             \
    "set -e; DESTDIR=$PWD/staged cmake --install \"$BUILD\" --prefix /opt/tutti >log; mv staged/opt/tutti " \
    ".\n"                                                                                                   \
    "export CFLAGS='" SANITIZE_FLAGS                                                                        \
    "' PATH=$PWD/tutti/bin:$PATH; test $(command -v tutti) = $PWD/tutti/bin/tutti\n"

TUTTI_TEST(Install, ServesPkgConfig)
{
    ASSERT_PRINTS(
        0, TUTTI_VERSION "\n" PI_OF_THREE "1 passed, 0 failed, 0 skipped\n",
        INSTALL
        "export PKG_CONFIG_PATH=$(dirname $(find $PWD -name tutti.pc)); pkg-config --modversion tutti\n"
        "build() { cc $CFLAGS \"$SOURCE/examples/$1.c\" -o $1 $(pkg-config --cflags --libs $2) "
        "-Wl,-rpath,$(pkg-config --variable=libdir $2); }\n"
        "build launched tutti; tutti run -n 3 ./launched\n"
        "build own_test tutti_test; ./own_test | tail -n 1");
}

TUTTI_TEST(Install, ServesCmake, .timeout_s = 180)
{
    ASSERT_PRINTS(
        0, PI_OF_THREE PLAIN_SUMS "1 passed, 0 failed, 0 skipped\n",
        INSTALL
        "cmake -S \"$SOURCE/examples\" -B examples -DCMAKE_PREFIX_PATH=$PWD/tutti >log\n"
        "cmake --build examples >log\n"
        "tutti run -n 3 examples/launched; examples/plain_nccl | sort; examples/own_test | tail -n 1");
}

/* `add NAME SCRIPT` adds a test program to a CTest folder. */
#define SUITE(programs)                                                                  \
    "add() { echo \"add_test($1 sh -c \\\"$2\\\")\" >>CTestTestfile.cmake; }\n" programs \
    "\npython3 \"$SOURCE/scripts/run_tests.py\" . 2>&1 | tail -n 1"

TUTTI_TEST(MakeTest, SumsTheCasesOfAllPrograms)
{
    ASSERT_PRINTS(0, "8 passed, 0 failed, 3 skipped\n",
                  SUITE("add long 'seq 100000 && echo 5 passed, 0 failed, 1 skipped'\n"
                        "add short 'echo 2 passed, 0 failed, 2 skipped'; add silent true"));
    ASSERT_PRINTS(1, "1 passed, 2 failed, 0 skipped\n",
                  SUITE("add a 'echo 1 passed, 2 failed, 0 skipped && false'"));
}

/* `left` and `right` end only if they run at once, and `alone` fails if it does not come after them. */
static void check_side_by_side(const char *label)
{
    ASSERT_PRINTS(0, "3 passed, 0 failed, 0 skipped\n",
                  SUITE("echo 'touch $1; until test -e $2; do sleep 0.01; done; touch $1.done' >meet\n"
                        "add alone 'ls a.done b.done'; add left 'sh meet a b'; add right 'sh meet b a'\n"
                        "echo 'set_tests_properties(left right PROPERTIES LABELS %s)' "
                        ">>CTestTestfile.cmake"),
                  label);
}

TUTTI_TEST(MakeTest, RunsSideBySideOnlyWhatSharesCores)
{
    if (shell_run("(($(nproc) >= 2))").status != 0)
        TUTTI_TEST_SKIP("needs two CPUs");
    check_side_by_side("shares-cores");
}

TUTTI_TEST(MakeTest, RunsWhatSleepsBesideItsLike)
{
    if (access("/dev/nvidiactl", F_OK) == 0)
        TUTTI_TEST_SKIP("needs a machine without a GPU");
    check_side_by_side("sleeps");
}

TUTTI_TEST(MakeTest, CountsCrashedAndMissingProgramsAsFailures)
{
    ASSERT_PRINTS(
        1, "4 passed, 3 failed, 0 skipped\n",
        SUITE("add early 'kill -KILL $$'; add late 'echo 4 passed, 0 failed, 0 skipped && kill -KILL $$'\n"
              "echo 'add_test(missing ./absent)' >>CTestTestfile.cmake"));
    ASSERT_PRINTS(1, "0 passed, 1 failed, 0 skipped\n", SUITE(""));
}
