/* Verdicts, time limits, interrupts, and tests side by side. */
#include <stdlib.h>

#include "suite.h"

TUTTI_TEST(Verdict, FollowsTheCasesOfAGtest)
{
    PRINTS(1,
           "passed passes\nskipped skips: needs a full moon\npassed partly: 1 of 2 cases skipped: needs a "
           "full moon\n"
           "failed flaky: 1 of 1 case failed: Bad.FailsUnlessMended\n"
           "failed empty: exit status 2: suite_specimens: the filter \"Nothing.*\" matches no case\n"
           "2 passed, 2 failed, 1 skipped\n",
           "run specimens.json --test-name -broken | sed 's/Mended.*/Mended/'");
    PRINTS(0, "0\n1\n1\n",
           "for flag in '' --fail-on-skip; do run specimens.json --test-name partly $flag >/dev/null; echo "
           "$?; done\n"
           "run specimens.json --test-name skips --fail-on-skip >/dev/null; echo $?");
}

/* GoogleTest itself exits with 0 when its filter selects nothing. */
TUTTI_TEST(Verdict, NeedsACaseToHaveRun)
{
    PRINTS(1,
           "failed none: the filter selects no case\n"
           "failed silent: the program reported no case; if it is not a gtest, set is_gtest to false\n"
           "passed spoilt\n1 passed, 2 failed, 0 skipped\n",
           "g='\"is_gtest\": true'; echo '[       OK ] A.B (1 ms)' >said\n"
           "plan \"$(step none 'echo {} >${0#*:}' \"$g\")\" \"$(step silent true \"$g\")\" "
           "\"$(step spoilt 'echo {}} >${0#*:}; cat said' \"$g\")\"; run plan.json");
}

TUTTI_TEST(Verdict, FailsAGtestThatExitsInsideACase)
{
    PRINTS(
        1,
        "failed t: the program exited with status 0 in the middle of a case\n0 passed, 1 failed, 0 skipped\n",
        "printf '%s\\n' '[ RUN      ] A.B' '[       OK ] A.B (1 ms)' '[ RUN      ] A.C' >said\n"
        "plan \"$(step t 'cat said' '\"is_gtest\": true')\"; run plan.json");
}

#define SAYS                                                                                               \
    "says() { printf '%s\\n' \"${@:2}\" >said; plan \"$(step t \"cat said; exit $1\")\"; run plan.json | " \
    "head -1; }\n"

TUTTI_TEST(Verdict, PassesNoPlainProgramThatTestedNothing)
{
    PRINTS(
        0,
        "skipped t: one GPU\nskipped t: a.cc:3: SKIPPED:\nfailed t: exit status 4\npassed t\n"
        "failed t: the filter selects no case\nfailed t: the filter selects no case\n"
        "skipped t: the program gave no reason\npassed t\n"
        "skipped t: the program printed 'Test Skipped'\nfailed t: exit status 4\n",
        SAYS
        "says 0 'Skipping test. Reason: one GPU' HIP_SKIP_THIS_TEST\n"
        "says 4 'a.cc:3: SKIPPED:'; says 4 'a.cc:3: SKIPPED:' 'a.cc:9: FAILED:'; says 0 'a.cc:3: SKIPPED:'\n"
        "says 0 \"No test cases matched 'x'\"; says 0 '[==========] Running 0 tests from 0 test suites.'\n"
        "says 0 '[  SKIPPED ] A.B (0 ms)'; says 0 '[  SKIPPED ] A.B (0 ms)' '[       OK ] A.C (0 ms)'\n"
        "says 0 ' Test Skipped'; says 4 ' Test Skipped'; true");
}

TUTTI_TEST(Verdict, ReadsWholeLinesOfAnyLog)
{
    PRINTS(1, "failed zero: unexpected output: ?Found 3 errors\npassed long\n1 passed, 1 failed, 0 skipped\n",
           "printf '#!/bin/sh\\ncat $0.said' | tee zero >long; chmod +x zero long\n"
           "printf 'No Errors\\n\\0Found 3 errors\\n' >zero.said; printf 'WARNING: %05000d\\nNo Errors' 0 "
           ">long.said\n"
           "printf 'zero\\nlong 1 resultTest=TestAllowWarnings' >l; run l --launcher programs/launch | sed "
           "'s/ 1 res.*//'");
}

TUTTI_TEST(Verdict, FindsTheReasonOfASkipInTheLog)
{
    PRINTS(0, "skipped t: no moon\n0 passed, 0 failed, 1 skipped\n",
           "echo '{\"testsuites\": [{\"testsuite\": [{\"result\": \"SKIPPED\"}]}]}' >report\n"
           "printf 'a.cc:2: Skipped\\nno moon\\n[  SKIPPED ] A.B (0 ms)\\n' >said\n"
           "plan \"$(step t 'cp report ${0#*:}; cat said' '\"is_gtest\": true')\"; run plan.json");
}

