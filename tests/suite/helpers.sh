# shellcheck shell=bash
# What the scripts of tutti-SuiteTests share. Each starts in a folder of its own, with the plans in it.
unset LD_LIBRARY_PATH LD_PRELOAD WORKDIR ROCM_PATH MPI_PATH NP MSG_SIZE BENCH_TIMEOUT HIP_TEST_LEVEL MPIEXEC UCX_TLS \
    "${!RCCL_@}" "${!ROCSHMEM_@}" "${!SLURM_@}" "${!MPITEST_@}" "${!PBS_@}"
export HOME=$PWD SHARED=$SOURCE/../shared TUTTI_DEVICE=none
cp -r "$SOURCE"/tests/suite/{plans/*,programs} .

# Prints --dry-run without what depends on this machine: its paths, and whether this is root.
dry() {
    tutti suite --dry-run -o out "$@" 2>&1 | sed "s|$PWD|.|g; s|$BUILD|BUILD|g; s| --allow-run-as-root||; /^$/d"
}

# Only the commands.
commands() {
    dry "$@" | sed '/^#/d; /^cd /d; /^env /d; /^tutti: note/d; s/^ *//; s/ --gtest_output=.*//'
}

# Runs plans, and prints each test's status, name and reason, and then the last line.
run() {
    tutti suite -o out "$@" >console 2>&1
    local status=$?
    sed -En "s|$PWD|.|g; s/^([a-z]+) +[0-9.]+ s  (.*)  \[[^[]*\]$/\1 \2/p; \$p" console
    return $status
}

# Writes plan.json, with tests that run bash and have the given JSON members.
plan() {
    local IFS=,
    echo '{"test_suites": [{"name": "s", "config": "c"}], "test_configurations": {"c":' \
        "{\"is_gtest\": false, \"binary\": \"$BASH\", \"tests\": [$*]}}}" >plan.json
}

# A test for plan(): its name, its script, and more members.
step() {
    echo "{\"name\": \"$1\", \"command_args\": \"-c 'cd $PWD; $2'\"${3:+, $3}}"
}

# Polls for up to 10 s.
await() {
    for _ in {1..1000}; do
        "$@" && return
        sleep 0.01
    done
    echo "never: $*"
}

all_gone() {
    local pid
    while read -r pid; do
        grep -qs 'State:.[^Z]' "/proc/$pid/status" && return 1
    done <pids
    true
}
