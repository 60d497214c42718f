/* The benchmark against MPI, and its driver. */
#include "shell.h"

#define DRIVER "python3 \"$SOURCE/bench/versus_mpi.py\" "
/* No MPI frees all that it allocates. */
#define WITH_MPI .env = { "ASAN_OPTIONS=detect_leaks=0" }

static void need_program(const char *abi)
{
    if (shell_run("test -x \"$BUILD/bench/versus_%s\"", abi).status != 0)
        TUTTI_TEST_SKIP("needs a build with %s", abi);
}

/* The larger size comes first, since on a busy machine MPI stalls, and is then given nothing larger. */
TUTTI_TEST(Bench, ComparesEveryOperationWithOpenMpi, WITH_MPI)
{
    need_program("openmpi");
    ASSERT_PRINTS(0, "32\n",
                  DRIVER
                  "--build \"$BUILD\" --peer openmpi --ranks 3 -- -o all -s 256K,8 -t 0 -m nccl 2>/dev/null |"
                  "grep -o '[*][*][0-9.]*[*][*] ([0-9.e+-]* / [0-9.e+-]* openmpi)' | wc -l");
}

/* Prints the names of a sweep's families. */
#define FAMILIES(options)                                                                              \
    "python3 $SOURCE/bench/sweep.py --build $BUILD --peer openmpi --seed 1 --largest 30000 --seconds " \
    "0 --retimes 0 " options                                                                           \
    " >report 2>log && awk '/^###/ { exit } /^[|] [a-z]/ { print $2 }' report | xargs || cat log"

TUTTI_TEST(Bench, SweepsCellsOfEveryKind, WITH_MPI)
{
    need_program("openmpi");
    ASSERT_PRINTS(
        0, "copies destroy grouped init reductions reductions skewed split staggered streamed varied\n",
        FAMILIES("--ranks 3 --cells 128 --plot out.svg") "; grep -q circle out.svg");
}

TUTTI_TEST(Bench, SweepsTheLayer, WITH_MPI)
{
    need_program("openmpi");
    ASSERT_PRINTS(0,
                  "copies derived duplicate non-blocking reductions skewed split staggered strided varied\n",
                  FAMILIES("--interface layer --ranks 2 --cells 28"));
}

TUTTI_TEST(Bench, SweepsBuffersOfNcclMemAlloc, WITH_MPI)
{
    need_program("openmpi");
    ASSERT_PRINTS(0, "allocated,nccl\n",
                  "python3 $SOURCE/bench/sweep.py --build $BUILD --peer openmpi --seed 1 --interface "
                  "allocated --ranks 2 "
                  "--cells 4 --largest 1000000 --seconds 0 --retimes 0 --csv cells &>log || cat log\n"
                  "awk -F '[,\\r]' 'NR > 1 { print $12 \",\" $10 }' cells | sort -u");
}

TUTTI_TEST(Bench, SweepsOpenShmem, WITH_MPI)
{
    if (shell_run("command -v oshcc").status != 0)
        TUTTI_TEST_SKIP("needs Open MPI's OpenSHMEM");
    ASSERT_PRINTS(0, "barrier copies destroy init one-sided reductions\n",
                  FAMILIES("--interface shmem --ranks 2 --cells 8"));
}

TUTTI_TEST(Bench, SaysWhichInterfacesItLeavesOut)
{
    struct shell_result result = shell_run(
        "python=$(python3 -c 'import sys; print(sys.executable)'); ln -s \"$(command -v timeout)\" .\n"
        "printf '#!/bin/sh\\necho False' >bare; chmod +x bare\n"
        "PATH=$PWD $python $SOURCE/bench/sweep.py --build . --interface all --python ./bare");
    TUTTI_ASSERT_EQ(result.status, 1);
    TUTTI_ASSERT_CONTAINS(result.out, "Left out `layer`: . has no benchmark program");
    TUTTI_ASSERT_CONTAINS(result.out, "Left out `shmem`: Open MPI's oshcc is not installed");
    TUTTI_ASSERT_CONTAINS(result.out, "Left out `torch`: bare lacks PyTorch");
    TUTTI_ASSERT_CONTAINS(result.out, "Left out `machines`");
}

