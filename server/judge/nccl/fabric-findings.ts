import { groupBy, isPresent, unique } from '../../../shared/collections.ts';
import type { Finding } from '../../../shared/finding.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { isBad } from '../../locate/symptom.ts';
import { leavesCrossedBy, type UplinkDoubt } from '../../locate/uplinks.ts';
import { type Cohort, defineCodes, type FindingDetails } from '../check.ts';
import { type RailAnalysis, type RailReading, railAnalysisOf } from './rail-analysis.ts';
import { describeSymptom, evidenceOf, shortfallDetails, summaryOf } from './reading.ts';

/** Fewer ports than this, all bad, may be as many faults of their own. */
const MIN_PORTS_FOR_FABRIC = 3;

export const fabricCodes = defineCodes({
  'fabric.uplink': {
    meaning: "Ports that work within their leaf are slow, or fail, through the leaf's uplinks",
    remedy: "Check that leaf's links to the spine: their number, rate and error counters.",
  },
  'fabric.path': {
    meaning:
      'Ports that work with their neighbours never work with each other, so the fault probably lies between their switches',
    remedy: 'Find the leaf that these nodes have in common, and check its links to the spine.',
  },
  'fabric.congestion': {
    meaning: "A leaf's uplinks are fast for one pair, and slow for many at once",
    remedy: 'Expected where the fabric is oversubscribed. Otherwise check routing, and that every uplink is up.',
  },
  'fabric.rail': {
    meaning: 'No pair works properly on a rail, behind one leaf or anywhere, so no node can be singled out',
    remedy:
      'Look for what the nodes share: the switch, firmware, BIOS settings, a firewall, or a line rate in the profile that is too high.',
  },
  'fabric.transient': {
    meaning: 'A collective hung or failed once, and the same nodes then passed',
    remedy: "Read that attempt's NCCL log, and watch for a repeat.",
  },
});

/** What the pair rounds hold against the fabric. Each finding lists the nodes behind it. */
export function fabricFindingsOf(cohort: Cohort): Finding[] {
  return cohort
    .memo(railAnalysisOf)
    .flatMap((analysis) => [
      ...analysis.conclusions.uplinks.doubts.map((doubt) => uplinkFinding(analysis, doubt)),
      ...pathFindings(analysis),
      ...deadGroupFindings(analysis),
      ...transientFindings(analysis),
    ]);
}

function detailsOf(readings: RailReading[], place: string): FindingDetails {
  const troubled = readings.find(({ symptom }) => symptom && symptom !== 'slow');
  const slow = troubled ? null : shortfallDetails(readings, `a pair ${place}`);
  const what = troubled?.symptom ? `${describeSymptom(troubled.symptom)} (${summaryOf(troubled)})` : 'are slow';
  return slow ?? { message: `collectives ${place} ${what}`, evidence: evidenceOf(readings) };
}

function uplinkFinding(
  { rail, evidence, conclusions }: RailAnalysis,
  { leaf, state, readings }: UplinkDoubt<RailReading>,
): Finding {
  const through = `through the uplinks of ${leaf} on rail ${rail}`;
  if (state === 'congested')
    return fabricCodes.warn('fabric.congestion', { leaf, rail, ...detailsOf(readings, `among many ${through}`) });

  const behind = (leaves: (string | null)[]) => evidence.nodes.filter((node) => leaves.includes(evidence.leafOf(node)));
  if (state === 'faulty')
    return fabricCodes.fail('fabric.uplink', { leaf, rail, nodes: behind([leaf]), ...detailsOf(readings, through) });
  const crossed = unique(readings.flatMap((reading) => leavesCrossedBy(reading, evidence.leafOf)));
  const ends = crossed.filter((end) => end === leaf || !conclusions.uplinks.proven.has(end));
  const details = detailsOf(readings, ends.length > 1 ? `between ${compressHostlist(ends)} on rail ${rail}` : through);
  return fabricCodes.at(state === 'ambiguous' ? 'fail' : 'error', 'fabric.uplink', {
    ...(ends.length === 1 && { leaf }),
    rail,
    nodes: behind(ends),
    ...details,
  });
}

function pathFindings({ rail, conclusions }: RailAnalysis): Finding[] {
  const faulty = conclusions.disputes.filter(
    ({ confirmed, nodes }) => confirmed && nodes.every((node) => conclusions.trusted.has(node)),
  );
  if (faulty.length === 0) return [];
  const nodes = unique(faulty.flatMap((dispute) => dispute.nodes));
  const details = detailsOf(
    faulty.flatMap(({ readings }) => readings),
    `between distant ones of ${compressHostlist(nodes)} on rail ${rail}`,
  );
  return [fabricCodes.fail('fabric.path', { rail, nodes, ...details })];
}

function deadGroupFindings({ rail, evidence, conclusions }: RailAnalysis): Finding[] {
  const { ports, trusted } = conclusions;
  const measured = evidence.nodes.filter((node) => ports.get(node)?.readings.length);
  const groups = trusted.size === 0 ? new Map([[null, measured]]) : groupBy(measured, evidence.leafOf);
  return [...groups].flatMap(([leaf, nodes]) => {
    const unexplained = nodes.map((node) => ports.get(node)).filter(isPresent);
    if (nodes.length < MIN_PORTS_FOR_FABRIC || nodes.some((node) => trusted.has(node))) return [];
    if (unexplained.some(({ state }) => state === 'guilty')) return [];
    const readings = unique(unexplained.flatMap((port) => port.readings));
    const details = detailsOf(readings, `anywhere on rail ${rail}${leaf ? ` of ${leaf}` : ''}`);
    return fabricCodes.fail('fabric.rail', { ...(leaf && { leaf }), rail, nodes, ...details });
  });
}

function transientFindings({ rail, evidence, conclusions }: RailAnalysis): Finding[] {
  const forgiven = evidence.readings.filter(
    (reading) =>
      isBad(reading) &&
      reading.symptom !== 'slow' &&
      reading.nodes.every(
        (node) =>
          conclusions.ports.get(node)?.charges.includes(reading) && conclusions.ports.get(node)?.state === 'good',
      ),
  );
  return forgiven.map((reading) =>
    fabricCodes.warn('fabric.transient', {
      rail,
      message: `one collective of ${compressHostlist(reading.nodes)} on rail ${rail} went wrong (${summaryOf(reading)})`,
      evidence: evidenceOf([reading]),
    }),
  );
}
