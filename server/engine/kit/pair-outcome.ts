import { unique } from '../../../shared/collections.ts';
import type { Finding } from '../../../shared/finding.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { median } from '../../../shared/stats.ts';
import { plural } from '../../../shared/text.ts';
import type { PortConclusion } from '../locate/ports.ts';
import type { RailConclusions, RailEvidence } from '../locate/rail.ts';
import { isBad, isGood, partnerIn } from '../locate/symptom.ts';
import { because, behindFabric } from '../model/cause.ts';
import type { Cohort } from '../model/check.ts';
import type { Debt } from '../model/debt.ts';
import { type CheckOutcome, type FindingDetails, type MaybeFinding, outcome, unmeasured } from '../model/outcome.ts';
import type { Reading, Symptom } from '../model/reading.ts';
import { benchCodes } from './codes.ts';
import { debtOf, unpaid } from './debts.ts';
import { type Path, withLikelyCause } from './likely-cause.ts';
import type { Network } from './networks.ts';
import {
  evidenceOf,
  type Fault,
  figureAt,
  floorsOf,
  marginalDetails,
  type Place,
  shortfallDetails,
  symptomDetails,
} from './readings.ts';

type Port = PortConclusion<Reading>;

/** A port that is as bad as it was gets through the readings that it owes this often. */
const LUCKY_RETEST = 1e-3;
const MOST_READINGS_OWED = 40;

export interface TestedNetwork extends Network {
  evidence: RailEvidence<Reading>;
  conclusions: RailConclusions<Reading>;
  /** What it holds against the fabric. Each finding lists the nodes behind it. */
  fabric: Finding[];
}

/** How a benchmark words its findings. */
export interface PairBlame {
  id: string;
  path: Path;
  /** Plural, such as "collectives". */
  noun: string;
  findingFor(fault: Fault): Finding;
  /** Where the benchmark's other networks show a better cause than the usual ones. */
  explain?(fault: Omit<Fault, 'severity'>, network: TestedNetwork): FindingDetails | undefined;
}

/** A node, and the networks that were measured together. */
interface NodeCase extends PairBlame {
  cohort: Cohort;
  node: string;
  networks: readonly TestedNetwork[];
}

export function pairOutcome(given: NodeCase, network: TestedNetwork, dropped: Finding | undefined): CheckOutcome {
  const { cohort, id, node } = given;
  const { part, conclusions } = network;
  const obstacle = network.obstacleOf(node);
  if (obstacle) return unmeasured(obstacle, part);

  const port = conclusions.ports.get(node);
  const owes = port ? debtAfter(node, network, port) : {};
  if (port?.state === 'guilty')
    return { ...outcome([guiltFinding(given, network, port)], part), ...floorsOf(port.charges), owes };
  const behind = network.fabric.find(({ severity, nodes }) => severity !== 'warn' && nodes?.includes(node));
  if (behind) return { ...unmeasured(behindFabric(behind), part), owes };
  if (port?.state === 'good') {
    const untested = untestedPlaceOf(node, network, debtOf(cohort, node, id, part));
    if (untested) return unpaid(untested, part);
    return { ...outcome(warningsOn(given, network, port), part), ...floorsOf(port.readings.filter(isGood)) };
  }

  if (dropped) return outcome([dropped], part);
  if (port?.symptom) return { ...outcome([doubtFinding(given, network, port, port.symptom)], part), owes };
  const hadPartner = network.evidence.nodes.some(
    (other) => other !== node && conclusions.ports.get(other)?.state !== 'guilty',
  );
  const reason = port?.readings.length
    ? 'too few pairs with it could be measured'
    : hadPartner
      ? 'no pair with it could be measured'
      : 'there was no other working node to pair it with';
  return unmeasured(because(reason), part);
}

/** Whether every pair went through uplinks that none has shown good, so that nothing points at the port's own cable. */
const isCutOff = (node: string, { evidence, conclusions }: TestedNetwork, { readings }: Port) =>
  evidence.leafOf(node) !== null &&
  !conclusions.uplinks.proven.has(node) &&
  readings.length > 0 &&
  readings.every(conclusions.survey.isFar);

/** What a later run must measure, to show that what kept this port from a pass is gone. */
function debtAfter(node: string, network: TestedNetwork, port: Port): Debt {
  const { survey, uplinks, disputes } = network.conclusions;
  const isMapped = network.evidence.leafOf(node) !== null;
  const isHeld = uplinks.held.has(node);
  const crossings = port.readings.filter((reading) => survey.areApart(node, partnerIn(reading, node)));
  const crossing = isHeld && !isMapped && (crossings.find(isBad) ?? crossings[0]);
  const partners = [
    ...disputes.filter((each) => each.nodes.includes(node) && (each.state === 'faulty' || port.state !== 'good')),
    ...(crossing ? [crossing] : []),
  ].flatMap(({ nodes }) => nodes.filter((other) => other !== node));
  const badShare = port.state === 'good' ? 0 : port.charges.length / (port.fair.length + 1);
  return {
    ...(badShare > 0 && {
      readings: Math.min(MOST_READINGS_OWED, Math.ceil(Math.log(LUCKY_RETEST) / Math.log(1 - badShare))),
    }),
    ...(isMapped && (isHeld || (port.state !== 'guilty' && isCutOff(node, network, port))) && { uplink: true }),
    ...(partners.length > 0 && { partners: unique(partners) }),
  };
}

