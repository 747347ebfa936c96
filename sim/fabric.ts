import { groupsOf, unique } from '../shared/collections.ts';
import { required } from '../shared/errors.ts';
import { gbpsToGBps } from '../shared/units.ts';
import type { Machine, SimGpu, SimPort } from './machine.ts';
import { capacityGbpsAt } from './machine.ts';
import { RACK_GBps } from './models.ts';
import type { RailModel } from './rail-model.ts';
import { createRailModel } from './rail-model.ts';
import type { Scenario } from './scenario.ts';
import { createSimStorage } from './storage.ts';

/** Of a link's rate. */
const NCCL_SHARE = 0.92;
/** Of a port's, for a GPU that has to go through the CPUs. */
const DETOUR_FACTOR = 0.6;
const SOCKET_GBps = 1.1;
const NO_GPUDIRECT_FACTOR = 0.55;
const BAD_CABLE_FACTOR = 0.6;
const AT_SCALE_FACTOR = 0.4;
/** In place of a rail, for the noise of NVLink. */
const WITHIN_NODE = 8;

export interface SimRank {
  machine: Machine;
  /** The ports that its NCCL opened. None means TCP. */
  ports: SimPort[];
  gpu: SimGpu | undefined;
  /** Whether it may use NVLink to other trays. */
  mayUseRack: boolean;
  /** To each partner, over all its channels. */
  queuePairs: number;
  /** Whether its GPU crashes, or its link drops for a moment, in this collective. */
  mishap?: 'crash' | 'flap';
  /** In training, its own share of a step. */
  computeMs?: number;
  env: Record<string, string>;
}

export interface SimListener {
  machine: Machine;
  rail: number;
  /** How many like it were started together, and so share its port. */
  batch: { count: number };
  close(): void;
}

export type Fate =
  | { kind: 'hang' }
  | { kind: 'refused' }
  | { kind: 'cut' }
  | { kind: 'broken'; culprit: Machine; gpu?: SimGpu }
  | {
      kind: 'finish';
      busbwGBps: number;
      wrongData: boolean;
      route: 'node' | 'rack' | 'network';
      slowestComputeMs?: number;
    };

export type SimFabric = ReturnType<typeof createSimFabric>;

/** Where simulated ranks meet, as real ones do, by NCCL's unique id. */
export function createSimFabric(scenario: Scenario) {
  const waiting = new Map<string, { rank: SimRank; tell(fate: Fate): void }[]>();
  const model = createRailModel(scenario);
  let lastId = 0;
  let lastPort = 0;

  return {
    scenario,
    model,
    storage: createSimStorage(scenario, model),
    listeners: { byPort: new Map<number, SimListener>(), freePort: () => (lastPort++ % 65_535) + 1 },
    /** Whoever runs the agents sets this, to cut one off. */
    loseAgent: (_node: string): void => {},

    uniqueId(): Buffer {
      const id = Buffer.alloc(128);
      id.writeUInt32BE(++lastId);
      return id;
    },

    /** Resolves once every rank has come. */
    join(uniqueId: string, rankCount: number, round: number, rank: SimRank): Promise<Fate> {
      return new Promise((tell) => {
        const members = waiting.get(uniqueId) ?? [];
        members.push({ rank, tell });
        waiting.set(uniqueId, members);
        if (members.length < rankCount) return;
        waiting.delete(uniqueId);
        const fate = fateOf(
          model,
          round,
          members.map((member) => member.rank),
        );
        const told = fate.kind === 'finish' && {
          ...fate,
          busbwGBps: fate.busbwGBps * settingsFactor(scenario, rank.env),
          slowestComputeMs: members.reduce((most, member) => Math.max(most, member.rank.computeMs ?? 0), 0),
        };
        for (const member of members) member.tell(told || fate);
      });
    },
  };
}

/** What NCCL's variables do to every collective. */
export const settingsFactor = ({ faults }: Scenario, env: Record<string, string>): number =>
  faults.reduce(
    (factor, fault) =>
      fault.kind === 'nccl-setting' && env[fault.name] === fault.value ? factor * fault.factor : factor,
    1,
  );

/** GPUDirect needs a PCIe switch that both are under, but for a tray, whose CPU is as good as one. */
export const isDirect = ({ machine, gpu, ports }: SimRank): boolean =>
  machine.rack !== null || ports.some(({ path }) => path[0] === gpu?.path[0]);

export const hasNvls = ({ model, fault }: Machine): boolean => model.gpu.nvls && !fault('no-nvls');

