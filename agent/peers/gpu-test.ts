import pLimit from 'p-limit';
import { z } from 'zod';
import { sealFact } from '../../shared/facts/envelope.ts';
import type { GpuResult, GpuTests } from '../../shared/facts/gpu-tests.ts';
import { GPU_TESTS, gpuResultSchema } from '../../shared/facts/gpu-tests.ts';
import { tryParseJson } from '../../shared/formats/json.ts';
import type { GpuTestSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import type { WorkerEnd } from '../host/host.ts';
import { gpuListSchema, pciAddressSchema } from './nccl-spec.ts';
import type { PeerContext, Prepared } from './peer.ts';
import { beating, readyToRun, validated } from './peer.ts';
import type { PooledWorker } from './worker-pool.ts';

const specSchema = z.object({
  test: z.enum(GPU_TESTS),
  gpus: gpuListSchema,
  seconds: z.int().max(3600),
  nextGpus: z.record(pciAddressSchema, pciAddressSchema),
});

export const gpuResultIn = ({ ending, text }: WorkerEnd): GpuResult | null =>
  (ending === 'finished' && gpuResultSchema.safeParse(tryParseJson(text)).data) || null;

export async function prepareGpuTest(wireSpec: GpuTestSpec, context: PeerContext): Promise<Prepared> {
  const { test, gpus, seconds, nextGpus } = validated(specSchema, wireSpec);
  const { signal, round } = context;
  const workers = await Promise.all(gpus.map((gpu) => context.workers.get(gpu, null, signal)));

  return readyToRun(async (_rendezvous, deadlineMs, onProgress) => {
    // GPUs share PCIe switches and host memory, so copies take turns. The rest run at once, for the node's full power draw.
    const limit = pLimit(test === 'copies' ? 1 : gpus.length);
    let stepsDone = 0;
    const onBeat = () => onProgress({ stepsDone, stepsTotal: gpus.length });
    const raw: string[] = [];

    async function run({ gpu: { pciAddress }, worker, opened }: PooledWorker): Promise<GpuTests['gpus'][number]> {
      const request = {
        type: 'gpu-test' as const,
        test,
        round,
        seconds,
        format: 'bf16' as const,
        nextGpu: nextGpus[pciAddress] ?? null,
        spoil: false,
      };
      const end = opened.ending === 'finished' ? await worker.request(request, { deadlineMs, signal, onBeat }) : opened;
      stepsDone++;
      raw.push(`== GPU ${pciAddress}, ${test}: ${end.ending}\n${end.log}${end.text}\n`);
      return {
        pciAddress,
        ending: end.ending,
        message: end.ending === 'finished' ? null : end.text,
        result: gpuResultIn(end),
      };
    }

    const results = await beating(context, deadlineMs, onProgress, limit.map(workers, run));
    return sealFact('gpuTests', { value: { gpus: results } }, raw.join(''));
  });
}
