import { z } from 'zod';
import { majorityOf, unique } from '../../../shared/collections.ts';
import { fabricPortsOf } from '../kit/parts.ts';
import { SOFTWARE, SOFTWARE_KEYS, versionsOf } from '../kit/versions.ts';
import { type Cohort, defineCheck } from '../model/check.ts';
import { defineCodes, outcome, skip } from '../model/outcome.ts';
import { defineLimits } from '../model/profile.ts';
import { versionLimits } from './versions.ts';

const limits = defineLimits('fleet', {
  oddOneOut: z
    .enum(['warn', 'fail'])
    .optional()
    .describe('How a node that differs from most counts; by default it warns'),
});

const codes = defineCodes({
  'node.odd-one-out': {
    meaning: 'The node differs from most nodes of its profile in a version, an interface MTU or its topology',
    remedy: 'Bring it into line, or list every allowed version in the profile.',
  },
});

/** What should be the same on every node, by name. What the profile itself rules on is left to it. */
function traitsOf(cohort: Cohort, node: string): [string, string][] {
  const { gpuTopology, interfaces, gpus } = cohort.factsOf(node);
  const versions = versionsOf(cohort, node);
  const ports = fabricPortsOf(cohort, node);
  const netdevs = ports.map(({ gids }) => gids?.[0]?.netdev);
  const mtus = interfaces?.value?.interfaces
    .filter(({ name }) => netdevs.includes(name))
    .map(({ mtuBytes }) => mtuBytes);
  const topology = gpuTopology?.value;
  // By port rather than by column, since other adapters and their names may differ.
  const columns = ports.map(
    ({ name }) => topology?.nics.findIndex(({ label, device }) => name.startsWith(`${device ?? label}:`)) ?? -1,
  );
  const whole =
    topology &&
    topology.gpus.length === gpus?.value?.gpus.length &&
    ['gpu.count', 'rdma.count'].every((check) =>
      cohort.outcomesOf(node, check).every(({ result }) => result === 'pass'),
    );
  const links = whole
    ? topology.gpus.flatMap(({ gpuLinks, nicLinks }) => [
        ...gpuLinks,
        ...columns.flatMap((column) => nicLinks[column] ?? []),
      ])
    : [];

  const traits: [string, string][] = [
    ...SOFTWARE_KEYS.filter((key) => !versionLimits.of(cohort.profile)[key]).map((key): [string, string] => [
      SOFTWARE[key],
      versions[key].join(', '),
    ]),
    [
      "the fabric interfaces' MTU",
      unique(mtus ?? [])
        .sort()
        .join(', '),
    ],
    [
      'the links between GPUs and ports',
      unique(links)
        .filter((link) => link !== 'X')
        .sort()
        .map((link) => `${links.filter((each) => each === link).length} ${link}`)
        .join(', '),
    ],
  ];
  return traits.filter(([, value]) => value !== '');
}

function surveyOf(cohort: Cohort) {
  const byNode = new Map(cohort.nodes.map((node) => [node, new Map(traitsOf(cohort, node))]));
  const names = unique([...byNode.values()].flatMap((traits) => [...traits.keys()]));
  const usual = new Map(
    names.map((name) => [name, majorityOf([...byNode.values()].flatMap((traits) => traits.get(name) ?? []))]),
  );
  return { byNode, usual };
}

export const uniformity = defineCheck({
  id: 'uniformity',
  summary: 'The node is like most others of its profile.',
  scope: 'fleet',
  needs: [],
  dependsOn: [],
  limits: [limits],
  codes: [codes],
  judge({ node, profile, cohort }) {
    if (cohort.nodes.length < 2) return [skip('there is no other node to compare it with')];
    const { byNode, usual } = cohort.memo(surveyOf);
    const findings = [...(byNode.get(node) ?? [])].map(([name, observed]) => {
      const expected = usual.get(name);
      if (!expected)
        return codes.warn('node.odd-one-out', {
          observed,
          message: `the nodes differ in ${name}, with no majority; here it is ${observed}`,
        });
      const message = `${name}: ${observed} here, and ${expected} on most nodes`;
      return (
        observed !== expected &&
        codes.at(limits.of(profile).oddOneOut ?? 'warn', 'node.odd-one-out', { observed, expected, message })
      );
    });
    return [outcome(findings)];
  },
});
