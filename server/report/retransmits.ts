import { groupBy } from '../../shared/collections.ts';
import { sum } from '../../shared/stats.ts';
import type { Cohort } from '../judge/check.ts';
import { fabricPortsOf } from '../judge/parts.ts';
import type { NodeFigures } from './digest-schema.ts';

/** The adapters' counts of packets that had to be sent again. */
const RDMA_COUNTERS = ['packet_seq_err', 'local_ack_timeout_err'];

type Rate = NodeFigures['retransmits'][number];

const perSecond = (count: number, elapsedMs: number) => Number(((count * 1000) / elapsedMs).toPrecision(4));

/** Each port's, between the run's first probe and its last. A counter that is unknown or was reset gives no rate. */
export function rdmaRetransmitsOf(cohort: Cohort, node: string): Rate[] {
  const [first, last] = [cohort.probeOf(node), cohort.closingProbeOf(node)];
  if (!first || !last || last.endedAtMs <= first.endedAtMs) return [];
  return fabricPortsOf(cohort, node).flatMap(({ name, counters }) => {
    const later = last.results[0]?.facts.rdma?.value?.ports.find((port) => port.name === name)?.counters;
    const rises = RDMA_COUNTERS.map((counter) => Number(later?.[counter]) - Number(counters[counter]));
    if (!rises.every((rise) => rise >= 0)) return [];
    return [{ protocol: 'rdma', link: name, perSecond: perSecond(sum(rises), last.endedAtMs - first.endedAtMs) }];
  });
}

/** What each node sent again, over the time of its iperf3 attempts. */
export function tcpRetransmitsOf(cohort: Cohort): Map<string, Rate[]> {
  const sent = cohort.attempts.flatMap(({ task, results, startedAtMs, endedAtMs }) =>
    task.kind !== 'ip'
      ? []
      : (results[1]?.facts.ipLink?.value?.transfers ?? []).flatMap(({ reverse, retransmits }, _, transfers) => {
          const node = results[reverse ? 0 : 1]?.node;
          const elapsedMs = (endedAtMs - startedAtMs) / transfers.length;
          return node && retransmits !== null && elapsedMs > 0
            ? [{ node, link: task.network, retransmits, elapsedMs }]
            : [];
        }),
  );
  return new Map(
    [...groupBy(sent, ({ node }) => node)].map(([node, own]) => [
      node,
      [...groupBy(own, ({ link }) => link)].map(([link, each]) => ({
        protocol: 'tcp',
        link,
        perSecond: perSecond(
          sum(each.map(({ retransmits }) => retransmits)),
          sum(each.map(({ elapsedMs }) => elapsedMs)),
        ),
      })),
    ]),
  );
}
