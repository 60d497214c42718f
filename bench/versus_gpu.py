#!/usr/bin/env python3
"""Times ranks that share one GPU at fixed sizes, beside Gloo, the card's own copy and NVIDIA's NCCL."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterable
from functools import partial

import gpu_peers
from gpu_peers import Timing, nccl_timings, timings
from interfaces import GPU
from launching import HERE, Attempts, common_parser, exit_after, integers, output_of
from tables import size_text, table, time_text

ALLREDUCE_SIZES = (1 << 10, 1 << 20, 16 << 20, 256 << 20)
BANDWIDTH_SIZES = (1 << 10, 64 << 20, 1 << 30)
MIXED_CALLS = (
    ("allreduce", 1 << 10),
    ("allreduce", 64 << 20),
    ("broadcast", 64 << 20),
    ("sendrecv", 64 << 20),
)
KERNEL_RANKS, KERNEL_SIZES, KERNEL_ALGORITHMS = (2, 4, 8), (1 << 10, 64 << 20), (0, 2, 3)
PERF_TIME, PERF_BLOCKS = 5, -1  # columns of `tutti perf -A 1`
LAYOUTS = {"processes": "a process each", "one": "one process"}


def with_share(timing: Timing, size: int) -> str:
    share = f" ({timing.copy_us / timing.microseconds:.0%})" if size >= 1 << 20 else ""
    return time_text(timing.microseconds) + share


def allreduce_table(ranks: int, options: Namespace) -> str:
    def row(name: str, cells: Iterable[Timing]) -> list[str]:
        return [name, *(time_text(cell.microseconds) for cell in cells)]

    lines = [f"allreduce {size}" for size in ALLREDUCE_SIZES]
    manners = {
        "Tutti, a process each": "queued",
        "the same, a kernel between calls": "interleaved",
        "the same, on another stream": "awaited",
    }
    mannered = [f"{line} {how}" for how in manners.values() for line in lines]
    between = timings("processes", ranks, mannered, options)
    gloo_command = [sys.executable, HERE / "torch_timer.py", "gloo", ranks, *ALLREDUCE_SIZES]
    gloo = output_of("Gloo", gloo_command, options.timeout).splitlines()
    rows = [
        [f"Allreduce of {ranks} ranks, µs", *map(size_text, ALLREDUCE_SIZES)],
        *(row(name, (between[f"{line} {how}"] for line in lines)) for name, how in manners.items()),
        ["Gloo", *(time_text(float(line.split(",")[-1])) for line in gloo if line.startswith("all_reduce,"))],
        row("Tutti, one process", timings("one", ranks, lines, options).values()),
    ]
    if options.nccl:
        rows.append(row("NCCL, one process", nccl_timings(ranks, lines, options).values()))
    return table(rows)


def bandwidth_table(layout: str, ranks: int, options: Namespace) -> str:
    lines = [f"{name} {size}" for name in GPU.operations for size in BANDWIDTH_SIZES]
    cells = timings(layout, ranks, lines, options)
    rows = (
        [name, *(with_share(cells[f"{name} {size}"], size) for size in BANDWIDTH_SIZES)]
        for name in GPU.operations
    )
    return table([[f"{ranks} ranks, {LAYOUTS[layout]}", *map(size_text, BANDWIDTH_SIZES)], *rows])


def mixed_table(options: Namespace) -> str:
    def lines(memory: str) -> list[str]:
        return [f"{name} {size} {memory}".strip() for name, size in MIXED_CALLS]

    cells = timings("processes", 2, [line for memory in GPU.memories for line in lines(memory)], options)
    rows = {memory: [cells[line] for line in lines(memory)] for memory in GPU.memories}
    rows["a host rank"] = list(timings("with-host", 2, lines("malloc"), options).values())
    for memory in ("device", "pinned"):
        staged = timings("processes", 2, lines(memory), options, {"TUTTI_GPU_PATH": "staged"})
        rows[f"{memory}, on the staged path"] = list(staged.values())
    sizes = [size for _, size in MIXED_CALLS]
    texts = ([name, *map(with_share, row, sizes)] for name, row in rows.items())
    heads = (f"{name}, {size_text(size)}" for name, size in MIXED_CALLS)
    return table([["2 processes: device memory and", *heads], *texts])


def kernel_table(options: Namespace) -> str:
    """The all-to-alls of `tutti perf -D`, in one process."""
    short, long = KERNEL_SIZES

    def perf_rows(ranks: int, algorithm: int) -> list[list[str]]:
        command = [options.build / "bin/tutti", "perf", "alltoall", "-g", ranks, "-D", algorithm]
        command += ["-b", short, "-e", long, "-f", long // short, "-n", 50, "-R", 2, "-A", 1]
        output = output_of("tutti perf", command, options.timeout, {"CUDA_DEVICE_MAX_CONNECTIONS": "32"})
        return [line.split() for line in output.splitlines() if not line.startswith("#")]

    names = [f"`-D {algorithm}`" for algorithm in KERNEL_ALGORITHMS]
    headings = [f"{size_text(short)}: {names[0]}", *names[1:], f"{size_text(long)}: the copy", *names]
    rows = [["Ranks", "Blocks", *headings]]
    for ranks in KERNEL_RANKS:
        (library,) = timings("one", ranks, [f"alltoall {long}"], options).values()
        runs = [perf_rows(ranks, algorithm) for algorithm in KERNEL_ALGORITHMS]
        shorts, longs = (
            [with_share(Timing(float(run[i][PERF_TIME]), library.copy_us), size) for run in runs]
            for i, size in enumerate(KERNEL_SIZES)
        )
        rows.append([str(ranks), runs[-1][-1][PERF_BLOCKS], *shorts, time_text(library.copy_us), *longs])
    return table(rows)


def main() -> int:
    parser = common_parser(__doc__, 90)
    parser.add_argument("--ranks", type=integers, default="2,8", help="rank counts (2,8)")
    parser.add_argument("--seconds", type=float, default=0.1, help="for each cell, about (0.1)")
    gpu_peers.add_options(parser)
    options = parser.parse_args()
    gpu_peers.require_gpu(options)

    attempts = Attempts[str]()
    for ranks in options.ranks:
        attempts.make(partial(allreduce_table, ranks, options))
    for layout in LAYOUTS:
        for ranks in options.ranks:
            attempts.make(partial(bandwidth_table, layout, ranks, options))
    attempts.make(partial(mixed_table, options))
    attempts.make(partial(kernel_table, options))
    print("Times in µs and, in brackets, the share of the rate of a copy.", *attempts.results, sep="\n\n")
    return attempts.conclude()


if __name__ == "__main__":
    exit_after(main)
