"""Runs what only a GPU can test: real programs, the paths between GPUs, and compute-sanitizer.

usage: run.py BUILD [STEP...]
"""

import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

HERE, BUILD = Path(__file__).parent, Path(sys.argv[1]).resolve()
TUTTI = BUILD / "bin" / "tutti"
PLANS = BUILD / "share" / "tutti" / "plans"
TIMEOUT_S = 300
# Few hardware queues make a process start sooner.
VARIABLES = {
    **os.environ,
    "PYTHONDONTWRITEBYTECODE": "1",
    "TUTTI_DEVICE": "gpu",
    "CUDA_DEVICE_MAX_CONNECTIONS": "8",
}
TWO_MACHINES = {
    "TUTTI_TEST_MACHINES": "0,1,1,0",
    "NCCL_SOCKET_IFNAME": "lo",
    "UT_PROCESS_MASK": "2",
    "UT_MIN_GPUS": "4",
    "UT_MAX_GPUS": "4",
}
TRAINED = r"ddp follows.*fsdp2 follows.*tensor_parallel follows.*pipeline follows"


@dataclass
class Step:
    name: str
    command: list
    variables: dict = field(default_factory=dict)
    output: str = ""  # a pattern
    fails: bool = False

    def run(self):
        start = time.monotonic()
        words = ["timeout", "--kill-after=5", *map(str, (TIMEOUT_S, *self.command))]
        environment = {**VARIABLES, **self.variables}
        done = subprocess.run(
            words, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
        )
        seconds = time.monotonic() - start
        passed = bool(done.returncode) == self.fails and seconds < TIMEOUT_S
        passed = passed and bool(re.search(self.output, done.stdout, re.S))
        print(f"{self.name}: {'ok' if passed else 'FAILED'} in {seconds:.0f} s", flush=True)
        if not passed:
            print(f"status {done.returncode}, expected output: {self.output}\n{done.stdout}", flush=True)
        return passed


def cases(name, program, chosen, **variables):
    command = [BUILD / "test" / program, f"--gtest_filter={chosen}"]
    return Step(name, command, variables, r"\b[1-9]\d* passed, 0 failed, 0 skipped")


def plan(name, *arguments, **variables):
    command = [TUTTI, "suite", "--fail-on-skip", "--output", BUILD / "suite-results" / name, *arguments]
    return Step(name, command, variables, r"\b[1-9]\d* passed, 0 failed, 0 skipped")


def launched(ranks, script, *options):
    return [TUTTI, "run", "-n", ranks, "--no-pin", *options, sys.executable, HERE / script]


def torchrun(ranks, script):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    return [
        *launcher,
        f"--nproc-per-node={ranks}",
        "--no-python",
        "env",
        "LOCAL_RANK=0",
        sys.executable,
        HERE / script,
    ]


def sanitized(name, chosen, program="rccl-UnitTests", **variables):
    step = cases(name, program, chosen, UT_MIN_GPUS="3", UT_MAX_GPUS="3", **variables)
    step.command[:0] = ["compute-sanitizer", "--target-processes=all", "--error-exitcode=1"]
    step.output += ".*ERROR SUMMARY: 0 errors"
    return step


def with_other_devices():
    """Each rank names the same card in another way."""
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader", "--id=0"]
    uuid = subprocess.run(query, capture_output=True, text=True, check=True).stdout.strip()
    script = 'test "$RANK" = 0 || export CUDA_VISIBLE_DEVICES=$1; exec "$0" perf all_reduce -b 8 -e 8M -f 32'
    variables = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": "0", "NCCL_DEBUG": "INFO"}
    return Step(
        "devices", [TUTTI, "run", "-n", 2, "sh", "-c", script, TUTTI, uuid], variables, "2 ranks share 1 GPU"
    )


def under_mpi(name, ranks, command, on_gpus, output=""):
    """The MPI is not CUDA-aware, so a buffer that the layer missed would crash it."""
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", ranks]
    preload = ["env", f"LD_PRELOAD={BUILD / 'lib' / 'libtutti_openmpi.so'}"]
    counts = rf"\A(?=.*{output}).*served \d+ calls and passed on \d+ \({on_gpus} ran on GPUs"
    return Step(f"mpi-{name}", [*launcher, *preload, *command], {"NCCL_DEBUG": "INFO"}, counts)


def mpi_programs():
    layer = BUILD / "test" / "layer_openmpi"
    some = r"[1-9]\d*"
    return [
        plan("testlist", "--jobs=2", PLANS / "coll.testlist"),
        under_mpi(
            "cupy", 3, [sys.executable, HERE.parent / "mpi" / "arrays.py", "cupy"], some, "cupy passed"
        ),
        under_mpi("gpus", 3, [layer, "gpus", 1], some),
        under_mpi("mixed", 3, [layer, "mixed-gpus", 1], some),
        under_mpi("overlapping", 3, [layer, "overlapping", 1], r"[123]\d"),
        under_mpi("reset", 2, [layer, "reset", 1], some),
        under_mpi("memories", 2, [layer, "memories", 1], r"\d+"),
        under_mpi("foreign", 2, [layer, "foreign", 1], 0),
        under_mpi("others", 3, [layer, "others", 1], 0),
        under_mpi("untouched", 2, [layer, "untouched", 1], 0),
    ]


