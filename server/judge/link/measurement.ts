import { cachedBy } from '../../../shared/collections.ts';
import type { IpLink, RdmaLink } from '../../../shared/facts/links.ts';
import { sum } from '../../../shared/stats.ts';
import { type History, historyOf, hitchOf, type Measured, type Value, wasCancelled } from '../bench/history.ts';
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
      values: [{ figure: 'incast', label: 'RDMA writes from several senders', value, unit: 'Gb/s' }],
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

  const figure = (names: TestName[], label: string, unit: string): Value[] => {
    const own = tests.flatMap(({ name, value }) => (names.includes(name) ? (value ?? []) : []));
    return names[0] && own.length > 0
      ? [{ figure: names[0], label: label + where, value: Math.min(...own), unit }]
      : [];
  };
  const values = [
    ...figure(
      ['write', 'write-back'],
      asked.includes('write-back') ? 'RDMA write, the slower way' : 'RDMA write',
      'Gb/s',
    ),
    ...figure(['latency'], 'RDMA write latency', 'us'),
    ...figure(['write-gpu'], 'RDMA write from GPU memory', 'Gb/s'),
  ];
  return { trouble: null, values };
}
