import { append, groupBy } from '../../../shared/collections.ts';
import type { Finding, Severity } from '../../../shared/finding.ts';
import { concludeSolo, type SoloConclusion } from '../locate/solo.ts';
import { isBad, isGood } from '../locate/symptom.ts';
import type { Cause } from '../model/cause.ts';
import type { Cohort, TaskKind } from '../model/check.ts';
import { type CheckOutcome, type FindingDetails, outcome, unfinished, unmeasured } from '../model/outcome.ts';
import type { Part } from '../model/part.ts';
import type { Limit, Measured, Reading, Symptom } from '../model/reading.ts';
import { type BenchTask, testedNodesOf } from '../model/run.ts';
import { attemptsAt, eligibleIn, type History, historyOf } from './attempts.ts';
import { benchCodes, unreadable } from './codes.ts';
import {
  badnessDetails,
  evidenceOf,
  type Fault,
  floorsOf,
  type Place,
  peerFloor,
  readingOf,
  shortfallDetails,
} from './readings.ts';

// Tests with no partner: each GPU or port, or a whole node, against the profile and against parts like it.

export interface TestedPart {
  part: Part;
  /** That of its accounts, where an attempt tests several parts. */
  key?: string;
  /** In words, such as "GPU 3". */
  subject: string;
  place?: Place;
  obstacle?: Cause | null;
  /** For each figure, what other parts must have in common with it to set a floor. */
  comparedBy?: Record<string, string>;
}

export type ConcludedPart = TestedPart & SoloConclusion<Reading>;

interface PartTest<T extends BenchTask> {
  id: string;
  title: string;
  task: TaskKind<T>;
  stage: string;
  /** By default, that of all the attempts of its kind. */
  historyOf?(cohort: Cohort): History<T>;
  /** Whether a node that a retest has borrowed takes it too, though it has passed already. */
  testsPartners?(cohort: Cohort): boolean;
  partsOf(cohort: Cohort, node: string): TestedPart[];
  limitsOn(cohort: Cohort, measured: Measured<T>): Limit[];
  /** In place of the usual number of confirmations. */
  conclude?(readings: Reading[]): SoloConclusion<Reading>;
  /** For a node that has parts in doubt. */
  taskFor(cohort: Cohort, node: string, inDoubt: ConcludedPart[]): T | null;
}

/** Gives a benchmark its plan and its chart, and the means to judge. */
export function partTest<T extends BenchTask>(test: PartTest<T>) {
  const { id, title, task, stage, conclude = concludeSolo } = test;

  function analysisOf(cohort: Cohort) {
    const { usable, dropped } = test.historyOf?.(cohort) ?? historyOf(task, attemptsAt(task, cohort));
    const byPart = groupBy(usable, ({ nodes, key }) => `${nodes[0]} ${key}`);
    const byNode = cohort.nodes.map((node) => {
      const parts = test.partsOf(cohort, node).map((part) => ({ part, own: byPart.get(`${node} ${part.key}`) ?? [] }));
      return { node, parts };
    });

    // Only a part's first figure counts, so that retests of bad parts do not drag the floor down.
    const firsts = new Map<string, Measured[]>();
    for (const {
      part,
      own: [first],
    } of byNode.flatMap(({ parts }) => parts))
      for (const [figure, trait] of Object.entries(part.comparedBy ?? {}))
        if (first) append(firsts, `${figure} ${trait}`, first);
    const floors = new Map<string, Limit>();
    function floorFor([figure, trait]: [string, string]): Limit {
      const floor = floors.get(`${figure} ${trait}`) ?? peerFloor(figure, firsts.get(`${figure} ${trait}`) ?? []);
      floors.set(`${figure} ${trait}`, floor);
      return floor;
    }

    function concluded({ part, own }: { part: TestedPart; own: Measured<T>[] }): ConcludedPart {
      const ofPeers = Object.entries(part.comparedBy ?? {}).map(floorFor);
      const readings = (part.obstacle ? [] : own).map((each) =>
        readingOf(each, [...test.limitsOn(cohort, each), ...ofPeers]),
      );
      return { ...part, ...conclude(readings) };
    }
    const parts = new Map(byNode.map(({ node, parts }) => [node, parts.map(concluded)]));
    return { parts, usable, dropped, someoneWorks: usable.some(({ trouble }) => !trouble) };
  }

  function plan(cohort: Cohort, isDue = (_node: string, _part: ConcludedPart) => true): T[] {
    const { parts, dropped } = cohort.memo(analysisOf);
    const eligible = eligibleIn(cohort, id, dropped);
    return (test.testsPartners?.(cohort) ? eligible : testedNodesOf(cohort.spec, eligible)).flatMap((node) => {
      const inDoubt =
        parts.get(node)?.filter((part) => part.state === 'doubt' && !part.obstacle && isDue(node, part)) ?? [];
      return (inDoubt.length > 0 && test.taskFor(cohort, node, inDoubt)) || [];
    });
  }

  const readings = (cohort: Cohort) =>
    [...cohort.memo(analysisOf).parts.values()].flat().flatMap((part) => part.readings);
  return {
    analysisOf,
    plan,
    benchmark: {
      id,
      task,
      scope: 'node' as const,
      stages: [{ stage, plan: (cohort: Cohort) => plan(cohort) }],
      chart: { title, readings },
    },

    outcomesOn(cohort: Cohort, node: string, findingFor: (fault: Fault) => Finding): CheckOutcome[] {
      const { parts, dropped, someoneWorks } = cohort.memo(analysisOf);
      return (parts.get(node) ?? []).map((part) =>
        partOutcome(part, dropped.get(node), (symptom, severity, details, readings) => {
          // Work that ends badly on every part is more likely our doing, or the tool's.
          const isOwn = someoneWorks || symptom === 'wrong-data';
          return findingFor({ cohort, node, symptom, severity: isOwn ? severity : 'error', details, readings });
        }),
      );
    },
  };
}

function partOutcome(
  { part, subject, place, obstacle, state, symptom, readings }: ConcludedPart,
  dropped: Finding | undefined,
  findingFor: (symptom: Symptom, severity: Severity, details: FindingDetails, readings: Reading[]) => Finding,
): CheckOutcome {
  if (obstacle) return unmeasured(obstacle, part);
  if (state === 'doubt') return dropped ? outcome([dropped], part) : unfinished(part);
  const [good, bad] = [readings.filter(isGood), readings.filter(isBad)];
  const evidence = evidenceOf(readings);

  if (state !== 'good' && symptom) {
    const details = { ...badnessDetails(bad, subject), ...place, evidence };
    const finding =
      state === 'guilty' ? findingFor(symptom, 'fail', details, bad) : benchCodes.error('test.unsettled', details);
    return { ...outcome([finding], part), ...floorsOf(readings) };
  }
  const pastProvisional = good.every(({ shortfall }) => shortfall) && shortfallDetails(good, subject);
  const { limits = [], measured } = good.at(-1) ?? {};
  const unseen = limits.find(
    ({ figure, basis, builtIn, provisional }) =>
      basis === 'profile' && !builtIn && !provisional && !measured?.values.some((value) => value.figure === figure),
  );
  const findings = [
    pastProvisional && findingFor('slow', 'warn', { ...pastProvisional, ...place }, good),
    unseen && unreadable(`${unseen.figure}, which the profile limits,`),
    bad.some((reading) => reading.symptom !== 'slow') &&
      benchCodes.warn('test.unsteady', {
        ...place,
        message: `${subject} went badly in ${bad.length} of ${readings.length} tests`,
        evidence,
      }),
  ];
  return { ...outcome(findings, part), ...floorsOf(good) };
}
