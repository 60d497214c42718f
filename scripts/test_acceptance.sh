#!/bin/bash
# Runs the four acceptance plans in ../shared on host ranks, or Tutti's own plans where those are absent.
# Logs and reports go to BUILD/suite-results.
# usage: test_acceptance.sh BUILD
set -uo pipefail

build=${1:?usage: test_acceptance.sh BUILD}
source=$(cd "$(dirname "$0")/.." && pwd)
folder=${source%/*}/shared/acceptance
plans=(ci-precheckin.json gin-tests.json coll.testlist)
if [[ ! -d $folder ]]; then
    echo "There is no $folder, so these are Tutti's own plans."
    folder=$source/plans plans=(smoke.json one-sided.json coll.testlist)
fi

# At its default of 32 MiB for each peer, the matrix is a benchmark that keeps two cores busy for minutes.
export TUTTI_DEVICE=none MSG_SIZE=${MSG_SIZE:-1048576}
export OMPI_MCA_pml=${OMPI_MCA_pml:-ob1} # as in run_tests.py
passed=0 failed=0 skipped=0
log=$(mktemp) || exit
trap 'rm -f "$log"' EXIT

# suite NAME ARGUMENTS...: a run that fails counts as a failure, whatever it has printed.
suite() {
    local bad=0
    "$build/bin/tutti" suite --jobs 0 --output "$build/suite-results/$1" "${@:2}" | tee "$log" || bad=1
    if [[ $(tail -n 1 "$log") =~ ^([0-9]+)\ passed,\ ([0-9]+)\ failed,\ ([0-9]+)\ skipped ]]; then
        passed=$((passed + BASH_REMATCH[1])) skipped=$((skipped + BASH_REMATCH[3]))
        bad=$((BASH_REMATCH[2] > bad ? BASH_REMATCH[2] : bad))
    fi
    failed=$((failed + bad))
}

# Apart, since a level would also set the repeats of the other plans' benchmarks.
suite acceptance "${plans[@]/#/$folder/}"
suite acceptance-level-0 --level 0 --levels "$folder/definitions.yaml"
printf '\n%d passed, %d failed, %d skipped\n' $passed $failed $skipped
((failed == 0))
