import { groupBy, unique } from '../shared/collections.ts';
import type { Machine, SimPort } from './machine.ts';
import { normal, uniform } from './noise.ts';
import { leafIndex, RAILS, type Scenario } from './scenario.ts';

const PORT_GBps = 46;
const NVLINK_GBps = 215;
const SOCKET_GBps = 1.1;
const NO_GPUDIRECT_FACTOR = 0.55;
const DIP_FACTOR = 0.7;

export interface SimRank {
  machine: Machine;
  /** The ports that its NCCL opened. None means TCP. */
  ports: SimPort[];
}

export type Fate =
  { kind: 'hang' } | { kind: 'refused' } | { kind: 'finish'; busbwGBps: number; wrongData: boolean; nodes: number };

export type SimFabric = ReturnType<typeof createSimFabric>;

/** Where simulated ranks meet, as real ones do, by NCCL's unique id. */
export function createSimFabric(scenario: Scenario) {
  const waiting = new Map<string, { rank: SimRank; tell(fate: Fate): void }[]>();
  let lastId = 0;

  return {
    /** How fast each iperf3 or perftest server is, as a share of its usual rate, by port from 1. */
    listeners: [] as number[],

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
          scenario,
          round,
          members.map((member) => member.rank),
        );
        for (const member of members) member.tell(fate);
      });
    },
  };
}

function fateOf(scenario: Scenario, round: number, ranks: SimRank[]): Fate {
  const nodes = [...groupBy(ranks, ({ machine }) => machine).values()].flatMap((own) => own.slice(0, 1));
  const machines = nodes.map(({ machine }) => machine);
  const first = Math.min(...machines.map(({ number }) => number));
  const jitter = (rail: number) => Math.max(0.05, 1 + scenario.noise * normal(scenario.seed, round, first, rail));
  const nvlinkFactor = Math.min(...machines.map((machine) => machine.fault('slow-nvlink')?.factor ?? 1));
  if (nodes.length === 1)
    return { kind: 'finish', busbwGBps: NVLINK_GBps * nvlinkFactor * jitter(RAILS), wrongData: false, nodes: 1 };

  const onSocket = nodes.filter(({ ports }) => ports.length === 0).length;
  if (onSocket > 0 && onSocket < nodes.length) return { kind: 'refused' };
  if (machines.some((machine) => machine.fault('hang'))) return { kind: 'hang' };

  const leaves = unique(machines.map(({ number }) => leafIndex(scenario, number)));
  const railFactor = (rail: number) => {
    const uplinks = scenario.faults.flatMap((fault) =>
      fault.kind === 'slow-uplink' && fault.rail === rail && leaves.length > 1 && leaves.includes(fault.leaf)
        ? [fault.factor]
        : [],
    );
    const ports = machines.map(
      (machine) => machine.fault('slow-nic', rail)?.factor ?? (machine.fault('no-gpudirect') ? NO_GPUDIRECT_FACTOR : 1),
    );
    const dip = uniform(scenario.seed, round, first, rail) < scenario.dipRate ? DIP_FACTOR : 1;
    return Math.min(...uplinks, ...ports) * dip;
  };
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
