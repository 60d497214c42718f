/* Other projects' real plans, read where they lie in ../shared. */
#include "suite.h"

#define NEED_SHARED() NEED("the plans in ../shared", "test -d $SHARED/samples -a -d $SHARED/acceptance")

/* With no programs to be found, a command does not depend on what is installed. */
#define SHOWN                                                                                               \
    "shown() { commands $SHARED/$1 --bin-dir /none \"${@:2}\" | sed 's|/none/||; s/ --oversubscribe\\| -x " \
    "[^ ]*//g'; }\n"

TUTTI_TEST(Samples, AllLoadWithoutAWarning)
{
    NEED_SHARED();
    PRINTS(0,
           "ci-precheckin.json 128\ngin-tests.json 3\ncoll.testlist 29\ncallback.yaml "
           "10\ndevice-api-tests.json 3\n"
           "host_tests.json 1\nmi455_ainic_roce_allreduce_smoke.json 12\ntest_config_sample.json 4\n"
           "coll.testlist.gpu 31\ncoll.testlist.in 213\nft.testlist 22\n",
           "for f in $SHARED/acceptance/*.{json,testlist} $SHARED/samples/*/[a-z]*; do\n"
           "[[ $f = */LICENSE* ]] || echo ${f##*/} $(commands $f --levels "
           "$SHARED/acceptance/definitions.yaml | wc -l); done");
}

TUTTI_TEST(Samples, OfTheRunnerGiveTheirCommands)
{
    NEED_SHARED();
    PRINTS(0, "",
           SHOWN "f=acceptance/ci-precheckin.json; shown $f | tr -d \"'\" | diff - <(sed -En "
                 "'s/.*\"binary\": \"(.*)\".*/\\1/; T filter; h; b; :filter s/.*\"test_filter\": "
                 "\"(.*)\".*/\\1/; T; G; "
                 "s/(.*)\\n(.*)/\\2 --gtest_filter=\\1/p' $SHARED/$f)");
    PRINTS(0,
           "rccl-UnitTests --gtest_filter=AllReduce.InPlace --gtest_also_run_disabled_tests\n"
           "rccl-UnitTests '--gtest_filter=Broadcast.*'\n"
           "/opt/ompi/bin/mpirun -np 2 --mca btl ^vader,openib --bind-to none --bind-to none "
           "rccl-UnitTestsMPI '--gtest_filter=P2pMPITest.*'\n",
           SHOWN "shown samples/runner/test_config_sample.json | sed -n 1,3p");
    MENTIONS(0,
             "#   timeout: 60 s\ncd ./build/test\nenv HSA_NO_SCRATCH_RECLAIM=1 NCCL_DEBUG=TRACE "
             "NCCL_LAUNCH_MODE=GROUP "
             "NCCL_DEBUG_SUBSYS=INIT LD_LIBRARY_PATH=/opt/rocm/lib:/opt/ompi/lib",
             "dry $SHARED/samples/runner/test_config_sample.json");
    PRINTS(0,
           "./ompi/bin/mpirun -np 4 --mca pml ob1 --mca btl ^openib --mca rmaps_base_oversubscribe 1 "
           "--bind-to none "
           "/r/build/all_reduce_perf -b 1 -e 512M -f 2 -g 1 -n 1 -w 20 -N 1 -A 1 -d fp8_e5m2\n",
           "RCCL_TESTS_DIR=/r commands $SHARED/samples/runner/mi455* | tail -1 | sed 's/ -x [^ ]*//g'");
    MENTIONS(0, "\n    ./test/kernel-count/venv/bin/python -m pytest --junitxml=",
             "dry $SHARED/samples/runner/host_tests.json");
    MENTIONS(0,
             "cmake -S . -B ./build/suite-debug -G 'Unix Makefiles' -DCMAKE_BUILD_TYPE=Debug "
             "-DENABLE_CODE_COVERAGE=ON "
             "-DBUILD_TESTS=ON -DBUILD_LOCAL_GPU_TARGET_ONLY=ON\n",
             "dry $SHARED/acceptance/ci-precheckin.json --build");
}

TUTTI_TEST(Samples, OfMatricesGiveTheirCommands)
{
    NEED_SHARED();
    PRINTS(0,
           "mpirun -np 8 -mca pml ob1 -mca btl ^openib --bind-to none rocshmem_functional_tests -a 19 -w 1 "
           "-z 256 -v 268435456 -n 100 -noverif\n"
           "mpirun -np 8 -mca pml ob1 -mca btl ^openib --bind-to none alltoall_perf -b 128 -e 268435456 -f 2 "
           "-g 1 -R 2 -D 1 -A 1\n"
           "mpirun -np 8 -mca pml ob1 -mca btl ^openib --bind-to none alltoall_perf -b 128 -e 268435456 -f 2 "
           "-g 1 -R 2 -D 3 -A 1\n",
           SHOWN "shown acceptance/gin-tests.json --launcher ./mpirun | cut -c3-");
    PRINTS(0,
           "srun -n 8 alltoall_perf -b 8 -e 1G -f 2 -g 1 -R 2 -D 3\nsrun -n 8 all_gather_perf -b 8 -e 1G -f "
           "2 -g 1 -R 2 -D 3\n"
           "srun -n 8 alltoall_perf -b 8 -e 1G -f 2 -g 1 -R 2 -D 4\n",
           SHOWN "shown samples/matrix/device-api-tests.json --launcher srun");
}

TUTTI_TEST(Samples, OfTestlistsGiveTheirCommands)
{
    NEED_SHARED();
    PRINTS(0, "",
           SHOWN
           "for f in acceptance/coll.testlist "
           "samples/testlist/{coll.testlist.gpu,coll.testlist.in,ft.testlist}; do\n"
           "shown $f --launcher ./mpiexec | diff - <(awk '{ sub(/#.*/, \"\") } NF { flags = words = \"\"\n"
           "  for (i = 3; i <= NF; i++) if (sub(/^mpiexecarg=/, \"\", $i)) flags = flags \" \" $i\n"
           "    else if (sub(/^arg=/, \"\", $i)) words = words \" \" $i\n"
           "  print \"./mpiexec -n \" $2 flags \" \" $1 words }' $SHARED/$f); done");
}

TUTTI_TEST(Samples, OfLevelsGiveTheirCommands)
{
    NEED_SHARED();
    MENTIONS(
        0,
        "# callback: Unit_hipKernelNameRef_Positive_Basic\n#   skipped: disabled on amd_wsl\ncd /none\n"
        "env TUTTI_LEVEL=2 HIP_TEST_LEVEL=level_2 "
        "TUTTI_LEVEL_MEMORY_SIZES=64,256,1024,4096,16384,65536,262144,1048576,"
        "10485760,52428800,104857600,524288000,1073741824,2147483648 "
        "TUTTI_LEVEL_BLOCK_SIZES=32,64,96,128,192,256,384,512,768,1024 TUTTI_LEVEL_ITERATIONS=5 "
        "TUTTI_LEVEL_WARMUPS=5 "
        "TUTTI_LEVEL_MAX_MEMORY=8589934592 TUTTI_LEVEL_PERCENT=0.1 \\\n    /none/callback "
        "Unit_hipKernelNameRef_Positive_Basic\n",
        "dry --level 2 --levels $SHARED/acceptance/definitions.yaml $SHARED/samples/levels/callback.yaml "
        "--platform amd_wsl --bin-dir /none");
}
