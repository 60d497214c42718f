/* The harness reports what really happened: these run the specimens, and read the reports. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti_test.h>
#include <unistd.h>

#include "harness/protocol.h"
#include "harness/specimens/specimens.h"
#include "support/system.h"

/* The user's UT_* and NCCL_* variables must not reach the specimens. */
#define CASE(name) TUTTI_TEST_ISOLATED(Harness, name, .clean_env = true)

static struct program specimens_start(const char *filter, const char *flag)
{
    char *path = path_beside("/proc/self/exe", "tutti-HarnessSpecimens");
    char *filter_flag = text_format("--gtest_filter=%s", filter);
    struct program program = program_start(WORDS(path, filter_flag, flag));
    free(filter_flag);
    free(path);
    return program;
}

/* The output of the latest specimens to finish. */
static char *output;

/* `parts` must appear in the output in this order. */
static void specimens_finish(struct program *program, int status, const char *const *parts)
{
    program_finish(program);
    free(output);
    output = program->output;
    for (const char *rest = output; *parts; parts++) {
        const char *found = strstr(rest, *parts);
        TUTTI_ASSERT_MSG(found, "\"%s\" is missing or out of order in:\n%s", *parts, output);
        rest = found + strlen(*parts);
    }
    TUTTI_ASSERT_MSG(program->status == status, "the status is %d, after:\n%s", program->status, output);
}

static void specimens_run(const char *filter, const char *flag, int status, const char *const *parts)
{
    struct program program = specimens_start(filter, flag);
    specimens_finish(&program, status, parts);
}

#define EXPECT(filter, status, ...) specimens_run(filter, NULL, status, WORDS(__VA_ARGS__))

CASE(EveryEndingIsReportedAndTheRunGoesOn)
{
    EXPECT("Plain.*", 1, "[ RUN      ] Plain.Passes\nsaid by a passing case\n[       OK ] Plain.Passes (",
           "specimens.c:", "a \"quoted\"", "[  FAILED  ] Plain.Fails (",
           "the moon is down\n[  SKIPPED ] Plain.Skips (", "a skip needs a reason",
           "[  FAILED  ] Plain.SkipsWithoutAReason (", "last words", "killed by signal 6", "during: step 7",
           "[  FAILED  ] Plain.Crashes (", "exited with status 0", "[  FAILED  ] Plain.Exits (",
           "[       OK ] Plain.PassesAgain (", "timed out after 0.2 s", "[  FAILED  ] Plain.Hangs (",
           "\n2 passed, 5 failed, 1 skipped\n");
    EXPECT("Plain.Skips", 0, "\n0 passed, 0 failed, 1 skipped\n");
}

CASE(EveryAssertionCanFail)
{
    EXPECT("Assert.*", 1, "self->rank == 1 is false", "self->ranks + 1 is 2, not 3",
           "byte 2 of \"abc\" is 0x63, not 0x64", "lacks \"needle\"", "contains \"needle\"",
           "ncclGetVersion(NULL) gave", "version is NULL", "ncclCommDestroy(NULL) succeeded",
           "0 passed, 7 failed, 0 skipped");
}

CASE(ABadExitIsAFailure)
{
    EXPECT("AtExit.Isolated", 1, "exited with status 23", "0 passed, 1 failed");
    EXPECT("AtExit.Shared", 1, "exited with status 23", "[  FAILED  ] Workers.Exit", "1 passed, 1 failed");
}

CASE(FiltersAreGoogleTests)
{
    specimens_run("Plain.Pass*:Assert.?k-*Again", "--gtest_list_tests", 0, WORDS(""));
    TUTTI_ASSERT_MSG(strcmp(output, "Plain.\n  Passes\nAssert.\n  Ok\n") == 0, "the list is:\n%s", output);
    specimens_run("-P*:A*:L*:R*", "--gtest_list_tests", 0, WORDS("Variables.\n", "Talk.\n  Shares\n"));
    TUTTI_ASSERT_LACKS(output, "Plain.");
    EXPECT("Plain", 2, "the filter \"Plain\" matches no case");
    EXPECT("plain.*", 2, "matches no case");
    EXPECT("Plain.*-*", 2, "matches no case");
}

