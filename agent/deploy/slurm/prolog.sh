#!/bin/sh
# Slurm's Prolog: refuses a job on a node that the gate denies, and ends any benchmark before a job starts.
# Any exit but 0 drains the node, so nothing else that goes wrong here may be one.

here=${0%/*}
[ -r "$here/common.sh" ] || here=/etc/gpugate/slurm
[ -r "$here/common.sh" ] || {
  echo "gpugate: common.sh is neither beside $0 nor in $here, so nothing is checked" >&2
  exit 0
}
# shellcheck source=common.sh
. "$here/common.sh"
read_settings

# The agent listens here only while a run has the node.
lease=$GPUGATE_AGENT_DIR/lease.sock

# Any user can name a job so, but only the agent's user can own it.
is_own_job() {
  [ -S "$lease" ] && [ "$SLURM_JOB_UID" = "$GPUGATE_AGENT_UID" ] &&
    [ "${SLURM_JOB_NAME:-$(slurm squeue -h -j "$SLURM_JOB_ID" -o %j)}" = gpugate-nccl-tests ]
}

if ! is_own_job; then
  if is_confirmed; then answer=allow; else decide "$GPUGATE_ON_OUTAGE"; fi
  if [ "$answer" != allow ]; then
    drain || touch "$UNNAMED_DRAIN"
    exit 1
  fi
  if [ -S "$lease" ]; then
    curl -q -fsS --max-time 20 --unix-socket "$lease" -X POST -o /dev/null http://localhost/free ||
      log "the agent did not confirm that the GPUs are free for job $SLURM_JOB_ID"
  fi
fi

[ -z "$GPUGATE_NEXT_PROLOG" ] || exec "$GPUGATE_NEXT_PROLOG" "$@"
