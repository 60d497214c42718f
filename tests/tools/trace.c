/* `tutti trace`, on the jobs of stuck.c. */
#include "shell.h"

/* Asks until the verdicts are these, since ranks take a moment to get stuck. Then it ends the job,
 * whose launcher may beat it to the last ranks. */
static void verdicts_check(int ranks, const char *how, const char *expected)
{
    ASSERT_PRINTS(0, expected,
                  "tutti run -n %d --grace 0 $BUILD/test/stuck %s &>log & job=$!\n"
                  "for try in {1..400}; do\n"
                  "    [[ -s pid0 ]] && said=$(tutti trace --pid $(<pid0) | grep -o '=> .*' | sort)\n"
                  "    [[ $said$'\\n' == '%s' ]] && break; sleep 0.05\n"
                  "done\n"
                  "kill -KILL $(grep -h . pid?) 2>/dev/null; wait $job; echo \"$said\"",
                  ranks, how, expected);
}

/* On GPU ranks, if there is a GPU. */
TUTTI_TEST(Trace, NamesAStoppedRank)
{
    verdicts_check(4, "stopped", "=> rank 1 holds up 3 ranks: it is not waiting in this communicator\n");
}

TUTTI_TEST(Trace, FindsACircle)
{
    verdicts_check(3, "circle", "=> ranks wait for each other: 0 for 1 for 2 for 0\n");
}

TUTTI_TEST(Trace, FindsAMismatchThatNoRankHasNoticed, ON_HOST)
{
    verdicts_check(2, "roots",
                   "=> ranks disagree on collective 2: rank 0 called ncclBroadcast(count 1, float32, root "
                   "0), but rank 1 called ncclBroadcast(count 1, float32, root 1)\n");
}

TUTTI_TEST(Trace, FollowsAWaitToAnotherCommunicator, ON_HOST)
{
    verdicts_check(2, "crossed",
                   "=> rank 0 holds up 1 rank: it waits on another communicator, in ncclAllReduce(count 4, "
                   "float32, sum)\n"
                   "=> rank 1 holds up 1 rank: it waits on another communicator, in tutti_barrier\n");
}

TUTTI_TEST(Trace, AFailureComesWithTheLatestCalls, ON_HOST)
{
    ASSERT_MENTIONS(0, "rank 0 had collective 1: ncclBroadcast(count 4, float32, root 0)\n",
                    "! tutti run -n 2 --grace 0 $BUILD/test/stuck impatient");
}

TUTTI_TEST(Trace, ARankMayReportOnItself, ON_HOST)
{
    ASSERT_PRINTS(0, "2\n3\n",
                  "tutti run -n 3 $BUILD/test/stuck dump &>log || cat log; grep -c '=> rank 1 holds up 2' "
                  "log; grep -c 'collective 1: ncclBroadcast(count 4, float32, root 0)' log");
}

TUTTI_TEST(Trace, RefusesWhatItCannotTrace)
{
    ASSERT_MENTIONS(2, "needs --pid", "tutti trace");
    ASSERT_MENTIONS(2, "goes with no log", "tutti trace --pid 1 log");
    ASSERT_MENTIONS(2, "takes one log", "tutti trace --json a b");
    ASSERT_MENTIONS(2, "--pid", "tutti trace --pid x");
    ASSERT_MENTIONS(1, "there is no process 2147483647", "tutti trace --pid 2147483647");
    ASSERT_MENTIONS(1, "has no communicator", "tutti trace --pid $$; exit");
}
