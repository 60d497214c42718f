"""What the benchmarks measure, and the CSV in which their programs report it."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from launching import PeerError

# A process starts and ends once, so these come from a run's facts.
ONCE = ("init", "destroy")


@dataclass(frozen=True)
class Cell:
    """A call timed in Tutti and in a peer. The ratio is the peer's time over Tutti's, or 0 with no peer."""

    peer: str
    ranks: int
    operation: str
    size: int
    tutti_us: float
    peer_us: float
    ratio: float
    floor_us: float = 0  # if it has none
    traits: str = ""
    memory: str = "malloc"
    raw_ratio: float | None = None  # with the rewriting of send buffers left in
    interface: str = "api"

    @property
    def line(self) -> str:
        """As the timing programs read it."""
        return f"{self.operation} {self.size} {self.traits}".strip()

    @property
    def key(self) -> tuple[object, ...]:
        return (self.interface, self.ranks, self.memory, self.line)


@dataclass(frozen=True)
class Run:
    peer: str
    ranks: int
    facts: dict[str, str]
    cells: list[Cell]


def parse_facts(output: str) -> tuple[dict[str, str], list[str]]:
    """Parts the lines of the form `# key: value` from the rest."""
    lines = output.splitlines()
    comments = (line[2:].partition(": ") for line in lines if line.startswith("# "))
    facts = {key: " ".join(value.split()) for key, _, value in comments}
    return facts, [line for line in lines if not line.startswith("#")]


def parse_run(peer: str, ranks: int, output: str) -> Run:
    facts, lines = parse_facts(output)
    try:
        cells = [
            Cell(
                peer,
                ranks,
                row["operation"],
                int(row["size"]),
                float(row["tutti_us"]),
                float(row["peer_us"]),
                float(row["ratio"]),
                float(row["floor_us"]),
                row["traits"],
                row.get("memory", "malloc"),
                float(row["raw_ratio"]) if "raw_ratio" in row else None,
            )
            for row in csv.DictReader(lines)
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise PeerError(f"{peer} printed more than the benchmark's CSV:\n{output}") from error
    return Run(peer, ranks, facts, cells)


def lifetime_cells(run: Run) -> list[Cell]:
    times = {key: float(value) * 1000 for key, value in run.facts.items() if key.endswith("_ms")}
    pairs = {name: (times[f"{name}_ms"], times[f"peer_{name}_ms"]) for name in ONCE}
    return [Cell(run.peer, run.ranks, name, 0, own, peer, peer / own) for name, (own, peer) in pairs.items()]


def best_cells(runs: Iterable[Run]) -> list[Cell]:
    """Keeps, for each cell, the run in which the peer did best against Tutti."""
    best: dict[tuple[object, ...], Cell] = {}
    for cell in (cell for run in runs for cell in run.cells):
        if cell.key not in best or cell.ratio < best[cell.key].ratio:
            best[cell.key] = cell
    return list(best.values())


def write_csv(path: Path, runs: Sequence[Run]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, [field.name for field in fields(Cell)])
        writer.writeheader()
        writer.writerows(asdict(cell) for run in runs for cell in run.cells)
