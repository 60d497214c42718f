"""Cells drawn from a seed, as the lines that every timing program reads: OPERATION SIZE [TRAIT...]."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

REDUCTIONS = ("allreduce", "reduce-scatter", "reduce", "scan", "reduce-scatterv")
NEVER_IN_PLACE = ("broadcast", "scatter", "scatterv", "ping-pong", "sendrecv")
UNEVEN = ("reduce-scatterv", "allgatherv", "alltoallv", "gatherv", "scatterv")
BATCHED_BYTES = 16 << 10
LONG_GPU_BYTES = 64 << 20


@dataclass(frozen=True)
class Offer:
    """What an interface has. A manner is a way for short calls to follow each other."""

    operations: tuple[str, ...]
    types: tuple[str, ...]
    operators: tuple[str, ...]
    fixed_cells: tuple[str, ...]  # with no size to draw
    copied_traits: tuple[str, ...] = ("uint8",)
    manners: tuple[str, ...] = ()
    memories: tuple[str, ...] = ()  # that the last rank may have in place of the usual kind
    has_in_place: bool = False
    has_bias: bool = False
    has_skewed_blocks: bool = False
    has_derived_types: bool = False
    has_non_blocking: bool = False


def draw_traits(chance: random.Random, offer: Offer, operation: str, size: int) -> Iterator[str]:
    is_skewed = offer.has_skewed_blocks and operation in UNEVEN and chance.random() < 0.6
    if is_skewed:
        yield "skewed"
    is_derived = False
    if operation in REDUCTIONS:
        yield chance.choice(offer.types)
        yield chance.choice([name for name in offer.operators if (operation, name) != ("scan", "mulsum")])
        if offer.has_bias and operation == "allreduce" and chance.random() < 0.2:
            yield "bias"
    else:
        yield from offer.copied_traits
        if is_derived := offer.has_derived_types and not is_skewed and chance.random() < 0.3:
            yield chance.choice(("derived", "strided"))
    if chance.random() < 0.3:
        yield "unaligned"
    manner = chance.random()
    if offer.has_in_place and manner < 0.3 and operation not in NEVER_IN_PLACE:
        yield "in-place"
    elif offer.manners and manner > 0.75 and size <= BATCHED_BYTES and operation != "ping-pong":
        can_vary = not is_derived and operation not in UNEVEN
        yield chance.choice([name for name in offer.manners if can_vary or name != "varied"])
    elif offer.memories and chance.random() < 0.15:
        yield chance.choice(offer.memories)
    if offer.has_non_blocking and chance.random() < 0.3:
        yield "non-blocking"


def draw_cells(offer: Offer, seed: int, ranks: int, count: int, largest: int) -> list[str]:
    """Operations take turns, and sizes are spread evenly over their logarithms."""
    chance = random.Random(f"{seed} {ranks}")
    cells = []
    for index in range(count):
        operation, size = offer.operations[index % len(offer.operations)], int(largest ** chance.random())
        cells.append((size, " ".join([operation, str(size), *draw_traits(chance, offer, operation, size)])))
    return [*(line for _, line in sorted(cells)), *offer.fixed_cells]


def draw_long_cells(offer: Offer, seed: int, ranks: int, count: int) -> list[str]:
    """Where a GPU should near its copy's rate: each type with each operator, and each copying call."""
    chance = random.Random(f"{seed} {ranks} long")
    reductions = [name for name in offer.operations if name in REDUCTIONS]
    arithmetic = list(itertools.product(offer.types, offer.operators))
    calls = [
        (chance.choice(reductions), *pair) for pair in chance.sample(arithmetic, min(count, len(arithmetic)))
    ]
    copies = [(name, *offer.copied_traits) for name in offer.operations if name not in REDUCTIONS]
    cells = []
    for operation, *traits in calls + 3 * copies:
        size = int(LONG_GPU_BYTES * 2 ** chance.random())
        if chance.random() < 0.4:
            traits.append("unaligned")
        else:
            size += -size % (ranks << 10)
        if operation == "allreduce" and chance.random() < 0.2:
            traits.append("bias")
        if operation not in NEVER_IN_PLACE and chance.random() < 0.3:
            traits.append("in-place")
        cells.append(" ".join([operation, str(size), *traits]))
    return cells


def ladder_cells(operations: Sequence[str], seed: int, largest: int) -> list[str]:
    """Three sizes to an octave, so that some lie on each side of every change of algorithm."""
    start = 32 * 2 ** (random.Random(seed).random() / 3)
    sizes = [int(start * 2 ** (step / 3)) for step in range(int(3 * math.log2(largest / start)) + 1)]
    return [f"{operation} {size}" for operation in operations for size in sizes]
