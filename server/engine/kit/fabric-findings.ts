import { isPresent, unique } from '../../../shared/collections.ts';
import type { Finding } from '../../../shared/finding.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import type { RailConclusions, RailEvidence } from '../locate/rail.ts';
import { isBad } from '../locate/symptom.ts';
import { leavesCrossedBy, type UplinkDoubt } from '../locate/uplinks.ts';
import { defineCodes } from '../model/outcome.ts';
import type { Reading } from '../model/reading.ts';
import { badnessDetails, evidenceOf, summaryOf } from './readings.ts';

export const fabricCodes = defineCodes({
  'fabric.uplink': {
    meaning: "Ports that work within their leaf are slow, or fail, through the leaf's uplinks",
    remedy: "Check that leaf's links to the spine: their number, rate and error counters.",
  },
  'fabric.path': {
    meaning: 'Ports that work with others never work with each other, so the fault lies on the path between them',
    remedy:
      'Trace the route between them. If many pairs are affected, find the leaf that they have in common, and check its links to the spine.',
  },
  'fabric.congestion': {
    meaning: "A leaf's uplinks are fast for one pair, and slow for many at once",
    remedy: 'Expected where the fabric is oversubscribed. Otherwise check routing, and that every uplink is up.',
  },
  'fabric.rail': {
    meaning:
      'No pair works properly on a rail or network, behind one leaf, on three or more nodes in a row, or anywhere, so no node can be singled out',
    remedy:
      'Look for what the nodes share: the switch, firmware, BIOS settings, a firewall, or a line rate in the profile that is too high.',
  },
  'fabric.transient': {
    meaning: 'A benchmark hung or failed once, and the same nodes then passed',
    remedy: "Read that attempt's raw output, and watch for a repeat.",
  },
});

interface Analysis {
  name: string;
  rail?: number;
  evidence: RailEvidence<Reading>;
  conclusions: RailConclusions<Reading>;
}

export function fabricFindingsOf(analysis: Analysis): Finding[] {
  const findings = [
    ...analysis.conclusions.uplinks.doubts.flatMap((doubt) =>
      doubt.state === 'congested' ? [] : uplinkFinding(analysis, doubt),
    ),
    ...congestionFindings(analysis),
    ...pathFindings(analysis),
    ...deadGroupFindings(analysis),
    ...transientFindings(analysis),
  ];
  return analysis.rail === undefined ? findings : findings.map((finding) => ({ ...finding, rail: analysis.rail }));
}

function uplinkFinding(
  { name, evidence, conclusions }: Analysis,
  { leaf, state, readings }: UplinkDoubt<Reading>,
): Finding {
  const through = `through the uplinks of ${leaf} on ${name}`;

  const crossed = unique(readings.flatMap((reading) => leavesCrossedBy(reading, evidence.leafOf)));
  const ends =
    state === 'faulty' ? [leaf] : crossed.filter((end) => end === leaf || !conclusions.uplinks.proven.has(end));
  return fabricCodes.at(state === 'testing' ? 'error' : 'fail', 'fabric.uplink', {
    ...(ends.length === 1 && { leaf }),
    nodes: evidence.nodes.filter((node) => ends.includes(evidence.leafOf(node) ?? '')),
    ...badnessDetails(readings, `a pair ${ends.length > 1 ? `between ${compressHostlist(ends)} on ${name}` : through}`),
  });
}

function congestionFindings({ name, conclusions }: Analysis): Finding[] {
  const congested = conclusions.uplinks.doubts.filter(({ state }) => state === 'congested');
  const [first, second] = congested;
  if (!first) return [];
  const subject = `a pair among many through the uplinks of ${compressHostlist(congested.map(({ leaf }) => leaf))} on ${name}`;
  return [
    fabricCodes.warn('fabric.congestion', {
      ...(!second && { leaf: first.leaf }),
      ...badnessDetails(
        congested.flatMap(({ readings }) => readings),
        subject,
      ),
    }),
  ];
}

function pathFindings({ name, conclusions }: Analysis): Finding[] {
  const faulty = conclusions.disputes.filter(
    ({ confirmed, nodes }) => confirmed && nodes.every((node) => conclusions.trusted.has(node)),
  );
  if (faulty.length === 0) return [];
  const nodes = unique(faulty.flatMap((dispute) => dispute.nodes));
  const details = badnessDetails(
    faulty.flatMap(({ readings }) => readings),
    `some pair among ${compressHostlist(nodes)} on ${name}`,
  );
  return [fabricCodes.fail('fabric.path', { nodes, ...details })];
}

function deadGroupFindings({ name, conclusions }: Analysis): Finding[] {
  return conclusions.clusters.flatMap(({ leaf, nodes }) => {
    const unexplained = nodes.map((node) => conclusions.ports.get(node)).filter(isPresent);
    if (unexplained.some(({ state }) => state === 'guilty')) return [];
    const where = leaf
      ? ` of ${leaf}`
      : conclusions.trusted.size > 0
        ? ` with ${compressHostlist(nodes)}, which probably share a switch,`
        : '';
    const details = badnessDetails(unique(unexplained.flatMap((port) => port.readings)), `any pair on ${name}${where}`);
    return fabricCodes.fail('fabric.rail', { ...(leaf && { leaf }), nodes, ...details });
  });
}

function transientFindings({ name, evidence, conclusions }: Analysis): Finding[] {
  const isForgiven = (reading: Reading) =>
    reading.nodes
      .map((node) => conclusions.ports.get(node))
      .every((port) => port?.state === 'good' && port.charges.includes(reading));
  return evidence.readings
    .filter((reading) => isBad(reading) && reading.symptom !== 'slow' && isForgiven(reading))
    .map((reading) =>
      fabricCodes.warn('fabric.transient', {
        message: `one test of ${compressHostlist(reading.nodes)} on ${name} went wrong (${summaryOf(reading)})`,
        evidence: evidenceOf([reading]),
      }),
    );
}
