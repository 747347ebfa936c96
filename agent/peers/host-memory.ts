import { z } from 'zod';
import { sealFact } from '../../shared/facts/envelope.ts';
import { type HostMemory, memoryRateSchema } from '../../shared/facts/host-memory.ts';
import { tryParseJson } from '../../shared/formats/json.ts';
import type { HostMemorySpec } from '../../shared/gen/gpugate/v1/peer.ts';
import { beating, type PeerContext, type Prepared, readyToRun, validated } from './peer.ts';

const specSchema = z.object({ numaNodes: z.array(z.int()).min(1).max(64) });

export async function prepareHostMemory(wireSpec: HostMemorySpec, context: PeerContext): Promise<Prepared> {
  const { numaNodes } = validated(specSchema, wireSpec);
  const { host, signal } = context;

  async function measure(deadlineMs: number) {
    const worker = host.startWorker({});
    const results: HostMemory['numaNodes'] = [];
    let raw = '';
    for (const id of numaNodes) {
      const cpuList = String((await host.files.read(`/sys/devices/system/node/node${id}/cpulist`)).value ?? '').trim();
      const { ending, text, log } = await worker.request({ type: 'host-memory', cpuList }, { deadlineMs, signal });
      const rate = memoryRateSchema.safeParse(tryParseJson(text)).data ?? null;
      const why = ending === 'finished' ? `the agent may use none of the CPUs of NUMA node ${id}` : text;
      results.push({ id, rate, message: rate ? null : why });
      raw += `== NUMA node ${id}, CPUs ${cpuList}: ${ending}\n${log}${text}\n`;
    }
    await worker.kill();
    return sealFact('hostMemory', { value: { numaNodes: results } }, raw);
  }
  return readyToRun((_rendezvous, deadlineMs, onProgress) =>
    beating(context, deadlineMs, onProgress, measure(deadlineMs)),
  );
}
