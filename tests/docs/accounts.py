"""How each command and code block of the docs is run, or why it is not. steps.py describes the parts."""

from steps import Case, Step, save, shell

# Every case starts with these. Those that are about GPUs say so.
VARIABLES = {
    "TUTTI_DEVICE": "none",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_plm_rsh_agent": "false",  # Open MPI wants one even for a local job, and ssh may be missing
    "UCX_TLS": "sm,self",
}

# A case is skipped unless the shell text of each of its needs succeeds.
NEEDS = {
    "the packages of the build": "pkg-config --exists libfabric pmix libfyaml && c++ --version",
    "libfyaml": "tutti suite --help",
    "gcovr": "hash gcc gcovr",
    "Open MPI": "test -e build/lib/libtutti_openmpi.so && mpirun --version | grep 'Open MPI'",
    "MPICH": "test -e build/lib/libtutti_mpich.so && hash mpiexec.mpich",
    "Open MPI's OpenSHMEM": "hash oshcc oshrun",
    "machines": "scripts/with_machines.sh 0 test -e /run/netns/m0",
    "AVX2": "grep -qw avx2 /proc/cpuinfo",
    "nvcc": "hash nvcc",
    "GPU": "TUTTI_DEVICE=auto tutti info | grep '^GPUs  *[1-9]'",
    "PyTorch": "hash torchrun",
    "the pip package": "python -c 'import numpy, tutti.pytorch'",
}

IN_CI = ".ci/run runs it"
NOT_RUN = {
    "make test": "this test is a part of it",
    "make lint": ".ci/run runs its linters one by one",
    "make test-python": IN_CI,
    "make test-threads": IN_CI,
    "scripts/test_acceptance.sh build": IN_CI,
    "make fuzz SECONDS=600": ".ci/run runs it for 10 s",
    "make soak SECONDS=600": "it takes ten minutes; tutti-FailureTests runs 9 s of the same case",
    "make test-gpu": "it needs a GPU, and this test is a part of it",
    "make test-arm64": "it installs a cross compiler, and takes minutes",
    "make bench": "it installs packages and takes minutes; the Bench cases run its driver",
    "scripts/install_packages.sh mpi": "it installs packages; .ci/run does so",
    "pip install .": "it installs packages; the Python tests install the same tree by a wheel and a git URL",
    "srun --mpi=pmix -N 2 -n 8 tutti perf all_reduce": "it needs Slurm",
    "bench/versus_gpu.py --nccl /path/to/libnccl.so.2": "it needs a GPU and NVIDIA's NCCL, and takes minutes",
}

RIGHT = r"values : 0 OK"
ALL_PASS = r"\b[1-9]\d* passed, 0 failed"
PI = r"ranks make pi 3\.141592654"
# A launcher forwards the program's output and the library's log in either order.
ADDED_AND_SERVED = r"\A(?=.*%d ranks add up).*served 1 call"
ON_GPU = shell("export TUTTI_DEVICE=gpu")
# The build is complete, and must stay as it was configured.
MAKE = 'make() { command make -o configure -o all MAKE=: "$@"; }; {}'
# As if Tutti were installed where the compiler looks.
ON_THE_PATHS = shell("export CPATH=$PWD/include {,LD_}LIBRARY_PATH=$PWD/build/lib")
EXAMPLES = (ON_THE_PATHS, shell("cp examples/*.[ch] ."))
INSTALL = (
    Step("make install PREFIX=*", "Installing: .*/tutti/bin/tutti", within=MAKE),
    Step("export PATH=$HOME/tutti/*"),
)
PROGRAM = shell("ln -s build/examples/launched program")
# torchrun's usual port may be taken.
ON_A_FREE_PORT = shell("export PET_RDZV_BACKEND=c10d PET_RDZV_ENDPOINT=localhost:0 PET_LOCAL_ADDR=localhost")

# The docs' machines `a` and `b` become network namespaces, from which no route leads out. Elsewhere, keep `*`
# out of a launcher's options, so that no pattern comes to match a command that names hosts.
A, B = "10.1.0.1", "10.1.0.2"
ON_TWO_MACHINES = "scripts/with_machines.sh 0,1 bash -e <<'END'\n%s\nEND"
ON_EACH_MACHINE = ON_TWO_MACHINES % (
    "PATH+=:/usr/sbin:/sbin\nfor m in 0 1; do ip netns exec m$m env {} & pids+=($!); done\n"
    "wait ${pids[0]}; wait ${pids[1]}"
)
SHORT_ALL_REDUCE = {"all_reduce": "all_reduce -b 1K -e 1K -n 1"}

