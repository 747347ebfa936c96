import { unique } from '../../../shared/collections.ts';
import type { Finding } from '../../../shared/finding.ts';
import type { PortConclusion, RailConclusions, RailEvidence } from '../locate/rail.ts';
import { groupKeyOf, isGood } from '../locate/symptom.ts';
import { leavesCrossedBy } from '../locate/uplinks.ts';
import { because, behindFabric } from '../model/cause.ts';
import type { Cohort } from '../model/check.ts';
import { type CheckOutcome, type FindingDetails, type MaybeFinding, outcome, unmeasured } from '../model/outcome.ts';
import type { Reading, Symptom } from '../model/reading.ts';
import { benchCodes } from './codes.ts';
import { type Path, withLikelyCause } from './likely-cause.ts';
import type { Network } from './networks.ts';
import { evidenceOf, type Fault, floorsOf, type Place, shortfallDetails, symptomDetails } from './readings.ts';

type Port = PortConclusion<Reading>;

export interface TestedNetwork extends Network {
  evidence: RailEvidence<Reading>;
  conclusions: RailConclusions<Reading>;
  /** What it holds against the fabric. Each finding lists the nodes behind it. */
  fabric: Finding[];
}

/** How a benchmark words its findings. */
export interface PairBlame {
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
  const { node, path } = given;
  const { part, conclusions, evidence } = network;
  const obstacle = network.obstacleOf(node);
  if (obstacle) return unmeasured(obstacle, part);

  const port = conclusions.ports.get(node);
  if (port?.state === 'guilty')
    return { ...outcome([guiltFinding(given, network, port)], part), ...floorsOf(port.charges) };
  const behind = network.fabric.find(({ severity, nodes }) => severity !== 'warn' && nodes?.includes(node));
  if (behind) return unmeasured(behindFabric(behind), part);
  if (port?.state === 'good')
    return { ...outcome(warningsOn(given, network, port), part), ...floorsOf(port.readings.filter(isGood)) };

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
  const details = sharedDetails(given, port, port.symptom);
  const leaf = evidence.leafOf(node);
  const isAcross = (reading: Reading) => leavesCrossedBy(reading, evidence.leafOf).length > 0;
  // Nothing points at its own cable while the uplinks, which no pair has shown good, were in every test.
  if (leaf && !conclusions.uplinks.proven.has(leaf) && port.readings.every(isAcross)) {
    const message = `${details.message}, but every pair went through the uplinks of ${leaf}, which may be the cause`;
    const remedy = `Run again, together with two other nodes of ${leaf}.`;
    return outcome([benchCodes.error('test.unsettled', { ...details, message, remedy })], part);
  }
  const unsettled = { ...details, message: `${details.message}, but the cause may be a partner or the path` };
  return outcome(
    [
      benchCodes.error(
        'test.unsettled',
        withLikelyCause({ ...given, readings: port.readings, details: unsettled }, path),
      ),
    ],
    part,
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

function guiltFinding(given: NodeCase, network: TestedNetwork, port: Port): Finding {
  const { cohort, node, path, findingFor } = given;
  const symptom = port.symptom ?? 'slow';
  const slow = symptom === 'slow' && shortfallDetails(port.charges, subjectOf(network, node));
  const details = slow
    ? { ...placeOf([network], node), ...slow, evidence: evidenceOf(port.readings) }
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
  { readings, charges }: Port,
): MaybeFinding[] {
  const place = placeOf([network], node);
  const good = readings.filter(isGood);
  const pastProvisional = good.every(({ shortfall }) => shortfall) && shortfallDetails(good, subjectOf(network, node));
  const message = `${subjectOf(network, node)} went badly in ${charges.length} of ${readings.length} pairs`;
  // A single bad pair may be either node's doing, and so is held against neither.
  const repeated = new Set(charges.map(({ nodes }) => groupKeyOf(nodes))).size > 1;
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
    repeated && benchCodes.warn('test.unsteady', { ...place, message, evidence: evidenceOf(readings) }),
  ];
}
