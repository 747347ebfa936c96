import { setImmediate as nextTurn } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { Agent } from '../../shared/agent-api.ts';
import { type Clock, sleep } from '../../shared/clock.ts';
import type { Lease } from '../../shared/gen/gpugate/v1/agent.ts';
import { sum } from '../../shared/stats.ts';
import type { Progress } from '../../shared/verdict.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { type Attempt, isBenchAttempt, type Round, type RunSpec } from '../engine/model/run.ts';
import { next } from '../engine/plan/next.ts';
import { type Answer, execute } from './execute.ts';
import { createRunLeases } from './leases.ts';

/** A round of thousands reads answers between its calls, or the first would time out before the last were sent. */
const TASKS_A_TURN = 16;

export interface Journal {
  /** Called before the round is sent. */
  addRound(round: Round): void;
  /** May give it back in a form that takes less memory. */
  addAttempt(attempt: Attempt, answers: readonly Answer[]): Attempt | undefined;
}

export interface RunnerOptions {
  spec: RunSpec;
  lease: Lease;
  agentOf(node: string): Agent;
  clock: Clock;
  signal: AbortSignal;
  journal?: Journal;
  /** The pause after a round in which an agent was unreachable or busy, so that a restart does not use up its tries. */
  retryDelayMs?: number;
  /** What a former server had stored. Of its last round, the tasks without an attempt run again. */
  resume?: { attempts: Attempt[]; round: Round | null };
  /** Given a way to read the progress, each time that a round starts. */
  onRound?(progress: () => Progress): void;
}

/** The one pipeline behind `run` and `check`: asks for the next round, and carries it out, until the end or a cancel. */
export async function driveRun({
  spec,
  lease,
  agentOf,
  clock,
  signal,
  journal,
  retryDelayMs = 0,
  resume,
  onRound,
}: RunnerOptions): Promise<Attempt[]> {
  const attempts = [...(resume?.attempts ?? [])];
  const leases = createRunLeases(lease, agentOf, clock, resume?.round ? spec.nodes : [], spec.nodes.length);
  const starting = pLimit(TASKS_A_TURN);
  // A signal keeps its listeners in a list, which is too slow for a task each.
  const underWay = new Set<AbortController>();
  const abortTasks = () => {
    for (const controller of underWay) controller.abort();
  };
  signal.addEventListener('abort', abortTasks);

  async function runRound({ index: round, stage, tasks }: Round): Promise<void> {
    const done = new Set(attempts.filter((attempt) => attempt.round === round).map(({ index }) => index));
    const shares = new Map<number, number>();
    onRound?.(() => {
      const shareDone = (done.size + sum([...shares.values()])) / tasks.length;
      return { stage, round, tasksDone: done.size, tasksTotal: tasks.length, shareDone };
    });

    const settled = await Promise.allSettled(
      tasks.map(async (task, index) => {
        if (done.has(index)) return;
        await starting(nextTurn);
        const startedAtMs = clock.nowMs();
        const onProgress = (share: number) => shares.set(index, share);
        const controller = new AbortController();
        if (signal.aborted) controller.abort();
        underWay.add(controller);
        const peerId = `${round}.${index}`;
        const answers = await execute(task, { agentOf, leases, round, peerId, signal: controller.signal, onProgress });
        underWay.delete(controller);
        const results = answers.map(({ envelopes: _, ...result }) => result);
        const attempt = { round, index, stage, task, startedAtMs, endedAtMs: clock.nowMs(), results };
        const kept = journal?.addAttempt(attempt, answers) ?? attempt;
        // Its readings are taken now, while its facts are at hand.
        if (isBenchAttempt(kept)) CATALOGUE.kindOf(kept.task).measure(kept);
        attempts.push(kept);
        shares.delete(index);
        done.add(index);
      }),
    );
    for (const each of settled) if (each.status === 'rejected') throw each.reason;
    // The order in which tasks happened to end must not change what comes next.
    attempts.sort((a, b) => a.round - b.round || a.index - b.index);
  }

  try {
    if (resume?.round && !signal.aborted) await runRound(resume.round);
    while (!signal.aborted) {
      const round = next(CATALOGUE, spec, attempts);
      if (!round) break;
      const last = attempts.filter((attempt) => attempt.round === round.index - 1).flatMap(({ results }) => results);
      if (
        retryDelayMs > 0 &&
        last.some(({ interruption }) => interruption?.reason === 'unreachable' || interruption?.reason === 'busy')
      ) {
        await sleep(clock, retryDelayMs, signal);
        if (signal.aborted) break;
      }
      journal?.addRound(round);
      await runRound(round);
    }
    return attempts;
  } finally {
    signal.removeEventListener('abort', abortTasks);
    await leases.releaseAll();
  }
}