FIRST_STEPS = [
    Case("README: the demo", [Step("make demo", RIGHT, within=MAKE)], ["the packages of the build"]),
    Case(
        "README: a C program",
        [
            save("c", "*tutti_comm_from_env*", "sum.c"),
            Step("cc sum.c *"),
            Step("export PATH=$PWD/build/bin:$PATH"),
            Step("tutti run * ./sum"),
            Step("tutti info", "TUTTI_TIMEOUT=30m"),
        ],
    ),
    Case(
        "examples: on host ranks",
        [
            *EXAMPLES,
            Step("cc launched.c *", "4 " + PI),
            Step("cc plain_nccl.c *", "rank 1 has 2 4 30"),
            Step("cc host_streams.c *", r"layer 2 averages 21\.5"),
            Step("cc experts.c *", "(96 of 96 tokens are right.*){4}"),
            Step("cc own_test.c *", ALL_PASS),
            Step("cc * elastic.c *", "step 3 had 4 ranks", status=137),
            Step("cc forgotten_send.c *", "for each other", status=1),
        ],
    ),
    Case(
        "examples: on GPU ranks",
        [
            *EXAMPLES,
            ON_GPU,
            Step("nvcc gpu_ranks.c *", "(has 10.*){4}"),
            Step("nvcc * experts.c *", "(96 of 96 tokens are right.*){4}"),
        ],
        ["GPU", "nvcc"],
    ),
]

TOOLS = [
    Case(
        "tools: the commands that the pages name",
        [
            *(
                Step(f"tutti {name}", f"usage: tutti {name}", within="{} --help")
                for name in ("run", "perf", "trace", "replay")
            ),
            Step("tutti perf --help", "--ranks"),
        ],
    ),
    Case(
        "tools: run and perf",
        [
            PROGRAM,
            Step("tutti run * ./program arguments", "4 " + PI),
            Step("tutti perf all_reduce * -e 64M *", RIGHT, edits={"64M": "64K"}),
            Step("tutti perf all_reduce * -g 4", RIGHT, within="{} -b 1K -e 1K"),
            Step("tutti run * build/test/alltoall_perf *", RIGHT),
            Step("tutti perf alltoall *", "puts.*" + RIGHT, edits={"64M": "64K"}),
            Step("tutti run * build/test/rccl-UnitTestsMPI", ALL_PASS),
        ],
    ),
    Case(
        "tools: perf under mpirun",
        [Step("mpirun -np 8 build/test/alltoall_perf *", RIGHT, edits={"256M": "1K"})],
        ["Open MPI"],
    ),
    Case(
        "tools: make",
        [
            Step("make install", within=f"export DESTDIR=$PWD/staged; {MAKE}; ls staged/usr/local/bin/tutti"),
            Step("make clean", within="mkdir old; touch old/CMakeCache.txt; {} BUILD=old; test ! -e old"),
            *(shell(f"{text} --dry-run MAKE=:", "/") for text in NOT_RUN if text.startswith("make ")),
        ],
    ),
    Case(
        "tools: an installed copy",
        [
            *INSTALL,
            Step("cc examples/launched.c *", "2 " + PI, within="{}; tutti run -n 2 ./a.out"),
            Step("cmake -S examples *", "Build files have been written"),
        ],
    ),
]

