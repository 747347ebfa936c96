import { range } from '../shared/collections.ts';
import type { Tree } from './files.ts';
import type { Machine } from './machine.ts';
import { hasFabricManager } from './models.ts';
import { DRIVER } from './nvidia-smi.ts';

/** Few, since every one is read. */
const CPUS = 4;

export const limitsFile = (memlock: number | 'unlimited'): string =>
  `Limit                     Soft Limit           Hard Limit           Units\nMax locked memory         ${memlock}            ${memlock}            bytes`;

export const statFile = (pid: number, program: string, { parentPid = 1, state = 'S' } = {}): string =>
  `${pid} (${program}) ${state} ${parentPid} ${pid} ${pid} 0 -1 4194560 0 0 0 0 0 0 0 0 20 0 1 0 1500 0 0`;

/** /proc, /etc, /dev/kmsg and the CPUs. */
export function systemFilesOf({ number, model, gpus, fault }: Machine): Tree['files'] {
  const xid = fault('xid');
  const cpuFiles = range(CPUS).flatMap((cpu) =>
    Object.entries({ scaling_governor: 'performance', scaling_max_freq: '3800000', cpuinfo_max_freq: '3800000' }).map(
      ([name, text]) => [`/sys/devices/system/cpu/cpu${cpu}/cpufreq/${name}`, text],
    ),
  );
  return {
    ...Object.fromEntries(cpuFiles),
    '/sys/devices/system/cpu/online': `0-${CPUS - 1}`,
    '/sys/devices/system/node/has_cpu': '0-1',
    '/sys/devices/system/node/node0/cpulist': '0-1',
    '/sys/devices/system/node/node1/cpulist': '2-3',
    '/sys/class/dmi/id/bios_version': '1.6.7',
    '/etc/os-release': 'PRETTY_NAME="Ubuntu 22.04.5 LTS"',
    '/proc/sys/kernel/osrelease': '5.15.0-130-generic',
    '/proc/sys/kernel/random/boot_id': `simulated-boot-${number}`,
    '/proc/uptime': '5000.00 9000.00',
    '/proc/cpuinfo': 'processor\t: 0\nmodel name\t: Simulated CPU\nflags\t\t: fpu sse2 avx2',
    '/proc/meminfo': 'MemTotal:       2113488896 kB',
    '/proc/modules': 'nvidia_peermem 16384 0 - Live 0x0',
    '/proc/mounts': '/dev/md0 / ext4 rw,relatime 0 0',
    '/proc/driver/nvidia/version': `NVRM version: NVIDIA UNIX x86_64 Kernel Module  ${DRIVER}`,
    '/proc/self/limits': limitsFile('unlimited'),
    '/proc/1/stat': statFile(1, 'systemd', { parentPid: 0 }),
    ...(hasFabricManager(model) && { '/proc/900/stat': statFile(900, 'nv-fabricmanage') }),
    '/dev/kmsg': [
      '5,0,0,-;Linux version 5.15.0-130-generic (simulated)',
      ...(xid
        ? [`4,1,4000000000,-;NVRM: Xid (PCI:${gpus[0]?.address.slice(0, -2)}): ${xid.code}, pid=0, simulated`]
        : []),
    ].join('\n'),
  };
}
