#!/usr/bin/env python3
"""Runs the benchmark against several MPIs and reports, cell by cell, the ratio over the best of them."""

from __future__ import annotations

import argparse
import csv
import os
import platform
import shlex
import statistics
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from mpi_peers import KINDS, Peer, PeerError, find_system_peers, parse_peer
from tables import size_text, table, time_text

# Buffers from ncclMemAlloc matter where Tutti can skip staging, so they get a shorter pass.
PASSES = (
    ("--memory", "malloc"),
    ("--memory", "nccl", "--operations", "allreduce,reduce-scatter", "--sizes", "32K,1M,64M"),
)
TIMED_OUT = 124
MEMORY_TITLES = {"malloc": "malloc buffers", "nccl": "ncclMemAlloc buffers for Tutti"}


@dataclass(frozen=True)
class Cell:
    peer: str
    ranks: int
    memory: str
    operation: str
    size: int
    tutti_us: float
    mpi_us: float
    ratio: float
    raw_ratio: float
    rounds: int
    floor_us: float
    traits: str


@dataclass(frozen=True)
class Run:
    peer: str
    ranks: int
    facts: dict[str, str]
    cells: list[Cell]


def parse_run(peer: str, ranks: int, output: str) -> Run:
    """Reads the benchmark's CSV, whose comment lines have the form `# key: value`."""
    lines = output.splitlines()
    comments = (line[2:].partition(": ") for line in lines if line.startswith("# "))
    facts = {key: " ".join(value.split()) for key, _, value in comments}
    cells = [
        Cell(
            peer=peer,
            ranks=ranks,
            memory=row["memory"],
            operation=row["operation"],
            size=int(row["size"]),
            tutti_us=float(row["tutti_us"]),
            mpi_us=float(row["mpi_us"]),
            ratio=float(row["ratio"]),
            raw_ratio=float(row["raw_ratio"]),
            rounds=int(row["rounds"]),
            floor_us=float(row["floor_us"]),
            traits=row["traits"],
        )
        for row in csv.DictReader(line for line in lines if not line.startswith("#"))
    ]
    return Run(peer, ranks, facts, cells)


def launch(peer: Peer, ranks: int, options: argparse.Namespace, arguments: Sequence[str]) -> str:
    """Returns the benchmark's output, unless --plain sends it straight to ours."""
    # timeout(1) ends the launcher with SIGTERM, which lets it end its ranks.
    limit = ["timeout", "--foreground", "--kill-after=5", str(options.timeout)]
    stdout = None if options.plain else subprocess.PIPE
    with peer.command(options.build, ranks) as (command, environment):
        if "--layer" in arguments:
            command[-1:-1] = ["env", f"LD_PRELOAD={options.build.resolve()}/lib/libtutti_{peer.kind.abi}.so"]
        done = subprocess.run(
            [*limit, *command, *arguments], env=environment, stdout=stdout, text=True, check=False
        )
    if done.returncode:
        cause = (
            "ran past --timeout" if done.returncode == TIMED_OUT else f"exited with status {done.returncode}"
        )
        raise PeerError(f"{peer.name} with {ranks} ranks {cause}\n{done.stdout or ''}")
    return done.stdout or ""


def measure(peer: Peer, ranks: int, options: argparse.Namespace, arguments: Sequence[str]) -> Run:
    print(f"{peer.name}, {ranks} ranks: {shlex.join(arguments)}", file=sys.stderr, flush=True)
    output = launch(peer, ranks, options, [*arguments, "--csv"])
    try:
        return parse_run(peer.name, ranks, output)
    except (KeyError, TypeError, ValueError) as error:
        raise PeerError(f"{peer.name} printed more than the benchmark's CSV:\n{output}") from error


def best_cells(cells: Iterable[Cell]) -> list[Cell]:
    """Keeps, for each cell, the run in which the peer did best against Tutti."""
    best: dict[tuple[int, str, str, int, str], Cell] = {}
    for cell in cells:
        key = (cell.ranks, cell.memory, cell.operation, cell.size, cell.traits)
        if key not in best or cell.ratio < best[key].ratio:
            best[key] = cell
    return list(best.values())


def cell_table(cells: Sequence[Cell]) -> str:
    sizes = sorted({cell.size for cell in cells})
    shown = {(cell.operation, cell.size): cell_text(cell) for cell in cells}
    rows = [
        [operation, *(shown.get((operation, size), "") for size in sizes)]
        for operation in dict.fromkeys(cell.operation for cell in cells)
    ]
    return table([["", *map(size_text, sizes)], *rows])


