import { groupsOf, naturalOrder, unique } from '../../../../shared/collections.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { compressHostlist } from '../../../../shared/hostlist.ts';
import { median } from '../../../../shared/stats.ts';
import { attemptsAt, eligibleIn, historyOf } from '../../kit/attempts.ts';
import { benchCodes } from '../../kit/codes.ts';
import { fabricCodes } from '../../kit/fabric-findings.ts';
import { leafOf, RAIL_KEYS } from '../../kit/layout.ts';
import { ncclCodes } from '../../kit/nccl/findings.ts';
import { ncclHistoryOf } from '../../kit/nccl/kind.ts';
import { partTest } from '../../kit/part-test.ts';
import { groupFigureOf, readingOf, valuesOf } from '../../kit/readings.ts';
import { stepOutcome, stepTest } from '../../kit/step-test.ts';
import { because } from '../../model/cause.ts';
import { type Cohort, defineBenchmark } from '../../model/check.ts';
import { measuredAs } from '../../model/metric.ts';
import { type CheckOutcome, isClear, outcome, unmeasured } from '../../model/outcome.ts';
import { namedPart } from '../../model/part.ts';
import type { Measured } from '../../model/reading.ts';
import { suspectsIn } from './suspects.ts';
import {
  COMM,
  MFU,
  ranksIn,
  SCALING,
  STEP,
  TOKENS,
  type TrainingTask,
  trainingCodes,
  trainingKind,
  trainingLimits,
  trainingLimitsOn,
  trainingTaskOf,
} from './task.ts';

const ALONE = namedPart('alone');
const ALL_NODES = 'all nodes';
const SECONDS_AN_ATTEMPT = 30;
const ODD_LOSS_SHARE = 0.02;
const FABRIC_REMEDY =
  'If the share of communication is high, check the transport that PyTorch used, and try `gpugate tune`. Otherwise compare the limit with the figure of one node.';

const historyIn = (cohort: Cohort) => historyOf(trainingKind, attemptsAt(trainingKind, cohort));
const suspectsOf = (cohort: Cohort) => suspectsIn(cohort, cohort.memo(historyIn).usable);

const alone = partTest<TrainingTask>({
  id: 'training',
  title: 'On one node',
  task: trainingKind,
  stage: 'training',
  testsPartners: () => true,
  historyOf(cohort) {
    const { usable, dropped } = cohort.memo(historyIn);
    return { usable: usable.filter(({ nodes }) => nodes.length === 1), dropped };
  },
  partsOf(cohort, node) {
    const models = cohort
      .factsOf(node)
      .gpus?.value?.gpus.map(({ model }) => model)
      .join();
    // A CPU's rate follows its other work too closely to set a floor.
    return [{ part: ALONE, subject: 'the node', comparedBy: models ? { [TOKENS.figure]: models } : {} }];
  },
  limitsOn: ({ profile }) => trainingLimitsOn(profile, 1),
  taskFor: (cohort, node) => trainingTaskOf(cohort, [node]),
});

const aloneOutcomesOn = (cohort: Cohort, node: string) =>
  alone.outcomesOn(cohort, node, ({ symptom, severity, details }) =>
    trainingCodes.at(severity, symptom === 'slow' ? 'training.rate' : 'training.wrong-data', details),
  );

const firstsOf = (cohort: Cohort) =>
  [...cohort.memo(alone.analysisOf).parts.values()].flatMap(([part]) => part?.readings[0]?.measured ?? []);

