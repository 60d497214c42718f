"""Running other programs."""

import os
import subprocess
from pathlib import Path

SOURCE = Path(__file__).parents[2]
TRAINING = Path(__file__).with_name("training.py")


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
