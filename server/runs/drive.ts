import type { Clock } from '../../shared/clock.ts';
import type { Log } from '../../shared/log.ts';
import { inSlices } from '../../shared/steps.ts';
import type { Progress, Run } from '../../shared/verdict.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { judging } from '../engine/judge/judge-run.ts';
import { type RunSpec, roundsIn } from '../engine/model/run.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Store } from '../store/store.ts';
import { concluding } from './conclude.ts';
import { driveRun, type Journal } from './runner.ts';
import { saveDigest } from './save-digest.ts';

const RETRY_DELAY_MS = 3000;

export interface DriveContext {
  store: Store;
  fleet: Fleet;
  clock: Clock;
  log: Log;
  signal: AbortSignal;
  isClosing(): boolean;
  onProgress(progress: () => Progress): void;
}

/** Carries a stored run on from where it stands, and stores its end. Null at shutdown. */
export async function driveStored(run: Run, spec: RunSpec, context: DriveContext): Promise<Run | null> {
  const { store, fleet, clock, log, signal, isClosing } = context;
  const journal: Journal = {
    addRound(round) {
      store.evidence.addRound(run.id, round);
      log.info({ run: run.id, round: round.index, stage: round.stage, tasks: round.tasks.length }, 'round started');
      if (round.stage === 'pairs' || round.stage === 'retest') run.pairRounds++;
    },
    // What a shutdown cuts short is left out, so that it runs again.
    addAttempt: (attempt, answers) => isClosing() || store.evidence.addAttempt(run.id, attempt, answers),
  };
  const resume = { attempts: store.evidence.attemptsOf(run.id), round: store.evidence.lastRoundOf(run.id) };
  run.pairRounds = roundsIn(resume.attempts, 'pairs', 'retest');
  const attempts = await driveRun({
    spec,
    lease: { holder: run.id, epoch: store.runs.nextEpoch(run.id) },
    agentOf: fleet.agentOf,
    clock,
    signal,
    journal,
    retryDelayMs: RETRY_DELAY_MS,
    resume,
    onRound: context.onProgress,
  });
  if (isClosing()) return null;
  const judgement = await inSlices(judging(CATALOGUE, spec, attempts));
  const pairRounds = roundsIn(attempts, 'pairs', 'retest');
  const ended = await inSlices(concluding(run, spec, { judgement, pairRounds, cancelled: signal.aborted }, context));
  saveDigest(store, log, run.id, judgement.cohorts ?? []);
  return ended;
}
