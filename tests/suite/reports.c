/* The reports, as their readers parse them. */
#include "suite.h"

#define CHECK "python3 \"$SOURCE/tests/suite/check_reports.py\" "

TUTTI_TEST(Reports, AgreeOnEveryResult)
{
    PRINTS(0, "passed skipped passed flaky failed failed\n",
           "run specimens.json --rerun-failed >/dev/null; " CHECK "agree out");
}

TUTTI_TEST(Reports, NameEveryPlanInTheTitle)
{
    PRINTS(0, "<h1>Nightly</h1>\n<h1>plan.json, specimens.json</h1>\n",
           "plan \"$(step t true)\"; sed -i 's/^{/{\"system_configurations\": {\"name\": \"Nightly\"},/' "
           "plan.json\n"
           "for more in '' specimens.json; do run plan.json $more --test-name t >/dev/null; grep h1. "
           "out/report.html | tail -1; done");
}

TUTTI_TEST(Reports, KeepRandomTextAsText)
{
    PRINTS(0, "", CHECK "text ${TUTTI_TEST_SEED:-1}");
}

TUTTI_TEST(Reports, HoldNothingThatSteersATerminal)
{
    PRINTS(0, "",
           "odd=$'\\e]0;x\\a\\xc2\\x9b2J\\xff'; mkdir \"d$odd\"; ln -s $PWD/programs/say \"d$odd\"\n"
           "echo \"d$odd/say 1 arg=1 arg=$odd\" >l; run l --launcher programs/launch >shown; dry l >>shown\n"
           "for line in \"a $odd\" \"a 1 \"{timeLimit,mem,resultTest}\"=$odd\"; do echo \"$line\" >l; dry l "
           ">>shown; done\n"
           "test $(grep -c 2J shown) -ge 8 && ! LC_ALL=C grep '[^ -~]' shown console out/results.tap");
}

TUTTI_TEST(Reports, MaskSecrets)
{
    PRINTS(
        0, "hunter\n",
        "echo 'hunter3 hunter4 https://me:hunter5@host/ DB_PASSWORD=hunter6 ghp_hunter7hunter7hunter7 "
        "key=hunter' >said\n"
        "plan '{\"name\": \"t\", \"num_ranks\": 2, \"binary\": \"'$PWD'/leak\", \"command_args\": \"--token "
        "hunter4 "
        "--api-key=hunt\", \"env_variables\": {\"HF_TOKEN\": \"hunter2 two\", \"MY_SECRET\": \"hunt\"}}'\n"
        "printf '#!/bin/sh\\necho $HF_TOKEN; cat said; exit 1' >leak; chmod +x leak; export "
        "AWS_SECRET_ACCESS_KEY=hunter3\n"
        "dry plan.json >shown; dry plan.json --mpich >>shown; run plan.json --launcher programs/launch "
        ">/dev/null\n"
        "grep -q hunter2 out/logs/* && cat shown console out/*.* | grep -o 'hunt[a-z0-9]*\\|two' | sort -u");
}

TUTTI_TEST(Reports, MaskALineOfASecretAndOnesInJson)
{
    PRINTS(0, "unexpected output: ***\n{\"password\": \"***\", \"user\": \"me\"}\nAuthorization: Basic ***\n",
           "export SIGNING_KEY=$'hunter1\\nhunter2'; printf '#!/bin/sh\\ncat said' >leak; chmod +x leak; "
           "echo leak >l\n"
           "printf '%s\\n' \"$SIGNING_KEY\" '{\"password\": \"hunter3\", \"user\": \"me\"}' 'Authorization: "
           "Basic hunter4' >said\n"
           "run l --launcher programs/launch | grep -o unexp.*; grep -o '{.*\\|Auth.*' console; ! grep "
           "hunter out/*.*");
}