def cell_text(cell: Cell) -> str:
    return f"**{cell.ratio:.2f}** ({time_text(cell.tutti_us)} / {time_text(cell.mpi_us)} {cell.peer})"


def machine_text() -> str:
    models = (
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")
    )
    model = next(models, f": {platform.machine()}").partition(": ")[2]
    return f"{model}, {len(os.sched_getaffinity(0))} CPUs"


def stall_text(run: Run) -> str | None:
    stalls = [
        f"{key.removeprefix('stalled ')} above {size_text(int(size))}"
        for key, size in run.facts.items()
        if key.startswith("stalled ")
    ]
    if not stalls:
        return None
    return f"- {run.peer} takes milliseconds a call with {run.ranks} ranks. Not run: {', '.join(stalls)}"


def report(runs: Sequence[Run]) -> str:
    best = best_cells(cell for run in runs for cell in run.cells)
    libraries = {run.peer: run.facts["mpi"] for run in runs}
    parts = [
        f"Tutti {runs[0].facts['tutti']} on {machine_text()}. Each cell has the ratio over the best peer, "
        "then Tutti's time and that peer's in µs.",
        table([("Peer", "Library"), *libraries.items()]),
    ]
    for ranks, memory in dict.fromkeys((cell.ranks, cell.memory) for cell in best):
        cells = [cell for cell in best if (cell.ranks, cell.memory) == (ranks, memory)]
        parts += [f"### {ranks} ranks, {MEMORY_TITLES[memory]}", cell_table(cells)]

    parts.append("### Summary")
    summary = list(dict.fromkeys(filter(None, map(stall_text, runs))))
    for ranks in dict.fromkeys(run.ranks for run in runs):
        init_ms = statistics.median(float(run.facts["init_ms"]) for run in runs if run.ranks == ranks)
        summary.append(f"- Init of {ranks} ranks: {init_ms:.2f} ms")
    for memory, title in MEMORY_TITLES.items():
        ratios = [cell.ratio for cell in best if (cell.operation, cell.memory) == ("allreduce", memory)]
        if ratios:
            summary.append(
                f"- Allreduce, {title}: geometric mean {statistics.geometric_mean(ratios):.2f}, "
                f"lowest {min(ratios):.2f}"
            )
    return "\n\n".join([*parts, "\n".join(summary)])


def write_csv(path: Path, runs: Sequence[Run]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, [field.name for field in fields(Cell)])
        writer.writeheader()
        writer.writerows(asdict(cell) for run in runs for cell in run.cells)


def rank_counts(text: str) -> list[int]:
    return [int(item) for item in text.split(",")]


def common_parser(description: str | None, ranks: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--peer",
        action="append",
        metavar="[NAME=]KIND[:PREFIX]",
        help=f"an MPI installed under PREFIX (/usr); KIND is one of {', '.join(KINDS)}. "
        "May be repeated. By default, the system's Open MPI and MPICH",
    )
    parser.add_argument("--ranks", type=rank_counts, default=ranks, help=f"rank counts ({ranks})")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder (build)")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write every peer's cells to FILE")
    parser.add_argument("--timeout", type=float, default=120, help="seconds allowed for each run (120)")
    return parser


def parse_arguments() -> argparse.Namespace:
    parser = common_parser(__doc__, "2,4,8")
    parser.add_argument("--plain", action="store_true", help="show each run's own output and no report")
    parser.add_argument("arguments", nargs="*", help="after --, options for the benchmark program")
    return parser.parse_args()


def compare(peers: Sequence[Peer], options: argparse.Namespace) -> int:
    """A peer that fails is reported and left out, so that it doesn't cost the other results."""
    runs, failures = [], 0
    for ranks in options.ranks:
        for peer in peers:
            for arguments in [options.arguments] if options.arguments else PASSES:
                try:
                    runs.append(measure(peer, ranks, options, arguments))
                except PeerError as error:
                    print(error, file=sys.stderr)
                    failures += 1
    if runs:
        print(report(runs))
    if failures:
        print(f"\n**Incomplete: {failures} of {failures + len(runs)} runs failed.**")
    if options.csv:
        write_csv(options.csv, runs)
    return 1 if failures else 0


def peers_of(options: argparse.Namespace) -> list[Peer]:
    return [parse_peer(text) for text in options.peer] if options.peer else find_system_peers(options.build)


def main() -> int:
    options = parse_arguments()
    peers = peers_of(options)
    if not options.plain:
        return compare(peers, options)
    for ranks in options.ranks:
        for peer in peers:
            launch(peer, ranks, options, options.arguments)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (PeerError, OSError) as failure:
        sys.exit(f"versus_mpi.py: {failure}")
