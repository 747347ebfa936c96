import { sum } from '../../../../shared/stats.ts';
import { accountOf, defineTaskKind, type Found, lacking } from '../../kit/attempts.ts';
import { foundByPerftest, perftestKind, type RdmaMember, rdmaSpec, rdmaTestsIn } from '../../kit/perftest.ts';
import { type Metric, measuredAs } from '../../model/metric.ts';
import type { BenchTask, MemberResult } from '../../model/run.ts';

const INCAST: Metric = { figure: 'incast', label: 'RDMA writes from several senders', unit: 'Gb/s', better: 'more' };

/** Every other member writes to the first, at the same time. */
export interface IncastTask extends BenchTask {
  kind: 'incast';
  members: RdmaMember[];
}

function foundBy([_target, ...senders]: MemberResult[]): Found {
  const each = senders.map((result) => foundByPerftest(['write'], rdmaTestsIn(result)));
  const total = measuredAs(INCAST, sum(each.map(({ values }) => values[0]?.value ?? 0)));
  return each.find(({ trouble }) => trouble) ?? { trouble: null, values: [total] };
}

export const incastKind = defineTaskKind<IncastTask>({
  ...perftestKind,
  kind: 'incast',
  metrics: [INCAST],
  listens: true,
  peersOf: ({ members }) =>
    members.map((end, index) => ({
      $case: 'incast',
      incast: {
        rdma: rdmaSpec(end, index === 0, false),
        senders: members.length - 1,
        senderIndex: Math.max(0, index - 1),
      },
    })),
  measure: (attempt) => [accountOf(attempt, lacking('rdmaLink'), () => foundBy(attempt.results))],
});
