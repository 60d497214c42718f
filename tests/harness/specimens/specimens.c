/* Cases that end in every way a case can. */
#include "harness/specimens/specimens.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/check.h"

static void hang(void)
{
    for (;;)
        pause();
}

/* Cannot finish unless every rank comes. */
static void allreduce_join(const struct tutti_test_rank *self)
{
    int value = 1;
    TUTTI_ASSERT_OK(ncclAllReduce(&value, &value, 1, ncclInt, ncclSum, self->comm, NULL));
    TUTTI_ASSERT_EQ(value, self->ranks);
}

#define PLAIN(suite, name, ...) \
    TUTTI_TEST(suite, name)     \
    {                           \
        __VA_ARGS__;            \
    }

PLAIN(Plain, Passes, puts("said by a passing case"))
PLAIN(Plain, Fails, TUTTI_TEST_FAIL("a \"quoted\"\tback\\slash \xff"))
PLAIN(Plain, Skips, TUTTI_TEST_SKIP("the moon is %s", "down"))
PLAIN(Plain, SkipsWithoutAReason, TUTTI_TEST_SKIP("%s", ""))
PLAIN(Plain, Crashes, puts("last words"), tutti_test_note("step %d", 7), abort())
PLAIN(Plain, Exits, exit(0))
PLAIN(Plain, PassesAgain, TUTTI_ASSERT(!self->comm))

TUTTI_TEST(Plain, Hangs, .timeout_s = 0.2)
{
    hang();
}

PLAIN(Assert, Truth, TUTTI_ASSERT(self->rank == 1))
PLAIN(Assert, Equal, TUTTI_ASSERT_EQ(self->ranks + 1, 3))
PLAIN(Assert, Bytes, TUTTI_ASSERT_BYTES_EQ("abc", "abd", 3))
PLAIN(Assert, Contains, TUTTI_ASSERT_CONTAINS("hay", "needle"))
PLAIN(Assert, Lacks, TUTTI_ASSERT_LACKS("a needle", "needle"))
PLAIN(Assert, Ok, TUTTI_ASSERT_OK(ncclGetVersion(NULL)))
PLAIN(Assert, Result, TUTTI_ASSERT_RESULT(ncclCommDestroy(NULL), ncclInvalidUsage))

static void exit_badly(void)
{
    _exit(23);
}

PLAIN(AtExit, Shared, atexit(exit_badly))

TUTTI_TEST_ISOLATED(AtExit, Isolated)
{
    atexit(exit_badly);
}

static void variables_print(void)
{
    static const char *const names[] = { "A", "B", "C", "CUDA_DEVICE_MAX_CONNECTIONS" };
    for (size_t i = 0; i < TUTTI_COUNT_OF(names); i++)
        printf("%s%s", i ? "," : "<", getenv(names[i]) ? getenv(names[i]) : "unset");
    puts(">");
}

PLAIN(Variables, Spoiled, setenv("C", "spoiled", 1))

TUTTI_TEST_ISOLATED(Variables, Inherited)
{
    variables_print();
}

TUTTI_TEST(Variables, Changed, .env = { "A=set", "B" }, .variants = { "C=1", "C=2" })
{
    variables_print();
}

TUTTI_TEST(Variables, Clean, .clean_env = true, .env = { "C=only" })
{
    variables_print();
}

TUTTI_TEST_RANKS(Queues, OfProcesses, EXACTLY(2), HOST, .layouts = TUTTI_TEST_PROCESSES)
{
    const char *queues = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    TUTTI_ASSERT(self->rank == 0 || !queues);
    printf("<processes %s>\n", queues ? queues : "unset");
}

TUTTI_TEST_RANKS(Queues, OfOneThread, HOST, .layouts = TUTTI_TEST_ONE_THREAD)
{
    printf("<%d ranks %s>\n", self->ranks, getenv("CUDA_DEVICE_MAX_CONNECTIONS"));
}

TUTTI_TEST(Logs, Scoped)
{
    ncclGetVersion(NULL);
    struct tutti_test_log *log = tutti_test_log_begin("WARN", NULL);
    ncclGetUniqueId(NULL);
    TUTTI_ASSERT_CONTAINS(tutti_test_log_text(log), "uniqueId");
    TUTTI_ASSERT_LACKS(tutti_test_log_text(log), "ncclGetVersion");
    tutti_test_log_end(log);
    ncclMemAlloc(NULL, 1);
}

PLAIN(Logs, Missing, TUTTI_ASSERT_CONTAINS(tutti_test_log_text(tutti_test_log_begin("INFO", NULL)), "WARN"))
PLAIN(Logs, Levels, TEST_WARN("at %s", "warn"), TEST_INFO("at info"), TEST_TRACE("at trace"))

