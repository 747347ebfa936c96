import { cachedBy } from '../../../shared/collections.ts';
import type { IpLink, RdmaLink } from '../../../shared/facts/links.ts';
import { sum } from '../../../shared/stats.ts';
import { type Metric, measuredAs, type Value } from '../../engine/model/metric.ts';
import { type History, historyOf, hitchOf, type Measured, troubleOf, wasCancelled } from '../bench/history.ts';
import { defineCodes } from '../check.ts';
import {
  type Attempt,
  attemptId,
  type CrossRailTask,
  type IncastTask,
  type IpTask,
  type MemberResult,
  type RdmaEnd,
  type RdmaTask,
} from '../evidence.ts';

export const linkCodes = defineCodes({
  'peer.failed': {
    meaning: 'ping, iperf3 or perftest is missing, or had trouble of its own, so nothing was measured',
    remedy: 'Install the tool, or mend the cause, that the message names, and run again.',
  },
});

export const TCP: Metric = { figure: 'tcp', label: 'TCP, the slower way', unit: 'Gb/s', better: 'more', isNoisy: true };
export const PING: Metric = { figure: 'ping', label: 'ping', unit: 'us', better: 'less' };
export const WRITE: Metric = { figure: 'write', label: 'RDMA write', unit: 'Gb/s', better: 'more' };
export const GPU_WRITE: Metric = {
  figure: 'write-gpu',
  label: 'RDMA write from GPU memory',
  unit: 'Gb/s',
  better: 'more',
};
export const LATENCY: Metric = { figure: 'latency', label: 'RDMA write latency', unit: 'us', better: 'less' };
const INCAST: Metric = { figure: 'incast', label: 'RDMA writes from several senders', unit: 'Gb/s', better: 'more' };

type LinkAttempt = Attempt<IpTask | RdmaTask | CrossRailTask | IncastTask>;
type Account = Pick<Measured, 'trouble' | 'values'>;

export const isLinkAttempt = (attempt: Attempt): attempt is LinkAttempt =>
  ['ip', 'rdma', 'cross-rail', 'incast'].includes(attempt.task.kind);

export const linkHistoryOf = (attempts: readonly Attempt[]): History<Measured> =>
  historyOf(attempts.filter(isLinkAttempt).map(measureLink), (details) => linkCodes.error('peer.failed', details));

/** The first member only listens, so the figures are the second's. */
export const measureLink = cachedBy(measureAnew);

function measureAnew(attempt: LinkAttempt): Measured {
  const { task, results } = attempt;
  const kind = task.kind === 'ip' ? 'ipLink' : 'rdmaLink';
  const hitches = results.flatMap((result) =>
    hitchOf(result, () => (result.facts[kind] ? result.facts[kind].error?.message : 'it gave no result')),
  );
  const usable = hitches.length === 0 && !wasCancelled(attempt);
  return {
    id: attemptId(attempt),
    attempt,
    nodes: results.map(({ node }) => node),
    usable,
    hitches,
    trouble: null,
    values: [],
    ...(usable && accountOf(attempt)),
  };
}

const troubled = (detail: string, hung = false): Account => ({
  trouble: troubleOf(hung ? 'hang' : 'error', detail),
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
    values.push(measuredAs(TCP, Math.min(...transfers.map(({ Gbps }) => Gbps ?? 0))));
  }
  if (latency) {
    if (pingUs === null) return troubled('ping got no answer');
    values.push(measuredAs(PING, pingUs));
  }
  return { trouble: null, values };
}

function accountOf({ task, results }: LinkAttempt): Account | undefined {
  const testsOf = (result?: MemberResult) => result?.facts.rdmaLink?.value?.tests ?? [];
  const link = results[1]?.facts.ipLink?.value;
  if (task.kind === 'ip') return link && accountOfIp(task, link);
  if (task.kind === 'cross-rail') return accountOfRdma(['latency'], testsOf(results[1]));
  if (task.kind === 'rdma')
    return accountOfRdma(
      rdmaTestsAsked(['write', 'write-back'], task.latency, task.members[1]?.gpuMemory),
      testsOf(results[1]),
    );

  const senders = results.slice(1).map((result) => accountOfRdma(['write'], testsOf(result)));
  const value = sum(senders.map(({ values }) => values[0]?.value ?? 0));
  return (
    senders.find(({ trouble }) => trouble) ?? {
      trouble: null,
      values: [measuredAs(INCAST, value)],
    }
  );
}

type TestName = RdmaLink['tests'][number]['name'];

export const rdmaTestsAsked = (writes: TestName[], latency: boolean, gpuMemory: RdmaEnd['gpuMemory']): TestName[] => [
  ...writes,
  ...(latency ? ['latency' as const] : []),
  ...(gpuMemory ? ['write-gpu' as const] : []),
];

export function accountOfRdma(asked: TestName[], tests: RdmaLink['tests'], where = ''): Account {
  const broken = tests.find(({ value }) => value === null);
  const from = broken?.name === 'write-gpu' ? 'from GPU memory, ' : '';
  if (broken || asked.some((name) => !tests.some((test) => test.name === name)))
    return troubled(from + (broken?.error ?? 'perftest did not run every test'), broken?.hung);

  const least = (metric: Metric, names: TestName[], label = metric.label): Value[] => {
    const own = tests.flatMap(({ name, value }) => (names.includes(name) ? (value ?? []) : []));
    return own.length > 0 ? [measuredAs(metric, Math.min(...own), label + where)] : [];
  };
  const values = [
    ...least(WRITE, ['write', 'write-back'], WRITE.label + (asked.includes('write-back') ? ', the slower way' : '')),
    ...least(LATENCY, ['latency']),
    ...least(GPU_WRITE, ['write-gpu']),
  ];
  return { trouble: null, values };
}
