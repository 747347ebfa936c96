import { portCodes, savedCodes } from '../kit/codes.ts';
import { defineCheck } from '../model/check.ts';
import { rdmaHardware } from '../model/hardware.ts';
import { outcome } from '../model/outcome.ts';

export const savedTopology = defineCheck({
  id: 'saved.ibnetdiscover',
  summary: "ibnetdiscover reached the whole fabric, and no host's link is below the profile's rate.",
  savedOnly: true,
  needs: ['ibnetdiscover'],
  dependsOn: [],
  limits: [],
  codes: [savedCodes, portCodes],
  judge({ facts: { ibnetdiscover }, profile }) {
    const { links, adapters, errors } = ibnetdiscover;
    const { rateGbps: expected = 0 } = rdmaHardware.of(profile);
    const hosts = new Set(adapters.filter(({ aggregationNode }) => !aggregationNode).map(({ guid }) => guid));
    // The dump does not say which adapters are storage or management, so a slow one only warns.
    const slow = links.filter(({ to, rateGbps }) => hosts.has(to.guid) && rateGbps !== null && rateGbps < expected);
    return [
      outcome([
        errors[0] && savedCodes.warn('saved.warning', { message: `ibnetdiscover said: ${errors[0]}` }),
        ...slow.map(({ from, to, rateGbps }) =>
          portCodes.warn('rdma.rate', {
            part: to.name,
            message: `${to.name} runs at ${rateGbps} Gb/s to port ${from.port} of ${from.name}, not ${expected}`,
          }),
        ),
      ]),
    ];
  },
});

export const savedSlurmTopology = defineCheck({
  id: 'saved.slurm-topology',
  summary: "Every hostlist in Slurm's topology.conf can be read.",
  savedOnly: true,
  needs: ['slurmTopology'],
  dependsOn: [],
  limits: [],
  codes: [savedCodes],
  judge: ({ facts }) => [
    outcome(
      facts.slurmTopology.errors.map((message) =>
        savedCodes.error('saved.unjudged', { message, remedy: 'Correct that line.' }),
      ),
    ),
  ],
});
