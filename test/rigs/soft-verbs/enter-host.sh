#!/bin/sh
# unshare --mount --uts enter-host.sh FOLDER COMMAND...
# Runs the command on the host that FOLDER holds: this machine, but with that name, those adapters and those tools.
# NCCL reads the real /sys, so an agent's --host-root would not do.
set -eu
host=$1
shift
hostname "$(basename "$host")"

# Nothing can be added to a folder of sysfs, so the host's own takes its place, with the real entries mounted in it.
for class in /sys/class/*; do
  own=$host/class/${class##*/}
  if [ -d "$class" ] && [ ! -e "$own" ]; then
    mkdir "$own"
    mount --rbind "$class" "$own"
  fi
done
mount --rbind "$host/class" /sys/class

# NCCL's sign that the kernel can do GPUDirect RDMA.
mount -t tmpfs none /sys/kernel/mm
mkdir -p /sys/kernel/mm/memory_peers/nv_mem
echo 1.0 >/sys/kernel/mm/memory_peers/nv_mem/version

# An installed perftest or ibv_devinfo would look for these adapters through the real libibverbs.
PATH=$host/bin exec "$@"
