"""Running other programs."""

import os
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).parents[2]
TRAINING = Path(__file__).with_name("training.py")


def tutti_run(ranks, *options):
    """The start of a command that runs Python on each rank."""
    return [sys.executable, "-m", "tutti", "run", "-n", str(ranks), *options, sys.executable]


def run(*command, status=0, cwd=None, **variables):
    """Returns what it printed, standard error included."""
    done = subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, **{name: str(value) for name, value in variables.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
        check=False,
    )
    assert done.returncode == status, done.stdout
    return done.stdout
