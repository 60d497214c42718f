#!/usr/bin/env python3
"""Runs the lines of a testlist: `program [ranks [arg=... env=... mpiexecarg=... timeLimit=... xfail=...]]`.

A line passes if it exits with status 0 and prints `No Errors` and nothing else. As an extension, a line with
`{one|another}` in it stands for a line with each.
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

LAUNCHER_FLAGS = {
    "openmpi": ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"],
    "mpich": ["-iface", "lo"],
}
# The MPIs leak, and UCX warns about network devices that a test on one machine does not need.
DEFAULT_ENVIRONMENT = {"ASAN_OPTIONS": "detect_leaks=0", "UCX_TLS": "sm,self"}
KEYS = ("arg", "env", "mpiexecarg", "timeLimit", "xfail")
SECONDS_TO_STOP = 10


@dataclass
class Test:
    line: str
    command: list[str]
    environment: dict[str, str]
    seconds: float
    is_skipped: bool


def expand(line: str) -> list[str]:
    found = re.search(r"\{([^{}]*)\}", line)
    if not found:
        return [line]
    before, after = line[: found.start()], line[found.end() :]
    return [each for choice in found[1].split("|") for each in expand(before + choice + after)]


def parse(line: str, options: argparse.Namespace) -> Test:
    program, *fields = line.split()
    ranks = int(fields.pop(0)) if fields else 2
    values: dict[str, list[str]] = {key: [] for key in KEYS}
    for key, _, value in (field.partition("=") for field in fields if "=" in field):
        if key not in values:
            raise ValueError(f"the key {key} is not supported")
        values[key].append(value)
    launcher = shlex.split(options.launcher or f"mpiexec.{options.abi}") + LAUNCHER_FLAGS[options.abi]
    path = Path(options.build, "test", options.abi, program).absolute()
    return Test(
        line,
        [*launcher, "-n", str(ranks), *values["mpiexecarg"], str(path), *values["arg"]],
        DEFAULT_ENVIRONMENT | dict(os.environ) | dict(setting.split("=", 1) for setting in values["env"]),
        float(values["timeLimit"][-1]) if values["timeLimit"] else options.timeout,
        bool(values["xfail"]),
    )


def launch(test: Test) -> tuple[int | None, str]:
    """Returns the exit status, or None after a timeout, and the output."""
    # Open MPI's launchers race to create their files if they share a temporary folder.
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+", errors="replace") as log:
        environment = test.environment | {"TMPDIR": folder}
        job = subprocess.Popen(
            test.command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        status = None
        try:
            status = job.wait(test.seconds)
        except subprocess.TimeoutExpired:
            job.terminate()  # so that the launcher ends its ranks
            try:
                job.wait(SECONDS_TO_STOP)
            except subprocess.TimeoutExpired:
                job.kill()
        log.seek(0)
        return status, log.read()


def run(test: Test) -> tuple[str, str]:
    """Returns the outcome, and the text that reports it."""
    start = time.monotonic()
    status, output = (0, "Test Skipped") if test.is_skipped else launch(test)
    outcome, details = "failed", ""
    if status == 0 and re.fullmatch(r" *No [Ee]rrors *\n?", output):
        outcome = "passed"
    elif status == 0 and output.strip() == "Test Skipped":
        outcome = "skipped"
    else:
        reason = f"timed out after {test.seconds:g} s" if status is None else f"exit status {status}"
        details = f"\n{shlex.join(test.command)}\n{output}{reason}"
    return outcome, f"{outcome:7} {time.monotonic() - start:6.2f} s  {test.line}{details}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", help="the build folder")
    parser.add_argument("abi", choices=LAUNCHER_FLAGS)
    parser.add_argument("testlist", type=Path)
    parser.add_argument("-j", "--jobs", type=int, default=1, help="lines to run at once")
    parser.add_argument("--launcher", help="a command in place of mpiexec.ABI; it gets the same flags")
    parser.add_argument("--timeout", type=float, default=180, help="seconds for a line with no timeLimit")
    options = parser.parse_args()

    tests: list[Test] = []
    for number, text in enumerate(options.testlist.read_text().splitlines(), 1):
        try:
            tests += [parse(line, options) for line in expand(text.partition("#")[0].strip()) if line]
        except ValueError as error:
            sys.exit(f"{options.testlist}:{number}: {error}")

    outcomes: Counter[str] = Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        for outcome, report in pool.map(run, tests):
            outcomes[outcome] += 1
            print(report, flush=True)
    print(f"{outcomes['passed']} passed, {outcomes['failed']} failed, {outcomes['skipped']} skipped")
    return 1 if outcomes["failed"] or not tests else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as error:
        sys.exit(f"run_list.py: {error}")
