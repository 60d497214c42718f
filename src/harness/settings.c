#include "harness/settings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti_test.h>

#include "harness/support.h"

static const char usage[] =
    "Flags:\n"
    "  --gtest_list_tests          list the chosen cases\n"
    "  --gtest_filter=YES[-NO]     choose cases: patterns for Suite.Case with * and ?, joined by :\n"
    "  --gtest_output=json[:FILE]  write a report, by default to test_detail.json\n"
    "  --gtest_repeat=N            run each case N times, with rising seeds\n"
    "  --gtest_fail_fast           stop at the first case that fails\n"
    "Variables:\n"
    "  UT_MIN_GPUS, UT_MAX_GPUS    the range of rank counts\n"
    "  UT_POW2_GPUS=1              only rank counts that are powers of two\n"
    "  UT_PROCESS_MASK             1: ranks in one process; 2: a process for each; 3: both\n"
    "  UT_MULTITHREAD              in one process, 0: one thread for all ranks; 1: a thread for each\n"
    "  RCCL_MPI_LOG_ALL_RANKS=1    keep each rank's output in rccl_test_rank_<rank>.log\n"
    "  RCCL_TEST_LOG_DIR           the folder for those files\n"
    "  TUTTI_TEST_SEED             the seed of random cases\n"
    "  TUTTI_TEST_TIMEOUT          seconds allowed for each run, in place of the case's own limit\n"
    "  TUTTI_TEST_WRAPPER          a program that runs each worker, such as an emulator\n"
    "  TUTTI_TEST_MACHINES         each process's machine, in turn: names, or files of network namespaces\n"
    "  TUTTI_LEVEL, TUTTI_LEVEL_*  sizes, repeats and limits, as `tutti suite --level` sets them\n"
    "  GTEST_FILTER                the default of --gtest_filter\n";

static long long number_of(const char *name, const char *text, long long least, long long most)
{
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno || end == text || *end || value < least || value > most)
        tutti_harness_quit("%s is \"%s\", but must be a number from %lld to %lld", name, text, least, most);
    return value;
}

static long long variable_number(const char *name, long long least, long long most, long long unset)
{
    const char *text = tutti_variable_get(name, NULL);
    return text ? number_of(name, text, least, most) : unset;
}

/* What follows `prefix` in `text`, or NULL if it starts otherwise. */
static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static void flag_read(struct tutti_harness_settings *settings, const char *flag)
{
    const char *filter = after(flag, "--gtest_filter="), *repeat = after(flag, "--gtest_repeat=");
    const char *json_path = after(flag, "--gtest_output=json:");
    if (filter) {
        settings->filter = filter;
    } else if (repeat) {
        settings->repeat = (int)number_of("--gtest_repeat", repeat, 1, INT_MAX);
    } else if (json_path) {
        settings->json_path = json_path;
    } else if (strcmp(flag, "--gtest_output=json") == 0) {
        settings->json_path = "test_detail.json";
    } else if (strcmp(flag, "--gtest_list_tests") == 0) {
        settings->list = true;
    } else if (strcmp(flag, "--gtest_fail_fast") == 0) {
        settings->fail_fast = true;
    } else if (strcmp(flag, "--help") == 0 || strcmp(flag, "-h") == 0) {
        fputs(usage, stdout);
        exit(0);
    } else if (!after(flag, "--gtest_color=")) {
        tutti_harness_quit("unknown flag %s\n%s", flag, usage);
    }
}

static unsigned layouts_read(void)
{
    long long mask = variable_number("UT_PROCESS_MASK", 1, 3, 3);
    long long threads = variable_number("UT_MULTITHREAD", 0, 1, -1);
    unsigned shared = (threads != 0 ? TUTTI_TEST_THREADS : 0) | (threads != 1 ? TUTTI_TEST_ONE_THREAD : 0);
    return (mask & 1 ? shared : 0) | (mask & 2 ? TUTTI_TEST_PROCESSES : 0);
}

struct tutti_harness_settings tutti_harness_settings_read(int argc, char **argv)
{
    struct tutti_harness_settings settings = {
        .filter = tutti_variable_get("GTEST_FILTER", "*"),
        .repeat = 1,
        .min_ranks = (int)variable_number("UT_MIN_GPUS", 1, TUTTI_MAX_RANKS, 0),
        .max_ranks = (int)variable_number("UT_MAX_GPUS", 1, TUTTI_MAX_RANKS, 0),
        .power_of_two = variable_number("UT_POW2_GPUS", 0, 1, 0),
        .layouts = layouts_read(),
        .timeout_s = (int)variable_number("TUTTI_TEST_TIMEOUT", 1, INT_MAX, 0),
        .seed = (uint64_t)variable_number("TUTTI_TEST_SEED", 0, LLONG_MAX, 1),
    };
    if (variable_number("RCCL_MPI_LOG_ALL_RANKS", 0, 1, 0))
        settings.log_directory = tutti_variable_get("RCCL_TEST_LOG_DIR", ".");
    tutti_test_level(); /* so that a bad variable is reported once, and before any case */
    for (int i = 1; i < argc; i++)
        flag_read(&settings, argv[i]);
    return settings;
}
