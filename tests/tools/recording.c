/* RCCL_REPLAY_FILE, and `tutti trace` on its logs. Ranks are GPU ranks if there is a GPU. */
#include <signal.h>

#include "recording.h"

/* ---- Culprits ---- */

TUTTI_TEST(Logs, NameAMissingRank)
{
#define ABSENCE \
    " never arrived at collective 2, " SUM(2) ": it was killed, or was busy outside Tutti, after " SUM(1)
    ASSERT_PRINTS(0, "=> rank 0" ABSENCE "\n", TOOLS "record 3 missing 0; verdicts log.*");
    ASSERT_PRINTS(0, "=> rank 2" ABSENCE "\n", TOOLS "record 3 missing 2; verdicts log.*");
}

TUTTI_TEST(Logs, FollowAChainOfWaits, ON_HOST)
{
    ASSERT_PRINTS(0,
                  "=> rank 0 never arrived at collective 2, " SUM(
                      2) ": it was itself waiting, in ncclRecv(count 5, int32, peer 3) on communicator\n"
                         "=> rank 3 never arrived at collective 2, " SUM(
                             2) ": its process exited\n"
                                "=> rank 3 never arrived at transfer 1 from rank 3 to rank 0, ncclRecv(count "
                                "5, int32, peer 3): its process exited\n",
                  TOOLS "record 4 chain 3; verdicts log.*");
}

TUTTI_TEST(Logs, NameARankThatMissesASetUp, ON_HOST)
{
    ASSERT_PRINTS(0, "=> rank 1 never arrived at ncclCommSplit: it called ncclCommDestroy\n",
                  TOOLS "record 3 unsplit 1; verdicts log.*");
    ASSERT_PRINTS(0, "=> rank 1 never arrived at ncclCommInitRank, as far as these logs show\n",
                  TOOLS "RCCL_REPLAY_FILE=log TUTTI_TIMEOUT=100ms tutti run -n 3 --keep-going sh -c "
                        "'[ $TUTTI_RANK = 1 ] || $BUILD/test/recorded many 1' &>out; verdicts log.*");
}

TUTTI_TEST(Logs, NameARankThatMissesAWindowOrAGrow, ON_HOST)
{
    ASSERT_PRINTS(0, "=> rank 1 never arrived at ncclCommWindowRegister: it called ncclCommDestroy\n",
                  TOOLS "record 3 unregistered 1; verdicts log.*");
    ASSERT_PRINTS(0, "=> rank 3 never arrived at ncclCommInitRank, as far as these logs show\n",
                  TOOLS
                  "member='created ranks=2; ncclCommGrow comm=2 parent=1 ranks=4'\n"
                  "logs write \"$member\" \"$member\" 'ncclCommInitRank name=7 ranks=4'; verdicts log.*");
}

TUTTI_TEST(Logs, NameRanksThatMissAShrink)
{
    ASSERT_PRINTS(0, "=> ncclCommShrink never finished: it had to exclude ranks 1-2, which did not call it\n",
                  TOOLS
                  "logs write 'created; ncclCommShrink comm=2 parent=1' created created; verdicts log.*");
}

/* Rank 0 waits in a collective, and this is what rank 1 has done. */
static void whereabouts_check(const char *script, const char *expected)
{
    ASSERT_MENTIONS(
        0, expected,
        TOOLS "logs write 'created; ncclAllReduce serial=1 timed=true' 'created; %s'; tutti trace log.*",
        script);
}

TUTTI_TEST(Logs, SayWhatAnAbsentRankDidInstead)
{
#define ALONE "created comm=2 name=2 rank=0 ranks=1; "
    whereabouts_check("ncclGroupStart; ncclAllReduce", "sum): it had not ended its group\n");
    whereabouts_check("ncclCommSplit comm=2 parent=1", "sum): it was itself waiting, in ncclCommSplit\n");
    whereabouts_check("ncclCommSplit comm=2 parent=1",
                      "rank 0 (pid 0 on node) never arrived at ncclCommSplit");
    whereabouts_check("ncclAllReduce",
                      "rank 0 never finished collective 1, " SUM(1) "\nno process exited or had an error");
    /* What it has long got over does not count. */
    whereabouts_check(ALONE "error message=old; tutti_barrier comm=2", "sum): it was killed");
    whereabouts_check(ALONE "error message=old; tutti_barrier comm=2; error message=new",
                      "later error of pid 1: new\n");
    whereabouts_check(ALONE "tutti_barrier comm=2 timed=true; ncclCommAbort comm=2; "
                            "created comm=3 name=3 rank=0 ranks=1; tutti_barrier comm=3",
                      "sum): it was killed");
}

