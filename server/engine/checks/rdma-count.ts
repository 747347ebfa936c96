import type { RdmaPort } from '../../../shared/facts/rdma.ts';
import { plural } from '../../../shared/text.ts';
import { asProfile, sharedCodes } from '../kit/codes.ts';
import { guessFabric, inPciOrder, usualGbpsOf } from '../kit/fabric-ports.ts';
import { railsOn } from '../kit/layout.ts';
import { capacityGbpsOf, isInUse, physicalPortsOf } from '../kit/links.ts';
import { fabricPortsOf } from '../kit/parts.ts';
import { defineCheck } from '../model/check.ts';
import { awaitsPorts, needsRdma, neverHadPorts, rdmaHardware } from '../model/hardware.ts';
import { defineCodes, outcome } from '../model/outcome.ts';
import type { Profile } from '../model/profile.ts';

const codes = defineCodes({
  'rdma.count': {
    meaning: 'A fabric port is missing',
    remedy:
      "If lspci shows the adapter, look for its driver's errors in the kernel log; if not, have it reseated or replaced.",
    ifShared: 'profile',
  },
  'rdma.ambiguous': {
    meaning: 'It cannot be told which ports are the fabric, or an NVSwitch board shows none',
    remedy: 'List the fabric ports under rdma.names in the profile.',
  },
});

function statingLinks({ name, chosen }: Profile, ports: RdmaPort[]): string {
  const rateGbps = usualGbpsOf(ports);
  const names = JSON.stringify(ports.toSorted(inPciOrder).map((port) => port.name));
  const links = `rdma: {${rateGbps ? `ports: ${ports.length}, rateGbps: ${rateGbps}, names: ${names}` : 'ports: 0'}}`;
  return chosen ? asProfile(name, links) : `Correct this line, and put it in the profile:\n${links}`;
}

export const rdmaLayout = defineCheck({
  id: 'rdma.layout',
  summary: 'Where the profile leaves the links to the fleet, it can be told which ports they are.',
  needs: ['rdma'],
  inspects: [],
  dependsOn: [],
  limits: [],
  codes: [codes],
  requiredBy: awaitsPorts,
  judge({ node, profile, cohort }) {
    const facts = cohort.factsOf(node);
    const { ports } = guessFabric(facts);
    const shown = physicalPortsOf(facts)
      .toSorted(inPciOrder)
      .map((port) => `${port.name} (${port.state === 'DOWN' ? 'down' : `${capacityGbpsOf(port)} Gb/s`})`);
    const message = ports.some(isInUse)
      ? `it cannot be told which of these ports are the fabric: ${shown.join(', ')}`
      : `it shows no fabric port${shown.length > 0 ? `, only ${shown.join(', ')}` : ''}`;
    return [outcome([codes.error('rdma.ambiguous', { message, remedy: statingLinks(profile, ports) })])];
  },
});

export const rdmaCount = defineCheck({
  id: 'rdma.count',
  summary: 'Every fabric port is there.',
  needs: ['rdma'],
  liveFacts: ['rdma', 'pci'],
  dependsOn: [],
  limits: [rdmaHardware],
  codes: [codes, sharedCodes],
  requiredBy: needsRdma,
  retracts: (_, hindsight) => neverHadPorts(hindsight),
  judge({ node, cohort }) {
    const rails = railsOn(cohort, node);
    const missing = rails.filter(({ port }) => !port).map(({ rail }) => rail);
    const observed = rails.length - missing.length;
    const which = observed > 0 ? `; there is none on rail ${missing.join(', ')}` : '';
    const guess = rails.find(({ rival }) => rival);
    const judged = outcome([
      guess &&
        codes.error('rdma.ambiguous', {
          message: `either ${guess.port?.name} or ${guess.rival} could be on the fabric`,
          remedy: statingLinks(cohort.profile, fabricPortsOf(cohort, node)),
        }),
      missing.length > 0 &&
        codes.fail('rdma.count', {
          ...(missing.length === 1 && { rail: missing[0] }),
          observed,
          expected: rails.length,
          unit: 'ports',
          message: `found ${plural(observed, 'fabric port')}, not ${rails.length}${which}`,
        }),
    ]);
    // No machine is built one short.
    return [{ ...judged, ...(missing.length === 1 && observed > 1 && { isOwn: true }) }];
  },
});
