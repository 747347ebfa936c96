import { naturalOrder, unique } from '../../../shared/collections.ts';
import type { Finding, Severity } from '../../../shared/finding.ts';
import { plural } from '../../../shared/text.ts';
import { concludeStep, type StepEvidence, type TriedGroup } from '../locate/steps.ts';
import { isWhole } from '../locate/symptom.ts';
import { because, blockedBy } from '../model/cause.ts';
import { type CheckOutcome, type FindingDetails, outcome, unfinished, unmeasured } from '../model/outcome.ts';
import { namedPart } from '../model/part.ts';
import type { Reading } from '../model/reading.ts';
import { heldWithOthers } from './debts.ts';
import { fabricCodes } from './fabric-findings.ts';
import { ncclCodes } from './nccl/findings.ts';
import { badnessDetails, peerFloor, readingOf, shortfallDetails } from './readings.ts';

// Tests in groups of one size that cover every node: scale steps, and training.

interface Wording {
  name: string;
  /** The one by which groups are compared with each other. */
  figure: string;
  /** For groups that fall short through no node's fault. */
  findingOf(severity: Severity, details: FindingDetails): Finding;
}

export type Step = ReturnType<typeof stepTest>;

export function stepTest(evidence: StepEvidence<Reading>, wording: Wording) {
  const conclusion = concludeStep(evidence);
  const { next, groups, guilty } = conclusion;
  const left = evidence.nodes.length - guilty.size;
  const size = evidence.size === 'all' ? left : evidence.size;
  const fabric = next.length > 0 ? [] : fabricFindingsOf(wording, size, groups, evidence.readings);
  return {
    ...conclusion,
    name: wording.name,
    size,
    left,
    entered: new Set(evidence.nodes),
    fabric,
    held: new Set(fabric[0]?.nodes),
    /** Each group's readings, once all have them. */
    settled: next.length > 0 ? [] : groups.map(({ readings }) => readings),
  };
}

function fabricFindingsOf(
  { name: part, figure, findingOf }: Wording,
  size: number,
  groups: readonly TriedGroup<Reading>[],
  all: readonly Reading[],
): Finding[] {
  const subjectOf = (some: readonly unknown[]) =>
    `${groups.length > 1 ? `in ${some.length} of ${plural(groups.length, 'group')}, ` : ''}a group of ${size} nodes`;
  const bad = groups.filter(({ state }) => state === 'bad');
  if (bad.length > 0) {
    const nodes = unique(bad.flatMap((group) => group.nodes)).sort(naturalOrder);
    const details = badnessDetails(
      bad.flatMap(({ readings }) => readings.slice(0, 1)),
      subjectOf(bad),
    );
    return [findingOf('fail', { ...details, part, nodes })];
  }
  // Groups take different ways through the fabric, so one that is only slower than the others is a warning.
  const lasts = groups.flatMap(({ readings }) => readings.slice(-1));
  const ofPeers = {
    ...peerFloor(
      figure,
      lasts.map(({ measured }) => measured),
    ),
    provisional: true,
  };
  const low = lasts
    .map(({ measured, limits }) => readingOf(measured, [...limits, ofPeers]))
    .filter(({ shortfall }) => shortfall);
  const warning = shortfallDetails(low, subjectOf(low));
  const broken = all.filter(
    (reading) => !isWhole(reading) && groups.some(({ nodes }) => reading.nodes.every((node) => nodes.includes(node))),
  );
  return [
    ...(warning ? [findingOf('warn', { ...warning, part })] : []),
    ...(broken.length > 0 ? [fabricCodes.warn('fabric.transient', badnessDetails(broken, `${part}, at first,`))] : []),
  ];
}

/** `code` is that of `slowNode`, which an earlier step may have given the node. */
export function stepOutcome(
  step: Step,
  node: string,
  code: string,
  slowNode: (details: FindingDetails) => Finding,
): CheckOutcome {
  const { name, size, entered, guilty, left, next, fabric, held } = step;
  const part = namedPart(name);
  const guilt = guilty.get(node);
  if (guilt) {
    const details = badnessDetails(guilt.readings, 'any group with it, on all its GPUs,');
    return outcome(
      [guilt.symptom === 'slow' ? slowNode(details) : ncclCodes.fail(`nccl.${guilt.symptom}`, details)],
      part,
    );
  }
  if (!entered.has(node)) return unmeasured(blockedBy(code), part);
  if (left < size) return unmeasured(because(`it needs ${size} nodes, and only ${left} could run together`), part);
  if (next.length > 0) return unfinished(part);
  if (fabric[0] && held.has(node)) return heldWithOthers(fabric[0], part);
  return { ...outcome([], part), figures: { nodes: { value: size, heldTo: [] } } };
}
