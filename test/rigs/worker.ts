import assert from 'node:assert/strict';
import { createAgent } from '../../agent/agent.ts';
import { agentConfigSchema } from '../../agent/config.ts';
import { createRealHost } from '../../agent/host/real-host.ts';
import { gpuResultIn } from '../../agent/peers/gpu-test.ts';
import { createWorkerPool } from '../../agent/peers/worker-pool.ts';
import { required } from '../../shared/errors.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import type { GpuTest } from '../../shared/facts/gpu-tests.ts';

/** One real GPU worker, without an agent around it. */
export async function openWorker(test = {}) {
  const host = createRealHost({ root: '/' });
  const config = agentConfigSchema.parse({ test });
  const [gpu] =
    openFacts((await createAgent({ name: 'rig', host, config }).probe({ kinds: ['gpus'] })).facts).gpus?.value?.gpus ??
    [];
  assert.ok(gpu, 'this needs an NVIDIA GPU');
  const pool = createWorkerPool(host, config);
  const { worker, opened } = await pool.get(
    { pciAddress: gpu.pciAddress, uuid: gpu.uuid },
    null,
    new AbortController().signal,
  );
  assert.equal(opened.ending, 'finished', opened.text);
  let round = 0;
  return {
    gpu,
    close: pool.close,
    async test(test: GpuTest, options = {}) {
      const request = {
        type: 'gpu-test',
        test,
        round: ++round,
        seconds: 3,
        format: 'bf16',
        nextGpu: null,
        spoil: false,
        ...options,
      } as const;
      const end = await worker.request(request, { deadlineMs: 60_000 });
      return required(gpuResultIn(end), `a result (${end.text} ${end.log})`);
    },
  };
}
