#!/usr/bin/env python3
"""Runs the benchmark against several MPIs and reports, cell by cell, the ratio over the best of them."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from functools import partial

from cells import Run, best_cells, write_csv
from launching import Attempts, exit_after
from mpi_peers import chosen_peers, launch, measure, peer_parser
from tables import grid, machine_text, size_text, table

# Buffers from ncclMemAlloc matter where Tutti can skip staging, so they get a shorter pass.
PASSES = (
    ("--memory", "malloc"),
    ("--memory", "nccl", "--operations", "allreduce,reduce-scatter", "--sizes", "32K,1M,64M"),
)
MEMORY_TITLES = {"malloc": "malloc buffers", "nccl": "ncclMemAlloc buffers for Tutti"}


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
    best = best_cells(runs)
    libraries = {run.peer: run.facts["peer"] for run in runs}
    parts = [
        f"Tutti {runs[0].facts['tutti']} on {machine_text()}. Each cell has the ratio over the best peer, "
        "then Tutti's time and that peer's in µs.",
        table([("Peer", "Library"), *libraries.items()]),
    ]
    for ranks, memory in dict.fromkeys((cell.ranks, cell.memory) for cell in best):
        cells = [cell for cell in best if (cell.ranks, cell.memory) == (ranks, memory)]
        parts += [f"### {ranks} ranks, {MEMORY_TITLES[memory]}", grid(cells)]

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


def main() -> int:
    parser = peer_parser(__doc__, "2,4,8", 120)
    parser.add_argument("--plain", action="store_true", help="show each run's own output and no report")
    options = parser.parse_args()
    peers = chosen_peers(options)
    pairs = [(peer, ranks) for ranks in options.ranks for peer in peers]
    if options.plain:
        for peer, ranks in pairs:
            launch(peer, ranks, options, options.arguments, captures=False)
        return 0
    attempts = Attempts[Run]()
    for peer, ranks in pairs:
        for arguments in [options.arguments] if options.arguments else PASSES:
            attempts.make(partial(measure, peer, ranks, options, arguments))
    if attempts.results:
        print(report(attempts.results))
    if options.csv:
        write_csv(options.csv, attempts.results)
    return attempts.conclude()


if __name__ == "__main__":
    exit_after(main)
