import { randomBytes } from 'node:crypto';
import type { Clock } from '../../shared/clock.ts';
import { messageOf } from '../../shared/errors.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { MAX_TUNED_NODES, type Tuning } from '../../shared/tuning.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { Refusal } from '../refusal.ts';
import type { RunService } from '../runs/service.ts';
import type { Store } from '../store/store.ts';
import { tune } from './tune.ts';

const ENDED_KEPT = 50;

export type Tunings = ReturnType<typeof createTunings>;

/** A tuning is no evidence of anything, so it lives only in memory. */
export function createTunings({
  store,
  fleet,
  runs,
  clock,
}: {
  store: Store;
  fleet: Fleet;
  runs: RunService;
  clock: Clock;
}) {
  const all = new Map<string, { tuning: Tuning; controller: AbortController; ended: Promise<unknown> }>();

  function entryOf(id: string) {
    const entry = all.get(id);
    if (!entry) throw new Refusal(404, `there is no tuning ${id}; a restart of the server forgets them`);
    return entry;
  }

  async function cancel(id: string): Promise<Tuning> {
    const { tuning, controller, ended } = entryOf(id);
    controller.abort();
    await ended;
    return tuning;
  }

  return {
    get: (id: string): Tuning => entryOf(id).tuning,
    cancel,
    close: () => Promise.all([...all.keys()].map(cancel)),

    start(nodes: string[], budgetSeconds: number): Tuning {
      if (nodes.length > MAX_TUNED_NODES) throw new Refusal(422, `tune at most ${MAX_TUNED_NODES} nodes at a time`);
      runs.assertAvailable(nodes);
      const others = nodes.filter((node) => !fleet.gateVerdictOf(node).accepted);
      if (others.length > 0)
        throw new Refusal(
          422,
          `only accepted nodes are tuned, since a fault would hide any gain: first run ${compressHostlist(others)}`,
        );

      const id = `tuning-${randomBytes(4).toString('hex')}`;
      const spec = runs.specFor({ nodes, profile: null, plan: 'standard' }, 'probes');
      const { simulated } = store;
      const tuning: Tuning = {
        id,
        state: 'running',
        simulated,
        hostlist: compressHostlist(nodes),
        recommended: {},
        tried: [],
        worth: [],
        notes: [],
      };
      const controller = new AbortController();
      const { signal } = controller;
      const { agentOf, release } = runs.reserve(id, nodes);
      const onProgress = (progress: Tuning['progress']) => void Object.assign(tuning, { progress });
      const ended = tune({ id, spec, budgetSeconds, agentOf, clock, signal, onProgress })
        .then(
          (tuned) => ({ ...tuned, state: 'completed' }),
          (error: unknown) => (signal.aborted ? { state: 'cancelled' } : { state: 'failed', error: messageOf(error) }),
        )
        .then((ending) => {
          release();
          Object.assign(tuning, ending, { progress: undefined });
        });
      for (const [old] of [...all].filter(([, each]) => each.tuning.state !== 'running').slice(0, -ENDED_KEPT))
        all.delete(old);
      all.set(id, { tuning, controller, ended });
      return tuning;
    },
  };
}
