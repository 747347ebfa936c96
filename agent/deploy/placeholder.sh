#!/bin/sh
# placeholder.sh SOCKET LEASE
# What a placeholder pod runs. It holds a node's GPUs in Kubernetes' books for exactly as long as the agent has that
# lease. When a job preempts it, it has the agent end every benchmark, and only then makes room.

socket=$1 lease=$2
ask() {
  curl --silent --output /dev/null --write-out '%{http_code}' --unix-socket "$socket" --header "gpugate-lease: $lease" "$@"
}
trap 'ask --request POST http://agent/free >/dev/null; exit 0' TERM INT

while :; do
  status=$(ask --max-time 10 http://agent/)
  # The lease stands while the agent answers for it, or is only slow (28).
  case $?:$status in 0:404 | 28:*) ;; *) exit 0 ;; esac
  sleep 5 &
  wait $!
done
