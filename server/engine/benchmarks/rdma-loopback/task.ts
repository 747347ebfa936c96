import { accountOf, defineTaskKind, type Found } from '../../kit/attempts.ts';
import { foundByPerftest, perftestKind, type RdmaEnd, rdmaSpec, rdmaTestsAsked } from '../../kit/perftest.ts';
import type { BenchTask } from '../../model/run.ts';

export interface LoopbackTask extends BenchTask {
  kind: 'loopback';
  members: [{ node: string; ports: (RdmaEnd & { rail: number })[] }];
  latency: boolean;
}

export const loopbackKind = defineTaskKind<LoopbackTask>({
  ...perftestKind,
  kind: 'loopback',
  peersOf: ({ members: [{ ports }], latency }) => [
    { $case: 'loopback', loopback: { ports: ports.map((end) => rdmaSpec(end, false, latency)) } },
  ],

  measure(attempt) {
    const { value, error } = attempt.results[0]?.facts.rdmaLoopback ?? {};
    return attempt.task.members[0].ports.map(({ port, rail }) => {
      const tests = value?.ports.find((each) => each.port === port)?.tests;
      function read(): Found {
        // perftest may fail on a GPU that NCCL can use, so that alone is held against no port.
        const onGpu = tests?.find((test) => test.name === 'write-gpu' && test.value === null);
        const asked = rdmaTestsAsked(['write'], attempt.task.latency, undefined);
        const { trouble, values } = foundByPerftest(
          asked,
          tests?.filter((test) => test !== onGpu) ?? [],
          ' in loopback',
        );
        return {
          trouble,
          warning: onGpu?.error ?? undefined,
          values: values.map((each) => ({ ...each, part: port, rail })),
        };
      }
      return {
        ...accountOf(attempt, () => error?.message ?? (tests ? null : 'it gave no result'), read),
        key: String(rail),
      };
    });
  },
});
