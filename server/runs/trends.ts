import { createHash } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Clock } from '../../shared/clock.ts';
import { append } from '../../shared/collections.ts';
import type { Log } from '../../shared/log.ts';
import { median } from '../../shared/stats.ts';
import type { Run } from '../../shared/verdict.ts';
import { applyTrends, sinkingPartsOf, type TrendRow } from '../engine/verdict/trends.ts';
import type { ChangeLog } from '../fleet/changes.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Store } from '../store/store.ts';

const NODES_A_TURN = 16;
/** With fewer, the median may be the sinking one's own. */
const LEAST_PEERS = 3;

/** Adds each finished run's rates to its nodes' trends, and judges those. Returns how to stop. */
export function startTrends({
  store,
  fleet,
  changes,
  clock,
  log,
}: {
  store: Store;
  fleet: Fleet;
  changes: ChangeLog;
  clock: Clock;
  log: Log;
}) {
  const stop = new AbortController();
  const { signal } = stop;
  const { digests } = store.acceptance;

  /** A pair is as slow as its worse end, so a port's best pair is what it can do itself. */
  function bestPairsIn(run: string): Map<string, number> {
    const best = new Map<string, number>();
    for (const { measure, lane, pairs } of digests.pairMapsOf(run))
      for (const { nodes, value } of pairs)
        for (const key of nodes.map((node) => `${node} ${measure} ${lane}`))
          best.set(key, Math.max(best.get(key) ?? 0, value ?? 0));
    return best;
  }

  async function inTurns(nodes: readonly string[], work: (node: string) => void): Promise<void> {
    for (let from = 0; from < nodes.length; from += NODES_A_TURN) {
      if (from > 0) await nextTurn(undefined, { signal });
      store.transaction(() => nodes.slice(from, from + NODES_A_TURN).forEach(work));
    }
  }

  async function add({ id: run, nodes }: Run): Promise<void> {
    const rates = digests
      .section(run, 'measures')
      .filter(({ lowerIsBetter, limits }) => !lowerIsBetter && limits.length > 0);
    const best = bestPairsIn(run);
    const figuresByNode = new Map<string, Omit<TrendRow['figures'][number], 'peers'>[]>();
    const alike = new Map<string, number[]>();
    const kindOf = (node: string, measure: string) => `${fleet.recordOf(node).profile.name} ${measure}`;
    await inTurns(
      nodes.map(({ name }) => name),
      (node) => {
        const { profile, values = {} } = digests.figuresOf(run, node) ?? {};
        for (const { id: measure, title, unit } of rates.filter((each) => each.profile === profile))
          for (const [part, usual] of Object.entries(values[measure] ?? {})) {
            const value = best.get(`${node} ${measure} ${part}`) || usual;
            append(figuresByNode, node, { measure, title, unit, part, value });
            append(alike, `${kindOf(node, measure)} ${part}`, value);
          }
      },
    );
    const peers = new Map(
      [...alike].map(([key, values]) => [key, values.length < LEAST_PEERS ? null : median(values)]),
    );

    await inTurns([...figuresByNode.keys()], (node) => {
      const record = fleet.recordOf(node);
      const build = createHash('sha256')
        .update(JSON.stringify([record.fingerprint, record.profile.name]))
        .digest('hex')
        .slice(0, 16);
      const figures = (figuresByNode.get(node) ?? []).map((each) => ({
        ...each,
        peers: peers.get(`${kindOf(node, each.measure)} ${each.part}`) ?? null,
      }));
      store.trends.add(node, { run, atMs: clock.nowMs(), build, figures });
      const updated = applyTrends(record, store.trends.of(node), clock.nowMs());
      if (updated === record) return;
      store.records.put(node, updated);
      fleet.setRecord(node, updated);
      if (sinkingPartsOf(updated).some((part) => !sinkingPartsOf(record).includes(part))) changes.tellOf(node);
    });
  }

  function onRunEnded(run: Run): void {
    if (run.state === 'done' && !run.rolling)
      add(run).catch(
        (error: unknown) =>
          signal.aborted || log.error({ run: run.id, err: error }, 'its figures are not in the trends'),
      );
  }
  fleet.events.on('run-ended', onRunEnded);
  return () => {
    fleet.events.off('run-ended', onRunEnded);
    stop.abort();
  };
}