CASE(OtherFlags)
{
    specimens_run("Plain.*", "--gtest_fail_fast", 1, WORDS("1 passed, 1 failed, 0 skipped"));
    specimens_run("Plain.Passes", "--gtest_repeat=3", 0, WORDS("1 passed"));
    TUTTI_ASSERT_EQ(text_count(output, "said by"), 3);
    specimens_run("*", "--gtest_filtre=x", 2, WORDS("unknown flag --gtest_filtre=x"));
    setenv("UT_MAX_GPUS", "many", 1);
    EXPECT("*", 2, "UT_MAX_GPUS is \"many\"");
}

CASE(TheJsonReportHasEveryVerdict)
{
    char *folder = folder_create(), *flag = text_format("--gtest_output=json:%s/report.json", folder);
    specimens_run("Plain.Passes:Plain.Fails:Plain.Skips:Assert.Ok", flag, 1, WORDS("1 passed, 2 failed"));
    char *json = file_take(strchr(flag, ':') + 1);
    TUTTI_ASSERT_CONTAINS(json, "{\"name\": \"AllTests\", \"tests\": 4, \"failures\": 2,");
    TUTTI_ASSERT_CONTAINS(json, "{\"name\": \"Plain\", \"tests\": 3, \"failures\": 1,");
    TUTTI_ASSERT_CONTAINS(json, "\"result\": \"COMPLETED\"},\n");
    TUTTI_ASSERT_CONTAINS(json, "a \\\"quoted\\\"\\u0009back\\\\slash \\ufffd\\n");
    TUTTI_ASSERT_CONTAINS(json,
                          "\"result\": \"SKIPPED\", \"skipped\": [{\"message\": \"the moon is down\"}]}");
    TUTTI_ASSERT_EQ(text_count(json, "{"), text_count(json, "}"));
    TUTTI_ASSERT_EQ(text_count(json, "["), text_count(json, "]"));
    free(json);
    free(flag);
    folder_remove(folder);
}

CASE(VariablesAreSetClearedAndKeptApart)
{
    setenv("A", "a", 1);
    setenv("B", "b", 1);
    unsetenv("CUDA_DEVICE_MAX_CONNECTIONS");
    EXPECT("Variables.*", 0, "<a,b,unset,32>", "<set,unset,1,32>", "<set,unset,2,32>",
           "<unset,unset,only,32>");
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 1);
    EXPECT("Variables.Inherited", 0, "<a,b,unset,1>");
}

CASE(ProcessesGetQueuesForTheirRanks)
{
    unsetenv("CUDA_DEVICE_MAX_CONNECTIONS");
    EXPECT("Queues.OfProcesses", 0, "<processes unset>");
    EXPECT("Queues.*", 0, "<processes 32>", "<8 ranks 32>");
    setenv("UT_MAX_GPUS", "3", 1);
    EXPECT("Queues.OfOneThread", 0, "<3 ranks 16>");
}

CASE(CasesSeeTheLevel)
{
    static const char *const variables[][2] = {
        { "TUTTI_LEVEL", "3" },
        { "TUTTI_LEVEL_MEMORY_SIZES", "8,51,50" },
        { "TUTTI_LEVEL_BLOCK_SIZES", "96" },
        { "TUTTI_LEVEL_ITERATIONS", "7" },
        { "TUTTI_LEVEL_WARMUPS", "0" },
        { "TUTTI_LEVEL_MAX_MEMORY", "100" },
        { "TUTTI_LEVEL_PERCENT", "10" },
    };
    EXPECT("Levels.*", 0, "<level -1: 2 sizes to 1048576, blocks of 256, 20 after 1>");
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++)
        setenv(variables[i][0], variables[i][1], 1);
    EXPECT("Levels.*", 0, "<level 3: 2 sizes to 50, blocks of 96, 7 after 0><0><1><2><3><end>");
    setenv("TUTTI_LEVEL_MAX_MEMORY", "15", 1);
    EXPECT("Levels.*", 1, "too few for 2 buffers");
    setenv("TUTTI_LEVEL_PERCENT", "1%", 1);
    EXPECT("Levels.*", 2, "TUTTI_LEVEL_PERCENT is \"1%\", but must be");
}

