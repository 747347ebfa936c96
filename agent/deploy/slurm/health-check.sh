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

# A failure leaves the status `fail` only by a passing retest of that check, or a waiver. So not for one that the cap or
# observe mode lets through, or a node that the server has lost. A drain for want of an answer needs no more than one.
is_cleared() {
  case $status:$reason in
    pass:"$OURS"* | expired:"$OURS"* | inconclusive:"$OURS"* | untested:"$OURS"* | *:"$OURS$NO_ANSWER"*) ;;
    *) false ;;
  esac
}

decide saved
if [ "$answer" != allow ]; then
  drain
elif [ -z "$trouble" ] && read_reason && is_cleared; then
  # RESUME would also revive a node that is down.
  slurm scontrol update NodeName="$SLURMD_NODENAME" State=UNDRAIN && log "undrained $SLURMD_NODENAME"
fi

[ -z "$GPUGATE_NEXT_HEALTH_CHECK" ] || exec "$GPUGATE_NEXT_HEALTH_CHECK" "$@"