TUTTI_TEST(Logs, DoNotVouchForWhatTheyDoNotMatch)
{
    ASSERT_MENTIONS(0, "1 one-sided or tagged calls are not matched\n=> ranks agree on every other call",
                    TOOLS "logs write 'created; tutti_tagged_recv peer=1' created; tutti trace log.*");
}

TUTTI_TEST(Logs, HaveNoWaitForAnUnpairedSendToOneself)
{
    ASSERT_PRINTS(0, ALL_IS_WELL,
                  TOOLS "logs write 'created; ncclGroupStart; ncclAllReduce serial=1 timed=true; "
                        "ncclSend serial=2 timed=true; ncclGroupEnd'; verdicts log.0");
}

TUTTI_TEST(Logs, NameAMismatch)
{
    ASSERT_PRINTS(0, MISMATCH, TOOLS "record 4 mismatch 2; verdicts log.*");
    ASSERT_PRINTS(0,
                  "=> ranks disagree on transfer 1 from rank 1 to rank 0: rank 1 called ncclSend(count 5, "
                  "int32, peer 0), but rank 0 called ncclRecv(count 6, int32, peer 1)\n",
                  TOOLS "record 2 short 1; verdicts log.*");
    ASSERT_PRINTS(0,
                  "=> ranks disagree on collective 2: in ncclAlltoAllv(int32), rank 2 sends rank 0 a block "
                  "that is 3 longer than that one expects\n",
                  TOOLS "record 3 ragged 2; verdicts log.*");
}

TUTTI_TEST(Logs, NameASlowRank)
{
    ASSERT_PRINTS(0, "=> rank 2 is habitually late\n", TOOLS "record 4 slow 2; verdicts log.* | cut -d: -f1");
    ASSERT_PRINTS(0, "=> rank 0 is habitually late\n",
                  TOOLS "RCCL_LATENCY_PROFILER=quiet record 2 slow 0; verdicts log.* | cut -d: -f1");
}

TUTTI_TEST(Logs, ExplainTheManualsExample, ON_HOST)
{
    ASSERT_PRINTS(0,
                  "=> rank 0 never arrived at collective 30\n=> rank 1 never arrived at transfer 30 from "
                  "rank 1 to rank 0\n=> rank 2 is habitually late\n1\n",
                  TOOLS "export TUTTI_TIMEOUT=1s; RCCL_REPLAY_FILE=log tutti run -n 4 --keep-going "
                        "$BUILD/examples/forgotten_send &>out\n"
                        "verdicts log.* | sed 's/[,:].*//'; tutti replay log.* >said || grep -c '^FAILED: "
                        "ranks have waited' said");
}

TUTTI_TEST(Logs, AreNotMisledByAMachinesClock, ON_HOST)
{
    ASSERT_PRINTS(0, "=> rank 1 is habitually late\n=> rank 1 is habitually late\n",
                  TOOLS "record 3 slow 1; set -- log.*; for seconds in 3600 -7200; do logs skew $1 $seconds\n"
                        "verdicts log.* | cut -d: -f1; logs skew $1 0; done");
}

/* More operations than fit the window lie between the two clocks. */
TUTTI_TEST(Logs, AreMatchedHoweverFarApart, ON_HOST)
{
    ASSERT_PRINTS(
        0, "2 logs, with 1600000 calls\n800000 collectives\n800000\n",
        TOOLS
        "record 2 many 800000; set -- log.*; logs skew $1 3600; tutti trace log.* >said\n"
        "grep -o '2 logs, with [0-9]* calls\\|[0-9]* collectives, \\|not compared' said | sed 's/, $//'\n"
        "awk '$1 == \"ncclAllReduce\" { print $4 }' said");
}

