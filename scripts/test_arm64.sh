#!/bin/bash
# Cross-builds for arm64 and runs the library's tests under QEMU.
# usage: test_arm64.sh BUILD
set -euo pipefail

export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu TUTTI_TEST_WRAPPER=qemu-aarch64 TUTTI_TEST_TIMEOUT=600
PKG_CONFIG_LIBDIR=/nonexistent cmake -S . -B "$1" -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
    -DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64 -DTUTTI_CUDA=OFF -DTUTTI_WERROR=ON
cmake --build "$1" --parallel

# Left out: what would measure or limit the emulator's own process, and hundreds of emulators at once.
export GTEST_FILTER='-Binary.*:Scale.M*:Scale.CountPast*:Containers.*:Endurance.AThousand*:Endurance.Sixty*'
GTEST_FILTER+=':Endurance.TenMillion*:Soak.*:Init.OneRankRunsOutOfMemory:Lateness.AWaitingRank*:Loans.AreDeclinedUnder*'
# QEMU 7.2 itself aborts when the child of a process with threads starts one.
GTEST_FILTER+=':Endurance.KillingEveryRank*:Init.TheFirstRankIsKilled*'
python3 "$(dirname "$0")/run_tests.py" "$1" -R 'UnitTests$|Fixtures|ApiTests$|FailureTests$'
