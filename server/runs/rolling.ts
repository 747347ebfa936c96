import { type Clock, sleep } from '../../shared/clock.ts';
import { groupBy } from '../../shared/collections.ts';
import { messageOf, required } from '../../shared/errors.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { sum } from '../../shared/stats.ts';
import { withoutName } from '../../shared/text.ts';
import type { Rolling, Run } from '../../shared/verdict.ts';
import type { RunSpec } from '../engine/model/run.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { Refusal } from '../refusal.ts';
import type { Store } from '../store/store.ts';
import { endedRun } from './conclude.ts';
import type { Drains, Scheduler } from './drains.ts';
import type { RunOrder } from './drive.ts';

/** Blame takes two partners. */
export const LEAST_BATCH = 3;
/** How long idle nodes wait for the rest of their batch. */
const PATIENCE_MS = 600_000;
/** Long enough for the scheduler or an agent to restart. */
const GIVE_UP_MS = 300_000;
const FIRST_POLL_MS = 500;
const LONGEST_POLL_MS = 15_000;

export interface RollingContext extends Pick<RunOrder, 'signal' | 'isClosing' | 'onProgress'> {
  store: Store;
  fleet: Fleet;
  clock: Clock;
  scheduler: Scheduler;
  drains: Drains;
  isInOtherRun(node: string): boolean;
  /** Stores a batch's run in one transaction with `withIt`, and starts it. */
  startBatch(nodes: string[], withIt: (id: string) => void): void;
  /** The signal cancels it. */
  endOf(id: string, signal: AbortSignal): Promise<Run>;
}

