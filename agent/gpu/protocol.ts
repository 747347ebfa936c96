import { z } from 'zod';
import { COLLECTIVES } from '../../shared/collectives.ts';
import { BURN_IN_LOADS, GPU_TESTS, MATRIX_FORMATS } from '../../shared/facts/gpu-tests.ts';
import { ncclRowSchema } from '../../shared/facts/nccl.ts';

const openSchema = z.object({
  type: z.literal('open'),
  pciAddress: z.string(),
  uuid: z.string(),
  /** Null for a worker that runs no collective. */
  ncclLibrary: z.string().nullable(),
  cublasLibraries: z.array(z.string()),
  /** The CPUs beside the GPU, as sysfs lists them. */
  cpuList: z.string().nullable(),
  /** Of the GPU's free memory, what a memory test fills. */
  memoryShare: z.number(),
  /** Makes its matrix products wrong the same way each time, to show that it would be caught. */
  steadilyWrong: z.boolean(),
});

const collectivesSchema = z.object({
  type: z.literal('collectives'),
  uniqueIdBase64: z.string(),
  rank: z.int(),
  ranks: z.int(),
  round: z.int(),
  steps: z.array(z.object({ collective: z.enum(COLLECTIVES), sizeBytes: z.int() })),
  warmupIterations: z.int(),
  iterations: z.int(),
  corruptBuffer: z.boolean(),
  /** Above 0, the first step repeats for this long beside the load, whose GpuResult is the reply. */
  loadSeconds: z.number(),
  load: z.enum(BURN_IN_LOADS),
});

/** Its reply is a GpuResult. */
const gpuTestSchema = z.object({
  type: z.literal('gpu-test'),
  test: z.enum(GPU_TESTS),
  round: z.int(),
  seconds: z.number(),
  format: z.enum(MATRIX_FORMATS),
  nextGpu: z.string().nullable(),
  /** Plants a wrong value, to show that it would be caught. */
  spoil: z.boolean(),
});

/** Requests are JSON lines on the worker's standard input. */
export const workerRequestSchema = z.discriminatedUnion('type', [
  openSchema,
  z.object({ type: z.literal('nccl-version'), ncclLibrary: z.string() }),
  z.object({ type: z.literal('unique-id') }),
  z.object({ type: z.literal('find-cublas'), cublasLibraries: z.array(z.string()) }),
  // Its reply is a MemoryRate, or null.
  z.object({ type: z.literal('host-memory'), cpuList: z.string() }),
  collectivesSchema,
  gpuTestSchema,
]);

const workerMessageSchema = z.discriminatedUnion('type', [
  /** An operation has finished, so the collective is slow at worst, and not hung. */
  z.object({ type: z.literal('beat') }),
  z.object({ type: z.literal('row'), row: ncclRowSchema }),
  z.object({ type: z.literal('end'), ending: z.enum(['finished', 'nccl-error', 'local-error']), text: z.string() }),
]);

export type OpenRequest = z.infer<typeof openSchema>;
export type CollectivesRequest = z.infer<typeof collectivesSchema>;
export type GpuTestRequest = z.infer<typeof gpuTestSchema>;
export type WorkerRequest = z.infer<typeof workerRequestSchema>;
export type WorkerMessage = z.infer<typeof workerMessageSchema>;

// Messages share standard output with NCCL's log, so a reply never overtakes the lines that explain it.
export const MARK = '\x1egpugate ';

export const workerLine = (message: WorkerMessage): string => `${MARK}${JSON.stringify(message)}\n`;

export function splitWorkerLine(line: string): { text: string; message?: WorkerMessage } {
  const start = line.indexOf(MARK);
  if (start < 0) return { text: line };
  try {
    const message = workerMessageSchema.parse(JSON.parse(line.slice(start + MARK.length)));
    return { text: line.slice(0, start), message };
  } catch {
    return { text: line };
  }
}
