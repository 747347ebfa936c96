import { groupBy, range, runsOf } from '../../../shared/collections.ts';
import type { RdmaPort } from '../../../shared/facts/rdma.ts';
import type { Finding } from '../../../shared/finding.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { plural } from '../../../shared/text.ts';
import { inactiveDetails, portCodes, unjudged, unreadable } from '../kit/codes.ts';
import { leafOf, lineRateGbpsOf, railsOn } from '../kit/layout.ts';
import { capacityGbpsOf, memberFaultsOf, sendersOf } from '../kit/links.ts';
import { blockedBy } from '../model/cause.ts';
import { type Cohort, defineCheck } from '../model/check.ts';
import { fabricPortCount, needsRdma, neverHadPorts, rdmaHardware } from '../model/hardware.ts';
import type { MaybeFinding } from '../model/outcome.ts';
import { outcome, unmeasured } from '../model/outcome.ts';
import { railPart } from '../model/part.ts';

/** This many ports of one switch down together, and none up, is the switch's doing. */
const MIN_PORTS_FOR_OUTAGE = 3;

const awaitsManager = (port: RdmaPort) =>
  port.linkLayer === 'InfiniBand' && ['INIT', 'ARMED'].includes(port.state ?? '');

function outagesOf(cohort: Cohort): Finding[] {
  return range(fabricPortCount(cohort.profile)).flatMap((rail) => {
    const portOf = (node: string) => railsOn(cohort, node)[rail]?.port;
    const leaves = groupBy(
      cohort.nodes.filter((node) => portOf(node)?.state),
      (node) => leafOf(cohort, node, rail),
    );
    // A bond's members may go to two switches, and each node then keeps the other.
    const troubleOf = (port: RdmaPort | null | undefined) =>
      port?.state === 'ACTIVE' ? memberFaultsOf(port)[0]?.message : `${port?.name} is ${port?.state}`;
    const isDown = (node: string) => troubleOf(portOf(node)) !== undefined;
    // Where leaves are unknown, nodes that follow each other in name most likely share one.
    const groups = [...leaves].flatMap(([leaf, nodes]) =>
      (leaf ? [nodes] : runsOf(nodes, isDown)).map((group) => ({ leaf, nodes: group })),
    );
    return groups.flatMap(({ leaf, nodes }) => {
      if (nodes.length < MIN_PORTS_FOR_OUTAGE || !nodes.every(isDown)) return [];
      const state = nodes.some((node) => portOf(node)?.state === 'ACTIVE') ? 'have lost a member' : 'are inactive';
      const message = `all ${plural(nodes.length, 'port')} of rail ${rail} on ${leaf ?? compressHostlist(nodes)} ${state}`;
      const evidence = nodes.map((node) => `${node}: ${troubleOf(portOf(node))}`);
      return portCodes.fail('fabric.down', { rail, ...(leaf && { leaf }), nodes, message, evidence });
    });
  });
}

export const rdmaPort = defineCheck({
  id: 'rdma.port',
  summary: 'Each fabric port is active, at its line rate, on the right link layer, and each member of a bond is up.',
  needs: ['rdma'],
  liveFacts: ['rdma', 'pci'],
  dependsOn: [],
  limits: [],
  codes: [portCodes],
  requiredBy: needsRdma,
  retracts: (_, hindsight) => neverHadPorts(hindsight),
  judgeFabric: (cohort) => cohort.memo(outagesOf),
  judge({ node, profile, cohort }) {
    const rails = railsOn(cohort, node);
    const { linkLayer } = rdmaHardware.of(profile);
    const expected = cohort.memo(lineRateGbpsOf);
    const anyActive = rails.some(({ port }) => port?.state === 'ACTIVE');

    function faultOf(port: RdmaPort, rail: number): MaybeFinding {
      const { name: part, state } = port;
      const rateGbps = capacityGbpsOf(port);
      if (state === null || (state === 'ACTIVE' && rateGbps === null)) {
        return unreadable(`the state or rate of ${part}`);
      }
      if (linkLayer && port.linkLayer && port.linkLayer !== linkLayer) {
        const message = `${part} runs ${port.linkLayer}, not ${linkLayer}`;
        return portCodes.fail('rdma.link-layer', {
          part,
          rail,
          observed: port.linkLayer,
          expected: linkLayer,
          message,
        });
      }
      if (awaitsManager(port) && !anyActive) {
        return portCodes.error('rdma.subnet-manager', {
          message: 'the links are up, but no subnet manager has configured any port',
        });
      }
      if (state !== 'ACTIVE') {
        const code = awaitsManager(port) ? 'rdma.subnet-manager' : 'rdma.port-down';
        return portCodes.fail(code, inactiveDetails(port, rail));
      }
      const [member] = memberFaultsOf(port);
      if (member) return portCodes.fail('rdma.bond-member', { ...member, rail });
      if (rateGbps === null || expected === null) return null;
      if (rateGbps >= expected) {
        const message = `its bonds carry ${rateGbps} Gb/s, but floors are shares of the profile's ${expected}`;
        const remedy = `State rdma.rateGbps: ${rateGbps}.`;
        return rateGbps > expected && sendersOf(port.bond) > 1 && portCodes.warn('rdma.rate', { message, remedy });
      }
      const message = `${part} runs at ${rateGbps} Gb/s, not ${expected}`;
      return portCodes.fail('rdma.rate', { part, rail, observed: rateGbps, expected, unit: 'Gb/s', message });
    }

    return rails.map(({ rail, port, rival }) => {
      if (rival) return unmeasured(blockedBy('rdma.ambiguous'), railPart(rail));
      if (!port) return unmeasured(blockedBy('rdma.count'), railPart(rail));
      const outage = cohort.memo(outagesOf).find((finding) => finding.rail === rail && finding.nodes?.includes(node));
      return outage
        ? unmeasured({ kind: 'outage', message: outage.message }, railPart(rail))
        : outcome(
            [
              faultOf(port, rail) ||
                (!port.linkLayer && unjudged(profile, 'rdma.linkLayer', `${port.name} shows none`)),
            ],
            railPart(rail),
          );
    });
  },
});
