#!/usr/bin/env python3
"""Runs clang-tidy on every command by which BUILD compiles a C file, or one of the FILES.

The analyzer takes nearly all the time, so a file that is compiled alike for several targets gets it only with
its last command. In the MPI layer that is MPICH's, which adds the large counts.

usage: clang_tidy.py BUILD [FILE...]
"""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ALTERNATIVES = re.compile(r"^ *# *(ifdef|ifndef|elif|else)\b", re.M)
KERNELS = Path(__file__).resolve().parents[1] / "src/reduce"


def varies(file: Path) -> bool:
    """Whether one command may compile code that the last does not. The kernels choose theirs in headers."""
    return file.parent == KERNELS or ALTERNATIVES.search(file.read_text()) is not None


def passes(entry: dict[str, str], analyzes: bool) -> bool:
    checks = [] if analyzes else ["--checks=-clang-analyzer-*"]
    flags = [*shlex.split(entry["command"])[1:], "-Wno-unknown-warning-option", "-fno-caret-diagnostics"]
    command = ["clang-tidy", "--quiet", *checks, entry["file"], "--", *flags]
    return subprocess.run(command, cwd=entry["directory"], check=False).returncode == 0


def main(build: str, *files: str) -> int:
    chosen = {Path(file).resolve() for file in files}
    entries = [
        (entry, file)
        for entry in json.loads(Path(build, "compile_commands.json").read_text())
        if (file := Path(entry["file"]).resolve()).suffix == ".c" and (file in chosen or not chosen)
    ]
    if not entries:
        sys.exit(f"{build} compiles no such C file")
    last = {file: entry for entry, file in entries}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        runs = [pool.submit(passes, entry, entry is last[file] or varies(file)) for entry, file in entries]
    return 0 if all(run.result() for run in runs) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