function fateOf(model: RailModel, round: number, ranks: SimRank[]): Fate {
  const nodes = groupsOf(ranks, ({ machine }) => machine).map(([first]) => first);
  const machines = nodes.map(({ machine }) => machine);
  const first = Math.min(...machines.map(({ number }) => number));
  const jitter = (rail: number) => model.jitter(round, first, rail);
  const nvlinkFactor = Math.min(...machines.map((machine) => machine.fault('slow-nvlink')?.factor ?? 1));
  const { gpu } = required(machines[0], 'a rank').model;
  const wrongData = machines.some((machine) => machine.fault('wrong-data'));
  const onNvlink = (GBps: number) =>
    (machines.every(hasNvls) ? GBps : Math.min(GBps, gpu.ringGBps)) * nvlinkFactor * jitter(WITHIN_NODE);
  const crashed = ranks.find(({ mishap }) => mishap === 'crash');
  if (crashed) return { kind: 'broken', culprit: crashed.machine, gpu: crashed.gpu };
  if (nodes.length > 1 && ranks.some(({ mishap }) => mishap === 'flap')) return { kind: 'cut' };
  if (nodes.length === 1) return { kind: 'finish', busbwGBps: onNvlink(gpu.nodeGBps), wrongData: false, route: 'node' };
  if (
    nodes.every(
      ({ machine, mayUseRack }) => mayUseRack && machine.rack && machine.rack.index === machines[0]?.rack?.index,
    )
  ) {
    const slowest = Math.min(...machines.map((machine) => machine.fault('slow-tray')?.factor ?? 1));
    if (machines.some((machine) => machine.fault('hang') ?? machine.fault('no-imex'))) return { kind: 'hang' };
    return { kind: 'finish', busbwGBps: onNvlink(RACK_GBps) * slowest, wrongData, route: 'rack' };
  }

  const onSocket = nodes.filter(({ ports }) => ports.length === 0).length;
  if (onSocket > 0 && onSocket < nodes.length) return { kind: 'refused' };
  for (const { machine, ports } of nodes) {
    const dropping = ports.find(
      ({ rail }) => nodes.length >= (machine.fault('dropping-port', rail ?? -1)?.minNodes ?? Infinity),
    );
    if (!dropping) continue;
    dropping.up = false;
    machine.count(dropping.rail ?? -1, 'link_downed', 1);
    return { kind: 'cut' };
  }
  if (machines.some((machine) => machine.fault('hang'))) return { kind: 'hang' };

  const atScale = machines.flatMap((machine) => {
    const fault = machine.fault('at-scale');
    return fault && nodes.length >= fault.minNodes ? { machine, ...fault } : [];
  });
  const breaking = atScale.find(({ symptom }) => symptom !== 'slow');
  if (breaking) return breaking.symptom === 'hang' ? { kind: 'hang' } : { kind: 'broken', culprit: breaking.machine };
  const scaleFactor = Math.min(1, ...atScale.map(({ factor = AT_SCALE_FACTOR }) => factor));

  const numbers = machines.map(({ number }) => number).sort((a, b) => a - b);
  function ownFactor(machine: Machine, rail: number): number {
    if (machine.fault('bad-cable', rail)) return machine.count(rail, 'symbol_error', 25) && BAD_CABLE_FACTOR;
    return machine.fault('slow-gpudirect', rail)?.factor ?? (machine.fault('no-gpudirect') ? NO_GPUDIRECT_FACTOR : 1);
  }
  const railFactor = (rail: number) =>
    Math.min(model.factor(round, numbers, rail), ...machines.map((machine) => ownFactor(machine, rail)));
  // Each rail carries an equal share, so the slowest sets the pace.
  const rails = unique(nodes.flatMap(({ ports }) => ports.flatMap(({ rail }) => rail ?? [])));
  if (rails.length === 0) return { kind: 'finish', busbwGBps: SOCKET_GBps, wrongData, route: 'network' };
  const linkGbps = Math.min(
    ...nodes.flatMap(({ ports, queuePairs }) => ports.map((port) => capacityGbpsAt(port, queuePairs))),
  );
  const pathFactor = Math.min(
    ...ranks.map(
      (rank) =>
        (rank.machine.fault('slow-gpu-path', rank.gpu?.rail)?.factor ?? 1) *
        (ranks.length > nodes.length || isDirect(rank) ? 1 : DETOUR_FACTOR),
    ),
  );
  const portsGBps = rails.length * NCCL_SHARE * gbpsToGBps(linkGbps) * Math.min(pathFactor, ...rails.map(railFactor));
  // A ring passes through every GPU of a node, so it is no faster than what joins them.
  const mostGBps = ranks.length > nodes.length ? gpu.ringGBps * nvlinkFactor : Infinity;
  const busbwGBps = Math.min(portsGBps, mostGBps) * scaleFactor * jitter(Math.min(...rails));
  return { kind: 'finish', busbwGBps, wrongData, route: 'network' };
}
