"""Finds the commands, code blocks and links in the README, in docs/ and in the comments of examples/."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
PAGES = [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))]

FENCED = re.compile(r"^ *(```|~~~)(\w*).*?\n(.*?)\n *\1 *$", re.M | re.S)
# In running text, a command is one of these with a variable or an argument. Alone, each is only a name.
PROGRAM = (
    r"tutti|make|cmake|cc|nvcc|pip|python3?|torchrun|mpirun|mpiexec|oshrun|srun|(\.|build|bench|scripts)/\S+"
)
INLINE_COMMAND = re.compile(rf"(\w+=\S+ )+({PROGRAM})( .+)?|({PROGRAM}) .+")
INDENTED = re.compile(r"(?<=\n\n)( {4}.+\n)+")
IN_COMMENT = re.compile(r"^ \* {5}(\S.*?)( {3}.*| \*/)?$", re.M)


@dataclass(frozen=True)
class Piece:
    place: str
    kind: str  # "command", "output", or a block's language
    text: str
    shown: str = ""  # what the page says that it prints


def commands(place: str, lines: str) -> Iterator[Piece]:
    for line in lines.replace("\\\n", "").splitlines():
        if command := re.sub(r"(^|\s)#.*", "", line).strip():
            yield Piece(place, "command", command)


def block_pieces(place: str, language: str, body: str) -> Iterator[Piece]:
    if language == "sh":
        yield from commands(place, body)
    elif language not in ("", "console"):
        yield Piece(place, language, body)
    elif body.startswith("$ "):
        for exchange in re.split(r"^\$ ", body, flags=re.M)[1:]:
            command, _, shown = exchange.partition("\n")
            yield Piece(place, "command", command, shown)
    else:
        yield Piece(place, "output", body, body)


def place_of(path: Path, match: re.Match[str]) -> str:
    line = match.string.count("\n", 0, match.start()) + 1
    return f"{path.relative_to(SOURCE)}:{line}"


def prose_of(page: Path) -> str:
    """Lines keep their numbers."""
    return FENCED.sub(lambda block: "\n" * block[0].count("\n"), page.read_text())


def pieces() -> Iterator[Piece]:
    for page in PAGES:
        for block in FENCED.finditer(page.read_text()):
            yield from block_pieces(place_of(page, block), block[2], block[3])
        for block in INDENTED.finditer(prose_of(page)):
            yield from commands(place_of(page, block), block[0])
        for span in re.finditer(r"`([^`]+)`", prose_of(page)):
            if INLINE_COMMAND.fullmatch(text := " ".join(span[1].split())):
                yield Piece(place_of(page, span), "command", text)
    for example in sorted(SOURCE.glob("examples/*.c")):
        for line in IN_COMMENT.finditer(example.read_text()):
            yield Piece(place_of(example, line), "command", line[1])


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links() -> Iterator[str]:
    for page in PAGES:
        for link in re.finditer(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
            target = page.parent / link[1] if link[1] else page
            if not target.exists() or (link[2] and link[2] not in anchors_of(target)):
                yield f"{place_of(page, link)}: {link[0][1:]} leads nowhere"
