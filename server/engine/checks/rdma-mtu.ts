import { z } from 'zod';
import { isPresent, majorityOf, unique } from '../../../shared/collections.ts';
import { probeFailure } from '../kit/codes.ts';
import { eachActivePort, fabricPortsOf } from '../kit/parts.ts';
import { type Cohort, defineCheck } from '../model/check.ts';
import { needsRdma } from '../model/hardware.ts';
import { defineCodes } from '../model/outcome.ts';
import { defineLimits, severityOf } from '../model/profile.ts';

const limits = defineLimits('rdma', {
  mtuBytes: z
    .literal([256, 512, 1024, 2048, 4096])
    .optional()
    .describe("The RDMA MTU, not the interface's; by default, what most ports have"),
});

const codes = defineCodes({
  'rdma.mtu': {
    meaning: "A port's RDMA MTU is not the profile's or the fleet's, which makes collectives fail or hang",
    remedy:
      'On RoCE, set the same interface MTU everywhere: 4200 or more gives 4096. On InfiniBand, the subnet manager sets it.',
  },
});

function mtuOf(cohort: Cohort, node: string, name: string): number | null {
  const port = cohort.factsOf(node).verbs?.value?.ports.find((each) => `${each.device}:${each.port}` === name);
  return port?.state === 'ACTIVE' ? port.activeMtuBytes : null;
}

function fleetMtusOf(cohort: Cohort) {
  const all = cohort.nodes
    .flatMap((node) => fabricPortsOf(cohort, node).map(({ name }) => mtuOf(cohort, node, name)))
    .filter(isPresent);
  return { usual: majorityOf(all), distinct: unique(all) };
}

export const rdmaMtu = defineCheck({
  id: 'rdma.mtu',
  summary: 'Every fabric port has the same RDMA MTU.',
  needs: ['rdma'],
  inspects: [],
  dependsOn: [],
  limits: [limits],
  codes: [codes],
  requiredBy: needsRdma,
  judge: ({ node, profile, cohort }) =>
    eachActivePort(cohort, node, ({ port, place }) => {
      const { mtuBytes } = limits.of(profile);
      const observed = mtuOf(cohort, node, port.name);
      if (observed === null) {
        const error = cohort.factsOf(node).verbs?.error ?? {
          cause: 'unreadable',
          message: `ibv_devinfo gives no MTU for ${port.name}`,
        };
        return mtuBytes ? [probeFailure('verbs', error)] : error.message;
      }
      const { usual, distinct } = cohort.memo(fleetMtusOf);
      const expected = mtuBytes ?? usual;
      // With no majority there is no telling which side is wrong.
      if (expected === null)
        return [
          codes.warn('rdma.mtu', { message: `the ports in this run have different MTUs: ${distinct.join(', ')}` }),
        ];
      const message = `${port.name} has an RDMA MTU of ${observed}, not ${expected}`;
      return [
        observed !== expected &&
          codes.at(severityOf(profile, 'rdma.mtuBytes'), 'rdma.mtu', {
            ...place,
            observed,
            expected,
            unit: 'B',
            message,
          }),
      ];
    }),
});
