import { z } from 'zod';
import { naturalOrder, unique } from '../../../../shared/collections.ts';
import { COLLECTIVES } from '../../../../shared/collectives.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { sum } from '../../../../shared/stats.ts';
import { plural } from '../../../../shared/text.ts';
import { formatSize } from '../../../../shared/units.ts';
import { eligibleIn } from '../../kit/attempts.ts';
import { heldWithOthers } from '../../kit/debts.ts';
import { fabricCodes } from '../../kit/fabric-findings.ts';
import { leafOf, RAIL_KEYS } from '../../kit/layout.ts';
import { ncclCodes, pathFaultsIn, transportFinding } from '../../kit/nccl/findings.ts';
import { ncclHistoryOf, ncclKind, ncclTools, WORKER_START_SECONDS } from '../../kit/nccl/kind.ts';
import { collectiveLimits } from '../../kit/nccl/limits.ts';
import { type NcclTask, ncclTaskOf, networkSettingsOf, wholeNode } from '../../kit/nccl/task.ts';
import { badnessDetails, groupFigureOf, profileFloor, readingOf, shortfallDetails } from '../../kit/readings.ts';
import { outlierFloor } from '../../locate/outliers.ts';
import { concludeStep, roundsOfGroups, type TriedGroup } from '../../locate/steps.ts';
import { isWhole } from '../../locate/symptom.ts';
import { because, blockedBy } from '../../model/cause.ts';
import { type Cohort, defineBenchmark, measuresEveryPair } from '../../model/check.ts';
import type { Metric } from '../../model/metric.ts';
import { type CheckOutcome, defineCodes, outcome, unfinished, unmeasured } from '../../model/outcome.ts';
import { namedPart } from '../../model/part.ts';
import { bytesOf, defineLimits, type Profile, sizeSchema } from '../../model/profile.ts';
import type { Reading } from '../../model/reading.ts';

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
    const entered = new Set(nodes);
    const conclusion = concludeStep({ ...shapeOf(cohort, step, nodes), readings });
    nodes = nodes.filter((node) => !conclusion.guilty.has(node));
    const fabric = conclusion.next.length > 0 ? [] : fabricFindingsOf(step, conclusion.groups, readings);
    return { step, floors, entered, left: nodes.length, fabric, held: new Set(fabric[0]?.nodes), ...conclusion };
  });
  return { steps, onSocket, dropped };
}

function fabricFindingsOf(step: Step, groups: readonly TriedGroup<Reading>[], all: readonly Reading[]): Finding[] {
  const subjectOf = (some: readonly unknown[]) =>
    `in ${some.length} of ${plural(groups.length, 'group')}, a group of ${step.nodes} nodes`;
  const part = nameOf(step);
  const bad = groups.filter(({ state }) => state === 'bad');
  if (bad.length > 0) {
    const nodes = unique(bad.flatMap((group) => group.nodes)).sort(naturalOrder);
    const details = badnessDetails(
      bad.flatMap(({ readings }) => readings.slice(0, 1)),
      subjectOf(bad),
    );
    return [codes.fail('nccl.scale', { ...details, part, nodes, remedy: FABRIC_REMEDY })];
  }
  // Groups take different ways through the fabric, so one that is only slower than the others is a warning.
  const lasts = groups.flatMap(({ readings }) => readings.slice(-1));
  const value = outlierFloor(lasts.flatMap(({ measured }) => measured.values.map((each) => each.value)));
  const ofPeers = { figure: metricOf(step).figure, value, basis: 'peers' as const, provisional: true };
  const low = lasts
    .map(({ measured, limits: floors }) => readingOf(measured, floors.length > 0 ? floors : [ofPeers]))
    .filter(({ shortfall }) => shortfall);
  const warning = shortfallDetails(low, subjectOf(low));
  const broken = all.filter(
    (reading) => !isWhole(reading) && groups.some(({ nodes }) => reading.nodes.every((node) => nodes.includes(node))),
  );
  return [
    ...(warning ? [codes.warn('nccl.scale', { ...warning, part, remedy: FABRIC_REMEDY })] : []),
    ...(broken.length > 0 ? [fabricCodes.warn('fabric.transient', badnessDetails(broken, `${part}, at first,`))] : []),
  ];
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

  return steps.map(({ step, entered, guilty, left, next, fabric: [finding], held }) => {
    const part = namedPart(nameOf(step));
    const guilt = guilty.get(node);
    if (guilt) {
      const details = badnessDetails(guilt.readings, 'any group with it, on all its GPUs,');
      const { symptom } = guilt;
      return outcome(
        [symptom === 'slow' ? codes.fail('nccl.scale', details) : ncclCodes.fail(`nccl.${symptom}`, details)],
        part,
      );
    }
    if (!entered.has(node)) return unmeasured(blockedBy('nccl.scale'), part);
    if (left < step.nodes)
      return unmeasured(because(`it needs ${step.nodes} nodes, and only ${left} could run together`), part);
    if (next.length > 0) return unfinished(part);
    if (finding && held.has(node)) return heldWithOthers(finding, part);
    return { ...outcome([], part), figures: { nodes: { value: step.nodes, heldTo: [] } } };
  });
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
      .steps.map(({ step, floors, groups, next }) =>
        groupFigureOf(
          metricOf(step),
          step.nodes,
          next.length > 0 ? [] : groups.map(({ readings }) => readings),
          floors,
        ),
      ),
  judgeFabric: (cohort) => cohort.memo(analysisOf).steps.flatMap(({ fabric }) => fabric),
  judge,
});
