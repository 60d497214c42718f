"""Installing into clean environments outside the checkout. scripts/test_python.sh provides the package."""

import os
import re
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
import torch
import tutti
from programs import SOURCE, run
from tutti.pytorch import extension

INIT = (
    "import torch.distributed as d; d.init_process_group('tutti', store=d.HashStore(), rank=0, world_size=1)"
)
NO_COMPILER = "no-such-compiler"


class Environment:
    def __init__(self, folder):
        venv.create(folder / "an env")
        self.folder, self.python, self.tutti = (
            folder,
            folder / "an env/bin/python",
            folder / "an env/bin/tutti",
        )
        self.packages = next(folder.glob("an env/lib/*/site-packages"))
        self.cache = folder / "cache"

    def run(self, *command, **options):
        return run(*command, cwd=self.folder, XDG_CACHE_HOME=self.cache, **options)

    def install(self, what):
        self.run(sys.executable, "-m", "pip", "--python", self.python, "install", "--no-cache-dir", what)

    def borrow(self, pattern):
        """Links to this environment's packages, which saves installing PyTorch again."""
        for path in Path(sysconfig.get_path("purelib")).glob(pattern):
            if not path.name.startswith("tutti"):
                (self.packages / path.name).symlink_to(path)

    def save_example(self, page, language, word, name):
        blocks = re.findall(rf"```{language}\n(.*?)```", (SOURCE / page).read_text(), re.S)
        (self.folder / name).write_text(next(block for block in blocks if word in block))
        return name

    def run_readme_example(self, **variables):
        example = self.save_example("README.md", "python", "init_process_group", "sum.py")
        printed = self.run(self.tutti, "run", "-n", "2", self.python, example, **variables)
        assert printed.count("tensor([2., 2., 2.])") == 2
        return printed


@pytest.fixture
def with_wheel(tmp_path):
    environment = Environment(tmp_path)
    environment.install(next(Path(os.environ["TUTTI_TEST_WHEELS"]).glob("*.whl")))
    return environment


def test_the_wheel_serves_numpy_and_c_without_pytorch(with_wheel):
    clean = with_wheel
    assert tutti.version() in clean.run(clean.tutti, "info")
    assert "PyTorch is not installed" in clean.run(clean.python, "-m", "tutti.pytorch", status=1)

    clean.borrow("numpy*")
    example = clean.save_example("docs/pytorch.md", "python", "numpy", "sum.py")
    assert clean.run(clean.tutti, "run", "-n", "3", clean.python, example).count("[3. 3. 3.]") == 3

    prefix = clean.run(clean.python, "-c", "import tutti; print(tutti.prefix(), end='')")
    example = clean.save_example("README.md", "c", "main", "sum.c")
    compile_it = (
        f'eval "cc {example} -o sum $(pkg-config --cflags --libs tutti)" \'"-Wl,-rpath,$PREFIX/lib"\''
    )
    clean.run("sh", "-c", compile_it, PREFIX=prefix, PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig")
    assert clean.run(clean.tutti, "run", "-n", "3", "./sum") == "3 ranks\n" * 3


def test_the_wheel_builds_its_backend_on_first_use(with_wheel):
    clean = with_wheel
    clean.borrow("*")
    loads_nothing = (
        "import torch; assert '/tutti/' not in open('/proc/self/maps').read(); print('imported'); "
    )
    printed = clean.run(clean.python, "-c", loads_nothing + INIT, status=1, CXX=NO_COMPILER)
    assert "imported\n" in printed and f"{NO_COMPILER} could not be run" in printed
    assert f"for PyTorch {torch.__version__}" in printed and "-m tutti.pytorch" in printed
    assert clean.run_readme_example().count("building the backend") == 1
    assert len(list(clean.cache.glob("tutti/*.so"))) == 1


def test_a_cache_that_others_can_write_to_or_that_is_damaged_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    planted = tmp_path / "tutti" / extension.file_name()
    planted.parent.mkdir()
    planted.write_text("not the backend")
    for folder_mode, file_mode, message in [
        (0o777, 0o755, f"another user can write to {planted.parent}.\nSet XDG_CACHE_HOME"),
        (0o755, 0o775, f"another user can write to {planted}."),
        (0o755, 0o755, f"Remove {planted}."),
    ]:
        planted.parent.chmod(folder_mode)
        planted.chmod(file_mode)
        with pytest.raises(extension.BuildError, match=re.escape(message)):
            extension.load.__wrapped__()

    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 2)
    if os.getuid() == 0:  # whose files everyone trusts
        os.chown(planted.parent, 1, -1)
    with pytest.raises(extension.BuildError, match="another user can write"):
        extension.provide()


def test_a_git_url_is_built_for_the_installed_pytorch(tmp_path):
    clean = Environment(tmp_path)
    clean.borrow("*")
    clean.install(f"git+file://{os.environ['TUTTI_TEST_REPOSITORY']}")
    assert "building" not in clean.run_readme_example(CXX=NO_COMPILER)

    upgrade = "import torch; torch.__version__ = type(torch.__version__)('2.99.0'); "
    printed = clean.run(clean.python, "-c", upgrade + INIT, status=1, CXX="false")
    assert "has to be built for PyTorch 2.99.0, but false failed" in printed and "upgrade Tutti" in printed
