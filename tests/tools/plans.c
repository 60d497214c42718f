/* Tutti's own plans, and that its cases find the faults of faults.c. */
#include "shell.h"

/* A missing wait loses a race, nearly always in the first round. */
static void failures_check(const char *fault, int rounds, const char *failed)
{
    ASSERT_PRINTS(
        0, failed,
        "FAULT=%s " PRELOADED(
            "faults") "$BUILD/test/rccl-UnitTests --gtest_repeat=%d --gtest_filter="
                      "'AllReduce.BiasInt32_*:Broadcast.*Place:Gather.InPlace:GroupCall.Multistream' >log\n"
                      "echo $(sed -n 's/^.  FAILED  . \\([^ ]*\\)$/\\1/p' log) $(tail -n 1 log)",
        fault, rounds);
}

TUTTI_TEST(Faults, FailTheirOwnCasesAndNoOthers,
           .env = { "TUTTI_DEVICE=none", "UT_MIN_GPUS=2", "UT_MAX_GPUS=2", "UT_PROCESS_MASK=2",
                    "UT_DATATYPES", "UT_REDOPS" })
{
    failures_check("none", 1, "8 passed, 0 failed, 0 skipped\n");
    failures_check("operator", 1, "AllReduce.BiasInt32_Min 7 passed, 1 failed, 0 skipped\n");
    failures_check("tail", 1, "Broadcast.OutOfPlace Broadcast.InPlace 6 passed, 2 failed, 0 skipped\n");
    failures_check("wait", 5, "GroupCall.Multistream 7 passed, 1 failed, 0 skipped\n");
}

/* The higher levels take too long to run here. Each of their tests must have its program and cases. */
TUTTI_TEST(TestPlans, EveryLevelNamesRealTests)
{
    if (shell_run("tutti suite --help").status != 0)
        TUTTI_TEST_SKIP("needs a build with libfyaml");
    ASSERT_PRINTS(
        0, "",
        "plans=$BUILD/share/tutti/plans\n"
        "for level in {0..4}; do\n"
        "    tutti suite --dry-run --level $level --levels $plans/definitions.yaml || exit\n"
        "done >commands\n"
        "grep -o '/test/[^ ]*_perf ' commands | sort -u >programs || exit\n"
        "while read -r program; do test -x \"$BUILD$program\" || exit; done <programs\n"
        "grep -o '/test/[^ ]* .\\?--gtest_filter=[^ ]*' commands | tr -d \\' | sort -u >cases || exit\n"
        "while read -r program filter; do\n"
        "    \"$BUILD$program\" \"$filter\" --gtest_list_tests >list || exit\n"
        "done <cases");
}
