import { append } from '../../../../shared/collections.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { attemptsAt, historyOf, MAX_SPOILT_ROUNDS } from '../../kit/attempts.ts';
import { benchCodes } from '../../kit/codes.ts';
import { counterFindings, newKernelFindings } from '../../kit/counter-findings.ts';
import { ncclCodes } from '../../kit/nccl/findings.ts';
import { ncclKind } from '../../kit/nccl/kind.ts';
import type { NcclTask } from '../../kit/nccl/task.ts';
import { readingOf, symptomDetails } from '../../kit/readings.ts';
import { guiltyInGroups } from '../../locate/groups.ts';
import { CONFIRMATIONS, isBad } from '../../locate/symptom.ts';
import { allowedErrorsOf, leastBurnInSeconds } from '../../model/burn-in.ts';
import type { Cohort } from '../../model/check.ts';
import { type Reading, SYMPTOMS } from '../../model/reading.ts';
import { type Attempt, testedNodesOf } from '../../model/run.ts';
import { clockOf, incidentsOf } from './incidents.ts';
import { rateFindings, ratesOf } from './rates.ts';
import { crashFindings, decayOf, gpuFaultsIn, seriesOf } from './series.ts';

/** However long it lasts, so that its evidence takes a bounded space. */
const MAX_ROUNDS = 48;
const MIN_ROUND_SECONDS = 5;
/** For making up rounds that a partner spoilt. */
const SPARE_ROUNDS = 16;

export function burnInShapeOf({ spec, profile }: Cohort) {
  const seconds = spec.durationSeconds ?? leastBurnInSeconds(profile);
  const rounds = Math.max(1, Math.min(MAX_ROUNDS, Math.floor(seconds / MIN_ROUND_SECONDS)));
  return { seconds, rounds, roundSeconds: Math.ceil(seconds / rounds) };
}

export interface BurnInNode {
  state: 'running' | 'done' | 'stopped';
  /** Of the node by itself, and of its collectives with others. */
  findings: Finding[];
  groupFindings: Finding[];
  hadPartners: boolean;
  /** Crashes, Xids and dropped links since its clock last started. */
  errors: number;
  /** Why it stopped, where no finding says. */
  reason?: string;
}

export function burnInAnalysisOf(cohort: Cohort): { nodes: Map<string, BurnInNode>; rates: Reading[] } {
  const { rounds } = burnInShapeOf(cohort);
  const attempts = attemptsAt(ncclKind, cohort).filter(({ stage }) => stage === 'burn-in');
  const attemptsByNode = new Map<string, Attempt<NcclTask>[]>();
  for (const attempt of attempts) for (const { node } of attempt.task.members) append(attemptsByNode, node, attempt);
  const series = seriesOf(cohort, attempts);
  const allGpus = [...series.values()].flat();
  const [faultsOf, rates, incidents] = [gpuFaultsIn(cohort, allGpus), ratesOf(allGpus), incidentsOf(cohort, series)];
  const allowed = allowedErrorsOf(cohort);
  const hasWorked = allGpus.some(({ loads }) => loads.length > 0);
  const isExplained = ({ symptom, nodes, measured: { attempt } }: Reading) =>
    (symptom === 'error' || symptom === 'hang') &&
    nodes.some((node) =>
      incidents.get(node)?.some(({ since, round }) => attempt.round > since && attempt.round <= round),
    );
  const readings = attempts
    .flatMap(ncclKind.measure)
    .filter(({ usable }) => usable)
    .map((each) => readingOf(each, []))
    .filter((reading) => !isExplained(reading));
  const guilty = guiltyInGroups(readings);
  const open = readings.filter((reading) => isBad(reading) && !reading.nodes.some((node) => guilty.has(node)));

  function conclude(node: string): BurnInNode {
    const own = (attemptsByNode.get(node) ?? []).flatMap(ncclKind.measure);
    const gpus = series.get(node) ?? [];
    const clock = clockOf(incidents.get(node) ?? [], allowed, hasWorked);
    const counting = own.filter(({ attempt }) => attempt.round > clock.restartedAfter);
    const finished = counting.filter(({ usable, trouble }) => usable && !trouble);
    const base = {
      findings: [],
      groupFindings: [],
      hadPartners: 2 * finished.filter(({ nodes }) => nodes.length > 1).length > rounds,
      errors: clock.errors,
    };
    const stopped = (findings: Finding[], reason?: string): BurnInNode => ({
      ...base,
      state: 'stopped',
      findings,
      reason,
    });
    const stoppedInGroup = (finding: Finding) =>
      own.every(({ nodes }) => nodes.length === 1) ? stopped([finding]) : { ...stopped([]), groupFindings: [finding] };

    const local = gpus.flatMap((gpu) => [
      ...faultsOf(gpu),
      ...(allowed === undefined ? crashFindings(gpu, hasWorked) : []),
    ]);
    if (local.some(({ severity }) => severity === 'fail')) return stopped(local);
    const { finding: ofErrors } = clock;
    if (ofErrors && ofErrors.severity !== 'warn')
      return ofErrors.rail === undefined ? stopped([ofErrors]) : stoppedInGroup(ofErrors);
    const guilt = guilty.get(node);
    if (guilt && guilt.symptom !== 'slow')
      return stoppedInGroup(
        ncclCodes.fail(
          `nccl.${guilt.symptom}`,
          symptomDetails(guilt.symptom, 'its collectives in the burn-in', guilt.readings),
        ),
      );
    const counted = [
      ...counterFindings(cohort, node).map(({ finding }) => finding),
      ...newKernelFindings(cohort, node),
    ].find((each) => each.severity === 'fail');
    if (counted) return counted.rail !== undefined ? stoppedInGroup(counted) : stopped([counted]);

    const recent = (attemptsByNode.get(node) ?? []).slice(-MAX_SPOILT_ROUNDS);
    const dropped = historyOf(ncclKind, recent).dropped.get(node);
    if (dropped) return stopped([dropped]);

    const unexplained = open.filter(({ nodes }) => nodes.includes(node));
    const gravest = SYMPTOMS.find((symptom) => unexplained.some((reading) => reading.symptom === symptom));
    const details = gravest && symptomDetails(gravest, 'some of its collectives in the burn-in', unexplained);
    const done = finished.length >= rounds;
    if (details && (unexplained.length > CONFIRMATIONS.hang || (done && gravest === 'wrong-data')))
      return stoppedInGroup(benchCodes.error('test.unsettled', details));
    if (!done)
      return counting.length >= rounds + SPARE_ROUNDS
        ? stopped([], `only ${finished.length} of its ${rounds} rounds finished`)
        : { ...base, state: 'running' };
    const decay = decayOf(gpus, finished);
    // A GPU that has slowed down is also slower than the others.
    const slow = gpus.filter(({ part }) => !decay.some((finding) => finding.part === part));
    return {
      ...base,
      state: 'done',
      findings: [
        ...local,
        ...decay,
        ...slow.flatMap((gpu) => rateFindings(gpu, rates.get(gpu))),
        ...(ofErrors ? [ofErrors] : []),
        ...(details ? [benchCodes.warn('test.unsteady', details)] : []),
      ],
    };
  }

  const eligible = testedNodesOf(cohort.spec, cohort.nodes).filter((node) => !cohort.obstacleTo(node, 'burn-in'));
  return { nodes: new Map(eligible.map((node) => [node, conclude(node)])), rates: [...rates.values()] };
}