/* MPICH's launcher can die of SIGPIPE if its ranks end before it has passed on the end of their input. */
TUTTI_TEST(Secrets, ReachTheRanksByNoCommandLine)
{
    NEED("both MPIs", "hash mpiexec.{mpich,openmpi}");
    PRINTS(
        0, "hunter2 hunter2\nhunter2 hunter2\n",
        "plan \"$(step t 'echo $MY_TOKEN; ((${PMI_RANK:-1})) || cat' '\"num_ranks\": 2, \"env_variables\": "
        "{\"MY_TOKEN\": "
        "\"hunter2\"}')\"\n"
        "for mpi in 'openmpi' 'mpich -iface lo'; do set -- plan.json --gpus 2 --launcher \"mpiexec.$mpi\"\n"
        "commands \"$@\" | grep -F '***'; run \"$@\" >/dev/null; grep -x hunter2 out/logs/* | xargs; done");
}

TUTTI_TEST(Reports, HoldBothEndsOfALongLog)
{
    PRINTS(0, "first\nlast\n",
           "plan \"$(step t 'echo first; seq 500000; echo last; false')\"; run plan.json >/dev/null\n"
           "test $(wc -c <out/report.html) -lt 300000 && grep -x 'first\\|last' out/report.html");
}

TUTTI_TEST(Reports, ThatCannotBeWrittenFailTheRun)
{
    MENTIONS(1, "cannot write /dev/full: No space left on device",
             "plan \"$(step t true)\"; tutti suite plan.json --junit /dev/full");
}

TUTTI_TEST(Reports, OverwriteNoInput)
{
    PRINTS(
        0,
        "a report would overwrite plan.json, which this run also uses\n"
        "a report would overwrite ./out/results.json, which this run also uses\n"
        "a report would overwrite ./both, which this run also uses\ncannot write ./programs: Is a "
        "directory\n",
        "plan \"$(step t 'echo >>ran')\"; run plan.json >/dev/null; md5sum plan.json ran out/*.* >sums\n"
        "for flags in '--json plan.json' '--baseline out' '--tap both --html both' '--junit programs'; do\n"
        "run plan.json $flags | sed 's/^tutti: //'; done; md5sum --quiet -c sums");
}

TUTTI_TEST(Reports, OfAnEarlierRunAreGoneBeforeTheTestsStart)
{
    PRINTS(0, "",
           "plan \"$(step t '! grep -r testcase out/junit.xml')\"; run plan.json >shown && run plan.json "
           ">shown");
}

/* results-v1.json is what version 1 stored of times 10, 20, 40 and 80. It must never be changed. */
#define AGAINST_V1(times)                        \
    "plan \"$(step sweep 'programs/table " times \
    "')\"; run plan.json --baseline $SOURCE/tests/suite/results-v1.json"

TUTTI_TEST(Baseline, FlagsAStretchOfSlowerSizes)
{
    PRINTS(1,
           "slower sweep: float sum takes 50% longer than the baseline, from 2 KiB to 8 KiB\n0 passed, 1 "
           "failed, 0 skipped\n",
           AGAINST_V1("10 30 60 120"));
    MENTIONS(0, "passed sweep", AGAINST_V1("10 30 60 120") " --tolerance 60");
    MENTIONS(0, "passed sweep", AGAINST_V1("90 90 43 900"));
    MENTIONS(1, "slower sweep", AGAINST_V1("12"));
    MENTIONS(0, "nothing was compared", AGAINST_V1("") "; cat console");
}

TUTTI_TEST(Baseline, IsWhatARunStores)
{
    PRINTS(0, "4\n2\n",
           "plan \"$(step sweep 'programs/table 10 20 40 80')\"; run plan.json >/dev/null; cp "
           "out/results.json old.json\n"
           "grep -c time_us old.json; run plan.json --baseline old.json --tolerance 0 >/dev/null &&\n"
           "grep -c 'class=\"before\" points=\"[0-9]' out/report.html");
    MENTIONS(2, "version 2 is from a later release",
             "sed 's/\"version\": 1/\"version\": 2/' $SOURCE/tests/suite/results-v1.json >v2; tutti suite "
             "runner.json --baseline v2");
    MENTIONS(2, "--baseline takes the results.json of an earlier run",
             "tutti suite runner.json --baseline matrix.json");
}
