"""A sweep's report: its cells by family, and by their distance from the peer and from the floor."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import geometric_mean, median

from cells import ONCE, Cell, Run, best_cells
from drawing import LONG_GPU_BYTES, REDUCTIONS
from interfaces import GPU, INTERFACES
from launching import PeerError
from plot import scatter
from tables import machine_text, table, time_text

SLOWER = 1 / 1.15
OUT_OF_ORDER = 1.25
SHARE_OF_COPY = 0.85
# Below this a call's fixed cost counts, and from here its bytes.
LONG_BYTES = 256 << 10
LIFETIME = (*ONCE, "split", "duplicate")
FAMILY_TRAITS = (
    "grouped",
    "streamed",
    "staggered",
    "varied",
    "skewed",
    "derived",
    "strided",
    "non-blocking",
    "replayed",
    "interleaved",
    "awaited",
    *GPU.memories,
)
ONE_SIDED = ("put", "get", "fetch-add")


def has_stand_in(cell: Cell) -> bool:
    return not INTERFACES[cell.interface].traits_beyond_peer.isdisjoint(cell.traits.split())


def has_peer(cell: Cell) -> bool:
    return cell.ratio > 0 and not has_stand_in(cell)


def is_slow(cell: Cell) -> bool:
    return has_peer(cell) and cell.ratio < SLOWER


def is_long_on_gpu(cell: Cell) -> bool:
    return INTERFACES[cell.interface].has_long_cells and cell.size >= LONG_GPU_BYTES


def has_floor(cell: Cell) -> bool:
    return cell.floor_us > 0 and cell.operation not in LIFETIME


def over_floor(cell: Cell) -> float:
    return cell.tutti_us / cell.floor_us


def kind_of(cell: Cell) -> str:
    if cell.operation in (*LIFETIME, "barrier"):
        return cell.operation
    if cell.operation in ONE_SIDED:
        return "one-sided"
    return "reductions" if cell.operation in REDUCTIONS else "copies"


def family_of(cell: Cell) -> str:
    if has_stand_in(cell):
        return "reductions that MPI lacks, beside a stand-in"
    if is_long_on_gpu(cell):
        return f"{kind_of(cell)} from 64 MiB"
    return next((trait for trait in FAMILY_TRAITS if trait in cell.traits.split()), kind_of(cell))


def family_row(family: str, cells: Sequence[Cell]) -> list[str]:
    ratios = [cell.ratio for cell in cells if cell.ratio]
    distances = [over_floor(cell) for cell in cells if has_floor(cell)]
    slower = sum(ratio < SLOWER for ratio in ratios)
    return [
        family,
        str(len(cells)),
        *([f"{geometric_mean(ratios):.2f}", f"{min(ratios):.2f}", str(slower)] if ratios else 3 * [""]),
        f"{geometric_mean(distances):.2f}" if distances else "",
    ]


def family_table(cells: Sequence[Cell]) -> str:
    rows = (
        family_row(family, [cell for cell in cells if family_of(cell) == family])
        for family in sorted(set(map(family_of, cells)))
    )
    return table(
        [["Family", "Cells", "Geometric mean", "Lowest", "Over 15% slower", "Over the floor"], *rows]
    )


def share_row(ranks: int, kind: str, cells: Sequence[Cell]) -> list[str]:
    shares = [1 / over_floor(cell) for cell in cells if (cell.ranks, kind_of(cell)) == (ranks, kind)]
    under = sum(share < SHARE_OF_COPY for share in shares)
    return [
        str(ranks),
        kind,
        str(len(shares)),
        f"{geometric_mean(shares):.0%}",
        f"{min(shares):.0%}",
        str(under),
    ]


def share_table(cells: Sequence[Cell]) -> str:
    groups = sorted({(cell.ranks, kind_of(cell)) for cell in cells})
    heads = (
        "Ranks",
        "From 64 MiB",
        "Cells",
        "Share of the copy's rate",
        "Lowest",
        f"Under {SHARE_OF_COPY:.0%}",
    )
    return table([heads, *(share_row(*group, cells) for group in groups)])


def cell_row(cell: Cell) -> list[str]:
    return [
        f"**{cell.ratio:.2f}**" if cell.ratio else "",
        f"{over_floor(cell):.1f}" if has_floor(cell) else "",
        cell.interface,
        str(cell.ranks),
        f"{cell.operation} {cell.traits}".strip(),
        str(cell.size),
        time_text(cell.tutti_us),
        time_text(cell.peer_us) if cell.ratio else "",
        cell.peer,
    ]


def cell_table(cells: Sequence[Cell]) -> str:
    heads = ("Ratio", "Over the floor", "Interface", "Ranks", "Call", "Bytes", "Tutti µs", "Peer µs", "Peer")
    return table([heads, *map(cell_row, cells)])


def steps_out_of_order(run: Run) -> Iterator[str]:
    """The cores' distance drifts, so a step counts only if the peer, timed alongside, has none."""
    for cell, larger in pairwise(run.cells):
        step = cell.tutti_us / larger.tutti_us
        beside_peer = larger.ratio / cell.ratio if cell.ratio and larger.ratio else step
        if cell.operation == larger.operation and min(step, beside_peer) > OUT_OF_ORDER:
            call = f"{cell.operation} ({cell.interface}), {cell.ranks} ranks"
            yield f"- {call}: {cell.size} B take {step:.2f}x {larger.size} B"