/** Tests a busy cluster as a row of ordinary runs. All its state is stored, so resuming is calling it again. Null at shutdown. */
export async function driveRolling(run: Run, spec: RunSpec, context: RollingContext): Promise<Run | null> {
  const { store, fleet, clock, scheduler, drains, signal } = context;
  const state = required(run.rolling, 'the state of a rolling run');
  const batches: Run[] = [];
  const tested = new Set<string>();
  const troubleSinceMs = new Map<string, number>();
  const putOff = new Set<string>();
  const profileOf = (node: string) => fleet.recordOf(node).profile.name;
  const isSkipped = (node: string) => state.skipped.some((each) => each.node === node);
  const untested = () => spec.nodes.filter((node) => !tested.has(node) && !isSkipped(node));

  function save(changes: Partial<Rolling>): void {
    store.runs.update({ ...run, rolling: { ...state, ...changes } });
    Object.assign(state, changes);
  }

  async function release(nodes: readonly string[]): Promise<void> {
    const held = state.out.filter((node) => nodes.includes(node));
    await Promise.all(held.map(drains.giveBack));
    save({ out: state.out.filter((node) => !held.includes(node)) });
  }

  async function skip(node: string, reason: string): Promise<void> {
    save({ skipped: [...state.skipped, { node, reason }] });
    await release([node]);
  }

  async function skipIfLasting(node: string, reason: string): Promise<void> {
    const sinceMs = troubleSinceMs.get(node) ?? clock.monotonicMs();
    troubleSinceMs.set(node, sinceMs);
    if (clock.monotonicMs() - sinceMs >= GIVE_UP_MS) await skip(node, reason);
  }

  /** Even batches of one profile, in name order. Nodes already tested may make up a last batch that is too small. */
  async function topUp(withPartners: boolean): Promise<void> {
    for (const node of untested()) {
      if (!fleet.has(node)) await skip(node, 'its agent was removed');
    }
    // Name order keeps a leaf's nodes together, and is left only once long jobs are in the way.
    const lateness = (node: string) => (putOff.has(node) ? 2 : Number(putOff.size > 0 && scheduler.isBusy(node)));
    const queue = untested().sort((a, b) => lateness(a) - lateness(b));
    const [first] = [...state.out.filter((node) => !tested.has(node)), ...queue];
    if (first === undefined) return;
    const left = queue.filter((node) => profileOf(node) === profileOf(first));
    const least = Math.min(LEAST_BATCH, state.maxOut);
    const size = Math.max(least, Math.ceil(left.length / Math.ceil(left.length / state.maxOut)));
    const spare = [...tested].reverse().filter((node) => {
      const isAlike = !profileOf(first) || profileOf(node) === profileOf(first);
      return (
        isAlike &&
        fleet.has(node) &&
        !isSkipped(node) &&
        fleet.verdictOf(node).accepted &&
        !fleet.decisions.quarantineOf(node)
      );
    });
    const partners = spare.sort((a, b) => Number(scheduler.isBusy(a)) - Number(scheduler.isBusy(b)));

    for (const node of withPartners && left.length < least ? [...left, ...partners] : left) {
      if (state.out.length >= size) break;
      if (state.out.includes(node) || context.isInOtherRun(node)) continue;
      if (fleet.decisions.maintenanceOf(node)) await skip(node, 'it is in maintenance');
      else if (fleet.presence.silenceOf(node)) await skip(node, 'its agent is silent');
      else if (drains.has(node)) await skipIfLasting(node, 'an earlier drain could not be lifted');
      else {
        troubleSinceMs.delete(node);
        drains.note(node, run.id);
        save({ out: [...state.out, node] });
      }
    }
  }

  async function isIdle(node: string): Promise<boolean> {
    try {
      const state = await scheduler.hold(node, run.id);
      troubleSinceMs.delete(node);
      return state === 'idle';
    } catch (error) {
      await (error instanceof Refusal ? skip : skipIfLasting)(node, messageOf(error));
      return false;
    }
  }

  /** Gives busy nodes back, to be taken last, where others could be tested in their place. */
  async function swapOut(busy: string[]): Promise<void> {
    const others = untested().filter(
      (node) =>
        !state.out.includes(node) &&
        !putOff.has(node) &&
        !scheduler.isBusy(node) &&
        profileOf(node) === profileOf(busy[0] ?? ''),
    );
    const leaving = busy.slice(0, others.length);
    for (const node of leaving) putOff.add(node);
    if (leaving.length > 0) await release(leaving);
  }

  /** Waits for jobs to end. No nodes means that there is nothing more to do. */
  async function gather(): Promise<string[]> {
    let startedAtMs = clock.monotonicMs();
    let isReady = false;
    for (let pollMs = FIRST_POLL_MS; !signal.aborted; pollMs = Math.min(pollMs * 2, LONGEST_POLL_MS)) {
      // Partners are taken last, so that they never idle through another node's job.
      const withPartners = isReady;
      await topUp(withPartners);
      if (untested().length === 0) break;
      const asked = state.out;
      const answers = await Promise.all(asked.map(isIdle));
      const idle = asked.filter((_, index) => answers[index]);
      const isLate = clock.monotonicMs() - startedAtMs >= PATIENCE_MS;
      const isEnough = idle.length >= LEAST_BATCH && isLate;
      isReady = (idle.length === asked.length || isEnough) && idle.some((node) => !tested.has(node));
      if (isReady && (withPartners || idle.length >= LEAST_BATCH)) return idle;
      if (isReady) continue;
      if (isLate) await swapOut(state.out.filter((node) => !idle.includes(node)));
      if (state.out.length === asked.length) await sleep(clock, pollMs, signal);
      else startedAtMs = clock.monotonicMs();
    }
    return [];
  }

  let stage = 'draining';
  context.onProgress(() => {
    const [tasksDone, tasksTotal] = [spec.nodes.length - untested().length, spec.nodes.length];
    return { stage, round: batches.length, tasksDone, tasksTotal, shareDone: tasksDone / tasksTotal };
  });

  while (batches.at(-1)?.state !== 'cancelled') {
    const id = state.batches[batches.length];
    if (id === undefined) {
      stage = 'draining';
      const nodes = await gather();
      if (nodes.length === 0 || signal.aborted) break;
      context.startBatch(nodes, (started) => save({ batches: [...state.batches, started] }));
      continue;
    }
    stage = 'testing';
    const batch = await context.endOf(id, signal);
    if (context.isClosing()) return null;
    const nodes = batch.nodes.map(({ name }) => name);
    batches.push(batch);
    for (const node of nodes) tested.add(node);
    if (id === state.batches.at(-1)) await release(nodes);
  }
  if (context.isClosing()) return null;
  await release(state.out);

  const frozen = new Map(batches.flatMap(({ nodes }) => nodes.map((node) => [node.name, node])));
  const skipped = groupBy(
    state.skipped.filter(({ node }) => !tested.has(node)),
    ({ node, reason }) => withoutName(reason, node),
  );
  const found = {
    nodes: spec.nodes.map((node) => frozen.get(node) ?? fleet.verdictOf(node)),
    fabric: batches.flatMap(({ fabric }) => fabric),
    pairRounds: sum(batches.map(({ pairRounds }) => pairRounds)),
    cancelled: signal.aborted || batches.at(-1)?.state === 'cancelled',
    causes: [...skipped].map(([why, group]) => `${compressHostlist(group.map(({ node }) => node))} not tested: ${why}`),
  };
  const result = endedRun(run, found, clock.nowMs());
  store.runs.update(result);
  fleet.events.emit('run-ended', result, spec);
  return result;
}
