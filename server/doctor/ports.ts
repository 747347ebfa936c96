import { groupBy } from '../../shared/collections.ts';
import type { DoctorProblem } from '../../shared/doctor.ts';
import { required } from '../../shared/errors.ts';
import { problem } from './problems.ts';

export interface PortTrial {
  from: string;
  to: string;
  /** Null if it connected. */
  failure: string | null;
}

/** Each node dials the next two in a ring: the fewest that tell a closed node from its neighbour. */
export function portPairsOf<T>(nodes: readonly T[]): [from: T, to: T][] {
  const steps = [1, 2].filter((step) => step < nodes.length);
  return nodes.flatMap((from, index) =>
    steps.map((step): [T, T] => [from, required(nodes[(index + step) % nodes.length], 'a node')]),
  );
}

export function portProblemsOf(trials: readonly PortTrial[]): DoctorProblem[] {
  const describe = ({ from, to, failure }: PortTrial) => `from ${from} to ${to}: ${failure}`;
  const allFailed = (among: readonly PortTrial[], end: 'from' | 'to') =>
    [...groupBy(among, (trial) => trial[end])].filter(([, own]) => own.every(({ failure }) => failure));

  const reached = new Set(trials.flatMap(({ to, failure }) => (failure ? [] : to)));
  const mute = new Map(allFailed(trials, 'from').filter(([, own]) => own.some(({ to }) => reached.has(to))));
  const rest = trials.filter(({ from }) => !mute.has(from));
  const closed = new Map(allFailed(rest, 'to'));
  return [
    ...[...mute].map(([node, own]) =>
      problem.fail(
        node,
        'ports.outbound',
        'it cannot connect to nodes that others reach',
        own.map(describe).join('; '),
      ),
    ),
    ...[...closed].map(([node, own]) =>
      problem.fail(
        node,
        'ports.inbound',
        "other nodes cannot connect to a benchmark's port on it",
        own.map(describe).join('; '),
      ),
    ),
    ...rest
      .filter(({ to, failure }) => failure && !closed.has(to))
      .map((trial) => problem.fail(null, 'ports.between', `no connection ${describe(trial)}`)),
  ];
}
