#include "options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/args.h"

/* The numbers are rocSHMEM's. */
static const struct test tests[] = {
    { 0, "Get", GET, THREAD, OWN_CONTEXT },
    { 1, "GetNBI", GET_NBI, THREAD, OWN_CONTEXT },
    { 2, "Put", PUT, THREAD, OWN_CONTEXT },
    { 3, "PutNBI", PUT_NBI, THREAD, OWN_CONTEXT },
    { 4, "AMO_FAdd", FETCH_ADD, THREAD, OWN_CONTEXT },
    { 5, "AMO_FInc", FETCH_INC, THREAD, OWN_CONTEXT },
    { 6, "AMO_Fetch", FETCH, THREAD, OWN_CONTEXT },
    { 7, "AMO_FCswap", COMPARE_SWAP, THREAD, OWN_CONTEXT },
    { 8, "AMO_Add", ADD, THREAD, OWN_CONTEXT },
    { 9, "AMO_Inc", INC, THREAD, OWN_CONTEXT },
    { 10, "AMO_Cswap", COMPARE_SWAP, THREAD, OWN_CONTEXT },
    { 11, "Init", INIT, THREAD, OWN_CONTEXT },
    { 12, "PingPong", PING_PONG, THREAD, OWN_CONTEXT },
    { 14, "BarrierAll", BARRIER_ALL, THREAD, OWN_CONTEXT },
    { 15, "SyncAll", SYNC_ALL, THREAD, OWN_CONTEXT },
    { 16, "TeamSync", TEAM_SYNC, THREAD, OWN_CONTEXT },
    { 17, "Collect", COLLECT, HOST, OWN_CONTEXT },
    { 18, "TeamFCollect", FCOLLECT, BLOCK, OWN_CONTEXT },
    { 19, "TeamAllToAll", ALLTOALL, BLOCK, OWN_CONTEXT },
    { 21, "ShmemPtr", POINTER, THREAD, OWN_CONTEXT },
    { 22, "P", P, THREAD, OWN_CONTEXT },
    { 23, "G", G, THREAD, OWN_CONTEXT },
    { 24, "WGGet", GET, BLOCK, OWN_CONTEXT },
    { 25, "WGGetNBI", GET_NBI, BLOCK, OWN_CONTEXT },
    { 26, "WGPut", PUT, BLOCK, OWN_CONTEXT },
    { 27, "WGPutNBI", PUT_NBI, BLOCK, OWN_CONTEXT },
    { 28, "WAVEGet", GET, WARP, OWN_CONTEXT },
    { 29, "WAVEGetNBI", GET_NBI, WARP, OWN_CONTEXT },
    { 30, "WAVEPut", PUT, WARP, OWN_CONTEXT },
    { 31, "WAVEPutNBI", PUT_NBI, WARP, OWN_CONTEXT },
    { 32, "TeamBroadcast", BROADCAST, BLOCK, OWN_CONTEXT },
    { 33, "TeamReduction", REDUCE, BLOCK, OWN_CONTEXT },
    { 34, "TeamCtxGet", GET, THREAD, TEAM_CONTEXT },
    { 35, "TeamCtxGetNBI", GET_NBI, THREAD, TEAM_CONTEXT },
    { 36, "TeamCtxPut", PUT, THREAD, TEAM_CONTEXT },
    { 37, "TeamCtxPutNBI", PUT_NBI, THREAD, TEAM_CONTEXT },
    { 40, "AMO_Set", SET, THREAD, OWN_CONTEXT },
    { 41, "AMO_Swap", SWAP, THREAD, OWN_CONTEXT },
    { 42, "AMO_FetchAnd", FETCH_AND, THREAD, OWN_CONTEXT },
    { 43, "AMO_FetchOr", FETCH_OR, THREAD, OWN_CONTEXT },
    { 44, "AMO_FetchXor", FETCH_XOR, THREAD, OWN_CONTEXT },
    { 45, "AMO_And", AND, THREAD, OWN_CONTEXT },
    { 46, "AMO_Or", OR, THREAD, OWN_CONTEXT },
    { 47, "AMO_Xor", XOR, THREAD, OWN_CONTEXT },
    { 48, "PingAll", PING_ALL, THREAD, OWN_CONTEXT },
    { 49, "PutSignal", PUT_SIGNAL, THREAD, OWN_CONTEXT },
    { 50, "WGPutSignal", PUT_SIGNAL, BLOCK, OWN_CONTEXT },
    { 51, "WAVEPutSignal", PUT_SIGNAL, WARP, OWN_CONTEXT },
    { 52, "PutSignalNBI", PUT_SIGNAL_NBI, THREAD, OWN_CONTEXT },
    { 53, "WGPutSignalNBI", PUT_SIGNAL_NBI, BLOCK, OWN_CONTEXT },
    { 54, "WAVEPutSignalNBI", PUT_SIGNAL_NBI, WARP, OWN_CONTEXT },
    { 55, "SignalFetch", SIGNAL_FETCH, THREAD, OWN_CONTEXT },
    { 56, "WGSignalFetch", SIGNAL_FETCH, BLOCK, OWN_CONTEXT },
    { 57, "WAVESignalFetch", SIGNAL_FETCH, WARP, OWN_CONTEXT },
    { 58, "TeamWGBarrier", TEAM_BARRIER, BLOCK, OWN_CONTEXT },
    { 59, "DefaultCTXGet", GET, THREAD, DEFAULT_CONTEXT },
    { 60, "DefaultCTXGetNBI", GET_NBI, THREAD, DEFAULT_CONTEXT },
    { 61, "DefaultCTXPut", PUT, THREAD, DEFAULT_CONTEXT },
    { 62, "DefaultCTXPutNBI", PUT_NBI, THREAD, DEFAULT_CONTEXT },
    { 63, "DefaultCTXP", P, THREAD, DEFAULT_CONTEXT },
    { 64, "DefaultCTXG", G, THREAD, DEFAULT_CONTEXT },
    { 65, "WAVEBarrierAll", BARRIER_ALL, WARP, OWN_CONTEXT },
    { 66, "WGBarrierAll", BARRIER_ALL, BLOCK, OWN_CONTEXT },
    { 67, "WAVESyncAll", SYNC_ALL, WARP, OWN_CONTEXT },
    { 68, "WGSyncAll", SYNC_ALL, BLOCK, OWN_CONTEXT },
    { 69, "TeamBarrier", TEAM_BARRIER, THREAD, OWN_CONTEXT },
    { 70, "TeamWAVEBarrier", TEAM_BARRIER, WARP, OWN_CONTEXT },
    { 71, "TeamWAVESync", TEAM_SYNC, WARP, OWN_CONTEXT },
    { 72, "TeamWGSync", TEAM_SYNC, BLOCK, OWN_CONTEXT },
    { 76, "TeamAlltoallmemOnStream", ALLTOALL, HOST, OWN_CONTEXT },
    { 77, "BarrierAllOnStream", BARRIER_ALL, HOST, OWN_CONTEXT },
    { 78, "TeamBroadcastmemOnStream", BROADCAST, HOST, OWN_CONTEXT },
    { 79, "GetmemOnStream", GET, HOST, OWN_CONTEXT },
    { 80, "PutmemOnStream", PUT, HOST, OWN_CONTEXT },
    { 81, "PutmemSignalOnStream", PUT_SIGNAL, HOST, OWN_CONTEXT },
    { 82, "SignalWaitUntilOnStream", PUT_SIGNAL, HOST, OWN_CONTEXT },
    { 96, "QuietOnStream", QUIET, HOST, OWN_CONTEXT },
    { 97, "SyncAllOnStream", SYNC_ALL, HOST, OWN_CONTEXT },
};

