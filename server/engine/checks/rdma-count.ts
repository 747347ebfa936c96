import { unique } from '../../../shared/collections.ts';
import { plural } from '../../../shared/text.ts';
import { fabricPortsOf } from '../kit/parts.ts';
import { isFabricGuessed, railsOf } from '../kit/rails.ts';
import { type Cohort, defineCheck } from '../model/check.ts';
import { needsRdma, rdmaHardware } from '../model/hardware.ts';
import { defineCodes, outcome } from '../model/outcome.ts';

const codes = defineCodes({
  'rdma.count': {
    meaning: 'A fabric port is missing',
    remedy:
      "If lspci shows the adapter, look for its driver's errors in the kernel log; if not, have it reseated or replaced.",
  },
  'profile.mismatch': {
    meaning: 'The profile was chosen by the GPUs, and every node has the same smaller or slower fabric than it expects',
    remedy:
      'If that is how the nodes were ordered, name a profile that extends this one and states rdma.ports and rdma.rateGbps.',
  },
  'rdma.ambiguous': {
    meaning: 'More ports could be the fabric than the profile states, and nothing tells them apart',
    remedy: 'List the fabric ports under rdma.names in the profile.',
  },
});

/** How all the nodes differ from a guessed profile in the same way, which is a design and not a fault. */
export function otherDesignOf(cohort: Cohort): string | null {
  const probed = cohort.nodes.filter((node) => cohort.factsOf(node).rdma?.value);
  const ports = probed.map((node) => fabricPortsOf(cohort, node));
  const [count, otherCount] = unique(ports.map(({ length }) => length));
  const [rate, otherRate] = unique(
    ports.flat().flatMap(({ state, rateGbps }) => (state === 'ACTIVE' ? [rateGbps] : [])),
  );
  const { ports: usualCount = 0, rateGbps: usualRate = 0 } = rdmaHardware.of(cohort.profile);
  if (!isFabricGuessed(cohort) || count === undefined) return null;
  if (otherCount === undefined && count <= usualCount / 2) return `${plural(count, 'fabric port')}, not ${usualCount}`;
  return rate && otherRate === undefined && rate < usualRate ? `ports of ${rate} Gb/s, not ${usualRate}` : null;
}

export const rdmaCount = defineCheck({
  id: 'rdma.count',
  summary: 'Every fabric port is there.',
  needs: ['rdma'],
  liveFacts: ['rdma', 'pci'],
  dependsOn: [],
  limits: [rdmaHardware],
  codes: [codes],
  requiredBy: needsRdma,
  judge({ node, cohort }) {
    const design = cohort.memo(otherDesignOf);
    if (design)
      return [
        outcome([codes.error('profile.mismatch', { message: `found ${design} as ${cohort.profile.name} expects` })]),
      ];
    const rails = cohort.memo(railsOf).get(node) ?? [];
    const missing = rails.filter(({ port }) => !port).map(({ rail }) => rail);
    const observed = rails.length - missing.length;
    const which = observed > 0 ? `; there is none on rail ${missing.join(', ')}` : '';
    const guess = rails.find(({ rival }) => rival);
    return [
      outcome([
        guess &&
          codes.error('rdma.ambiguous', {
            message: `either ${guess.port?.name} or ${guess.rival} could be on the fabric`,
          }),
        missing.length > 0 &&
          codes.fail('rdma.count', {
            ...(missing.length === 1 && { rail: missing[0] }),
            observed,
            expected: rails.length,
            unit: 'ports',
            message: `found ${plural(observed, 'fabric port')}, not ${rails.length}${which}`,
          }),
      ]),
    ];
  },
});
