#!/bin/bash
# Records PyTorch training, and replays it on the GPU and on host ranks. Each replay must make the same calls.
# usage: replay_training.sh BUILD
set -euo pipefail
tests=$(cd "$(dirname "$0")/.." && pwd)
PATH=$(cd "$1/bin" && pwd):$PATH
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

RCCL_REPLAY_FILE=job RCCL_LATENCY_PROFILER=quiet tutti run -n 2 python3 "$tests/gpu/torch_training.py"
tutti trace job.* | tee said
grep -q 'ncclReduceScatter' said
python3 "$tests/tools/logs.py" calls job.* >recorded
for device in gpu none; do
    TUTTI_DEVICE=$device RCCL_REPLAY_FILE=$device tutti replay --summary job.*
    python3 "$tests/tools/logs.py" calls "$device".* | diff recorded -
done
echo "both replays made the job's calls"
