/* tutti perf and tutti info. */
#include <math.h>
#include <stdlib.h>

#include "base/util.h"
#include "shell.h"

#define ALL_RIGHT "# Out of bounds values : 0 OK\n"
/* Of a table: size, count, type, redop, root and the two #wrong columns. */
#define LABELS " | awk '!/^#/ { print $1, $2, $3, $4, $5, $9, $13 }'"

static const struct {
    const char *name, *row;
    double bus_factor;
} with_three_ranks[] = {
    { "all_reduce", "1000 250 float sum -1 0 0\n", 4.0 / 3 },
    { "all_reduce_bias", "1000 250 float sum -1 0 0\n", 4.0 / 3 },
    { "reduce", "1000 250 float sum 0 0 0\n", 1 },
    { "broadcast", "1000 250 float none 0 0 0\n", 1 },
    { "sendrecv", "1000 250 float none -1 0 N/A\n", 1 },
    /* A third of 1000 bytes, rounded down to 16. */
    { "reduce_scatter", "960 80 float sum -1 0 0\n", 2.0 / 3 },
    { "all_gather", "960 80 float none -1 0 0\n", 2.0 / 3 },
    { "gather", "960 80 float none 0 0 0\n", 2.0 / 3 },
    { "scatter", "960 80 float none 0 0 0\n", 2.0 / 3 },
    { "alltoall", "960 80 float none -1 0 0\n", 2.0 / 3 },
    { "alltoallv", "960 80 float none -1 0 0\n", 2.0 / 3 },
};

TUTTI_TEST(Perf, AnswersToEachNameOfNcclTests, ON_HOST)
{
    for (size_t i = 0; i < TUTTI_COUNT_OF(with_three_ranks); i++)
        ASSERT_PRINTS(0, with_three_ranks[i].row, "\"$BUILD/test/%s_perf\" --ranks 3 -b 1000 -e 1000" LABELS,
                      with_three_ranks[i].name);
}

TUTTI_TEST(Perf, DerivesBandwidthsAsNcclTestsDoes, ON_HOST)
{
    for (size_t i = 0; i < TUTTI_COUNT_OF(with_three_ranks); i++) {
        struct shell_result result =
            shell_run("tutti perf %s --ranks 3 -b 48K -e 48K -Z csv | tail -n 1 | cut -d, -f11-13 | tr , ' '",
                      with_three_ranks[i].name);
        char *rest;
        double time_us = strtod(result.out, &rest), algbw = strtod(rest, &rest), busbw = strtod(rest, NULL);
        TUTTI_ASSERT_MSG(result.status == 0 && fabs(algbw * time_us * 1000 / (48 * 1024) - 1) < 1e-4 &&
                             fabs(busbw / algbw - with_three_ranks[i].bus_factor) < 1e-4,
                         "time, algbw and busbw are %s", result.out);
    }
}

TUTTI_TEST(Perf, SweepsSizesTypesOperatorsAndRoots, ON_HOST)
{
    const char *sizes = " | awk '!/^#/ { printf \"%s \", $1 }'";
    ASSERT_PRINTS(0, "8 32 128 512 ", "tutti perf all_reduce -b 8 -e 1K -f 4%s", sizes);
    ASSERT_PRINTS(0, "0 1024 2048 0 1024 2048 ", "tutti perf all_reduce -b 0 -e 2k -i 1K -N 2%s", sizes);
    ASSERT_PRINTS(0, "0 1 2 4 ", "tutti perf -d int8 all_reduce -b 0 -e 4 -f 2%s", sizes);
    ASSERT_PRINTS(0, "144\n",
                  "tutti perf reduce --ranks 2 -b 64 -e 64 -n 1 -d all -o all -r all" LABELS
                  " | sort -u | grep -c ' 0 0$'");
}

static void check_modes(const char *const *modes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ASSERT_MENTIONS(0, ALL_RIGHT, "tutti perf all_reduce -b 8 -e 1M -f 50 -n 3 %s", modes[i]);
}