/** Where an earlier run found a fault, and this one has not shown it gone. */
function untestedPlaceOf(node: string, { conclusions }: TestedNetwork, debt: Debt | undefined): string | null {
  if (debt?.uplink && !conclusions.uplinks.proven.has(node)) return "in its leaf's uplinks";
  const partners = (debt?.partners ?? []).filter(
    (partner) =>
      !conclusions.survey.readingsOf(node).some((reading) => isGood(reading) && reading.nodes.includes(partner)) ||
      conclusions.disputes.some(({ nodes }) => nodes.includes(node) && nodes.includes(partner)),
  );
  return partners.length > 0 ? `on the way to ${compressHostlist(partners)}` : null;
}

function doubtFinding(given: NodeCase, network: TestedNetwork, port: Port, symptom: Symptom): Finding {
  const { node, path } = given;
  const details = sharedDetails(given, port, symptom);
  if (isCutOff(node, network, port)) {
    const leaf = network.evidence.leafOf(node);
    const message = `${details.message}, but every pair went through the uplinks of ${leaf}, which may be the cause`;
    const remedy = `Run again, together with two other nodes of ${leaf}.`;
    return benchCodes.error('test.unsettled', { ...details, message, remedy });
  }
  if (port.state === 'marginal' && port.level) {
    const marginal = marginalDetails(port.level, port.fair, subjectOf(network, node));
    return benchCodes.error('test.marginal', { ...placeOf([network], node), ...marginal });
  }
  const why =
    port.level?.clear && port.charges.length > 2
      ? `in ${port.charges.length} of ${port.fair.length} pairs, which is too often to pass and too seldom to fail`
      : 'but the cause may be a partner or the path';
  const unsettled = { ...details, message: `${details.message}, ${why}` };
  return benchCodes.error(
    'test.unsettled',
    withLikelyCause({ ...given, readings: port.readings, details: unsettled }, path),
  );
}

/** One cause gives one finding: what several networks share is said once, of the node. */
export function placeOf(networks: readonly TestedNetwork[], node: string): Place {
  const [network] = networks;
  if (!network || networks.some(({ name }) => name !== network.name)) return {};
  const part = network.portOf(node);
  return { ...(part && { part }), ...(network.rail !== undefined && { rail: network.rail }) };
}

export function namesOf(networks: readonly TestedNetwork[]): string {
  const names = unique(networks.map(({ name }) => name));
  const rails = unique(networks.flatMap(({ rail }) => rail ?? [])).sort((a, b) => a - b);
  return names.length > 1 && rails.length === names.length ? `rails ${rails.join(', ')}` : names.join(' and ');
}

/** Of all the node's ports that came to the same end as this one. */
function sharedDetails({ networks, noun, node }: NodeCase, { state }: Port, symptom: Symptom): FindingDetails {
  const alike = networks.filter(
    ({ conclusions }) =>
      conclusions.ports.get(node)?.state === state && conclusions.ports.get(node)?.symptom === symptom,
  );
  const readings = alike.flatMap(({ conclusions }) => conclusions.ports.get(node)?.readings ?? []);
  return {
    ...placeOf(alike, node),
    ...symptomDetails(symptom, `its ${noun} with other nodes on ${namesOf(alike)}`, readings),
  };
}

const subjectOf = (network: TestedNetwork, node: string) => `${network.portOf(node) ?? 'the node'} on ${network.name}`;

/** Why it was this port, and not its partners or their switch. */
function whyThis(node: string, { conclusions }: TestedNetwork, { charges, fair }: Port): string {
  const partners = unique(charges.map((reading) => partnerIn(reading, node)));
  const levels = partners.flatMap((partner) => conclusions.ports.get(partner)?.level?.mid ?? []);
  const reached = levels.length > 0 ? ` that reach ${figureAt(median(levels), charges)} with others` : '';
  return `it was slow in ${charges.length} of ${fair.length} pairs, with ${plural(partners.length, 'partner')}${reached}`;
}

function guiltFinding(given: NodeCase, network: TestedNetwork, port: Port): Finding {
  const { cohort, node, path, findingFor } = given;
  const symptom = port.symptom ?? 'slow';
  const slow = symptom === 'slow' && shortfallDetails(port.charges, subjectOf(network, node));
  const details = slow
    ? {
        ...placeOf([network], node),
        ...slow,
        message: `${slow.message}: ${whyThis(node, network, port)}`,
        evidence: evidenceOf(port.readings),
      }
    : sharedDetails(given, port, symptom);
  const fault = { cohort, node, symptom, readings: port.charges, details };
  return findingFor({
    ...fault,
    severity: 'fail',
    details: given.explain?.(fault, network) ?? withLikelyCause(fault, path),
  });
}

function warningsOn(
  { cohort, node, findingFor }: NodeCase,
  network: TestedNetwork,
  { readings, unsteady }: Port,
): MaybeFinding[] {
  const place = placeOf([network], node);
  const good = readings.filter(isGood);
  const pastProvisional = good.every(({ shortfall }) => shortfall) && shortfallDetails(good, subjectOf(network, node));
  const message = `${subjectOf(network, node)} went badly in ${readings.length - good.length} of ${readings.length} pairs`;
  return [
    pastProvisional &&
      findingFor({
        cohort,
        node,
        symptom: 'slow',
        severity: 'warn',
        details: { ...place, ...pastProvisional },
        readings: good,
      }),
    unsteady && benchCodes.warn('test.unsteady', { ...place, message, evidence: evidenceOf(readings) }),
  ];
}