DEBUGGING = [
    Case(
        "debugging: a running job",
        [
            Step(
                "tutti trace --pid *",
                edits={"2357": "$(cat pid0)"},
                within="tutti run -n 4 sh -c 'echo $$ >pid$RANK; exec build/examples/forgotten_send' &\n"
                "trap 'kill $!; wait' EXIT\n"
                "until {} &>said && grep -q 'each other' said &&\n"
                "    (($(grep -c 'in flight: .* 30' said) == 4))\n"
                "do sleep 0.1; done; cat said",
            )
        ],
    ),
    Case(
        "debugging: logs",
        [
            Step("* RCCL_REPLAY_FILE=log tutti run *", "for each other", status=1, edits={"=3s": "=1s"}),
            Step("tutti trace log.*"),
            Step("* tutti replay log.*", status=1),
        ],
    ),
    Case(
        "debugging: the latency profiler",
        [
            Step(
                "*NCCL LATENCY*",
                kind="output",
                within="RCCL_LATENCY_PROFILER=1 tutti run -n 1 build/examples/forgotten_send",
            )
        ],
    ),
    Case(
        "log-format: JSON Lines",
        [
            save("json", '{"format":"tutti-log"*', "log.json"),
            shell("tutti trace --json log.json | diff log.json - && tutti trace log.json", "1 collective"),
        ],
        ["libfyaml"],
    ),
]

PASS_ON = (save("c", "*ncclPutSignal*", "stream.inc"), save("c", "__global__ void pass_on*", "kernel.inc"))
LAUNCH = save("c", "*pass_on<<<*", "launch.inc")
EXCHANGE = save("c", "*__global__ void exchange*", "exchange.inc")
ONE_SIDED = "-I. tests/docs/one_sided.c -ltutti"
SHMEM = "-I. tests/docs/shmem.c -ltutti_shmem -ltutti"
RUN_ONE_SIDED = shell("tutti run -n 3 ./a.out", "(both arrived.*){3}")
RUN_SHMEM = shell("tutti run -n 2 ./a.out", "(all arrived.*){2}")

PROGRAMS = [
    Case(
        "failures: shrinking",
        [
            ON_THE_PATHS,
            save("c", "*ncclCommShrink*", "shrink.inc"),
            shell(
                "cc -I. tests/docs/shrink.c -ltutti && tutti run -n 3 --keep-going ./a.out",
                "(2 ranks go on.*){2}",
            ),
        ],
    ),
    Case(
        "one-sided: on host ranks",
        [
            ON_THE_PATHS,
            *PASS_ON,
            save("c", "*pass_on<<<*", "launch.inc", {"<<<1, 256, 0, stream>>>": ""}),
            shell(f"cc -D__global__= {ONE_SIDED}"),
            RUN_ONE_SIDED,
        ],
    ),
    Case(
        "one-sided: on GPU ranks",
        [ON_THE_PATHS, ON_GPU, *PASS_ON, LAUNCH, shell(f"nvcc -x cu {ONE_SIDED}"), RUN_ONE_SIDED],
        ["GPU", "nvcc"],
    ),
    Case(
        "one-sided and shmem: the kernels compile",
        [
            ON_THE_PATHS,
            *PASS_ON,
            LAUNCH,
            EXCHANGE,
            shell(f"nvcc -x cu {ONE_SIDED} -o first & nvcc -x cu {SHMEM}; wait $!"),
        ],
        ["nvcc"],
    ),
    Case(
        "shmem: on the host",
        [
            *INSTALL,
            save("c", "#include <shmem.h>*", "ring.c"),
            Step("cc ring.c *"),
            Step("tutti run * ./ring"),
            shell("./ring", "PE 0 heard from PE 0"),
            Step("*on PE 1: *", kind="output", status=1, within="tutti run -n 2 build/test/shmem_pe end pe"),
            Step("tutti run * build/test/rocshmem_*", ": 2 PEs", within="{} -s 8 -n 1 -nskip 0"),
            ON_THE_PATHS,
            EXCHANGE,
            shell(f"cc -D__global__= {SHMEM}"),
            RUN_SHMEM,
        ],
    ),
    Case(
        "shmem: under mpirun",
        [Step("mpirun -np 8 build/test/rocshmem_*", ": 8 PEs", edits={"268435456": "256", "-n 100": "-n 1"})],
        ["Open MPI"],
    ),
    Case(
        "shmem: on the GPU",
        [ON_THE_PATHS, ON_GPU, EXCHANGE, shell(f"nvcc -x cu {SHMEM}"), RUN_SHMEM],
        ["GPU", "nvcc"],
    ),
    Case(
        "testing: a test of your own",
        [
            ON_THE_PATHS,
            save("c", "#include <tutti_test.h>*", "own.c"),
            shell("cc own.c -ltutti_test -ltutti && ./a.out", ALL_PASS),
        ],
    ),
]

