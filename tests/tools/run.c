/* tutti run, and how it shares out cores. */
#include "cli/cores.h"
#include "shell.h"

/* `await CONDITION...` polls for up to 10 s. `all_gone` holds if no process listed in *.pid runs. */
#define HELPERS                                                                                             \
    "await() { for _ in {1..1000}; do \"$@\" && return; sleep 0.01; done; echo never: $*; }\n"              \
    "all_gone() { for pid in $(cat *.pid); do grep -qs 'State:.[^Z]' /proc/$pid/status && return 1; done; " \
    "true; }\n"

/* Two ranks in the background, each with a child in a session of its own. $job is the launcher. */
#define START_FAMILY                                                                                    \
    HELPERS                                                                                             \
    "setsid tutti run -n 2 sh -c 'setsid sleep 50 & echo $$ $! $PPID >$TUTTI_RANK.pid; wait' 2>err &\n" \
    "job=$!; disown; await test -s 0.pid -a -s 1.pid; all_gone && echo gone too soon\n"

TUTTI_TEST(Run, DescribesTheJobToEachRank, .env = { "CUDA_DEVICE_MAX_CONNECTIONS" })
{
    ASSERT_PRINTS(0, "0 3 32\n1 3 32\n2 3 32\n",
                  "tutti run -n 3 sh -c 'echo $TUTTI_RANK $TUTTI_RANKS $CUDA_DEVICE_MAX_CONNECTIONS' | sort");
    ASSERT_PRINTS(0, "1\n",
                  "CUDA_DEVICE_MAX_CONNECTIONS=1 tutti run -n 1 printenv CUDA_DEVICE_MAX_CONNECTIONS");
    ASSERT_PRINTS(0, "3\n3\n",
                  "for _ in 1 2; do tutti run -n 3 printenv TUTTI_JOB; done | uniq -c | awk '{print $1}'");
}

TUTTI_TEST(Run, PassesArgumentsOnUntouched)
{
    ASSERT_PRINTS(0, "[-n][a b][$(id);*][]", "tutti run -n 1 -- printf '[%%s]' -n 'a b' '$(id);*' ''");
    ASSERT_PRINTS(0, "--help -k\n", "tutti run -n 1 echo --help -k");
}

TUTTI_TEST(Run, RefusesBadCommandLines)
{
    ASSERT_MENTIONS(2, "needs a rank count", "tutti run true");
    ASSERT_MENTIONS(2, "needs a program", "tutti run -n 2");
    ASSERT_MENTIONS(2, "-n (--ranks) takes an integer from 1 to 1024, not '0'", "tutti run -n 0 true");
    ASSERT_MENTIONS(2, "not '2x'", "tutti run -n 2x true");
    ASSERT_MENTIONS(2, "-n (--ranks) needs a value", "tutti run -n");
    ASSERT_MENTIONS(2, "--grace takes a number", "tutti run -n 2 --grace nan true");
    ASSERT_MENTIONS(2, "'--bind' is not an option", "tutti run -n 2 --bind true");
    ASSERT_MENTIONS(2, "'walk' is not a command", "tutti walk");
}

TUTTI_TEST(Run, ReportsABadProgramOnce)
{
    ASSERT_PRINTS(127, "tutti: cannot run './absent' as rank 0: No such file or directory\n",
                  "tutti run -n 4 ./absent");
    ASSERT_PRINTS(126, "tutti: cannot run './text' as rank 0: Permission denied\n",
                  "touch text; tutti run -n 4 ./text");
}

TUTTI_TEST(Run, EndsTheJobWithTheFirstFailure)
{
    struct shell_result result =
        shell_run("tutti run -n 3 --grace 0.1 sh -c 'test $TUTTI_RANK = 1 && exit 7; exec sleep 50'");
    shell_check(__FILE__, __LINE__, result, 7, "tutti: rank 1 exited with status 7\n", true);
    TUTTI_ASSERT(result.seconds < 25);
    ASSERT_MENTIONS(128 + 9, "rank 1 was killed by signal 9",
                    "tutti run -n 2 --grace 0 sh -c 'test $TUTTI_RANK = 1 && kill -KILL $$; exec sleep 50'");
}

TUTTI_TEST(Run, GivesSurvivorsTheirGraceThenKillsThem)
{
    const char *script = "trap 'echo told' TERM; test $TUTTI_RANK = 0 && exit 3; sleep 0.1; echo spared\n"
                         "for _ in {1..500}; do sleep 0.1; done; echo survived";
    ASSERT_PRINTS(3, "spared\ntold\n",
                  "cat >rank <<'E'\n%s\nE\ntutti run -n 2 --grace 1.5 bash rank 2>/dev/null", script);
}

