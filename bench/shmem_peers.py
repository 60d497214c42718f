"""Runs shmem_timer.c on Tutti and on Open MPI. The two cannot share a process, so their runs take turns."""

from __future__ import annotations

import shutil
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cells import Cell, Run, parse_facts
from launching import HERE, PeerError, cpu_count, output_of

# Debian's build crashes at exit with the memory patcher.
OSHRUN = "oshrun --allow-run-as-root --oversubscribe --mca memory ^patcher"


@dataclass(frozen=True)
class Timings:
    facts: dict[str, str]
    calls_us: list[float]
    floors_us: list[float]


def require_peer() -> None:
    if not shutil.which("oshcc"):
        raise PeerError("Open MPI's oshcc is not installed")


@contextmanager
def peer_command(pes: int, timeout: float) -> Iterator[list[object]]:
    """Compiles the program for Open MPI, and yields the command that runs it."""
    placing = "--bind-to none --mca mpi_yield_when_idle 1" if pes > cpu_count() else "--bind-to core"
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "shmem_timer")
        output_of("oshcc", ["oshcc", "-O3", HERE / "shmem_timer.c", "-o", program], timeout)
        yield [*OSHRUN.split(), *placing.split(), "-n", pes, program]


def best_of(outputs: list[str]) -> Timings:
    facts, lines = zip(*map(parse_facts, outputs), strict=True)
    try:
        turns = [[[float(word) for word in line.split()] for line in turn] for turn in lines]
        best = [[min(times) for times in zip(*cell, strict=True)] for cell in zip(*turns, strict=True)]
        least = {key: min((turn[key] for turn in facts), key=float) for key in facts[0]}
        return Timings(least, [call for call, _ in best], [floor for _, floor in best])
    except ValueError as error:
        raise PeerError(f"shmem_timer printed more than its timings:\n{''.join(outputs)}") from error


def measure(path: Path, pes: int, options: Namespace, turns: int, seconds: float) -> Run:
    """Each of the file's cells is the best of all its batches."""
    lines = [line.split() for line in path.read_text().splitlines()]
    # The timer has two buffers and two work arrays of half their size.
    heap = f"{3 * max(int(size) for _, size, *_ in lines) // 2**20 + 64}M"
    variables = {"SHMEM_SYMMETRIC_SIZE": heap}
    tutti = [options.build / "bin/tutti", "run", "-n", pes, options.build / "bench/shmem_timer"]
    outputs: dict[str, list[str]] = {"Tutti": [], "openmpi": []}
    with peer_command(pes, options.timeout) as open_mpi:
        for name, launch in [("Tutti", tutti), ("openmpi", open_mpi)] * turns:
            command = [*launch, seconds, cpu_count(), path]
            outputs[name].append(output_of(f"{name} with {pes} PEs", command, options.timeout, variables))
    own, peer = map(best_of, outputs.values())
    cells = [
        Cell("openmpi", pes, name, int(size), own_us, peer_us, peer_us / own_us, floor_us, " ".join(traits))
        for (name, size, *traits), own_us, peer_us, floor_us in zip(
            lines, own.calls_us, peer.calls_us, own.floors_us, strict=True
        )
    ]
    return Run("openmpi", pes, own.facts | {f"peer_{key}": value for key, value in peer.facts.items()}, cells)