static const char usage[] =
    "usage: rocshmem_functional_tests -a TEST [OPTIONS]\n"
    "Runs one OpenSHMEM test in kernels or, with no GPU, on host threads. Start it with `tutti run` or "
    "mpirun.\n\n"
    "  -a TEST              a number or a name from the list below, or all\n"
    "  -w N, -z N           workgroups, and the threads of each (1, 1)\n"
    "  -s BYTES             the largest message (1M)\n"
    "  -v BYTES             in place of that, the most that a PE sends in one loop\n"
    "  -n N                 timed loops; -nloop sets them up to 64 KiB (100), and -nlarge above (10)\n"
    "  -nskip N             loops before those (2)\n"
    "  -noverif, -nocheck   do not check the data\n"
    "-t, -c, -o, -ta, -x, -m, -b and -localbuftype each take a value, and have no effect.\n";

static _Noreturn void help(void)
{
    fputs(usage, stdout);
    for (size_t i = 0; i < TUTTI_COUNT_OF(tests); i++)
        printf("%s%4d %-26s", i % 3 ? "" : "\n", tests[i].number, tests[i].name);
    puts("");
    exit(EXIT_SUCCESS);
}

static const struct test *find_test(const char *text)
{
    for (size_t i = 0; i < TUTTI_COUNT_OF(tests); i++) {
        char number[16];
        snprintf(number, sizeof number, "%d", tests[i].number);
        if (strcmp(text, number) == 0 || strcasecmp(text, tests[i].name) == 0)
            return &tests[i];
    }
    tutti_die_of_usage("there is no test '%s'", text);
}