CASE(LogScopesSeeOnlyTheirOwnLines)
{
    EXPECT("Logs.Scoped:Logs.Output", 0, "ncclGetVersion", "ncclMemAlloc", "2 passed");
    TUTTI_ASSERT_LACKS(output, "uniqueId");
    EXPECT("Logs.Missing", 1, "lacks \"WARN\"");
}

CASE(LogMacrosObeyNcclDebug)
{
    static const char *const levels[] = { "NONE", "WARN", "INFO", "TRACE" };
    for (size_t i = 0; i < TUTTI_COUNT_OF(levels); i++) {
        setenv("NCCL_DEBUG", levels[i], 1);
        EXPECT("Logs.Levels", 0, i ? "[rank 0] TEST WARN at warn\n" : "");
        TUTTI_ASSERT_EQ(text_count(output, " TEST "), i);
    }
}

CASE(OneRanksVerdictReachesAll)
{
    EXPECT("Ranks.*", 1, "output of rank 2 ----\nits output", "rank 2: ", "on purpose",
           "3 ranks as processes", "[  FAILED  ] Ranks.OneFails (", "rank 2: killed by signal 9",
           "[  FAILED  ] Ranks.OneCrashes (", "not today\n[  SKIPPED ] Ranks.OneSkips (", "timed out",
           "[  FAILED  ] Ranks.OneHangs (", "[       OK ] Ranks.NoneFails (", "rank 0: called more barriers",
           "no rank was left to pass", "async_error gave", "1 passed, 6 failed, 1 skipped");
    setenv("UT_PROCESS_MASK", "1", 1);
    EXPECT("Ranks.One*:Ranks.NoneFails", 1, "rank 2: ", "on purpose", "3 ranks as threads",
           "killed by signal 9", "not today", "timed out", "1 passed, 3 failed, 2 skipped");
}

static void placements_expect(const char *filter, const char *expected)
{
    char *lines = text_format("%s\n[       OK ]", expected);
    for (char *space = strchr(lines, ' '); space < strchr(lines, '['); space = strchr(space, ' '))
        *space = '\n';
    EXPECT(filter, 0, lines);
    TUTTI_ASSERT_EQ(text_count(output, "\n("), text_count(expected, "("));
    free(lines);
}

CASE(SweepsFollowTheOptionsAndVariables)
{
    placements_expect("Placed.Everywhere",
                      "(1t) (1t) (1t) (2p) (2t) (2o) (3p) (3t) (3o) (4p) (4t) (4o) (8p) (8t) (8o)");
    placements_expect("Placed.PowerOfTwo", "(2p) (4p) (8p)");
    EXPECT("Placed.Sparsely", 0, "(2", "(3", "(4");
    TUTTI_ASSERT(text_count(output, "p)") == 1 && text_count(output, "t)") == 1 &&
                 text_count(output, "o)") == 1);
    EXPECT("Placed.On*", 0, "needs at least 2 nodes", "needs a GPU", "0 passed, 0 failed, 2 skipped");

    setenv("UT_MIN_GPUS", "5", 1);
    setenv("UT_MAX_GPUS", "9", 1);
    setenv("UT_PROCESS_MASK", "2", 1);
    placements_expect("Placed.Everywhere", "(5p) (8p) (9p)");
    EXPECT("Placed.Sparsely", 0, "UT_MIN_GPUS", "0 passed, 0 failed, 1 skipped");
    setenv("UT_POW2_GPUS", "1", 1);
    setenv("UT_PROCESS_MASK", "1", 1);
    setenv("UT_MULTITHREAD", "0", 1);
    placements_expect("Placed.Everywhere", "(8o)");
}

static void rank_logs_check(char *folder, int ranks)
{
    for (int rank = 0; rank < ranks; rank++) {
        char *path = text_format("%s/rccl_test_rank_%d.log", folder, rank);
        char *text = file_take(path), *expected = text_format("hello from %d of %d\n", rank, ranks);
        TUTTI_ASSERT_CONTAINS(text, expected);
        free(expected);
        free(text);
        free(path);
    }
    folder_remove(folder);
}

