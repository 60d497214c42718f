"""The docs' examples that need the pip package. There is no build folder, so they use its `tutti` command."""

import os
import sys
from pathlib import Path

import pytest
from programs import SOURCE, run


def test_the_examples_of_the_docs(tmp_path):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    printed = run(
        sys.executable, "-B", SOURCE / "tests/docs/run.py", tmp_path, "--only=the pip package", PATH=path
    )
    if " 0 skipped" not in printed:
        pytest.skip(printed)
