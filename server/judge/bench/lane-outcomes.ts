import type { Finding, Severity } from '../../../shared/finding.ts';
import { because, behindFabric } from '../../engine/model/cause.ts';
import type { PortConclusion } from '../../locate/rail.ts';
import { groupKeyOf, isGood, type Symptom } from '../../locate/symptom.ts';
import { leavesCrossedBy } from '../../locate/uplinks.ts';
import {
  type CheckOutcome,
  type Cohort,
  type FindingDetails,
  type MaybeFinding,
  outcome,
  unmeasured,
} from '../check.ts';
import { benchCodes } from './codes.ts';
import { type Layer, withLikelyCause } from './diagnosis.ts';
import type { Lane } from './lane.ts';
import { type BenchReading, barsOf, evidenceOf, shortfallDetails, symptomDetails } from './readings.ts';

type Port = PortConclusion<BenchReading>;
export type Place = Pick<Finding, 'part' | 'rail'>;

/** One benchmark's lanes, and the codes that it gives its findings. */
export interface LaneSet {
  lanes: readonly Lane[];
  dropped: ReadonlyMap<string, Finding>;
  layer: Layer;
  /** Plural, such as "collectives". */
  noun: string;
  findingFor(symptom: Symptom, severity: Severity, details: FindingDetails, readings: readonly BenchReading[]): Finding;
}

export function laneOutcome(cohort: Cohort, set: LaneSet, lane: Lane, node: string): CheckOutcome {
  const { part, conclusions, evidence } = lane;
  const obstacle = lane.obstacleOf(node);
  if (obstacle) return unmeasured(obstacle, part);

  const port = conclusions.ports.get(node);
  if (port?.state === 'guilty')
    return { ...outcome([guiltFinding(cohort, set, lane, node, port)], part), ...barsOf(port.charges) };
  const behind = lane.fabric.find(({ severity, nodes }) => severity !== 'warn' && nodes?.includes(node));
  if (behind) return unmeasured(behindFabric(behind), part);
  if (port?.state === 'good')
    return { ...outcome(warningsOn(set, lane, node, port), part), ...barsOf(port.readings.filter(isGood)) };

  const dropped = set.dropped.get(node);
  if (dropped) return outcome([dropped], part);
  if (!port?.symptom) {
    const hadPartner = evidence.nodes.some(
      (other) => other !== node && conclusions.ports.get(other)?.state !== 'guilty',
    );
    return unmeasured(
      because(hadPartner ? 'no pair with it could be measured' : 'there was no other working node to pair it with'),
      part,
    );
  }
  const details = sharedDetails(set, node, port, port.symptom);
  const leaf = evidence.leafOf(node);
  const isAcross = (reading: BenchReading) => leavesCrossedBy(reading, evidence.leafOf).length > 0;
  // Nothing points at its own cable while the uplinks, which no pair has shown good, were in every test.
  if (leaf && !conclusions.uplinks.proven.has(leaf) && port.readings.every(isAcross)) {
    const message = `${details.message}, but every pair went through the uplinks of ${leaf}, which may be the cause`;
    const remedy = `Run again, together with two other nodes of ${leaf}.`;
    return outcome([benchCodes.error('test.unsettled', { ...details, message, remedy })], part);
  }
  const unsettled = { ...details, message: `${details.message}, but the cause may be a partner or the path` };
  return outcome(
    [benchCodes.error('test.unsettled', withLikelyCause(cohort, node, set.layer, port.readings, unsettled))],
    part,
  );
}

/** One cause gives one finding: what several lanes share is said once, of the node. */
export function placeOf(lanes: readonly Lane[], node: string): Place {
  const [lane] = lanes;
  if (!lane || lanes.length > 1) return {};
  const part = lane.portOf(node);
  return { ...(part && { part }), ...(lane.rail !== undefined && { rail: lane.rail }) };
}

export const namesOf = (lanes: readonly Lane[]): string =>
  lanes.length > 1 && lanes.every(({ rail }) => rail !== undefined)
    ? `rails ${lanes.map(({ rail }) => rail).join(', ')}`
    : lanes.map(({ name }) => name).join(' and ');

/** Of all the node's ports that came to the same end as this one. */
function sharedDetails({ lanes, noun }: LaneSet, node: string, { state }: Port, symptom: Symptom): FindingDetails {
  const alike = lanes.filter(
    ({ conclusions }) =>
      conclusions.ports.get(node)?.state === state && conclusions.ports.get(node)?.symptom === symptom,
  );
  const readings = alike.flatMap(({ conclusions }) => conclusions.ports.get(node)?.readings ?? []);
  return {
    ...placeOf(alike, node),
    ...symptomDetails(symptom, `its ${noun} with other nodes on ${namesOf(alike)}`, readings),
  };
}

const subjectOf = (lane: Lane, node: string) => `${lane.portOf(node) ?? 'the node'} on ${lane.name}`;

function guiltFinding(cohort: Cohort, set: LaneSet, lane: Lane, node: string, port: Port): Finding {
  const symptom = port.symptom ?? 'slow';
  const slow = symptom === 'slow' && shortfallDetails(port.charges, subjectOf(lane, node));
  const details = slow
    ? { ...placeOf([lane], node), ...slow, evidence: evidenceOf(port.readings) }
    : sharedDetails(set, node, port, symptom);
  return set.findingFor(symptom, 'fail', withLikelyCause(cohort, node, set.layer, port.charges, details), port.charges);
}

function warningsOn(set: LaneSet, lane: Lane, node: string, { readings, charges }: Port): MaybeFinding[] {
  const place = placeOf([lane], node);
  const good = readings.filter(isGood);
  const pastProvisional = good.every(({ shortfall }) => shortfall) && shortfallDetails(good, subjectOf(lane, node));
  const message = `${subjectOf(lane, node)} went badly in ${charges.length} of ${readings.length} pairs`;
  // A single bad pair may be either node's doing, and so is held against neither.
  const repeated = new Set(charges.map(({ nodes }) => groupKeyOf(nodes))).size > 1;
  return [
    pastProvisional && set.findingFor('slow', 'warn', { ...place, ...pastProvisional }, good),
    repeated && benchCodes.warn('test.unsteady', { ...place, message, evidence: evidenceOf(readings) }),
  ];
}
