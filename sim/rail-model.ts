import { groupBy, unique } from '../shared/collections.ts';
import { MAX_RAILS } from './models.ts';
import { normal, uniform } from './noise.ts';
import type { Fault, Scenario } from './scenario.ts';
import { leafIndex } from './scenario.ts';

const DIP_FACTOR = 0.7;

export type RailModel = ReturnType<typeof createRailModel>;

/** How fast a rail is between some nodes, as a share of a healthy one. */
export function createRailModel(scenario: Scenario) {
  const { seed, noise, dipRate, nodesPerLeaf } = scenario;
  const [deepest, shallowest] = scenario.dipDepth ?? [DIP_FACTOR, DIP_FACTOR];
  const onRails = scenario.faults.filter((fault) => 'rail' in fault);
  const byPort = groupBy(onRails, (fault) => ('node' in fault ? fault.node * MAX_RAILS + fault.rail : -1));
  const everywhere = Math.min(
    1,
    ...scenario.faults.flatMap((fault) => (fault.kind === 'slow-fleet' ? fault.factor : [])),
  );
  const ratio = scenario.faults.find((fault) => fault.kind === 'oversubscribed')?.ratio;
  const flows = new Map<string, number>();

  function faultFactor(fault: Fault, round: number, numbers: readonly number[], leaves: readonly number[]): number {
    switch (fault.kind) {
      case 'slow-nic':
      case 'slow-adapter':
        return fault.factor;
      case 'intermittent-nic':
        return uniform(seed, round, fault.node, fault.rail, 3) < fault.rate ? fault.factor : 1;
      case 'bad-path':
        // A ring only joins neighbours.
        return Math.abs(numbers.indexOf(fault.other) - numbers.indexOf(fault.node)) === 1 &&
          numbers.includes(fault.other)
          ? fault.factor
          : 1;
      case 'slow-uplink':
        return leaves.length > 1 && leaves.includes(fault.leaf) ? fault.factor : 1;
      case 'slow-leaf':
        return leaves.includes(fault.leaf) ? fault.factor : 1;
      default:
        return 1;
    }
  }

  /** A leaf's uplinks carry only some of its nodes at full rate. Each pair after those gets less, as when flows collide. */
  function shareOfUplinks(round: number, leaves: readonly number[], rail: number): number {
    if (!ratio || leaves.length < 2) return 1;
    return Math.min(
      ...leaves.map((leaf) => {
        const key = `${round} ${leaf} ${rail}`;
        const count = (flows.get(key) ?? 0) + 1;
        flows.set(key, count);
        return count > Math.max(1, nodesPerLeaf / ratio) ? 1 / ratio : 1;
      }),
    );
  }

  function lastingFactor(round: number, numbers: readonly number[], rail: number): number {
    const leaves = unique(numbers.map((number) => leafIndex(scenario, number)));
    let factor = everywhere;
    for (const key of [-1, ...numbers.map((number) => number * MAX_RAILS + rail)])
      for (const fault of byPort.get(key) ?? [])
        if (fault.rail === rail) factor = Math.min(factor, faultFactor(fault, round, numbers, leaves));
    return factor;
  }

  return {
    lastingFactor,
    jitter: (...keys: number[]): number => Math.max(0.05, 1 + noise * normal(seed, ...keys)),
    /** With passing dips and congestion. Ask once for each measurement. */
    factor(round: number, numbers: readonly number[], rail: number): number {
      const leaves = unique(numbers.map((number) => leafIndex(scenario, number)));
      const keys = [seed, round, Math.min(...numbers), rail];
      const dip = uniform(...keys) < dipRate ? deepest + (shallowest - deepest) * uniform(...keys, 4) : 1;
      return Math.min(lastingFactor(round, numbers, rail), shareOfUplinks(round, leaves, rail)) * dip;
    },
  };
}