/** Groups, and then all nodes, of those that train well alone. */
function togetherOf(cohort: Cohort) {
  const { usable, dropped } = cohort.memo(historyIn);
  const { guilty } = cohort.memo(suspectsOf);
  const soloRate = median(valuesOf(firstsOf(cohort), TOKENS.figure));
  const withScaling = (each: Measured): Measured => ({
    ...each,
    values: [
      ...each.values,
      ...valuesOf([each], TOKENS.figure).map((rate) =>
        measuredAs(SCALING, Number(((100 * rate) / soloRate).toPrecision(4))),
      ),
    ],
  });
  let nodes = eligibleIn(cohort, 'training', dropped).filter(
    (node) => !guilty.has(node) && aloneOutcomesOn(cohort, node).every(isClear),
  );
  const groupSize = Math.min(trainingLimits.of(cohort.profile).groupNodes, cohort.nodes.length >> 1);
  const limits = trainingLimitsOn(cohort.profile, 2);

  return (cohort.spec.scope === 'fleet' ? [...(groupSize > 1 ? ['groups'] : []), ALL_NODES] : []).map((name) => {
    const readings = usable
      .filter(({ attempt }) => attempt.task.test === name)
      .map((each) => readingOf(withScaling(each), limits));
    const step = stepTest(
      {
        nodes,
        size: name === ALL_NODES ? 'all' : groupSize,
        everyPair: false,
        leafOf: (node) => leafOf(cohort, node, 0),
        readings,
      },
      {
        name,
        figure: TOKENS.figure,
        findingOf: (severity, details) =>
          trainingCodes.at(severity, 'training.rate', { ...details, remedy: FABRIC_REMEDY }),
      },
    );
    nodes = nodes.filter((node) => !step.guilty.has(node));
    return { ...step, limits };
  });
}

/** A rank in doubt is settled before anything else runs, since its group's figures say nothing of the others. */
function planAgain(cohort: Cohort): TrainingTask[] {
  const { again, guilty } = cohort.memo(suspectsOf);
  const { dropped } = cohort.memo(historyIn);
  const taken = new Set([...guilty.keys(), ...dropped.keys()]);
  return again.flatMap(({ nodes, attempt }) => {
    if (nodes.some((node) => taken.has(node))) return [];
    for (const node of nodes) taken.add(node);
    return attempt.task;
  });
}

function planTogether(cohort: Cohort): TrainingTask[] {
  const { name, next = [] } = cohort.memo(togetherOf).find((step) => step.next.length > 0) ?? {};
  return next.map((nodes) => ({ ...trainingTaskOf(cohort, nodes.toSorted(naturalOrder)), test: name }));
}

/** Each node's PyTorch, NCCL and transports, in its last attempt with others if it had one. */
function softwareOf(cohort: Cohort) {
  const attempts = cohort.memo(historyIn).usable.toSorted((a, b) => a.nodes.length - b.nodes.length);
  const lasts = new Map(
    attempts.flatMap(({ attempt }) =>
      groupsOf(ranksIn(attempt), ({ node }) => node).map((own) => [own[0].node, own] as const),
    ),
  );
  return [...lasts].map(([node, own]) => ({
    node,
    torch: own[0].torch,
    nccl: own[0].nccl,
    transports: unique(own.flatMap(({ transports }) => transports)),
  }));
}

const softwareText = ({ torch, nccl, transports }: ReturnType<typeof softwareOf>[number]) =>
  `PyTorch ${torch}, with ${nccl ? `NCCL ${nccl}` : 'gloo'}${transports.length > 0 ? ` over ${transports.join(' and ')}` : ''}`;

function softwareFindings(cohort: Cohort): Finding[] {
  const ours = new Set(
    cohort
      .memo(ncclHistoryOf)
      .usable.flatMap(({ logs = [] }) => logs.flat().flatMap(({ netTransports }) => netTransports)),
  );
  const odd = cohort.memo(softwareOf).flatMap((own) => {
    const version = cohort.factsOf(own.node).ncclSetup?.value?.version;
    const differs =
      (own.nccl && version && own.nccl !== version) ||
      (ours.size > 0 && own.transports.some((each) => !ours.has(each)));
    const theirs = `NCCL ${version}${ours.size > 0 ? ` over ${[...ours].join(' and ')}` : ''}`;
    return differs
      ? { node: own.node, message: `training used ${softwareText(own)}, and the other benchmarks ${theirs}` }
      : [];
  });
  return groupsOf(odd, ({ message }) => message).map((alike) =>
    trainingCodes.warn('training.software', {
      message: `on ${compressHostlist(alike.map(({ node }) => node))}, ${alike[0].message}`,
    }),
  );
}

const lossOf = (measured: Measured | undefined) =>
  measured ? ranksIn((measured as Measured<TrainingTask>).attempt)[0]?.loss : undefined;
const usualLossOf = (cohort: Cohort) => median(firstsOf(cohort).flatMap((each) => lossOf(each) ?? []));

