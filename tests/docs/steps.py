"""The parts of a case. Each step is shell text around the pieces of the docs that match its pattern."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pages import Piece

# In the output that a page shows, as a pattern there and one for what may stand in its place.
VARYING = {
    r" *… *": ".*",
    r" +": " +",
    r"\d+\.\d+": r"\d+\.\d+",
    r"\b[0-9a-f]{8}\b": "[0-9a-f]{8}",
    r"\bnode(?::\d+:\d+)?": r"\S+",
    r"\bpid \d+": r"pid \d+",
    r"\bon rank \d+": r"on rank \d+",
    r"\bfor \d+ of": r"for \d+ of",
    r"\d+%": r"\d+%",
}


class Failure(Exception):
    pass


@dataclass(frozen=True)
class Step:
    """Runs each command that matches `pattern`, in which `*` is any text. A case's steps share exports."""

    pattern: str | None
    prints: str = ""  # a regular expression, beside any output that the page shows
    status: int = 0
    edits: dict[str, str] = field(default_factory=dict)  # smaller sizes, and values for placeholders
    within: str = "{}"  # shell text, with {} for the piece
    kind: str = "command"

    def pieces(self, everything: Iterable[Piece]) -> list[Piece]:
        if self.pattern is None:
            return [Piece("accounts.py", self.kind, "")]
        pattern = ".*".join(map(re.escape, self.pattern.split("*")))
        found = [p for p in everything if p.kind == self.kind and re.fullmatch(pattern, p.text, re.S)]
        if not found:
            raise Failure(f"accounts.py: the docs have no {self.kind} like `{self.pattern}`")
        return found

    def script(self, piece: Piece) -> str:
        text = piece.text
        for old, new in self.edits.items():
            if old not in text:
                raise Failure(f"{piece.place}: its case replaces `{old}`, which is not in `{piece.text}`")
            text = text.replace(old, new)
        return self.within.replace("{}", text)

    def check(self, piece: Piece, status: int, output: str) -> None:
        """Shown lines may come in any order, since ranks print at once."""
        if status != self.status:
            raise Failure(f"the status is {status}, not {self.status}")
        if not re.search(self.prints, output, re.S):
            raise Failure(f"the output lacks {self.prints!r}")
        lines = [line.strip() for line in output.splitlines()]
        for shown in (line.strip() for line in piece.shown.splitlines()):
            if shown not in ("", "…"):
                found = next((line for line in lines if re.fullmatch(pattern_of(shown), line)), None)
                if found is None:
                    raise Failure(f"the output lacks a line like: {shown}")
                lines.remove(found)


def pattern_of(shown: str) -> str:
    """Any other character stands for itself."""
    replacements = list(VARYING.values())
    return re.sub(
        "|".join(f"({pattern})" for pattern in VARYING) + "|.",
        lambda part: replacements[part.lastindex - 1] if part.lastindex else re.escape(part[0]),
        shown,
    )


def save(language: str, pattern: str, file: str, edits: dict[str, str] | None = None) -> Step:
    return Step(pattern, kind=language, edits=edits or {}, within=f"cat >{file} <<'END'\n{{}}\nEND")


def shell(script: str, prints: str = "") -> Step:
    """What a page leaves to its reader, or a check of what a command has done."""
    return Step(None, prints, within=script)


@dataclass(frozen=True)
class Case:
    name: str
    steps: Sequence[Step]
    needs: Sequence[str] = ()  # keys of NEEDS
