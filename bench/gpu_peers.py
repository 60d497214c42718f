"""Cells on ranks that share one GPU, timed by gpu_timer: on Tutti and, if it is given, on NVIDIA's NCCL."""

from __future__ import annotations

import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cells import Cell, Run
from launching import PeerError, output_of

# NCCL refuses ranks on one GPU unless asked, and with its own number of channels three or more can hang.
NCCL_SETTINGS = {"NCCL_MULTI_RANK_GPU_ENABLE": "1", "CUDA_DEVICE_MAX_CONNECTIONS": "32"}
NCCL_CAPPED_FROM_RANKS, NCCL_CAP = 3, {"NCCL_MAX_NCHANNELS": "8"}
BEYOND_NCCL = ({"alltoallv"}, {"alltoall", "in-place"}, {"bias"}, {"malloc"})


@dataclass(frozen=True)
class Timing:
    microseconds: float
    copy_us: float


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--nccl", type=Path, metavar="FILE", help="NVIDIA's libnccl.so.2, 2.30 or later")


def program(options: Namespace) -> Path:
    return Path(options.build, "bench", "gpu_timer")


def require_gpu(options: Namespace) -> None:
    if not program(options).exists():
        raise PeerError(f"{options.build} was built without CUDA")
    if "\nGPU 0 " not in output_of("tutti info", [options.build / "bin/tutti", "info"], options.timeout):
        raise PeerError("there is no GPU")


def parse_timings(output: str) -> dict[str, Timing]:
    rows = (line.split(",") for line in output.splitlines())
    return {row[0]: Timing(float(row[1]), float(row[2])) for row in rows if len(row) == 3}


def timings(
    layout: str,
    ranks: int,
    lines: Sequence[str],
    options: Namespace,
    variables: Mapping[str, str] | None = None,
) -> dict[str, Timing]:
    with tempfile.NamedTemporaryFile("w") as file:
        print(*lines, sep="\n", file=file, flush=True)
        command = [program(options), layout, ranks, options.seconds, file.name]
        title = f"{'NCCL' if 'LD_PRELOAD' in (variables or ()) else 'Tutti'} on {ranks} GPU ranks"
        return parse_timings(output_of(title, command, options.timeout, variables))


def nccl_timings(ranks: int, lines: Sequence[str], options: Namespace) -> dict[str, Timing]:
    """NCCL can hang with ranks on one GPU. Then the cells left have no peer, so the riskiest come last."""
    variables = {"LD_PRELOAD": str(options.nccl), **NCCL_SETTINGS}
    variables.update(NCCL_CAP if ranks >= NCCL_CAPPED_FROM_RANKS else {})
    known = [line for line in lines if not any(words <= set(line.split()) for words in BEYOND_NCCL)]
    known.sort(key=lambda line: ("replayed" in line, "grouped" in line))
    try:
        return timings("one", ranks, known, options, variables) if known else {}
    except PeerError as error:
        reached = parse_timings(error.output)
        print(f"{str(error).splitlines()[0]}, after {len(reached)} of {len(known)} cells", file=sys.stderr)
        return reached


def measure(layout: str, ranks: int, lines: Sequence[str], options: Namespace) -> Run:
    """Between processes NCCL takes milliseconds for any call, so it is a peer only within one."""
    own = timings(layout, ranks, lines, options)
    theirs = nccl_timings(ranks, lines, options) if options.nccl and layout == "one" else {}
    cells = []
    for line, timing in own.items():
        operation, size, *traits = line.split()
        peer, peer_us = ("nccl", theirs[line].microseconds) if line in theirs else ("", 0)
        times = (timing.microseconds, peer_us, peer_us / timing.microseconds, timing.copy_us)
        cells.append(Cell(peer, ranks, operation, int(size), *times, " ".join(traits), "device"))
    return Run("nccl" if theirs else "", ranks, {}, cells)
