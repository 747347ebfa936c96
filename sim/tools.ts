import type { Machine } from './machine.ts';
import { DRIVER, nvidiaSmiNvlink, nvidiaSmiTopo, nvidiaSmiXml } from './nvidia-smi.ts';

function ibvDevinfo({ ports }: Machine): string {
  return ports
    .map(
      ({ device, up, roce }) =>
        `hca_id:\t${device}\n\ttransport:\t\t\tInfiniBand (0)\n\tfw_ver:\t\t\t\t28.41.1000\n\t\tport:\t1\n` +
        `\t\t\tstate:\t\t\t${up ? 'PORT_ACTIVE (4)' : 'PORT_DOWN (1)'}\n\t\t\tmax_mtu:\t\t4096 (5)\n\t\t\tactive_mtu:\t\t4096 (5)\n\t\t\tlink_layer:\t\t${roce ? 'Ethernet' : 'InfiniBand'}\n`,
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

/** What each command line prints. Any other is a tool that is not installed. */
export const TOOLS: Record<string, (machine: Machine) => string> = {
  'nvidia-smi -q -x': nvidiaSmiXml,
  'nvidia-smi topo -m': nvidiaSmiTopo,
  'nvidia-smi nvlink -s': (machine) => nvidiaSmiNvlink(machine, ['26.562 GB/s']),
  'nvidia-smi nvlink -e': (machine) =>
    nvidiaSmiNvlink(machine, ['Replay Errors: 0', 'Recovery Errors: 0', 'CRC Errors: 0']),
  'nv-fabricmanager --version': () => `Fabric Manager version is : ${DRIVER}\n`,
  ibv_devinfo: ibvDevinfo,
  'ip -j -d addr': ipAddr,
  'ip -j route show table all': () => '[{"dst":"default","gateway":"198.18.0.1","dev":"eth0","flags":[]}]',
  'timedatectl show': () => 'NTP=yes\nNTPSynchronized=yes\n',
};
