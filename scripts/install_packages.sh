#!/bin/bash
# Installs the Debian or Ubuntu packages that these groups need and this machine lacks.
# usage: install_packages.sh [build] [test] [lint] [python] [mpi] [fuzz] [arm64]
set -euo pipefail

PATH+=:/usr/sbin:/sbin
missing=()

# need PACKAGE COMMAND...: the command succeeds if the package, or something as good, is there.
need() {
    "${@:2}" >/dev/null 2>&1 </dev/null || missing+=("$1")
}

for group in "$@"; do
    case $group in
    build)
        need build-essential "${CC:-cc}" -include stdio.h -E -x c /dev/null
        need build-essential "${CXX:-c++}" --version
        need cmake cmake --version
        need pkg-config pkg-config --version
        need libfabric-dev pkg-config --exists libfabric
        need libpmix-dev pkg-config --exists pmix
        need libfyaml-dev pkg-config --exists libfyaml
        ;;
    test)
        need iproute2 ip -Version
        need nftables nft --version
        need python3 python3 -c 'import xml.etree.ElementTree'
        need gcovr gcovr --version
        need python3-pytest /usr/bin/python3 -m pytest --version
        ;;
    lint)
        need clang-format clang-format --version
        need clang-tidy clang-tidy --version
        need shellcheck shellcheck --version
        need git git --version
        need python3-venv python3 -c 'import ensurepip'
        ;;
    python)
        need ccache ccache --version
        need git git --version
        need python3-venv python3 -c 'import ensurepip'
        need python3-dev python3 -c 'import sysconfig; open(sysconfig.get_path("include") + "/Python.h")'
        ;;
    mpi)
        need libopenmpi-dev pkg-config --exists ompi-c
        need libmpich-dev pkg-config --exists mpich
        need python3-mpi4py /usr/bin/python3 -c 'import mpi4py'
        need python3-numpy /usr/bin/python3 -c 'import numpy'
        ;;
    fuzz)
        need clang clang --version
        # shellcheck disable=SC2016 # expanded by the inner shell, which may find no clang
        need libclang-rt-dev sh -c 'ls "$(clang -print-runtime-dir)"/libclang_rt.fuzzer*'
        ;;
    arm64)
        need crossbuild-essential-arm64 aarch64-linux-gnu-g++ --version
        need qemu-user qemu-aarch64 --version
        ;;
    *)
        echo "$0: '$group' is not one of build, test, lint, python, mpi, fuzz and arm64" >&2
        exit 2
        ;;
    esac
done
((${#missing[@]})) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
for tool in apt-get "${as_root[@]}"; do
    if ! command -v "$tool" >/dev/null; then
        echo "There is no $tool here. Install what Debian calls: ${missing[*]}" >&2
        exit 1
    fi
done
echo "Installing ${missing[*]}"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
