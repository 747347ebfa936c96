import { every } from '../../../shared/clock.ts';
import { HOUR_MS } from '../../../shared/units.ts';
import { EMPTY_RECORD } from '../../engine/verdict/record.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import {
  type ClusterNode,
  clusterNodeSchema,
  FAILED_TAINT,
  HELD,
  hasHealth,
  hasTaints,
  healthOf,
  NODES_PATH,
  ourTaintsOn,
  taintOf,
  writeHealth,
  writeTaints,
} from './marks.ts';
import { startMirror } from './mirror.ts';
import { type Link, startQueue } from './persist.ts';

/** A hold ends within two of these, unless it is renewed. */
const HOLD_PERIOD_MS = HOUR_MS / 2;

export type ClusterNodes = ReturnType<typeof startNodes>;

/** Keeps each Node's marks as its verdict has them, whichever of the two changes. `held` are those of rolling runs. */
export function startNodes(fleet: Fleet, held: Set<string>, link: Link) {
  const { api, clock, signal } = link;
  const isKnown = (name: string) => fleet.has(name) || fleet.recordOf(name) !== EMPTY_RECORD;
  const isTainted = ({ taints }: ClusterNode) => taints.some(({ key }) => key === FAILED_TAINT);
  const healthFor = (name: string) => (isKnown(name) ? healthOf(fleet.gateVerdictOf(name)) : null);

  function taintsFor(node: ClusterNode) {
    // A node without an agent may have no GPUs. It gets no taint, but may have been registered with one.
    const isDenied = fleet.gateVerdictOf(node.name).gate === 'deny' && (isKnown(node.name) || isTainted(node));
    const untilMs = (Math.floor(clock.nowMs() / HOLD_PERIOD_MS) + 2) * HOLD_PERIOD_MS;
    return [
      ...(isDenied ? [taintOf(FAILED_TAINT)] : []),
      ...(held.has(node.name) ? [taintOf(HELD, String(untilMs / 1000))] : []),
    ];
  }

  // Apart, so that a taint never waits behind a whole fleet's labels.
  const fixTaints = startQueue('writing a taint', link, (name) => writeTaints(api, name, taintsFor));
  const fixHealth = startQueue('writing a condition', link, async (name) => {
    const [node, wanted] = [mirror.items.get(name), healthFor(name)];
    if (node && !hasHealth(node, wanted)) await writeHealth(api, node, wanted, clock.nowMs());
  });

  function compare(name: string): void {
    const node = mirror.items.get(name);
    if (!node) return;
    const taints = taintsFor(node);
    // Lifting comes first, so that the cap holds while it moves from one node to another.
    if (!hasTaints(node, taints)) fixTaints(name, taints.length < ourTaintsOn(node).length);
    if (!hasHealth(node, healthFor(name))) fixHealth(name);
  }

  const mirror = startMirror<ClusterNode>(
    { path: NODES_PATH, schema: clusterNodeSchema, keyOf: ({ name }) => name, onChange: ({ name }) => compare(name) },
    link,
  );
  fleet.events.on('verdict', compare).on('agent', compare);
  const stopRenewing = every(clock, HOLD_PERIOD_MS / 6, () => held.forEach(compare));
  signal.addEventListener('abort', () => {
    stopRenewing();
    fleet.events.off('verdict', compare).off('agent', compare);
  });

  return { get: (name: string) => mirror.items.get(name), isCurrent: mirror.isCurrent, compare };
}