static const char *const modes_of_any_rank[] = {
    "--ranks 4 -g 2 -m 3",
    "--ranks 4 -t 2 -p 1",
    "-t 2 -g 2 -y 0",
    "--ranks 2 -z 1 -m 2",
    "--ranks 2 -z 2 -y 0",
    "--ranks 2 -z 3 -m 2 -a 3",
    "--ranks 2 -R 1 -u 1 -c 2",
    "--ranks 4 -g 2 -R 2",
    "--ranks 2 --memory malloc -y 1",
    "--ranks 2 -w 0 -x 1 -T 30 -D 0 -A 0 --no-pin",
};

TUTTI_TEST(Perf, RunsInEachMode, ON_HOST)
{
    check_modes(modes_of_any_rank, TUTTI_COUNT_OF(modes_of_any_rank));
    ASSERT_MENTIONS(0, ALL_RIGHT, "tutti perf broadcast -b 8M -e 8M -n 40 -E 1 -u 3");
}

TUTTI_TEST(Perf, RunsInEachModeOnGpuRanks, .timeout_s = 300)
{
    static const char *const modes[] = { "--ranks 2 -G 2", "--ranks 2 --memory device -o mulsum",
                                         "--ranks 2 --memory managed", "--ranks 2 --memory pinned",
                                         "--ranks 2 --memory pool" };
    shell_need_gpu();
    ASSERT_MENTIONS(0, "# GPU ranks: 2 ", "tutti perf all_reduce --ranks 2 -b 8 -e 8");
    check_modes(modes_of_any_rank, TUTTI_COUNT_OF(modes_of_any_rank));
    check_modes(modes, TUTTI_COUNT_OF(modes));
}

TUTTI_TEST(Perf, RunsUnderTheLauncher, ON_HOST)
{
    ASSERT_PRINTS(0, "96 4 float none -1 0 0\n",
                  "tutti run -n 3 tutti perf all_gather -g 2 -b 96 -e 96" LABELS);
    ASSERT_MENTIONS(2, "--ranks 4 disagrees with the launcher",
                    "tutti run -n 2 tutti perf all_reduce --ranks 4");
}

TUTTI_TEST(Perf, ReportsWrongValues, ON_HOST)
{
    const char *command = CORRUPTED "tutti perf all_reduce --ranks 3 -b 1K -e 1K";
    ASSERT_PRINTS(1, "1024 256 float sum -1 2 2\n", "%s -c 2 2>/dev/null" LABELS, command);
    ASSERT_MENTIONS(1, "# Out of bounds values : 2 FAILED\n", "%s", command);
    ASSERT_MENTIONS(1, "rank 1: all_reduce of 256 float, sum, 3 ranks, in place, seed 1: element 255 is",
                    "%s", command);
    ASSERT_MENTIONS(1, "\"wrong\": 2,", "%s -Z json", command);
    ASSERT_PRINTS(0, "1024 256 float sum -1 N/A N/A\n", "%s -c 0" LABELS, command);
}

TUTTI_TEST(Perf, FailsBelowTheLeastBandwidth, ON_HOST)
{
    const char *command = "tutti perf broadcast -b 1M -e 1M";
    ASSERT_MENTIONS(1, "under 90% of NCCL_TESTS_MIN_BW", "NCCL_TESTS_MIN_BW=900000000 %s", command);
    ASSERT_MENTIONS(0, ALL_RIGHT, "NCCL_TESTS_MIN_BW=0.0001 %s", command);
}

TUTTI_TEST(Perf, WritesJsonAndCsv, ON_HOST)
{
    ASSERT_PRINTS(
        0, "a\"\\b.json 2 [8, 16] None True True\n",
        "tutti perf sendrecv --ranks 2 -b 8 -e 16 -f 2 -I 1 -K 2 -S 1 -M 1 -X 'a\"\\b.json' >table\n"
        "python3 -c 'import json, sys; r = json.load(sys.stdin); row = r[\"results\"][0]; f = "
        "row[\"in_place\"]\n"
        "print(r[\"command\"][-1], r[\"ranks\"], [x[\"size\"] for x in r[\"results\"]], f[\"wrong\"],\n"
        "      0 < f[\"i_min_us\"] <= f[\"i_p99_us\"] <= f[\"i_max_us\"], \"timestamp\" in row)' <*.json");
    ASSERT_PRINTS(0,
                  "collective,ranks,rank_kind,memory,size,count,type,redop,root,in_place,wrong\n"
                  "reduce,2,host,nccl,8,4,half,max,1,0,0\nreduce,2,host,nccl,8,4,half,max,1,1,0\n",
                  "tutti perf reduce --ranks 2 -b 8 -e 8 -d half -o max -r 1 -X out >/dev/null && cut -d, "
                  "-f1-10,14 out");
    ASSERT_MENTIONS(1, "cannot write to no/such.json: No such file", "tutti perf reduce -J no/such.json");
    ASSERT_MENTIONS(1, "cannot write to /dev/full: No space", "tutti perf reduce -J /dev/full");
}

