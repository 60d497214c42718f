#!/usr/bin/env python3
"""Draws cells from a seed, times each on host ranks beside the MPIs and a copy, and lists the worst first."""

from __future__ import annotations

import argparse
import math
import os
import random
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from mpi_peers import Peer, PeerError
from plot import scatter
from tables import table, time_text
from versus_mpi import Cell, Run, best_cells, common_parser, machine_text, measure, peers_of, write_csv

REDUCTIONS = ("allreduce", "reduce-scatter", "reduce", "scan", "reduce-scatterv")
COPIES = ("allgather", "broadcast", "alltoall", "gather", "scatter", "ping-pong")
UNEVEN_COPIES = ("allgatherv", "alltoallv", "gatherv", "scatterv")
NEVER_IN_PLACE = ("broadcast", "scatter", "scatterv", "ping-pong")
MPI_TYPES = ("int8", "uint8", "int32", "uint32", "int64", "uint64", "float", "double")
MPI_OPERATORS = ("sum", "prod", "max", "min")
# MPI has none of these, so its time for a plainer call of the same size only stands in for a peer's.
OTHER_TYPES = ("half", "bfloat16", "fp8_e4m3", "fp8_e5m2")
OTHER_OPERATORS = ("avg", "mulsum")
BEYOND_MPI = {*OTHER_TYPES, *OTHER_OPERATORS, "bias"}
BATCHED_BYTES = 16 << 10
SLOWER = 1 / 1.15
OUT_OF_ORDER = 1.25


def draw_traits(chance: random.Random, operation: str, size: int) -> Iterator[str]:
    if operation in REDUCTIONS:
        yield chance.choice(MPI_TYPES + OTHER_TYPES)
        yield chance.choice(MPI_OPERATORS + OTHER_OPERATORS[: 1 if operation == "scan" else 2])
        if operation == "allreduce" and chance.random() < 0.2:
            yield "bias"
    else:
        yield "uint8"
    if chance.random() < 0.3:
        yield "unaligned"
    manner = chance.random()
    if manner < 0.3 and operation not in NEVER_IN_PLACE:
        yield "in-place"
    elif manner > 0.75 and size <= BATCHED_BYTES and operation != "ping-pong":
        yield chance.choice(("grouped", "streamed", "staggered"))


def draw_cells(seed: int, ranks: int, count: int, largest: int) -> list[str]:
    """Operations take turns, and sizes are spread evenly over their logarithms."""
    chance = random.Random(f"{seed} {ranks}")
    operations = REDUCTIONS + COPIES + UNEVEN_COPIES
    cells = []
    for index in range(count):
        operation, size = operations[index % len(operations)], int(largest ** chance.random())
        cells.append((size, " ".join([operation, str(size), *draw_traits(chance, operation, size)])))
    return [line for _, line in sorted(cells)] + ["split 0"]


def ladder_cells(seed: int, operations: Sequence[str], largest: int) -> list[str]:
    """Three sizes to an octave, so that some lie on each side of every change of algorithm."""
    start = 32 * 2 ** (random.Random(seed).random() / 3)
    sizes = [int(start * 2 ** (step / 3)) for step in range(int(3 * math.log2(largest / start)) + 1)]
    return [f"{operation} {size}" for operation in operations for size in sizes]


def cell_row(cell: Cell) -> list[str]:
    what = " ".join(filter(None, (cell.operation, cell.traits)))
    times = map(time_text, (cell.tutti_us, cell.mpi_us, cell.floor_us))
    return [f"**{cell.ratio:.2f}**", str(cell.ranks), what, str(cell.size), *times, cell.peer]


def cell_table(cells: Sequence[Cell]) -> str:
    return table(
        [("Ratio", "Ranks", "Call", "Bytes", "Tutti µs", "Peer µs", "Copy µs", "Peer"), *map(cell_row, cells)]
    )


def has_peer(cell: Cell) -> bool:
    return not BEYOND_MPI & set(cell.traits.split())


def family_of(cell: Cell) -> str:
    if not has_peer(cell):
        return "reductions that MPI lacks, beside a stand-in"
    manners = {"grouped", "streamed", "staggered"} & set(cell.traits.split())
    return next(
        iter(manners),
        "split" if cell.operation == "split" else "reductions" if cell.operation in REDUCTIONS else "copies",
    )


def family_table(cells: Sequence[Cell]) -> str:
    rows = [["Family", "Cells", "Geometric mean", "Lowest", "Over 15% slower"]]
    for family in sorted(set(map(family_of, cells))):
        ratios = [cell.ratio for cell in cells if family_of(cell) == family]
        slower = sum(ratio < SLOWER for ratio in ratios)
        rows.append(
            [
                family,
                str(len(ratios)),
                f"{statistics.geometric_mean(ratios):.2f}",
                f"{min(ratios):.2f}",
                str(slower),
            ]
        )
    return table(rows)


