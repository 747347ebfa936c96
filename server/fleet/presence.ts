import type { Clock } from '../../shared/clock.ts';
import type { NodeVerdict } from '../../shared/verdict.ts';
import type { Store } from '../store/store.ts';

/** When each agent was last heard, and whether its node had work then. */
export function createPresence(store: Store, clock: Clock) {
  const heardAtMs = store.operations.sightings();
  let startedAtMs = clock.nowMs();
  const silent = new Set<string>();
  const busy = new Set<string>();
  const ageSecondsOf = (node: string) =>
    Math.max(0, Math.round((clock.nowMs() - (heardAtMs.get(node) ?? startedAtMs)) / 1000));

  return {
    ageSecondsOf,
    isIdle: (node: string): boolean => !silent.has(node) && !busy.has(node),

    silenceOf(node: string): NodeVerdict['silent'] {
      if (!silent.has(node)) return undefined;
      return { since: new Date(heardAtMs.get(node) ?? startedAtMs).toISOString(), ageSeconds: ageSecondsOf(node) };
    },

    heard(node: string, isBusy: boolean): void {
      heardAtMs.set(node, clock.nowMs());
      silent.delete(node);
      if (isBusy) busy.add(node);
      else busy.delete(node);
    },

    redate(move: (atMs: number) => number): void {
      startedAtMs = move(startedAtMs);
      for (const [node, atMs] of heardAtMs) heardAtMs.set(node, move(atMs));
    },

    silentCount: (): number => silent.size,
    forget: (node: string): void => void silent.delete(node),
    lost: (node: string): void => void silent.add(node),
    save: (): void => store.operations.putSightings(heardAtMs),
  };
}
