#!/bin/sh
# Slurm's HealthCheckProgram: drains a node that the gate denies before a job meets it, and lifts our own drains.

here=${0%/*}
[ -r "$here/common.sh" ] || here=/etc/gpugate/slurm
[ -r "$here/common.sh" ] || {
  echo "gpugate: common.sh is neither beside $0 nor in $here, so nothing is checked" >&2
  exit 0
}
# shellcheck source=common.sh
. "$here/common.sh"
read_settings

# Not for a saved answer, a failure that the cap or observe mode lets through, or a node that the server has lost.
is_cleared() {
  [ -z "$trouble" ] && case $status in pass | expired | inconclusive | untested) ;; *) false ;; esac
}

decide saved
if [ "$answer" != allow ]; then
  drain
elif is_cleared && read_reason; then
  # RESUME would also revive a node that is down.
  case $reason in "$OURS"*)
    slurm scontrol update NodeName="$SLURMD_NODENAME" State=UNDRAIN && log "undrained $SLURMD_NODENAME"
    ;;
  esac
fi

[ -z "$GPUGATE_NEXT_HEALTH_CHECK" ] || exec "$GPUGATE_NEXT_HEALTH_CHECK" "$@"
