import { groupBy } from '../../../../shared/collections.ts';
import { required } from '../../../../shared/errors.ts';
import type { IpLink } from '../../../../shared/facts/links.ts';
import { sum } from '../../../../shared/stats.ts';
import { accountOf, attemptsAt, defineTaskKind, type Found, lacking, troubled } from '../../kit/attempts.ts';
import { linkCodes } from '../../kit/codes.ts';
import { PORT_COUNTERS, ratePerSecond } from '../../kit/counters.ts';
import type { Cohort } from '../../model/check.ts';
import type { Retransmits } from '../../model/digest.ts';
import { type Metric, measuredAs, type Value } from '../../model/metric.ts';
import type { BenchTask } from '../../model/run.ts';

export const TCP: Metric = { figure: 'tcp', label: 'TCP, the slower way', unit: 'Gb/s', better: 'more', isNoisy: true };
export const PING: Metric = { figure: 'ping', label: 'ping', unit: 'us', better: 'less' };

/** ping and iperf3, from the second member to the first. */
export interface IpTask extends BenchTask {
  kind: 'ip';
  network: string;
  /** Each one's own address; null for the one at which the server reaches it. */
  members: { node: string; address: string | null }[];
  throughput: boolean;
  latency: boolean;
  /** The size that must pass unfragmented, if it is known. */
  mtuBytes: number | null;
}

export const ipKind = defineTaskKind<IpTask>({
  kind: 'ip',
  metrics: [TCP, PING],
  listens: true,
  peersOf: ({ members, throughput, latency, mtuBytes }) =>
    members.map(({ address }, index) => ({
      $case: 'ip',
      ip: { listens: index === 0, address: address ?? '', throughput, latency, mtuBytes: mtuBytes ?? 0 },
    })),
  measure: (attempt) => [
    accountOf(attempt, lacking('ipLink'), () =>
      foundBy(attempt.task, required(attempt.results[1]?.facts.ipLink?.value, "the client's figures")),
    ),
  ],
  toolError: (details) => linkCodes.error('peer.failed', details),
  countersOf: () => PORT_COUNTERS,
});

function foundBy({ throughput, latency, mtuBytes }: IpTask, { pingUs, fullSizePasses, transfers }: IpLink): Found {
  // A wrong MTU can give full speed, or almost none with no error, so it comes first.
  if (fullSizePasses === false) {
    return {
      trouble: { symptom: 'error', cause: 'mtu', detail: `packets of ${mtuBytes} bytes do not get through` },
      values: [],
    };
  }
  const values: Value[] = [];
  if (throughput) {
    const broken = transfers.find(({ Gbps }) => Gbps === null);
    if (broken || transfers.length < 2) return troubled(broken?.error ?? 'iperf3 did not run each way', broken?.hung);
    values.push(measuredAs(TCP, Math.min(...transfers.map(({ Gbps }) => Gbps ?? 0))));
  }
  if (latency) {
    if (pingUs === null) return troubled('ping got no answer');
    values.push(measuredAs(PING, pingUs));
  }
  return { trouble: null, values };
}

/** What each node sent again, over the time of its iperf3 attempts. */
export function tcpRetransmitsOf(cohort: Cohort): Map<string, Retransmits[]> {
  const sent = attemptsAt(ipKind, cohort).flatMap(({ task, results, startedAtMs, endedAtMs }) =>
    (results[1]?.facts.ipLink?.value?.transfers ?? []).flatMap(({ reverse, retransmits }, _, transfers) => {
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
        perSecond: ratePerSecond(
          sum(each.map(({ retransmits }) => retransmits)),
          sum(each.map(({ elapsedMs }) => elapsedMs)),
        ),
      })),
    ]),
  );
}
