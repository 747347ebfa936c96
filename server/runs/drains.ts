import { messageOf } from '../../shared/errors.ts';
import type { Log } from '../../shared/log.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { denialOf } from '../fleet/verdicts.ts';
import type { Store } from '../store/store.ts';

export type Drains = ReturnType<typeof createDrains>;

/** The nodes that rolling runs have drained. Each is on record from before it is drained until it is back. */
export function createDrains({ store, fleet, log }: { store: Store; fleet: Fleet; log: Log }) {
  const runByNode = store.operations.drains();
  const returning = new Map<string, Promise<void>>();
  const reported = new Set<string>();

  async function undrain(node: string, run: string): Promise<void> {
    try {
      await fleet.agentOf(node).undrain({ run, denial: denialOf(fleet.verdictOf(node)) ?? '' });
      store.operations.removeDrain(node);
      runByNode.delete(node);
      reported.delete(node);
    } catch (error) {
      if (!reported.has(node))
        log.warn(
          { node, run, byHand: `scontrol update NodeName=${node} State=UNDRAIN` },
          `the node is not back in Slurm yet: ${messageOf(error)}`,
        );
      reported.add(node);
    }
  }

  /** Never rejects. A node that cannot be given back stays on record, to be tried again. */
  function giveBack(node: string): Promise<void> {
    const run = runByNode.get(node);
    if (run === undefined) return Promise.resolve();
    const work = returning.get(node) ?? undrain(node, run).finally(() => returning.delete(node));
    returning.set(node, work);
    return work;
  }

  return {
    giveBack,
    nodes: (): string[] => [...runByNode.keys()],
    has: (node: string): boolean => runByNode.has(node),
    note(node: string, run: string): void {
      store.operations.addDrain(node, run);
      runByNode.set(node, run);
    },
  };
}