def report(runs: Sequence[Run], options: Namespace) -> str:
    cells = best_cells(runs)
    parts = [f"Seed {options.seed} on {machine_text()}."]
    for name in dict.fromkeys(cell.interface for cell in cells):
        met = (cell.peer for run in runs for cell in run.cells if cell.interface == name and cell.peer)
        own = [cell for cell in cells if cell.interface == name]
        peers, long = ", ".join(dict.fromkeys(met)), list(filter(is_long_on_gpu, own))
        parts += [f"{INTERFACES[name].title}, beside {peers or 'the floor alone'}:", family_table(own)]
        parts += [share_table(long)] if long else []

    floored = sorted(filter(has_floor, cells), key=over_floor, reverse=True)
    rankings = {
        "Furthest behind the best peer": sorted(filter(has_peer, cells), key=lambda cell: cell.ratio),
        "Short calls furthest from their floor": [cell for cell in floored if cell.size < LONG_BYTES],
        "Long calls furthest from their floor": [cell for cell in floored if cell.size >= LONG_BYTES],
    }
    for title, ranking in rankings.items():
        parts += [f"### {title}", cell_table(ranking[: options.worst])] if ranking else []
    if options.ladder:
        steps = dict.fromkeys(step for run in runs for step in steps_out_of_order(run))
        parts += ["### Sizes out of order", "\n".join(steps) or "None."]
    return "\n\n".join(parts)


def retiming_row(first: Cell, retimed: Sequence[Cell]) -> list[str]:
    ratios = sorted(cell.ratio for cell in retimed if cell.key == first.key and has_peer(cell))
    figures = [f"**{median(ratios):.2f}**", f"{ratios[0]:.2f} to {ratios[-1]:.2f}"] if ratios else ["", ""]
    return [*figures, str(len(ratios)), f"{first.ratio:.2f}", first.interface, str(first.ranks), first.line]


def retiming_report(slow: Sequence[Cell], retimed: Sequence[Cell]) -> str:
    """The worst of many cells are partly the unluckiest, so a first ratio does not count in the median."""
    heads = ("Median", "Range", "Runs", "First", "Interface", "Ranks", "Call")
    rows = sorted(retiming_row(cell, retimed) for cell in slow)
    return "### Cells over 15% slower, timed again\n\n" + table([heads, *rows])


def plot(runs: Sequence[Run]) -> str:
    """With several interfaces each has a colour, and with one each of its main families."""
    cells = [cell for cell in best_cells(runs) if has_peer(cell) and cell.operation not in LIFETIME]
    if not cells:
        raise PeerError("--plot: no cell has a peer")
    has_several = len({cell.interface for cell in cells}) > 1
    named = {"grouped": "in groups", "streamed": "on host streams"}
    families: dict[str, list[tuple[int, float]]] = {}
    for cell in sorted(cells, key=lambda cell: family_of(cell) in named):
        name = cell.interface if has_several else named.get(family_of(cell), kind_of(cell))
        families.setdefault(name, []).append((cell.size, cell.ratio))
    ranks = f"{min(run.ranks for run in runs)} to {max(run.ranks for run in runs)} ranks"
    return scatter(f"Tutti's speed over the best peer's, for random calls on {ranks}", families)
