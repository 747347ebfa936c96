import type { IpLink, RdmaLink } from '../../../shared/facts/links.ts';
import { type History, historyOf, hitchOf, type Measured, type Value, wasCancelled } from '../bench/history.ts';
import { defineCodes } from '../check.ts';
import { type Attempt, attemptId, type IpTask, type RdmaTask } from '../evidence.ts';

export const linkCodes = defineCodes({
  'peer.failed': {
    meaning: 'ping, iperf3 or perftest is missing, or had trouble of its own, so nothing was measured',
    remedy: 'Install the tool, or mend the cause, that the message names, and run again.',
  },
});

type LinkAttempt = Attempt<IpTask | RdmaTask>;
type Account = Pick<Measured, 'trouble' | 'values'>;

export const isLinkAttempt = (attempt: Attempt): attempt is LinkAttempt =>
  attempt.task.kind === 'ip' || attempt.task.kind === 'rdma';

export const linkHistoryOf = (attempts: readonly Attempt[]): History<Measured> =>
  historyOf(attempts.filter(isLinkAttempt).map(measureLink), (details) => linkCodes.error('peer.failed', details));

/** The first member only listens, so the figures are the second's. */
export function measureLink(attempt: LinkAttempt): Measured {
  const { task, results } = attempt;
  const kind = task.kind === 'ip' ? 'ipLink' : 'rdmaLink';
  const hitches = results.flatMap((result) =>
    hitchOf(result, () => (result.facts[kind] ? result.facts[kind].error?.message : 'it gave no result')),
  );
  const usable = hitches.length === 0 && !wasCancelled(attempt);
  const { ipLink, rdmaLink } = results[1]?.facts ?? {};
  const account =
    task.kind === 'ip'
      ? ipLink?.value && accountOfIp(task, ipLink.value)
      : rdmaLink?.value && accountOfRdma(task, rdmaLink.value);
  return {
    id: attemptId(attempt),
    attempt,
    nodes: results.map(({ node }) => node),
    usable,
    hitches,
    trouble: null,
    values: [],
    ...(usable && account),
  };
}

const troubled = (detail: string, hung = false): Account => ({
  trouble: { symptom: hung ? 'hang' : 'error', detail },
  values: [],
});

function accountOfIp(
  { throughput, latency, mtuBytes }: IpTask,
  { pingUs, fullSizePasses, transfers }: IpLink,
): Account {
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
    values.push({
      figure: 'tcp',
      label: 'TCP, the slower way',
      value: Math.min(...transfers.map(({ Gbps }) => Gbps ?? 0)),
      unit: 'Gb/s',
    });
  }
  if (latency) {
    if (pingUs === null) return troubled('ping got no answer');
    values.push({ figure: 'ping', label: 'ping', value: pingUs, unit: 'us' });
  }
  return { trouble: null, values };
}

function accountOfRdma({ latency }: RdmaTask, { tests }: RdmaLink): Account {
  const broken = tests.find(({ value }) => value === null);
  if (broken || tests.length < (latency ? 3 : 2))
    return troubled(broken?.error ?? 'perftest did not run every test', broken?.hung);
  const valuesNamed = (wanted: string) => tests.flatMap(({ name, value }) => (name === wanted ? (value ?? []) : []));
  const values = [
    {
      figure: 'write',
      label: 'RDMA write, the slower way',
      value: Math.min(...valuesNamed('write'), ...valuesNamed('write-back')),
      unit: 'Gb/s',
    },
    ...valuesNamed('latency').map((value) => ({ figure: 'latency', label: 'RDMA write latency', value, unit: 'us' })),
  ];
  return { trouble: null, values };
}