CASE(OnlyRankZeroPrintsButAllCanBeLogged)
{
    char *folder = folder_create();
    setenv("RCCL_TEST_LOG_DIR", folder, 1);
    EXPECT("Talk.Shares", 0, "1 passed");
    TUTTI_ASSERT_EQ(text_count(output, "hello from 0 of 8"), 2);
    TUTTI_ASSERT_EQ(text_count(output, "hello from 7 of 8"), 1);

    setenv("RCCL_MPI_LOG_ALL_RANKS", "1", 1);
    setenv("UT_MAX_GPUS", "3", 1);
    EXPECT("Talk.Shares", 0, "hello from 0 of 3");
    rank_logs_check(folder, 3);
}

enum { JOB_RANKS = 3 };

/* Plays the launcher. Every rank must exit with `status`, and rank 0 print `parts`. */
static void job_run(const char *filter, int status, const char *const *parts)
{
    char job[TUTTI_JOB_TEXT_BYTES];
    TUTTI_ASSERT_OK(tutti_job_create(job));
    setenv("TUTTI_JOB", job, 1);
    setenv("TUTTI_RANKS", (char[]){ '0' + JOB_RANKS, 0 }, 1);
    struct program ranks[JOB_RANKS];
    for (int rank = 0; rank < JOB_RANKS; rank++) {
        setenv("TUTTI_RANK", (char[]){ (char)('0' + rank), 0 }, 1);
        ranks[rank] = specimens_start(filter, NULL);
    }
    for (int rank = JOB_RANKS - 1; rank > 0; rank--) {
        specimens_finish(&ranks[rank], status, WORDS(""));
        TUTTI_ASSERT_LACKS(output, " passed, ");
    }
    specimens_finish(&ranks[0], status, parts);
}

CASE(UnderALauncherAllRanksReachOneVerdict)
{
    job_run("Ranks.*", 1,
            WORDS("rank 2: ", "on purpose", "rank 2: killed by signal 9", "not today", "timed out",
                  "[       OK ] Ranks.NoneFails (", "called more barriers", "1 passed, 6 failed, 1 skipped"));

    char *folder = folder_create();
    setenv("RCCL_TEST_LOG_DIR", folder, 1);
    setenv("RCCL_MPI_LOG_ALL_RANKS", "1", 1);
    job_run("Plain.Passes:Talk.*:Placed.*", 0,
            WORDS("hello from 0 of 3", "(3p)", "needs a power of two of ranks, and the job has 3",
                  "needs at least 2 nodes, and the job has 1", "needs a GPU",
                  "4 passed, 0 failed, 3 skipped"));
    rank_logs_check(folder, JOB_RANKS);
}

/* If a process is left, the lifeline never ends and the case times out. */
static void orphans_look_for(const char *filter, int signal_number, int status)
{
    int ends[2];
    TUTTI_ASSERT(pipe(ends) == 0 && dup2(ends[1], LIFELINE_FD) == LIFELINE_FD);
    close(ends[1]);
    struct program program = specimens_start(filter, NULL);
    close(LIFELINE_FD);
    char mark;
    for (int rank = 0; rank < 2; rank++)
        TUTTI_ASSERT_EQ(read(ends[0], &mark, 1), 1);
    kill(program.pid, signal_number);
    specimens_finish(&program, status, WORDS(""));
    tutti_test_note("waiting for the processes of %s to end", filter);
    free(descriptor_drain(ends[0]));
}

CASE(NoProcessIsLeftBehind)
{
    orphans_look_for("Parents.Pass", 0, 0);
    orphans_look_for("Parents.Crash", 0, 1);
    orphans_look_for("Parents.Hang", SIGKILL, 128 + SIGKILL);
    setenv("TUTTI_TEST_TIMEOUT", "2", 1);
    orphans_look_for("Parents.Hang", 0, 1);
}

/* A harness that lost failures would pass all of the above, so that much is checked without its help. */
int main(int argc, char **argv)
{
    if (!getenv(TUTTI_WORKER_VARIABLE)) {
        struct program program = specimens_start("Assert.Truth", NULL);
        program_finish(&program);
        if (program.status != 1) {
            printf("A failing case gave status %d:\n%s", program.status, program.output);
            exit(1);
        }
        free(program.output);
    }
    return tutti_test_main(argc, argv);
}
