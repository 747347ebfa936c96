#!/bin/sh
# placeholder.sh SOCKET
# What a placeholder pod runs. It holds a node's GPUs in Kubernetes' books for exactly as long as the agent has the node
# leased. When a job preempts it, it has the agent end every benchmark, and only then makes room.

ask() { curl --silent --output /dev/null --unix-socket "$socket" "$@"; }
socket=$1
trap 'ask --request POST http://agent/free; exit 0' TERM INT

# Any answer means that the lease stands, and so does none in time (28).
while ask --max-time 10 http://agent/ || [ $? = 28 ]; do
  sleep 5 &
  wait $!
done
