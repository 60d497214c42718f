"""Running the benchmarks' programs, and saying what became of them."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Generic, NoReturn, TypeVar

HERE = Path(__file__).resolve().parent
TIMED_OUT = 124
Result = TypeVar("Result")


class PeerError(Exception):
    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(f"{reason}\n{output}" if output else reason)
        self.output = output


def cpu_count() -> int:
    return len(os.sched_getaffinity(0))


def output_of(
    title: str,
    command: Sequence[object],
    timeout: float,
    environment: Mapping[str, str] | None = None,
    captures: bool = True,
) -> str:
    # timeout(1) ends a launcher with SIGTERM, which lets it end its ranks.
    words = ["timeout", "--foreground", "--kill-after=5", *map(str, (timeout, *command))]
    done = subprocess.run(
        words,
        env={**os.environ, **(environment or {})},
        stdout=subprocess.PIPE if captures else None,
        text=True,
        check=False,
    )
    if done.returncode == TIMED_OUT:
        raise PeerError(f"{title} ran past --timeout", done.stdout or "")
    if done.returncode:
        raise PeerError(f"{title} exited with status {done.returncode}", done.stdout or "")
    return done.stdout or ""


class Attempts(Generic[Result]):
    """A run that fails is reported and left out, so that it doesn't cost the other results."""

    def __init__(self) -> None:
        self.results: list[Result] = []
        self.failures = 0

    def make(self, run: Callable[[], Result]) -> None:
        try:
            self.results.append(run())
        except PeerError as error:
            print(error, file=sys.stderr)
            self.failures += 1

    def conclude(self) -> int:
        """Returns the exit status."""
        if self.failures:
            print(f"\n**Incomplete: {self.failures} of {self.failures + len(self.results)} runs failed.**")
        return 1 if self.failures or not self.results else 0


def common_parser(description: str | None, timeout: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder (build)")
    parser.add_argument(
        "--timeout", type=float, default=timeout, help=f"seconds allowed for each run ({timeout})"
    )
    return parser


def integers(text: str) -> list[int]:
    return [int(item) for item in text.split(",")]


def exit_after(main: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(main())
    except (PeerError, OSError) as failure:
        sys.exit(f"{Path(sys.argv[0]).name}: {failure}")
