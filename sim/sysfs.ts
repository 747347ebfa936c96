import type { Tree } from './files.ts';
import { cpuListOf, type Machine, type PciPlace } from './machine.ts';
import { systemFilesOf } from './procfs.ts';
import { ecnFilesOf, roceFilesOf } from './roce.ts';

const ROCE_COUNTER_FILES = [
  'counters/port_xmit_packets',
  ...['packet_seq_err', 'local_ack_timeout_err', 'np_cnp_sent'].map((name) => `hw_counters/${name}`),
];

export function fileTreeOf(machine: Machine): Tree {
  const { gpus, ports, nvswitches } = machine;
  const tree: Tree = { files: systemFilesOf(machine), links: {} };
  const put = (folder: string, files: Record<string, string | number>) => {
    for (const [name, value] of Object.entries(files)) tree.files[`${folder}/${name}`] = String(value);
  };
  const realPath = ({ path }: PciPlace) => `/sys/devices/${path.join('/')}`;

  function putDevice(place: PciPlace, vendor: string, device: string, pciClass: string): void {
    const folder = `/sys/bus/pci/devices/${place.address}`;
    put(folder, { vendor, device, class: pciClass, numa_node: place.numaNode, local_cpulist: cpuListOf(place) });
    put(folder, {
      current_link_width: 16,
      max_link_width: 16,
      current_link_speed: '32.0 GT/s PCIe',
      max_link_speed: '32.0 GT/s PCIe',
    });
    tree.links[folder] = realPath(place);
  }

  put('/sys/class/dmi/id', { product_serial: `SIMNODE${String(machine.number).padStart(6, '0')}` });
  for (const gpu of gpus) putDevice(gpu, '0x10de', '0x2324', '0x030200');
  for (const nvswitch of nvswitches) putDevice(nvswitch, '0x10de', '0x22a3', '0x068000');
  for (const port of ports) {
    putDevice(port, '0x15b3', '0x1021', '0x020700');
    const folder = `/sys/class/infiniband/${port.device}`;
    put(folder, { node_guid: port.guid, board_id: 'MT_0000000838', fw_ver: '28.41.1000' });
    put(`${folder}/ports/1`, {
      ...(port.roce
        ? { link_layer: 'Ethernet', ...roceFilesOf(machine, port) }
        : { link_layer: 'InfiniBand', 'pkeys/0': '0xffff' }),
    });
    const counters = ['counters/link_downed', 'counters/symbol_error', ...(port.roce ? ROCE_COUNTER_FILES : [])];
    const changing = {
      state: () => (port.up ? '4: ACTIVE' : '1: DOWN'),
      phys_state: () => (port.up ? '5: LinkUp' : '2: Polling'),
      rate: () => (port.up ? '400 Gb/sec (4X NDR)' : '10 Gb/sec (4X SDR)'),
      ...Object.fromEntries(
        counters.map((file) => [file, () => String(machine.count(port.rail ?? -1, file.split('/')[1] ?? ''))]),
      ),
    };
    for (const [file, get] of Object.entries(changing))
      Object.defineProperty(tree.files, `${folder}/ports/1/${file}`, { get, enumerable: true, configurable: true });
    if (port.roce) put('/sys/class/net', ecnFilesOf(port));
    put(`${folder}/device`, { local_cpulist: cpuListOf(port) });
    tree.links[`${folder}/device`] = realPath(port);
  }
  return tree;
}
