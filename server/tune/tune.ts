import type { Agent } from '../../shared/agent-api.ts';
import type { Clock } from '../../shared/clock.ts';
import { unique } from '../../shared/collections.ts';
import { required } from '../../shared/errors.ts';
import { median } from '../../shared/stats.ts';
import type { NcclSettings, Tuning } from '../../shared/tuning.ts';
import { KiB, MiB } from '../../shared/units.ts';
import type { Progress } from '../../shared/verdict.ts';
import { allNodesLimits } from '../engine/benchmarks/nccl-all-nodes/index.ts';
import { STEP, trainingTaskOf } from '../engine/benchmarks/training/task.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { cohortsOf } from '../engine/judge/cohort.ts';
import { type NcclStep, ncclSettingsOn, ncclTaskOf, networkSettingsOf, wholeNode } from '../engine/kit/nccl/task.ts';
import { fabricPortsOf } from '../engine/kit/parts.ts';
import { valuesOf } from '../engine/kit/readings.ts';
import { bytesOf } from '../engine/model/profile.ts';
import type { Measured } from '../engine/model/reading.ts';
import type { BenchTask, RunSpec } from '../engine/model/run.ts';
import { execute } from '../runs/execute.ts';
import { createRunLeases } from '../runs/leases.ts';
import { driveRun } from '../runs/runner.ts';
import { candidatesFor } from './candidates.ts';
import { type Lab, search, worthOf } from './search.ts';

/** A tensor-parallel message, and about one of DDP's buckets. The large size is the profile's, for all nodes. */
const SMALLER_BYTES = [64 * KiB, 32 * MiB];
const TRAINING_TURNS = 2;

export interface TuneOrder {
  id: string;
  /** Of probes alone. */
  spec: RunSpec;
  budgetSeconds: number;
  agentOf(node: string): Agent;
  clock: Clock;
  signal: AbortSignal;
  onProgress(progress: Progress): void;
}

export type Tuned = Pick<Tuning, 'recommended' | 'tried' | 'worth' | 'trainingStepMs' | 'notes'>;

const failureIn = ({ trouble, errors: [error] }: Measured) =>
  trouble?.detail ?? (error && `${error.node}: ${error.message}`);