TUTTI_TEST(Verdict, FollowsTheRulesOfATestlist)
{
    PRINTS(1,
           "passed \nfailed 'No Errors' was printed 2 times, not once\nfailed 'No Errors' was printed 0 "
           "times, not once\n"
           "failed exit status 1\nfailed unexpected output: WARNING: odd\npassed \nfailed unexpected output: "
           "odd\n"
           "skipped the program printed 'Test Skipped'\n"
           "failed exit status 0, where a failure was expected\npassed \n"
           "failed exit status 0, where a failure was expected\npassed \npassed \nfailed exit status 3\n"
           "failed there is no program ./programs/absent; --bin-dir says where they are\n"
           "skipped xfail=ticket7; --runxfail runs it\nskipped needs 4.5 GB, and MPITEST_MEMORY_TOTAL is 4\n"
           "skipped needs --hasgpu ze\n5 passed, 9 failed, 4 skipped\n",
           "run rules.testlist --bin-dir programs --launcher programs/launch | sed -E 's/(say|absent) 1( "
           "[a-zA-Z]+=(WARNING:)?[^ :]*)*(: )?//'");
}

TUTTI_TEST(Verdict, FollowsPytest)
{
    NEED("pytest", "/usr/bin/python3 -m pytest --version");
    PRINTS(
        1,
        "passed good: 1 of 2 cases skipped: no <moon>\nfailed bad: 1 of 1 case failed: assert 1 == 2\n"
        "failed none: the filter selects no case\n1 passed, 2 failed, 0 skipped\n",
        "mkdir t; printf '%s\\n' 'import pytest' 'def test_a(): assert 1' 'def test_b(): assert 1 == 2' "
        "'def test_c(): pytest.skip(\"no <moon>\")' >t/test_it.py\n"
        "p() { echo \"{\\\"name\\\": \\\"$1\\\", \\\"test_filter\\\": \\\"$2\\\", \\\"is_pytest\\\": true, "
        "\\\"test_dir\\\": \\\"t\\\", \\\"python_bin\\\": \\\"/usr/bin/python3\\\"}\"; }\n"
        "plan \"$(p good 'not test_b')\" \"$(p bad '-q -k test_b')\" \"$(p none nothing)\"; run plan.json");
}

TUTTI_TEST(Rerun, ShowsAFlakyTestAndHidesNoFailure)
{
    PRINTS(1, "flaky flaky\nfailed broken\nfailed empty\n1 passed, 2 failed, 0 skipped\n",
           "run specimens.json --rerun-failed --test-name 'flaky:broken:empty' | cut -d: -f1");
    PRINTS(0, "0\n1\n",
           "for flag in '' --fail-on-flaky; do run specimens.json --rerun-failed --test-name flaky $flag "
           ">/dev/null; echo $?; done");
    PRINTS(
        1, "failed broken\n0 passed, 1 failed, 1 skipped\n",
        "run specimens.json --rerun-failed --stop-on-rerun-failure --test-name 'broken:empty' | cut -d: -f1");
}

TUTTI_TEST(Launch, StartsOwnProgramsWithoutMpi)
{
    PRINTS(0, "passed t\n1 passed, 0 failed, 0 skipped\n# host ranks: 3\n\"ranks\": \"host ranks\"\n",
           "echo '{\"mca\": \"-mca a b\", \"tests\": [{\"name\": \"t\", \"kind\": \"rccl-tests\", "
           "\"bin\": \"all_reduce_perf\", \"args\": \"-b 8 -e {E} -f 8 -n 1 -w 0\"}]}' >m.json\n"
           "mkdir path; ln -s $(command -v tutti sed) path; PATH=$PWD/path NP=3 MSG_SIZE=1K run m.json\n"
           "grep -oh '# host ranks: 3' out/logs/*; grep -o '\"ranks\": \"[^\"]*\"' out/results.json");
}

#define RANKS_OF \
    "ranks() { run \"$@\" >/dev/null; grep -o '\"ranks\": \"[^\"]*\"' out/results.json | cut -d: -f2; }\n"

TUTTI_TEST(Ranks, AreWhereTheHarnessPutThem)
{
    PRINTS(0, " \"\"\n \"host ranks\"\n",
           RANKS_OF "printf 'suite_specimens:\\n  Good.Passes:\\n  Ranks.*:' >g.yaml; TUTTI_DEVICE= ranks "
                    "g.yaml --gpus 1");
}

