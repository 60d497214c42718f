#!/bin/bash
# Runs the named linters, or all, from the top of the repository. BUILD must be configured.
# The backend's C++ needs PyTorch's headers, so it is checked only on request, after test_python.sh.
# usage: lint.sh BUILD [clang-format] [clang-tidy] [clang-tidy-backend] [ruff] [mypy] [shellcheck]
set -uo pipefail

build=$1
linters=("${@:2}")
((${#linters[@]})) || linters=(clang-format clang-tidy ruff mypy shellcheck)
venv=$build/lint-venv

# on_files PATTERNS COMMAND...
on_files() {
    local patterns
    read -ra patterns <<<"$1"
    git ls-files -z --cached --others --exclude-standard -- "${patterns[@]}" | xargs -0 -r "${@:2}"
}

install_python_linters() {
    cmp -s scripts/requirements.txt "$venv/requirements.txt" && return
    python3 -m venv "$venv" &&
        "$venv/bin/pip" install -q --disable-pip-version-check -r scripts/requirements.txt &&
        cp scripts/requirements.txt "$venv"
}

lint() {
    case $1 in
    clang-format)
        on_files '*.c *.h *.cu *.cuh *.cpp *.hpp' clang-format --dry-run -Werror
        ;;
    clang-tidy)
        python3 scripts/clang_tidy.py "$build"
        ;;
    clang-tidy-backend)
        local flags python=$build/python/torch-${TUTTI_TEST_TORCH:-2.16.0}/bin/python
        mapfile -t flags < <("$python" -c 'from tutti.pytorch.extension import *; print(*compile_flags(), sep="\n")')
        clang-tidy --quiet --checks='-clang-analyzer-*' --header-filter=python/tutti python/tutti/pytorch/src/backend.cpp -- "${flags[@]}" -Iinclude -Wall -Wextra
        ;;
    ruff)
        install_python_linters && "$venv/bin/ruff" check . && "$venv/bin/ruff" format --check .
        ;;
    mypy)
        install_python_linters && on_files '*.py :!tests/gpu :!tests/python :!tests/mpi/arrays.py' "$venv/bin/mypy"
        ;;
    shellcheck)
        on_files '*.sh .ci/run' shellcheck
        ;;
    *)
        echo "$0: there is no linter called '$1'" >&2
        return 2
        ;;
    esac
}

status=0
for linter in "${linters[@]}"; do
    echo "Running $linter"
    lint "$linter" || status=1
done
exit $status