/* Operations never become whole, and more of them come than fit the window. */
TUTTI_TEST(Logs, OfSomeRanksAreComparedToTheirEnd)
{
    ASSERT_PRINTS(
        0, "=> no log has ranks 2-1023\n=> ranks disagree on collective 3001\n",
        TOOLS
        "calls=$(printf ';tutti_barrier%%.0s' {1..3000}); start=\"created ranks=1024$calls; ncclAllReduce\"\n"
        "logs write \"$start$calls\" \"$start count=2$calls\"; verdicts log.* | cut -d: -f1");
}

TUTTI_TEST(Logs, OfARunningJobShowNoFault, ON_HOST)
{
    ASSERT_PRINTS(
        0, "",
        "for name in log log text.json; do\n"
        "    RCCL_REPLAY_FILE=$name tutti run -n 2 $BUILD/test/recorded many 100000000 &>out & job=$!\n"
        "    until (($(find . -name '*.[0-9]*' -size +300k | wc -l) == 2)); do sleep 0.01; done\n"
        "    tutti trace *.[0-9]* &>said && grep -q 'is running, and still writes 2' said &&\n"
        "        ! grep -q 'never\\|disagree\\|short\\|middle' said || cat said\n"
        "    kill $job; wait $job; rm *.[0-9]*\n"
        "done");
}

TUTTI_TEST(Logs, OfAStuckJobNameItsCulprit, ON_HOST)
{
    ASSERT_PRINTS(
        0, "=> rank 1 has yet to arrive at collective 2: it is running\n",
        TOOLS "RCCL_REPLAY_FILE=log tutti run -n 2 --grace 0 $BUILD/test/stuck stopped &>out & job=$!\n"
              "until [[ -s pid1 ]] && grep -q '^State:.T' /proc/$(<pid1)/status &&\n"
              "    verdicts log.* | grep 'at collective 2' >said; do sleep 0.01; done\n"
              "verdicts log.* | sed 's/, nccl[^:]*//; s/, after.*//'; kill -KILL $(<pid1); wait $job; true");
}

TUTTI_TEST(Logs, SayWhichAreAbsent, ON_HOST)
{
    ASSERT_PRINTS(0, "=> no log has rank 1\n", TOOLS "verdicts $kept/job.0.bin $kept/job.0.json");
}

/* ---- Writing ---- */

TUTTI_TEST(Logs, StopAtAFileSizeLimitAndTheJobGoesOn, ON_HOST)
{
    ASSERT_PRINTS(
        0,
        "2\n=> rank 0 has a log that stops short of collective\n2\n=> rank 0 has a log that stops short of "
        "collective\n",
        TOOLS
        "for NAME in log.bin log.json; do\n"
        "    record 2 cramped 0 || exit; grep -c 'recording stops, and the job goes on.*too large' out\n"
        "    verdicts log.* | grep -v late | sed 's/ [0-9]*,.*//'; rm log.*\n"
        "done");
}

TUTTI_TEST(Logs, ThatStopInACallSaySo)
{
    ASSERT_PRINTS(0, "=> rank 0 has a log that stops short of collective 1, " SUM(1) "\n",
                  TOOLS
                  "logs write 'created; ncclAllReduce timed=true' 'created; ncclAllReduce; ncclAllReduce'\n"
                  "sed -i '1s/}/, \"end\": 2}/' log.0; verdicts log.*");
}

TUTTI_TEST(Logs, StopAtAFullDiskAndTheJobGoesOn, ON_HOST)
{
    if (shell_run("unshare -rm mount -t tmpfs none .").status != 0)
        TUTTI_TEST_SKIP("a small disk needs a mount namespace");
    ASSERT_PRINTS(
        0, "1\n\"end\":2}\n1\n\"end\":2}\n",
        "mkdir disk; for name in log log.json; do unshare -rm bash -eo pipefail -c 'mount -t tmpfs -o "
        "size=400k none disk\n"
        "RCCL_REPLAY_FILE=disk/$0 $BUILD/test/recorded many 20000 2>&1 | grep -c \"No space left\"\n"
        "tutti trace --json disk/* | grep -o .end.:.*' $name; done");
}

TUTTI_TEST(Logs, SurviveAKillAtAnyMoment, ON_HOST)
{
    ASSERT_PRINTS(0, "",
                  "for i in 1 2 3 4; do\n"
                  "    RCCL_REPLAY_FILE=log$i $BUILD/test/recorded many 100000000 & job=$!\n"
                  "    until (($(stat -c %%s log$i.* 2>&- || echo 0) > 1000000)); do sleep 0.01; done\n"
                  "    kill -KILL $job; wait $job 2>&-; tutti trace log$i.* | grep -c 'with [0-9]\\{5,\\} "
                  "calls' >count || exit\n"
                  "done");
}