TUTTI_TEST(Bench, StopsAtAWrongResult, WITH_MPI)
{
    need_program("mpich");
    ASSERT_MENTIONS(1, "Tutti's allreduce of 1024 bytes left 1 wrong values on rank 1",
                    CORRUPTED DRIVER "--build \"$BUILD\" --peer mpich --ranks 2 -- -o allreduce -s 1K -t 0");
}

/* `peer NAME RATIO RATIO` makes an MPI whose benchmark run gives these ratios at 8 B and 1 KiB. */
#define FAKE_PEERS                                                                              \
    "mkdir bench; touch bench/versus_mpich\n"                                                   \
    "peer() { mkdir -p $1/bin; install /dev/stdin $1/bin/mpiexec <<E\n"                         \
    "#!/bin/sh\necho '# tutti: 1\n# peer: $1\n# init_ms: 3\n"                                   \
    "operation,size,bytes,memory,tutti_us,peer_us,ratio,raw_ratio,rounds,floor_us,traits\n"     \
    "allreduce,8,8,malloc,1,$2,$2,1,9,1,\nallreduce,1024,1024,malloc,1,$3,$3,1,9,1,'\nE\n}\n"   \
    "peer a 2 9; peer b 5 8; mkdir -p broken/bin; ln -s /bin/false broken/bin/mpiexec\n" DRIVER \
    "--build . --ranks 2 --peer a=mpich:a --peer b=intel:b "

TUTTI_TEST(Bench, TakesTheBestPeerCellByCell)
{
    struct shell_result result = shell_run(FAKE_PEERS);
    TUTTI_ASSERT_EQ(result.status, 0);
    TUTTI_ASSERT_CONTAINS(result.out, "| allreduce | **2.00** (1 / 2 a) | **8.00** (1 / 8 b) |");
    TUTTI_ASSERT_CONTAINS(result.out, "geometric mean 4.00, lowest 2.00");
}

TUTTI_TEST(Bench, SaysWhenAPeerIsMissingOrFails)
{
    ASSERT_MENTIONS(1, "Incomplete: 2 of 6 runs failed", FAKE_PEERS "--peer mpich:broken");
    ASSERT_MENTIONS(1, "a with 2 ranks ran past --timeout",
                    "mkdir -p bench a/bin; touch bench/versus_mpich\n"
                    "printf '#!/bin/sh\\nexec sleep 50' >a/bin/mpiexec; chmod +x a/bin/mpiexec\n" DRIVER
                    "--build . --ranks 2 --peer a=mpich:a --timeout 0.1");
    ASSERT_MENTIONS(1, "there is no mpiexec in", FAKE_PEERS "--peer mpich:absent");
    ASSERT_MENTIONS(1, "the kind must be one of", FAKE_PEERS "--peer lam");
}

/* The peer's ratio for the first cell is the next line of `ratios`. It notes the cells that it is given. */
TUTTI_TEST(Bench, TimesSlowCellsAgain)
{
    ASSERT_PRINTS(
        0, "| **0.90** | 0.70 to 2.00 | 3 | 0.50 | api | 2 | gather 8 uint8 |\ngather 8 uint8\n",
        "mkdir -p bench a/bin; touch bench/versus_mpich; printf '0.5\\n2\\n0.7\\n0.9\\n' >ratios\n"
        "install /dev/stdin a/bin/mpiexec <<'E'\n"
        "#!/bin/sh\nwhile [ $1 != --cells ]; do shift; done; cp $2 cells\n"
        "for fact in init destroy peer_init peer_destroy; do echo \"# ${fact}_ms: 1\"; done\n"
        "echo operation,size,tutti_us,peer_us,ratio,floor_us,traits\n"
        "echo gather,8,1,1,$(head -1 ratios),1,uint8; echo scatter,8,1,1,3,1,; sed -i 1d ratios\nE\n"
        "python3 $SOURCE/bench/sweep.py --build . --peer a=intel:$PWD/a --ranks 2 --retimes 3 2>log | "
        "tail -1; cat cells");
}
