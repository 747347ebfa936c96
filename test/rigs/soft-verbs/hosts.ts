import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { writeTool } from '../../support/host-root.ts';

const HERE = resolve('test/rigs/soft-verbs');

/** What a healthy port moves: so little that the port sets the pace, and not the GPU's time slices. */
export const HEALTHY_GBPS = 1;

const LINK_UP = { state: '4: ACTIVE', phys_state: '5: LinkUp', rate: '400 Gb/sec (4X NDR)' };
const LINK_DOWN = { state: '1: DOWN', phys_state: '2: Polling', rate: '10 Gb/sec (4X SDR)' };

/** Each by a rename, so that no reader finds one empty. */
function writeFiles(folder: string, files: Record<string, string | number>) {
  for (const [name, value] of Object.entries(files)) {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(`${path}.new`, `${value}\n`);
    renameSync(`${path}.new`, path);
  }
}

function createPort(host: string, device: string, lid: number) {
  const adapter = join(host, 'class/infiniband', device);
  const port = join(adapter, 'ports/1');
  const number = lid.toString(16).padStart(2, '0');
  writeFiles(adapter, { node_guid: `0000:0000:0000:00${number}`, board_id: 'soft-verbs', fw_ver: '1.0.0' });
  writeFiles(port, { ...LINK_UP, lid: `0x${number}`, link_layer: 'InfiniBand', 'pkeys/0': '0xffff' });
  writeFiles(port, { 'counters/link_downed': 0, real_gbps: HEALTHY_GBPS });
  // The Traffic of ports.c.
  writeFileSync(join(port, 'traffic'), Buffer.alloc(32));
  // NCCL needs this link to lead somewhere.
  const slot = join(host, `devices/fffe:${number}:00.0`);
  mkdirSync(slot, { recursive: true });
  symlinkSync(slot, join(adapter, 'device'));

  return {
    sentBytes: () => Number(readFileSync(join(port, 'traffic')).readBigUInt64LE()),
    setRealGbps: (gbps: number) => writeFiles(port, { real_gbps: gbps }),
    pullCable: () => writeFiles(port, { ...LINK_DOWN, 'counters/link_downed': 1 }),
  };
}

/** Builds the stand-in libibverbs in `dir`, and gives a function that makes a host on its fabric. */
export function createFabric(dir: string) {
  const sources = ['ports.c', 'memory.c', 'queues.c'];
  const flags = ['-O2', '-Wall', '-shared', '-fPIC', '-pthread', '-Wl,--version-script=versions.map'];
  execFileSync('cc', [...flags, '-o', join(dir, 'libibverbs.so'), ...sources, '-ldl'], { cwd: HERE });
  const nvidiaSmi = execFileSync('sh', ['-c', 'command -v nvidia-smi'], { encoding: 'utf8' }).trim();
  let lastLid = 0;

  return (name: string, devices: string[]) => {
    const host = join(dir, 'hosts', name);
    writeTool(join(host, 'bin'), 'nvidia-smi', `exec '${nvidiaSmi}' "$@"`);
    return {
      ports: Object.fromEntries(devices.map((device) => [device, createPort(host, device, ++lastLid)])),
      launcher: ['unshare', '--mount', '--uts', join(HERE, 'enter-host.sh'), host],
      env: {
        LD_LIBRARY_PATH: [dir, process.env.LD_LIBRARY_PATH ?? []].flat().join(':'),
        NCCL_NET_PLUGIN: 'none',
        // The adapters are on no PCI bus. NCCL would find them too far away for GPUDirect, and fuse two into one.
        NCCL_NET_GDR_LEVEL: 'SYS',
        NCCL_NET_MERGE_LEVEL: 'LOC',
        // Networking that the GPU itself drives needs a real adapter, and NCCL 2.28 crashes in looking for one.
        NCCL_GIN_TYPE: '0',
        NCCL_GIN_ENABLE: '0',
      },
    };
  };
}
