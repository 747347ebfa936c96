import { z } from 'zod';
import { cachedBy, groupsOf, largestGroup } from '../../../../shared/collections.ts';
import { TRAINING_MODELS, type TrainingModel, type TrainingResult } from '../../../../shared/facts/training.ts';
import { median, sum } from '../../../../shared/stats.ts';
import { accountOf, defineTaskKind, type Found, troubled } from '../../kit/attempts.ts';
import { ALL_COUNTERS } from '../../kit/counters.ts';
import { collectiveLimits, ncclLimits } from '../../kit/nccl/limits.ts';
import { type NcclMember, ncclTaskOf, wholeNode } from '../../kit/nccl/task.ts';
import { profileCeiling, profileFloor } from '../../kit/readings.ts';
import type { Cohort } from '../../model/check.ts';
import { needsGpus } from '../../model/hardware.ts';
import { type Metric, measuredAs } from '../../model/metric.ts';
import { defineCodes } from '../../model/outcome.ts';
import { defineLimits, type Profile, shareSchema } from '../../model/profile.ts';
import type { Limit } from '../../model/reading.ts';
import type { Attempt, BenchTask, MemberResult } from '../../model/run.ts';

export const trainingLimits = defineLimits('training', {
  model: z.enum(TRAINING_MODELS).optional().describe('By default 1b, and tiny where there are no GPUs'),
  shard: z.boolean().optional().describe('FSDP in place of DDP; the default for 7b'),
  steps: z.int().min(1).max(1000).default(20).describe('Timed steps, after five that are not'),
  groupNodes: z.int().min(2).default(4).describe('The size of the groups, which is at most half of the run'),
  minTokensPerSecond: z.number().positive().optional().describe('For each GPU: alone, in groups and on all nodes'),
  minMfu: shareSchema.optional().describe("Model FLOPs utilisation, as a share of the GPU's peak"),
  maxCommShare: shareSchema.optional().describe('The share of a step that may be spent waiting on communication'),
  minScalingEfficiency: shareSchema
    .optional()
    .describe("Each GPU's rate among several nodes, as a share of that in one"),
  peakTFLOPS: z.number().positive().optional().describe("The GPU's dense bf16 peak, where gpugate does not know it"),
  env: collectiveLimits([]).env,
});

export const trainingCodes = defineCodes({
  'training.rate': {
    meaning:
      'Training misses a limit, or one rank computes so slowly that the others wait for it. On the run, no node is to blame',
    remedy:
      "Check that GPU's clocks and heat, and the node's CPU governor and other processes. If no GPU is named, check its ports.",
  },
  'training.wrong-data': {
    meaning:
      "A rank's first forward pass differs from that of like GPUs, or its weights from those of the other replicas",
    remedy: 'Keep jobs off the node. Run `dcgmi diag -r 3`, and have the GPU replaced.',
  },
  'training.untested': {
    meaning: 'There is no PyTorch, the model does not fit, or the script had an error of its own',
    remedy:
      "Set training.python in the agent's config to a Python that has PyTorch 2.1 or later, or choose a smaller model.",
  },
  'training.loss': {
    meaning: "A node's last loss is unlike the others'. The backward pass is not deterministic, so it only warns",
    remedy: 'Run a burn-in on the node.',
  },
  'training.software': {
    meaning: "PyTorch used another NCCL, or another transport, than gpugate's other benchmarks did",
    remedy:
      "Set nccl.library in the agent's config to the one that PyTorch brings. For Socket, give its environment libibverbs.",
  },
});

export interface TrainingTask extends BenchTask {
  kind: 'training';
  members: NcclMember[];
  model: TrainingModel;
  shard: boolean;
  steps: number;
  settings: Record<string, string>;
  peakTFLOPS?: number;
}

export const TOKENS: Metric = {
  figure: 'tokensPerSecond',
  label: 'training, for each GPU',
  unit: 'tokens/s',
  better: 'more',
};
export const STEP: Metric = { figure: 'stepMs', label: 'a training step', unit: 'ms', better: 'less' };
export const MFU: Metric = { figure: 'mfuPercent', label: 'model FLOPs utilisation', unit: '%', better: 'more' };
export const COMM: Metric = {
  figure: 'commPercent',
  label: 'waiting on communication',
  unit: '%',
  better: 'less',
  isNoisy: true,
};
export const SCALING: Metric = {
  figure: 'scalingPercent',
  label: 'scaling against one node',
  unit: '%',
  better: 'more',
};

export function trainingLimitsOn(profile: Profile, nodeCount: number): Limit[] {
  const { minTokensPerSecond, minMfu, maxCommShare, minScalingEfficiency } = trainingLimits.of(profile);
  const percent = (share?: number) => share && 100 * share;
  return [
    ...profileFloor(profile, 'training.minTokensPerSecond', TOKENS.figure, minTokensPerSecond),
    ...profileFloor(profile, 'training.minMfu', MFU.figure, percent(minMfu)),
    ...profileCeiling(profile, 'training.maxCommShare', COMM.figure, percent(maxCommShare)),
    ...profileFloor(
      profile,
      'training.minScalingEfficiency',
      SCALING.figure,
      nodeCount > 1 ? percent(minScalingEfficiency) : undefined,
    ),
  ];
}

