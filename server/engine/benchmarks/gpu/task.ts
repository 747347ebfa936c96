import type { GpuTest } from '../../../../shared/facts/gpu-tests.ts';
import type { Gpu } from '../../../../shared/gen/gpugate/v1/peer.ts';
import { plural } from '../../../../shared/text.ts';
import { accountOf, defineTaskKind, type Found } from '../../kit/attempts.ts';
import { GPU_COUNTERS } from '../../kit/counters.ts';
import { GPU_METRICS, gpuCodes, gpuValuesOf, isCrash } from '../../kit/gpu-tests.ts';
import type { BenchTask } from '../../model/run.ts';

export interface GpuTask extends BenchTask {
  kind: 'gpu';
  test: GpuTest;
  members: [{ node: string; gpus: Gpu[] }];
  seconds: number;
}

export const gpuKind = defineTaskKind<GpuTask>({
  kind: 'gpu',
  metrics: GPU_METRICS,
  toolError: (details) => gpuCodes.error('gpu.worker', details),
  countersOf: ({ test }) => (test === 'copies' ? GPU_COUNTERS : ['gpus', 'bootLog']),

  peersOf({ test, seconds, members: [{ gpus }] }) {
    const ring = gpus.map(({ pciAddress }, index) => [pciAddress, gpus[(index + 1) % gpus.length]?.pciAddress]);
    return [{ $case: 'gpu', gpu: { test, gpus, seconds, nextGpus: Object.fromEntries(gpus.length > 1 ? ring : []) } }];
  },

  measure(attempt) {
    const { value, error } = attempt.results[0]?.facts.gpuTests ?? {};
    return attempt.task.members[0].gpus.map(({ pciAddress: key }) => {
      const { ending, message, result } = value?.gpus.find(({ pciAddress }) => pciAddress === key) ?? {};
      const symptom = ending === 'timeout' ? 'hang' : isCrash(message) ? 'error' : null;
      const flaw = error?.message ?? (result || symptom ? null : (message ?? 'it gave no result'));
      const read = (): Found => ({
        trouble: result?.wrongValues
          ? { symptom: 'wrong-data', detail: plural(result.wrongValues, 'wrong value') }
          : symptom && { symptom, detail: message ?? '' },
        values: result ? gpuValuesOf(result).map((each) => ({ ...each, part: key })) : [],
        ...(result?.products && { products: result.products }),
      });
      return { ...accountOf(attempt, () => flaw, read), key };
    });
  },
});