TUTTI_TEST(Perf, RefusesBadInputByName, ON_HOST)
{
    static const char *const cases[][2] = {
        { "", "needs a collective" },
        { "all_reduse", "not 'all_reduse'" },
        { "reduce gather", "unexpected argument 'gather'" },
        { "alltoall -F 1", "-F (--enable_cache_flush) 1 is not supported" },
        { "alltoall -R 1 -D 1", "-D 1 needs -R 2" },
        { "alltoall -R 2 -D 5", "-D (--device_implementation) takes an integer" },
        { "alltoall -R 2 -D 1 -V 0", "-V (--device_cta_count) takes an integer" },
        { "reduce -R 2 -D 3", "-D 3 is only for alltoall, not reduce" },
        { "alltoall -R 2 -D 3 -g 2 -y 1", "-D 3 cannot be used with -y 1" },
        { "reduce -b 1X", "-b (--minbytes) takes a size" },
        { "reduce -e -1", "-e (--maxbytes) takes a size" },
        { "reduce -b 2K -e 1K", "is above -e" },
        { "reduce -i 0", "-i 0" },
        { "reduce -n 0", "-n (--iters) takes an integer" },
        { "reduce -d float128", "not 'float128'" },
        { "reduce --ranks 2 -r 2", "-r 2 is not one of the 2 ranks" },
        { "reduce --ranks 3 -g 2", "not a multiple" },
        { "reduce --memory device", "--memory device needs GPU ranks" },
        { "reduce -G 1", "-G needs GPU ranks" },
    };
    for (size_t i = 0; i < TUTTI_COUNT_OF(cases); i++)
        ASSERT_MENTIONS(2, cases[i][1], "tutti perf %s", cases[i][0]);
    ASSERT_MENTIONS(2, "NCCL_TESTS_SPLIT is not supported", "NCCL_TESTS_SPLIT='MOD 2' tutti perf reduce");
    ASSERT_MENTIONS(1, "TUTTI_TIMEOUT", "TUTTI_TIMEOUT=soon tutti perf reduce");
}

TUTTI_TEST(Info, ShowsTheVersionAndEverySetting)
{
    struct shell_result result = shell_run("TUTTI_CPU=baseline TUTTI_JOB=hush tutti info");
    TUTTI_ASSERT_EQ(result.status, 0);
    TUTTI_ASSERT_CONTAINS(result.out, TUTTI_VERSION);
    TUTTI_ASSERT_CONTAINS(result.out, "baseline kernels");
    TUTTI_ASSERT_CONTAINS(result.out, "TUTTI_CPU=auto  (now baseline)");
    TUTTI_ASSERT_LACKS(result.out, "hush");
    for (int i = 0; tutti_setting_get(i); i++)
        TUTTI_ASSERT_CONTAINS(result.out, tutti_setting_get(i)->name);
    ASSERT_MENTIONS(1, "TUTTI_CPU", "TUTTI_CPU=abacus tutti info");
}

#define SIZES " | awk '!/^#/ { print $1 }' | xargs"
#define LEVEL                                                                              \
    "export TUTTI_LEVEL=1 TUTTI_LEVEL_MEMORY_SIZES=4096,64,1000 TUTTI_LEVEL_ITERATIONS=3 " \
    "TUTTI_LEVEL_WARMUPS=2 TUTTI_LEVEL_MAX_MEMORY=8192 TUTTI_LEVEL_PERCENT=0.1 "           \
    "TUTTI_LEVEL_BLOCK_SIZES=96,1024\n"

