# shellcheck shell=sh disable=SC2034 # The hooks read what is set here.
# What both Slurm hooks share. They set $here to its folder. Slurm gives them no PATH, and the health check no SLURM_CONF.

export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
GPUGATE_URL=
GPUGATE_TOKEN_FILE=${here:?}/token
GPUGATE_AGENT_DIR=/var/lib/gpugate-agent
GPUGATE_AGENT_UID=0
GPUGATE_ON_OUTAGE=saved
GPUGATE_ASK=when-stale
GPUGATE_NEXT_PROLOG=
GPUGATE_NEXT_HEALTH_CHECK=

# Marks the drains that are ours to lift.
OURS='gpugate: '
NO_ANSWER='failing closed: '
NL='
'
# How long the server's word spares the prolog from asking again.
CURRENT_SECONDS=15

log() {
  printf 'gpugate: %s\n' "$1" >&2
  timeout 0.2 logger -t gpugate -- "$1" 2>/dev/null
}

read_settings() {
  text='' is_plain=true
  while IFS= read -r line || [ -n "$line" ]; do
    text=$text$line$NL
    case $line in *[[:cntrl:]]*) is_plain=false ;; esac
  done <"$here/settings"
  # Only a file that may have another system's line ends pays for a process.
  $is_plain || text=$(tr '\r' '\n' <"$here/settings")
  # With `command`, a typing error in the file does not end the hook, which would drain the node.
  command eval "$text" || {
    log "$here/settings cannot be read in full"
    GPUGATE_ASK=always
  }
  case ${GPUGATE_ASK:=when-stale} in when-stale | always) ;; *)
    log "GPUGATE_ASK in $here/settings must be when-stale or always, and counts as always"
    ;;
  esac
  case ${GPUGATE_ON_OUTAGE:-saved} in saved | deny) ;; *)
    log "GPUGATE_ON_OUTAGE in $here/settings must be saved or deny, and counts as saved"
    ;;
  esac
  GPUGATE_CA=${GPUGATE_CA-$GPUGATE_AGENT_DIR/ca.pem}
  # Left by a prolog that denied but could not set our reason, so that Slurm set its own.
  UNNAMED_DRAIN=$GPUGATE_AGENT_DIR/unnamed-drain
  export SLURM_CONF
}

# Whether the server has just told the agent that this node is allowed. It must start no process, not even a subshell.
is_confirmed() {
  [ "$GPUGATE_ASK" = when-stale ] && [ "${GPUGATE_ON_OUTAGE:-saved}" = saved ] &&
    read -r confirmed_node confirmed_boot confirmed_at <"$GPUGATE_AGENT_DIR/confirmed" &&
    read -r saved <"$GPUGATE_AGENT_DIR/gate" &&
    read -r boot </proc/sys/kernel/random/boot_id &&
    IFS=. read -r uptime _ </proc/uptime &&
    [ "$saved $confirmed_node $confirmed_boot" = "allow $SLURMD_NODENAME $boot" ] &&
    [ "$confirmed_at" -le "$uptime" ] && [ "$confirmed_at" -gt $((uptime - CURRENT_SECONDS)) ]
} 2>/dev/null

# Sets $answer and $status from the server, or fails and sets $trouble.
ask_server() {
  CR=$(printf '\r')
  token=
  { read -r token <"$GPUGATE_TOKEN_FILE"; } 2>/dev/null
  token=${token%"$CR"}
  case $token in '' | *[!A-Za-z0-9_]*)
    trouble="$GPUGATE_TOKEN_FILE holds no token"
    return 1
    ;;
  esac
  case $GPUGATE_URL in
    https://*) ;;
    http://127.* | http://localhost* | 'http://[::1]'*) GPUGATE_CA= ;;
    *)
      trouble="GPUGATE_URL in $here/settings must start with https://"
      return 1
      ;;
  esac

  # timeout covers a name lookup, which curl's own limit may not. head covers an answer without end.
  reply=$(
    timeout -s KILL 1.7 curl -q -sSig --max-time 1.5 ${GPUGATE_CA:+--cacert "$GPUGATE_CA"} --config - \
      "${GPUGATE_URL%/}/v1/nodes/$SLURMD_NODENAME/gate" 2>&1 <<END | head -c 4096
header = "Authorization: Bearer $token"
END
  )
  answer=${reply#*"$CR$NL$CR$NL"}
  status=${reply#*"${NL}"[Gg]pugate-[Ss]tatus: }
  status=${status%%"$CR"*}
  first=${reply%%["$CR$NL"]*}
  case $first in
    HTTP/*' 200'*)
      case $answer in *"$NL"*) ;; allow | 'deny '*) return 0 ;; esac
      trouble="the server's answer makes no sense"
      ;;
    HTTP/*' 401'* | HTTP/*' 403'*) trouble='the server refuses the token' ;;
    HTTP/*) trouble="the server answered $first" ;;
    *) trouble="the server does not answer (${first:-no time left})" ;;
  esac
  return 1
}

# Sets $answer to "allow" or "deny REASON". $trouble is empty only if the server was heard.
decide() {
  saved='' origin='' trouble=''
  { { read -r saved && read -r origin; } <"$GPUGATE_AGENT_DIR/gate"; } 2>/dev/null
  if ask_server; then
    # The server can answer us while it cannot hear the agent. What a dead agent left counts only until a reboot.
    [ "$answer" = allow ] && [ -n "$origin" ] && read -r boot </proc/sys/kernel/random/boot_id &&
      [ "$origin" = "unreported $boot" ] && answer=$saved
    return
  fi
  case $saved in 'deny '*) answer=$saved ;; *) answer=allow ;; esac
  if [ "$answer" = allow ] && [ "$1" = deny ]; then
    log "$trouble; failing closed"
    answer="deny $NO_ANSWER$trouble"
  else
    log "$trouble; the agent's saved answer is: ${saved:-none, which allows}"
  fi
}

slurm() {
  timeout -k 1 5 "$@"
}

# Sets $reason to why the node is out of service, or to nothing. Fails if Slurm does not say.
read_reason() {
  node=$(slurm scontrol show node "$SLURMD_NODENAME")
  case $node in *' State='*) ;; *)
    log "Slurm's state of $SLURMD_NODENAME cannot be read, so it is left as it is"
    return 1
    ;;
  esac
  state=${node#* State=}
  case $node in
    *"$NL   Reason="*)
      reason=${node#*"$NL   Reason="}
      reason=${reason%%"$NL"*}
      reason=${reason% \[*}
      ;;
    *) reason=unknown ;;
  esac
  # Slurm 24.11 leaves the last reason on a node that is back in service.
  case ${state%% *} in *DRAIN* | *DOWN* | *FAIL*) ;; *) reason= ;; esac
  if [ -e "$UNNAMED_DRAIN" ]; then
    case $reason in [Pp]rolog' '*) reason=$OURS$reason ;; *) rm -f "$UNNAMED_DRAIN" ;; esac
  fi
}

# Drains the node for $answer, unless someone else has.
drain() {
  ours=$OURS$(printf '%s' "${answer#deny }" | LC_ALL=C tr -cd 'A-Za-z0-9 _.,:()/%+=-' | head -c 120)
  read_reason || return
  case $reason in "$ours") return 0 ;; '' | "$OURS"*) ;; *) return 0 ;; esac
  if slurm scontrol update NodeName="$SLURMD_NODENAME" State=DRAIN Reason="$ours"; then
    log "drained $SLURMD_NODENAME: ${ours#"$OURS"}"
  else
    log "could not drain $SLURMD_NODENAME"
    return 1
  fi
}
