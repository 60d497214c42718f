#!/bin/bash
# Runs the cases whose ranks share a process under ThreadSanitizer. BUILD was made with TUTTI_SANITIZE=thread.
# usage: test_threads.sh BUILD
set -euo pipefail

# Left out: what inspects the binary or forks, and what only uses a lot of memory. Also ranks that choose
# different routes: they do race for staging memory, in a call that none of them can finish.
export GTEST_FILTER='-Binary.*:Scale.*:Sizes.*:Endurance.Killing*:Init.AFileSize*'
GTEST_FILTER+=':Disagreement.OnCount*:Disagreement.OnCollective:Disagreement.OnEvenness'
export UT_PROCESS_MASK=1 UT_MAX_GPUS=${UT_MAX_GPUS:-3} TSAN_OPTIONS=halt_on_error=1
# ThreadSanitizer's shadow memory needs the classic address layout.
setarch -R python3 "$(dirname "$0")/run_tests.py" "$1" -R 'UnitTests$|GinDeviceTests$|ApiTests$|FailureTests$'
