import { type Clock, every } from '../../shared/clock.ts';
import { messageOf } from '../../shared/errors.ts';
import type { Log } from '../../shared/log.ts';
import { DAY_MS, HOUR_MS } from '../../shared/units.ts';
import { PLANS } from '../../shared/verdict.ts';
import type { Schedule, ServerConfig } from '../config.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { expiryMsOf } from '../engine/verdict/status.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Store } from '../store/store.ts';
import { BUSY_CODES } from './conclude.ts';
import { LEAST_BATCH } from './rolling.ts';
import type { RunService } from './service.ts';

const LOOK_EVERY_MS = 30_000;
/** For a node that its test left as due as before. Giving way to a job is no reason to wait long. */
const RETRY_MS = { gaveWay: HOUR_MS / 6, unsettled: 6 * HOUR_MS };

interface Context {
  store: Store;
  fleet: Fleet;
  runs: RunService;
  config: ServerConfig;
  clock: Clock;
  log: Log;
}

/** A span may pass midnight. */
export function isWithin(spans: readonly string[], at: Date): boolean {
  const minute = at.getHours() * 60 + at.getMinutes();
  return spans.some((span) => {
    const [from = 0, to = 0] = [...span.matchAll(/(\d+):(\d+)/g)].map(
      ([, hours, minutes]) => Number(hours) * 60 + Number(minutes),
    );
    return from < to ? from <= minute && minute < to : minute >= from || minute < to;
  });
}

/** Tests idle nodes whose evidence is old, one small run at a time. It drains none, and a job ends a test as it ends any. */
export function startSchedule(schedule: Schedule, { store, fleet, runs, config, clock, log }: Context): () => void {
  const retryAtMs = new Map<string, number>();
  // One that a restart resumed.
  let current = store.runs.unfinished().find(({ spec }) => spec.scheduled)?.run.id;

  /** Of the oldest evidence that this plan would renew. A node without a pass that holds has none. */
  function ageMsOf(node: string): number {
    const record = fleet.recordOf(node);
    if (!fleet.verdictOf(node).accepted) return Infinity;
    const renewsAll = PLANS.indexOf(schedule.plan) >= PLANS.indexOf(record.profile.plan);
    const oldestMs = expiryMsOf(CATALOGUE, record) - record.profile.validForDays * DAY_MS;
    return clock.nowMs() - (renewsAll ? oldestMs : (record.testedAtMs ?? 0));
  }

  /** Its drivers and links may still be coming up. */
  const isBooting = (node: string) =>
    store.journal
      .between(node, clock.nowMs() - config.live.bootGraceSeconds * 1000, Infinity)
      .some(({ kind }) => kind === 'boot');

  function nextBatch(): string[] {
    const idle = fleet
      .names()
      .filter((node) => runs.isFree(node) && fleet.verdictOf(node).status !== 'fail')
      .map((node) => ({
        node,
        profile: fleet.recordOf(node).profile.name,
        isNew: ['untested', 'expired'].includes(fleet.verdictOf(node).status),
        ageMs: ageMsOf(node),
      }));
    const isDue = ({ node, ageMs }: (typeof idle)[number]) =>
      ageMs >= schedule.maxAgeDays * DAY_MS && clock.monotonicMs() >= (retryAtMs.get(node) ?? 0);
    if (!idle.some(isDue)) return [];
    fleet.journal.save();
    const queue = idle
      .filter(({ node }) => !isBooting(node))
      .sort((a, b) => Number(b.isNew) - Number(a.isNew) || Number(b.ageMs > a.ageMs) - Number(b.ageMs < a.ageMs));
    const least = Math.min(LEAST_BATCH, fleet.names().length);
    for (const profile of new Set(queue.filter(isDue).map((each) => each.profile))) {
      // A node that has never been tested has no profile yet, and any may be its like.
      const alike = queue.filter((each) => !profile || each.profile === profile);
      const due = alike.filter(isDue).slice(0, schedule.maxNodes);
      const partners = alike.filter((each) => !isDue(each) && each.ageMs < Infinity);
      const batch = [...due, ...partners.slice(0, schedule.maxNodes - due.length)];
      if (batch.length >= least) return batch.map(({ node }) => node);
    }
    return [];
  }

  function look(): void {
    const last = current === undefined ? null : runs.get(current);
    if (last?.state === 'running') return;
    current = undefined;
    for (const { name, accepted, findings } of last?.nodes ?? []) {
      const gaveWay = fleet.verdictOf(name).accepted || findings.some(({ code }) => BUSY_CODES.includes(code));
      if (accepted) retryAtMs.delete(name);
      else retryAtMs.set(name, clock.monotonicMs() + (gaveWay ? RETRY_MS.gaveWay : RETRY_MS.unsettled));
    }
    const nodes = schedule.hours && !isWithin(schedule.hours, new Date(clock.nowMs())) ? [] : nextBatch();
    if (nodes.length === 0) return;
    const { id, hostlist } = runs.start({ nodes, profile: null, plan: schedule.plan, scheduled: true });
    current = id;
    store.audit.add({
      atMs: clock.nowMs(),
      actor: 'gpugate',
      action: 'schedule.run',
      subject: `/v1/runs/${id}`,
      detail: { nodes: hostlist },
    });
  }

  return every(clock, LOOK_EVERY_MS, () => {
    try {
      look();
    } catch (error) {
      log.error(`no scheduled test was started: ${messageOf(error)}`);
    }
  });
}
