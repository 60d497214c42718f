/* `tutti replay`. Ranks are GPU ranks if there is a GPU. */
#include <stdio.h>

#include "recording.h"

/* Each process takes a second or more to start CUDA. */
#define MANY_JOBS .timeout_s = 240

/* Records a job, replays it, and compares the calls in the replay's own logs with the job's. */
static void round_trip_check(int ranks, const char *how, const char *variables)
{
    ASSERT_PRINTS(0, "=> ranks agree on every call\n",
                  TOOLS
                  "record %d %s || cat out; %s RCCL_REPLAY_FILE=again tutti replay log.* >said || tail said\n"
                  "logs calls log.* >a && logs calls again.* >b && grep -q AllReduce a && diff a b &&\n"
                  "grep -q '^\\([0-9]*\\) of \\1 calls replayed' said && findings <said",
                  ranks, how, variables);
}

TUTTI_TEST(Replay, MakesTheSameCalls, MANY_JOBS)
{
    for (int ranks = 1; ranks <= 4; ranks++) {
        char how[48];
        snprintf(how, sizeof how, "everything %d", (int)(tutti_test_seed() % 1000000) + 2 * ranks);
        round_trip_check(ranks, how, "");
    }
}

TUTTI_TEST(Replay, PlaysRanksThatShareAProcess)
{
    round_trip_check(1, "threads", "");
    round_trip_check(1, "one-thread", "");
}

TUTTI_TEST(Replay, KeepsCallsOnSeparateStreamsApart, ON_HOST)
{
    round_trip_check(2, "streams", "");
    round_trip_check(2, "posted", "TUTTI_TIMEOUT=20s");
}

TUTTI_TEST(Replay, PlaysARankThatCallsBeforeItsSiblingIsReady, ON_HOST)
{
    ASSERT_MENTIONS(
        0, "2 of 2 calls replayed",
        TOOLS
        "logs write 'ncclCommInitRank ranks=2; ncclCommInitRank comm=2 rank=1 ranks=2; created ranks=2; "
        "ncclAllReduce; created comm=2 rank=1 ranks=2; ncclAllReduce comm=2'\n"
        "TUTTI_TIMEOUT=20s tutti replay log.0");
}

TUTTI_TEST(Replay, PlaysGraphsAndTakesHostRanksForGpuRanks, MANY_JOBS)
{
    shell_need_gpu();
    round_trip_check(2, "graphs", "");
    round_trip_check(2, "graphs", "TUTTI_DEVICE=none");
    round_trip_check(3, "everything 1", "TUTTI_DEVICE=none");
}

TUTTI_TEST(Replay, PlaysTheGpuRanksOfRcclsLogsOnTheHost, ON_HOST)
{
    ASSERT_PRINTS(0, "10\n44 of 44 calls replayed, on 0 GPU ranks and 5 host ranks, and 44 checked\n",
                  TOOLS "logs rccl; mkdir tmp; TMPDIR=$PWD/tmp tutti replay rccl.* >said && rmdir tmp &&\n"
                        "grep -c ' 1024  *[0-9.]*  *[0-9.]*  " SUM(256) "' said && tail -n 1 said");
}

TUTTI_TEST(Replay, PlaysLogsOfVersion1)
{
    ASSERT_MENTIONS(0, "=> ranks agree on every call\n",
                    TOOLS "tutti replay --summary $kept/job.0.json $kept/job.1.bin");
}

TUTTI_TEST(Replay, ReproducesAMismatch)
{
    ASSERT_PRINTS(
        0, "=> ranks disagree on collective 2: rank 0 called " SUM(8) ", but rank 1 called " SUM(9) "\n1\n",
        TOOLS "record 2 mismatch 1; ! tutti replay log.* >said && findings <said && grep -c '^FAILED: ranks "
              "disagree on collective 2' said");
}

TUTTI_TEST(Replay, ReproducesAMissingRank)
{
    ASSERT_MENTIONS(1, "=> rank 1 never arrived at collective 2",
                    TOOLS "record 3 missing 1; tutti replay log.* | findings");
}

TUTTI_TEST(Replay, FindsAWrongResult, ON_HOST)
{
    ASSERT_MENTIONS(1, "gave a wrong result on rank ",
                    TOOLS "record 2 slow; " CORRUPTED "tutti replay log.*");
}

TUTTI_TEST(Replay, RefusesWhatItCannotPlay)
{
    ASSERT_MENTIONS(2, "needs the logs", "tutti replay");
    ASSERT_MENTIONS(1, "no log has rank 1 of communicator", TOOLS "tutti replay $kept/job.0.bin");
    ASSERT_MENTIONS(1, "GiB of buffers, and this machine has",
                    TOOLS "sed 's/\"count\":7,/\"count\":70000000000000,/' $kept/job.0.json >huge; tutti "
                          "replay huge $kept/job.1.bin");
}