TUTTI_TEST(PerfLevels, GiveWhatFlagsLeaveOut, ON_HOST)
{
    ASSERT_PRINTS(0, "4096 64 1000\n", LEVEL "tutti perf all_reduce --ranks 2" SIZES);
    ASSERT_MENTIONS(0, "# iters: 3, agg iters: 1, warmup iters: 2,", LEVEL "tutti perf all_reduce");
    ASSERT_MENTIONS(0, "# iters: 20, agg iters: 1, warmup iters: 0,",
                    LEVEL "tutti perf all_reduce -n 20 -w 0");
    ASSERT_PRINTS(0, "1048576\n", LEVEL "tutti perf all_reduce -b 1M -e 1M" SIZES);
}

TUTTI_TEST(PerfLevels, KeepUnderTheirCeiling, ON_HOST)
{
    ASSERT_PRINTS(0, "64 1000\n", LEVEL "tutti perf all_reduce_bias" SIZES);
    ASSERT_MENTIONS(0, "within 8192 bytes: 1\n", LEVEL "tutti perf all_reduce_bias");
    ASSERT_MENTIONS(2, "TUTTI_LEVEL_MAX_MEMORY is 127 bytes, too few for 2 buffers",
                    LEVEL "TUTTI_LEVEL_MAX_MEMORY=127 tutti perf all_reduce");
}

TUTTI_TEST(PerfLevels, SampleTheTypesOperatorsAndRoots, ON_HOST)
{
    const char *command = "TUTTI_LEVEL_MEMORY_SIZES=64 tutti perf reduce --ranks 2";
    const char *count = LABELS " | sort -u | grep -c ' 0 0$'";
    ASSERT_PRINTS(0, "64 16 float sum 0 0 0\n", LEVEL "%s" LABELS, command);
    ASSERT_PRINTS(0, "144\n", LEVEL "TUTTI_LEVEL_PERCENT=100 %s%s", command, count);
    ASSERT_PRINTS(0, "15\n", LEVEL "TUTTI_LEVEL_PERCENT=10 %s%s", command, count);
    ASSERT_PRINTS(0, "36\n", LEVEL "TUTTI_LEVEL_PERCENT=50 %s -d all -r 1%s", command, count);
}

TUTTI_TEST(PerfLevels, SizeTheBlocksOfKernels, .timeout_s = 120)
{
    const char *command = "tutti perf alltoall -t 2 -R 2";
    const char *threads = " | awk '!/^#/ { print $9, $14 }' | uniq -c | xargs";
    shell_need_gpu();
    for (int way = 1; way <= 4; way++)
        ASSERT_PRINTS(0, "3 0 96 3 0 1024\n", LEVEL "%s -D %d%s", command, way, threads);
    ASSERT_PRINTS(0, "3 0 33\n", LEVEL "%s -D 3 --device_cta_threads 33%s", command, threads);
}

TUTTI_TEST(PerfLevels, NameABadVariable, ON_HOST)
{
    static const char *const bad[][2] = {
        { "", "x" },
        { "_MEMORY_SIZES", "1K" },
        { "_MEMORY_SIZES", "8,,9" },
        { "_MEMORY_SIZES", "8," },
        { "_MEMORY_SIZES", "-8" },
        { "_MEMORY_SIZES", "$(seq -s, 257)" },
        { "_BLOCK_SIZES", "1025" },
        { "_ITERATIONS", "0" },
        { "_WARMUPS", "99999999999999999999" },
        { "_MAX_MEMORY", "1.5" },
        { "_PERCENT", "101" },
        { "_PERCENT", "nan" },
    };
    for (size_t i = 0; i < TUTTI_COUNT_OF(bad); i++)
        ASSERT_PRINTS(
            0, "2 1\n",
            "TUTTI_LEVEL%s=%s tutti perf all_reduce 2>log; echo $? $(grep -c 'TUTTI_LEVEL%s is \"' log)",
            bad[i][0], bad[i][1], bad[i][0]);
    ASSERT_PRINTS(
        0, "8 16\n",
        "TUTTI_LEVEL_WARMUPS= TUTTI_LEVEL_MEMORY_SIZES=$' 8, 16\\r' tutti perf gather -d int8" SIZES);
}