TUTTI_TEST(Logs, AreNeverReplaced, ON_HOST)
{
    ASSERT_PRINTS(0, "mine\na.b/log.PID.HOST.2.bin\na.b/log.PID.HOST.bin\n",
                  "mkdir a.b; RCCL_REPLAY_FILE=a.b/log.bin bash -c 'echo mine >a.b/log.$$.$(uname -n).bin; "
                  "exec $BUILD/test/recorded many 1'\n"
                  "grep -h mine a.b/*; ls a.b/* | sed \"s/[0-9]*\\.$(uname -n)/PID.HOST/\"");
    ASSERT_MENTIONS(0, "nothing is recorded: could not create absent/log.",
                    "RCCL_REPLAY_FILE=absent/log $BUILD/test/recorded many 1");
}

TUTTI_TEST(Logs, DoNotTakeThePlaceOfAClosedStream, ON_HOST)
{
    ASSERT_PRINTS(0, "2\n",
                  TOOLS "RCCL_REPLAY_FILE=log $BUILD/test/recorded prints >&- && tutti trace log.* >said &&\n"
                        "grep -c 'with 1 call in\\|agree on every' said");
}

TUTTI_TEST(Logs, LetASignalHandlerExit, ON_HOST)
{
    ASSERT_PRINTS(SIGPIPE, "", "RCCL_REPLAY_FILE=log timeout 20 $BUILD/test/recorded handler");
}

TUTTI_TEST(Logs, AreSeparateForAForkedChild, ON_HOST)
{
    ASSERT_PRINTS(0, "2 logs, with 2 calls\n" ALL_IS_WELL,
                  TOOLS "record 1 forks; tutti trace log.* | grep -o '. logs.* calls\\|=>.*'");
}

TUTTI_TEST(Logs, HaveTheSameCallsInJsonAsInBinary)
{
    ASSERT_PRINTS(0, "",
                  TOOLS
                  "record 3 everything 4 && NAME=text.json record 3 everything 4 || exit\n"
                  "logs calls log.* >a && logs calls text.* >b && (($(wc -l <a) > 300)) && diff a b &&\n"
                  "for log in text.*; do python3 -m json.tool --json-lines $log >parsed || exit; done");
}

TUTTI_TEST(Logs, HaveEachLaunchOfAGraphInItsPlace)
{
    shell_need_gpu();
    ASSERT_PRINTS(0, "11 collectives, 10 transfers\n1 2 4 2 4 2 4 2 4 2 4\n",
                  TOOLS
                  "RCCL_LATENCY_PROFILER=quiet record 2 graphs && tutti trace --list log.* >said && ! grep "
                  "'disagree\\|never' said &&\n"
                  "grep -o '[0-9]* collectives, [0-9]* transfers' said && grep -o 'AllReduce(count .' said | "
                  "cut -d' ' -f2 | xargs");
}

/* ---- Reading ---- */

TUTTI_TEST(Logs, OfVersion1StillOpen)
{
    ASSERT_PRINTS(0, "",
                  TOOLS "tutti trace --json $kept/job.0.bin | cmp - $kept/job.0.json &&\n"
                        "tutti trace --json $kept/job.0.json | cmp - $kept/job.0.json &&\n"
                        "tutti trace $kept/job.?.bin | diff - $kept/report.txt &&\n"
                        "tutti trace $kept/job.0.json $kept/job.1.bin | diff - $kept/report.txt");
}

TUTTI_TEST(Logs, OfTheFirstMpiLayerStillOpen)
{
    ASSERT_MENTIONS(0, "1 log, with 0 calls",
                    TOOLS "logs write 'created comm=0; ncclCommDestroy comm=0'; tutti trace log.0");
}

TUTTI_TEST(Logs, InJsonMayHaveBeenThroughAnEditor)
{
    ASSERT_PRINTS(0, "",
                  TOOLS "{ printf '\\xef\\xbb\\xbf'; sed 's/,\"/,\\t \"/g; s/$/ \\r\\n\\r/' $kept/job.0.json "
                        "| head -c -4; } >edited\n"
                        "tutti trace --json edited | cmp - $kept/job.0.json");
}