MPI = [
    Case(
        "drop-in: under mpirun",
        [PROGRAM, Step("LD_PRELOAD=* mpirun -n 4 ./program", "4 " + PI)],
        ["Open MPI"],
    ),
    Case(
        "mpi: Open MPI",
        [
            shell("cc tests/docs/mpi.c $(pkg-config --cflags --libs ompi-c) -o program"),
            Step("mpirun -n 8 env * ./program", ADDED_AND_SERVED % 8, within="NCCL_DEBUG=INFO {}"),
        ],
        ["Open MPI"],
    ),
    Case(
        "mpi: MPICH",
        [
            shell("cc tests/docs/mpi.c $(pkg-config --cflags --libs mpich) -o program"),
            Step(
                "mpiexec -n 8 env * ./program",
                ADDED_AND_SERVED % 2,
                edits={"mpiexec -n 8": "mpiexec.mpich -iface lo -n 2"},
                within="NCCL_DEBUG=INFO {}",
            ),
        ],
        ["MPICH"],
    ),
]

CLUSTERS = [
    Case(
        "clusters: Open MPI",
        [
            shell("export OMPI_MCA_plm_rsh_agent=$PWD/scripts/on_machine.sh"),
            shell("export OMPI_MCA_oob_tcp_if_include=10.1.0.0/24"),
            Step(
                "mpirun -H *",
                RIGHT,
                edits={"a:4,b:4 -n 8": f"{A}:1,{B}:1 -n 2", **SHORT_ALL_REDUCE},
                within=ON_TWO_MACHINES % "{}",
            ),
        ],
        ["machines", "Open MPI"],
    ),
    Case(
        "clusters: MPICH",
        [
            shell("export HYDRA_LAUNCHER=ssh HYDRA_LAUNCHER_EXEC=$PWD/scripts/on_machine.sh"),
            Step(
                "mpiexec -hosts *",
                RIGHT,
                edits={
                    "mpiexec": "mpiexec.mpich -localhost 10.1.0.254",
                    "a,b -n 8": f"{A},{B} -n 2",
                    **SHORT_ALL_REDUCE,
                },
                within=ON_TWO_MACHINES % "{}",
            ),
        ],
        ["machines", "MPICH"],
    ),
    Case(
        "clusters: your own launcher",
        [
            PROGRAM,
            Step("TUTTI_RANK=0 *", "2 " + PI, edits={"=0": "=$m", "=a:": f"={A}:"}, within=ON_EACH_MACHINE),
        ],
        ["machines"],
    ),
    Case(
        "clusters: torchrun",
        [
            Step(
                "torchrun --nnodes *",
                RIGHT,
                edits={"rank 0": "rank $m", "addr a": f"addr {A}", **SHORT_ALL_REDUCE},
                within=ON_EACH_MACHINE,
            )
        ],
        ["machines", "PyTorch", "the pip package"],
    ),
    Case(
        "testing: on several machines",
        [
            Step(
                "* scripts/with_machines.sh * build/test/rccl-UnitTests",
                ALL_PASS,
                within="UT_MIN_GPUS=4 UT_MAX_GPUS=4 {} --gtest_filter=Broadcast.InPlace",
            )
        ],
        ["machines"],
    ),
]

SUITE = [
    Case(
        "suite: plans",
        [
            Step("tutti suite", "usage: tutti suite", within="{} --help"),
            Step("tutti suite --help", "--dry-run"),
            Step("tutti suite plans/smoke.json *", r"\b1 passed, 0 failed"),
            Step("tutti suite --level 0 *", ALL_PASS, within="{} --test-name '*WarmCalls*'"),
            Step("tutti suite * --dry-run", "alltoall_perf"),
            save("yaml", "rccl-UnitTests:*", "groups.yaml"),
            shell("tutti suite groups.yaml --dry-run", r"AllReduce\.OutOfPlace.*SendRecv\.\*.*-d half"),
            shell("tutti suite groups.yaml --level 0 --test-name sweep", r"\b1 passed, 0 failed"),
        ],
        ["libfyaml"],
    ),
    Case(
        "suite: a testlist",
        [Step("tutti suite plans/coll.testlist *", ALL_PASS, within="{} --test-name 'op_coll 3*=all'")],
        ["libfyaml", "MPICH"],
    ),
    Case(
        "suite: coverage",
        [
            shell("rm build; cp tests/docs/covered/* ."),
            Step("tutti suite plan.json * out", ALL_PASS, within="{}; rm out/coverage/index.html"),
            Step("tutti suite plan.json * --skip-tests", within="{}; grep main.c out/coverage/index.html"),
        ],
        ["libfyaml", "gcovr"],
    ),
]

