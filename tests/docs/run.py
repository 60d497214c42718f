#!/usr/bin/env python3
"""Runs the commands and examples of the docs against a build, as accounts.py directs."""

from __future__ import annotations

import argparse
import functools
import os
import site
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pages
from accounts import CASES, NEEDS, NOT_RUN, VARIABLES
from steps import Case, Failure

PIECES = list(pages.pieces())
CHECKOUT = ("Makefile", "bench", "examples", "include", "plans", "scripts", "tests")
# No other variable is passed on, so no launcher learns of a batch system or of hosts.
INHERITED = ("PATH", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "CXX", "XDG_CACHE_HOME")
LIMIT = ("timeout", "--kill-after=5", "120")


class Skipped(Exception):
    pass


@contextmanager
def scratch_shell(build: Path) -> Iterator[Callable[[str], tuple[int, str]]]:
    """Gives a function that runs shell text in what looks like a built checkout, and is also $HOME."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "build").symlink_to(build)
        for name in CHECKOUT:
            Path(folder, name).symlink_to(pages.SOURCE / name)
        Path(folder, ".exported").touch()
        variables = {name: os.environ[name] for name in INHERITED if name in os.environ} | VARIABLES
        variables |= {"HOME": folder, "TMPDIR": folder, "PYTHONUSERBASE": site.getuserbase()}
        variables["PATH"] = f"{build / 'bin'}:{variables['PATH']}"

        def run(script: str) -> tuple[int, str]:
            command = [*LIMIT, "bash", "-eo", "pipefail", "-c"]
            command += [f". ~/.exported; trap 'export -p >~/.exported' EXIT\n{script}"]
            with tempfile.TemporaryFile("w+", errors="replace") as log:
                status = subprocess.call(
                    command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )
                log.seek(0)
                return status, log.read()

        yield run


@functools.cache
def has(need: str, build: Path) -> bool:
    with scratch_shell(build) as run:
        return run(NEEDS[need])[0] == 0


def run_case(case: Case, build: Path) -> None:
    for need in case.needs:
        if not has(need, build):
            raise Skipped(f"needs {need}")
    with scratch_shell(build) as run:
        for step in case.steps:
            for piece in {(piece.text, piece.shown): piece for piece in step.pieces(PIECES)}.values():
                status, output = run(script := step.script(piece))
                try:
                    step.check(piece, status, output)
                except Failure as failure:
                    raise Failure(f"{piece.place}: {failure}\n$ {script}\n{output}") from None


def check_accounts() -> None:
    """This covers the cases that are skipped here too."""
    known = {piece for piece in PIECES if piece.text in NOT_RUN}
    problems = [f"accounts.py: the docs lack `{text}`" for text in NOT_RUN.keys() - {p.text for p in known}]
    for step in (step for case in CASES for step in case.steps):
        try:
            for piece in step.pieces(PIECES):
                known.add(piece)
                step.script(piece)
        except Failure as failure:
            problems.append(str(failure))
    problems += [f"{p.place}: accounts.py has no case for\n{p.text}" for p in PIECES if p not in known]
    if problems:
        raise Failure("\n".join(problems))


def check_links() -> None:
    if problems := list(pages.broken_links()):
        raise Failure("\n".join(problems))


def skip(reason: str) -> None:
    raise Skipped(reason)


def outcome_of(name: str, test: Callable[[], None]) -> str:
    start = time.monotonic()
    try:
        test()
    except Skipped as reason:
        print(f"skipped  {name}: {reason}", flush=True)
        return "skipped"
    except Failure as failure:
        print(f"FAILED   {name}\n{failure}", flush=True)
        return "failed"
    print(f"passed   {name} ({time.monotonic() - start:.1f} s)", flush=True)
    return "passed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--only", metavar="WORD", help="the cases that need it, or whose names start so")
    options = parser.parse_args()
    tests: list[tuple[str, Callable[[], None]]] = [
        (case.name, functools.partial(run_case, case, options.build.resolve()))
        for case in CASES
        if not options.only or options.only in case.needs or case.name.startswith(options.only)
    ]
    if not options.only:
        tests[:0] = [("every command and block has a case", check_accounts), ("links", check_links)]
        tests += [(f"`{command}`", functools.partial(skip, reason)) for command, reason in NOT_RUN.items()]
    counts = Counter(outcome_of(name, test) for name, test in tests)
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] or not counts["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
