import { CATALOGUE } from '../engine/catalogue.ts';
import type { Rail } from '../engine/model/layout.ts';
import {
  applyPortErrors,
  FLAPS_THAT_FAIL,
  flappingRailsIn,
  type PortHistory,
  withReading,
} from '../engine/verdict/port-errors.ts';
import type { NodeRecord } from '../engine/verdict/record.ts';
import { neighboursOf, type ProbeContext, probeNeighbours } from './probe.ts';

/** With the node itself, as many ports as it takes anywhere to suspect a switch. */
const NEIGHBOURS_FOR_SWITCH = 2;

export interface PortWatchContext extends ProbeContext {
  /** Of every node that is being watched. */
  portHistories: Map<string, PortHistory>;
  record(node: string, record: NodeRecord): void;
}

/** Follows one node's port counters from reading to reading. */
export function createPortWatch(node: string, context: PortWatchContext) {
  const { fleet, clock, portHistories } = context;
  let sharedRails: number[] = [];
  let awaitsNeighbours = false;
  portHistories.delete(node);

  /** A switch drops all its links as often, so a neighbour counts if it is at most one drop behind. */
  async function railsSharedWithNeighbours(rails: number[]): Promise<number[]> {
    const answers = await probeNeighbours(node, ['rdma'], context);
    // One that is only slow to answer has not shown that it is free of the drops.
    const isAwaited = (name: string) => !answers.has(name) && !fleet.presence.silenceOf(name);
    awaitsNeighbours = neighboursOf(node, fleet).some(isAwaited);
    const theirs = neighboursOf(node, fleet).flatMap((name) => {
      const history = portHistories.get(name);
      if (!history) return [];
      if (isAwaited(name)) return rails;
      const now = answers.get(name)?.rdma?.value?.ports ?? [];
      const ports = history.ports.map((port) => ({ ...port, ...now.find((each) => each.name === port.name) }));
      return flappingRailsIn(withReading(history, ports, clock.nowMs()), FLAPS_THAT_FAIL - 1);
    });
    return rails.filter((rail) => theirs.filter((each) => each === rail).length >= NEIGHBOURS_FOR_SWITCH);
  }

  /** Also without a new reading, since a warning lapses. */
  function judge(): void {
    const history = portHistories.get(node);
    if (history)
      context.record(node, applyPortErrors(CATALOGUE, fleet.recordOf(node), history, sharedRails, clock.nowMs()));
  }

  return {
    judge,
    awaitsNeighbours: () => awaitsNeighbours && sharedRails.length > 0,

    /** `afresh` where what was counted since the last reading is not the port's fault, or has been judged by a run. */
    async read(rails: readonly Rail[], afresh: boolean): Promise<void> {
      const ports = rails.flatMap(({ rail, port }) =>
        port ? { rail, name: port.name, guid: port.guid, counters: port.counters } : [],
      );
      const atMs = clock.nowMs();
      const history = withReading(afresh ? null : (portHistories.get(node) ?? null), ports, atMs);
      for (const { port, counter, count } of history.rises.filter((rise) => rise.atMs === atMs))
        fleet.journal.note(
          node,
          counter === 'link_downed' ? 'link' : 'counter',
          `${port.name} counted ${count} ${counter}`,
        );
      const flapping = flappingRailsIn(history, FLAPS_THAT_FAIL);
      // Its neighbours' drops may leave the hour a moment before its own do.
      const fresh = flapping.filter(
        (rail) =>
          awaitsNeighbours ||
          !sharedRails.includes(rail) ||
          history.rises.some((rise) => rise.atMs === atMs && rise.counter === 'link_downed'),
      );
      const shared = fresh.length > 0 ? await railsSharedWithNeighbours(fresh) : [];
      sharedRails = flapping.filter((rail) => !fresh.includes(rail) || shared.includes(rail));
      portHistories.set(node, history);
      judge();
    },
  };
}
