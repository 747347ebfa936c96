import { unique } from '../../../shared/collections.ts';
import type { Finding } from '../../../shared/finding.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { median } from '../../../shared/stats.ts';
import type { RailConclusions, RailEvidence } from '../locate/rail.ts';
import { isBad } from '../locate/symptom.ts';
import type { UplinkDoubt } from '../locate/uplinks.ts';
import { defineCodes } from '../model/outcome.ts';
import type { Reading } from '../model/reading.ts';
import { badnessDetails, evidenceOf, figureAt, marginalDetails, summaryOf } from './readings.ts';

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
  'fabric.marginal': {
    meaning:
      'A leaf, its uplinks or a whole rail runs so near the floor that the readings cannot put it on either side',
    remedy:
      "Compare it with the other leaves. If they are well above it, check its links' rates and error counters; if not, the floor.",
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
    ...uplinkFindings(analysis),
    ...congestionFindings(analysis),
    ...pathFindings(analysis),
    ...deadGroupFindings(analysis),
    ...transientFindings(analysis),
  ];
  return analysis.rail === undefined ? findings : findings.map((finding) => ({ ...finding, rail: analysis.rail }));
}

function uplinkFindings(analysis: Analysis): Finding[] {
  const { doubts } = analysis.conclusions.uplinks;
  const ends = doubts.filter(({ state }) => state === 'ambiguous');
  const [first] = ends;
  const named = doubts.filter(({ state }) => state !== 'ambiguous').map((doubt) => uplinkFinding(analysis, doubt));
  if (!first) return named;
  const leaves = ends.flatMap(({ leaf }) => leaf ?? []);
  const nodes = ends.flatMap((doubt) => doubt.nodes);
  const between =
    leaves.length > 1 ? `between ${compressHostlist(leaves)}` : `across the spine among ${compressHostlist(nodes)}`;
  const details = badnessDetails(
    unique(ends.flatMap(({ readings }) => readings.filter(isBad))),
    `a pair ${between} on ${analysis.name}`,
  );
  const message = `${details.message}, and no uplink works that could show which end is at fault`;
  return [...named, fabricCodes.fail(first.leaf ? 'fabric.uplink' : 'fabric.path', { nodes, ...details, message })];
}

function uplinkFinding({ name }: Analysis, { leaf, nodes, state, level, readings }: UplinkDoubt<Reading>): Finding {
  const place = { ...(leaf && { leaf }), nodes };
  const subject = leaf
    ? `a pair through the uplinks of ${leaf} on ${name}`
    : `a pair from ${compressHostlist(nodes)}, which probably share a switch, to distant nodes on ${name}`;
  if (state !== 'faulty' && level.high >= 0)
    return fabricCodes.error('fabric.marginal', { ...place, ...marginalDetails(level, readings, subject) });
  const details = badnessDetails(readings.filter(isBad), subject);
  const why =
    state === 'faulty'
      ? ', even with the uplinks to itself, though the same ports work with their neighbours'
      : ', but too few pairs had the uplinks to themselves to rule out congestion';
  const code = leaf ? 'fabric.uplink' : 'fabric.path';
  return fabricCodes.at(state === 'faulty' ? 'fail' : 'error', code, {
    ...place,
    ...details,
    message: details.message + why,
  });
}

function congestionFindings({ name, conclusions }: Analysis): Finding[] {
  const { congested } = conclusions.uplinks;
  if (congested.length === 0) return [];
  const leaves = congested.flatMap(({ leaf }) => leaf ?? []);
  const where = leaves.length > 0 ? `through the uplinks of ${compressHostlist(leaves)}` : 'across the spine';
  return [
    fabricCodes.warn('fabric.congestion', {
      ...(leaves.length === 1 && { leaf: leaves[0] }),
      ...badnessDetails(unique(congested.flatMap(({ readings }) => readings)), `a pair among many ${where} on ${name}`),
    }),
  ];
}

function pathFindings({ name, conclusions }: Analysis): Finding[] {
  const faulty = conclusions.disputes.filter(({ state }) => state === 'faulty');
  if (faulty.length === 0) return [];
  const nodes = unique(faulty.flatMap((dispute) => dispute.nodes));
  const details = badnessDetails(
    faulty.flatMap(({ readings }) => readings),
    `some pair among ${compressHostlist(nodes)} on ${name}`,
  );
  return [
    fabricCodes.fail('fabric.path', {
      nodes,
      ...details,
      message: `${details.message}, though each works with others`,
    }),
  ];
}

function deadGroupFindings({ name, evidence, conclusions }: Analysis): Finding[] {
  const elsewhere = [...conclusions.survey.levels.values()].flatMap((level) => (level?.clear ? level.mid : []));
  return conclusions.clusters.map(({ leaf, nodes, level, readings }) => {
    const where = leaf
      ? ` of ${leaf}`
      : nodes.length < evidence.nodes.length
        ? ` with ${compressHostlist(nodes)}, which probably share a switch,`
        : '';
    const place = { ...(leaf && { leaf }), nodes };
    const subject = `any pair on ${name}${where}`;
    const details =
      level.high < 0 ? badnessDetails(readings.filter(isBad), subject) : marginalDetails(level, readings, subject);
    const reached = elsewhere.length > 0 && figureAt(median(elsewhere), readings);
    const told = {
      ...place,
      ...details,
      message: details.message + (reached ? `, where other pairs reach ${reached}` : ''),
    };
    return level.high < 0 ? fabricCodes.fail('fabric.rail', told) : fabricCodes.error('fabric.marginal', told);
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
