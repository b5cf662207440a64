#!/usr/bin/env bash
# Verifies as a Slurm job array, waits, and merges the shards into reports/. It exits as
# `twinsor verify` would. Run it in the project's root, on a file system that the nodes share:
#
#     ./slurm.sh SHARDS [arguments of twinsor verify]
#
# Add what your cluster needs to these lines, such as --partition or --gpus=1.
#SBATCH --job-name=twinsor
#SBATCH --cpus-per-task=1
#SBATCH --time=60
set -euo pipefail
twinsor=${TWINSOR:-twinsor}

# Each submission has a folder of its own, so that no earlier shard can stand in for a lost one.
if [[ -n ${TWINSOR_SHARDS:-} ]]; then
    exec "$twinsor" verify --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" \
        --reports "$TWINSOR_SHARDS/$SLURM_ARRAY_TASK_ID" "$@"
fi

if [[ ! ${1:-} =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 SHARDS [arguments of twinsor verify]" >&2
    exit 2
fi
count=$1
shift
mkdir -p reports/slurm
TWINSOR_SHARDS=$(mktemp -d reports/slurm/XXXXXX)
export TWINSOR_SHARDS
echo "the shards' logs are in $TWINSOR_SHARDS"
# A shard that fails is a result. One that did not end has no summary, and merge refuses that.
sbatch --wait --export=ALL --array="1-$count" --output="$TWINSOR_SHARDS/%a.log" "$0" "$@" || true
mapfile -t shards < <(seq -f "$TWINSOR_SHARDS/%.0f" "$count")
exec "$twinsor" merge "${shards[@]}"