def steps_out_of_order(run: Run) -> Iterator[str]:
    """The cores' distance drifts, so a step counts only if the peer, timed alongside, has none."""
    for cell, larger in pairwise(run.cells):
        step = cell.tutti_us / larger.tutti_us
        if cell.operation == larger.operation and min(step, larger.ratio / cell.ratio) > OUT_OF_ORDER:
            yield f"- {cell.operation}, {cell.ranks} ranks: {cell.size} B take {step:.2f}x {larger.size} B"


def report(runs: Sequence[Run], options: argparse.Namespace) -> str:
    cells = sorted(best_cells(cell for run in runs for cell in run.cells), key=lambda cell: cell.ratio)
    large = [cell for cell in cells if cell.size >= 1 << 20]
    peers = ", ".join(dict.fromkeys(run.peer for run in runs))
    parts = [f"Seed {options.seed} on {machine_text()}, beside {peers}."]
    parts += [
        family_table(cells),
        "### Furthest behind the best peer",
        cell_table(list(filter(has_peer, cells))[: options.worst]),
    ]
    if large:
        large.sort(
            key=lambda cell: (
                cell.floor_us / cell.tutti_us * (cell.ranks if cell.operation in REDUCTIONS else 1)
            )
        )
        parts += ["### Furthest from a copy of each input, from 1 MiB", cell_table(large[: options.worst])]
    if options.ladder:
        steps = dict.fromkeys(step for run in runs for step in steps_out_of_order(run))
        parts += ["### Sizes out of order", "\n".join(steps) or "None."]
    return "\n\n".join(parts)


def plot(runs: Sequence[Run]) -> str:
    families: dict[str, list[tuple[int, float]]] = {
        "reductions": [],
        "copies": [],
        "in groups": [],
        "on host streams": [],
    }
    for cell in filter(has_peer, best_cells(cell for run in runs for cell in run.cells)):
        plain = "reductions" if cell.operation in REDUCTIONS else "copies"
        if cell.operation != "split":
            name = {"grouped": "in groups", "streamed": "on host streams"}.get(family_of(cell), plain)
            families[name].append((cell.size, cell.ratio))
    ranks = [run.ranks for run in runs]
    return scatter(
        f"Tutti's speed over the best MPI's, for random calls on {min(ranks)} to {max(ranks)} host ranks",
        families,
    )


def parse_arguments() -> argparse.Namespace:
    parser = common_parser(__doc__, "2,3,4,5,8,16")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="by default a new one")
    parser.add_argument("--cells", type=int, default=90, help="for each rank count (90)")
    parser.add_argument("--largest", type=int, default=1 << 26, metavar="BYTES", help="(64 MiB)")
    parser.add_argument("--ladder", nargs="+", metavar="OPERATION", help="time these at every size instead")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw the cells, as SVG")
    parser.add_argument("--worst", type=int, default=20, help="how many cells to list (20)")
    parser.add_argument("arguments", nargs="*", help="after --, options for the benchmark program")
    parser.set_defaults(plain=False)
    return parser.parse_args()


def spins_for_ever(peer: Peer, ranks: int) -> bool:
    return ranks > len(os.sched_getaffinity(0)) and not peer.kind.crowded_environment


def main() -> int:
    options = parse_arguments()
    peers, runs, failures = peers_of(options), [], 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cells")
        for ranks in options.ranks:
            cells = (
                ladder_cells(options.seed, options.ladder, options.largest)
                if options.ladder
                else draw_cells(options.seed, ranks, options.cells, options.largest)
            )
            path.write_text("".join(f"{cell}\n" for cell in cells))
            for peer in (peer for peer in peers if not spins_for_ever(peer, ranks)):
                try:
                    runs.append(
                        measure(
                            peer, ranks, options, ["--cells", str(path), "-t", "0.03", *options.arguments]
                        )
                    )
                except PeerError as error:
                    print(error, file=sys.stderr)
                    failures += 1
    if runs:
        print(report(runs, options))
    if failures:
        print(f"\n**Incomplete: {failures} of {failures + len(runs)} runs failed.**")
    if options.plot and runs:
        options.plot.write_text(plot(runs))
    if options.csv:
        write_csv(options.csv, runs)
    return 1 if failures or not runs else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (PeerError, OSError) as failure:
        sys.exit(f"sweep.py: {failure}")
