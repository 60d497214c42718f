"""Runs shmem_timer.c on Tutti and on Open MPI. The two cannot share a process, so their runs take turns."""

from __future__ import annotations

import shutil
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

from cells import Cell, Run, parse_facts
from launching import HERE, PeerError, cpu_count, output_of

# Debian's build crashes at exit with the memory patcher.
OSHRUN = "oshrun --allow-run-as-root --oversubscribe --mca memory ^patcher"
PEER_PROGRAM = "bench/shmem_timer_openmpi"


@dataclass(frozen=True)
class Timings:
    facts: dict[str, str]
    calls_us: list[float]
    floors_us: list[float]


def build_peer(build: Path) -> None:
    if not shutil.which("oshcc"):
        raise PeerError("Open MPI's oshcc is not installed")
    output_of("oshcc", ["oshcc", "-O3", HERE / "shmem_timer.c", "-o", build / PEER_PROGRAM], 120)


def peer_command(build: Path, pes: int) -> list[object]:
    placing = "--bind-to none --mca mpi_yield_when_idle 1" if pes > cpu_count() else "--bind-to core"
    return [*OSHRUN.split(), *placing.split(), "-n", pes, build / PEER_PROGRAM]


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
    commands = {
        "Tutti": [options.build / "bin/tutti", "run", "-n", pes, options.build / "bench/shmem_timer"],
        "openmpi": peer_command(options.build, pes),
    }
    outputs: dict[str, list[str]] = {name: [] for name in commands}
    for name in [*commands] * turns:
        command = [*commands[name], seconds, cpu_count(), path]
        outputs[name].append(
            output_of(f"{name} with {pes} PEs", command, options.timeout, {"SHMEM_SYMMETRIC_SIZE": heap})
        )
    own, peer = map(best_of, outputs.values())
    cells = [
        Cell("openmpi", pes, name, int(size), own_us, peer_us, peer_us / own_us, floor_us, " ".join(traits))
        for (name, size, *traits), own_us, peer_us, floor_us in zip(
            lines, own.calls_us, peer.calls_us, own.floors_us, strict=True
        )
    ]
    return Run("openmpi", pes, own.facts | {f"peer_{key}": value for key, value in peer.facts.items()}, cells)
