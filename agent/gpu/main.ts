// The GPU worker: one process per GPU, started by the agent, which holds every deadline and kills it when need be.

import { writeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { messageOf, required } from '../../shared/errors.ts';
import type { GpuResult, MatrixFormat } from '../../shared/facts/gpu-tests.ts';
import { oneLine } from '../../shared/text.ts';
import { startBurnInLoad } from './burn-in-load.ts';
import { createCollectiveBench } from './collective-bench.ts';
import { testCopies } from './copy-test.ts';
import { type Cublas, firstCublas, openCublas } from './cublas.ts';
import { openCuda } from './cuda.ts';
import { testHostMemory } from './host-memory-test.ts';
import { bindToCpus, dieWithAgent } from './linux.ts';
import { startMatrixLoad, testMatrix } from './matrix-test.ts';
import { startMemoryLoad, testMemory } from './memory-test.ts';
import { NcclError, openNccl } from './nccl.ts';
import type { CollectivesRequest, GpuTestRequest } from './protocol.ts';
import {
  type OpenRequest,
  type WorkerMessage,
  type WorkerRequest,
  workerLine,
  workerRequestSchema,
} from './protocol.ts';
import type { Rig } from './rig.ts';
import { createRig } from './rig.ts';

const send = (message: WorkerMessage) => writeSync(1, workerLine(message));
const saltOf = (round: number) => Math.imul(round + 1, 0x2545f491) >>> 0;
/** The same in every round, so that a retest's products can be compared with those that other GPUs gave earlier. */
const MATRIX_SALT = saltOf(0);
/** Of the memory that a test would fill, a burn-in leaves the rest to NCCL. */
const BURN_IN_MEMORY_SHARE = 0.8;

function open({ pciAddress, uuid, ncclLibrary, cublasLibraries, cpuList, memoryShare, steadilyWrong }: OpenRequest) {
  if (cpuList) bindToCpus(cpuList);
  const nccl = ncclLibrary === null ? null : openNccl(ncclLibrary);
  const cuda = openCuda(pciAddress, uuid);
  const runCollectives = nccl && createCollectiveBench(cuda, nccl);

  // Opened at their first use, so that collectives need neither NVML nor cuBLAS.
  let rig: Rig | undefined;
  let cublas: Cublas | undefined;
  function useRig(): Rig {
    rig ??= createRig(cuda, pciAddress, () => send({ type: 'beat' }));
    return rig;
  }
  function useCublas(): Cublas {
    cublas ??= openCublas(cublasLibraries, useRig().cuda);
    return cublas;
  }
  const matrixLoad = (format: MatrixFormat, salt: number, spoil = false) =>
    startMatrixLoad(useRig(), useCublas(), {
      format,
      salt,
      fault: steadilyWrong ? 'steady' : spoil ? 'passing' : null,
    });

  return {
    uniqueId: () => required(nccl, 'NCCL').uniqueId().toString('base64'),
    async collectives(request: CollectivesRequest): Promise<string> {
      const { load, loadSeconds, round } = request;
      const sources = {
        matrix: (format: MatrixFormat) => matrixLoad(format, saltOf(round)),
        memory: () => startMemoryLoad(useRig(), saltOf(round), BURN_IN_MEMORY_SHARE * memoryShare, false),
        hasFp8: () => useCublas().hasFp8,
      };
      const startLoad = () => startBurnInLoad(load, sources, Math.min(3, loadSeconds / 5));
      const result = await required(runCollectives, 'NCCL')(request, send, loadSeconds > 0 ? startLoad : undefined);
      return result ? JSON.stringify(result) : '';
    },
    test({ test, round, seconds, format, nextGpu, spoil }: GpuTestRequest): GpuResult {
      if (test === 'copies') return testCopies(useRig(), saltOf(round), nextGpu);
      return test === 'memory'
        ? testMemory(startMemoryLoad(useRig(), saltOf(round), memoryShare, spoil))
        : testMatrix(matrixLoad(format, MATRIX_SALT, spoil), seconds);
    },
  };
}

let gpu: ReturnType<typeof open> | undefined;

async function handle(request: WorkerRequest): Promise<string> {
  if (request.type === 'nccl-version') return openNccl(request.ncclLibrary).version();
  if (request.type === 'find-cublas') return firstCublas(request.cublasLibraries, (_library, path) => path);
  if (request.type === 'host-memory') return JSON.stringify(await testHostMemory(request.cpuList));
  if (request.type === 'open') gpu = open(request);
  const opened = required(gpu, 'the open request');
  if (request.type === 'collectives') return opened.collectives(request);
  if (request.type === 'gpu-test') return JSON.stringify(opened.test(request));
  return request.type === 'unique-id' ? opened.uniqueId() : '';
}

dieWithAgent(Number(process.argv[2]));
for await (const line of createInterface({ input: process.stdin })) {
  try {
    send({ type: 'end', ending: 'finished', text: await handle(workerRequestSchema.parse(JSON.parse(line))) });
  } catch (error) {
    send({
      type: 'end',
      ending: error instanceof NcclError ? 'nccl-error' : 'local-error',
      text: oneLine(messageOf(error), 600),
    });
  }
}
// The libraries' exit handlers can hang on a live communicator.
process.kill(process.pid, 'SIGKILL');