/** Dense bf16, from NVIDIA's data sheets. The first that fits counts. */
const PEAK_TFLOPS: [model: RegExp, peak: number][] = [
  [/GB[23]00/, 2500],
  [/B[23]00/, 2250],
  [/H[128]00 NVL/, 835],
  [/H[18]00 PCIe/, 756],
  [/H[128]00/, 989],
  [/H20/, 148],
  [/A[18]00/, 312],
  [/L40S/, 362],
];

export function trainingTaskOf(cohort: Cohort, nodes: readonly string[], more = {}): TrainingTask {
  const { profile } = cohort;
  const {
    model = needsGpus(profile) ? '1b' : 'tiny',
    shard = model === '7b',
    steps,
    peakTFLOPS,
    env,
  } = trainingLimits.of(profile);
  const members = nodes.map((node) => (needsGpus(profile) ? wholeNode(cohort, node) : { node, gpus: [], ports: [] }));
  const { settings } = ncclTaskOf(cohort, members, [], { ...env, ...more });
  return {
    kind: 'training',
    members,
    model,
    shard,
    steps,
    settings,
    peakTFLOPS,
    deadlineMs: 1000 * Math.ceil(ncclLimits.of(profile).deadlineSeconds),
  };
}

export interface Rank extends TrainingResult {
  node: string;
  /** Empty for a CPU. */
  pciAddress: string;
  transports: string[];
}

const reportsOf = (result: MemberResult) => result.facts.training?.value?.ranks ?? [];

/** Those that finished. */
export const ranksIn = cachedBy(({ task, results }: Attempt<TrainingTask>): Rank[] =>
  results.flatMap((member, index) =>
    reportsOf(member).flatMap(({ result, log }, local) =>
      result
        ? {
            ...result,
            node: member.node,
            pciAddress: task.members[index]?.gpus[local]?.pciAddress ?? '',
            transports: log.netTransports,
          }
        : [],
    ),
  ),
);

/** The ranks whose last weights are not those of most. Null where the replicas differ and no majority says which are right. */
export function oddReplicasIn(ranks: readonly Rank[]): Rank[] | null {
  const usual = largestGroup(ranks, ({ weights }) => weights ?? '');
  return 2 * usual.length > ranks.length ? ranks.filter(({ weights }) => weights !== usual[0]?.weights) : null;
}

const rankCountOf = ({ gpus }: NcclMember) => Math.max(1, gpus.length);

function flawIn({ members }: TrainingTask, result: MemberResult): string | null | undefined {
  const { value, error } = result.facts.training ?? {};
  if (!value) return error?.message ?? 'it gave no result';
  // With no other node in it, a hang or an error of NCCL is more likely the script's than the node's.
  const isOurs = (ending: string) =>
    members.length > 1 ? ['died', 'local-error'].includes(ending) : !['finished', 'cancelled'].includes(ending);
  return value.ranks.find(({ ending }) => isOurs(ending))?.message;
}

function foundIn(attempt: Attempt<TrainingTask>): Found {
  const reports = attempt.results.flatMap(reportsOf);
  const ranks = ranksIn(attempt);
  const [first] = ranks;
  if (!first || ranks.length < sum(attempt.task.members.map(rankCountOf))) {
    const broken =
      reports.find(({ ending }) => ending === 'timeout') ?? reports.find(({ ending }) => ending === 'nccl-error');
    return troubled(broken?.message ?? 'it stopped early', broken?.ending === 'timeout');
  }
  const stepMs = median(ranks.map((rank) => rank.stepMs));
  const tokensPerSecond = (1000 * first.tokensAStep) / stepMs;
  const peak = attempt.task.peakTFLOPS ?? PEAK_TFLOPS.find(([model]) => model.test(first.device))?.[1];
  // The rank that waits least waits for the network alone. The others also wait for it.
  const waitMs = ranks.reduce((least, rank) => Math.min(least, rank.waitMs), Infinity);
  const of = (metric: Metric, value: number) => measuredAs(metric, Number(value.toPrecision(4)));
  const answers = groupsOf(ranks, ({ weights }) => weights).length;
  return {
    trouble:
      answers > 1
        ? { symptom: 'wrong-data', detail: `the replicas ended with ${answers} different sets of weights` }
        : null,
    values: [
      of(TOKENS, tokensPerSecond),
      of(STEP, stepMs),
      ...(peak ? [of(MFU, (100 * tokensPerSecond * first.flopsAToken) / (peak * 1e12))] : []),
      of(COMM, (100 * waitMs) / stepMs),
    ],
  };
}

export const trainingKind = defineTaskKind<TrainingTask>({
  kind: 'training',
  metrics: [TOKENS, STEP, MFU, COMM, SCALING],
  peersOf({ members, model, shard, steps, settings, deadlineMs }) {
    const shared = {
      model,
      shard,
      steps,
      settings,
      deadlineSeconds: deadlineMs / 1000,
      rankCount: sum(members.map(rankCountOf)),
    };
    let nextRank = 0;
    return members.map((member) => {
      const firstRank = nextRank;
      nextRank += rankCountOf(member);
      return { $case: 'training', training: { ...shared, gpus: member.gpus, ports: member.ports, firstRank } };
    });
  },
  toolError: (details) => trainingCodes.error('training.untested', details),
  countersOf: () => ALL_COUNTERS,
  strandsOthers: (_task, result) =>
    !reportsOf(result).some(({ ending }) => ending === 'finished') ||
    reportsOf(result).some(({ ending }) => ending !== 'finished'),
  measure: (attempt) => [
    accountOf(
      attempt,
      (result) => flawIn(attempt.task, result),
      () => foundIn(attempt),
    ),
  ],
});
