import { z } from 'zod';
import { naturalOrder } from '../../../../shared/collections.ts';
import { COLLECTIVES } from '../../../../shared/collectives.ts';
import type { Severity } from '../../../../shared/finding.ts';
import { sum } from '../../../../shared/stats.ts';
import { formatSize } from '../../../../shared/units.ts';
import { eligibleIn } from '../../kit/attempts.ts';
import { fabricCodes } from '../../kit/fabric-findings.ts';
import { leafOf, RAIL_KEYS } from '../../kit/layout.ts';
import { ncclCodes, pathFaultsIn, transportFinding } from '../../kit/nccl/findings.ts';
import { ncclHistoryOf, ncclKind, ncclTools, WORKER_START_SECONDS } from '../../kit/nccl/kind.ts';
import { collectiveLimits } from '../../kit/nccl/limits.ts';
import { type NcclTask, ncclTaskOf, networkSettingsOf, wholeNode } from '../../kit/nccl/task.ts';
import { groupFigureOf, profileFloor, readingOf } from '../../kit/readings.ts';
import { stepOutcome, stepTest } from '../../kit/step-test.ts';
import { roundsOfGroups } from '../../locate/steps.ts';
import { type Cohort, defineBenchmark, measuresEveryPair } from '../../model/check.ts';
import type { Metric } from '../../model/metric.ts';
import { type CheckOutcome, defineCodes, type FindingDetails, outcome } from '../../model/outcome.ts';
import { bytesOf, defineLimits, type Profile, sizeSchema } from '../../model/profile.ts';

const stepSchema = z.strictObject({
  nodes: z.int().min(2).max(4096),
  collective: z.enum(COLLECTIVES).default('all_reduce'),
  size: sizeSchema.default('8GiB'),
  minBusbwGBps: z.number().positive().optional(),
  env: collectiveLimits([]).env,
});
type Step = z.output<typeof stepSchema>;

const labelOf = ({ collective, size }: Step) => `${collective} of ${formatSize(bytesOf(size))}`;
const nameOf = (step: Step) => `${labelOf(step)} on ${step.nodes} nodes`;

const limits = defineLimits('nccl', {
  scale: z
    .array(stepSchema)
    .max(32)
    .optional()
    .refine((steps = []) => new Set(steps.map(nameOf)).size === steps.length, {
      error: 'two steps have the same nodes, collective and size',
      when: ({ issues }) => issues.length === 0,
    })
    .describe('Floors for any group of so many whole nodes. By default a step is an all_reduce of 8GiB'),
});

const stepsIn = (profile: Profile): Step[] => (limits.of(profile).scale ?? []).toSorted((a, b) => a.nodes - b.nodes);

const codes = defineCodes({
  'nccl.scale': {
    meaning:
      'Groups of a scale step miss its floor. On a node, every group with that node does; on the run, no node is to blame',
    remedy: 'Check ACS, the PCIe links above its switches, NUMA placement and GPU throttling.',
  },
});
const FABRIC_REMEDY =
  'If only groups across leaves are slow, check the spine: oversubscription, routing and congestion control. If all are, compare the floor with what this design can reach.';

/** Its own figure, since several steps run one collective. */
const metricOf = (step: Step): Metric => ({
  figure: `${step.collective}.${bytesOf(step.size)}.${step.nodes}`,
  label: labelOf(step),
  unit: 'GB/s',
  better: 'more',
});

const shapeOf = (cohort: Cohort, step: Step, nodes: readonly string[]) => ({
  nodes,
  size: step.nodes,
  everyPair: measuresEveryPair(cohort),
  leafOf: (node: string) => leafOf(cohort, node, 0),
});

