import { messageOf } from '../../shared/errors.ts';
import type { Log } from '../../shared/log.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { denialOf } from '../fleet/verdicts.ts';
import type { Store } from '../store/store.ts';
import type { Admit } from './leases.ts';

/** Whatever gives the nodes their jobs. */
export interface Scheduler {
  name: string;
  /** As last heard. A node that is not heard from may have work, and so counts as busy. */
  isBusy(node: string): boolean;
  /** Keeps new jobs off the node, and may be asked again. Rejects with a Refusal where trying again cannot help. */
  hold(node: string, run: string): Promise<'idle' | 'busy'>;
  /** Lifts that run's hold and no other. A node with a denial stays out, for that reason. */
  giveBack(node: string, run: string, denial: string | null): Promise<void>;
  /** The command with which an operator gives the node back. */
  giveBackByHand(node: string): string;
  /** Where the agents cannot ask for themselves. */
  admit?: Admit;
  /** Once a holder has no more use for the nodes that it was admitted to. */
  dismiss?(holder: string): void;
}

export type Drains = ReturnType<typeof createDrains>;

/** The nodes that rolling runs have drained. Each is on record from before it is drained until it is back. */
export function createDrains({
  store,
  fleet,
  scheduler,
  log,
}: {
  store: Store;
  fleet: Fleet;
  scheduler: Scheduler;
  log: Log;
}) {
  const runByNode = store.operations.drains();
  const returning = new Map<string, Promise<void>>();
  const reported = new Set<string>();

  async function undrain(node: string, run: string): Promise<void> {
    try {
      await scheduler.giveBack(node, run, denialOf(fleet.verdictOf(node)));
      store.operations.removeDrain(node);
      runByNode.delete(node);
      reported.delete(node);
    } catch (error) {
      if (!reported.has(node))
        log.warn(
          { node, run, byHand: scheduler.giveBackByHand(node) },
          `the node is not back in ${scheduler.name} yet: ${messageOf(error)}`,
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
