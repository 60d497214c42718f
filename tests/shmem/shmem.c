/* OpenSHMEM jobs of real processes. pe/ has the scenarios that they play. */
#include "../tools/shell.h"

#define PE " $BUILD/test/shmem_pe "
#define FUNCTIONAL " $BUILD/test/rocshmem_functional_tests "
#define SMALL_HEAP "SHMEM_SYMMETRIC_SIZE=8M "
#define TINY_HEAP "SHMEM_SYMMETRIC_SIZE=4K "
/* Scenarios that take a heap on the GPU too. */
#define ANYWHERE "heap statics waits ordering contention teams active_sets random_calls"
#define EVERYTHING ANYWHERE " types old_calls forks threads pointers"
#define SEEDED "SEED=%llu "
#define SEED (unsigned long long)tutti_test_seed()
#define CLEAN \
    .env = { "SHMEM_SYMMETRIC_SIZE", "ROCSHMEM_HEAP_SIZE", "NCCL_GIN_TYPE", "NCCL_HOSTID", "NCCL_DEBUG" }

/* ---- On the host ---- */

TUTTI_TEST(Shmem, RunsAlone, CLEAN)
{
    ASSERT_PRINTS(0, "1 share\n1 PEs passed\n", SMALL_HEAP PE EVERYTHING " no_cuda");
    ASSERT_PRINTS(0, "1 PEs passed\n", "NCCL_DEBUG=NONE" PE "many_teams sharing forks");
}

TUTTI_TEST(Shmem, RunsOnSharedMemory, CLEAN)
{
    ASSERT_PRINTS(0, "2 share\n2 PEs passed\n", SEEDED SMALL_HEAP "tutti run -n 2" PE EVERYTHING, SEED + 1);
    ASSERT_PRINTS(0, "5 share\n5 PEs passed\n", SEEDED SMALL_HEAP "tutti run -n 5" PE EVERYTHING " no_cuda",
                  SEED);
}

TUTTI_TEST(Shmem, RunsThroughTheProxy, CLEAN)
{
    ASSERT_PRINTS(0, "3 share\n3 PEs passed\n",
                  SEEDED "NCCL_GIN_TYPE=2 " SMALL_HEAP "tutti run -n 3" PE EVERYTHING, SEED + 2);
}

TUTTI_TEST(Shmem, RunsOnTwoMachines, CLEAN)
{
    ASSERT_MENTIONS(
        0, "2 share\n3 PEs passed\n",
        "cat >place <<'END'\n"
        "IFS=, read -ra places <<<$TUTTI_TEST_MACHINES; place=${places[$TUTTI_RANK]}\n"
        "[[ $place == /* ]] && NCCL_COMM_ID=10.1.0.1:7000 exec nsenter --net=$place \"$@\"\n"
        "NCCL_HOSTID=$place NCCL_COMM_ID=127.0.0.1:$((20000 + PPID %% 10000)) exec \"$@\"\nEND\n" SEEDED
            SMALL_HEAP "\"$SOURCE/scripts/with_machines.sh\" 0,1,0 tutti run -n 3 bash place" PE EVERYTHING,
        SEED + 3);
}

TUTTI_TEST(Shmem, StartsUnderMpichsLauncher, CLEAN)
{
    shell_need_command("mpiexec.mpich");
    ASSERT_PRINTS(0, "2 PEs passed\n", "mpiexec.mpich -iface lo -n 2" PE "statics");
}

