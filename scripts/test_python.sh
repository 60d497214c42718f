#!/bin/bash
# Builds the pip package, installs it beside PyTorch in BUILD/python, and runs tests/python.
# With --prepare it stops before the tests. TUTTI_TEST_TORCH chooses the release of PyTorch.
# usage: test_python.sh BUILD [--prepare | PYTEST OPTIONS]
set -euo pipefail

home=$(realpath -m "$1")/python
cd "$(dirname "$0")/.."
scripts/install_packages.sh build python
release=${TUTTI_TEST_TORCH:-2.16.0}
venv=$home/torch-$release
unset PYTHONDONTWRITEBYTECODE # or each import of PyTorch would compile it again
export PIP_DISABLE_PIP_VERSION_CHECK=1 XDG_CACHE_HOME=$home/cache
export TUTTI_TEST_REPOSITORY=$home/source.git TUTTI_TEST_WHEELS=$home/wheels

# The tests build the package again in other folders, which then takes seconds. A CCACHE_DIR that is set may have the
# objects of another build, if that had the same compiler, by the same name.
TMPDIR=$(mktemp -d)
trap 'rm -rf "$TMPDIR"' EXIT
export TMPDIR CCACHE_BASEDIR=$TMPDIR CCACHE_DIR=${CCACHE_DIR:-$home/ccache} CCACHE_NOHASHDIR=1 SKBUILD_BUILD_DIR=build
export CMAKE_C_COMPILER_LAUNCHER=ccache CC=${CC:-cc} CXX="ccache ${CXX:-c++}"
nvidia-smi -L &>/dev/null || export SKBUILD_CMAKE_DEFINE=TUTTI_CUDA=OFF

# once STAMP TEXT COMMAND...: runs the command unless it has last succeeded for this text.
once() {
    [[ -e $1 && $(<"$1") == "$2" ]] && return
    rm -f "$1"
    "${@:3}"
    echo "$2" >"$1"
}

snapshot() {
    git --git-dir="$TUTTI_TEST_REPOSITORY" --work-tree=. "$@"
}

# uv unpacks PyTorch's gigabytes several times as fast as pip.
install_tools() {
    python3 -m venv "$home/tools"
    "$home/tools/bin/pip" install -q uv
}

install_torch() {
    python3 -m venv --without-pip "$venv"
    "$home/tools/bin/uv" pip install -q --system-certs --python "$venv/bin/python" "torch==$release" numpy pytest pip
}

# With a Python that has no PyTorch, as for a wheel that is to be handed out.
build_wheel() {
    snapshot -c user.name=tests -c user.email= commit -q --allow-empty --no-gpg-sign --no-verify -m "The tree under test"
    git clone -q "$TUTTI_TEST_REPOSITORY" "$TMPDIR/source"
    rm -rf "$TUTTI_TEST_WHEELS"
    "$home/tools/bin/pip" wheel -q --wheel-dir "$TUTTI_TEST_WHEELS" "$TMPDIR/source"
}

install_wheel() {
    "$venv/bin/python" -m pip install -q --force-reinstall "$TUTTI_TEST_WHEELS"/*.whl
    "$venv/bin/python" -m tutti.pytorch >/dev/null
}

prepare() {
    git init -q --bare "$TUTTI_TEST_REPOSITORY"
    snapshot add --all .gitignore CMakeLists.txt LICENSE README.md pyproject.toml bench cmake include plans python src
    tree=$(snapshot write-tree)
    once "$home/tools.done" uv install_tools
    once "$venv.done" "$release" install_torch &
    once "$home/wheels.done" "$tree" build_wheel
    wait $!
    once "$venv.tutti.done" "$tree" install_wheel
}

mkdir -p "$home"
{
    flock 9
    prepare
} 9>"$home/lock"
[[ ${2:-} == --prepare ]] || "$venv/bin/python" -m pytest -q -p no:cacheprovider tests/python "${@:2}"
