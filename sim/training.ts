import { z } from 'zod';
import { MARK } from '../agent/gpu/protocol.ts';
import type { Command, CommandResult } from '../agent/host/host.ts';
import { untilAborted } from '../shared/clock.ts';
import type { SimFabric } from './fabric.ts';
import type { Machine } from './machine.ts';
import { NCCL_VERSION } from './worker.ts';

/** Every model is simulated as the default one. */
const MODEL = { tokensAStep: 8192, flopsAToken: 5.64e9, gradientBytes: 1.9e9 };
/** Of a GPU's rate in pure matrix products. */
const EFFICIENCY = 0.7;
/** Of a step's compute, the backward pass that the all-reduce hides behind; and of the all-reduce, the last bucket. */
const [HIDDEN_SHARE, EXPOSED_SHARE] = [0.6, 0.08];

const jobSchema = z.object({
  port: z.int(),
  ranks: z.int(),
  round: z.int(),
  shard: z.boolean(),
  gpus: z.array(z.object({ uuid: z.string() })),
  env: z.record(z.string(), z.string()),
});

export const isTraining = ({ args }: Command): boolean => args.at(-2)?.endsWith('train.py') === true;

/** Answers as the training script does. */
export async function runTraining(
  machine: Machine,
  fabric: SimFabric,
  { args, signal }: Command,
): Promise<CommandResult> {
  const job = jobSchema.parse(JSON.parse(args.at(-1) ?? ''));
  if (machine.fault('no-pytorch'))
    return {
      value: {
        exitCode: 1,
        stdout: '',
        stderr: "Traceback (most recent call last):\nModuleNotFoundError: No module named 'torch'\n",
      },
    };
  const ports = machine.ports.filter(({ rail, up }) => rail !== null && up);
  const gpus = job.gpus.length > 0 ? machine.gpus : [undefined];

  const reports = gpus.map(async (gpu) => {
    const slot = gpu?.rail ?? 0;
    const factor = (machine.fault('slow-gpu', slot)?.factor ?? 1) * (machine.fault('slow-rank', slot)?.factor ?? 1);
    const TFLOPS =
      EFFICIENCY * machine.model.gpu.TFLOPS * factor * fabric.model.jitter(job.round, machine.number, slot, 11);
    const computeMs = (MODEL.tokensAStep * MODEL.flopsAToken) / TFLOPS / 1e9;
    const rank = { machine, ports, gpu, mayUseRack: true, queuePairs: 4, computeMs, env: job.env };
    const fate = await fabric.join(`training ${job.port}`, job.ranks, job.round, rank);
    const log = `${machine.name}:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] ${fate.kind === 'finish' && fate.route === 'network' ? '[send] via NET/IB/0/GDRDMA' : 'via P2P/CUMEM'}\n`;
    if (fate.kind !== 'finish')
      return {
        ending: fate.kind === 'hang' ? 'timeout' : 'nccl-error',
        message: 'the training made no progress',
        result: null,
        log,
      };

    const reduceMs = (2 * MODEL.gradientBytes) / fate.busbwGBps / 1e6;
    const slowestMs = fate.slowestComputeMs ?? computeMs;
    const stepMs = slowestMs + Math.max(EXPOSED_SHARE * reduceMs, reduceMs - HIDDEN_SHARE * slowestMs);
    const own = `${machine.number}f${slot}`;
    const result = {
      ...MODEL,
      stepMs,
      computeMs,
      waitMs: stepMs - computeMs,
      loss: 10.4,
      forward: machine.fault('steady-wrong-gpu', slot) ? `bad${own}` : '600d',
      weights: job.shard ? null : machine.fault('drifting-rank', slot) ? `bad${own}` : '600d',
      device: `NVIDIA ${machine.model.gpu.name}`,
      torch: '2.7.0 (simulated)',
      nccl: NCCL_VERSION,
    };
    return { ending: 'finished', message: null, result, log };
  });
  const printing = Promise.all(reports).then(
    (ranks): CommandResult => ({ value: { exitCode: 0, stdout: `${MARK}${JSON.stringify({ ranks })}\n`, stderr: '' } }),
  );
  return signal
    ? untilAborted(printing, signal, () => ({
        error: { cause: 'unreadable', message: 'python3 was ended by SIGKILL' },
      }))
    : printing;
}