PYTHON = [
    Case(
        "README: PyTorch",
        [
            ON_A_FREE_PORT,
            save("python", "*init_process_group*", "sum.py"),
            Step("torchrun --nproc-per-node 2 sum.py", r"(tensor\(\[2\., 2\., 2\.\]\).*){2}"),
        ],
        ["PyTorch", "the pip package"],
    ),
    Case(
        "pytorch: training",
        [
            ON_A_FREE_PORT,
            shell("cp tests/python/training.py train.py"),
            Step("torchrun --nproc-per-node 4 train.py", "( follows.*){5}"),
            Step("tutti run * python train.py", "( follows.*){5}"),
        ],
        ["PyTorch", "the pip package"],
    ),
    Case(
        "pytorch: the package",
        [
            Step("PKG_CONFIG_PATH=* pkg-config *", "-ltutti"),
            Step("python -m tutti.pytorch", r"backend-torch.*\.so"),
            save("python", "import numpy*", "sum.py"),
            shell("tutti run -n 3 python sum.py", r"(\[3\. 3\. 3\.\].*){3}"),
        ],
        ["PyTorch", "the pip package"],
    ),
    Case(
        "drop-in: PyTorch",
        [
            ON_GPU,
            ON_A_FREE_PORT,
            shell("cp tests/gpu/torch_training.py train.py; cp tests/gpu/proof.py ."),
            Step("tutti run * python3 train.py", "pipeline follows"),
            Step("LD_PRELOAD=* torchrun --nproc-per-node 4 --no-python *", "pipeline follows"),
        ],
        ["GPU", "PyTorch"],
    ),
]

# Only that they run and report is checked, at their smallest. No time is.
RATIO = r"\*\*\d+\.\d+\*\*"
SMALLEST = "--sizes 64 --seconds 0"

BENCHMARKS = [
    Case("performance: kernels", [Step("build/bench/fold types avx2", r"float32 +sum +[1-9]")], ["AVX2"]),
    Case("performance: puts", [Step("tutti run * build/bench/put_signal", "bytes: put")]),
    Case(
        "performance: MPI",
        [
            Step(
                "bench/versus_mpi.py --peer openmpi *",
                RATIO,
                edits={"intel:/opt/intel/oneapi/mpi/latest": "mpich"},
                within=f"{{}} --ranks 2 -- {SMALLEST}",
            ),
            Step("bench/versus_mpi.py * --plain -- *", "allreduce", within=f"{{}} {SMALLEST}"),
            Step("bench/versus_mpi.py --ranks *", RATIO, edits={" -- ": f" --ranks 2 -- {SMALLEST} "}),
        ],
        ["Open MPI", "MPICH"],
    ),
    Case(
        "performance: OpenSHMEM",
        [Step("bench/versus_shmem.py *", RATIO, edits={"[--pes 8]": "--turns 1 --seconds 0"})],
        ["Open MPI's OpenSHMEM"],
    ),
    Case(
        "performance: between machines, without Gloo",
        [Step("* bench/versus_cluster.py *", RATIO, edits={"--gloo python3": f"--each 1 -- {SMALLEST}"})],
        ["machines", "Open MPI"],
    ),
    Case(
        "performance: Gloo",
        [
            Step(
                "* bench/versus_gloo.py",
                "send_recv",
                within="{} --sizes 64 --rounds 1 --types float32 --no-models",
            )
        ],
        ["PyTorch", "the pip package"],
    ),
    Case(
        "performance: on a GPU",
        [
            ON_GPU,
            Step("mpirun -n 2 env * build/bench/mpi_gpu", RATIO),
            Step("* bench/ddp_step.py", "ms a step"),
        ],
        ["GPU", "PyTorch", "Open MPI"],
    ),
]

CASES = [*FIRST_STEPS, *TOOLS, *DEBUGGING, *PROGRAMS, *MPI, *CLUSTERS, *SUITE, *PYTHON, *BENCHMARKS]
