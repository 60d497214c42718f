#!/usr/bin/env python3
"""Times Tutti between network namespaces, beside Open MPI and Gloo over the same links.

usage: scripts/with_machines.sh 0,1 bench/versus_cluster.py [OPTIONS]
"""

from __future__ import annotations

import os
import statistics
from pathlib import Path

from cells import Cell
from launching import HERE, PeerError, common_parser, exit_after, output_of
from mpi_peers import across_machines, measure
from tables import grid, machine_text, size_text, table, time_text


def gloo_table(python: Path, ranks: int, cells: list[Cell], timeout: float) -> str:
    command = [python, HERE / "torch_timer.py", "gloo-apart", ranks, *(cell.size for cell in cells)]
    lines = output_of(f"gloo with {ranks} ranks", command, timeout).splitlines()
    times = [float(line.rpartition(",")[2]) for line in lines]
    ratios = [time / cell.tutti_us for time, cell in zip(times, cells, strict=True)]
    texts = (f"**{ratio:.1f}** ({time_text(time)})" for ratio, time in zip(ratios, times, strict=True))
    mean = f"{statistics.geometric_mean(ratios):.1f}"
    return table(
        [
            ["", *(size_text(cell.size) for cell in cells), "Geometric mean"],
            ["allreduce over Gloo", *texts, mean],
        ]
    )


def main() -> int:
    parser = common_parser(__doc__, 300)
    parser.add_argument("--each", type=int, nargs="+", default=[1, 2], help="ranks on each machine (1 2)")
    parser.add_argument("--gloo", type=Path, metavar="PYTHON", help="a Python that has PyTorch")
    parser.add_argument("arguments", nargs="*", help="after --, options for the benchmark program")
    options = parser.parse_args()
    machines = os.environ.get("TUTTI_TEST_MACHINES", "").split(",")
    if not machines[0].startswith("/"):
        raise PeerError("it has to run under scripts/with_machines.sh, in network namespaces")

    print(f"{len(machines)} network namespaces on {machine_text()}.")
    for each in options.each:
        ranks = each * len(machines)
        cells = measure(across_machines(len(machines), ranks), ranks, options, options.arguments).cells
        print(f"\n### {each} on each machine\n\n{grid(cells)}", flush=True)
        if sums := [cell for cell in cells if cell.operation == "allreduce"]:
            print(f"\nAllreduce: geometric mean {statistics.geometric_mean(cell.ratio for cell in sums):.2f}")
            if options.gloo:
                print(f"\n{gloo_table(options.gloo, ranks, sums, options.timeout)}", flush=True)
    return 0


if __name__ == "__main__":
    exit_after(main)
