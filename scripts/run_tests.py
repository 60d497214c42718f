#!/usr/bin/env python3
"""Runs CTest, and ends with one line that sums the cases of all test programs.

Tests with the label `shares-cores` come first, one for each core at a time. The others assert on time, or
have ranks that crawl beside a busy process. So they run alone, but for those with the label `sleeps`, which
leave the cores idle for nearly all of their time, and run beside each other unless they would share a GPU.

usage: run_tests.py BUILD [CTEST OPTIONS]
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

CLOSING_LINE = re.compile(r"^(?P<passed>\d+) passed, (?P<failed>\d+) failed, (?P<skipped>\d+) skipped$", re.M)
# CTest would otherwise cut a long output short, closing line and all.
WHOLE_OUTPUT = ("--test-output-size-passed", str(1 << 30), "--test-output-size-failed", str(1 << 30))
SHARING_LABEL, SLEEPING_LABEL = "shares-cores", "sleeps"


def outcome_of(test: ElementTree.Element) -> str:
    """CTest also calls a test skipped when it could not be started."""
    reason = test.find("skipped")
    if test.get("status") == "disabled" or (
        reason is not None and reason.get("message", "").startswith("SKIP_")
    ):
        return "skipped"
    return "passed" if test.get("status") == "run" else "failed"


def cases_of(test: ElementTree.Element) -> Counter[str]:
    """A program with no closing line is one case. One that failed has a failure, whatever it printed."""
    outcome = outcome_of(test)
    lines = list(CLOSING_LINE.finditer(test.findtext("system-out", "")))
    if not lines:
        return Counter([outcome])
    cases = Counter({name: int(count) for name, count in lines[-1].groupdict().items()})
    if outcome == "failed":
        cases["failed"] = max(cases["failed"], 1)
    return cases


def run_selection(ctest: list[str]) -> Counter[str]:
    """Has no case if the command selects no test."""
    cases: Counter[str] = Counter()
    listing = subprocess.run([*ctest, "--show-only=json-v1"], check=False, stdout=subprocess.PIPE)
    if listing.returncode == 0 and not json.loads(listing.stdout)["tests"]:
        return cases
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        command = [*ctest, "--output-on-failure", *WHOLE_OUTPUT, "--output-junit", str(report)]
        status = subprocess.run(command, check=False).returncode
        if report.exists():
            for test in ElementTree.parse(report).iter("testcase"):
                cases += cases_of(test)
    if status:
        cases["failed"] = max(cases["failed"], 1)
    return cases


def main(build: str, *options: str) -> int:
    # Open MPI ends up with ob1 anyway, but first loads network drivers that sleep for 0.2 s in every job.
    os.environ.setdefault("OMPI_MCA_pml", "ob1")
    os.environ.setdefault("TUTTI_TEST_HIDES_KALLSYMS", "1")  # for with_machines.sh
    ctest = ["ctest", "--test-dir", build, *options]
    cores = len(os.sched_getaffinity(0))
    cases = run_selection([*ctest, "--label-regex", SHARING_LABEL, "--parallel", str(cores)])
    sleepers = 1 if Path("/dev/nvidiactl").exists() else 2 * cores
    cases += run_selection([*ctest, "--label-regex", SLEEPING_LABEL, "--parallel", str(sleepers)])
    cases += run_selection([*ctest, "--label-exclude", f"{SHARING_LABEL}|{SLEEPING_LABEL}"])
    if not cases:
        print(f"{build} has no test to run")
        cases["failed"] = 1
    print(f"{cases['passed']} passed, {cases['failed']} failed, {cases['skipped']} skipped")
    return 1 if cases["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