/* Under `tutti run`, which is one of Tutti's own programs, a script stands in for one on GPUs. */
TUTTI_TEST(Ranks, AreWhereTheProgramSays)
{
    PRINTS(
        0,
        " \"ranks share a GPU\"\n \"a GPU for each rank\"\n \"ranks share a GPU\"\n \"host ranks\"\n \"\"\n"
        " \"host ranks; ranks share a GPU\"\n",
        RANKS_OF
        "echo 'tutti: {t: {args: run -n 1 cat '$PWD'/said}}' >g.yaml; export TUTTI_DEVICE=\n"
        "says() { printf '%s\\n' \"$@\" >said; ranks g.yaml --bin-dir $BUILD/bin --gpus 2; }\n"
        "for second in 0 1; do says '# GPU ranks: 2 =' '#  Rank  0 device 0 H' \"#  Rank  1 device $second "
        "H\"; done\n"
        "says '# Put: 3 PEs on the GPU, 1'; says '# Put: 3 PEs on the host, 1'; says nothing\n"
        "echo '{\"testsuites\": {\"testsuite\": [{\"tutti_ranks\": \"shared GPU\"}, {\"tutti_ranks\": "
        "\"host\"}]}}' >said\n"
        "plan '{\"name\": \"t\", \"is_gtest\": true, \"binary\": \"'$BUILD'/bin/tutti\", \"command_args\": "
        "\"run -n 1 sh -c \\\"cp '$PWD'/said ${0#*:}\\\"\"}'; ranks plan.json");
}

TUTTI_TEST(Ranks, ShareTheGpusWhenThereAreMore)
{
    shell_need_gpu();
    PRINTS(0, " \"a GPU for each rank\"\n \"ranks share a GPU\"\n",
           RANKS_OF
           "unset TUTTI_DEVICE; printf 'suite_specimens:\\n  Anywhere.*:' >g.yaml\n"
           "export CUDA_VISIBLE_DEVICES=0; for most in 1 2; do UT_MAX_GPUS=$most ranks g.yaml; done");
}

TUTTI_TEST(Launch, ChoosesTheMpiThatAProgramLinks)
{
    NEED("both MPIs",
         "test -x $BUILD/test/mpich/reduce -a -x $BUILD/test/openmpi/reduce && hash mpiexec.{mpich,openmpi}");
    PRINTS(0, "1 passed, 0 failed, 0 skipped\n1 passed, 0 failed, 0 skipped\n",
           "echo 'op_coll 2' >l; export ASAN_OPTIONS=detect_leaks=0\n"
           "for mpi in openmpi mpich; do run l --bin-dir $BUILD/test/$mpi | tail -1; done");
    MENTIONS(1, "mpiexec.openmpi cannot start a program built for MPICH",
             "echo 'op_coll 2' >l; run l --bin-dir $BUILD/test/mpich --launcher mpiexec.openmpi");
}

#define FAMILY                                                                                  \
    "ln -s programs/family; echo '{\"tests\": [{\"kind\": \"fixtures\", \"bin\": \"family\"}, " \
    "{\"kind\": \"fixtures\", \"bin\": \"programs/say\", \"args\": \"0\"}]}' >m.json\n"         \
    "export BENCH_KILL_AFTER=0.1 RCCL_FIXTURES_BIN_DIR=.\n"

TUTTI_TEST(Processes, AllEndAtTheTimeLimit)
{
    PRINTS(
        0,
        "timeout family: not done after 1 s\npassed programs/say\n1 passed, 1 failed, 0 skipped\nstatus 1\n",
        FAMILY "BENCH_TIMEOUT=1 run m.json; echo status $?; test -s pids && all_gone");
}

TUTTI_TEST(Processes, HaveTimeToClearUpAfterTheirScriptHasDied)
{
    PRINTS(0, "cleared\n",
           "printf '#!/bin/sh\\ntrap \"sleep 0.2; echo cleared >done; exit\" TERM; touch ready; sleep 50 & "
           "wait' >slow\n"
           "chmod +x slow; plan \"$(step t './slow; true')\"; tutti suite plan.json >console & await test -e "
           "ready\n"
           "{ kill $!; wait $!; } 2>/dev/null; cat done");
}

TUTTI_TEST(Processes, AllEndWhenTheLogIsTooLarge)
{
    PRINTS(0,
           "failed t: it printed more than 64 KiB; --max-log sets the limit\npassed next\n1 passed, 1 "
           "failed, 0 skipped\n",
           "plan \"$(step t 'programs/family leave; seq 100000; sleep 50')\" \"$(step next 'seq 100')\"\n"
           "run plan.json --max-log 64K; test -s pids && all_gone");
}

