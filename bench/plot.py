"""A sweep as a picture: every cell's ratio over its best peer, by size."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from html import escape

from tables import size_text

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 760, 330, 56, 16, 56, 34
LEAST_RATIO, MOST_RATIO = 1 / 8, 16
# Told apart with any colour vision.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000", "#f0e442", "#999999")


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3" fill="{colour}" opacity=".7"/>'


def y_of(ratio: float) -> float:
    """A ratio off the scale stays on its edge."""
    share = math.log(MOST_RATIO / min(max(ratio, LEAST_RATIO), MOST_RATIO), MOST_RATIO / LEAST_RATIO)
    return TOP + share * (HEIGHT - TOP - BOTTOM)


def scatter(title: str, families: Mapping[str, Sequence[tuple[int, float]]]) -> str:
    """An SVG of each family's sizes and ratios."""
    octaves = max(1, math.ceil(math.log2(max(size for cells in families.values() for size, _ in cells))))

    def x_of(size: int) -> float:
        return LEFT + math.log2(max(size, 1)) / octaves * (WIDTH - LEFT - RIGHT)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}"'
        ' font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(LEFT, 20, title),
    ]
    for power in range(round(math.log2(LEAST_RATIO)), round(math.log2(MOST_RATIO)) + 1):
        y, shade = y_of(2.0**power), "#ddd" if power else "#222"
        parts.append(f'<path d="M{LEFT} {y:.0f}H{WIDTH - RIGHT}" stroke="{shade}"/>')
        parts.append(text(LEFT - 8, y + 4, f"{2**power}x" if power >= 0 else f"1/{2**-power}", "end"))
    parts += [
        text(x_of(1 << power), HEIGHT - 12, size_text(1 << power), "middle")
        for power in range(0, octaves + 1, 5)
    ]
    for index, (name, cells) in enumerate(families.items()):
        colour, left = COLOURS[index], LEFT + index * min(130, (WIDTH - LEFT) // len(families))
        parts += [dot(left + 4, 37, colour), text(left + 12, 41, name)]
        parts += [dot(x_of(size), y_of(ratio), colour) for size, ratio in cells]
    return "\n".join([*parts, "</svg>\n"])
