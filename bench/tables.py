"""Markdown for the benchmarks' reports."""

import platform
from collections.abc import Sequence
from pathlib import Path

from cells import Cell
from launching import cpu_count


def size_text(size: int) -> str:
    for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size and size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size} B"


def time_text(microseconds: float) -> str:
    return f"{microseconds:.0f}" if microseconds >= 100 else f"{microseconds:.3g}"


def table(rows: Sequence[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(text.replace("|", "\\|") for text in row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def grid(cells: Sequence[Cell]) -> str:
    """A row for each operation, and a column for each size."""
    sizes = sorted({cell.size for cell in cells})
    shown = {(cell.operation, cell.size): cell_text(cell) for cell in cells}
    rows = [
        [operation, *(shown.get((operation, size), "") for size in sizes)]
        for operation in dict.fromkeys(cell.operation for cell in cells)
    ]
    return table([["", *map(size_text, sizes)], *rows])


def cell_text(cell: Cell) -> str:
    return f"**{cell.ratio:.2f}** ({time_text(cell.tutti_us)} / {time_text(cell.peer_us)} {cell.peer})"


def machine_text() -> str:
    models = (
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")
    )
    model = next(models, f": {platform.machine()}").partition(": ")[2]
    return f"{model}, {cpu_count()} CPUs"