static bool is_among(const char *flag, const char *list)
{
    char word[32];
    return snprintf(word, sizeof word, " %s ", flag) < (int)sizeof word && strstr(list, word);
}

static void take(struct options *options, const char *flag, const char *value)
{
    enum { MOST_THREADS = 1024, MOST_LOOPS = 1000000000 };
    if (is_among(flag, " -a ") && strcasecmp(value, "all") == 0)
        options->test = tests, options->end = tests + TUTTI_COUNT_OF(tests);
    else if (is_among(flag, " -a "))
        options->test = find_test(value), options->end = options->test + 1;
    if (is_among(flag, " -w "))
        options->groups = (int)tutti_args_integer(flag, value, 1, MOST_GROUPS);
    if (is_among(flag, " -z "))
        options->threads = (int)tutti_args_integer(flag, value, 1, MOST_THREADS);
    if (is_among(flag, " -s -v ") && tutti_args_bytes(flag, value) - 1 >= (size_t)1 << 40)
        tutti_die_of_usage("%s must be from 1 to 1024G", flag);
    if (is_among(flag, " -s "))
        options->most_bytes = tutti_args_bytes(flag, value);
    if (is_among(flag, " -v "))
        options->volume_bytes = tutti_args_bytes(flag, value);
    if (is_among(flag, " -n -nloop "))
        options->small_loops = (int)tutti_args_integer(flag, value, 1, MOST_LOOPS);
    if (is_among(flag, " -n -nlarge "))
        options->large_loops = (int)tutti_args_integer(flag, value, 1, MOST_LOOPS);
    if (is_among(flag, " -nskip "))
        options->warm_ups = (int)tutti_args_integer(flag, value, 0, MOST_LOOPS);
}

struct options options_parse(int argc, char **argv)
{
    struct options options = { .groups = 1,
                               .threads = 1,
                               .small_loops = 100,
                               .large_loops = 10,
                               .warm_ups = 2,
                               .most_bytes = TUTTI_MIB,
                               .checks = true };
    for (int i = 1; i < argc; i++) {
        const char *flag = argv[i];
        if (is_among(flag, " -h --help "))
            help();
        else if (is_among(flag, " -noverif -nocheck "))
            options.checks = false;
        else if (!is_among(flag,
                           " -a -w -z -s -v -n -nloop -nlarge -nskip -t -c -o -ta -x -m -b -localbuftype "))
            tutti_die_of_usage("there is no option '%s'", flag);
        else if (++i == argc)
            tutti_die_of_usage("%s needs a value", flag);
        else
            take(&options, flag, argv[i]);
    }
    if (!options.test)
        tutti_die_of_usage("-a must name a test");
    for (const struct test *test = options.test; test < options.end; test++)
        if (test->issuer == WARP && options.threads % WARP_THREADS)
            tutti_die_of_usage("%s needs -z to be a multiple of %d", test->name, WARP_THREADS);
    return options;
}
