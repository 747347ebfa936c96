import { range } from '../shared/collections.ts';
import { type Fault, leafIndex, nodeName, RAILS, type Scenario } from './scenario.ts';

/** As on a DGX, where the names of the fabric's ports do not sort in PCI order, and storage ports lie between them. */
const FABRIC_DEVICES = ['mlx5_0', 'mlx5_3', 'mlx5_4', 'mlx5_5', 'mlx5_6', 'mlx5_9', 'mlx5_10', 'mlx5_11'];
const STORAGE_DEVICES = ['mlx5_1', 'mlx5_7'];

export interface PciPlace {
  address: string;
  /** From the root complex down to the device. */
  path: string[];
  numaNode: number;
}

export interface SimGpu extends PciPlace {
  rail: number;
  uuid: string;
  serial: string;
}

export interface SimPort extends PciPlace {
  device: string;
  guid: string;
  /** Null for a storage port. */
  rail: number | null;
  up: boolean;
  roce: boolean;
}

/** An 8-GPU H800 node with a 400 Gb/s InfiniBand port for each GPU. */
export interface Machine {
  number: number;
  name: string;
  /** In the range that is set aside for benchmarks. Nothing is ever sent there. */
  address: string;
  leaf: number;
  lldp: boolean;
  gpus: SimGpu[];
  ports: SimPort[];
  nvswitches: PciPlace[];
  /** Adds to one of a port's counters, and returns it. */
  count(rail: number, counter: string, rise?: number): number;
  fault<Kind extends Fault['kind']>(kind: Kind, rail?: number): Extract<Fault, { kind: Kind }> | undefined;
}

export const cpuListOf = ({ numaNode }: PciPlace): string => (numaNode === 0 ? '0-1' : '2-3');

const hex = (value: number, digits: number) => value.toString(16).padStart(digits, '0');

/** Each pair of GPUs shares a PCIe switch with two ports, so that they tie for both. */
function behindSwitch(switchIndex: number, slot: number): PciPlace {
  const bus = 0x10 + 0x30 * switchIndex;
  const at = (offset: number, device = 0) => `0000:${hex(bus + offset, 2)}:${hex(device, 2)}.0`;
  const address = at(3 + slot);
  return {
    address,
    path: [`pci0000:${hex(bus, 2)}`, at(0, 1), at(1), at(2, slot), address],
    numaNode: switchIndex >> 1,
  };
}

function onRootComplex(bus: number, numaNode: number): PciPlace {
  const address = `0000:${hex(bus + 1, 2)}:00.0`;
  return { address, path: [`pci0000:${hex(bus, 2)}`, `0000:${hex(bus, 2)}:01.0`, address], numaNode };
}

export function machineOf(scenario: Scenario, number: number): Machine {
  const own = scenario.faults.filter((each) => 'node' in each && each.node === number);
  const fault: Machine['fault'] = (kind, rail) =>
    own.find(
      (each): each is Extract<Fault, { kind: typeof kind }> =>
        each.kind === kind && (!('rail' in each) || each.rail === rail),
    );
  const roce = scenario.fabric === 'roce';
  const counters = new Map<string, number>();
  const guid = (index: number) => `5151:0000:${hex(number, 4)}:${hex(index, 4)}`;

  const gpus = range(RAILS)
    .filter((rail) => !fault('missing-gpu', rail))
    .map((rail) => ({
      ...behindSwitch(rail >> 1, 2 + (rail % 2)),
      rail,
      uuid: `GPU-51510000-0000-4000-8000-${hex(number, 8)}${hex(rail, 4)}`,
      serial: `SIM${String(number).padStart(6, '0')}${rail}`,
    }));
  const fabric = FABRIC_DEVICES.map((device, rail) => ({
    ...behindSwitch(rail >> 1, rail % 2),
    device,
    guid: guid(rail),
    rail,
    up: !fault('port-down', rail),
    roce,
  })).filter(({ rail }) => !fault('missing-port', rail));
  const storage = STORAGE_DEVICES.map((device, index) => ({
    ...onRootComplex(0x28 + 0x60 * index, index),
    device,
    guid: guid(RAILS + index),
    rail: null,
    up: true,
    roce,
  }));
  const nvswitches = range(4).map((index) => onRootComplex(0xe0 + 2 * index, 1));
  return {
    number,
    name: nodeName(number),
    address: `198.18.${1 + (number >> 8)}.${number & 255}`,
    leaf: leafIndex(scenario, number),
    lldp: scenario.lldp ?? false,
    gpus,
    ports: [...fabric, ...storage],
    nvswitches,
    count(rail, counter, rise = 0) {
      const total = (counters.get(`${rail} ${counter}`) ?? 0) + rise;
      if (rise > 0) counters.set(`${rail} ${counter}`, total);
      return total;
    },
    fault,
  };
}