function lossFinding(cohort: Cohort, node: string): Finding | false {
  const [loss, usual] = [
    lossOf(cohort.memo(alone.analysisOf).parts.get(node)?.[0]?.readings[0]?.measured),
    cohort.memo(usualLossOf),
  ];
  const isOdd = loss === null || (loss !== undefined && Math.abs(loss / usual - 1) > ODD_LOSS_SHARE);
  const others = Number.isNaN(usual) ? '' : `, and the other nodes at ${usual}`;
  return (
    isOdd &&
    trainingCodes.warn('training.loss', { message: `its training ended at a loss of ${loss ?? 'NaN'}${others}` })
  );
}

function judge({ cohort, node }: { cohort: Cohort; node: string }): CheckOutcome[] {
  const { guilty, doubted } = cohort.memo(suspectsOf);
  const guilt = guilty.get(node);
  // Only ranks that it can be compared with can show that it is mended.
  if (guilt) return [{ ...outcome([guilt]), bar: { figure: 'ranks', basis: 'profile', value: 2 } }];
  const doubt = doubted.get(node);
  if (doubt)
    return [
      outcome([
        benchCodes.error('test.unsettled', {
          message: 'a checksum of its training was unlike the others',
          evidence: [doubt],
        }),
      ]),
    ];
  const [own] = aloneOutcomesOn(cohort, node);
  if (!own || !isClear(own)) return own ? [own] : [];
  const error = cohort.memo(historyIn).dropped.get(node);
  if (error) return [outcome([error])];

  const steps = cohort.memo(togetherOf);
  const together = steps.map((step) =>
    step.left < 2 && step.entered.has(node) && !step.guilty.has(node)
      ? unmeasured(because('no other node was left to train with'), namedPart(step.name))
      : stepOutcome(step, node, 'training.rate', (details) => trainingCodes.fail('training.rate', details)),
  );
  const rankCount =
    Math.max(1, cohort.factsOf(node).gpus?.value?.gpus.length ?? 1) * Math.max(1, steps.at(-1)?.left ?? 1);
  return [{ ...own, ...outcome([...own.findings, lossFinding(cohort, node)], ALONE) }, ...together].map((each) => ({
    ...each,
    figures: { ...each.figures, ranks: { value: rankCount, heldTo: [] } },
  }));
}

export const training = defineBenchmark({
  ...alone.benchmark,
  summary:
    "In the site's PyTorch, a transformer trains fast enough on each node, in groups and on all nodes, with no straggler.",
  plan: 'standard',
  needs: [],
  dependsOn: ['gpu.idle'],
  spoiltBy: [
    'kernel',
    'host.memory',
    'gpu.pattern',
    'gpu.copies',
    'gpu.matrix',
    'rdma.port',
    'nccl.node',
    'ip',
    'rail',
    'nccl.all-nodes',
    'nccl.scale',
  ],
  limits: [trainingLimits],
  codes: [trainingCodes, ncclCodes, benchCodes, fabricCodes],
  requiredBy: (profile) => profile.training !== undefined,
  setUpBy: () => ['nccl.env', 'training.model', 'training.shard', 'training.groupNodes', 'training.env', ...RAIL_KEYS],
  stages: [
    { stage: 'training-again', plan: planAgain },
    { stage: 'training', plan: (cohort) => alone.plan(cohort, (node) => !cohort.memo(suspectsOf).guilty.has(node)) },
    { stage: 'training-together', plan: planTogether },
  ],
  tools: () => [],
  seconds: ({ nodes }) => SECONDS_AN_ATTEMPT * (nodes.length > 3 ? 4 : Math.min(2, nodes.length)),
  usesEveryPort: () => true,
  groupFigures: (cohort) =>
    cohort.profile.training === undefined
      ? []
      : cohort
          .memo(togetherOf)
          .flatMap(({ size, settled, limits }) =>
            [TOKENS, STEP, MFU, COMM, SCALING]
              .map((metric) => groupFigureOf(metric, size, settled, limits))
              .filter(({ reached, limits: own }) => reached || own.length > 0),
          ),
  software: (cohort) =>
    groupsOf(cohort.memo(softwareOf), softwareText).map((alike) => ({
      text: softwareText(alike[0]),
      nodes: alike.map(({ node }) => node),
    })),
  judgeFabric: (cohort) => [...cohort.memo(togetherOf).flatMap(({ fabric }) => fabric), ...softwareFindings(cohort)],
  judge,
});