TUTTI_TEST(Logs, OfRcclAreRead)
{
    ASSERT_PRINTS(
        0,
        "3 logs, with 44 calls in 0.116 s\n"
        "communicator abcdef01, of 3 ranks: 12 collectives, 3 transfers\n"
        "  => rank 2 (pid 102 on node) is habitually late: for 10 of 11 collectives, by 8.000 ms on average\n"
        "of 2 ranks: 1 collective, 0 transfers\n",
        TOOLS "logs rccl; tutti trace rccl.* >said && head -n 4 said | sed '4s/[^,]*, //'");
    ASSERT_MENTIONS(1, "RCCL's text form", "printf '{\\n  version : 1,\\n' >log; tutti trace log");
}

TUTTI_TEST(Logs, BecomeATimeline, ON_HOST)
{
    ASSERT_PRINTS(0, "'rank 0' 2\n'rank 1' 1\n'rank 2' 2\n2\n",
                  TOOLS
                  "record 3 missing 1; tutti trace log.* --perfetto out.json >said &&\n"
                  "logs timeline out.json | sed 's/ of [0-9a-f]*//' && grep -c 'never finished' out.json");
    ASSERT_MENTIONS(0, " a \"half\"\\\\??[31m\\xe9' ",
                    TOOLS "tutti trace -t out.json $kept/*.bin >said && logs timeline out.json");
    ASSERT_MENTIONS(2, "job.0.bin is a log",
                    TOOLS "cp $kept/*.bin .; tutti trace --perfetto job.*; status=$?; cmp job.0.bin "
                          "$kept/job.0.bin && exit $status");
    ASSERT_MENTIONS(
        2, "newer is a log",
        TOOLS
        "sed 's/\"version\":1/\"version\":2/' $kept/job.0.json >newer; tutti trace -t newer $kept/*.bin");
    ASSERT_PRINTS(0, "",
                  TOOLS "sed '99s/}//' $kept/job.0.json >bad; ! tutti trace -t out.json bad 2>said && logs "
                        "timeline out.json >said");
}

TUTTI_TEST(Logs, ThatAreBadGetTheirNameAPlaceAndACause)
{
#define PATCH(offset, bytes)                                                          \
    TOOLS "cp $kept/job.0.bin bad; printf '" bytes "' | dd of=bad bs=1 seek=" #offset \
          " conv=notrunc status=none\n"
    ASSERT_MENTIONS(1, "bad: byte 0: this log has version 2, and needs a newer Tutti",
                    PATCH(8, "\\2") "tutti trace bad");
    ASSERT_MENTIONS(1, "bad: byte 72: there is no record of code 255", PATCH(72, "\\377") "tutti trace bad");
    ASSERT_MENTIONS(1, "bad: byte 72: a record claims 524280 bytes",
                    PATCH(74, "\\377\\377") "tutti replay bad");
    ASSERT_MENTIONS(0, "cut: byte 72: the file ends in the middle of a record; what comes before it is used",
                    TOOLS "head -c 90 $kept/job.0.bin >cut; tutti trace cut");
    ASSERT_MENTIONS(1, "with a limit of 1024 ranks",
                    TOOLS "sed 's/\"ranks\":2/\"ranks\":4000000000/' $kept/job.0.json >big; tutti trace big");
    ASSERT_MENTIONS(1, "bad: line 2, byte 43: this is not a JSON object",
                    TOOLS "sed '2s/}//' $kept/job.0.json >bad; tutti trace bad");
    ASSERT_MENTIONS(1, "this is no log of Tutti's or RCCL's", "tutti trace $BUILD/bin/tutti");
    ASSERT_MENTIONS(1, "/dev/zero: byte 0: this is no log", "tutti trace /dev/zero");
    ASSERT_MENTIONS(1, "empty: it is empty", "touch empty; tutti trace empty");
    ASSERT_MENTIONS(1, ".: Is a directory", "tutti trace .");
    ASSERT_MENTIONS(1, "absent: No such file", "tutti trace absent");
}

TUTTI_TEST(Logs, NeverCrashTheReader)
{
    ASSERT_PRINTS(0, "",
                  TOOLS "logs rccl && for log in $kept/job.0.bin $kept/job.0.json rccl.100.*; do logs damage "
                        "$log || exit; done");
}