TUTTI_TEST(Run, KeepsGoingOnRequest)
{
    ASSERT_PRINTS(3, "tutti: rank 0 exited with status 3\ndone\ntutti: rank 1 exited with status 4\n",
                  "tutti run -n 2 -k --grace 0 sh -c 'test $TUTTI_RANK = 0 && exit 3\n"
                  "    until test -s said; do sleep 0.01; done; sleep 0.2; echo done; exit 4' &>said\n"
                  "status=$?; cat said; exit $status");
}

TUTTI_TEST(Run, ForwardsSignals)
{
    ASSERT_PRINTS(0, "told\ntold\n",
                  HELPERS "tutti run -n 2 sh -c 'trap \"echo told; exit\" USR1; touch $TUTTI_RANK; while :; "
                          "do sleep 0.01; done' &\n"
                          "await test -e 0 -a -e 1; kill -USR1 $!; wait $!");
    ASSERT_MENTIONS(128 + 15, "was killed by signal 15",
                    HELPERS "tutti run -n 2 sh -c 'touch $TUTTI_RANK; exec sleep 50' &\n"
                            "await test -e 0 -a -e 1; kill -TERM $!; wait $!");
}

TUTTI_TEST(Run, GivesStandardInputToRankZero)
{
    ASSERT_PRINTS(
        0, "0 [text]\n1 []\n2 []\n",
        "printf 'text\\nmore\\n' | tutti run -n 3 sh -c 'read line; echo $TUTTI_RANK [$line]' | sort");
}

TUTTI_TEST(Run, BehavesAsOneProgramOnATerminal)
{
    ASSERT_PRINTS(0, "", "python3 \"$SOURCE/tests/tools/terminal.py\"");
}

TUTTI_TEST(Run, LeavesNothingBehindAfterSuccess)
{
    ASSERT_PRINTS(0, "",
                  HELPERS
                  "tutti run -n 2 --grace 0 sh -c 'setsid sleep 50 & echo $! >$TUTTI_RANK.pid' && all_gone");
}

TUTTI_TEST(Run, LeavesNothingBehindWhenKilled)
{
    ASSERT_PRINTS(0, "", START_FAMILY "kill -KILL $job; await all_gone");
    ASSERT_PRINTS(0, "", START_FAMILY "kill -KILL -- -$job; await all_gone");
    ASSERT_PRINTS(
        0, "tutti: the job's keeper was killed by signal 9\n",
        START_FAMILY
        "read -r _ _ keeper <0.pid; echo $job >job.pid; kill -KILL $keeper; await all_gone; cat err");
}

TUTTI_TEST(Run, PinsWithinTheAllowedCpus)
{
    struct tutti_core_map cores;
    tutti_cores_read(&cores);
    if (cores.count < 2)
        TUTTI_TEST_SKIP("needs two cores");
    const char *count_masks = "grep Cpus_allowed: /proc/self/status | sort -u | wc -l";
    ASSERT_PRINTS(0, "2\n", "tutti run -n 2 %s", count_masks);
    ASSERT_PRINTS(0, "1\n", "tutti run -n 2 --no-pin %s", count_masks);
    ASSERT_PRINTS(0, "1\n", "taskset -c %d tutti run -n 3 %s", sched_getcpu(), count_masks);
}

static unsigned share_mask(const struct tutti_core_map *cores, int rank, int ranks)
{
    cpu_set_t cpus = tutti_cores_share(cores, rank, ranks);
    unsigned mask = 0;
    for (int cpu = 0; cpu < 32; cpu++)
        mask |= (unsigned)(CPU_ISSET(cpu, &cpus) != 0) << cpu;
    return mask;
}

TUTTI_TEST(Run, SharesOutWholeCoresThenHardwareThreads)
{
    /* Four cores, with CPUs c and c + 4. */
    struct tutti_core_map cores = { .count = 4 };
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        cores.core_of_cpu[cpu] = cpu < 8 ? cpu % 4 : -1;

    TUTTI_ASSERT_EQ(share_mask(&cores, 0, 1), 0xff);
    TUTTI_ASSERT_EQ(share_mask(&cores, 1, 2), 0xcc);
    TUTTI_ASSERT_EQ(share_mask(&cores, 2, 3), 0x44);
    static const int cpus[] = { 0, 1, 2, 3, 5, 6, 7, 4, 2, 3 };
    for (int rank = 0; rank < 10; rank++)
        TUTTI_ASSERT_EQ(share_mask(&cores, rank, 10), 1U << cpus[rank]);
}
