import { range } from '../shared/collections.ts';
import type { MachineModel } from './models.ts';
import { MAX_RAILS, TRAYS_A_RACK } from './models.ts';
import { type Fault, leafIndex, modelOf, nodeName, type Scenario } from './scenario.ts';

/** As on a DGX, where the names of the fabric's ports do not sort in PCI order, and storage ports lie between them. */
const OTHER_DEVICES = [1, 7, 2, 8];
const FABRIC_DEVICES = range(MAX_RAILS + OTHER_DEVICES.length).filter((index) => !OTHER_DEVICES.includes(index));

export interface PciPlace {
  address: string;
  /** From the root complex down to the device. */
  path: string[];
  numaNode: number;
}

export interface SimGpu extends PciPlace {
  /** Its place on the board, which faults give as `rail`. */
  rail: number;
  uuid: string;
  serial: string;
}

export interface SimPort extends PciPlace {
  device: string;
  guid: string;
  /** Null for a storage port, or a virtual function. */
  rail: number | null;
  up: boolean;
  link: MachineModel['link'];
  /** For a bond, that of one member. */
  rateGbps: number;
  members: { name: string; up: boolean; isIdle: boolean }[];
  /** For a virtual function: the port that it is a slice of. */
  physical?: PciPlace;
}

export interface Machine {
  model: MachineModel;
  /** In an NVLink rack: which, the node's place in it, and how many trays it has. */
  rack: { index: number; tray: number; trays: number } | null;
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

/** A switch's GPUs and ports are all equally far apart, so that they tie. */
function behindSwitch(switchIndex: number, switchCount: number, slot: number): PciPlace {
  const bus = 0x10 + (0xc0 / Math.max(4, switchCount)) * switchIndex;
  const at = (offset: number, device = 0) => `0000:${hex(bus + offset, 2)}:${hex(device, 2)}.0`;
  const address = at(3 + slot);
  return {
    address,
    path: [`pci0000:${hex(bus, 2)}`, at(0, 1), at(1), at(2, slot), address],
    numaNode: Number(switchIndex >= switchCount / 2),
  };
}

/** Where a model's GPUs and fabric ports lie. */
function placesIn({ gpus, rails, gpusPerSwitch }: MachineModel) {
  const switches = gpus / gpusPerSwitch;
  const portsPerSwitch = rails / switches;
  const onCpu = (firstBus: number, count: number) => (index: number) =>
    onRootComplex(firstBus + (0xc0 / count) * index, Number(index >= count / 2));
  const onSwitch = (each: number, firstSlot: number) => (index: number) =>
    behindSwitch(Math.floor(index / each), switches, firstSlot + (index % each));
  return gpusPerSwitch === 0
    ? { gpu: onCpu(0x10, gpus), port: onCpu(0x14, rails) }
    : { gpu: onSwitch(gpusPerSwitch, portsPerSwitch), port: onSwitch(portsPerSwitch, 0) };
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
  const model = modelOf(scenario);
  const link = model.bondMembers || model.link === 'efa' ? model.link : (scenario.fabric ?? model.link);
  const places = placesIn(model);
  const counters = new Map<string, number>();
  const guid = (index: number) => `5151:0000:${hex(number, 4)}:${hex(index, 4)}`;

  const inRack = model.switches === 'rack';
  const gpus = range(model.gpus)
    .filter((rail) => !fault('missing-gpu', rail))
    .map((rail) => ({
      ...places.gpu(rail),
      rail,
      uuid: `GPU-51510000-0000-4000-8000-${hex(number, 8)}${hex(rail, 4)}`,
      // A tray's GPUs share a serial in twos.
      serial: `SIM${String(number).padStart(6, '0')}${inRack ? rail >> 1 : rail}`,
    }));
  const fabric = range(model.rails)
    .filter((rail) => !fault('missing-port', rail))
    .map((rail): SimPort => {
      const place = places.port(rail);
      const bus = Number.parseInt(place.address.slice(5, 7), 16);
      const members = range(model.bondMembers ?? 0).map((index) => ({
        name: `ens${rail}f${index}np${index}`,
        up: !(index === 1 && fault('dead-bond-member', rail)),
        isIdle: index === 1 && fault('idle-bond-member', rail) !== undefined,
      }));
      const device =
        link === 'efa' ? `rdmap${bus}s0` : members.length > 0 ? `mlx5_bond_${rail}` : `mlx5_${FABRIC_DEVICES[rail]}`;
      const rateGbps = model.railGbps / (model.bondMembers ?? 1);
      return { ...place, device, guid: guid(rail), rail, up: !fault('port-down', rail), link, rateGbps, members };
    });
  const spare = { rail: null, up: true, link, members: [] };
  const others = model.otherPortsGbps.map((rateGbps, index) => ({
    ...onRootComplex(
      index < 2 ? (model.gpusPerSwitch === 2 ? 0x28 : 0x24) + 0x60 * index : 0xd0 + 2 * index,
      index % 2,
    ),
    ...spare,
    device: `mlx5_${OTHER_DEVICES[index]}`,
    guid: guid(model.rails + index),
    rateGbps,
  }));
  const virtual = fabric.flatMap((physical, index) =>
    range(model.virtualFunctions ?? 0).map((slice) => {
      const address = physical.address.replace(/0$/, String(slice + 1));
      const id = 100 + 8 * index + slice;
      return {
        ...physical,
        ...spare,
        address,
        path: physical.path.with(-1, address),
        device: `mlx5_${id}`,
        guid: guid(id),
        physical,
      };
    }),
  );
  const nvswitches = range(model.switches === 'on-bus' ? 4 : 0).map((index) => onRootComplex(0xe0 + 2 * index, 1));
  const rack = Math.floor((number - 1) / TRAYS_A_RACK);
  const trays = Math.min(TRAYS_A_RACK, scenario.nodes - rack * TRAYS_A_RACK);
  return {
    model,
    rack: inRack ? { index: rack, tray: (number - 1) % TRAYS_A_RACK, trays } : null,
    number,
    name: nodeName(number),
    address: `198.18.${1 + (number >> 8)}.${number & 255}`,
    leaf: leafIndex(scenario, number),
    lldp: scenario.lldp ?? false,
    gpus,
    ports: [...fabric, ...others, ...virtual],
    nvswitches,
    count(rail, counter, rise = 0) {
      const total = (counters.get(`${rail} ${counter}`) ?? 0) + rise;
      if (rise > 0) counters.set(`${rail} ${counter}`, total);
      return total;
    },
    fault,
  };
}

export const carriersOf = ({ members }: SimPort) => members.filter(({ up, isIdle }) => up && !isIdle);

/** What a link carries with this many queue pairs, each of which sends on one member of a bond. */
export const capacityGbpsAt = (port: SimPort, queuePairs: number): number =>
  port.rateGbps * Math.min(queuePairs, carriersOf(port).length || 1);

export function countSent(machine: Machine, port: SimPort, bytes: number): void {
  const rail = port.rail ?? -1;
  const carriers = carriersOf(port);
  machine.count(
    rail,
    port.link === 'efa' ? 'tx_bytes' : 'port_xmit_data',
    Math.round(port.link === 'efa' ? bytes : bytes / 4),
  );
  for (const { name } of carriers)
    machine.count(rail, `${name} tx_packets_phy`, Math.round(bytes / 4096 / carriers.length));
}
