#!/usr/bin/env python3
"""Draws cells from a seed, times each beside its peers and its floor, and lists the worst."""

from __future__ import annotations

import argparse
import random
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import gpu_peers
from cells import ONCE, Cell, Run, best_cells, write_csv
from drawing import LONG_GPU_BYTES, draw_cells, draw_long_cells, ladder_cells
from interfaces import INTERFACES, Timer, run_through
from launching import Attempts, PeerError, exit_after
from mpi_peers import peer_parser
from ranking import is_slow, plot, report, retiming_report


def parse_arguments() -> argparse.Namespace:
    parser = peer_parser(__doc__, "2,3,4,5,8,16", 600)
    parser.add_argument(
        "--interface",
        action="append",
        choices=[*INTERFACES, "all"],
        help="may be repeated (api). With `all`, those that lack a peer are left out",
    )
    parser.add_argument("--python", type=Path, help="one with PyTorch and Tutti (that of `make test-python`)")
    gpu_peers.add_options(parser)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="by default a new one")
    parser.add_argument("--cells", type=int, default=90, help="for each interface and rank count (90)")
    parser.add_argument("--seconds", type=float, default=0.03, help="for each cell, about (0.03)")
    parser.add_argument("--largest", type=int, default=1 << 26, metavar="BYTES", help="(64 MiB)")
    parser.add_argument(
        "--ladder", nargs="+", action="extend", metavar="OPERATION", help="time these at every size instead"
    )
    parser.add_argument(
        "--retimes", type=int, default=5, help="fresh runs for the cells that are over 15%% slower (5)"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw the cells, as SVG")
    parser.add_argument("--worst", type=int, default=20, help="how many cells to list (20)")
    return parser.parse_args()


def prepare(options: argparse.Namespace) -> tuple[dict[str, Timer], list[str]]:
    """Returns a timer for each interface, and why any others are left out."""
    named = [name for name in options.interface or ["api"] if name != "all"]
    timers, absences = {}, []
    for name in named or INTERFACES:
        try:
            timers[name] = INTERFACES[name].prepare(options)
        except PeerError as error:
            if named:
                raise
            absences.append(f"Left out `{name}`: {str(error).strip()}.")
    return timers, absences


def cells_of(name: str, ranks: int, options: argparse.Namespace) -> list[str]:
    if options.ladder:
        return ladder_cells(options.ladder, options.seed, options.largest)
    offer = INTERFACES[name].offer
    cells = draw_cells(offer, options.seed, ranks, options.cells, options.largest)
    if INTERFACES[name].has_long_cells and options.largest >= LONG_GPU_BYTES:
        return draw_long_cells(offer, options.seed, ranks, options.cells) + cells
    return cells


def time_cells(
    name: str, timer: Timer, ranks: int, lines: Sequence[str], attempts: Attempts[Run]
) -> list[Run]:
    earlier = len(attempts.results)
    with tempfile.NamedTemporaryFile("w") as file:
        print(*lines, sep="\n", file=file, flush=True)
        for measurement in timer(ranks, Path(file.name)):
            attempts.make(partial(run_through, name, measurement))
    return attempts.results[earlier:]


def time_again(cells: Sequence[Cell], timers: dict[str, Timer], attempts: Attempts[Run]) -> list[Cell]:
    """Each beside its best peer, in one more run of every peer."""
    runs = []
    for name, ranks in dict.fromkeys((cell.interface, cell.ranks) for cell in cells):
        lines = [cell.line for cell in cells if (cell.interface, cell.ranks) == (name, ranks)]
        runs += time_cells(name, timers[name], ranks, lines, attempts)
    return best_cells(runs)


def main() -> int:
    options = parse_arguments()
    timers, absences = prepare(options)
    attempts = Attempts[Run]()
    runs = []
    for name, timer in timers.items():
        for ranks in options.ranks:
            print(f"{INTERFACES[name].title}, {ranks} ranks", file=sys.stderr, flush=True)
            runs += time_cells(name, timer, ranks, cells_of(name, ranks, options), attempts)
    print(*([report(runs, options)] if runs else []), *absences, sep="\n\n", flush=True)
    if options.csv:
        write_csv(options.csv, runs)
    if options.plot and runs:
        options.plot.write_text(plot(runs))
    slow = [cell for cell in best_cells(runs) if is_slow(cell) and cell.operation not in ONCE]
    if slow and options.retimes > 0:
        retimed = [cell for _ in range(options.retimes) for cell in time_again(slow, timers, attempts)]
        print(f"\n{retiming_report(slow, retimed)}")
    return attempts.conclude()


if __name__ == "__main__":
    exit_after(main)
