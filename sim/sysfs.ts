import type { Tree } from './files.ts';
import { cpuListOf, type Machine, type PciPlace } from './machine.ts';
import { systemFilesOf } from './procfs.ts';
import { netFilesOf, roceFilesOf } from './roce.ts';

const MLX5_COUNTERS = ['link_downed', 'symbol_error', 'port_xmit_data'].map((name) => `counters/${name}`);
const COUNTER_FILES = {
  infiniband: MLX5_COUNTERS,
  roce: [
    ...MLX5_COUNTERS,
    'counters/port_xmit_packets',
    ...['packet_seq_err', 'local_ack_timeout_err', 'np_cnp_sent'].map((name) => `hw_counters/${name}`),
  ],
  efa: ['hw_counters/tx_bytes'],
};
export const LINK_LAYERS = { infiniband: 'InfiniBand', roce: 'Ethernet', efa: 'Unknown' };
const WIDTHS: Record<number, string> = { 100: '4X EDR', 200: '2X NDR', 400: '4X NDR' };
const BOARDS: Record<number, string> = { 100: 'MT_0000000359', 200: 'MT_0000000834', 400: 'MT_0000000838' };

export function fileTreeOf(machine: Machine): Tree {
  const { model, gpus, ports, nvswitches } = machine;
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
  for (const gpu of gpus) putDevice(gpu, '0x10de', `0x${model.gpu.deviceId}`, '0x030200');
  for (const nvswitch of nvswitches) putDevice(nvswitch, '0x10de', '0x22a3', '0x068000');
  for (const port of ports) {
    const isEfa = port.link === 'efa';
    putDevice(port, isEfa ? '0x1d0f' : '0x15b3', isEfa ? '0xefa1' : '0x1021', isEfa ? '0x020000' : '0x020700');
    const folder = `/sys/class/infiniband/${port.device}`;
    put(folder, {
      node_guid: port.guid,
      ...(!isEfa && { board_id: BOARDS[port.rateGbps] ?? '', fw_ver: '28.41.1000' }),
    });
    put(`${folder}/ports/1`, {
      link_layer: LINK_LAYERS[port.link],
      ...(port.link === 'roce' ? roceFilesOf(machine, port) : { 'pkeys/0': '0xffff' }),
      ...(port.link === 'infiniband' && { lid: `0x${((machine.number % 0xbfff) + 1).toString(16)}` }),
    });
    const counters = COUNTER_FILES[port.link];
    const changing = {
      state: () => (port.up ? '4: ACTIVE' : '1: DOWN'),
      phys_state: () => (port.up ? '5: LinkUp' : '2: Polling'),
      rate: () => (port.up ? `${port.rateGbps} Gb/sec (${WIDTHS[port.rateGbps]})` : '10 Gb/sec (4X SDR)'),
      ...Object.fromEntries(
        counters.map((file) => [file, () => String(machine.count(port.rail ?? -1, file.split('/')[1] ?? ''))]),
      ),
    };
    for (const [file, get] of Object.entries(changing))
      Object.defineProperty(tree.files, `${folder}/ports/1/${file}`, { get, enumerable: true, configurable: true });
    if (port.link === 'roce') put('', netFilesOf(port));
    if (port.physical) tree.links[`${folder}/device/physfn`] = realPath(port.physical);
    put(`${folder}/device`, { local_cpulist: cpuListOf(port) });
    tree.links[`${folder}/device`] = realPath(port);
  }
  if (machine.rack) put('/dev/nvidia-caps-imex-channels', { channel0: '' });
  return tree;
}
