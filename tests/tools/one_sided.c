/* The programs on tutti_device.h: `alltoall_perf -D` and the mixture-of-experts example. */
#include <stdio.h>

#include "base/util.h"
#include "shell.h"

#define SETTINGS \
    "NCCL_GIN_TYPE", "TUTTI_TIMEOUT=20s", "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"
#define ANY_RANKS .env = { SETTINGS }
#define HOST_RANKS .env = { SETTINGS, "TUTTI_DEVICE=none" }

#define SWEEP "tutti perf alltoall -R 2 -A 1 -b 0 -e 1M -f 100 -n 2"
/* Of a table: how many rows have each #wrong, algorithm, protocol and number of channels. */
#define METHODS " | awk '!/^#/ { print $9, $14, $15, $16 }' | uniq -c | xargs"

static const char *const algorithms[] = { [1] = "elements", "vectors", "puts", "hybrid" };

/* Each way from `first` on gives the sweep's five rows, all right and all with this protocol and these
 * channels. */
static void check_ways(int first, const char *flags, const char *method)
{
    for (int way = first; way < (int)TUTTI_COUNT_OF(algorithms); way++) {
        char rows[64];
        snprintf(rows, sizeof rows, "5 0 %s %s\n", algorithms[way], method);
        ASSERT_PRINTS(0, rows, SWEEP " -D %d %s" METHODS, way, flags);
    }
}

TUTTI_TEST(DeviceAllToAll, RunsInEachMode, HOST_RANKS)
{
    check_ways(1, "--ranks 3", "direct 1");
    check_ways(1, "--ranks 4 -g 2 -V 6 -m 2 -c 2", "direct 6");
    check_ways(1, "-t 3 -V 5 -u 1 -d int8 --memory malloc", "direct 5");
    check_ways(1, "--ranks 1 -V 2 -u 3 -d half -y 0", "direct 2");
    check_ways(1, "--ranks 2 -u 1 -d double -z 1", "direct 1");
}

TUTTI_TEST(DeviceAllToAll, PutsWhereStoresDoNotReach, HOST_RANKS)
{
    check_ways(3, "--ranks 3 --memory malloc -V 2", "proxy 2");
    check_ways(3, "--ranks 4 -t 2 --memory malloc", "mixed 1");
    ASSERT_PRINTS(0, "5 0 puts proxy 1\n", "NCCL_GIN_TYPE=2 " SWEEP " -D 3 --ranks 3" METHODS);
    ASSERT_MENTIONS(
        2, "-D 2 needs every rank's window in reach of every rank's stores, and 8 of 12 pairs are not",
        SWEEP " -D 2 --ranks 4 -g 2 --memory malloc");
}

TUTTI_TEST(DeviceAllToAll, RunsOnGpuRanks, ANY_RANKS, .timeout_s = 300)
{
    shell_need_gpu();
    check_ways(1, "-g 4 -V 6 -G 2 -u 1", "direct 6");
    check_ways(1, "--ranks 4 -t 2 -V 16", "direct 16");
    check_ways(3, "--ranks 4 -g 2 -V 2 --memory pinned", "mixed 2");
    ASSERT_PRINTS(0, "5 0 puts proxy 4\n", "NCCL_GIN_TYPE=2 " SWEEP " -D 3 -g 2 -V 4" METHODS);
    ASSERT_MENTIONS(2, "-V 4096 is too many", SWEEP " -D 1 -g 16 -V 4096");
}

TUTTI_TEST(DeviceAllToAll, NamesItsMethodInEachFormat, HOST_RANKS)
{
    const char *command = "tutti perf alltoall --ranks 2 -b 64 -e 64 -R 2 -A 1";
    ASSERT_PRINTS(0, "1 0 library N/A N/A\n", "%s" METHODS, command);
    ASSERT_PRINTS(0, "in_place,wrong,algo,proto,nchannels\n0,0,puts,direct,3\n",
                  "%s -D 3 -V 3 -Z csv | cut -d, -f10,14-", command);
    ASSERT_PRINTS(0, "vectors direct 1 None None True\n",
                  "%s -D 2 -c 0 -Z json | python3 -c 'import json, sys; r = json.load(sys.stdin); x = "
                  "r[\"results\"][0]\n"
                  "print(x[\"algo\"], x[\"proto\"], x[\"nchannels\"], x[\"out_of_place\"][\"wrong\"], "
                  "x[\"in_place\"][\"time_us\"],\n"
                  "      r[\"average_busbw\"] == x[\"out_of_place\"][\"busbw\"])'",
                  command);
}

/* The gate favours the first experts, so the ranks' loads differ. They add up to two for each token. */
static void check_experts(const char *program)
{
    for (int proxied = 0; proxied < 2; proxied++)
        ASSERT_PRINTS(0,
                      "rank 0: 96 of 96 tokens are right; it served 296 in the last step\n"
                      "rank 1: 96 of 96 tokens are right; it served 163 in the last step\n"
                      "rank 2: 96 of 96 tokens are right; it served 117 in the last step\n",
                      "%s tutti run -n 3 \"$BUILD/examples/%s\" | sort", proxied ? "NCCL_GIN_TYPE=2" : "",
                      program);
}

TUTTI_TEST(Examples, Experts, HOST_RANKS)
{
    check_experts("experts");
}

TUTTI_TEST(Examples, ExpertsOnGpuRanks, ANY_RANKS)
{
    shell_need_gpu();
    check_experts("experts_gpu");
}