TUTTI_TEST(Processes, AreNotBlamedForAnEarlierRunsLog)
{
    PRINTS(0, "passed t\n1 passed, 0 failed, 0 skipped\n",
           "plan \"$(step t 'seq 100000')\"; run plan.json >shown\n"
           "plan \"$(step t 'seq 100')\"; run plan.json --max-log 64K");
}

TUTTI_TEST(Processes, HaveAnInputEvenIfTheRunnerHasNone)
{
    PRINTS(0, "1 passed, 0 failed, 0 skipped\n",
           "plan \"$(step t cat)\"; tutti suite plan.json <&- | tail -1");
}

TUTTI_TEST(Processes, AllEndWithATestThatPasses)
{
    PRINTS(0, "passed t\n1 passed, 0 failed, 0 skipped\n",
           "plan \"$(step t 'programs/family leave')\"; run plan.json; test -s pids && all_gone");
}

TUTTI_TEST(Processes, AllEndAtAnInterruptAndTheReportsAreWritten)
{
    static const char *const signals[][2] = { { "INT", "130" }, { "TERM", "143" }, { "HUP", "129" } };
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        setenv("SIGNAL", signals[i][0], 1);
        setenv("STATUS", signals[i][1], 1);
        PRINTS(
            0, "0 passed, 1 failed, 1 skipped\nnot ok 1 - m.json: family\n",
            FAMILY
            "env --default-signal=HUP tutti suite m.json -o out >console & await test -s pids\n"
            "{ kill -$SIGNAL $!; wait $!; } 2>/dev/null; test $? = $STATUS || echo wrong status for $SIGNAL\n"
            "tail -1 console; grep 'not ok' out/results.tap; grep -q '</html>' out/report.html && all_gone");
    }
}

TUTTI_TEST(Processes, AllEndWhenTheRunnerIsKilled)
{
    PRINTS(0, "",
           FAMILY "tutti suite m.json -o out >console & job=$!; disown; await test -s pids\n"
                  "all_gone && echo gone too soon; kill -KILL $job; await all_gone");
}

TUTTI_TEST(Progress, IsRedrawnOnATerminalWithTheTimeLeft)
{
    PRINTS(0, "[1/2, N s left] N s in, running second\n",
           "plan \"$(step first true)\" \"$(step second 'until grep -q running.second screen; do sleep 0.01; "
           "done')\"\n"
           "TERM=xterm python3 -c 'import pty; pty.spawn([\"tutti\", \"suite\", \"plan.json\"])' >screen\n"
           "grep -o '\\[1/2[^[]*running second' screen | sed -E 's/[0-9]+ s/N s/g' | sort -u");
}

/* `meet` ends only if its partner runs at the same time, and `alone` fails if anything else does. */
#define SIDE_BY_SIDE                                                                                       \
    "printf '#!/bin/sh\\ntouch $1; until [ -e $2 ]; do sleep 0.01; done; echo No Errors' >meet\n"          \
    "printf '#!/bin/sh\\nmkdir busy && sleep 0.1 && rmdir busy && echo No Errors' >alone; chmod +x meet "  \
    "alone\n"                                                                                              \
    "go() { printf '%s\\n' \"${@:2}\" >l; run l --launcher programs/launch --timeout 10 -j $1 | tail -1; " \
    "}\n"

TUTTI_TEST(Jobs, RunSideBySideWithinTheCores)
{
    NEED("two CPUs", "test $(nproc) -ge 2");
    static const char both[] = "2 passed, 0 failed, 0 skipped\n";
    PRINTS(0, both, SIDE_BY_SIDE "go 2 'meet 1 arg=a arg=b' 'meet 1 arg=b arg=a'");
    PRINTS(0, both, SIDE_BY_SIDE "go 1 'alone 1' 'alone 1'");
    PRINTS(0, both, SIDE_BY_SIDE "go 0 'alone 1 lock=disk' 'alone 1 lock=disk'");
    PRINTS(0, both, SIDE_BY_SIDE "go 0 'alone 1' \"alone $(nproc)\"");
}

/* A keeper is forked for each test, which takes time in proportion to the memory that it inherits. */
TUTTI_TEST(Keeper, InheritsNothingOfALargePlan)
{
    PRINTS(
        0, "",
        "plan \"$(step t 'grep VmData /proc/$PPID/status')\"\n"
        "(echo g:; seq -f '  other%g:' 30000) >large.yaml; export ASAN_OPTIONS=quarantine_size_mb=0\n"
        "kib() { run \"$@\" --test-name t >/dev/null; awk '/VmData/ { print $2 }' out/logs/*; }\n"
        "growth=$(($(kib plan.json large.yaml) - $(kib plan.json))); ((growth < 16384)) || echo $growth KiB");
}
