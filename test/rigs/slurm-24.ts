// The Slurm and launch rigs again, under Slurm 24.11, in a Debian 13 that it makes. Needs root and debootstrap.

import { spawnSync } from 'node:child_process';
import { chmodSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { debootstrap } from './containers.ts';

const PACKAGES = 'iproute2,iperf3,iputils-ping,curl,libstdc++6';
const LATER = 'slurmctld slurmd slurm-client munge shellcheck openssh-server openssh-client';

const root = mkdtempSync(join(tmpdir(), 'gpugate-rig-'));
process.once('exit', () => rmSync(root, { recursive: true, force: true }));
// Its own users, such as munge, must be able to enter it.
chmodSync(root, 0o755);
debootstrap(root, 'trixie', PACKAGES);

// The mounts end with their namespace, and so are gone before the folder is removed.
const script = `set -e
mount --bind "$0" "$0"; cd "$0"
mkdir checkout; touch usr/local/bin/node
mount --bind "$1" checkout; mount --bind "$2" usr/local/bin/node
mount --rbind /dev dev; mount --rbind /sys sys; mount -t proc proc proc
printf '#!/bin/sh\\nexit 101\\n' >usr/sbin/policy-rc.d; chmod +x usr/sbin/policy-rc.d
pivot_root . mnt; cd /checkout; hash -r; umount -l /mnt
export PATH=/usr/local/bin:/usr/sbin:/usr/bin TMPDIR=/tmp DEBIAN_FRONTEND=noninteractive
apt-get install -y -qq --no-install-recommends ${LATER} >/dev/null
slurmd -V
for rig in slurm launch; do node scripts/run-ts.mjs test/rigs/$rig.ts; done`;
const unshare = ['--mount', '--pid', '--fork', '--kill-child'];
const { status } = spawnSync('unshare', [...unshare, 'sh', '-c', script, root, process.cwd(), process.execPath], {
  stdio: 'inherit',
});
process.exit(status ?? 1);
