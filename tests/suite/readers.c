/* What each format's plans come to. */
#include "suite.h"

TUTTI_TEST(Runner, InheritsAndLayersItsSettings)
{
    PRINTS(0,
           "tutti: note: the suite 'off' is not enabled\n"
           "# on: bare\n#   timeout: 6 s\n#   rerun with: A=again\ncd ./bin\n"
           "env A=top B=lab C=first D=suite E=suite LD_LIBRARY_PATH=/plan:/own:/rocm/lib:./mpi/v1/lib \\\n"
           "    ./bin/first --say 'two words' --gtest_output=json:./out/logs/0001_bare.json\n"
           "# on: inherited\n#   timeout: 7 s\n#   rerun with: A=again\ncd ./bin\n"
           "env A=top B=lab C=first D=suite E=test LD_LIBRARY_PATH=/plan:/own:/rocm/lib:./mpi/v1/lib \\\n"
           "    ./bin/first '--gtest_filter=Old.*' --say 'two words' '$(id)' "
           "--gtest_output=json:./out/logs/0002_inherited.json\n",
           "LD_LIBRARY_PATH=/own dry runner.json --system lab --skip-mpi-check --rerun-failed");
}

TUTTI_TEST(Runner, ExpandsVariablesAsUpstreamDoes)
{
    PRINTS(0, "/a//b/$UNSET/${UNSET}/c/x/d\n",
           "plan '{\"name\": \"t\", \"binary\": \"/a/${EMPTY:-no}/b/$UNSET/${UNSET}/c/${UNSET:-$X}/d\"}'\n"
           "EMPTY= X=x commands plan.json | tr -d \"'\"");
}

#define RANKS "commands runner.json --system lab --test-name ranks "
#define SHORT " | sed -E 's/ -(x|env) [A-E].*LD_LIBRARY_PATH.[^ ]*/ VARIABLES/; s/ --say.*//'"

TUTTI_TEST(Runner, SpeaksToEachLauncher)
{
    PRINTS(0,
           "./mpi/v1/bin/mpirun -np 4 --hostfile ./.mpi_hostfile --map-by ppr:2:node "
           "--base --second --both --first --test --user --variable VARIABLES ./bin/first\n",
           "printf 'a\\nb\\n' >.mpi_hostfile; RCCL_TEST_MPI_ARGS=--variable " RANKS
           "--mpi-args --user" SHORT);
    PRINTS(0,
           "./mpi/v1/bin/mpirun -np 4 -hosts a:2,b:2 --base --second --both --first --test VARIABLES "
           "./bin/first\n",
           "printf '#!/bin/sh\\necho a b c' >scontrol; chmod +x scontrol\n"
           "PATH=$PWD:$PATH SLURM_JOB_ID=1 " RANKS "--mpich" SHORT);
    PRINTS(0, "srun --mpi=pmix -n 4 -N 2 ./bin/first\n", RANKS "--launcher 'srun --mpi=pmix'" SHORT);
    PRINTS(0, "BUILD/bin/tutti run -n 4 -- ./bin/first\n", RANKS "--launcher tutti" SHORT);
}

TUTTI_TEST(Runner, SkipsForLackOfMachinesOrGpus)
{
    MENTIONS(0, "skipped: needs 2 machines, and knows of 1", "dry runner.json");
    MENTIONS(0, "skipped: needs 4 GPUs, and this machine has 1",
             "plan \"$(step t true '\"num_ranks\": 4')\"; dry plan.json --gpus 1");
    PRINTS(1, "0\n",
           "plan '{\"name\": \"t\", \"binary\": \"suite_specimens\", \"num_ranks\": 4}'\n"
           "dry plan.json --gpus 1 | grep -c skipped");
}

TUTTI_TEST(Files, KeepTheirOrderAmongTheOptions)
{
    PRINTS(0, "a: t\nb: t\nc: t\n--list: t\n",
           "echo t | tee -- a b c >--list; tutti suite a -c b --list c -- --list");
}

