import { range } from '../shared/collections.ts';
import type { Machine } from './machine.ts';
import { hasFabricManager } from './models.ts';
import { DRIVER, nvidiaSmiNvlink, nvidiaSmiTopo, nvidiaSmiXml } from './nvidia-smi.ts';
import { LINK_LAYERS } from './sysfs.ts';

function ibvDevinfo({ ports }: Machine): string {
  return ports
    .map(
      ({ device, up, link }) =>
        `hca_id:\t${device}\n\ttransport:\t\t\tInfiniBand (0)\n\tfw_ver:\t\t\t\t28.41.1000\n\t\tport:\t1\n` +
        `\t\t\tstate:\t\t\t${up ? 'PORT_ACTIVE (4)' : 'PORT_DOWN (1)'}\n\t\t\tmax_mtu:\t\t4096 (5)\n\t\t\tactive_mtu:\t\t4096 (5)\n\t\t\tlink_layer:\t\t${LINK_LAYERS[link]}\n`,
    )
    .join('\n');
}

function ipAddr({ address }: Machine): string {
  const addr_info = [{ family: 'inet', local: address, prefixlen: 15, scope: 'global' }];
  return JSON.stringify([
    {
      ifindex: 2,
      ifname: 'eth0',
      flags: ['UP', 'LOWER_UP'],
      mtu: 1500,
      operstate: 'UP',
      link_type: 'ether',
      addr_info,
    },
  ]);
}

function imexDomain({ rack }: Machine): string | null {
  const nodes = range(rack?.trays ?? 0).map((tray) => [tray, { status: 'READY', host: `198.19.0.${tray + 1}` }]);
  return rack && JSON.stringify({ nodes: Object.fromEntries(nodes), status: 'UP' });
}

/** What each command line prints. Any other, or one that gives null, is a tool that is not installed. */
export const TOOLS: Record<string, (machine: Machine) => string | null> = {
  'nvidia-smi -q -x': nvidiaSmiXml,
  'nvidia-smi topo -m': nvidiaSmiTopo,
  'nvidia-smi nvlink -s': (machine) => nvidiaSmiNvlink(machine, [`${machine.model.gpu.nvlinkGBps} GB/s`]),
  'nvidia-smi nvlink -e': (machine) =>
    nvidiaSmiNvlink(machine, ['Replay Errors: 0', 'Recovery Errors: 0', 'CRC Errors: 0']),
  'nv-fabricmanager --version': ({ model }) =>
    hasFabricManager(model) ? `Fabric Manager version is : ${DRIVER}\n` : null,
  'nvidia-imex-ctl -q': ({ rack, fault }) => rack && (fault('no-imex') ? 'UNAVAILABLE\n' : 'READY\n'),
  'nvidia-imex-ctl -N -j': imexDomain,
  ibv_devinfo: ibvDevinfo,
  'ip -j -d addr': ipAddr,
  'ip -j route show table all': () => '[{"dst":"default","gateway":"198.18.0.1","dev":"eth0","flags":[]}]',
  'timedatectl show': () => 'NTP=yes\nNTPSynchronized=yes\n',
};