def programs():
    preload = {"LD_PRELOAD": str(BUILD / "lib" / "libnccl.so.2")}
    expandable = {"PYTORCH_ALLOC_CONF": "expandable_segments:True"}
    added = "Added.*-*Widened*:*SeveralRounds"  # those have host ranks, or need several machines
    return [
        sanitized("sanitizer", "*.OutOfPlace:DoneEventOrdering.*-AllToAll*"),
        sanitized("sanitizer-graphs", "*.InPlaceGraph:AllReduce.BiasOf*:AllReduce.PreMult*:SendRecv.Ring*"),
        Step("training-4", launched(4, "torch_training.py"), {}, TRAINED),
        Step("training-2", torchrun(2, "torch_training.py"), {**preload, **expandable}, TRAINED),
        cases("memory", "tutti-ApiTests", "Memory.*Gpu:Memory.OneCall*:Memory.Freed*:Mixed.*"),
        cases("numerics", "tutti-ApiTests", "Numerics.*:Sizes.Around*-*Path", UT_MAX_GPUS="3"),
        cases("tiles", "tutti-ApiTests", "Tiles.*:Slots.*"),
        sanitized("sanitizer-tiles", "Tiles.*", "tutti-ApiTests", UT_PROCESS_MASK="1"),
        cases("peer", "tutti-ApiTests", "PeerPath.*"),
        cases("staged", "tutti-ApiTests", "StagedPath.*"),
        sanitized("sanitizer-peer", "GroupCall.Different:SendRecv.Ring", TUTTI_GPU_PATH="peer"),
        cases("blocking", "tutti-FailureTests", "Death.GivesABlocking*"),
        cases(
            "streams",
            "rccl-UnitTests",
            "DoneEventOrdering.*:GroupCall.Multi*:GroupCall.*LikeCalls*",
            UT_MAX_GPUS="2",
        ),
        cases(
            "machines",
            "rccl-UnitTests",
            "-*.Channels:*ROCTX:*CuDevice*:*Timing:Register.*:*AndScale:*LikeCalls*:ProxyTrace*:CollTrace*",
            **TWO_MACHINES,
        ),
        with_other_devices(),
        cases("added", "rccl-UnitTests", added, UT_MAX_GPUS="3"),
        cases("added-peer", "rccl-UnitTests", added, UT_MIN_GPUS="3", UT_MAX_GPUS="3", TUTTI_GPU_PATH="peer"),
        sanitized("sanitizer-added", "Added.Every*:Added.Short*"),
        cases("windows", "tutti-ApiTests", "Windows.*-*Limit", UT_MAX_GPUS="3"),
        *mpi_programs(),
    ]


def exclusive():
    """These have deadlines or take many turns on the GPU, so they have it to themselves."""
    chosen = "Abort.ReleasesACall*:Death.WhileOthers*:Death.OfRank0InsideA*:Death.InsideASend*"
    chosen += ":Disagreement.OnCountByOne:Disagreement.Between*:Disagreement.OnTheOrder*"
    chosen += ":Lateness.ARankNever*:Death.ShowsToAStaged*"
    prompt_exit = {"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "500"}
    killed = r"\A(?!.*AssertionError).*cupy_binding passed.*\[tutti\][^\n]*rank 1[^\n]* killed"
    return [
        *(
            cases(f"failures-{path}", "tutti-FailureTests", chosen, TUTTI_GPU_PATH=path)
            for path in ("peer", "staged")
        ),
        cases("stopped", "tutti-FailureTests", "Lateness.AStopInAStagedCall*"),
        Step("averages", [BUILD / "test" / "gpu_averages"], {}, rf"^{512 << 32} quotients, 0 wrong"),
        cases("gin", "rccl-UnitTestsFixtures", "GinDeviceTest.*", UT_MAX_GPUS="3"),
        cases("all-to-all", "tutti-ToolTests", "DeviceAllToAll.RunsOnGpuRanks:Examples.ExpertsOnGpuRanks"),
        plan("smoke", PLANS / "smoke.json"),
        plan("one-sided", "--np=2", PLANS / "one-sided.json", MSG_SIZE="64K"),
        plan("level-0", "--level=0", "--levels", PLANS / "definitions.yaml"),
        cases("block-sizes", "tutti-ToolTests", "PerfLevels.SizeThe*"),
        cases("stack", "rccl-UnitTests", "Standalone.StackSize"),
        cases("shmem", "tutti-ShmemTests", "ShmemGpu.*:Functional.PassesEveryTest"),
        cases("trace", "tutti-ToolTests", "Trace.*"),
        cases("suite-ranks", "tutti-SuiteTests", "Ranks.*"),
        cases("logs", "tutti-ToolTests", "Logs.Name*:Logs.Have*"),
        cases("replay", "tutti-ToolTests", "Replay.*"),
        Step(
            "replay-training", [HERE / "replay_training.sh", BUILD], {}, "both replays made the job's calls"
        ),
        cases("one-sided-failures", "tutti-FailureTests", "OneSided.*"),
        cases("programs", "tutti-ApiTests", "GpuPrograms.*"),
        Step(
            "docs", [sys.executable, HERE.parent / "docs" / "run.py", BUILD, "--only=GPU"], {}, " 0 skipped"
        ),
        Step("features", launched(2, "torch_features.py", "--keep-going"), prompt_exit, killed, fails=True),
    ]


def main(names):
    kinds = programs(), exclusive()
    if unknown := set(names) - {step.name for steps in kinds for step in steps}:
        sys.exit(f"run.py: there is no step named {', '.join(sorted(unknown))}")
    shared, alone = ([step for step in steps if step.name in names or not names] for steps in kinds)
    with ThreadPoolExecutor(max(os.cpu_count() // 2, 1)) as pool:
        verdicts = list(pool.map(Step.run, shared))
    verdicts += map(Step.run, alone)
    print(f"{sum(verdicts)} passed, {verdicts.count(False)} failed")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[2:]))