TUTTI_TEST(Names, AreFilteredByWholeGlobs)
{
    PRINTS(0, "on: bare\non: ranks\n", "tutti suite --list runner.json --test-name 'b?re:*s'");
    PRINTS(0, "on: inherited\n", "tutti suite --list runner.json --test-name '-bare:-r*'");
    PRINTS(0, "on: bare\n", "tutti suite --list runner.json --test-name '*:-*n*' --suite-name 'o*'");
    PRINTS(1, "tutti: the filters select none of the 3 tests; --list shows them\n",
           "tutti suite runner.json --test-name bar");
    MENTIONS(1, "select none", "tutti suite runner.json --suite-name off");
    PRINTS(0, "l: a[1]:b\nl: a[1]:b (2)\n",
           "printf 'a[1]:b\\na[1]:b\\na1' >l; tutti suite --list l --test-name 'a[1]:b*'");
}

TUTTI_TEST(Names, ThatMatchNothingFailEvenBesideOthers)
{
    PRINTS(1, "tutti: 'inherted' in --test-name matches nothing; --list shows the tests\n",
           "tutti suite runner.json --test-name bare:inherted");
    MENTIONS(1, "'of' in --suite-name matches nothing", "tutti suite runner.json --suite-name on:of");
    PRINTS(0, "on: bare\n", "tutti suite --list runner.json --test-name bare:-absent");
    PRINTS(2, "tutti: l: there is no test to run\n", ": >l; tutti suite l runner.json");
}

TUTTI_TEST(Steps, RunOnlyForTheTestsThatAreKept)
{
    PRINTS(0,
           "# step: make b\n# l: b\n# s: other\n# step: create a Python environment\n# step: install "
           "pytest\n# s: t\n",
           "touch Makefile {a,b}.c; printf 'a\\nb' >l; dry l --build --test-name b | grep '^# [sl]'\n"
           "plan '{\"name\": \"t\", \"is_pytest\": true, \"setup_venv\": true}' '{\"name\": \"other\"}'\n"
           "for name in other t; do dry plan.json --test-name $name | grep '^# s'; done");
}

TUTTI_TEST(Matrix, PlacesEachKind)
{
    PRINTS(
        0,
        "# matrix.json: shmem\n#   timeout: 120 s\ncd .\nenv LEVEL=debug FILE=./nccl-debug/%p.log \\\n"
        "    mpirun -np 3 -mca pml ob1 --oversubscribe --bind-to none -x LEVEL=debug "
        "-x FILE=./nccl-debug/%p.log -x LD_LIBRARY_PATH /shmem/bin/pe -v 3000 -s 3000\n",
        "NP=3 MSG_SIZE=1000 BENCH_TIMEOUT=2m RCCL_CI_DEBUG=1 ROCSHMEM_INSTALL_DIR=/shmem LD_LIBRARY_PATH=/x "
        "dry matrix.json --test-name shmem");
    PRINTS(0,
           "mpirun -np 8 -mca pml ob1 --oversubscribe --bind-to none /tests/perf\n/own/fixtures\n"
           "python3 -m pytest /source/test/test_it.py -x --junitxml=./out/logs/0003_python.xml\n",
           "RCCL_TESTS_BIN_DIR=/tests RCCL_FIXTURES_BIN_DIR=/own RCCL_TESTS_DIR=/source "
           "commands matrix.json --test-name -shmem | sed 's|.*/python3|python3|'");
    MENTIONS(0, "env KEPT=1 \\", "dry matrix.json --test-name alone");
    MENTIONS(
        1, "failed t: m.json:1: the kind 'odd' is none of",
        "echo '{\"tests\": [{\"name\": \"t\", \"kind\": \"odd\", \"bin\": \"b\"}]}' >m.json; run m.json");
}

TUTTI_TEST(Matrix, RunsEveryProgramOfASuite)
{
    PRINTS(0,
           "# m.json: mode/one\nenv A=mode B=base \\\n    srun -n 8 /bin/one -b 8 -D 3\n"
           "# m.json: mode/two\nenv A=mode B=base \\\n    srun -n 8 /bin/two -b 8 -D 3\n",
           "echo '{\"bench_args\": \"-b 8\", \"base_env\": [\"A=base\", \"B=base\"], \"suites\": [{\"name\": "
           "\"mode\", \"bins\": [\"one\", \"two\"], \"args\": \"-D 3\", \"env\": [\"A=mode\"]}]}' >m.json\n"
           "dry m.json --launcher srun --bin-dir /bin | grep -v 'timeout\\|^cd'");
}