/** Measures on the nodes, and stores nothing. Rejects when cancelled, or when a node is lost, as to a job. */
export async function tune({ id, spec, budgetSeconds, agentOf, clock, signal, onProgress }: TuneOrder): Promise<Tuned> {
  const startMs = clock.monotonicMs();
  const probes = await driveRun({ spec, lease: { holder: id, epoch: 1 }, agentOf, clock, signal });
  const cohorts = cohortsOf(CATALOGUE, spec, probes);
  const cohort = required(cohorts[0], 'a cohort');
  if (cohorts.length > 1) throw new Error('the nodes are not all of one profile');
  const { profile, nodes } = cohort;
  const members = nodes.map((node) => wholeNode(cohort, node));
  const lacking = members.find(({ gpus }) => gpus.length === 0);
  if (lacking) throw new Error(`${lacking.node} shows no GPU`);

  const leases = createRunLeases({ holder: id, epoch: 2 }, agentOf, clock);
  let progress = { stage: 'the present settings', round: 0, tasksDone: 0, tasksTotal: 1 };
  let round = 0;

  async function measure(task: BenchTask): Promise<Measured> {
    onProgress({ ...progress, shareDone: progress.tasksDone++ / progress.tasksTotal });
    const startedAtMs = clock.nowMs();
    const context = { agentOf, leases, round: ++round, peerId: `${round}.0`, signal, onProgress() {} };
    const results = await execute(task, context);
    signal.throwIfAborted();
    const attempt = { round, index: 0, stage: 'tune', task, startedAtMs, endedAtMs: clock.nowMs(), results };
    const measured = required(CATALOGUE.kindOf(task).measure(attempt)[0], 'the measurement');
    const lost = measured.errors.find(({ kind }) => kind !== 'tool');
    if (lost) throw new Error(`${lost.node}: ${lost.message}`);
    return measured;
  }
  const runNccl = (settings: NcclSettings, steps: NcclStep[]) =>
    measure(ncclTaskOf(cohort, members, steps, { ...networkSettingsOf(profile), ...settings }));

  const largeBytes = bytesOf(allNodesLimits.of(profile).allNodes.size);
  const lab: Lab = {
    sizesBytes: unique([...SMALLER_BYTES.map((bytes) => Math.min(bytes, largeBytes / 4)), largeBytes]),
    spentShare: () => (clock.monotonicMs() - startMs) / (1000 * budgetSeconds),
    announce(stage, tasksTotal) {
      progress = { stage, round: progress.round + 1, tasksDone: 0, tasksTotal };
    },
    async time(settings, steps) {
      const measured = await runNccl(settings, steps);
      const failure = failureIn(measured);
      return failure ? { failure } : (measured.sizes ?? []).map(({ timeUs }) => timeUs);
    },
  };

  async function trainingWith({ recommended, tried }: Tuned): Promise<Partial<Tuned> | string> {
    const stepsMs = { before: [] as number[], after: [] as number[] };
    lab.announce('training before and after', 2 * TRAINING_TURNS);
    for (let turn = 0; turn < TRAINING_TURNS && lab.spentShare() < 1; turn++)
      for (const side of ['before', 'after'] as const) {
        const measured = await measure(trainingTaskOf(cohort, nodes, side === 'after' ? recommended : {}));
        const failure = failureIn(measured);
        // What breaks the site's own NCCL is no gain.
        if (failure && side === 'after') {
          const broken = { result: 'broken', detail: `in training, ${failure}` } as const;
          return {
            recommended: {},
            tried: tried.map((each) => (each.result === 'recommended' ? { ...each, ...broken } : each)),
          };
        }
        if (failure) return failure;
        stepsMs[side].push(...valuesOf([measured], STEP.figure));
      }
    if (stepsMs.after.length === 0) return 'the time ran out';
    return { trainingStepMs: { before: median(stepsMs.before), after: median(stepsMs.after) } };
  }

  try {
    const opening = await runNccl({}, [{ collective: 'all_reduce', sizeBytes: largeBytes }]);
    if (failureIn(opening)) throw new Error(`NCCL fails with no change: ${failureIn(opening)}`);
    const logs = opening.logs?.flat() ?? [];
    const [first = ''] = nodes;
    const ports = logs.some(({ netTransports }) => netTransports.length > 0) ? fabricPortsOf(cohort, first) : [];
    const hasSharp = ports.length > 0 && nodes.every((node) => cohort.factsOf(node).sharp?.value?.available);
    const candidates = candidatesFor({
      settings: ncclSettingsOn(cohort, first),
      ncclVersion: logs.find(({ version }) => version)?.version ?? '0',
      hasPorts: ports.length > 0,
      hasNvls: logs.some(({ nvlsChannels }) => nvlsChannels),
      hasSharp,
      isInfiniBand: ports[0]?.linkLayer === 'InfiniBand',
    });
    const tuned: Tuned = { ...(await search(lab, candidates)), worth: [], notes: [] };

    if (profile.training !== undefined && Object.keys(tuned.recommended).length > 0) {
      const trained = await trainingWith(tuned);
      Object.assign(tuned, typeof trained === 'string' ? { notes: [`Training was not timed: ${trained}`] } : trained);
    }
    for (const [feature, isThere, off, on] of [
      ['GPUDirect', logs.some(({ gdrdma }) => gdrdma), { NCCL_NET_GDR_LEVEL: 'LOC' }, {}],
      ['SHARP', hasSharp, { NCCL_COLLNET_ENABLE: '0' }, { NCCL_COLLNET_ENABLE: '1' }],
    ] as const) {
      const allReduce = isThere ? await worthOf(lab, `what ${feature} is worth`, off, on) : [];
      if (allReduce.length > 0) tuned.worth.push({ feature, allReduce });
      else
        tuned.notes.push(`${feature} ${isThere ? 'could not be measured both on and off' : 'is not available here'}`);
    }
    return tuned;
  } finally {
    await leases.releaseAll();
  }
}
