"""Builds and loads the backend's C++, which fits only the PyTorch and the Python that it was built for.

The file's name tells which those are, so one that does not match is never loaded. pip builds one into the
package if it can. Any other is built on first use, into the user's cache.
"""

from __future__ import annotations

import fcntl
import functools
import hashlib
import importlib.util
import os
import shlex
import stat
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from types import ModuleType

import torch

HERE = Path(__file__).parent
ARCHIVE = "libtutti_hidden.a"
OLDEST_TORCH = "2.11"
CHOOSE_A_CACHE = "Set XDG_CACHE_HOME to a folder that only you can write to."


class BuildError(RuntimeError):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(
            f"Tutti's backend has to be built for PyTorch {torch.__version__}, but {cause}\n"
            f"{remedy} Then run: {shlex.quote(sys.executable)} -m tutti.pytorch"
        )


def file_name() -> str:
    library = Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"
    build = (torch.version.git_version, library.stat().st_size, sysconfig.get_config_var("EXT_SUFFIX"))
    digest = hashlib.sha256(repr(build).encode())
    for path in [Path(__file__), *sorted((HERE / "src").iterdir()), HERE / ARCHIVE]:
        digest.update(path.read_bytes())
    return f"backend-torch{torch.__version__}-{digest.hexdigest()[:16]}.so"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tutti").resolve()


def _require_trusted(path: Path) -> None:
    """Whoever can write to the cache chooses the code that this process runs."""
    status = path.stat()
    if status.st_uid not in (os.geteuid(), 0) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise BuildError(f"another user can write to {path}.", CHOOSE_A_CACHE)


def compile_flags() -> list[str]:
    folders = [Path(torch.__file__).resolve().parent / "include", Path(sysconfig.get_path("include"))]
    # conda's PyTorch leaves pybind11 and other headers to the environment.
    if not (folders[0] / "pybind11").exists():
        folders.append(Path(sys.base_prefix, "include"))
    return [
        *("-std=c++20", "-O2", "-DNDEBUG", "-fPIC", "-fvisibility=hidden", "-DTUTTI_NO_CUDA_HEADERS"),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *(f"-isystem{folder}" for folder in folders),
    ]


def _run_compiler(*arguments: str) -> None:
    compiler = os.environ.get("CXX") or "c++"
    remedy = "Install a C++20 compiler (Debian's package is g++), or name one in CXX."
    try:
        run = subprocess.run(
            [*shlex.split(compiler), *arguments],
            cwd=HERE,
            check=False,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
    except OSError as error:
        raise BuildError(f"{compiler} could not be run: {error.strerror}.", remedy) from None
    if run.returncode:
        raise BuildError(
            f"{compiler} failed:\n{run.stdout[-4000:]}",
            f"{remedy} If this PyTorch is newer than this Tutti, upgrade Tutti.",
        )


def build(target: Path) -> None:
    """`target` appears whole or not at all, even where machines share a folder but not its locks."""
    if torch.__version__ < OLDEST_TORCH:
        raise BuildError("that release is too old.", f"Install PyTorch {OLDEST_TORCH} or later.")
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        raise BuildError(
            "Python.h is missing.", "Install Python's headers (Debian's package is python3-dev)."
        )
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        code, linked = Path(scratch, "backend.o"), Path(scratch, "backend.so")
        _run_compiler(*compile_flags(), "-I../include", "-c", "src/backend.cpp", "-o", str(code))
        _run_compiler(
            *("-shared", "-s", str(code), ARCHIVE, "-o", str(linked), "-pthread", "-ldl"),
            *("-Wl,--version-script=src/exports.map", "-Wl,-z,nodelete"),
            *(f"-L{Path(torch.__file__).parent / 'lib'}", "-ltorch_python", "-ltorch_cpu", "-lc10"),
        )
        linked.chmod(0o755)
        linked.replace(target)


def _build_once(target: Path) -> None:
    with target.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            print(f"tutti: building the backend for PyTorch {torch.__version__}, once", file=sys.stderr)
            build(target)


def provide() -> Path:
    """The file for this PyTorch. If there is none, one of the ranks that share a cache builds it."""
    name = file_name()
    if (HERE / name).exists():
        return HERE / name
    target = cache_folder() / name
    try:
        target.parent.mkdir(0o755, parents=True, exist_ok=True)
        _require_trusted(target.parent)
        if not target.exists():
            _build_once(target)
        _require_trusted(target)
    except OSError as error:
        raise BuildError(f"{target.parent} cannot be used: {error.strerror}.", CHOOSE_A_CACHE) from None
    return target


@functools.cache
def load() -> ModuleType:
    path = provide()
    spec = importlib.util.spec_from_file_location("tutti_backend", path)
    assert spec and spec.loader
    try:
        module = importlib.util.module_from_spec(spec)
    except ImportError as error:  # as when it was built on a newer system
        raise BuildError(f"the one that is there cannot be loaded: {error}.", f"Remove {path}.") from None
    spec.loader.exec_module(module)
    return module