TUTTI_TEST(Shmem, SizesItsHeap, CLEAN)
{
    ASSERT_PRINTS(0, "1 PEs passed\n", "ROCSHMEM_HEAP_SIZE=8388608" PE "heap");
    ASSERT_PRINTS(0, "1 PEs passed\n", "ROCSHMEM_HEAP_SIZE=1 SHMEM_SYMMETRIC_SIZE=0.0078125g" PE "heap");
    ASSERT_MENTIONS(1, "SHMEM_SYMMETRIC_SIZE is \"12Q\", but must be", "SHMEM_SYMMETRIC_SIZE=12Q" PE);
    ASSERT_MENTIONS(1, "ROCSHMEM_HEAP_SIZE is \"-1\", but must be", "ROCSHMEM_HEAP_SIZE=-1" PE);
    ASSERT_MENTIONS(1, "no room for a symmetric heap of 109951162777600 bytes", "ROCSHMEM_HEAP_SIZE=100T" PE);
    ASSERT_MENTIONS(1, "differ in where their heap is, or in its size",
                    "tutti run -n 2 sh -c 'SHMEM_SYMMETRIC_SIZE=1${TUTTI_RANK}M exec" PE "'");
}

TUTTI_TEST(Shmem, NamesEachMisuse, CLEAN)
{
    static const char *const cases[][2] = {
        { "stack", "shmem_long_p on PE 1: address 0x* is not symmetric" },
        { "pe", "shmem_long_atomic_inc on PE 1: there is no PE 2: they go from 0 to 1" },
        { "heap_overrun", "shmem_putmem on PE 1: 7 bytes at 0x*ffa run past the end of the symmetric heap" },
        { "data_overrun",
          "shmem_getmem on PE 1: 4294967296 bytes at 0x* run past the end of the static data" },
        { "wrapping_count", "shmem_long_put on PE 1: * run past the end" },
        { "collective_overrun", "shmem_fcollectmem on PE 1: 8000 bytes at 0x* run past the end" },
        { "misaligned", "shmem_long_atomic_inc on PE 1: address 0x*004 is not aligned" },
        { "comparison", "shmem_long_wait_until on PE 1: cmp is 17" },
        { "signal", "shmem_putmem_signal on PE 1: sig_op is 0" },
        { "free", "shmem_free on PE 1: 0x*040 is not a block" },
        { "team", "shmem_team_sync on PE 1: the team or context is invalid, or has been destroyed" },
        { "set", "shmem_barrier on PE 1: the active set of * must have this PE" },
        { "blocks", "shmem_alltoallmem on PE ?: the PEs differ in their blocks" },
        { "split", "shmem_team_split_strided on PE ?: the PEs differ in the teams" },
        { "sizes", "shmem_malloc on PE ?: the PEs differ in the size" },
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        ASSERT_MENTIONS(1, "",
                        "said=$(" TINY_HEAP "tutti run -n 2 --grace 0" PE
                        "end %s 2>&1); status=$?; echo \"$said\"\n"
                        "pattern='*%s*'; [[ $said == $pattern ]] && exit $status; exit 99",
                        cases[i][0], cases[i][1]);
    ASSERT_MENTIONS(1, "shmem_barrier_all: SHMEM is not running", PE "early");
}

/* The launcher ends nobody. One PE each is in a barrier, a wait, a lock, and a loop of its own. */
#define ENDING(name) TINY_HEAP "tutti run -n 5 --keep-going" PE "end " name " >log 2>&1; echo status $?; "
#define COUNT(pattern) "grep -c '" pattern "' log; "

TUTTI_TEST(Shmem, EndsEveryPeWhenOneDies, CLEAN)
{
    ASSERT_PRINTS(0, "status 137\n4\n4\n",
                  ENDING("kill") COUNT("^shmem.* on PE .: .*rank\\|^SHMEM on PE") COUNT("status 1$"));
    ASSERT_PRINTS(0, "status 137\n4\n", "NCCL_GIN_TYPE=2 " ENDING("kill") COUNT("status 1$"));
}

TUTTI_TEST(Shmem, FindsAPeThatLeavesEarly, CLEAN)
{
    ASSERT_MENTIONS(1, "shmem_finalize on PE 1", TINY_HEAP "tutti run -n 2" PE "end return");
}

TUTTI_TEST(Shmem, ExitsGlobally, CLEAN)
{
    ASSERT_PRINTS(0, "status 7\n5\n4\n", ENDING("exit7") COUNT("status 7$") COUNT("^PE . waits"));
    ASSERT_PRINTS(0, "status 0\n4\n", "NCCL_GIN_TYPE=2 " ENDING("exit0") COUNT("^PE . waits"));
}

/* ---- rocshmem_functional_tests, which uses a GPU if there is one ---- */

/* Prints the number of tests, if all pass. */
#define SWEEP                   \
    "tutti run -n 2" FUNCTIONAL \
    "-a all -w 2 -z 64 -s 16 -n 3 -nskip 0 >log && grep -c ': 2 PEs' log || cat log"

TUTTI_TEST(Functional, PassesEveryTest, CLEAN)
{
    ASSERT_PRINTS(0, "78\n", SWEEP);
    ASSERT_PRINTS(0, "78\n", "TUTTI_DEVICE=none NCCL_GIN_TYPE=2 " SWEEP);
}

TUTTI_TEST(Functional, FindsWrongDataUnlessToldNotTo, CLEAN)
{
#define SPOILED                                                              \
    "TUTTI_DEVICE=none ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 " \
    "LD_PRELOAD=$BUILD/test/libshmem_spoiler.so" FUNCTIONAL "-a teamalltoall -s 8 "
    ASSERT_MENTIONS(1, "PE 0: byte 7 is 0", SPOILED);
    ASSERT_MENTIONS(0, "unchecked", SPOILED "-noverif");
}

TUTTI_TEST(Functional, RefusesWhatItCannotRun, CLEAN)
{
    ASSERT_MENTIONS(2, "there is no test '999'", FUNCTIONAL "-a 999");
    ASSERT_MENTIONS(2, "there is no option '-q'", FUNCTIONAL "-a 19 -q");
    ASSERT_MENTIONS(2, "Put needs exactly 2 PEs", FUNCTIONAL "-a 2");
    ASSERT_MENTIONS(2, "the largest message would have 0 bytes", FUNCTIONAL "-a 19 -w 4 -v 3");
}

/* ---- A heap on the GPU ---- */

TUTTI_TEST(ShmemGpu, ServesTheHostAndKernels, CLEAN)
{
    shell_need_gpu();
    ASSERT_PRINTS(0, "3 PEs passed\n", SEEDED SMALL_HEAP "tutti run -n 3" PE "gpu kernels " ANYWHERE, SEED);
}

TUTTI_TEST(ShmemGpu, UsesTheCopyEngines, CLEAN)
{
    shell_need_gpu();
    ASSERT_PRINTS(0, "2 PEs passed\n",
                  "ROCSHMEM_SDMA_ENABLED=1 tutti run -n 2" PE "gpu ordering random_calls");
}

TUTTI_TEST(ShmemGpu, RunsThroughTheProxy, CLEAN)
{
    shell_need_gpu();
    ASSERT_PRINTS(0, "2 PEs passed\n",
                  "NCCL_GIN_TYPE=2 " SMALL_HEAP "tutti run -n 2" PE
                  "gpu kernels heap waits teams contention");
    ASSERT_PRINTS(0, "78\n", "NCCL_GIN_TYPE=2 " SWEEP);
}

TUTTI_TEST(ShmemGpu, NamesAKernelsMisuse, CLEAN)
{
#define IN_KERNEL TINY_HEAP "tutti run -n 2 --keep-going" PE "gpu end_in_kernel "
    shell_need_gpu();
    ASSERT_MENTIONS(1, "shmemx_long_put_block on PE 1: there is no PE 2", IN_KERNEL "pe");
    ASSERT_MENTIONS(1, "shmemx_long_put_block on PE 1: 4104 bytes at", IN_KERNEL "overrun");
    ASSERT_MENTIONS(1, "shmem_long_p on PE 1: address", IN_KERNEL "private");
    ASSERT_MENTIONS(137, "rank 0 exited with status 1", IN_KERNEL "kill");
}
