#!/usr/bin/env python3
"""Times Tutti's OpenSHMEM beside Open MPI's, on host PEs, and prints a Markdown table.

Both run shmem_timer.c. They take turns, and each cell is the best of all its batches.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tables import size_text, table, time_text

Timings = dict[tuple[str, int], float]

BARE = ("bare_ping_pong", 8)


def open_mpi_command(program: Path, pes: int) -> list[str]:
    """Debian's build crashes at exit with the memory patcher."""
    command = [
        "oshrun",
        "--allow-run-as-root",
        "--oversubscribe",
        "-n",
        str(pes),
        "--mca",
        "memory",
        "^patcher",
    ]
    if pes > len(os.sched_getaffinity(0)):
        return [*command, "--bind-to", "none", "--mca", "mpi_yield_when_idle", "1", str(program)]
    return [*command, "--bind-to", "core", str(program)]


def measure(command: list[str], seconds: float, best: Timings) -> None:
    done = subprocess.run([*command, str(seconds)], capture_output=True, text=True, timeout=600, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
    for line in done.stdout.splitlines():
        match line.split():
            case [name, size, nanoseconds] if size.isdigit():
                case = (name, int(size))
                best[case] = min(best.get(case, float("inf")), float(nanoseconds) / 1000)


def report(own: Timings, peer: Timings) -> str:
    rows = [["Call", "Size", "Tutti (µs)", "Open MPI (µs)", "Open MPI over Tutti"]]
    rows += [
        [
            name,
            size_text(size),
            time_text(time),
            time_text(peer[name, size]),
            f"{peer[name, size] / time:.2f}",
        ]
        for (name, size), time in own.items()
        if (name, size) != BARE
    ]
    if BARE not in own:
        return table(rows)
    ratio = own["ping_pong", 8] / own[BARE]
    bare = f"A bare ping-pong of a cache line takes {time_text(own[BARE])} µs"
    return f"{table(rows)}\n\n{bare}, and Tutti's {ratio:.2f} times that."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--pes", type=int, default=2)
    parser.add_argument("--turns", type=int, default=5, help="runs of each library")
    parser.add_argument("--seconds", type=float, default=2, help="of each run")
    options = parser.parse_args()
    if not shutil.which("oshcc"):
        sys.exit("Open MPI's oshcc is not installed")
    own: Timings = {}
    peer: Timings = {}
    launch = [str(options.build / "bin/tutti"), "run", "-n", str(options.pes)]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "shmem_timer")
        subprocess.run(["oshcc", "-O3", Path(__file__).with_name("shmem_timer.c"), "-o", program], check=True)
        for _ in range(options.turns):
            measure([*launch, str(options.build / "bench/shmem_timer")], options.seconds, own)
            measure(open_mpi_command(program, options.pes), options.seconds, peer)
    print(report(own, peer))


if __name__ == "__main__":
    main()
