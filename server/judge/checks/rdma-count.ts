import { plural } from '../../../shared/text.ts';
import { needsRdma, rdmaHardware } from '../../profiles/hardware.ts';
import { defineCheck, defineCodes, outcome } from '../check.ts';
import { railsOf } from '../rails.ts';

const codes = defineCodes({
  'rdma.count': {
    meaning: 'A fabric port is missing',
    remedy:
      "If lspci shows the adapter, look for its driver's errors in the kernel log; if not, have it reseated or replaced.",
  },
  'rdma.ambiguous': {
    meaning: 'More ports could be the fabric than the profile states, and nothing tells them apart',
    remedy: 'List the fabric ports under rdma.names in the profile.',
  },
});

export const rdmaCount = defineCheck({
  id: 'rdma.count',
  summary: 'Every fabric port is there.',
  needs: ['rdma'],
  dependsOn: [],
  limits: [rdmaHardware],
  codes: [codes],
  requiredBy: needsRdma,
  judge({ node, cohort }) {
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