/** The smallest step first. A node that one step fails stays out of the rest. */
function analysisOf(cohort: Cohort) {
  const { profile } = cohort;
  const { usable, dropped } = cohort.memo(ncclHistoryOf);
  const all = usable.filter(({ attempt }) => attempt.stage === 'scale');
  const onSocket = new Map(all.flatMap((each) => pathFaultsIn(profile, each).map(({ node }) => [node, each.id])));
  let nodes = eligibleIn(cohort, 'nccl.scale', dropped).filter((node) => !onSocket.has(node));

  const steps = stepsIn(profile).map((step) => {
    const metric = metricOf(step);
    const floors = profileFloor(profile, 'nccl.scale', metric.figure, step.minBusbwGBps);
    const readings = all
      .filter((each) => each.attempt.task.test === nameOf(step) && pathFaultsIn(profile, each).length === 0)
      .map((each) => {
        const own = each.values.filter(({ figure }) => figure === step.collective);
        return readingOf({ ...each, values: own.map(({ value }) => ({ ...metric, value })) }, floors);
      });
    const findingOf = (severity: Severity, details: FindingDetails) =>
      codes.at(severity, 'nccl.scale', { ...details, remedy: FABRIC_REMEDY });
    const tested = stepTest(
      { ...shapeOf(cohort, step, nodes), readings },
      { name: nameOf(step), figure: metric.figure, findingOf },
    );
    nodes = nodes.filter((node) => !tested.guilty.has(node));
    return { step, floors, ...tested };
  });
  return { steps, onSocket, dropped };
}

function plan(cohort: Cohort): NcclTask[] {
  const { step, next = [] } = cohort.memo(analysisOf).steps.find((each) => each.next.length > 0) ?? {};
  if (!step) return [];
  const steps = [{ collective: step.collective, sizeBytes: bytesOf(step.size) }];
  return next.map((nodes) => {
    const members = nodes.toSorted(naturalOrder).map((node) => wholeNode(cohort, node));
    const settings = { ...networkSettingsOf(cohort.profile), ...step.env };
    return { ...ncclTaskOf(cohort, members, steps, settings), test: nameOf(step) };
  });
}

function judge({ node, cohort }: { node: string; cohort: Cohort }): CheckOutcome[] {
  const { steps, onSocket, dropped } = cohort.memo(analysisOf);
  const socketAttempt = onSocket.get(node);
  const ruledOut = socketAttempt ? transportFinding([socketAttempt]) : dropped.get(node);
  if (ruledOut) return [outcome([ruledOut])];

  return steps.map((step) => stepOutcome(step, node, 'nccl.scale', (details) => codes.fail('nccl.scale', details)));
}

export const ncclScale = defineBenchmark({
  id: 'nccl.scale',
  summary:
    "At each of the profile's steps, every group of that many whole nodes reaches its floor, within leaves and across them.",
  scope: 'fleet',
  plan: 'standard',
  needs: [],
  dependsOn: ['rail'],
  spoiltBy: ['nccl.all-nodes'],
  limits: [limits],
  codes: [codes, ncclCodes, fabricCodes],
  requiredBy: (profile) => stepsIn(profile).length > 0,
  nodesNeeded: (profile) => stepsIn(profile).at(-1)?.nodes ?? 0,
  accruesBy: 'nodes',
  setUpBy: () => ['nccl.env', ...RAIL_KEYS],
  task: ncclKind,
  stages: [{ stage: 'scale', plan }],
  tools: ncclTools,
  seconds: (cohort) =>
    WORKER_START_SECONDS +
    6 * sum(stepsIn(cohort.profile).map((step) => roundsOfGroups(shapeOf(cohort, step, cohort.nodes)).length)),
  chart: null,
  usesEveryPort: () => true,
  groupFigures: (cohort) =>
    cohort
      .memo(analysisOf)
      .steps.map(({ step, floors, settled }) => groupFigureOf(metricOf(step), step.nodes, settled, floors)),
  judgeFabric: (cohort) => cohort.memo(analysisOf).steps.flatMap(({ fabric }) => fabric),
  judge,
});
