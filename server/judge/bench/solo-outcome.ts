import type { Finding } from '../../../shared/finding.ts';
import type { Part } from '../../engine/model/part.ts';
import type { SoloConclusion } from '../../locate/solo.ts';
import { isBad, isGood } from '../../locate/symptom.ts';
import { type CheckOutcome, outcome, unfinished } from '../check.ts';
import { unreadable } from '../checks/probe.ts';
import { benchCodes } from './codes.ts';
import type { LaneSet } from './lane-outcomes.ts';
import { type BenchReading, badnessDetails, barsOf, evidenceOf, shortfallDetails } from './readings.ts';

export interface SoloPart {
  /** What its outcome is kept under. */
  part: Part;
  /** In words, such as "GPU 3". */
  subject: string;
  place: Pick<Finding, 'part' | 'rail' | 'serial'>;
  findingFor: LaneSet['findingFor'];
}

/** The outcome of one GPU or port that was tested by itself. */
export function soloOutcome(
  conclusion: SoloConclusion<BenchReading> | undefined,
  dropped: Finding | undefined,
  { part, subject, place, findingFor }: SoloPart,
): CheckOutcome {
  if (!conclusion || conclusion.state === 'doubt') return dropped ? outcome([dropped], part) : unfinished(part);
  const { state, symptom, readings } = conclusion;
  const [good, bad] = [readings.filter(isGood), readings.filter(isBad)];
  const evidence = evidenceOf(readings);

  if (state !== 'good' && symptom) {
    const details = { ...badnessDetails(bad, subject), ...place, evidence };
    const finding =
      state === 'guilty' ? findingFor(symptom, 'fail', details, bad) : benchCodes.error('test.unsettled', details);
    return { ...outcome([finding], part), ...barsOf(readings) };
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
  return { ...outcome(findings, part), ...barsOf(good) };
}

export const soloReadings = <Key>(conclusions: Map<string, Map<Key, SoloConclusion<BenchReading>>>): BenchReading[] =>
  [...conclusions.values()].flatMap((own) => [...own.values()].flatMap(({ readings }) => readings));
