import { createHash, randomBytes } from 'node:crypto';
import type { Clock } from '../../shared/clock.ts';
import { messageOf } from '../../shared/errors.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import type { Log } from '../../shared/log.ts';
import type { Progress, Run } from '../../shared/verdict.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { type Attempt, type RunSpec, roundsIn, type Topology, testedNodesOf } from '../judge/evidence.ts';
import { type Judgement, judgeRun } from '../judge/judge-run.ts';
import { applyJudgement } from '../judge/record.ts';
import { reasonsAgainst } from '../judge/run-reasons.ts';
import { Refusal } from '../refusal.ts';
import type { Store } from '../store/store.ts';
import type { FleetRunRequest } from './request.ts';
import { specOf } from './request.ts';
import { driveRun, type Journal } from './runner.ts';

const RETRY_DELAY_MS = 3000;

interface ActiveRun {
  run: Run;
  spec: RunSpec;
  controller: AbortController;
  progress?: () => Progress;
  ended?: Promise<void>;
}

export interface RunServiceOptions {
  store: Store;
  fleet: Fleet;
  clock: Clock;
  log: Log;
  topology: Topology;
}

export type RunService = ReturnType<typeof createRunService>;

/** Starts, resumes, cancels and finishes the server's runs. */
export function createRunService({ store, fleet, clock, log, topology }: RunServiceOptions) {
  const active = new Map<string, ActiveRun>();
  let closing = false;

  function get(id: string): Run {
    const entry = active.get(id);
    const run = entry ? { ...entry.run, progress: entry.progress?.() } : store.runs.get(id);
    if (!run) throw new Refusal(404, `there is no run ${id}`);
    return run;
  }

  function launch(run: Run, spec: RunSpec): void {
    const entry: ActiveRun = { run, spec, controller: new AbortController() };
    active.set(run.id, entry);
    entry.ended = drive(entry)
      .catch((error: unknown) => abandon(entry, error))
      .finally(() => active.delete(run.id));
  }

  async function drive(entry: ActiveRun): Promise<void> {
    const { run, spec, controller } = entry;
    const journal: Journal = {
      addRound(round) {
        store.evidence.addRound(run.id, round);
        log.info({ run: run.id, round: round.index, stage: round.stage, tasks: round.tasks.length }, 'round started');
        if (round.stage === 'pairs' || round.stage === 'retest') run.pairRounds++;
      },
      // What a shutdown cuts short is left out, so that it runs again.
      addAttempt: (attempt, answers) => closing || store.evidence.addAttempt(run.id, attempt, answers),
    };
    const resume = { attempts: store.evidence.attemptsOf(run.id), round: store.evidence.lastRoundOf(run.id) };
    run.pairRounds = roundsIn(resume.attempts, 'pairs', 'retest');
    const attempts = await driveRun({
      spec,
      lease: { holder: run.id, epoch: store.runs.nextEpoch(run.id) },
      agentOf: fleet.agentOf,
      clock,
      signal: controller.signal,
      journal,
      retryDelayMs: RETRY_DELAY_MS,
      resume,
      onRound(progress) {
        entry.progress = progress;
      },
    });
    if (!closing) finish(entry, judgeRun(spec, attempts), attempts, controller.signal.aborted);
  }

  function finish(
    { run, spec }: ActiveRun,
    judgement: Judgement,
    attempts: Attempt[],
    cancelled: boolean,
    cause?: string,
  ): void {
    const end = { run: run.id, atMs: clock.nowMs(), cancelled };
    const records = new Map(
      judgement.nodes.map((judged) => [judged.node, applyJudgement(fleet.recordOf(judged.node), judged, end)]),
    );
    const nodes = testedNodesOf(spec).map((name) => fleet.verdictOf(name, records.get(name)));
    const fabric = judgement.fabric.filter(() => !cancelled).map((finding) => ({ ...finding, run: run.id }));
    const reasons = [...(cause ? [cause] : []), ...reasonsAgainst(nodes, fabric, cancelled)];
    const result: Run = {
      ...run,
      state: cancelled ? 'cancelled' : 'done',
      accepted: reasons.length === 0,
      reasons,
      pairRounds: roundsIn(attempts, 'pairs', 'retest'),
      nodes,
      fabric,
      endedAt: new Date(end.atMs).toISOString(),
    };
    store.transaction(() => {
      store.runs.finish(result);
      for (const [name, record] of records) store.records.put(name, record);
    });
    for (const [name, record] of records) fleet.setRecord(name, record);
    log.info({ run: run.id, state: result.state, accepted: result.accepted }, 'run ended');
  }

  /** Our own failure ends the run and changes no verdict. */
  function abandon(entry: ActiveRun, error: unknown): void {
    log.error({ run: entry.run.id, err: error }, 'run abandoned');
    try {
      finish(entry, { nodes: [], fabric: [] }, [], true, `internal error: ${messageOf(error)}`);
    } catch (storeError) {
      log.error({ run: entry.run.id, err: storeError }, 'the run could not be closed; it resumes at the next start');
    }
  }

  function assertAvailable(nodes: readonly string[]): void {
    fleet.assertJoined(nodes);
    const wanted = new Set(nodes);
    for (const { run, spec } of active.values()) {
      const taken = spec.nodes.filter((node) => wanted.has(node));
      if (taken.length > 0) throw new Refusal(409, `run ${run.id} is using ${compressHostlist(taken)}`);
    }
  }

  function specFor(request: FleetRunRequest): RunSpec {
    const taken = new Set([...active.values()].flatMap(({ spec }) => spec.nodes));
    return specOf(request, { fleet, store, topology, isFree: (node) => !taken.has(node) });
  }

  return {
    get,
    specFor,
    assertAvailable,

    start(request: FleetRunRequest, idempotencyKey?: string): Run {
      const requestHash = createHash('sha256').update(JSON.stringify(request)).digest('hex');
      const earlier = idempotencyKey === undefined ? null : store.runs.byIdempotencyKey(idempotencyKey);
      if (earlier?.requestHash === requestHash) return get(earlier.id);
      if (earlier) throw new Refusal(422, `that Idempotency-Key was used for a different request, run ${earlier.id}`);
      assertAvailable(request.nodes);

      const spec = specFor(request);
      const startedAt = new Date(clock.nowMs()).toISOString();
      const run: Run = {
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
      };
      store.runs.add(run, spec, { idempotencyKey: idempotencyKey ?? null, requestHash });
      launch(run, spec);
      return get(run.id);
    },

    /** Resolves once the workers are gone. A run that has ended stays as it is. */
    async cancel(id: string): Promise<Run> {
      active.get(id)?.controller.abort();
      await active.get(id)?.ended;
      return get(id);
    },

    activeCount: (): number => active.size,

    resumeAll(): void {
      for (const { run, spec } of store.runs.unfinished()) launch(run, spec);
    },

    /** Frees the nodes, and leaves the runs to be resumed. */
    async close(): Promise<void> {
      closing = true;
      for (const { controller } of active.values()) controller.abort();
      await Promise.all([...active.values()].map(({ ended }) => ended));
    },
  };
}
