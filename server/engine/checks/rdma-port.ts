import { groupBy, range, runsOf } from '../../../shared/collections.ts';
import type { RdmaPort } from '../../../shared/facts/rdma.ts';
import type { Finding } from '../../../shared/finding.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { plural } from '../../../shared/text.ts';
import { inactiveDetails, portCodes, unreadable } from '../kit/codes.ts';
import { leafOf, lineRateGbpsOf, railsOf } from '../kit/rails.ts';
import { blockedBy } from '../model/cause.ts';
import { type Cohort, defineCheck } from '../model/check.ts';
import { fabricPortCount, needsRdma, rdmaHardware } from '../model/hardware.ts';
import { outcome, unmeasured } from '../model/outcome.ts';
import { railPart } from '../model/part.ts';
import { otherDesignOf } from './rdma-count.ts';

/** This many ports of one switch down together, and none up, is the switch's doing. */
const MIN_PORTS_FOR_OUTAGE = 3;

const awaitsManager = (port: RdmaPort) =>
  port.linkLayer === 'InfiniBand' && ['INIT', 'ARMED'].includes(port.state ?? '');

function outagesOf(cohort: Cohort): Finding[] {
  return range(fabricPortCount(cohort.profile)).flatMap((rail) => {
    const portOf = (node: string) => cohort.memo(railsOf).get(node)?.[rail]?.port;
    const leaves = groupBy(
      cohort.nodes.filter((node) => portOf(node)?.state),
      (node) => leafOf(cohort, node, rail),
    );
    const isDown = (node: string) => portOf(node)?.state !== 'ACTIVE';
    // Where leaves are unknown, nodes that follow each other in name most likely share one.
    const groups = [...leaves].flatMap(([leaf, nodes]) =>
      (leaf ? [nodes] : runsOf(nodes, isDown)).map((group) => ({ leaf, nodes: group })),
    );
    return groups.flatMap(({ leaf, nodes }) => {
      if (nodes.length < MIN_PORTS_FOR_OUTAGE || !nodes.every(isDown)) return [];
      const message = `all ${plural(nodes.length, 'port')} of rail ${rail} on ${leaf ?? compressHostlist(nodes)} are inactive`;
      const evidence = nodes.map((node) => `${node}: ${portOf(node)?.name} is ${portOf(node)?.state}`);
      return portCodes.fail('fabric.down', { rail, ...(leaf && { leaf }), nodes, message, evidence });
    });
  });
}

export const rdmaPort = defineCheck({
  id: 'rdma.port',
  summary: 'Each fabric port is active, at its line rate, on the right link layer.',
  needs: ['rdma'],
  liveFacts: ['rdma', 'pci'],
  dependsOn: [],
  limits: [],
  codes: [portCodes],
  requiredBy: needsRdma,
  judgeFabric: (cohort) => cohort.memo(outagesOf),
  judge({ node, profile, cohort }) {
    if (cohort.memo(otherDesignOf)) return [unmeasured(blockedBy('profile.mismatch'))];
    const rails = cohort.memo(railsOf).get(node) ?? [];
    const { linkLayer } = rdmaHardware.of(profile);
    const expected = cohort.memo(lineRateGbpsOf);
    const anyActive = rails.some(({ port }) => port?.state === 'ACTIVE');

    function faultOf(port: RdmaPort, rail: number): Finding | null {
      const { name: part, state, rateGbps } = port;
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
      if (rateGbps === null || expected === null || rateGbps >= expected) return null;
      const message = `${part} runs at ${rateGbps} Gb/s, not ${expected}`;
      return portCodes.fail('rdma.rate', { part, rail, observed: rateGbps, expected, unit: 'Gb/s', message });
    }

    return rails.map(({ rail, port, rival }) => {
      if (rival) return unmeasured(blockedBy('rdma.ambiguous'), railPart(rail));
      if (!port) return unmeasured(blockedBy('rdma.count'), railPart(rail));
      const outage = cohort.memo(outagesOf).find((finding) => finding.rail === rail && finding.nodes?.includes(node));
      return outage
        ? unmeasured({ kind: 'outage', message: outage.message }, railPart(rail))
        : outcome([faultOf(port, rail)], railPart(rail));
    });
  },
});