TUTTI_TEST(Testlist, FollowsFoldersAndReadsEveryKey)
{
    PRINTS(0,
           "# step: make data\ncd ./a\nmake -- data\n"
           "# list: a/b/deep\n#   timeout: 360 s\ncd ./a/b\n./l -n 2 --usual wrap ./a/b/deep\n"
           "# list: x/top 9 arg=-k=v env=A=b=c mpiexecarg=--own timeLimit=4 strict=false lock=disk\n"
           "#   skipped: strict=false, under --strict\n#   timeout: 8 s\ncd ./x\nenv A=b=c \\\n"
           "    ./l -n 5 --own wrap ./x/top -k=v\n",
           "mkdir -p a/b; echo b >a/list; echo 'deep # 7' >a/b/list\n"
           "printf '%s\\n' '!a:data' a 'x/top 9 arg=-k=v env=A=b=c mpiexecarg=--own timeLimit=4 strict=false "
           "lock=disk' >list\n"
           "MPIEXEC=./l MPITEST_MPIEXECARG=--usual MPITEST_TIMEOUT_MULTIPLIER=2 MPITEST_PROGRAM_WRAPPER=wrap "
           "dry list --maxnp 5 --strict | sed 's|^/.*/make|make|'");
}

TUTTI_TEST(Levels, ExportTheirParametersToEveryTest)
{
    static const char expected[] =
        "TUTTI_LEVEL=0\nTUTTI_LEVEL_BLOCK_SIZES=32,256\nTUTTI_LEVEL_ITERATIONS=3\n"
        "TUTTI_LEVEL_MAX_MEMORY=8589934592\nTUTTI_LEVEL_MEMORY_SIZES=64,1536,2097152\n"
        "TUTTI_LEVEL_PERCENT=0.1\nTUTTI_LEVEL_WARMUPS=1\n";
    PRINTS(
        0, expected,
        "plan \"$(step t env)\"; HIP_TEST_LEVEL=2 run plan.json --level 0 --levels levels.yaml >/dev/null\n"
        "grep ^TUTTI_LEVEL out/logs/*.log | LC_ALL=C sort");
    PRINTS(0, expected,
           "plan \"$(step t env)\"; HIP_TEST_LEVEL=level_0 run plan.json levels.yaml >/dev/null\n"
           "grep ^TUTTI_LEVEL out/logs/*.log | LC_ALL=C sort");
    PRINTS(2, "tutti: cmd_options has no level_1\n", "tutti suite --level 1 levels.yaml group.yaml");
}

TUTTI_TEST(Levels, SelectTaggedTests)
{
    PRINTS(0,
           "passed Good.Passes\npassed Ranks.*\nskipped Bad.*: disabled on nvidia_linux\n2 passed, 0 failed, "
           "1 skipped\n",
           "run --level 0 --levels levels.yaml group.yaml");
    PRINTS(0, "BUILD/test/suite_specimens Unit_of_Catch2\n", "commands --level 2 levels.yaml group.yaml");
    PRINTS(0, "suite_specimens: Ranks.*\n", "tutti suite --list levels.yaml group.yaml --with-tag many");
    PRINTS(2, "tutti: group.yaml:3: *smoke is not defined above, nor in the file of --levels\n",
           "tutti suite group.yaml");
}

TUTTI_TEST(Levels, RunTheGroupsBesideTheCommandByDefault)
{
    PRINTS(0, "suite_specimens: Good.Passes\nsuite_specimens: Good.Passes\n",
           "mkdir -p t/bin t/share/tutti/plans; cp $BUILD/bin/tutti t/bin; ln -s $BUILD/lib t\n"
           "head -3 group.yaml >t/share/tutti/plans/levels.yaml\n"
           "t/bin/tutti suite --list --level 0 levels.yaml; t/bin/tutti suite --list --level 0 --levels "
           "levels.yaml");
}

TUTTI_TEST(Levels, HaveParametersWithNoFileAtAll)
{
    MENTIONS(0, "HIP_TEST_LEVEL=level_0 TUTTI_LEVEL_MEMORY_SIZES=", "dry --level 0");
}
