import type { Agent } from '../../shared/agent-api.ts';
import type { Clock } from '../../shared/clock.ts';
import { messageOf } from '../../shared/errors.ts';
import type { Finding } from '../../shared/finding.ts';
import type { Progress } from '../../shared/verdict.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { digestOf } from '../engine/digest/digest.ts';
import { cohortsOf } from '../engine/judge/cohort.ts';
import { judgeFabric, judgeNodes, type NodeJudgement } from '../engine/judge/judge-run.ts';
import { type RunSpec, roundsIn } from '../engine/model/run.ts';
import type { RunStore } from '../store/store.ts';
import { type Admit, admitting } from './leases.ts';
import { driveRun, type Journal } from './runner.ts';

const RETRY_DELAY_MS = 3000;
/** So many that the main thread takes them in without keeping live health waiting. */
const NODES_A_MESSAGE = 32;

/** What a run tells the server as it goes. All of it can cross between threads. */
export type RunNews =
  | { kind: 'round'; round: number; stage: string; tasks: number }
  | { kind: 'pair-rounds'; count: number }
  | { kind: 'judged'; nodes: NodeJudgement[]; cancelled: boolean }
  | { kind: 'no-digest'; cause: string };

export interface Ending {
  fabric: Finding[];
  pairRounds: number;
  cancelled: boolean;
}

export interface RunOrder {
  id: string;
  spec: RunSpec;
  signal: AbortSignal;
  isClosing(): boolean;
  onProgress(progress: () => Progress): void;
  /** Resolves once the news has been acted on. */
  tell(news: RunNews): Promise<void>;
  admit?: Admit;
}

/** Carries a stored run on from where it stands. Null at shutdown. */
export type Driver = (order: RunOrder) => Promise<Ending | null>;

export interface DriverOptions {
  store: RunStore;
  agentOf(node: string): Agent;
  clock: Clock;
}

/** A driver on the caller's own thread. */
export const createDriver =
  ({ store, agentOf, clock }: DriverOptions): Driver =>
  async ({ id, spec, signal, isClosing, onProgress, tell, admit }) => {
    // One that a crash left behind may lack what is measured now.
    store.acceptance.digests.remove(id);
    const resume = { attempts: store.evidence.attemptsOf(id), round: store.evidence.lastRoundOf(id) };
    let pairRounds = roundsIn(resume.attempts, 'pairs', 'retest');
    tell({ kind: 'pair-rounds', count: pairRounds });
    const write = store.evidence.attemptWriter(id);
    const journal: Journal = {
      addRound(round) {
        store.evidence.addRound(id, round);
        tell({ kind: 'round', round: round.index, stage: round.stage, tasks: round.tasks.length });
        if (round.stage === 'pairs' || round.stage === 'retest') tell({ kind: 'pair-rounds', count: ++pairRounds });
      },
      // What a shutdown cuts short is left out, so that it runs again.
      addAttempt: (attempt, answers) => (isClosing() ? attempt : write(attempt, answers)),
    };
    const attempts = await driveRun({
      spec,
      lease: { holder: id, epoch: store.runs.nextEpoch(id) },
      agentOf: admitting(agentOf, admit),
      clock,
      signal,
      journal,
      retryDelayMs: RETRY_DELAY_MS,
      resume,
      onRound: onProgress,
    });
    if (isClosing()) return null;

    const cancelled = signal.aborted;
    const cohorts = cohortsOf(CATALOGUE, spec, attempts);
    for (const cohort of cohorts) {
      for (let from = 0; from < cohort.nodes.length; from += NODES_A_MESSAGE) {
        const nodes = judgeNodes(cohort, cohort.nodes.slice(from, from + NODES_A_MESSAGE));
        await tell({ kind: 'judged', nodes, cancelled });
      }
    }
    const fabric = cohorts.flatMap(judgeFabric);
    try {
      store.acceptance.digests.put(id, digestOf(cohorts));
    } catch (error) {
      // That must not cost the run its verdicts: the first report makes the digest instead.
      tell({ kind: 'no-digest', cause: messageOf(error) });
    }
    return { fabric, pairRounds: roundsIn(attempts, 'pairs', 'retest'), cancelled };
  };
