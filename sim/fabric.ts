import { groupsOf, unique } from '../shared/collections.ts';
import type { Machine, SimPort } from './machine.ts';
import type { RailModel } from './rail-model.ts';
import { createRailModel } from './rail-model.ts';
import { RAILS, type Scenario } from './scenario.ts';

const PORT_GBps = 46;
const NVLINK_GBps = 215;
const SOCKET_GBps = 1.1;
const NO_GPUDIRECT_FACTOR = 0.55;
const BAD_CABLE_FACTOR = 0.6;
const AT_SCALE_FACTOR = 0.4;

export interface SimRank {
  machine: Machine;
  /** The ports that its NCCL opened. None means TCP. */
  ports: SimPort[];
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
  | { kind: 'broken'; culprit: Machine }
  | { kind: 'finish'; busbwGBps: number; wrongData: boolean; nodes: number };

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
        for (const member of members) member.tell(fate);
      });
    },
  };
}

function fateOf(model: RailModel, round: number, ranks: SimRank[]): Fate {
  const nodes = groupsOf(ranks, ({ machine }) => machine).map(([first]) => first);
  const machines = nodes.map(({ machine }) => machine);
  const first = Math.min(...machines.map(({ number }) => number));
  const jitter = (rail: number) => model.jitter(round, first, rail);
  const nvlinkFactor = Math.min(...machines.map((machine) => machine.fault('slow-nvlink')?.factor ?? 1));
  if (nodes.length === 1)
    return { kind: 'finish', busbwGBps: NVLINK_GBps * nvlinkFactor * jitter(RAILS), wrongData: false, nodes: 1 };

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

  const atScale = machines.find((machine) => nodes.length >= (machine.fault('at-scale')?.minNodes ?? Infinity));
  const symptom = atScale?.fault('at-scale')?.symptom;
  if (atScale && symptom !== 'slow')
    return symptom === 'hang' ? { kind: 'hang' } : { kind: 'broken', culprit: atScale };

  const numbers = machines.map(({ number }) => number).sort((a, b) => a - b);
  function ownFactor(machine: Machine, rail: number): number {
    if (machine.fault('bad-cable', rail)) return machine.count(rail, 'symbol_error', 25) && BAD_CABLE_FACTOR;
    return machine.fault('slow-gpudirect', rail)?.factor ?? (machine.fault('no-gpudirect') ? NO_GPUDIRECT_FACTOR : 1);
  }
  const railFactor = (rail: number) =>
    Math.min(
      model.factor(round, numbers, rail),
      atScale ? AT_SCALE_FACTOR : 1,
      ...machines.map((machine) => ownFactor(machine, rail)),
    );
  // Each rail carries an equal share, so the slowest sets the pace.
  const rails = unique(nodes.flatMap(({ ports }) => ports.flatMap(({ rail }) => rail ?? [])));
  const busbwGBps =
    rails.length === 0
      ? SOCKET_GBps
      : rails.length * PORT_GBps * Math.min(...rails.map(railFactor)) * jitter(Math.min(...rails));
  return {
    kind: 'finish',
    busbwGBps,
    wrongData: machines.some((machine) => machine.fault('wrong-data')),
    nodes: nodes.length,
  };
}
