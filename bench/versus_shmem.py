#!/usr/bin/env python3
"""Times Tutti's OpenSHMEM beside Open MPI's at fixed sizes, on host PEs, and prints a Markdown table."""

from __future__ import annotations

import tempfile
from pathlib import Path

import shmem_peers
from launching import common_parser, exit_after
from tables import grid

SIZES = (8, 1 << 10, 32 << 10, 1 << 20)
BETWEEN_TWO, COLLECTIVES = ("ping-pong", "put", "get"), ("allreduce", "alltoall", "allgather", "broadcast")


def main() -> int:
    parser = common_parser(__doc__, 600)
    parser.add_argument("--pes", type=int, default=2)
    parser.add_argument("--turns", type=int, default=5, help="runs of each library")
    parser.add_argument("--seconds", type=float, default=2, help="of each run")
    options = parser.parse_args()
    lines = ["barrier 0", *(f"{operation} {size}" for operation in COLLECTIVES for size in SIZES)]
    if options.pes == 2:
        lines[:0] = [*(f"{operation} {size}" for operation in BETWEEN_TWO for size in SIZES), "fetch-add 8"]
    shmem_peers.require_peer()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cells")
        path.write_text("\n".join(lines))
        run = shmem_peers.measure(path, options.pes, options, options.turns, options.seconds)
    print(grid(run.cells))
    shortest = (cell for cell in run.cells if cell.size <= SIZES[0])
    ratios = ", ".join(f"{cell.operation} {cell.tutti_us / cell.floor_us:.2f}" for cell in shortest)
    print(f"\nThe shortest calls' times over their floors: {ratios}.")
    return 0


if __name__ == "__main__":
    exit_after(main)