TUTTI_TEST(Logs, Output)
{
    puts("before");
    struct tutti_test_log *output = tutti_test_output_begin();
    printf("out ");
    TUTTI_ASSERT_LACKS(tutti_test_log_text(output), "before");
    fputs("and error", stderr);
    TUTTI_ASSERT_CONTAINS(tutti_test_log_text(output), "out and error");
    tutti_test_log_end(output);
}

/* The last rank does something, while the others wait for it in the library. */
#define LAST_RANK(name, limit_s, ...)                                           \
    TUTTI_TEST_RANKS(Ranks, name, .min_ranks = 3, HOST, .timeout_s = (limit_s)) \
    {                                                                           \
        if (self->rank == self->ranks - 1)                                      \
            (__VA_ARGS__);                                                      \
        allreduce_join(self);                                                   \
    }

LAST_RANK(OneFails, 0, puts("its output"), TUTTI_TEST_FAIL("on purpose"))
LAST_RANK(OneCrashes, 0, raise(SIGKILL))
LAST_RANK(OneSkips, 0, TUTTI_TEST_SKIP("not today"))
LAST_RANK(OneHangs, 0.5, hang())
LAST_RANK(NoneFails, 0, TEST_INFO("all is well"))

TUTTI_TEST_RANKS(Ranks, OneMissesABarrier, .min_ranks = 2, .layouts = TUTTI_TEST_PROCESSES, HOST)
{
    if (self->rank == 0)
        tutti_test_barrier();
}

TUTTI_TEST_RANKS(Ranks, AllDie, .layouts = TUTTI_TEST_PROCESSES, HOST)
{
    tutti_test_die();
}

TUTTI_TEST_RANKS(Ranks, BreakTheCommunicator, .min_ranks = 2, HOST)
{
    int value = 0;
    ncclAllReduce(&value, &value, 1, ncclInt, self->rank ? ncclSum : ncclMax, self->comm, NULL);
}

TUTTI_TEST_RANKS(Talk, Shares, HOST)
{
    for (int root = 0; root < self->ranks; root++) {
        int value = self->rank;
        tutti_test_share(&value, sizeof value, root);
        TUTTI_ASSERT_EQ(value, root);
    }
    printf("hello from %d of %d\n", self->rank, self->ranks);
}

/* Prints its placement, as "(4p)". */
static void placement_print(const struct tutti_test_rank *self)
{
    pid_t last = getpid();
    tutti_test_share(&last, sizeof last, self->ranks - 1);
    if (self->rank == 0)
        printf("(%d%c)\n", self->ranks, self->driven > 1 ? 'o' : last == getpid() ? 't' : 'p');
}

#define PLACED(name, ...)                             \
    TUTTI_TEST_RANKS(Placed, name, HOST, __VA_ARGS__) \
    {                                                 \
        placement_print(self);                        \
    }

PLACED(Everywhere, SWEEP)
PLACED(Sparsely, .min_ranks = 2, .max_ranks = 4, SPARSE)
PLACED(PowerOfTwo, .min_ranks = 2, .power_of_two = true, .layouts = TUTTI_TEST_PROCESSES)
PLACED(OnTwoNodes, .min_nodes = 2)

TUTTI_TEST_RANKS(Placed, OnAGpu, GPU, .env = { "TUTTI_DEVICE=none" })
{
    TUTTI_TEST_FAIL("ran without a GPU");
}

/* Each rank leaves a child behind, and says so on the lifeline. */
static void child_leave(void)
{
    if (fork() == 0)
        hang();
    TUTTI_ASSERT_EQ(write(LIFELINE_FD, "+", 1), 1);
    tutti_test_barrier();
}

#define PARENT(name, ...)                                                              \
    TUTTI_TEST_RANKS(Parents, name, EXACTLY(2), .layouts = TUTTI_TEST_PROCESSES, HOST) \
    {                                                                                  \
        child_leave();                                                                 \
        __VA_ARGS__;                                                                   \
    }

PARENT(Pass, tutti_test_barrier())
PARENT(Crash, raise(SIGKILL))
PARENT(Hang, hang())

TUTTI_TEST(Levels, Shown)
{
    const struct tutti_level *level = tutti_test_level();
    struct tutti_level_list sizes = tutti_test_sizes(2);
    printf("<level %d: %d sizes to %zu, blocks of %zu, %d after %d>", level->number, sizes.count,
           sizes.values[sizes.count - 1], level->block_sizes.values[0], level->iterations, level->warmups);
    for (uint64_t i = 0; i < tutti_test_sample_count(40); i++)
        printf("<%d>", (int)tutti_test_sample(40, i) / 10);
    puts("<end>");
}
