import { createHash, randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { type Clock, every, sleep, untilAborted } from '../../shared/clock.ts';
import { cachedBy } from '../../shared/collections.ts';
import { messageOf } from '../../shared/errors.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import type { Log } from '../../shared/log.ts';
import { runOptionsSchema } from '../../shared/run-options.ts';
import type { Progress, Run } from '../../shared/verdict.ts';
import type { Scope } from '../engine/model/run.ts';
import { type RunSpec, testedNodesOf } from '../engine/model/run.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { Refusal } from '../refusal.ts';
import { isStorageFailure, type Store } from '../store/store.ts';
import { createConclusion } from './conclude.ts';
import { createDrains, type Scheduler } from './drains.ts';
import type { Driver, RunNews, RunOrder } from './drive.ts';
import { type Admit, admitting } from './leases.ts';
import { discardedBy, type FleetRunRequest, specOf } from './request.ts';
import { driveRolling } from './rolling.ts';
import { ThreadLost } from './threads.ts';

const STORE_RETRY_MS = 5000;
/** With no new round between them, which shows that the run itself is the cause. */
const MAX_THREADS_LOST = 3;
const GIVE_BACK_EVERY_MS = 30_000;
/** Long enough, too, for agents to say that they are busy after a restart. */
const FREE_POLL_MS = 2000;

interface ActiveRun {
  run: Run;
  spec: RunSpec;
  controller: AbortController;
  progress?: () => Progress;
  /** Why the run waits for the database. */
  storeError?: unknown;
  threadsLost: number;
  isWaiting: boolean;
  ended?: Promise<void>;
}

export interface RunServiceOptions {
  store: Store;
  fleet: Fleet;
  scheduler: Scheduler;
  driver: Driver;
  clock: Clock;
  log: Log;
}

export type StartRequest = FleetRunRequest & { rolling?: { maxOut: number } };

export type RunService = ReturnType<typeof createRunService>;

/** A rolling run may take days, so it keeps other runs only from the nodes that it has out; one that waits, from none. */
const claimsOf = ({ run, spec, isWaiting }: ActiveRun): string[] => (isWaiting ? [] : (run.rolling?.out ?? spec.nodes));

const setOf = cachedBy((nodes: string[]) => new Set(nodes));

/** Starts, resumes, cancels and finishes the server's runs. */
export function createRunService(options: RunServiceOptions) {
  const { store, fleet, scheduler, clock, log } = options;
  const active = new Map<string, ActiveRun>();
  /** Nodes lent to something that is no run, by its name. */
  const reserved = new Map<string, string>();
  const drains = createDrains(options);
  const closing = new AbortController();
  let stopGivingBack = () => {};
  setMaxListeners(0, closing.signal);

  const claimed = (by = (_: ActiveRun) => true) => new Set([...active.values()].filter(by).flatMap(claimsOf));
  const isTesting = (node: string) =>
    reserved.has(node) || [...active.values()].some((entry) => setOf(claimsOf(entry)).has(node));

  function get(id: string): Run {
    const entry = active.get(id);
    const run = entry ? { ...entry.run, progress: entry.progress?.() } : store.runs.get(id);
    if (!run) throw new Refusal(404, `there is no run ${id}`);
    if (!entry?.storeError) return run;
    return { ...run, reasons: [...run.reasons, `it waits for the database: ${messageOf(entry.storeError)}`] };
  }

  function launch(run: Run, spec: RunSpec): void {
    const entry: ActiveRun = {
      run,
      spec,
      controller: new AbortController(),
      threadsLost: 0,
      isWaiting: spec.whenFree === true,
    };
    active.set(run.id, entry);
    setMaxListeners(0, entry.controller.signal);
    entry.ended = persevere(entry)
      .catch((error: unknown) => abandon(entry, error))
      .finally(() => active.delete(run.id));
  }

  /** A partner that has gone silent is not waited for: the run goes on without it. */
  async function untilFree(entry: ActiveRun): Promise<void> {
    const { spec, controller } = entry;
    const borrowed = new Set(spec.borrowed);
    const isTaken = (node: string) =>
      isTesting(node) || (scheduler.isBusy(node) && !(borrowed.has(node) && fleet.presence.silenceOf(node)));
    const tasksTotal = spec.nodes.length;
    for (let tasksDone = 0; tasksDone < tasksTotal; tasksDone = spec.nodes.filter((node) => !isTaken(node)).length) {
      entry.progress = () => ({ stage: 'waiting', round: 0, tasksDone, tasksTotal, shareDone: tasksDone / tasksTotal });
      await sleep(clock, FREE_POLL_MS, controller.signal);
      if (controller.signal.aborted) return;
    }
    entry.isWaiting = false;
  }

  /** A full disk only pauses a run, with its leases released. After that or a lost thread, it goes on from what was stored. */
  async function persevere(entry: ActiveRun): Promise<void> {
    if (entry.isWaiting) await untilFree(entry);
    while (!closing.signal.aborted) {
      try {
        const ended = await drive(entry);
        if (ended) log.info({ run: ended.id, state: ended.state, accepted: ended.accepted }, 'run ended');
        return;
      } catch (error) {
        if (error instanceof ThreadLost && ++entry.threadsLost < MAX_THREADS_LOST) {
          log.error({ run: entry.run.id }, `${error.message}; the run goes on`);
          continue;
        }
        if (!isStorageFailure(error)) throw error;
        if (!entry.storeError) log.error({ run: entry.run.id }, `the run waits for the database: ${messageOf(error)}`);
        entry.storeError = error;
      }
      await sleep(clock, STORE_RETRY_MS, closing.signal);
    }
  }

  async function driveToEnd(entry: ActiveRun, order: Omit<RunOrder, 'tell'>): Promise<Run | null> {
    const { run, spec } = entry;
    const conclusion = createConclusion(run, spec, options);
    async function tell(news: RunNews): Promise<void> {
      if (news.kind === 'judged') conclusion.apply(news.nodes, news.cancelled);
      else if (news.kind === 'pair-rounds') run.pairRounds = news.count;
      else if (news.kind === 'no-digest') log.error({ run: run.id }, `the digest was not saved: ${news.cause}`);
      else {
        entry.threadsLost = 0;
        log.info({ run: run.id, round: news.round, stage: news.stage, tasks: news.tasks }, 'round started');
      }
    }
    // A cancel does not wait for the scheduler.
    const { admit: ask } = scheduler;
    const admit: Admit | undefined =
      ask && ((node, lease) => untilAborted(ask(node, lease), order.signal, () => 'cancelled'));
    const ending = await options.driver({ ...order, tell, admit }).finally(() => scheduler.dismiss?.(run.id));
    return ending && conclusion.end(ending);
  }

  function drive(entry: ActiveRun): Promise<Run | null> {
    const { run, spec, controller } = entry;
    const order = {
      id: run.id,
      spec,
      signal: controller.signal,
      isClosing: () => closing.signal.aborted,
      onProgress: (progress: () => Progress) => void Object.assign(entry, { progress, storeError: undefined }),
    };
    if (!run.rolling) return driveToEnd(entry, order);
    return driveRolling(run, spec, {
      ...options,
      ...order,
      drains,
      isInOtherRun: (node) => reserved.has(node) || claimed((other) => other !== entry).has(node),
      startBatch(nodes, withIt) {
        const batchSpec = specFor({ ...runOptionsSchema.parse(spec), nodes, plan: spec.plan, profile: spec.profile });
        const batch = { ...newRun(batchSpec), batchOf: run.id };
        store.transaction(() => {
          store.runs.add(batch, batchSpec, { idempotencyKey: null, requestHash: '' });
          withIt(batch.id);
        });
        launch(batch, batchSpec);
      },
      async endOf(id, signal) {
        const cancel = () => active.get(id)?.controller.abort();
        if (signal.aborted) cancel();
        signal.addEventListener('abort', cancel);
        await active.get(id)?.ended;
        signal.removeEventListener('abort', cancel);
        return get(id);
      },
    });
  }

  /** Our own failure ends the run and changes no verdict. */
  function abandon({ run, spec }: ActiveRun, error: unknown): void {
    log.error({ run: run.id, err: error }, 'run abandoned');
    const ending = { fabric: [], pairRounds: run.pairRounds, cancelled: true };
    try {
      createConclusion(run, spec, options).end(ending, [`internal error: ${messageOf(error)}`]);
    } catch (storeError) {
      log.error({ run: run.id, err: storeError }, 'the run could not be closed; it resumes at the next start');
    }
  }

  function assertAvailable(nodes: readonly string[], forRolling = false): void {
    fleet.assertJoined(nodes);
    const lent = nodes.find((node) => reserved.has(node));
    if (lent) throw new Refusal(409, `${reserved.get(lent)} is using ${lent}`);
    const wanted = new Set(nodes);
    for (const entry of active.values()) {
      const taken = (forRolling ? entry.spec.nodes : claimsOf(entry)).filter((node) => wanted.has(node));
      if (taken.length > 0) throw new Refusal(409, `run ${entry.run.id} is using ${compressHostlist(taken)}`);
    }
  }

  const isFree = (node: string) =>
    !isTesting(node) &&
    !scheduler.isBusy(node) &&
    !fleet.decisions.maintenanceOf(node) &&
    !fleet.decisions.quarantineOf(node);

  function specFor(request: FleetRunRequest, scope?: Scope): RunSpec {
    return specOf(request, { fleet, store, isFree, nowMs: clock.nowMs() }, scope);
  }

  function newRun(spec: RunSpec): Run {
    const startedAt = new Date(clock.nowMs()).toISOString();
    const discards = discardedBy(spec, fleet);
    return {
      id: `${startedAt.slice(0, 10).replaceAll('-', '')}-${randomBytes(4).toString('hex')}`,
      state: 'running',
      accepted: false,
      reasons: ['the run has not ended'],
      simulated: store.simulated,
      pairRounds: 0,
      nodes: [],
      fabric: [],
      plan: spec.plan,
      hostlist: compressHostlist(testedNodesOf(spec)),
      startedAt,
      ...(discards && { discards }),
    };
  }

  function giveBackStrays(): void {
    const out = claimed(({ run }) => run.rolling !== undefined);
    for (const node of drains.nodes()) if (!out.has(node) && fleet.has(node)) drains.giveBack(node);
  }

  return {
    get,
    specFor,
    assertAvailable,
    isTesting,
    isFree,
    activeCount: (): number => active.size,

    /** Keeps runs off the nodes until they are released. */
    reserve(name: string, nodes: readonly string[]) {
      for (const node of nodes) reserved.set(node, name);
      return {
        agentOf: admitting(fleet.agentOf, scheduler.admit),
        release(): void {
          for (const node of nodes) reserved.delete(node);
          scheduler.dismiss?.(name);
        },
      };
    },

    start(whole: StartRequest, idempotencyKey?: string): Run {
      const requestHash = createHash('sha256').update(JSON.stringify(whole)).digest('hex');
      const earlier = idempotencyKey === undefined ? null : store.runs.byIdempotencyKey(idempotencyKey);
      if (earlier?.requestHash === requestHash) return get(earlier.id);
      if (earlier) throw new Refusal(422, `that Idempotency-Key was used for a different request, run ${earlier.id}`);
      const { rolling, ...request } = whole;
      if (rolling && request.retest) throw new Refusal(422, 'a retest borrows partners, so it cannot be a rolling run');
      if (rolling && request.engine === 'nccl-tests')
        throw new Refusal(422, 'a rolling run drains its nodes, where srun starts nothing; use the worker engine');
      if (!request.partners) assertAvailable(request.nodes, rolling !== undefined);

      const spec = specFor(request);
      const run = { ...newRun(spec), ...(rolling && { rolling: { ...rolling, batches: [], out: [], skipped: [] } }) };
      store.runs.add(run, spec, { idempotencyKey: idempotencyKey ?? null, requestHash });
      launch(run, spec);
      return get(run.id);
    },

    /** Resolves once the workers are gone. A run that has ended stays as it is. */
    async cancel(id: string): Promise<Run> {
      const entry = active.get(id);
      entry?.controller.abort();
      if (entry?.storeError) throw entry.storeError;
      await entry?.ended;
      return get(id);
    },

    resumeAll(): void {
      // A rolling run looks for its batch among the active ones.
      const batchesFirst = store.runs
        .unfinished()
        .sort((a, b) => Number('rolling' in a.run) - Number('rolling' in b.run));
      for (const { run, spec } of batchesFirst) launch(run, spec);
      giveBackStrays();
      stopGivingBack = every(clock, GIVE_BACK_EVERY_MS, giveBackStrays);
    },

    /** Frees the nodes of their benchmarks, and leaves the runs to be resumed. */
    async close(): Promise<void> {
      closing.abort();
      stopGivingBack();
      for (const { controller } of active.values()) controller.abort();
      await Promise.all([...active.values()].map(({ ended }) => ended));
    },
  };
}
